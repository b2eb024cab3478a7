"""What has just happened: the commands that were sent, the samples' noise, and the axis's likeliest path."""

import math

from stiction.controller.laws.adaptive.prior import Scales
from stiction.controller.laws.interface import NOW, WINDOW, LawSetup
from stiction.controller.model.linear import sampled
from stiction.controller.model.tuning import MotorModel
from stiction.kernel import clip, kernel
from stiction.records import Floats, Record, fill, layout

DEPTH = 32  # Commands that are remembered. A power of two.
# Filters that pass a half and a fifth of the sampling rate. The first is the fifth difference.
BANDS = ((1.0, -5.0, 10.0, -10.0, 5.0, -1.0), (1.0, 1.0, -2.0, -2.0, 1.0, 1.0))
PUSH_POWER = 0.01  # White pushes of a unit of distance show in the first as noise of this variance does.

HISTORY = layout(
    period_s=float,
    delay=int,  # The lag's whole ticks,
    part=float,  # and the rest.
    reply_s=float,  # The part of the tuned lag that is spent waiting for the sample, or NaN.
    overdue=float,  # Ticks by which this command will act later than the lag says.
    applied=float,  # The last command.
    # The tuned linear plant: what a tick does to position and speed, and what its two commands do.
    free=(float, (2, 2)),
    new=(float, 2),
    old=(float, 2),
    tick_distance=float,
    rounding=float,  # The standard deviations of the encoder's steps,
    noise=float,  # and of its noise.
    # Samples that are taken early or late seem noisy in proportion to the speed. These means measure that.
    scatter=(float, len(BANDS)),
    speed_power=float,
    variance=float,  # Of this sample,
    noise_band=float,  # and how far from it the axis may be.
    errors=(float, len(BANDS[0])),  # Newest first.
    age=int,  # Ticks since arming, or since one was skipped.
    ready=bool,  # Every command that acted in the last tick is known.
    obeyed=int,  # Ticks since the guard last changed the command.
    commands=(float, DEPTH),
    # As like the reference as the counts allow. `NOW + 1` is this sample.
    path=(float, WINDOW),
    step=float,  # Its last.
)


def prepare_history(history: Record, model: MotorModel, scales: Scales, setup: LawSetup) -> None:
    """Fill a zeroed `HISTORY`."""
    delay, part = divmod(model.lag_s / setup.period_s, 1.0)
    _, free, new, old = sampled(model, setup.period_s)
    fill(history, period_s=setup.period_s, delay=min(delay, DEPTH - 2), part=part)
    history["reply_s"] = math.nan if model.reply_s is None else model.reply_s
    fill(history, free=free, new=new, old=old, tick_distance=scales.tick_distance, noise=model.noise)
    # Even a perfect encoder cannot tell a ten-thousandth of full command from nothing.
    history["rounding"] = math.hypot(setup.resolution / math.sqrt(12.0), 1e-4 * (new[0] + old[0]))


@kernel
def _on_time(history: Record, signals: Record) -> float:
    """The position as it would have been sampled at the usual time."""
    wanted = signals.reference[0, NOW] - signals.reference[0, NOW - 1]
    return float(signals.position[0] - wanted * signals.late_s / history.period_s)


@kernel
def describe_skipped(skipped: Record, history: Record, signals: Record) -> None:
    """Fill the `SIGNALS` of the one tick that was skipped before this, as if its sample had been lost."""
    reference, gains = signals.reference[0], signals.gains
    for slot in range(WINDOW):
        skipped.reference[0, slot] = reference[max(slot - 1, 0)]
    error = 0.5 * (history.errors[0] + reference[NOW] - _on_time(history, signals))
    skipped.position[0], skipped.elapsed_ticks, skipped.reply_s = reference[NOW - 1] - error, 1, math.nan
    skipped.command[0], skipped.applied[0] = signals.command[0], signals.applied[0]
    skipped.command_limit, skipped.learning = signals.command_limit, signals.learning
    skipped.gains.kp, skipped.gains.ki, skipped.gains.kd = gains.kp, gains.ki, gains.kd
    skipped.gains.filter_s = gains.filter_s


@kernel
def history_follow(history: Record, constants: Record, signals: Record) -> None:
    """Take in this tick's sample, and what became of the last command."""
    path, reference, errors = history.path, signals.reference[0], history.errors
    wanted = reference[NOW] - reference[NOW - 1]
    position = _on_time(history, signals)
    if signals.starting or signals.elapsed_ticks != 1:
        history.age = 0
        path[NOW], path[NOW + 1] = position - 2.0 * wanted, position - wanted
    history.age += 1
    history.ready = history.age >= history.delay + 4
    # While the last command was overdue, the one before it went on acting.
    change, history.applied = signals.applied[0] - history.applied, signals.applied[0]
    history.commands[history.age % DEPTH] = signals.applied[0] - history.overdue * change
    overdue_s = signals.late_s + signals.reply_s - history.reply_s
    known = not math.isnan(overdue_s)
    history.overdue = clip(overdue_s / history.period_s, -history.delay - history.part, 1.0) if known else 0.0
    history.obeyed = history.obeyed + 1 if signals.applied[0] == signals.command[0] else 0
    for age in range(len(errors) - 1, 0, -1):
        errors[age] = errors[age - 1]
    errors[0] = reference[NOW] - position
    _weigh_sample(history, constants, wanted)

    path[NOW - 1], path[NOW] = path[NOW], path[NOW + 1]
    path[NOW + 1] = clip(path[NOW] + wanted, position - history.noise_band, position + history.noise_band)
    history.step = path[NOW + 1] - path[NOW]
    bend = reference[NOW + 1] - reference[NOW] - wanted
    path[NOW + 2] = path[NOW + 1] + (history.step + bend if history.step else 0.0)


@kernel
def _weigh_sample(history: Record, constants: Record, step: float) -> None:
    """Jitter is white, so it shows alike in both bands of the error. Motion and ringing show in one."""
    if history.ready and step:
        pushed = PUSH_POWER * (constants.creep_noise * history.tick_distance) ** 2
        # Twice over, so that chance does not make a rig with no jitter seem to have some.
        known = 2.0 * (history.rounding**2 + history.noise**2 + pushed)
        # A knock is no jitter, and nor is more than that of samples that fall anywhere in their tick.
        most = min(constants.noise_bound * (history.variance + pushed), known + step**2 / 3.0)
        for band, weights in enumerate(BANDS):
            passed = power = 0.0
            for age, weight in enumerate(weights):
                passed, power = passed + weight * history.errors[age], power + weight**2
            excess = min(passed**2 / power, most) - known
            history.scatter[band] += constants.slow_pace * (excess * step**2 - history.scatter[band])
        history.speed_power += constants.slow_pace * (step**4 - history.speed_power)
    scatter = min(history.scatter[0], history.scatter[1])
    shows = scatter > 0.0 and history.age * constants.slow_pace > 1.0  # The first few ticks prove nothing.
    jitter = scatter / history.speed_power * step**2 if shows else 0.0
    history.variance = history.rounding**2 + history.noise**2 + jitter
    history.noise_band = history.rounding + 2.0 * math.sqrt(history.noise**2 + jitter)


@kernel
def acting(history: Record, ring: Floats) -> tuple[float, float]:
    """The newer and the older of the two entries of `ring` that acted in the last tick."""
    newer = history.age - history.delay
    return ring[newer % DEPTH], ring[(newer - 1) % DEPTH]
