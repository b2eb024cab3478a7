"""The recurrent trainable neural network of Baruch, Olivares and Thomas (2005), eq. 1-9.

`X(k+1) = J X(k) + B U(k)`, `Z = tanh(X)`, `Y = tanh(C Z)`, with `J` diagonal and one output. Here `J`
is `pole`, `B` is `input_weight` and `C` is `output_weight`. Signals must be scaled to within +-1.

Each sample: `rtnn_learn` from the error of the last output, fill `input`, then `rtnn_step`.
"""

import math
from typing import Literal

import numpy as np

from stiction.controller.learners.ekf import HUGE, ekf_correct, ekf_drift, ekf_layout
from stiction.controller.learners.tanh import tanh
from stiction.kernel import clip, kernel
from stiction.records import Floats, Layout, Record, fill, layout
from stiction.settings import NonNegative, Positive, Settings

MAX_POLE = 0.999  # Eq. 4.
# Far past where tanh saturates, so these bind only on a signal that is broken or was never scaled.
MAX_WEIGHT = 100.0
MAX_INPUT = 1e3
MIN_SHARE = 1e-9


class RtnnSettings(Settings, frozen=True, kw_only=True):
    """How a network learns."""

    training: Literal["backpropagation", "ekf"] = "ekf"
    rate: NonNegative = 0.1  # Backpropagation: eta.
    momentum: NonNegative = 0.1  # Backpropagation: alpha.
    prior: Positive = 1.0  # EKF: the first variance of each weight.
    drift: NonNegative = 1e-7  # EKF: the variance that each weight gains a sample.
    noise: Positive = 1e-2  # EKF: the variance of the error that cannot be learned.
    spread: Positive = 0.5  # The first weights are drawn evenly from within +-spread.


def rtnn_layout(inputs: int, states: int, ekf: bool = True) -> Layout:
    """A network. Without `ekf` it has no room for a covariance, and can only backpropagate."""
    per_state, per_input = (float, (states,)), (float, (states, inputs))
    return layout(
        input=(float, (inputs,)),
        state=per_state,
        previous_state=per_state,
        hidden=per_state,
        output=float,
        pole=per_state,
        input_weight=per_input,
        output_weight=per_state,
        uses_ekf=bool,
        rate=float,
        momentum=float,
        noise=float,
        # Backpropagation's previous corrections.
        pole_change=per_state,
        input_weight_change=per_input,
        output_weight_change=per_state,
        # For the EKF: the derivative of each state by its own pole and input weights, through all the past.
        state_by_pole=per_state,
        state_by_input_weight=per_input,
        ekf=ekf_layout(states * (inputs + 2) if ekf else 1),
    )


def rtnn_start(net: Record, settings: RtnnSettings, random: np.random.Generator) -> None:
    """Give a zeroed network its settings and its first weights."""
    uses_ekf = settings.training == "ekf"
    fill(net, uses_ekf=uses_ekf, rate=settings.rate, momentum=settings.momentum, noise=settings.noise)
    for name in ("pole", "input_weight", "output_weight"):
        net[name] = random.uniform(-settings.spread, settings.spread, net[name].shape)
    net["pole"] = net["pole"].clip(-MAX_POLE, MAX_POLE)
    if uses_ekf:
        size = net["input_weight"].size + 2 * net["pole"].size
        if len(net["ekf"]["gain"]) < size:
            raise ValueError("EKF training needs rtnn_layout(..., ekf=True)")
        fill(net["ekf"], size=size, prior=settings.prior, diagonal=settings.prior, drift=settings.drift)


@kernel
def rtnn_rest(net: Record) -> None:
    """Forget the signal's past, and keep the weights."""
    net.output = 0.0
    for i in range(len(net.state)):
        net.state[i] = net.previous_state[i] = net.hidden[i] = net.state_by_pole[i] = 0.0
        net.pole_change[i] = net.output_weight_change[i] = 0.0
        for j in range(len(net.input)):
            net.input[j] = net.state_by_input_weight[i, j] = net.input_weight_change[i, j] = 0.0


@kernel
def rtnn_copy(net: Record, source: Record) -> None:
    """Take over the weights and the state: enough to step as `source` would, but not to learn."""
    for i in range(len(net.state)):
        net.state[i], net.pole[i] = source.state[i], source.pole[i]
        net.output_weight[i] = source.output_weight[i]
        for j in range(len(net.input)):
            net.input_weight[i, j] = source.input_weight[i, j]


