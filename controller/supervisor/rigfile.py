"""The rig file: reading it, and saying what is wrong with one."""

import difflib
import math
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from stiction.controller.laws.catalog import DEFAULT_LAW, LAWS
from stiction.controller.model.physical import Motor, Physical, physical
from stiction.controller.model.tuning import Gains
from stiction.controller.runtime.guard.limits import Limits
from stiction.controller.runtime.guard.mounting import Mounting
from stiction.controller.supervisor.locate import BUILT_IN_FOLDER, locate_rig
from stiction.errors import InputError
from stiction.firmware_bridge.sensor import SensorSettings
from stiction.firmware_bridge.settings import DRIVERS, RigSettings
from stiction.plugins import anchor, is_plugin, plugin_file
from stiction.settings import Positive, Settings
from stiction.sim.settings import PlantSettings, in_unit
from stiction.storage import state_folder

MAX_BYTES = 1_000_000
_Name = Annotated[str, msgspec.Meta(min_length=1)]


class RunSettings(Settings, frozen=True, kw_only=True):
    """What `run` does when the command line does not say."""

    law: _Name = DEFAULT_LAW
    reference: _Name = "multisine"
    duration_s: Positive = 30.0  # Of a shape. A file runs to its end.


@dataclass(frozen=True)
class PluginPlant:
    """A [sim] table whose `plant` names a function. It is called with the table's other keys."""

    name: str
    options: dict[str, Any]


class _Document(Settings, frozen=True, kw_only=True):
    version: Literal[1] = 1
    rig: RigSettings
    limits: Limits
    sim: PlantSettings | None = None
    motor: Motor | None = None
    gains: Gains | None = None
    law: dict[str, dict[str, Any]] = msgspec.field(default_factory=dict)
    run: RunSettings = RunSettings()


@dataclass(frozen=True, kw_only=True)
class RigFile:
    path: Path
    text: str
    rig: RigSettings
    limits: Limits
    sim: PlantSettings | PluginPlant | None
    gains: Gains | None  # They override the tuning's.
    law: dict[str, dict[str, Any]]  # Options, by the law's name.
    run: RunSettings
    physical: Physical = Physical()  # noqa: RUF009

    @property
    def name(self) -> str:
        return self.rig.name or self.path.stem

    @property
    def built_in(self) -> bool:
        return self.path.parent == BUILT_IN_FOLDER

    @property
    def simulated(self) -> bool:
        return self.rig.driver == "sim"

    @property
    def mounting(self) -> Mounting:
        sensor = self.rig.sensor or SensorSettings()
        return Mounting(
            counts_per_unit=self.rig.counts_per_unit,
            travel=self.limits.travel,
            zero=sensor.zero,
            reversed=sensor.reversed,
            lasting=self.limits.origin == "stored",
        )

    def stored(self, suffix: str) -> Path:
        """Where `NAME.suffix` is kept: beside the rig file, or in the user's folder for a built-in rig."""
        return (state_folder() if self.built_in else self.path.parent) / f"{self.path.stem}.{suffix}"

    @property
    def tuning_path(self) -> Path:
        return self.stored("tuning.json")

    @property
    def inputs(self) -> list[Path | str | None]:
        """This file, its tuning, and the files and ports that it names."""
        rig, plant = self.rig, self.sim.name if isinstance(self.sim, PluginPlant) else ""
        ports = (rig.port, rig.modbus.position.port if rig.modbus else None)
        plugins = map(plugin_file, (rig.driver, self.run.law, plant))
        return [self.path, self.tuning_path, self.path.parent / self.run.reference, *ports, *plugins]


def load_rig(rig: str | Path) -> RigFile:
    """Read a rig file, or a built-in rig by name."""
    path = locate_rig(rig)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(
                f"{rig} is larger than {MAX_BYTES // 10**6} MB, so it is not a rig file. Check the path."
            )
        return parse_rig(path, path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {rig}: {error.strerror}. Check its permissions.") from None
    except UnicodeDecodeError:
        raise InputError(f"{rig} is not UTF-8 text. Save it as UTF-8, if it is the rig file.") from None


def parse_rig(path: Path, text: str) -> RigFile:
    """The rig that `text` describes, were it stored at `path`."""
    try:
        return _parse(path, text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path.name} is not valid TOML: {error}. "
            'Write `key = 1.5` or `key = "text"`, one a line, each key once.'
        ) from None
    except msgspec.ValidationError as error:
        raise InputError(f"{path.name}: {_explain(str(error))}.") from None
    except ValueError as error:
        raise InputError(f"{path.name}: {error}.") from None


