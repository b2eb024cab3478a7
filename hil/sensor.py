"""An absolute sensor on the simulated shaft, and what it reads once a wire has broken."""

import math

from stiction.errors import InputError
from stiction.firmware_bridge.sensor import Absolute, SensorSettings
from stiction.hil.faults import Schedule

_WIRES = ("signal-wire", "supply-wire", "ground-wire")
_UNREADABLE = (*_WIRES, "floating-wiper", "no-magnet")  # To the chip of a magnetic sensor, or to its reader.
# With its ground open, a 10 kilohm track and a pull-down of 1 megohm divide the supply.
_OPEN_GROUND = 0.99
# An open input drifts to some level of its own, and picks up the mains.
_FLOATS_AT, _HUM_SHARE, _HUM_HZ = 0.3, 0.005, 49.9


def mounted_zero(sensor: Absolute, settings: SensorSettings | None) -> int:
    """The reading where the plant's position is 0: the rig file's, or else the middle of the range."""
    return sensor.lowest + sensor.span // 2 if settings is None or settings.zero is None else settings.zero


def check_faults(sensor: Absolute | None, faults: Schedule) -> None:
    """Refuse a fault that this sensor cannot have, since a test of it would show nothing."""
    own = (*_WIRES, "no-magnet" if sensor.wraps else "floating-wiper") if sensor else ()
    for fault in faults.injections:
        if fault.kind in _UNREADABLE and fault.kind not in own:
            raise InputError(
                f"{fault.kind} is not a fault of {sensor or 'an incremental encoder'}. Choose another, or "
                "name another sensor in [rig.sensor]."
            )


class SimulatedSensor:
    """Turns the plant's count into a reading. If it wraps, the reading also counts whole turns."""

    def __init__(self, sensor: Absolute, settings: SensorSettings | None, faults: Schedule) -> None:
        self._sensor, self._faults = sensor, faults
        self._zero = mounted_zero(sensor, settings)
        self._sign = -1 if settings and settings.reversed else 1
        self._dropped = 0  # Whole turns, in counts.
        self._stuck_at: int | None = None
        self._opened: tuple[float, int] | None = None  # When the signal was lost, and the reading then.

    @property
    def unreadable(self) -> bool:
        """Whether a device can tell that this is no position."""
        return self._sensor.wraps and any(kind in self._faults.active for kind in _UNREADABLE)

    def note_faults(self, count: int, time_s: float) -> None:
        active = self._faults.active
        if "encoder-dead" not in active:
            self._stuck_at = None
        elif self._stuck_at is None:
            self._stuck_at = count
        if "signal-wire" not in active and "floating-wiper" not in active:
            self._opened = None
        elif self._opened is None:
            self._opened = time_s, self._sound(count)

    def drop_turns(self, count: int) -> None:
        """As a restart does."""
        if self._sensor.wraps:
            turns = (self._sound(count) - self._sensor.lowest) // self._sensor.span
            self._dropped += turns * self._sensor.span

    def read(self, count: int, error: int, time_s: float) -> int:
        """`count` is the plant's, and `error` is added to the reading."""
        sensor, reading = self._sensor, self._sound(count) + error
        if sensor.wraps:
            return reading + self._faults.random.randrange(sensor.span) if self.unreadable else reading
        return min(max(round(self._through_wires(reading, time_s)), sensor.lowest), sensor.highest)

    def _sound(self, count: int) -> int:
        reading = self._zero + self._sign * (count if self._stuck_at is None else self._stuck_at)
        if "encoder-reversed" in self._faults.active:
            reading = self._sensor.lowest + self._sensor.highest - reading
        return reading - self._dropped

    def _through_wires(self, reading: int, time_s: float) -> float:
        faults, lowest, span = self._faults, self._sensor.lowest, self._sensor.span
        if "supply-wire" in faults.active:
            return lowest
        if "ground-wire" in faults.active:
            return lowest + _OPEN_GROUND * span
        if self._opened is None:
            return reading
        (since_s, held), floats = self._opened, "signal-wire" not in faults.active
        level = lowest + floats * _FLOATS_AT * span
        left = math.exp((since_s - time_s) / faults.amount("floating-wiper" if floats else "signal-wire"))
        hum = floats * _HUM_SHARE * span * math.sin(math.tau * _HUM_HZ * time_s)
        return level + left * (held - level) + hum
