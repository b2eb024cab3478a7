"""Where a run is recorded: in the file that was named, or in an archive with a disk budget."""

import contextlib
import re
import secrets
import threading
from collections import deque
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from stiction.controller.laws.catalog import LAWS
from stiction.controller.runtime.job import Job, Outcome
from stiction.controller.runtime.loop import read_trip
from stiction.controller.runtime.processes.process import LoopProcess
from stiction.controller.runtime.processes.worker import SEGMENT_ROWS
from stiction.controller.runtime.recording.writer import Recorder
from stiction.controller.supervisor.assemble import law_name
from stiction.controller.supervisor.rigfile import RigFile
from stiction.controller.supervisor.steering.monitor import friction_curve
from stiction.errors import InputError
from stiction.records import Rows
from stiction.storage import private_folder, state_folder

BUDGET_BYTES = 2_000_000_000
MAX_TRIPS = 100  # The last so many are explained in a recording's ending.

# Only a file with such a name is ever deleted, and `--log` refuses one.
_UNNAMED = re.compile(r".*-\d{8}-\d{6}-[0-9a-f]{6}\.auto\.mcap")
_OTHER_FORMATS = (".csv", ".mat", ".toml", ".py")


def archive_folder() -> Path:
    """In the user's state folder or, for a user without one, among the temporary files."""
    if folder := private_folder(state_folder(), "recordings"):
        return folder
    raise InputError(f"Cannot record to {state_folder()}. Make it writable, or name a file with --log.")


def prune(folder: Path, keep: Path, budget_bytes: int = BUDGET_BYTES) -> None:
    """Delete the oldest unnamed recordings until the rest fit the budget."""
    found = []
    for file in folder.iterdir():
        with contextlib.suppress(OSError):
            if _UNNAMED.fullmatch(file.name):
                found.append((file.stat().st_mtime, file.stat().st_size, file))
    total = 0
    for _, size, file in sorted(found, reverse=True):
        total += size
        if total > budget_bytes and file != keep:
            file.unlink(missing_ok=True)


def describe_rig(rig_file: RigFile, runner: LoopProcess) -> dict[str, Any]:
    """What every recording says of the rig."""
    return {
        "rig_name": rig_file.name,
        "rig_file": rig_file.text,
        "device": runner.info.identity,
        "unit": rig_file.rig.unit,
        "physical": vars(rig_file.physical),
        "axes": runner.info.axes,
        "period_s": runner.period_s,
        "real_time": runner.real_time,
    }


def describe_job(rig_file: RigFile, runner: LoopProcess, job: Job) -> dict[str, Any]:
    """Also what a report and a replay need to know of the job."""
    settings = {
        "law": law_name(type(job.law)),
        "speed_mode": bool(job.path and job.path.speed_mode),
        "learning": job.learning.name.lower(),
        "earlier_learning": job.recalled,
        "setup": job.law.setup,
        "limits": job.limits,
        "model": job.model,
        "gains": job.gains,
        # A law that keeps no record is missing from the snapshot, so a replay starts it from this.
        "learned": None if isinstance(job.law.state, np.void) else job.law.learned(),
    }
    return describe_rig(rig_file, runner) | dict(msgspec.to_builtins(settings))


def describe_ending(job: Job, outcome: Outcome | None) -> dict[str, Any]:
    ending: dict[str, Any] = {"fault": str(outcome.trip) if outcome and outcome.trip else None}
    if outcome and (curve := friction_curve(job.law)):
        speeds, commands = curve
        ending["friction_curve"] = {"speeds": speeds.tolist(), "commands": commands.tolist()}
    if outcome and law_name(type(job.law)) in LAWS and (learned := job.law.learned()):
        ending["learned"] = learned
    return ending


class Log:
    """A run's recording. An unnamed one in real time starts a new file every `SEGMENT_ROWS` rows."""

    def __init__(
        self,
        runner: LoopProcess,
        settings: dict[str, Any],
        path: Path | None,
        overwrite: bool,
        warn: Callable[[str], None],
    ) -> None:
        if path and _UNNAMED.fullmatch(path.name):
            raise InputError(f"{path} is named like the recordings that rotate away. Choose another name.")
        if path and path.suffix.lower() in _OTHER_FORMATS:
            raise InputError(
                f"A recording is MCAP, not {path.suffix}. Name it {path.with_suffix('.mcap')}; "
                "`stiction export` then makes a table of it."
            )
        self._runner, self._settings, self._warn = runner, settings, warn
        self._rotates = path is None and runner.real_time
        self._started = datetime.now().astimezone()
        self._rows, self._warned = 0, False
        self._chores: list[threading.Thread] = []
        self._fault = 0
        self._trips: deque[dict[str, Any]] = deque(maxlen=MAX_TRIPS)
        self._open(path, overwrite)

    def write(self, rows: Rows) -> None:
        self._note_trip(rows)
        room = SEGMENT_ROWS - (self._rows - 1) % SEGMENT_ROWS - 1 if self._rows else SEGMENT_ROWS
        if self._rotates and len(rows) > room:
            self._recorder.write(rows[:room])
            self._rows, rows = self._rows + room, rows[room:]
            self._rotate(float(rows["time_s"][0]))
        self._recorder.write(rows, wait=not self._runner.real_time)
        self._rows += len(rows)
        self._report()

    def close(self, ending: dict[str, Any]) -> int:
        """Returns how many rows were lost."""
        dropped = self._runner.channel.dropped
        self._recorder.close({**ending, "trips": list(self._trips), "dropped_rows": dropped})
        for chore in self._chores:
            chore.join()
        self._report()
        return self._recorder.dropped + self._runner.channel.dropped

    def _note_trip(self, rows: Rows) -> None:
        """A row has only a fault's number. The guard has its value and limit, until the next reset."""
        faults = np.append(self._fault, rows["fault"])
        self._fault = int(faults[-1])
        changed = np.flatnonzero(np.diff(faults))
        trip = read_trip(self._runner.channel.core, unit=self._settings["unit"]) if len(changed) else None
        if trip and trip.fault == self._fault:
            tick = int(rows["tick"][changed[-1]])
            self._trips.append({"tick": tick, "text": str(trip), "limit": trip.limit})

    def _report(self) -> None:
        if self._recorder.error and not self._warned:
            self._warned = True
            self._warn(self._recorder.error)

    def _rotate(self, time_s: float) -> None:
        full = self._recorder
        try:
            self._open(None, False, time_s)
        except InputError as error:
            self._warn(f"{error} The recording goes on in {self.path}.")
        else:
            ending = {"trips": list(self._trips)}
            self._in_background(lambda: full.close(ending))

    def _open(self, path: Path | None, overwrite: bool, time_s: float = 0.0) -> None:
        named = path is not None
        if path is None:
            name = re.sub(r"[^\w-]+", "_", self._settings["rig_name"], flags=re.ASCII)[:40]
            when = self._started + timedelta(seconds=time_s)
            path = archive_folder() / f"{name}-{when:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}.auto.mcap"
        settings = {**self._settings, "started": self._started.isoformat()}
        self._recorder = Recorder(path, settings, self._runner.snapshot().encode(), overwrite)
        self.path = path
        if not named:
            self._in_background(lambda: prune(path.parent, path))

    def _in_background(self, chore: Callable[[], None]) -> None:
        self._chores = [one for one in self._chores if one.is_alive()] + [threading.Thread(target=chore)]
        self._chores[-1].start()
