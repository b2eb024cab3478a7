"""The checks on every sample and command. They know nothing of the law, and NaN trips each one."""

import math

from stiction.controller.runtime.guard.faults import Fault
from stiction.controller.runtime.guard.limiter import (
    LIMITER,
    follow_axis,
    follow_stray,
    limit_command,
    most_suspect,
    start_limiter,
    wires_are_swapped,
)
from stiction.controller.runtime.guard.position_tracker import is_readable, sampled_position
from stiction.firmware_bridge.rig import DeviceFlag
from stiction.kernel import clip, kernel
from stiction.records import MAX_AXES, Record, layout

# Late replies can queue behind one another for this long on a healthy link.
STALE_S = 0.25
STALE_TICKS = 6  # At least.
# Each wild count adds one to a score that drains by one a second.
WILD_SCORE = 3.5
# Within its backlash a rotor is free of its load, and a full command then adds this many acceleration limits.
LIGHT_ROTOR = 4.0
STALL_S = 0.4
# After so many still samples, a count that leaves its place must stay away for another. It may be a glitch.
STILL_SAMPLES = 2
# The count is in doubt if it may hide this share of the travel, with the error at this share of its limit.
DOUBTED_TRAVEL = 0.02
DOUBTED_ERROR = 0.1

WATCH = layout(
    heat=float,  # The low-passed square of the current, over its rating.
    pace=float,  # A point that follows the axis, no faster than the speed limit.
    anchor=float,  # A point that follows it with a play of one noise band,
    moved_to=float,  # and where that was when the count last moved for certain.
    still_samples=int,  # Since then,
    strayed=bool,  # whether the last of them lay elsewhere,
    stalled_s=float,  # and the time under a command that should move anything.
    wanted=float,  # The law's last command,
    command=float,  # what was admitted of it,
    limited=bool,  # and whether that was less.
    peak=float,  # The largest command of the last few ticks.
)

GUARD = layout(
    # A check that is off has an infinite limit.
    low=float,
    high=float,
    checks_switches=bool,
    speed_limit=float,
    acceleration_limit=float,  # What the axis could do at the very most.
    command_limit=float,
    following_error=float,
    current_a=float,
    continuous_current_a=float,
    continuous_command=float,
    back_emf=float,  # The command that each unit of speed cancels.
    heating_time_s=float,
    stall_command=float,
    stall_s=float,
    runaway_command=float,
    noise_band=float,  # How far the reading of a still shaft may wander.
    rest_band=float,  # An error so small is none.
    period_s=float,
    overrun_s=float,
    stale_limit=float,  # In ticks.
    has_model=bool,
    limits_travel=bool,
    limiter=LIMITER,
    # The first fault, which only a reset clears.
    fault=int,
    value=float,
    limit=float,
    count_in_doubt=bool,  # The encoder may have missed motion, so the origin must not be used again.
    stale_ticks=int,
    wild_score=float,
    wild_offset=float,  # Of the last sample, if it was refused.
    unreadable=bool,  # The last sample held no position.
    watches=(WATCH, MAX_AXES),
)


@kernel
def trip(guard: Record, fault: int, value: float, limit: float) -> None:
    """Latch `fault`, unless an earlier one is latched."""
    if guard.fault == Fault.NONE:
        guard.fault, guard.value, guard.limit = fault, value, limit


@kernel
def _check(guard: Record, fault: Fault, value: float, limit: float) -> None:
    if not abs(value) <= limit:
        trip(guard, fault.value, value, limit)


@kernel
def start_watching(guard: Record, tracker: Record) -> None:
    """Forget all history but the heat."""
    guard.stale_ticks, guard.wild_score, guard.wild_offset, guard.count_in_doubt = 0, 0.0, 0.0, False
    guard.unreadable = False
    for axis in range(tracker.axes):
        watch = guard.watches[axis]
        watch.pace = watch.anchor = watch.moved_to = tracker.measured[axis]
        watch.stalled_s = watch.wanted = watch.command = watch.peak = 0.0
        watch.still_samples, watch.strayed, watch.limited = 0, False, False
    if guard.has_model:
        start_limiter(guard.limiter, tracker.measured[0])


