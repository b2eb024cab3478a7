"""Turns what is asked for into a reference that the rig can follow within its limits.

A path that already fits passes through unchanged.
"""

import enum
import math

from stiction.controller.laws.interface import AHEAD, NOW, WINDOW
from stiction.controller.runtime.guard.working_range import ENVELOPE, is_inside, most_braking
from stiction.controller.runtime.reference.path import PATH, path_at
from stiction.controller.runtime.reference.stream import STREAM, take_point, wanted_at
from stiction.kernel import clip, kernel
from stiction.records import MAX_AXES, Floats, Record, layout

BISECTIONS = 16
# A jog nears the speed limit with this time constant.
EASING_S = 0.15
# With no model, a speed that is asked for ends this share of the travel short of a limit.
STAND_OFF = 0.01
# The gap to a stream closes with three poles here, which smooths the arrival of each point. They are
# slower for a goal that moves in steps, since each step would shake the command.
SMOOTHING_RAD_S, STEPS_RAD_S = 50.0, 35.0
# The end of that approach is cut short once this share of the acceleration can do it in a tick.
SNAP = 0.002


class Source(enum.IntEnum):
    PATH = 0
    SET_POINT = 1
    SPEED = 2  # A jog, a set-point in speed mode, or zero to stop. Also a stream, while it moves.


SHAPER = layout(
    path=PATH,
    speed_mode=bool,
    envelope=ENVELOPE,
    has_envelope=bool,  # Otherwise only its ends hold, which are the travel's.
    comfort=float,  # The envelope's, for the moves that the shaper makes itself.
    speed_limit=float,
    acceleration=float,
    end_braking=float,  # With which it may come to rest at an end of the working range.
    jump_speed=float,  # A gap to the target is closed more gently,
    jump_acceleration=float,  # so that feedback alone could follow.
    drive=float,  # The acceleration that the motor has to spare at rest,
    viscous=float,  # and how it falls with speed.
    source=int,
    wanted=(float, MAX_AXES),  # The set-point or the speed.
    jog_ticks=int,  # Left until the speed lapses; negative if it never does.
    streaming=bool,
    stream=STREAM,
    committed=int,  # From this many ticks ahead on, a new point may change the window.
    tick=int,  # Of the path, at the newest end of the window.
    speed=(float, MAX_AXES),  # At the newest end.
    target=(float, (MAX_AXES, WINDOW)),  # What each position in the window was asked to be.
)


@kernel
def _closing_speed(distance: float, acceleration: float, period_s: float) -> float:
    """The highest speed from which braking, a tick at a time, ends within `distance`."""
    step = acceleration * period_s
    if distance <= step * period_s:
        return distance / period_s
    ticks = math.floor(math.sqrt(0.25 + 2.0 * distance / (step * period_s)) - 0.5)
    return distance / ((ticks + 1.0) * period_s) + 0.5 * ticks * step


@kernel
def _braking(shaper: Record, position: float, sign: float, speed: float) -> float:
    """The most deceleration at `position`: less near an end, where a hard command is a risk."""
    if not shaper.has_envelope:
        return float(shaper.acceleration)
    drag, sign = shaper.viscous * abs(speed), math.copysign(1.0, sign)
    return float(
        min(most_braking(shaper.envelope, position, sign, shaper.acceleration) + drag, shaper.acceleration)
    )


@kernel
def _fastest(shaper: Record, position: float, sign: float, before: float, speed: float) -> float:
    """The most of `speed`, after `before`, that keeps to the working range. Both count toward `sign`."""
    envelope, period_s = shaper.envelope, shaper.path.period_s
    left = envelope.highest - position if sign > 0.0 else position - envelope.lowest
    if math.isinf(left):
        return speed
    if not shaper.has_envelope and (shaper.speed_mode or shaper.source == Source.SPEED):
        left -= STAND_OFF * (envelope.highest - envelope.lowest)
    left = max(left, 0.0)
    if speed > _closing_speed(left, shaper.end_braking, period_s):
        mean_braking = 0.5 * (shaper.end_braking + _braking(shaper, position, sign, before))
        speed = min(speed, _closing_speed(left, mean_braking, period_s))
    if not shaper.has_envelope:
        return speed
    safe, trial = 0.0, speed
    for _ in range(BISECTIONS):
        if is_inside(envelope, position, sign * trial, (trial - max(before, 0.0)) / period_s):
            safe = trial
        else:
            speed = trial
        if safe == speed:
            break
        trial = 0.5 * (safe + speed)
    return safe


