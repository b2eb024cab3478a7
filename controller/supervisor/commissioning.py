"""Tune or home an open rig, and store what comes of it."""

import hashlib
import itertools
import math
import os
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import tomli_w
from msgspec.structs import replace

from stiction.controller.commission.experiments.homing import Search, find_mark
from stiction.controller.commission.experiments.trials import Progress
from stiction.controller.commission.tuner import Findings, tune
from stiction.controller.runtime.job import Job, Outcome
from stiction.controller.supervisor.rigfile import RigFile, parse_rig
from stiction.controller.supervisor.session import Session
from stiction.controller.supervisor.stored.archive import Log, describe_rig
from stiction.controller.supervisor.stored.checks import Checks
from stiction.controller.supervisor.stored.origin import last_known
from stiction.controller.supervisor.stored.tuning import load_tuning, save_tuning
from stiction.controller.supervisor.summary import Summary
from stiction.controller.supervisor.twin import stated, twin_text
from stiction.errors import InputError, RefusedError, StictionError
from stiction.records import Rows
from stiction.sim.settings import turn_length
from stiction.storage import write_atomically

_SEAL = b"# If this file is edited, the next `stiction tune` keeps a copy. "


class SessionRunner:
    """A `Runner` whose jobs pass through the session, so that `stop`, `status` and the origin follow them.

    They go end to end into one recording, with `name` for its law. A refusal says where that is.
    Its ending gets the time at which each `step` began, and whatever is put in `found`.
    """

    log: Log

    def __init__(self, session: Session, name: str) -> None:
        self._session, runner = session, session.runner
        self._name, self._ticks = name, 0
        self.step = ""
        self.found: dict[str, Any] = {}
        self._steps: list[dict[str, Any]] = []
        self.info, self.period_s, self.resolution = runner.info, runner.period_s, runner.resolution
        self.position, self.set_position = runner.position, runner.set_position

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if self._ticks:
            fault = str(error) if isinstance(error, StictionError) else None
            ending = {"fault": fault, "steps": self._steps, **self.found}
            self.log.close(msgspec.to_builtins(ending, enc_hook=lambda value: value.tolist()))
            if isinstance(error, RefusedError):
                shown = shlex.quote(str(self.log.path))
                raise RefusedError(f"{error}\nTo see what the axis did: stiction report {shown}") from None

    def run(self, job: Job, watch: Callable[[Rows], None] | None = None) -> Outcome:
        def show(summary: Summary) -> None:
            if watch:
                watch(np.atleast_1d(summary.latest))

        if job.path:  # The job before may have left the count or the gain in doubt.
            self._session.state.check()
        result = self._session.run(job, log=False, remember=False, tuning=self._name == "tune", watch=show)
        if len(result.rows):
            self._record(result.rows.copy(), job.path is not None)
        if result.interruption:
            raise result.interruption
        if result.too_strong and job.path:
            raise RefusedError(result.too_strong)
        if self._session.runner.stopped:
            raise RefusedError("`stiction stop` ended the experiment, so it has no result.")
        return Outcome(result.rows, result.trip)

    def _record(self, rows: Rows, follows: bool) -> None:
        session = self._session
        if not self._ticks:
            self.log = Log(
                session.runner,
                describe_rig(session.rig_file, session.runner) | {"law": self._name},
                None,
                False,
                session.warn,
            )
        rows["tick"] += self._ticks
        rows["time_s"] = rows["tick"] * self.period_s
        for name in () if follows else ("target", "reference", "reference_speed", "error"):
            rows[name] = math.nan
        if self.step and not (self._steps and self._steps[-1]["name"] == self.step):
            self._steps.append({"name": self.step, "from_s": float(rows["time_s"][0])})
        self._ticks = int(rows["tick"][-1]) + 1
        self.log.write(rows)


def twin_path(rig_file: RigFile) -> Path:
    return rig_file.stored("twin.toml")


def cautions(rig_file: RigFile) -> Iterator[str]:
    """What the user must know before `tune` moves the rig."""
    if Checks(rig_file).watchdog_failed:
        yield "The watchdog failed its last test. Stay within reach of the motor's supply switch."
    if rig_file.simulated or not rig_file.limits.travel:
        return
    if rig_file.limits.origin == "start":
        yield "Where the axis stands now becomes 0, and the travel limits count from there."
    elif rig_file.mounting.zero is None and last_known(rig_file) is None:
        yield (
            "No origin is stored, so where the axis stands now becomes 0, and the travel limits count from "
            "there. If it stands elsewhere, first give its position to `stiction home --position`."
        )
        for origin in sorted(rig_file.path.parent.glob("*.origin.json")):
            if not origin.with_suffix("").with_suffix(".toml").exists():
                yield f"{origin.name} has no rig file. If you renamed that, rename its stored files too."


