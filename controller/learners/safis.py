"""SAFIS extended: first-order consequents under one shared covariance.

    output = w . common + sum over rules of share * (level + slope . (input - centre) + c . term)

`common` and `term` are regressors of the caller's own: the first have one weight each, the second one
in every rule. The output is linear in the weights, so the EKF is exact, and it corrects every rule that
fired. Rules are added as in the paper and then stay put. `safis_published` is the paper's own network.

Each sample: fill `input` (and `common`, `term`), then call `safis_predict` or `safis_learn`.
"""

import math

from stiction.controller.learners.ekf import (
    HUGE,
    ekf_append,
    ekf_drift,
    ekf_layout,
    ekf_output,
    ekf_remove,
    ekf_update,
)
from stiction.controller.learners.rules import (
    GrowthSettings,
    rules_add,
    rules_fire,
    rules_layout,
    rules_remove,
    rules_start,
    rules_volume,
    rules_want_another,
)
from stiction.kernel import kernel
from stiction.records import Layout, Record, fill, layout
from stiction.settings import NonNegative, Positive

# A rule's worth is averaged over about this many of the samples that it wins.
WORTH_SAMPLES = 100.0


class SafisSettings(GrowthSettings, frozen=True, kw_only=True):
    prune_below: NonNegative = 1e-5
    prior: Positive = 1.0  # The first variance of each weight.
    drift: NonNegative = 0.0  # The variance that each weight gains a sample.
    noise: Positive = 1e-4  # The variance of the error that cannot be learned.


def safis_layout(
    inputs: int, capacity: int, slopes: int | None = None, terms: int = 0, common: int = 0
) -> Layout:
    """Up to `capacity` rules. Their consequents slope along the first `slopes` inputs: by default all.

    Learning costs as the square of `common + rules * (1 + slopes + terms)`.
    """
    per_rule = 1 + (inputs if slopes is None else slopes) + terms
    return layout(
        input=(float, (inputs,)),
        term=(float, (terms,)),
        common=(float, (common,)),
        rules=rules_layout(inputs, capacity),
        worth=(float, (capacity,)),  # How far the output would move without each rule.
        # Of a new rule's weights: its level, its slopes, then its terms.
        prior=(float, (per_rule,)),
        drift=(float, (per_rule,)),
        noise=float,
        ekf=ekf_layout(common + capacity * per_rule),  # The common weights, then rule after rule.
    )


def safis_start(net: Record, settings: SafisSettings) -> None:
    """Start with no rules and zero common weights.

    Afterwards `prior` and `drift` may be set weight by weight, and for the common weights
    `ekf.weight`, `ekf.drift`, and `ekf.prior` together with `ekf.diagonal`.
    """
    rules_start(net["rules"], settings)
    fill(net, prior=settings.prior, drift=settings.drift, noise=settings.noise)
    fill(net["ekf"], size=len(net["common"]), weight=0.0, columns=0.0)
    fill(net["ekf"], prior=settings.prior, diagonal=settings.prior, drift=settings.drift)


@kernel
def safis_predict(net: Record) -> float:
    """The output at `input`, or NaN if that is not finite. Leaves the regressors in `ekf.gradient`."""
    rules, gradient = net.rules, net.ekf.gradient
    if not rules_fire(rules, net.input):
        return math.nan
    for i in range(len(net.common)):
        gradient[i] = net.common[i]
    slopes = _slopes(net)
    for k in range(rules.count):
        level_at, share = safis_place(net, k), rules.share[k]
        gradient[level_at] = share
        for i in range(slopes):
            gradient[level_at + 1 + i] = share * (net.input[i] - rules.centre[k, i])
        for i in range(len(net.term)):
            gradient[level_at + 1 + slopes + i] = share * net.term[i]
    return ekf_output(net.ekf)


@kernel
def safis_learn(net: Record, target: float) -> float:
    """Perhaps add a rule, correct all weights, perhaps remove a rule. Returns the error beforehand."""
    error = target - safis_predict(net)
    if abs(error) < HUGE:
        remaining = target - safis_predict(net) if safis_grow(net, error) else error
        if ekf_update(net.ekf, remaining, net.noise):
            ekf_drift(net.ekf)
            safis_prune(net)
    return error


@kernel
def safis_grow(net: Record, error: float) -> bool:
    """After `safis_predict`: add a rule at `input` if eq. 17 asks for one."""
    if not rules_want_another(net.rules, error):
        return False
    safis_add_rule(net, net.rules.overlap * net.rules.distance)
    net.worth[net.rules.count - 1] = abs(error)
    return True


@kernel
def safis_add_rule(net: Record, width: float) -> None:
    """Add a rule at `input`, if there is room. It starts as the blend of the rules that fire there."""
    rules, ekf = net.rules, net.ekf
    if rules.count == len(rules.width) or not rules_fire(rules, net.input):
        return
    for slot in range(len(net.prior)):
        blend = 0.0
        for k in range(rules.count):
            level_at = safis_place(net, k)
            blend += rules.share[k] * ekf.weight[level_at + slot]
            for i in range(_slopes(net) if slot == 0 else 0):
                blend += rules.share[k] * ekf.weight[level_at + 1 + i] * (net.input[i] - rules.centre[k, i])
        ekf_append(ekf, blend, net.prior[slot], net.drift[slot])
    net.worth[rules.count] = math.sqrt(net.prior[0])
    rules_add(rules, net.input, width)


@kernel
def safis_prune(net: Record) -> None:
    """After `safis_predict`: remove the nearest rule if the others have long said the same as it.

    This is eq. 27 with the rule's worth in place of its consequent, which may well be zero.
    """
    rules, ekf = net.rules, net.ekf
    if rules.count < 2 or rules.prune_below == 0.0:
        return
    winner = rules.nearest
    own, others, others_share = 0.0, 0.0, 0.0
    for k in range(rules.count):
        part = 0.0
        for i in range(safis_place(net, k), safis_place(net, k + 1)):
            part += ekf.gradient[i] * ekf.weight[i]
        if k == winner:
            own = part
        else:
            others += part
            others_share += rules.share[k]
    if others_share == 0.0:
        return
    net.worth[winner] += (abs(own + others - others / others_share) - net.worth[winner]) / WORTH_SAMPLES
    if net.worth[winner] / rules_volume(rules, rules.width[winner]) < rules.prune_below:
        for _ in range(len(net.prior)):
            ekf_remove(ekf, safis_place(net, winner))
        rules_remove(rules, winner)
        for k in range(winner, rules.count):
            net.worth[k] = net.worth[k + 1]


@kernel
def safis_place(net: Record, rule: int) -> int:
    """Where a rule's weights begin in `ekf.weight`."""
    return len(net.common) + rule * len(net.prior)


@kernel
def _slopes(net: Record) -> int:
    return len(net.prior) - 1 - len(net.term)
