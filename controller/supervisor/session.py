"""A rig that is open: its loop process, origin, learned state, recordings and steering."""

import contextlib
import copy
import functools
import math
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path as FilePath
from typing import Any, Self

from stiction.controller.laws.catalog import LAWS
from stiction.controller.laws.classic.open_loop import OpenLoop
from stiction.controller.laws.interface import Law, Learning
from stiction.controller.model.tuning import Gains, MotorModel
from stiction.controller.runtime.clock import RealClock, VirtualClock
from stiction.controller.runtime.guard.faults import Trip
from stiction.controller.runtime.job import Job
from stiction.controller.runtime.processes.process import InterruptedBySignal, LoopProcess
from stiction.controller.runtime.reference.file import Columns
from stiction.controller.runtime.reference.path import Path
from stiction.controller.runtime.system import require_linux
from stiction.controller.supervisor.assemble import Opener, build_law, build_path, build_signal, law_name
from stiction.controller.supervisor.gain_watch import GainWatch
from stiction.controller.supervisor.rigfile import RigFile
from stiction.controller.supervisor.steering.changes import Steering
from stiction.controller.supervisor.steering.checks import learning_mode
from stiction.controller.supervisor.steering.listener import Listener
from stiction.controller.supervisor.stored import memory
from stiction.controller.supervisor.stored.archive import Log, describe_ending, describe_job
from stiction.controller.supervisor.stored.checks import GainChange
from stiction.controller.supervisor.stored.state import RigState
from stiction.controller.supervisor.stored.tuning import load_tuning
from stiction.controller.supervisor.summary import Summary
from stiction.errors import InputError, RefusedError
from stiction.hil.faults import Injection
from stiction.plugins import plugin_file
from stiction.records import Rows
from stiction.storage import refuse_overwriting

MAX_DURATION_S = 1e9


@dataclass(frozen=True)
class Result:
    rows: Rows  # Empty unless the job keeps its rows.
    trip: Trip | None
    summary: Summary
    log: FilePath | None
    dropped_rows: int  # That the recording lacks.
    interruption: InterruptedBySignal | None
    gain_change: GainChange | None  # Found in this run, or in one before.
    too_strong: str | None  # Why that has stopped the rig.
    recalled: bool  # The law started from what it learned in earlier runs.

    def figures(self) -> dict[str, Any]:
        log = str(self.log) if self.log else None
        change = self.gain_change
        return self.summary.figures(self.trip) | {
            "log": log,
            "dropped_rows": self.dropped_rows,
            "earlier_learning": self.recalled,
            "needs_tuning": change and str(change),
            "gain_ratio": change and change.ratio,
        }

    @property
    def failure(self) -> str | None:
        """Why the run was cut short, a signal aside."""
        return " ".join(str(reason) for reason in (self.trip, self.too_strong) if reason) or None

    @property
    def shut_down(self) -> bool:
        """A signal ended the job while the motor was off, which is the usual end of `serve`."""
        return bool(self.interruption) and not self.summary.motor_on

    def check(self) -> Self:
        """Raise if a signal, a fault or a change of gain ended the run."""
        if self.interruption:
            raise self.interruption
        if self.failure:
            raise RefusedError(self.failure)
        return self


def _to_terminal(line: str) -> None:
    print(line, file=sys.stderr)