@kernel
def rtnn_step(net: Record) -> float:
    """Take `input` and return the next output (eq. 1-3). An input that is NaN counts as zero."""
    for j in range(len(net.input)):
        net.input[j] = 0.0 if math.isnan(net.input[j]) else clip(net.input[j], -MAX_INPUT, MAX_INPUT)
    for i in range(len(net.state)):
        net.previous_state[i] = net.state[i]
        state = net.pole[i] * net.state[i]
        for j in range(len(net.input)):
            state += net.input_weight[i, j] * net.input[j]
        net.state[i] = state
    for i in range(len(net.state) if net.uses_ekf else 0):
        pole = net.pole[i]
        net.state_by_pole[i] = pole * net.state_by_pole[i] + net.previous_state[i]
        for j in range(len(net.input)):
            net.state_by_input_weight[i, j] = pole * net.state_by_input_weight[i, j] + net.input[j]
    # In a loop of its own, the compiler takes several states at once.
    for i in range(len(net.state)):
        net.hidden[i] = tanh(net.state[i])
    total = 0.0
    for i in range(len(net.state)):
        total += net.output_weight[i] * net.hidden[i]
    output = tanh(total)
    net.output = output
    return output


@kernel
def rtnn_learn(net: Record, error: float) -> None:
    """Learn from `error`, the target less the last output, by the training that was chosen."""
    rtnn_learn_share(net, error, 1.0)


@kernel
def rtnn_learn_share(net: Record, error: float, share: float) -> None:
    """`rtnn_learn` from a sample that counts for `share` of one."""
    if share > MIN_SHARE:
        if net.uses_ekf:
            rtnn_filter(net, error, net.noise / share)
        else:
            rtnn_backpropagate(net, share * error)


@kernel
def rtnn_backpropagate(net: Record, error: float) -> None:
    """Eq. 5-9 as printed. Eq. 9 leaves out the output's slope, and eq. 7-8 the recurrence."""
    if not abs(error) < HUGE:
        return
    # Eq. 5 in two halves: the previous corrections count before the new ones take their place.
    _move(net.pole, net.pole_change, net.momentum, math.inf)
    _move(net.input_weight, net.input_weight_change, net.momentum, math.inf)
    for i in range(len(net.state)):
        hidden_error = net.output_weight[i] * error * (1.0 - net.hidden[i] ** 2)  # Eq. 9.
        net.output_weight[i] += net.momentum * net.output_weight_change[i]
        net.output_weight_change[i] = error * (1.0 - net.output**2) * net.hidden[i]  # Eq. 6.
        net.pole_change[i] = hidden_error * net.previous_state[i]  # Eq. 7.
        for j in range(len(net.input)):
            net.input_weight_change[i, j] = hidden_error * net.input[j]  # Eq. 8.
    _move(net.pole, net.pole_change, net.rate, MAX_POLE)
    _move(net.input_weight, net.input_weight_change, net.rate, MAX_WEIGHT)
    _move(net.output_weight, net.output_weight_change, net.rate, MAX_WEIGHT)


@kernel
def rtnn_gradient(net: Record) -> None:
    """The exact gradient of the last output into `ekf.gradient`: C, J and B, state by state."""
    output_slope = 1.0 - net.output**2
    for i in range(len(net.state)):
        output_at, pole_at, inputs_at = _places(net, i)
        by_state = output_slope * net.output_weight[i] * (1.0 - net.hidden[i] ** 2)
        net.ekf.gradient[output_at] = output_slope * net.hidden[i]
        net.ekf.gradient[pole_at] = by_state * net.state_by_pole[i]
        for j in range(len(net.input)):
            net.ekf.gradient[inputs_at + j] = by_state * net.state_by_input_weight[i, j]


@kernel
def rtnn_filter(net: Record, error: float, noise: float) -> None:
    """One EKF step over all the weights."""
    rtnn_gradient(net)
    if not ekf_correct(net.ekf, error, noise):
        return
    gain = net.ekf.gain
    for i in range(len(net.state)):
        output_at, pole_at, inputs_at = _places(net, i)
        net.output_weight[i] = _bounded(net.output_weight[i] + gain[output_at] * error)
        net.pole[i] = clip(net.pole[i] + gain[pole_at] * error, -MAX_POLE, MAX_POLE)
        for j in range(len(net.input)):
            net.input_weight[i, j] = _bounded(net.input_weight[i, j] + gain[inputs_at + j] * error)
    ekf_drift(net.ekf)


@kernel
def rtnn_gain(net: Record, which: int) -> float:
    """How far the output would settle per unit of one input, linearised where the network is now."""
    total = 0.0
    for i in range(len(net.state)):
        by_state = net.output_weight[i] * (1.0 - net.hidden[i] ** 2)
        total += by_state * net.input_weight[i, which] / (1.0 - net.pole[i])
    gain: float = (1.0 - net.output**2) * total
    return gain


@kernel
def _places(net: Record, state: int) -> tuple[int, int, int]:
    """Where a state's output weight, pole and first input weight stand in the filter."""
    first = state * (len(net.input) + 2)
    return first, first + 1, first + 2


@kernel
def _move(weights: Floats, changes: Floats, share: float, bound: float) -> None:
    for k in range(weights.size):
        weights.flat[k] = clip(weights.flat[k] + share * changes.flat[k], -bound, bound)


@kernel
def _bounded(weight: float) -> float:
    return clip(weight, -MAX_WEIGHT, MAX_WEIGHT)
