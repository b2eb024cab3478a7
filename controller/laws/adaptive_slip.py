"""Two remedies for stick-slip, which no feed-forward from the reference alone can cure.

Where friction falls with speed, slow motion is unstable. So the Stribeck term is taken at the speed that
the axis is expected to have, not the reference's; and while the axis sticks, a boost builds up that fades
as soon as it moves. Neither ever exceeds the friction, and neither acts at speed.
"""

import math

from stiction.controller.laws.adaptive_basis import Term, bell_curve, stribeck_square
from stiction.controller.laws.interface import NOW
from stiction.kernel import clip, kernel
from stiction.records import Record, layout

# The expected shortfall of speed: from the last one, from its change, and from the help still on its way.
SHORTFALL = 1.6
SHORTFALL_CHANGE = 1.2
IN_FLIGHT = 1.1
# The axis sticks if it is so many flickers behind, at less than this share of the reference's speed.
BEHIND = 1.7
SLOW = 0.46
# In a tick the boost gains this share of the friction for each tick distance behind, up to a most.
BOOST = 0.073
MOST_BOOST = 0.16
BOOST_KEPT = 0.27

SLIP = layout(
    tick_distance=float,
    tick_speed=float,  # That the full command adds in a tick.
    shortfall=float,  # Of the last tick's speed.
    boost=float,
    help=float,  # What both remedies added to the last command.
)


@kernel
def expected_shortfall(slip: Record, learner: Record, signals: Record) -> float:
    """By how much the axis will be slower than the reference while this tick's command acts."""
    if signals.starting:
        slip.shortfall = slip.boost = slip.help = 0.0
    reference, earlier = signals.reference[0], slip.shortfall
    slip.shortfall = (reference[NOW] - reference[NOW - 1] - learner.step) / learner.basis.period_s
    coming = IN_FLIGHT * slip.help * slip.tick_speed
    return float(SHORTFALL * slip.shortfall + SHORTFALL_CHANGE * (slip.shortfall - earlier) - coming)


@kernel
def slip_boost(
    slip: Record, learner: Record, inverse: Record, net: Record, basis: Record, lag: float
) -> float:
    """This tick's boost, once `inverse` and `basis` hold it. `lag` is the error of the likeliest path."""
    speed, direction = inverse.speed, math.copysign(1.0, inverse.speed)
    behind = direction * lag - BEHIND * learner.flicker
    if speed == 0.0 or slip.boost * direction < 0.0:
        slip.boost = 0.0
    elif behind > 0.0 and direction * learner.step <= SLOW * abs(speed) * basis.period_s:
        gained = min(BOOST * behind / (slip.tick_distance + learner.flicker), MOST_BOOST)
        slip.boost = clip(
            slip.boost + direction * gained * inverse.friction, -inverse.friction, inverse.friction
        )
    else:
        slip.boost *= BOOST_KEPT
    stribeck = (1.0 + net.ekf.weight[Term.LEVEL.value]) * net.ekf.weight[Term.STRIBECK.value]
    extra = bell_curve(stribeck_square(basis, speed, basis.shortfall)) - bell_curve(
        stribeck_square(basis, speed, 0.0)
    )
    slip.help = direction * stribeck * extra + slip.boost
    return float(slip.boost)
