"""The compiled halves of a tick: `observe` before the law, `decide` after it, and then `report`."""

import enum
import math

from stiction.controller.laws.interface import AHEAD, NOW, SIGNALS, WINDOW
from stiction.controller.runtime.guard.checks import (
    GUARD,
    admit,
    check_device,
    check_heat,
    check_motion,
    is_possible,
    start_watching,
    trip,
)
from stiction.controller.runtime.guard.faults import Fault
from stiction.controller.runtime.guard.position_tracker import (
    POSITION_TRACKER,
    believe,
    extrapolate,
    is_readable,
)
from stiction.controller.runtime.reference.path import PATH, path_at
from stiction.controller.runtime.reference.shaper import (
    SHAPER,
    Source,
    advance,
    go_to,
    hold_speed,
    is_at_rest,
    slip,
    start_at,
    stream_to,
)
from stiction.controller.runtime.rows import CHANGE_VALUES, POINT_AGE, POINT_SPEEDS, Change, State
from stiction.controller.runtime.stamps import STAMPS, lateness_s
from stiction.firmware_bridge.rig import SAMPLE, DeviceFlag
from stiction.kernel import kernel
from stiction.records import MAX_AXES, Floats, Record, Rows, layout

# Once the reference has stopped, the axis gets this long to follow before the command is cut.
SETTLE_S = 0.5
# A shaft that has just stuck looks like a dead encoder. At a run's own end, the law has this long to free it.
PROVING_S = 1.5


class Action(enum.IntEnum):
    """What the loop does once the tick is decided."""

    IDLE = 0
    WRITE = 1
    CUT = 2  # Disarm the device.
    FALL_SILENT = 3  # Write, then leave the device to its watchdog.


CORE = layout(
    sample=SAMPLE,
    signals=SIGNALS,
    tracker=POSITION_TRACKER,
    stamps=STAMPS,
    guard=GUARD,
    shaper=SHAPER,
    # The job.
    period_s=float,
    polarity=float,
    follows=bool,  # False for an experiment that makes its own moves.
    signal=PATH,  # Added to the first axis's command.
    signal_rows=int,  # Its table is so many rows at the end of the path's. With none, there is no signal.
    serving=bool,
    last_tick=int,  # Counted from arming; negative if there is none.
    rest_position=(float, MAX_AXES),  # NaN for an axis that may stay where it is.
    rest_speed=float,  # Slower than this, it may be let go.
    # This tick's other inputs.
    change=int,
    change_value=(float, CHANGE_VALUES),
    outside_fault=int,
    outside_value=float,
    # Where things stand.
    state=int,
    tick=int,
    armed_tick=int,
    stopping=bool,
    settling_s=float,
    proving=bool,  # The run would have ended with its count in doubt, and that has not moved since.
    silent=bool,
    powered=bool,  # The device was armed, and has not been cut since.
    in_law=bool,
    error=(float, MAX_AXES),
    speed_error=(float, MAX_AXES),  # As it was last recorded.
    added=float,  # The signal's value, with the law's sign.
    command=(float, MAX_AXES),  # With the driver's sign.
    rows=int,  # Reported so far.
)


@kernel
def _arm(core: Record, table: Floats) -> None:
    signals, shaper, tracker = core.signals, core.shaper, core.tracker
    core.state, core.armed_tick, core.powered = State.ARMED.value, core.tick, True
    core.stopping, core.settling_s, core.proving, signals.starting = False, 0.0, False, True
    start_watching(core.guard, tracker)
    start_at(shaper, signals.reference, tracker.position, tracker.axes)
    if core.serving or not core.follows:
        hold_speed(shaper, 0.0, -1)
    for _ in range(AHEAD + 1):
        advance(shaper, table, signals.reference, tracker.axes)


@kernel
def _begin_stop(core: Record) -> None:
    core.stopping = True
    hold_speed(core.shaper, 0.0, -1)
    if not math.isnan(core.rest_position[0]):
        core.shaper.source = Source.SET_POINT.value
        for axis in range(MAX_AXES):
            place, newest = core.rest_position[axis], core.signals.reference[axis, WINDOW - 1]
            core.shaper.wanted[axis] = newest if math.isnan(place) else place


@kernel
def _apply_change(core: Record, table: Floats) -> None:
    signals, shaper, value = core.signals, core.shaper, core.change_value
    steerable = core.state == State.ARMED and not core.stopping
    if core.change == Change.ARM and core.state == State.DISARMED:
        _arm(core, table)
    elif core.change == Change.RESET and core.state == State.FAULTED:
        core.state, core.guard.fault = State.DISARMED.value, Fault.NONE.value
    elif core.change == Change.STOP and steerable:
        _begin_stop(core)
    elif core.change == Change.SET_POINT and steerable:
        go_to(shaper, value)
    elif core.change == Change.STREAM and steerable:
        positions, speeds = value[: core.tracker.axes], value[POINT_SPEEDS:POINT_AGE]
        stream_to(shaper, signals.reference, positions, speeds, value[POINT_AGE])
    elif core.change == Change.JOG and steerable:
        speed, duration_s = value[0], value[1]
        hold_speed(shaper, speed, round(duration_s / core.period_s))
    elif core.change == Change.GAINS:
        gains = signals.gains
        gains.kp, gains.ki, gains.kd, gains.filter_s = value[0], value[1], value[2], value[3]
    elif core.change == Change.LEARNING:
        signals.learning = int(value[0])


