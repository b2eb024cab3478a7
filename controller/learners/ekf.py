"""An extended Kalman filter for the weights of a model with one output.

The covariance is kept as `P = U D U'`, with `U` unit upper triangular and `D` diagonal and positive,
so rounding cannot make it asymmetric or indefinite. A measurement is Bierman's update, and process
noise is Agee and Turner's. No variance ever exceeds the prior that its weight started with.
"""

import numpy as np

from stiction.controller.learners.lanes import (
    LANES,
    lanes_add_product,
    lanes_join,
    lanes_load,
    lanes_split,
    lanes_store,
)
from stiction.kernel import kernel
from stiction.records import Floats, Layout, Record, layout

# Errors and gradients this large come from a broken signal, and their squares would overflow.
HUGE = 1e30
# One sample may shrink a variance by no more than this, so that rounding never decides the result.
MAX_SHRINK = 1e-12


def ekf_layout(capacity: int) -> Layout:
    """A filter for up to `capacity` weights. A zeroed one is empty: fill it with `ekf_append`."""
    return layout(
        size=int,
        turn=int,  # The weight that `ekf_drift` served last.
        weight=(float, (capacity,)),
        gradient=(float, (capacity,)),  # In: of the model's output by each weight.
        gain=(float, (capacity,)),  # Out: how far each weight moves per unit of error.
        prior=(float, (capacity,)),
        drift=(float, (capacity,)),  # Process noise: the variance that each weight gains a step.
        diagonal=(float, (capacity,)),
        columns=(float, (capacity, capacity)),  # `columns[j, i]` is `U[i, j]`, for i < j.
        scratch=(float, (capacity,)),
    )


@kernel
def ekf_append(ekf: Record, weight: float, prior: float, drift: float) -> None:
    """Add a weight of variance `prior` that is independent of the others. There must be room."""
    new = ekf.size
    for i in range(new):
        ekf.columns[new, i] = 0.0
    ekf.weight[new] = weight
    ekf.gradient[new] = 0.0
    ekf.prior[new] = prior
    ekf.diagonal[new] = prior
    ekf.drift[new] = drift
    ekf.size = new + 1


@kernel
def ekf_remove(ekf: Record, index: int) -> None:
    """Drop a weight. Those after it move down, and the covariance of the rest is unchanged."""
    for i in range(index):
        ekf.scratch[i] = ekf.columns[index, i]
    _add_outer_product(ekf, index, ekf.diagonal[index])
    ekf.size -= 1
    for j in range(index, ekf.size):
        ekf.weight[j] = ekf.weight[j + 1]
        ekf.prior[j] = ekf.prior[j + 1]
        ekf.drift[j] = ekf.drift[j + 1]
        ekf.diagonal[j] = ekf.diagonal[j + 1]
        for i in range(j):
            ekf.columns[j, i] = ekf.columns[j + 1, i if i < index else i + 1]


@kernel
def ekf_output(ekf: Record) -> float:
    """`gradient . weight`: the output of a model that is linear in its weights."""
    total = 0.0
    for i in range(ekf.size):
        total += ekf.gradient[i] * ekf.weight[i]
    return total


@kernel
def ekf_update(ekf: Record, error: float, noise: float) -> bool:
    """Learn from `error`, target less output, whose variance at the true weights is `noise` > 0.

    Returns False, and changes nothing, if the error or the gradient is not finite or is absurd.
    """
    if not ekf_correct(ekf, error, noise):
        return False
    for i in range(ekf.size):
        ekf.weight[i] += ekf.gain[i] * error
    return True


@kernel
def ekf_correct(ekf: Record, error: float, noise: float) -> bool:
    """`ekf_update` for a model that keeps its own weights, and moves them by `gain * error`."""
    spread = ekf_spread(ekf)
    if not (abs(error) < HUGE and spread < HUGE):
        return False
    variance = max(noise, MAX_SHRINK * spread)
    inverse = 1.0 / variance
    gain, pull = ekf.gain, ekf.scratch
    for j in range(ekf.size):
        projected = ekf.scratch[j]
        gain[j] = ekf.diagonal[j] * projected
        pull[j] = -projected * inverse
        before = variance
        variance += projected * gain[j]
        inverse = 1.0 / variance
        ekf.diagonal[j] *= before * inverse
    for left in range(0, ekf.size, LANES):
        _sweep_columns(ekf, left)
    for j in range(ekf.size):
        gain[j] *= inverse
    return True


