"""Whether a load would take the axis away at zero command, which is what every fault leaves on the motor."""

import numpy as np

from stiction.controller.commission.experiments.probe import UNSAFE_AT_ZERO
from stiction.controller.commission.experiments.trials import Trial, Trials
from stiction.controller.commission.fitting.simulation import simulate
from stiction.controller.commission.trace import Trace
from stiction.controller.model.tuning import MotorModel
from stiction.controller.runtime.guard.limits import Limits
from stiction.errors import RefusedError

_UNSURE = 0.002  # Of full command. No fit tells a load from friction more finely.
_FALL_STEPS = 1500
_INSET = 0.02  # Of the travel. Nearer to an end, no axis arms.


def check_zero_is_safe(model: MotorModel, trials: Trials, moves: list[Trial]) -> None:
    """Refuse an axis that would move and has no rest position, or that would fall out of its travel."""
    limits = trials.limits
    if limits.brake:
        return
    if limits.rest_position is None:
        # Where coasts are short, the fit may understate the friction. An axis that falls back settles that.
        fell = max(float(move.moved.max() - move.moved[-1]) for move in moves)
        allowance = _UNSURE if fell > 0.2 * (trials.span[1] - trials.span[0]) else model.dead_zone + 0.01
        # An arm's weight is known beyond the stretch that was swept. A spring's pull is not.
        stretch = limits.travel if limits.travel and model.gravity else trials.explored
        position = max(np.linspace(*stretch, 201)[2:-2].tolist(), key=lambda at: abs(model.load_at(at)))
        load = abs(model.load_at(position))
        if load > (friction := model.friction + model.friction_per_load * load) + allowance:
            raise RefusedError(
                f"At {position:.3g} {trials.unit} gravity or a spring pulls with {load:.1%} of full command, "
                f"and friction holds back only {friction:.1%}. {UNSAFE_AT_ZERO}"
            )
    if limits.travel and model.gravity:
        _check_falls(model, limits, *limits.travel, trials.unit)


def _check_falls(model: MotorModel, limits: Limits, low: float, high: float, unit: str) -> None:
    """Let the model go from rest all along the travel, with no supply, and with no stiction to hold it."""
    back_emf = model.viscous if model.back_emf is None else model.back_emf
    loose = {"stribeck_speed": 0.0, "presliding": 0.0, "ripple": 0.0, "cogging": 0.0, "resonance_share": 0.0}
    free = model.with_terms(
        floating=max(model.floating, back_emf), friction=model.friction + _UNSURE, **loose
    )
    swing_s = (model.gain * model.gravity * model.gravity_rate) ** -0.5
    time_s, inset = np.linspace(0.0, 40 * swing_s, _FALL_STEPS), _INSET * (high - low)
    # A rest position at an end is a stop that the arm may lie on.
    rest = float(np.ravel(0.5 * (low + high) if limits.rest_position is None else limits.rest_position)[0])
    lowest, highest = low if rest > low + inset else -np.inf, high if rest < high - inset else np.inf
    for start in np.linspace(low + inset, high - inset, 25).tolist():
        path = simulate(free, Trace(time_s, 0 * time_s, np.full(_FALL_STEPS, start)), substeps=1)
        if path.min() < lowest or path.max() > highest:
            raise RefusedError(
                f"Let go at {start:.3g} {unit}, the arm would fall or swing past the end of its travel at "
                f"{low if path.min() < lowest else high:g}, and any fault lets it go. Balance it, fit a "
                "brake and declare `brake = true` under [limits], or set limits.position evenly about the "
                "place where it hangs, short of the top."
            )