@kernel
def _possible_speed(shaper: Record, axis: int, position: float, wanted: float) -> float:
    period_s, sign = shaper.path.period_s, math.copysign(1.0, wanted)
    before, most = sign * shaper.speed[axis], shaper.acceleration * period_s
    speeding = clip(shaper.drive - shaper.viscous * abs(before), 0.0, shaper.acceleration) * period_s
    if shaper.source == Source.SPEED:  # Feedback overshoots a ramp that ends at once.
        speeding = min(
            speeding, max(shaper.speed_limit - before, 0.02 * shaper.speed_limit) * period_s / EASING_S
        )
    speed = min(abs(wanted), shaper.speed_limit, before + (most if before < 0.0 else speeding))
    if abs(speed - before) > shaper.end_braking * period_s and (speed < before or before < 0.0):
        braking = _braking(shaper, position, sign * math.copysign(1.0, before), before) * period_s
        speed = clip(speed, before - braking, before + braking)
    # To keep to the working range it may brake as hard as it can.
    if speed > 0.0:
        speed = _fastest(shaper, position, sign, before, speed)
    return float(sign * max(speed, before - most))


@kernel
def _path_speed(shaper: Record, table: Floats, axis: int, here: float) -> float:
    """The path's own speed. A jump lasts one tick, so the median of three steps leaves it out."""
    path, tick = shaper.path, shaper.tick
    before, after = path_at(path, table, axis, tick - 1), path_at(path, table, axis, tick + 1)
    first, last = before - path_at(path, table, axis, tick - 2), after - here
    return float(clip(here - before, min(first, last), max(first, last)) / path.period_s)


@kernel
def _next_position(shaper: Record, table: Floats, axis: int, position: float) -> float:
    period_s = shaper.path.period_s
    on_path = shaper.source == Source.PATH
    target = path_at(shaper.path, table, axis, shaper.tick) if on_path else shaper.wanted[axis]
    if shaper.source == Source.SPEED or (on_path and shaper.speed_mode):
        shaper.envelope.comfort = 1.0 if on_path else shaper.comfort
        shaper.speed[axis] = _possible_speed(shaper, axis, position, target)
        position += shaper.speed[axis] * period_s
        shaper.target[axis, WINDOW - 1] = position + (target - shaper.speed[axis]) * period_s
        return float(position)
    on_target, direct = position == shaper.target[axis, WINDOW - 1], (target - position) / period_s
    shaper.target[axis, WINDOW - 1] = target
    ahead = _path_speed(shaper, table, axis, target) if on_path else 0.0
    # A motion that was asked for is altered only where it must be.
    shaper.envelope.comfort = 1.0 if ahead else shaper.comfort
    possible = _possible_speed(shaper, axis, position, direct) == direct
    step = shaper.jump_acceleration * period_s
    if possible and (on_target or abs(direct - ahead) <= step):
        shaper.speed[axis] = direct
        return float(target)
    gap = target - position - ahead * period_s
    side = math.copysign(1.0, gap)
    braking = min(shaper.jump_acceleration, _braking(shaper, target, side, 0.0))
    closing = min(_closing_speed(abs(gap), braking, period_s), shaper.jump_speed)
    closing = min(closing, max(side * (shaper.speed[axis] - ahead), 0.0) + step)
    shaper.speed[axis] = _possible_speed(shaper, axis, position, ahead + side * closing)
    return float(position + shaper.speed[axis] * period_s)


@kernel
def _smoothing(trust: float, period_s: float) -> tuple[float, float, float]:
    """The rates at which a gap, a difference of speed and one of acceleration close, for a triple pole."""
    kept = math.exp(-(STEPS_RAD_S + trust * (SMOOTHING_RAD_S - STEPS_RAD_S)) * period_s)
    by_gap, by_acceleration = (1.0 - kept) ** 3, 1.0 - kept**3
    by_speed = by_gap + 3.0 * (1.0 - kept) ** 2 * kept
    return by_gap / by_speed / period_s, by_speed / by_acceleration / period_s, by_acceleration / period_s


