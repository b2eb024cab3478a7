"""Motors, drives, gears and sensors, from which hardware.py builds its rigs.

A figure whose source is not named is an estimate. Everything is referred to the output shaft or slide.
"""

import math
from dataclasses import dataclass

from stiction.sim.motor_settings import (
    Coupling,
    CurrentDrive,
    Dwell,
    Encoder,
    Friction,
    Load,
    MotorSettings,
    VoltageDrive,
    Wave,
)

RPM, DEGREE, GRAVITY = math.tau / 60, math.tau / 360, 9.81


@dataclass(frozen=True)
class Motor:
    volts: float
    ohms: float
    henries: float
    torque_constant: float
    inertia: float
    idle_a: float
    k_per_w: float
    slots: int = 0  # Cogging cycles a turn. A coreless motor has none.

    @property
    def stall_torque(self):
        return self.torque_constant * self.volts / self.ohms


def rated(volts, free_rpm, idle_a, stall_a, *, mechanical_s, winding_s, k_per_w, slots=0):
    """From the four figures that cheap motors are sold with. The others are estimates."""
    ohms = volts / stall_a
    constant = (volts - idle_a * ohms) / (free_rpm * RPM)
    inertia = mechanical_s * constant**2 / ohms
    return Motor(volts, ohms, winding_s * ohms, constant, inertia, idle_a, k_per_w, slots)


# Pololu's data sheets "37D Metal Gearmotors" and "Micro Metal Gearmotors" (LP 6V), and its item 5215.
# Their stall torques put the gears' efficiency near 0.7.
POLOLU_37D = rated(12, 10000, 0.2, 5.5, mechanical_s=0.03, winding_s=1e-3, k_per_w=10, slots=6)
MICRO_LP = rated(6, 130 * 100.37, 0.02, 0.36, mechanical_s=0.012, winding_s=1e-4, k_per_w=50, slots=6)
MICRO_HP = rated(12, 450 * 75.81, 0.08, 0.75, mechanical_s=0.01, winding_s=1e-4, k_per_w=50, slots=6)
# The ROBOTIS e-Manual's XH430-W350: also 353.5:1, 0.25 degrees of backlash and 4096 counts at the horn.
XH430 = rated(12, 30 * 353.5, 0.04, 1.3, mechanical_s=0.008, winding_s=1e-4, k_per_w=20)
# Data sheets of two 48 V coreless motors, and the figures of the CIM, as public motor models quote them.
CORELESS = (
    Motor(48, 1.13, 0.33e-3, 0.0603, 137e-7, 0.0686, 6.58),
    Motor(48, 2.45, 0.513e-3, 0.0538, 34.7e-7, 0.0786, 7.7),
)
CIM = Motor(12, 0.091, 59e-6, 0.0185, 7.5e-5, 2.7, 2.0)
# The Actuonix L16, in West Coast Products' manual: free speed, twice the force at peak power, and the force
# that drives it back. It stalls at 0.65 A, has 0.25 mm of backlash, and its potentiometer errs by under 2 %.
L16 = ((0.032, 100, 31), (0.020, 150, 46), (0.008, 350, 102))


def draw_waves(dice, *sizes_and_periods):
    return tuple(
        Wave(amplitude=size, period=period, phase_rad=dice.even(0, math.tau))
        for size, period in sizes_and_periods
    )


def gear_losses(efficiency):
    return {"driving_loss": 1 / efficiency - 1, "driven_loss": 1 - efficiency}


def draw_self_locking(dice):
    loss = dice.even(1.3, 2.5)
    return {"driving_loss": loss, "driven_loss": 0.9 * loss}


def draw_bridge(dice, motor, ratio, cheap=False):
    """Half of the cheap ones are an L298N, which coasts between pulses if its enable pin is pulsed."""
    l298 = cheap and motor.volts >= 12 and dice.chance(0.5)
    return VoltageDrive(
        supply_v=motor.volts,
        resistance_ohm=motor.ohms,
        inductance_h=motor.henries,
        torque_constant=motor.torque_constant * ratio,
        drop_v=dice.even(1.5, 2.5) if l298 else 0.0,
        coasting_pwm_hz=dice.pick(490.0, 980.0) if l298 and dice.chance(0.5) else None,
        supply_ohm=dice.log(0.05, 0.4) * motor.ohms,
        thermal_k_per_w=motor.k_per_w,
        thermal_time_s=dice.log(30, 300),
        command_bits=8 if cheap else 10,
        reversed=dice.chance(0.5),
    )


