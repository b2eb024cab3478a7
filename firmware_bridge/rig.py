"""What the loop needs from a motor and its encoder, real or simulated."""

import enum
import math
from dataclasses import dataclass
from typing import Protocol

from stiction.firmware_bridge.sensor import Absolute
from stiction.records import MAX_AXES, Floats, Record, allocate, fill, layout


class DeviceFlag(enum.IntEnum):
    """Bits of `sample.flags`."""

    LIMIT_LOW = 1
    LIMIT_HIGH = 2
    ESTOP = 4
    WATCHDOG = 8  # The device timed a command out since `arm`.
    RESET = 16  # The device restarted since `open`, so its count is lost.
    DRIVER_FAULT = 32  # `sample.device_code` holds the device's own fault bits.
    DISCONNECTED = 64  # The port or socket is gone.
    INDEX = 128  # The encoder's index passed since the last sample.
    WARNING = 256  # The device still drives, but warns. `sample.device_code` holds its bits.
    SENSOR_FAULT = 512  # This count is no position: the sensor has no magnet, or gave no answer.


SAMPLE = layout(
    fresh=bool,  # False if this tick brought no valid reply; the measurements are then stale.
    flags=int,
    device_code=int,
    count=(int, MAX_AXES),  # As the device reports it: not unwrapped, no origin.
    position=(float, MAX_AXES),  # Only from a rig that does not count (`RigInfo.counts` false).
    # NaN where the device does not measure it:
    speed=(float, MAX_AXES),
    current_a=(float, MAX_AXES),
    device_time_s=float,
    reply_s=float,  # From asking for the count to having it, if the next command leaves only then.
    supply_v=float,
    device_output=float,  # What it says that it applies, as a fraction of full scale.
)
UNMEASURED = dict.fromkeys(
    ("speed", "current_a", "device_time_s", "reply_s", "supply_v", "device_output"), math.nan
)


def new_sample() -> Record:
    """A sample with nothing measured yet."""
    sample = allocate(SAMPLE)
    fill(sample, **UNMEASURED)
    return sample


def safe_command(command: float) -> float:
    """`command` within full scale, or zero if it is not finite."""
    if -1.0 <= command <= 1.0:
        return command
    return math.copysign(1.0, command) if math.isfinite(command) else 0.0


@dataclass(frozen=True)
class RigInfo:
    """What `open` found."""

    identity: str
    axes: int = 1
    counts: bool = True
    count_modulus: int = 2**32  # 0 if the count never wraps.
    watchdog_s: float | None = None  # As read back. None if the device has none.
    round_trip_s: float = 0.0  # Of one tick's exchanges, measured.
    # Changes whenever the device's count may have been lost. None if the device cannot tell.
    count_epoch: str | None = None
    ramp_s: float | None = None  # From zero to full output. None if the device cannot tell.
    # How much longer than `watchdog_s` a command can act, since polls feed the watchdog or the output ramps.
    stop_delay_s: float = 0.0
    max_count_rate: float = math.inf  # Counts a second. Beyond it the device loses some.
    # None for an incremental encoder. If it wraps, either `count_modulus` is its span, or the device also
    # counts whole turns, and the count less those turns is the reading.
    absolute: Absolute | None = None
    command_step: float = 0.0  # The least change of the command that the device can make. 0 if not known.


class Rig(Protocol):
    """Making one opens nothing. `read`, `write` and `disarm` never raise and never block for long."""

    def open(self) -> RigInfo:
        """Claim the device with the motor off, set its watchdog and check the link, or `RefusedError`."""

    def arm(self) -> None:
        """Clear the device's latch and let it take commands, or `RefusedError`."""

    def read(self, sample: Record) -> None:
        """Fill `sample`. Works armed or not, and never refreshes a non-zero command."""

    def write(self, command: Floats) -> None:
        """Send one fraction of full scale per axis. Called once a tick, and only while armed."""

    def disarm(self) -> None:
        """Send zero at once, and whatever else switches the device's output off."""

    def close(self) -> None:
        """Disarm and let go of the device."""
