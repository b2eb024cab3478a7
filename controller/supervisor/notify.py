"""systemd's notify protocol: readiness, and a watchdog that only finished ticks can feed."""

import contextlib
import os
import socket
import time
from typing import Self

from stiction.controller.runtime.rows import State
from stiction.controller.supervisor.summary import Summary

_INTERVAL_S = 0.25


class Notifier:
    """Does nothing unless systemd named a socket."""

    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._due_s: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._send("STOPPING=1")
        self._socket.close()

    def see(self, summary: Summary) -> None:
        """Call this whenever new ticks have come in."""
        if self._due_s is None:
            self._send("READY=1")
        if self._due_s is None or time.monotonic() >= self._due_s:
            self._due_s = time.monotonic() + _INTERVAL_S
            self._send(f"WATCHDOG=1\nSTATUS={State(int(summary.latest['state'])).name.lower()}")

    def _send(self, message: str) -> None:
        if self._address:
            with contextlib.suppress(OSError):
                self._socket.sendto(message.encode(), self._address)
