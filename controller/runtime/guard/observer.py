"""The speed of the axis, and its response to the command, from a noisy count.

An alpha-beta-gamma filter follows the count. A second one follows a frictionless model that is driven by
the commands, so `response` and `command` are smoothed alike and can be compared at any tick.
"""

import math

from stiction.controller.model.tuning import MotorModel
from stiction.controller.runtime.guard.stopping import MOST_GAIN
from stiction.kernel import kernel
from stiction.records import Record, fill, layout

# A faster filter would take a sample that is a millisecond late for a jolt.
FASTEST_POLE = 0.4
# The filter is slowed until the noise in the response is this share of breakaway, or this much command.
NOISE_SHARE = 0.25
LEAST_NOISE = 0.004

FILTER = layout(residual=float, speed=float, acceleration=float)  # The residual is position less estimate.

OBSERVER = layout(
    gain=float,
    viscous=float,
    lag_s=float,
    alpha=float,
    beta=float,
    gamma=float,
    response_s=float,  # The filter's time constant.
    speed_noise=float,  # What noise may add to the speed (about 1.5 standard deviations),
    response_noise=float,  # and to the response (3).
    count=FILTER,
    model=FILTER,
    model_speed=float,  # For each unit of gain.
    arrived=float,  # The command, `lag_s` late.
    # The results.
    response=float,  # The command that the count's motion would take without friction.
    command=float,  # The command that was given meanwhile.
    smoothed=float,  # The command that would have given the model the speed that its filter has.
    pending_speed=float,  # What later commands may have added to `count.speed`.
)


def describe_observer(observer: Record, model: MotorModel, resolution: float, period_s: float) -> None:
    """Set the filter's three equal poles by the noise of the count."""
    noise = max(model.noise, resolution / math.sqrt(12.0))
    # The noise in the acceleration is `noise * sqrt(6 * ratio**5) / period_s**2`.
    unfiltered = noise * math.sqrt(6.0) / (model.gain * period_s**2)
    allowed = max(NOISE_SHARE * min(model.breakaway(-1), model.breakaway(1)), LEAST_NOISE)
    ratio = min((allowed / max(unfiltered, allowed)) ** 0.4, (1.0 - FASTEST_POLE) / (1.0 + FASTEST_POLE))
    pole = (1.0 - ratio) / (1.0 + ratio)
    response_s, response_noise = period_s / (1.0 - pole), 3.0 * unfiltered * ratio**2.5
    fill(observer, gain=model.gain, viscous=model.viscous, lag_s=model.lag_s, response_s=response_s)
    fill(observer, alpha=1.0 - pole**3, beta=1.5 * (1.0 - pole) ** 2 * (1.0 + pole), gamma=(1.0 - pole) ** 3)
    speed_noise = model.gain * response_noise * response_s
    fill(observer, speed_noise=speed_noise, response_noise=response_noise + speed_noise * model.drag)


@kernel
def start_observer(observer: Record) -> None:
    for one in (observer.count, observer.model):
        one.residual = one.speed = one.acceleration = 0.0
    observer.model_speed = observer.arrived = 0.0
    observer.response = observer.command = observer.pending_speed = 0.0


@kernel
def _follow(observer: Record, one: Record, moved: float, elapsed_s: float, apart_s: float) -> float:
    """Move the filter `one` on, and return the drive that its motion takes."""
    one.residual += moved - (one.speed + 0.5 * one.acceleration * elapsed_s) * elapsed_s
    one.speed += one.acceleration * elapsed_s
    if apart_s:
        one.speed += observer.beta * one.residual / apart_s
        one.acceleration += observer.gamma * one.residual / apart_s**2
        # What built up over a gap must not be left for the next sample, which would take it for a jolt.
        one.residual *= (1.0 - observer.alpha) ** (apart_s / elapsed_s)
    return float(one.acceleration + observer.viscous * one.speed)


@kernel
def observe_motion(observer: Record, command: float, step: float, elapsed_s: float, apart_s: float) -> None:
    """`command` has stood for `elapsed_s`. The count made `step` in `apart_s`, which is 0 with no sample."""
    observer.arrived += (command - observer.arrived) * elapsed_s / (elapsed_s + observer.lag_s)
    before, damping = observer.model_speed, observer.viscous * elapsed_s
    observer.model_speed = (before + observer.arrived * elapsed_s) / (1.0 + damping)
    model_step = 0.5 * (before + observer.model_speed) * elapsed_s
    observer.response = _follow(observer, observer.count, step, elapsed_s, apart_s) / observer.gain
    before = observer.model.speed
    observer.command = _follow(observer, observer.model, model_step, elapsed_s, apart_s)
    observer.smoothed = (observer.model.speed * (1.0 + damping) - before) / elapsed_s
    on_its_way = observer.lag_s * (observer.arrived - observer.command)
    observer.pending_speed = observer.gain * (observer.model_speed - observer.model.speed + on_its_way)


@kernel
def speed_toward(observer: Record, sign: float, wiring: float) -> float:
    """The most that the speed in the direction `sign` can be, once the commands so far have acted.

    `wiring` is -1 if the count goes against the command.
    """
    pending = MOST_GAIN * max(wiring * sign * observer.pending_speed, 0.0)
    return float(sign * observer.count.speed + observer.speed_noise + pending)
