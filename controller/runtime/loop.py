"""The one loop. It is handed a rig, a clock and a law, and never asks which."""

import contextlib
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np

from stiction.controller.laws.interface import Law, Learning
from stiction.controller.runtime.channel import Channel
from stiction.controller.runtime.clock import Clock
from stiction.controller.runtime.compiling import compiling_beside
from stiction.controller.runtime.guard.faults import Fault, Trip
from stiction.controller.runtime.guard.mounting import Mounting
from stiction.controller.runtime.guard.position_tracker import believe, is_readable
from stiction.controller.runtime.job import Job, Outcome
from stiction.controller.runtime.plan import check_position, describe_rig, plan
from stiction.controller.runtime.rows import Change, State, join_rows
from stiction.controller.runtime.tick import Action, decide, observe, report
from stiction.errors import InputError, RefusedError, StictionError
from stiction.firmware_bridge.rig import DeviceFlag, Rig
from stiction.kernel import bind
from stiction.records import Floats, Record, Rows, cells, fill

# On the virtual clock, rows are handed over once in so many ticks.
BATCH_TICKS = 512
_READ_ATTEMPTS = 10


class LawHungError(BaseException):
    """Raised into a law that does not return."""


def bind_law(law: Law, signals: Record) -> Callable[[], None]:
    """The law's step, ready to call. Plain Python gets records with attributes, as kernels do."""
    records: list[Any] = [law.state, signals]
    if not numba.extending.is_jitted(law.step):
        records = [cells(one).view(np.recarray)[0] if isinstance(one, np.void) else one for one in records]
    return bind(law.step, *records)


@contextlib.contextmanager
def _as_bad_input() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"The sensor does not suit the travel: {error}.") from None


