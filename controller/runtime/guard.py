"""The checks on every sample and command. They know nothing of the law, and NaN trips each one."""

import math

from stiction.controller.runtime.coasting import END, blind_run, coast, room
from stiction.controller.runtime.faults import Fault
from stiction.controller.runtime.odometer import sampled_position
from stiction.firmware_bridge.rig import DeviceFlag
from stiction.kernel import clip, kernel
from stiction.records import MAX_AXES, Record, layout

# With 4 % of exchanges lost, seven in a row come less than once in a thousand hours.
STALE_TICKS = 6
# Each wild count adds one to a score that drains by one a second.
WILD_SCORE = 3.5
STALL_S = 0.4
# Friction falls as a rig warms up, so it may coast this much further than it was measured to.
COAST_MARGIN = 1.5
# Near an end the command is capped, but never below this many times the breakaway command.
CAP_FLOOR = 1.5
# A cold rig may need this much more than its measured friction to break away.
STICKING = 0.8

WATCH = layout(
    fast_ticks=int,  # In a row, over the speed limit.
    heat=float,  # The low-passed square of the drive, over its rating.
    anchor=float,  # Where the encoder has stood since it last moved.
    stalled_s=float,
    hidden_position=float,  # Where the shaft could be if the encoder were dead,
    hidden_speed=float,  # and how fast.
    pushed_s=float,  # For how long the command has been large, with one sign.
    speed_against=float,  # Gained against that command.
    command=float,  # The last one admitted,
    limited=bool,  # and whether it was cut down.
)

