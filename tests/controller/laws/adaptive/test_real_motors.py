"""The adaptive law on what real motors add: cogging, cycles, and samples that come early or late."""

import dataclasses
import json
import math

import numpy as np
import pytest
from msgspec.structs import replace

from stiction.controller.laws.adaptive.basis import TERMS, Wave
from stiction.controller.laws.adaptive.constants import Constants
from stiction.controller.laws.adaptive.law import Adaptive
from stiction.controller.laws.interface import Learning
from stiction.controller.model.feedback import design_feedback
from stiction.controller.model.tuning import Tuning
from stiction.controller.runtime.reference.path import Path
from stiction.controller.runtime.stamps import STAMPS, lateness_s
from stiction.records import allocate
from stiction.sim import motor_settings
from tests.benchmarks.law.sample_times import jittered_error, link_errors
from tests.benchmarks.law.scenarios import Bench, settle
from tests.benchmarks.law.tasks import draw_cycle, draw_tasks
from tests.benchmarks.law.yardsticks import attempt
from tests.benchmarks.rigs.fleet import true_model
from tests.benchmarks.rigs.hardware import KINDS, draw_hardware
from tests.tracked import WAVES, drawn, gearmotor, rms, typical


def cogging():
    bench = gearmotor()
    waves = [motor_settings.Wave(amplitude=size, period=math.tau / n) for size, n in ((0.1, 24), (0.04, 48))]
    return with_plant(bench, cogging=tuple(waves))


def well_tuned(seed, **found):
    """A rig of the fleet by kind, with its true model but for what is `found` otherwise."""
    rig = draw_hardware(seed)
    model = replace(true_model(rig.plant), **found)
    return Bench(rig, Tuning(model=model, gains=design_feedback(model, 0.01, 1 / rig.counts_per_unit)))


def error(bench, law, path=WAVES, learning=Learning.ON, duration_s=30.0):
    outcome = bench.run(path, law, learning, duration_s)
    assert outcome.trip is None
    return outcome.rows["error"][:, 0] / bench.count


def test_cogging_and_its_harmonic_are_found_cancelled_and_stored():
    bench = cogging()
    law, restored = Adaptive(bench.setup()), Adaptive(bench.setup())
    plain = error(bench, Adaptive(bench.setup(waves=False)))[2000:]
    assert 2.0 * rms(error(bench, law)[2000:]) < rms(plain)
    learned = json.loads(json.dumps(law.learned()))
    rates = [wave["rate"] + wave["weights"][Wave.STRETCH] / wave["reach"] for wave in learned["waves"]]
    assert all(pytest.approx(cycles, rel=0.02) in rates for cycles in (24, 48))
    restored.restore(learned, same_origin=True)
    assert 2.0 * rms(error(bench, restored, learning=Learning.FROZEN)) < rms(plain)
    restored.restore(learned, same_origin=False)
    assert not any(any(wave["weights"]) for wave in restored.learned()["waves"])


def with_plant(bench, **changes):
    return dataclasses.replace(
        bench, rig=dataclasses.replace(bench.rig, plant=replace(bench.rig.plant, **changes))
    )


def test_rules_learn_a_tight_spot():
    bench = drawn(4)
    spot = motor_settings.TightSpot(position=0.1 * bench.rig.span, width=0.1 * bench.rig.span, extra=0.7)
    tight = with_plant(bench, friction=replace(bench.rig.plant.friction, tight_spots=(spot,)))
    ruled, plain = (typical(tight, rules=on)[0] for on in (True, False))
    assert 1.5 * ruled < plain


def test_the_tuned_weight_of_an_arm_and_its_friction_are_fed_forward_before_any_learning():
    bench = gearmotor().limited(position="none")
    plant, model = bench.rig.plant, bench.tuning.model
    friction = replace(plant.friction, driving_loss=0.4, driven_loss=0.4)
    arm = with_plant(
        bench, load=motor_settings.Load(gravity=0.2 * model.gain * plant.inertia), friction=friction
    )
    weighed, found = replace(model, gravity=0.2, gravity_rate=1.0), []
    for known in (model, weighed, replace(weighed, friction_per_load=0.4)):
        law = Adaptive(replace(arm.setup(), model=known))
        found.append(rms(error(arm, law, learning=Learning.FROZEN, duration_s=10.0)))
    assert found[0] > 1.2 * found[1] > 1.5 * found[2]


@pytest.mark.parametrize("kind", ["micro gearmotor", "coreless direct drive", "iron core direct drive"])
def test_a_hold_ends_on_the_nearest_count(kind):
    bench = well_tuned(list(KINDS).index(kind))
    task = draw_tasks(bench.rig)["holds"]
    errors = attempt(bench, task)[1]["error"][:, 0] / bench.count
    ends = np.flatnonzero(task.scored[:-1] & ~task.scored[1:])
    assert len(ends) > 3 and np.abs(errors[ends]).max() <= 0.55


@pytest.mark.parametrize("seed", [63024, 63046])
def test_the_soft_contact_of_a_cogging_motor_is_placed_within_two_seconds(seed):
    bench = well_tuned(seed)
    assert attempt(bench, draw_tasks(bench.rig)["holds"])[0].error < 1.0


def test_a_heavy_turntable_does_not_drift_off_once_the_feedback_lets_go():
    bench = well_tuned(63040, presliding=0.0)
    assert attempt(bench, draw_tasks(bench.rig)["holds"])[0].error < 0.7


def test_a_bearing_that_creeps_and_bears_no_load_is_left_with_no_command():
    assert settle(well_tuned(63029))[1] == 0


def test_the_integral_does_not_hunt_on_a_noisy_sensor():
    bench = well_tuned(63039, noise=1.0 / draw_hardware(63039).counts_per_unit)
    assert attempt(bench, draw_tasks(bench.rig)["moves"])[0].error < 0.5


