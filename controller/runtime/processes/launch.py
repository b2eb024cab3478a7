"""Starting the loop's process, safely from any program.

A fork is quick, and shares the pages of Numba. But it copies each lock that another thread holds, such
as the compiler's or an import's, and nothing would release the copy. A program with several threads
therefore gets a new interpreter instead.
"""

import contextlib
import mmap
import os
import pickle
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterable
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, NoReturn

import cloudpickle

Main = Callable[[Connection], None]

# Not through multiprocessing, which would run the user's script again.
_BOOTSTRAP = f"""
import sys
sys.path[:] = sys.argv[2:]
import signal
signal.signal(signal.SIGINT, signal.SIG_DFL)
from {__name__} import run_spawned
run_spawned(int(sys.argv[1]))
"""
_registering = threading.Lock()


class _MappedFile(mmap.mmap):
    """Unpickled in a process that inherited the file, it maps the same memory."""

    file: int

    def __reduce__(self) -> tuple[Any, ...]:
        return mmap.mmap, (self.file, len(self))


class Launch:
    """First `share` the memory, then `start` the process."""

    def __init__(self) -> None:
        self._forks = threading.active_count() == 1
        self._files: list[int] = []

    def share(self, size: int) -> mmap.mmap:
        """Zeroed memory that both processes see."""
        if self._forks:
            return mmap.mmap(-1, size)
        self._files.append(file := _memory_file())
        os.ftruncate(file, size)
        memory = _MappedFile(file, size)
        memory.file = file
        return memory

    def start(self, main: Main, files: Iterable[int]) -> tuple[int, Connection]:
        """Run `main` in a process that inherits `files`. Returns its id, and the pipe to it."""
        ours, theirs = Pipe()
        with theirs:
            if self._forks:
                if not (pid := os.fork()):
                    ours.close()
                    _run(main, theirs)
                return pid, ours
            try:
                pickled = cloudpickle.dumps(main)
                command = [sys.executable, "-c", _BOOTSTRAP, str(theirs.fileno()), *map(str, sys.path)]
                kept = [(os.POSIX_SPAWN_DUP2, one, one) for one in (theirs.fileno(), *self._files, *files)]
                pid = os.posix_spawn(sys.executable, command, os.environ, file_actions=kept)
            finally:
                for file in self._files:
                    os.close(file)
        with contextlib.suppress(OSError):  # If it has died, waiting for its first reply says so.
            ours.send_bytes(pickled)
        return pid, ours

    def pack(self, message: object, law: type) -> bytes:
        """A fork has the user's module as it is in memory. A new interpreter is sent what the law uses."""
        module = sys.modules.get(law.__module__)
        with _registering:
            known = law.__module__ in cloudpickle.list_registry_pickle_by_value()
            if module and not (self._forks or known or law.__module__.startswith("stiction.")):
                cloudpickle.register_pickle_by_value(module)
                try:
                    with contextlib.suppress(TypeError, pickle.PicklingError):  # Then it imports the module.
                        return bytes(cloudpickle.dumps(message))
                finally:
                    cloudpickle.unregister_pickle_by_value(module)
            return bytes(cloudpickle.dumps(message))


def run_spawned(file: int) -> NoReturn:
    _run(lambda pipe: pickle.loads(pipe.recv_bytes())(pipe), Connection(file))


def failure() -> RuntimeError:
    """The exception that is being handled, in a form that reaches the supervisor with its traceback."""
    return RuntimeError(f"The loop process failed:\n{traceback.format_exc()}")


def _run(main: Main, pipe: Connection) -> NoReturn:
    try:
        main(pipe)
    except BaseException:
        pipe.send(failure())
    finally:
        os._exit(0)


def _memory_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("stiction")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
