import os
import time

import pytest

from stiction.controller.runtime.processes import realtime
from stiction.controller.runtime.processes.realtime import cpu_s, device_interrupts, rank_cores


@pytest.mark.parametrize(
    ("allowed", "isolated", "count", "ranked"),
    [
        ({0, 1, 2, 3}, "\n", 4, [3, 2, 1, 0]),
        ({0}, "1\n", 2, [1, 0]),
        ({0, 2}, "1,3-5\n", 6, [5, 4, 3, 1, 2, 0]),
        ({0, 2}, "2-3\n", 4, [2]),
    ],
)
def test_the_loop_takes_an_isolated_core_unless_the_user_chose_one(allowed, isolated, count, ranked):
    assert rank_cores(allowed, isolated, count, device_interrupts("")) == ranked


def test_loops_take_different_cores_while_there_are_enough(monkeypatch):
    cores, taken = [10 * os.getpid() + number for number in (1000, 1001)], []  # No real loop claims these.
    monkeypatch.setattr(realtime, "best_cores", lambda: cores)
    monkeypatch.setattr(os, "sched_setscheduler", lambda *_: None)
    monkeypatch.setattr(os, "sched_setaffinity", lambda _, chosen: taken.extend(chosen))
    for _ in range(3):
        assert realtime.raise_priority() == []
    realtime.lower_priority(set())
    realtime.raise_priority()
    realtime.lower_priority(set())
    assert taken == [cores[0], cores[1], cores[0], cores[0]]


# Core 2 is offline, and the disk interrupts the last core.
INTERRUPTS = """\
           CPU0       CPU1       CPU3
  4:        300          0          0   IO-APIC    4-edge      ttyS0
 36:          0         20     900000   PCI-MSI    1-edge      nvme0q0
LOC:         10    5000000         10   Local timer interrupts
ERR:          0
"""


@pytest.mark.parametrize(("allowed", "ranked"), [({0, 1, 3}, [1, 0, 3]), ({1, 3}, [3])])
def test_the_loop_keeps_away_from_devices_interrupts_unless_the_user_chose(allowed, ranked):
    assert rank_cores(allowed, "", 3, device_interrupts(INTERRUPTS)) == ranked


def test_an_arm_core_s_own_timer_is_no_device():
    table = """\
           CPU0       CPU1
 11:        500     800000     GICv2  30 Level     arch_timer
 27:       4000          0     GICv2 158 Level     mmc0
"""
    assert device_interrupts(table) == {0: 4000, 1: 0}


def test_a_process_s_cpu_time_agrees_with_its_own_clock():
    assert cpu_s(os.getpid()) == pytest.approx(time.process_time(), abs=0.05)
