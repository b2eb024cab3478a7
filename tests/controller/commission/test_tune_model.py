"""`tune` finds the terms of the model, and errs on the safe side."""

import math
from dataclasses import replace

import numpy as np
import pytest
from msgspec.structs import replace as changed

from stiction.controller.commission.experiments.probe import listen, probe
from stiction.controller.commission.experiments.trials import Trials
from stiction.controller.commission.fitting.tune import estimate
from stiction.controller.commission.fitting.tune.bounds import held_to_moves
from stiction.controller.commission.tuner import tune
from stiction.controller.model.tuning import MotorModel
from stiction.controller.runtime.clock import VirtualClock
from stiction.controller.runtime.loop import Loop
from stiction.hil.shim import Shim
from stiction.sim.motor_settings import (
    Friction,
    Load,
    Wave,
)
from tests.benchmarks.rigs.fleet import draw_rig, true_model
from tests.benchmarks.rigs.hardware import draw_hardware
from tests.benchmarks.safety.rigs import draw_random
from tests.benchmarks.tuning import Watched, coasting_ratio, errors, push_ratio, true_peak, wide_rig
from tests.controller.commission.changed_rig import built_in
from tests.controller.commission.tuning_rigs import arm, free_running, slow_axis, tuned


def test_it_finds_the_gearmotor_wired_in_reverse():
    rig = built_in(drive={"reversed": True})
    findings, runner = tuned(rig)
    model, wrong = findings.tuning.model, errors(rig, findings.tuning)
    assert findings.rig_time_s < 60 and model.polarity == -1 and "current fell" in findings.watchdog
    assert (model.coulomb_forward, model.coulomb_backward) == pytest.approx((0.08, 0.068), rel=0.04)
    assert (model.breakaway_forward, model.breakaway_backward) == pytest.approx((0.128, 0.109), rel=0.08)
    assert (model.gain, model.viscous) == pytest.approx((500, 16.7), rel=0.02)
    assert abs(wrong["lag, ms"]) < 0.2 and abs(wrong["pre-sliding, %"]) < 25
    assert model.stribeck_speed == pytest.approx(0.5, rel=0.35)
    assert not (model.cogging or model.gravity or findings.notes)
    for term, true in {"gain": 500, "viscous": 16.7, "friction": 0.074, "breakaway": 0.1184}.items():
        assert 0.7 * true < findings.intervals[term][0] < true < findings.intervals[term][1] < 1.4 * true
    assert -6 < findings.working_range[0] < -5 and 5 < findings.working_range[1] < 6
    assert findings.margins.sensitivity_peak <= 2 and true_peak(rig, findings.tuning.gains) < 2.05
    assert abs(runner.plant.state["ports"]["position"][0]) * rig.counts_per_unit < 4
    # It starts gently: the first moves go a few counts, on small commands.
    first = np.concatenate(runner.seen[:8])
    assert np.abs(first["count"]).max() < 20 and np.abs(first["command"]).max() < 0.15


# Between them: a pendulum, a spring, an endless axis, and a brake with backlash.
@pytest.mark.parametrize("seed", [0, 2, 4, 18])
def test_it_needs_no_setting_on_a_random_rig(seed):
    rig = draw_rig(seed)
    findings, _ = tuned(rig)
    wrong = errors(rig, findings.tuning)
    assert (
        abs(wrong["gain, %"]) < 4 and abs(wrong["lag, ms"]) < 0.6 and abs(wrong["running friction, %"]) < 15
    )
    assert abs(findings.end_offset) < 0.02 * rig.span


@pytest.mark.parametrize(
    "rig",
    [slow_axis(12.0, 19.0, 2.0, (-25.0, 25.0)), slow_axis(4.0, 20.0, 0.0, "none")],
    ids=["noisy potentiometer", "twenty counts a turn"],
)
def test_noise_and_coarse_counts_do_not_pass_for_speed(rig):
    found, true = tuned(rig)[0].tuning.model, true_model(rig.plant)
    assert found.drag == pytest.approx(true.drag, rel=0.15)
    assert found.coulomb_forward == pytest.approx(0.15, rel=0.25)
    assert found.noise * rig.counts_per_unit == pytest.approx(rig.plant.encoder.noise_counts, abs=0.3)


def test_a_gain_that_noise_leaves_open_is_not_understated():
    rig = slow_axis(12.0, 19.0, 2.0, (-25.0, 25.0))
    rig = replace(rig, plant=changed(rig.plant, inertia=0.4 * rig.plant.inertia))
    assert true_model(rig.plant).gain < 1.3 * tuned(rig)[0].tuning.model.gain


def test_a_model_is_held_to_the_coasts_and_the_pushes_that_were_seen():
    rig = free_running(0.005)
    with Watched(rig) as runner:
        trials = Trials(runner, rig.limits)
        listen(trials)
        pulses = probe(trials)[1]
    true = true_model(rig.plant)
    assert held_to_moves(true, trials, pulses, []) == true
    sticky = true.with_terms(friction=0.01, drag=0.002)
    held = held_to_moves(sticky, trials, pulses, [])
    assert coasting_ratio(rig, held) < 1.5 < coasting_ratio(rig, sticky)
    assert (held.coulomb_forward, held.viscous) == (sticky.coulomb_forward, sticky.viscous)
    assert 300 < held_to_moves(changed(true, gain=150.0), trials, pulses, []).gain < 450


