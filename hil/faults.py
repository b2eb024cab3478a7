"""Faults to inject, and the schedule on which they strike."""

import math
import random
from collections.abc import Iterable
from typing import Annotated, NamedTuple

import msgspec

from stiction.settings import Fraction, NonNegative, Positive, Settings


class Kind(NamedTuple):
    summary: str
    value: float | None = None  # The default.
    takes_value: bool = False


KINDS = {
    "lost": Kind("A reply never arrives."),
    "lost-request": Kind("A request never arrives."),
    "late": Kind("A reply comes `value` seconds late.", 0.016, True),
    "doubled": Kind("A reply comes again, `value` seconds later.", 0.0, True),
    "split": Kind("A reply comes in two parts, `value` seconds apart.", 0.001, True),
    "corrupt": Kind("One bit of a reply flips."),
    "corrupt-request": Kind("One bit of a request flips."),
    "short": Kind("A reply loses its end."),
    "junk": Kind("Stray text comes before a reply."),
    "usb-timer": Kind("Replies wait for a timer that ticks every `value` seconds.", 0.004096, True),
    "echo": Kind("The host hears its own request."),
    "silent": Kind("Nothing passes either way, and the port stays."),
    "unplug": Kind("The port or connection goes away."),
    "reset": Kind("The device restarts, which takes `value` seconds.", 0.05, True),
    "boot": Kind("The first request restarts the device: junk, then `value` seconds of silence.", 1.5, True),
    "driver-fault": Kind("The device cuts its output and reports a fault."),
    "ramp": Kind("The device slews its output, from zero to full in `value` seconds.", 1.0, True),
    "closed-loop": Kind("The device is in the wrong mode: a loop of its own, or on a RoboClaw, RC."),
    "standard-serial": Kind("A RoboClaw takes each byte for a command, and never replies."),
    "unapplied": Kind("A Modbus device shows a watchdog time that is not in force, until it reloads."),
    "no-watchdog": Kind("The device accepts a watchdog time, and keeps none."),
    "dead-watchdog": Kind("The watchdog reads back as set, and never fires."),
    "old-firmware": Kind("A RoboClaw or Dynamixel has no watchdog, and a RoboClaw only 16 status bits."),
    "neighbour": Kind("A second Dynamixel, with the next id, has its torque on."),
    "secondary-id": Kind("The same, and it also obeys what is sent to the first."),
    "encoder-dead": Kind("The count stands still."),
    "encoder-reversed": Kind("The count runs backwards."),
    "motor-reversed": Kind("The motor's wires are swapped."),
    "wild-count": Kind("A count is off by `value`.", 20000, True),
    "flicker": Kind("Every other count is off by `value`.", 1, True),
    "count-offset": Kind("`value` is added to the count.", 2**31 - 100, True),
    "wrap": Kind("The shim's counter has `value` bits.", 16, True),
    "supply-wire": Kind("An absolute sensor loses its supply."),
    "ground-wire": Kind("An absolute sensor loses its ground."),
    "signal-wire": Kind("Its signal wire breaks. An analog input falls over `value` seconds.", 0.001, True),
    "floating-wiper": Kind("The same with no pull-down: the input drifts over `value` seconds.", 1.0, True),
    "no-magnet": Kind("A single-turn sensor loses its magnet, and reads at random."),
    "jam": Kind("The shaft is held fast."),
    "supply-drop": Kind("The motor has no power, and the encoder has."),
    "estop": Kind("The emergency stop is open."),
    "limit-low": Kind("The low switch is open: always, or below the position `value`.", None, True),
    "limit-high": Kind("The high switch is open: always, or above the position `value`.", None, True),
    "index": Kind(
        "The encoder has an index mark every `value` units, half of that from zero.", math.tau, True
    ),
}
_POSITIVE = ("ramp", "wrap", "index", "usb-timer", "signal-wire", "floating-wiper")
_DURATIONS = ("late", "doubled", "split", "reset", "boot")


class Injection(Settings, frozen=True, kw_only=True):
    """One fault. Its clock starts with the first non-zero command."""

    kind: str
    at_s: NonNegative | None = None  # None: it is there from power-on.
    for_s: Positive | None = None  # None: it stays.
    value: float | None = None
    # For a fault that strikes single frames or counts:
    chance: Fraction = 1.0
    times: Annotated[int, msgspec.Meta(gt=0)] | None = None

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f'"{self.kind}" is not a known fault. Choose from {", ".join(KINDS)}')
        if not all(math.isfinite(number or 0.0) for number in (self.at_s, self.for_s, self.value)):
            raise ValueError(f"the times and value of {self.kind} must be finite")
        if self.value is None:
            return
        if not KINDS[self.kind].takes_value:
            raise ValueError(f"{self.kind} takes no value")
        if (self.kind in _POSITIVE and self.value <= 0) or (self.kind in _DURATIONS and self.value < 0):
            raise ValueError(f"the value of {self.kind} must be positive")
        if abs(self.value) > (62 if self.kind == "wrap" else 2**53):
            raise ValueError(f"the value of {self.kind} is too large")

    @property
    def amount(self) -> float:
        """The value, or the kind's default. NaN if there is neither."""
        value = KINDS[self.kind].value if self.value is None else self.value
        return math.nan if value is None else value


class Schedule:
    """Which faults are in force. The same seed gives the same strikes."""

    def __init__(self, injections: Iterable[Injection], seed: int = 0) -> None:
        self.random = random.Random(seed)
        self.active: dict[str, list[int]] = {}  # Kind to indexes into `injections`.
        self.injections: list[Injection] = []
        self.next_change_s = math.inf
        self._begins_s: list[float] = []
        self._struck: list[int] = []
        for injection in injections:
            self.add(injection, 0.0 if injection.at_s is None else math.inf)

    def add(self, injection: Injection, begin_s: float) -> None:
        self.injections.append(injection)
        self._begins_s.append(begin_s)
        self._struck.append(0)
        self.next_change_s = min(self.next_change_s, begin_s)

    def start(self, now_s: float) -> None:
        """Start the clock of every fault that waits for it."""
        for index, injection in enumerate(self.injections):
            if self._begins_s[index] == math.inf:
                self._begins_s[index] = now_s + (injection.at_s or 0.0)
                self.next_change_s = min(self.next_change_s, self._begins_s[index])

    def update(self, now_s: float) -> None:
        self.active = {}
        self.next_change_s = math.inf
        for index, (injection, begin_s) in enumerate(zip(self.injections, self._begins_s, strict=True)):
            end_s = begin_s + (injection.for_s or math.inf)
            if now_s < begin_s:
                self.next_change_s = min(self.next_change_s, begin_s)
            elif now_s < end_s:
                self.active.setdefault(injection.kind, []).append(index)
                self.next_change_s = min(self.next_change_s, end_s)

    def amount(self, kind: str, otherwise: float = 0.0) -> float:
        """The value of a fault that is in force."""
        return self.injections[self.active[kind][-1]].amount if kind in self.active else otherwise

    def strike(self, kind: str, limit: int | None = None) -> Injection | None:
        """The fault of this kind that strikes the present frame or count, if one does."""
        for index in self.active.get(kind, ()):
            injection = self.injections[index]
            left = self._struck[index] < (injection.times or limit or math.inf)
            if left and self.random.random() < injection.chance:
                self._struck[index] += 1
                return injection
        return None
