"""From the RIG on a command line to its file. Light to import, for `stop`."""

from pathlib import Path

from stiction.errors import InputError

BUILT_IN = ("paper", "gearmotor", "emps", "scara")
BUILT_IN_FOLDER = Path(__file__).resolve().parent / "rigs"


def locate_rig(rig: str | Path) -> Path:
    """The rig file that `rig` names. A built-in name wins, so write `./paper` for a file of that name."""
    if rig in BUILT_IN:
        return BUILT_IN_FOLDER / f"{rig}.toml"
    if not Path(rig).is_file():
        remedy = "Check the path, or write one with `stiction init`."
        if Path(f"{rig}.toml").is_file():
            remedy = f"Did you mean {rig}.toml?"
        raise InputError(f"{rig} is neither a rig file nor a built-in rig ({', '.join(BUILT_IN)}). {remedy}")
    return Path(rig).resolve()
