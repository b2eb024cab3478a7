"""The constants of the `adaptive` law.

`python -m tests.benchmarks.law.constants fit` gave all but `steep_fall`.

None belongs to one rig: each is a share of a scale that the tuning gives, a number of ticks or counts, or a
pace, which is the share of the way that a running mean goes in a tick. docs/figures.md says what halving
and doubling each one costs.
"""

from typing import NamedTuple

from stiction.records import layout


class Constants(NamedTuple):
    fast_pace: float = 0.097  # Forgets a disturbance within the feedback's own settling time.
    slow_pace: float = 0.0081  # Averages noise over a few moves.
    forgetting: float = 2.5e-5  # Takes the weights back to the tuning, so that like ones do not drift apart.

    # How far the tuning may be off: standard deviations, as shares of the running friction or of the term.
    level_spread: float = 0.077  # Friction levels and the dead zone, which `tune` measures best.
    body_spread: float = 0.17  # Inertia, drag and load, which change with the payload.
    contact_spread: float = 0.37  # The shape, damping and fall of the contact, which are hard to measure.
    place_spread: float = 0.14  # What a new wave or rule may add along the position.
    damping: float = 0.32  # Of a contact, over the critical one. `tune` finds it only roughly.
    finest_counts: float = 120.0  # Between rules. Closer ones would learn noise.

    # What no model explains in a tick: standard deviations, as shares of the running friction.
    sliding_noise: float = 0.087  # In steady sliding. The learner scales it to what it sees.
    creep_noise: float = 0.46  # Near standstill, where the encoder's steps hide the speed.
    turn_noise: float = 33.0  # Stuck or turning round, when friction is whatever the command is.
    lag_noise: float = 0.31  # As a share of the command's change, since the lag is not steady.
    outlier: float = 4.1  # Standard deviations, beyond which a knock counts less and less.

    level_drift: float = 0.0034  # Of the friction in a tick, as it warms or wears.
    alarm_pace: float = 0.079  # Of the mean innovation, which shows a sudden change
    alarm_at: float = 1.1  # once it is so many of its standard deviations,
    alarm_drift: float = 0.055  # and then adds this drift for each one more.
    load_drift: float = 0.1  # The load's share of both drifts. It changes less often than friction.
    enough_ticks: float = 110.0  # That teach, before learning may act. A few can spoil a good tuning.
    wave_peak: float = 8.6  # Over the spectrum's mean, which a thousand bins of noise seldom reach.
    cycle_gain: float = 0.17  # Of a cycle's error, learned in each repeat. More would learn noise.

    calm_noise: float = 0.037  # The push that the smoother expects. Less smooths more, and lags more.
    noise_bound: float = 5.9  # A squared error of more variances than this is no longer noise.
    gain_rate: float = 0.0049  # At which the feedback's gain changes. It ends a limit cycle in a second.
    jump_cost: float = 9.6  # An error that jumps by its own size over the root of this is an oscillation.
    noise_cost: float = 1.4  # An error of so many times the samples' variance is not worth more gain.
    least_pace: float = 0.6  # Of the feedback. A gentler one would let friction take over.

    steep_fall: float = 0.67  # Stribeck speeds gained in a tick, from which the axis can only stand or jump.
    pulse_horizon: float = 0.81  # Ticks after its end at which a pulse is judged. The model errs beyond.
    pulse_cost: float = 0.82  # Of a pulse, against the error that it saves.

    patience: float = 120.0  # Ticks at rest after which even a restless axis is let go.
    settling: float = 10.0  # Ticks that the feedback gets for each tick distance in a count or a travel.
    half_soft: float = 0.66  # The travel, in tick distances, of a contact that counts as half soft.
    bias_gain: float = 2.0  # The share of the error at rest that a bias takes out while the contact rings.
    most_bias: float = 0.76  # Of the running friction. Under 1, so that an axis that breaks away stops.
    impulse_ticks: float = 4.7  # Between impulses on a rigid contact. Sooner, the last would not be over.
    impulse_gain: float = 0.62  # The share of the error that each aims at, and of its miss that it corrects.
    impulse_growth: float = 0.0077  # Of the friction, for each one in a row that moved nothing.
    unpark: float = 1.6  # Tolerances of error at which an axis is placed anew. Over 1, so that it rests.


CONSTANTS = layout(**dict.fromkeys(Constants._fields, float))
