"""The feedback that `tune` designs suits the real rig."""

from dataclasses import replace

import pytest
from msgspec.structs import replace as changed

from stiction.controller.commission.experiments.closed_loop import steady_feedback
from stiction.controller.commission.experiments.trials import Trials
from stiction.controller.model.feedback import design_feedback, margins
from stiction.sim.motor_settings import (
    Coupling,
    Encoder,
    Friction,
)
from tests.benchmarks.rigs.fleet import true_model
from tests.benchmarks.rigs.hardware import draw_hardware
from tests.benchmarks.safety.rigs import draw_random
from tests.benchmarks.tuning import Watched, true_peak
from tests.controller.commission.changed_rig import built_in
from tests.controller.commission.tuning_rigs import tuned


def test_a_heavy_load_behind_backlash_is_not_taken_for_the_rotor_alone():
    coupling = Coupling(inertia=0.0026, stiffness=20.0, damping=0.013, backlash=0.15, coulomb=0.02)
    rig = built_in(
        limits={"position": (-50.0, 50.0), "speed": 65.0},
        drive={"torque_constant": 0.128, "resistance_ohm": 1.024},
        inertia=0.0004,
        coupling=coupling,
        friction=Friction(coulomb=0.08),
    )
    rig = replace(rig, counts_per_unit=120.0)
    tuning = tuned(rig)[0].tuning
    assert (tuning.model.gain, tuning.model.backlash) == pytest.approx((500, 0.15), rel=0.25)
    rotor_alone = true_model(changed(rig.plant, coupling=None))
    assert margins(rotor_alone, tuning.gains, 0.01).stable


def test_the_feedback_allows_for_a_soft_coupling():
    rig = built_in(inertia=0.0015, coupling=Coupling(inertia=0.0015, stiffness=18.5, damping=0.012))
    tuning = tuned(rig)[0].tuning
    assert tuning.model.resonance_hz == pytest.approx(25, rel=0.05)
    assert true_peak(rig, tuning.gains) < 2.4


def test_a_sensor_behind_a_soft_belt_is_found_and_the_feedback_allows_for_it():
    belt = Coupling(inertia=0.0024, stiffness=12.0, damping=0.012)
    rig = built_in(inertia=0.0006, coupling=belt, encoder=Encoder(on_load=True))
    tuning = tuned(rig)[0].tuning
    assert tuning.model.sensor_on_load and tuning.model.resonance_hz == pytest.approx(25, rel=0.1)
    assert true_peak(rig, tuning.gains) < 2.6


def test_a_resonance_that_the_fit_cannot_see_does_not_leave_the_feedback_unstable():
    rig = draw_hardware(63025)
    findings = tuned(rig)[0]
    assert true_peak(rig, findings.tuning.gains) < 4 and "gentler" in findings.notes[-1]


@pytest.mark.parametrize("gap", [False, True])
def test_feedback_is_made_gentler_only_if_it_rattles_in_backlash_that_the_model_lacks(gap):
    rig = draw_random(61317)
    coupling = changed(rig.plant.coupling, backlash=gap * rig.plant.coupling.backlash)
    rig = replace(rig, plant=changed(rig.plant, coupling=coupling))
    model = true_model(rig.plant)
    designed = design_feedback(model, 0.01, 1 / rig.counts_per_unit)
    with Watched(rig) as runner:
        trials = Trials(runner, rig.limits)
        trials.use(model)
        gains = steady_feedback(trials, designed)
    assert gains.kd < 0.7 * designed.kd if gap else gains == designed
    assert max(runner.used(rig.limits)) <= 1


def test_a_belt_whose_give_passes_for_a_small_gap_keeps_firm_feedback():
    rig = draw_hardware(64004)
    tuning = tuned(rig)[0].tuning
    assert margins(tuning.model, tuning.gains, 0.01).crossover_hz > 2 and true_peak(rig, tuning.gains) < 4