def tune_rig(
    session: Session,
    progress: Progress | None = None,
    in_words: Callable[[RigFile, Findings], dict[str, str]] = lambda *_: {},
) -> tuple[Findings, Path]:
    """Run `tune`, and store the tuning and the twin if all of it succeeds.

    Also returns the recording, which holds the tuning and the findings `in_words`.
    """
    rig_file, state = session.rig_file, session.state
    folder = rig_file.tuning_path.parent
    if not os.access(next(one for one in (folder, *folder.parents) if one.exists()), os.W_OK):
        raise InputError(f"The tuning could not be stored in {folder}. Make that folder writable.")
    if session.origin.ever_set:
        session.origin.require()
    else:
        session.origin.set(0.0)

    def follow(step: str, time_s: float) -> None:
        runner.step = step
        if progress:
            progress(step, time_s)

    unit, reports = rig_file.rig.unit, (follow, state.take_polarity, state.checks.record_watchdog)
    with SessionRunner(session, "tune") as runner:
        findings = tune(runner, rig_file.limits, *reports, turn_length(unit), unit)
        runner.found = {"tuning": findings.tuning, "margins": findings.margins, "notes": findings.notes}
        runner.found |= {"intervals": findings.intervals, "findings": in_words(rig_file, findings)}
    save_tuning(rig_file, findings.tuning)
    try:
        load_tuning(rig_file)
    except RefusedError as refusal:
        findings.notes.append(f"The rig will not arm. {refusal}")
    state.checks.record_gain_change(None)
    _save_twin(rig_file, findings, _twins_sensor(session))
    return findings, runner.log.path


def _twins_sensor(session: Session) -> str:
    """The table that lets `stress` break the twin's sensor. Empty unless one reading places the axis."""
    rig_file, origin = session.rig_file, session.origin
    if not ((sensor := rig_file.rig.sensor) and sensor.kind and origin.absolute and rig_file.limits.travel):
        return ""
    if rig_file.limits.origin == "stored":
        sensor = replace(sensor, zero=origin.zero_for(session.runner.position()))
    return "\n" + tomli_w.dumps({"rig": {"sensor": stated(sensor)}})


def _save_twin(rig_file: RigFile, findings: Findings, more: str) -> None:
    rig, path = rig_file.rig, twin_path(rig_file)
    text = twin_text(
        findings.tuning.model,
        name=f"{rig_file.name} twin",
        unit=rig.unit,
        counts_per_unit=rig.counts_per_unit,
        limits=rig_file.limits,
        period_s=rig.period_s,
    )
    text += more
    save_tuning(parse_rig(path, text), findings.tuning)
    try:
        if path.exists() and (old := path.read_bytes()) != _sealed(old.rpartition(_SEAL)[0]):
            copies = (path.with_suffix(f".edited-{number}.toml") for number in itertools.count(1))
            copy = next(one for one in copies if not one.exists())
            write_atomically(copy, old)
            findings.notes.append(f"The old twin had been edited, and is kept as {copy}.")
        write_atomically(path, _sealed(f"{text}\n".encode()))
    except OSError as error:
        raise InputError(f"The tuning is stored, but {path} cannot be written: {error.strerror}.") from None


def _sealed(content: bytes) -> bytes:
    return content + _SEAL + hashlib.sha256(content).hexdigest()[:8].encode() + b"\n"


def home_rig(session: Session, position: float, search: Search, progress: Progress | None = None) -> None:
    """Find the switch or index, and call that place `position`."""
    rig_file = session.rig_file
    if session.origin.absolute:
        raise InputError(
            f"{rig_file.name} has an absolute sensor, so it needs no search. Measure where the axis stands, "
            "and give that to `stiction home --position`, once."
        )
    tuning = load_tuning(rig_file, homing=True)
    if tuning is None:
        raise RefusedError(
            f"{rig_file.name} is not tuned, so the way that it moves is not known. Home it by hand, run "
            "`stiction tune`, and then home it this way."
        )
    session.state.check_device()
    # If the search fails, a stored origin that was good stays good.
    try:
        session.origin.take_up()
    except InputError:
        session.warn("The stored origin is damaged, and will be replaced.")
    with SessionRunner(session, "home") as runner:
        mark = find_mark(runner, rig_file.limits, tuning.model, search, progress)
    session.origin.set(position + runner.position() - mark)
