"""From a rig file to the plant, driver, law and path that a job needs."""

import dataclasses
import difflib
import inspect
import math
import pkgutil
from collections.abc import Iterable
from pathlib import Path as FilePath

import numpy as np

from stiction.controller.laws.catalog import LAWS
from stiction.controller.laws.interface import Law, LawSetup
from stiction.controller.model.tuning import MotorModel
from stiction.controller.runtime.channel import Channel
from stiction.controller.runtime.clock import Clock
from stiction.controller.runtime.guard.mounting import Mounting
from stiction.controller.runtime.loop import Loop
from stiction.controller.runtime.reference.file import Columns, read_reference
from stiction.controller.runtime.reference.path import Path
from stiction.controller.runtime.reference.shapes import Scale, is_shape, make_shape
from stiction.controller.supervisor.rigfile import PluginPlant, RigFile
from stiction.errors import InputError
from stiction.firmware_bridge.drivers import make_rig
from stiction.firmware_bridge.rig import Rig
from stiction.hil.faults import Injection
from stiction.hil.sensor import mounted_zero
from stiction.hil.shim import Shim
from stiction.plugins import is_plugin, load_plugin
from stiction.sim.plant import Plant
from stiction.sim.plants import make_plant


def build_plant(rig_file: RigFile, seed: int = 0) -> Plant:
    """The plant that the [sim] table describes."""
    if rig_file.sim is None:
        raise InputError(
            f"{rig_file.path} describes no plant. Add a [sim] table, or use the twin that `tune` stores."
        )
    if isinstance(rig_file.sim, PluginPlant):
        make = load_plugin(rig_file.sim.name)
        try:
            inspect.signature(make).bind(**rig_file.sim.options)
        except TypeError as error:
            raise InputError(f"[sim] does not suit {rig_file.sim.name}: {error}. Correct its keys.") from None
        plant: Plant = make(**rig_file.sim.options)
        return plant
    return make_plant(rig_file.sim, rig_file.rig.counts_per_unit, seed)


def build_rig(rig_file: RigFile, clock: Clock, faults: Iterable[Injection] = (), seed: int = 0) -> Rig:
    """The shim or the driver, not yet opened. Faults can be injected only into the shim."""
    settings = rig_file.rig
    if rig_file.simulated:
        return Shim(
            build_plant(rig_file, seed), settings.period_s, clock.now_s, faults, seed, settings.sensor
        )
    return make_rig(settings)


def simulated_mounting(rig_file: RigFile) -> Mounting:
    """With the zero that a simulated sensor has, wherever that can stand in for homing."""
    mounting, sensor = rig_file.mounting, rig_file.rig.absolute
    if not (sensor and mounting.lasting) or mounting.needs_turns(sensor):
        return mounting
    return dataclasses.replace(mounting, zero=mounted_zero(sensor, rig_file.rig.sensor))


def open_loop(rig_file: RigFile, rig: Rig, clock: Clock, channel: Channel | None = None) -> Loop:
    mounting = simulated_mounting(rig_file) if rig_file.simulated else rig_file.mounting
    return Loop(rig, clock, rig_file.rig.period_s, rig_file.rig.counts_per_unit, channel, mounting)


class Opener:
    """Opens the loop in its process. One that is not forked builds the rig again from the same recipe."""

    def __init__(self, rig_file: RigFile, clock: Clock, faults: tuple[Injection, ...], seed: int) -> None:
        self._recipe = rig_file, clock, faults, seed
        self._rig = build_rig(*self._recipe)

    def __call__(self, channel: Channel) -> Loop:
        rig_file, clock, *_ = self._recipe
        return open_loop(rig_file, self._rig, clock, channel)

    def __reduce__(self) -> tuple[object, ...]:
        return Opener, self._recipe


def find_law(law: str | type[Law]) -> tuple[str, type[Law]]:
    """A law's name and class, from a built-in name, a plug-in's name or the class itself."""
    if isinstance(law, str) and not is_plugin(law):
        if law.lower() not in LAWS:
            raise InputError(
                f"There is no law {law!r}. Use {', '.join(LAWS)}, or file.py:Class for your own."
            )
        return law.lower(), pkgutil.resolve_name(LAWS[law.lower()])
    found = load_plugin(law) if isinstance(law, str) else law
    if not (isinstance(found, type) and issubclass(found, Law)):
        raise InputError(f"{law} is not a law. Make it a subclass of stiction.Law.")
    return law_name(found), found


