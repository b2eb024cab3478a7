"""Simulated rigs for the tests of `tune`, and two ways to tune one on the virtual clock."""

from dataclasses import replace

import pytest
from msgspec.structs import replace as changed

from stiction.controller.commission.tuner import tune
from stiction.controller.runtime.guard.limits import Limits
from stiction.errors import RefusedError
from stiction.sim.motor_settings import (
    CurrentDrive,
    Encoder,
    Friction,
    Load,
    MotorSettings,
    VoltageDrive,
)
from tests.benchmarks.rigs.fleet import draw_rig
from tests.benchmarks.tuning import Watched
from tests.controller.commission.changed_rig import built_in


def tuned(rig, *faults, current=True):
    with Watched(rig, faults, current) as runner:
        findings = tune(runner, rig.limits, turn=rig.turn)
    assert max(runner.used(rig.limits)) <= 1
    return findings, runner


def refused(rig, message, *faults, current=True):
    with Watched(rig, faults, current) as runner, pytest.raises(RefusedError, match=message):
        tune(runner, rig.limits, turn=rig.turn)
    assert max(runner.used(rig.limits)) <= 1
    assert runner.plant.state["ports"]["command"][0] == 0
    return runner


def free_running(friction):
    """A disc on good bearings, with a speed limit that it could never coast from."""
    plant = MotorSettings(
        inertia=0.0002,
        lag_s=0.004,
        drive=CurrentDrive(full_current_a=2.0, torque_constant=0.04, command_bits=8),
        friction=Friction(coulomb=0.08 * friction),
    )
    limits = Limits(position=(-3.0, 3.0), speed=40.0, following_error=0.5)
    return replace(draw_rig(0), plant=plant, counts_per_unit=326.0, limits=limits)


def slow_axis(free_speed, counts_per_unit, noise_counts, travel):
    drive = VoltageDrive(supply_v=12.0, resistance_ohm=3.0, torque_constant=12.0 / free_speed, command_bits=8)
    torque = 4.0 * drive.torque_constant
    plant = MotorSettings(
        inertia=0.03 * torque / free_speed,
        lag_s=0.004,
        drive=drive,
        friction=Friction(coulomb=0.15 * torque),
        encoder=Encoder(noise_counts=noise_counts),
    )
    limits = Limits(position=travel, speed=1.25 * free_speed, following_error=3.0)
    return replace(draw_rig(0), plant=plant, counts_per_unit=counts_per_unit, limits=limits)


def overloaded(seed):
    rig = draw_rig(seed)
    assert rig.limits.brake
    return replace(rig, plant=changed(rig.plant, load=Load(constant=2 * rig.plant.load.constant)))


def arm(weight, travel, **limits):
    """The gearmotor's full torque is 1.5 N m."""
    return built_in(
        limits={"position": travel, **limits}, load=Load(gravity=weight), friction=Friction(coulomb=0.11)
    )