@kernel
def check_device(guard: Record, sample: Record, elapsed_s: float, position: float) -> None:
    """The loop's own timing, the link, and what the device says of itself."""
    _check(guard, Fault.OVERRUN, elapsed_s, guard.overrun_s)
    guard.stale_ticks = 0 if sample.fresh else guard.stale_ticks + round(elapsed_s / guard.period_s)
    if sample.flags & DeviceFlag.RESET:
        trip(guard, Fault.DEVICE_RESET.value, 0.0, 0.0)
    if sample.flags & DeviceFlag.ESTOP:
        trip(guard, Fault.ESTOP.value, 0.0, 0.0)
    if sample.flags & (DeviceFlag.LIMIT_LOW | DeviceFlag.LIMIT_HIGH) and guard.checks_switches:
        trip(guard, Fault.LIMIT_SWITCH.value, position, 0.0)
    if sample.flags & DeviceFlag.DRIVER_FAULT:
        trip(guard, Fault.DEVICE_FAULT.value, float(sample.device_code), 0.0)
    timed_out = sample.flags & DeviceFlag.WATCHDOG != 0
    if timed_out and sample.fresh:
        trip(guard, Fault.DEVICE_WATCHDOG.value, 0.0, 0.0)
    ridden_through = guard.stale_ticks - 1.0 if timed_out else guard.stale_limit
    if not sample.fresh:
        gone = sample.flags & DeviceFlag.DISCONNECTED
        _check(guard, Fault.LINK_LOST, float(guard.stale_ticks), 0.0 if gone else ridden_through)


@kernel
def is_possible(guard: Record, tracker: Record, sample: Record) -> bool:
    """Whether the axis can have got to where `sample` says. It can always have stopped dead."""
    guard.wild_score = max(guard.wild_score - guard.period_s, 0.0)
    guard.unreadable = not is_readable(tracker, sample)
    if guard.unreadable:  # A wiper that bounces is ridden through like a wild count.
        guard.wild_score += 1.0
        if guard.wild_score > WILD_SCORE:
            fault = Fault.SENSOR_FAULT if sample.flags & DeviceFlag.SENSOR_FAULT else Fault.SENSOR_RANGE
            low = sample.count[0] < tracker.lowest_count
            limit = tracker.lowest_count if low else tracker.highest_count
            trip(guard, fault.value, float(sample.count[0]), float(limit))
        return False
    age_s = tracker.age_s
    for axis in range(tracker.axes):
        step = sampled_position(tracker, sample, axis) - tracker.measured[axis]
        if not math.isfinite(step):
            trip(guard, Fault.BAD_SAMPLE.value, step, 0.0)
            return False
        # The factors leave room for a sample taken half a period late.
        coasted = 2.0 * abs(tracker.speed[axis]) * age_s + 8.0 * guard.noise_band
        by_hand = guard.acceleration_limit * age_s**2
        driven = by_hand * LIGHT_ROTOR * guard.watches[axis].peak if math.isfinite(by_hand) else math.inf
        possible = min(coasted + driven + by_hand, 3.0 * guard.speed_limit * age_s + 8.0 * guard.noise_band)
        # A jolt that only a hand could give waits for the next sample, so that the law never chases a jump.
        sudden = not guard.wild_offset and abs(step) > coasted + driven + guard.limiter.load.play
        # Given time, any jump looks possible. A hand goes on, but a count stays where it jumped to.
        offset = step - tracker.speed[axis] * age_s
        stays = abs(offset - guard.wild_offset) < 0.5 * abs(guard.wild_offset)
        if not abs(step) <= possible or sudden or stays:
            guard.wild_score, guard.wild_offset = guard.wild_score + 1.0, offset
            if guard.wild_score > WILD_SCORE:
                trip(guard, Fault.ENCODER_JUMPS.value, step, min(possible, abs(step)))
            return False
        if offset * guard.wild_offset > guard.wild_offset**2:  # The axis went on, so the jolt was real.
            guard.wild_score = max(guard.wild_score - 1.0, 0.0)
    guard.wild_offset = 0.0
    return True


@kernel
def _check_speed(guard: Record, watch: Record, position: float, speed: float, apart_s: float) -> None:
    """Judged by distance, since noise and a late sample make one tick look fast but add up to nothing."""
    allowed = guard.speed_limit * apart_s
    watch.pace += clip(position - watch.pace, -allowed, allowed)
    if not abs(position - watch.pace) <= guard.speed_limit * guard.period_s + guard.noise_band:
        trip(guard, Fault.OVERSPEED.value, speed, guard.speed_limit)


@kernel
def _has_moved(guard: Record, watch: Record, position: float) -> bool:
    """Whether the count has moved by more than its noise, which shows that the encoder is alive."""
    strays = abs(position - watch.moved_to) > guard.noise_band
    moved = strays and (watch.strayed or watch.still_samples <= STILL_SAMPLES)
    watch.strayed, watch.still_samples = strays, 0 if moved else watch.still_samples + 1
    if moved:
        watch.moved_to = watch.anchor
    return bool(moved)


