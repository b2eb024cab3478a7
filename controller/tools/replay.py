"""Feeds a recording's samples and live changes to its law again, and compares the commands."""

import math
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from stiction.controller.laws.catalog import LAWS
from stiction.controller.laws.classic.open_loop import OpenLoop
from stiction.controller.laws.interface import Law, LawSetup
from stiction.controller.runtime.guard.faults import Fault
from stiction.controller.runtime.loop import bind_law
from stiction.controller.runtime.recording import Recording
from stiction.controller.runtime.rows import CHANGE_VALUES
from stiction.controller.runtime.snapshot import Snapshot
from stiction.controller.runtime.tick import CORE, decide, observe
from stiction.controller.supervisor.assemble import find_law
from stiction.errors import InputError
from stiction.kernel import bind, kernel
from stiction.records import Floats, Record, Rows, allocate, raw


@dataclass(frozen=True)
class Difference:
    tick: int
    recorded: list[float]
    replayed: list[float]


@dataclass(frozen=True)
class Replay:
    ticks: int  # That came out the same.
    difference: Difference | None


@kernel
def _feed(core: Record, table: Floats, rows: Rows, index: int) -> bool:
    row, sample = rows[index], core.sample
    sample.fresh, sample.flags, sample.device_code = row.fresh != 0, row.flags, row.device_code
    sample.device_time_s, sample.reply_s = row.device_time_s, row.reply_s
    for axis in range(core.tracker.axes):
        sample.count[axis], sample.position[axis] = row.count[axis], row.raw_position[axis]
        sample.speed[axis], sample.current_a[axis] = row.measured_speed[axis], row.current_a[axis]
    core.change, core.outside_fault = row.change, row.outside_fault
    for slot in range(CHANGE_VALUES):
        core.change_value[slot] = row.change_value[slot]
    # The law that ended the recording by raising or hanging would only do so again.
    failed = row.outside_fault == Fault.LAW_ERROR or row.outside_fault == Fault.LAW_HUNG
    return observe(core, table, row.tick) and not failed


@kernel
def _agrees(core: Record, rows: Rows, index: int) -> bool:
    decide(core)
    for axis in range(core.tracker.axes):
        again, before = core.command[axis], rows[index].command[axis]
        if again != before or math.copysign(1.0, again) != math.copysign(1.0, before):
            return False
    return True


def replay(log: Path, law: str | type[Law] | None = None) -> Replay:
    """Replay `log`. A plug-in must be named in `law`: code that a recording names is never run."""
    recording = Recording(log)
    settings = recording.settings
    try:
        snapshot = Snapshot.decode(recording.law_state)
        setup = msgspec.convert(settings["setup"], LawSetup)
    except (KeyError, ValueError, EOFError, OSError):
        raise InputError(
            f"{log} holds no state to start a replay from. It can be exported and reported."
        ) from None
    law = law or (OpenLoop if settings.get("law") == OpenLoop.__name__ else None)
    if law is None and settings.get("law") not in LAWS:
        raise InputError(
            f"{log} was run with the plug-in {settings.get('law')}. Name it with --law file.py:Class."
        )
    made = find_law(law or settings["law"])[1](setup)
    core = allocate(CORE)
    records = [(core, snapshot.core)]
    if isinstance(made.state, np.void):
        records.append((made.state, snapshot.law))
    elif settings.get("learned") is not None:
        made.restore(settings["learned"], True)
    for record, content in records:
        if len(content) != record.dtype.itemsize:
            raise InputError(f"{log} was recorded with another law or release. Replay it with that one.")
        raw(record)[:] = content

    step, ticks = bind_law(made, core["signals"]), 0
    for rows in recording.batches():
        feed, agrees = (
            bind(_feed, core, snapshot.table, rows, then=(0,)),
            bind(_agrees, core, rows, then=(0,)),
        )
        for index in range(len(rows)):
            if feed(index):
                step()
            if not agrees(index):
                before, again = rows["command"][index][: setup.axes], core["command"][: setup.axes]
                return Replay(
                    ticks + index, Difference(int(rows["tick"][index]), before.tolist(), again.tolist())
                )
        ticks += len(rows)
    return Replay(ticks, None)
