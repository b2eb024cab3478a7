"""`tune` names the cause when it cannot go on."""

import math

import numpy as np
import pytest

from stiction.controller.commission.fitting.tune import estimate
from stiction.controller.commission.tuner import tune
from stiction.errors import RefusedError
from stiction.hil.faults import Injection
from stiction.sim.motor_settings import (
    Load,
    SpeedLoop,
)
from tests.benchmarks.rigs.hardware import draw_hardware
from tests.benchmarks.tuning import Watched, wide_rig
from tests.controller.commission.changed_rig import built_in
from tests.controller.commission.tuning_rigs import arm, refused, tuned


def test_a_speed_limit_too_low_for_the_sensor_to_show_is_named():
    refused(wide_rig(1200139), "before it had gone far enough")


@pytest.mark.parametrize("kind", ["supply-drop", "jam"])
def test_a_motor_that_never_breaks_away_times_out(kind):
    assert refused(built_in(), "did not move.*supply", Injection(kind=kind)).clock.now_s() < 10


def test_an_unpowered_motor_is_named_even_if_the_pulses_reach_its_rating_first():
    rig = built_in(limits={"position": "none", "continuous_command": 0.1})
    refused(rig, r"did not move.*supply.*\n.*overheat", Injection(kind="supply-drop"))


def test_a_command_limit_below_breakaway_is_named():
    refused(built_in(limits={"command": 0.03}), "limits.command")


def test_a_supply_that_drops_in_mid_sweep_stops_it():
    refused(built_in(), "Stopped while sweeping.*supply", Injection(kind="supply-drop", at_s=20.0))


@pytest.mark.parametrize(("ramp_s", "message"), [(0.2, "ramps its output"), (3.0, "acceleration ramp")])
def test_a_drivers_own_ramp_is_found(ramp_s, message):
    refused(built_in(), message, Injection(kind="ramp", value=ramp_s))


@pytest.mark.parametrize(("kp", "ki"), [(0.02, 0.3), (0.1, 3.0)])
def test_a_drivers_own_speed_loop_is_found(kp, ki):
    refused(built_in(drive={"speed_loop": SpeedLoop(top_speed=25.0, kp=kp, ki=ki)}), "loop of its own")


@pytest.mark.parametrize("load", [Load(constant=0.21), Load(spring=0.08)], ids=["gravity", "spring"])
def test_an_axis_that_moves_at_zero_command_is_refused(load):
    rig = built_in(load=load)
    with Watched(rig) as runner, pytest.raises(RefusedError, match="brake = true"):
        tune(runner, rig.limits)
    assert np.abs(np.concatenate(runner.seen)["position"]).max() < 6


@pytest.mark.parametrize("seed", [83000, 83088])
def test_a_motor_that_creeps_into_a_cog_is_waited_for(seed):
    assert tuned(draw_hardware(seed))[0].tuning.gains.kp > 0


def test_an_axis_that_creeps_without_slowing_down_is_refused_within_seconds():
    assert refused(draw_hardware(83277), "moved by .* at zero command").clock.now_s() < 5


@pytest.mark.parametrize("travel", [(-4.2, 4.2), (-0.5, 2.2)], ids=["over the top", "swinging through"])
def test_an_arm_that_could_fall_out_of_its_travel_is_refused_despite_a_rest_position(travel):
    refused(arm(0.3, travel, rest_position=0.0), "would fall or swing past the end")


def test_an_arm_that_friction_holds_only_where_it_was_swept_is_refused():
    runner = refused(arm(0.18, (-1.5, 1.5), speed=1.0), "gravity or a spring pulls")
    assert 0.18 * math.sin(np.abs(np.concatenate(runner.seen)["position"]).max()) < 0.11


@pytest.mark.parametrize("seed", [45051, 45020], ids=["a soft belt", "a worm gear on a coasting bridge"])
def test_a_sound_rig_is_not_blamed_for_a_speed_loop_or_a_jam(seed):
    assert tuned(draw_hardware(seed))[0].tuning.gains.kp > 0


def test_a_fit_that_is_far_weaker_than_the_strokes_showed_is_not_stored(monkeypatch):
    def weakened(fit):
        def fitted(*moves):
            model = fit(*moves)
            return model.with_terms(inertia=10 * model.inertia)

        return fitted

    # The rigid fit also steers the sweeps, so it goes wrong only after them.
    def whole(estimator, *moves, whole=estimate.Estimator.whole):
        estimator.rigid = weakened(estimator.rigid)
        return whole(estimator, *moves)

    monkeypatch.setattr(estimate.Estimator, "whole", whole)
    monkeypatch.setattr(estimate, "_as_stored", weakened(estimate._as_stored))
    refused(built_in(), "No one model fits")
