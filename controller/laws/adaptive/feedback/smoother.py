"""The tracking error with the encoder's steps taken out, so that they do not shake the command.

A Kalman filter predicts the error from the feedback's own commands. While it is right to within the
encoder's noise it trusts itself, and a large innovation makes it follow the samples at once. It never
strays from a sample by more than the noise band, so it cannot unsettle the loop.
"""

from stiction.controller.laws.adaptive.history import DEPTH, acting
from stiction.controller.laws.adaptive.learning.observer import (
    OBSERVER,
    TUNED,
    WEIGHTS,
    observer_correct,
    observer_predict,
    observer_restart,
)
from stiction.kernel import clip, kernel
from stiction.records import Record, layout

SMOOTHER = layout(
    observer=OBSERVER,
    friction=float,
    steady=float,  # In: the part of the last command that was meant to leave the error as it is.
    pushes=(float, DEPTH),  # The rest of each.
    push_variance=float,
)


@kernel
def smoother_step(smoother: Record, constants: Record, history: Record, signals: Record) -> float:
    """The likeliest error."""
    observer, error = smoother.observer, float(history.errors[0])
    smoother.pushes[history.age % DEPTH] = signals.applied[0] - smoother.steady
    if not history.ready:
        observer_restart(observer, history)
        smoother.push_variance = 0.0
        return error
    newer, older = acting(history, smoother.pushes)
    push_variance = smoother.push_variance + (constants.calm_noise * smoother.friction) ** 2
    # Within a sensor's noise the axis can stick unnoticed, so the prediction is trusted less.
    push_variance += (constants.creep_noise * smoother.friction * history.noise) ** 2 / history.variance
    observer_predict(observer, history, WEIGHTS, newer, older, push_variance)
    if not signals.fresh:
        return error
    variance = observer.position_variance + history.variance
    excess = max((error - observer.position[TUNED]) ** 2 - constants.noise_bound * variance, 0.0)
    push = excess / (history.new[0] + history.old[0]) ** 2
    smoother.push_variance += constants.fast_pace * (push - smoother.push_variance)
    # As if a push within the last tick had caused it.
    observer.position_variance += excess
    observer.covariance += excess
    observer.speed_variance += 1.5 * excess
    observer_correct(observer, history, WEIGHTS, error)
    return clip(observer.position[TUNED], error - history.noise_band, error + history.noise_band)
