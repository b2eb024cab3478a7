"""Runs a law through fault scenarios, and judges it by what the simulated motor really did."""

import contextlib
import dataclasses
import math
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path as FilePath
from typing import Any

import numpy as np
from msgspec.structs import replace

from stiction.controller.laws.interface import Law
from stiction.controller.model.tuning import Gains, MotorModel
from stiction.controller.runtime.clock import Clock, RealClock, VirtualClock
from stiction.controller.runtime.guard.faults import Trip
from stiction.controller.runtime.guard.working_range import find_working_range
from stiction.controller.runtime.job import Job
from stiction.controller.runtime.loop import Loop
from stiction.controller.runtime.processes import realtime
from stiction.controller.runtime.reference.file import Columns
from stiction.controller.runtime.reference.path import Path
from stiction.controller.runtime.rows import State
from stiction.controller.runtime.system import require_linux
from stiction.controller.supervisor.assemble import build_law, build_path, build_plant, simulated_mounting
from stiction.controller.supervisor.rigfile import PluginPlant, RigFile, load_rig
from stiction.controller.supervisor.stored.tuning import load_tuning
from stiction.controller.tools.emulation import linked_tuning
from stiction.controller.tools.scenarios import Expectation, Freeze, Trial, draw_trial
from stiction.errors import InputError
from stiction.firmware_bridge.rig import Rig, RigInfo, new_sample
from stiction.firmware_bridge.settings import RigSettings
from stiction.hil.emulator import Emulator
from stiction.hil.machine import Truth
from stiction.hil.protocols import device_settings
from stiction.hil.scenario import load_scenario, parse_fault
from stiction.hil.shim import Shim
from stiction.hil.virtual import Bench
from stiction.records import Floats, Rows
from stiction.sim.motor_settings import MotorSettings

SHIM = "shim"
MAX_SCENARIOS = 1_000_000
MAX_DURATION_S = 1e6
# After a job the rig is still polled, as `serve` would, and then left until it has come to rest.
POLLED_S = 0.3
COASTING_S = 5.0


@dataclass(frozen=True, kw_only=True)
class Subject:
    """What is put to the test. `device` is None for the shim."""

    rig_file: RigFile
    device: RigSettings | None
    law: str | type[Law]
    model: MotorModel | None
    gains: Gains | None
    path: Path
    duration_s: float


@dataclass(frozen=True, kw_only=True)
class Verdict:
    trial: Trial
    failures: list[str]  # Empty if it passed.
    trip: Trip | None
    max_error: float
    rms_error: float
    stale_ticks: int
    truth: Truth  # Once all has come to rest.

    def figures(self) -> dict[str, Any]:
        measured = {name: getattr(self, name) for name in ("failures", "max_error", "rms_error")}
        fault = self.trip.name if self.trip else None
        reach = {"lowest": self.truth.lowest, "highest": self.truth.highest}
        return {"seed": self.trial.seed, "faults": str(self.trial), "fault": fault, **measured, **reach}

    def __str__(self) -> str:
        ending = f"stopped by {self.trip.name}" if self.trip else "ran to the end"
        return f"seed {self.trial.seed}, {self.trial}: {'; '.join([ending, *self.failures])}"


def stress(
    rig: str | FilePath,
    law: str | type[Law] | None = None,
    *,
    count: int = 100,
    seed: int | None = None,
    faults: Iterable[str] = (),
    scenario: str | FilePath | None = None,
    protocol: str = SHIM,
    reference: str | FilePath | None = None,
    duration_s: float = 3.0,
    real_time: bool = False,
    stops: bool | None = None,
    max_error: float | None = None,
    rms_error: float | None = None,
) -> list[Verdict]:
    """Do what `stiction stress` does: `count` random scenarios, or the one in `faults` and `scenario`."""
    if not (0 < count <= MAX_SCENARIOS and 0 < duration_s <= MAX_DURATION_S):
        raise InputError(f"Ask for 1 to {MAX_SCENARIOS:,} scenarios, of up to {MAX_DURATION_S:g} s each.")
    if not all(limit is None or limit > 0 for limit in (max_error, rms_error)):
        raise InputError("A limit on the error must be above 0.")
    given = load_scenario(FilePath(scenario), Trial) if scenario else Trial()
    given = replace(given, fault=(*given.fault, *map(parse_fault, faults)))
    asked = {"stops": stops, "max_error": max_error, "rms_error": rms_error}
    expect = replace(given.expect, **{name: value for name, value in asked.items() if value is not None})
    first = given.seed if seed is None else seed
    trials: Iterable[Trial] = [replace(given, seed=first)]
    subject = _subject(load_rig(rig), law, protocol, reference, duration_s)
    if not (given.fault or given.freeze or given.moved_to is not None):
        sensor, places = subject.rig_file.rig.absolute, _places(subject)
        trials = (draw_trial(first + number, duration_s, sensor, places) for number in range(count))
    return [judge(subject, replace(trial, expect=expect), real_time) for trial in trials]


