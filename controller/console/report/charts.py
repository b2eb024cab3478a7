"""A report's sections, in order, and those of them that sum a run up."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from stiction.controller.console.plots.style import COLOURS, REFERENCE
from stiction.controller.console.report.chart import TIME, Chart, Level, Line, Section
from stiction.controller.console.report.digest import TUNE, Digest
from stiction.controller.console.report.findings import WAYS, findings
from stiction.controller.console.report.friction import Friction
from stiction.controller.console.report.learned import learned_dots
from stiction.controller.console.report.timelines import Runs, close_up, lead_ups, tracking

# Runs with their names and colours.
Group = list[tuple[str, Digest, str]]


@np.errstate(all="ignore")  # A faulted run may hold any number.
def sections(runs: Runs) -> list[Section]:
    """Every section that has something to show. The first is the tracking."""
    everyone = list(zip(runs, runs.values(), COLOURS, strict=False))
    controlled = [each for each in everyone if each[1].controlled]
    axes = max(len(run.axes) for run in runs.values())
    found: list[Section] = []
    for axis in range(axes):
        having = {label: run for label, run in runs.items() if axis < len(run.axes)}
        groups = _grouped([each for each in controlled if each[0] in having], lambda run: run.unit)
        made = [
            tracking(having, axis),
            close_up(having, axis),
            _progress(groups, axis),
            _reversals(groups, axis),
        ]
        found += [_named(one, f"-axis{axis + 1}", f", axis {axis + 1}") if axes > 1 else one for one in made]
    found.append(_friction([each for each in everyone if each[1].friction], alone=len(runs) == 1))
    for number, (label, run) in enumerate(runs.items(), 1):
        own = (*findings(run), _learned(run))
        found += [_named(one, str(number), f": {label}") if len(runs) > 1 else one for one in own]
    found += [_timing(everyone), *lead_ups(runs)]
    return [section for section in map(_without_empty_charts, found) if section.table or section.rows]


def _named(section: Section, name: str, title: str) -> Section:
    return replace(section, name=section.name + name, title=section.title + title)


def _without_empty_charts(section: Section) -> Section:
    """Aligned charts keep their places, unless all are empty."""
    rows = [
        [chart for chart in row if any(np.isfinite(line.curve[1]).any() for line in chart.lines)]
        for row in section.rows
    ]
    return section if section.aligned and any(rows) else replace(section, rows=list(filter(None, rows)))


def _grouped(group: Group, units: Callable[[Digest], object]) -> list[Group]:
    """Only runs in the same units may share a chart."""
    kinds = dict.fromkeys(units(run) for _, run, _ in group)
    return [[each for each in group if units(each[1]) == kind] for kind in kinds]


def _progress(groups: list[Group], axis: int) -> Section:
    rows = []
    for group in groups:
        lines = [run.axes[axis].tracking.line(label, colour) for label, run, colour in group]
        errors = np.concatenate([line.curve[1] for line in lines])
        spread = bool(0 < 5 * errors.min(initial=np.inf) < errors.max(initial=0) < np.inf)
        rows.append([Chart("RMS error", TIME, group[0][1].unit, lines, log_y=spread, from_zero=not spread)])
    note = "The RMS error in each twentieth of the run, while the motor was on."
    return Section("progress", "Progress", note, rows)


def _reversals(groups: list[Group], axis: int) -> Section:
    rows = []
    for group in groups:
        shapes, peaks, alone = [], [], len(group) == len(groups) == 1
        for label, run, colour in group:
            if (reversals := run.axes[axis].reversals).count:
                used, first, last = reversals.first_and_last()
                if alone and reversals.count > 1:
                    shapes.append(Line(f"first {used}", (reversals.lags_s, first), COLOURS[1], "dashed"))
                shapes.append(Line(f"last {used}" if alone else label, (reversals.lags_s, last), colour))
                peaks.append(reversals.peaks(label, colour))
        which, unit = "a reversal" if alone else "the last reversals", group[0][1].unit
        around = Chart(f"Mean error around {which}", "time from the reversal (s)", unit, shapes)
        rows.append([around, Chart("Peak error at each reversal", TIME, unit, peaks, from_zero=True)])
    note = "Friction changes sign where the reference turns round. A positive error means lagging behind."
    if any(line.style == "ranges" for row in rows for line in row[1].lines):
        note += " A band spans the least and the greatest peak of each stretch of time."
    return Section("reversals", "Reversals", note, rows)


def _friction(everyone: Group, alone: bool) -> Section:
    rows = []
    for group in _grouped(
        everyone, lambda run: (run.length_unit, run.friction and run.friction.physical.unit)
    ):
        frictions = [(label, run.friction, colour) for label, run, colour in group if run.friction]
        first, friction = group[0][1], frictions[0][1]
        speed, unit, charts, drifts = f"speed ({first.length_unit}/s)", friction.physical.unit, [], []
        for (way, name), way_colour in zip(WAYS, COLOURS[2:], strict=False):
            if alone:
                lines = list(_beside_the_tuning(friction, way))
                drifts.append(Line(name, friction.drift(way), way_colour, "joined dots"))
            else:
                lines = [
                    Line(label, each.curve(way), colour, "joined dots") for label, each, colour in frictions
                ]
                drifts += [
                    Line(label, each.drift(way), colour) for label, each, colour in frictions if way > 0
                ]
            levels = [Level("tuned breakaway", way * float(friction.tuned(np.array([way * 0.0]))[0]))] * alone
            charts.append(
                Chart(
                    f"{name.capitalize()} friction",
                    speed,
                    unit,
                    lines,
                    log_x=True,
                    from_zero=True,
                    levels=levels,
                )
            )
        if not (alone and first.law == TUNE):
            title = "Mean friction" if alone else "Mean forward friction"
            charts.append(Chart(title, TIME, unit, drifts, from_zero=True))
        rows.append(charts)
    note = (
        "The mean push that kept the axis sliding at each speed, less the tuned inertia, load and back-EMF."
    )
    if not all(run.friction and run.friction.has_viscous for _, run, _ in everyone):
        note += " Viscous friction is left out too: it takes a [motor] table to tell it from back-EMF."
    if alone and any(run.model and run.model.friction_per_load for _, run, _ in everyone):
        note += " This gear's friction grows with its load, so the tuning is drawn for the loads of this run."
    return Section("friction", "Friction", note, rows)


def _beside_the_tuning(friction: Friction, way: int) -> Iterator[Line]:
    speeds, _ = measured = friction.curve(way)
    if len(speeds):
        fine = np.geomspace(speeds[0], speeds[-1], 100)
        yield Line("tuning", (fine, way * friction.tuned(way * fine)), REFERENCE, "wide")
    yield Line("measured", measured, COLOURS[0], "joined dots")


def _learned(run: Digest) -> Section:
    charts = []
    for title, x_label, y_label, dots in learned_dots(run.ending.get("learned"), run.length_unit):
        lines = [Line(*line, colour, "dots") for line, colour in zip(dots.items(), COLOURS, strict=False)]
        charts.append(Chart(title, x_label, y_label, lines))
    note = "What the law knew at the end of the run."
    if run.law == "adaptive":
        note += " Each rule is a small correction for one stretch of the travel."
    return Section("learned", "What was learned", note, [charts])


def _timing(everyone: Group) -> Section:
    charts = []
    for title, measure in (("Lateness of a tick", "lateness"), ("Compute time", "compute")):
        histograms = [(label, getattr(run, measure), colour) for label, run, colour in everyone]
        if lines := [each.bars(label, colour) for label, each, colour in histograms if each.most]:
            charts.append(Chart(title, "time (µs)", "number of ticks", lines, log_x=True, log_y=True))
    note = (
        "Lateness runs from a tick's deadline to its start, and compute time from its sample to its command."
    )
    return Section("timing", "Timing", note, [charts])
