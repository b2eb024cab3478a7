"""The part of the feedback that a PID lacks: taps on the latest errors, which `tune` designs."""

from stiction.controller.laws.adaptive_prior import Scales
from stiction.controller.laws.interface import GAIN_NAMES, GAINS
from stiction.controller.laws.tuning import TAPS, Gains
from stiction.kernel import clip, kernel
from stiction.records import Record, fill, layout

# While the learner takes up steady errors, the integral hands up to this share of itself over in each tick.
HANDOVER = 0.5
# The taps see the error through a play of so many counts, plus so many times the noise.
PLAY_COUNTS = 0.45
PLAY_NOISE = 1.7
MOST_REFLEX = 0.64  # Of the running friction. Past that the PID acts alone.

REFLEX = layout(taps=(float, TAPS), errors=(float, TAPS), gains=GAINS, play=float, most=float)


def prepare_reflex(reflex: Record, gains: Gains, scales: Scales, resolution: float, noise: float) -> None:
    """Fill a zeroed `REFLEX`."""
    reflex["taps"][: len(gains.reflex)] = gains.reflex
    fill(reflex["gains"], **{name: getattr(gains, name) for name in GAIN_NAMES})
    fill(reflex, play=PLAY_COUNTS * resolution + PLAY_NOISE * noise, most=MOST_REFLEX * scales.friction)


@kernel
def reflex_step(reflex: Record, signals: Record, error: float) -> float:
    """What to add to the PID's command: nothing while its gains are not those that the taps were made for."""
    errors, ours, now = reflex.errors, reflex.gains, signals.gains
    newest = error if signals.starting else clip(errors[0], error - reflex.play, error + reflex.play)
    total = reflex.taps[0] * newest
    for age in range(TAPS - 1, 0, -1):
        errors[age] = newest if signals.starting else errors[age - 1]
        total += reflex.taps[age] * errors[age]
    errors[0] = newest
    suits = ours.kp == now.kp and ours.ki == now.ki and ours.kd == now.kd and ours.filter_s == now.filter_s
    return clip(total, -reflex.most, reflex.most) if suits else 0.0