@kernel
def _track(core: Record, axis: int) -> float:
    """The position error that the guard judges. In speed mode, saturation lets the reference slip."""
    window, watch = core.signals.reference, core.guard.watches[axis]
    if not core.follows:
        return 0.0
    error = window[axis, NOW] - core.tracker.position[axis]
    limiter = core.guard.limiter
    if core.shaper.speed_mode and watch.limited and not (limiter.withheld or limiter.defied):
        lost = window[axis, NOW] - window[axis, NOW - 1] - core.tracker.speed[axis] * core.period_s
        lost *= core.signals.elapsed_ticks
        if lost * watch.command > 0.0 and error * watch.command > 0.0:
            slip(core.shaper, window, axis, -lost)
            error -= lost
    return float(error)


@kernel
def _check_stop(core: Record, elapsed_s: float) -> None:
    tracker, guard = core.tracker, core.guard
    if core.stopping and is_at_rest(core.signals.reference, tracker.axes):
        core.settling_s += elapsed_s
        fastest = 0.0
        for axis in range(tracker.axes):
            fastest = max(fastest, abs(tracker.speed[axis]))
        rests = fastest <= core.rest_speed or core.settling_s > SETTLE_S
        guard.count_in_doubt |= core.proving and guard.limiter.high.still_s > 0.0
        core.proving = (
            guard.count_in_doubt and (rests or core.proving) and 0 <= core.last_tick <= core.shaper.tick
        )
        if rests and not (core.proving and core.settling_s <= PROVING_S):
            core.state = State.DISARMED.value


@kernel
def _take_signal(core: Record, table: Floats) -> None:
    """The law is not told of the signal, so it meets it as it would a load."""
    signals, watch, now = core.signals, core.guard.watches[0], core.tick - core.armed_tick
    if core.added:
        signals.applied[0] = watch.command - core.added if watch.limited else signals.command[0]
    # The shaper runs ahead, and so begins to stop before the last tick.
    lasts = not core.stopping or now <= core.last_tick <= core.shaper.tick
    core.added = core.polarity * path_at(core.signal, table, 0, now) if core.in_law and lasts else 0.0


@kernel
def observe(core: Record, tables: Floats, tick: int) -> bool:
    """Judge the sample and move the reference on. True if the law is to step."""
    sample, signals, tracker, guard = core.sample, core.signals, core.tracker, core.guard
    table = tables[: len(tables) - core.signal_rows]
    signals.elapsed_ticks, core.tick = tick - core.tick, tick
    elapsed_s = signals.elapsed_ticks * core.period_s
    was_armed = core.state == State.ARMED and not core.silent

    extrapolate(tracker, elapsed_s)
    signals.fresh = sample.fresh and (
        is_possible(guard, tracker, sample) if was_armed else is_readable(tracker, sample)
    )
    if sample.fresh and not (signals.fresh or was_armed):  # It may stay so for hours, so guess no motion.
        tracker.speed[0] = 0.0
    signals.late_s, signals.reply_s = 0.0, sample.reply_s if sample.fresh else math.nan
    if signals.fresh:
        believe(tracker, sample)
        signals.late_s = lateness_s(core.stamps, sample.device_time_s, tick * core.period_s, core.period_s)
    if core.silent:
        core.state = State.DISARMED.value

    if was_armed:
        check_device(guard, sample, elapsed_s, tracker.position[0])
        for _ in range(signals.elapsed_ticks if guard.fault == Fault.NONE else 1):
            if 0 <= core.last_tick <= core.shaper.tick and not core.stopping:
                _begin_stop(core)
            advance(core.shaper, table, signals.reference, tracker.axes)
    _apply_change(core, table)
    if signals.starting:
        signals.elapsed_ticks = 1
        check_device(guard, sample, core.period_s, tracker.position[0])

    for axis in range(tracker.axes):
        current_a = sample.current_a[axis] if sample.fresh else math.nan
        check_heat(guard, axis, current_a, guard.limiter.observer.count.speed, elapsed_s)
        signals.position[axis] = tracker.position[axis]
        signals.measured_speed[axis] = sample.speed[axis]
        signals.applied[axis] = guard.watches[axis].command
        if core.state == State.ARMED:
            core.error[axis] = _track(core, axis)
            window = signals.reference[axis]
            speed = (window[NOW] - window[NOW - 1]) / core.period_s if core.follows else math.nan
            check_motion(guard, tracker, axis, core.error[axis], speed, signals.elapsed_ticks * core.period_s)
    signals.time_s = (tick - core.armed_tick) * core.period_s
    signals.index = sample.fresh and sample.flags & DeviceFlag.INDEX != 0
    signals.limit_switch = (sample.flags & DeviceFlag.LIMIT_HIGH > 0) - (
        sample.flags & DeviceFlag.LIMIT_LOW > 0
    )
    if core.state == State.ARMED and not tick - core.armed_tick < core.last_tick <= core.shaper.tick:
        _check_stop(core, elapsed_s)
    core.in_law = core.state == State.ARMED and guard.fault == Fault.NONE
    if core.signal_rows:
        _take_signal(core, tables[len(table) :])
    return bool(core.in_law)


