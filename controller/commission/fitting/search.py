"""Adjust a model's terms until its simulation matches the traces.

The simulation is drawn back to the measurements over a horizon. A long one makes noise harmless; a short
one forgives drift, and disturbances under feedback.
"""

import copy
import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares

from stiction.controller.commission.fitting.intervals import half_widths
from stiction.controller.commission.fitting.model import Fit
from stiction.controller.commission.fitting.simulation import simulate, substeps_for
from stiction.controller.commission.trace import Trace, mean_period_s, top_command, top_speed
from stiction.controller.model.tuning import MotorModel
from stiction.records import Floats

_HORIZONS = (1, 3, 10, 30, 100, 1000)
_STEP = 1e-3  # Of finite differences, in each term's scale. Sticking makes finer ones ragged.


class Range(NamedTuple):
    low: float
    high: float
    scale: float = 0.0  # Of a typical change. 0: the term is searched by its logarithm.

    def pack(self, value: float) -> float:
        return value / self.scale if self.scale else math.log(value)

    def unpack(self, packed: float) -> float:
        return float(packed * self.scale if self.scale else math.exp(min(packed, 700)))


class Search:
    """Fits to one set of traces, whose misfits can be compared."""

    def __init__(self, traces: list[Trace], start: MotorModel, horizon_s: float) -> None:
        self.traces = traces
        self.period_s, self.command, self.speed = (
            mean_period_s(traces),
            top_command(traces),
            top_speed(traces),
        )
        self.travel = float(np.ptp(np.concatenate([trace.measured for trace in traces])))
        self.duration_s = max(float(trace.time_s[-1]) for trace in traces) - min(
            float(trace.time_s[0]) for trace in traces
        )
        self.horizon_s = horizon_s
        self.substeps = substeps_for(start, self.period_s)

    def misfit(self, model: MotorModel) -> float:
        """RMS of the residual."""
        found = float(np.sqrt(np.mean(self.leftover(model) ** 2)))
        return found if math.isfinite(found) else math.inf

    def best(self, models: list[MotorModel]) -> MotorModel:
        if len(models) == 1:
            return models[0]
        starts = self._starts(models[0])
        return min(
            models, key=lambda one: np.nan_to_num(np.linalg.norm(self._residual(one, starts)), nan=np.inf)
        )

    def at_best_horizon(self, model: MotorModel, shortest_s: float) -> "Search":
        """The same search, at the horizon over which `model` predicts best."""
        searches = [copy.copy(self) for _ in _HORIZONS]
        for search, factor in zip(searches, _HORIZONS, strict=True):
            search.horizon_s = factor * shortest_s
        return min(searches, key=lambda search: search.misfit(model))

    def refine(self, start: MotorModel, terms: Iterable[str], rounds: int = 25) -> Fit:
        """The nearest best fit of `terms`, with the others as they are in `start`."""
        ranges = {term: self.range_of(term, start) for term in terms}
        low, high = np.array([[span.pack(span.low), span.pack(span.high)] for span in ranges.values()]).T
        first = np.array([span.pack(max(getattr(start, term), span.low)) for term, span in ranges.items()])
        first = np.clip(first, low + _STEP, high - _STEP)

        def model_at(shift: Floats) -> MotorModel:
            values: dict[str, Any] = {
                term: span.unpack(packed)
                for (term, span), packed in zip(ranges.items(), first + shift, strict=True)
            }
            return start.with_terms(**values)

        starts = self._starts(start)
        size = float(np.linalg.norm(self._residual(model_at(0 * first), starts))) or 1.0

        def residual(shift: Floats) -> Floats:
            return self._residual(model_at(shift), starts) / size

        def jacobian(shift: Floats, size: float = _STEP) -> Floats:
            here = residual(shift)
            steps = np.where(first + shift + size < high, size, -size)
            return np.array([(residual(shift + step) - here) / step.sum() for step in np.diag(steps)]).T

        enough = 2e-4 if self.traces[0].is_position else 1e-5  # A speed's misfit is mostly noise.
        found = least_squares(
            residual,
            0 * first,
            jacobian,
            (low - first, high - first),
            ftol=enough,
            xtol=1e-5,
            max_nfev=rounds,
        )
        # Where a small step happens to tip the axis out of sticking, its slope promises far too much.
        slopes = found.jac, jacobian(found.x, 20 * _STEP)
        best, widths = first + found.x, np.max([half_widths(slope, found.fun) for slope in slopes], axis=0)
        widths = np.hypot(widths, _STEP / 2)  # About the integrator's own error.
        bounds = zip(
            ranges.items(), np.maximum(best - widths, low), np.minimum(best + widths, high), strict=True
        )
        return Fit(
            model=model_at(found.x),
            intervals={term: (span.unpack(least), span.unpack(most)) for (term, span), least, most in bounds},
            misfit=size * float(np.sqrt(np.mean(found.fun**2))),
        )

    def with_step_error(self, fit: Fit) -> Fit:
        """`fit` with room in its intervals for how far a finer integration step would move each term."""
        model, finer, starts = fit.model, copy.copy(self), self._starts(fit.model)
        finer.substeps, here = 4 * self.substeps, self._residual(model, starts)
        nudged = [self._nudged(model, term) for term in fit.intervals]
        slopes = np.nan_to_num(np.array([self._residual(one, starts) - here for one in nudged]).T)
        nudges = np.linalg.lstsq(slopes, np.nan_to_num(finer._residual(model, starts) - here))[0]
        intervals = {}
        for (term, (low, high)), other, share in zip(fit.intervals.items(), nudged, nudges, strict=True):
            span, value = self.range_of(term, model), getattr(model, term)
            error = abs(share * (getattr(other, term) - value))
            intervals[term] = (max(low - error, min(span.low, low)), min(high + error, max(span.high, high)))
        return replace(fit, intervals=intervals)

    def _nudged(self, model: MotorModel, term: str) -> MotorModel:
        span = self.range_of(term, model)
        packed = span.pack(max(getattr(model, term), span.low))
        step = 5 * _STEP if packed + 5 * _STEP < span.pack(span.high) else -5 * _STEP
        return model.with_terms(**{term: span.unpack(packed + step)})

    def promises(self, fit: Fit, offers: list[list[MotorModel]]) -> list[float]:
        """For each spread of guesses, the share of the misfit that a linear blend of them leaves.

        It costs a small part of a fit, and tells which one is worth making.
        """
        model, starts = fit.model, self._starts(fit.model)
        here = self._residual(model, starts)

        def effects(models: list[MotorModel]) -> Floats:
            return np.nan_to_num(np.array([self._residual(one, starts) - here for one in models]).T)

        basis = np.linalg.qr(effects([self._nudged(model, term) for term in fit.intervals]))[0]
        left = here - basis @ (here @ basis)
        shares = []
        for guesses in offers:
            columns = effects(guesses)
            columns -= basis @ (basis.T @ columns)
            after = left - columns @ np.linalg.lstsq(columns, left)[0]
            shares.append(float(np.linalg.norm(after) / (np.linalg.norm(left) or 1.0)))
        return shares

    def leftover(self, model: MotorModel) -> Floats:
        """The residual at every sample."""
        return self._residual(model, self._starts(model))

    def range_of(self, term: str, start: MotorModel) -> Range:
        command, speed, period_s = self.command, self.speed, self.period_s
        friction = max(start.friction, 0.02 * command)
        drag, reach = command / speed, 2 * max(command, abs(start.load))
        longest_s = max(0.25, 3 * period_s)
        if term.endswith("_rate"):
            return Range(0.0, 4 / (speed * period_s) + 2 * getattr(start, term), 1 / self.travel)
        if term.endswith("_phase_rad"):
            return Range(-10.0, 10.0, 1.0)
        return {
            "inertia": Range(1e-4 * drag * period_s, 1e7 * drag * period_s),
            "drag": Range(0.0, 100 * drag, max(start.drag, friction / speed)),
            "friction": Range(0.0, 2 * command, friction),
            "load": Range(-reach, reach, friction),
            "lag_s": Range(
                -longest_s if start.lag_s < -period_s else -period_s, longest_s, max(2 * period_s, 0.005)
            ),
            "dead_zone": Range(0.0, 0.9 * command, friction),
            "viscous_skew": Range(-0.9, 0.9, 1.0),
            "coulomb_skew": Range(-0.9, 0.9, 1.0),
            "peak_forward": Range(0.3, 10.0, 1.0),
            "peak_backward": Range(0.3, 10.0, 1.0),
            "stribeck_speed": Range(1e-4 * speed, speed),
            "presliding": Range(1e-4 * speed * period_s, 30 * speed * max(period_s, 0.01)),
            "damping_ratio": Range(0.0, 3.0, 1.0),
            "spring": Range(
                -100 * command / self.travel, 100 * command / self.travel, friction / self.travel
            ),
            "ripple": Range(0.0, 0.9, 0.3),
            "gravity": Range(0.0, 100 * command, friction),
            "cogging": Range(0.0, command, 0.3 * friction),
            "load_friction": Range(0.0, 0.95, 0.3),
            "friction_per_load": Range(0.0, 5.0, 0.3),
            "floating": Range(0.0, 2 * start.viscous + 1e-9, start.viscous + 1e-9),
            "resonance_hz": Range(0.03 / period_s, 0.5 / period_s),
            "resonance_damping": Range(0.01, 0.5, 1.0),
            "resonance_share": Range(0.02, 50.0),
            "backlash": Range(0.0, 0.3 * self.travel, 2 * start.backlash + 1e-4 * self.travel),
            "load_inertia": Range(0.0, 1.0, 1.0),
            "saturation": Range(-30 / command, 30 / command, 1 / command + abs(start.saturation)),
            "drift": Range(-0.9, 5.0, 0.3),
            "drift_s": Range(self.duration_s / 30, self.duration_s),
        }[term]

    def _expected(self, model: MotorModel, trace: Trace, nudge: tuple[float, float] = (0.0, 0.0)) -> Floats:
        return simulate(model, trace, self.horizon_s, self.substeps, nudge)

    def _starts(self, model: MotorModel) -> list[Floats]:
        """For each trace, a basis of what an error in its first position and speed does to the residual."""
        bases = []
        for trace in self.traces:
            step = 1e-4 * self.speed
            nudges = [(0.0, step), (step * self.period_s, 0.0)][: 1 + trace.is_position]
            here = self._expected(model, trace)
            effects = np.array([self._expected(model, trace, nudge) - here for nudge in nudges])
            bases.append(np.linalg.qr(np.nan_to_num(effects.T))[0])
        return bases

    def _residual(self, model: MotorModel, starts: list[Floats]) -> Floats:
        parts = []
        for trace, basis in zip(self.traces, starts, strict=True):
            error = trace.measured - self._expected(model, trace)
            parts.append(error - basis @ (error @ basis))
        return np.concatenate(parts)
