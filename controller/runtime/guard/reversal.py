"""The reversal monitor: whether the motor's or the encoder's wires may have been swapped.

Either makes the count retreat from its reference, ever faster as the command grows. So does a hand that
pushes the axis, but a hand moves it faster than the command could, or holds it still against the command.
"""

import math

from stiction.controller.runtime.guard.stopping import (
    LEAST_GAIN,
    MOST_GAIN,
    absorbed,
    load_at,
)
from stiction.kernel import clip, kernel
from stiction.records import Record, layout

# More than the promises cover, since a rotor speeds up by itself until it has crossed its backlash.
ROTOR_GAIN = 1.5
# And less, since `tune` may take some of a load for friction, which is then less one way than the other.
FRICTION_SHARE = 0.25
# In time constants of the observer: how long it takes to forget a change, how long a push counts,
SETTLING = 4.0
PUSHED_FOR = 12.0
# and how long a speed that the commands could have given counts, once the count shows less.
FORGETTING = 1.5
# One tick gives at most this share of what shows a push, so a wrong count that comes and goes is none.
JUMP_SHARE = 0.4

LOAD = layout(
    tolerance=float,  # How far the count may outrun the command before that proves an outside force.
    play=float,  # It may go so much further unpushed, across its backlash and its presliding range.
    fastest=float,  # The most speed that the commands could have given the shaft, either way.
    outrun=float,  # How much further than that the count has gone.
    pushed_s=float,  # Left of the time for which that counts.
    credit=float,  # The part of the command, with its sign, that moves nothing,
    held_s=float,  # and for how long that has been much of it.
    present=bool,  # A force that the tuning does not know is at work.
    recent=float,  # Its most credit of late, which still holds when a dip in the command lets it move.
    by_hand=bool,  # That began with a push, and has not faded since.
)

# The evidence against commands in one direction.
REVERSAL = layout(
    direction=float,
    retreat=float,  # How far the count has gone the other way,
    deepest=float,  # the most of that,
    lost=float,  # the largest error meanwhile,
    speed=float,  # and how fast the shaft goes in `direction`, if the count runs backwards.
    defied=bool,  # Something has driven the retreat against the command.
    defied_s=float,
    obeyed_s=float,  # For how long the command has driven the count its own way.
)


@kernel
def watch_load(
    load: Record, observer: Record, end: Record, position: float, distance: float, fresh: bool, dt: float
) -> None:
    """The count went `distance` either way. The observer's command points toward `end`."""
    push = ROTOR_GAIN * (abs(observer.smoothed) + abs(load_at(end, position)))
    fastest = max(load.fastest + end.gain * (push - FRICTION_SHARE * end.friction) * dt, 0.0)
    fastest /= 1.0 + end.idle_viscous * dt
    explained = (max(fastest, load.fastest) + ROTOR_GAIN * abs(observer.pending_speed)) * dt
    threshold = load.tolerance + load.play + 0.5 * fastest * dt  # A sample may be half a tick late.
    load.outrun += min(distance - explained, JUMP_SHARE * threshold)
    if fresh:
        load.outrun = max(load.outrun, 0.0)
    seen = max(abs(observer.count.speed) + observer.speed_noise, distance / dt)
    load.fastest = fastest - max(fastest - seen, 0.0) * dt / (dt + FORGETTING * observer.response_s)

    # This holds whatever the signs of the wiring, once the observer has forgotten a change of sign.
    command = abs(observer.command)
    response = abs(observer.response) * MOST_GAIN / LEAST_GAIN + observer.response_noise
    credit = absorbed(end, position, command, response)
    load.credit = end.sign * credit
    much = credit > 0.2 * command + (0.0 if load.present else 0.5 * end.breakaway)
    load.held_s = load.held_s + dt if much else 0.0

    load.pushed_s = max(load.pushed_s - dt, 0.0)
    if load.outrun > threshold:
        load.outrun, load.pushed_s = 0.0, PUSHED_FOR * observer.response_s
        load.fastest = max(load.fastest, abs(observer.count.speed))
    held = load.held_s > (0.0 if load.present else SETTLING * observer.response_s)
    load.present = load.pushed_s > 0.0 or held
    load.recent *= 1.0 - dt / (dt + PUSHED_FOR * observer.response_s)
    if load.pushed_s:  # The wires are then taken to be right.
        credit = absorbed(end, position, command, end.sign * observer.response + observer.response_noise)
    if load.present and credit > abs(load.recent):
        load.recent = end.sign * credit
    load.by_hand = load.pushed_s > 0.0 or (load.by_hand and abs(load.recent) > 0.5 * end.breakaway)


@kernel
def watch_retreat(
    reversal: Record,
    load: Record,
    observer: Record,
    step: float,
    error: float,
    cornered: bool,
    elapsed_s: float,
) -> None:
    """The count made `step`. Suspicion ends if the retreat is undone or was a push, or the axis obeys."""
    way = math.copysign(1.0, observer.command)
    keeps_going = way * observer.response > -0.3 * abs(observer.command)
    # An axis that springs back once its command is cut is not obeying, and is still far from its reference.
    follows = way * observer.arrived > 0.5 * abs(observer.command) and abs(error) < 0.5 * reversal.retreat
    obeys = follows and keeps_going and way * observer.count.speed > observer.speed_noise
    reversal.obeyed_s = reversal.obeyed_s + elapsed_s if obeys else 0.0
    suspect, direction = reversal.defied_s > 0.0, reversal.direction
    # The error says which way the law wants to go, and so does a command against which the count is driven.
    driven_back = -way * observer.response > observer.response_noise and way * observer.count.speed < 0.0
    wanted = suspect or direction * error > 0.0 or (way == direction and (driven_back or reversal.defied))
    explained = load.pushed_s > 0.0 or (load.present and not reversal.defied)
    explained |= reversal.obeyed_s > SETTLING * observer.response_s
    before = 0.0 if explained else reversal.retreat
    # A load can run an axis along with its reference, against a command that brakes. But swapped wires
    # lose the path, so a count that goes three times as far as its largest error is in order.
    reversal.lost = max(reversal.lost if reversal.defied else 0.0, abs(error))
    retreat = before - direction * step if wanted else 0.0
    if cornered and reversal.defied:  # Then it is the limiter that sets the pace, and not the law.
        reversal.lost = max(reversal.lost, 0.5 * retreat)
    reversal.retreat = clip(retreat, 0.0, 3.0 * reversal.lost)
    reversal.deepest = max(reversal.retreat, reversal.deepest if reversal.defied else 0.0)
    if not (before and 0.0 < retreat <= 3.0 * reversal.lost):
        reversal.defied, reversal.defied_s = False, 0.0


@kernel
def watch_defiance(
    reversal: Record, observer: Record, push: float, large: float, cornered: bool, elapsed_s: float
) -> None:
    """Count the time for which the retreat is driven against a `large` push, or brings an end near."""
    against = -reversal.direction * observer.response
    defies = reversal.retreat > 0.0 and push > 0.0 and against > observer.response_noise
    reversal.defied |= defies
    if defies and push >= large and against <= ROTOR_GAIN * push:
        reversal.defied_s += elapsed_s
    # Meanwhile the limiter holds the command down, and a push from outside has time to show.
    elif reversal.defied and cornered:
        reversal.defied_s += 0.2 * elapsed_s
