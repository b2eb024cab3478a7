"""What a device's driver provides. `LinkedRig` does the rest, for every device alike."""

import abc
import math
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple

import msgspec

from stiction.firmware_bridge.line import Line
from stiction.firmware_bridge.link import LinkFactory
from stiction.firmware_bridge.rig import RigInfo
from stiction.firmware_bridge.settings import RigSettings, socket_address
from stiction.settings import Settings


class Reading(NamedTuple):
    """What a poll found. NaN stands for what the device does not measure."""

    counter: int = 0
    current_a: float = math.nan
    flags: int = 0  # Bits of `DeviceFlag`.
    code: int = 0  # The device's own fault and warning bits.
    time_s: float = math.nan  # On the device's clock. Without it, ask for the count last in `poll`.
    supply_v: float = math.nan
    output: float = math.nan  # What it applies to the motor now, as a fraction of full scale.


class Sighting(NamedTuple):
    """A device that a search has found."""

    identity: str
    keys: str  # What to set in the rig file to reach it.


class Driver(abc.ABC):
    """Speaks one protocol over `self.line`. A new one is made each time that the rig is opened.

    Opening calls `identify`, `check_mode`, `stop` and `configure`, in that order. Any method may let the
    line's `NoReply` through, and those outside the tick may raise `RefusedError` with a remedy.
    """

    Options: ClassVar[type[Settings]] = Settings  # The keys of [rig.options].
    emulator: ClassVar[type | str | None] = None  # An `EmulatedDevice`, or "module:Class".

    default_baud: ClassVar = 115200
    baud_rates: ClassVar[tuple[int, ...]] = (19200, 38400, 57600, 115200, 230400, 460800, 921600)
    boot_s: ClassVar = 1.0  # How long the device may stay silent after the port opens.
    keeps_dtr: ClassVar = False  # Leave DTR high on closing, since its next rise would restart the device.
    resync_s: ClassVar = 0.0  # The silence after which it drops a request that is half received.
    polls_feed_watchdog: ClassVar = True  # Any request counts as a sign of life, and not only a command.

    folds_commands = False  # A command leaves with the next poll, and so waits for no reply.

    silence_remedy: ClassVar = "that it is the device that `driver` names"
    watchdog_remedy: ClassVar = "Have the driver's `open` set it, and report the time that it reads back"
    speed_remedies: ClassVar[tuple[str, ...]] = ()

    def __init__(self, settings: RigSettings, open_line: Callable[[RigSettings], Line]) -> None:
        self.settings = settings
        self.options: Any = msgspec.convert(settings.options, self.Options)
        self.line = open_line(settings)

    @classmethod
    def validate(cls, settings: RigSettings) -> None:
        """`ValueError` for a [rig] table that cannot work."""
        if not settings.port:
            raise ValueError(f'driver = "{settings.driver}" needs a port, such as "/dev/ttyUSB0"')
        socket_address(settings.port)
        if settings.options and cls.Options is Settings:
            raise ValueError(f'driver = "{settings.driver}" takes no options. Remove them')
        try:
            msgspec.convert(settings.options, cls.Options)
        except msgspec.ValidationError as error:
            keys = ", ".join(cls.Options.__struct_fields__)
            raise ValueError(f"in options, {str(error).replace('$.', '')}. Its keys are {keys}") from None

    @classmethod
    def gap_s(cls, settings: RigSettings) -> float:
        """The silence that the protocol wants between frames."""
        return 0.0

    @classmethod
    def numbers_replies(cls, settings: RigSettings) -> bool:
        """Whether a reply names its request, so that a late one cannot deceive."""
        return False

    @classmethod
    def search(cls, settings: RigSettings, connect: LinkFactory) -> Iterator[Sighting]:
        """For `doctor`: the devices on the port under any settings. It must move nothing in any mode."""
        return iter(())

    @abc.abstractmethod
    def identify(self) -> str:
        """Ask the device who it is, without moving it."""

    def check_mode(self) -> None:  # noqa: B027
        """Refuse a mode in which `stop`, or the watchdog, would move a motor. It must only read."""

    @abc.abstractmethod
    def stop(self) -> None:
        """Switch the output off, and hear that acknowledged."""

    @abc.abstractmethod
    def configure(self, identity: str) -> RigInfo:
        """Set the watchdog to `settings.watchdog_s`, and report it as it reads back."""

    def start(self) -> None:  # noqa: B027
        """Let the device take commands."""

    @abc.abstractmethod
    def send(self, command: float) -> None:
        """Send a fraction of full scale, usually with `line.command`."""

    @abc.abstractmethod
    def poll(self, brief: bool) -> Reading:
        """Take one tick's measurements. `brief`: time is short, so only the count need be new."""

    def polls_per_cycle(self) -> int:
        """How many polls it takes to renew every measurement."""
        return 1

    def restarted(self) -> bool:
        """Whether the device has lost what `configure` set. It is asked on arming, and after a miss."""
        return False

    def release(self) -> None:  # noqa: B027
        """Leave the device fit for other programs. It is called on closing, once the output is off."""
