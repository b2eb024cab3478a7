"""The adaptive law: how well it tracks, how it rests, and what keeps it from harm."""

import json
import math

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stiction.controller.laws.adaptive.basis import Term
from stiction.controller.laws.adaptive.law import AUTHORITY, Adaptive
from stiction.controller.laws.adaptive.learning.model import RULES
from stiction.controller.laws.classic.feedforward import PidFeedForward
from stiction.controller.laws.classic.pid import Pid
from stiction.controller.laws.interface import Learning
from stiction.controller.learners.ekf import covariance
from stiction.controller.runtime.reference.file import Columns
from stiction.controller.runtime.reference.path import Path
from stiction.controller.supervisor.rigfile import load_rig
from stiction.controller.supervisor.session import Session
from stiction.errors import InputError
from stiction.hil.faults import Injection
from stiction.kernel import bind
from stiction.records import fill
from stiction.sim.motor_settings import Change
from tests.allocations import allocations_in
from tests.benchmarks.law.scenarios import settle, surprises
from tests.tracked import WAVES, drawn, first_signals, gearmotor, rms, through_loop

SPEEDS = np.array([-4.0, -1.5, 1.5, 4.0])
# One of each friction law, none with a soft coupling.
SEEDS = (24, 1, 2, 15, 4, 5)


def errors(bench, law=None, learning=Learning.ON, path=WAVES, duration_s=30.0):
    outcome = bench.run(path, law, learning, duration_s)
    assert outcome.trip is None
    return outcome.rows["error"][:, 0] / bench.count


def weights(law):
    return law.state["inverse"]["net"]["ekf"]["weight"]


@pytest.mark.parametrize("seed", SEEDS)
def test_it_tracks_far_closer_than_pid_ff_as_friction_rises(seed):
    bench = drawn(seed).rising().limited(position="none")
    fixed = through_loop(bench, PidFeedForward(bench.setup()), bench.path(), 40.0).rows["error"][1000:4000, 0]
    assert 3.0 * bench.measure(bench.path())[0] < rms(fixed) / bench.count


def test_the_rollout_gives_the_loops_commands():
    bench = drawn(4).rising()
    ours = bench.run(bench.path(), duration_s=25.0).rows
    loops = through_loop(bench, Adaptive(bench.setup()), bench.path(), 25.0).rows[: len(ours)]
    assert np.ptp(ours["command"]) > 0.3
    np.testing.assert_array_equal(ours["command"], loops["command"])


def test_emps_follows_its_real_reference(shared):
    with Session(load_rig("emps"), fast=True) as session:
        job = session.job("adaptive", shared / "logs/emps/DATA_EMPS.mat", columns=Columns("t", "qg"))
        assert session.run(job, log=False).check().summary.rms_error < 0.029e-3


def test_gains_alone_are_enough_to_learn_from():
    bench = gearmotor()
    setup = msgspec.structs.replace(bench.setup(), model=None)
    fixed = through_loop(bench, Pid(setup), WAVES, 30.0).rows["error"][2000:3000, 0] / bench.count
    assert 4.0 * rms(errors(bench, Adaptive(setup))[2000:]) < rms(fixed)


def test_it_does_no_harm_on_a_plant_that_is_no_mass():
    found = {}
    for law in ("pid", "adaptive"):
        with Session(load_rig("paper"), fast=True) as session:
            found[law] = session.run(session.job(law), log=False).check().summary.rms_error
    assert found["adaptive"] < 1.5 * found["pid"]


