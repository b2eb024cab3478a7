"""`stiction report`."""

import math
from pathlib import Path

import click


@click.command("report")
@click.argument("logs", metavar="LOG...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--out",
    type=click.Path(path_type=Path),
    help="A page (.html) or figures (.png, .pdf, .svg). By default a page here, named after the first LOG.",
)
@click.option("--from", "from_s", type=float, default=-math.inf, metavar="S", help="Leave out earlier ticks.")
@click.option("--to", "to_s", type=float, default=math.inf, metavar="S", help="Leave out later ticks.")
@click.option("--overwrite", is_flag=True, help="Replace files that exist.")
def command(logs: tuple[Path, ...], out: Path | None, from_s: float, to_s: float, overwrite: bool) -> None:
    """Show how well a run went: tracking, friction, timing and faults, or what tune or measure found.

    Several recordings are compared side by side. Prints the name of each file written.
    """
    from stiction.controller.console.report.files import check_name, free_name, read_runs, write_report

    if out:
        check_name(out, overwrite, logs)
    for_page = not out or out.suffix.lower() == ".html"
    runs = read_runs(logs, (from_s, to_s), for_page)
    for run in runs.values():
        for flaw in run.flaws:
            click.echo(f"stiction: {run.recording.path}: {flaw}", err=True)
    written = write_report(runs, out or free_name(logs[0]), overwrite)
    # Standard output holds only the names, for scripts.
    click.echo("Wrote the report. Open it in a browser:" if for_page else "Wrote these figures:", err=True)
    for path in written:
        click.echo(path)
