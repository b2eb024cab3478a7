"""The charts against time: the whole run, its last seconds, and the seconds before each fault."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stiction.controller.console.plots.style import COLOURS, REFERENCE
from stiction.controller.console.report.chart import TIME, Chart, Level, Mark, Section
from stiction.controller.console.report.digest import CLOSE_UP_S, Digest
from stiction.controller.console.report.events import LEAD_UP_S, Stop
from stiction.controller.console.report.signals import MAX_POINTS, Columns, Signals
from stiction.controller.runtime.guard.faults import Fault
from stiction.firmware_bridge.rig import DeviceFlag
from stiction.records import Floats

# Runs by the name that the report calls them.
Runs = dict[str, Digest]

_COMMAND = "of full command"
_FLAGS = {
    Fault.LIMIT_SWITCH: ("Limit switch open", DeviceFlag.LIMIT_LOW | DeviceFlag.LIMIT_HIGH),
    Fault.ESTOP: ("Emergency stop open", DeviceFlag.ESTOP),
    Fault.DEVICE_RESET: ("Device restarted", DeviceFlag.RESET),
    Fault.DEVICE_WATCHDOG: ("Device's watchdog fired", DeviceFlag.WATCHDOG),
    Fault.SENSOR_FAULT: ("Sensor unreadable", DeviceFlag.SENSOR_FAULT),
}


def _charts(run: Digest, signals: Signals, shaped: bool) -> list[Chart]:
    """Motion, error and command. With no reference, as in `tune`, speed in place of error."""
    line = signals.line
    motion, commands = [line(run.actual, run.actual, COLOURS[0])], [line("command", "command", COLOURS[0])]
    if not run.follows:
        second = Chart("Speed", TIME, f"{run.length_unit}/s", [line("speed", "speed", COLOURS[1])])
    else:
        second = Chart("Error", TIME, run.unit, [line("error", "error", COLOURS[1])])
        motion.insert(0, line(run.wanted, "reference", REFERENCE, "wide"))
        if shaped:
            motion.insert(0, line("asked", "asked for", COLOURS[3], "dashed"))
        if np.nan_to_num((ahead := line("learned", "feed-forward", COLOURS[2])).curve[1]).any():
            whole, feedback = (
                line("command", "command", REFERENCE, "wide"),
                line("feedback", "feedback", COLOURS[0]),
            )
            commands = [whole, ahead, feedback]
    return [
        Chart(run.actual.capitalize(), TIME, run.unit, motion),
        second,
        Chart("Command", TIME, _COMMAND, commands),
    ]


def _every_tick(run: Digest, ticks: Columns) -> Signals:
    signals = Signals(0, run.period_s)
    signals.add(ticks)
    return signals


def _in_rows(columns: dict[str, list[Chart]]) -> list[list[Chart]]:
    """Where there are several columns, each chart's title names its own."""
    named = [
        [replace(chart, title=f"{chart.title}: {name}") if len(columns) > 1 else chart for chart in charts]
        for name, charts in columns.items()
    ]
    return [list(row) for row in zip(*named, strict=True)]


def tracking(runs: Runs, axis: int) -> Section:
    columns = {}
    for label, run in runs.items():
        own = run.axes[axis]
        ticks = (label, axis, run.period_s) if own.signals.blocks else None
        charts = _charts(run, own.signals, own.shaped_ticks > 0)
        columns[label] = [replace(chart, marks=run.events.marks, ticks=ticks) for chart in charts]
    thinned = [run.axes[axis].signals for run in runs.values() if run.axes[axis].signals.thinned]
    note = "Every tick is drawn."
    if thinned:
        period_s = min(run.period_s for run in runs.values())
        note = "A band spans the least and the greatest value of each stretch of time. " + (
            f"Zoom in to under {MAX_POINTS * period_s:g} s to see every tick."
            if all(signals.blocks for signals in thinned)
            else "To see the ticks of a stretch, run `stiction report` with --from and --to."
        )
    title = "Tracking" if any(run.follows for run in runs.values()) else "Moves"
    return Section("tracking", title, note, _in_rows(columns), aligned=True)


def close_up(runs: Runs, axis: int) -> Section:
    columns = {
        label: _charts(
            run, _every_tick(run, run.drawn(run.close_up[axis])), bool(run.close_up[axis]["gap"].any())
        )
        for label, run in runs.items()
        if run.close_up and run.controlled and run.axes[axis].signals.thinned
    }
    note = f"Every tick of the last {CLOSE_UP_S:g} seconds for which the motor was on."
    return Section("close-up", "Close-up", note, _in_rows(columns), aligned=True)


