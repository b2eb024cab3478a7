"""What a rig is asked to do: wander, move from point to point, hold still, and repeat a cycle."""

import math
from dataclasses import dataclass

import numpy as np

from stiction.controller.laws.interface import AHEAD
from stiction.controller.runtime.reference.path import Path
from tests.benchmarks.law.scenarios import RUN_S, SCORED_FROM_S
from tests.benchmarks.rigs.fleet import PERIOD_S, _Dice, _sines, _smooth_step

HOLD_S, SETTLING_S = 5.0, 2.0
# The peak speed and acceleration of a minimum-jerk move of length 1 that takes a second.
PEAK_SPEED, PEAK_ACCELERATION = 1.875, 5.78


@dataclass(frozen=True)
class Task:
    path: Path
    scored: np.ndarray  # A flag for each tick.

    @property
    def duration_s(self):
        """The run outlasts its scored ticks, so that slowing down is not among them."""
        return (len(self.scored) + AHEAD + 1) * PERIOD_S


def draw_tasks(rig, seed=0, duration_s=RUN_S, from_s=SCORED_FROM_S):
    """By name, the tasks that never repeat. Each starts from rest at zero."""
    dice, ticks = _Dice(rig.seed, 5, seed), round(duration_s / PERIOD_S)
    late = np.arange(ticks) * PERIOD_S >= from_s
    moves, _ = _tour(rig, dice, ticks, lambda: dice.even(0.1, 0.8))
    holds, rested_s = _tour(rig, dice, ticks, lambda: HOLD_S)
    return {
        "sines": Task(Path(table=_wander(rig, dice, ticks + 100)[:, None]), late),
        "moves": Task(Path(table=moves[:, None]), late),
        "holds": Task(Path(table=holds[:, None]), late & (rested_s[:ticks] >= SETTLING_S)),
    }


def draw_cycle(rig, seed=0):
    """The positions of one round of pick and place, from zero and back."""
    dice = _Dice(rig.seed, 6, seed)
    side = dice.pick(1, -1) * rig.span
    stops = [0.0, dice.even(0.25, 0.5) * side, -dice.even(0.25, 0.5) * side, 0.0]
    legs = [_leg(rig, dice, *stops[leg : leg + 2], dice.even(0.1, 0.4)) for leg in range(3)]
    return np.concatenate([positions for positions, _ in legs])


def _wander(rig, dice, ticks):
    shape, pace = _sines(dice), 1.0
    size = 0.5 * rig.span / np.abs(shape(np.arange(max(ticks, 4100)) * PERIOD_S)).max()
    while True:
        positions = size * shape(pace * np.arange(ticks) * PERIOD_S)
        speed, acceleration = (np.abs(np.diff(positions, n)).max() / PERIOD_S**n for n in (1, 2))
        if speed <= rig.path_speed and acceleration <= rig.path_acceleration:
            return positions
        pace *= 0.95


def _leg(rig, dice, start, end, dwell_s):
    """A move and the dwell after it: the positions, and for how long each has been at rest."""
    distance = abs(end - start)
    least_s = max(
        PEAK_SPEED * distance / rig.path_speed,
        math.sqrt(PEAK_ACCELERATION * distance / rig.path_acceleration),
    )
    move_s = dice.even(1.0, 1.3) * max(least_s, 0.2)
    time_s = np.arange(math.ceil((move_s + dwell_s) / PERIOD_S)) * PERIOD_S
    return start + (end - start) * _smooth_step(time_s / move_s), time_s - move_s


def _tour(rig, dice, ticks, dwell_s):
    legs, position = [], 0.0
    while sum(len(positions) for positions, _ in legs) < ticks + 100:
        legs.append(_leg(rig, dice, position, dice.even(-0.5, 0.5) * rig.span, dwell_s()))
        position = legs[-1][0][-1]
    return [np.concatenate(part) for part in zip(*legs, strict=True)]
