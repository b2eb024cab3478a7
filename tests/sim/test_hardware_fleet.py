"""The fleet by kind of hardware, the outside plants, and the yardsticks that laws are held against there."""

import math
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from stiction.controller.laws.classic.feedforward import PidFeedForward
from stiction.controller.model.feedback import design_pid, margins
from stiction.controller.model.linear import feedback_fraction
from stiction.controller.model.tuning import Tuning
from stiction.controller.supervisor.rigfile import parse_rig
from tests.benchmarks.law.as_sold import Cycles, Result, Run, summary
from tests.benchmarks.law.bare import TRUTH, run_bare
from tests.benchmarks.law.baselines import unguarded, within_margins
from tests.benchmarks.law.scenarios import Bench
from tests.benchmarks.law.tasks import draw_cycle, draw_tasks
from tests.benchmarks.law.yardsticks import Assisted, Score, attempt, fit_gravity, learn_floor, true_errors
from tests.benchmarks.rigs.fleet import PERIOD_S, true_model
from tests.benchmarks.rigs.hardware import KEPT_OUT, KINDS, draw_hardware
from tests.benchmarks.rigs.outside import SOURCES, draw_outside


def hardware(kind):
    return draw_hardware(list(KINDS).index(kind))


def known(rig):
    """With a model from the rig's settings, in place of `tune`."""
    model = true_model(rig.plant)
    return unguarded(
        Bench(rig, Tuning(model=model, gains=design_pid(model, PERIOD_S, 1 / rig.counts_per_unit)))
    )


def test_each_rig_has_a_minimal_file_and_paths_that_keep_to_it():
    rigs = [draw_hardware(seed) for seed in range(4 * len(KINDS))]
    assert {rig.kind for rig in rigs if rig.group == "kept out"} == set(KEPT_OUT)
    for rig in rigs:
        file = parse_rig(Path("rig.toml"), rig.rig_file())
        assert file.sim.inertia == pytest.approx(rig.plant.inertia) and file.gains is None
        assert file.limits.ends == pytest.approx(rig.limits.ends)
        tasks = draw_tasks(rig)
        assert all(task.scored.any() for task in tasks.values())
        for positions in (np.tile(draw_cycle(rig), 2), *(task.path.table[:, 0] for task in tasks.values())):
            assert positions[0] == 0 and np.abs(positions).max() < rig.limits.ends[1]
            assert np.abs(np.diff(positions)).max() <= rig.path_speed * PERIOD_S < rig.limits.speed * PERIOD_S
            assert np.abs(np.diff(positions, 2)).max() <= rig.path_acceleration * PERIOD_S**2


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_strong_enough_for_its_paths(kind):
    bench = known(rig := hardware(kind))
    score, _ = attempt(bench, draw_tasks(rig, duration_s=20.0)["sines"], Assisted(bench.setup()))
    assert score.error < 0.05 * rig.span * rig.counts_per_unit


@pytest.mark.parametrize("source", SOURCES)
def test_an_outside_plant_lags_and_then_follows_a_path_under_the_real_loop(source):
    rig = draw_outside(list(SOURCES).index(source))
    plant = rig.make_plant()
    ports = plant.state["ports"]
    ports["command"][0] = 0.8
    plant.advance(plant.state, rig.plant.lag_s)
    assert ports["position"][0] == pytest.approx(0.0, abs=1e-9)
    plant.advance(plant.state, 0.05)
    assert ports["count"][0] == round(ports["position"][0] * rig.counts_per_unit) > 0

    bench, task = known(rig), draw_tasks(rig, duration_s=4.0, from_s=1.0)["moves"]
    score, rows = attempt(bench, task, PidFeedForward(bench.setup()))
    assert score.error < 0.02 * np.ptp(rows["target"][:, 0]) * rig.counts_per_unit


@pytest.mark.parametrize("rig", [hardware("linear actuator"), draw_outside(0)], ids=lambda rig: rig.kind)
def test_a_search_sees_the_errors_that_a_scored_run_has(rig):
    bench, task = known(rig), draw_tasks(rig, duration_s=4.0, from_s=1.0)["sines"]
    rows = attempt(bench, task, Assisted(bench.setup()))[1]
    truth = run_bare(bench, Assisted(bench.setup()), task.path.table[:, 0])[: len(rows), TRUTH]
    errors = (rows["target"][:, 0] - truth) / bench.count
    assert np.ptp(errors) > 1.0
    np.testing.assert_allclose(errors, true_errors(bench, rows), atol=1e-6)


def test_a_search_is_held_to_the_margins_of_tune():
    setup, verdicts = known(hardware("screw lift")).setup(), set()
    for scale in (0.02, 0.9, 1.02, 1.2, 30.0):
        gains = replace(setup.gains, kp=scale * setup.gains.kp, kd=scale * setup.gains.kd)
        found = margins(setup.model, gains, PERIOD_S)
        verdicts.add(allowed := within_margins(setup)(*feedback_fraction(gains, PERIOD_S)))
        assert allowed == (found.stable and found.sensitivity_peak <= 2.0)
    assert verdicts == {True, False}


def test_the_floor_learns_cogging_away():
    bench = known(rig := hardware("iron core direct drive"))
    task = draw_tasks(rig, duration_s=8.0, from_s=1.0)["sines"]
    fixed, _ = attempt(bench, task, Assisted(bench.setup()))
    assert learn_floor(bench, task, bench.setup(), (0.0, 0.0), 30) < 0.2 * fixed.error


def test_the_fixed_law_finds_the_weight_of_an_arm():
    bench = known(rig := hardware("harmonic drive"))
    weight = rig.plant.load.gravity / (rig.plant.drive.full_current_a * rig.plant.drive.torque_constant)
    found = fit_gravity(bench, bench.setup(), draw_tasks(rig)["sines"])
    assert found == pytest.approx((weight, 0.0), abs=0.15 * weight)


def test_the_summary_counts_a_fault_and_a_refusal_against_the_law():
    rig, fixed, fault = draw_hardware(0), Score(8.0, 1.0), Score(math.inf, math.inf, "stall")
    runs = [Run("sines", fixed, 1.0, Score(2.0, 1.5), fixed), Run("moves", fixed, 1.0, fault, fault)]
    results = [Result(rig, "", runs, Cycles(2.0, 2.5, 4.0, 1.0, 1.0)), Result(rig, "It does not move.")]
    lines = {line[:34].strip(): line[34:] for line in summary(results).splitlines()}
    assert lines["2 times less error"].startswith("4.00 over 1 runs")
    assert lines["1 no fault"].startswith("2 of 3")
    for name in ("1 tuned, and armed", "3 keeps up with frozen", "3 chatter within 1.5 times"):
        assert lines[name].startswith("1 of 2") and "MISSED" in lines[name]
    assert "met" in lines["4 1.25 floors, or a count"] and "MISSED" in lines["4 keeps that to the last"]