class Session:
    """A context manager. Entering opens the rig, with the motor off; `fast` uses the virtual clock."""

    def __init__(
        self,
        rig_file: RigFile,
        fast: bool = False,
        faults: Iterable[Injection] = (),
        seed: int = 0,
        warn: Callable[[str], None] = _to_terminal,
    ) -> None:
        faults = tuple(faults)
        if (fast or faults) and not rig_file.simulated:
            raise InputError(
                f"{rig_file.path.name} describes a device, so it runs in real time and takes no injected "
                f"faults. Leave out --fast and --fault, or use {rig_file.stored('twin.toml').name}, the "
                "simulated copy that `stiction tune` stores."
            )
        if not fast:
            require_linux("Running in real time")
        self.rig_file, self.warn = rig_file, warn
        self._clock = VirtualClock() if fast else RealClock()
        self._opener = Opener(rig_file, self._clock, faults, seed)
        self._told_of_refusals = False
        self._strange_tables = set(rig_file.law) - {*LAWS, rig_file.run.law.rpartition(":")[2]}
        self._inputs = rig_file.inputs  # Which no recording may replace.

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self.runner = LoopProcess(self._opener, self.rig_file.rig.period_s, not self._clock.virtual)
            stack.callback(self.runner.close)
            self.state = RigState(self.rig_file, self.runner, lambda line: self.warn(line))
            stack.callback(self.state.close)
            self.origin = self.state.origin
            self.steering = Steering(self.rig_file, self.runner, self.state)
            stack.callback(Listener(self.steering, self.rig_file.path).close)
            self._closing = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    @functools.cached_property
    def tuned(self) -> tuple[MotorModel | None, Gains | None]:
        """The stored model, and the rig file's gains or else the tuning's."""
        rig_file = self.rig_file
        tuning = load_tuning(rig_file)
        if tuning is None:
            # Without a model, nothing keeps a device inside its travel once its encoder has died.
            if not rig_file.simulated and (rig_file.limits.travel or not rig_file.gains):
                raise RefusedError(f"{rig_file.path.name} is not tuned yet. Run `stiction tune` on it.")
            return None, rig_file.gains
        if rig_file.gains:
            from stiction.controller.model.feedback import margins

            if not margins(tuning.model, rig_file.gains, rig_file.rig.period_s).stable:
                raise InputError(
                    f"{rig_file.path}: [gains] are unstable on the tuned model. Lower or remove them."
                )
        return tuning.model, rig_file.gains or tuning.gains

    def varied(self, rig_file: RigFile) -> Self:
        """This session, for making jobs with the gains and the laws' options of another `rig_file`."""
        other = copy.copy(self)
        other.rig_file = rig_file
        vars(other).pop("tuned", None)
        return other

    def job(
        self,
        law: str | type[Law] | None = None,
        reference: str | FilePath | Path | None = None,
        duration_s: float | None = None,
        *,
        speed_mode: bool = False,
        signal: str | None = None,
        columns: Columns = Columns(),  # noqa: B008
        learning: str | Learning = Learning.ON,
        recall: bool = True,
        serving: bool = False,
        keeps_rows: bool = True,
    ) -> Job:
        """A job for this rig. With `recall`, the law starts from what it learned in earlier runs.

        `signal` is a shape or a file of commands, added to the law's. With `OpenLoop` it is all there is.
        """
        rig_file, runner = self.rig_file, self.runner
        if duration_s is not None and not (0.0 < duration_s <= MAX_DURATION_S or duration_s == math.inf):
            raise InputError(
                f"The duration must be above 0 and at most {MAX_DURATION_S:g} s, or inf to run until stopped."
            )
        self._inputs += [plugin_file(law) if isinstance(law, str) else None]
        self._inputs += [reference, signal] if isinstance(reference, str | FilePath) else [signal]
        model, gains = self.tuned
        made = build_law(
            rig_file,
            rig_file.run.law if law is None else law,
            axes=runner.info.axes,
            resolution=runner.resolution,
            model=model,
            gains=gains,
        )
        for table in sorted(self._strange_tables - {law_name(type(made))}):
            self.warn(f"[law.{table}] is not used: it names neither a built-in law nor this one.")
        self._strange_tables.clear()
        self.origin.take_up()
        if not serving:
            self.state.check()
        path: Path | None
        added = None
        if signal is not None:
            # By default it just moves the axis, or is a disturbance that feedback can hold.
            level = max(map(model.starting_command, (-1, 1))) if model else 0.1
            size = min(level * (1.5 if law is OpenLoop else 0.5), rig_file.limits.command)
            given = columns if law is OpenLoop else Columns()
            added, default_s = build_signal(rig_file, signal, given, duration_s, size)
        if added and law is OpenLoop:
            path = None
        elif serving:
            path, default_s = Path(speed_mode=speed_mode), math.inf
        elif isinstance(reference, Path):
            whole_s = len(reference.table) * runner.period_s
            path, default_s = reference, whole_s if len(reference.table) > 1 else rig_file.run.duration_s
        else:
            path, default_s = build_path(rig_file, reference, columns, speed_mode, runner.position(), model)
        duration_s = duration_s or default_s
        if isinstance(made, OpenLoop):
            made.end_at(duration_s)
        return Job(
            law=made,
            limits=rig_file.limits,
            path=path,
            signal=added,
            model=model,
            gains=gains,
            duration_s=None if duration_s == math.inf else duration_s,
            learning=learning_mode(learning),
            recalled=recall and memory.recall(rig_file, made, self.origin.identity),
            serving=serving,
            keeps_rows=keeps_rows,
        )

    def run(
        self,
        job: Job,
        log: FilePath | bool = True,
        *,
        overwrite: bool = False,
        remember: bool = True,
        tuning: bool = False,
        watch: Callable[[Summary], None] | None = None,
        ready: Callable[[], None] | None = None,
    ) -> Result:
        """Run `job`, recorded to `log`: a file, True for the archive, or False for none.

        A fault or a signal is in the result, and `Result.check` raises it. Only for `tuning` does a rig
        arm whose watchdog or wiring is in question.
        """
        runner = self.runner
        summary = Summary(runner.info.axes, runner.resolution)
        recording: Log | None = None
        learned = memory.Memory(self.rig_file, self.origin.identity, self.warn)
        checks, model = self.state.checks, job.model if job.path and not tuning else None
        gain_watch = model and GainWatch(model, runner.period_s, runner.resolution)
        if not (job.serving or tuning):
            self.state.check_device()
        if isinstance(log, FilePath):
            refuse_overwriting(log, self._inputs)

        def begin() -> None:
            nonlocal recording
            if log:
                recording = Log(
                    runner,
                    describe_job(self.rig_file, runner, job),
                    None if log is True else log,
                    overwrite,
                    self.warn,
                )
            if runner.refused and not self._told_of_refusals:
                self._told_of_refusals = True
                self.warn(f"The loop runs without {' or '.join(runner.refused)}. See `stiction doctor`.")
            if model and checks.gain_change:
                self.warn(str(checks.gain_change))
            if ready:
                ready()

        def take(rows: Rows) -> None:
            if recording:
                recording.write(rows)
            self.state.follow(rows)
            if model and gain_watch and (ratio := gain_watch.follow(rows)):
                self._notice(GainChange(ratio=round(ratio, 3), tuned_gain=model.gain))
            if learned.follow(rows) and job.serving and remember:
                learned.keep(self.steering.live_law())
            summary.add(rows)
            self.steering.publish(rows)
            if watch:
                watch(summary)

        def urgent() -> bool:
            return self.steering.is_watched() or self.state.lags()

        outcome, interruption, dropped = None, None, 0
        try:
            outcome = runner.run(replace(job, unit=self.rig_file.rig.unit), take, begin, urgent)
        except InterruptedBySignal as error:
            outcome, interruption = error.outcome, error
        finally:
            if recording:
                dropped = recording.close(describe_ending(job, outcome))
        trip = outcome.trip
        if remember and not job.signal:  # What it learned of a signal is not true of the rig.
            learned.keep(job.law, trip)
        path = recording.path if recording else None
        return Result(
            outcome.rows,
            trip,
            summary,
            path,
            dropped,
            interruption,
            checks.gain_change,
            checks.too_strong,
            job.recalled,
        )

    def _notice(self, change: GainChange) -> None:
        """Stop a rig that could now pass its travel, and say and store what is news."""
        known = self.state.checks.gain_change
        if change.stronger and self.rig_file.limits.travel:
            self.steering.stop()
        if known and (known.stronger or not change.stronger):
            return
        self.warn(str(change))
        try:
            self.state.checks.record_gain_change(change)
        except InputError as error:
            self.warn(f"That will not be remembered after this run. {error}")
