"""The `adaptive` law's inverse model: a SAFIS network from a path to the command that follows it.

    command = inertia*a + viscous*v + load + spring*q + gravity*sin(q) + dead_zone*sign(command)
              + (1 + level)*friction
              + sum over waves of (cogging(q) + ripple(q)*friction)
              + sum over rules of share(q) * (rule's load + rule's friction * friction)

`friction` is the weighted sum of the terms in basis.py. A wave is a sine along the position, of a period
that `tune` or spectrum.py found. The rules lie along the position too, and take what else changes with it and
the direction, such as a tight spot or a bent screw.
"""

import cmath
import math

import numpy as np

from stiction.controller.laws.adaptive.basis import (
    FASTEST_WAVE,
    LONG,
    PER_WAVE,
    SHARED,
    SHORT,
    TERMS,
    WAVES,
    Term,
    Wave,
    basis_step,
)
from stiction.controller.laws.adaptive.constants import Constants
from stiction.controller.laws.adaptive.prior import Belief, Scales
from stiction.controller.learners.rules import rules_fire
from stiction.controller.learners.safis import (
    SafisSettings,
    safis_layout,
    safis_place,
    safis_predict,
    safis_start,
)
from stiction.controller.model.tuning import MotorModel
from stiction.kernel import clip, kernel
from stiction.records import Floats, Record, fill, layout

RULES = 32
PER_RULE = 2
MOST_RULE = 0.5  # The bound on each of a rule's weights, in command.
FAINT = 0.02  # Where held commands barely reach a wave, near half the sampling rate, they give up on it.

_SAFIS = safis_layout(inputs=1, capacity=RULES, slopes=0, terms=PER_RULE - 1, common=SHARED)
# A wave's phase is `rate*(q - centre)`, and a rate of zero means no wave. `reach` is how far it was seen.
WAVE = layout(rate=float, centre=float, reach=float)
NET = layout(**{name: _SAFIS[name] for name in _SAFIS.names or ()}, waves=(WAVE, WAVES))

INVERSE = layout(
    net=NET,
    tuned=NET,  # As it began.
    low=(float, SHARED),
    high=(float, SHARED),
    friction=float,
    travel=float,
    stribeck_speed=float,
    period_s=float,
    dead_band=float,  # The command within which the dead zone's term turns over.
    arm=layout(load=float, gravity=float, rate=float, phase_rad=float),  # The tuning's.
    # In: the stretch of path to be followed.
    aim=float,
    position=float,  # Where the axis will be meanwhile.
    speed=float,
    acceleration=float,
    # Out:
    sliding=float,  # All friction, before the level and the rules.
    tuned_output=float,
    # Out of `friction_cone`, in command:
    load=float,  # Midway between breaking away each way,
    breakaway=float,  # its distance from each,
    running=float,  # and from what keeps the axis sliding.
    falling_speed=float,  # The Stribeck speed, over which the one falls to the other.
)


def prepare_inverse(
    inverse: Record,
    constants: Constants,
    model: MotorModel,
    beliefs: list[Belief],
    scales: Scales,
    count: float,
) -> None:
    """Fill a zeroed `INVERSE`."""
    mean, spread, low, high = np.array(beliefs).T
    fill(inverse, low=low, high=high, period_s=scales.period_s)
    fill(inverse, friction=scales.friction, travel=scales.travel, stribeck_speed=scales.stribeck_speed)
    inverse["arm"] = model.load, model.gravity, model.gravity_rate, model.gravity_phase_rad
    inverse["dead_band"] = constants.level_spread * scales.friction
    net, spacing = inverse["net"], constants.finest_counts * (count or scales.tick_distance)
    # The rules' spacing shrinks slowly, until they no longer reach round the path.
    growth = SafisSettings(max_distance=spacing, min_distance=spacing, decay=1.0 - constants.forgetting)
    safis_start(net, growth)
    fill(net["rules"], overlap=1.0, grow_above=0.0)
    prior, variance = (constants.place_spread * scales.friction) ** 2, spread**2
    fill(net, prior=prior, drift=0.5 * constants.forgetting * prior)
    ekf = net["ekf"]
    ekf["weight"][:SHARED], ekf["prior"][:SHARED], ekf["diagonal"][:SHARED] = mean, variance, variance
    ekf["drift"][:SHARED] = 0.5 * constants.forgetting * variance
    ekf["drift"][TERMS + Wave.STRETCH : SHARED : PER_WAVE] = 0.0  # A period does not change.
    # `tune` sees a few periods of its waves. One wave takes both ripple and cogging of its period.
    same = math.isclose(model.cogging_rate, model.ripple_rate, rel_tol=0.02)
    for wave, rate in zip(
        net["waves"], (model.ripple_rate, 0.0 if same else model.cogging_rate), strict=False
    ):
        fill(wave, rate=rate, reach=4.0 * math.tau / (rate or 1.0))
    # A sudden change may widen these two beyond the tuning's variance.
    net["ekf"]["prior"][[Term.LEVEL, Term.LOAD]] *= 2.5
    inverse["tuned"] = net


