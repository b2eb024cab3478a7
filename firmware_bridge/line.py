"""Requests and replies over a link, each with a deadline."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from stiction.firmware_bridge.link import Link

_JUST_NOW_S = 0.00005  # Input that was read this recently need not be emptied again.
_KEPT_BYTES = 1024
_KEPT_REQUESTS = 32


class NoReply(Exception):
    """No valid reply came in time."""


class Rejected(NoReply):
    """The device answered that it will not do it. The text says why."""


Reply = TypeVar("Reply")
# Picks the first reply that fits out of the bytes heard, and tells where it ends. None: it is not there yet.
Finder: TypeAlias = Callable[[bytes], tuple[Reply | Rejected, int] | None]


def matching(pattern: bytes) -> Finder[re.Match[bytes]]:
    """Finds a reply by a regular expression."""
    search = re.compile(pattern).search
    return lambda heard: (found, found.end()) if (found := search(heard)) else None


@dataclass(slots=True)
class _Request:
    find: Finder[Any] | None
    question: bool
    commands: bool
    sent_s: float
    due_s: float
    reply: Any = None


class Line:
    """Carries *questions*, whose replies are used, and *orders*, which are only acknowledged.

    Unless replies are numbered, a late answer looks like the next one. But replies keep their order, so
    each is credited to the oldest request that it fits, and any before that one are lost. No question is
    asked until the one before it is accounted for: by its own answer, or by a later order's acknowledgement.
    """

    def __init__(
        self,
        link: Link,
        character_s: float,
        gap_s: float = 0.0,
        resync_s: float = 0.0,
        numbered: bool = False,
    ) -> None:
        self.link, self.now_s = link, link.now_s
        self.patience_s = 0.0  # How much later than the wire allows a reply may come.
        self.tries = 1  # More while setting up, when any answer to a repeated request will do.
        self.questions_until_s = math.inf  # After this a question would keep an old command alive.
        self.presumes_loss = False  # Only an acknowledgement says that the last answer will never come.
        self.echoes = False  # The adapter returns what we send.
        self.request = self.heard = b""  # The latest, and all that has come since.
        self.confirmed_s = -math.inf  # When the latest command that is known to have arrived was sent.
        self.exchanges = self.characters = 0  # So far, in both directions.
        self._character_s, self._gap_s, self._resync_s = character_s, gap_s, resync_s
        self._numbered = numbered
        self._pending: list[_Request] = []
        self._last = _Request(None, False, False, -math.inf, -math.inf)
        self._present_s, self._absence_s = link.now_s(), 0.0
        self._awaiting = False
        self._unclaimed = self._echo = b""
        self._quiet_s, self._emptied_s = 0.0, -math.inf

    @property
    def sent_s(self) -> float:
        return self._last.sent_s

    @property
    def answered(self) -> bool:
        """Whether the latest request has had its reply, and that was no refusal."""
        return self._last.reply is not None and not isinstance(self._last.reply, Rejected)

    @property
    def blocked(self) -> bool:
        """Whether the answer to an old question may still come, and would pass for a new one."""
        return bool(self._pending) and not self._numbered and any(old.question for old in self._pending)

    def ask(self, request: bytes, reply_bytes: int, find: Finder[Reply], commands: bool = False) -> Reply:
        """The answer to a question, or `NoReply`. `commands` marks a request that sets the motor's output.

        `reply_bytes` is the reply's usual length, which sets its deadline.
        """
        answer: Reply = self._exchange(request, reply_bytes, find, True, commands)
        return answer

    def order(self, request: bytes, reply_bytes: int, find: Finder[Any], commands: bool = False) -> None:
        """Send an order and hear it acknowledged, or `NoReply`."""
        self._exchange(request, reply_bytes, find, False, commands)

    def command(self, request: bytes, reply_bytes: int = 0, find: Finder[Any] | None = None) -> None:
        """Send a motor command. Its acknowledgement, if it has one, is collected later."""
        self._send(request, reply_bytes, find, False, True)
        if not find:
            self.confirmed_s = self.sent_s

    def settle(self) -> bool:
        """Wait for the reply to the latest request, if it is still due. Returns `answered`."""
        if self._awaiting:
            last, self._awaiting = self._last, False
            until_s = last.due_s + self.patience_s
            while last.reply is None and self._listen(until_s) and self._emptied_s <= until_s:
                pass
            if last.reply is None:
                self.hush(self._resync_s)
        return self.answered

    def hush(self, duration_s: float) -> None:
        """Keep the line silent for so long after the latest request, unless that is answered."""
        self._quiet_s = max(self._quiet_s, self.sent_s + len(self.request) * self._character_s + duration_s)

    def absence_s(self) -> float:
        """The longest span, not yet accounted for, in which the device answered no request, even late."""
        return max(self._absence_s, self.now_s() - self._present_s)

    def account_for_absence(self) -> None:
        self._absence_s = 0.0

    def forget(self) -> None:
        """Take every reply that has not come as lost."""
        self._pending.clear()

    def _exchange(self, *request: Any) -> Any:
        for _ in range(self.tries):
            if self.tries > 1:
                self.settle()
                self.forget()
            self._send(*request)
            if self.settle():
                return self._last.reply
            if self._last.reply is not None:
                raise self._last.reply
        raise NoReply

    def _send(
        self, request: bytes, reply_bytes: int, find: Finder[Any] | None, question: bool, commands: bool
    ) -> None:
        self.settle()
        now_s = self.now_s()
        if now_s < self._quiet_s or now_s > self._emptied_s + _JUST_NOW_S:
            give_up_s = now_s + self.patience_s + self._resync_s + self._gap_s
            if self._quiet_s > give_up_s and not (self._listen(0.0) and self.answered):
                raise NoReply
            while self._listen(self._quiet_s) and self._emptied_s < give_up_s:
                pass
            now_s = self.now_s()
        if question and (self.blocked or (now_s > self.questions_until_s and not commands)):
            raise NoReply
        self.link.send(request)
        characters, sent_s = len(request) + reply_bytes, self.now_s()
        due_s = sent_s + characters * self._character_s + self._gap_s
        self._last, self._awaiting = _Request(find, question, commands, sent_s, due_s), bool(find)
        self.request, self._echo = request, request if self.echoes else b""
        self.heard = self._unclaimed = b""
        self.exchanges += 1
        self.characters += characters
        if find:
            self._pending.append(self._last)
            del self._pending[1:-_KEPT_REQUESTS]

    def _listen(self, until_s: float) -> bool:
        """Credit what arrives by `until_s`. False if nothing does."""
        if not (data := self.link.receive(until_s)):
            return False
        now_s = self._emptied_s = self.now_s()
        self.heard = self.heard[-_KEPT_BYTES:] + data
        heard = self._unclaimed[-_KEPT_BYTES:] + data
        if self._echo and self._echo in heard:
            heard, self._echo = heard.replace(self._echo, b"", 1), b""
        last, credited = self._last, False
        for request in tuple(self._pending):
            if request.find and (found := request.find(heard)):
                reply, end = found
                # An acknowledgement that fits the latest order as well is likelier to be its own.
                if request is not last and last.find and not last.question and (too := last.find(heard)):
                    if isinstance(reply, Rejected) or not isinstance(too[0], Rejected):
                        self._credit(last, too[0])
                self._credit(request, reply)
                self._absence_s = max(self._absence_s, request.sent_s - self._present_s)
                self._present_s = request.sent_s
                while (lost := self._pending.pop(0)) is not request:
                    self.presumes_loss |= lost.question and not self._numbered
                self.presumes_loss &= not request.question
                heard, credited = heard[end:], True
            elif credited and request.question and not self._numbered:
                break  # What follows may be a second copy of that reply, and so prove nothing.
        self._unclaimed = heard
        if last.reply is not None:
            self._quiet_s = 0.0
        if self._gap_s:
            self._quiet_s = max(self._quiet_s, now_s + self._gap_s)
        return True

    def _credit(self, request: _Request, reply: Any) -> None:
        request.reply = reply
        if request.commands and not isinstance(reply, Rejected):
            self.confirmed_s = max(self.confirmed_s, request.sent_s)