@kernel
def _check_stall(guard: Record, watch: Record, excused: bool, apart_s: float) -> None:
    side = guard.limiter.high if watch.wanted > 0.0 else guard.limiter.low
    level = min(
        guard.stall_command + max(side.trusted.credit, side.latest.credit),
        max(0.95 * guard.command_limit, guard.stall_command),
    )
    straining = abs(watch.wanted) >= level and not excused
    watch.stalled_s = watch.stalled_s + apart_s if straining else 0.0
    if watch.stalled_s > guard.stall_s:
        trip(guard, Fault.STALL.value, watch.wanted, level)


@kernel
def check_motion(
    guard: Record, tracker: Record, axis: int, error: float, reference_speed: float, elapsed_s: float
) -> None:
    """One axis: where it is, how fast it goes, and whether it obeys. An experiment has no reference speed."""
    watch, position, speed = guard.watches[axis], tracker.position[axis], tracker.speed[axis]
    follows, moved, before = not math.isnan(reference_speed), False, watch.anchor
    at_target = follows and reference_speed == 0.0 and abs(error) <= guard.rest_band
    _check(guard, Fault.FOLLOWING_ERROR, error, guard.following_error)
    if tracker.age_s == 0.0:
        if not guard.low <= position <= guard.high:
            trip(guard, Fault.TRAVEL.value, position, guard.low if position < guard.low else guard.high)
        _check_speed(guard, watch, position, speed, tracker.apart_s)
        watch.anchor = clip(before, position - 0.5 * guard.noise_band, position + 0.5 * guard.noise_band)
        moved = _has_moved(guard, watch, position)
        _check_stall(guard, watch, moved or at_target, tracker.apart_s)
    if not guard.has_model:
        return
    limiter, step = guard.limiter, watch.anchor - before
    follow_axis(limiter, tracker, watch.command, step, moved, at_target, elapsed_s)
    follow_stray(limiter, watch.strayed and not moved, moved)
    # An experiment's command says which way it wants the axis to go.
    lacking = error if follows else math.copysign(math.inf, watch.wanted)
    pace, large = reference_speed if follows else 0.0, guard.runaway_command
    if wires_are_swapped(limiter, step, lacking, pace, large, elapsed_s) and math.isfinite(large):
        trip(guard, Fault.RUNAWAY.value, most_suspect(limiter).retreat, guard.noise_band)
    hidden = max(limiter.high.trusted.position - position, position - limiter.low.trusted.position)
    hidden = 0.0 if moved else hidden
    for side in (limiter.low, limiter.high):
        hidden = max(hidden, 2.0 * side.reversal.retreat * side.reversal.defied)
    lying = hidden > DOUBTED_TRAVEL * (guard.high - guard.low) or most_suspect(limiter).defied_s > 0.0
    limiter.urgent = abs(error) > DOUBTED_ERROR * guard.following_error
    astray = guard.fault != Fault.NONE or limiter.withheld or limiter.urgent
    guard.count_in_doubt = astray and lying


@kernel
def check_heat(guard: Record, axis: int, current_a: float, speed: float, elapsed_s: float) -> None:
    """Current, and I²t on it. If it is not measured it is NaN, and the command less back-EMF stands in."""
    watch = guard.watches[axis]
    drive, rating = watch.command - guard.back_emf * speed if watch.command else 0.0, guard.continuous_command
    if not math.isnan(current_a):
        if math.isinf(current_a):
            trip(guard, Fault.BAD_SAMPLE.value, current_a, 0.0)
            return
        _check(guard, Fault.OVERCURRENT, current_a, guard.current_a)
        if math.isfinite(guard.continuous_current_a):
            drive, rating = current_a, guard.continuous_current_a
    watch.heat += ((drive / rating) ** 2 - watch.heat) * elapsed_s / (guard.heating_time_s + elapsed_s)
    if not watch.heat <= 1.0:
        trip(guard, Fault.OVERHEAT.value, math.sqrt(watch.heat) * rating, rating)


@kernel
def admit(guard: Record, axis: int, wanted: float) -> float:
    """The command that may reach the motor: never more than is wanted, and zero once a fault is latched."""
    watch = guard.watches[axis]
    if not math.isfinite(wanted):
        trip(guard, Fault.BAD_COMMAND.value, wanted, guard.command_limit)
    command = clip(wanted, -guard.command_limit, guard.command_limit) if guard.fault == Fault.NONE else 0.0
    watch.wanted = command
    # A position that is only a guess raises no command, and after a few ticks it holds none up.
    if guard.wild_offset or guard.unreadable or guard.stale_ticks > 1:
        held = watch.command if guard.stale_ticks <= STALE_TICKS else 0.0
        command = clip(command, min(held, 0.0), max(held, 0.0))
    if guard.limits_travel and command:
        command = limit_command(guard.limiter, command)
    else:
        guard.limiter.cornered = guard.limiter.withheld = False
    watch.command, watch.limited, watch.peak = command, command != wanted, max(abs(command), 0.8 * watch.peak)
    return command