def law_name(law: type[Law]) -> str:
    """The name of a built-in law, or the class name of a plug-in."""
    target = f"{law.__module__}:{law.__name__}"
    return next((name for name, known in LAWS.items() if known == target), law.__name__)


def build_law(rig_file: RigFile, law: str | type[Law], **measured: object) -> Law:
    """The law, told what the rig file says and what was `measured`: other fields of `LawSetup`."""
    name, kind = find_law(law)
    _check_law_tables(rig_file, name)
    limits = rig_file.limits
    return kind(
        LawSetup(
            period_s=rig_file.rig.period_s,
            travel=limits.travel,
            speed_limit=limits.speed,
            command_limit=limits.command,
            options=rig_file.law.get(name, {}),
            **measured,  # type: ignore[arg-type]
        )
    )


def _check_law_tables(rig_file: RigFile, name: str) -> None:
    """A table may be for a plug-in that is not running, but a near miss of this law is a mistake."""
    plugins = {table.lower(): table for table in rig_file.law if table not in LAWS}
    if name not in rig_file.law and (close := difflib.get_close_matches(name.lower(), plugins, 1, 0.9)):
        raise InputError(
            f"{rig_file.path.name}: [law.{plugins[close[0]]}] would be ignored by {name}. "
            f"Write [law.{name}], or add that table, empty, if the other is for another law."
        )


def build_path(
    rig_file: RigFile,
    reference: str | FilePath | None,
    columns: Columns,
    speed_mode: bool,
    position: float,
    model: MotorModel | None,
) -> tuple[Path, float]:
    """The path that a shape or a file describes, and for how long it runs by default."""
    period_s = rig_file.rig.period_s
    text = str(rig_file.run.reference if reference is None else reference)
    file = FilePath(text) if reference else rig_file.path.parent / text
    if isinstance(reference, FilePath) or _is_file(text, file):
        path = read_reference(file, columns, period_s, rig_file.rig.unit, speed_mode)
        return path, len(path.table) * period_s
    if columns != Columns():
        raise InputError(f"{text} is a shape, and has no columns. Leave out --time, --position and --speed.")
    return make_shape(text, _scale(rig_file, speed_mode, position, model)), rig_file.run.duration_s


def _is_file(text: str, file: FilePath) -> bool:
    return bool(text and not is_shape(text) and (file.suffix or file.exists()))


def build_signal(
    rig_file: RigFile, text: str, columns: Columns, duration_s: float | None, amplitude: float
) -> tuple[Path, float]:
    """The commands that a shape or a file describes, and for how long they run by default."""
    period_s, default_s = rig_file.rig.period_s, rig_file.run.duration_s
    if _is_file(text, FilePath(text)):
        signal = read_reference(FilePath(text), columns, period_s, "", False, commands=True)
        # A command must not outlast its file, as a position may.
        return Path(table=np.pad(signal.table, ((0, 1), (0, 0)))), len(signal.table) * period_s
    if columns != Columns():
        raise InputError(f"{text} is a shape, and has no columns. Leave out --time and --command.")
    scale = Scale(
        period_s=period_s,
        start=0.0,
        centre=0.0,
        amplitude=amplitude,
        speed=amplitude,
        duration_s=duration_s if duration_s and duration_s < math.inf else default_s,
        speed_mode=True,
    )
    return make_shape(text, scale), default_s


def _scale(rig_file: RigFile, speed_mode: bool, position: float, model: MotorModel | None) -> Scale:
    """A size of move that is well inside the travel, the speed limit and the motor's strength."""
    limits = rig_file.limits
    centre, amplitude, speed = position, limits.speed / 25.0, limits.speed / 5.0
    if limits.travel:
        low, high = limits.travel
        centre = 0.0 if min(-low, high) > 0.25 * (high - low) else 0.5 * (low + high)
        room = min(centre - low, high - centre)
        amplitude = min(room / 6.0, limits.speed / 8.0)
        speed = min(speed, 0.5 * room / rig_file.run.duration_s)
    if model:
        strength = model.gain * limits.command
        amplitude = min(amplitude, strength / (40.0 + 10.0 * model.viscous))
        speed = min(speed, strength / (3.0 + 3.0 * model.viscous))
    if speed_mode:
        position, centre, amplitude = 0.0, 0.0, amplitude if limits.travel else speed
    period_s = rig_file.rig.period_s
    return Scale(
        period_s=period_s,
        start=position,
        centre=centre,
        amplitude=amplitude,
        speed=speed,
        duration_s=rig_file.run.duration_s,
        speed_mode=speed_mode,
    )
