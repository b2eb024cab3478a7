"""The driver for our own firmware."""

import dataclasses
import math
import secrets
import struct
from collections.abc import Callable
from typing import Any

from stiction.errors import RefusedError
from stiction.firmware_bridge import refusals
from stiction.firmware_bridge.devices.serial import frames
from stiction.firmware_bridge.devices.serial.firmware import BAUD_RATES
from stiction.firmware_bridge.devices.serial.frames import Flag, Kind
from stiction.firmware_bridge.driver import Driver, Reading
from stiction.firmware_bridge.line import Line
from stiction.firmware_bridge.rig import DeviceFlag, RigInfo
from stiction.firmware_bridge.sensor import Absolute
from stiction.firmware_bridge.settings import RigSettings

_FLAGS = [sum(flag for bit, flag in frames.MEANINGS.items() if byte & bit) for byte in range(256)]
_MAX_COUNT_RATES = {"uno": 80_000.0, "mega": 80_000.0}  # Of an encoder, by the firmware's name.


class SerialDriver(Driver):
    emulator = "stiction.hil.devices.serial:SerialEmulator"
    baud_rates = BAUD_RATES
    boot_s = 3.0  # An Arduino restarts when its port first opens, and waits in its bootloader.
    keeps_dtr = True
    polls_feed_watchdog = False
    silence_remedy = "that the board runs Stiction's firmware"
    watchdog_remedy = "Update its firmware"

    def __init__(self, settings: RigSettings, open_line: Callable[[RigSettings], Line]) -> None:
        super().__init__(settings, open_line)
        self._sequence = secrets.randbelow(256)  # So that no reply to an earlier program fits.
        self._epoch = 0
        self._started = self._absolute = False
        self._indexes: int | None = None
        self._time_us: int | None = None

    @classmethod
    def numbers_replies(cls, settings: RigSettings) -> bool:
        return True

    def identify(self) -> str:
        version, _, pwm_steps, name = self._hello()
        if version not in (frames.VERSION, frames.ABSOLUTE_VERSION):
            raise RefusedError(
                f"The firmware on {self.settings.port} speaks protocol {version}, and this Stiction "
                f"speaks {frames.VERSION} and {frames.ABSOLUTE_VERSION}. Flash the one that came with it."
            )
        self._absolute = version == frames.ABSOLUTE_VERSION
        return f"{name.rstrip(bytes(1)).decode('ascii', 'replace')}, {pwm_steps} PWM steps"

    def configure(self, identity: str) -> RigInfo:
        watchdog_ms, pwm_steps = self._hello()[1:3]
        self._epoch = self._ask(Kind.CLAIM, secrets.randbelow(frames.FULL_SCALE) + 1)[-1]
        if not self._epoch:
            raise RefusedError(f"The device on {self.settings.port} keeps restarting. Check its supply.")
        info = RigInfo(
            identity,
            watchdog_s=watchdog_ms / 1000,
            count_epoch=f"{self._epoch:04x}",
            max_count_rate=_MAX_COUNT_RATES.get(identity.partition(",")[0], math.inf),
            command_step=1.0 / (pwm_steps or math.inf),
        )
        return self._with_sensor(info) if self._absolute else info

    def start(self) -> None:
        flags, *_, epoch = self._ask(Kind.ARM)
        if epoch != self._epoch:
            raise refusals.restarted()
        if not flags & Flag.ARMED:
            cause = (
                "its emergency stop is open. Release it, or if none is fitted, tie its input to ground"
                if flags & Flag.ESTOP
                else "its motor driver reports a fault. Check its supply, temperature and motor wires"
            )
            raise RefusedError(f"The device will not arm: {cause}.")
        self._started = True

    def stop(self) -> None:
        self._started = False
        self._ask(Kind.STOP)

    def send(self, command: float) -> None:
        # The device latches by itself and says so in each status, so a command needs no reply.
        self.line.command(self._request(Kind.DRIVE, round(command * frames.FULL_SCALE)))

    def poll(self, brief: bool) -> Reading:
        state, count, time_us, current_ma, epoch = self._ask(Kind.READ)
        flags, indexes = _FLAGS[state], state >> frames.INDEX_SHIFT
        if self._absolute:
            flags |= DeviceFlag.SENSOR_FAULT if state & Flag.SENSOR_FAULT else 0
        elif self._indexes not in (indexes, None):
            flags |= DeviceFlag.INDEX
        self._indexes = indexes
        if epoch != self._epoch:
            flags |= DeviceFlag.RESET
        elif self._started and not state & (Flag.ARMED | frames.DISARMING):
            flags |= DeviceFlag.WATCHDOG
        if self._time_us is not None:  # The device's clock wraps after 71 minutes.
            time_us = self._time_us + (time_us - self._time_us) % 2**32
        self._time_us = time_us
        current_a = math.nan if current_ma == frames.NO_CURRENT else current_ma / 1000
        return Reading(count, current_a, flags, int(bool(state & Flag.DRIVER_FAULT)), time_us / 1e6)

    def _with_sensor(self, info: RigInfo) -> RigInfo:
        wraps, lowest, highest, rate = self._ask(Kind.DESCRIBE, 0, frames.DESCRIPTION)
        if lowest >= highest:
            raise RefusedError(
                f"The firmware on {self.settings.port} says that its sensor reads {lowest} to {highest}. "
                "Correct its reply to DESCRIBE."
            )
        return dataclasses.replace(
            info,
            absolute=Absolute(lowest, highest, wraps),
            count_modulus=info.count_modulus if wraps else 0,
            max_count_rate=rate or math.inf,
        )

    def _hello(self) -> tuple[Any, ...]:
        return self._ask(Kind.HELLO, max(1, int(self.settings.watchdog_s * 1000)), frames.GREETING)

    def _request(self, kind: int, value: int) -> bytes:
        return frames.seal(frames.REQUEST.pack(frames.REQUEST_START, kind, self._sequence, value))

    def _ask(self, kind: int, value: int = 0, shape: struct.Struct = frames.STATUS) -> tuple[Any, ...]:
        self._sequence = (self._sequence + 1) % 256
        start = bytes((frames.REPLY_START, kind, self._sequence))

        def find(heard: bytes) -> tuple[tuple[Any, ...], int] | None:
            at = frames.find_frame(heard, start, frames.REPLY_BYTES)
            return None if at < 0 else (shape.unpack_from(heard, at)[len(start) :], at + frames.REPLY_BYTES)

        return self.line.ask(self._request(kind, value), frames.REPLY_BYTES, find)
