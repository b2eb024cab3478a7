"""The worst-case predictor: where the shaft could be if the encoder has died.

A count that stands still under a command may be stiction or a dead encoder, and no threshold tells them
apart. So a predicted shaft obeys every command since the count last moved, and commands that would take
it too near an end are withheld. A harder command may use more of the room, and frees a shaft that is stuck.
"""

import math

from stiction.controller.runtime.guard.stopping import (
    BRAKE_S,
    LONGEST_COAST,
    MOST_GAIN,
    coast,
    gear_friction,
    least_resistance,
    load_at,
    most_acceleration,
    room,
    run_out,
    slowed_retreat,
)
from stiction.kernel import clip, kernel
from stiction.records import Record, layout

# The gentlest commands must leave this share of the spare room for harder ones, and hard ones this share.
KEPT_SHARES = 0.55, 0.2
# A command of this many times breakaway may use all of it but this share, which covers the tuning's errors.
HARDEST, LAST_SHARE = 2.2, 0.05
# The next pulse waits until the law tries this much harder. A train of short ones would shake friction loose.
HARDER = 0.3
# What absorbs a push may be a tight spot, so its credit fades over this share of the spare room. A hand's
# goes along for longer.
TIGHT_SPOT, HAND = 0.05, 0.5

# A shaft that goes as far toward one end as it can.
PREDICTION = layout(
    # Where it set out:
    start=float,
    start_speed=float,
    credit=float,  # The push that was being absorbed there.
    by_hand=bool,  # That began as a push from outside.
    spare=float,  # The room, less the distance to coast to rest.
    # Now:
    position=float,
    speed=float,  # Toward the end. It is negative only until the speed at which it set out is used up.
    lightest=float,  # Where on its way the load was least. The real shaft may still be there.
    idle_s=float,  # At zero command.
    next_effort=float,  # The least with which the law is given another pulse.
)


@kernel
def set_out(shaft: Record, end: Record, position: float, speed: float, credit: float) -> None:
    """The encoder is alive, so the shaft is where it says."""
    shaft.start = shaft.position = shaft.lightest = position
    shaft.start_speed = shaft.speed = speed
    shaft.credit, shaft.idle_s, shaft.next_effort, shaft.by_hand = credit, 0.0, 0.0, False
    shaft.spare = max(room(end, position) - coast(end, speed), 0.0)


@kernel
def credit_left(shaft: Record) -> float:
    gone = abs(shaft.position - shaft.start)
    if not (gone and shaft.spare):
        return 0.0 if gone else float(shaft.credit)
    return float(shaft.credit * math.exp(-gone / ((HAND if shaft.by_hand else TIGHT_SPOT) * shaft.spare)))


@kernel
def _acceleration(shaft: Record, end: Record, push: float) -> float:
    return most_acceleration(end, shaft.lightest, push - clip(push, 0.0, credit_left(shaft)))


@kernel
def predict(shaft: Record, end: Record, push: float, elapsed_s: float) -> None:
    shaft.idle_s = 0.0 if push else shaft.idle_s + elapsed_s
    acceleration = _acceleration(shaft, end, push)
    if shaft.idle_s > BRAKE_S:
        acceleration = min(acceleration, -end.least_braking / LONGEST_COAST)
    viscous = end.viscous if push else end.idle_viscous
    before = slowed_retreat(end, shaft.speed, elapsed_s)
    before = max(before, 0.0) if end.has_brake and not push else before
    shaft.speed = max((before + acceleration * elapsed_s) / (1.0 + viscous * elapsed_s), min(before, 0.0))
    shaft.position += end.sign * 0.5 * (max(before, 0.0) + max(shaft.speed, 0.0)) * elapsed_s
    if least_resistance(end, shaft.position) < least_resistance(end, shaft.lightest):
        shaft.lightest = shaft.position


@kernel
def _fits(shaft: Record, end: Record, push: float, held_s: float, kept: float) -> bool:
    acceleration, falling = _acceleration(shaft, end, push), _acceleration(shaft, end, 0.0)
    if falling > 0.0:
        acceleration = (acceleration * held_s + falling * BRAKE_S) / (held_s + BRAKE_S)
        held_s += BRAKE_S
    return bool(
        run_out(end, shaft.speed, acceleration, held_s) + kept * shaft.spare <= room(end, shaft.position)
    )


@kernel
def pulse_or_zero(
    shaft: Record, end: Record, push: float, wanted: float, urgent: bool, held_s: float
) -> float:
    """`push`, or the hardest that is worth its room, or zero: a weak one uses room and frees nothing."""
    if _acceleration(shaft, end, push) <= (-end.braking / LONGEST_COAST if shaft.speed > 0.0 else 0.0):
        return push
    breakaway = end.breakaway + gear_friction(end, shaft.start)
    hard = HARDEST * breakaway + load_at(end, shaft.start) + credit_left(shaft)
    # A large error counts as a hard command, since a law with an observer does not wind up.
    effort = max(_acceleration(shaft, end, wanted) / _acceleration(shaft, end, hard), 0.0) + urgent
    if effort >= shaft.next_effort:
        most, least = KEPT_SHARES
        kept = LAST_SHARE if effort >= 1.0 else most + (least - most) * effort
        trial = push
        while not _fits(shaft, end, trial, held_s, kept):
            if not trial > hard > 0.0:
                shaft.next_effort = effort + HARDER * max(effort, 1.0)
                break
            trial = max(0.8 * trial, hard)
        else:
            return trial
    if end.has_brake:
        return 0.0
    # Zero would drop an arm, and would end a command that slows the axis.
    holding = max(load_at(end, shaft.lightest), 0.0) / MOST_GAIN if shaft.speed <= 0.0 else 0.0
    return float(min(push, credit_left(shaft) + holding))
