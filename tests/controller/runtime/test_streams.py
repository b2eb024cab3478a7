"""How a stream of set-points is followed, on the virtual clock."""

import functools
import math

import numpy as np
import pytest

from stiction.controller.laws.adaptive import law
from stiction.controller.laws.classic.pid import Pid
from stiction.controller.runtime.plan import HEADROOM
from stiction.controller.runtime.reference.path import Path
from stiction.controller.runtime.rows import Change, State
from tests.benchmarks.rigs.fleet import PERIOD_S
from tests.streams import built_in, fleet_signal, following, planned, points, serve, sine, wild_points
from tests.tracked import drawn, rms

RUN_S, FROM_S = 9.0, 3.0
GEARMOTOR, EMPS = built_in("gearmotor", 2.0), built_in("emps", 0.16)
WITH_AND_WITHOUT_SPEED = pytest.mark.parametrize("speed", [True, False])


def followed(bench, signal, **sent):
    return following(serve(bench, points(signal, RUN_S + 1.0, **sent), RUN_S)[0], signal, FROM_S)


def reference(sent, duration_s, **more):
    rows, _ = serve(GEARMOTOR, sent, duration_s, **more)
    assert not rows["fault"].any()
    return rows["reference"][:, 0]


def from_tick(values, time_s):
    return values[round(time_s / PERIOD_S) :]


@functools.cache
def planned_chatter():
    return planned(GEARMOTOR, sine, RUN_S, FROM_S).chatter


@pytest.mark.parametrize(("speed", "most_late_s"), [(True, 0.02), (False, 0.04)])
@pytest.mark.parametrize(
    "sent",
    [{}, {"jitter_s": 0.003}, {"dropped": 0.1}, {"stamp_s": 0.001}, {"rate_hz": 73}, {"rate_hz": 1000}],
    ids=str,
)
def test_a_streamed_sine_is_followed_promptly_closely_and_quietly(speed, most_late_s, sent):
    found = followed(GEARMOTOR, sine, speed=speed, **sent)
    assert 0.0 < found.late_s <= most_late_s
    assert found.rms <= 0.003
    assert found.chatter <= 2.0 * planned_chatter()


@WITH_AND_WITHOUT_SPEED
@pytest.mark.parametrize("rate_hz", [5, 10, 20])
def test_a_slow_stream_is_followed_about_one_point_late(speed, rate_hz):
    found = followed(GEARMOTOR, sine, speed=speed, rate_hz=rate_hz, jitter_s=0.001)
    assert found.late_s <= 1.0 / rate_hz
    assert found.rms <= 0.005
    assert found.chatter <= 2.0 * planned_chatter()


@pytest.mark.parametrize(("speed", "most_late_s"), [(True, 0.02), (False, 0.04)])
@pytest.mark.parametrize("rig", ["emps", 0, 1, 2, 3, 4, 5])
def test_other_rigs_follow_their_own_paths_as_a_stream(rig, speed, most_late_s, monkeypatch):
    bench = EMPS if rig == "emps" else drawn(rig)
    signal = (lambda time_s: 0.04 * (1.0 - np.cos(3.0 * time_s))) if rig == "emps" else fleet_signal(bench)
    found, ahead = followed(bench, signal, speed=speed, jitter_s=0.002), planned(bench, signal, RUN_S, FROM_S)
    assert found.late_s - ahead.late_s <= most_late_s
    # With the speed, this is the sine's bound. These paths turn faster, which positions alone show later.
    assert found.rms <= ahead.rms + (0.0015 if speed else 0.003) * bench.rig.span
    # The law may halve its chatter by lowering its gain in only one of the runs, so these are at equal gain.
    monkeypatch.setattr(law, "Constants", functools.partial(law.Constants, gain_rate=0.0))
    found, ahead = followed(bench, signal, speed=speed, jitter_s=0.002), planned(bench, signal, RUN_S, FROM_S)
    assert found.chatter <= 2.0 * ahead.chatter


@pytest.mark.parametrize("seed", range(5000, 5006))
def test_a_stamp_that_is_a_little_off_is_not_taken_for_a_step(seed):
    assert followed(GEARMOTOR, sine, speed=False, stamp_s=0.001, seed=seed).peak <= 0.015


def test_the_time_that_a_point_takes_to_arrive_is_not_added_to_the_delay():
    rows, _ = serve(GEARMOTOR, points(sine, RUN_S + 1.0), RUN_S, transit_s=0.015)
    found = following(rows, sine, FROM_S)
    assert found.late_s <= 0.012 and found.rms <= 0.003


