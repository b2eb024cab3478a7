"""SAFIS as published: constant consequents, and an EKF that moves only the nearest rule (eq. 10-27).

The gradient is zero outside the winner, so the covariance stays block diagonal and each rule keeps a
small filter of its own: its consequent, its width, then its centre.
"""

import math

from stiction.controller.learners.ekf import HUGE, ekf_append, ekf_correct, ekf_layout, ekf_widen
from stiction.controller.learners.rules import (
    MIN_WIDTH,
    GrowthSettings,
    rules_add,
    rules_fire,
    rules_layout,
    rules_remove,
    rules_start,
    rules_volume,
    rules_want_another,
)
from stiction.kernel import clip, kernel
from stiction.records import Layout, Record, fill, layout
from stiction.settings import NonNegative, Positive

CONSEQUENT, WIDTH, CENTRE = range(3)


class PublishedSettings(GrowthSettings, frozen=True, kw_only=True):
    prior: Positive = 1.0  # p0.
    drift: NonNegative = 1e-4  # q.
    noise: Positive = 1.0  # R.


def published_layout(inputs: int, capacity: int) -> Layout:
    """A network of up to `capacity` rules."""
    return layout(
        input=(float, (inputs,)),
        rules=rules_layout(inputs, capacity),
        consequent=(float, (capacity,)),
        filters=(ekf_layout(CENTRE + inputs), (capacity,)),
        prior=float,
        drift=float,
        noise=float,
    )


def published_start(net: Record, settings: PublishedSettings) -> None:
    """Start with no rules."""
    rules_start(net["rules"], settings)
    fill(net, prior=settings.prior, drift=settings.drift, noise=settings.noise)


@kernel
def published_predict(net: Record) -> float:
    """The output at `input` (eq. 13), or NaN if that is not finite."""
    if not rules_fire(net.rules, net.input):
        return math.nan
    output = 0.0
    for k in range(net.rules.count):
        output += net.rules.share[k] * net.consequent[k]
    return output


@kernel
def published_learn(net: Record, target: float) -> float:
    """Add a rule, or else adjust the nearest and perhaps remove it. Returns the error beforehand."""
    rules = net.rules
    output = published_predict(net)
    error = target - output
    if not abs(error) < HUGE:
        return error
    if rules_want_another(rules, error):
        ekf = net.filters[rules.count]
        ekf.size = 0
        for _ in range(len(ekf.gain)):
            ekf_append(ekf, 0.0, net.prior, net.drift)
        net.consequent[rules.count] = error
        rules_add(rules, net.input, rules.overlap * rules.distance)
    elif rules.count > 0:
        winner = rules.nearest
        _adjust(net, winner, output, error)
        if abs(net.consequent[winner]) / rules_volume(rules, rules.width[winner]) < rules.prune_below:
            rules_remove(rules, winner)  # Eq. 27.
            for k in range(winner, rules.count):
                net.consequent[k] = net.consequent[k + 1]
                net.filters[k] = net.filters[k + 1]
    return error


@kernel
def published_gradient(net: Record, winner: int, output: float) -> None:
    """The gradient of the output just predicted, by the winner's parameters (eq. 20-22)."""
    rules, gradient = net.rules, net.filters[winner].gradient
    width = rules.width[winner]
    pull = 2.0 * (net.consequent[winner] - output) * rules.share[winner] / width**2
    gradient[CONSEQUENT] = rules.share[winner]
    gradient[WIDTH] = 0.0
    for i in range(len(net.input)):
        offset = net.input[i] - rules.centre[winner, i]
        gradient[CENTRE + i] = pull * offset
        gradient[WIDTH] += pull * offset**2 / width


@kernel
def _adjust(net: Record, winner: int, output: float, error: float) -> None:
    """Eq. 23-25."""
    rules, ekf = net.rules, net.filters[winner]
    published_gradient(net, winner, output)
    if ekf_correct(ekf, error, net.noise):
        net.consequent[winner] += ekf.gain[CONSEQUENT] * error
        rules.width[winner] = max(abs(rules.width[winner] + ekf.gain[WIDTH] * error), MIN_WIDTH)
        for i in range(len(net.input)):
            rules.centre[winner, i] = clip(
                rules.centre[winner, i] + ekf.gain[CENTRE + i] * error, -HUGE, HUGE
            )
        for i in range(ekf.size):
            ekf_widen(ekf, i, ekf.drift[i])
