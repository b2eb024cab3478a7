"""The loop in a process of its own, as its supervisor sees it."""

import contextlib
import dataclasses
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from stiction.controller.laws.interface import Law
from stiction.controller.runtime.channel import SHARED, Channel
from stiction.controller.runtime.guard.faults import Fault, Trip
from stiction.controller.runtime.job import Job, Outcome
from stiction.controller.runtime.loop import Loop
from stiction.controller.runtime.processes import realtime
from stiction.controller.runtime.processes.launch import Launch
from stiction.controller.runtime.processes.worker import (
    CUTTING_SIGNALS,
    HUNG_SIGNAL,
    MAX_LAW_BYTES,
    LawMemory,
    Worker,
)
from stiction.controller.runtime.rows import join_rows
from stiction.controller.runtime.snapshot import Snapshot
from stiction.errors import InputError, RefusedError, StictionError
from stiction.firmware_bridge.rig import RigInfo
from stiction.records import Floats, Record, Rows, allocate, raw

POLL_S = 0.01
# Taking in rows holds the interpreter for half a millisecond, however few they are, and a program's request
# waits behind that. So in real time they gather for this long, unless they are urgent.
GATHER_S = 0.2
# A loop that makes no tick for so long has hung. By then the device's watchdog has cut the motor.
HUNG_S = 0.3
LOST_S = 3.0


class InterruptedBySignal(StictionError):
    """A signal cut the motor and ended the job."""

    def __init__(self, number: int, outcome: Outcome) -> None:
        self.name = "Ctrl-C (SIGINT)" if number == signal.SIGINT else signal.Signals(number).name
        super().__init__(f"{self.name} cut the motor.")
        self.exit_status, self.outcome = 128 + number, outcome


