"""The margins of the fixed feedback, and its design."""

import math

import numpy as np

from stiction.controller.laws.linear import (
    MAX_SENSITIVITY,
    Fraction,
    Margins,
    loop_margins,
    search,
)
from stiction.controller.laws.tuning import Gains, MotorModel
from stiction.errors import RefusedError
from stiction.records import Floats

__all__ = ["MAX_SENSITIVITY", "Margins", "design_feedback", "margins"]


def margins(model: MotorModel, gains: Gains, period_s: float) -> Margins:
    """The margins of the `pid` law's feedback on `model`."""
    row = np.array([[gains.kp, gains.ki, gains.kd, gains.filter_s]])
    numerator, denominator = _pid(row, period_s)
    if gains.ki == 0.0:
        # The integrator's pole and zero cancel. Left in, they would count as a pole on the circle.
        numerator, denominator = numerator.cumsum(axis=1), denominator.cumsum(axis=1)
    return loop_margins(model, (numerator[0], denominator[0]), period_s)


def design_feedback(model: MotorModel, period_s: float, resolution: float) -> Gains:
    """The PID that rejects a load step best, within the limits that `laws.linear` states."""

    def guess(rate: float) -> list[float]:
        kd = math.hypot(rate, model.viscous) / model.gain
        return [kd * rate / 2.0, kd * rate**2 / 16.0, kd / 2.0, 0.1 / rate]

    best = search(model, period_s, resolution, lambda rows: _pid(rows, period_s), guess)
    kp, ki, kd, filter_s = best.tolist()
    gains = Gains(kp=kp, ki=ki, kd=kd, filter_s=round(filter_s, 5))
    found = margins(model, gains, period_s)
    if not (found.stable and found.sensitivity_peak <= MAX_SENSITIVITY):
        raise RefusedError(
            f"No PID holds this rig with a sensitivity peak of {MAX_SENSITIVITY:g} at a lag of "
            f"{model.lag_s * 1e3:.3g} ms. Shorten the period or the lag, or give gains in the rig file."
        )
    return gains


def _pid(gains: Floats, period_s: float) -> Fraction:
    """`feedback_step` as a fraction, for each row of kp, ki, kd, filter_s."""
    kp, ki, kd, filter_s = gains.T[:, :, None]
    pole = filter_s / (filter_s + period_s)
    lowpass = np.hstack([np.ones_like(pole), -pole, np.zeros_like(pole)])
    denominator = np.hstack([np.ones_like(pole), -1.0 - pole, pole])
    derivative = np.array([1.0, -2.0, 1.0]) / (filter_s + period_s)
    return kp * denominator + ki * period_s * lowpass + kd * derivative, denominator