@kernel
def _stribeck_speed(inverse: Record, net: Record) -> float:
    return float(inverse.stribeck_speed * math.exp(net.ekf.weight[Term.STRIBECK_SPEED.value]))


@kernel
def _arm(inverse: Record, position: float) -> tuple[float, float]:
    """The share of gravity that acts at `position`, and the size of all that the gear carries there."""
    arm = inverse.arm
    sine = math.sin(arm.rate * position + arm.phase_rad)
    return sine, abs(arm.load + arm.gravity * sine)


@kernel
def _held_share(turn: float, part: float) -> complex:
    """The held command that moves the samples as a wave does, over the wave's value in mid-hold.

    The wave turns by `turn` radians a tick, and each hold begins the share `part` of a tick after a sample.
    """
    half = 0.5 * turn + 1e-9
    first, last = 0.5 * (1.0 - part) ** 2, 0.5 * part**2  # A hold's shares in three second differences.
    tick = cmath.rect(1.0, turn)
    held = first * tick + (1.0 - first - last) + last * tick.conjugate()
    size = (math.sin(half) / half) ** 2 * (1.0 + FAINT) / (held.real**2 + held.imag**2 + FAINT)
    return held.conjugate() * cmath.rect(size, turn * (0.5 - part))


@kernel
def _set_waves(net: Record, position: float, step: float, part: float, sliding: float) -> None:
    """Their terms, in a `step`. `sliding` is the friction there, in running frictions."""
    terms, weight = net.common, net.ekf.weight
    for index in range(WAVES):
        wave, at = net.waves[index], TERMS + index * PER_WAVE
        sine, cosine = 0.0, 0.0
        if wave.rate and abs(wave.rate * step) < math.tau:
            phase = (wave.rate + weight[at + Wave.STRETCH.value] / wave.reach) * (position - wave.centre)
            phase += wave.rate * step * weight[Term.WAVE_LEAD.value]
            value = cmath.rect(1.0, phase) * _held_share(wave.rate * step, part)
            sine, cosine = value.imag, value.real
        terms[at + Wave.COGGING_SINE.value], terms[at + Wave.COGGING_COSINE.value] = sine, cosine
        terms[at + Wave.RIPPLE_SINE.value] = sliding * sine
        terms[at + Wave.RIPPLE_COSINE.value] = sliding * cosine


@kernel
def inverse_terms(inverse: Record, net: Record, basis: Record, path: Floats, ticks: float) -> float:
    """Move `basis` along `path`, and set the inputs of `net`. Returns the command without the dead zone."""
    terms, weight, tuned = net.common, net.ekf.weight, inverse.tuned.ekf.weight
    basis.per_travel = math.exp(-weight[Term.TRAVEL.value]) / inverse.travel
    basis.per_stribeck_speed = 1.0 / _stribeck_speed(inverse, net)
    basis_step(basis, path, ticks, terms)
    terms[Term.GRAVITY.value], carried = _arm(inverse, inverse.position)
    terms[Term.CARRIED.value] = carried * terms[Term.COULOMB.value]
    level = 1.0 + weight[Term.LEVEL.value]
    sliding = tuned_output = 0.0
    for term in range(Term.COULOMB.value, TERMS):
        sliding += weight[term] * terms[term]
        tuned_output += tuned[term] * terms[term]
        terms[term] *= level
    net.input[0], net.term[0] = inverse.position, level * sliding / inverse.friction
    terms[Term.LOAD.value], terms[Term.SPRING.value] = 1.0, inverse.aim
    terms[Term.INERTIA.value], terms[Term.VISCOUS.value] = inverse.acceleration, inverse.speed
    terms[Term.ASYMMETRY.value], terms[Term.DEAD_ZONE.value] = abs(net.term[0]), 0.0
    _set_waves(net, inverse.position, inverse.speed * inverse.period_s, ticks % 1.0, net.term[0])
    for term in range(Term.COULOMB.value):
        tuned_output += tuned[term] * terms[term]
    inverse.sliding = sliding + weight[Term.ASYMMETRY.value] * abs(sliding) / inverse.friction
    inverse.tuned_output = tuned_output
    return safis_predict(net)


@kernel
def dead_zone(inverse: Record, net: Record, command: float) -> float:
    """After `inverse_terms`: what the driver's dead zone takes from `command`."""
    sign = clip(command / inverse.dead_band, -1.0, 1.0)
    net.common[Term.DEAD_ZONE.value] = net.ekf.gradient[Term.DEAD_ZONE.value] = sign
    inverse.tuned_output += inverse.tuned.ekf.weight[Term.DEAD_ZONE.value] * sign
    return float(net.ekf.weight[Term.DEAD_ZONE.value] * sign)


