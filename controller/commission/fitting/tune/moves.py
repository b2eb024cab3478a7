"""A quick form of `identify`'s search, for the moves of `tune` set end to end."""

import copy
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stiction.controller.commission.fitting.intervals import half_widths
from stiction.controller.commission.fitting.search import Range, Search
from stiction.controller.commission.fitting.simulation import ringing_substeps, simulate
from stiction.controller.commission.trace import Trace
from stiction.controller.model.tuning import MotorModel
from stiction.records import Floats

HORIZON_TICKS = np.geomspace(3, 120, 9)
SHOWS = 4.0  # Over the horizon, a force as large as friction must move the axis by so many noises.
NO_FRICTION = 1e-4
MOST_PEAK = 3.0
ROUNDS = 12
_STEP = 4e-3  # Of finite differences, in each term's scale.
_DAMPINGS = (1e-5, 1e-3, 1e-2, 0.1, 1.0)


@dataclass(frozen=True, kw_only=True)
class Moves(Trace):
    """Moves end to end, from rest."""

    jumps: NDArray[np.bool_]  # Where a move was left out, so that the next begins elsewhere.
    brake: bool
    start_speed = 0.0

    @cached_property
    def raw_speed(self) -> tuple[Floats, Floats]:
        steps = np.where(self.jumps[1:], 0.0, np.diff(self.measured))
        return self.time_s[:-1] + self.period_s / 2, steps / self.period_s


@dataclass(frozen=True)
class Solution:
    model: MotorModel
    terms: tuple[str, ...]  # Those that were fitted.
    residual: Floats
    slopes: Floats  # Of the residual, with a column for each term.

    def unexplained(self, residual: Floats, lacks: Iterable[str] = ()) -> Floats:
        """What the slopes say would be left of `residual`, if all terms but `lacks` were fitted again."""
        kept = np.array([term not in lacks for term in self.terms])
        information = (self.slopes.T @ self.slopes)[np.ix_(kept, kept)]
        information += np.diag(1e-8 * np.diag(information) + 1e-300)
        shift = np.zeros(len(kept))
        shift[kept] = np.linalg.solve(information, (residual @ self.slopes)[kept])
        left: Floats = residual - self.slopes @ shift
        return left


