"""How far the axis can go before it is at rest, on the worst rig that the promises cover."""

import itertools
import math

from stiction.controller.model.tuning import MotorModel
from stiction.kernel import clip, kernel
from stiction.records import Record, fill, layout

# What the promises cover, as multiples of what `tune` measured.
LEAST_GAIN = 0.7
MOST_GAIN = 1.3
LEAST_FRICTION = 0.75
LONGEST_COAST = 1.5
# A brake that the rig file declares must grip within this time of zero command, with this share of the
# motor's full torque to spare.
BRAKE_S = 0.05
LEAST_BRAKE = 0.1

BISECTIONS = 11
# The travel is looked at in so many stretches.
STRETCHES = 64

# One end of the travel, and the axis as it behaves while it moves that way. A *push* is a command, and
# a *response* is the push that the measured motion would take without friction. Both count toward this end.
END = layout(
    sign=float,
    limit=float,  # Infinite on an endless axis.
    gain=float,
    viscous=float,
    dead_zone=float,
    friction=float,  # While it slides, without the dead zone.
    floating=float,  # The part of it that may be dead zone too, and then does not brake.
    breakaway=float,  # With the dead zone, and without the load.
    presliding=float,
    fall=float,  # How far friction can fall at once, as it does at breakaway or over the crest of a cog.
    load=float,  # Against the motion, at position zero,
    spring=float,  # what each unit of position adds to it,
    gravity=float,  # and the part that goes with `sin(gravity_rate*position + gravity_phase_rad)`.
    gravity_rate=float,
    gravity_phase_rad=float,
    friction_per_load=float,
    has_brake=bool,
    grip_s=float,  # For how long it runs on at zero command before a brake grips.
    idle_viscous=float,  # Less than `viscous` if the bridge opens at zero command.
    least_braking=float,  # The deceleration at zero command, without drag: at the least,
    braking=float,  # and on average from where the axis is to this end.
    brakings=(float, STRETCHES),  # That, for each stretch from this end back.
    stretch=float,
)


def places(first: float, last: float, model: MotorModel) -> list[float]:
    """Enough positions from `first` to `last` to meet every load. An endless axis is taken over one turn."""
    if math.isinf(last):
        first, last = 0.0, math.tau / model.gravity_rate if model.gravity else 0.0
    return [first + (last - first) * step / STRETCHES for step in range(STRETCHES + 1)]


