from itertools import count, pairwise

from hypothesis import given
from hypothesis import strategies as st

from stiction.controller.runtime.clock import RealClock, VirtualClock

PERIOD_NS = 10_000_000


@given(st.lists(st.integers(0, 12 * PERIOD_NS), min_size=2, max_size=60), st.integers(0, 10**15))
def test_deadlines_neither_drift_nor_bunch_after_any_overruns(work_ns, start_ns):
    clock = VirtualClock()
    clock.sleep_until(start_ns)
    clock.start(0.01)
    ticks = []
    for duration_ns in work_ns:
        free_ns = clock.now_ns()
        tick = clock.wait()
        assert clock.deadline_ns == start_ns + (tick + 1) * PERIOD_NS
        assert 0 <= clock.lateness_ns == clock.now_ns() - clock.deadline_ns <= PERIOD_NS // 2
        if ticks and tick > ticks[-1][0] + 1:
            assert free_ns - (clock.deadline_ns - PERIOD_NS) > PERIOD_NS // 2, "skipped a tick for no reason"
        ticks.append((tick, clock.now_ns()))
        clock.sleep_until(clock.now_ns() + duration_ns)
    for (tick, began_ns), (next_tick, next_began_ns) in pairwise(ticks):
        assert next_tick > tick
        assert next_began_ns - began_ns >= PERIOD_NS // 2


def test_the_real_clock_never_wakes_early_and_ignores_the_wall_clock(monkeypatch):
    for name in ("time", "time_ns"):
        monkeypatch.delattr(f"time.{name}")
    clock = RealClock()
    clock.start(0.01)
    woke = [(clock.wait(), clock.now_ns() - clock.deadline_ns) for _ in range(3)]
    monkeypatch.undo()
    assert all(late_ns >= 0 for _, late_ns in woke)


def test_the_real_clock_sleeps_for_most_of_even_the_shortest_period(monkeypatch):
    now_ns, slept_s = count(0, 1000), []
    monkeypatch.setattr("time.monotonic_ns", lambda: next(now_ns))
    monkeypatch.setattr("time.sleep", slept_s.append)
    clock = RealClock()
    clock.start(0.0005)
    clock.wait()
    assert 0.0003 < sum(slept_s) < 0.0005


@given(st.integers(0, 10**15))
def test_real_deadlines_keep_clear_of_the_kernels_timer(now_ns):
    clock = RealClock()
    clock.now_ns = lambda: now_ns
    clock.start(0.01)
    assert now_ns <= clock.deadline_ns < now_ns + 1_000_000
    assert 100_000 < clock.deadline_ns % 1_000_000 < 500_000