def _parse(path: Path, text: str) -> RigFile:
    tables = tomllib.loads(text)
    for key, value in _numbers("", tables):
        if not math.isfinite(value):
            raise ValueError(f"{key} = {value} is not a finite number. Give one, or leave the key out")
    if isinstance(rig := tables.get("rig"), dict) and str(rig.get("driver")).lower() in DRIVERS:
        rig["driver"] = rig["driver"].lower()
    plugin = None
    if isinstance(sim := tables.get("sim"), dict) and is_plugin(str(sim.setdefault("plant", "motor"))):
        plugin = PluginPlant(anchor(str(sim.pop("plant")), path.parent), tables.pop("sim"))
    found = msgspec.convert(tables, _Document)
    simulated = found.rig.driver == "sim"
    if simulated and not (found.sim or plugin):
        raise ValueError('driver = "sim" needs a [sim] table that describes the plant. Add one')
    if found.limits.unchecked and not simulated:
        raise ValueError("only a simulated rig may switch a check off. Remove limits.unchecked")
    for name in found.law:
        _check_law_table(name, found.run.law)
    rig_file = RigFile(
        path=path,
        text=text,
        rig=msgspec.structs.replace(found.rig, driver=anchor(found.rig.driver, path.parent)),
        limits=found.limits,
        sim=plugin or in_unit(found.sim, found.rig.unit),
        physical=physical(found.motor, found.rig.unit),
        gains=found.gains,
        law=found.law,
        run=msgspec.structs.replace(found.run, law=anchor(found.run.law, path.parent)),
    )
    if sensor := found.rig.absolute:
        # Whether any other device counts whole turns is known once it is open.
        rig_file.mounting.check(sensor, counts_turns=found.rig.driver not in ("sim", "modbus"))
    return rig_file


def _check_law_table(name: str, default_law: str) -> None:
    """A capital marks a plug-in's class. One named like a built-in law must be the file's own law."""
    if name in LAWS or default_law.endswith(f":{name}"):
        return
    for law, target in LAWS.items():
        if re.sub("[-_]", "", name).lower() in (law.replace("-", ""), target.rpartition(":")[2].lower()):
            raise ValueError(f"[law.{name}] would be ignored. Write [law.{law}]")
    if not name[:1].isupper():
        raise ValueError(f"[law.{name}] names no law. Use {', '.join(LAWS)}, or your own law's class name")


def _numbers(key: str, value: Any) -> Iterator[tuple[str, float]]:
    if isinstance(value, float):
        yield key, value
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from _numbers(f"{key}.{name}".lstrip("."), inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _numbers(key, inner)


def _explain(message: str) -> str:
    """msgspec's complaint in the rig file's terms, with the remedy."""
    problem, _, place = message.partition(" - at `$")
    place = place.strip("`.")
    table = f"[{place}]" if place else "the top level"
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        known = sorted(_keys(place))
        close = difflib.get_close_matches(unknown[1].lower(), known, 1)
        remedy = f"Did you mean {close[0]}?" if close else "Remove it."
        return f"unknown key {unknown[1]!r} in {table}. {remedy} Its keys are {', '.join(known)}"
    if missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        return f"{table} lacks {missing[1]}. Add it" if place else f"it has no [{missing[1]}] table. Add one"
    if problem.startswith(("Expected", "Invalid")):
        allowed = _choices(place)
        remedy = f"Use {' or '.join(allowed)}" if allowed and problem.startswith("Invalid") else "Correct it"
        return f"{place}: {problem[0].lower()}{problem[1:].replace('`', '').replace(' | null', '')}. {remedy}"
    return f"{table}: {problem}"


def _types_at(place: str) -> list[Any]:
    """Every type that the dotted `place` may have."""

    def spread(kind: Any) -> list[Any]:
        members = getattr(kind, "types", None) or ([kind.item_type] if hasattr(kind, "item_type") else [])
        return [one for member in members for one in spread(member)] if members else [kind]

    kinds = [msgspec.inspect.type_info(_Document)]
    for name in re.findall(r"[A-Za-z_]\w*", place):
        fields = [
            field for kind in kinds for field in getattr(kind, "fields", ()) if field.encode_name == name
        ]
        kinds = [one for field in fields for one in spread(field.type)]
    return kinds


def _keys(place: str) -> set[str]:
    return {field.encode_name for kind in _types_at(place) for field in getattr(kind, "fields", ())}


def _choices(place: str) -> list[str]:
    return [repr(value) for kind in _types_at(place) for value in getattr(kind, "values", ())]
