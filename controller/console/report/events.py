"""What happened in a run, in words, and the last seconds before each fault."""

from collections import Counter, deque
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stiction.controller.console.report.chart import Mark
from stiction.controller.console.report.measures import last_seconds
from stiction.controller.console.report.signals import Columns
from stiction.controller.laws.interface import GAINS, Learning
from stiction.controller.runtime.guard.faults import EXPLANATIONS, Fault
from stiction.controller.runtime.rows import Change, State
from stiction.records import Floats

# Of each kind, so that a flood of skipped ticks hides no fault.
MAX_EVENTS = 40
MAX_LEAD_UPS = 3
LEAD_UP_S = 5.0


@dataclass(frozen=True, order=True)
class Event:
    time_s: float
    kind: str
    text: str
    end_s: float = 0.0  # Of an event that lasts.


@dataclass(frozen=True)
class Stop:
    """A fault or, with no `number`, another reason for which a run ended early."""

    time_s: float
    title: str
    text: str
    number: int = 0
    limit: float | None = None  # That was passed, if the recording says.


@dataclass(frozen=True)
class LeadUp:
    """Every tick of the seconds before a stop. One `Columns` an axis."""

    stop: Stop
    axes: list[Columns]


def _change_text(change: int, values: Floats, axes: int) -> str:
    match change:
        case Change.SET_POINT:
            return "Set-point " + ", ".join(f"{value:.6g}" for value in values[:axes])
        case Change.JOG:
            return f"Jog at {values[0]:.6g}"
        case Change.STREAM:
            return "A program streams set-points"
        case Change.GAINS:
            gains = zip(GAINS.names or (), values, strict=False)
            return "Gains " + ", ".join(f"{name} = {value:.6g}" for name, value in gains)
        case Change.LEARNING if values[0] in set(Learning):
            return f"Learning {Learning(int(values[0])).name.lower()}"
        case Change.ARM | Change.STOP | Change.RESET:
            return f"Asked to {Change(change).name.lower()}"
    return f"Change {change}"


