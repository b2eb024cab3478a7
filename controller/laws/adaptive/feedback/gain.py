"""The tuning's PID and FIR compensator, at the gain that suits the rig. This alone detects oscillation.

The tuning's gains are the highest that keep its margins. They are too high where the error is mostly noise,
and inside a gear's backlash, where the motor is rid of its load and bounces from tooth to tooth. So the gain
rises while the error is large and smooth, and falls while it is within the noise or jumps about. The
compensator fades out first, and then the PID slows down.
"""

from stiction.controller.laws.classic.pid import FEEDBACK, feedback_step, prepare_feedback
from stiction.controller.laws.interface import GAIN_NAMES, GAINS, LawSetup
from stiction.controller.model.tuning import COEFFICIENTS, Gains
from stiction.kernel import clip, kernel
from stiction.records import Record, fill, layout

FULL = 1.5  # The level at which all of the compensator acts. Up to 1, the level is the PID's pace.
NOISY_PACE = 0.8  # The least that noise alone leads to. Friction would cost more than the noise does.
MOST_COMPENSATION = 0.5  # Of the running friction. In large errors the PID acts alone.

GAIN = layout(
    pid=FEEDBACK,
    level=float,
    power=float,  # The mean square of the error.
    noise_share=float,  # From 0 to 1: how much of that the sensor's noise may be.
    limit_cycle=float,  # Positive while the error oscillates, which no model of friction should learn from.
    coefficients=(float, COEFFICIENTS),
    gains=GAINS,  # Those that they were made for.
    play=float,  # Through which the compensator sees the error.
    most=float,
    kick=float,  # The PID's first answer to a unit of error, in running frictions.
    errors=(float, COEFFICIENTS),
)


def prepare_gain(gain: Record, gains: Gains, friction: float, setup: LawSetup) -> None:
    """Fill a zeroed `GAIN`."""
    prepare_feedback(gain["pid"], setup)
    gain["coefficients"][: len(gains.reflex)] = gains.reflex
    fill(gain["gains"], **{name: getattr(gains, name) for name in GAIN_NAMES})
    fill(gain, play=0.5 * setup.resolution + (setup.model.noise if setup.model else 0.0))
    if setup.model:  # The hold then ends any hunting, so the integral may go on to the nearest count.
        gain["pid"]["rest_band"] = 0.5 * gain["play"] + 0.25 * setup.resolution
    kick = gains.kp + gains.kd / (gains.filter_s + setup.period_s)
    fill(gain, most=MOST_COMPENSATION * friction, kick=kick / friction)


@kernel
def gain_adapt(gain: Record, constants: Record, history: Record) -> None:
    """Take in an error that the feedback was in charge of."""
    error, jump = history.errors[0], history.errors[0] - history.errors[1]
    # One count, whose square is 12 variances, is no oscillation. Nor is a jump that friction can explain.
    explained = 12.0 * history.variance + (0.5 * history.tick_distance) ** 2
    shaking = constants.jump_cost * max(jump**2 - explained, 0.0)
    gain.limit_cycle += constants.fast_pace * (shaking - error**2 - gain.limit_cycle)
    noisy = constants.noise_cost * (history.variance + history.noise**2) if gain.level > NOISY_PACE else 0.0
    cost = shaking + noisy
    gain.power += constants.slow_pace * (error**2 + cost - gain.power)
    noise = constants.noise_bound * (history.variance - history.rounding**2)
    gain.noise_share = noise / (noise + gain.power)
    # Jumps that shake the command by about the friction count even beside a large error.
    slope = (error**2 - cost) / gain.power - min(0.5 * shaking * gain.kick**2, 3.0)
    gain.level = clip(gain.level + constants.gain_rate * slope, constants.least_pace, FULL)


@kernel
def gain_step(gain: Record, signals: Record, error: float, feedforward: float, withheld: bool) -> float:
    """The feedback's part of a command to which the caller adds `feedforward`.

    At a pace `p`, the gains `kd`, `kp` and `ki` count `p`, `p²` and `p³` times, which keeps the damping.
    An integral of noise makes an axis with friction hunt, so that share of it is left out too.
    While the guard has `withheld` some of the command, the integral would only wind up.
    """
    pace = min(gain.level, 1.0)
    added = (gain.level - pace) / (FULL - 1.0) * _compensation(gain, signals, error)
    added += (pace - 1.0) * pace * signals.gains.kp * error
    gain.pid.spared = 1.0 if withheld else 1.0 - pace**2 * (1.0 - gain.noise_share)
    return float(added + feedback_step(gain.pid, signals, 0, pace * error, feedforward + added))


@kernel
def _compensation(gain: Record, signals: Record, error: float) -> float:
    """Nothing, under other gains than those that the compensator was designed for."""
    errors, ours, now = gain.errors, gain.gains, signals.gains
    newest = error if signals.starting else clip(errors[0], error - gain.play, error + gain.play)
    total = gain.coefficients[0] * newest
    for age in range(COEFFICIENTS - 1, 0, -1):
        errors[age] = newest if signals.starting else errors[age - 1]
        total += gain.coefficients[age] * errors[age]
    errors[0] = newest
    suits = ours.kp == now.kp and ours.ki == now.ki and ours.kd == now.kd and ours.filter_s == now.filter_s
    return clip(total, -gain.most, gain.most) if suits else 0.0
