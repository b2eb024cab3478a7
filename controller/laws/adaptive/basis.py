"""The signals that the `adaptive` law weighs, each a mean over one tick of a path.

A contact is a Dahl state `dz/dq = (sign(v) - z) / travel`: it turns over within about `travel` of a
reversal. Several travels side by side cover rigid and soft friction alike.
"""

import enum
import math

from stiction.controller.laws.preview import speed_at
from stiction.kernel import kernel
from stiction.records import Floats, Record, layout

SUBSTEPS = 3
SHORT, LONG = 1 / 3, 3.0  # The short and the long contact's travel, over the usual one.


class Term(enum.IntEnum):
    """The weights that all rules share. Those that change fastest come first, where they cost least."""

    LEVEL = 0  # All friction counts `1 + level` times.
    LOAD = 1
    STRIBECK_SPEED = 2  # This and the next are logarithms of a ratio to the tuning's value.
    TRAVEL = 3
    INERTIA = 4
    VISCOUS = 5
    SPRING = 6
    DEAD_ZONE = 7
    ASYMMETRY = 8
    GRAVITY = 9  # On an arm.
    WAVE_LEAD = 10  # In ticks. A contact's damping makes the waves come early.
    # Friction. The kinds after COULOMB and STRIBECK are their differences from that one.
    COULOMB = 11
    COULOMB_RIGID = 12
    COULOMB_SHORT = 13
    COULOMB_LONG = 14
    STRIBECK = 15  # Follows the speed over the pre-sliding travel, as in LuGre,
    STRIBECK_PROMPT = 16  # or at once.
    DAMPING = 17  # How far a contact turns over in this tick.
    DAMPING_LONG = 18
    DAMPING_STRIBECK = 19
    CARRIED = 20  # The share of the load's size that a gear adds to its friction.


class Wave(enum.IntEnum):
    """The weights of something that repeats along the position. Each wave's follow the terms."""

    COGGING_SINE = 0  # In the load,
    COGGING_COSINE = 1
    RIPPLE_SINE = 2  # and in the friction.
    RIPPLE_COSINE = 3
    STRETCH = 4  # The phase that it gains over its reach, which corrects its rate.


TERMS, PER_WAVE, WAVES = len(Term), len(Wave), 5
SHARED = TERMS + WAVES * PER_WAVE
# In radians a tick. A wave that passes faster acts, but is neither sought nor learned. A belt or a gear may
# answer it in the opposite phase to a rigid body, and learning would then build it up, not cancel it.
FASTEST_WAVE = 0.5 * math.pi

BASIS = layout(
    period_s=float,
    per_travel=float,
    per_stribeck_speed=float,
    braking=float,  # The speed that friction takes off in a tick.
    shortfall=float,  # How much slower than the path the axis is thought to go.
    # The contacts.
    usual=float,
    rigid=float,
    short=float,
    long=float,
    stribeck=float,
    # Out, of the latest tick:
    least_speed=float,
    most_speed=float,
    by_stribeck_speed=float,  # The derivative of the Stribeck term by the logarithm of its speed.
)


@kernel
def basis_bear(basis: Record, share: float) -> None:
    """Strain every contact to `share` of its breakaway."""
    basis.usual = basis.rigid = basis.short = basis.long = basis.stribeck = share


@kernel
def basis_relax(basis: Record, most: float) -> None:
    """Relax the contacts, if they bear more than the share `most`."""
    if abs(basis.usual) > most:
        factor = most / abs(basis.usual)
        basis.usual *= factor
        basis.rigid *= factor
        basis.short *= factor
        basis.long *= factor
        basis.stribeck *= factor


@kernel
def basis_step(basis: Record, path: Floats, ticks: float, terms: Floats) -> None:
    """Move the contacts along `path` for one tick, from `ticks` after now, and fill the friction terms."""
    for term in range(Term.COULOMB.value, TERMS):
        terms[term] = 0.0
    first, last = speed_at(path, ticks, basis.period_s), speed_at(path, ticks + 1.0, basis.period_s)
    basis.least_speed, basis.most_speed, basis.by_stribeck_speed = min(first, last), max(first, last), 0.0
    if first * last < 0.0:
        share = _turning_share(basis, abs(first), abs(last - first))
        for substep in range(SUBSTEPS):
            _slide(basis, first * (1.0 - (substep + 0.5) / SUBSTEPS), share / SUBSTEPS, terms)
        for substep in range(SUBSTEPS):
            _slide(basis, last * (substep + 0.5) / SUBSTEPS, (1.0 - share) / SUBSTEPS, terms)
        return
    for substep in range(SUBSTEPS):
        speed = speed_at(path, ticks + (substep + 0.5) / SUBSTEPS, basis.period_s)
        _slide(basis, speed, 1.0 / SUBSTEPS, terms)


@kernel
def _turning_share(basis: Record, speed: float, change: float) -> float:
    """How far into a tick an axis turns round, under the held command that changes its `speed` by `change`.

    That is sooner than the path does, since a rigid contact helps the command until then, and then resists.
    """
    travels = change * basis.period_s * basis.per_travel
    braking = 2.0 * basis.braking * travels / (travels + LONG)
    # The lesser root of `share*(change + braking*(1 - share)) = speed`.
    both = change + braking
    return float(2.0 * speed / (both + math.sqrt(max(both**2 - 4.0 * braking * speed, 0.0))))


@kernel
def _slide(basis: Record, speed: float, share: float, terms: Floats) -> None:
    """Move at `speed` for `share` of a tick."""
    direction = math.copysign(1.0, speed) if speed else basis.rigid
    travels = abs(speed) * share * basis.period_s * basis.per_travel
    # Falling short never reverses an axis.
    square = (max(abs(speed) - direction * basis.shortfall, 0.0) * basis.per_stribeck_speed) ** 2
    bell = bell_curve(square)

    usual, usual_turn = _follow(basis.usual, direction, travels)
    short, short_turn = _follow(basis.short, direction, travels / SHORT)
    long, long_turn = _follow(basis.long, direction, travels / LONG)
    stribeck, stribeck_turn = _follow(basis.stribeck, direction * bell, travels)
    terms[Term.COULOMB.value] += share * usual
    terms[Term.COULOMB_RIGID.value] += share * (direction - usual)
    terms[Term.COULOMB_SHORT.value] += share * (short - usual)
    terms[Term.COULOMB_LONG.value] += share * (long - usual)
    terms[Term.STRIBECK.value] += share * stribeck
    terms[Term.STRIBECK_PROMPT.value] += share * (short * bell - stribeck)
    terms[Term.DAMPING.value] += usual_turn
    terms[Term.DAMPING_LONG.value] += long_turn
    terms[Term.DAMPING_STRIBECK.value] += stribeck_turn
    basis.by_stribeck_speed += share * usual * 2.0 * square * bell

    basis.rigid = direction
    basis.usual += usual_turn
    basis.short += short_turn
    basis.long += long_turn
    basis.stribeck += stribeck_turn


@kernel
def bell_curve(square: float) -> float:
    return math.exp(-square) if square < 12.0 else 0.0


@kernel
def _follow(contact: float, target: float, travels: float) -> tuple[float, float]:
    """A contact's mean on its way toward `target`, and its change.

    Over `x` travels its gap shrinks by `exp(x)`, for which four terms of the series stand in.
    """
    rise = 1.0 + travels * (0.5 + travels * (1.0 / 6.0))
    left = (target - contact) / (1.0 + travels * rise)
    return target - rise * left, target - left - contact