@kernel
def _follow_stream(shaper: Record, window: Floats, axis: int, slot: int) -> None:
    """Fill one slot of the window. Its state is the slots before it, so it can be planned again."""
    period_s, position = shaper.path.period_s, window[axis, slot - 1]
    time_s = (shaper.tick - (WINDOW - 1 - slot)) * period_s
    goal, goal_speed, goal_acceleration = wanted_at(
        shaper.stream, axis, time_s, time_s - shaper.committed * period_s
    )
    speed = shaper.speed[axis] = (position - window[axis, slot - 2]) / period_s
    acceleration = (speed - (window[axis, slot - 2] - window[axis, slot - 3]) / period_s) / period_s
    by_speed_alone, moves = math.isnan(goal), goal_speed != 0.0 or goal_acceleration != 0.0
    shaper.source = Source.SPEED.value if by_speed_alone or moves else Source.SET_POINT.value
    shaper.envelope.comfort = shaper.comfort

    # The goal's last step, like the reference's, ended a tick ago.
    goal_before = goal - (goal_speed - 0.5 * goal_acceleration * period_s) * period_s
    gap = 0.0 if by_speed_alone else goal_before - position
    slower = goal_speed - 1.5 * goal_acceleration * period_s - speed
    trust = shaper.stream.tracks[axis].trust if shaper.source == Source.SPEED else 0.0
    gap_rate, speed_rate, acceleration_rate = _smoothing(trust, period_s)
    # Half of the braking is left for the lag of the two inner loops.
    braking = 0.5 * min(
        shaper.jump_acceleration, _braking(shaper, goal if gap else position, gap or speed, 0.0)
    )
    closing = math.sqrt(2.0 * braking * abs(gap) + (braking / gap_rate) ** 2) - braking / gap_rate
    catching_up = speed_rate * (slower + math.copysign(min(closing, shaper.jump_speed), gap))
    most = shaper.acceleration
    wanted = goal_acceleration + clip(catching_up, -shaper.jump_acceleration, shaper.jump_acceleration)
    acceleration += acceleration_rate * period_s * (clip(wanted, -most, most) - acceleration)

    # A law holds an axis still only if its reference rests exactly.
    arrives = max(abs(gap) / period_s, abs(slower)) <= SNAP * shaper.acceleration * period_s
    speed = (
        goal_speed + gap / period_s if arrives and not goal_acceleration else speed + acceleration * period_s
    )
    possible = shaper.speed[axis] = _possible_speed(shaper, axis, position, speed)
    window[axis, slot] = position + possible * period_s
    if by_speed_alone:
        goal = position + goal_speed * period_s
    elif arrives and not moves and possible == speed:
        window[axis, slot] = goal
    shaper.target[axis, slot] = goal


@kernel
def stream_to(shaper: Record, window: Floats, positions: Floats, speeds: Floats, age_s: float) -> None:
    """Take a point of a stream, and plan again all of the window that no command has yet acted on."""
    time_s = (shaper.tick - AHEAD) * shaper.path.period_s - age_s
    take_point(shaper.stream, positions, speeds, time_s, shaper.streaming)
    shaper.streaming, shaper.jog_ticks = True, -1
    for axis in range(len(positions)):
        for slot in range(NOW + shaper.committed, WINDOW):
            _follow_stream(shaper, window, axis, slot)


@kernel
def go_to(shaper: Record, values: Floats) -> None:
    """Leave the path for a set-point: a position on each axis or, in speed mode, a speed."""
    hold_speed(shaper, 0.0, -1)
    shaper.source = Source.SPEED.value if shaper.speed_mode else Source.SET_POINT.value
    for axis in range(MAX_AXES):
        shaper.wanted[axis] = values[axis]


@kernel
def hold_speed(shaper: Record, speed: float, ticks: int) -> None:
    """Leave the path and go at `speed`, for so many ticks or, if negative, for good."""
    shaper.source, shaper.jog_ticks, shaper.streaming = Source.SPEED.value, ticks, False
    for axis in range(MAX_AXES):
        shaper.wanted[axis] = speed


@kernel
def advance(shaper: Record, table: Floats, window: Floats, axes: int) -> None:
    """Move the reference `window` on by one tick."""
    shaper.tick += 1
    if shaper.source == Source.SPEED and shaper.jog_ticks >= 0:
        shaper.jog_ticks -= 1
        if shaper.jog_ticks < 0:
            hold_speed(shaper, 0.0, shaper.jog_ticks)
    for axis in range(axes):
        for slot in range(WINDOW - 1):
            window[axis, slot] = window[axis, slot + 1]
            shaper.target[axis, slot] = shaper.target[axis, slot + 1]
        if shaper.streaming:
            _follow_stream(shaper, window, axis, WINDOW - 1)
        else:
            window[axis, WINDOW - 1] = _next_position(shaper, table, axis, window[axis, WINDOW - 1])


@kernel
def start_at(shaper: Record, window: Floats, position: Floats, axes: int) -> None:
    """Rest at `position`, just before the path's first tick."""
    shaper.tick, shaper.streaming = -1, False
    for axis in range(axes):
        shaper.speed[axis] = 0.0
        for slot in range(WINDOW):
            window[axis, slot] = shaper.target[axis, slot] = position[axis]


@kernel
def slip(shaper: Record, window: Floats, axis: int, distance: float) -> None:
    """Shift the whole window, so that distance lost in speed mode is never made up."""
    for slot in range(WINDOW):
        window[axis, slot] += distance
        shaper.target[axis, slot] += distance


@kernel
def is_at_rest(window: Floats, axes: int) -> bool:
    for axis in range(axes):
        for slot in range(NOW + 1, WINDOW):
            if window[axis, slot] != window[axis, NOW]:
                return False
    return True
