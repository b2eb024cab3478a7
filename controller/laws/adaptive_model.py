"""The `adaptive` law's inverse model: a SAFIS network whose weights begin at the tuning's values."""

import math

import numpy as np

from stiction.controller.laws.adaptive_basis import (
    BASIS,
    FIRST_FRICTION,
    LONG,
    RIGID,
    SHORT,
    TERMS,
    Term,
    basis_step,
)
from stiction.controller.laws.interface import NOW, LawSetup
from stiction.controller.laws.preview import lead_ticks
from stiction.controller.laws.tuning import Gains, MotorModel
from stiction.controller.learners.safis import SafisSettings, safis_layout, safis_predict, safis_start
from stiction.kernel import clip, kernel
from stiction.records import Record, fill, layout

K = dict(  # KNOBS
    level=0.25,
    load=0.2,
    inertia=0.15,
    coulomb=0.15,
    rigid=0.3,
    short=0.3,
    long=0.15,
    stribeck=0.15,
    stribeck_other=0.2,
    damping=0.5,
    damping_other=0.1,
    asymmetry=0.1,
    shape=0.15,
    dead=0.1,
    rule_load=0.03,
    rule_friction=0.1,
    drift=1e-5,
    spacing=0.35,
    overlap=1.0,
    short_travel=0.3,
    long_travel=3.0,
    damping_mean=0.7,
    rule_drift=1e-5,
    unit=0.7,
    doubt=0.1,
    doubt_slip=1.0,
    doubt_jitter=0.1,
    level_drift=0.01,
    load_drift=0.002,
    handover=1e-3,
    outlier=3.0,
    alarm=2.0,
    alarm_drift=0.05,
    alarm_memory=0.15,
    slip_counts=1.0,
)
RULES = 14
NET = safis_layout(inputs=1, capacity=RULES, slopes=0, terms=1, common=TERMS)

INVERSE = layout(
    basis=BASIS,
    net=NET,
    friction=float,  # The tuning's typical friction: the scale of every other figure.
    endless=bool,  # The rules then lie along the speed, not the position.
    per_input=float,
    per_dead_band=float,
    tuned=(float, TERMS),  # The common weights as they began.
    # Out: the feed-forward as learned, and as the tuning alone would have it.
    output=float,
    tuned_output=float,
)


def guess_model(gains: Gains, period_s: float) -> MotorModel:
    """A frictionless mass that `gains` would suit. Too high a gain only slows the learning."""
    stiffness = max(gains.kp, gains.ki * period_s, 1e-12)
    rate = min(0.5 / period_s, 1.4 * stiffness / gains.kd if gains.kd else math.inf)
    return MotorModel(gain=rate**2 / stiffness, viscous=rate / 2.0, lag_s=period_s / 2.0)


