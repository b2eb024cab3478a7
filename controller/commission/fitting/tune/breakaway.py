"""Breakaway, Stribeck speed and pre-sliding, from slow pushes that start at rest.

The fit of all moves follows a slow start too closely to feel how friction falls in it.
Each push is simulated with LuGre friction, which becomes rigid as its pre-sliding shrinks. A per cent more
friction at one spot delays the start by a tick, so each push may scale the friction a little.
"""

import math
from operator import itemgetter
from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import least_squares

from stiction.controller.commission.fitting.intervals import half_widths
from stiction.controller.commission.fitting.model import Fit
from stiction.controller.commission.fitting.simulation import simulate
from stiction.controller.commission.trace import Trace
from stiction.controller.model.tuning import MotorModel
from stiction.records import Floats

SUBSTEPS = 8
# Up to this many times the noise, errors of distance count as they are. Beyond it they count as shares.
LINEAR_NOISES = 15.0
LOCAL_SPREAD = 0.01
# Smaller peaks, and shorter pre-sliding in noises, cannot be told from none.
LEAST_PEAK = 1.04
LEAST_PRESLIDING = 0.3
EARNS = 1.3  # A richer law must cut the misfit by this factor.
_SHARED = 5  # The peaks, the logarithms of Stribeck speed and pre-sliding, and the damping ratio.
_STEP = 2e-3
# How hard the two peaks are pulled together, or down to none.
_TIED, _FREE_APART, _FREE_PEAK = 1000.0, 20.0, 4.0

_Law = Literal["lugre", "maxwell-slip"]


class _Found(NamedTuple):
    cost: float
    values: Floats
    model: MotorModel
    slopes: Floats
    residual: Floats


class _FromRest(Trace):
    start_speed = 0.0