def test_a_long_soft_contact_is_not_taken_for_a_dead_zone_or_for_viscous_friction():
    rig = built_in(friction=Friction(law="dahl", coulomb=0.3, stiffness=10.0))
    model = tuned(rig)[0].tuning.model
    assert not model.dead_zone and model.presliding == pytest.approx(0.03, rel=0.1)
    assert (model.friction, model.viscous) == pytest.approx((0.2, 16.7), rel=0.03)


def test_a_very_slow_axis_gets_its_speed_right_though_only_some_of_its_moves_are_fitted():
    rig = wide_rig(1201741)
    assert tuned(rig)[0].tuning.model.drag == pytest.approx(true_model(rig.plant).drag, rel=0.1)


def test_a_sensor_with_no_counts_is_tuned():
    rig = built_in()
    plant, clock = replace(rig.make_plant(), counts=False), VirtualClock()
    with Loop(Shim(plant, 0.01, clock.now_s), clock, 0.01, 1.0) as runner:
        assert runner.resolution == 0
        assert tune(runner, rig.limits).tuning.model.gain == pytest.approx(500, rel=0.02)


def test_friction_that_still_falls_at_the_sweeps_top_speed_is_not_counted_on():
    rig = draw_rig(191)
    model, truth = tuned(rig)[0].tuning.model, true_model(rig.plant)
    assert (
        truth.stribeck_speed > 0.4 * rig.limits.speed
        and truth.breakaway_forward > 1.4 * truth.coulomb_forward
    )
    found, true = (one.coulomb_forward + one.drag * rig.limits.speed for one in (model, truth))
    assert found < 1.1 * true and 1.1 * truth.coulomb_forward < model.breakaway_forward


def test_cogging_is_found():
    model = tuned(built_in(cogging=(Wave(amplitude=0.06, period=0.5),)))[0].tuning.model
    assert (model.cogging, model.cogging_rate) == pytest.approx((0.04, math.tau / 0.5), rel=0.1)


def test_friction_that_grows_with_an_arms_weight_is_found():
    rig = arm(0.2, (-1.8, 1.8), rest_position=0.0)
    geared = Friction(coulomb=0.05, driving_loss=0.3, driven_loss=0.3)
    model = tuned(replace(rig, plant=changed(rig.plant, friction=geared)))[0].tuning.model
    assert (model.friction, model.friction_per_load) == pytest.approx((0.05 / 1.5, 0.3), rel=0.1)


def test_coasting_is_measured_on_a_bridge_that_opens_at_zero_command():
    # From 25 rad/s, on 34 rad/s^2 of friction and 0.7 /s of viscous drag. The back-EMF would stop it in 1.2.
    assert tuned(built_in(drive={"floats": True}))[0].coasting == pytest.approx(6.9, rel=0.25)


@pytest.mark.parametrize("turn", [math.tau, None], ids=["in radians", "in an unknown unit"])
def test_an_arm_that_swings_past_the_horizontal_gets_gravity_and_no_spring(turn):
    rig = arm(0.06, (-4.0, 4.0))
    with Watched(rig) as runner:
        model = tune(runner, rig.limits, turn=turn).tuning.model
    places = np.linspace(-4, 4, 17)
    assert not model.spring and not model.dead_zone
    assert [model.load_at(at) for at in places] == pytest.approx(0.04 * np.sin(places), abs=0.003)


def test_a_spring_is_not_taken_for_gravity():
    model = tuned(built_in(load=Load(spring=0.012)))[0].tuning.model
    assert not model.gravity and model.spring == pytest.approx(0.008, rel=0.05)


def test_friction_that_falls_across_the_whole_sweep_is_not_taken_for_a_high_level():
    rig = draw_random(71068)
    model = tuned(rig)[0].tuning.model
    assert model.friction - model.floating_friction < 1.3 * true_model(rig.plant).friction


def test_friction_that_might_fall_beyond_the_sweep_is_in_the_interval_and_not_counted_on():
    rig = wide_rig(1250002)
    findings, true = tuned(rig)[0], true_model(rig.plant).friction
    model, (low, high) = findings.tuning.model, findings.intervals["friction"]
    assert model.friction > 1.4 * true > 1.15 * (model.friction - model.floating_friction)
    assert low < true < high


def test_a_bridge_that_is_far_stronger_at_full_command_is_allowed_for():
    rig = draw_hardware(45012)
    assert push_ratio(rig, tuned(rig)[0].tuning.model) < 1.3


def test_a_weight_that_never_turns_is_a_steady_load():
    fitted = MotorModel.from_terms(inertia=0.1, friction=0.1, gravity=0.05, gravity_phase_rad=math.pi / 2)
    stored = estimate._as_stored(fitted, np.linspace(-1.0, 1.0, 200), 0.001)
    assert not stored.gravity and stored.load == pytest.approx(0.05)
