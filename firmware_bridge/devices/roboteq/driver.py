"""The driver for Roboteq's controllers, in their text protocol.

The protocol has no checksum. So each command is read back and put right at once, the count is asked for
twice, a flag counts once two replies agree on it, and the current and each setting are the median of three.
"""

import contextlib
import re
from collections import deque
from collections.abc import Callable

from stiction.errors import RefusedError
from stiction.firmware_bridge.driver import Driver, Reading
from stiction.firmware_bridge.line import Finder, Line, NoReply, Rejected, matching
from stiction.firmware_bridge.refusals import hidden_ramp
from stiction.firmware_bridge.rig import DeviceFlag, RigInfo
from stiction.firmware_bridge.settings import RigSettings

FULL_SCALE = 1000
OPEN_LOOP, POSITION_LOOPS = 0, (2, 3, 4)
SERIAL = 0  # Of CPRI. "None" is the number of ranks: 3, or 4 on a model with a radio input.
# Bits of FF, the faults:
UNDER_VOLTAGE, SHORT_CIRCUIT, ESTOP, DEFAULTS_LOADED = 4, 8, 16, 128
# Bits of FM, the channel's state:
STALLED, SAFETY_STOP, FORWARD_LIMIT, REVERSE_LIMIT = 2, 8, 16, 32

_READING = matching(rb"\AFF=(\d{1,5})\rFM=(\d{1,5})\rA=(-?\d{1,5})\rC=(-?\d{1,10})\rC=(-?\d{1,10})\r")
_READING_BYTES = 36  # Typical.
_NUMBERS = r"-?\d{1,10}(?::-?\d{1,10})*"
_POWERS = re.compile(rf"CIS=({_NUMBERS})\r".encode())
_ACK = matching(rb"\+\r")
_COUNT_SLACK = 3
_LONGEST_RAMP_PERIODS = 2  # The steepest that firmware without a bypass offers, at its default top speed.


def _distance(one: int, other: int) -> int:
    return abs((one - other + 2**31) % 2**32 - 2**31)


def _confirming(powers: list[int]) -> Finder[bool]:
    """Finds the read-back of every channel's command."""
    wanted = ":".join(map(str, powers)).encode()

    def find(heard: bytes) -> tuple[bool | Rejected, int] | None:
        if not (found := _POWERS.search(heard)):
            return None
        return found[1] == wanted or Rejected("holds another command than it was sent"), found.end()

    return find


