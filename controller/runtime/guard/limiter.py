"""The travel limiter: each command leaves room to stop, whichever one thing has failed or is about to.

The host may fall silent, the supply may fail, the encoder may die, or some wires may be swapped. Limiting
is no fault, and inside the working range a healthy rig seldom meets it.
"""

from stiction.controller.runtime.guard.observer import OBSERVER, observe_motion, speed_toward, start_observer
from stiction.controller.runtime.guard.predictor import PREDICTION, predict, pulse_or_zero, set_out
from stiction.controller.runtime.guard.reversal import (
    LOAD,
    REVERSAL,
    SETTLING,
    watch_defiance,
    watch_load,
    watch_retreat,
)
from stiction.controller.runtime.guard.stopping import (
    END,
    MOST_GAIN,
    absorbed,
    load_at,
    most_push,
    stand_at,
)
from stiction.kernel import clip, kernel
from stiction.records import Record, layout

# What a stuck shaft has withstood is forgotten over this time of motion.
WITHSTOOD_S = 0.03

SIDE = layout(
    end=END,
    unpowered=END,  # The same, once the motor has lost its supply and with it the back-EMF's braking.
    # The count's last move may have been a flicker, or cut short by the encoder's death. So the prediction
    # that is trusted set out at the move before it.
    trusted=PREDICTION,
    latest=PREDICTION,
    reversal=REVERSAL,
    stopped_by=float,  # The push when the count last moved,
    pushed=bool,  # whether a push from outside was proven then,
    still_s=float,  # and the time since.
    freed=bool,  # A push since then could have broken the shaft away, and it may still be sliding.
    hardest=float,  # The hardest push that has not moved the count,
    withstood=float,  # and as much of it as has had time to show.
)

LIMITER = layout(
    low=SIDE,
    high=SIDE,
    observer=OBSERVER,
    load=LOAD,
    period_s=float,
    noise_band=float,
    held_s=float,  # For how long a command can act if the host falls silent,
    reaction_s=float,  # and if the wires are swapped.
    position=float,  # The last that was measured,
    age_s=float,  # and how long ago.
    strayed=bool,  # The count has left its place for one sample, and `latest` set out from there.
    urgent=bool,  # The error is large.
    withheld=bool,  # The last command was cut for fear of a dead encoder,
    cornered=bool,  # or of swapped wires.
    defied=bool,  # The count has been driven against the command, in either direction.
)


@kernel
def start_limiter(limiter: Record, position: float) -> None:
    """The axis is at rest at `position`."""
    load = limiter.load
    start_observer(limiter.observer)
    load.fastest = load.outrun = load.pushed_s = load.held_s = load.recent = 0.0
    limiter.strayed = limiter.withheld = limiter.cornered = limiter.defied = load.present = load.by_hand = (
        False
    )
    for side in (limiter.low, limiter.high):
        side.hardest = side.withstood = side.stopped_by = side.still_s = 0.0
        side.reversal.retreat = side.reversal.defied_s = side.reversal.obeyed_s = 0.0
        side.reversal.direction, side.pushed, side.freed = side.end.sign, False, False
        stand_at(side.end, position)
        stand_at(side.unpowered, position)
        # Arming again gives no new room to a count that has not moved since.
        if not abs(position - limiter.position) <= limiter.noise_band:
            for shaft in (side.trusted, side.latest):
                set_out(shaft, side.end, position, 0.0, 0.0)
    limiter.position = position


@kernel
def _note_withstood(limiter: Record, side: Record, push: float, moved: bool, dt: float) -> None:
    # One tick of a lesser push than this could have moved the shaft unseen.
    shown = push - 2.0 * limiter.noise_band / (side.end.gain * limiter.period_s**2)
    side.hardest = side.hardest * WITHSTOOD_S / (WITHSTOOD_S + dt) if moved else max(side.hardest, shown)
    side.withstood += (side.hardest - side.withstood) * dt / (dt + SETTLING * limiter.observer.response_s)


@kernel
def _slow_speed(limiter: Record, end: Record) -> float:
    """A speed that friction ends within a tick or two, or that noise could show."""
    sticking = end.breakaway - end.dead_zone
    return float(2.0 * (limiter.observer.speed_noise + end.gain * sticking * limiter.period_s))


