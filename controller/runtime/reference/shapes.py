"""References by name, such as `sine:amplitude=1,frequency=0.5`."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stiction.controller.runtime.reference.path import MAX_TABLE_ROWS, Path, Sine
from stiction.errors import InputError
from stiction.records import Floats

# No two frequencies share a short period, and the signs make the sum start almost at rest.
_MULTISINE = ((0.5, 0.1937), (0.3, 0.4813), (-0.2, 1.0))
_ONE_PER_AXIS = "to"


@dataclass(frozen=True, kw_only=True)
class Scale:
    """What a shape falls back on. In speed mode the lengths are speeds, or commands."""

    period_s: float
    start: float  # Where the axis stands.
    centre: float
    amplitude: float
    speed: float
    duration_s: float = 30.0  # Of the run.
    speed_mode: bool = False


def _ticks(scale: Scale, duration_s: float) -> int:
    if not 0.0 <= duration_s <= MAX_TABLE_ROWS * scale.period_s / 4:
        raise InputError(
            f"A time in a reference must lie between 0 and {MAX_TABLE_ROWS * scale.period_s / 4:g} s."
        )
    return round(duration_s / scale.period_s)


def _swing(scale: Scale, centre: float | None, *sines: Sine) -> Path:
    if not all(0.0 < sine.frequency_hz <= 0.25 / scale.period_s for sine in sines):
        raise InputError(f"A reference's frequency must be above 0 and at most {0.25 / scale.period_s:g} Hz.")
    table = np.full((1, 1), scale.centre if centre is None else centre)
    return Path(table=table, sines=sines, speed_mode=scale.speed_mode)


def _hold(scale: Scale) -> Path:
    return _swing(scale, scale.start)


def _sine(
    scale: Scale, amplitude: float | None = None, frequency: float = 0.5, centre: float | None = None
) -> Path:
    """A position leaves from rest: up to its first crest it follows half a cosine."""
    sine = Sine(scale.amplitude if amplitude is None else amplitude, frequency)
    path = _swing(scale, centre, sine)
    if scale.speed_mode:
        return path
    phase = math.tau * frequency * scale.period_s * np.arange(_ticks(scale, 0.25 / frequency) + 1)
    easing = np.where(phase < math.pi / 2, np.sin(phase) ** 2 - np.sin(phase), 0.0)
    return replace(path, table=path.table + sine.amplitude * np.append(easing, 0.0)[:, None])


def _multisine(
    scale: Scale, amplitude: float | None = None, frequency: float = 1.1, centre: float | None = None
) -> Path:
    total = scale.amplitude if amplitude is None else amplitude
    return _swing(scale, centre, *(Sine(share * total, ratio * frequency) for share, ratio in _MULTISINE))


def _step(scale: Scale, to: Floats | None = None, at: float = 0.5) -> Path:
    end = np.array([scale.centre + scale.amplitude]) if to is None else to
    table = np.vstack([np.full((_ticks(scale, at), len(end)), scale.start), end])
    return Path(table=table, speed_mode=scale.speed_mode)


def _speed(scale: Scale, speed: float | None = None) -> Path:
    speed = scale.speed if speed is None else speed
    if scale.speed_mode:
        return _swing(scale, speed)
    return Path(table=np.full((1, 1), scale.start), slope=speed)


def _moves(profile: Callable[[Floats], Floats]) -> Callable[..., Path]:
    def moves(scale: Scale, to: Floats | None = None, time: float = 1.0, dwell: float | None = 1.0) -> Path:
        end = np.array([scale.centre + scale.amplitude]) if to is None else to
        out = profile(np.linspace(0.0, 1.0, max(_ticks(scale, time), 1) + 1))
        if dwell is not None:
            rest = np.ones(_ticks(scale, dwell))
            out = np.concatenate([out[:-1], rest, 1.0 - out[:-1], 0.0 * rest])
        table = scale.start + np.outer(out, end - scale.start)
        return Path(table=table, repeats=dwell is not None, speed_mode=scale.speed_mode)

    return moves


def _thirds(share: Floats) -> Floats:
    """Speeds up for a third of the time, cruises for a third, and slows down."""
    cruising = 1.5 * share - 0.25
    return np.where(
        share < 1 / 3, 2.25 * share**2, np.where(share > 2 / 3, 1 - 2.25 * (1 - share) ** 2, cruising)
    )


def _minimum_jerk(share: Floats) -> Floats:
    return share**3 * (10.0 - 15.0 * share + 6.0 * share**2)


def _move(scale: Scale, to: Floats | None = None, time: float = 1.0) -> Path:
    return _moves(_minimum_jerk)(scale, to, time, None)


def _ramp(scale: Scale, to: Floats | None = None, time: float | None = None) -> Path:
    return _moves(lambda share: share)(scale, to, scale.duration_s if time is None else time, None)


def _chirp(
    scale: Scale,
    amplitude: float | None = None,
    low: float = 0.2,
    high: float | None = None,
    time: float | None = None,
    centre: float | None = None,
) -> Path:
    """A sine that spends equal times in each octave from `low` to `high` Hz."""
    high = 0.1 / scale.period_s if high is None else high
    middle = _swing(scale, centre, Sine(0.0, low), Sine(0.0, high)).table
    hertz = np.geomspace(low, high, _ticks(scale, scale.duration_s if time is None else time))
    wave = np.append(np.sin(math.tau * scale.period_s * (np.cumsum(hertz) - hertz)), 0.0)
    size = scale.amplitude if amplitude is None else amplitude
    return Path(table=middle + size * wave[:, None], speed_mode=scale.speed_mode)


def _prbs(
    scale: Scale, amplitude: float | None = None, bit: float = 0.05, centre: float | None = None
) -> Path:
    """A maximum-length sequence of 1023 bits, each held for `bit` seconds."""
    from scipy.signal import max_len_seq

    if not scale.period_s <= bit <= 1000 * scale.period_s:
        raise InputError(f"A bit must last from {scale.period_s:g} to {1000 * scale.period_s:g} s.")
    # The usual start, all ones, would open with the sequence's longest push.
    bits = np.repeat(2.0 * max_len_seq(10, [1, 0] * 5)[0] - 1.0, _ticks(scale, bit))
    size = scale.amplitude if amplitude is None else amplitude
    middle = _swing(scale, centre)
    return replace(middle, table=middle.table + size * bits[:, None], repeats=True)


def _paper(scale: Scale) -> Path:
    phase = np.pi * scale.period_s * np.arange(_ticks(scale, 4.0))
    table = np.clip(0.5 * np.sin(phase) + 0.5 * np.sin(phase / 2.0), -0.8, 0.8)
    return Path(table=table[:, None], repeats=True, speed_mode=scale.speed_mode)


SHAPES: dict[str, Callable[..., Path]] = {
    "step": _step,
    "ramp": _ramp,
    "sine": _sine,
    "chirp": _chirp,
    "prbs": _prbs,
    "multisine": _multisine,
    "trapezoid": _moves(_thirds),
    "s-curve": _moves(_minimum_jerk),
    "move": _move,
    "constant-speed": _speed,
    "hold": _hold,
    "paper": _paper,
}


def _find(text: str) -> Callable[..., Path] | None:
    wanted = text.partition(":")[0].strip().lower().replace("-", "").replace("_", "")
    return next((make for name, make in SHAPES.items() if name.replace("-", "") == wanted), None)


def is_shape(text: str) -> bool:
    return _find(text) is not None


def make_shape(text: str, scale: Scale) -> Path:
    """The path that `NAME` or `NAME:key=value,key=value` describes."""
    make = _find(text)
    if make is None:
        raise InputError(f"The reference {text!r} is neither a file nor one of {', '.join(SHAPES)}.")
    keys = list(inspect.signature(make).parameters)[1:]
    values: dict[str, Any] = {}
    for item in filter(str.strip, text.partition(":")[2].split(",")):
        key, _, value = (part.strip().lower() for part in item.partition("="))
        key = key.replace("center", "centre")
        if key not in keys:
            raise InputError(
                f"The reference {text!r} has no setting {key!r}. It takes: {', '.join(keys) or 'none'}."
            )
        try:
            numbers = [float(part) for part in (value.split("/") if key == _ONE_PER_AXIS else [value])]
        except ValueError:
            numbers = [math.nan]
        if not all(map(math.isfinite, numbers)):
            raise InputError(
                f"In the reference, {key}={value} is not a finite number. Write it like {key}=0.5."
            )
        values[key] = np.array(numbers) if key == _ONE_PER_AXIS else numbers[0]
    return make(scale, **values)
