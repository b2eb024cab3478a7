"""Friction at steady speeds, and how it falls as the rig warms up."""

import math

import numpy as np
from scipy.signal.windows import tukey

from stiction.controller.commission.measuring.lab import (
    Lab,
    Measured,
    Samples,
    best_of,
    interval,
    jackknife,
    mean,
    widened,
)
from stiction.controller.commission.measuring.losses import losses, measured_torque
from stiction.controller.runtime.guard.checks import DOUBTED_ERROR
from stiction.records import Floats

SPEEDS, FEWEST_SPEEDS = 9, 4  # Each way. A slow rig gets as many as fit into the time.
ALLOWED_S = 200.0
PLACES = 4  # In each of two rounds.
UNEVEN = (0.02, -0.09, 0.11, -0.04)  # Each is this share of a gap aside, so no ripple keeps in step.
SHIFTED = math.sqrt(2.0) - 1.0  # The second round lies this share of a place further on, for the same reason.
AVERAGED_S = 0.6
WARM_UP_S = 300.0

Sweep = tuple[Floats, list[slice]]


def _sweep(lab: Lab, speed: float, shift: float) -> Sweep:
    """A path across the span, and the stretches at `speed` that count. A slow one hurries between them."""
    size, way = abs(speed), math.copysign(1.0, speed)
    spans = min(math.ceil(0.7 * PLACES * AVERAGED_S * size / lab.span), 0.6 * lab.room / lab.span + 1e-9)
    span = lab.span * max(int(spans), 1)
    cell, fastest = span / PLACES, max(size, lab.pace)
    if size * (lab.ramp_s(fastest) + lab.settle_s + 1.5 * AVERAGED_S) < cell:
        lead, counted = lab.ticks(lab.ramp_s(fastest) + lab.settle_s), lab.ticks(AVERAGED_S)
        gap = cell - size * (lead + counted) * lab.period_s
        aside = gap * np.array(UNEVEN) * (1.0 - 2.0 * shift)
        legs, firsts = [(speed, lead + counted)], [lead]
        for further in np.diff(aside):
            legs += [lab.leg(way * (gap + further), fastest), legs[0]]
            firsts.append(firsts[-1] + legs[-2][1] + lead + counted)
        before = (lead + counted / 2) * size * lab.period_s - cell * (0.3 + SHIFTED * shift) - aside[0]
    else:
        run_up_s = min(lab.settle_s, 0.15 * lab.room / size - lab.ramp_s(size) / 2)
        lead, counted = lab.ticks(lab.ramp_s(size) + max(run_up_s, 0.0)), max(lab.ticks(cell / size), 4)
        legs, firsts = [(speed, lead + PLACES * counted)], [lead + counted * place for place in range(PLACES)]
        before = size * (lead * lab.period_s - lab.ramp_s(size) / 2)
    path = lab.path(lab.centre - way * (span / 2 + before), legs)
    # A slow axis may stick for good, and look like a dead encoder. The guard still lets it go back.
    if lab.limits.travel and size < 0.3 * lab.pace:
        back = min(2.0 * DOUBTED_ERROR * lab.limits.following_error, 0.5 * cell)
        path = np.append(path, lab.path(path[-1], [lab.leg(-way * back, lab.pace)]))
    return path, [slice(first, first + counted) for first in firsts]


def _steady(lab: Lab, samples: Samples, stretch: slice) -> tuple[float, ...]:
    """Over `stretch`: the speed, friction and load, whether it slid, the motor's torque, and the current."""
    position, command = samples.position[stretch], samples.command[stretch][:-1]
    steps, weights = np.diff(position) / lab.period_s, tukey(len(command) + 2, 0.4)[1:-1]
    weights /= weights.sum()
    speed, load = weights @ steps, lab.physical.full * lab.load(position)
    # By parts, so that the position is differenced only once.
    acceleration = -np.gradient(np.pad(weights, 1), lab.period_s) @ np.pad(steps - speed, 1)
    torque = weights @ lab.torque(command, speed)
    friction = torque - lab.physical.full * lab.model.inertia * acceleration - load
    asked = np.diff(samples.reference[stretch]).mean()
    apart = max(math.ceil(2.0 * lab.noise_band / (abs(asked) or 1e-300)), 3)
    slid = ((position[apart:] - position[:-apart]) * np.sign(asked) > 0.2 * abs(asked) * apart).all()
    return speed, friction, load, slid, torque, abs(weights @ samples.current_a[stretch][1:])


