"""The driver for any Modbus device, by the register map in the rig file."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from stiction.errors import RefusedError
from stiction.firmware_bridge.devices.modbus import frames
from stiction.firmware_bridge.devices.modbus.frames import Exchange, Master
from stiction.firmware_bridge.devices.modbus.settings import ModbusSettings, Output, Register, Write
from stiction.firmware_bridge.driver import Driver, Reading
from stiction.firmware_bridge.line import Line, Rejected
from stiction.firmware_bridge.rig import DeviceFlag, RigInfo
from stiction.firmware_bridge.settings import RigSettings, socket_address

_BLOCK_WORDS = 16  # Beyond this, the unwanted registers cost more than a second request.


@dataclass
class _Block:
    """Registers that one request fetches."""

    device: int
    function: int
    address: int
    count: int
    registers: list[Register]


def _plan_reads(layout: ModbusSettings) -> list[_Block]:
    """The block with the position comes first."""
    blocks: list[_Block] = []
    for register in filter(None, (layout.position, layout.current, layout.fault)):
        source = layout.device_of(register), frames.READS[register.table]
        for block in blocks[bool(layout.position.port) :] if layout.block_reads else ():
            start = min(block.address, register.address)
            count = max(block.address + block.count, register.address + register.words) - start
            if (block.device, block.function) == source and count <= _BLOCK_WORDS:
                block.address, block.count = start, count
                block.registers.append(register)
                break
        else:
            blocks.append(_Block(*source, register.address, register.words, [register]))
    return blocks


class ModbusDriver(Driver):
    """Each tick reads the position's block and one of the others, in turn."""

    emulator = "stiction.hil.devices.modbus:ModbusEmulator"
    silence_remedy = "device_id, parity and framing"
    watchdog_remedy = "Give its register as watchdog_ms in [rig.modbus]"
    speed_remedies = ("use write_function = 23, block_reads or frame_gap_s, if the device allows",)

    def __init__(self, settings: RigSettings, open_line: Callable[[RigSettings], Line]) -> None:
        super().__init__(settings, open_line)
        assert settings.modbus
        layout = self._map = settings.modbus
        self._master = self._encoder = Master(self.line, frames.framing(settings))
        if (position := layout.position).port:
            own = {"port": position.port, "baud": position.baud or settings.baud}
            there = msgspec.structs.replace(settings, parity=position.parity or settings.parity, **own)
            self._encoder = Master(open_line(there), frames.framing(there))
        self._main, *self._others = _plan_reads(layout)
        # With function 23 a command waits for the next read, unless losing that would let the watchdog fire.
        self.folds_commands = layout.write_function == frames.WRITE_AND_READ
        self.folds_commands &= 3 * settings.period_s < settings.watchdog_s
        self._held: tuple[list[int], float] | None = None  # That command, and when it goes stale.
        self._turn = self._beat = self._watchdog_units = 0
        self._beat_s = 0.0
        self._reading = Reading()

    @classmethod
    def validate(cls, settings: RigSettings) -> None:
        super().validate(settings)
        if not settings.modbus:
            raise ValueError('driver = "modbus" needs a [rig.modbus] table with command and position')
        position = settings.modbus.position
        socket_address(position.port or "")
        if not (sensor := settings.absolute):
            return
        if position.sign < 0 or position.modulus:
            raise ValueError(
                "position takes no sign or modulus beside [rig.sensor]. Use reversed and range in that table"
            )
        if sensor.lowest not in position.values or sensor.highest not in position.values:
            raise ValueError(f"the position's {position.type} cannot hold {sensor}. Correct type or range")

    @classmethod
    def gap_s(cls, settings: RigSettings) -> float:
        return frames.frame_gap_s(settings)

    @classmethod
    def numbers_replies(cls, settings: RigSettings) -> bool:
        return frames.framing(settings) == "tcp"

    def identify(self) -> str:
        layout = self._map
        # No register names a Modbus device, so any that the motor's driver lets us read will do.
        known = (layout.watchdog_ms, layout.fault, layout.current, *layout.expect)
        if own := [layout.position] * (not layout.position.port) + [one for one in known if one]:
            self._get(own[0])
        else:
            with contextlib.suppress(Rejected):  # A refusal, too, shows that it is there.
                self._get(layout.command)
        return f"Modbus {frames.framing(self.settings).upper()} device {layout.device_of(layout.command)}"

    def check_mode(self) -> None:
        self._write_all(self._map.reload)
        for expected in self._map.expect:
            if (value := self._get(expected)) != expected.value:
                means = f" ({expected.means})" if expected.means else ""
                raise RefusedError(
                    f"Register {expected.address} of the device holds {value}, and the rig file expects "
                    f"{expected.value}{means}. Change that setting on the device."
                )

    def configure(self, identity: str) -> RigInfo:
        layout, watchdog_s = self._map, None
        for block in self._others:
            self._fetch(self._master, block)
        if watchdog := layout.watchdog_ms:
            if not watchdog.stored:
                units = max(1, int(self.settings.watchdog_s * 1000 / watchdog.scale + 1e-9))
                self.line.order(*self._write(watchdog, min(units, watchdog.values[-1])))
            self._watchdog_units = self._get(watchdog)
            watchdog_s = self._watchdog_units * watchdog.scale / 1000
        ramp_s = 0.0 if layout.expect else None
        sensor = self.settings.absolute
        modulus = sensor.turn if sensor else layout.position.wraps_at
        return RigInfo(
            identity,
            count_modulus=modulus,
            watchdog_s=watchdog_s,
            ramp_s=ramp_s,
            absolute=sensor,
            command_step=1.0 / layout.command.full_scale,
        )

    def restarted(self) -> bool:
        watchdog = self._map.watchdog_ms
        return watchdog is not None and self._get(watchdog) != self._watchdog_units

    def start(self) -> None:
        self._write_all(self._map.start)

    def stop(self) -> None:
        self._held = None
        try:
            self.line.order(*self._write(self._map.command, self._map.command.zero), commands=True)
        finally:
            self._write_all(self._map.stop)

    def send(self, command: float) -> None:
        layout, register, line = self._map, self._map.command, self.line
        value = register.zero + round(command * register.sign * register.full_scale)
        # After a miss the command goes by itself, since no question may be asked until one is acknowledged.
        if self.folds_commands and line.answered and not self._held:
            self._held = layout.encode(register, value), line.now_s() + self.settings.watchdog_s / 2
        else:
            self._held = None
            line.command(*self._write(register, value))
        # A heartbeat that followed lost commands would keep an old one alive.
        if layout.heartbeat and (line.settle() or line.confirmed_s > self._beat_s):
            self._beat, self._beat_s = self._beat % 0x7FFF + 1, line.now_s()
            line.order(*self._write(layout.heartbeat, self._beat))

    def poll(self, brief: bool) -> Reading:
        main, encoder = self._main, self._encoder
        if self._others and not brief:
            self._turn = (self._turn + 1) % len(self._others)
            self._fetch(self._master, self._others[self._turn])
        if self._held and self.line.now_s() < self._held[1]:
            words, self._held = self._held[0], None
            to = self._map.command.address
            self._take(main, encoder.write_and_read(main.device, to, words, main.address, main.count))
            return self._reading
        if encoder is not self._master and encoder.line.blocked:
            # An encoder's own line has no writes to clear it. A longer read does, answered or refused.
            with contextlib.suppress(Rejected):
                encoder.line.order(*encoder.reading(main.device, main.function, main.address, main.count + 1))
        self._fetch(encoder, main)
        return self._reading

    def polls_per_cycle(self) -> int:
        return len(self._others) or 1

    def _fetch(self, master: Master, block: _Block) -> None:
        self._take(block, master.read(block.device, block.function, block.address, block.count))

    def _take(self, block: _Block, words: list[int]) -> None:
        layout = self._map
        count, current_a, flags, code, *_ = self._reading
        for register in block.registers:
            at = register.address - block.address
            value = layout.decode(register, words[at : at + register.words])
            if register is layout.position:
                count = value * layout.position.sign
            elif layout.current and register is layout.current:
                current_a = value * layout.current.scale
            elif status := layout.fault:
                code = value % len(status.values) & status.fault_bits
                flags = (
                    DeviceFlag.DRIVER_FAULT * bool(code)
                    | DeviceFlag.ESTOP * bool(value & status.estop)
                    | DeviceFlag.LIMIT_LOW * bool(value & status.limit_low)
                    | DeviceFlag.LIMIT_HIGH * bool(value & status.limit_high)
                    | DeviceFlag.SENSOR_FAULT * bool(value & status.sensor)
                )
        self._reading = Reading(count, current_a, flags, code)

    def _get(self, register: Register) -> int:
        device, function = self._map.device_of(register), frames.READS[register.table]
        words = self._master.read(device, function, register.address, register.words)
        return self._map.decode(register, words)

    def _write(self, register: Output, value: int) -> Exchange:
        layout = self._map
        single = register.words == 1 and layout.write_function in (None, frames.WRITE_ONE)
        function = frames.WRITE_ONE if single else frames.WRITE_MANY
        words = layout.encode(register, value)
        return self._master.writing(layout.device_of(register), function, register.address, words)

    def _write_all(self, writes: tuple[Write, ...]) -> None:
        for write in writes:
            self.line.order(*self._write(write, write.value))
