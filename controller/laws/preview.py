"""The reference while this tick's command will act: from the lag until one period later."""

import math

from stiction.controller.laws.interface import AHEAD, NOW
from stiction.kernel import clip, kernel
from stiction.records import Floats


def lead_ticks(lag_s: float, period_s: float) -> float:
    """The lag in ticks, or as much of it as the window of the reference covers."""
    return min(lag_s / period_s, AHEAD - 1.5)


@kernel
def speed_at(reference: Floats, ticks: float, period_s: float) -> float:
    """The speed `ticks` from now, in one axis's window of positions.

    It runs straight between the mean speeds of neighbouring ticks. A smoother curve would swing
    past zero where a move ends, and flip the friction term.
    """
    place = clip(ticks, -1.5, AHEAD - 0.5) + NOW - 0.5
    slot = min(math.floor(place), NOW + AHEAD - 2)
    before, after = reference[slot + 1] - reference[slot], reference[slot + 2] - reference[slot + 1]
    return float((before + (place - slot) * (after - before)) / period_s)


@kernel
def mean_direction(first: float, last: float, smoothing: float) -> float:
    """The mean of `v / hypot(v, smoothing)` while the speed `v` runs straight from `first` to `last`."""
    size = math.sqrt(first * first + smoothing * smoothing) + math.sqrt(last * last + smoothing * smoothing)
    return (first + last) / size if size else 0.0
