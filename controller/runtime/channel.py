"""The memory that the loop and its supervisor share. Neither ever waits on the other."""

import mmap
import os
import struct
from collections.abc import Sequence

import numpy as np

from stiction.controller.runtime.rows import CHANGE_VALUES, ROW, Change, join_rows
from stiction.controller.runtime.tick import CORE
from stiction.records import Record, Rows, allocate, layout

RING_ROWS = 8192  # 80 s at 100 Hz.

_COUNTERS = layout(
    posted=int,
    taken=int,
    collected=int,
    heartbeat_ns=int,  # When the supervisor last showed life.
    refusal="S400",  # Why the last live request to arm failed.
)
_CHANGE = struct.Struct(f"q{CHANGE_VALUES}d")


class Channel:
    """Rows go out through a ring, and live changes come in through a pipe. It survives `fork`."""

    def __init__(self) -> None:
        self.core = allocate(CORE, mmap.mmap(-1, CORE.itemsize))
        self.counters = allocate(_COUNTERS, mmap.mmap(-1, _COUNTERS.itemsize))
        self.ring = np.frombuffer(mmap.mmap(-1, RING_ROWS * ROW.itemsize), ROW)
        self.dropped = 0
        inbox, outbox = os.pipe()
        self._inbox, self._outbox = os.fdopen(inbox, "rb", 0), os.fdopen(outbox, "wb", 0)

    def __del__(self) -> None:
        self._inbox.close()
        self._outbox.close()

    def post(self, change: Change, values: Sequence[float] = ()) -> int:
        """Queue a change for the next tick. It is applied once `taken` reaches the number returned."""
        self._outbox.write(_CHANGE.pack(change, *values, *[0.0] * (CHANGE_VALUES - len(values))))
        self.counters["posted"] += 1
        return int(self.counters["posted"])

    def take(self) -> tuple[int, list[float]]:
        """The oldest change. Call it only while `posted` is ahead of `taken`."""
        change, *values = _CHANGE.unpack(self._inbox.read(_CHANGE.size))
        self.counters["taken"] += 1
        return change, values

    def latest(self) -> Record:
        """The newest row."""
        return self.ring[(self.core["rows"] - 1) % RING_ROWS]

    def backlog(self) -> int:
        return int(self.core["rows"] - self.counters["collected"])

    def collect(self, final: bool) -> Rows:
        """The rows since the last call.

        Until the job ends the newest is left: on ARM its count may become visible before it does.
        """
        end = max(int(self.core["rows"]) - (not final), int(self.counters["collected"]))
        # The loop goes on writing, so what it is about to overwrite counts as lost.
        start = max(int(self.counters["collected"]), end - RING_ROWS + 64)
        self.dropped += start - int(self.counters["collected"])
        first = start % RING_ROWS
        stop = first + end - start
        rows = join_rows([self.ring[first:stop], self.ring[: max(stop - RING_ROWS, 0)]])
        self.counters["collected"] = end
        return rows
