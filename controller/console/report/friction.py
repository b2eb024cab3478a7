"""Friction against speed, measured from any run of a tuned rig."""

import math

import numpy as np

from stiction.controller.console.report.chart import Curve
from stiction.controller.console.report.signals import Columns, slots
from stiction.controller.model.physical import Physical
from stiction.controller.model.tuning import MotorModel
from stiction.controller.runtime.rows import State
from stiction.records import Floats, Rows


def _ratio(total: Floats, count: Floats) -> Floats:
    """NaN where nothing was counted."""
    return total / np.where(count > 0, count, np.nan)


class Friction:
    """The command that held each speed, less what the tuning says went into inertia, load and back-EMF."""

    PARTS = 12
    HALF_WINDOW_S = 0.04
    # Speeds are binned by their logarithm, since their range is not known beforehand.
    BINS_A_DECADE, DECADES = 6, 16
    FEWEST = 5
    # After a reversal the contact is a spring, until the axis has gone this many pre-sliding distances.
    SETTLED = 4.0

    def __init__(self, total: int, period_s: float, model: MotorModel, physical: Physical) -> None:
        self._total, self._seen, self._period_s = total, 0, period_s
        self.model, self.physical = model, physical
        self._half = max(round(self.HALF_WINDOW_S / period_s), 1)
        # By part of the run, direction (backward first) and speed: count, time, speed, friction,
        # and the part of that which the tuning puts down to the load.
        self._sums = np.zeros((5, self.PARTS, 2, self.BINS_A_DECADE * self.DECADES))

    @property
    def has_viscous(self) -> bool:
        """Without a [motor] table or a measured current, viscous friction cannot be told from back-EMF."""
        return bool(self.physical) or self.model.back_emf is not None

    def _of_command(self, command: Floats, speed: Floats) -> Floats:
        """The friction that a steady `command`, with the position's sign, overcomes beside a steady load."""
        model = self.model
        if self.physical:
            return self.physical.torque(command, speed, model.dead_zone) - self.physical.torque(model.load)
        back_emf = model.viscous if model.back_emf is None else model.back_emf
        return command - model.load - back_emf * model.inertia * speed

    def tuned(self, speed: Floats) -> Floats:
        """What the tuning expects, at speeds of one sign, under the loads that this run met at each."""
        model, way = self.model, math.copysign(1.0, speed[0])
        fall = np.exp(-((speed / model.stribeck_speed) ** 2)) if model.stribeck_speed else speed == 0
        dry = model.coulomb(way) + (model.breakaway(way) - model.coulomb(way)) * fall
        drag = model.drag * (1.0 + way * model.viscous_skew) * speed
        count, _, speeds, _, losses = self._sums[:, :, int(way > 0)].sum(axis=1)
        used = count >= self.FEWEST
        loss = (
            np.interp(way * speed, *way * np.array([speeds, losses])[:, used] / count[used])
            if used.any()
            else 0.0
        )
        return self._of_command(way * dry + drag + model.load, speed) + way * loss

    def add(self, columns: Columns, new: int) -> None:
        """`columns` begin with ticks already seen, up to `new`."""
        half, model, position = self._half, self.model, columns["position"]
        lag_ticks = model.lag_s / self._period_s
        reach = half + math.ceil(lag_ticks)
        part = slots(self._seen, len(position) - new, self._total, self.PARTS)
        self._seen += len(part)
        if not len(
            at := self._sliding(columns, np.arange(max(new - half, reach), len(position) - half), reach)
        ):
            return
        before, after = position[at] - position[at - half], position[at + half] - position[at]
        span_s = half * self._period_s
        # A second difference weighs the acceleration by a triangle, so speeds and commands are weighed alike.
        weights = half - np.abs(np.arange(-half, half) + 0.5)
        speed = np.correlate(np.diff(position), weights / weights.sum())[at - half] / self._period_s
        # Each command is held for a tick, from `lag_s` after its sample.
        triangle = np.maximum(half - np.abs(np.arange(-reach, half) + lag_ticks + 0.5), 0)
        command = model.polarity * np.correlate(columns["command"], triangle / triangle.sum())[at - reach]
        weight = model.gravity * np.sin(model.gravity_rate * position[at] + model.gravity_phase_rad)
        varying = weight + model.spring * position[at]
        command -= varying + model.inertia * (after - before) / span_s**2
        loss = np.sign(speed) * self.physical.full * model.friction_per_load * np.abs(model.load + varying)
        size = (np.nan_to_num(np.log10(np.abs(speed))) + self.DECADES / 2) * self.BINS_A_DECADE
        shape = self._sums.shape[1:]
        place = (part[np.maximum(at - new, 0)], speed > 0, np.clip(size, 0, shape[2] - 1).astype(int))
        cell, added = np.ravel_multi_index(place, shape), (None, columns["time_s"][at], speed)
        for sums, weights in zip(self._sums, (*added, self._of_command(command, speed), loss), strict=True):
            sums += np.bincount(cell, weights, sums.size).reshape(shape)

    def _sliding(self, columns: Columns, at: Rows, reach: int) -> Rows:
        """Those ticks around which the axis slid one way, under commands that are all known."""
        half, tick, position = self._half, columns["tick"], columns["position"]
        step = np.sign(np.diff(position, prepend=position[0]))
        # Where it last moved each way, and so where it turned round.
        forward, backward = (np.maximum.accumulate(np.arange(len(step)) * (step == way)) for way in (1, -1))
        way = np.sign(position[at + half] - position[at])
        turn = np.where(way > 0, backward[at + half], forward[at + half])
        unsound = np.cumsum((columns["state"] != State.ARMED) | (columns["fresh"] == 0))
        sliding = way * (position[at] - position[at - half]) > 0
        sliding &= way * (position[at - half] - position[turn]) >= self.SETTLED * self.model.presliding
        sliding &= tick[at + half] - tick[at - reach] == half + reach
        kept: Rows = at[sliding & (unsound[at + half] == unsound[at - reach])]
        return kept

    def curve(self, way: int, parts: slice = slice(None)) -> Curve:
        """Mean speeds and frictions in one direction, both with that direction as positive."""
        count, _, speed, friction, _ = self._sums[:, parts, int(way > 0)].sum(axis=1)
        used = count >= self.FEWEST
        return way * speed[used] / count[used], way * friction[used] / count[used]

    def drift(self, way: int) -> Curve:
        """The mean friction in each part, as if all parts had seen the same speeds and loads."""
        count, time_s, _, whole, loss = self._sums[:, :, int(way > 0)]
        friction = whole - loss
        used = count.sum(axis=1) >= self.FEWEST
        usual = np.nan_to_num(_ratio(friction.sum(axis=0), count.sum(axis=0)))
        excess = _ratio((friction - count * usual).sum(axis=1), count.sum(axis=1))
        level = whole.sum() / max(count.sum(), 1) + excess
        return _ratio(time_s.sum(axis=1), count.sum(axis=1))[used], way * level[used]
