"""How the `adaptive` law learns: from the tick that has just passed, along the path that the axis took."""

import math

from stiction.controller.laws.adaptive.basis import (
    BASIS,
    PER_WAVE,
    SHARED,
    TERMS,
    WAVES,
    Term,
    Wave,
    basis_bear,
)
from stiction.controller.laws.adaptive.history import acting
from stiction.controller.laws.adaptive.learning.model import (
    MOST_RULE,
    PER_RULE,
    RULES,
    dead_zone,
    inverse_gradient,
    inverse_terms,
)
from stiction.controller.laws.adaptive.learning.observer import (
    LEARNED,
    OBSERVER,
    TUNED,
    WEIGHTS,
    observer_correct,
    observer_predict,
    observer_remove,
    observer_restart,
)
from stiction.controller.laws.adaptive.learning.spectrum import SPECTRUM, spectrum_step
from stiction.controller.laws.interface import NOW
from stiction.controller.learners.ekf import ekf_drift, ekf_output, ekf_remove, ekf_update, ekf_widen
from stiction.controller.learners.rules import rules_remove
from stiction.controller.learners.safis import safis_grow, safis_place, safis_predict
from stiction.kernel import clip, kernel
from stiction.records import Record, layout

NOISE_RANGE = 100.0  # By which the variance in sliding may grow or shrink, to suit the innovations.

LEARNER = layout(
    basis=BASIS,
    observer=OBSERVER,
    spectrum=SPECTRUM,
    pace=float,  # The reference's greatest step of late.
    noise=float,
    bias=float,  # The running mean of the innovations.
    # Out, in standard deviations: how far each model was from predicting the error.
    innovation=float,
    tuned_innovation=float,
    learned=bool,  # Out: from the last tick.
    evidence=float,  # The ticks learned from, each weighted by how much it says.
)


@kernel
def learner_restart(learner: Record, history: Record) -> None:
    """Forget the recent past, after a gap in it or a change of model."""
    observer_restart(learner.observer, history)
    learner.bias = 0.0


@kernel
def learner_step(
    learner: Record, constants: Record, history: Record, inverse: Record, signals: Record, allowed: bool
) -> None:
    """Judge the last tick, and learn from it if that is `allowed` and it has something to teach."""
    learner.learned = False
    if signals.starting:
        basis_bear(learner.basis, 0.0)
        learner.noise, learner.pace = 1.0, 0.0
    if not history.ready:
        learner_restart(learner, history)
        return
    net, observer, path, reference = inverse.net, learner.observer, history.path, signals.reference[0]
    ekf, period_s = net.ekf, history.period_s
    newer, older = acting(history, history.commands)
    command = newer + history.part * (older - newer)

    # The observer works on the error, so the linear terms are the reference's, and free of noise.
    wanted = reference[NOW] - reference[NOW - 1]
    before, after = reference[NOW - 1] - reference[NOW - 2], reference[NOW + 1] - reference[NOW]
    inverse.aim = inverse.position = 0.5 * (path[NOW] + path[NOW + 1]) - (after - before) / 16.0
    inverse.speed = (0.75 * wanted + 0.125 * (before + after)) / period_s
    inverse.acceleration = 0.5 * (after - before) / period_s**2
    for index in range(WAVES):
        if not ekf.weight[TERMS + index * PER_WAVE + Wave.COGGING_COSINE.value]:
            net.waves[
                index
            ].centre = inverse.position  # The tuning's waves have no phase until it is learned.
    output = inverse_terms(inverse, net, learner.basis, path, 0.0)
    output += dead_zone(inverse, net, command)
    # Motion teaches only if of late it has stood out from the noise, and by far more if it is steady.
    slowest = math.sqrt(history.variance) + constants.level_spread * history.tick_distance
    slowest *= 10.0 if abs(after - before) <= 1e-6 * abs(wanted) else 1.0
    learner.pace = max(0.98 * learner.pace, abs(wanted))
    learns = (
        allowed
        and signals.fresh
        and wanted != 0.0
        and learner.pace > slowest
        and history.obeyed > history.delay + 1
    )
    if learns and _tend_rules(learner, constants, net):
        output = safis_predict(net)
    inverse_gradient(inverse, learner.basis)

    channels = WEIGHTS + ekf.size
    observer.push[LEARNED], observer.push[TUNED] = output - ekf_output(ekf), inverse.tuned_output
    for i in range(ekf.size):
        observer.push[WEIGHTS + i] = ekf.gradient[i]
    variance = _friction_variance(learner, constants, history, command - output) * inverse.friction**2
    # An unsteady lag blurs each change of the command, and so does a corner in the path.
    jerk = ekf.weight[Term.INERTIA.value] * (after - 2.0 * wanted + before) / period_s**2
    variance += (constants.lag_noise * (newer - older)) ** 2 + jerk**2
    observer_predict(observer, history, channels, newer, older, variance)
    if not signals.fresh:
        return

    error = history.errors[0]
    for i in range(ekf.size):
        ekf.gradient[i] = observer.position[WEIGHTS + i]
    deviation = math.sqrt(observer.position_variance + history.variance)
    learner.innovation = (error - observer.position[LEARNED] - ekf_output(ekf)) / deviation
    learner.tuned_innovation = (error - observer.position[TUNED]) / deviation
    observer_correct(observer, history, channels, error)
    if learns:
        learner.learned = True
        learner.evidence += 1.0 / (1.0 + variance / (constants.creep_noise * inverse.friction) ** 2)
        _correct_weights(learner, constants, inverse, deviation)
        residual = clip(learner.innovation, -constants.outlier, constants.outlier) / deviation
        rate = spectrum_step(learner.spectrum, constants, inverse.position, wanted, residual)
        if rate:
            _add_wave(learner, net, rate)
            learner_restart(learner, history)


