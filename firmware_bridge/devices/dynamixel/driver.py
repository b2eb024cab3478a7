"""The driver for a Dynamixel servo, in PWM mode.

A stop is zero PWM with the torque left on. That is the zero command whose braking `tune` measures,
whereas with the torque off the shaft would coast further.
"""

import contextlib
import math
import secrets
from collections.abc import Callable, Iterator
from typing import Annotated

import msgspec

from stiction.errors import RefusedError
from stiction.firmware_bridge.devices.dynamixel import checks, frames, table
from stiction.firmware_bridge.devices.dynamixel.bus import Greeting, Servo, roll_call
from stiction.firmware_bridge.devices.dynamixel.table import HardwareError, Mode, Model, Register
from stiction.firmware_bridge.driver import Driver, Reading, Sighting
from stiction.firmware_bridge.line import Line, NoReply, Rejected
from stiction.firmware_bridge.link import LinkFactory, LinkLost
from stiction.firmware_bridge.rig import DeviceFlag, RigInfo
from stiction.firmware_bridge.settings import RigSettings
from stiction.firmware_bridge.stops import StopTally
from stiction.settings import Settings

# PWM mode has no use for this gain. A restart or a change of mode resets it, as either may the count.
_EPOCH, _LARGEST_EPOCH = Register.FEEDFORWARD_2ND_GAIN, 16383
_POLLED = (
    Register.REALTIME_TICK,
    Register.PRESENT_PWM,
    Register.PRESENT_CURRENT,
    Register.PRESENT_POSITION,
    Register.PRESENT_INPUT_VOLTAGE,
)
_PREPARATIONS = 4


