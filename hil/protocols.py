"""The devices that can be emulated, and the [rig] settings that talk to each."""

from pathlib import Path

import msgspec

from stiction.errors import InputError
from stiction.firmware_bridge.devices import DEVICES, find_driver
from stiction.firmware_bridge.settings import RigSettings
from stiction.hil.device import EmulatedDevice
from stiction.hil.machine import Machine
from stiction.plugins import anchor, is_plugin, load_plugin

_ANY_PTY = "/dev/pts/any"  # A server puts the real one in its place.


def find_emulator(driver: str) -> type[EmulatedDevice] | None:
    """The emulator that a driver brings, be it one of ours or a plug-in."""
    found = None if driver == "sim" else getattr(find_driver(driver), "emulator", None)
    emulator: type[EmulatedDevice] | None = load_plugin(found) if isinstance(found, str) else found
    return emulator


def _drivers_by_protocol() -> dict[str, str]:
    emulators = {driver: emulator for driver in DEVICES if (emulator := find_emulator(driver))}
    return {protocol: driver for driver, one in emulators.items() for protocol in one.variants or (driver,)}


PROTOCOLS = tuple(_drivers_by_protocol())


def protocol_of(rig: RigSettings) -> str:
    """The protocol that `rig` speaks. For a simulated rig, or a plug-in with no emulator, our own."""
    emulator = find_emulator(rig.driver)
    return emulator.variant_of(rig) if emulator else "serial"


def device_settings(rig: RigSettings, protocol: str, baud: int | None = None) -> RigSettings:
    """`rig`, changed to talk to an emulator of `protocol`: one of `PROTOCOLS`, or a plug-in driver's name."""
    if is_plugin(protocol):
        driver = protocol = anchor(protocol, Path.cwd())
    else:  # A driver's name stands for its first protocol.
        known = [pair for pair in _drivers_by_protocol().items() if protocol.lower() in pair]
        protocol, driver = known[0] if known else (protocol, "")
    if not driver or not (emulator := find_emulator(driver)):
        raise InputError(
            f'"{protocol}" is not a known protocol. Choose from {", ".join(PROTOCOLS)}, '
            "or a plug-in with an emulator."
        )
    baud = baud or (rig.baud if protocol_of(rig) == protocol else None)
    options = rig.options if driver == rig.driver else {}
    changes = {"driver": driver, "port": _ANY_PTY, "baud": baud, "modbus": None, "options": options}
    try:
        table = msgspec.structs.asdict(rig) | changes | emulator.settings_for(rig, protocol, baud)
        return msgspec.convert(table, RigSettings)
    except msgspec.ValidationError as error:
        raise InputError(f"This rig cannot be served as {protocol}: {error}.") from None


def make_device(machine: Machine, settings: RigSettings) -> EmulatedDevice:
    if machine.plant.axes > 1 or not machine.plant.counts:
        raise InputError("A device has one motor and an encoder, and this plant has not. Run it in the shim.")
    if not (emulator := find_emulator(settings.driver)):
        raise InputError(f"{settings.driver} brings no emulator. Name one as its `emulator`.")
    return emulator(machine, settings)
