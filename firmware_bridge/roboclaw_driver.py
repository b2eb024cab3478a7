"""The driver for Basicmicro's RoboClaw, in packet serial mode."""

import contextlib
import struct

from stiction.errors import RefusedError
from stiction.firmware_bridge import roboclaw_frames as frames
from stiction.firmware_bridge.driver import Driver
from stiction.firmware_bridge.line import NoReply
from stiction.firmware_bridge.refusals import hidden_ramp
from stiction.firmware_bridge.rig import DeviceFlag
from stiction.firmware_bridge.roboclaw_frames import Command

_RESYNC_S = frames.PACKET_PAUSE_S + 0.001


def _find_ack(heard: bytes) -> bool | None:
    return (bool(heard) and not heard.strip(frames.ACK)) or None


class RoboClawDriver(Driver):
    """Each tick reads the currents or the status in turn, then the count. That fits 10 ms at 38400 baud."""

    _polls_for_all = 2

    def _forget(self) -> None:
        super()._forget()
        self._channel = self.settings.channel - 1
        self._status_bytes = 4
        self._timeout: bytes | None = None
        self._status_next = True

    def _identify(self) -> str:
        request = bytes((self.settings.address, Command.VERSION))

        def find(heard: bytes) -> bytes | None:
            end = heard.find(frames.VERSION_END)
            return None if end < 0 else frames.reply_data(request, heard[: end + len(frames.VERSION_END) + 2])

        text = self._line.exchange(request, frames.VERSION_BYTES + 2, find)
        return text.removesuffix(frames.VERSION_END).decode("ascii", "replace")

    def _configure(self) -> float:
        if configuration := self._probe(Command.CONFIGURATION, 2):
            mode = frames.MODES[configuration[1] & frames.MODE_BITS]
            if mode in frames.MODES[:2]:
                raise RefusedError(
                    f"the RoboClaw is in {mode} mode, whose input would overwrite our commands. "
                    "Choose packet serial in Motion Studio"
                )
        self._check_ramps()
        status = self._insist(lambda: self._get(Command.STATUS, 4, 2), "report its status")
        self._status_bytes = len(status)
        for _ in range(3):
            # Some firmware does not acknowledge this, so reading it back is the only proof.
            with contextlib.suppress(NoReply):
                self._set(Command.SET_TIMEOUT, bytes([1]))
                self._line.answer(_find_ack)
            self._timeout = self._probe(Command.TIMEOUT, 1)
            if self._timeout in (bytes([1]), None):
                break
        return self._timeout[0] * frames.TIMEOUT_STEP_S if self._timeout else 0.0

    def _check_ramps(self) -> None:
        """Newer firmware gives an acceleration and a deceleration for each channel, and older just one."""
        data = self._probe(Command.RAMPS, 16, 8) or bytes(8)
        rates = struct.unpack(f">{len(data) // 4}I", data)
        each = len(rates) // 2
        slowest = min(filter(None, rates[self._channel * each :][:each]), default=frames.FASTEST_RAMP)
        if slowest < frames.FASTEST_RAMP:
            raise hidden_ramp(
                frames.FULL_SCALE / slowest,
                "Set the default acceleration and deceleration to their highest in Motion Studio",
            )

    def _check_restart(self) -> None:
        if self._timeout is None:
            self._get(Command.SUPPLY, 2, skip=True)  # It tells of no restart, but serves as a marker.
        elif self._get(Command.TIMEOUT, 1, skip=True) != self._timeout:
            self._latched |= DeviceFlag.RESET

    def _recover(self) -> None:
        self._line.hush(_RESYNC_S)

    def _stop(self) -> None:
        self._set(Command.DUTY + self._channel, bytes(2))
        self._line.answer(_find_ack)

    def _send(self, command: float) -> None:
        now_s = self._line.link.now_s()
        # The silence after an error costs this tick's command, unless the last one is growing old.
        overdue = now_s - self._confirmed_s > self.settings.watchdog_s / 3
        if overdue or self._line.quiet_s < now_s + self.settings.period_s / 4:
            duty = round(command * frames.FULL_SCALE)
            self._set(Command.DUTY + self._channel, duty.to_bytes(2, "big", signed=True))
            self._await(_find_ack)

    def _poll(self) -> None:
        if not self._outage:
            self._poll_state()
        self._count = int.from_bytes(self._get(Command.ENCODER + self._channel, 5)[:4], signed=True)

    def _poll_state(self) -> None:
        if self._status_next:
            status = int.from_bytes(self._get(Command.STATUS, self._status_bytes))
            self._code = status & frames.ERRORS[self._status_bytes]
            estop = status & frames.ESTOP[self._status_bytes]
            self._flags = DeviceFlag.DRIVER_FAULT * bool(self._code) | DeviceFlag.ESTOP * bool(estop)
        else:
            self._current_a = struct.unpack(">2h", self._get(Command.CURRENTS, 4))[self._channel] / 100
        self._status_next = not self._status_next

    def _set(self, command: int, data: bytes) -> None:
        self._line.ask(frames.write_packet(self.settings.address, command, data), len(frames.ACK))

    def _get(self, command: int, *sizes: int, skip: bool = False) -> bytes:
        """A reply has no header, so it must be all that is heard, unless `skip` lets late ones go first."""
        request = bytes((self.settings.address, command))

        def find(heard: bytes) -> bytes | None:
            if skip:
                heard = heard[-sizes[0] - 2 :]
            return frames.reply_data(request, heard) if len(heard) - 2 in sizes else None

        return self._line.exchange(request, sizes[0] + 2, find)

    def _probe(self, command: int, *sizes: int) -> bytes | None:
        """A value that some firmware lacks."""
        try:
            return self._attempt(lambda: self._get(command, *sizes))
        except NoReply:
            self._recover()
            return None
