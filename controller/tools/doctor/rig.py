"""Checks a rig from the host to the encoder. It never arms the device."""

import contextlib
import math
import os
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path

from stiction.controller.runtime.clock import Clock
from stiction.controller.runtime.guard.checks import STALE_TICKS
from stiction.controller.runtime.guard.position_tracker import count_step
from stiction.controller.supervisor.rigfile import RigFile
from stiction.controller.supervisor.stored.checks import Checks
from stiction.controller.supervisor.stored.origin import REMEDY, load_origin, other_setup
from stiction.controller.supervisor.stored.tuning import load_tuning
from stiction.controller.tools.doctor import host
from stiction.controller.tools.doctor.host import MEASURED_S, Finding, Status
from stiction.controller.tools.doctor.sensor import check_origin, check_readings
from stiction.errors import RefusedError, StictionError
from stiction.firmware_bridge.drivers import CheckedRig
from stiction.firmware_bridge.refusals import Unanswered
from stiction.firmware_bridge.rig import DeviceFlag, Rig, RigInfo, new_sample
from stiction.firmware_bridge.settings import RigSettings

_ROOT = Path("/")
_BUSY_SHARE = 0.85  # Of the period. A longer round trip leaves no time for a late reply.
_IF_SWITCH_IS_OPEN = "Move off it, or check its wire. If none is fitted, tie its input to ground."
_TROUBLES = {
    DeviceFlag.ESTOP: (
        "the emergency stop is open",
        "Release it. If none is fitted, tie its input to ground.",
    ),
    DeviceFlag.LIMIT_LOW: ("the low limit switch is open", _IF_SWITCH_IS_OPEN),
    DeviceFlag.LIMIT_HIGH: ("the high limit switch is open", _IF_SWITCH_IS_OPEN),
    DeviceFlag.DRIVER_FAULT: ("the driver reports a fault", "Check its supply, temperature and motor wires."),
    DeviceFlag.RESET: ("the device restarted", "Check its supply."),
    DeviceFlag.DISCONNECTED: ("the link is gone", "Check the cable."),
}


@dataclass(frozen=True)
class Reading:
    """One look at the first axis."""

    fresh: bool
    count: int  # As the device reports it.
    moved_counts: int  # Since the first look.
    moved: float
    flags: int
    current_a: float
    device_code: int
    readable: bool  # False if an absolute sensor gave no position.
    supply_v: float

    @property
    def troubles(self) -> list[str]:
        flagged = [found for flag, (found, _) in _TROUBLES.items() if self.flags & flag]
        return flagged + ["the sensor gives no position"] * (not self.readable)


def _readings(rig: Rig, info: RigInfo, settings: RigSettings, clock: Clock) -> Iterator[Reading]:
    sample, moved = new_sample(), 0
    sign = -1 if settings.sensor and settings.sensor.reversed else 1
    last: int | None = None
    count_step(0, 0, 0)  # Compiled now, and not between two readings.
    clock.start(settings.period_s)
    while True:
        clock.wait()
        rig.read(sample)
        count = int(sample["count"][0])
        failed = sample["flags"] & DeviceFlag.SENSOR_FAULT
        readable = not (failed or (info.absolute and info.absolute.at_rail(count)))
        if sample["fresh"] and readable:
            moved += 0 if last is None else count_step(count, last, info.count_modulus)
            last = count
        position = sign * moved / settings.counts_per_unit if info.counts else float(sample["position"][0])
        current_a, supply_v = float(sample["current_a"][0]), float(sample["supply_v"])
        flags, code = int(sample["flags"]), int(sample["device_code"])
        yield Reading(
            bool(sample["fresh"]), count, moved, position, flags, current_a, code, readable, supply_v
        )


def watch_encoder(rig: Rig, settings: RigSettings, clock: Clock) -> Generator[Reading, None, None]:
    """A reading each period, with the motor off, until the caller stops or the device does."""
    with contextlib.closing(rig):
        silent_s = 0.0
        for reading in _readings(rig, rig.open(), settings, clock):
            silent_s = 0.0 if reading.fresh else silent_s + settings.period_s
            if silent_s > MEASURED_S or reading.flags & DeviceFlag.DISCONNECTED:
                raise RefusedError("The device has stopped answering. Check its cable and power.")
            yield reading


def examine(rig_file: RigFile, rig: Rig, clock: Clock, root: Path = _ROOT) -> Iterator[tuple[str, Finding]]:
    """Each finding as it is made, with the part that it is about: host, port or device."""
    settings = rig_file.rig
    for finding in host.check_host(clock, settings.period_s, settings.watchdog_s, root):
        yield "host", finding
    named = (settings.port, settings.modbus.position.port if settings.modbus else None)
    ports = [port for port in dict.fromkeys(named) if port and "://" not in port and not rig_file.simulated]
    blocked = False
    present = list(filter(os.path.exists, ports))
    for port in ports:
        for finding in (
            host.check_access(port),
            *(host.check_name(port, root) if port in present else ()),
            *host.check_rivals(port, root),
        ):
            blocked |= finding.status == "failure"
            yield "port", finding
    # Opening the port is what lowers the latency timer where we may, so that is read afterwards.
    device = [] if blocked else list(_check_device(rig, rig_file, clock))
    for port in present:
        yield "port", host.check_latency_timer(port, root)
    for finding in (*device, *_check_stored(rig_file, device)):
        yield "device", finding


def _explained(name: str, status: Status, error: StictionError) -> Finding:
    found, _, remedy = str(error).partition(". ")
    return Finding(name, status, found, remedy)


