"""What can be seen of a rig that is up: its status, its rows and what its law believes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from stiction.controller.laws.catalog import FIXED_LAWS
from stiction.controller.laws.interface import GAIN_NAMES, Law, Learning
from stiction.controller.runtime.loop import read_trip
from stiction.controller.runtime.plan import working_range
from stiction.controller.runtime.processes.process import LoopProcess
from stiction.controller.runtime.rows import ROW, State
from stiction.controller.supervisor.assemble import law_name
from stiction.controller.supervisor.rigfile import RigFile
from stiction.controller.supervisor.stored.state import RigState
from stiction.errors import RefusedError
from stiction.records import MAX_AXES, Floats, Rows


class Monitor:
    """Safe to call from any thread, and changes nothing."""

    def __init__(self, rig_file: RigFile, runner: LoopProcess, state: RigState) -> None:
        self._rig_file, self._runner, self._state = rig_file, runner, state
        self._channel, self._core = runner.channel, runner.channel.core
        self.scope_url: str | None = None
        self._subscribers: tuple[Callable[[Rows], None], ...] = ()

    def subscribe(self, callback: Callable[[Rows], None]) -> Callable[[], None]:
        """Show `callback`, which must not block, each batch of rows. Returns the way to end that."""

        def unsubscribe() -> None:
            self._subscribers = tuple(one for one in self._subscribers if one is not callback)

        self._subscribers += (callback,)
        return unsubscribe

    def is_watched(self) -> bool:
        return bool(self._subscribers)

    def publish(self, rows: Rows) -> None:
        for callback in self._subscribers:
            callback(rows)

    def status(self) -> dict[str, Any]:
        core, job, rig_file = self._core, self._runner.job, self._rig_file
        axes, trip = self._runner.info.axes, read_trip(core, unit=rig_file.rig.unit)
        law = law_name(type(job.law)) if job else None
        return {
            "rig_name": rig_file.name,
            "unit": rig_file.rig.unit,
            "axes": axes,
            "period_s": self._runner.period_s,
            "travel": rig_file.limits.travel,
            "working_range": working_range(core) if job and job.path and rig_file.limits.travel else None,
            "speed_limit": rig_file.limits.speed,
            "law": law,
            "serving": bool(job and job.serving),
            "speed_mode": bool(core["signals"]["speed_mode"]),
            "state": State(int(core["state"])).name.lower(),
            "stopping": bool(core["stopping"] and core["state"] == State.ARMED),
            "fault": str(trip) if trip else None,
            "position": core["tracker"]["position"][:axes].tolist(),
            "command": core["command"][:axes].tolist(),
            "gains": self.gains(),
            "learns": law not in FIXED_LAWS,
            "learning": Learning(int(core["signals"]["learning"])).name.lower(),
            "rules": int(core["signals"]["rules"]),
            "scope": self.scope_url,
            **self._state.status(),
            "ticks": int(core["rows"]),
            "missed_ticks": max(int(self._channel.latest()["tick"]) + 1 - int(core["rows"]), 0),
        }

    def latest(self) -> dict[str, Any]:
        """The newest row, in plain numbers. On one axis, its columns are not lists."""
        if not self._core["rows"]:
            raise RefusedError("The rig has not begun to tick. Wait until `stiction status` shows ticks.")
        axes, row = self._runner.info.axes, {}
        for name, value in zip(ROW.names or (), self._channel.latest().item(), strict=True):
            if isinstance(value, np.ndarray):
                value = value.tolist()
                if len(value) == MAX_AXES:
                    value = value[0] if axes == 1 else value[:axes]
            row[name] = value
        return row

    def live_law(self) -> Law | None:
        """A copy of the running law as it is now, if it keeps its state in a record."""
        job = self._runner.job
        if job is None or not isinstance(job.law.state, np.void):
            return None
        law = object.__new__(type(job.law))
        vars(law).update(vars(job.law), state=self._runner.live_state(job.law.state))
        return law

    def friction_curve(self) -> tuple[Floats, Floats] | None:
        """Speeds, and the commands that the law now believes will hold them."""
        law = self.live_law()
        return friction_curve(law) if law else None

    def gains(self) -> dict[str, float]:
        return {name: float(self._core["signals"]["gains"][name]) for name in GAIN_NAMES}


def friction_curve(law: Law) -> tuple[Floats, Floats] | None:
    """The law's belief over half the speed limit each way, with the points closest near rest."""
    speeds = 0.5 * law.setup.speed_limit * np.linspace(-1.0, 1.0, 100) ** 3
    commands = law.friction_curve(speeds)
    return None if commands is None else (speeds, commands)
