"""A second fleet, drawn by kind of hardware.

`python -m tests.benchmarks.rigs.hardware SEED` prints a rig file.

components.py names the data sheets. The ranges here are estimates.
"""

import math
import sys
from dataclasses import dataclass, fields, replace

import msgspec
import tomli_w

from stiction.controller.runtime.guard.limits import Limits
from stiction.controller.supervisor.twin import stated
from stiction.sim.motor_settings import (
    CurrentDrive,
    Encoder,
    Load,
    TightSpot,
    VoltageDrive,
)
from tests.benchmarks.rigs.components import (
    CIM,
    CORELESS,
    DEGREE,
    GRAVITY,
    L16,
    MICRO_HP,
    MICRO_LP,
    POLOLU_37D,
    RPM,
    XH430,
    draw_amplifier,
    draw_arm,
    draw_bridge,
    draw_gearmotor,
    draw_plant,
    draw_potentiometer,
    draw_self_locking,
    draw_waves,
    gear_losses,
    rated,
)
from tests.benchmarks.rigs.fleet import PERIOD_S, FleetRig, _Dice, true_model

# No constant of a law or of `tune` may be fitted on these kinds.
KEPT_OUT = ("harmonic drive", "belt stage", "worm gear")
MAX_BACK_EMF_V = 15.0  # On a path, so that an amplifier's supply would still have volts to spare.
MAX_RESISTANCE = 0.55  # The share of full command that friction, load and losses may take at their worst.


@dataclass(frozen=True)
class HardwareRig(FleetRig):
    kind: str

    fills_travel = False

    @property
    def group(self):
        return "kept out" if self.kind in KEPT_OUT else "fitting"

    def likeness(self):
        """This rig on our own simulator."""
        return HardwareRig(*(getattr(self, field.name) for field in fields(HardwareRig)))

    def rig_file(self):
        """What its owner would write, and the [sim] table that stands in for the metal."""
        rig = {"driver": "sim", "unit": self.unit, "counts_per_unit": self.counts_per_unit}
        return tomli_w.dumps({"rig": rig, "limits": stated(self.limits), "sim": stated(self.plant)})


# Each kind gives its plant, its unit, its counts a unit, and how far it can go each way (None if endless).


def hobby_gearmotor(dice):
    """The encoder is on the motor, or else a magnetic sensor or a slotted disc is on the output."""
    sensor = dice.pick(*["motor"] * 7, "magnetic", "magnetic", "disc")
    ratio = dice.pick(18.75, 30, 50) if sensor == "disc" else dice.pick(18.75, 30, 50, 70, 102.08, 131.25)
    eccentric = draw_waves(dice, (dice.even(0.1, 0.5) * DEGREE, math.tau))
    counts, encoder = {
        "motor": (64 * ratio, Encoder()),
        "magnetic": (4096, Encoder(on_load=True, noise_counts=dice.even(0.5, 2), error=eccentric)),
        "disc": (20, Encoder(on_load=True)),
    }[sensor]
    reach = None if sensor == "disc" or dice.chance(0.5) else dice.even(2, 10)
    return draw_gearmotor(dice, POLOLU_37D, ratio, encoder), "rad", counts / math.tau, reach


def micro_gearmotor(dice):
    ratio = dice.pick(29.86, 51.45, 75.81, 100.37, 150.58, 210.59, 297.92)
    plant = draw_gearmotor(dice, dice.pick(MICRO_LP, MICRO_HP), ratio, Encoder())
    return plant, "rad", 12 * ratio / math.tau, None if dice.chance(0.5) else dice.even(2, 10)


def bus_servo(dice):
    ratio = 353.5
    inertia, load = draw_arm(dice, dice.even(0.03, 0.2) * 3.4, 0.08, 0.25)
    mesh = draw_waves(dice, *((dice.even(0.03, 0.12), math.tau / cycles) for cycles in (1, 4.2)))
    plant = draw_plant(
        dice,
        XH430,
        ratio,
        draw_bridge(dice, XH430, ratio),
        inertia,
        ring_hz=dice.log(25, 60),
        backlash=dice.even(0.25, 0.5) * DEGREE,
        friction=gear_losses(dice.even(0.65, 0.8)) | {"waves": mesh},
        load=load,
        encoder=Encoder(on_load=True, noise_counts=dice.even(0, 0.3)),
    )
    return plant, "rad", 4096 / math.tau, dice.even(1.2, 2.2)


