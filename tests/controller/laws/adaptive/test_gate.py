"""When what `adaptive` has learned begins to act."""

import math

import numpy as np
import pytest

from stiction.controller.laws.adaptive.law import Adaptive
from stiction.controller.laws.interface import Learning
from stiction.controller.runtime.reference.path import Path, Sine
from stiction.sim.motor_settings import Change
from tests.benchmarks.law.scenarios import manoeuvres
from tests.tracked import drawn, gearmotor, rms

SINE = Path(sines=(Sine(0.6, 0.4),))


def commands(bench, path, learning, law=None, duration_s=40.0):
    return bench.run(path, law, learning, duration_s).rows["command"][:, 0]


@pytest.mark.parametrize("seed", [35, 49])
def test_a_brief_move_leaves_the_commands_as_they_are(seed):
    bench, _ = manoeuvres(drawn(seed))["holds"]
    step = Path(table=np.array([[0.0], [0.02 * bench.rig.span]]))
    frozen = commands(bench, step, Learning.FROZEN, duration_s=5.0)
    assert np.ptp(frozen) > 0.1
    np.testing.assert_array_equal(commands(bench, step, Learning.ON, duration_s=5.0), frozen)


@pytest.mark.parametrize("name", ["holds", "creep", "saturating"])
@pytest.mark.parametrize("seed", [35, 49])
def test_moves_that_tell_little_do_not_spoil_the_tuning(seed, name):
    bench, path = manoeuvres(drawn(seed))[name]
    on, frozen = (bench.measure(path, learning=mode)[0] for mode in (Learning.ON, Learning.FROZEN))
    assert on < 1.1 * frozen + 0.5 < math.inf


def test_sustained_motion_lets_learning_act_within_two_seconds():
    on, frozen = (
        commands(gearmotor(), SINE, mode, duration_s=4.0) for mode in (Learning.ON, Learning.FROZEN)
    )
    assert 100 < np.flatnonzero(on != frozen)[0] < 200


@pytest.mark.parametrize("seed", range(12, 18))
def test_brief_moves_let_it_act_once_the_tuning_is_plainly_wrong(seed):
    bench, path = manoeuvres(drawn(seed))["steps"]
    worn = bench.changed(Change(at_s=0.0, friction=1.6)).limited(position="none")
    on, frozen = (
        worn.run(path, learning=mode).rows["error"][2500:] for mode in (Learning.ON, Learning.FROZEN)
    )
    assert 2.0 * rms(on) < rms(frozen)


def test_short_runs_add_up_across_restarts():
    bench, active = gearmotor(), []
    learned = Adaptive(bench.setup()).learned()
    for _ in range(8):
        law = Adaptive(bench.setup())
        law.restore(learned, same_origin=True)
        bench.run(SINE, law, duration_s=0.6)
        learned = law.learned()
        active.append(learned["proved"])
    assert active[0] is False and active[-1] is True


def test_a_stored_model_that_says_nothing_of_its_gate_acts_at_once():
    bench = gearmotor()
    law = Adaptive(bench.setup())
    law.restore({"weights": {"level": 0.3}, "spacing": 0.1, "rules": []}, same_origin=True)
    stored, tuned = (commands(bench, SINE, Learning.FROZEN, one, 0.5) for one in (law, None))
    assert stored.max() > tuned.max() + 0.01
