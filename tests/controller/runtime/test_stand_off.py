"""A speed that is asked for, such as a jog, can run into an end of the travel."""

import pytest

from stiction.controller.laws.adaptive import Adaptive
from stiction.controller.runtime.faults import Fault
from stiction.controller.runtime.path import Path
from stiction.controller.runtime.rows import Change, State
from tests.rigs import gearmotor_loop, pid_job


@pytest.mark.parametrize("sign", [-1.0, 1.0])
def test_a_jog_into_an_end_stops_short_of_it_with_no_fault(sign):
    loop, job, states = gearmotor_loop(), pid_job(Path(), None, Adaptive, serving=True), []
    changes = [(Change.ARM,), (Change.JOG, [sign * 8.0, 1e3])]

    def between():
        states.append(loop.core["state"].item())
        if changes:
            loop.channel.post(*changes.pop(0))
        elif loop.core["signals"]["time_s"] > 8.0 or states[-1] != State.ARMED:
            loop.interrupt(Fault.INTERRUPTED)

    loop.prepare(job)
    loop.execute(between)
    low, high = job.limits.travel
    short = high - sign * loop.core["odometer"]["position"][0]
    assert low == -high and states[-1] == State.ARMED
    assert short == pytest.approx(0.01 * (high - low), rel=0.2)