def harmonic_drive(dice):
    """The friction varies twice in each turn of the wave generator. A fine encoder is on the output."""
    motor, ratio = dice.pick(*CORELESS), dice.pick(50, 80, 100)
    drive = draw_amplifier(dice, motor, ratio, dice.even(3, 6))
    inertia, load = draw_arm(
        dice, dice.even(0.05, 0.25) * drive.full_current_a * drive.torque_constant, 0.15, 0.4
    )
    waves = draw_waves(dice, (dice.even(0.05, 0.2), math.pi / ratio), (dice.even(0.03, 0.1), math.tau))
    plant = draw_plant(
        dice,
        motor,
        ratio,
        drive,
        inertia,
        rubs=dice.even(3, 7),
        ring_hz=dice.log(40, 100),
        friction=gear_losses(dice.even(0.75, 0.95)) | {"waves": waves},
        load=load,
        encoder=Encoder(on_load=True),
    )
    return plant, "rad", 2 ** dice.pick(17, 19) / math.tau, dice.even(1.2, 2.2)


def coreless_direct_drive(dice):
    motor = dice.pick(*CORELESS)
    drive = (
        draw_amplifier(dice, motor, 1, dice.even(2, 6)) if dice.chance(0.6) else draw_bridge(dice, motor, 1)
    )
    waves = draw_waves(dice, (dice.even(0.03, 0.15), math.tau), (dice.even(0.03, 0.1), math.tau / 13))
    disc = dice.log(2e-4, 2e-3)
    plant = draw_plant(dice, motor, 1, drive, disc, friction={"waves": waves}, drag=dice.log(1e-7, 1e-5))
    return plant, "rad", dice.pick(2000, 4096, 20000) / math.tau, None


def iron_core_direct_drive(dice):
    period, size = (
        math.tau / dice.pick(6, 12, 24, 36, 84),
        dice.log(0.3, 2) * CIM.torque_constant * CIM.idle_a,
    )
    cogging = draw_waves(
        dice, (size, period), (dice.even(0.1, 0.4) * size, period / 2), (0.1 * size, math.tau)
    )
    plant = draw_plant(
        dice, CIM, 1, draw_amplifier(dice, CIM, 1, dice.even(25, 60)), dice.log(5e-4, 5e-3), cogging=cogging
    )
    reach = None if dice.chance(0.6) else dice.even(4, 12)
    return plant, "rad", dice.pick(4096, 16384, 40000) / math.tau, reach


def belt_stage(dice):
    """A 2 mm belt on a pulley of 20 to 40 teeth, with a linear scale or an encoder on the motor."""
    motor, pulley, reach = dice.pick(*CORELESS), 0.002 * dice.pick(20, 30, 40), dice.even(0.15, 0.4)
    ratio, scale = math.tau / pulley, dice.chance(0.3)
    spot = TightSpot(
        position=dice.even(-0.3, 0.3) * reach, width=dice.even(0.04, 0.1) * reach, extra=dice.even(0.3, 1)
    )
    waves = draw_waves(
        dice, (dice.even(0.05, 0.2), pulley), (dice.even(0.03, 0.1), 0.002), (0.05, 1.3 * reach)
    )
    plant = draw_plant(
        dice,
        motor,
        ratio,
        draw_amplifier(dice, motor, ratio, dice.even(3, 6)),
        dice.log(0.5, 3),
        rubs=dice.even(3, 7),
        ring_hz=dice.log(50, 130),
        friction={"waves": waves, "tight_spots": (spot,)},
        encoder=Encoder(on_load=scale),
    )
    return plant, "m", 2e5 if scale else dice.pick(2000, 4096) / pulley, reach


