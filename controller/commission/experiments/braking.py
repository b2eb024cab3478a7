"""Stop a coast that would reach an end of the travel. It needs no model, which may be far off as yet.

The coast is timed over stretches, each a share of the room that is left. If the axis has hardly slowed from
one to the next, the motor takes back part of the impulse that it gave. Mean speeds over such stretches hold
for a noisy sensor, and for a rotor that stands in its gear's gap while the load runs on.
"""

import math

from stiction.kernel import kernel
from stiction.records import Record, layout

STRETCH = 0.2
# A coast that fits into half of the room slows more than this between the first two stretches.
SLOWED = 0.75
TAKEN_BACK = 0.9

# Distances, speeds and commands count along the move's direction, from its start.
BRAKING = layout(
    ahead=float,  # The room each way.
    behind=float,
    level=float,  # The largest command of the push, which the braking uses too.
    # The impulse that gave the axis its present direction, and the most speed that this was seen to add.
    impulse=float,
    added_speed=float,
    # The stretch that is being timed, and the mean speed over the one before.
    since=float,
    since_s=float,
    speed=float,
    # The impulse that has been given against that direction, and what the present pulse has yet to give.
    given=float,
    owed=float,
    used=bool,
)


@kernel
def note_push(braking: Record, command: float, moved: float, time_s: float, period_s: float) -> None:
    braking.level = max(braking.level, abs(command))
    braking.impulse += max(command, 0.0) * period_s
    braking.given += max(-command, 0.0) * period_s
    braking.since, braking.since_s = moved, time_s


@kernel
def _time_stretch(braking: Record, moved: float, time_s: float, noise_band: float) -> None:
    """At the end of a stretch, decide on a pulse."""
    went = moved - braking.since
    left = braking.ahead - braking.since if went > 0.0 else braking.behind + braking.since
    if abs(went) < max(STRETCH * left, 1.5 * noise_band):
        return
    before, speed = braking.speed, went / (time_s - braking.since_s)
    if (before < 0.0) != (speed < 0.0):
        braking.impulse, braking.added_speed = braking.given, abs(speed - before)
    braking.added_speed = max(braking.added_speed, abs(speed))
    if before and braking.impulse and abs(speed) > SLOWED * abs(before):
        braking.owed = TAKEN_BACK * braking.impulse * abs(speed) / braking.added_speed
        braking.given, braking.used = 0.0, True
    braking.since, braking.since_s, braking.speed = moved, time_s, speed


@kernel
def brake(braking: Record, moved: float, time_s: float, period_s: float, noise_band: float) -> float:
    """The command for this tick of the coast."""
    if not braking.owed:
        _time_stretch(braking, moved, time_s, noise_band)
    way = math.copysign(1.0, braking.speed)
    # Friction took part of the impulse, so the axis may turn back before all of it is returned.
    if way * (moved - braking.since) < -noise_band:
        braking.owed = 0.0
    if not braking.owed:
        return 0.0
    impulse = min(braking.owed, braking.level * period_s)
    braking.owed, braking.given = braking.owed - impulse, braking.given + impulse
    braking.since, braking.since_s = way * max(way * moved, way * braking.since), time_s
    return float(-way * impulse / period_s)