class DynamixelDriver(Driver):
    class Options(Settings, frozen=True):
        id: Annotated[int, msgspec.Meta(ge=0, le=frames.IDS[-1])] = 1
        model: str | None = None  # Any other is refused.
        pwm_limit: Annotated[int, msgspec.Meta(ge=1, le=table.FULL_PWM)] = table.FULL_PWM

    emulator = "stiction.hil.devices.dynamixel.bus:DynamixelEmulator"
    default_baud = 1_000_000
    baud_rates = table.BAUD_RATES
    resync_s = frames.PACKET_PAUSE_S + 0.0005
    silence_remedy = "the id in options. `stiction doctor` looks for both. An MX must speak protocol 2.0"
    watchdog_remedy = f"Update its firmware to version {table.WATCHDOG_FIRMWARE} or later"

    def __init__(self, settings: RigSettings, open_line: Callable[[RigSettings], Line]) -> None:
        super().__init__(settings, open_line)
        self._servo = Servo(self.line, self.options.id)
        self._stops = StopTally(self.line, self.resync_s)
        self._greeting, self._model = Greeting(0, 0), Model("")
        self._in_pwm_mode = False
        self._epoch = self._offset = self._errors = self._shutdown = self._least_supply = 0
        self._clock_ms, self._clock_read_s = 0, self.line.now_s()

    @classmethod
    def validate(cls, settings: RigSettings) -> None:
        super().validate(settings)
        if settings.channel != 1 or settings.address != 0x80:
            raise ValueError("a Dynamixel has no channel or address. Name it with options = { id = 1 }")
        if settings.baud_rate not in cls.baud_rates:
            raise ValueError(f"a Dynamixel's baud is one of {', '.join(map(str, cls.baud_rates))}")
        if (settings.parity, settings.stop_bits) != ("none", 1):
            raise ValueError("a Dynamixel has no parity and one stop bit. Remove parity and stop_bits")
        if settings.watchdog_s < table.WATCHDOG_STEP_S:
            raise ValueError("a Dynamixel's watchdog counts in steps of 0.02 s. Raise watchdog_s")
        if settings.options.get("model") not in (None, *table.NUMBERS):
            raise ValueError(f"in options, model is one of {', '.join(sorted(table.NUMBERS))}")

    @classmethod
    def search(cls, settings: RigSettings, connect: LinkFactory) -> Iterator[Sighting]:
        """The rig's own rate comes first, and the slowest last. It ends once the rig's id has answered."""
        wanted = msgspec.convert(settings.options, cls.Options).id
        others = () if settings.on_socket else (*cls.baud_rates[1:], cls.baud_rates[0])
        for baud in dict.fromkeys((settings.baud_rate, *others)):
            tried = msgspec.structs.replace(settings, baud=baud)
            try:
                with contextlib.closing(connect(tried)) as link:
                    found = roll_call(link, tried.character_s)
            except (RefusedError, LinkLost):  # Not every adapter has every rate.
                continue
            for servo, greeting in sorted(found.items()):
                yield Sighting(str(greeting), f"baud = {baud} in [rig], and id = {servo} in its options")
            if wanted in found:
                return

    def identify(self) -> str:
        self._greeting = self._servo.ping()
        return f"{self._greeting}, id {self._servo.id}"

    def check_mode(self) -> None:
        servo = self._servo
        self._model = checks.known_model(servo, self._greeting, self.options.model)
        checks.check_settings(servo, self._greeting, self.options.pwm_limit)
        checks.check_neighbours(servo, self.line, self.settings.character_s)
        self._shutdown = servo.get(Register.SHUTDOWN)
        self._least_supply = servo.get(Register.MIN_VOLTAGE_LIMIT)
        self._in_pwm_mode = servo.get(Register.OPERATING_MODE) == Mode.PWM

    def stop(self) -> None:
        if not self._in_pwm_mode:
            return  # Its torque is off, and writing a goal could switch that on.
        with self._stops.counting():
            try:
                self._servo.put(Register.GOAL_PWM, 0)
            except Rejected:
                # The watchdog has locked the goal. The manual does not say what its stop is in this mode.
                if self._servo.get(Register.PRESENT_PWM):
                    self._servo.set(Register.TORQUE_ENABLE, 0)

    def configure(self, identity: str) -> RigInfo:
        servo = self._servo
        supply_v = self._check_hardware() * table.VOLT_STEP
        ramp_s = checks.ramp_s(servo, self._model, supply_v * self.options.pwm_limit / table.FULL_PWM)
        if not self._in_pwm_mode:
            servo.set(Register.OPERATING_MODE, Mode.PWM)  # This sets the goal to full PWM.
            self._in_pwm_mode = True
        self._stops.watchdog_s = self._prepare(torque=False)
        self._offset = servo.get(Register.HOMING_OFFSET)
        self._epoch = servo.get(_EPOCH)
        if not self._epoch:
            self._epoch = secrets.randbelow(_LARGEST_EPOCH) + 1
            servo.set(_EPOCH, self._epoch)
        return RigInfo(
            identity,
            watchdog_s=self._stops.watchdog_s,
            count_epoch=f"{self._epoch:04x}",
            ramp_s=ramp_s,
            absolute=table.SENSOR,
            command_step=1.0 / self.options.pwm_limit,
        )

    def restarted(self) -> bool:
        return self._servo.get(_EPOCH) != self._epoch

    def start(self) -> None:
        if self._stops.watchdog_s:  # A lost reply is to be asked for again before that runs out.
            self.line.patience_s = self._stops.watchdog_s / 3
        self._check_hardware()
        if self._prepare(torque=True) != self._stops.watchdog_s:
            raise Rejected(f"did not keep its {Register.BUS_WATCHDOG}. Switch its supply off and on")

    def send(self, command: float) -> None:
        self._stops.driven = True
        self._servo.command(round(command * self.options.pwm_limit))

    def poll(self, brief: bool) -> Reading:
        status = self._servo.read(_POLLED[0], _POLLED[-1])
        tick_ms, pwm, current, position, supply = (
            one.unpack(status.data, _POLLED[0].address) for one in _POLLED
        )
        time_s, flags = self._unwrap_clock(tick_ms), 0
        if status.alert:
            with contextlib.suppress(NoReply):
                self._errors = self._servo.get(Register.HARDWARE_ERROR_STATUS)
            flags = DeviceFlag.WARNING if self._drives_on(self._errors, supply) else DeviceFlag.DRIVER_FAULT
        else:
            self._errors = 0
        return Reading(
            counter=(position - self._offset + 2**31) % 2**32 - 2**31,
            current_a=current * (self._model.current_step_a or math.nan),
            flags=flags,
            code=self._errors,
            time_s=time_s,
            supply_v=supply * table.VOLT_STEP,
            output=pwm / self.options.pwm_limit,
        )

    def release(self) -> None:
        """The watchdog would fire, and lock other programs out. The torque stays on, for braking."""
        if self._stops.watchdog_s:
            self._prepare(torque=bool(self._servo.get(Register.TORQUE_ENABLE)))
            self._servo.put(Register.BUS_WATCHDOG, 0)

    def _drives_on(self, errors: int, supply: int) -> bool:
        """Only a supply that is not too low, and at which the owner has chosen not to shut down."""
        tolerated = HardwareError.INPUT_VOLTAGE & ~self._shutdown
        return errors == tolerated != 0 and supply >= self._least_supply

    def _check_hardware(self) -> int:
        """Returns the supply, as the servo counts it."""
        errors = self._errors = self._servo.get(Register.HARDWARE_ERROR_STATUS)
        supply = self._servo.get(Register.PRESENT_INPUT_VOLTAGE)
        if errors and not self._drives_on(errors, supply):
            raise checks.hardware_refusal(self._servo, errors)
        return supply

    def _prepare(self, torque: bool) -> float:
        """Zero the goal, set the watchdog, and if asked switch the torque on. Returns the watchdog's time."""
        for _ in range(_PREPARATIONS - 1):
            # While we wait for lost replies the watchdog can fire, and lock the goal again.
            with contextlib.suppress(Rejected):
                return self._prepare_once(torque)
        return self._prepare_once(torque)

    def _prepare_once(self, torque: bool) -> float:
        servo, steps = self._servo, 0
        if self._greeting.firmware >= table.WATCHDOG_FIRMWARE:
            if servo.get(Register.BUS_WATCHDOG) == table.WATCHDOG_FIRED:
                servo.set(Register.TORQUE_ENABLE, 0)  # Or clearing it could bring the old goal back.
                servo.set(Register.BUS_WATCHDOG, 0)
            servo.put(Register.BUS_WATCHDOG, int(self.settings.watchdog_s / table.WATCHDOG_STEP_S + 1e-9))
            steps = servo.get(Register.BUS_WATCHDOG)
        servo.set(Register.GOAL_PWM, 0)
        if torque:
            servo.set(Register.TORQUE_ENABLE, 1)
            servo.put(Register.GOAL_PWM, 0)  # It is taken only if the watchdog has not fired meanwhile.
        return steps * table.WATCHDOG_STEP_S

    def _unwrap_clock(self, tick_ms: int) -> float:
        """It wraps every 33 s, which a pause between polls can exceed. The host's clock tells how often."""
        expected_ms = self._clock_ms + 1000 * (self.line.sent_s - self._clock_read_s)
        wraps = round((expected_ms - tick_ms) / table.TICK_MODULUS)
        self._clock_ms, self._clock_read_s = tick_ms + wraps * table.TICK_MODULUS, self.line.sent_s
        return self._clock_ms / 1000