@kernel
def _is_stuck(limiter: Record, side: Record, push: float) -> bool:
    """A shaft that was seen to slow down onto its set-point is stuck, until `push` rises."""
    end = side.end
    sticking = end.breakaway - end.dead_zone
    load = load_at(end, limiter.position)
    # A push within the dead zone holds no load back, though it opens a brake.
    drive = push - clip(push, -end.dead_zone, end.dead_zone)
    stopped_by = side.stopped_by - clip(side.stopped_by, -end.dead_zone, end.dead_zone)
    # A harder push than this under the count's last move was breaking the shaft away, and not holding it.
    holding = min(stopped_by, load + sticking + max(side.trusted.credit, side.latest.credit))
    slowed = side.trusted.start_speed <= _slow_speed(limiter, end)
    return bool(slowed and drive <= max(load, holding) + 0.15 * end.friction)


@kernel
def _set_out_anew(limiter: Record, side: Record) -> None:
    end, observer, load = side.end, limiter.observer, limiter.load
    steady = load.present or abs(observer.count.speed) <= _slow_speed(limiter, end)
    credit = max(end.sign * load.credit, 0.0) if steady else 0.0
    set_out(side.latest, end, limiter.position, speed_toward(observer, end.sign, 1.0), credit)
    side.pushed, side.latest.by_hand = load.pushed_s > 0.0, load.by_hand


@kernel
def _credit_load(limiter: Record, side: Record, moved: bool) -> None:
    """The observer shows a push in full only once the shaft has stopped.

    Any other load that shows after the count has stopped, or in a flicker after a long stillness, may be no
    more than a dead encoder.
    """
    load = limiter.load
    if load.present and (moved or side.pushed) and side.still_s <= SETTLING * limiter.observer.response_s:
        held = min(side.end.sign * load.credit, side.stopped_by)
        side.trusted.credit = max(side.trusted.credit, held)
        side.latest.credit = max(side.latest.credit, held)


@kernel
def _follow_shaft(limiter: Record, side: Record, push: float, moved: bool, rests: bool, dt: float) -> None:
    _note_withstood(limiter, side, push, moved, dt)
    side.stopped_by = push if moved else side.stopped_by
    stuck = not side.freed and _is_stuck(limiter, side, push)
    for shaft in (side.trusted, side.latest):
        predict(shaft, side.end, 0.0 if rests and stuck else push, dt)
    side.freed = not (stuck or moved) and side.trusted.speed > 0.0
    if moved:
        side.trusted = side.latest
        _set_out_anew(limiter, side)
    _credit_load(limiter, side, moved)
    side.still_s = 0.0 if moved else side.still_s + dt


@kernel
def most_suspect(limiter: Record) -> Record:
    low, high = limiter.low.reversal, limiter.high.reversal
    return high if high.defied_s > low.defied_s else low


@kernel
def follow_axis(
    limiter: Record, tracker: Record, command: float, step: float, moved: bool, rests: bool, elapsed_s: float
) -> None:
    """Take in a tick in which `command` stood, and the count made `step` beyond its noise."""
    observer, position, fresh = limiter.observer, tracker.measured[0], tracker.age_s == 0.0
    observe_motion(observer, command, position - limiter.position, elapsed_s, fresh * tracker.apart_s)
    limiter.position, limiter.age_s = position, tracker.age_s
    end = limiter.high.end if observer.command > 0.0 else limiter.low.end
    # Under suspicion only a further retreat shows a push. A soft contact that rings would add up to one.
    reversal = most_suspect(limiter)
    further = reversal.retreat - reversal.direction * step - reversal.deepest
    distance = further if reversal.defied_s else abs(step)
    watch_load(limiter.load, observer, end, position, distance, fresh, elapsed_s)
    for side in (limiter.low, limiter.high):
        stand_at(side.end, position)
        stand_at(side.unpowered, position)
        _follow_shaft(limiter, side, side.end.sign * command, moved, rests, elapsed_s)


@kernel
def follow_stray(limiter: Record, strayed: bool, moved: bool) -> None:
    """A count that has only just `strayed` is trusted once it has `moved`, and forgotten if it comes back."""
    for side in (limiter.low, limiter.high):
        if strayed and not limiter.strayed:
            _set_out_anew(limiter, side)
        elif limiter.strayed and not (strayed or moved):
            side.latest = side.trusted
    limiter.strayed = strayed