@kernel
def _sweep_columns(ekf: Record, left: int) -> None:
    """Bierman's step for `LANES` columns of U: each takes from the gain so far, and adds its own part."""
    gain, pull = ekf.gain, ekf.scratch
    top = left if left + LANES <= ekf.size else 0  # The rows above this make whole squares.
    if top:
        pulls, parts = lanes_split(lanes_load(pull, left)), lanes_split(lanes_load(gain, left))
        for i in range(0, top, LANES):
            gains = lanes_load(gain, i)
            for k in range(LANES):
                entries = lanes_load(ekf.columns[left + k], i)
                lanes_store(ekf.columns[left + k], i, lanes_add_product(entries, gains, pulls[k]))
                gains = lanes_add_product(gains, entries, parts[k])
            lanes_store(gain, i, gains)
    for j in range(left, min(left + LANES, ekf.size)):
        column, own_pull, part = ekf.columns[j], pull[j], gain[j]
        for row in range(np.uint64(top), np.uint64(j)):
            entry = column[row]
            column[row] = entry + gain[row] * own_pull
            gain[row] += entry * part


@kernel
def ekf_spread(ekf: Record) -> float:
    """`gradient' P gradient`: the variance of the output. Leaves `U' gradient` in `scratch`."""
    gradient, columns, last = ekf.gradient, ekf.columns, ekf.size - 1
    spread = 0.0
    for left in range(0, ekf.size, LANES):
        # Four columns at once, so that no sum waits for its own last addition.
        a, b, c, d = left, min(left + 1, last), min(left + 2, last), min(left + 3, last)
        sum_a, sum_b = lanes_join((gradient[a], 0.0, 0.0, 0.0)), lanes_join((gradient[b], 0.0, 0.0, 0.0))
        sum_c, sum_d = lanes_join((gradient[c], 0.0, 0.0, 0.0)), lanes_join((gradient[d], 0.0, 0.0, 0.0))
        for i in range(0, left, LANES):
            gradients = lanes_load(gradient, i)
            sum_a = lanes_add_product(sum_a, lanes_load(columns[a], i), gradients)
            sum_b = lanes_add_product(sum_b, lanes_load(columns[b], i), gradients)
            sum_c = lanes_add_product(sum_c, lanes_load(columns[c], i), gradients)
            sum_d = lanes_add_product(sum_d, lanes_load(columns[d], i), gradients)
        for k in range(LANES):
            j = left + k
            if j <= last:
                first, second, third, fourth = lanes_split((sum_a, sum_b, sum_c, sum_d)[k])
                for row in range(k):
                    first += columns[j, left + row] * gradient[left + row]
                projected = (first + second) + (third + fourth)
                ekf.scratch[j] = projected
                spread += ekf.diagonal[j] * projected * projected
    return spread


@kernel
def ekf_variance(ekf: Record, index: int) -> float:
    """One weight's variance."""
    variance: float = ekf.diagonal[index]
    for j in range(index + 1, ekf.size):
        variance += ekf.diagonal[j] * ekf.columns[j, index] ** 2
    return variance


@kernel
def ekf_widen(ekf: Record, index: int, variance: float) -> None:
    """Add `variance` to one weight's, up to its prior. The cost grows as the square of `index`."""
    room = min(variance, ekf.prior[index] - ekf_variance(ekf, index))
    if room > 0.0:
        for i in range(index):
            ekf.scratch[i] = 0.0
        ekf.scratch[index] = 1.0
        _add_outer_product(ekf, index + 1, room)


@kernel
def ekf_drift(ekf: Record) -> None:
    """One step of process noise. The weights take turns, which makes it `size` times cheaper."""
    ekf.turn = ekf.turn + 1 if ekf.turn + 1 < ekf.size else 0
    if ekf.size > 0 and ekf.drift[ekf.turn] > 0.0:
        ekf_widen(ekf, ekf.turn, ekf.size * ekf.drift[ekf.turn])


@kernel
def _add_outer_product(ekf: Record, count: int, scale: float) -> None:
    """`P += scale * v v'`, where `v` is the first `count` entries of `scratch`."""
    vector = ekf.scratch
    for j in range(count - 1, -1, -1):
        lead = vector[j]
        widened = ekf.diagonal[j] + scale * lead * lead
        scale /= widened
        pull = scale * lead
        scale *= ekf.diagonal[j]
        ekf.diagonal[j] = widened
        column = ekf.columns[j]
        for i in range(j):
            vector[i] -= lead * column[i]
            column[i] += pull * vector[i]


def covariance(ekf: Record) -> Floats:
    """`P`, multiplied out."""
    size = ekf["size"]
    root = (np.tril(ekf["columns"][:size, :size], -1).T + np.eye(size)) * np.sqrt(ekf["diagonal"][:size])
    product: Floats = root @ root.T
    return product
