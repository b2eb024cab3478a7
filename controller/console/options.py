"""Options that several commands share."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from stiction.controller.supervisor.locate import BUILT_IN

Command = TypeVar("Command", bound=Callable[..., Any])

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
fast_option = click.option(
    "--fast", is_flag=True, help="Run as fast as the computer can. Only for a simulated rig."
)
yes_option = click.option("--yes", "-y", is_flag=True, help="Go ahead without asking first.")
mode_option = click.option(
    "--mode", type=click.Choice(["position", "speed"], False), default="position", show_default=True
)
optional_rig = click.argument("rig", required=False)


def json_text(result: object, indent: int | None = None) -> str:
    """What `--json` prints. NumPy's values become plain ones, and NaN and infinity become null."""
    import msgspec

    loose = json.dumps(msgspec.to_builtins(result, enc_hook=lambda value: value.tolist()))
    return json.dumps(json.loads(loose, parse_constant=lambda _: None), indent=indent)


def _not_a_rig(_context: click.Context, _option: click.Parameter, address: str | None) -> str | None:
    if address and (address in BUILT_IN or address.endswith(".toml")):
        raise click.BadParameter(f"{address} was taken for its address. Put --scope after the rig.")
    return address


def live_options(command: Command) -> Command:
    """What `run` and `serve` both take."""
    for option in reversed(
        (
            click.option("--law", metavar="NAME", help="A law's name, or file.py:Class. [default: adaptive]"),
            click.option(
                "--learning",
                type=click.Choice(["on", "frozen", "shadow"], False),
                default="on",
                show_default=True,
            ),
            click.option(
                "--log", type=click.Path(dir_okay=False, path_type=Path), help="Record to this MCAP file."
            ),
            click.option("--overwrite", is_flag=True, help="Replace the file that --log names."),
            click.option(
                "--scope",
                is_flag=False,
                flag_value="127.0.0.1",
                callback=_not_a_rig,
                metavar="[HOST:PORT]",
                help="Serve the live page, on loopback unless an address is given.",
            ),
        )
    ):
        command = option(command)
    return command
