"""Faults as users write them: on the command line, or in a scenario file."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec

from stiction.errors import InputError
from stiction.hil.faults import Injection
from stiction.settings import Settings

MAX_BYTES = 1_000_000
MAX_FAULTS = 1000

_KEYS = "at_s, for_s, value, chance and times"
_SHORT_KEYS = {"at": "at_s", "for": "for_s"}


class Scenario(Settings, frozen=True, kw_only=True):
    version: Literal[1] = 1
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] = 0
    fault: Annotated[tuple[Injection, ...], msgspec.Meta(max_length=MAX_FAULTS)] = ()


AnyScenario = TypeVar("AnyScenario", bound=Scenario)


def parse_fault(text: str) -> Injection:
    """`KIND`, or `KIND:at=2,for=0.5,chance=0.1`."""
    text = text.encode(errors="replace").decode()  # A command line may hold bytes that are no text.
    kind, _, settings = text.partition(":")
    fields: dict[str, str] = {"kind": kind.strip().lower().replace("_", "-")}
    for setting in filter(str.strip, settings.split(",")):
        key, equals, value = (part.strip().lower() for part in setting.partition("="))
        key = _SHORT_KEYS.get(key, key)
        if not equals or key in fields:
            raise InputError(f"--fault {text}: write each setting once, as in jam:at=2,for=0.5.")
        fields[key] = f"0{value}" if value.startswith(".") else value
    try:
        return msgspec.convert(fields, Injection, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"--fault {text}: {_explain(error)}.") from None


def load_scenario(path: Path, kind: type[AnyScenario]) -> AnyScenario:
    """Read a TOML file as `Scenario`, or as a subclass with more tables."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"{path} is larger than 1 MB, so it is not a scenario. Check the path.")
        if not (tables := tomllib.loads(content.decode("utf-8-sig"))):
            raise InputError(f"{path} is empty. Start each fault with [[fault]].")
        return msgspec.convert(tables, kind)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {_explain(error)}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}. Start each fault with [[fault]].") from None


def gather_faults(texts: tuple[str, ...], path: Path | None, seed: int | None) -> Scenario:
    """The options --fault, --scenario and --seed as one scenario."""
    scenario = load_scenario(path, Scenario) if path else Scenario()
    faults = (*scenario.fault, *map(parse_fault, texts))
    return Scenario(seed=scenario.seed if seed is None else seed, fault=faults)


def _explain(error: msgspec.ValidationError) -> str:
    message = str(error).replace("`", "").replace("$.", "").replace(" | null", "")
    shape = f". A [[fault]] has a kind, and any of {_KEYS}"
    return message + shape if message.startswith(("Object", "Expected")) else message
