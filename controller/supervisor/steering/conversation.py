"""The rig's side of one connection. After `hello` it lasts, and belongs to a program that may steer."""

import contextlib
import json
import socket
import threading
import time
from collections.abc import Iterator
from typing import Any

import msgspec

from stiction.controller.runtime.expiry import now_s
from stiction.controller.supervisor.steering import protocol
from stiction.controller.supervisor.steering.changes import Steering
from stiction.controller.supervisor.steering.protocol import MAX_REQUEST_BYTES, Message
from stiction.controller.supervisor.steering.remote import TIMEOUT_S, VERSION
from stiction.errors import InputError, RefusedError, StictionError

MAX_PROGRAMS = 16
# A program that asks nothing for so long has its move braked.
QUIET_S = 1.0
# Changes a second, and how many more than that one connection may send in a burst.
MAX_RATE, MAX_BURST = 2000, 5000


class Allowance:
    """A leaky bucket. What is refused counts too, so a flood stays refused for as long as it lasts."""

    def __init__(self) -> None:
        self._level = self._at_s = 0.0

    def spend(self, at_s: float) -> None:
        left = max(self._level - MAX_RATE * (at_s - self._at_s), 0.0)
        self._level, self._at_s = min(left + 1.0, MAX_BURST + 0.1 * MAX_RATE), at_s
        if self._level > MAX_BURST:
            raise RefusedError(
                f"This program sends over {MAX_RATE:,} changes a second, so they are dropped. "
                "Sleep between them: the loop takes one a tick."
            )


class Conversation:
    """`places` counts the programs. A connection that says no hello takes none, so a stop always gets in."""

    def __init__(self, steering: Steering, link: socket.socket, places: threading.Semaphore) -> None:
        self._steering, self._link, self._places = steering, link, places
        self._allowance = Allowance()
        self._lasts = self._has_steered = False
        self._notice: str | None = None

    def hold(self) -> None:
        """Answer until the connection ends. If the program then steers the rig, that is a stop."""
        try:
            for line in self._lines():
                self._link.sendall(self._answer(line) + b"\n")
                if not self._lasts or len(line) > MAX_REQUEST_BYTES:
                    return
        finally:
            self._release()
            if self._lasts:
                self._places.release()

    def _lines(self) -> Iterator[bytes]:
        """Each line. One that is too long is given before its end has come."""
        self._link.settimeout(QUIET_S)  # Also for a program that does not read its replies.
        unread, heard_s = b"", time.monotonic()
        while True:
            if b"\n" in unread or len(unread) > MAX_REQUEST_BYTES:
                line, _, unread = unread.partition(b"\n")
                yield line
                heard_s = time.monotonic()
                continue
            quiet_s = time.monotonic() - heard_s
            if self._lasts and quiet_s >= QUIET_S:
                self._brake()
            elif quiet_s >= TIMEOUT_S:
                return
            with contextlib.suppress(TimeoutError):
                if not (received := self._link.recv(MAX_REQUEST_BYTES)):
                    return
                unread += received

    def _answer(self, line: bytes) -> bytes:
        message = None
        try:
            message = protocol.parse(line)
            reply = self._carry_out(message)
        except StictionError as error:
            reply = {"error": str(error), "exit_status": error.exit_status}
        if message and message.id is not None:
            reply["id"] = message.id
        if self._notice:
            reply["notice"], self._notice = self._notice, None
        # A row has NaN in it, which JSON lacks and msgspec writes as null.
        return msgspec.json.encode(reply) if "row" in reply else json.dumps(reply).encode()

    def _carry_out(self, message: Message) -> dict[str, Any]:
        steering, more = self._steering, dict[str, Any]()
        if message.request == "stream":
            self._change(message)
        if message.request in ("read", "stream"):
            return {"row": steering.latest()}
        if message.request == "hello":
            more = self._greet(message.arguments.get("version"))
        elif message.request == "release":
            more = {"stopped": self._release()}
        elif message.request in ("stop", "status"):
            protocol.dispatch(steering, message)
        else:
            self._change(message)
        return steering.status() | {"socket": self._link.getsockname()} | more

    def _greet(self, version: object) -> dict[str, Any]:
        if version != VERSION:
            raise InputError(
                f"The rig speaks version {VERSION} of the protocol, and the program asks for {version}. "
                "Use the same release of Stiction for both."
            )
        if not (self._lasts or self._places.acquire(blocking=False)):
            raise RefusedError(f"{MAX_PROGRAMS} programs are connected already. Close one.")
        self._lasts = True
        return {"version": VERSION, "now_s": now_s()}

    def _change(self, message: Message) -> None:
        steering = self._steering
        self._allowance.spend(time.monotonic())
        if message.request == "stream" and not self._lasts:
            raise InputError("A stream needs a connection that lasts. Send hello first.")
        # Whoever stopped this program did not mean it to go on when someone arms the rig again.
        if self._has_steered and not self._steers() and protocol.moves(message):
            steering.refuse_if_faulted()
            raise RefusedError("The rig was stopped since this program last steered it. Call arm() again.")
        protocol.dispatch(steering, message, self if self._lasts else None)
        self._has_steered |= self._steers()

    def _steers(self) -> bool:
        return self._steering.claim.holder() is self

    def _release(self) -> bool:
        if steers := self._steers():
            self._steering.stop()
        return steers

    def _brake(self) -> None:
        if self._steers() and self._steering.brake():
            self._notice = (
                f"The program asked nothing for {QUIET_S:g} s, so the axis was braked short of its "
                "set-point. Use move(), or call read() while it travels."
            )
