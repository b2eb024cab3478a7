"""Small versioned JSON files that Stiction keeps for a rig."""

from pathlib import Path
from typing import TypeVar

import msgspec

from stiction.errors import InputError
from stiction.storage import write_atomically

Document = TypeVar("Document", bound=msgspec.Struct)


def load_document(path: Path, kind: type[Document], remedy: str) -> Document | None:
    """None if there is no such file."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged, or from a later release ({error}). {remedy}") from None


def save_document(path: Path, document: msgspec.Struct) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, msgspec.json.format(msgspec.json.encode(document)) + b"\n")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Make its folder writable.") from None