@WITH_AND_WITHOUT_SPEED
@pytest.mark.parametrize("rate_hz", [5, 50, 1000])
@pytest.mark.parametrize("size", [0.005, -0.3, 4.0])
def test_a_step_is_not_overshot_and_ends_exactly(speed, rate_hz, size):
    found = reference(points(lambda time_s: size * (time_s > 0.5), 2.0, rate_hz, speed), 2.0) / size
    assert np.diff(found).min() >= -1e-6 and found.max() <= 1.0 + 1e-6
    assert (from_tick(found, 1.6) == 1.0).all()


@pytest.mark.parametrize("size", [0.2, -1.0, 4.0])
@pytest.mark.parametrize("within_s", [0.03, 0.06, 0.1, 0.3])
def test_a_flick_of_a_noisy_joystick_is_hardly_overshot(size, within_s):
    def flick(time_s):
        noise = np.random.default_rng(0).normal(0.0, 0.002, len(time_s))
        return size * np.clip((time_s - 0.5) / within_s, 0.0, 1.0) + noise

    found = reference(points(flick, 2.0, speed=False), 2.0) / size
    assert found.max() <= 1.1 and found[-1] == pytest.approx(1.0, abs=0.02)


def test_a_source_that_is_slower_than_its_stream_does_not_shake_the_motor():
    def staircase(time_s):
        return sine(np.floor(time_s * 25.0) / 25.0)

    rows, _ = serve(GEARMOTOR, points(staircase, RUN_S + 1.0, 100, speed=False), RUN_S)
    found = following(rows, sine, FROM_S)
    assert found.late_s <= 0.15 and found.chatter <= 5.0 * planned_chatter()


@WITH_AND_WITHOUT_SPEED
@pytest.mark.parametrize("rate_hz", [5, 50, 1000])
def test_a_stream_that_breaks_off_comes_to_rest_at_its_last_position(speed, rate_hz):
    sent = points(lambda time_s: 2.0 * time_s, 1.5, rate_hz, speed)
    found = reference(sent, 2.6)
    assert found.max() - sent[-1, 1] <= 2.0 * 0.15
    assert (from_tick(found, sent[-1, 0] + 0.9) == sent[-1, 1]).all()


@pytest.mark.parametrize("speed_mode", [False, True])
def test_a_speed_alone_is_held_and_lapses(speed_mode):
    sent = [(at_s, math.nan, -3.0) for at_s in np.arange(0.1, 1.01, 0.1)]
    speeds = np.diff(reference(sent, 2.0, path=Path(speed_mode=speed_mode))) / PERIOD_S
    assert speeds[40:128] == pytest.approx(-3.0, rel=1e-3)
    assert speeds.min() >= -3.0 * 1.06 and not from_tick(speeds, 1.6).any()


@pytest.mark.parametrize("rig", ["gearmotor", "emps", "pid", 0, 1, 2, 3])
def test_a_wild_stream_keeps_to_the_limits_without_a_fault(rig):
    bench = drawn(rig) if isinstance(rig, int) else EMPS if rig == "emps" else GEARMOTOR
    limits, (lowest, highest) = bench.rig.limits, serve(bench, [], 0.0)[1]
    ends = (lowest, highest) if limits.travel else (-bench.rig.span, bench.rig.span)
    law = Pid(bench.setup()) if rig == "pid" else None
    rows, _ = serve(bench, wild_points(0, *ends, limits.speed, 12.0), 14.0, law)
    found, slack = rows["reference"][:, 0], 1e-9 * bench.rig.span
    assert not rows["fault"].any() and np.ptp(found) > 0.3 * bench.rig.span
    assert lowest - slack <= found.min() and found.max() <= highest + slack
    assert abs(np.diff(found)).max() / PERIOD_S <= HEADROOM * limits.speed * (1.0 + 1e-9)
    assert abs(np.diff(found, 2)).max() / PERIOD_S**2 <= 0.6 * HEADROOM * bench.tuning.model.gain


def test_an_untuned_rig_is_not_carried_to_the_end_of_its_travel():
    limits, law = GEARMOTOR.rig.limits, Pid(GEARMOTOR.setup())
    sent = points(lambda time_s: 5.9 + 4.0 * (time_s - 1.5), 1.5)
    found = reference(sent, 3.0, law=law, model=None, limits=limits)
    assert found.max() < 5.95 and found[-1] == sent[-1, 1]


def test_a_stop_ends_a_stream_and_arming_again_does_not_take_it_up():
    others = [(1.0, Change.STOP, ()), (2.0, Change.ARM, ())]
    rows, _ = serve(GEARMOTOR, points(lambda time_s: 2.0 * time_s, 1.99), 3.0, others=others)
    assert (from_tick(rows["state"], 1.6)[:35] == State.DISARMED).all() and rows["state"][-1] == State.ARMED
    assert rms(from_tick(rows["reference_speed"], 2.0)) == 0.0 and rows["position"][-1, 0] < 2.3
