"""Fit every model to one part of the data, and rank them by how well they simulate the rest."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import minimize_scalar

from stiction.controller.commission.fitting import black_boxes, extras, fit
from stiction.controller.commission.fitting.model import Fit
from stiction.controller.commission.fitting.regression import support
from stiction.controller.commission.fitting.search import Search
from stiction.controller.commission.fitting.simulation import simulate
from stiction.controller.commission.trace import MIN_SAMPLES, Trace, top_speed
from stiction.controller.model.tuning import MotorModel
from stiction.records import Floats

Simulator = Callable[[Trace], Floats]

HELD_OUT = 0.3
_MOST_PARTS = 4
_WORTHWHILE = 0.97  # A model with more terms must bring the error down to this share to be preferred.
_PLAINLY_BETTER = 0.5  # Or else its misfit, on the part that was fitted, down to this one.


@dataclass(frozen=True)
class Candidate:
    name: str
    simulate: Simulator
    error: float  # RMS on the held-out data, in the measurement's unit.
    fit: Fit | None = None  # A black box has none.


@dataclass(frozen=True)
class Ranking:
    candidates: list[Candidate]  # The least error first.
    held_out: list[Trace]  # Each is simulated from its first state and its commands alone.
    chosen: str  # The friction model with the fewest terms among those near the least error.
    fit: Fit  # That model, fitted again to all the data.


def simulation_error(simulator: Simulator, traces: list[Trace]) -> float:
    errors = np.concatenate([simulator(trace) - trace.measured for trace in traces])
    found = float(np.sqrt(np.mean(errors**2)))
    return found if math.isfinite(found) else math.inf


def split(traces: list[Trace], time_constant_s: float) -> tuple[list[Trace], list[Trace]]:
    """The part to fit and the part held out: every third trace, or the end of each one's motion."""
    top = top_speed(traces)
    moving = [np.flatnonzero(trace.direction(top)) for trace in traces]
    lively = [index for index, samples in enumerate(moving) if len(samples) >= 2 * MIN_SAMPLES]
    if len(lively) >= 3:
        lively.sort(
            key=lambda index: traces[index].speed.std()
        )  # So that both parts have slow and fast ones.
        held = [traces[index] for index in lively[1::3]]
        kept = [trace for index, trace in enumerate(traces) if index not in lively[1::3]]
    else:
        cuts = {index: int(moving[index][int((1 - HELD_OUT) * len(moving[index]))]) for index in lively}
        cuts = {index: cut for index, cut in cuts.items() if len(traces[index]) - cut >= MIN_SAMPLES}
        held = [traces[index][cut:] for index, cut in cuts.items()]
        kept = [trace[: cuts.get(index)] for index, trace in enumerate(traces)]
    return kept, [piece for trace in held for piece in _pieces(trace, time_constant_s)]


