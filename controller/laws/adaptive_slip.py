"""Two remedies for stick-slip, which no feed-forward from the reference alone can cure.

Where friction falls with speed, slow motion is unstable. So a small model of a mass with Stribeck
friction follows the axis, and runs on through the commands that are still on their way. The feed-forward
takes its Stribeck term at the speed that this foretells. Where the fall is so steep that the axis can
only stand or jump, the model also tries out commands near the usual one, and the best is sent.

Time is in ticks here, so a speed is a distance and so is an acceleration.
"""

import math

from stiction.controller.laws.adaptive_basis import Term, bell_curve
from stiction.controller.laws.adaptive_trail import HISTORY, acting
from stiction.controller.laws.interface import NOW
from stiction.controller.laws.preview import speed_at
from stiction.controller.laws.tuning import MotorModel
from stiction.kernel import clip, kernel
from stiction.records import Record, layout

SUBSTEPS = 5
LEAST_INERTIA = 0.3  # Of the tuned one. A blank start has learned none.
SPEED_GAIN = 1.28  # The model's speed moves by this much of its miss in the last tick's distance,
MOST_SPEED_GAIN = 5.03  # or by up to this if it foretold a jump that did not come.
TRUST_INTEGRAL = 0.284  # The share of the feedback's integral that counts as load.

# The shortfall of speed that is expected: these shares of the one foretold, and of the last tick's.
FORETOLD = 0.521
SHORTFALL = 0.422

# Commands are tried if the fall in friction adds this many Stribeck speeds in a tick,
STEEP = 0.703
# and the axis or the reference is slower than so many of those, plus this share of what the fall adds.
ZONE = 1.05
ZONE_FALL = 0.361
TRIALS = 7  # On each side of the usual command,
RANGE = 1.09  # up to so many times the fall.
SPREAD = 0.0472  # Each is tried with friction lower and higher by this share.
HORIZON = 0.808  # The error is judged after so many more ticks at the speed that it leaves.
THRIFT = 0.662  # The cost of departing from the usual command,
SMOOTHNESS = 0.0399  # and from the last one.

SLIP = layout(
    least_inertia=float,
    # The model. All but `load` and `gain` are accelerations.
    gain=float,
    load=float,
    running=float,
    fall=float,  # From breakaway to running friction.
    viscous=float,
    per_stribeck_speed=float,
    speed=float,  # At the latest sample.
)


def prepare_slip(slip: Record, model: MotorModel) -> None:
    """Fill a zeroed `SLIP`."""
    slip["least_inertia"] = LEAST_INERTIA / model.gain


@kernel
def _move(slip: Record, scale: float, command: float, speed: float, ticks: float) -> tuple[float, float]:
    """The speed and the distance after `ticks` of `command`, with `scale` times the friction."""
    push, running, fall = slip.gain * (command - slip.load), scale * slip.running, scale * slip.fall
    steps = int(ticks * SUBSTEPS) + 1
    step, distance = ticks / steps, 0.0
    for _ in range(steps):
        if speed == 0.0 and abs(push) <= running + fall:
            break
        direction = math.copysign(1.0, speed if speed else push)
        free = push - slip.viscous * speed - direction * running
        midway = speed + 0.5 * step * (
            free - direction * fall * bell_curve((speed * slip.per_stribeck_speed) ** 2)
        )
        after = speed + step * (free - direction * fall * bell_curve((midway * slip.per_stribeck_speed) ** 2))
        after = after if after * direction > 0.0 else 0.0
        distance += 0.5 * (speed + after) * step
        speed = after
    return speed, distance


@kernel
def _through_lag(slip: Record, trail: Record, scale: float) -> tuple[float, float]:
    """The speed when this tick's command begins to act, and the distance until then."""
    speed, distance = slip.speed, 0.0
    for ago in range(trail.delay, -1, -1):
        command = trail.commands[(trail.age - ago) % HISTORY]
        speed, more = _move(slip, scale, command, speed, trail.part if ago == trail.delay else 1.0)
        distance += more
    return speed, distance


@kernel
def slip_follow(slip: Record, trail: Record, inverse: Record, net: Record, integral: float) -> None:
    """After `friction_cone`: bring the model up to this sample."""
    weight, period_s = net.ekf.weight, trail.period_s
    slip.gain = period_s**2 / max(weight[Term.INERTIA.value], slip.least_inertia)
    slip.load = inverse.load + TRUST_INTEGRAL * integral
    slip.running, slip.fall = slip.gain * inverse.running, slip.gain * (inverse.breakaway - inverse.running)
    slip.viscous = min(weight[Term.VISCOUS.value] * slip.gain / period_s, 1.0)
    slip.per_stribeck_speed = math.exp(-weight[Term.STRIBECK_SPEED.value]) / (
        inverse.stribeck_speed * period_s
    )
    if not trail.ready or trail.step == 0.0:
        slip.speed = trail.step
        return
    newer, older = acting(trail, trail.commands)
    speed, first = _move(slip, 1.0, older, slip.speed, trail.part)
    speed, second = _move(slip, 1.0, newer, speed, 1.0 - trail.part)
    distance = first + second
    fell_short = distance != 0.0 and trail.step / distance < 1.0
    speed += (trail.step - distance) * (
        clip(speed / distance, SPEED_GAIN, MOST_SPEED_GAIN) if fell_short else SPEED_GAIN
    )
    slip.speed = 0.0 if speed * trail.step < 0.0 and abs(trail.step) < 2.0 * trail.flicker else speed


@kernel
def expected_shortfall(slip: Record, trail: Record, signals: Record) -> float:
    """How much slower than the reference the axis will be as this command acts, in units a second."""
    reference = signals.reference[0]
    foretold = speed_at(reference, trail.delay + trail.part, 1.0) - _through_lag(slip, trail, 1.0)[0]
    last = reference[NOW] - reference[NOW - 1] - trail.step
    return float((FORETOLD * foretold + SHORTFALL * last) / trail.period_s) if trail.ready else 0.0


@kernel
def best_change(slip: Record, trail: Record, signals: Record, command: float, error: float) -> float:
    """What to add to `command`."""
    reference, end = signals.reference[0], trail.delay + trail.part + 1.0
    wanted = speed_at(reference, end, 1.0)
    zone = ZONE / slip.per_stribeck_speed + ZONE_FALL * slip.fall
    steep = slip.fall * slip.per_stribeck_speed > STEEP
    if not (trail.ready and steep and min(abs(slip.speed), abs(wanted)) <= zone):
        return 0.0
    aim = error + end * speed_at(reference, 0.5 * end, 1.0) + HORIZON * wanted
    fast, fast_gone = _through_lag(slip, trail, 1.0 - SPREAD)
    slow, slow_gone = _through_lag(slip, trail, 1.0 + SPREAD)
    best, least = 0.0, math.inf
    for trial in range(-TRIALS, TRIALS + 1):
        push = RANGE * slip.fall * trial / TRIALS
        tried = command + push / slip.gain
        cost = THRIFT * push**2 + SMOOTHNESS * (slip.gain * (tried - signals.applied[0])) ** 2
        speed, distance = _move(slip, 1.0 - SPREAD, tried, fast, 1.0)
        cost += 0.5 * (aim - fast_gone - distance - HORIZON * speed) ** 2
        speed, distance = _move(slip, 1.0 + SPREAD, tried, slow, 1.0)
        cost += 0.5 * (aim - slow_gone - distance - HORIZON * speed) ** 2
        if cost < least:
            best, least = push / slip.gain, cost
    return best