def _plan(lab: Lab, count: int) -> tuple[Floats, list[tuple[int, int, Sweep]], float]:
    """The speeds, the sweeps and their time. The second round is in reverse, so a steady drift cancels."""
    slowest = max(lab.top_speed / 100, 6.0 * lab.noise_band / AVERAGED_S, 6.0 * lab.model.presliding)
    sizes = np.geomspace(min(slowest, lab.top_speed / 4), lab.top_speed, count)
    speeds = np.append(-sizes[::-1], sizes)
    order = [(0, size) for size in range(count)][::-1] + [(1, size) for size in range(count)]
    slots = [(turn, slot) for turn, size in order for slot in (count + size, count - 1 - size)]
    sweeps = [(turn, slot, _sweep(lab, speeds[slot], turn)) for turn, slot in slots]
    paths, time_s = [path for *_, (path, _) in sweeps], 0.0
    for before, path in zip([np.array([lab.centre]), *paths], paths, strict=False):
        time_s += lab.job_s(before[-1], path)
    if time_s > ALLOWED_S and count > FEWEST_SPEEDS:
        return _plan(lab, count - 1)
    return speeds, sweeps, time_s


def curve_s(lab: Lab) -> float:
    return _plan(lab, SPEEDS)[2]


def _drift(speeds: Floats, friction: Floats) -> float:
    """Half of the change from the first passes to the last, which are the fastest of either round.

    The two rounds cancel only a steady drift, and a rig warms fastest at first.
    """
    first, second = np.split(friction * np.sign(speeds), 2)
    fastest = np.argsort(np.abs(speeds))[-4:]
    return abs(float((first - second)[:, fastest].mean())) / 2 if len(speeds) else 0.0


def curve(lab: Lab) -> Measured:
    asked, sweeps, _ = _plan(lab, SPEEDS)
    passes, kept = np.zeros((2, PLACES, len(asked), 6)), np.ones(len(asked), bool)
    for turn, slot, (path, stretches) in sweeps:
        if kept[slot]:
            samples = lab.run(path, law=lambda _: lab.adaptive)
            passes[turn, :, slot] = [_steady(lab, samples, stretch) for stretch in stretches]
            # An axis that sticks at one speed is not tried at slower ones.
            if not turn and passes[turn, :, slot, 3].mean() < 0.25:
                kept &= ~((asked * asked[slot] > 0) & (np.abs(asked) <= abs(asked[slot])))
    both = passes.reshape(2 * PLACES, len(asked), -1)
    kept &= both[..., 3].mean(axis=0) >= 0.7
    speed, friction, load, _, commanded, current_a = np.moveaxis(both[:, kept], -1, 0)
    speeds, loss = speed.mean(axis=0), losses(lab, commanded, current_a)
    # The shaper may have slowed some passes, so each is brought to their mean speed.
    friction = friction - loss.lost - lab.physical.torque(lab.model.drag, 1.0) * (speed - speeds)
    shared = np.hypot(_drift(speeds, friction), loss.error.mean(axis=0))
    rows = zip(speeds, widened(mean(friction), shared), load.mean(axis=0), strict=True)
    table = [{"speed": v, **interval("friction", f), "load": held} for v, f, held in rows]
    found = Measured({"curve": table}, notes=loss.notes)
    measured = measured_torque(lab, commanded, current_a).mean(axis=0)
    if (np.abs(measured) > 0.0).all():
        for row, *torques in zip(table, commanded.mean(axis=0), measured, strict=True):
            row["torque_from_command"], row["torque_from_current"] = torques
    if not kept.all():
        stuck = ", ".join(f"{one:+.3g}" for one in asked[~kept])
        found.notes.append(
            f"The curve leaves out {stuck} {lab.unit}/s, where the axis does not slide steadily."
        )
    if min(np.sum(speeds > 0), np.sum(speeds < 0)) >= 4:
        _fit_stribeck(lab, found, speeds, friction, float(np.median(shared)))
    return found


