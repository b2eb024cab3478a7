"""How sure `tune`'s fit is: other friction curves that match the moves, and the intervals that hold them all.

The sweeps show only the sum of friction and drag, up to their top speed. Friction that is still falling there
passes for a higher Coulomb level and less drag, and a fit's own interval cannot see so far from its minimum.
"""

import math

from stiction.controller.commission.fitting.model import Fit
from stiction.controller.commission.fitting.tune.joint import BASIC, CONTACT, NEEDED, PEAK, SHOWN
from stiction.controller.commission.fitting.tune.moves import MoveSearch, Solution
from stiction.controller.model.tuning import MotorModel

TERMS = (*BASIC, "dead_zone")
_PEAK = 1.5


def weigh_rivals(search: MoveSearch, found: Solution) -> Fit:
    """`found`, or a rival that is clearly better, with intervals for `TERMS` and any Stribeck curve."""
    terms = [term for term in found.terms if term in (*TERMS, *CONTACT)] + list(PEAK)
    rivals = [search.solve(guess, terms) for guess in _guesses(found.model, search.speed)]
    best = min(rivals, key=lambda one: float(one.residual @ one.residual))
    if search.evidence(best.residual, found.residual) > SHOWN:
        rivals.append(found)
        found = search.solve(best.model, dict.fromkeys(found.terms + PEAK))
    alike = [one.model for one in rivals if search.evidence(found.residual, one.residual) < NEEDED]
    intervals = search.intervals(search.solve(found.model, TERMS))
    intervals |= {term: ends for term, ends in search.intervals(found).items() if term in PEAK}
    for term in intervals:
        values = [*intervals[term], *(getattr(one, term) for one in (found.model, *alike))]
        intervals[term] = min(values), max(values)
    return Fit(model=found.model, intervals=intervals)


def _guesses(model: MotorModel, top_speed: float) -> list[MotorModel]:
    """Each takes about the same command at the top speed: with a wide Stribeck curve, or with little drag."""
    guesses = [
        model.with_terms(
            friction=model.friction / _PEAK,
            peak_forward=_PEAK,
            peak_backward=_PEAK,
            stribeck_speed=share * top_speed,
            drag=model.drag - (1 - 1 / _PEAK) * model.friction * math.expm1(-(share**-2)) / top_speed,
        )
        for share in (0.5, 1.0)
    ]
    shed = min(0.9 * model.drag, model.friction / top_speed)
    flat = {"peak_forward": 1.1, "peak_backward": 1.1, "stribeck_speed": 0.05 * top_speed}
    guesses.append(
        model.with_terms(friction=model.friction + 0.6 * shed * top_speed, drag=model.drag - shed, **flat)
    )
    return guesses
