"""Repeated runs: the values that a sweep takes, and 95 % intervals."""

import contextlib
import math
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import tomli_w

from stiction.controller.runtime.reference.shapes import is_shape
from stiction.controller.supervisor.rigfile import RigFile, parse_rig
from stiction.controller.supervisor.stored.tuning import load_tuning
from stiction.errors import InputError


def interval(values: Sequence[float]) -> tuple[float, float] | None:
    """Student's interval of the mean. None for a single value."""
    from scipy.special import stdtrit

    if (count := len(values)) < 2:
        return None
    mean, half = np.mean(values), stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / math.sqrt(count)
    return float(mean - half), float(mean + half)


@dataclass(frozen=True)
class Sweep:
    """`key` is a dotted key of the rig file, or `reference.` and a setting of the shape."""

    key: str
    values: tuple[Any, ...]

    @classmethod
    def parse(cls, text: str) -> "Sweep":
        key, _, listed = (part.strip() for part in text.partition("="))
        values = [part.strip() for part in listed.split(",")]
        with contextlib.suppress(tomllib.TOMLDecodeError, RecursionError):  # Then they are bare words.
            values = tomllib.loads(f"values = [{listed}]")["values"]
        table, *names = key.split(".")
        if table not in ("law", "gains", "sim", "reference") or len(names) < 1 + (table == "law"):
            raise InputError(
                f"Cannot sweep {key!r}. Use law.NAME.KEY, gains.KEY, sim.KEY or reference.KEY, "
                "as in --sweep gains.kp=1,2,4."
            )
        if not values or "" in values:
            raise InputError(f"The sweep of {key} lacks a value. Write it like {key}=1,2,4.")
        return cls(key, tuple(values))

    @property
    def law(self) -> str | None:
        """The law whose option is swept, if one is."""
        return self.key.split(".")[1] if self.key.startswith("law.") else None

    def at(self, value: Any, rig_file: RigFile, reference: Any) -> tuple[RigFile, Any]:
        """The rig file and the reference, with `value` in place."""
        *tables, name = self.key.split(".")
        if tables == ["reference"]:
            shape = str(reference or rig_file.run.reference)
            if isinstance(reference, Path) or not is_shape(shape):
                raise InputError(f"{shape} has no settings to sweep. Give --reference a shape, such as sine.")
            return rig_file, f"{shape}{',' if ':' in shape else ':'}{name}={value}"
        if tables[0] == "sim" and not rig_file.simulated:
            raise InputError(f"{rig_file.name} is a device, so [sim] does not act on it. Sweep its twin.")
        table = whole = tomllib.loads(rig_file.text)
        if tables == ["gains"] and (tuning := load_tuning(rig_file)):
            # The tuning's compensator suits only its own gains.
            whole.setdefault("gains", msgspec.structs.asdict(tuning.gains) | {"reflex": []})
        for part in tables:
            if not isinstance(table := table.setdefault(part, {}), dict):
                raise InputError(f"Cannot sweep {self.key}, since {part} is not a table. Correct the key.")
        table[name] = value
        return parse_rig(rig_file.path, tomli_w.dumps(whole)), reference
