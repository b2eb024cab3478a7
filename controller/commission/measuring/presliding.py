"""How the axis gives under less than it takes to break it away."""

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import nnls
from scipy.signal import lfilter

from stiction.controller.commission.measuring.lab import Lab, Measured, interval, jackknife, mean, widened
from stiction.controller.commission.measuring.losses import has_lossy_bridge
from stiction.controller.commission.measuring.release import dead_zone, release, sliding_distance
from stiction.records import Floats

PLACES = 6
# A cycle for each of these shares of the running friction. The first wipes out the past.
SWINGS, CYCLE_S = (0.8, 0.8, 0.8, 0.4, 0.4), 3.0
SLIP_SHARES = (0.0, 0.25, 0.5)  # Of it, where a Maxwell-slip element lets go.
DAMPING_S = (0.0, 0.01, 0.02, 0.04, 0.08, 0.16)  # The contact's damping over its stiffness.
# Cogging is looked for over so many times the loop's length, in this time each way.
SURVEYED, SURVEY_S = 40, 5.0
# No stiffness is given if one cause alone may put it off by more than this share.
MOST_ERROR = 0.25


class _Fit(NamedTuple):
    misfit: float  # As a share of the motion.
    compliances: Floats
    shapes: Floats  # A column for each compliance, and last one for creep.
    fitted: Floats


def presliding_s(lab: Lab) -> float:
    at_places_s = PLACES * (len(SWINGS) * CYCLE_S + 1.0 + 2.0 * lab.ramp_s(lab.pace))
    return at_places_s + 2.0 * SURVEY_S + lab.span / lab.pace


def presliding(lab: Lab) -> Measured:
    model, cycle = lab.model, lab.ticks(CYCLE_S)
    level, loops = max(min(model.coulomb_forward, model.coulomb_backward) - dead_zone(lab), 1e-3), []
    stroke = 0.0
    force = level * np.outer(SWINGS, np.sin(math.tau * np.arange(cycle) / cycle)).ravel()
    for place in lab.places(PLACES):
        signal = force + np.sign(force) * dead_zone(lab)
        run, state = release(lab, place, 1.0, len(force) * lab.period_s, 5.0 * sliding_distance(lab), signal)
        position, sent = run.position, run.command
        stroke = max(stroke, np.ptp(position) if len(position) else math.inf)
        if not state["slid"] and len(sent) == len(force) and np.abs(sent - signal).mean() < 0.02 * level:
            loops.append(position[cycle:] - position[cycle : 2 * cycle].mean())
    if len(loops) < 3 and stroke > 1.5 * lab.noise_band:
        return Measured(notes=["There are no pre-sliding loops: the axis slid, or the guard cut the push."])
    if len(loops) < 3 or np.ptp(np.mean(loops, axis=0)[:cycle]) < 1.5 * lab.noise_band:
        return Measured(notes=["The axis gives too little before it slides for this encoder to show it."])
    # The force is the input, since it is free of noise.
    return _describe(lab, lab.physical.full * lab.acting(force), lab.physical.full * level, np.array(loops))


def _fit(shapes: Floats, position: Floats) -> _Fit:
    """Compliances that are not negative, whatever the axis drifts meanwhile."""
    drift = np.linalg.qr(np.vander(np.linspace(-1.0, 1.0, len(position)), 3))[0]
    both = np.column_stack([shapes, position])
    both -= drift @ (drift.T @ both)
    terms, misfit = nnls(both[:, :-1], both[:, -1])
    fitted = position - both[:, -1] + both[:, :-1] @ terms
    return _Fit(misfit / (float(np.linalg.norm(both[:, -1])) or 1.0), terms[:-1], shapes, fitted)


