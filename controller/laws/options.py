"""A law's own settings: the rig file's [law.NAME] table."""

from typing import TypeVar

import msgspec

from stiction.controller.laws.interface import LawSetup
from stiction.errors import InputError
from stiction.settings import Settings

Options = TypeVar("Options", bound=Settings)


def read_options(law: str, setup: LawSetup, defaults: Options) -> Options:
    """`defaults`, with whatever the rig file sets."""
    try:
        return msgspec.convert(msgspec.to_builtins(defaults) | setup.options, type(defaults))
    except msgspec.ValidationError as error:
        keys = ", ".join(defaults.__struct_fields__)
        raise InputError(f"[law.{law}]: {error}. Its keys are {keys}.") from None
