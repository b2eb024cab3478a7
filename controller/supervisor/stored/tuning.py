"""A rig's tuning on disk, with what it was made for."""

from typing import Literal

from msgspec.structs import replace

from stiction.controller.model.tuning import MotorModel, Tuning
from stiction.controller.supervisor.rigfile import RigFile
from stiction.controller.supervisor.stored.documents import load_document, save_document
from stiction.controller.supervisor.stored.identity import Identity, differences, motor_identity
from stiction.controller.supervisor.stored.moved_origin import MOVED, from_present_origin, origin_facts
from stiction.errors import InputError, RefusedError
from stiction.settings import Settings


class StoredTuning(Settings, frozen=True, kw_only=True):
    version: Literal[1]
    made_for: Identity
    tuning: Tuning


def _load(rig_file: RigFile) -> StoredTuning | None:
    """A built-in rig has its shipped tuning until it is tuned again."""
    path = rig_file.tuning_path
    if rig_file.built_in and not path.exists():
        path = rig_file.path.with_suffix(".tuning.json")
    return load_document(path, StoredTuning, "Run `stiction tune`.")


def load_tuning(rig_file: RigFile, homing: bool = False) -> Tuning | None:
    """None if the rig was never tuned. Its load counts from the present origin, unless for `homing`."""
    stored = _load(rig_file)
    if stored and (changed := differences(stored.made_for, motor_identity(rig_file))):
        raise RefusedError(
            f"{rig_file.tuning_path} does not fit the rig file any more: {changed}. "
            "Put the rig file back, or run `stiction tune`."
        )
    if stored is None or homing:
        return stored.tuning if stored else None
    return replace(stored.tuning, model=from_present_origin(stored.tuning.model, stored.made_for, rig_file))


def tuned_model(rig_file: RigFile) -> MotorModel | None:
    """The model in the stored tuning, even in one that is now refused."""
    try:
        stored = _load(rig_file)
    except InputError:
        return None
    return stored.tuning.model if stored else None


def save_tuning(rig_file: RigFile, tuning: Tuning) -> None:
    made_for = motor_identity(rig_file) | ({} if rig_file.simulated else origin_facts(rig_file))
    save_document(rig_file.tuning_path, StoredTuning(version=1, made_for=made_for, tuning=tuning))


def record_moved_origin(rig_file: RigFile, shift: float) -> None:
    """Note in the stored tuning that `shift` has been added to every position."""
    try:
        stored = _load(rig_file)
    except InputError:  # It will be refused anyway.
        return
    if stored and shift:
        moved = {MOVED: float(stored.made_for.get(MOVED, 0.0)) + shift}
        save_document(
            rig_file.tuning_path, replace(stored, made_for=origin_facts(rig_file) | stored.made_for | moved)
        )