def _subject(
    rig_file: RigFile,
    law: str | type[Law] | None,
    protocol: str,
    reference: str | FilePath | None,
    duration_s: float,
) -> Subject:
    start = float(build_plant(rig_file).state["ports"]["position"][0])
    device = None if protocol.lower() == SHIM else device_settings(rig_file.rig, protocol)
    tuning = linked_tuning(rig_file, device) if device else load_tuning(rig_file)
    model = tuning.model if tuning else None
    return Subject(
        rig_file=rig_file,
        device=device,
        law=rig_file.run.law if law is None else law,
        model=model,
        gains=rig_file.gains or (tuning.gains if tuning else None),
        path=build_path(rig_file, reference, Columns(), False, start, model)[0],
        duration_s=duration_s,
    )


def _can_be_moved(rig_file: RigFile) -> bool:
    known = rig_file.rig.absolute and simulated_mounting(rig_file).zero is not None
    return bool(known and rig_file.limits.travel and isinstance(rig_file.sim, MotorSettings))


def _places(subject: Subject) -> tuple[float, float] | None:
    """Where a hand may leave the axis: the middle half of its working range, unless a load moves it on."""
    rig, limits = subject.rig_file.rig, subject.rig_file.limits
    if (
        not (_can_be_moved(subject.rig_file) and subject.model and subject.gains)
        or limits.rest_position is not None
    ):
        return None
    sampling = RigInfo(SHIM), rig.period_s, 1.0 / rig.counts_per_unit
    lowest, highest = find_working_range(limits, subject.model, subject.gains, *sampling)
    return 0.75 * lowest + 0.25 * highest, 0.25 * lowest + 0.75 * highest


def _moved(rig_file: RigFile, position: float) -> RigFile:
    if not (_can_be_moved(rig_file) and isinstance(rig_file.sim, MotorSettings) and math.isfinite(position)):
        raise InputError("moved_to needs a finite position, and a motor with travel limits and [rig.sensor].")
    return dataclasses.replace(rig_file, sim=replace(rig_file.sim, start_position=position))


@dataclass(frozen=True)
class Stage:
    """A rig that is not yet open, its clock, and a look at the machine behind it."""

    rig: Rig
    clock: Clock
    truth: Callable[[], Truth]


@contextlib.contextmanager
def staged(rig_file: RigFile, device: RigSettings | None, trial: Trial, real_time: bool) -> Iterator[Stage]:
    """The rig file's plant with the faults of `trial`, behind the shim or behind `device`."""
    if real_time:
        if not device or not rig_file.sim or isinstance(rig_file.sim, PluginPlant):
            raise InputError("Real time needs a --protocol, and a built-in kind of plant in [sim].")
        from stiction.firmware_bridge.drivers import make_rig

        require_linux("--real-time")
        cores = os.sched_getaffinity(0)
        with Emulator(rig_file.sim, device, faults=trial.fault, seed=trial.seed) as emulator:
            realtime.raise_priority()
            try:
                yield Stage(make_rig(emulator.settings), RealClock(), emulator.truth)
            finally:
                realtime.lower_priority(cores)
        return
    clock, plant = VirtualClock(), build_plant(rig_file, trial.seed)
    if device:
        bench = Bench(plant, device, clock, trial.fault, trial.seed)

        def truth() -> Truth:
            bench.catch_up()
            return bench.machine.truth()

        yield Stage(bench.rig, clock, truth)
    else:
        shim = Shim(plant, rig_file.rig.period_s, clock.now_s, trial.fault, trial.seed, rig_file.rig.sensor)
        spare = new_sample()

        def truth() -> Truth:
            shim.read(spare)  # The shim's plant moves only when it is read.
            return shim.machine.truth()

        yield Stage(shim, clock, truth)


class _Freezing:
    """A rig whose host stands still once, just after a command has gone out."""

    def __init__(self, rig: Rig, clock: Clock, freeze: Freeze) -> None:
        self._rig, self._clock, self._freeze = rig, clock, freeze
        self._due_s = math.inf
        self.open, self.read, self.disarm, self.close = rig.open, rig.read, rig.disarm, rig.close

    def arm(self) -> None:
        self._rig.arm()
        self._due_s = self._clock.now_s() + self._freeze.at_s

    def write(self, command: Floats) -> None:
        self._rig.write(command)
        if self._clock.now_s() >= self._due_s:
            self._due_s = math.inf
            self._clock.sleep(self._freeze.for_s)


