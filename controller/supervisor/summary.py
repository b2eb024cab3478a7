"""The figures of a run, gathered in constant memory."""

import math
from typing import Any

import numpy as np

from stiction.controller.runtime.guard.faults import Fault, Trip
from stiction.controller.runtime.rows import State
from stiction.records import Floats, Rows


class Spread:
    """Percentiles of microseconds, to within 1 %."""

    _LEAST_US, _RATIO, _BINS = 0.01, 1.01, 2400

    def __init__(self) -> None:
        self._counts = np.zeros(self._BINS, int)
        self.most = 0.0

    def add(self, values_us: Floats) -> None:
        bins = np.log(np.maximum(values_us, self._LEAST_US) / self._LEAST_US) / math.log(self._RATIO)
        self._counts += np.bincount(np.minimum(bins.astype(int), self._BINS - 1), minlength=self._BINS)
        self.most = max(self.most, float(values_us.max()))

    def percentile(self, percent: float) -> float:
        reached = np.searchsorted(self._counts.cumsum(), self._counts.sum() * percent / 100.0)
        return min(self._LEAST_US * self._RATIO ** (int(reached) + 0.5), self.most)

    def figures(self) -> dict[str, float]:
        found = {"p50": self.percentile(50), "p99": self.percentile(99), "max": self.most}
        return {name: round(value, 2) for name, value in found.items()}


class Summary:
    """Errors count while the rig is armed, and over all of its axes."""

    def __init__(self, axes: int, resolution: float) -> None:
        self._axes, self._resolution = axes, resolution
        self.ticks = self.missed_ticks = self.stale_ticks = self.limited_ticks = self.shaped_ticks = 0
        self.max_error = 0.0
        self.max_shaping = 0.0  # The furthest that the reference was from what was asked for.
        self.first_limited_s: float | None = None
        self.lateness, self.compute = Spread(), Spread()
        self.latest: Any = None  # The last row.
        self.motor_on = False  # On the last tick before any signal.
        self.armed_ticks, self._squares = 0, 0.0

    def add(self, rows: Rows) -> None:
        self.ticks += len(rows)
        self.missed_ticks = int(rows["tick"][-1]) + 1 - self.ticks
        self.stale_ticks += int(np.count_nonzero(rows["fresh"] == 0))
        self.limited_ticks += int(rows["limited"].sum())
        if self.limited_ticks and self.first_limited_s is None:
            self.first_limited_s = float(rows["time_s"][rows["limited"].argmax()])
        shaping = np.abs(rows["target"] - rows["reference"])[:, : self._axes].max(axis=1)
        self.shaped_ticks += int(np.count_nonzero(shaping > max(self._resolution, 1e-9)))
        self.max_shaping = float(np.fmax.reduce(shaping, initial=self.max_shaping))
        self.lateness.add(rows["lateness_us"])
        self.compute.add(rows["compute_us"])
        errors = rows["error"][:, : self._axes]
        self.armed_ticks += int(np.count_nonzero(rows["state"] == State.ARMED))
        self._squares += float(np.square(errors).sum())
        self.max_error = max(self.max_error, float(np.abs(errors).max()))
        self.latest = rows[-1]
        if len(states := rows["state"][rows["fault"] != Fault.INTERRUPTED]):
            self.motor_on = states[-1] == State.ARMED

    @property
    def rms_error(self) -> float:
        return math.sqrt(self._squares / max(self.armed_ticks * self._axes, 1))

    def figures(self, trip: Trip | None) -> dict[str, Any]:
        """What `run --json` prints."""
        return {
            "ticks": self.ticks,
            "missed_ticks": self.missed_ticks,
            "stale_ticks": self.stale_ticks,
            "limited_ticks": self.limited_ticks,
            "first_limited_s": self.first_limited_s,
            "shaped_ticks": self.shaped_ticks,
            "rms_error": self.rms_error,
            "max_error": self.max_error,
            "fault": trip.name if trip else None,
            "lateness_us": self.lateness.figures(),
            "compute_us": self.compute.figures(),
        }
