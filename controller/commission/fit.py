"""From traces to the basic model and the richer ones. `tune` and `identify` both start here."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from stiction.controller.commission.fit_model import Fit, Model
from stiction.controller.commission.fit_regression import find_polarity, regress, support
from stiction.controller.commission.trace import Trace, mean_period_s, top_command, top_speed
from stiction.errors import InputError

if TYPE_CHECKING:
    from stiction.controller.commission.fit_search import Search


def fit_basic(traces: list[Trace]) -> Fit:
    """`command = inertia*a + viscous*v + coulomb*sign(v) + offset`, with the polarity and lag found too.

    Only the terms in `intervals` were fitted: see `Support.terms`.
    """
    polarity, traces, terms = _prepare(traces)
    rough, stands = regress(traces, terms)
    if rough is None or not stands:
        rough = polish(*_rough_fit(traces, terms, rough), for_simulation=True)
    return replace(rough, polarity=polarity, noise=_noise(traces))


def fit_motor(traces: list[Trace], spring: bool = False) -> Fit:
    """The basic terms and lag, from position traces, and each richer part that explains enough.

    Those are breakaway each way with the Stribeck speed, pre-sliding, a dead zone in the driver, and a
    spring if `spring` allows one.
    """
    polarity, traces, terms = _prepare(traces)
    search, fit = _rough_fit(traces, terms, regress(traces, terms)[0])
    parts = [add_stribeck, add_presliding, add_dead_zone, *[add_spring] * spring]
    # One part can hide another, so those that did not earn their place get a second try.
    for _ in range(2):
        for add in parts.copy():
            richer = add(search, fit)
            if richer.misfit < 0.97 * fit.misfit:
                fit = richer
                parts.remove(add)
    if fit.model.presliding and fit.model.stribeck_speed:  # The curve may only have stood in for pre-sliding.
        flat = replace(fit.model, peak_forward=1.0, peak_backward=1.0, stribeck_speed=0.0)
        plain = search.refine(
            flat, [term for term in fit.intervals if not term.startswith(("peak", "stribeck"))]
        )
        fit = fit if fit.misfit < 0.97 * plain.misfit else plain
    if fit.model.presliding:
        other = add_presliding(search, fit, "maxwell-slip")
        fit = other if other.misfit < 0.9 * fit.misfit else fit
    return replace(polish(search, fit), polarity=polarity, noise=_noise(traces))


def _prepare(traces: list[Trace]) -> tuple[Literal[-1, 1], list[Trace], tuple[str, ...]]:
    can = support(traces)
    if not can.command_varies:
        raise InputError(
            "The input never varies, so friction cannot be told from the motor's gain, and there are no "
            "figures to give. Log steps between several command levels, from rest and in both directions."
        )
    if not (can.forward or can.backward):
        raise InputError(
            "The axis never moves by more than the noise, so there is nothing to fit. Check the position or "
            "speed column, and log larger commands."
        )
    polarity = find_polarity(traces)
    return polarity, [trace if polarity > 0 else trace.flipped() for trace in traces], can.terms


def _noise(traces: list[Trace]) -> float:
    return math.sqrt(sum(trace.noise**2 * len(trace) for trace in traces) / sum(map(len, traces)))


def start_search(traces: list[Trace], model: Model) -> "Search":
    """With a short horizon, under which a poor guess does not lead the search astray."""
    from stiction.controller.commission.fit_search import Search  # Loads Numba and SciPy.

    width = max(trace.width for trace in traces)
    return Search(traces, model, max(0.03, max(3, width) * mean_period_s(traces)))


def polish(search: "Search", fit: Fit, for_simulation: bool = False) -> Fit:
    """Fit again at the horizon that predicts best.

    `for_simulation` keeps that above the time constant, or half a second, so that slow errors count too.
    """
    shortest_s = max(search.horizon_s, min(fit.model.time_constant_s, 0.5) if for_simulation else 0.0)
    for _ in range(2):
        longer = search.at_best_horizon(fit.model, shortest_s)
        if longer.horizon_s == search.horizon_s:
            break
        search, fit = longer, longer.refine(fit.model, fit.intervals)
    return fit


def _rough_fit(traces: list[Trace], terms: tuple[str, ...], rough: Fit | None) -> tuple["Search", Fit]:
    guesses = _guesses(traces, terms, rough)
    search = start_search(traces, guesses[0])
    guess = search.refine(search.best(guesses), (*terms, "lag_s"), rounds=12).model
    search = start_search(traces, guess)  # Its integration step now suits the time constant.
    return search, search.refine(guess, (*terms, "lag_s"))


def _guesses(traces: list[Trace], terms: tuple[str, ...], rough: Fit | None) -> list[Model]:
    """The regression's answer, and a spread of time constants and friction shares around the data's size."""
    top, period_s = top_speed(traces), mean_period_s(traces)
    moving = np.concatenate([trace.direction(top) for trace in traces]) != 0
    command = np.concatenate([trace.command for trace in traces])[moving]
    speed = np.abs(np.concatenate([trace.speed for trace in traces])[moving]).mean()
    one_sided = "offset" in terms and command.min() * command.max() > 0  # Such as a servo pulse's width.
    offset = float(command.mean()) if one_sided else 0.0
    push = float(np.abs(command - offset).mean()) or top_command(traces)
    guesses = []
    for share in (0.1, 0.4, 0.7) if "coulomb" in terms else (0.0,):
        viscous = float((1 - share) * push / speed)
        guesses += [
            Model(inertia=viscous * period_s * periods, viscous=viscous, coulomb=share * push, offset=offset)
            for periods in (8, 0.5, 2, 32, 128, 512)
        ]
    if rough and rough.model.inertia > 0:
        found = rough.model
        guesses.append(replace(found, viscous=max(found.viscous, 0.0), coulomb=max(found.coulomb, 0.0)))
    return guesses


def _widen(search: "Search", fit: Fit, guesses: list[Model], *terms: str) -> Fit:
    return search.refine(search.best(guesses), dict.fromkeys([*fit.intervals, *terms]))


def add_lag(search: "Search", fit: Fit) -> Fit:
    return _widen(search, fit, [fit.model], "lag_s")


def add_viscous_skew(search: "Search", fit: Fit) -> Fit:
    return _widen(search, fit, [fit.model], "viscous_skew")


def add_spring(search: "Search", fit: Fit) -> Fit:
    return _widen(search, fit, [fit.model], "spring")


def add_dead_zone(search: "Search", fit: Fit) -> Fit:
    model = fit.model
    guesses = [
        replace(model, dead_zone=share * model.coulomb, coulomb=(1 - share) * model.coulomb)
        for share in (0.05, 0.2, 0.4, 0.7)
    ]
    return _widen(search, fit, guesses, "dead_zone")


def add_stribeck(search: "Search", fit: Fit) -> Fit:
    can = support(search.traces)
    peaks = ["peak_forward"] * can.forward + ["peak_backward"] * can.backward
    terms = [*peaks, "stribeck_speed"]
    # The other terms have taken up what they could of the curve, so a guess is judged after a few steps.
    guesses = []
    for share in (0.005, 0.03, 0.2):
        shapes = [
            replace(fit.model, peak_forward=peak, peak_backward=peak, stribeck_speed=share * search.speed)
            for peak in (0.8, 1.1, 1.3, 1.6, 2.0, 3.0)
        ]
        guesses.append(search.refine(search.best(shapes), [*fit.intervals, *terms], rounds=4).model)
    found = _widen(search, fit, guesses, *terms)
    model = found.model
    if len(peaks) == 1:  # The direction that the log never took is given the other's breakaway.
        peak = getattr(model, peaks[0])
        model = replace(model, peak_forward=peak, peak_backward=peak)
    return replace(found, model=model)


def add_presliding(search: "Search", fit: Fit, law: Literal["lugre", "maxwell-slip"] = "lugre") -> Fit:
    """Without a Stribeck curve, LuGre is Dahl's law with damping."""
    step = search.speed * search.period_s
    guesses = [
        replace(fit.model, law=law, presliding=share * step, damping_ratio=damping)
        for share in (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0)
        for damping in (0.1, 0.7)
    ]
    return _widen(search, fit, guesses, "presliding", "damping_ratio")
