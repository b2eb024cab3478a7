"""`stiction home`."""

import math
from typing import TYPE_CHECKING

import click

from stiction.controller.console.options import yes_option
from stiction.errors import InputError

if TYPE_CHECKING:
    from stiction.controller.supervisor.rigfile import RigFile

# A search goes a little further than its mark can be.
_SLACK = 1.1


@click.command("home")
@click.argument("rig")
@click.option(
    "--position",
    type=float,
    help="Where the axis or the mark really is. [default: 0, or with --switch alone that end of travel]",
)
@click.option(
    "--switch", is_flag=True, help="Move to a limit switch, and take the place where it closes again."
)
@click.option(
    "--index", is_flag=True, help="Move to the encoder's index; with --switch, the first one inside it."
)
@click.option("--toward", type=click.Choice(["low", "high"], False), help="The way to search. [default: low]")
@click.option("--within", type=float, help="How far to search. [default: the travel's length, or a turn]")
@yes_option
def command(
    rig: str,
    position: float | None,
    switch: bool,
    index: bool,
    toward: str | None,
    within: float | None,
    yes: bool,
) -> None:
    """Set the origin of RIG: where it stands now, or at a limit switch or the encoder's index."""
    from stiction.controller.console.text.commissioning import confirm, progress_lines
    from stiction.controller.supervisor.rigfile import load_rig
    from stiction.controller.supervisor.session import Session
    from stiction.controller.supervisor.steering.remote import ask, is_up
    from stiction.controller.supervisor.stored.origin import REMEDY, last_known

    rig_file = load_rig(rig)
    unit, toward_high, stated = rig_file.rig.unit, toward == "high", position is not None
    position = _position(rig_file, position, toward_high if switch and not index else None)
    if not (switch or index) and (toward or within is not None):
        raise InputError("--toward and --within go with --switch or --index.")
    if served := not (switch or index) and is_up(rig):
        known = ask(rig, "status")["last_position"]
    else:
        _require_stored_origin(rig_file)
        known = last_known(rig_file)
    if known:
        click.echo(f"This replaces the origin of {rig_file.name}. {known}", err=True)

    if not (switch or index):
        if known and rig_file.limits.travel and not stated:
            question = "Where it stands now becomes 0, and the travel limits move with it. Is it really at 0?"
            confirm(question, yes, f"The origin is unchanged. {REMEDY}")
        if served:
            ask(rig, "home", position=position)
        else:
            with Session(rig_file) as session:
                session.origin.set(position)
        click.echo(f"The place where the axis stands is now {position:g} {unit}.")
        return

    from stiction.controller.commission.experiments.homing import Search
    from stiction.controller.supervisor.commissioning import home_rig

    reach, mark = _reach(rig_file, within, switch), "index" if index else "switch"
    confirm(
        f"{rig_file.name} will move toward its {toward or 'low'} end for up to {reach:.4g} {unit}, "
        f"with no travel limits. The {mark} becomes {position:g} {unit}. Is everyone clear?",
        yes,
    )
    search = Search(direction=1 if toward_high else -1, reach=reach, switch=switch, index=index)
    with Session(rig_file) as session:
        with progress_lines() as progress:
            home_rig(session, position, search, progress)
        now = session.runner.position()
    click.echo(f"The {mark} is now at {position:g} {unit}, and {rig_file.name} stands at {now:.6g} {unit}.")


def _require_stored_origin(rig_file: "RigFile") -> None:
    if rig_file.simulated:
        raise InputError(
            f"{rig_file.name} is simulated, and each run starts afresh. Set sim.start_position instead."
        )
    if rig_file.limits.origin == "start":
        raise InputError('With limits.origin = "start" no origin is kept. Remove that line first.')


def _position(rig_file: "RigFile", given: float | None, at_high_end: bool | None) -> float:
    """`at_high_end` is None unless the mark is a limit switch, which may lie outside the travel."""
    low, high = rig_file.limits.ends
    if given is None:
        given = 0.0 if at_high_end is None or not rig_file.limits.travel else high if at_high_end else low
    if not (math.isfinite(given) and (at_high_end is not None or low <= given <= high)):
        raise InputError(
            f"The position {given:g} is not within the travel [{low:g}, {high:g}]. Give --position."
        )
    return given


def _reach(rig_file: "RigFile", within: float | None, switch: bool) -> float:
    from stiction.sim.settings import turn_length

    if within is None:
        low, high = rig_file.limits.ends
        within = _SLACK * min(high - low, math.inf if switch else turn_length(rig_file.rig.unit) or math.inf)
    if not 0 < within < math.inf:
        raise InputError(f"Say how far to search with --within, a distance in {rig_file.rig.unit} above 0.")
    return within
