"""What `tune` and `measure` found, as their recordings' endings hold it."""

import math
import re
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from stiction.controller.console.plots.style import COLOURS, REFERENCE
from stiction.controller.console.report.chart import TIME, Chart, Level, Line, Section, Style
from stiction.controller.console.report.digest import Digest
from stiction.controller.console.text.lines import with_interval
from stiction.controller.model.linear import feedback_fraction, plant_fraction, response_at
from stiction.controller.model.tuning import Gains
from stiction.records import Floats

Table = list[dict[str, Any]]

WAYS = ((1, "forward"), (-1, "backward"))
_HERTZ = "frequency (Hz)"
_UNIT_ENDING = re.compile("_(s|hz|db|deg|percent)$")
_INTERVALS = "Bars are 95 % intervals."


def findings(run: Digest) -> Iterator[Section]:
    if run.model and "tuning" in run.ending:
        yield _tuned(run)
    if measured := run.ending.get("measured"):
        yield from _measured(measured, run.length_unit)


def _tuned(run: Digest) -> Section:
    assert run.model
    gains, period_s = msgspec.convert(run.ending["tuning"]["gains"], Gains), run.period_s
    hertz = np.geomspace(1e-3, 0.49, 300) / period_s
    angles, sizes, phases = math.tau * period_s * hertz, [], []
    designs = {"PID": msgspec.structs.replace(gains, reflex=())}
    designs |= {"with the FIR compensator": gains} if gains.reflex else {}
    for (label, design), colour in zip(designs.items(), COLOURS, strict=False):
        above, below = feedback_fraction(design, period_s)
        loop = response_at(plant_fraction(run.model, period_s), angles)[0]
        loop *= response_at((above[None], below[None]), angles)[0]
        # At low frequencies the loop lags by between a quarter and three quarters of a turn.
        degrees = np.degrees(np.unwrap(np.angle(-loop))) - 180.0
        sizes.append(Line(label, (hertz, 20 * np.log10(np.abs(loop))), colour))
        phases.append(Line(label, (hertz, np.where(degrees > -360.0, degrees, np.nan)), colour))
    note = "The charts show the loop that the feedback makes with the identified model."
    table = [(name, str(text)) for name, text in run.ending.get("findings", {}).items()]
    return Section(
        "findings", "What tune found", note, [_bode("Loop", "dB", sizes, phases)], table=table, leads=True
    )


def _bode(name: str, unit: str, sizes: list[Line], phases: list[Line]) -> list[Chart]:
    crossings = ([Level("", 0.0)], [Level("", -180.0)]) if name == "Loop" else ([], [])
    return [
        Chart(f"{name} gain", _HERTZ, unit, sizes, log_x=True, levels=crossings[0]),
        Chart(f"{name} phase", _HERTZ, "°", phases, log_x=True, levels=crossings[1]),
    ]


def _column(rows: Table, name: str) -> Floats:
    return np.array([row.get(name) for row in rows], float)


def _line(label: str, rows: Table, x: str, y: str, colour: str, style: Style = "joined dots") -> Line:
    """In rising order of `x`, and with the interval of `y` if the table has one."""
    rows = sorted(rows, key=lambda row: row[x])
    prefix = (
        f"{y}_" if any(f"{y}_low" in row for row in rows) else "" if y in ("friction", "position") else None
    )
    bounds = None if prefix is None else (_column(rows, f"{prefix}low"), _column(rows, f"{prefix}high"))
    return Line(label, (_column(rows, x), _column(rows, y)), colour, style, bounds)


def _each_way(rows: Table, by: str, x: str) -> list[Line]:
    """The size of the friction in each direction, which the sign of `by` gives."""
    lines = []
    for (way, label), colour in zip(WAYS, COLOURS, strict=False):
        sizes = []
        for row in (row for row in rows if way * row[by] > 0):
            low, high = sorted((way * row["low"], way * row["high"]))
            sizes.append(
                row | {by: way * row[by], "friction": way * row["friction"], "low": low, "high": high}
            )
        lines.append(_line(label, sizes, x, "friction", colour))
    return lines


def _measured(found: dict[str, Any], unit: str) -> Iterator[Section]:
    def section(name: str, title: str, note: str, *rows: list[Chart]) -> Section:
        return Section(name, title, note, list(rows), leads=True)

    force = str(found["friction_unit"])
    table = [
        (_UNIT_ENDING.sub("", name).replace("_", " "), with_interval(one))
        for name, one in found["parameters"].items()
    ]
    yield Section("findings", "What measure found", "With 95 % intervals.", [], table=table, leads=True)
    if rows := found.get("curve"):
        note = _INTERVALS + " The rig file has no [motor] table, so this includes back-EMF." * (
            "command" in force
        )
        lines = _each_way(rows, "speed", "speed")
        chart = Chart("Steady friction", f"speed ({unit}/s)", force, lines, log_x=True, from_zero=True)
        yield section("curve", "Friction curve", note, [chart])
    if rows := found.get("breakaway"):
        placed = _each_way(rows, "friction", "position")
        rested = [_line("forward", found.get("breakaway_rest", []), "rest_s", "friction", COLOURS[0])]
        charts = [
            Chart("Along the axis", f"position ({unit})", force, placed, from_zero=True),
            Chart("After a rest", "time at rest (s)", force, rested, from_zero=True),
        ]
        yield section("breakaway", "Breakaway", f"The push that starts the axis. {_INTERVALS}", charts)
    if rows := found.get("presliding"):
        lines = [
            _line("measured", rows, "position", "force", REFERENCE, "dots"),
            _line("Maxwell-slip fit", rows, "fitted", "force", COLOURS[0], "dots"),
        ]
        chart = Chart("Push", f"displacement ({unit})", force, lines)
        yield section("presliding", "Pre-sliding", "How far the contact gives before it slides.", [chart])
    if rows := found.get("response"):
        grid = []
        for name, gain in (("plant", f"dB re 1 {unit}"), ("loop", "dB")):
            size, phase = (
                _line(name, rows, "frequency_hz", f"{name}_{y}", COLOURS[0]) for y in ("db", "deg")
            )
            grid.append(_bode(name.capitalize(), gain, [size], [phase]))
        note = f"The plant is from command to position, and the loop adds the tuned PID. {_INTERVALS}"
        yield section("response", "Frequency response", note, *grid)
    if rows := found.get("step"):
        settled_s = found["parameters"].get("settling_s", {"high": math.inf})["high"]
        rows = [row for row in rows if row["time_s"] <= max(4 * settled_s, 0.5)]
        lines = [
            _line("asked for", rows, "time_s", "target", COLOURS[3], "dashed"),
            _line("reference", rows, "time_s", "reference", REFERENCE, "wide"),
            _line("position", rows, "time_s", "position", COLOURS[0], "solid"),
        ]
        note = f"The mean of several steps under the law {found.get('step_law')}. {_INTERVALS}"
        yield section("step", "Step response", note, [Chart("Position", TIME, unit, lines)])
    if rows := found.get("warm_up"):
        lines = [_line("friction", rows, "time_s", "friction", COLOURS[0])]
        yield section(
            "warm-up", "Warm-up", _INTERVALS, [Chart("Friction", TIME, force, lines, from_zero=True)]
        )