def screw_lift(dice):
    """A lead screw that locks itself under its weight, or a ball screw with a brake."""
    motor, ball = dice.pick(*CORELESS), dice.chance(0.25)
    lead, reach = dice.pick(0.005, 0.01) if ball else dice.pick(0.002, 0.004), dice.even(0.05, 0.2)
    ratio, losses = math.tau / lead, gear_losses(0.9) if ball else draw_self_locking(dice)
    drive = draw_amplifier(dice, motor, ratio, dice.even(3, 6))
    weight = (
        dice.even(0.08, 0.25) * drive.full_current_a * drive.torque_constant / (1 + losses["driving_loss"])
    )
    waves = draw_waves(dice, (dice.even(0.05, 0.2), lead), (dice.even(0.03, 0.1), dice.even(1, 3) * reach))
    plant = draw_plant(
        dice,
        motor,
        ratio,
        drive,
        weight / GRAVITY,
        rubs=dice.even(1.5, 4),
        friction=losses | {"waves": waves},
        load=Load(constant=weight),
        brake_delay_s=0.03 if ball else None,
    )
    return plant, "m", dice.pick(500, 2000) / lead, reach


def worm_gear(dice):
    """An arm that stays where it is left, with a potentiometer of 270 degrees or an encoder on the motor."""
    motor, ratio, potentiometer = POLOLU_37D, dice.pick(150, 260, 500), dice.chance(0.6)
    inertia, load = draw_arm(dice, dice.even(0.01, 0.06) * motor.stall_torque * ratio, 0.05, 0.2)
    plant = draw_plant(
        dice,
        motor,
        ratio,
        draw_bridge(dice, motor, ratio, cheap=True),
        inertia,
        rubs=dice.even(1, 2),
        ring_hz=dice.log(30, 80),
        backlash=dice.log(0.5, 3) * DEGREE,
        friction=draw_self_locking(dice)
        | {"waves": draw_waves(dice, (dice.even(0.05, 0.25), math.tau / 40))},
        load=load,
        encoder=draw_potentiometer(dice, 270 * DEGREE) if potentiometer else Encoder(),
    )
    return (
        plant,
        "rad",
        1024 / (270 * DEGREE) if potentiometer else 44 * ratio / math.tau,
        dice.even(1.2, 2.2),
    )


def linear_actuator(dice):
    (speed, force, backdrive), stroke = dice.pick(*L16), dice.pick(0.05, 0.1, 0.14)
    stall = 12 * 0.65 / speed  # The force, without any loss.
    motor = rated(12, 15000, 0.65 * backdrive / stall, 0.65, mechanical_s=0.015, winding_s=2e-4, k_per_w=30)
    ratio, weight = 15000 * RPM / speed, dice.even(0.02, 0.2) * force
    plant = draw_plant(
        dice,
        motor,
        ratio,
        draw_bridge(dice, motor, ratio, cheap=dice.chance(0.5)),
        weight / GRAVITY,
        ring_hz=dice.log(60, 120),
        backlash=0.00025,
        friction=gear_losses(force / (stall - backdrive))
        | {"waves": draw_waves(dice, (dice.even(0.05, 0.15), 0.002))},
        load=Load(constant=weight),
        encoder=draw_potentiometer(dice, stroke),
    )
    return plant, "m", dice.pick(1024, 4096) / stroke, 0.48 * stroke


def turntable(dice):
    """A heavy platter on good bearings, behind a belt: 1 to 20 rad/s² at full command."""
    motor, ratio = dice.pick(*CORELESS), dice.pick(4, 6, 10)
    drive = (
        draw_amplifier(dice, motor, ratio, dice.even(2, 6))
        if dice.chance(0.6)
        else draw_bridge(dice, motor, ratio)
    )
    amps = drive.full_current_a if isinstance(drive, CurrentDrive) else motor.volts / motor.ohms
    platter = amps * drive.torque_constant / dice.log(1, 20)
    waves = draw_waves(dice, (dice.even(0.05, 0.2), math.tau), (dice.even(0.03, 0.1), math.tau / ratio))
    plant = draw_plant(dice, motor, ratio, drive, platter, rubs=dice.log(0.7, 3), friction={"waves": waves})
    return plant, "rad", dice.pick(500, 2000) * ratio / math.tau, None if dice.chance(0.7) else math.pi