class Loop:
    """A `Runner` in this process. Making one opens the rig; `close` lets it go."""

    def __init__(
        self,
        rig: Rig,
        clock: Clock,
        period_s: float,
        counts_per_unit: float,
        channel: Channel | None = None,
        mounting: Mounting | None = None,
    ) -> None:
        """Without `mounting`, an absolute sensor is counted like an encoder."""
        self.rig, self.clock, self.period_s = rig, clock, period_s
        self.channel = channel or Channel()
        self.core = self.channel.core
        self._sample = self.core["sample"]
        self._outside: tuple[Fault, float] | None = None
        self._detail = ""
        self.ending = False
        self.info = rig.open()
        self.resolution = 1.0 / counts_per_unit if self.info.counts else 0.0
        describe_rig(self.core, self.info, period_s, self.resolution)
        self._mounting = mounting
        if mounting and (sensor := self.info.absolute):
            try:
                with _as_bad_input():
                    mounting.check(sensor, self.info.count_modulus != sensor.span)
            except InputError:
                rig.close()
                raise
            self.core["tracker"]["reversed"] = mounting.reversed
            if mounting.zero is not None:
                self.set_reading(mounting.zero, 0.0)

    def __enter__(self) -> "Loop":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.rig.close()

    def position(self) -> float:
        """Where the first axis stands now."""
        tracker = self.core["tracker"]
        for _ in range(_READ_ATTEMPTS):
            self.clock.sleep(self.period_s)
            self.rig.read(self._sample)
            if self._sample["fresh"] and is_readable(tracker, self._sample):
                tracker["age_s"] = self.period_s
                believe(tracker, self._sample)
                # How long ago the last sample was is not known, so neither is the speed.
                fill(tracker, speed=0.0)
                return float(tracker["position"][0])
        self._check_sensor()
        raise RefusedError(
            "The device does not answer. Check its cable and power, then run `stiction doctor`."
        )

    def set_position(self, position: float) -> None:
        """Move the origin, so that where the first axis stands now is called `position`."""
        shift, tracker = position - self.position(), self.core["tracker"]
        if self._mounting and self.info.absolute:
            self.set_reading(int(tracker["count"][0]), position)
        else:
            tracker["origin"][0] += shift
        tracker["measured"][0] += shift
        tracker["position"][0] += shift

    def set_reading(self, count: int, position: float) -> None:
        """Move the origin, so that this `count` of an absolute sensor means `position`."""
        tracker, mounting, sensor = self.core["tracker"], self._mounting, self.info.absolute
        assert mounting and sensor
        with _as_bad_input():
            mounting.check_origin(sensor, count, position)
        if mounting.travel and not mounting.needs_turns(sensor):
            middle, origin = mounting.middle(count, position)
            fill(tracker, absolute=True, turn=sensor.turn, middle_count=middle, origin=origin)
        else:
            fill(tracker, started=True, count=count, travelled=0, origin=position)

    def _check_sensor(self) -> None:
        """Refuse if the latest sample holds no position."""
        if self._sample["fresh"] and not is_readable(self.core["tracker"], self._sample):
            count, tracker = self._sample["count"][0], self.core["tracker"]
            fault = (
                Fault.SENSOR_FAULT if self._sample["flags"] & DeviceFlag.SENSOR_FAULT else Fault.SENSOR_RANGE
            )
            rail = np.clip(count, tracker["lowest_count"], tracker["highest_count"])
            raise RefusedError(str(Trip(fault, float(count), float(rail))))

    def interrupt(self, fault: Fault, value: float = 0.0) -> None:
        """Cut the motor on the next tick and end the job. Safe in a signal handler."""
        self._outside = self._outside or (fault, value)
        self.ending = True

    def prepare(self, job: Job) -> Floats:
        """All that is slow, or may be refused, before the motor is armed. Returns the path's table."""
        self.position()
        table = plan(self.core, job, self.info)
        self.channel.counters["collected"] = 0
        self.channel.requests.void()
        while self.channel.requests.take():
            pass
        self._job, self._detail, self._outside, self.ending = job, "", None, False

        def other_half() -> None:
            job.law.compile_ahead(self.core["signals"])
            self._bind_tick(table)

        with compiling_beside(other_half):
            self._step = bind_law(job.law, self.core["signals"])
        self._bind_tick(table)
        return table

    def _bind_tick(self, table: Floats) -> None:
        self._observe = bind(observe, self.core, table, then=(0,))
        self._decide = bind(decide, self.core)
        self._report = bind(report, self.core, self.channel.ring, then=(0, 0, 0))

    def run(self, job: Job, watch: Callable[[Rows], None] | None = None) -> Outcome:
        """Run `job` to its end, and show `watch` each new batch of rows."""
        kept: list[Rows] = []

        def hand_over() -> None:
            rows = self.channel.collect(final=True)
            if watch and len(rows):
                watch(rows)
            if job.keeps_rows:
                kept.append(rows)

        self.prepare(job)
        trip = self.execute(hand_over)
        hand_over()
        return Outcome(join_rows(kept), trip)

    def execute(self, between: Callable[[], None]) -> Trip | None:
        """Run the prepared job. `between` is called after each tick, or each batch of virtual ones."""
        try:
            if not self._job.serving and not self.ending:
                self.rig.arm()
                self.core["change"] = Change.ARM
            self._run_ticks(between)
        except BaseException:
            self.rig.disarm()
            raise
        return read_trip(self.core, self._detail)

    def _run_ticks(self, between: Callable[[], None]) -> None:
        rig, clock, core, sample = self.rig, self.clock, self.core, self._sample
        observe, step, decide, report = self._observe, self._step, self._decide, self._report
        command = core["command"][: self.info.axes]
        posted, taken = (cells(self.channel.requests.counters)[name].data for name in ("posted", "taken"))
        stopwatch_ns, write = time.perf_counter_ns, int(Action.WRITE)
        overrun_ns = round(core["guard"]["overrun_s"] * 1e9)
        batch = BATCH_TICKS if clock.virtual else 1
        until_batch, lasting = batch, self._job.serving
        learns_from_s = self._job.learns_from_s
        learning_tick = sys.maxsize if learns_from_s is None else round(learns_from_s / self.period_s)

        clock.start(self.period_s)
        while True:
            tick = clock.wait()
            if posted[0] != taken[0] and core["change"] == Change.NONE:
                self._take_change()
            if tick >= learning_tick and core["change"] == Change.NONE:
                core["change"], core["change_value"][0] = Change.LEARNING, Learning.ON
                learning_tick = sys.maxsize
            rig.read(sample)
            sampled_ns = stopwatch_ns()
            if observe(tick):
                try:
                    step()
                except (Exception, LawHungError) as error:
                    self._blame_law(error)
            # A process that was frozen in mid-tick must not wake the motor with an old command.
            held_ns = clock.now_ns() - clock.deadline_ns
            if held_ns > overrun_ns and core["state"] == State.ARMED:
                self._outside = self._outside or (Fault.OVERRUN, held_ns * 1e-9)
            if self._outside:
                (core["outside_fault"], core["outside_value"]), self._outside = self._outside, None
            action = decide()
            compute_ns = stopwatch_ns() - sampled_ns
            if action == write:
                rig.write(command)
            else:
                self._act(action, command)
            report(clock.lateness_ns, compute_ns, held_ns)

            if action != write and action != Action.FALL_SILENT and (self.ending or not lasting):
                return
            until_batch -= 1
            if not until_batch:
                until_batch = batch
                between()

    def _act(self, action: int, command: Floats) -> None:
        if action == Action.CUT:
            self.channel.requests.void(ago_s=self._since_deadline_s())
            self.rig.disarm()
        elif action == Action.FALL_SILENT:
            self.rig.write(command)
            self.clock.sleep(float(self.core["signals"]["silence_s"]))

    def _since_deadline_s(self) -> float:
        return (self.clock.now_ns() - self.clock.deadline_ns) * 1e-9

    def _take_change(self) -> None:
        if not (taken := self.channel.requests.take(self._since_deadline_s())):
            return
        change, values = taken
        try:
            if change == Change.END and self.core["state"] == State.ARMED:
                raise RefusedError("The rig is armed. Run `stiction stop` first.")
            if change == Change.ARM and self.core["state"] == State.DISARMED:
                self._check_sensor()
                check_position(self.core, self._job.unit)
                self.rig.arm()
        except StictionError as error:
            self.channel.requests.refuse(str(error))
            return
        self.ending |= change == Change.END
        fill(self.core, change=change, change_value=values)

    def _blame_law(self, error: BaseException) -> None:
        hung = isinstance(error, LawHungError)
        self._outside = (Fault.LAW_HUNG if hung else Fault.LAW_ERROR, 0.0)
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        inner = frames[-2 if hung else -1]  # A hang is raised by the signal handler's frame.
        what = "" if hung else f"{type(error).__name__}: {error}, "
        self._detail = f"{what}at {inner.f_code.co_filename}:{inner.f_lineno}"


def read_trip(core: Record, detail: str = "", unit: str = Trip.unit) -> Trip | None:
    """The latched fault, if there is one."""
    guard = core["guard"]
    if guard["fault"] == Fault.NONE:
        return None
    return Trip(Fault(int(guard["fault"])), float(guard["value"]), float(guard["limit"]), detail, unit)
