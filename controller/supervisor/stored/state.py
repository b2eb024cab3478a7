"""What is known about an open rig and lasts beyond the run: its origin, its heat, and what `tune` checked."""

import contextlib
import itertools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from stiction.controller.runtime.guard.faults import Fault
from stiction.controller.runtime.processes.process import LoopProcess
from stiction.controller.runtime.rows import State
from stiction.controller.supervisor.rigfile import RigFile
from stiction.controller.supervisor.stored.checks import Checks
from stiction.controller.supervisor.stored.heat import LOOK_S, HeatKeeper
from stiction.controller.supervisor.stored.origin import Origin
from stiction.controller.supervisor.stored.tuning import load_tuning
from stiction.errors import RefusedError, StictionError
from stiction.firmware_bridge.rig import DeviceFlag
from stiction.records import Rows

_LOSE_THE_COUNT = (Fault.ENCODER_JUMPS, Fault.RUNAWAY, Fault.SENSOR_FAULT)
_LOOKS_A_POSITION = 10


class RigState:
    """A simulated plant starts afresh in each run, so its origin, heat and sign are not kept."""

    def __init__(self, rig_file: RigFile, runner: LoopProcess, warn: Callable[[str], None]) -> None:
        self._rig_file, self._runner, self._guard = rig_file, runner, runner.channel.core["guard"]
        self.origin, self.checks = Origin(rig_file, runner), Checks(rig_file)
        heat = self._guard["watches"]["heat"][: runner.info.axes]
        self._heat = None if rig_file.simulated else HeatKeeper(rig_file, heat, warn)
        self._followed, self._closed = (int(State.DISARMED), False), threading.Event()
        self._keeper = threading.Thread(target=self._keep_up, name="stored state", daemon=True)
        self._keeper.start()

    def _keep_up(self) -> None:
        """Store what a killed process would take with it. On a thread, since the disk may stall."""
        looks = itertools.count(1)
        while self._heat and not self._closed.wait(LOOK_S):
            self._heat.keep_ahead()
            if next(looks) % _LOOKS_A_POSITION == 0:
                with contextlib.suppress(StictionError):
                    self.origin.save_seen()

    def close(self) -> None:
        self._closed.set()
        self._keeper.join()
        if self._heat:
            self._heat.close()
        # If the device is gone, the stored origin stays marked as one that did not come to rest.
        with contextlib.suppress(StictionError):
            self.origin.save_at_rest()

    def check_device(self) -> None:
        """Refuse a rig that only `tune` may arm."""
        self.checks.require(bool(self._runner.info.watchdog_s))

    def check(self) -> None:
        """Refuse a rig that may not follow a reference."""
        self.check_device()
        self.origin.check()
        if not self._rig_file.simulated:
            load_tuning(self._rig_file)  # A served rig may have been homed since it read that.

    def reopened(self) -> None:
        self.origin.start_over()

    def status(self) -> dict[str, Any]:
        """The watchdog's verdict, why the rig needs tuning or homing, and its last place: text, or None."""
        verdict, change, origin = self.checks.watchdog, self.checks.gain_change, self.origin
        return {
            "watchdog": verdict and str(verdict),
            "needs_tuning": change and str(change),
            "sensor": self._describe_sensor(),
            "needs_homing": origin.complaint,
            "last_position": origin.last_known,
        }

    def _describe_sensor(self) -> str | None:
        sample, sensor = self._runner.channel.core["sample"], self._runner.info.absolute
        failed = bool(sample["flags"] & DeviceFlag.SENSOR_FAULT)
        return sensor.describe(int(sample["count"][0]), failed) if sensor else None

    def follow(self, rows: Rows) -> None:
        """Keep the origin in step with each batch of rows."""
        armed, restarted = rows["state"] == State.ARMED, (rows["flags"] & DeviceFlag.RESET) != 0
        trusted = (rows["fresh"] != 0) & ~np.logical_or.accumulate(restarted)
        if trusted.any():
            self.origin.seen = float(rows["position"][trusted][-1, 0])
        disarmed = (self._followed[0] == State.ARMED or armed.any()) and not armed[-1]
        if restarted.any():
            self.origin.lose("The device restarted")
        elif (disarmed and self._guard["count_in_doubt"]) or np.isin(rows["fault"], _LOSE_THE_COUNT).any():
            self.origin.lose("The count was lost")
        self._followed = int(rows["state"][-1]), bool(restarted[-1])

    def lags(self) -> bool:
        """Whether the rig has been armed, stopped or restarted since the last row that `follow` has seen."""
        core = self._runner.channel.core
        return self._followed != (int(core["state"]), bool(int(core["sample"]["flags"]) & DeviceFlag.RESET))

    def take_polarity(self, polarity: int) -> None:
        """Store the sign that `tune` has measured, or refuse one that may mirror the travel."""
        rig_file = self._rig_file
        if rig_file.simulated:
            return
        if not (rig_file.limits.travel and self.checks.is_reversed(polarity)):
            return self.checks.record_polarity(polarity)
        self.origin.void("The wiring's sign changed")
        self.checks.record_polarity(None)
        homing = f" The origin is void. {self.origin.advice}" * (rig_file.limits.origin == "stored")
        if rig_file.mounting.zero is not None:
            homing = " Check zero in [rig.sensor] too."
        mend = "change reversed in [rig.sensor]" if self._runner.info.absolute else "swap the encoder's wires"
        raise RefusedError(
            "The wiring's sign has changed. If it is the encoder that was reversed, the travel now lies the "
            "wrong way round. Check with `stiction doctor --encoder` that the position rises toward the high "
            f"end, and {mend} if it does not.{homing} Then run `stiction tune` again."
        )
