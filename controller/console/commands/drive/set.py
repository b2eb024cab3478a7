"""`stiction set`."""

from typing import Any

import click

from stiction.controller.console.text.status import status_text
from stiction.controller.supervisor.steering.remote import ask
from stiction.errors import InputError

_PER_AXIS = ("position", "speed")
_KEYS = (*_PER_AXIS, "kp", "ki", "kd", "filter_s", "learning")


@click.command("set")
@click.argument("words", nargs=-1, required=True, metavar="[RIG] KEY=VALUE...")
def command(words: tuple[str, ...]) -> None:
    """Change a rig that is up. The keys are position, speed, kp, ki, kd, filter_s and learning.

    For example: stiction set position=1.5 learning=frozen
    """
    rig = None if "=" in words[0] else words[0]
    changes = dict(map(_parse, words[1:] if rig else words))
    if not changes:
        raise InputError(f"Say what to change, as KEY=VALUE. The keys are {', '.join(_KEYS)}.")
    click.echo(status_text(ask(rig, "set", **changes)))


def _parse(word: str) -> tuple[str, Any]:
    key, _, value = word.lower().partition("=")
    if key not in _KEYS or not value:
        raise InputError(f"Cannot set {word!r}. Write KEY=VALUE, with one of {', '.join(_KEYS)}.")
    try:
        if key in _PER_AXIS:
            return key, [float(part) for part in value.split("/")]
        return key, value if key == "learning" else float(value)
    except ValueError:
        raise InputError(f"{value!r} is not a number. Write it like {key}=0.5.") from None
