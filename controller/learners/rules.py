"""The premises of a SAFIS rule base: Gaussian rules, how they fire, and when one is added.

Equation numbers are those of the SAFIS computed-torque paper (2014). Distances are Euclidean, so the
caller scales each input to about +-1.
"""

import math

from stiction.controller.learners.ekf import HUGE
from stiction.kernel import kernel
from stiction.records import Layout, Record, fill, layout
from stiction.settings import Fraction, NonNegative, Positive, Settings

MIN_WIDTH = 1e-6
# A rule that fires less than exp(-this) of the strongest changes no digit of the output.
NEGLIGIBLE_EXPONENT = 40.0


class GrowthSettings(Settings, frozen=True, kw_only=True):
    """When rules come and go."""

    max_distance: Positive = 1.0  # A new rule must lie this far from all others at first,
    min_distance: Positive = 0.3  # and this far in the end.
    decay: Fraction = 0.997  # Of that distance, each sample: gamma.
    overlap: Positive = 1.0  # A new rule's width over its distance from the nearest: kappa.
    grow_above: NonNegative = 0.001  # Influence, in the output's unit: e_g.
    prune_below: NonNegative = 0.001  # e_p.


def rules_layout(inputs: int, capacity: int) -> Layout:
    """Up to `capacity` premises over `inputs` inputs."""
    return layout(
        count=int,
        centre=(float, (capacity, inputs)),
        width=(float, (capacity,)),
        share=(float, (capacity,)),  # Each rule's normalised firing strength (eq. 12).
        nearest=int,
        distance=float,  # To the nearest rule.
        threshold=float,  # max_distance * decay**samples, no lower than min_distance.
        min_distance=float,
        decay=float,
        overlap=float,
        grow_above=float,
        prune_below=float,
    )


def rules_start(rules: Record, settings: GrowthSettings) -> None:
    """Empty the rule base and give it its settings."""
    fill(rules, count=0, threshold=max(settings.max_distance, settings.min_distance))
    for name in ("min_distance", "decay", "overlap", "grow_above", "prune_below"):
        rules[name] = getattr(settings, name)


@kernel
def rules_fire(rules: Record, point: Record) -> bool:
    """Set `share`, `nearest` and `distance` for `point` (eq. 10-12). False if it is not usable."""
    for i in range(len(point)):
        if not abs(point[i]) < HUGE:
            return False
    least_square, least_exponent = math.inf, math.inf
    for k in range(rules.count):
        square = 0.0
        for i in range(len(point)):
            square += (point[i] - rules.centre[k, i]) ** 2
        if square < least_square:
            least_square, rules.nearest = square, k
        rules.share[k] = square / rules.width[k] ** 2
        least_exponent = min(least_exponent, rules.share[k])
    # The first rule has no neighbour to take its width from.
    rules.distance = math.sqrt(least_square) if rules.count else rules.threshold
    # Measured against the strongest rule, the strengths cannot all underflow far from the data.
    total = 0.0
    for k in range(rules.count):
        exponent = rules.share[k] - least_exponent
        rules.share[k] = math.exp(-exponent) if exponent < NEGLIGIBLE_EXPONENT else 0.0
        total += rules.share[k]
    for k in range(rules.count):
        rules.share[k] /= total
    return True


@kernel
def rules_volume(rules: Record, width: float) -> float:
    """The rules' total volume over that of a rule of `width`. The 1.8 of eq. 16 cancels."""
    total = 0.0
    for k in range(rules.count):
        ratio, volume = rules.width[k] / width, 1.0
        for _ in range(rules.centre.shape[1]):
            volume *= ratio
        total += volume
    return total


@kernel
def rules_want_another(rules: Record, error: float) -> bool:
    """Count a sample, and say whether the point just fired earns a rule that fits (eq. 16-17)."""
    rules.threshold = max(rules.threshold * rules.decay, rules.min_distance)
    if rules.count == len(rules.width) or (rules.count > 0 and rules.distance <= rules.threshold):
        return False
    influence = abs(error) / (1.0 + rules_volume(rules, rules.overlap * rules.distance))
    return bool(influence > rules.grow_above)


@kernel
def rules_add(rules: Record, point: Record, width: float) -> None:
    """Add a premise (eq. 18). There must be room."""
    for i in range(len(point)):
        rules.centre[rules.count, i] = point[i]
    rules.width[rules.count] = max(width, MIN_WIDTH)
    rules.count += 1


@kernel
def rules_remove(rules: Record, rule: int) -> None:
    """Remove a premise. Those after it move down."""
    rules.count -= 1
    for k in range(rule, rules.count):
        rules.width[k] = rules.width[k + 1]
        for i in range(rules.centre.shape[1]):
            rules.centre[k, i] = rules.centre[k + 1, i]