class MoveSearch(Search):
    """Errors far beyond the usual, as from a knock or a rough spot, count less."""

    def __init__(self, trace: Moves, start: MotorModel, noise: float, resolution: float) -> None:
        super().__init__([trace], start, math.inf)
        self.trace, self.noise, self.resolution = trace, noise, resolution
        self.held = trace.jumps | (trace.brake & (trace.command == 0))
        self.settle(start)

    def settle(self, model: MotorModel) -> None:
        """Choose the horizon for `model`, and take the size and colour of its errors."""
        self.usual, self.substeps = math.inf, min(max(math.ceil(3 * model.viscous * self.period_s), 2), 4)
        misfits = {}
        for horizon_s in (HORIZON_TICKS * self.period_s).tolist():
            self.horizon_s = horizon_s
            misfits[horizon_s] = self.misfit(model)
        # A short horizon follows the steps of a slow count, which is no merit.
        enough = max(1.01 * min(misfits.values()), 0.32 * self.resolution)
        impulse = SHOWS * self.noise / max(model.friction, 0.002)
        self.horizon_s = max(
            *(one for one, misfit in misfits.items() if misfit <= enough),
            math.sqrt(impulse * model.inertia),
            0.3 * impulse * model.drag,
        )
        ticks = min(self.horizon_s / self.period_s, len(self.trace) / 10)
        if ticks > 15 and model.viscous * self.period_s < 0.3:
            self.substeps = 1
        self.usual = 2 * max(float(np.quantile(np.abs(self.leftover(model)), 0.75)), self.noise)
        left = self.leftover(model)
        # Errors that last add up faster than white noise does, and count as fewer samples.
        sums, spans = np.cumsum(left), (1, round(0.5 * ticks), round(ticks), round(2 * ticks))
        power = max(float(np.mean((sums[span:] - sums[:-span]) ** 2)) / span for span in spans)
        self.independent = max(float(left @ left) / (power + 1e-300), 200.0)

    def rounded(self, steps: int) -> Self:
        """The same search, for a driver that has so many steps of command each way."""
        search = copy.copy(self)
        command = self.trace.command
        rounded = np.round(command * steps) / steps
        # The least command keeps a brake off.
        search.trace = replace(
            self.trace, command=np.where(self.trace.brake & (rounded == 0), command * 1e-6, rounded)
        )
        return search

    def leftover(self, model: MotorModel) -> Floats:
        substeps = max(self.substeps, ringing_substeps(model, self.period_s))
        error = self.trace.measured - simulate(
            model, self.trace, self.horizon_s, substeps, held=self.held, brake=self.trace.brake
        )
        softened: Floats = error / np.sqrt(np.sqrt(1 + (error / self.usual) ** 2))
        return softened

    def best(self, models: list[MotorModel]) -> MotorModel:
        return min(models, key=self.misfit)

    def range_of(self, term: str, start: MotorModel) -> Range:
        span = super().range_of(term, start)
        if term.startswith("peak"):
            return span._replace(low=1.0, high=MOST_PEAK)
        if term == "stribeck_speed":
            return span._replace(low=0.002 * self.speed, high=1.2 * self.speed)
        if term == "presliding":
            return span._replace(low=0.02 * self.noise, high=0.2 * self.travel)
        if term == "friction":
            return span._replace(low=NO_FRICTION)
        if term == "lag_s":  # On a slow axis a longer one would stand in for the time constant.
            return span._replace(low=0.0, high=max(5 * self.period_s, start.lag_s + self.period_s))
        return span

    def evidence(self, better: Floats, worse: Floats) -> float:
        """For the first residual against the second, as a chi-square."""
        ratio = float((worse @ worse + 1e-300) / (better @ better + 1e-300))
        return self.independent * math.log(ratio) if 0 < ratio < math.inf else -math.inf

    def most_promising(
        self, found: Solution, guesses: list[MotorModel], scales: bool = True
    ) -> tuple[float, MotorModel]:
        """The guess that would explain most if the terms were fitted again, and the evidence for it.

        If it `scales`, more or less of what it adds to the model may do better.
        """
        left, promises = found.unexplained(found.residual), []
        for guess in guesses:
            effect = np.nan_to_num(found.unexplained(self.leftover(guess)) - left)
            share = (
                min(max(float(-(effect @ left) / (effect @ effect + 1e-300)), 0.5), 50.0) if scales else 1.0
            )
            promises.append(self.evidence(left + share * effect, left))
        return max(promises), guesses[int(np.argmax(promises))]

    def solve(self, start: MotorModel, terms: Iterable[str], rival: Solution | None = None) -> Solution:
        """The nearest best fit, by Levenberg and Marquardt's method. It gives up if it cannot catch `rival`.

        Sticking makes the misfit ragged, so each set of slopes is tried with several dampings.
        """
        spans = {term: self.range_of(term, start) for term in terms}
        low, high = np.array([[span.pack(span.low), span.pack(span.high)] for span in spans.values()]).T
        at = np.minimum(
            [span.pack(max(getattr(start, term), span.low)) for term, span in spans.items()], high
        )
        steps = _STEP * np.array(
            [1 if span.scale or term == "inertia" else 10 for term, span in spans.items()]
        )

        steps *= 10 if start.backlash else 1  # Each knock of the teeth magnifies a small change.

        def model_at(packed: Floats) -> MotorModel:
            values: dict[str, Any] = {
                term: span.unpack(one) for (term, span), one in zip(spans.items(), packed, strict=True)
            }
            return start.with_terms(**values)

        here = self.leftover(model_at(at))
        for round_ in range(ROUNDS):
            nudges = np.diag(np.where(at + steps < high, steps, -steps))
            slopes = np.array([(self.leftover(model_at(at + one)) - here) / one.sum() for one in nudges]).T
            downhill = -here @ slopes
            free = ~((at <= low) & (downhill < 0) | (at >= high) & (downhill > 0))
            information = (slopes.T @ slopes)[np.ix_(free, free)]
            # A term that the moves hardly show must not leap.
            restraint, tries = 4 * (here @ here) / self.independent + 1e-300, []
            for damping in _DAMPINGS:
                damped, trial = information + np.diag(damping * np.diag(information) + restraint), at.copy()
                trial[free] += np.linalg.solve(damped, downhill[free])
                trial = np.clip(trial, np.maximum(low, at - 2), np.minimum(high, at + 2))
                tries.append((self.evidence(left := self.leftover(model_at(trial)), here), trial, left))
            gained, trial, left = max(tries, key=lambda one: one[0])
            if gained > 0:
                at, here = trial, left
            if gained < 3 or (
                rival and (round_ or not start.backlash) and self.evidence(rival.residual, here) > 3 * gained
            ):
                break
        return Solution(model_at(at), tuple(spans), here, slopes)

    def intervals(self, found: Solution) -> dict[str, tuple[float, float]]:
        """For each term, the range that holds the truth with 95 % confidence."""
        ranges = {}
        for term, width in zip(found.terms, half_widths(found.slopes, found.residual), strict=True):
            span = self.range_of(term, found.model)
            best = span.pack(max(getattr(found.model, term), span.low))
            ranges[term] = max(span.unpack(best - width), span.low), min(span.unpack(best + width), span.high)
        return ranges