GUARD = layout(
    # A check that is off has an infinite limit.
    low=END,
    high=END,
    checks_coasting=bool,
    checks_switches=bool,
    speed_limit=float,
    acceleration_limit=float,  # What the axis could do at the very most.
    command_limit=float,
    following_error=float,
    current_a=float,
    continuous_current_a=float,
    continuous_command=float,
    heating_time_s=float,
    stall_command=float,
    runaway_command=float,
    flicker=float,  # How far the reading of a still shaft may wander.
    period_s=float,
    reaction_s=float,  # From a sample until a cut takes effect.
    overrun_s=float,
    # The first fault, which only a reset clears.
    fault=int,
    value=float,
    limit=float,
    stale_ticks=int,
    wild_score=float,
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
def start_watching(guard: Record, odometer: Record) -> None:
    """Forget all history but the heat."""
    guard.stale_ticks, guard.wild_score = 0, 0.0
    for axis in range(odometer.axes):
        watch = guard.watches[axis]
        watch.fast_ticks, watch.limited = 0, False
        watch.anchor = watch.hidden_position = odometer.position[axis]
        watch.stalled_s = watch.hidden_speed = watch.pushed_s = watch.speed_against = watch.command = 0.0


@kernel
def check_device(guard: Record, sample: Record, elapsed_s: float, position: float) -> None:
    """The loop's own timing, the link, and what the device says of itself."""
    _check(guard, Fault.OVERRUN, elapsed_s, guard.overrun_s)
    if sample.flags & DeviceFlag.RESET:
        trip(guard, Fault.DEVICE_RESET.value, 0.0, 0.0)
    if sample.flags & DeviceFlag.ESTOP:
        trip(guard, Fault.ESTOP.value, 0.0, 0.0)
    if sample.flags & (DeviceFlag.LIMIT_LOW | DeviceFlag.LIMIT_HIGH) and guard.checks_switches:
        trip(guard, Fault.LIMIT_SWITCH.value, position, 0.0)
    if sample.flags & DeviceFlag.DRIVER_FAULT:
        trip(guard, Fault.DEVICE_FAULT.value, float(sample.device_code), 0.0)
    if sample.flags & DeviceFlag.WATCHDOG:
        trip(guard, Fault.DEVICE_WATCHDOG.value, 0.0, 0.0)
    guard.stale_ticks = 0 if sample.fresh else guard.stale_ticks + 1
    ridden_through = 0.0 if sample.flags & DeviceFlag.DISCONNECTED else float(STALE_TICKS)
    _check(guard, Fault.LINK_LOST, float(guard.stale_ticks), ridden_through)


@kernel
def is_possible(guard: Record, odometer: Record, sample: Record) -> bool:
    """Whether the axis can have got to where `sample` says. It can always have stopped dead."""
    guard.wild_score = max(guard.wild_score - guard.period_s, 0.0)
    age_s = odometer.age_s
    for axis in range(odometer.axes):
        step = sampled_position(odometer, sample, axis) - odometer.measured[axis]
        if not math.isfinite(step):
            trip(guard, Fault.BAD_SAMPLE.value, step, 0.0)
            return False
        # The factors leave room for a sample taken half a period late.
        speed = 2.0 * abs(odometer.speed[axis]) + guard.acceleration_limit * age_s
        possible = min(speed, 3.0 * guard.speed_limit) * age_s + 4.0 * guard.flicker
        if abs(step) > possible:
            guard.wild_score += 1.0
            if guard.wild_score > WILD_SCORE:
                trip(guard, Fault.ENCODER_JUMPS.value, step, possible)
            return False
    return True


@kernel
def _check_travel(guard: Record, end: Record, position: float, speed: float, gained: float) -> None:
    if not room(end, position) >= 0.0:
        trip(guard, Fault.TRAVEL.value, position, end.limit)
    # One count's step in a tick is no evidence of speed.
    toward = end.sign * speed - guard.flicker / guard.period_s
    if guard.checks_coasting and toward > 0.0:
        toward += max(end.sign * gained, 0.0) * guard.reaction_s / guard.period_s
        distance = toward * guard.reaction_s + COAST_MARGIN * coast(end, toward)
        if not distance <= room(end, position):
            trip(guard, Fault.COASTING.value, position + end.sign * distance, end.limit)


@kernel
def _check_hidden_travel(guard: Record, watch: Record, error: float, elapsed_s: float) -> None:
    """A still count may be a dead encoder: stop before the shaft could leave the travel unseen."""
    moving = watch.hidden_speed != 0.0
    end = guard.high if (watch.hidden_speed if moving else watch.command) > 0.0 else guard.low
    push, toward = end.sign * watch.command, end.sign * watch.hidden_speed
    # A shaft that rests on its set-point is stuck, even if friction has risen since it was measured.
    on_target = abs(error) <= 2.0 * guard.flicker and push <= 2.0 * abs(end.breakaway)
    if on_target or not (moving or push > end.breakaway + STICKING * end.friction):
        watch.hidden_speed = 0.0
        return
    acceleration = end.gain * (push - end.running)
    toward = max((toward + acceleration * elapsed_s) / (1.0 + end.viscous * elapsed_s), 0.0)
    watch.hidden_speed = end.sign * toward
    watch.hidden_position += watch.hidden_speed * elapsed_s
    toward += max(acceleration, 0.0) * guard.reaction_s
    if not toward * guard.reaction_s + COAST_MARGIN * coast(end, toward) <= room(end, watch.hidden_position):
        trip(guard, Fault.STALL.value, watch.command, end.breakaway)


@kernel
def _check_stall(
    guard: Record, watch: Record, position: float, speed: float, error: float, dt: float
) -> None:
    if abs(position - watch.anchor) > guard.flicker:
        watch.anchor = watch.hidden_position = position
        # Friction alone can end a slow motion within a tick or two. Only a faster one may go on unseen.
        end = guard.high if speed > 0.0 else guard.low
        slow = guard.flicker / guard.period_s + 2.0 * end.gain * end.friction * guard.period_s
        watch.hidden_speed = speed if abs(speed) > slow else 0.0
        watch.stalled_s = 0.0
        return
    watch.stalled_s = watch.stalled_s + dt if abs(watch.command) >= guard.stall_command else 0.0
    if watch.stalled_s > STALL_S:
        trip(guard, Fault.STALL.value, watch.command, guard.stall_command)
    if guard.checks_coasting and math.isfinite(guard.stall_command):
        _check_hidden_travel(guard, watch, error, dt)


@kernel
def _check_runaway(guard: Record, watch: Record, speed: float, gained: float) -> None:
    """Swapped wires: under a large command, the axis goes ever faster the other way."""
    against = -math.copysign(1.0, watch.command)
    if watch.pushed_s > guard.reaction_s + guard.period_s and against * speed > 0.0:
        watch.speed_against = max(watch.speed_against + against * gained, 0.0)
    else:
        watch.speed_against = 0.0
    expected = guard.high.gain * abs(watch.command) * guard.period_s
    _check(guard, Fault.RUNAWAY, watch.speed_against, 0.5 * expected + 2.0 * guard.flicker / guard.period_s)


@kernel
def check_motion(guard: Record, odometer: Record, axis: int, error: float, elapsed_s: float) -> None:
    """One axis: where it is, how fast it goes, and whether it obeys."""
    watch = guard.watches[axis]
    position, speed, gained = odometer.position[axis], odometer.speed[axis], odometer.speed_gained[axis]
    _check_travel(guard, guard.high, position, speed, gained)
    _check_travel(guard, guard.low, position, speed, gained)
    _check(guard, Fault.FOLLOWING_ERROR, error, guard.following_error)
    if odometer.age_s > 0.0:
        return
    # A late sample makes one tick look fast, but never two in a row.
    too_fast = not abs(speed) <= guard.speed_limit + guard.flicker / guard.period_s
    watch.fast_ticks = watch.fast_ticks + 1 if too_fast else 0
    if watch.fast_ticks > 1:
        trip(guard, Fault.OVERSPEED.value, speed, guard.speed_limit)
    _check_stall(guard, watch, position, speed, error, elapsed_s)
    _check_runaway(guard, watch, speed, gained)


@kernel
def check_heat(guard: Record, axis: int, current_a: float, elapsed_s: float) -> None:
    """Current, and I²t on the current or else on the command. NaN is a current that is not measured."""
    watch = guard.watches[axis]
    drive, rating = watch.command, guard.continuous_command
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
def _cap_toward(end: Record, position: float, speed: float, push: float) -> float:
    """The most of `push` that the device could hold until its watchdog fires, and stay in the travel."""
    toward, left = max(end.sign * speed, 0.0), room(end, position)
    safe = max(CAP_FLOOR * end.breakaway, 0.0)
    if push <= safe or blind_run(end, toward, end.gain * (push - end.running), COAST_MARGIN) <= left:
        return push
    for _ in range(10):
        middle = 0.5 * (safe + push)
        if blind_run(end, toward, end.gain * (middle - end.running), COAST_MARGIN) <= left:
            safe = middle
        else:
            push = middle
    return float(safe)


@kernel
def admit(guard: Record, odometer: Record, axis: int, wanted: float) -> float:
    """The command that may reach the motor: zero once a fault is latched."""
    watch = guard.watches[axis]
    if not math.isfinite(wanted):
        trip(guard, Fault.BAD_COMMAND.value, wanted, guard.command_limit)
    command = clip(wanted, -guard.command_limit, guard.command_limit) if guard.fault == Fault.NONE else 0.0
    if guard.checks_coasting:
        end = guard.high if command > 0.0 else guard.low
        capped = _cap_toward(end, odometer.position[axis], odometer.speed[axis], abs(command))
        command = math.copysign(capped, command)
    large = abs(wanted) >= guard.runaway_command and command * watch.command > 0.0
    watch.pushed_s = watch.pushed_s + guard.period_s if large else 0.0
    watch.command, watch.limited = command, command != wanted
    return command
