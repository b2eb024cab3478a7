"""`stiction run`."""

from pathlib import Path

import click

from stiction.controller.console.fault_options import fault_options
from stiction.controller.console.options import fast_option, json_option, json_text, live_options
from stiction.errors import InputError
from stiction.storage import refuse_overwriting


@click.command("run")
@click.argument("rig")
@click.option(
    "--reference",
    metavar="FILE_OR_SHAPE",
    help="A CSV or .mat file, or step, ramp, sine, multisine, chirp, prbs, trapezoid, s-curve, move, "
    "constant-speed or hold. A shape takes settings, as in sine:amplitude=1,frequency=0.5.",
)
@click.option(
    "--mode",
    type=click.Choice(["position", "speed", "command"], False),
    default="position",
    show_default=True,
    help="What the reference is. With command, it goes to the driver with no law.",
)
@click.option("--add", metavar="FILE_OR_SHAPE", help="Commands to add to the law's, from -1 to 1.")
@click.option("--time", metavar="COL", help="The file's time column. [default: time_s]")
@click.option("--position", metavar="COL", help="The file's position column. [default: position]")
@click.option("--speed", metavar="COL", help="The file's speed column, in speed mode. [default: speed]")
@click.option("--command", metavar="COL", help="The file's column in command mode. [default: command]")
@click.option(
    "--duration", type=float, metavar="S", help="Seconds, or inf. A file runs to its end by default."
)
@live_options
@click.option("--fresh", is_flag=True, help="Neither use nor change what the law learned in earlier runs.")
@fast_option
@fault_options
@json_option
def command(
    rig: str,
    reference: str | None,
    time: str | None,
    position: str | None,
    speed: str | None,
    command: str | None,
    add: str | None,
    duration: float | None,
    law: str | None,
    mode: str,
    learning: str,
    log: Path | None,
    overwrite: bool,
    scope: str | None,
    fresh: bool,
    fast: bool,
    faults: tuple[str, ...],
    scenario: Path | None,
    seed: int | None,
    as_json: bool,
) -> None:
    """Arm RIG, follow a reference, slow down and disarm."""
    from stiction.controller.console.live import closing_summary, compile_notice, run_live, scope_page
    from stiction.controller.laws.classic.open_loop import OpenLoop
    from stiction.controller.runtime.reference.file import Columns
    from stiction.controller.supervisor.rigfile import load_rig
    from stiction.controller.supervisor.session import Session
    from stiction.hil.scenario import gather_faults

    open_loop, named = mode == "command", {"position": position, "speed": speed, "command": command}
    column = named.pop(mode)
    if any(named.values()):
        raise InputError("--speed goes with --mode speed, and --position and --command likewise with theirs.")
    if open_loop and (law or add or not reference):
        raise InputError("--mode command takes a --reference, such as step:to=0.2, and no --law or --add.")
    if log:
        refuse_overwriting(log, [scenario])
    injected = gather_faults(faults, scenario, seed)
    with compile_notice(), Session(load_rig(rig), fast, injected.fault, injected.seed) as session:
        job = session.job(
            OpenLoop if open_loop else law,
            reference,
            duration,
            speed_mode=mode == "speed",
            signal=reference if open_loop else add,
            columns=Columns(time, column),
            learning=learning,
            keeps_rows=False,
            recall=not fresh,
        )
        with scope_page(session, scope):
            result = run_live(session, job, log, overwrite, remember=not fresh)
    try:
        if job.signal and result.summary.limited_ticks:
            click.echo(
                f"The guard cut the signal on {result.summary.limited_ticks} ticks, first at "
                f"{result.summary.first_limited_s:g} s, to keep within the travel and the limits. The "
                "recording's `limited` column marks them. A smaller or shorter signal would pass whole."
                + " The stall may only mean that the guard held the axis still against a hard push."
                * bool(result.trip and result.trip.name == "stall"),
                err=True,
            )
        click.echo(json_text(result.figures()) if as_json else closing_summary(session, job, result))
    finally:  # A fault matters more than a full disk.
        result.check()