class Events:
    """`listed` holds the first events of each kind, and `counts` counts them all.

    With `silences`, a gap between a command and disarming is the test of the device's watchdog.
    """

    def __init__(self, ending: dict[str, Any], silences: bool) -> None:
        self._trips = {trip["tick"]: trip for trip in ending.get("trips", ())}
        self._steps, self._silences = ending.get("steps", ()), silences
        self.listed: list[Event] = []
        self.counts: Counter[str] = Counter()
        self.stops: list[Stop] = []
        self.marks: list[Mark] = []
        self.lead_ups: deque[LeadUp] = deque(maxlen=MAX_LEAD_UPS)
        self.missed_ticks = 0
        self.changes: set[int] = set()  # The kinds of live change.
        self._last_change = ""

    def add(self, axes: list[Columns], new: int) -> None:
        """The columns begin with ticks already seen, up to `new`."""
        columns = axes[0]

        def before(name: str, first: float) -> Floats:
            return np.append(first, columns[name][:-1])[new:]

        tick, time_s, state, fault = (columns[name][new:] for name in ("tick", "time_s", "state", "fault"))
        skipped = np.maximum(tick - before("tick", tick[0]) - 1, 0)
        silent = (skipped > 0) & (state == State.DISARMED) & (before("command", 0) != 0) & self._silences
        for at in self._room("silence", silent):
            start_s, end_s = float(columns["time_s"][new + at - 1]), float(time_s[at])
            self.marks.append(Mark("silence", "no commands", start_s, end_s))
            text = f"Sent nothing for {end_s - start_s:.2f} s, to test the device's watchdog"
            self.listed.append(Event(start_s, "silence", text))
        self.missed_ticks += int(skipped[~silent].sum())
        for at in self._room("skipped", (skipped > 0) & ~silent):
            self._list(time_s[at], "skipped", f"Skipped ticks: {skipped[at]}")
        for at in self._room("lost reply", columns["fresh"][new:] < before("fresh", 1)):
            self._list(time_s[at], "lost reply", "No valid reply from the device")
        for at in self._room("state", (state != before("state", -1)) & (state != State.FAULTED)):
            self._list(time_s[at], "state", "Armed" if state[at] == State.ARMED else "Disarmed")

        # A recording that begins in mid-run may begin with a fault that is older.
        tripped = (fault != before("fault", fault[0] if tick[0] else 0)) & (fault != 0)
        for at in self._room("fault", tripped):
            self._note(self._fault(columns, new + at))
        worth_seeing = tripped & ((fault != Fault.INTERRUPTED) | (before("state", -1) == State.ARMED))
        for at in (new + np.flatnonzero(worth_seeing)[-MAX_LEAD_UPS:]).tolist():
            self.lead_ups.append(LeadUp(self._fault(columns, at), last_seconds(axes, at, LEAD_UP_S)))

        change = columns["change"][new:]
        # An arming that took effect is already told by the state.
        told = (change != Change.NONE) & ((change != Change.ARM) | (state != State.ARMED))
        for at in np.flatnonzero(told & (change != Change.END)).tolist():
            text = _change_text(change[at], columns["change_value"][new + at], len(axes))
            self.changes.add(int(change[at]))
            # A jog and a stream are renewed many times a second.
            if text != self._last_change or change[at] not in (Change.JOG, Change.STREAM):
                for _ in self._room("change", np.ones(1, bool)):
                    self._list(time_s[at], "change", text)
            self._last_change = text

    def add_steps(self, start_s: float, end_s: float) -> None:
        """The steps of `tune` or `measure`, in place of the arming for each of their moves."""
        ends_s = [step["from_s"] for step in self._steps[1:]] + [end_s]
        for step, until_s in zip(self._steps, ends_s, strict=False):
            name, span = str(step["name"]), (max(step["from_s"], start_s), min(until_s, end_s))
            if span[0] < span[1]:
                self.marks.append(Mark("step", name, *span))
                self.listed.append(Event(span[0], "step", f"Step: {name}", span[1]))
        if self._steps:
            self.listed = [event for event in self.listed if event.kind != "state"]
            del self.counts["state"]

    def end(self, axes: list[Columns], reason: object, broken: bool) -> None:
        """Take in how the run ended: for some `reason`, or with its recording `broken` off."""
        last, time_s = len(axes[0]["tick"]) - 1, float(axes[0]["time_s"][-1])
        latched = int(axes[0]["fault"][-1])
        if reason and latched and self.stops and self.stops[-1].number == latched:
            self.stops[-1] = replace(self.stops[-1], text=str(reason))
        elif reason:
            self._note(Stop(time_s, "Stopped", str(reason)))
        if (reason or broken) and not latched:
            stop = Stop(time_s, "Stopped" if reason else "The recording breaks off", "")
            self.lead_ups.append(LeadUp(stop, last_seconds(axes, last, LEAD_UP_S)))

    def _fault(self, columns: Columns, at: int) -> Stop:
        number, trip = int(columns["fault"][at]), self._trips.get(int(columns["tick"][at]), {})
        title = text = f"Fault {number}"
        if number in set(Fault):
            title = text = f"{title}, {Fault(number).name.lower()}"
        if number in EXPLANATIONS:
            text = f"{title}. {EXPLANATIONS[Fault(number)][1]}"
        return Stop(
            float(columns["time_s"][at]), title, str(trip.get("text", text)), number, trip.get("limit")
        )

    def _note(self, stop: Stop) -> None:
        self.stops.append(stop)
        self.marks.append(Mark("fault", stop.title, stop.time_s, stop.time_s))
        self._list(stop.time_s, "fault", stop.title)

    def _room(self, kind: str, happened: np.typing.NDArray[np.bool_]) -> list[int]:
        """Count these events, and give the places of those that can still be listed."""
        places, room = np.flatnonzero(happened), max(MAX_EVENTS - self.counts[kind], 0)
        self.counts[kind] += len(places)
        return [int(place) for place in places[:room]]

    def _list(self, time_s: float, kind: str, text: str) -> None:
        self.listed.append(Event(float(time_s), kind, text))

    @property
    def left_out(self) -> int:
        return sum(max(count - MAX_EVENTS, 0) for count in self.counts.values())
