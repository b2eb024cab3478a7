import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stiction.controller.laws.adaptive.law import Adaptive
from stiction.controller.laws.classic.pid import Pid
from stiction.controller.runtime.clock import VirtualClock
from stiction.controller.runtime.guard.faults import Fault
from stiction.controller.runtime.plan import working_range
from stiction.controller.runtime.reference.path import Path, Sine
from stiction.controller.runtime.rows import Change, State
from stiction.controller.supervisor.rigfile import load_rig
from stiction.errors import InputError, RefusedError
from tests.rigs import gearmotor_loop, pid_job

SINE = Path(sines=(Sine(1.0, 0.5),))
LIMITS = load_rig("gearmotor").limits


class StallingClock(VirtualClock):
    """Oversleeps once."""

    def __init__(self, at_s, for_s):
        super().__init__()
        self.at_ns, self.for_ns = at_s * 1e9, round(for_s * 1e9)

    def sleep_until(self, deadline_ns):
        if deadline_ns >= self.at_ns:
            deadline_ns, self.for_ns = deadline_ns + self.for_ns, 0
        return super().sleep_until(deadline_ns)


def test_a_run_follows_then_slows_down_and_disarms():
    outcome = gearmotor_loop().run(pid_job(SINE, 2.0))
    rows = outcome.rows
    assert outcome.trip is None
    assert 200 <= len(rows) < 260
    assert np.array_equal(rows["tick"], np.arange(len(rows)))
    assert np.abs(rows["error"][50:200, 0]).max() < 0.15
    assert abs(rows["speed"][199, 0]) > 2.0 and abs(rows["speed"][-1, 0]) < 0.6
    assert (rows["state"][:-1] == State.ARMED).all()
    assert (rows["state"][-1], rows["command"][-1, 0]) == (State.DISARMED, 0.0)


def test_a_hold_up_of_35_ms_skips_ticks_with_no_spike_of_speed():
    rows = gearmotor_loop(StallingClock(1.0, 0.035)).run(pid_job(SINE, 2.0)).rows
    smooth = gearmotor_loop().run(pid_job(SINE, 2.0)).rows
    assert sorted(np.diff(rows["tick"]))[-2:] == [1, 4]
    assert (rows["fault"] == Fault.NONE).all()
    assert np.abs(rows["speed"][80:130, 0]).max() < 1.1 * np.abs(smooth["speed"][80:130, 0]).max()
    assert np.allclose(rows["reference"][80:130, 0], np.sin(np.pi * rows["time_s"][80:130]))


def test_a_hold_up_past_the_watchdog_stops():
    outcome = gearmotor_loop(StallingClock(1.0, 0.2)).run(pid_job(SINE, 2.0))
    assert outcome.trip.fault == Fault.OVERRUN
    assert outcome.rows["command"][-1, 0] == 0.0


def test_a_command_computed_too_late_is_never_sent():
    loop = gearmotor_loop()

    class Slow(Pid):
        def step(self, state, signals):
            signals.command[0] = 0.3
            loop.clock.sleep(0.2 * (signals.time_s > 0.05))

    outcome = loop.run(pid_job(SINE, 2.0, Slow))
    assert outcome.trip.fault == Fault.OVERRUN
    assert outcome.rows["command"][-2:, 0].tolist() == [0.3, 0.0]


def test_an_exception_outside_the_law_cuts_the_motor():
    loop = gearmotor_loop()

    def fail(rows):
        raise OSError

    with pytest.raises(OSError):
        loop.run(pid_job(Path(table=np.ones((1, 1)), speed_mode=True), 5.5), fail)
    loop.clock.sleep(0.05)
    before = loop.position()
    assert before > 4.0
    assert loop.position() == pytest.approx(before, abs=0.003)


def test_a_path_within_the_limits_is_not_shaped():
    table = 1.0 - np.cos(np.arange(300)[:, None] * 0.03)
    rows = gearmotor_loop().run(pid_job(Path(table=table), 3.0)).rows
    assert np.array_equal(rows["reference"][:300, 0], table[:, 0])