class LoopProcess:
    """A `Runner` whose loop shares no interpreter with anything slow. Making one opens the rig."""

    def __init__(self, open_loop: Callable[[Channel], Loop], period_s: float, real_time: bool) -> None:
        self.period_s, self.real_time = period_s, real_time
        self._launch = launch = Launch()
        self.channel, self._memory = Channel(launch.share(SHARED.itemsize)), LawMemory(launch.share)
        self.refused: list[str] = []  # What the system would not grant the loop.
        self.job: Job | None = None  # While one runs.
        self.stopped = False  # Set it to refuse all further jobs that arm by themselves.
        self._signal = 0
        worker = Worker(open_loop, self.channel, self._memory, real_time)
        self._pid, self._pipe = launch.start(worker.serve, self.channel.requests.pipe)
        self._closed = threading.Event()
        self._heartbeat = threading.Thread(target=self._beat, name="heartbeat", daemon=True)
        self._heartbeat.start()
        self.info: RigInfo
        self.resolution: float
        try:
            self.info, self.resolution = self._call("open")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Let the loop process close the rig, or end it if it will not."""
        if self._closed.is_set():
            return
        self._closed.set()
        self.interrupt()
        with contextlib.suppress(OSError):
            self._pipe.send_bytes(b"")
        self._pipe.close()
        give_up_s = time.monotonic() + 1.0
        while os.waitpid(self._pid, os.WNOHANG) == (0, 0):
            if time.monotonic() > give_up_s:
                os.kill(self._pid, signal.SIGKILL)
            time.sleep(0.002)
        self._heartbeat.join()

    def reopen(self) -> None:
        """Let go of the device and claim it again. Positions then count from where it stands."""
        self.info, self.resolution = self._call("open")

    def interrupt(self) -> None:
        """Cut the motor at once and end the job, as SIGTERM does. Safe from any thread."""
        os.kill(self._pid, signal.SIGTERM)

    def position(self) -> float:
        """Where the first axis stands now."""
        return float(self._call("position"))

    def set_position(self, position: float) -> None:
        """Move the origin, so that where the first axis stands now is called `position`."""
        self._call("set_position", position)

    def set_reading(self, count: int, position: float) -> None:
        """Move the origin, so that this `count` of an absolute sensor means `position`."""
        self._call("set_reading", count, position)

    def cpu_s(self) -> float:
        """The processor time that the loop has used."""
        return realtime.cpu_s(self._pid)

    def step_aside(self) -> contextlib.AbstractContextManager[None]:
        """Keep all threads of this process off the core that the running loop has taken, if it has one."""
        return realtime.keeping_off(self._pid) if self.real_time else contextlib.nullcontext()

    def live_state(self, like: Record) -> Record:
        """A copy of the running law's record."""
        return allocate(like.dtype, bytearray(self._memory.live[: like.dtype.itemsize]))

    def snapshot(self) -> Snapshot:
        """The state at the job's start or, in real time, at the last multiple of `SEGMENT_ROWS`."""
        return Snapshot(
            self._memory.core_snapshot[:], self._memory.law_snapshot[: self._law_bytes], self._table
        )

    def run(
        self,
        job: Job,
        watch: Callable[[Rows], None] | None = None,
        ready: Callable[[], None] | None = None,
        urgent: Callable[[], bool] = lambda: True,
    ) -> Outcome:
        """Run `job` to its end. `ready` is called once all is compiled and checked, before arming.

        While `urgent` is false, `watch` gets its rows only every `GATHER_S`.
        """
        record = job.law.state if isinstance(job.law.state, np.void) else None
        self._law_bytes = 0 if record is None else record.dtype.itemsize
        if self._law_bytes > MAX_LAW_BYTES:
            raise InputError(f"The law's state is larger than {MAX_LAW_BYTES >> 20} MB. Make it smaller.")
        self._table: Floats
        self._table, self.refused = self._call("prepare", job)
        self._refuse_if_stopped(job)
        if ready:
            ready()
        kept: list[Rows] = []
        due_s = 0.0

        def hand_over(final: bool) -> None:
            nonlocal due_s
            if self.real_time and time.monotonic() < due_s and not (final or urgent()):
                return
            if len(rows := self.channel.collect(final)):
                due_s = time.monotonic() + GATHER_S
                if watch:
                    watch(rows)
                if job.keeps_rows:
                    kept.append(rows)

        self.job, self.channel.dropped = job, 0
        try:
            with self._forwarding_signals():
                self._refuse_if_stopped(job)
                trip = self._execute(job, hand_over)
                hand_over(True)
        finally:
            self.job = None
        if record is not None:
            raw(record)[:] = self._memory.live[: self._law_bytes]
            job.law.state = record
        if trip and trip.fault in (Fault.LAW_ERROR, Fault.LAW_HUNG, Fault.BAD_COMMAND):
            trip = dataclasses.replace(trip, detail=f"{type(job.law).__name__} {trip.detail}".strip())
        outcome = Outcome(join_rows(kept), trip and dataclasses.replace(trip, unit=job.unit))
        if self._signal or (trip and trip.fault == Fault.INTERRUPTED):
            number, self._signal = self._signal or int(trip.value if trip else 0), 0
            raise InterruptedBySignal(number, outcome)
        return outcome

    def _refuse_if_stopped(self, job: Job) -> None:
        if self.stopped and not job.serving:
            raise RefusedError("The rig was told to stop. Start again when ready.")

    def _execute(self, job: Job, hand_over: Callable[[bool], None]) -> Trip | None:
        core = self.channel.core
        self._send("execute")
        # Counted in polls and not read off a clock, so that being suspended ourselves blames no one.
        rows, still_s = 0, 0.0
        patience = (1.0 if self.real_time else 10.0) * max(1.0, self.period_s / POLL_S)
        try:
            while not self._pipe.poll(POLL_S):
                hand_over(False)
                still_s = still_s + POLL_S / patience if core["rows"] == rows else 0.0
                rows = int(core["rows"])
                if core["in_law"] and still_s > HUNG_S:
                    os.kill(self._pid, HUNG_SIGNAL)
                if still_s > (2 * HUNG_S if core["in_law"] else LOST_S + core["signals"]["silence_s"]):
                    os.kill(self._pid, signal.SIGKILL)
                    return Trip(Fault.LAW_HUNG if core["in_law"] else Fault.LOOP_LOST)
        except BaseException:
            self.close()
            raise
        try:
            trip, attributes = self._receive()
        except LoopLostError:
            return Trip(Fault.LOOP_LOST)
        vars(job.law).update(attributes)
        found: Trip | None = trip
        return found

    @contextlib.contextmanager
    def _forwarding_signals(self) -> Iterator[None]:
        def forward(number: int, _frame: object) -> None:
            os.kill(self._pid, number)
            self._signal = self._signal or number

        numbers = CUTTING_SIGNALS if threading.current_thread() is threading.main_thread() else ()
        before = {number: signal.signal(number, forward) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _beat(self) -> None:
        """On a thread that touches no disk and no terminal, so that neither can stop the motor."""
        while not self._closed.is_set():
            self.channel.counters["heartbeat_ns"] = time.monotonic_ns()
            self._closed.wait(POLL_S)

    def _call(self, request: str, *arguments: Any) -> Any:
        try:
            self._send(request, *arguments)
            return self._receive()
        except (KeyboardInterrupt, SystemExit):
            self.close()  # Its late reply would be taken for the answer to the next request.
            raise

    def _send(self, request: str, *arguments: Any) -> None:
        law = next((type(one.law) for one in arguments if isinstance(one, Job)), Law)
        message = self._launch.pack((request, arguments), law)
        with contextlib.suppress(OSError):  # A loop that has gone may have said why, which comes next.
            self._pipe.send_bytes(message)

    def _receive(self) -> Any:
        try:
            reply = pickle.loads(self._pipe.recv_bytes())
        except (EOFError, OSError):
            raise LoopLostError from None
        if isinstance(reply, Exception):
            raise reply
        return reply


class LoopLostError(RefusedError):
    def __init__(self) -> None:
        super().__init__(str(Trip(Fault.LOOP_LOST)))
