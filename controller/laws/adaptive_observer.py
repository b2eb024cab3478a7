"""What the tracking error says about the weights of the feed-forward.

If the weights were right, the error would be the tuned linear plant's answer to `feedforward - command`.
A Kalman filter follows that answer through lag and encoder steps. It is linear, so it runs once for the
command and once for each weight's signal (Friedland's two-stage filter), and its surprise is then
linear in the weights. No position is ever differenced.
"""

from stiction.controller.laws.interface import AHEAD, LawSetup
from stiction.controller.laws.linear import sampled
from stiction.controller.laws.tuning import MotorModel
from stiction.kernel import kernel
from stiction.records import Layout, Record, fill, layout

HISTORY = AHEAD + 2
# So wide, in units of the measurement's variance, that the first samples alone set the estimate.
UNKNOWN = 1e8


def observer_layout(channels: int) -> Layout:
    """A filter for so many signals side by side."""
    return layout(
        delay=int,
        free=(float, (2, 2)),
        new=(float, 2),
        old=(float, 2),
        measurement_variance=float,
        age=int,  # Ticks since the restart.
        pushes=(float, (HISTORY, channels)),  # A ring. In: `pushes[age % HISTORY]`, for this tick's command.
        doubts=(float, HISTORY),  # Likewise: the variance of the push that no weight explains.
        position=(float, channels),
        speed=(float, channels),
        position_variance=float,
        covariance=float,
        speed_variance=float,
    )


def prepare_observer(observer: Record, model: MotorModel, setup: LawSetup) -> None:
    """Give a zeroed observer its plant."""
    delay, free, new, old = sampled(model, setup.period_s)
    # Even a perfect encoder cannot tell a millionth of full command from nothing.
    variance = setup.resolution**2 / 12.0 + model.noise**2 + (1e-6 * model.gain * setup.period_s**2) ** 2
    fill(observer, delay=min(delay, HISTORY - 3), free=free, new=new, old=old, measurement_variance=variance)


@kernel
def observer_restart(observer: Record) -> None:
    """Forget the past."""
    observer.age = 0
    for channel in range(len(observer.position)):
        observer.position[channel] = observer.speed[channel] = 0.0
        for slot in range(HISTORY):
            observer.pushes[slot, channel] = 0.0
    observer.position_variance = observer.speed_variance = UNKNOWN * observer.measurement_variance
    observer.covariance = 0.0


@kernel
def observer_predict(observer: Record, channels: int) -> bool:
    """Move the first `channels` on by a tick. False until the pushes that now act are all known."""
    observer.age += 1
    if observer.age < observer.delay + 2:
        return False
    newer, older = (
        (observer.age - observer.delay - 1) % HISTORY,
        (observer.age - observer.delay - 2) % HISTORY,
    )
    a, b, c, d = observer.free[0, 0], observer.free[0, 1], observer.free[1, 0], observer.free[1, 1]
    new_position, new_speed = observer.new[0], observer.new[1]
    old_position, old_speed = observer.old[0], observer.old[1]
    new_pushes, old_pushes = observer.pushes[newer], observer.pushes[older]
    for channel in range(channels):
        position, speed = observer.position[channel], observer.speed[channel]
        new, old = new_pushes[channel], old_pushes[channel]
        observer.position[channel] = a * position + b * speed + new_position * new + old_position * old
        observer.speed[channel] = c * position + d * speed + new_speed * new + old_speed * old

    doubt = max(observer.doubts[newer], observer.doubts[older])
    to_position, to_speed = new_position + old_position, new_speed + old_speed
    pp, ps, ss = observer.position_variance, observer.covariance, observer.speed_variance
    # A push that wanders within the tick moves the position a third more than a steady one.
    observer.position_variance = a * a * pp + 2.0 * a * b * ps + b * b * ss + doubt * to_position**2 * 4 / 3
    observer.covariance = a * c * pp + (a * d + b * c) * ps + b * d * ss + doubt * to_position * to_speed
    observer.speed_variance = c * c * pp + 2.0 * c * d * ps + d * d * ss + doubt * to_speed**2
    return True


@kernel
def observer_correct(observer: Record, channels: int, measured: float, measured_channels: int) -> None:
    """Take in `measured` on the first `measured_channels`, and zero on the rest."""
    variance = observer.position_variance + observer.measurement_variance
    position_gain, speed_gain = observer.position_variance / variance, observer.covariance / variance
    for channel in range(channels):
        surprise = (measured if channel < measured_channels else 0.0) - observer.position[channel]
        observer.position[channel] += position_gain * surprise
        observer.speed[channel] += speed_gain * surprise
    observer.speed_variance = max(observer.speed_variance - speed_gain * observer.covariance, 0.0)
    observer.covariance = speed_gain * observer.measurement_variance
    observer.position_variance = position_gain * observer.measurement_variance