def draw_amplifier(dice, motor, ratio, amps):
    return CurrentDrive(
        full_current_a=amps,
        torque_constant=motor.torque_constant * ratio,
        time_constant_s=dice.log(2e-4, 1e-3),
        command_bits=12,
        reversed=dice.chance(0.5),
    )


def _coupling(dice, rotor, inertia, hertz, backlash, coulomb):
    reduced, rate = 1 / (1 / rotor + 1 / inertia), math.tau * hertz
    damping = 2 * (dice.even(0.1, 0.4) if backlash else dice.even(0.05, 0.15)) * reduced * rate
    return Coupling(
        inertia=inertia, stiffness=reduced * rate**2, damping=damping, backlash=backlash, coulomb=coulomb
    )


def draw_plant(dice, motor, ratio, drive, payload, *, rubs=1.0, ring_hz=0, backlash=0.0, friction=(), **more):
    """`ratio` is motor radians a unit. The friction is `rubs` times the motor's own.

    With `ring_hz`, the inertia `payload` sits behind a coupling.
    """
    rotor, idle = motor.inertia * ratio**2, motor.torque_constant * motor.idle_a * ratio
    level, law = rubs * idle * dice.even(0.7, 1.3), dice.pick("stribeck", "lugre", "maxwell-slip")
    presliding, elastic = dice.log(0.002, 0.05) / ratio, law != "stribeck"
    levels, peak = (level, level * dice.even(0.85, 1.15)), dice.even(1.1, 1.6)
    dwell = Dwell(extra=dice.even(0.05, 0.3), time_s=dice.log(0.3, 10), slip=5 * presliding)
    contact = {
        "law": law,
        "coulomb": levels,
        "breakaway": (peak * levels[0], peak * levels[1]),
        "stribeck_speed": (dice.log(0.1, 1.5) if ratio <= 10 else dice.log(2, 15)) / ratio,
        "stiffness": level / presliding if elastic else None,
        "creep_s": dice.log(0.3, 10) if elastic and dice.chance(0.3) else None,
        "dwell": dwell if dice.chance(0.5) else None,
        "cold_extra": dice.even(0, 0.2),
        "warm_up_s": dice.log(20, 200),
    }
    if motor.slots:
        more.setdefault(
            "cogging", draw_waves(dice, (dice.log(0.1, 0.5) * idle, math.tau / motor.slots / ratio))
        )
    lag_s = dice.even(0.002, 0.008)
    return MotorSettings(
        inertia=rotor if ring_hz else rotor + payload,
        viscous=dice.even(0.2, 0.6) * level * ratio * motor.torque_constant / motor.volts,
        drive=drive,
        lag_s=lag_s,
        jitter_s=dice.even(0.05, 0.25) * lag_s,
        friction=Friction(**contact, **dict(friction)),
        coupling=_coupling(dice, rotor, payload, ring_hz, backlash, 0.1 * level) if ring_hz else None,
        **more,
    )


def draw_gearmotor(dice, motor, ratio, encoder):
    mesh = draw_waves(dice, *((dice.even(0.03, 0.15), math.tau / cycles) for cycles in (1, 3.1, ratio)))
    return draw_plant(
        dice,
        motor,
        ratio,
        draw_bridge(dice, motor, ratio, cheap=True),
        dice.log(0.1, 1.5) * motor.inertia * ratio**2,
        ring_hz=dice.log(60, 150),
        backlash=dice.log(0.5, 3) * DEGREE,
        friction=gear_losses(dice.even(0.62, 0.8)) | {"waves": mesh},
        encoder=encoder,
    )


def draw_arm(dice, torque, shortest, longest):
    """The inertia and the load of a mass on an arm that hangs at zero."""
    return torque / GRAVITY * dice.even(shortest, longest), Load(gravity=torque)


def draw_potentiometer(dice, stroke):
    error = draw_waves(dice, (dice.even(0.0005, 0.003) * stroke, dice.even(0.7, 2) * stroke))
    return Encoder(on_load=True, noise_counts=dice.even(0.5, 2), error=error)
