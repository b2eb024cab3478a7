"""What `stiction identify` prints: one JSON object, or the same as text."""

import math
from collections.abc import Iterator
from typing import Any

from stiction.controller.commission.caveats import REPORTED
from stiction.controller.commission.fitting.model import Fit
from stiction.controller.commission.fitting.regression import BASIC_TERMS
from stiction.controller.commission.identification import Identification
from stiction.controller.commission.logs.prepare import Log
from stiction.controller.model.physical import Physical

_ANGLE = ("gravity_rate", "gravity_phase_rad")  # Given even where they were not fitted.
_PER_LENGTH = {"inertia": 1, "viscous": 1, "spring": 1} | dict.fromkeys(
    ("coulomb", "offset", "gravity", "cogging", "breakaway_forward", "breakaway_backward"), 0
)
_LOADS = {
    "spring": " + spring*position",
    "gravity": " + gravity*sin(angle)",
    "load_friction": " + the gear's loss",
}


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) and abs(value) < 1e200 else None


def _reported(terms: dict[str, Any]) -> dict[str, Any]:
    return {REPORTED.get(term, term): value for term, value in terms.items()}


def _breakaway(fit: Fit, way: int) -> tuple[float, tuple[float, float]]:
    """The size of the command that starts the axis, and an interval that holds however its terms covary."""

    def size(**changes: float) -> float:
        model = fit.model.with_terms(**changes)
        return model.breakaway(way) + way * model.load

    terms = ("friction", "load", "coulomb_skew", "dead_zone", "peak_forward", "peak_backward")
    ends = [[size(**{term: end}) for end in fit.intervals[term]] for term in terms if term in fit.intervals]
    half = sum(abs(high - low) / 2 for low, high in ends)
    return size(), (size() - half, size() + half)


def _terms(found: Identification, fit: Fit) -> dict[str, Any]:
    figures, intervals = found.figures(fit), dict(fit.intervals)
    for name, way in (("forward", 1), ("backward", -1)):
        if figures.get(f"peak_{name}") and figures.get("friction"):
            figures[f"breakaway_{name}"], intervals[f"breakaway_{name}"] = _breakaway(fit, way)
    return {
        **_reported(dict.fromkeys(BASIC_TERMS) | figures),
        **{term: getattr(fit.model, term) for term in _ANGLE if fit.model.gravity and term not in figures},
        "time_constant_s": _finite(fit.model.time_constant_s)
        if figures["inertia"] and figures["drag"]
        else None,
        "intervals": _reported({term: [_finite(end) for end in ends] for term, ends in intervals.items()}),
    }


def _in_physical_units(terms: dict[str, Any], physical: Physical) -> dict[str, Any]:
    """In SI units, with back-EMF taken out of the viscous term."""

    def converted(term: str, value: float | None) -> float | None:
        torque = math.inf if value is None else physical.full * value
        return _finite(
            (torque - physical.back_emf * (term == "viscous")) / physical.length ** _PER_LENGTH[term]
        )

    known = [term for term in _PER_LENGTH if terms.get(term) is not None]
    intervals = {term: [converted(term, end) for end in terms["intervals"].get(term, ())] for term in known}
    return {
        "unit": physical.unit,
        **{term: converted(term, terms[term]) for term in known},
        "intervals": intervals,
    }


def describe_log(log: Log) -> dict[str, Any]:
    return {
        "file": str(log.path),
        "columns": log.columns,
        "samples": sum(map(len, log.traces)),
        "period_s": log.traces[0].period_s,
        "notes": log.notes,
    }