def lead_ups(runs: Runs) -> Iterator[Section]:
    found = [(label, run, lead_up) for label, run in runs.items() for lead_up in run.events.lead_ups]
    for number, (label, run, lead_up) in enumerate(found, 1):
        stop, columns = lead_up.stop, {}
        for axis, ticks in enumerate(lead_up.axes, 1):
            charts = _charts(run, _every_tick(run, run.drawn(ticks)), bool(ticks["gap"].any()))
            if tripped := _tripped(run, stop, ticks):
                same = [
                    replace(chart, levels=tripped.levels) for chart in charts if chart.title == tripped.title
                ]
                charts = (same or [tripped]) + [chart for chart in charts if chart.title != tripped.title]
            marks = [Mark("fault", stop.title, stop.time_s, stop.time_s)]
            columns[f"axis {axis}"] = [replace(chart, marks=marks) for chart in charts]
        title = f"{label}: " * (len(runs) > 1) + f"{stop.title}, at {stop.time_s:.2f} s"
        note = (
            f"Every tick of the last {LEAD_UP_S:g} seconds."
            + " The first chart shows what tripped." * bool(tripped)
        )
        yield Section(f"fault{number}", title, note, _in_rows(columns), aligned=True, leads=True)


def _tripped(run: Digest, stop: Stop, ticks: Columns) -> Chart | None:
    """The signal that the guard judged, with its limit on the side where it ended."""
    if not (signal := _judged(run, stop.number, ticks)):
        return None
    title, unit, values, limit = signal
    limit, last = (
        stop.limit or limit,
        float(np.nan_to_num(values[-2 if stop.number == Fault.STALL else -1 :][0])),
    )
    if stop.number in (Fault.TRAVEL, Fault.COASTING) and isinstance(ends := run.limits.get("position"), list):
        limit = min(ends, key=lambda end: abs(end - last))
    elif limit:
        limit = math.copysign(limit, last)
    name = {Fault.STALL: "should move it", Fault.OVERHEAT: "continuous rating"}.get(
        Fault(stop.number), "limit"
    )
    levels = [] if limit is None or stop.number == Fault.RUNAWAY else [Level(name, limit)]
    line = _every_tick(run, {"time_s": ticks["time_s"], "value": values}).line(
        "value", title.lower(), COLOURS[6]
    )
    return Chart(title, TIME, unit, [line], levels=levels)


def _judged(run: Digest, fault: int, ticks: Columns) -> tuple[str, str, Floats, float | None] | None:
    """A title, a unit, the values, and the rig file's limit."""
    unit, limit, tick = run.length_unit, run.limits.get, ticks["tick"]
    match fault:
        case Fault.TRAVEL | Fault.COASTING:
            return "Position", unit, ticks["position"], None
        case Fault.OVERSPEED | Fault.RUNAWAY:
            return "Speed", f"{unit}/s", ticks["speed"], limit("speed")
        case Fault.FOLLOWING_ERROR:
            title = "Position error" if run.speed_mode else "Error"
            return title, unit, ticks["reference"] - ticks["position"], limit("following_error")
        case Fault.OVERCURRENT:
            return "Current", "A", ticks["current_a"], limit("current_a")
        case Fault.OVERHEAT if limit("continuous_current_a") and np.isfinite(ticks["current_a"]).any():
            return "Current", "A", ticks["current_a"], limit("continuous_current_a")
        case Fault.STALL if np.nan_to_num(wanted := ticks["feedback"] + ticks["learned"]).any():
            return "Command that the law wanted", _COMMAND, wanted, None
        case Fault.OVERHEAT | Fault.STALL:
            rating = limit("continuous_command") if fault == Fault.OVERHEAT else None
            return "Command", _COMMAND, ticks["command"], rating
        case Fault.ENCODER_JUMPS:
            counted = ticks["count"] / run.rig_file.get("rig", {}).get("counts_per_unit", 1.0)
            reading = counted if counted.any() else ticks["raw_position"]
            return "Step of the sensor's reading", unit, np.diff(reading, prepend=np.nan), None
        case Fault.SENSOR_RANGE:
            return "Sensor's reading", "counts", ticks["count"], None
        case Fault.LINK_LOST:
            replied = np.maximum.accumulate(np.where(ticks["fresh"] != 0, tick, tick[0]))
            return "Time since a reply", "ticks", tick - replied, None
        case Fault.OVERRUN:
            held_s = np.fmax(np.diff(ticks["time_s"], prepend=np.nan), 1e-6 * ticks["write_us"])
            return "Time that a tick took", "s", held_s, None
        case Fault.DEVICE_FAULT:
            return "Device's fault bits", "", ticks["device_code"], None
        case _ if fault in _FLAGS:
            title, bits = _FLAGS[Fault(fault)]
            return title, "1 for yes", 1.0 * (ticks["flags"] & int(bits) != 0), None
    return None