def _fit_stribeck(lab: Lab, found: Measured, speeds: Floats, friction: Floats, error: float) -> None:
    """LuGre's steady curve. The fall from the static level is kept only if the speeds reach down into it."""
    forward, backward = 1.0 * (speeds > 0), -1.0 * (speeds < 0)
    weights = 1.0 / np.maximum(np.abs(friction.mean(axis=0)), 0.1 * np.abs(friction).mean())
    above_slowest = 1.01 * np.abs(speeds).min()
    knees = np.geomspace(np.abs(speeds).min(), max(np.abs(speeds).max() / 3, above_slowest), 16)

    def fit(levels: Floats, knee: float) -> tuple[float, Floats]:
        falls = [way * np.exp(-((speeds / knee) ** 2)) for way in (forward, backward) if knee]
        basis = np.column_stack([forward, backward, speeds, *falls]) * weights[:, None]
        terms = np.linalg.lstsq(basis, levels * weights)[0]
        return float(np.sum((basis @ terms - levels * weights) ** 2)), terms

    def stribeck(some: Floats) -> list[float]:
        knee = best_of(knees, lambda knee: fit(some.mean(axis=0), knee)[0])
        terms = fit(some.mean(axis=0), knee)[1]
        return [*terms[:3], *(terms[:2] + terms[3:]), math.log(knee), terms[3:].sum()]

    unit, terms = lab.physical.unit, jackknife(stribeck, friction)
    units = {"coulomb_forward": unit, "coulomb_backward": unit, "viscous": f"{unit} per {lab.unit}/s"}
    shared = error * np.array([1.0, 1.0, 1.0 / np.abs(speeds).max(), 1.0, 1.0])
    if terms[-1, 1] > 0.0 and terms[-2, 0] > math.log(above_slowest):
        units |= {"static_forward": unit, "static_backward": unit, "stribeck_speed": f"{lab.unit}/s"}
        found.state(units, np.vstack([widened(terms[:5], shared), np.exp(terms[5])]))
    else:
        terms = jackknife(lambda some: fit(some.mean(axis=0), 0.0)[1], friction)
        found.state(units, widened(terms, shared[:3]))
        found.notes.append("These speeds do not resolve a Stribeck fall, so the curve gives no static level.")


def warm_up(lab: Lab) -> Measured:
    """To and fro at one speed. Half the difference between the two ways is free of any load."""
    sweeps, trips = [_sweep(lab, way * 0.6 * lab.top_speed, 0.5) for way in (1, -1)], []
    began_s, middles_s = lab.time_s, []
    while (start_s := lab.time_s - began_s) < WARM_UP_S:
        runs = [(lab.run(path), stretches) for path, stretches in sweeps]
        trips.append([np.mean([_steady(lab, run, one) for one in some], axis=0) for run, some in runs])
        middles_s.append((start_s + lab.time_s - began_s) / 2)
    _, friction, _, _, commanded, current_a = np.moveaxis(np.array(trips), -1, 0)
    loss = losses(lab, commanded, current_a)
    levels, shared = np.column_stack([middles_s, (friction - loss.lost) @ [0.5, -0.5]]), loss.error.mean()
    groups = np.array_split(levels, max(min(len(trips) // 3, 20), 1))
    rows = [
        {"time_s": group[:, 0].mean(), **interval("friction", widened(mean(group[:, 1]), shared))}
        for group in groups
    ]
    found, unit = Measured({"warm_up": rows}, notes=loss.notes), lab.physical.unit
    times_s = np.geomspace(5.0, 3.0 * WARM_UP_S, 16)

    def fade(some: Floats) -> list[float]:
        time_s, friction = np.vstack(list(some)).T

        def fit(fade_s: float) -> tuple[Floats, ...]:
            return np.polyfit(np.exp(-time_s / fade_s), friction, 1, full=True)

        fade_s = best_of(times_s, lambda one: fit(one)[1].sum())
        extra, warm = fit(fade_s)[0]
        return [warm + extra, warm, math.log(fade_s), extra]

    terms = jackknife(fade, np.array([*groups, None], object)[:-1]) if len(groups) > 3 else None
    if terms is not None and terms[3, 1] * terms[3, 2] > 0.0 and terms[2, 0] < math.log(0.99 * times_s[-1]):
        found.state(
            {"cold_friction": unit, "warm_friction": unit, "warm_up_s": "s"},
            np.vstack([widened(terms[:2], shared), np.exp(terms[2])]),
        )
    else:
        found.notes.append(f"Friction does not settle toward a new level within {WARM_UP_S:g} s of running.")
    return found
