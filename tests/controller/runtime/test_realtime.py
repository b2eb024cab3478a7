import os
import time

import pytest

from stiction.controller.runtime.realtime import cpu_s, rank_cores


@pytest.mark.parametrize(
    ("allowed", "isolated", "count", "ranked"),
    [
        ({0, 1, 2, 3}, "\n", 4, [3]),
        ({0}, "1\n", 2, [1, 0]),
        ({0, 2}, "1,3-5\n", 6, [5, 2]),
        ({0, 2}, "2-3\n", 4, [2]),
    ],
)
def test_the_loop_takes_an_isolated_core_unless_the_user_chose_one(allowed, isolated, count, ranked):
    assert rank_cores(allowed, isolated, count) == ranked


def test_a_process_s_cpu_time_agrees_with_its_own_clock():
    assert cpu_s(os.getpid()) == pytest.approx(time.process_time(), abs=0.05)
