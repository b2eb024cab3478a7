"""A cold start on two cores. Numba compiles one thing at a time in a process, so a second one helps."""

import contextlib
import gc
import os
from collections.abc import Callable, Iterator

from numba.core import event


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


class _Helper(event.Listener):  # type: ignore[misc]
    def __init__(self, work: Callable[[], object]) -> None:
        self._work, self._tried = work, False
        self.pid: int | None = None

    def on_start(self, _: object) -> None:
        if self._tried:
            return
        self._tried = True
        with contextlib.suppress(OSError):
            self.pid = os.fork()
        if self.pid == 0:
            try:
                # It must not keep the port or a pipe open, nor let a stale object close a file of its own.
                gc.freeze()
                os.closerange(3, os.sysconf("SC_OPEN_MAX"))
                self._work()
            finally:
                os._exit(0)

    def on_end(self, _: object) -> None:
        pass