def _check_device(rig: Rig, rig_file: RigFile, clock: Clock) -> Iterator[Finding]:
    settings = rig_file.rig
    with contextlib.closing(rig):
        try:
            info = rig.open()
        except RefusedError as error:
            yield _explained("start-up checks", "failure", error)
            if isinstance(error, Unanswered) and isinstance(rig, CheckedRig):
                for identity, keys in rig.search():
                    yield Finding("search", "warning", f"{identity} answers", f"To use it, set {keys}.")
            return
        looks = _readings(rig, info, settings, clock)
        readings = [next(looks) for _ in range(max(round(MEASURED_S / settings.period_s), 3))]
    yield Finding("identity", "ok", info.identity)
    if math.isfinite(readings[-1].supply_v):
        yield Finding("supply", "ok", f"{readings[-1].supply_v:.1f} V")
    if info.watchdog_s:
        yield Finding(
            "watchdog", "ok", f"set to cut the motor after {info.watchdog_s * 1e3:g} ms without a command"
        )
    else:
        remedy = f"Make sure that it works: {settings.safeguard or 'the safeguard'}."
        yield Finding("watchdog", "warning", "none, so only the rig's safeguard stops a frozen host", remedy)
    ramps = "no acceleration ramp can be read from the device; `tune` looks for one"
    if info.ramp_s is not None:
        ramps = f"its settings show {f'{info.ramp_s * 1e3:.3g} ms to full output' if info.ramp_s else 'none'}"
    yield Finding("hidden ramps", "ok", ramps)
    yield _check_round_trip(info.round_trip_s, settings.period_s)
    yield _check_replies(readings)
    yield from _check_inputs(readings)
    fresh = [one for one in readings if one.fresh]
    if (sensor := info.absolute) and fresh:
        sound = [one.count for one in fresh if one.readable]
        unsound = [
            (one.count, bool(one.flags & DeviceFlag.SENSOR_FAULT)) for one in fresh if not one.readable
        ]
        yield check_readings(sensor, sound, unsound)
        if sound:
            yield check_origin(rig_file, info, sensor, sound[-1])
    elif info.counts:
        yield _check_count(readings)
        yield from _check_homing(rig_file, info)


def _check_round_trip(round_trip_s: float, period_s: float) -> Finding:
    found = f"{round_trip_s * 1e3:.1f} ms of a period of {period_s * 1e3:g} ms"
    if round_trip_s <= _BUSY_SHARE * period_s:
        return Finding("round trip", "ok", found)
    return Finding("round trip", "warning", found, "Raise baud, on the device too, or raise period_s.")


def _check_replies(readings: list[Reading]) -> Finding:
    history = "".join("." if reading.fresh else "x" for reading in readings)
    found = f"{history.count('x')} of {len(history)} lost"
    if "x" not in history:
        return Finding("replies", "ok", found)
    stops = "x" * (STALE_TICKS + 1) in history or history.count("x") > len(history) / 5
    remedy = "Use a short shielded cable, away from the motor's wires, and check the ground."
    return Finding("replies", "failure" if stops else "warning", found, remedy)


def _check_inputs(readings: list[Reading]) -> Iterator[Finding]:
    seen = [trouble for flag, trouble in _TROUBLES.items() if any(one.flags & flag for one in readings)]
    for found, remedy in seen:
        yield Finding("inputs", "failure", found, remedy)
    if warned := [one.device_code for one in readings if one.flags & DeviceFlag.WARNING]:
        remedy = "Look them up in its manual, and check the supply and temperature."
        yield Finding("inputs", "warning", f"the device reports warning bits {warned[-1]:#x}", remedy)
    elif not seen:
        currents = [reading.current_a for reading in readings if math.isfinite(reading.current_a)]
        current = f"current {currents[-1]:.2f} A" if currents else "the current is not measured"
        yield Finding("inputs", "ok", f"no stop, switch or fault is reported; {current}")


def _check_count(readings: list[Reading]) -> Finding:
    counts = [reading.moved_counts for reading in readings]
    if (spread := max(counts) - min(counts)) <= 4:
        return Finding("encoder", "ok", f"steady at {readings[-1].count}. Use --encoder to see it turn")
    remedy = "If the shaft stood still, check the encoder's cable and shield."
    return Finding("encoder", "warning", f"it moved over {spread} counts with the motor off", remedy)


def _check_homing(rig_file: RigFile, info: RigInfo) -> Iterator[Finding]:
    """Only a sure loss is reported. A run also judges how far the count has moved."""
    if rig_file.simulated or not rig_file.limits.travel or rig_file.limits.origin == "start":
        return
    try:
        stored = load_origin(rig_file)
    except StictionError as error:
        yield _explained("origin", "failure", error)
        return
    if stored and (mismatch := other_setup(stored, rig_file, info)):
        yield Finding("origin", "failure", mismatch, REMEDY)


def _check_stored(rig_file: RigFile, device: list[Finding]) -> Iterator[Finding]:
    """What `tune` has left: its verdict on the watchdog, and the tuning."""
    checks = Checks(rig_file)
    has_watchdog = not any(one.name == "watchdog" and one.status == "warning" for one in device)
    if has_watchdog and (verdict := checks.watchdog):
        if checks.watchdog_failed:
            remedy = "Fix it, and run `stiction tune`. The rig does not arm until that has proved it."
            yield Finding("watchdog proof", "failure", str(verdict), remedy)
        else:
            yield Finding("watchdog proof", "ok" if verdict.outcome == "proved" else "warning", str(verdict))
    try:
        tuning = load_tuning(rig_file)
        checks.require(has_watchdog=False)
    except StictionError as error:
        yield _explained("tuning", "failure", error)
        return
    if change := checks.gain_change:
        yield _explained("tuning", "warning", RefusedError(str(change)))
    elif tuning:
        yield Finding("tuning", "ok", "stored for this rig")
    else:
        yield Finding("tuning", "warning", "none yet", "Run `stiction tune`.")
