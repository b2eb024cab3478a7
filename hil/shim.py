"""A plant dressed as a `Rig`, in the loop's own process."""

from collections.abc import Callable, Iterable

from stiction.errors import InputError, RefusedError
from stiction.firmware_bridge.rig import DeviceFlag, RigInfo, new_sample, safe_command
from stiction.firmware_bridge.sensor import SensorSettings
from stiction.firmware_bridge.settings import MAX_WATCHDOG_S
from stiction.hil.faults import Injection
from stiction.hil.machine import Machine
from stiction.hil.sensor import check_faults
from stiction.kernel import bind, kernel
from stiction.records import Floats, Record
from stiction.sim.plant import Plant

# A tick may seem this share of a period early, since our idea of its deadline is a little late.
_EARLY = 0.05
# With no bytes to damage, each of these costs the sample or the command that it strikes.
_SPOIL_SAMPLE = ("lost", "corrupt", "short")
_SPOIL_COMMAND = ("lost-request", "corrupt-request")
_SPOIL_IF_SLOW = ("late", "split")


@kernel
def measure(sample: Record, ports: Record, axes: int, measures_speed: bool, flags: int) -> None:
    sample.fresh = True
    sample.flags = flags
    sample.device_code = 0
    for axis in range(axes):
        sample.count[axis] = ports.count[axis]
        sample.position[axis] = ports.position[axis]
        sample.current_a[axis] = ports.current_a[axis]
        if measures_speed:
            sample.speed[axis] = ports.speed[axis]


class Shim:
    """The plant moves by whole periods of `now_s`, so a run is the same on a real or a virtual clock."""

    def __init__(
        self,
        plant: Plant,
        period_s: float,
        now_s: Callable[[], float],
        faults: Iterable[Injection] = (),
        seed: int = 0,
        sensor: SensorSettings | None = None,
    ) -> None:
        self.machine = Machine(plant, faults, seed)
        if sensor and sensor.absolute:
            if plant.axes > 1 or not plant.counts:
                raise InputError("An absolute sensor needs a plant with one motor. Remove [rig.sensor].")
            self.machine.fit_sensor(sensor.absolute, sensor)
        check_faults(self.machine.sensor, self.machine.faults)
        self.machine.on_restart = self._restart
        self._period_s = period_s
        self._now_s = now_s
        self._tick_s = 0.0  # The clock's reading that the plant has reached.
        self._in_step = False  # `_tick_s` lies on the loop's deadlines.
        self._written = False
        self._armed = False
        self._latched = 0
        self._modulus = 0
        self._other_axes = tuple(range(1, plant.axes))
        self._watch(new_sample())

    def open(self) -> RigInfo:
        machine, plant = self.machine, self.machine.plant
        if self._cut_off():
            raise RefusedError("The simulated device does not answer. Remove the fault that cuts it off.")
        machine.set_watchdog(max(MAX_WATCHDOG_S, 3 * self._period_s))
        if not machine.watchdog_s:
            raise RefusedError("The simulated device keeps no watchdog. Remove the fault no-watchdog.")
        bits = [int(fault.amount) for fault in machine.faults.injections if fault.kind == "wrap"]
        self._modulus = 2 ** bits[-1] if bits else 0
        if sensor := machine.sensor:
            self._modulus = sensor.turn
        self._latched = 0
        self._tick_s = self._now_s()
        return RigInfo(
            identity="simulated",
            axes=plant.axes,
            counts=plant.counts,
            count_modulus=self._modulus,
            watchdog_s=machine.watchdog_s,
            absolute=machine.sensor,
            command_step=plant.command_step,
        )

    def arm(self) -> None:
        if self._cut_off():
            raise RefusedError("The simulated device does not answer, so it cannot be armed.")
        self.machine.timed_out = False
        self._armed = True
        self._in_step = False

    def read(self, sample: Record) -> None:
        machine, period_s, now_s = self.machine, self._period_s, self._now_s()
        ticks = int((now_s - self._tick_s) / period_s + _EARLY) or self._written
        reached_s = self._tick_s + ticks * period_s
        self._tick_s = reached_s if self._in_step and reached_s < now_s else now_s
        self._in_step = ticks > 0 or self._armed or self._in_step
        self._written = False
        for _ in range(ticks):
            machine.advance(period_s)
        if sample is not self._sample:
            self._watch(sample)
        flags = self._latched | DeviceFlag.WATCHDOG if machine.timed_out else self._latched
        if machine.faults.injections or machine.sensor:
            self._read_with_faults(sample, flags)
        else:
            self._measure(flags)

    def write(self, command: Floats) -> None:
        machine = self.machine
        self._written = True
        if not self._armed or machine.timed_out:
            return
        if machine.faults.active and (self._cut_off() or any(map(machine.faults.strike, _SPOIL_COMMAND))):
            return
        for axis in self._other_axes:
            machine.commands[axis] = safe_command(command.item(axis))
        machine.drive(safe_command(command.item(0)))

    def disarm(self) -> None:
        self._armed = self.machine.timed_out = False
        if not self._cut_off():
            self.machine.cut()

    def close(self) -> None:
        self.disarm()

    def _watch(self, sample: Record) -> None:
        plant = self.machine.plant
        self._sample = sample
        self._measure = bind(
            measure, sample, plant.state["ports"], plant.axes, plant.measures_speed, then=(0,)
        )

    def _restart(self) -> None:
        self._armed = False
        self._latched |= DeviceFlag.RESET

    def _cut_off(self) -> bool:
        machine = self.machine
        active = machine.faults.active
        return "unplug" in active or "silent" in active or machine.time_s < machine.awake_s

    def _read_with_faults(self, sample: Record, flags: int) -> None:
        machine, faults = self.machine, self.machine.faults
        delays_s = (fault.amount for fault in map(faults.strike, _SPOIL_IF_SLOW) if fault)
        if self._cut_off() or any(map(faults.strike, _SPOIL_SAMPLE)) or sum(delays_s) > self._period_s / 2:
            sample["fresh"] = False
            sample["flags"] = DeviceFlag.DISCONNECTED * ("unplug" in faults.active)
            return
        self._measure(flags | machine.flags() | DeviceFlag.INDEX * machine.index_passed())
        count = machine.count()
        if machine.sensor:
            sample["count"][0] = machine.sensor.within_turn(count)
        else:
            sample["count"][0] = count % self._modulus if self._modulus else count
        if "driver-fault" in faults.active:
            sample["device_code"] = 1
