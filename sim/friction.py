"""Friction laws. Each moves a mass through one step, implicitly, so that no stiffness upsets it."""

import enum
import math

from stiction.kernel import clip, kernel
from stiction.records import Record, fill, layout
from stiction.sim.motor_settings import Friction, both_ways

# Maxwell-slip elements carry equal shares of the friction, and slip after travels in these ratios.
SLIP_TRAVELS = (1.0, 2.0, 4.0, 8.0)
ELEMENTS = len(SLIP_TRAVELS)


class Contact(enum.IntEnum):
    RIGID = 0  # Coulomb, Stribeck and Karnopp.
    BRISTLES = 1  # Dahl and LuGre.
    SLIDERS = 2  # Maxwell-slip.


LEVELS = layout(coulomb=float, breakaway=float, loaded=float)  # `loaded` comes of the torque carried.
ELEMENT = layout(stiffness=float, force=float)

# A mass, and the friction that acts on it.
BODY = layout(
    inertia=float,
    position=float,
    speed=float,
    acceleration=float,
    contact=int,
    forward=LEVELS,
    backward=LEVELS,
    scale=float,  # Of the levels: ripple, warm-up and scheduled changes.
    per_stribeck_speed=float,
    stick_speed=float,
    stiffness=float,
    damping_s=float,  # Pre-sliding damping over stiffness.
    bristle_force=float,
    elements=(ELEMENT, ELEMENTS),
)


def load_body(body: Record, inertia: float, friction: Friction) -> None:
    """Fill the record `body`."""
    fill(body, inertia=inertia, scale=1.0, per_stribeck_speed=1 / (friction.stribeck_speed or math.inf))
    body["forward"], body["backward"] = zip(
        both_ways(friction.coulomb), friction.breakaway_levels, (0.0, 0.0), strict=True
    )
    if friction.law == "karnopp":
        body["stick_speed"] = friction.stick_speed or 0.1 * (friction.stribeck_speed or 0.0)
    if stiffness := friction.stiffness:
        usual = 0.0 if friction.law == "dahl" else 1.4 * math.sqrt(stiffness * inertia)
        damping = usual if friction.damping is None else friction.damping
        contact = Contact.SLIDERS if friction.law == "maxwell-slip" else Contact.BRISTLES
        fill(body, contact=contact, stiffness=stiffness, damping_s=damping / stiffness)
        softest = stiffness / sum(1 / travel for travel in SLIP_TRAVELS)
        body["elements"]["stiffness"] = [softest / travel for travel in SLIP_TRAVELS]


@kernel
def sliding_level(body: Record, direction: float, speed: float) -> float:
    """The Stribeck curve: the size of the friction in steady sliding."""
    levels = body.forward if direction > 0 else body.backward
    ratio = speed * body.per_stribeck_speed
    level: float = levels.coulomb
    if abs(ratio) < 5.0 and levels.breakaway != level:
        level += (levels.breakaway - level) * math.exp(-ratio * ratio)
    return float((level + levels.loaded) * body.scale)


@kernel
def move(body: Record, torque: float, viscous: float, step_s: float) -> None:
    """One step of `inertia*a = torque - viscous*v - friction`."""
    speed = body.speed
    if body.contact == Contact.RIGID:
        _move_rigid(body, torque, viscous, step_s)
    else:
        _move_elastic(body, torque, viscous, step_s)
    body.acceleration = (body.speed - speed) / step_s


@kernel
def _move_rigid(body: Record, torque: float, viscous: float, step_s: float) -> None:
    """Slide until the speed reaches zero, then stick or set off again for the rest of the step."""
    speed = body.speed
    if abs(speed) <= body.stick_speed and abs(torque) <= sliding_level(body, torque, 0.0):
        body.speed = 0.0
        return
    for _ in range(2):
        direction = math.copysign(1.0, speed if speed != 0.0 else torque)
        midway = speed + 0.5 * step_s * body.acceleration if abs(speed) > body.stick_speed else 0.0
        net = torque - direction * sliding_level(body, direction, midway) - viscous * speed
        acceleration = net / (body.inertia + _theta(viscous * step_s / body.inertia) * viscous * step_s)
        if direction * (speed + acceleration * step_s) > 0.0:
            body.position += (speed + 0.5 * acceleration * step_s) * step_s
            body.speed = speed + acceleration * step_s
            return
        if speed != 0.0:
            sliding_s = -speed / acceleration
            body.position += 0.5 * speed * sliding_s
            step_s -= sliding_s
        speed = body.speed = 0.0


