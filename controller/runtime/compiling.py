"""A cold start on two cores. Numba compiles one thing at a time in a process, so a second one helps."""

import contextlib
import gc
import mmap
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator

from numba.core import event

from stiction.kernel import CachedKernel


@contextlib.contextmanager
def compiling_beside(work: Callable[[], object]) -> Iterator[None]:
    """If the body has to compile, a copy of this process does `work`, whose kernels land in the cache."""
    helper = _Helper(work)
    try:
        with event.install_listener("numba:compile", helper):
            yield
    finally:
        if helper.pid:
            os.waitpid(helper.pid, 0)


@contextlib.contextmanager
def on_first_compile(tell: Callable[[], object]) -> Iterator[None]:
    """Call `tell` once, when this process or a fork of it finds one of our kernels missing from the cache."""
    with event.install_listener("numba:compile", _Teller(tell)):
        yield


class _Teller(event.Listener):  # type: ignore[misc]
    def __init__(self, tell: Callable[[], object]) -> None:
        self._tell, self._told = tell, mmap.mmap(-1, 1)  # Forks share it.

    def on_start(self, compiled: event.Event) -> None:
        if isinstance(compiled.data["dispatcher"], CachedKernel) and not self._told[0]:
            self._told[0] = True
            self._tell()

    def on_end(self, _: object) -> None:
        pass


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(0)


class _Helper(event.Listener):  # type: ignore[misc]
    def __init__(self, work: Callable[[], object]) -> None:
        self._work, self._tried = work, False
        self.pid: int | None = None

    def on_start(self, _: object) -> None:
        # A fork would copy the locks of other threads, held.
        if self._tried or threading.active_count() > 1:
            return
        self._tried = True
        parent = os.getpid()
        with contextlib.suppress(OSError):
            self.pid = os.fork()
        if self.pid == 0:
            try:
                # It must not keep the port or a pipe open, nor let a stale object close a file of its own.
                gc.freeze()
                os.closerange(3, os.sysconf("SC_OPEN_MAX"))
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
                threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
                self._work()
            finally:
                os._exit(0)

    def on_end(self, _: object) -> None:
        pass