def prepare_inverse(
    inverse: Record, model: MotorModel, setup: LawSetup, rules: bool, presliding: bool
) -> None:
    """Fill a zeroed `INVERSE`."""
    period_s = setup.period_s
    coulomb = (model.coulomb_forward + model.coulomb_backward) / 2.0
    stribeck = max((model.breakaway_forward + model.breakaway_backward) / 2.0 - coulomb, 0.0)
    friction = max(coulomb, 0.01) if setup.model else 0.1
    # What friction alone does to the speed and position in one tick sets the scales that `tune` did not see.
    tick_speed = model.gain * friction * period_s
    travel = model.presliding or 0.1 * tick_speed * period_s
    stribeck_speed = model.stribeck_speed or tick_speed
    basis = inverse["basis"]
    fill(
        basis,
        period_s=period_s,
        lead=lead_ticks(model.lag_s, period_s),
        per_stribeck_speed=1 / stribeck_speed,
    )
    if presliding:
        basis["contacts"]["per_travel"] = (
            np.array([1.0, 0.0, 1 / K["short_travel"], 1 / K["long_travel"]]) / travel
        )

    mean, spread = np.zeros(TERMS), np.zeros(TERMS)
    damping = math.sqrt(friction * travel / model.gain) / period_s
    soft = float(model.presliding > 0.0 and presliding)
    contacts = np.array([0.0, K["rigid"], K["short"], K["long"]])
    for term, value, doubt in (
        (Term.LEVEL, 0.0, K["level"]),
        (
            Term.LOAD,
            model.load + (model.coulomb_forward - model.coulomb_backward) / 2.0,
            K["load"] * friction,
        ),
        (Term.INERTIA, 1.0 / model.gain, K["inertia"] / model.gain),
        (Term.VISCOUS, model.viscous / model.gain, K["inertia"] * (model.viscous + 2.0) / model.gain),
        (Term.SPRING, model.spring, 0.2 * abs(model.spring) + 1e-9),
        (Term.DEAD_ZONE, model.dead_zone, K["dead"] * friction),
        (Term.ASYMMETRY, 0.0, K["asymmetry"] * friction),
        (Term.NARROW_STRIBECK, 0.0, K["shape"] * friction),
        (Term.WIDE_STRIBECK, 0.0, K["shape"] * friction),
        (Term.STRIBECK_DAMPING, 0.0, K["damping"] * damping * (stribeck / friction + 0.1)),
    ):
        mean[term], spread[term] = value, doubt
    spread[Term.COULOMB : Term.STRIBECK] = friction * contacts
    spread[Term.STRIBECK : Term.DAMPING] = K["stribeck_other"] * friction * contacts / 0.3
    spread[Term.DAMPING : Term.ASYMMETRY] = K["damping_other"] * friction
    for term, value, doubt in (
        (Term.COULOMB, coulomb, K["coulomb"] * friction),
        (Term.STRIBECK, stribeck, K["stribeck"] * friction),
        (Term.DAMPING, soft * K["damping_mean"] * damping, K["damping"] * damping),
    ):
        mean[term], spread[term] = value, doubt
    mean[Term.COULOMB + RIGID], mean[Term.STRIBECK + RIGID] = (1.0 - soft) * coulomb, (1.0 - soft) * stribeck
    if setup.model is None:
        mean[:] = 0.0
        spread[[Term.INERTIA, Term.VISCOUS, Term.COULOMB]] *= 5.0

    net = inverse["net"]
    growth = SafisSettings(
        max_distance=K["spacing"],
        min_distance=K["spacing"],
        overlap=K["overlap"],
        grow_above=1e-3 * friction if rules else math.inf,
        prune_below=1e-6 * friction,
    )
    safis_start(net, growth)
    prior = (friction * np.array([K["rule_load"], K["rule_friction"]])) ** 2
    fill(net, prior=prior, drift=K["rule_drift"] * prior)
    for name, values in (
        ("weight", mean),
        ("prior", spread**2),
        ("diagonal", spread**2),
        ("drift", K["drift"] * spread**2),
    ):
        net["ekf"][name][:TERMS] = values
    fill(inverse, friction=friction, tuned=mean, endless=False, per_dead_band=1.0 / (0.2 * friction))
    inverse["per_input"] = (
        1.0 / (setup.resolution * 1000 * K["unit"] + 1e-9)
        if setup.travel is None
        else 4.0 / K["unit"] / (setup.travel[1] - setup.travel[0]) * 2
    )


@kernel
def inverse_step(inverse: Record, signals: Record) -> None:
    """Set both outputs, and leave the learned one's gradient in `net.ekf.gradient`."""
    net, basis = inverse.net, inverse.basis
    terms, weight, tuned = net.common, net.ekf.weight, inverse.tuned
    basis_step(basis, signals, terms)
    position = signals.reference[0, NOW] + basis.speed * (basis.lead + 0.5) * basis.period_s
    terms[Term.LOAD.value], terms[Term.SPRING.value] = 1.0, position
    terms[Term.LEVEL.value] = terms[Term.DEAD_ZONE.value] = 0.0
    level = 1.0 + weight[Term.LEVEL.value]
    tuned_output = output = friction = 0.0
    for term in range(TERMS):
        tuned_output += tuned[term] * terms[term]
        if term >= FIRST_FRICTION:
            friction += weight[term] * terms[term]
            terms[term] *= level
        output += weight[term] * terms[term]
    # The driver's dead zone follows the sign of the command, where friction follows that of the motion.
    output -= level * weight[Term.DEAD_ZONE.value] * basis.direction
    sign = clip(output * inverse.per_dead_band, -1.0, 1.0)
    terms[Term.DEAD_ZONE.value] = sign - level * basis.direction
    friction -= weight[Term.DEAD_ZONE.value] * basis.direction
    tuned_output -= tuned[Term.DEAD_ZONE.value] * basis.direction
    tuned_output += tuned[Term.DEAD_ZONE.value] * clip(tuned_output * inverse.per_dead_band, -1.0, 1.0)

    net.input[0] = position * inverse.per_input
    net.term[0] = friction / inverse.friction * level
    inverse.output, inverse.tuned_output = safis_predict(net), tuned_output
    net.ekf.gradient[Term.LEVEL.value] = friction
