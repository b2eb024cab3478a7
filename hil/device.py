"""What every emulated device is: a machine behind a protocol, with no I/O and no clock of its own."""

import math

from stiction.firmware_bridge.settings import RigSettings
from stiction.hil.machine import Machine

_LONGEST_REQUEST = 600


class Device:
    turnaround_s = 0.0  # From the end of a request to the start of its reply.
    pause_s = math.inf  # A longer pause makes it drop a request that is half received.
    checked_below = False  # The transport has the checksum, so damage only ever shows as loss.

    def __init__(self, machine: Machine, settings: RigSettings) -> None:
        self.machine = machine
        self.settings = settings
        self._heard_s = 0.0
        machine.on_restart = self.power_on
        self.power_on()

    def power_on(self) -> None:
        self._input = b""
        self.machine.set_watchdog(0.0)

    def receive(self, data: bytes, began_s: float) -> bytes:
        """Take bytes that began to arrive at `began_s` and have now all come. Returns the replies."""
        if began_s - self._heard_s > self.pause_s:
            self._input = b""
        self._heard_s = self.machine.time_s
        self._input = self._input[-_LONGEST_REQUEST:] + data
        replies = b""
        while self._input and (reply := self._serve()) is not None:
            replies += reply
        return replies

    def _serve(self) -> bytes | None:
        """Consume some of the input and answer it, perhaps with nothing. None: it needs more bytes."""
        raise NotImplementedError

    def _take(self, length: int) -> bytes:
        taken, self._input = self._input[:length], self._input[length:]
        return taken

    def _count(self) -> int:
        """The count as a signed 32-bit counter holds it."""
        return (self.machine.count() + 2**31) % 2**32 - 2**31

    def _current(self, unit_a: float) -> int:
        """The current as a signed 16-bit number, which is 0 if the plant has none."""
        current_a = self.machine.current_a
        return round(max(-32767, min(current_a / unit_a, 32767))) if math.isfinite(current_a) else 0
