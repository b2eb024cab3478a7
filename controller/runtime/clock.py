"""Absolute deadlines, on the machine's monotonic clock or on a virtual one."""

import time
from abc import ABC, abstractmethod

# The scheduler wakes a sleeper up to a few hundred microseconds late, so the last stretch is spun.
# At a period of 10 ms this costs 7 % of a core.
SPIN_NS = 700_000
# Linux's own timer interrupts on whole milliseconds of this clock, and takes tens of microseconds. A run
# whose deadlines happened to fall there would meet it on tick after tick, so they are put a little after.
_TIMER_NS, _AFTER_TIMER_NS = 1_000_000, 250_000


class Clock(ABC):
    """Tick `n` is due `n` periods after the first. One that is over half a period late is skipped."""

    virtual: bool
    deadline_ns = 0
    lateness_ns = 0

    @abstractmethod
    def now_ns(self) -> int: ...

    @abstractmethod
    def sleep_until(self, deadline_ns: int) -> int:
        """Return the time of waking, which is never before `deadline_ns`."""

    def now_s(self) -> float:
        return self.now_ns() * 1e-9

    def sleep(self, duration_s: float) -> None:
        self.sleep_until(self.now_ns() + round(duration_s * 1e9))

    def start(self, period_s: float) -> None:
        """Make tick 0 due one period from now, to the millisecond."""
        self._period_ns = round(period_s * 1e9)
        self._tick = -1
        self.deadline_ns = self.now_ns()

    def wait(self) -> int:
        """Sleep until the next tick that can still start in time, and return its number."""
        period_ns, ticks = self._period_ns, 1
        while True:
            self._tick += ticks
            self.deadline_ns += ticks * period_ns
            self.lateness_ns = self.sleep_until(self.deadline_ns) - self.deadline_ns
            if 2 * self.lateness_ns <= period_ns:
                return self._tick
            ticks = max(self.lateness_ns // period_ns, 1)


class RealClock(Clock):
    """Steps of the wall clock do not reach it."""

    virtual = False
    _spin_ns = SPIN_NS

    def start(self, period_s: float) -> None:
        super().start(period_s)
        if self._period_ns % _TIMER_NS == 0:
            self.deadline_ns += (_AFTER_TIMER_NS - self.deadline_ns) % _TIMER_NS
        # Linux suspends a real-time process that never sleeps, for 50 ms in each second.
        self._spin_ns = min(SPIN_NS, self._period_ns // 4)

    def now_ns(self) -> int:
        return time.monotonic_ns()

    def sleep_until(self, deadline_ns: int) -> int:
        now = time.monotonic_ns
        asleep_ns = deadline_ns - self._spin_ns - now()
        if asleep_ns > 0:
            time.sleep(asleep_ns * 1e-9)
        while (now_ns := now()) < deadline_ns:
            pass
        return now_ns


class VirtualClock(Clock):
    """Time passes only when someone sleeps, so the loop runs flat out."""

    virtual = True

    def __init__(self) -> None:
        self._now_ns = 0

    def now_ns(self) -> int:
        return self._now_ns

    def sleep_until(self, deadline_ns: int) -> int:
        if deadline_ns > self._now_ns:
            self._now_ns = deadline_ns
        return self._now_ns