class _Pushes:
    def __init__(self, pushes: list[Trace], sliding: MotorModel, noise: float) -> None:
        self.pushes = [_FromRest(push.time_s, push.command, push.measured) for push in pushes]
        self.sliding, self.noise = sliding, noise
        self.law: _Law = "lugre"
        self.moved = [push.measured - push.measured[0] for push in pushes]
        self.seen = [self._squash(moved) for moved in self.moved]
        self.early = [np.abs(moved) < LINEAR_NOISES * noise for moved in self.moved]
        self.owner = np.repeat(np.arange(len(pushes)), [len(push) for push in pushes])

    def _squash(self, moved: Floats) -> Floats:
        squashed: Floats = LINEAR_NOISES * np.arcsinh(moved / (LINEAR_NOISES * self.noise))
        return squashed

    def model(self, shared: Floats) -> MotorModel:
        forward, backward, speed, presliding, damping = shared.tolist()
        return self.sliding.with_terms(
            contact=self.law,
            peak_forward=forward,
            peak_backward=backward,
            stribeck_speed=math.exp(speed),
            presliding=math.exp(presliding),
            damping_ratio=damping,
        )

    def errors(self, values: Floats) -> Floats:
        """In noises. `values` holds the shared terms, then each push's share of extra friction."""
        model, parts = self.model(values[:_SHARED]), []
        for push, seen, early, extra in zip(
            self.pushes, self.seen, self.early, values[_SHARED:], strict=True
        ):
            expected = simulate(model, push, substeps=SUBSTEPS, friction_scale=1 + extra)
            error = self._squash(expected - push.measured[0]) - seen
            # The shaft starts anywhere within a count.
            parts.append(error - early * min(max(error @ early / early.sum(), -2.0), 2.0))
        return np.concatenate(parts)

    def give(self) -> float:
        """A first guess at the pre-sliding: how far the pushes have gone at half of their last command."""
        return float(np.mean([abs(moved[len(moved) // 2]) for moved in self.moved])) / 0.6

    def with_best_peak(self, shared: Floats) -> tuple[float, Floats]:
        """A misfit, and `shared` with the peak that starts the pushes most nearly on time."""
        guesses = [np.concatenate([[peak, peak], shared[2:]]) for peak in np.geomspace(1.0, 2.4, 9)]
        costs = [float(np.abs(self.errors(np.pad(one, (0, len(self.pushes))))).sum()) for one in guesses]
        return min(costs), guesses[int(np.argmin(costs))]


def fit_breakaway(pushes: list[Trace], sliding: MotorModel, noise: float, top_speed: float) -> Fit:
    """`sliding` with the terms that only show near rest. Each push ends where its command is cut."""
    fitted, count = _Pushes(pushes, sliding, noise), len(pushes)
    period_s = pushes[0].period_s
    # Friction falls within a fraction of a tick if the Stribeck speed is below this, so none lower shows.
    # Nor does one below the speed at which the contact gives during a push.
    presliding = max(fitted.give(), 0.2 * noise)
    giving = 2 * presliding / float(np.median([push.time_s[-1] for push in pushes]))
    slowest = min(max(0.01 * sliding.friction * sliding.gain * period_s, giving), 0.1 * top_speed)
    low = [1.0, 1.0, math.log(slowest), math.log(0.02 * noise), 0.0] + [-0.4] * count
    high = [4.0, 4.0, math.log(top_speed), math.log(20 * presliding + 20 * noise), 2.0] + [0.4] * count

    # What the pushes cannot tell stays near these.
    likely_speed = math.log(math.sqrt(slowest * top_speed))
    pulls = np.zeros((4 + count, _SHARED + count))
    pulls[1, 2] = pulls[2, 4] = 1.0
    pulls[4:, _SHARED:] = np.eye(count) / LOCAL_SPREAD
    likely = np.array([1.0, 1.0, likely_speed, 0.0, 0.5] + [0.0] * count)

    def residual(values: Floats) -> Floats:
        return np.concatenate([fitted.errors(values), pulls @ (values - likely)])

    def jacobian(values: Floats) -> Floats:
        here, steps = (
            fitted.errors(values),
            np.diag([_STEP, _STEP, 10 * _STEP, 10 * _STEP, 10 * _STEP] + [_STEP] * count),
        )
        slopes = [(fitted.errors(values + step) - here) / step.sum() for step in steps[:_SHARED]]
        local = (fitted.errors(values + steps[_SHARED:].sum(axis=0)) - here) / _STEP
        return np.vstack(
            [np.array(slopes + [local * (fitted.owner == push) for push in range(count)]).T, pulls]
        )

    def refine(values: Floats, law: _Law, apart: float = _TIED, peak: float = _FREE_PEAK) -> _Found:
        """`apart` pulls the two peaks together, and `peak` pulls them to none."""
        fitted.law, pulls[0, :2], pulls[3, :2] = law, (apart, -apart), peak
        found = least_squares(
            residual,
            np.clip(values, np.add(low, 0.005), np.subtract(high, 0.005)),
            jacobian,
            (low, high),
            loss="soft_l1",
            f_scale=2.0,
            x_scale=[0.1, 0.1, 1.0, 1.0, 0.5] + [0.05] * count,
            ftol=2e-3,
            max_nfev=16,
        )
        return _Found(found.cost, found.x, fitted.model(found.x[:_SHARED]), found.jac, found.fun)

    def from_guesses(law: _Law, give: float, tries: int) -> _Found:
        fitted.law, speeds = law, [likely_speed, *np.linspace(low[2], high[2], 7)[1:-1:2]]
        guesses = [fitted.with_best_peak(np.array([1, 1, speed, math.log(give), 0.5])) for speed in speeds]
        starts = [np.pad(shared, (0, count)) for _, shared in sorted(guesses, key=itemgetter(0))[:tries]]
        return min((refine(start, law) for start in starts), key=itemgetter(0))

    def earns(richer: _Found, plain: _Found) -> bool:
        floor = 0.4 * len(fitted.owner)  # What the noise alone costs.
        return plain.cost - floor > EARNS * max(richer.cost - floor, 0.1 * floor)

    found = from_guesses("lugre", presliding, tries=2)
    if found.model.presliding > noise:
        sliders = from_guesses("maxwell-slip", found.model.presliding, tries=1)
        found = sliders if earns(sliders, found) else found
    law = found.model.contact
    uneven = refine(found.values, law, apart=_FREE_APART)
    found = uneven if earns(uneven, found) else found
    flat = refine(np.concatenate([[1.0, 1.0], found.values[2:_SHARED], np.zeros(count)]), law, peak=_TIED)
    model, widths = found.model, half_widths(found.slopes, found.residual)[:3]
    # Each start is one sample of the peak, and friction differs from place to place.
    widths[:2] = np.hypot(widths[:2], 2 * found.values[:2] * found.values[_SHARED:].std() / math.sqrt(count))
    ends = np.clip(found.values[:3] + np.outer((-1, 1), widths), low[:3], high[:3]).T
    ends[2] = np.exp(ends[2])
    intervals = dict(
        zip(("peak_forward", "peak_backward", "stribeck_speed"), map(tuple, ends.tolist()), strict=True)
    )
    if not earns(found, flat):
        model = flat.model
    if model.peak_forward + model.peak_backward < 2 * LEAST_PEAK:
        model = model.with_terms(peak_forward=1.0, peak_backward=1.0, stribeck_speed=0.0)
    if model.presliding < LEAST_PRESLIDING * noise:
        model = model.with_terms(presliding=0.0)
    return Fit(model=model, intervals=intervals)