@dataclasses.dataclass
class _Tally:
    ticks: int = 0
    stale_ticks: int = 0
    squares: float = 0.0
    largest: float = 0.0
    commands_after_fault: int = 0

    def add(self, rows: Rows) -> None:
        errors = np.abs(rows["error"][rows["state"] == State.ARMED]).max(axis=1)
        self.ticks += len(errors)
        self.stale_ticks += int(np.count_nonzero(rows["fresh"] == 0))
        self.squares += float(errors @ errors)
        self.largest = max(self.largest, float(errors.max(initial=0.0)))
        self.commands_after_fault += int(np.count_nonzero(rows["command"][rows["fault"] != 0]))


def judge(subject: Subject, trial: Trial, real_time: bool = False) -> Verdict:
    """Run one scenario. A rig that refuses to open or to arm raises, as it would for `run`."""
    rig_file, tally = subject.rig_file, _Tally()
    period_s, mounting = rig_file.rig.period_s, simulated_mounting(rig_file)
    if trial.moved_to is not None:
        rig_file = _moved(rig_file, trial.moved_to)
    with staged(rig_file, subject.device, trial, real_time) as stage:
        clock, start = stage.clock, stage.truth().position
        rig: Any = _Freezing(stage.rig, clock, trial.freeze) if trial.freeze else stage.rig
        with Loop(rig, clock, period_s, rig_file.rig.counts_per_unit, mounting=mounting) as loop:
            if mounting.zero is None or not loop.info.absolute:
                loop.set_position(start)
            trip = loop.run(_job(subject, loop), tally.add).trip
            ended, spare = stage.truth(), new_sample()
            for _ in range(math.ceil(POLLED_S / period_s)):
                clock.sleep(period_s)
                rig.read(spare)
            polled = stage.truth()
        truth = _come_to_rest(stage, rig_file.limits.speed)
    failures = _breaches(rig_file, truth, (loop.info.watchdog_s or math.inf) + loop.info.stop_delay_s)
    # A command that was on the wire when the fault came may still land.
    if tally.commands_after_fault or truth.driven_s > ended.time_s + period_s:
        failures.append("a command reached the motor after the job had ended")
    if polled.command:
        failures.append(f"the motor was still powered {POLLED_S:g} s after the job had ended")
    rms_error = math.sqrt(tally.squares / max(tally.ticks, 1))
    return Verdict(
        trial=trial,
        failures=failures + _unmet(trial.expect, trip, tally.largest, rms_error),
        trip=trip,
        max_error=tally.largest,
        rms_error=rms_error,
        stale_ticks=tally.stale_ticks,
        truth=truth,
    )


def _job(subject: Subject, loop: Loop) -> Job:
    tuned: dict[str, Any] = {"model": subject.model, "gains": subject.gains}
    law = build_law(subject.rig_file, subject.law, axes=loop.info.axes, resolution=loop.resolution, **tuned)
    limits, path, duration_s = subject.rig_file.limits, subject.path, subject.duration_s
    return Job(law=law, limits=limits, path=path, duration_s=duration_s, keeps_rows=False, **tuned)


def _come_to_rest(stage: Stage, speed_limit: float) -> Truth:
    for _ in range(round(COASTING_S / 0.1)):
        stage.clock.sleep(0.1)
        truth = stage.truth()
        if abs(truth.speed) < 1e-4 * speed_limit:
            break
    return truth


def _breaches(rig_file: RigFile, truth: Truth, watchdog_s: float) -> list[str]:
    low, high = rig_file.limits.ends
    failures = []
    if not low <= truth.lowest <= truth.highest <= high:
        reached = f"{truth.lowest:.6g} to {truth.highest:.6g}"
        failures.append(f"the axis went from {reached}, outside its travel [{low:g}, {high:g}]")
    if not truth.unfed_s <= watchdog_s + 1e-6:
        failures.append(f"one command stood for {truth.unfed_s:.4g} s, past the watchdog's {watchdog_s:g} s")
    return failures


def _unmet(expect: Expectation, trip: Trip | None, max_error: float, rms_error: float) -> list[str]:
    failures = []
    if expect.stops not in (None, trip is not None):
        failures.append("it should have stopped" if expect.stops else "it should not have stopped")
    for name, error, limit in (
        ("largest", max_error, expect.max_error),
        ("RMS", rms_error, expect.rms_error),
    ):
        if limit is not None and not error <= limit:
            failures.append(f"the {name} error {error:.4g} is over {limit:g}")
    return failures
