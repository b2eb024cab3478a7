"""Requests and replies over a link, one at a time, each with a deadline."""

import contextlib
import functools
import math
from collections.abc import Callable, Hashable, Iterator
from typing import TypeAlias, TypeVar

from stiction.firmware_bridge.link import Link

Reply = TypeVar("Reply")
# Picks the awaited reply out of all that was heard since the request. None: it is not there yet.
Finder: TypeAlias = Callable[[bytes], Reply | None]

_JUST_NOW_S = 0.00005  # Input that was read this recently need not be emptied again.
_KEPT_BYTES = 1024
_KEPT_MARKERS = 16  # Older ones than these are taken as lost.


class NoReply(Exception):
    """No valid reply came in time."""


class Rejected(NoReply):
    """The device answered that it will not do it. The text says why."""


class Line:
    def __init__(self, link: Link, character_s: float, gap_s: float = 0.0) -> None:
        self.link = link
        self.patience_s = 0.0  # How much later than the wire allows a reply may come.
        self.echoes = False  # The adapter returns what we send.
        self.request = b""
        self.heard = b""
        self.sent_s = 0.0
        self.quiet_s = 0.0  # When the next request may start.
        self.exchanges = self.characters = 0  # So far, in both directions.
        self._character_s = character_s
        self._gap_s = gap_s
        self._due_s = 0.0
        self._emptied_s = -math.inf

    def ask(self, request: bytes, reply_bytes: int) -> None:
        """Wait for a quiet line, drop what came before, and send."""
        link = self.link
        now_s = link.now_s()
        if now_s < self.quiet_s or now_s > self._emptied_s + _JUST_NOW_S:
            give_up_s = now_s + self.patience_s
            while link.receive(self.quiet_s) and (now_s := link.now_s()) < give_up_s:
                self.quiet_s = max(self.quiet_s, now_s + self._gap_s)
        link.send(request)
        characters = len(request) + reply_bytes
        self.request, self.heard, self.sent_s = request, b"", link.now_s()
        self._due_s = self.sent_s + characters * self._character_s + self._gap_s
        self.exchanges += 1
        self.characters += characters

    def answer(self, find: Finder[Reply]) -> Reply:
        link = self.link
        until_s = self._due_s + self.patience_s
        while data := link.receive(until_s):
            now_s = self._emptied_s = link.now_s()
            if self._gap_s:
                self.quiet_s = now_s + self._gap_s
            heard = self.heard = self.heard[-_KEPT_BYTES:] + data
            reply = find(heard.removeprefix(self.request) if self.echoes else heard)
            if reply is not None:
                return reply
            if now_s > until_s:
                break
        raise NoReply

    def exchange(self, request: bytes, reply_bytes: int, find: Finder[Reply]) -> Reply:
        self.ask(request, reply_bytes)
        return self.answer(find)

    def hush(self, duration_s: float) -> None:
        """Keep the line silent for at least so long after the last request."""
        self.quiet_s = max(self.quiet_s, self.sent_s + len(self.request) * self._character_s + duration_s)


class Backlog:
    """Knows when a late reading can no longer arrive, on a link whose replies carry no number.

    A reading that timed out may still come, and would look like the next one. But replies keep their
    order. So no reading is asked for until a *marker*, a later request with a reply of another shape,
    has been answered. Markers can be late too, so earlier ones of the same shape are waited out.
    """

    def __init__(self) -> None:
        self.blocked = False
        self._missed: dict[Hashable, int] = {}  # Markers that may still be answered, by shape,
        self._earlier: dict[Hashable, int] = {}  # and those of them from before the missing reading.

    def reading(self, answered: bool) -> None:
        if answered:
            self._missed.clear()
        else:
            self.blocked, self._earlier = True, dict(self._missed)

    def marker(self, shape: Hashable, answered: bool) -> None:
        if not answered:
            self._missed[shape] = min(self._missed.get(shape, 0) + 1, _KEPT_MARKERS)
        elif shape not in self._missed:
            self.blocked = False
            self._missed.clear()
        elif self._earlier.get(shape):
            self._earlier[shape] -= 1
        else:
            self.blocked = False

    @contextlib.contextmanager
    def counting(self, shape: Hashable | None = None) -> Iterator[None]:
        """Around the exchange of a marker, or with no shape, of a reading."""
        count = self.reading if shape is None else functools.partial(self.marker, shape)
        try:
            yield
        except NoReply:
            count(False)
            raise
        count(True)
