"""`stiction.connect`: steer a rig that is up from a Python program. Light to import."""

import contextlib
import json
import math
import os
import threading
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self, SupportsFloat, TypeAlias

from stiction.controller.runtime.expiry import now_s
from stiction.controller.supervisor.steering import remote
from stiction.errors import InputError, RefusedError

PerAxis: TypeAlias = SupportsFloat | Sequence[SupportsFloat]

_ARMED = 1
_POLL_S = 0.005
# A change shows in the rows within so many ticks, the law's preview included.
_SHOWN_TICKS = 10
# A reply brings the latest tick. For so long, asking again would hardly get a newer one.
_FRESH_S = 0.0002


def connect(rig: str | Path | None = None) -> "Connection":
    """Connect to `rig`, which `stiction serve` keeps up, or to the only rig that is up."""
    return Connection(rig)


class Connection:
    """A context manager. If it has moved the rig, closing it stops the rig, and so does the program's death.

    What is refused raises `InputError` or `RefusedError`, and changes nothing. Threads may share it.
    """

    _process = 0  # That which made it.
    _heard: tuple[float, dict[str, Any] | None] = 0.0, None  # When the last reply came, and its tick.

    def __init__(self, rig: str | Path | None) -> None:
        self._link = remote.connect_one(None if rig is None else str(rig))
        self._replies = self._link.makefile("rb")
        self._lock, self._asked, self._process = threading.Lock(), 0, os.getpid()
        try:
            status = self._ask("hello", version=remote.VERSION)
            while not (status["law"] and status["ticks"]):  # It may still be compiling.
                time.sleep(10 * _POLL_S)
                status = self.status()
        except BaseException:
            self._hang_up()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        """A notebook's cell that is run again drops its old connection, which must be gone before it arms."""
        if self._process == os.getpid():
            self.close()

    def arm(self) -> None:
        """Hold the present position, and be the one program that may move the rig."""
        self._ask("arm")

    def set(self, position: PerAxis | None = None, speed: PerAxis | None = None) -> None:
        """Stream where the axis should be now, how fast it should go, or both. It does not wait."""
        self._ask("stream", position=_numbers("position", position), speed=_numbers("speed", speed))

    def move(self, position: PerAxis) -> dict[str, Any]:
        """Go to `position`, and return the latest tick once the reference rests there."""
        if (wanted := _numbers("position", position)) is None:
            raise InputError("Give the position to move to.")
        self._ask("set", position=wanted)
        shown_from = self.read()["tick"] + _SHOWN_TICKS
        while True:
            row = self.read()
            shown = row["tick"] >= shown_from
            if row["state"] != _ARMED or (shown and _per_axis(row["target"]) != wanted):
                raise RefusedError(self.status()["fault"] or "The move was stopped before it ended.")
            if shown and row["reference"] == row["target"] and not any(_per_axis(row["reference_speed"])):
                return row
            time.sleep(_POLL_S)

    def read(self) -> dict[str, Any]:
        """The latest tick, by the recording's column names. On several axes, a column is a list."""
        heard_s, row = self._heard
        if row is None or now_s() - heard_s > _FRESH_S:
            row = self._ask("read")["row"]
        return {name: _or_nan(value) for name, value in row.items()}

    def status(self) -> dict[str, Any]:
        """What `stiction status --json` prints."""
        return self._ask("status")

    def adjust(self, learning: str | None = None, **gains: SupportsFloat) -> None:
        """Change the learning mode, or any of kp, ki, kd and filter_s, as `stiction set` does."""
        self._ask("set", learning=learning, **{name: _number(name, gain) for name, gain in gains.items()})

    def reset(self) -> None:
        """Clear a fault, and leave the rig disarmed."""
        self._ask("reset")

    def stop(self) -> None:
        """Slow down under control, whoever steers, and return once the rig is disarmed."""
        self._wait_for_stop(self._ask("stop"))

    def close(self) -> None:
        """Stop the rig if this program steers it, and hang up."""
        try:
            with contextlib.suppress(RefusedError):
                if (status := self._ask("release"))["stopped"]:
                    self._wait_for_stop(status)
        finally:
            self._hang_up()

    def _wait_for_stop(self, status: dict[str, Any]) -> None:
        shown_from = status["ticks"] + _SHOWN_TICKS
        with contextlib.suppress(_HungUpError):  # A `run` ends with its stop.
            while status["state"] == "armed" and (status["stopping"] or status["ticks"] < shown_from):
                time.sleep(_POLL_S)
                status = self.status()

    def _ask(self, request: str, /, **arguments: Any) -> dict[str, Any]:
        with self._lock, remote.beside_peer(self._link):
            if self._replies.closed:
                raise RefusedError("The connection is closed. Call stiction.connect again.")
            self._asked += 1
            try:
                self._link.sendall(remote.encode(request, arguments, id=self._asked))
                reply = json.loads(self._replies.readline())
                # Ctrl-C may have left the reply to an earlier request unread.
                while reply.get("id", self._asked) != self._asked:
                    reply = json.loads(self._replies.readline())
                self._heard = now_s(), reply.get("row")
            except TimeoutError:
                self._hang_up()
                raise RefusedError(remote.NO_ANSWER) from None
            except (OSError, ValueError):
                self._hang_up()
                raise _HungUpError("The rig's process has ended. Start it and connect again.") from None
        reply.pop("id", None)
        if notice := reply.pop("notice", None):
            warnings.warn(notice, RuntimeWarning, stacklevel=3)
        return remote.unless_refused(reply)

    def _hang_up(self) -> None:
        self._heard = 0.0, None
        self._replies.close()
        self._link.close()


class _HungUpError(RefusedError):
    pass


def _number(name: str, value: Any) -> float:
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, str | bytes | bool) and math.isfinite(number := float(value)):
            return number
    raise InputError(f"The {name} {value!r:.40} is not a finite number. Give one such as 0.5.")


def _numbers(name: str, values: Any) -> list[float] | None:
    return None if values is None else [_number(name, value) for value in _per_axis(values)]


def _per_axis(values: Any) -> list[Any]:
    values = values.tolist() if hasattr(values, "tolist") else values
    return list(values) if isinstance(values, list | tuple) else [values]


def _or_nan(value: Any) -> Any:
    if isinstance(value, list):
        return [math.nan if one is None else one for one in value]
    return math.nan if value is None else value
