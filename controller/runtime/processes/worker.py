"""The loop process's own side: it owns the rig, and runs the jobs that it is sent."""

import contextlib
import gc
import mmap
import os
import pickle
import signal
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import numpy as np

from stiction.controller.runtime.channel import RING_ROWS, Channel
from stiction.controller.runtime.guard.faults import Fault, Trip
from stiction.controller.runtime.job import Job
from stiction.controller.runtime.loop import BATCH_TICKS, LawHungError, Loop
from stiction.controller.runtime.processes import realtime
from stiction.controller.runtime.processes.launch import failure
from stiction.controller.runtime.tick import CORE
from stiction.errors import StictionError
from stiction.firmware_bridge.rig import RigInfo
from stiction.records import Floats, allocate, cells, raw

CUTTING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP)
HUNG_SIGNAL = signal.SIGUSR1
MAX_LAW_BYTES = 32 << 20
# The whole state is copied once in so many rows, so that a recording can start anew there.
SEGMENT_ROWS = 360_000

# A supervisor that misses its heartbeat is looked at. If it is only busy, it is given longer.
_LOOK_NS = 40_000_000
_GIVE_UP_NS = 3_000_000_000
_ORPHAN_CHECK_S = 0.1


class LawMemory:
    """Shared room for the running law's state, and for a snapshot of it and of the core."""

    def __init__(self, share: Callable[[int], mmap.mmap]) -> None:
        self.live, self.law_snapshot = share(MAX_LAW_BYTES), share(MAX_LAW_BYTES)
        self.core_snapshot = share(CORE.itemsize)


class Worker:
    """Made by the supervisor. Each public method but `serve` is a request that it may send."""

    def __init__(
        self, open_loop: Callable[[Channel], Loop], channel: Channel, memory: LawMemory, real: bool
    ) -> None:
        self._open_loop, self._channel, self._memory, self._real = open_loop, channel, memory, real
        self._supervisor = os.getpid()
        self._loop: Loop

    def serve(self, pipe: Connection) -> None:
        """Answer requests until the supervisor goes away."""
        for number in CUTTING_SIGNALS:
            signal.signal(number, self._on_signal)
        signal.signal(HUNG_SIGNAL, self._on_hang)
        signal.signal(signal.SIGALRM, self._end_if_orphaned)
        try:
            while message := self._next_message(pipe):
                try:
                    request, arguments = pickle.loads(message)
                    reply = getattr(self, request)(*arguments)
                except StictionError as error:
                    reply = error
                except Exception:
                    reply = failure()
                pipe.send_bytes(cloudpickle.dumps(reply))
        finally:
            if hasattr(self, "_loop"):
                self._loop.close()

    def _next_message(self, pipe: Connection) -> bytes:
        """Empty once the supervisor has gone, even if another of its children holds the pipe open."""
        while not pipe.poll(_ORPHAN_CHECK_S):
            if os.getppid() != self._supervisor:
                return b""
        return pipe.recv_bytes()

    @contextlib.contextmanager
    def _with_priority(self) -> Iterator[list[str]]:
        """Gives what the system refused. The virtual clock asks nothing of Linux."""
        if not self._real:
            yield []
            return
        cores = os.sched_getaffinity(0)
        try:
            yield realtime.raise_priority()
        finally:
            realtime.lower_priority(cores)

    def open(self) -> tuple[RigInfo, float]:
        if hasattr(self, "_loop"):
            self._loop.close()
        # A driver's own threads inherit the priority, and the link is timed as the loop will see it.
        with self._with_priority():
            self._loop = self._open_loop(self._channel)
        return self._loop.info, self._loop.resolution

    def position(self) -> float:
        return self._loop.position()

    def set_position(self, position: float) -> None:
        self._loop.set_position(position)

    def set_reading(self, count: int, position: float) -> None:
        self._loop.set_reading(count, position)

    def prepare(self, job: Job) -> tuple[Floats, list[str]]:
        """Compile and check. Returns the path's table, and what the system refused."""
        self._law, self._law_bytes = job.law, 0
        if isinstance(job.law.state, np.void):
            self._law_bytes = job.law.state.dtype.itemsize
            self._memory.live[: self._law_bytes] = raw(job.law.state)
            job.law.state = allocate(job.law.state.dtype, self._memory.live)
        signal.setitimer(signal.ITIMER_REAL, _ORPHAN_CHECK_S, _ORPHAN_CHECK_S)
        try:
            table = self._loop.prepare(job)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0.0)
        self._snapshot()
        if not self._real:
            return table, []
        self._channel.ring.view(np.uint8)[:] = 0  # So that no tick is the first to touch a page.
        unlocked = realtime.lock_memory()
        with self._with_priority() as refused:
            return table, unlocked + refused

    def execute(self) -> tuple[Trip | None, dict[str, Any]]:
        """Run the prepared job. Returns its fault, and the law's attributes as they ended."""
        self._rows = cells(self._channel.core)["rows"].data
        self._heartbeat_ns = cells(self._channel.counters)["heartbeat_ns"].data
        gc.disable()
        try:
            with self._with_priority():
                trip = self._loop.execute(self._between_ticks if self._real else self._between_batches)
        finally:
            gc.enable()
        return trip, vars(self._law)

    def _snapshot(self) -> None:
        self._memory.core_snapshot[:] = raw(self._channel.core)
        self._memory.law_snapshot[: self._law_bytes] = self._memory.live[: self._law_bytes]

    def _between_ticks(self) -> None:
        if self._rows[0] % SEGMENT_ROWS == 0:
            self._snapshot()
        quiet_ns = time.monotonic_ns() - self._heartbeat_ns[0]
        if quiet_ns > _LOOK_NS and (quiet_ns > _GIVE_UP_NS or realtime.is_stopped(self._supervisor)):
            self._loop.interrupt(Fault.SUPERVISOR_LOST)

    def _between_batches(self) -> None:
        """No motor waits on the virtual clock, so here the loop may wait for its rows to be taken."""
        while os.getppid() == self._supervisor:
            if self._channel.backlog() < RING_ROWS - 2 * BATCH_TICKS or self._loop.ending:
                return
            time.sleep(0.001)
        self._loop.interrupt(Fault.SUPERVISOR_LOST)

    def _end_if_orphaned(self, _number: int, _frame: object) -> None:
        """A compile would keep the port from the next program. The motor is off, so nothing is owed."""
        if os.getppid() != self._supervisor:
            os._exit(0)

    def _on_signal(self, number: int, _frame: object) -> None:
        if hasattr(self, "_loop"):
            self._loop.interrupt(Fault.INTERRUPTED, number)

    def _on_hang(self, _number: int, _frame: object) -> None:
        if self._channel.core["in_law"]:
            raise LawHungError
