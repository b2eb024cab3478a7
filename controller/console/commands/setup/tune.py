"""`stiction tune`."""

import click

from stiction.controller.console.options import fast_option, json_option, yes_option

_STEPS = {
    "listening": "the sensor's noise, with the motor off",
    "probing": "growing pulses, to find the direction and the coasting distance",
    "sweeping": "moves at several speeds, to fit the motor's model",
    "creeping": "slow starts from rest, to find the breakaway friction",
    "pushing hard": "three short pushes, to see the motor at its strongest",
    "proving the watchdog": "the device must cut the motor when commands stop",
    "trying the feedback": "out and back under control, to see that it does not ring",
}


@click.command("tune")
@click.argument("rig")
@yes_option
@fast_option
@json_option
def command(rig: str, yes: bool, fast: bool, as_json: bool) -> None:
    """Move RIG for about a minute, identify it, and store its tuning and a simulated twin."""
    from stiction.controller.console.text.commissioning import (
        confirm,
        findings_json,
        findings_lines,
        findings_text,
        progress_lines,
    )
    from stiction.controller.supervisor.commissioning import cautions, tune_rig, twin_path
    from stiction.controller.supervisor.rigfile import load_rig
    from stiction.controller.supervisor.session import Session

    rig_file = load_rig(rig)
    session, limits, unit = Session(rig_file, fast), rig_file.limits, rig_file.rig.unit
    where = f"between {limits.travel[0]:g} and {limits.travel[1]:g} {unit}" if limits.travel else "both ways"
    replaces = (
        " Its tuning is then replaced, and what it has learned is dropped." * rig_file.tuning_path.exists()
    )
    for caution in cautions(rig_file):
        click.echo(caution, err=True)
    confirm(
        f"The axis of {rig} will move {where}, below {limits.speed:g} {unit}/s, for about a minute, "
        f"or for several if it is slow or coasts far.{replaces} "
        "Is everyone clear?",
        yes,
    )
    with session, progress_lines(_STEPS) as progress:
        findings, log = tune_rig(session, progress, findings_lines)
    files = {"tuning": str(rig_file.tuning_path), "twin": str(twin_path(rig_file)), "recording": str(log)}
    click.echo((findings_json if as_json else findings_text)(rig_file, findings, files))
    session.state.check_device()  # An earlier failure stands, if this proof could not tell.