@kernel
def wires_are_swapped(
    limiter: Record, step: float, error: float, reference_speed: float, large: float, elapsed_s: float
) -> bool:
    """Whether the count has run for long against a `large` command, or against any close to an end."""
    observer = limiter.observer
    for side in (limiter.low, limiter.high):
        reversal, sign = side.reversal, side.end.sign
        watch_retreat(reversal, limiter.load, observer, step, error, limiter.cornered, elapsed_s)
        load = load_at(side.end, limiter.position) + max(sign * limiter.load.recent, 0.0)
        watch_defiance(reversal, observer, sign * observer.command - load, large, limiter.cornered, elapsed_s)
        # The observer is slow to follow a count that turns round at speed, but the reference had that speed.
        reversal.speed = max(speed_toward(observer, -sign, -1.0), MOST_GAIN * sign * observer.pending_speed)
        reversal.speed += max(sign * reference_speed, 0.0)
    limiter.defied = limiter.low.reversal.defied or limiter.high.reversal.defied
    return bool(most_suspect(limiter).defied_s > limiter.reaction_s + SETTLING * observer.response_s)


@kernel
def _if_host_falls_silent(limiter: Record, side: Record, push: float) -> float:
    """The most of `push` that may stand until the device's watchdog ends it, or the supply fails."""
    observer, end, position = limiter.observer, side.end, limiter.position
    response = end.sign * observer.response + observer.response_noise
    given = max(end.sign * observer.command, side.withstood)
    # A rotor that rebounds in its backlash looks like a load for a tick, so only a lasting one absorbs more.
    credit = absorbed(end, position, given, response)
    credit = credit if limiter.load.present else clip(given, 0.0, credit)
    speed = speed_toward(observer, end.sign, 1.0)
    # A silent host just as a hand pushes would be a second failure.
    held_s = limiter.reaction_s if limiter.load.pushed_s else limiter.held_s
    push = most_push(end, position, speed, push, credit, held_s + limiter.age_s)
    # A jam may let go, and a lost supply come back. A hand is left to the law, since it must be held back.
    if credit and not limiter.load.by_hand:
        push = most_push(end, position, speed, push, 0.0, limiter.reaction_s + limiter.period_s)
    return most_push(side.unpowered, position, speed, push, credit, limiter.reaction_s)


@kernel
def _if_wires_are_swapped(limiter: Record, ahead: Record, behind: Record, push: float) -> float:
    """The most of `push` that is safe if the motor turns the wrong way, or the count does."""
    load, reversal, held_s = limiter.load, ahead.reversal, limiter.reaction_s + limiter.age_s
    sign, credit = ahead.end.sign, max(ahead.end.sign * load.recent, 0.0)
    # A cut would let go of a hand that outweighs friction, and so could only do harm.
    if load.pushed_s or (load.by_hand and credit > behind.end.breakaway):
        return push
    # A jam or a hand that lets go flings the axis, and only a command can stop it in time.
    if -sign * load.recent > behind.end.breakaway and not reversal.defied:
        return push
    # Commands that are only cut down would lead the axis to the very end, so a suspect retreat counts twice.
    kept = reversal.retreat if reversal.defied_s else 0.0
    speed = speed_toward(limiter.observer, -sign, -1.0)
    # Wires that swap under a command turn the acceleration round, and leave a slow observer behind.
    behind_by = -sign * limiter.observer.count.residual - (0.0 if reversal.defied else limiter.noise_band)
    missed = max(behind_by, 0.0) * limiter.observer.alpha / limiter.period_s
    push = most_push(behind.end, limiter.position - sign * kept, speed + missed, push, credit, held_s)
    if reversal.defied:
        # The shaft has then gone as far one way as the count the other. The retreat is seen a little late.
        mirrored = limiter.position + sign * (2.2 * reversal.retreat + kept + 2.0 * limiter.noise_band)
        push = most_push(ahead.end, mirrored, reversal.speed + missed, push, credit, held_s)
    return push


@kernel
def _if_encoder_is_dead(limiter: Record, command: float, wanted: float) -> float:
    """A load can pull the shaft toward either end. The command that ends a pulse may be lost."""
    for side in (limiter.low, limiter.high):
        # An encoder that dies just as a hand moves the axis would be a second failure.
        if command and not (limiter.load.pushed_s and not side.still_s):
            sign, held_s = side.end.sign, 2.0 * limiter.period_s
            command = sign * pulse_or_zero(
                side.trusted, side.end, sign * command, sign * wanted, limiter.urgent, held_s
            )
    return command


@kernel
def limit_command(limiter: Record, wanted: float) -> float:
    """The most of `wanted` that keeps the axis inside its travel."""
    ahead, behind = (limiter.high, limiter.low) if wanted > 0.0 else (limiter.low, limiter.high)
    push = _if_host_falls_silent(limiter, ahead, abs(wanted))
    safe = _if_wires_are_swapped(limiter, ahead, behind, push)
    command = _if_encoder_is_dead(limiter, ahead.end.sign * safe, wanted)
    limiter.cornered, limiter.withheld = safe < push, abs(command) < safe
    return command