@kernel
def inverse_gradient(inverse: Record, basis: Record) -> None:
    """After `dead_zone`: add the weights in which the output is not linear to the gradient."""
    gradient, weight, terms = inverse.net.ekf.gradient, inverse.net.ekf.weight, inverse.net.common
    stribeck = (1.0 + weight[Term.LEVEL.value]) * weight[Term.STRIBECK.value]
    by_travel = (terms[Term.COULOMB_LONG.value] - terms[Term.COULOMB_SHORT.value]) / math.log(LONG / SHORT)
    gradient[Term.LEVEL.value] = inverse.sliding
    gradient[Term.STRIBECK_SPEED.value] = stribeck * basis.by_stribeck_speed
    gradient[Term.TRAVEL.value] = weight[Term.COULOMB.value] * by_travel
    gradient[Term.WAVE_LEAD.value] = 0.0
    for index in range(WAVES):
        wave, at, by_phase = inverse.net.waves[index], TERMS + index * PER_WAVE, 0.0
        for sine in (at + Wave.COGGING_SINE.value, at + Wave.RIPPLE_SINE.value):
            by_phase += weight[sine] * terms[sine + 1] - weight[sine + 1] * terms[sine]
        turn = wave.rate * inverse.speed * inverse.period_s
        if abs(turn) > FASTEST_WAVE:
            for i in range(at, at + PER_WAVE):
                gradient[i] = 0.0
        elif wave.rate:
            gradient[at + Wave.STRETCH.value] = by_phase * (inverse.position - wave.centre) / wave.reach
            gradient[Term.WAVE_LEAD.value] += by_phase * turn


@kernel
def friction_cone(inverse: Record, net: Record, position: float) -> None:
    """Set the commands at which `net` expects the axis to start and to stop, at `position`."""
    weight, rules = net.ekf.weight, net.rules
    net.input[0] = position
    rules_fire(rules, net.input)
    load, scale = weight[Term.LOAD.value] + weight[Term.SPRING.value] * position, 1.0
    sine, carried = _arm(inverse, position)
    load += weight[Term.GRAVITY.value] * sine
    _set_waves(net, position, inverse.speed * inverse.period_s, 0.5, 1.0 / inverse.friction)
    for at in range(TERMS, SHARED, PER_WAVE):
        for i in (at + Wave.COGGING_SINE.value, at + Wave.COGGING_COSINE.value):
            load += weight[i] * net.common[i]
        for i in (at + Wave.RIPPLE_SINE.value, at + Wave.RIPPLE_COSINE.value):
            scale += weight[i] * net.common[i]
    for rule in range(rules.count):
        load += rules.share[rule] * weight[safis_place(net, rule)]
        scale += rules.share[rule] * weight[safis_place(net, rule) + 1] / inverse.friction
    level = 1.0 + weight[Term.LEVEL.value]
    running = level * (weight[Term.COULOMB.value] + weight[Term.CARRIED.value] * carried)
    fall = level * weight[Term.STRIBECK.value]
    inverse.load = load + weight[Term.ASYMMETRY.value] * (running + fall) / inverse.friction
    inverse.running = max(scale * running + weight[Term.DEAD_ZONE.value], 0.3 * inverse.friction)
    inverse.breakaway = inverse.running + max(scale * fall, 0.0)
    inverse.falling_speed = _stribeck_speed(inverse, net)


def steady_commands(inverse: Record, net: Record, speeds: Floats) -> Floats:
    """The command for each steady speed, on average over the positions of late."""
    weight, count, arm = net["ekf"]["weight"], net["rules"]["count"], inverse["arm"]
    use, places = net["worth"][:count] / net["worth"][:count].sum(), net["rules"]["centre"][:count, 0]
    load, uneven = use @ weight[SHARED:].reshape(RULES, PER_RULE)[:count]
    # Rules, waves and levels can stand in for one another, so only their sum is true.
    for wave, own in zip(net["waves"], weight[TERMS:SHARED].reshape(WAVES, PER_WAVE), strict=True):
        if wave["rate"] and count:
            rate = wave["rate"] + own[Wave.STRETCH] / wave["reach"]
            mean = use @ np.exp(
                1j * rate * (places - wave["centre"]) - (rate * net["rules"]["width"][0]) ** 2 / 4
            )
            load += own[Wave.COGGING_SINE] * mean.imag + own[Wave.COGGING_COSINE] * mean.real
            uneven += own[Wave.RIPPLE_SINE] * mean.imag + own[Wave.RIPPLE_COSINE] * mean.real
    sines = np.sin(arm["rate"] * places + arm["phase_rad"])
    load += weight[Term.LOAD] + use @ (weight[Term.SPRING] * places + weight[Term.GRAVITY] * sines)
    carried = weight[Term.CARRIED] * (use @ np.abs(arm["load"] + arm["gravity"] * sines))
    square = (speeds * math.exp(-weight[Term.STRIBECK_SPEED]) / inverse["stribeck_speed"]) ** 2
    size = weight[Term.COULOMB] + carried + weight[Term.STRIBECK] * np.exp(-square)
    sliding = (1.0 + weight[Term.LEVEL]) * size * np.sign(speeds)
    added = (uneven * sliding + weight[Term.ASYMMETRY] * np.abs(sliding)) / inverse["friction"]
    commands = sliding + added + load + weight[Term.VISCOUS] * speeds
    return np.asarray(commands + weight[Term.DEAD_ZONE] * np.sign(commands))