@kernel
def _theta(stiffness: float) -> float:
    """The theta method's weight: midway through a step for accuracy, but late for a term that would ring."""
    return 0.5 if stiffness < 0.5 else 1.0 - 0.25 / stiffness


@kernel
def _move_elastic(body: Record, torque: float, viscous: float, step_s: float) -> None:
    """Solve `drag*v + friction(v) = push` for the step's mean speed `v`."""
    midway = body.speed + 0.5 * step_s * body.acceleration
    level = sliding_level(body, midway, midway)
    slips = abs(midway) * step_s * body.stiffness / level  # Pre-sliding travels in this step.
    ringing = body.stiffness * step_s * (step_s + body.damping_s) / body.inertia
    theta = _theta(viscous * step_s / body.inertia + (ringing if slips < 1.0 else 0.0))
    momentum = body.inertia / (theta * step_s)
    drag, push = momentum + viscous, torque + momentum * body.speed
    if body.contact == Contact.SLIDERS:
        mean_speed = _solve_sliders(body, drag, push, midway, theta, step_s)
    else:
        direction = math.copysign(1.0, push - body.bristle_force)
        if (direction > 0) != (midway > 0):
            level = sliding_level(body, direction, midway)
        mean_speed = _solve_bristles(
            body, drag, push, direction, level, _theta(0.5 * slips + ringing), step_s
        )
    body.position += mean_speed * step_s
    body.speed += (mean_speed - body.speed) / theta


@kernel
def _solve_bristles(
    body: Record, drag: float, push: float, direction: float, level: float, theta: float, step_s: float
) -> float:
    """LuGre: `df/dq = stiffness*(1 - sign(v)*f/level)`, and friction is `f + damping_s*df/dt`.

    Over one step `f` changes by `rise*v / (1 + fade*v)`, which makes the balance a quadratic in `v`.
    """
    force = direction * body.bristle_force
    reach = body.stiffness * step_s / level
    rise, fade = reach * (level - force), theta * reach
    surplus = direction * push - force
    linear = drag + (theta + body.damping_s / step_s) * rise - surplus * fade
    root = math.sqrt(linear * linear + 4.0 * drag * fade * surplus)
    speed: float = 2.0 * surplus / (linear + root) if linear > 0.0 else (root - linear) / (2.0 * drag * fade)
    body.bristle_force += direction * rise * speed / (1.0 + fade * speed)
    return direction * speed


@kernel
def _solve_sliders(
    body: Record, drag: float, push: float, midway: float, theta: float, step_s: float
) -> float:
    """Maxwell-slip: springs in parallel, each slipping at its share of the Stribeck curve.

    The balance is piecewise linear and concave in the speed, so Newton's method walks out from
    zero and ends exactly, after at most one pass per element.
    """
    high = sliding_level(body, 1.0, midway) / ELEMENTS
    low = -sliding_level(body, -1.0, midway) / ELEMENTS
    for slot in range(ELEMENTS):
        element = body.elements[slot]
        element.force = clip(element.force, low, high)
        push -= element.force
    direction, limit = (1.0, high) if push > 0.0 else (-1.0, low)
    weight = theta + body.damping_s / step_s
    speed, slipping_before = 0.0, -1
    for _ in range(ELEMENTS + 1):
        slope, surplus, slipping = drag, abs(push), 0
        for slot in range(ELEMENTS):
            element = body.elements[slot]
            room = abs(limit - element.force)
            if element.stiffness * speed * step_s >= room:
                surplus -= weight * room
                slipping += 1
            else:
                slope += weight * element.stiffness * step_s
        if slipping == slipping_before:
            break
        speed, slipping_before = surplus / slope, slipping
    for slot in range(ELEMENTS):
        element = body.elements[slot]
        element.force = clip(element.force + direction * element.stiffness * speed * step_s, low, high)
    return direction * speed