class RoboteqDriver(Driver):
    """Any `!` command resumes every channel's last one, so all the other channels are kept at zero."""

    emulator = "stiction.hil.devices.roboteq:RoboteqEmulator"
    baud_rates = (19200, 38400, 57600, 115200)
    polls_feed_watchdog = False
    silence_remedy = "that it is a Roboteq"
    watchdog_remedy = "Update its firmware"

    def __init__(self, settings: RigSettings, open_line: Callable[[RigSettings], Line]) -> None:
        super().__init__(settings, open_line)
        channel, self._own = settings.channel, settings.channel - 1
        self._query = f"?FF_?FM {channel}_?A {channel}_?C {channel}_?C {channel}\r".encode()
        self._channels = self._watchdog_ms = 0
        self._stopped = False
        self._count = self._faults = self._state = 0
        self._move = self._counted_s = 0.0  # The counts of the last period, and when that ended.
        self._currents = deque([0, 0, 0], maxlen=3)

    def identify(self) -> str:
        # End any half line, stop queries that an earlier program left repeating, and switch the echo off.
        with contextlib.suppress(NoReply):
            self.line.order(b"\r# C\r^ECHOF 1\r", 16, _ACK)
        return self._ask("?FID", "[ -~]{1,80}")

    def check_mode(self) -> None:
        modes, channel = self._setting("~MMOD"), self.settings.channel
        self._channels = len(modes)
        if channel > self._channels:
            raise RefusedError(f"The Roboteq has no channel {channel}. Correct channel in [rig].")
        wrong = {}  # What is wrong, by the line that puts it right.
        for number, mode in enumerate(modes, 1):
            if mode in POSITION_LOOPS or (number == channel and mode != OPEN_LOOP):
                wrong[f"^MMOD {number} 0"] = f"channel {number} runs its own control loop (MMOD = {mode})"
        if self._channels > 1 and any(self._setting("~MXMD")):
            wrong["^MXMD 0"] = "it mixes its channels"
        sources = self._setting("~CPRI")
        for rank, source in enumerate(sources, 1):
            wanted = SERIAL if rank == 1 else len(sources)
            if source not in (SERIAL, wanted):
                wrong[f"^CPRI {rank} {wanted}"] = f"its input of priority {rank} can take over"
        if default := self._setting("~DFC")[self._own]:
            wrong[f"^DFC {channel} 0"] = f"it drives on when its watchdog fires (DFC = {default})"
        if wrong:
            raise RefusedError(
                f"The Roboteq could move by itself: {'; '.join(wrong.values())}. "
                f"Send {', '.join(f'`{line}`' for line in wrong)} and `%EESAV`, or set the same in Roborun."
            )

    def configure(self, identity: str) -> RigInfo:
        # Ramps are in tenths of an rpm a second, and full power stands for MXRPM.
        rates = [rate for name in ("~MAC", "~MDEC") if (rate := self._setting(name)[self._own])]
        ramp_s = 10 * self._setting("~MXRPM")[self._own] / min(rates) if rates else 0.0
        if ramp_s > _LONGEST_RAMP_PERIODS * self.settings.period_s:
            channel = self.settings.channel
            raise hidden_ramp(
                ramp_s,
                f"Send `^MAC {channel} 0`, `^MDEC {channel} 0` and `%EESAV`, or set the same in Roborun. "
                "Firmware before version 2 needs 500000 in place of 0",
            )
        wanted_ms = max(1, int(self.settings.watchdog_s * 1000))
        for _ in range(3):
            self.line.order(b"^RWD %d\r" % wanted_ms, 2, _ACK)
            self._watchdog_ms = self._setting("~RWD")[0]
            if self._watchdog_ms == wanted_ms:
                break
        return RigInfo(
            identity, watchdog_s=self._watchdog_ms / 1000, ramp_s=ramp_s, command_step=1.0 / FULL_SCALE
        )

    def restarted(self) -> bool:
        if any(self._numbers("~RWD") == [self._watchdog_ms] for _ in range(2)):
            return False
        with contextlib.suppress(NoReply):
            self.line.order(b"^ECHOF 1\r", 2, _ACK)
        return True

    def stop(self) -> None:
        # This zeroes all channels at once, and no flipped bit makes more than 0.8 % of it. `!MS` may latch.
        zero = b"!M" + b" 0" * self._channels + b"_"
        # Even that risk is not taken twice: once stopped, it is only asked whether it still is.
        self._set([0] * self._channels, b"" if self._stopped else zero, zero)
        self._stopped = True

    def send(self, command: float) -> None:
        powers, self._stopped = [0] * self._channels, False
        powers[self._own] = round(command * FULL_SCALE)
        try:
            self._set(powers, b"!G %d %d_" % (self.settings.channel, powers[self._own]))
        except Rejected:
            self.stop()

    def poll(self, brief: bool) -> Reading:
        reading = self.line.ask(self._query, _READING_BYTES, _READING)
        faults, state, current, first, count = map(int, reading.groups())
        periods = max(1.0, (self.line.sent_s - self._counted_s) / self.settings.period_s)
        move = min(_distance(first, self._count), _distance(count, self._count)) / periods
        if _distance(first, count) > _COUNT_SLACK + max(move, self._move) / 2:
            raise NoReply
        self._count, self._move, self._counted_s = count, move, self.line.sent_s
        self._currents.append(current)
        faults, self._faults = faults & self._faults, faults
        state, self._state = state & self._state, state
        code = faults & ~(ESTOP | DEFAULTS_LOADED) | (state & (STALLED | SAFETY_STOP)) << 16
        flags = (
            DeviceFlag.DRIVER_FAULT * bool(code)
            | DeviceFlag.ESTOP * bool(faults & ESTOP)
            | DeviceFlag.LIMIT_HIGH * bool(state & FORWARD_LIMIT)
            | DeviceFlag.LIMIT_LOW * bool(state & REVERSE_LIMIT)
        )
        return Reading(count, sorted(self._currents)[1] / 10, flags, code)

    def polls_per_cycle(self) -> int:
        return 2

    def _set(self, powers: list[int], *texts: bytes) -> None:
        """Try each text until the channels hold `powers`. The last resort sets each in turn, ours first."""
        find, reply_bytes = _confirming(powers), 10 + 2 * self._channels
        for text in texts:
            with contextlib.suppress(Rejected):
                return self.line.order(text + b"?CIS\r", reply_bytes, find, commands=True)
        numbers = sorted(range(self._channels), key=lambda number: number != self._own)
        text = b"".join(b"!G %d %d_" % (number + 1, powers[number]) for number in numbers)
        self.line.order(text + b"?CIS\r", reply_bytes + 2 * self._channels, find, commands=True)

    def _ask(self, query: str, value: str) -> str:
        find = matching(rf"{query[1:]}=({value})\r".encode())
        return self.line.ask(f"{query}\r".encode(), 12, find)[1].decode()

    def _numbers(self, query: str) -> list[int]:
        """One for each channel. A query names none, since one flipped bit makes `^MMOD 1` of `~MMOD 1`."""
        return [int(number) for number in self._ask(query, _NUMBERS).split(":")]

    def _setting(self, query: str) -> list[int]:
        return sorted(self._numbers(query) for _ in range(3))[1]
