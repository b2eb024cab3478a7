"""The forms in which several commands print a result."""

from typing import Any


def labelled(lines: dict[str, Any], width: int = 10) -> str:
    """A line for each name that has something to say."""
    return "\n".join(f"{name:<{width}}{text}" for name, text in lines.items() if text)


def with_interval(parameter: dict[str, Any]) -> str:
    return "{value:.4g} ({low:.4g} to {high:.4g}) {unit}".format(**parameter).rstrip()
