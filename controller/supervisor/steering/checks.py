"""What a set-point, a jog, a gain or a learning mode may be. Each check returns the change's values."""

import math
from collections.abc import Sequence

import msgspec

from stiction.controller.laws.interface import GAIN_NAMES, Learning
from stiction.controller.model.feedback import MAX_SENSITIVITY, margins
from stiction.controller.model.tuning import Gains
from stiction.controller.runtime.job import Job
from stiction.controller.runtime.plan import require_in_range
from stiction.controller.runtime.rows import POINT_SPEEDS
from stiction.errors import InputError
from stiction.records import Record

JOG_S = 0.3
# On an endless axis. Beyond it, a float no longer tells small steps apart.
FARTHEST = 1e12
# Without a model no margin can be worked out, so a gain may only be nudged.
BLIND_GAIN_RATIO = 2.0


def check_set_point(job: Job, core: Record, values: Sequence[float]) -> Sequence[float]:
    """A position on each axis or, in speed mode, a speed."""
    _check_axes(job, "set-point", values)
    for value in values:
        if job.path and job.path.speed_mode:
            _check_speed(job, value)
        else:
            require_in_range(core, job.unit, "The set-point is", value, value, "Choose one further in.")
            if abs(value) > FARTHEST:
                raise InputError(f"The set-point {value:g} is beyond {FARTHEST:g}. Choose a nearer one.")
    return values


def check_point(
    job: Job, core: Record, position: Sequence[float] | None, speed: Sequence[float] | None
) -> Sequence[float]:
    """A point of a stream."""
    if position is None and speed is None:
        raise InputError("Give a position, a speed or both.")
    values = [math.nan] * (2 * POINT_SPEEDS)
    if position is not None:
        if job.path and job.path.speed_mode:
            raise InputError("The rig is in speed mode. Set a speed alone, or start it with another --mode.")
        values[: len(position)] = check_set_point(job, core, position)
    if speed is not None:
        _check_axes(job, "speed", speed)
        for axis, value in enumerate(speed):
            _check_speed(job, value)
            values[POINT_SPEEDS + axis] = value
    return values


def _check_axes(job: Job, what: str, values: Sequence[float]) -> None:
    if len(values) != job.law.setup.axes:
        raise InputError(f"Give {job.law.setup.axes} value(s) for the {what}, one per axis.")


def check_jog(job: Job, speed: float) -> Sequence[float]:
    _check_speed(job, speed)
    return speed, JOG_S


def _check_speed(job: Job, speed: float) -> None:
    if not abs(speed) <= job.limits.speed:
        raise InputError(f"The speed {speed:g} is not within the limit {job.limits.speed:g}. Ask for less.")


def check_gains(job: Job, present: dict[str, float], changed: dict[str, float]) -> Sequence[float]:
    try:
        gains = msgspec.convert({**present, **changed}, Gains)
    except msgspec.ValidationError as error:
        raise InputError(
            f"Those are not valid gains: {error}. Give kp, ki, kd or filter_s, from 0 up."
        ) from None
    values = tuple(getattr(gains, name) for name in GAIN_NAMES)
    if not all(map(math.isfinite, values)):
        raise InputError("A gain is not finite. Give a plain number.")
    if job.model:
        found = margins(job.model, gains, job.law.setup.period_s)
        if not (found.stable and found.sensitivity_peak <= MAX_SENSITIVITY):
            peak = f"give a sensitivity peak of {found.sensitivity_peak:.3g}"
            raise InputError(
                f"Those gains {peak if found.stable else 'are unstable'}. "
                f"Choose ones that keep the peak of sensitivity at {MAX_SENSITIVITY:g} or less."
            )
        return values
    for name, value in changed.items():
        given = getattr(job.law.setup.gains, name, 0.0)
        if not given / BLIND_GAIN_RATIO <= value <= given * BLIND_GAIN_RATIO:
            raise InputError(
                f"Without a tuning, {name} must stay within a factor of {BLIND_GAIN_RATIO:g} of the "
                f"rig file's {given:g}. Run `stiction tune`, so that margins can be checked."
            )
    return values


def learning_mode(mode: str | Learning) -> Learning:
    if isinstance(mode, Learning):
        return mode
    if str(mode).upper() not in Learning.__members__:
        raise InputError(f"There is no learning mode {mode!r}. Use on, frozen or shadow.")
    return Learning[mode.upper()]