def test_the_friction_curve_stays_true_while_waves_and_levels_trade_places():
    bench = gearmotor()
    law, speeds = Adaptive(bench.setup()), np.array([-2.0, 2.0])
    bench.run(WAVES, law, duration_s=10.0)
    before, learned = law.friction_curve(speeds), law.learned()
    flat = {"rate": 1e-3, "centre": 0.0, "reach": 1.0, "weights": [0.0, 0.02, 0.0, 0.0, 0.0]}
    learned["weights"]["load"] -= 0.02
    curves = []
    for waves, load in (([flat], 0.0), ([], 0.02)):
        weights = learned["weights"] | {"load": learned["weights"]["load"] + load}
        law.restore(learned | {"weights": weights, "waves": waves}, same_origin=True)
        curves.append(law.friction_curve(speeds))
    np.testing.assert_allclose(curves[0], curves[1], atol=1e-4)
    np.testing.assert_allclose(curves[0], before, atol=0.02)


def test_the_one_wave_of_a_first_version_file_keeps_its_weights():
    bench = gearmotor()
    law, weights = Adaptive(bench.setup()), {"ripple_sine": 0.012, "cogging_cosine": -0.003}
    law.restore({"weights": weights, "spacing": 0.1, "rules": [], "busy": 0.7}, same_origin=True)
    net = law.state["inverse"]["net"]
    assert net["ekf"]["weight"][TERMS:][: len(Wave)].tolist() == [0.0, -0.003, 0.012, 0.0, 0.0]
    assert net["waves"][0].tolist()[:2] == (bench.tuning.model.ripple_rate, 0.0)
    assert law.learned()["version"] == 2


def test_a_cycle_is_learned_whatever_its_pauses_and_another_brings_no_burst():
    bench = drawn(4)
    first, second = draw_cycle(bench.rig), draw_cycle(bench.rig, 1)
    pauses = np.random.default_rng(0).integers(5, 30, 30)
    table = np.concatenate([*(np.r_[first, np.zeros(pause)] for pause in pauses), second])
    path, duration_s = Path(table=table[:, None]), 0.01 * len(table) + 0.1
    taught, plain = (
        error(bench, Adaptive(bench.setup(), constants), path, duration_s=duration_s)[: len(table)]
        for constants in (Constants(), Constants(cycle_gain=0.0))
    )
    last = slice(-len(second) - 5 * len(first), -len(second))
    assert 1.3 * rms(taught[last]) < rms(plain[last])
    unprepared = error(bench, None, Path(table=second[:, None]), duration_s=0.01 * len(second) + 0.1)
    assert rms(taught[-len(second) :]) < 1.1 * rms(unprepared) + 0.5


def test_the_ringing_of_a_belt_is_not_learned_as_a_wave():
    bench = well_tuned(120005)
    cycle = draw_cycle(bench.rig)
    path, duration_s = Path(table=cycle[:, None], repeats=True), 0.01 * 200 * len(cycle)
    waves, none = (
        rms(error(bench, Adaptive(bench.setup(waves=on)), path, duration_s=duration_s)[-20 * len(cycle) :])
        for on in (True, False)
    )
    assert waves < 1.5 * none + 0.5


def test_a_heavy_axis_does_not_learn_the_steps_of_its_encoder_from_a_cycle():
    bench = well_tuned(63029)
    cycle, chatter = draw_cycle(bench.rig), []
    for constants in (Constants(), Constants(cycle_gain=0.0)):
        law, path = Adaptive(bench.setup(), constants), Path(table=cycle[:, None], repeats=True)
        commands = bench.run(path, law, duration_s=0.3 * len(cycle)).rows["command"][-5 * len(cycle) :, 0]
        chatter.append(np.abs(np.diff(commands)).sum())
    assert chatter[0] < 1.25 * chatter[1]


def test_a_path_that_never_repeats_is_left_to_the_model():
    bench = gearmotor()
    laws = (Adaptive(bench.setup(), Constants(cycle_gain=gain)) for gain in (0.0, 0.2))
    np.testing.assert_array_equal(*(error(bench, law, duration_s=10.0) for law in laws))


def test_stamps_take_most_of_the_harm_out_of_jitter():
    steady, stamped, blind = (
        jittered_error(gearmotor(), *case) for case in ((0.0, False), (0.003, True), (0.003, False))
    )
    assert stamped - steady < 0.5 * (blind - steady)


def test_jitter_with_no_stamps_is_measured_and_not_taken_for_a_limit_cycle():
    assert jittered_error(gearmotor(), 0.003, False) < 2.7 * jittered_error(gearmotor(), 0.0, False)


@pytest.mark.parametrize(("protocol", "most"), [("modbus-tcp", 1.5), ("roboclaw", 2.5)])
def test_late_replies_cost_little_even_where_they_make_the_loop_skip_ticks(protocol, most):
    prompt, late = link_errors(gearmotor(), protocol, [0])
    assert late < most * prompt


def test_lateness_follows_a_drifting_clock_and_starts_over_when_it_jumps():
    stamps, truth = allocate(STAMPS), np.random.default_rng(0).uniform(-0.001, 0.001, 3000)
    times_s = 0.01 * np.arange(3000)
    stamps_s = 1.005 * times_s + truth + np.where(times_s < 15.0, 77.0, -15.0)
    stamps_s[700] = math.nan
    found = np.array([lateness_s(stamps, *pair, 0.01) for pair in zip(stamps_s, times_s, strict=True)])
    assert found[700] == found[1500] == 0.0 and np.abs(found).max() < 0.002
    assert rms((found - truth)[2000:]) < 1e-4
