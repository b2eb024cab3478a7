"""A hyperbolic tangent without calls, tables or branches, so that a loop over it can be vectorised."""

import math

import numpy as np

from stiction.kernel import clip, kernel

_SATURATED = 20.0  # From here on tanh rounds to 1.
_LN_2 = math.log(2.0)
# Adding this rounds to a whole number, and leaves that in the lowest bits.
_ROUNDER = 1.5 * 2.0**52
_EXPONENT_BIAS, _EXPONENT_SHIFT = 1023, 52


@kernel
def tanh(value: float) -> float:
    """Within 4e-16 of the library's. It is `(e - 1) / (e + 1)`, where `e = exp(2 value) = 2**n exp(rest)`."""
    twice = 2.0 * clip(value, -_SATURATED, _SATURATED)
    rounded = np.float64(twice * (1.0 / _LN_2) + _ROUNDER)
    rest = twice - (rounded - _ROUNDER) * _LN_2
    power = np.int64((rounded.view(np.int64) + _EXPONENT_BIAS) << _EXPONENT_SHIFT).view(np.float64)
    # The Padé approximant of order 6: `exp(rest) = (even + odd) / (even - odd)`.
    square = rest * rest
    even = (1.0 + square * (5 / 44)) + (square * square) * (1 / 792 + square * (1 / 665280))
    odd = rest * ((1 / 2 + square * (1 / 66)) + (square * square) * (1 / 15840))
    above, below = power * (even + odd), even - odd
    return float((above - below) / (above + below))
