"""Finds the periods of cogging and ripple: a spectrum, along the position, of what the model leaves over."""

import math

from stiction.controller.laws.adaptive.basis import FASTEST_WAVE
from stiction.kernel import kernel
from stiction.records import Record, layout

BINS = 1024
BIN_RAD = 2.0  # Neighbouring bins part by this phase over the stretch that the axis works in.
LOWEST_BIN = 5  # Longer waves are left to the rules.
LOOK_TICKS = 100  # Of learning, between looks at the spectrum,
LONGEST_TICKS = 1000  # and before it begins again.
STRIDE = 8  # Each bin's term comes from the one so far back, so that no product waits for the last.

SPECTRUM = layout(
    stretch=float,  # That the bins are made for.
    ticks=int,
    low=float,  # The positions seen.
    high=float,
    power=float,  # What each bin would hold if nothing repeated.
    sums=(complex, (2, BINS)),  # Backward and forward, since friction turns over and cogging does not.
    terms=(complex, STRIDE),  # Scratch.
)


@kernel
def spectrum_step(
    spectrum: Record, constants: Record, position: float, step: float, residual: float
) -> float:
    """Take in one tick. Returns the rate of a wave that stands out, in radians a unit, or else zero."""
    sums = spectrum.sums
    if spectrum.ticks == 0:
        spectrum.low, spectrum.high, spectrum.power = position, position, 0.0
        for k in range(BINS):
            sums[0, k] = sums[1, k] = 0.0
    spectrum.ticks += 1
    spectrum.low, spectrum.high = min(spectrum.low, position), max(spectrum.high, position)
    spectrum.power += residual**2
    rate, seen = BIN_RAD / spectrum.stretch, spectrum.high - spectrum.low
    turn, term = complex(math.cos(rate * position), math.sin(rate * position)), complex(residual)
    bins, way = int(min(FASTEST_WAVE / abs(rate * step), BINS)), sums[int(step > 0.0)]
    for k in range(min(bins, STRIDE)):
        spectrum.terms[k] = term
        term *= turn
    leap = complex(math.cos(STRIDE * rate * position), math.sin(STRIDE * rate * position))
    for k in range(bins):
        way[k] += spectrum.terms[k % STRIDE]
        spectrum.terms[k % STRIDE] *= leap
    if spectrum.ticks % LOOK_TICKS:
        return 0.0
    best, total = LOWEST_BIN, 0.0
    for k in range(LOWEST_BIN, BINS - 1):
        total += _power(spectrum, k)
        best = k if _power(spectrum, k) > _power(spectrum, best) else best
    below, peak, above = _power(spectrum, best - 1), _power(spectrum, best), _power(spectrum, best + 1)
    outgrown = seen > 2.0 * spectrum.stretch
    found = not outgrown and peak > max(below, constants.wave_peak * max(spectrum.power, total / BINS))
    if found or outgrown or spectrum.ticks >= LONGEST_TICKS:
        spectrum.ticks, spectrum.stretch = 0, max(seen, (0.8 if found else 0.01) * spectrum.stretch)
    return float(rate * (best + 0.5 * (above - below) / (2.0 * peak - above - below))) if found else 0.0


@kernel
def _power(spectrum: Record, k: int) -> float:
    backward, forward = spectrum.sums[0, k], spectrum.sums[1, k]
    return float(backward.real**2 + backward.imag**2 + forward.real**2 + forward.imag**2)