def _describe(lab: Lab, force: Floats, level: float, loops: Floats) -> Measured:
    cycle, position = lab.ticks(CYCLE_S), loops.mean(axis=0)

    def best(models: list[list[Floats]]) -> _Fit:
        """Each of `models` lists how the axis would move under each of its springs, at unit compliance."""
        kept = [1.0 - lab.period_s / (lab.period_s + damping_s) for damping_s in DAMPING_S]
        damped = [lfilter([1.0 - share], [1.0, -share], shapes) for shapes in models for share in kept]
        fits = (_fit(np.vstack([shapes, np.cumsum(force)]).T[cycle:], position) for shapes in damped)
        return min(fits, key=lambda one: one.misfit)

    change, tops = np.diff(force, prepend=0.0), level * np.geomspace(0.9, 20.0, 14)
    bristles = best([[np.cumsum(change / (1 - np.sign(change) * force / top))] for top in tops])
    sliders = best([[_play(force, share * level) for share in SLIP_SHARES]])
    columns = zip(force[cycle:], mean(loops), sliders.fitted, strict=True)
    rows = [
        {"time_s": tick * lab.period_s, "force": f, **interval("position", x), "fitted": y}
        for tick, (f, x, y) in enumerate(columns)
    ]
    found, errors = Measured({"presliding": rows}), _errors(lab, bristles, position)
    if errors[cause := max(errors, key=errors.__getitem__)] > MOST_ERROR:
        found.notes.append(f"The loops give no stiffness of the contact, because {cause}.")
        return found

    def stiffnesses(some: Floats) -> list[float]:
        (compliance,) = _fit(bristles.shapes, some.mean(axis=0)).compliances
        compliances = np.cumsum(_fit(sliders.shapes, some.mean(axis=0)).compliances)
        slips = np.cumsum(np.diff([*SLIP_SHARES, 1.0]) * level * compliances)
        return [
            1 / compliance,
            *np.column_stack([np.abs(np.diff(1 / compliances, append=0.0)), slips]).ravel(),
        ]

    stiffness = f"{lab.physical.unit} per {lab.unit}"
    units = {"lugre_stiffness": stiffness}
    for number in range(1, len(SLIP_SHARES) + 1):
        units |= {f"maxwell_stiffness_{number}": stiffness, f"maxwell_slip_{number}": lab.unit}
    with np.errstate(all="ignore"):  # A spring that does not give has no finite stiffness, and is left out.
        estimates = jackknife(stiffnesses, loops)
        shared = math.hypot(*errors.values()) * estimates[:, 0]
        # The two models should begin equally stiff. The first spring is the one that takes up any gap.
        shared[1] = math.hypot(shared[1], estimates[1::2, 0].sum() - estimates[0, 0])
        found.state(units, widened(estimates, shared))
    return found


def _errors(lab: Lab, bristles: _Fit, position: Floats) -> dict[str, float]:
    """The share by which each cause may put the stiffness off, under the words that name it."""
    cycle = lab.ticks(CYCLE_S)
    stroke, wide = float(np.ptp(position[:cycle])), (SWINGS.count(SWINGS[0]) - 1) * cycle
    stiffness = 2.0 * SWINGS[0] * max(lab.model.friction, 1e-3) / stroke  # Of the whole loop, in command.
    large, small = (
        float(_fit(bristles.shapes[part], position[part]).compliances[0])
        for part in (slice(wide), slice(wide + cycle // 4, None))
    )
    errors = {
        "the encoder is too coarse for them": 0.5 * lab.noise_band / stroke,
        # Damping goes with the root of the mass, and shifts the loop as much again.
        "inertia takes too much of the push": 2.5 * lab.model.inertia * (math.tau / CYCLE_S) ** 2 / stiffness,
        "the bridge loses volts, so the torque is not known": float(has_lossy_bridge(lab)),
    }
    if max(errors.values()) <= MOST_ERROR:
        shape = "they lack a contact's shape, as happens with play, a soft coupling or a coarse command"
        errors[shape] = math.hypot(bristles.misfit, abs(large - small) / (max(large, small) or 1.0))
        errors["cogging or a spring holds the axis too"] = _load_gradient(lab, stroke) / stiffness
    return errors


def _load_gradient(lab: Lab, stroke: float) -> float:
    """The most by which the load changes over a unit of length, in command. It acts as a spring would.

    The axis slides each way. Only a load is the same in both, and friction's ripple and noise are not.
    """
    length = min(SURVEYED * stroke, lab.span)
    grid, slopes = lab.centre + length * np.linspace(-0.35, 0.35, 200), []
    for way in (1.0, -1.0):
        leg = lab.leg(way * length, min(length / SURVEY_S, lab.pace))
        run = lab.run(lab.path(lab.centre - way * length / 2, [leg]), law=lambda _: lab.adaptive)
        width = max(0.15 * stroke / abs(leg[0] * lab.period_s), 1.0)
        position = gaussian_filter1d(run.position, width, mode="nearest")
        acceleration = np.gradient(np.gradient(position)) / lab.period_s**2
        load = gaussian_filter1d(lab.acting(run.command), width) - lab.model.inertia * acceleration
        passed = np.maximum.accumulate(way * position)
        ahead, behind = (np.interp(way * (grid + side * stroke / 4), passed, load) for side in (1, -1))
        slopes.append((ahead - behind) / (stroke / 2))
    return math.sqrt(2.0 * max(float(np.mean(slopes[0] * slopes[1])), 0.0))


def _play(force: Floats, width: float) -> Floats:
    """What follows `force` with so much play either way."""
    followed, now = np.empty_like(force), 0.0
    for tick, one in enumerate(force.tolist()):
        followed[tick] = now = min(max(now, one - width), one + width)
    return followed