def test_frozen_learns_nothing_and_shadow_does_not_act():
    bench = gearmotor(friction=0.6)
    laws = {mode: Adaptive(bench.setup()) for mode in Learning}
    before = laws[Learning.ON].friction_curve(SPEEDS)
    found = {mode: errors(bench, law, mode) for mode, law in laws.items()}
    np.testing.assert_array_equal(found[Learning.SHADOW], found[Learning.FROZEN])
    np.testing.assert_array_equal(laws[Learning.FROZEN].friction_curve(SPEEDS), before)
    assert 4.0 * rms(found[Learning.ON][500:]) < rms(found[Learning.FROZEN][500:])
    truth = np.where(SPEEDS > 0, 0.08, -0.068) + 16.7 * SPEEDS / 500.0
    for mode in (Learning.ON, Learning.SHADOW):
        np.testing.assert_allclose(laws[mode].friction_curve(SPEEDS), truth, atol=0.012)


def test_what_is_learned_survives_and_is_not_misplaced():
    bench = gearmotor(friction=0.7)
    taught, same, moved = (Adaptive(bench.setup()) for _ in range(3))
    errors(bench, taught)
    learned = json.loads(json.dumps(taught.learned()))
    same.restore(learned, same_origin=True)
    moved.restore(learned, same_origin=False)
    assert same.learned() == learned and len(learned["rules"]) > 10 and moved.learned()["rules"] == []
    assert 3.0 * rms(errors(bench, same, Learning.FROZEN)) < rms(errors(bench, learning=Learning.FROZEN))
    for broken in (
        {"spacing": "wide"},
        {"weights": {"level": math.nan}},
        {"rules": learned["rules"] * 3},
        {"version": 3},
    ):
        with pytest.raises(ValueError):
            same.restore(learned | broken, same_origin=True)


def test_the_rtnn_comes_to_foretell_the_plant():
    bench = gearmotor()
    rows = bench.run(WAVES, duration_s=20.0).rows[1000:]
    assert 0.0 < rms(rows["prediction_error"]) < 0.1 * rms(rows["speed"][:, 0] * 0.01)


def test_speed_mode_holds_an_endless_axis_and_forgives_what_saturation_lost():
    bench = gearmotor().limited(position="none", command=0.5, continuous_command=1.0)
    bench = bench.changed(Change(at_s=5.0, load=0.3), Change(at_s=7.0, load=0.0))
    rows = bench.run(Path(table=np.array([[10.0]]), speed_mode=True), duration_s=20.0).rows
    speed = np.convolve(rows["speed"][:, 0], np.ones(10) / 10, "same")
    assert rows["limited"][550:690].all() and speed[700:].max() < 12.5
    assert np.abs(speed[800:-10] - 10.0).max() < 0.4


@pytest.mark.parametrize("seed", SEEDS)
def test_a_step_settles_and_nothing_hunts_or_hums(seed):
    worst_counts, command_changes = settle(drawn(seed))
    assert worst_counts <= 2.0 and command_changes == 0


@pytest.mark.parametrize("learning", [Learning.ON, Learning.FROZEN])
@pytest.mark.parametrize("friction", [1.2, 1.6])
def test_too_much_compensation_makes_no_limit_cycle(friction, learning):
    bench = gearmotor(friction)
    rows = bench.run(Path(table=np.array([[0.0], [1.0]])), learning=learning, duration_s=20.0).rows[1000:]
    assert np.ptp(rows["command"][:, 0]) == 0.0 and np.abs(rows["error"]).max() <= 2.0 * bench.count


@pytest.mark.parametrize("counts_a_tick", [0.1, -0.5, 2.0])
def test_creep_makes_no_sign_chatter(counts_a_tick):
    bench = gearmotor()
    rows = bench.run(Path(slope=counts_a_tick * bench.count / 0.01), duration_s=20.0).rows[100:]
    assert (rows["command"][:, 0] * counts_a_tick > 0.0).all()


def test_a_load_that_comes_during_a_hold_is_taken_up():
    bench = gearmotor().changed(Change(at_s=5.0, load=0.45))
    rows = bench.run(Path(table=np.array([[0.0], [1.0]])), duration_s=30.0).rows
    assert np.abs(rows["error"][500:600]).max() > 10.0 * bench.count
    assert (
        np.ptp(rows["command"][2000:, 0]) == 0.0 and np.abs(rows["error"][2000:]).max() <= 2.0 * bench.count
    )


