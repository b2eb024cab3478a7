"""The signals that the `adaptive` law weighs to make its feed-forward.

All come from the reference, none from the encoder, and each is a mean over the stretch of time in which
this tick's command will act. A contact is a Dahl state `dz/dq = (target - z) / travel`: it turns over
within about `travel` of a reversal. Several travels side by side cover rigid and soft friction alike.
"""

import enum
import math

from stiction.controller.laws.preview import mean_direction, speed_at
from stiction.kernel import kernel
from stiction.records import Record, layout

SUBSTEPS = 4
# Contacts, by their travel.
USUAL, RIGID, SHORT, LONG = range(4)
CONTACTS = 4


class Term(enum.IntEnum):
    """The weights that all rules share. Those that change fastest come first, where they cost least."""

    LEVEL = 0  # Every friction term counts `1 + level` times.
    LOAD = 1
    INERTIA = 2
    VISCOUS = 3
    SPRING = 4
    DEAD_ZONE = 5
    COULOMB = 6  # One per contact. Each after the usual one is its difference from that.
    STRIBECK = 10  # Likewise.
    DAMPING = 14  # One per contact: how far it turns over in this tick.
    ASYMMETRY = 18
    NARROW_STRIBECK = 19
    WIDE_STRIBECK = 20
    STRIBECK_DAMPING = 21


TERMS = 22
FIRST_FRICTION = int(Term.COULOMB)
NARROW, WIDE = 0.5, 2.5  # Times the Stribeck speed.

CONTACT = layout(per_travel=float, coulomb=float, stribeck=float)
BASIS = layout(
    period_s=float,
    lead=float,  # The lag, in ticks.
    per_stribeck_speed=float,
    contacts=(CONTACT, CONTACTS),
    narrow=float,
    wide=float,
    # Of the latest stretch:
    speed=float,
    direction=float,  # The usual contact's mean, from -1 to 1.
)


@kernel
def basis_rest(basis: Record) -> None:
    """Let go of every contact."""
    basis.narrow = basis.wide = 0.0
    for slot in range(CONTACTS):
        basis.contacts[slot].coulomb = basis.contacts[slot].stribeck = 0.0


@kernel
def basis_step(basis: Record, signals: Record, terms: Record) -> None:
    """Move the contacts through one tick, and fill `terms` with inertia, viscous and all friction."""
    for term in range(FIRST_FRICTION, TERMS):
        terms[term] = 0.0
    first = before = speed_at(signals.reference[0], basis.lead, basis.period_s)
    basis.speed = 0.0
    for substep in range(1, SUBSTEPS + 1):
        after = speed_at(signals.reference[0], basis.lead + substep / SUBSTEPS, basis.period_s)
        basis.speed += 0.5 * (before + after) / SUBSTEPS
        if before * after < 0.0:
            share = before / (before - after)
            _slide(basis, 0.5 * before, share / SUBSTEPS, terms)
            _slide(basis, 0.5 * after, (1.0 - share) / SUBSTEPS, terms)
        else:
            _slide(basis, 0.5 * (before + after), 1.0 / SUBSTEPS, terms)
        before = after
    terms[Term.INERTIA.value] = (before - first) / basis.period_s
    terms[Term.VISCOUS.value] = basis.speed
    basis.direction = terms[Term.COULOMB.value]
    terms[Term.ASYMMETRY.value] = abs(terms[Term.STRIBECK.value])
    terms[Term.NARROW_STRIBECK.value] -= terms[Term.STRIBECK.value]
    terms[Term.WIDE_STRIBECK.value] -= terms[Term.STRIBECK.value]
    for slot in range(1, CONTACTS):
        terms[Term.COULOMB.value + slot] -= terms[Term.COULOMB.value]
        terms[Term.STRIBECK.value + slot] -= terms[Term.STRIBECK.value]


@kernel
def _slide(basis: Record, speed: float, share: float, terms: Record) -> None:
    """Move at `speed` for `share` of a tick."""
    direction = mean_direction(speed, speed, 0.0)
    distance = abs(speed) * share * basis.period_s
    square = (speed * basis.per_stribeck_speed) ** 2
    stribeck = direction * _bell(square)
    for slot in range(CONTACTS):
        contact = basis.contacts[slot]
        turn, mean_turn = _turn(distance * contact.per_travel) if contact.per_travel else (1.0, 1.0)
        coulomb_gap, stribeck_gap = direction - contact.coulomb, stribeck - contact.stribeck
        terms[Term.COULOMB.value + slot] += share * (contact.coulomb + mean_turn * coulomb_gap)
        terms[Term.STRIBECK.value + slot] += share * (contact.stribeck + mean_turn * stribeck_gap)
        terms[Term.DAMPING.value + slot] += turn * coulomb_gap
        contact.coulomb += turn * coulomb_gap
        contact.stribeck += turn * stribeck_gap
        if slot == USUAL:
            terms[Term.STRIBECK_DAMPING.value] += turn * stribeck_gap
            narrow_gap = direction * _bell(square / NARROW**2) - basis.narrow
            wide_gap = direction * _bell(square / WIDE**2) - basis.wide
            terms[Term.NARROW_STRIBECK.value] += share * (basis.narrow + mean_turn * narrow_gap)
            terms[Term.WIDE_STRIBECK.value] += share * (basis.wide + mean_turn * wide_gap)
            basis.narrow += turn * narrow_gap
            basis.wide += turn * wide_gap


@kernel
def _bell(square: float) -> float:
    return math.exp(-square) if square < 12.0 else 0.0


@kernel
def _turn(travels: float) -> tuple[float, float]:
    """How much of its gap a contact has closed after so many travels, and how much on average on the way.

    These are `1 - exp(-x)` and `1 - (1 - exp(-x))/x`, with three terms of the series for `exp(x)`.
    """
    rise = 1.0 + travels * (0.5 + travels * (1.0 / 6.0))
    left = 1.0 / (1.0 + travels * rise)
    return 1.0 - left, 1.0 - rise * left