def describe_end(end: Record, sign: int, limit: float, other: float, model: MotorModel, brake: bool) -> None:
    """Fill `end` for the direction `sign`. The travel goes from the limit `other` to `limit`."""
    coulomb, breakaway, load = model.coulomb(sign), model.breakaway(sign), sign * model.load
    # A driver's dead zone looks like friction under drive, but does not brake.
    friction = max(coulomb - model.dead_zone, 1e-5)
    fill(end, sign=sign, limit=limit, gain=model.gain, viscous=max(model.viscous, 1e-3))
    fill(end, dead_zone=max(coulomb - friction, 0.0), friction=friction, breakaway=max(breakaway, friction))
    fill(end, fall=breakaway - coulomb + 0.1 * friction + abs(model.cogging), presliding=model.presliding)
    fill(end, load=load, spring=sign * model.spring, idle_viscous=max(model.viscous - model.floating, 1e-3))
    fill(end, gravity=sign * model.gravity, gravity_rate=model.gravity_rate)
    fill(end, gravity_phase_rad=model.gravity_phase_rad, friction_per_load=model.friction_per_load)
    fill(end, has_brake=brake, floating=min(model.floating_friction, friction - 1e-5))
    friction -= float(end["floating"])
    loads = [model.opposing_load(sign, place) for place in places(limit, other, model)]
    loads = [load + LEAST_FRICTION * model.friction_per_load * abs(load) for load in loads]
    # A load that outweighs friction needs a brake or a rest position, so some braking is always counted.
    floor = max(friction, LEAST_BRAKE) if brake else 0.25 * friction

    def braking(load: float) -> float:
        return model.gain * max(
            min(friction + load, LONGEST_COAST * (LEAST_FRICTION * friction + load)), floor
        )

    least = min(loads[: STRETCHES // 2 + 1] if math.isfinite(limit) else loads)
    # An arm or a spring stops the axis by its work on the way, so its mean up to the end is what counts.
    means = [total / count for count, total in enumerate(itertools.accumulate(loads), 1)]
    means = list(itertools.accumulate(means, min))[1:] if math.isfinite(limit) else [least] * STRETCHES
    fill(end, brakings=[braking(mean) for mean in means], stretch=abs(limit - other) / STRETCHES)
    # The margins are worked out with the braking from the furthest that one may reach.
    fill(end, least_braking=braking(least), braking=braking(means[STRETCHES // 4]))
    end["grip_s"] = BRAKE_S if brake and friction + min(loads) < LEAST_BRAKE else 0.0


@kernel
def room(end: Record, position: float) -> float:
    """The distance left to this end."""
    return float(end.sign * (end.limit - position))


@kernel
def stand_at(end: Record, position: float) -> None:
    """Take the braking that holds from `position` on."""
    stretches = room(end, position) / end.stretch
    end.braking = end.brakings[int(max(stretches, 0.0)) if stretches < STRETCHES else STRETCHES - 1]


@kernel
def load_at(end: Record, position: float) -> float:
    """The load against motion toward this end."""
    gravity = end.gravity * math.sin(end.gravity_rate * position + end.gravity_phase_rad)
    return float(end.load + end.spring * position + gravity)


@kernel
def gear_friction(end: Record, position: float) -> float:
    """The friction that carrying the load adds."""
    return float(end.friction_per_load * abs(load_at(end, position)))


@kernel
def least_resistance(end: Record, position: float) -> float:
    """The load, with as much of its friction as is sure."""
    return float(load_at(end, position) + LEAST_FRICTION * gear_friction(end, position))


@kernel
def most_acceleration(end: Record, position: float, push: float) -> float:
    """Toward this end, before viscous drag. It counts on no stiction, which a jolt can undo."""
    drive = push - clip(push, -end.dead_zone - end.floating, end.dead_zone)
    drive *= MOST_GAIN if drive > 0.0 else LEAST_GAIN
    drive -= clip(drive, 0.0, LEAST_FRICTION * end.floating)
    sliding = LEAST_FRICTION * (end.friction - end.floating)
    return float(end.gain * (drive - least_resistance(end, position) - sliding))


@kernel
def absorbed(end: Record, position: float, push: float, response: float) -> float:
    """How much of `push` was seen to go into a load or friction that the tuning does not know."""
    shortfall = most_acceleration(end, position, push) / end.gain - response - end.fall
    return float(max(shortfall, 0.0) / MOST_GAIN)


@kernel
def coast(end: Record, speed: float) -> float:
    """The longest distance to rest at zero command, from `speed` toward this end."""
    speed, braking_speed = max(speed, 0.0), end.braking / end.idle_viscous
    tuned = (speed - braking_speed * math.log1p(speed / braking_speed)) / end.idle_viscous
    return float(LONGEST_COAST * (tuned + speed * end.grip_s))


@kernel
def slowed_retreat(end: Record, speed: float, elapsed_s: float) -> float:
    """While the axis moves away from the end, friction helps the drive. It can at most bring it to rest."""
    if speed >= 0.0:
        return speed
    return float(min(speed + 2.0 * end.gain * (end.breakaway - end.dead_zone) * elapsed_s, 0.0))


@kernel
def run_out(end: Record, speed: float, acceleration: float, held_s: float) -> float:
    """The distance to rest if the drive behind `acceleration` stays on for `held_s`, and is then cut."""
    settling_s = -math.expm1(-end.viscous * held_s) / end.viscous
    acceleration = max(acceleration, 0.0)
    speed = slowed_retreat(end, speed, held_s)
    driven = settling_s * speed + (held_s - settling_s) / end.viscous * acceleration
    return float(max(driven + coast(end, speed + settling_s * (acceleration - end.viscous * speed)), 0.0))


@kernel
def most_push(end: Record, position: float, speed: float, push: float, credit: float, held_s: float) -> float:
    """The most of `push` that can stay on for `held_s` and leave room to stop. `credit` of it is absorbed."""
    safe, trial = 0.0, push
    for _ in range(BISECTIONS):
        acceleration = most_acceleration(end, position, trial - credit)
        if run_out(end, speed, acceleration, held_s) <= room(end, position):
            safe = trial
        else:
            push = trial
        if safe == push:
            break
        trial = 0.5 * (safe + push)
    return safe
