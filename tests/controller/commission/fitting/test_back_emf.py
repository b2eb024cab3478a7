"""Back-EMF from the current readings, as devices give them."""

import numpy as np
import pytest
from msgspec.structs import replace

from stiction.controller.commission.fitting.tune.back_emf import with_back_emf
from stiction.controller.commission.trace import Trace
from stiction.controller.model.tuning import MotorModel
from stiction.controller.supervisor.twin import twin_plant
from stiction.sim.motor_settings import VoltageDrive
from stiction.sim.plants import make_plant
from tests.benchmarks.rigs.fleet import draw_rig
from tests.benchmarks.tuning import tune_fleet_rig

MOTOR = MotorModel(gain=300.0, viscous=12.0, lag_s=0.004, coulomb_forward=0.08, coulomb_backward=0.08)
NOISE = np.random.default_rng(1).normal(size=1200)


def swept(model):
    """The trace and the currents of the model's twin, under a sine with a dither."""
    plant, time_s = make_plant(twin_plant(model, 1000.0), 1000.0), 0.01 * np.arange(len(NOISE))
    command = 0.4 * np.sin(2 * time_s) + np.repeat(0.05 * NOISE[::5], 5)
    ports, seen = plant.state["ports"], []
    for one in command:
        seen.append((ports["count"][0] / 1000.0, ports["current_a"][0]))
        ports["command"][0] = one
        plant.advance(plant.state, 0.01)
    position, current_a = np.array(seen).T
    return Trace(time_s, command, position), current_a


READINGS = {
    "exact": lambda amps: amps,
    "unsigned, in other units": lambda amps: 7.0 * np.abs(amps),
    "in every other tick": lambda amps: np.repeat(amps[::2], 2),
    "noisy and coarse": lambda amps: np.round(amps + 0.01 * NOISE, 2),
}


@pytest.mark.parametrize("reading", READINGS)
@pytest.mark.parametrize("back_emf", [0.0, 9.0])
def test_it_is_told_from_viscous_friction(back_emf, reading):
    trace, current_a = swept(replace(MOTOR, back_emf=back_emf))
    found = with_back_emf(MOTOR, trace, READINGS[reading](current_a))
    assert found.back_emf == pytest.approx(back_emf, rel=0.05)


@pytest.mark.parametrize("current_a", [np.nan * NOISE, 0.0 * NOISE, 0.0 * NOISE + 0.3, NOISE])
def test_it_stays_unknown_without_true_readings(current_a):
    trace, _ = swept(replace(MOTOR, back_emf=9.0))
    assert with_back_emf(MOTOR, trace, current_a).back_emf is None


def test_tune_finds_it_on_an_h_bridge():
    rig = draw_rig(205)
    drive = rig.plant.drive
    assert isinstance(drive, VoltageDrive) and not rig.plant.coupling
    true = drive.torque_constant**2 / drive.resistance_ohm / rig.plant.inertia
    assert tune_fleet_rig(rig).model.back_emf == pytest.approx(true, rel=0.05)
