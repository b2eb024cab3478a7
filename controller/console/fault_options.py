"""The options that inject faults into a simulated rig or an emulator."""

from pathlib import Path

import click

from stiction.controller.console.options import Command


def _list_faults(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from stiction.hil.faults import KINDS

        for name, kind in KINDS.items():
            default = "" if kind.value is None else f" Default: {kind.value:.10g}."
            click.echo(f"{name:18}{kind.summary}{default}")
        context.exit()


def fault_options(command: Command) -> Command:
    """Adds `faults`, `scenario` and `seed`, which `hil.scenario.gather_faults` joins."""
    command = click.option(
        "--list-faults",
        is_flag=True,
        is_eager=True,
        expose_value=False,
        callback=_list_faults,
        help="Show the faults that can be injected.",
    )(command)
    command = click.option(
        "--seed", type=click.IntRange(0, 2**32 - 1), metavar="N", help="Picks the noise and the faults' luck."
    )(command)
    command = click.option(
        "--scenario", type=click.Path(dir_okay=False, path_type=Path), help="A TOML file of faults."
    )(command)
    return click.option(
        "--fault",
        "faults",
        multiple=True,
        metavar="KIND[:SETTINGS]",
        help="Inject a fault, as in jam:at=2,for=0.5 or lost:chance=0.01. May be repeated.",
    )(command)
