"""`stiction compare`."""

from pathlib import Path

import click

from stiction.controller.console.names import PLOT_ENDINGS, first_free
from stiction.controller.console.options import fast_option, json_option, json_text, mode_option
from stiction.errors import InputError, RefusedError
from stiction.storage import check_output


@click.command("compare")
@click.argument("rig")
@click.option(
    "--laws",
    metavar="NAME,NAME",
    help="[default: in simulation every law that suits the rig; on a device pid, pid-ff, adrc and adaptive]",
)
@click.option("--reference", metavar="FILE_OR_SHAPE", help="As for `run`.")
@click.option("--time", metavar="COL", help="The file's time column. [default: time_s]")
@click.option("--position", "--speed", "values", metavar="COL", help="The file's column to follow.")
@mode_option
@click.option("--duration", type=float, metavar="S", help="Seconds for each law.")
@click.option(
    "--repeats", type=click.IntRange(1), default=1, metavar="N", help="Runs of each law, for 95 % intervals."
)
@click.option(
    "--sweep",
    "sweeps",
    multiple=True,
    metavar="KEY=A,B,C",
    help="Compare at each value of law.NAME.KEY, gains.KEY, sim.KEY or reference.KEY.",
)
@click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    default=0,
    metavar="N",
    help="Of a simulated rig's first repeat.",
)
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .png, .pdf or .svg. By default, a new RIG-compare.png here.",
)
@click.option("--overwrite", is_flag=True, help="Replace the file that --plot names.")
@fast_option
@json_option
def command(
    rig: str,
    laws: str | None,
    reference: str | None,
    time: str | None,
    values: str | None,
    mode: str,
    duration: float | None,
    repeats: int,
    sweeps: tuple[str, ...],
    seed: int,
    plot: Path | None,
    overwrite: bool,
    fast: bool,
    as_json: bool,
) -> None:
    """Run several laws on the same path, and show how each did as a table and a plot."""
    from stiction.controller.console import compared
    from stiction.controller.console.live import compile_notice
    from stiction.controller.runtime.reference.file import Columns
    from stiction.controller.supervisor.rigfile import load_rig
    from stiction.controller.tools.compare import compare
    from stiction.controller.tools.repeats import Sweep

    if len(sweeps) > 1:
        raise InputError("A comparison sweeps one key. Give --sweep once.")
    sweep = Sweep.parse(sweeps[0]) if sweeps else None
    rig_file = load_rig(rig)
    if plot is None:
        plot = first_free(f"{rig_file.path.stem[:80]}-compare", ".png")
    check_output(plot, PLOT_ENDINGS, overwrite, [*rig_file.inputs, reference])

    with compile_notice():
        found = compare(
            rig_file,
            [name.strip() for name in laws.split(",")] if laws else [],
            reference,
            duration,
            fast=fast,
            speed_mode=mode == "speed",
            columns=Columns(time, values),
            repeats=repeats,
            seed=seed,
            sweep=sweep,
            run=compared.run_shown,
        )
    figures, text = found[0].figures(), compared.table(found[0])
    if sweep:
        points = list(zip(sweep.values, found, strict=True))
        figures = {"sweep": sweep.key, "points": [{"value": value} | one.figures() for value, one in points]}
        text = "\n\n".join(f"{sweep.key} = {value}\n{compared.table(one)}" for value, one in points)
    # The figures come first, so that a folder that cannot be written to does not cost them.
    click.echo(json_text(figures | {"plot": str(plot)}) if as_json else text)
    if sweep:
        compared.plot_sweep(sweep, found, plot)
    else:
        compared.plot(found[0], plot)
    click.echo(f"Plot: {plot}", err=True)
    faults = [trial.trip for one in found for trial in one.trials if trial.trip]
    if faults and not (rig_file.simulated and any(one.ranking() for one in found)):
        raise RefusedError(str(faults[0]))
