"""Hold a fitted model to what the moves plainly showed, since the guard trusts it with the travel.

A fit is right on average. The guard needs a model that coasts no shorter and pushes no weaker than the axis.
"""

import math

import numpy as np
from msgspec.structs import replace

from stiction.controller.commission.experiments.trials import Trial, Trials
from stiction.controller.commission.fitting.model import Fit
from stiction.controller.model.tuning import MotorModel
from stiction.errors import RefusedError

# Friction varies along the travel, so a move may go this much further than a model of its mean.
TOLERANCE = 1.15
# The guard allows for a quarter less friction than it is told. The rest of that is for a rig that warms up.
ALLOWANCE = 1.1
STEP = 0.95
MOST_STEPS = 120


def at_safe_end(model: MotorModel, fit: Fit, least_share: float) -> MotorModel:
    """`model`, braking with the low ends of the intervals. A ripple leaves `least_share` of friction."""
    in_driver = fit.intervals["dead_zone"][1] - fit.model.dead_zone
    least = min(fit.intervals["friction"][0], fit.model.friction - in_driver) * least_share
    braking = min(max(ALLOWANCE * least, 0.2 * model.friction), model.friction)
    unsure = model.viscous - ALLOWANCE * fit.intervals["drag"][0] * model.gain
    return replace(model, floating_friction=model.friction - braking, floating=max(model.floating, unsure))


def held_to_moves(model: MotorModel, trials: Trials, pulses: list[Trial], strokes: list[Trial]) -> MotorModel:
    """`model`, with as much less braking and more gain as the moves call for."""
    # Give in the contact and noise add distance that no speed accounts for.
    slack = trials.noise_band + model.presliding
    coasts = [] if trials.limits.brake else _free_coasts(pulses + strokes, model.lag_s, trials.noise_band)
    free = trials.limits.rest_position is None
    for _ in range(MOST_STEPS):
        if any(TOLERANCE * _coast(model, speed, at, free) + slack < went for speed, at, went in coasts):
            model = _freer(model)
        elif 2 * sum(faster := _went_faster(model, pulses, trials.noise_band)) > len(faster):
            model = replace(model, gain=model.gain / STEP)
        else:
            return model
    raise RefusedError(
        "The axis went further than any model that fits its other moves, so the guard could not keep it in "
        "its travel. Look for wide backlash, a slipping encoder, or a load that changes."
    )


def held_to_hard_pushes(model: MotorModel, pushes: list[Trial], band: float) -> MotorModel:
    """With more gain if all of them call for it. Some may have moved only the rotor, in a gear's gap."""
    while pushes and all(_went_faster(model, [push], band) == [True] for push in pushes):
        model = replace(model, gain=model.gain / STEP)
    return model


def _coast(model: MotorModel, speed: float, at: float, free: bool) -> float:
    """As the guard reckons it. A load never undoes all of the friction of an axis that is `free` to stand
    anywhere, and the pull toward a rest position is not counted on to brake.
    """
    load = model.opposing_load(speed, at)
    load = max(load, -0.75 * model.braking_friction(speed)) if free else min(load, 0.0)
    level = replace(model, load=math.copysign(1.0, speed) * load, spring=0.0, gravity=0.0)
    return level.coasting_distance(speed)


def _free_coasts(moves: list[Trial], lag_s: float, band: float) -> list[tuple[float, float, float]]:
    """For each long one: a speed early in it, its middle, and the distance from that speed to rest."""
    coasts = []
    for move in moves:
        first = int(np.searchsorted(move.trace.time_s, move.state["cut_s"] + lag_s - 1e-9))
        time_s, moved, way = move.trace.time_s[first:], move.moved[first:], float(move.state["direction"])
        if len(moved) < 4 or (whole := moved.max() - moved[0]) < 3 * band:
            continue
        # The mean speed over the first half of the distance is the speed at half of that time, or more.
        half = int(np.argmax(moved - moved[0] >= 0.5 * whole))
        speed = (moved[half] - moved[0] + 0.3 * band) / (time_s[half] - time_s[0])
        went = moved.max() - np.interp(0.5 * (time_s[0] + time_s[half]), time_s, moved)
        coasts.append((way * speed, move.trace.measured[first + half], went))
    # On a short one, the gap of a gear passes for coasting.
    longest = max((went for *_, went in coasts), default=0.0)
    return [(float(speed), float(at), float(went)) for speed, at, went in coasts if went > 0.25 * longest]


def _freer(model: MotorModel) -> MotorModel:
    """It coasts further, and answers a command as before."""
    friction = min(map(model.braking_friction, (1, -1)))
    return replace(
        model,
        floating_friction=model.floating_friction + (1 - STEP) * friction,
        floating=model.viscous - STEP * (model.viscous - model.floating),
    )


def _went_faster(model: MotorModel, pulses: list[Trial], band: float) -> list[bool]:
    """For each long pulse that was well above friction, whether it went faster than `model` lets it."""
    faster, longest = [], max((pulse.moved.max() for pulse in pulses), default=0.0)
    viscous = max(model.viscous, 1e-3)
    for pulse in pulses:
        way, level, push_s = (float(pulse.state[name]) for name in ("direction", "level", "cut_s"))
        at = float(pulse.trace.measured[pulse.cut])
        surplus = level - model.running_command(way, at)
        if surplus < 0.3 * level or pulse.moved.max() < 0.4 * longest:
            continue
        speed = -model.gain * surplus * math.expm1(-viscous * push_s) / viscous
        faster.append(_held_speed(pulse, model.lag_s, band) > TOLERANCE * speed)
    return faster


def _held_speed(pulse: Trial, lag_s: float, band: float) -> float:
    """The least speed at the end of the push. A rotor in its gap is fast too, but only before the cut."""
    time_s, cut_s = pulse.trace.time_s, float(pulse.state["cut_s"]) + lag_s
    spans_s = cut_s * np.array([0.25, 0.5, 1.0, 2.0, 4.0])
    went = np.interp(cut_s + spans_s, time_s, pulse.moved) - np.interp(cut_s, time_s, pulse.moved)
    return float(((went - 0.5 * band) / spans_s).max())