@kernel
def decide(core: Record) -> int:
    """Set `core.command` from the law's, and return an `Action`."""
    signals, guard, tracker = core.signals, core.guard, core.tracker
    core.in_law = False
    if core.outside_fault != Fault.NONE:
        trip(guard, core.outside_fault, core.outside_value, guard.overrun_s)
    if signals.done and core.state == State.ARMED:
        core.state = State.DISARMED.value
    for axis in range(tracker.axes):
        wanted = signals.command[axis] if core.state == State.ARMED else 0.0
        if core.added and core.state == State.ARMED:
            wanted += core.added
        core.command[axis] = core.polarity * admit(guard, axis, wanted)
    if guard.fault != Fault.NONE:
        core.state = State.FAULTED.value
    signals.starting = False
    if core.state == State.ARMED:
        core.silent = signals.silence_s > 0.0
        return Action.FALL_SILENT.value if core.silent else Action.WRITE.value
    for axis in range(tracker.axes):
        core.command[axis] = guard.watches[axis].command = 0.0
    action = Action.CUT if core.powered else Action.IDLE
    core.powered = False
    return action.value


@kernel
def _speed_error(core: Record, axis: int, wanted: float) -> float:
    """The error of the motion, low-passed over ten counts or a quarter of a second, whichever is sooner.

    From one tick's counts alone, it would be the encoder's step.
    """
    last: float = core.speed_error[axis]
    error: float = wanted - core.tracker.speed[axis]
    travel, span = abs(wanted) * core.period_s, 10.0 * core.tracker.resolution
    return (
        error
        if travel >= span
        else last + min(max(travel / span, core.period_s / 0.25), 1.0) * (error - last)
    )


@kernel
def report(core: Record, ring: Rows, lateness_ns: int, compute_ns: int, write_ns: int) -> None:
    """Write the tick's row, and clear its one-off inputs."""
    row = ring[core.rows % len(ring)]
    sample, signals, tracker = core.sample, core.signals, core.tracker
    row.tick, row.time_s = core.tick, core.tick * core.period_s
    row.state, row.fault = core.state, core.guard.fault
    row.rules, row.prediction_error, row.limited = signals.rules, signals.prediction_error, 0
    row.lateness_us, row.compute_us, row.write_us = lateness_ns * 1e-3, compute_ns * 1e-3, write_ns * 1e-3
    row.fresh, row.flags, row.device_code = sample.fresh, sample.flags, sample.device_code
    row.supply_v, row.device_output, row.reply_s = sample.supply_v, sample.device_output, sample.reply_s
    row.device_time_s, row.outside_fault, row.change = sample.device_time_s, core.outside_fault, core.change
    for slot in range(CHANGE_VALUES):
        row.change_value[slot], core.change_value[slot] = core.change_value[slot], 0.0
    core.change, core.outside_fault = Change.NONE.value, Fault.NONE.value

    armed = core.state == State.ARMED
    # The tick that trips still shows the reference that it failed to follow.
    follows = core.follows and (
        armed or (core.rows > 0 and ring[(core.rows - 1) % len(ring)].state == State.ARMED)
    )
    for axis in range(tracker.axes):
        window, position, speed = signals.reference[axis], tracker.position[axis], tracker.speed[axis]
        row.position[axis], row.speed[axis] = position, speed
        row.target[axis] = core.shaper.target[axis, NOW] if follows else position
        row.reference[axis] = window[NOW] if follows else position
        row.reference_speed[axis] = (window[NOW] - window[NOW - 1]) / core.period_s if follows else speed
        row.error[axis] = row.reference[axis] - position
        if signals.speed_mode and follows:
            row.error[axis] = _speed_error(core, axis, row.reference_speed[axis])
        core.speed_error[axis] = row.error[axis] if signals.speed_mode else 0.0
        row.command[axis] = core.command[axis]
        row.feedback[axis] = core.polarity * signals.feedback[axis] if armed else 0.0
        row.learned[axis] = core.polarity * signals.learned[axis] if armed else 0.0
        row.limited |= armed and core.guard.watches[axis].limited
        row.count[axis], row.raw_position[axis] = sample.count[axis], sample.position[axis]
        row.measured_speed[axis], row.current_a[axis] = sample.speed[axis], sample.current_a[axis]
    core.rows += 1
