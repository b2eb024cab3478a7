"""The one compiled law that moves a rig while it is tuned or homed: push, cut the command, wait for rest.

It cuts while the axis can still coast to rest, so a fault that cuts is safe too. It brakes only if a coast
turns out far longer than the earlier ones let it expect.
"""

import math

from stiction.controller.commission.experiments.braking import BRAKING, brake, note_push
from stiction.controller.laws.interface import Law, LawSetup
from stiction.kernel import clip, kernel
from stiction.records import Record, allocate, fill, layout

# Too small to drive, but not the zero on which a brake would grip.
TRICKLE = 1e-6
STILL_S = 0.12
CREEP_SHARE = 0.005
MAX_COAST_S = 300.0
# Friction may be lower ahead, or a load may help, so a coast this many times the expected one must fit.
COAST_MARGIN = 4.0
_GOLDEN = 0.6180339887

# Positions are the rig's. Speeds and commands count along the move's direction.
SPEED_LOOP = layout(
    cruise=float,  # 0 for a push with no feedback.
    acceleration=float,
    bandwidth=float,  # In rad/s.
    inertia=float,
    drag=float,
    running=float,  # Friction and load at position 0, without gravity and the dead zone.
    spring=float,
    known_low=float,  # It may be a pendulum, so the spring is believed only where it was fitted.
    known_high=float,
    gravity=float,
    gravity_rate=float,
    gravity_phase_rad=float,
    dead_zone=float,
    # Added while the axis is slow, to break it away: what the model says, and what earlier stalls asked for.
    peak=float,
    boost=float,
    dither=float,  # A square wave on the command, whose halves last from a tick to `dither_s`.
    dither_s=float,
    # Where things stand.
    wanted=float,
    integral=float,
    flips=int,
    flip_s=float,
)

MOVE = layout(
    period_s=float,
    noise_band=float,  # How far the reading of a still shaft may wander.
    smoothing_s=float,  # Of each of the speed filter's two stages.
    direction=float,
    polarity=float,
    ceiling=float,
    # With no speed loop, the command is `bias` for `wait_s`, and then `level`, rising at `rate`.
    bias=float,
    wait_s=float,
    level=float,
    rate=float,
    loop=SPEED_LOOP,
    braking=BRAKING,
    # The axis has been seen to coast `coast_distance` from `coast_speed`.
    coast_speed=float,
    coast_distance=float,
    # The first of these to be reached ends the push.
    distance=float,  # With the coast.
    room=float,  # With COAST_MARGIN times the coast.
    retreat=float,  # The wrong way.
    stop_speed=float,
    stop_s=float,
    stall_s=float,  # With no motion.
    # Before the wiring's sign is known: the pulse is taken back if the axis coasts past one of these.
    undo_below=float,
    undo_above=float,
    silence_s=float,  # At `stop_s`, fall silent in place of cutting the command.
    least_rest_s=float,  # The axis must be still for so long at least.
    glide_s=float,  # After the push, keep a brake off for up to so long.
    # For homing: it notes where the open switch is no longer `switch`, or the index, and goes `overrun` on.
    switch=int,
    until_index=bool,
    overrun=float,
    found_at=float,
    # Where things stand.
    start=float,
    position=float,
    first_stage=float,
    speed=float,
    cut_s=float,
    cut_speed=float,
    top_speed=float,
    undone_s=float,  # When the pulse will have been taken back; 0 if that has not begun.
    anchor=float,  # Follows the reading in steps of a noise band.
    anchored_s=float,
    least_speed=float,  # That its last step proves. Unlike the filter, this keeps up with any acceleration.
    heading=float,  # Of its last step.
    rest_s=float,  # With no step for so long after the cut, the axis is at rest.
    ringing=float,  # Widens the step.
    stalled=bool,
    rests=bool,
)


@kernel
def expected_coast(speed: float, seen_speed: float, seen_distance: float) -> float:
    """A coast grows with the speed under viscous drag, and with its square under dry friction."""
    ratio = abs(speed) / seen_speed
    return seen_distance * max(ratio, ratio * ratio)