def _pieces(trace: Trace, time_constant_s: float) -> list[Trace]:
    """A simulated position drifts for ever on the least bias, so it restarts every few time constants."""
    length = max(100, min(4 * time_constant_s, 4.0) / trace.period_s)
    count = max(round(len(trace) / length), 1) if trace.is_position else 1
    return [trace[len(trace) * piece // count : len(trace) * (piece + 1) // count] for piece in range(count)]


def _friction_models(search: Search, basic: Fit) -> Iterator[tuple[str, Fit]]:
    """Each adds to one before it. A part that this kind of log cannot show is left out."""
    can = support(search.traces)
    rich = search.refine(basic.model, basic.intervals)
    if (
        "lag_s" not in basic.intervals
        and (late := fit.add_lag(search, rich)).model.lag_s > -0.9 * search.period_s
    ):
        yield "lag", (rich := late)
    if not can.varies_in_motion:
        return
    if can.forward and can.backward:
        yield "per-direction", (rich := fit.add_viscous_skew(search, rich))
    name = "per-direction" if rich.model.viscous_skew else "basic"
    yield from (laws := _laws(search, rich, "")).items()
    # A part that explains more than any friction law has bent them all, so they are fitted again beside it.
    share = min(one.misfit for one in laws.values()) / (rich.misfit or 1.0)
    if first := _best_part(search, name, rich, min(share, 0.9)):
        yield (name := name + first[0]), (rich := first[1])
        yield from (laws := _laws(search, rich, first[0])).items()
    name, best = min(
        [(name, rich), *laws.items()], key=lambda one: one[1].misfit * 1.01 ** len(one[1].intervals)
    )
    while name.count("+") < _MOST_PARTS and (more := _best_part(search, name, best, _WORTHWHILE)):
        yield (name := name + more[0]), (best := more[1])


def _laws(search: Search, rigid: Fit, parts: str) -> dict[str, Fit]:
    can, curved = support(search.traces), fit.add_stribeck(search, rigid)
    fits = {"stribeck": curved}
    if search.traces[0].is_position and can.forward and can.backward:
        fits["dahl"], fits["lugre"] = (fit.add_presliding(search, one) for one in (rigid, curved))
        fits["maxwell-slip"] = fit.add_presliding(search, curved, "maxwell-slip")
    return {name + parts: found for name, found in fits.items()}


def _best_part(search: Search, name: str, best: Fit, share: float) -> tuple[str, Fit] | None:
    """A part that brings the misfit down to `share`. The most promising goes first, lest another stand in."""
    parts = extras.parts(search)
    offers = {part: offer for part in parts if part not in name and (offer := parts[part](search, best))}
    promises = search.promises(best, [guesses for guesses, _ in offers.values()])
    for promise, part in sorted(zip(promises, offers, strict=True))[:3]:
        if 1 - promise > (1 - share) / 3:  # A promise is linear, and may show only some of the gain.
            richer = fit.widen(search, best, offers[part][0], *offers[part][1])
            if richer.misfit < share * best.misfit:
                return f" + {part}", richer
    return None


def rank(
    traces: list[Trace], basic: MotorModel, progress: Callable[[str], None], turns: tuple[float, ...] = ()
) -> Ranking | None:
    """None if there is too little motion to hold some out. The traces' polarity must be positive."""
    # A spring or gravity draws a simulated position back, so that it does not drift.
    kept, held = split(traces, math.inf if basic.spring or basic.gravity else basic.time_constant_s)
    can = support(kept)
    if not held or not can.command_varies or not (can.forward or can.backward):
        return None
    candidates = []

    def enter(name: str, simulator: Simulator, found: Fit | None = None) -> None:
        candidates.append(Candidate(name, simulator, simulation_error(simulator, held), found))
        progress(name)

    first = fit.fit_basic(kept, turns)
    if len(turns) == 1 and not first.model.gravity:
        first = replace(first, model=first.model.with_terms(gravity_rate=math.tau / turns[0]))
    enter("basic", partial(simulate, first.model), first)
    search = fit.start_search(kept, first.model)
    for name, rough in _friction_models(search, first):
        polished = fit.polish(search, rough, for_simulation=True)
        enter(name, partial(simulate, polished.model), polished)
    for name in black_boxes.LEARNERS:
        boxes = [box.simulate for box in black_boxes.train(name, kept, first.model.time_constant_s)]
        pieces = [piece for trace in kept for piece in _pieces(trace, first.model.time_constant_s)]
        enter(name, min(boxes, key=partial(simulation_error, traces=pieces)))

    grey = {one.name: (one.error, one.fit) for one in candidates if one.fit}
    least = min(error for error, _ in grey.values())
    near = {name: found for name, (error, found) in grey.items() if _WORTHWHILE * error <= least}
    # The held-out part may have little motion, and then misses a term that the rest shows plainly.
    misfits = {name: search.misfit(found.model) for name, found in near.items()}
    near = {name: near[name] for name in near if _PLAINLY_BETTER * misfits[name] <= min(misfits.values())}
    chosen = min(near, key=lambda name: len(near[name].intervals))
    search = fit.start_search(traces, near[chosen].model)
    terms = dict.fromkeys([*support(traces).terms, *near[chosen].intervals])
    final = fit.polish(search, search.refine(near[chosen].model, terms), for_simulation=True)
    search = search.at_best_horizon(final.model, search.horizon_s)
    final = search.with_step_error(_without_drift(final, traces))
    return Ranking(sorted(candidates, key=lambda one: one.error), held, chosen, final)


def _without_drift(found: Fit, traces: list[Trace]) -> Fit:
    """A simulated position sums any bias, so take the load within its interval that drifts least."""
    if not traces[0].is_position or "load" not in found.intervals:
        return found

    def error(load: float) -> float:
        return simulation_error(partial(simulate, found.model.with_terms(load=load)), traces)

    low, high = found.intervals["load"]
    best = minimize_scalar(error, bounds=(low, high), options={"xatol": 1e-3 * (high - low)})
    load = min(found.model.load, float(best.x), key=error)
    return replace(found, model=found.model.with_terms(load=load))