@pytest.mark.parametrize("name", ["inertia doubled", "inertia cut by 30 %", "load step", "backlash"])
def test_it_recovers_from_what_tune_never_saw(name):
    fixed = through_loop(gearmotor(), PidFeedForward(gearmotor().setup()), WAVES, 30.0).rows["error"][:, 0]
    bench = surprises(gearmotor())[name]
    assert 2.0 * rms(errors(bench)[2000:]) < rms(fixed) / bench.count


def interrupted(kind, for_s):
    """A run that is hindered at 10 s, the law after it, and the law of one that ended just before."""
    bench = gearmotor().limited(following_error=1.0)
    before, law = Adaptive(bench.setup()), Adaptive(bench.setup())
    bench.run(WAVES, before, duration_s=9.5)
    return through_loop(bench, law, WAVES, 14.0, [Injection(kind=kind, at_s=10.0, for_s=for_s)]), law, before


@pytest.mark.parametrize("for_s", [0.1, 0.2])
def test_a_shaft_that_is_held_briefly_does_not_lunge_and_teaches_nothing(for_s):
    outcome, law, before = interrupted("jam", for_s)
    error = outcome.rows["error"][1000:, 0]
    held = error[round(100 * for_s)]
    assert outcome.trip is None and abs(held) > 0.03
    assert (-np.sign(held) * error).max() < 0.5 * abs(held)
    assert rms(error[150:390]) < 0.003
    np.testing.assert_allclose(law.friction_curve(SPEEDS), before.friction_curve(SPEEDS), atol=0.012)


def test_a_lost_supply_stops_the_run_and_teaches_nothing():
    outcome, law, before = interrupted("supply-drop", 2.0)
    assert outcome.trip and outcome.rows["command"][-1, 0] == 0.0
    np.testing.assert_allclose(law.friction_curve(SPEEDS), before.friction_curve(SPEEDS), atol=0.012)


def test_lost_samples_cost_little():
    bench = gearmotor()
    rows = through_loop(
        bench, Adaptive(bench.setup()), WAVES, 30.0, [Injection(kind="lost", at_s=0.0, chance=0.04)]
    ).rows
    assert np.count_nonzero(rows["fresh"] == 0) > 50
    assert rms(rows["error"][1000:3000, 0]) / bench.count < 2.0 * rms(errors(bench)[1000:])


def test_a_long_rest_changes_nothing():
    """Nothing moves in the state over a minute at rest, so nothing can over eight hours."""
    bench, states = gearmotor(), []
    table = np.r_[0.5 - 0.5 * np.cos(np.linspace(0.0, 6.0 * np.pi, 600))][:, None]
    for duration_s in (20.0, 80.0):
        law = Adaptive(bench.setup())
        bench.run(Path(table=table), law, duration_s=duration_s)
        nets = (law.state["inverse"]["net"], law.state["identifier"]["net"])
        states.append([np.r_[net["ekf"]["weight"], covariance(net["ekf"]).ravel()] for net in nets])
    np.testing.assert_equal(*states)
    again = errors(bench, path=Path(table=np.vstack([table, np.zeros((6000, 1)), table])), duration_s=72.0)
    assert np.abs(again[6600:]).max() <= np.abs(again[:600]).max()


