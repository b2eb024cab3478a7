"""`tune` keeps an axis of which it knows nothing inside its limits."""

import math

import numpy as np
import pytest

from stiction.controller.commission.experiments.probe import Pulse, listen, probe
from stiction.controller.commission.experiments.trials import Trials
from stiction.controller.commission.tuner import tune
from stiction.errors import RefusedError
from stiction.hil.faults import Injection
from tests.benchmarks.rigs.fleet import draw_rig, true_model
from tests.benchmarks.rigs.hardware import draw_hardware
from tests.benchmarks.tuning import Watched, coasting_ratio, errors, wide_rig
from tests.controller.commission.changed_rig import built_in
from tests.controller.commission.tuning_rigs import free_running, overloaded, refused, tuned


# A soft contact springs back past where it began, and so does a load before its brake grips.
@pytest.mark.parametrize("seed", [62019, 70434])
def test_pushes_that_all_end_one_way_still_give_the_sign_well_inside_the_travel(seed):
    rig = draw_rig(seed)
    with Watched(rig) as runner:
        trials = Trials(runner, rig.limits)
        listen(trials)
        probe(trials)
    assert trials.polarity == true_model(rig.plant).polarity
    assert max(runner.used(rig.limits)) < 0.7


@pytest.mark.parametrize(("friction", "start"), [(0.0012, 0.0), (0.005, 0.0), (0.0012, 2.8)])
def test_an_axis_with_almost_no_friction_stays_inside_and_its_coast_is_not_understated(friction, start):
    rig = free_running(friction).started_at(start)
    model = tuned(rig)[0].tuning.model
    assert model.gain == pytest.approx(400, rel=0.05) and 0.6 < coasting_ratio(rig, model) < 1.2


def test_a_cut_at_any_moment_of_tuning_would_let_it_coast_to_rest_inside():
    rig = free_running(0.0012)
    position = np.concatenate(tuned(rig)[1].seen)["position"][:, 0]
    speed = (position[10:] - position[:-10]) / 0.1
    assert np.abs(position[10:] + speed * np.abs(speed) / (2 * 400 * 0.0012)).max() < 3


def test_a_coast_that_turns_out_far_longer_than_the_last_is_braked():
    rig = free_running(0.0012)
    with Watched(rig) as runner:
        trials = Trials(runner, rig.limits)
        trials.coasts[1] = [(2.0, 0.1)]  # In truth it would coast for 4 rad.
        pulse = Pulse(0.1, 6).send(trials, 1)
    assert pulse.trace.command.min() < 0 and runner.used(rig.limits)[0] < 0.8


def test_long_pulses_on_a_slow_axis_leave_the_motor_time_to_cool():
    rig = wide_rig(71)
    with Watched(rig) as runner:
        trials = Trials(runner, rig.limits)
        listen(trials)
        assert probe(trials)[1] and trials.used_s > rig.limits.heating_time_s


def test_braking_ends_when_the_axis_turns_back_however_late_the_speed_filter_is():
    rig = free_running(0.0012)
    with Watched(rig) as runner:
        trials = Trials(runner, rig.limits)
        trials.model = true_model(rig.plant)
        loop = {"cruise": 0.02, "acceleration": 0.005, "running": 0.02, "dead_zone": 0.01}
        stroke = trials.move(1, loop, smoothing_s=1.0, stop_s=0.15, stall_s=1.0, retreat=math.inf)
    assert stroke.trace.command.min() < 0 and runner.used(rig.limits)[0] < 0.9


@pytest.mark.parametrize("seed", [80213, 81015])
def test_a_load_that_drops_whenever_its_brake_opens_is_lifted_inside_the_travel(seed):
    rig = overloaded(seed)
    assert abs(errors(rig, tuned(rig)[0].tuning)["gain, %"]) < 10


@pytest.mark.parametrize("rig", [draw_hardware(101064), wide_rig(1430354)], ids=["as sold", "wide"])
def test_a_falling_load_is_left_to_its_brake_which_a_braking_pulse_would_open_again(rig):
    assert abs(errors(rig, tuned(rig)[0].tuning)["gain, %"]) < 15


def test_a_load_that_slips_at_each_creep_is_not_led_to_the_end():
    assert tuned(wide_rig(1400105))[0].tuning.model.load < 0


def test_one_that_drops_too_far_to_be_probed_is_refused_while_there_is_room():
    rig = overloaded(81015)
    refused(rig.started_at(0.8 * rig.limits.travel[0]), "short push.*travel is left")


def test_it_starts_near_an_end_keeps_to_the_current_and_rides_through_lost_replies():
    rig = built_in(limits={"position": (-0.3, 6.0), "current_a": 2.0})
    findings, _ = tuned(rig, Injection(kind="lost", chance=0.03))
    assert findings.tuning.model.gain == pytest.approx(500, rel=0.03)


@pytest.mark.parametrize("name", ["gearmotor", "emps"])
def test_an_encoder_that_is_unplugged_from_the_start_does_not_run_the_motor_out_of_its_travel(name):
    rig = built_in(name)
    with (
        Watched(rig, [Injection(kind="encoder-dead")]) as runner,
        pytest.raises(RefusedError, match="encoder"),
    ):
        true, position = [], runner.plant.state["ports"]["position"]
        tune(runner, rig.limits, lambda *_: true.append(abs(position[0])))
    assert 0 < max(true) < 0.5 * rig.limits.travel[1]


def test_an_axis_that_runs_free_once_it_is_loose_is_refused_inside_its_travel():
    refused(wide_rig(1000562), "coasts too far")


def test_a_start_at_the_very_end_is_refused_before_any_command():
    runner = refused(built_in(limits={"position": (0.0, 6.0)}), "toward the middle")
    assert not np.concatenate(runner.seen)["command"].any()


def test_a_load_that_runs_on_while_its_rotor_stands_in_the_gap_is_braked():
    rig = wide_rig(1410302)
    with Watched(rig) as runner:
        trials = Trials(runner, rig.limits)
        listen(trials)
        assert any(pulse.braked for pulse in probe(trials)[1])
    assert runner.used(rig.limits)[0] < 0.95


@pytest.mark.parametrize(
    ("loop", "level"),
    [({"cruise": 0.02, "acceleration": 0.005, "running": 0.1, "dead_zone": 0.1}, 0.0), (None, -0.2)],
    ids=["on a false dead zone", "the wrong way"],
)
def test_a_push_that_sends_the_axis_off_is_taken_back_inside_the_travel(loop, level):
    rig = free_running(0.0012)
    with Watched(rig) as runner:
        push = Trials(runner, rig.limits).move(1, loop, level=level, stop_s=0.05, smoothing_s=0.5)
    assert push.braked and runner.used(rig.limits)[0] < 0.9
