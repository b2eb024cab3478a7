"""The adaptive law on mechanisms that are not one rigid body: soft contacts, soft couplings and backlash."""

import dataclasses
import math

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stiction.controller.laws.adaptive.constants import Constants
from stiction.controller.laws.adaptive.law import Adaptive
from stiction.controller.model.feedback import design_feedback, margins
from stiction.controller.model.linear import MAX_SCALED_SENSITIVITY, with_inertia
from stiction.controller.model.tuning import Tuning
from tests.benchmarks.law.scenarios import surprises
from tests.benchmarks.rigs.fleet import true_model
from tests.tracked import drawn, gearmotor, typical


def measured(bench, change=None):
    law = Adaptive(bench.setup())
    if change:
        change(law.state)
    return *bench.measure(bench.path(), law), law.state


def with_resonance(bench):
    """As `tune` would find it, and design for it."""
    plant, coupling = bench.rig.plant, bench.rig.plant.coupling
    reduced = 1.0 / (1.0 / plant.inertia + 1.0 / coupling.inertia)
    rate = math.sqrt(coupling.stiffness / reduced)
    model = msgspec.structs.replace(
        bench.tuning.model,
        resonance_hz=rate / math.tau,
        resonance_damping=coupling.damping / (2.0 * reduced * rate),
        resonance_share=coupling.inertia / plant.inertia,
    )
    gains = design_feedback(model, 0.01, bench.count)
    return dataclasses.replace(bench, tuning=Tuning(model=model, gains=gains))


def rigid_contact(state):
    state["slip"]["mass"]["soft"] = False


def rigid_coupling(state):
    state["slip"]["mass"]["far_share"] = 0.0


def no_reduction(state):
    state["constants"]["gain_rate"] = 0.0


@pytest.mark.parametrize("seed", [118, 785])
def test_pulses_that_allow_for_a_soft_contact_track_closer(seed):
    bench = drawn(seed).rising()
    assert 1.3 * measured(bench)[0] < measured(bench, rigid_contact)[0]


@pytest.mark.parametrize(("seed", "gain", "runs"), [(7, 1.3, 15), (256, 1.1, 75)])
def test_pulses_do_not_ring_a_soft_coupling(seed, gain, runs):
    bench = with_resonance(drawn(seed)).rising()
    error, chatter = typical(bench, runs=runs)
    rung_error, rung_chatter = typical(bench, rigid_coupling, runs)
    assert gain * error < rung_error and 1.3 * chatter < rung_chatter


@pytest.mark.parametrize("seed", [39, 502])
def test_a_limit_cycle_in_the_backlash_is_ended_and_leaves_a_true_model(seed):
    bench = drawn(seed)
    law = Adaptive(bench.setup())
    bench.measure(bench.path(), law)
    # Single runs differ by a factor of two, and so does one run on processors that round differently.
    (error, chatter), (cycling_error, cycling_chatter) = typical(bench, runs=75), typical(bench, no_reduction)
    assert error < min(2.0, cycling_error / 1.5) and 3.0 * chatter < cycling_chatter
    truth, speeds = true_model(bench.rig.plant), 0.5 * bench.rig.path_speed * np.array([-1.0, 1.0])
    running = truth.coulomb_forward + truth.coulomb_backward
    fall = truth.breakaway_forward + truth.breakaway_backward - running
    bell = math.exp(-((speeds[1] / truth.stribeck_speed) ** 2)) if truth.stribeck_speed else 0.0
    needed = running + fall * bell + truth.drag * np.ptp(speeds)
    assert np.ptp(law.friction_curve(speeds)) == pytest.approx(needed, rel=0.1)


def test_neither_a_quiet_rig_nor_a_new_arming_loses_by_reduced_gains():
    def reduced(state):
        state["gain"]["level"] = 0.5

    error, chatter, _ = measured(gearmotor())
    assert measured(gearmotor(), reduced)[:2] == (error, chatter)
    assert error < 1.1 * measured(gearmotor(), no_reduction)[0]


@settings(max_examples=12)
@given(seed=st.integers(0, 999), inertia=st.floats(0.7, 2.0))
def test_the_reduced_gains_keep_their_margin_as_the_inertia_changes(seed, inertia):
    model, gains = drawn(seed).tuning.model, drawn(seed).tuning.gains
    pace = Constants().least_pace
    reduced = msgspec.structs.replace(
        gains, kp=pace**2 * gains.kp, kd=pace * gains.kd, ki=pace**3 * gains.ki, reflex=()
    )
    found = margins(with_inertia(model, inertia), reduced, 0.01)
    assert found.stable and found.sensitivity_peak <= MAX_SCALED_SENSITIVITY


def test_a_rig_with_reduced_gains_stays_stable_with_twice_the_inertia():
    bench = surprises(drawn(98))["inertia doubled"]
    error, _, state = measured(bench)
    assert state["gain"]["level"] < 1.0 and error < 12.0
