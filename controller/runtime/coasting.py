"""How far an axis goes once nobody can tell it to stop."""

import math

from stiction.controller.laws.tuning import MotorModel
from stiction.kernel import kernel
from stiction.records import Record, fill, layout

# One end of the travel, and the axis as it behaves while it moves that way.
END = layout(
    sign=float,
    limit=float,  # Infinite on an endless axis.
    gain=float,
    viscous=float,
    running=float,  # The command that just keeps it moving.
    breakaway=float,  # The command that just starts it.
    friction=float,  # The part of that which is not the load.
    braking=float,  # Its deceleration at zero command, the viscous part aside.
    # The device holds a command for so long if the host falls silent. In that time:
    held_s=float,
    speed_kept=float,  # the share of its speed that it keeps,
    reach_s=float,  # the distance per speed, which is also the speed gained per acceleration,
    reach_s2=float,  # and the distance per acceleration.
)


def describe_end(end: Record, sign: int, limit: float, model: MotorModel, held_s: float) -> None:
    """Fill `end` for the direction `sign`."""
    coulomb = model.coulomb_forward if sign > 0 else model.coulomb_backward
    breakaway = max(model.breakaway_forward if sign > 0 else model.breakaway_backward, coulomb)
    load = sign * model.load
    # A driver's dead zone looks like friction under drive, but does not brake. A load that
    # outweighs friction needs a brake or a rest position, so some braking is always counted.
    drag = max(coulomb - model.dead_zone, 0.25 * coulomb, 1e-4)
    viscous = max(model.viscous, 1e-3)
    reach_s = -math.expm1(-viscous * held_s) / viscous
    fill(end, sign=sign, limit=limit, gain=model.gain, viscous=viscous, held_s=held_s)
    fill(end, running=coulomb + load, breakaway=breakaway + load, friction=breakaway)
    fill(end, braking=model.gain * max(drag + load, 0.25 * drag))
    fill(end, speed_kept=math.exp(-viscous * held_s), reach_s=reach_s, reach_s2=(held_s - reach_s) / viscous)


@kernel
def room(end: Record, position: float) -> float:
    """The distance left to this end."""
    return float(end.sign * (end.limit - position))


@kernel
def coast(end: Record, speed: float) -> float:
    """The distance to rest at zero command, from `speed` toward this end."""
    if speed <= 0.0:
        return 0.0
    braking_speed = end.braking / end.viscous
    return float((speed - braking_speed * math.log1p(speed / braking_speed)) / end.viscous)


@kernel
def blind_run(end: Record, speed: float, acceleration: float, margin: float) -> float:
    """The distance to rest if the drive behind `acceleration` stays on until the watchdog ends it."""
    last_speed = end.speed_kept * speed + end.reach_s * acceleration
    return float(end.reach_s * speed + end.reach_s2 * acceleration + margin * coast(end, last_speed))
