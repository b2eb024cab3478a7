"""The main terms of the model, from whole moves that start at rest and go one way.

For a given viscous rate and lag, the distance is linear in the other terms. So this fit needs no first guess
and no derivative of a noisy position, and serves a pulse of one tick as well as a coast of a minute.
"""

import math

import numpy as np
from scipy.optimize import minimize_scalar, nnls
from scipy.signal import lfilter

from stiction.controller.commission.trace import Trace, smooth
from stiction.controller.model.tuning import MotorModel
from stiction.records import Floats

LAGS_S = np.array([0.0, 0.003, 0.006, 0.01, 0.015, 0.025, 0.05])
VISCOUS_RATES = (0.003, 100.0)  # A faster one cannot be told from lag.
SAMPLES = 8  # Of each push, and again of its coast.
# The inputs that must earn their place, each with the factor by which it must cut the misfit: the dead zone,
# and a spring either way.
EXTRAS = (([1], 1.15), ([5, 6], 1.5))


def _arrival(moved: Floats, cut: int) -> int:
    """The tick in which a move ends. Read from the noise's highest peak, every coast would seem too long."""
    noise = float(np.median(np.abs(np.diff(moved[-12:]))))  # It is at rest there.
    hidden_ticks = 3.5 * noise * cut / max(float(moved.max()), 7 * noise, 1e-300)
    calm = smooth(moved, 2 * min(int(hidden_ticks), 7) + 1)
    return int(np.argmax(calm >= 0.99 * calm.max() - 0.7 * noise))


class _Moves:
    """The moves end to end, and what acts on the axis in each tick."""

    def __init__(self, moves: list[Trace], noise_band: float, brake: bool) -> None:
        self.period_s = moves[0].period_s
        inputs, rows, start = [], [], 0
        # Errors count as shares of the distance, but less on short moves, where the contact gives.
        short = 0.1 * float(np.median([np.ptp(move.measured) for move in moves])) + 10 * noise_band
        for move in moves:
            moved = move.measured - move.measured[0]
            way = math.copysign(1.0, moved[np.abs(moved).argmax()])
            cut = int(np.flatnonzero(move.command)[-1]) + 1
            last = cut + 1 if brake else max(_arrival(way * moved, cut), cut)
            command, position, ones = move.command[: last + 1], move.measured[: last + 1], np.ones(last + 1)
            driven = np.sign(command) * (np.abs(command) > 1e-5)
            inputs.append([command, -driven, -way * ones, -ones, ones, -position, position])
            for first, end in ((0, cut), (cut, last)):
                weight = 1 / (abs(moved[end] - moved[first]) + short)
                ticks = np.unique(np.linspace(first, end, SAMPLES).astype(int))[1:]
                rows += [(start, first, tick, moved[tick] - moved[first], weight) for tick in ticks]
            start += last + 1
        self.inputs = np.hstack(inputs)
        # Each row is the distance between two ticks of one move.
        starts, firsts, ticks, moved, self.weights = np.array(rows).T
        self.starts, self.ticks, self.moved = starts.astype(int), np.array([firsts, ticks]), moved

    def fit(self, viscous: float, terms: list[int]) -> tuple[float, float, Floats]:
        """The misfit, the best lag, and the acceleration for each unit of each input."""
        period_s, inputs = self.period_s, self.inputs[terms]
        reach_s = -math.expm1(-viscous * period_s) / viscous
        speed = lfilter([0.0, reach_s], [1.0, viscous * reach_s - 1.0], inputs)
        steps = reach_s * speed + (period_s - reach_s) / viscous * inputs
        position = np.cumsum(steps, axis=1) - steps
        ticks = np.maximum(self.ticks - LAGS_S[:, None, None] / period_s, 0.0)
        at, part_s = self.starts + ticks.astype(int), ticks % 1.0 * period_s
        reach_s = -np.expm1(-viscous * part_s) / viscous
        reached = position[:, at] + reach_s * speed[:, at] + (part_s - reach_s) / viscous * inputs[:, at]
        # Each move starts at rest, whatever speed the filter kept from the one before.
        reached += speed[:, None, None, self.starts] * np.expm1(-viscous * ticks * period_s) / viscous
        fits = []
        for lag_s, moved in zip(
            LAGS_S.tolist(), np.diff(reached, axis=2)[:, :, 0].swapaxes(0, 1), strict=True
        ):
            norms = np.linalg.norm(moved * self.weights, axis=1) + 1e-300
            found, misfit = nnls((moved * self.weights).T / norms, self.moved * self.weights, maxiter=500)
            values = np.zeros(len(self.inputs))
            values[terms] = found / norms
            fits.append((float(misfit), lag_s, values))
        return min(fits, key=lambda fit: fit[0])

    def best(self, terms: list[int]) -> tuple[float, float, Floats, float]:
        """The same, and the viscous rate at which it is best."""
        found = minimize_scalar(
            lambda size: self.fit(math.exp(size), terms)[0],
            bounds=np.log(VISCOUS_RATES),
            options={"xatol": 0.03},
        )
        return *self.fit(math.exp(found.x), terms), math.exp(found.x)


def fit_rigid(moves: list[Trace], noise_band: float, brake: bool) -> MotorModel | None:
    """Each move is evenly sampled, and a positive command counts up. None if the command explains nothing."""
    fitted, plain = _Moves(moves, noise_band, brake), [0, 2, 3, 4]
    best = fitted.best(plain)
    for extra, earns in EXTRAS:
        richer = fitted.best(plain + extra)
        if earns * richer[0] < best[0]:
            best, plain = richer, plain + extra
    _, lag_s, values, viscous = best
    gain, dead_zone, friction, load, help_, spring, topple = values.tolist()
    if not gain > 0:
        return None
    return MotorModel.from_terms(
        inertia=1 / gain,
        drag=viscous / gain,
        friction=friction / gain,
        load=(load - help_) / gain,
        spring=(spring - topple) / gain,
        dead_zone=dead_zone / gain,
        lag_s=lag_s,
    )