@settings(max_examples=30)
@given(st.lists(st.tuples(st.floats(-5.5, 5.5), st.integers(1, 80)), min_size=1, max_size=6))
def test_jumps_are_shaped_to_the_limits_and_arrive(steps):
    limits = msgspec.structs.replace(LIMITS, speed=10.0, acceleration=60.0)
    table = np.concatenate([np.full(ticks, to) for to, ticks in steps])[:, None]
    outcome = gearmotor_loop().run(pid_job(Path(table=table), len(table) * 0.01 + 4.0, limits=limits))
    reference = np.concatenate([[0.0, 0.0], outcome.rows["reference"][:, 0]])
    assert outcome.trip is None
    assert np.abs(np.diff(reference)).max() <= 10.0 * 0.01
    assert np.abs(np.diff(reference, 2)).max() <= 60.0 * 0.01**2 * (1 + 1e-6)
    assert np.abs(reference).max() < 6.0
    assert reference[-1] == pytest.approx(steps[-1][0], abs=1e-9)


@pytest.mark.parametrize("to", [-3.0, 0.004, 3.0])
def test_a_shaped_step_does_not_overshoot(to):
    reference = (
        gearmotor_loop().run(pid_job(Path(table=np.array([[0.0], [0.0], [to]])), 2.0)).rows["reference"]
    )
    assert (np.diff(reference[:, 0]) * to >= -1e-12).all()


@pytest.mark.parametrize(
    "path",
    [Path(sines=(Sine(6.1, 0.2),)), Path(slope=-2.0), Path(table=np.full((1, 1), 2.0), speed_mode=True)],
)
def test_a_path_that_leaves_the_travel_is_refused_before_arming(path):
    loop = gearmotor_loop()
    with pytest.raises(InputError, match=r"inside the travel \[-6, 6\]"):
        loop.run(pid_job(path, 4.0))
    assert loop.position() == 0.0


def test_an_axis_outside_its_travel_does_not_arm():
    loop = gearmotor_loop()
    loop.set_position(6.5)
    with pytest.raises(RefusedError, match=r"stands at 6\.5"):
        loop.run(pid_job(SINE, 1.0))


def test_speed_mode_holds_a_speed_on_an_endless_axis():
    limits = msgspec.structs.replace(LIMITS, position="none")
    rows = (
        gearmotor_loop()
        .run(pid_job(Path(table=np.full((1, 1), -8.0), speed_mode=True), 10.0, limits=limits))
        .rows
    )
    assert rows["speed"][200:1000, 0].mean() == pytest.approx(-8.0, abs=0.01)
    fast = rows[np.abs(rows["reference_speed"][:, 0]) > 1]  # Over ten counts a tick, so nothing is smoothed.
    assert len(fast) > 900
    assert np.array_equal(fast["error"][:, 0], fast["reference_speed"][:, 0] - fast["speed"][:, 0])


def test_speed_mode_does_not_make_up_distance_lost_while_saturated():
    limits = msgspec.structs.replace(LIMITS, position="none", command=0.3)
    table = np.repeat([12.0, 2.0], 300)[:, None]
    outcome = gearmotor_loop().run(
        pid_job(Path(table=table, speed_mode=True), 6.0, limits=limits, model=None)
    )
    assert outcome.trip is None
    assert outcome.rows["limited"][100:290].mean() > 0.5
    assert outcome.rows["speed"][350:400, 0].mean() == pytest.approx(2.0, abs=0.3)


def test_a_normal_end_goes_to_the_declared_rest_position():
    limits = msgspec.structs.replace(LIMITS, rest_position=-2.0)
    outcome = gearmotor_loop().run(pid_job(SINE, 0.5, limits=limits))
    assert outcome.trip is None
    assert outcome.rows["position"][-1, 0] == pytest.approx(-2.0, abs=0.1)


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
    end = working_range(loop.core)[sign > 0]
    assert states[-1] == State.ARMED and 5.4 < abs(end) < 6.0
    assert loop.core["tracker"]["position"][0] == pytest.approx(end, abs=0.01)