def summary(found: Identification) -> dict[str, Any]:
    """The basic model's terms stand at the top level. A figure that the data do not support is None."""
    result: dict[str, Any] = _terms(found, found.basic) | {
        "polarity": found.polarity,
        "dead_band": found.dead_band and found.dead_band._asdict(),
        "unit": found.logs[0].unit,
        "logs": [describe_log(log) for log in found.logs],
        "notes": found.notes,
    }
    if ranking := found.ranking:
        result["ranking"] = [
            {"model": one.name, "rms_error": _finite(one.error), "black_box": one.fit is None}
            for one in ranking.candidates
        ]
        result["held_out"] = {"samples": sum(map(len, ranking.held_out)), "stretches": len(ranking.held_out)}
        result["best"] = {"model": ranking.chosen, **_terms(found, ranking.fit)}
        if "gravity" in result["best"]:
            result.setdefault("gravity", result["best"]["gravity"])
        result["best"]["force_error_percent"] = found.force_error_percent(found.traces)
    if (physical := found.logs[0].physical) and all(log.physical == physical for log in found.logs):
        result["physical"] = _in_physical_units(result.get("best", result), physical)
    return result


def _number(value: float | None) -> str:
    return "unknown" if value is None else f"{value:.5g}"


def _term_line(terms: dict[str, Any], term: str) -> str:
    ends = terms["intervals"].get(term) if terms[term] is not None else None
    interval = f"{_number(ends[0])} to {_number(ends[1])}" if ends else ""
    return f"  {term:<18}{_number(terms[term]):>12}   {interval}".rstrip()


def _term_lines(terms: dict[str, Any]) -> Iterator[str]:
    for term in dict.fromkeys(
        [
            *_reported(dict.fromkeys(BASIC_TERMS)),
            *terms["intervals"],
            *(term for term in _ANGLE if term in terms),
            "time_constant_s",
        ]
    ):
        yield _term_line(terms, term)


def _force_lines(scores: dict[str, Any]) -> Iterator[str]:
    if scores["force_error_percent"] is not None:
        yield f"  Given the motion, it predicts the command with {scores['force_error_percent']:.2f} % error."


def text_lines(result: dict[str, Any]) -> Iterator[str]:
    for log in result["logs"]:
        columns = ", ".join(f"{role} {name!r}" for role, name in log["columns"].items())
        yield f"{log['file']}: {columns}; {log['samples']:,} samples, {1e3 * log['period_s']:.4g} ms apart"
        yield from (f"  {note}" for note in log["notes"])
    loads = "".join(text for term, text in _LOADS.items() if term in result["intervals"])
    yield f"\ncommand = inertia*a + viscous*v + coulomb*sign(v) + offset{loads}"
    yield "In the log's units with time in seconds, and with 95 % intervals:"
    yield from _term_lines(result)
    if band := result["dead_band"]:
        moving, still = map(_number, band.values())
        if band["stays_still_up_to"] < band["keeps_moving_from"]:
            yield f"\nDead band: it ends between commands of {still} (still) and {moving} (moving)."
        else:
            yield f"\nDead band: it stops below a command of about {moving}; at rest it holds up to {still}."
    unit = f" {result['unit']}" if result["unit"] else ""
    if "ranking" in result:
        yield f"\nRMS error in simulating {result['held_out']['samples']:,} samples held out from the fit:"
        width = max(len(one["model"]) for one in result["ranking"])
        for one in result["ranking"]:
            kind = (
                "black box"
                if one["black_box"]
                else "chosen"
                if one["model"] == result["best"]["model"]
                else ""
            )
            yield f"  {one['model']:<{width}}{_number(one['rms_error']):>13}{unit}   {kind}".rstrip()
        if result["best"]["model"] != "basic":
            yield f"\nThe {result['best']['model']} model, fitted again to all the data:"
            yield from _term_lines(result["best"])
        yield from _force_lines(result["best"])
    if physical := result.get("physical"):
        yield f"\nThat model in SI units, with loads in {physical['unit']} and without back-EMF:"
        yield from (_term_line(physical, term) for term in physical["intervals"])
    for test in result.get("tests", ()):
        yield (
            f"\n{test['file']}, simulated from its commands alone: RMS error "
            f"{_number(test['rms_error'])}{unit} (basic model {_number(test['basic_rms_error'])}{unit}; "
            f"the measurement's own spread is {_number(test['spread'])}{unit})"
        )
        yield from _force_lines(test)
    if result["notes"]:
        yield ""
        yield from result["notes"]
    written = [f"{kind.capitalize()}: {result[kind]}" for kind in ("plot", "twin") if result.get(kind)]
    if written:
        yield ""
        yield from written