@settings(max_examples=12)
@given(seed=st.sampled_from(SEEDS), size=st.floats(0.3, 1.0), sign=st.sampled_from([-1.0, 1.0]))
def test_a_wrong_model_has_bounded_authority_and_is_dropped(seed, size, sign):
    bench = drawn(seed).limited(
        following_error=math.inf, speed=1e9, position="none", unchecked=("stall", "runaway")
    )
    laws = [Adaptive(bench.setup()) for _ in range(2)]
    wrong = laws[0].learned() | {"weights": {"load": bench.tuning.model.load + sign * size}, "proved": True}
    for law in laws:
        law.restore(wrong, same_origin=True)
    signals = first_signals(bench.tuning.gains)
    laws[0].step(laws[0].state, signals)
    assert 0.25 < abs(signals["learned"][0] - bench.tuning.model.load) <= AUTHORITY + 1e-9
    found = errors(bench, laws[1], path=bench.path(), duration_s=20.0)
    assert rms(found[1000:]) < 1.0 + rms(
        errors(bench, learning=Learning.FROZEN, path=bench.path())[1000:2000]
    )


def test_a_model_that_foretells_worse_than_the_tuning_gives_way_to_it():
    bench = gearmotor()
    law = Adaptive(bench.setup())
    for net in law.state["rollback"]["kept"]:  # Wrong, and too sure of it to learn.
        net["ekf"]["weight"][Term.LEVEL] = 1.5
        fill(net["ekf"], diagonal=1e-20, prior=1e-20)
    law.state["inverse"]["net"]["rules"]["grow_above"] = math.inf
    found = errors(bench, law)
    assert law.state["rollback"]["fallbacks"] == 1 and abs(weights(law)[Term.LEVEL]) < 0.3
    assert rms(found) < 2.5


def test_a_tick_allocates_nothing_while_rules_grow_and_are_pruned():
    bench = gearmotor()
    law, signals = Adaptive(bench.setup()), first_signals(bench.tuning.gains)
    step, rules = bind(law.step, law.state, signals), law.state["inverse"]["net"]["rules"]
    ticks = np.arange(100_010)
    path = 5e-5 * ticks * np.sin(0.02 * ticks)
    reference, position, applied, command = (
        signals[name] for name in ("reference", "position", "applied", "command")
    )

    def work():
        for tick in range(100_000):
            reference[0], position[0], applied[0] = path[tick : tick + 10], path[tick + 3], command[0]
            step()
            if not tick:
                signals["starting"] = False
            elif tick % 100 == 0 and rules["count"] == RULES:
                spacings.append(rules["threshold"])

    spacings = []
    assert allocations_in(work) == 0
    assert spacings[-1] > 1.5 * spacings[0]  # Only pruning widens them.


def test_an_arm_is_refused():
    with pytest.raises(InputError, match="one axis"):
        Adaptive(msgspec.structs.replace(gearmotor().setup(), axes=3))


def test_an_axis_that_turns_for_ever_learns_its_ripple_whether_or_not_tune_found_it():
    bench = gearmotor().limited(position="none")
    blind = msgspec.structs.replace(bench.tuning.model, ripple_period=0.0)
    turning = Path(table=np.array([[12.0]]), speed_mode=True)
    wander = []
    for model, waves in ((bench.tuning.model, True), (blind, True), (blind, False)):
        law = Adaptive(msgspec.structs.replace(bench.setup(waves=waves), model=model))
        rows = bench.run(turning, law, duration_s=30.0).rows[2000:]
        wander.append(np.std(rows["reference"][:, 0] - rows["position"][:, 0]))
    assert 2.0 * max(wander[:2]) < wander[2]


@pytest.mark.parametrize("seed", [105, 118])
def test_a_soft_contact_rests_between_moves_without_springing_back(seed):
    bench = drawn(seed)
    rows = bench.run(bench.path()).rows[1000:]
    resting = rows["reference_speed"][:, 0] == 0.0
    assert resting.sum() > 200
    assert rms(rows["error"][resting]) < 0.15 * bench.tuning.model.presliding


def test_friction_that_falls_within_a_tick_is_met_with_pulses():
    bench = drawn(53)
    cured, plain = (
        bench.measure(bench.path(), Adaptive(bench.setup(stick_slip=on)))[0] for on in (True, False)
    )
    assert 2.5 * cured < plain
