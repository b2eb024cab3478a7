"""An extended Kalman filter for the weights of a model with one output.

The covariance is kept as `P = U D U'`, with `U` unit upper triangular and `D` diagonal and positive,
so rounding cannot make it asymmetric or indefinite. A measurement is Bierman's update, and process
noise is Agee and Turner's. No variance ever exceeds the prior that its weight started with.
"""

import numpy as np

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
        error_variance=float,  # Out: what the filter expected of the latest error.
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
    gain = ekf.gain
    for j in range(ekf.size):
        projected = ekf.scratch[j]
        weighted = ekf.diagonal[j] * projected
        pull = projected * inverse
        before = variance
        variance += projected * weighted
        inverse = 1.0 / variance
        ekf.diagonal[j] *= before * inverse
        column = ekf.columns[j]
        for i in range(j):
            entry = column[i]
            column[i] = entry - gain[i] * pull
            gain[i] += entry * weighted
        gain[j] = weighted
    for j in range(ekf.size):
        gain[j] *= inverse
    ekf.error_variance = variance
    return True


@kernel
def ekf_spread(ekf: Record) -> float:
    """`gradient' P gradient`: the variance of the output. Leaves `U' gradient` in `scratch`."""
    gradient = ekf.gradient
    spread = 0.0
    for j in range(ekf.size):
        column = ekf.columns[j]
        # Four sums side by side, because the compiler may not reorder one.
        first, second, third, fourth = gradient[j], 0.0, 0.0, 0.0
        for block in range(j >> 2):
            i = np.uint64(4 * block)
            first += column[i] * gradient[i]
            second += column[i + np.uint64(1)] * gradient[i + np.uint64(1)]
            third += column[i + np.uint64(2)] * gradient[i + np.uint64(2)]
            fourth += column[i + np.uint64(3)] * gradient[i + np.uint64(3)]
        for rest in range(j & ~3, j):
            first += column[rest] * gradient[rest]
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