@kernel
def _friction_variance(learner: Record, constants: Record, history: Record, surplus: float) -> float:
    """Of the last tick's friction. `surplus` is the command beyond the model's."""
    basis = learner.basis
    if basis.least_speed * basis.most_speed > 0.0:
        least = min(abs(basis.least_speed), abs(basis.most_speed))
        blur = basis.most_speed - basis.least_speed + history.rounding / basis.period_s
        extra = constants.creep_noise * blur / (least + blur)
    else:
        # An axis that is stuck when the model says that it should move shows it wrong, but not by how much.
        extra = 1.0 if history.step == 0.0 and surplus * basis.usual > 0.0 else constants.turn_noise
    return float(learner.noise * constants.sliding_noise**2 + extra**2)


@kernel
def _correct_weights(learner: Record, constants: Record, inverse: Record, deviation: float) -> None:
    ekf, innovation, outlier = inverse.net.ekf, learner.innovation, constants.outlier
    change = constants.slow_pace * (min(innovation**2, 4.0) - 0.7)
    learner.noise = clip(learner.noise * (1.0 + change), 1.0 / NOISE_RANGE, NOISE_RANGE)
    # Innovations that keep one sign widen the level and the load, so that a sudden change is learned fast.
    signed = clip(innovation, -outlier, outlier) * math.copysign(1.0, ekf.gradient[Term.LEVEL.value])
    learner.bias += constants.alarm_pace * (signed - learner.bias)
    alarm = max(abs(learner.bias) / math.sqrt(constants.alarm_pace / 2.0) - constants.alarm_at, 0.0)
    drift = constants.level_drift**2 + (constants.alarm_drift * alarm) ** 2
    ekf_widen(ekf, Term.LEVEL.value, drift)
    ekf_widen(ekf, Term.LOAD.value, drift * (constants.load_drift * inverse.friction) ** 2)
    ekf_update(ekf, innovation * deviation, deviation**2 * max(1.0, abs(innovation) / outlier))
    ekf_drift(ekf)
    for i in range(SHARED):
        if ekf.drift[i]:
            ekf.weight[i] += constants.forgetting * (inverse.tuned.ekf.weight[i] - ekf.weight[i])
        ekf.weight[i] = clip(ekf.weight[i], inverse.low[i], inverse.high[i])
    for i in range(SHARED, ekf.size):
        ekf.weight[i] = clip((1.0 - constants.forgetting) * ekf.weight[i], -MOST_RULE, MOST_RULE)


@kernel
def _add_wave(learner: Record, net: Record, rate: float) -> None:
    """In place of the weakest, unless there is one of that rate already."""
    ekf, spectrum, weakest, least = net.ekf, learner.spectrum, 0, math.inf
    reach = 0.5 * (spectrum.high - spectrum.low)
    for index in range(WAVES):
        wave, at, size = net.waves[index], TERMS + index * PER_WAVE, 0.0
        if wave.rate and abs(wave.rate + ekf.weight[at + Wave.STRETCH.value] / wave.reach - rate) < 1 / reach:
            return
        for part in range(Wave.STRETCH.value):
            size += ekf.weight[at + part] ** 2
        if size < least:
            weakest, least = index, size
    wave = net.waves[weakest]
    wave.rate, wave.centre, wave.reach = rate, spectrum.low + reach, reach
    for at in range(TERMS + weakest * PER_WAVE, TERMS + (weakest + 1) * PER_WAVE):
        ekf.weight[at] = 0.0
        ekf_widen(ekf, at, math.inf)


@kernel
def _tend_rules(learner: Record, constants: Record, net: Record) -> bool:
    """Grow a rule where there is none, and prune the least used if there is no room. True if either happened.

    Each pruning widens all rules, so that they come to span whatever stretch the axis works in.
    """
    rules, idlest = net.rules, 0
    for rule in range(rules.count):
        net.worth[rule] += constants.slow_pace * (rules.share[rule] - net.worth[rule])
        if net.worth[rule] < net.worth[idlest]:
            idlest = rule
    prunes = rules.count == RULES and rules.distance > rules.threshold
    if prunes:
        for _ in range(PER_RULE):
            observer_remove(
                learner.observer, safis_place(net, idlest), net.ekf.weight[safis_place(net, idlest)]
            )
            ekf_remove(net.ekf, safis_place(net, idlest))
        rules_remove(rules, idlest)
        for rule in range(idlest, rules.count):
            net.worth[rule] = net.worth[rule + 1]
        rules.threshold *= 1.0 + 1.0 / RULES
        safis_predict(net)
    grows = safis_grow(net, abs(learner.innovation) + 1e-9)
    if grows:
        net.worth[rules.count - 1] = 1.0 / RULES
    if prunes or grows:
        for rule in range(rules.count):
            rules.width[rule] = rules.overlap * rules.threshold
    return bool(prunes or grows)