@kernel
def _watch(state: Record, signals: Record) -> None:
    """Follow the speed, and note each step that is too large to be noise."""
    position, time_s = signals.position[0], signals.time_s
    if signals.starting:
        state.start = state.position = state.anchor = position
    elapsed_s, smoothing_s = signals.elapsed_ticks * state.period_s, state.smoothing_s
    step, state.position = state.direction * (position - state.position), position
    state.first_stage = (smoothing_s * state.first_stage + step) / (smoothing_s + elapsed_s)
    state.speed = (smoothing_s * state.speed + elapsed_s * state.first_stage) / (smoothing_s + elapsed_s)
    state.top_speed = max(state.top_speed, state.speed)
    # A contact may creep for ever, so after the cut a tiny share of the top speed passes for rest.
    creep = CREEP_SHARE * state.top_speed if time_s > state.cut_s else 0.0
    band = max(state.noise_band * (1.0 + state.ringing), creep * STILL_S)
    if abs(position - state.anchor) > band:
        # A contact with little damping rings on, so each swing lets more wobble pass for rest.
        if state.heading * (position - state.anchor) < 0.0 and time_s > state.cut_s:
            state.ringing += 0.3 * (1.0 + state.ringing)
        # Under dry friction the last step of a coast takes 2.4 times as long as the one before.
        state.rest_s = max(min(2.5 * (time_s - state.anchored_s), band / (creep + 1e-300)), STILL_S)
        state.least_speed = (abs(position - state.anchor) - 0.5 * state.noise_band) / (
            time_s - state.anchored_s
        )
        state.heading, state.anchor, state.anchored_s = position - state.anchor, position, time_s


@kernel
def _must_cut(state: Record, signals: Record, gained: float) -> bool:
    moved = state.direction * (state.position - state.start)
    passed = signals.limit_switch != state.switch or (state.until_index and signals.index)
    if passed and signals.fresh and math.isnan(state.found_at):
        # It happened at some time during the last tick.
        state.found_at = state.position - 0.5 * state.period_s * state.direction * state.speed
    # The filter is behind, and the next chance to cut is a tick away.
    speed = abs(state.speed) + max(gained, 0.0)
    speed = max(speed if abs(moved) > 2.0 * state.noise_band else 0.0, state.least_speed)
    coast = expected_coast(speed, state.coast_speed, state.coast_distance)
    # Short of room, the glide goes first. Behind a brake, each move that is cut lets a load drop a little.
    if abs(moved) + COAST_MARGIN * (coast + speed * state.glide_s) >= state.room:
        state.glide_s = 0.0
    coast += speed * state.glide_s
    state.stalled = signals.time_s - state.anchored_s > state.stall_s
    return bool(
        abs(moved) + coast >= state.distance
        or abs(moved) + COAST_MARGIN * coast >= state.room
        or moved <= -state.retreat
        or speed >= state.stop_speed
        or state.stalled
        or signals.limit_switch == state.direction
        or state.direction * (state.position - state.found_at) > state.overrun
    )


@kernel
def _hold_speed(loop: Record, state: Record, time_s: float) -> float:
    """It follows a speed and not a position, so sticking winds little up, and a rough model will do."""
    change = min(loop.cruise - loop.wanted, loop.acceleration * state.period_s)
    loop.wanted += change
    error = loop.wanted - state.speed
    feedback = loop.bandwidth * loop.inertia * error
    if change == 0.0:
        loop.integral += (0.3 * feedback + loop.drag * error) * loop.bandwidth * state.period_s
        loop.integral = clip(loop.integral, -0.5 * state.ceiling, 0.5 * state.ceiling)
    if time_s >= loop.flip_s:
        loop.flips += 1
        loop.flip_s = time_s + loop.dither_s * (loop.flips**2 * _GOLDEN % 1.0)
    force = loop.running + loop.spring * clip(state.position, loop.known_low, loop.known_high)
    force += loop.gravity * math.sin(loop.gravity_rate * state.position + loop.gravity_phase_rad)
    force += loop.drag * loop.wanted
    force += loop.inertia * change / state.period_s + feedback + loop.integral
    if state.speed < 0.3 * loop.cruise:
        # However wrong the model is, the axis is never driven backward.
        waited = (time_s - state.anchored_s) / state.stall_s
        force = max(force + loop.peak, TRICKLE) + loop.boost * (0.5 + 0.5 * waited)
    else:
        force += loop.dither if loop.flips % 2 else -loop.dither
    return float(force + math.copysign(loop.dead_zone, force))


