"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
mode_option = click.option(
    "--mode", type=click.Choice(["position", "speed"], False), default="position", show_default=True
)
optional_rig = click.argument("rig", required=False)


def live_options(command: Command) -> Command:
    """What `run` and `serve` both take."""
    for option in reversed(
        (
            click.option("--law", metavar="NAME", help="A law's name, or file.py:Class. [default: adaptive]"),
            mode_option,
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
                metavar="[HOST:PORT]",
                help="Serve the live page, on loopback unless an address is given.",
            ),
        )
    ):
        command = option(command)
    return command
