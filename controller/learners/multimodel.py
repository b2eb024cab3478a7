"""The fuzzy-neural hierarchical multi-model of Baruch, Olivares and Thomas (2005), eq. 10-14.

Three overlapping memberships of one signal, negative, zero and positive, each have a lower RTNN. An
upper RTNN filters their weighted sum. The same record can also be the single RTNN that the paper
compares it with, so that one compiled law serves both.

Each sample: `multimodel_learn` from the last output, fill `input`, then `multimodel_step`.
"""

import math

import msgspec
import numpy as np

from stiction.controller.learners.rtnn import (
    RtnnSettings,
    rtnn_copy,
    rtnn_gain,
    rtnn_layout,
    rtnn_learn,
    rtnn_learn_share,
    rtnn_rest,
    rtnn_start,
    rtnn_step,
)
from stiction.kernel import clip, kernel
from stiction.records import Floats, Layout, Record, fill, layout
from stiction.settings import Positive

NEGATIVE, ZERO, POSITIVE = range(3)
RULES = 3
# The upper network starts by passing its input on, over this range. One nearly straight state and one
# bent one, with opposite signs, undo the output's tanh.
UPPER_RANGE = 0.55
UPPER_INPUT_WEIGHTS = (0.5, 1.2)


class MultiModelSettings(RtnnSettings, frozen=True, kw_only=True):
    upper_pace: Positive = 0.003  # How fast the upper network learns, beside the lower ones.


def multimodel_layout(inputs: int, states: int) -> Layout:
    """A multi-model whose lower networks have `states` states each."""
    return layout(
        input=(float, (inputs,)),
        rules=int,  # RULES, or 1 for the single RTNN, which is then `lower[0]`.
        share=(float, (RULES,)),  # The normalised memberships, w in eq. 11.
        lower=(rtnn_layout(inputs, states), (RULES,)),
        upper=rtnn_layout(1, len(UPPER_INPUT_WEIGHTS)),
        output=float,
    )


def multimodel_start(
    model: Record, settings: MultiModelSettings, random: np.random.Generator, single: bool = False
) -> None:
    """Give a zeroed model its settings and its first weights."""
    model["rules"] = 1 if single else RULES
    model["share"][0] = 1.0
    for net in model["lower"]:
        rtnn_start(net, settings, random)
    paced = {
        name: settings.upper_pace * getattr(settings, name) for name in ("rate", "momentum", "prior", "drift")
    }
    upper = model["upper"]
    rtnn_start(upper, msgspec.structs.replace(settings, **paced), random)
    passed = np.linspace(0.0, UPPER_RANGE, 12)
    hidden = np.tanh(np.outer(passed, UPPER_INPUT_WEIGHTS))
    fill(upper, pole=0.0, output_weight=np.linalg.lstsq(hidden, np.arctanh(passed))[0])
    upper["input_weight"][:, 0] = UPPER_INPUT_WEIGHTS


@kernel
def fuzzify(share: Floats, signal: float) -> None:
    """Normalised memberships: negative on [-1, 0.5], zero on [-0.5, 0.5], positive on [-0.5, 1]."""
    signal = 0.0 if math.isnan(signal) else clip(signal, -1.0, 1.0)
    negative = max(0.5 - signal, 0.0) / 1.5
    zero = max(1.0 - 2.0 * abs(signal), 0.0)
    positive = max(0.5 + signal, 0.0) / 1.5
    total = negative + zero + positive
    share[NEGATIVE], share[ZERO], share[POSITIVE] = negative / total, zero / total, positive / total


@kernel
def multimodel_rest(model: Record) -> None:
    """Forget the signal's past, and keep the weights."""
    model.output = 0.0
    for rule in range(RULES):
        rtnn_rest(model.lower[rule])
    rtnn_rest(model.upper)


@kernel
def multimodel_copy(model: Record, source: Record) -> None:
    """`rtnn_copy` for every network."""
    model.rules = source.rules
    for rule in range(source.rules):
        model.share[rule] = source.share[rule]
        rtnn_copy(model.lower[rule], source.lower[rule])
    rtnn_copy(model.upper, source.upper)


@kernel
def multimodel_step(model: Record, signal: float) -> float:
    """Give every lower network `input`, and return the next output. `signal` chooses among them."""
    for rule in range(model.rules):
        for j in range(len(model.input)):
            model.lower[rule].input[j] = model.input[j]
    return multimodel_blend(model, signal)


@kernel
def multimodel_blend(model: Record, signal: float) -> float:
    """`multimodel_step` for lower networks that each have an input of their own (eq. 10-12)."""
    if model.rules == RULES:
        fuzzify(model.share, signal)
    output = 0.0
    for rule in range(model.rules):
        output += model.share[rule] * rtnn_step(model.lower[rule])
    if model.rules == RULES:
        model.upper.input[0] = output
        output = rtnn_step(model.upper)
    model.output = output
    return output


@kernel
def multimodel_learn(model: Record, target: float) -> None:
    """Learn what the last output should have been, from the local and global errors of eq. 13."""
    for rule in range(model.rules):
        net = model.lower[rule]
        rtnn_learn_share(net, target - net.output, model.share[rule])
    if model.rules == RULES:
        rtnn_learn(model.upper, target - model.output)


@kernel
def multimodel_correct(model: Record, error: float) -> None:
    """Learn as a controller, which has no target: each rule takes its share of `error` (eq. 14)."""
    for rule in range(model.rules):
        rtnn_learn_share(model.lower[rule], error, model.share[rule])
    if model.rules == RULES:
        rtnn_learn(model.upper, error)


@kernel
def multimodel_gain(model: Record, which: int) -> float:
    """How far the output would settle per unit of one input, with the memberships held."""
    gain = 0.0
    for rule in range(model.rules):
        gain += model.share[rule] * rtnn_gain(model.lower[rule], which)
    return gain * rtnn_gain(model.upper, 0) if model.rules == RULES else gain