@kernel
def _coast_command(state: Record, time_s: float) -> float:
    if not state.undo_below < state.position < state.undo_above:
        state.undone_s = state.undone_s or time_s + state.cut_s - 0.5 * state.period_s
        return float(-0.9 * state.level if time_s < state.undone_s else 0.0)
    moved = state.direction * (state.position - state.start)
    return brake(state.braking, moved, time_s, state.period_s, state.noise_band)


@kernel
def move_step(state: Record, signals: Record) -> None:
    time_s, speed_before = signals.time_s, abs(state.speed)
    _watch(state, signals)
    if time_s < state.cut_s:
        late = time_s >= state.stop_s - 0.5 * state.period_s
        if not (_must_cut(state, signals, abs(state.speed) - speed_before) or (late and not state.silence_s)):
            if state.loop.cruise:
                command = _hold_speed(state.loop, state, time_s)
            elif time_s < state.wait_s:
                command = state.bias
            else:
                command = state.level + state.rate * (time_s - state.wait_s)
            command = clip(command, -state.ceiling, state.ceiling)
            moved = state.direction * (state.position - state.start)
            note_push(state.braking, command, moved, time_s, state.period_s)
            signals.command[0] = state.polarity * state.direction * command
            signals.silence_s = state.silence_s if late else 0.0
            return
        state.cut_s, state.cut_speed = time_s, state.speed
    coasting_s = time_s - state.cut_s
    if not 0.4 * state.cut_speed < state.speed < 1.2 * state.cut_speed:
        state.glide_s = 0.0
    command = state.polarity * state.direction * _coast_command(state, time_s)
    signals.command[0] = command if command else TRICKLE if coasting_s < state.glide_s else 0.0
    still_s = time_s - max(state.anchored_s, state.cut_s)
    state.rests = still_s >= max(state.rest_s, state.least_rest_s, 4.0 * state.period_s)
    state.rests = state.rests and not command
    signals.done = state.rests or coasting_s - still_s > MAX_COAST_S


def smoothing_s(noise_band: float, speed: float, period_s: float) -> float:
    """Enough for noise and the steps of the count to stay near a twentieth of `speed`."""
    return max(0.7 * noise_band / speed - 0.25 * period_s, 0.0)


class Move(Law):
    """`plan` sets fields of `MOVE`. With no `stop_s`, it only waits for rest.

    The motor brakes a coast only in a move that is given the room `behind` it. An axis with a brake of its
    own is best stopped by zero command, since any other opens the brake.
    """

    step = staticmethod(move_step)

    def __init__(
        self,
        setup: LawSetup,
        loop: dict[str, float] | None = None,
        behind: float | None = None,
        **plan: float,
    ) -> None:
        super().__init__(setup)
        self.state = allocate(MOVE)
        unlimited = ("coast_speed", "distance", "room", "retreat", "stop_speed", "stall_s", "cut_s")
        fill(self.state, undo_below=-math.inf, undo_above=math.inf)
        fill(self.state, **dict.fromkeys(unlimited, math.inf), found_at=math.nan)
        fill(self.state, period_s=setup.period_s, ceiling=setup.command_limit, **plan)
        ahead, behind = (math.inf, math.inf) if behind is None else (self.state["room"], behind)
        fill(self.state["braking"], ahead=ahead, behind=behind)
        fill(self.state["loop"], **loop or {})

    @property
    def move(self) -> Record:
        return self.state
