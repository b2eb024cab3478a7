"""The moves that the model is fitted to, planned from a rough model and from the coasts seen so far."""

import math

from stiction.controller.commission.experiments.trials import Trial, Trials

SPEED_SHARE = 0.45
COAST_SHARE = 0.15  # Of the span, from the top speed.
STROKE_S = 1.2
MAX_DITHER = 0.2
MAX_STALLS = 5  # In a row.
HARD_S = 0.1
LEAST_HARD_TICKS = 6  # In which a hard push should reach the speed at which it is cut.
TAKE_UP_S = 0.2  # For the motor to take a load over from a brake.
RISE_S = 0.6  # Of a creep's command, from zero to breakaway.
LONGEST_RISE_S = 5.0
CREEP_S = 12.0
LEAST_CREEP_FRICTION = 0.005  # With less, breakaway is lost in the steps of the command.


def _safe_speed(trials: Trials) -> float:
    """One from which the axis soon coasts to rest."""
    low, high = trials.span
    coastable = (trials.coastable_speed(way, COAST_SHARE * (high - low)) for way in (1, -1))
    return min(SPEED_SHARE * trials.limits.speed, *coastable)


def top_speed(trials: Trials) -> float:
    """A safe one that the motor soon reaches."""
    acceleration = 0.5 * trials.spare * trials.model.gain
    spin_up_s = max(0.5, math.sqrt(30 * trials.noise_band / acceleration))
    return min(_safe_speed(trials), acceleration / max(trials.model.viscous, 1 / spin_up_s))


def _inward(trials: Trials, direction: int, needed: float) -> int:
    """`direction`, unless less than `needed` is left of the span that way."""
    return direction if trials.ahead(direction) > min(needed, trials.ahead(-direction)) else -direction


def _slipped_out(trials: Trials, trial: Trial, direction: int) -> bool:
    """Whether it went the wrong way, and out of the span. More such moves would add up to a breach."""
    return trial.retreated and trials.ahead(-direction) < 0


def sweep(trials: Trials, shares: tuple[float, ...], duration_s: float = 0.0) -> list[Trial]:
    """Strokes to and fro at these shares of the top speed, in turn, until `duration_s` has passed too."""
    strokes: list[Trial] = []
    until_s, stalls, width = trials.used_s + duration_s, 0, trials.span[1] - trials.span[0]
    direction, in_a_row = _inward(trials, 1, width), 0
    while len(strokes) < len(shares) or (trials.used_s < until_s and len(strokes) < 6 * len(shares)):
        top = top_speed(trials)
        # A speed loop cannot hold a speed that takes long to show.
        # After a stall, the next speed is tried: a faster stroke may get through a bridge's dead zone.
        speed = max(
            shares[(len(strokes) + stalls) % len(shares)] * top, min(0.6 * top, 8 * trials.noise_band)
        )
        stop_s = max(STROKE_S, 25 * trials.noise_band / top, 5 * speed / (trials.spare * trials.model.gain))
        stroke = trials.roll(
            direction, speed, _dither(trials, speed, top), distance=trials.ahead(direction), stop_s=stop_s
        )
        if _slipped_out(trials, stroke, direction):
            raise trials.wrong_way()
        # With a dead encoder, strokes that alternate only rock the shaft.
        failed = stroke.state["stalled"] or stroke.moved.max() < 3 * trials.noise_band
        stalls, in_a_row = stalls + 1 if failed else 0, in_a_row + 1
        # Until a stroke has worked, the model may be what is wrong.
        if stalls >= MAX_STALLS * (1 if strokes else 3):
            raise trials.stuck()
        if stroke.moved.max() > 3 * trials.noise_band:
            strokes.append(stroke)
        onward = -direction if failed or in_a_row >= len(shares) // 2 else direction
        onward = _inward(trials, onward, (0.1 if failed else 0.35) * width)
        direction, in_a_row = onward, in_a_row * (onward == direction)
    return strokes


def _dither(trials: Trials, speed: float, top: float) -> dict[str, float]:
    """Steps on the command that change the speed by a third, and last long enough to show."""
    model, band, period_s = trials.model, trials.noise_band, max(trials.period_s, 0.01)
    # Steps larger than the friction would rattle a gear, and only a coarse encoder needs them.
    enough = max(0.8 * model.friction, 0.02, 0.15 * band / (model.gain * period_s**2))
    largest = min(enough, MAX_DITHER * trials.ceiling, 0.4 * trials.spare)
    strength = model.gain * largest
    hold_s = min(0.25 * top / strength, max(10 * period_s, math.sqrt(8 * band / strength)))
    hold_s = max(hold_s, 3 * period_s, 2 * band / top)
    response_s = hold_s / (1 + 0.5 * model.viscous * hold_s)
    return {"dither": min(largest, 0.35 * speed / (model.gain * response_s)), "dither_s": hold_s}


def push_hard(trials: Trials) -> list[Trial]:
    """Short pushes at up to full command. A bridge that coasts between pulses is far stronger there."""
    pushes = []
    for way in (first := _inward(trials, 1, math.inf), first, -first):
        model, speed = trials.model, _safe_speed(trials)
        surplus = speed * model.inertia / (LEAST_HARD_TICKS * trials.period_s)
        level = min(model.running_command(way, trials.place) + surplus, trials.ceiling)
        if level > 0 and trials.ahead(way) > 0:
            plan = {"distance": trials.ahead(way), "stop_speed": speed, "stop_s": HARD_S}
            pushes.append(trials.move(way, None, level=level, **plan))
    return pushes


def creep(trials: Trials) -> list[Trial]:
    """Raise the command slowly from rest until the axis slides, both ways and at several places."""
    model, band, (low, high) = trials.model, trials.noise_band, trials.span
    if model.friction < LEAST_CREEP_FRICTION:
        return []
    distance, speed = max(0.1 * min(high - low, 1.6 * top_speed(trials)), 6 * band), 0.5 * top_speed(trials)
    # It must last until the axis has gone a few noise bands, on the surplus over friction alone.
    to_show_s = math.sqrt(12 * band * model.inertia / model.friction), 12 * band * model.drag / model.friction
    rise_s = min(max(RISE_S, *to_show_s), LONGEST_RISE_S)
    until_s, onward = trials.used_s + CREEP_S, _inward(trials, 1, high - low)
    creeps: list[Trial] = []
    while len(creeps) < 4 or (trials.used_s < until_s and len(creeps) < 12):
        onward = _inward(trials, onward, 3 * distance)
        # Two steps on and one back, so that some start after a reversal and some do not.
        way = _inward(trials, -onward, 2 * distance) if len(creeps) % 3 == 2 else onward
        running = model.running_command(way, trials.place) - model.dead_zone
        # Behind a brake the motor first takes up the load, and so starts from a contact under no strain.
        bias = (running - model.friction) * trials.limits.brake
        needed = max(running + 0.4 * model.friction - bias, 0.3 * model.friction)
        bias += math.copysign(model.dead_zone, bias or 1.0)
        wait_s = TAKE_UP_S * trials.limits.brake
        plan = {"distance": distance, "stop_speed": speed, "stop_s": 3 * rise_s}
        creeps.append(
            trials.move(way, None, bias=bias, level=bias, wait_s=wait_s, rate=needed / rise_s, **plan)
        )
        if _slipped_out(trials, creeps[-1], way):
            break
    return creeps