KINDS = {
    kind.__name__.replace("_", " "): kind
    for kind in (
        hobby_gearmotor,
        micro_gearmotor,
        bus_servo,
        harmonic_drive,
        coreless_direct_drive,
        iron_core_direct_drive,
        belt_stage,
        screw_lift,
        worm_gear,
        linear_actuator,
        turntable,
    )
}


def draw_hardware(seed):
    """The rig of this seed. Each run of eleven seeds holds every kind."""
    dice, kind = _Dice(seed, 4), list(KINDS)[seed % len(KINDS)]
    while resistance((drawn := KINDS[kind](dice))[0]) > MAX_RESISTANCE:
        pass
    return HardwareRig(seed, **put_to_use(dice, *drawn), kind=kind)


def roughened(rig):
    """`rig` with a tight spot, so that rules can be fitted without the belt stages, which are kept out."""
    dice = _Dice(rig.seed, 8)
    spot = TightSpot(
        position=dice.even(-0.3, 0.3) * rig.span,
        width=dice.even(0.04, 0.15) * rig.span,
        extra=dice.even(0.3, 1),
    )
    friction = msgspec.structs.replace(rig.plant.friction, tight_spots=(spot,))
    return replace(rig, plant=msgspec.structs.replace(rig.plant, friction=friction))


def resistance(plant):
    """The share of full command that it takes to move the axis, where that is hardest."""
    model, friction, drive, load = true_model(plant), plant.friction, plant.drive, plant.load
    torque = model.gain * (plant.inertia + (plant.coupling.inertia if plant.coupling else 0.0))
    carried = (abs(load.constant) + load.gravity) / torque
    level = max(model.breakaway_forward, model.breakaway_backward) + friction.driving_loss * carried
    for extras in (
        [wave.amplitude for wave in friction.waves],
        [spot.extra for spot in friction.tight_spots],
        [friction.cold_extra, friction.dwell.extra if friction.dwell else 0.0],
    ):
        level *= 1 + sum(extras)
    lost = (
        drive.drop_v / drive.supply_v + 0.15 * bool(drive.coasting_pwm_hz)
        if isinstance(drive, VoltageDrive)
        else 0
    )
    return level + carried + lost + sum(wave.amplitude for wave in plant.cogging) / torque


def put_to_use(dice, plant, unit, counts_per_unit, reach):
    """The fields of a `FleetRig`: the limits that an owner would write, and the paths' size and pace."""
    model, count = true_model(plant), 1 / counts_per_unit
    spare = dice.even(0.3, 0.45) * (1 - resistance(plant)) * model.gain
    span = dice.even(0.6, 1.2) * reach if reach else max(dice.log(2, 12), 100 * count)
    speed = min(dice.even(1.5, 3) * span, spare / model.viscous, math.sqrt(spare * span))
    if isinstance(plant.drive, CurrentDrive):
        speed = min(speed, MAX_BACK_EMF_V / plant.drive.torque_constant)
    # It leaves room to run on for a watchdog's time, and then to coast.
    slowing = 0.5 * min(model.coulomb_forward, model.coulomb_backward) * model.gain
    while (
        reach and 0.15 * speed + 1.5 * min(speed**2 / (2 * slowing), speed / model.viscous) > reach - span / 2
    ):
        speed *= 0.9
    span = min(span, 4 * speed)
    hangs = plant.load.gravity and plant.friction.driven_loss < 1
    limits = Limits(
        position=(-reach, reach) if reach else "none",
        speed=max(dice.even(2, 4) * speed, 4 * count / PERIOD_S),
        following_error=max(span / 2, 30 * count),
        brake=plant.brake_delay_s is not None,
        rest_position=0.0 if hangs else None,
    )
    paths = {"span": span, "path_speed": speed, "path_acceleration": min(15 * span, spare)}
    return {"plant": plant, "unit": unit, "counts_per_unit": counts_per_unit, "limits": limits, **paths}


if __name__ == "__main__":
    print(draw_hardware(int(sys.argv[1])).rig_file())
