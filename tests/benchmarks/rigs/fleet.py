"""Random rigs and paths, on which tuning and tracking are measured.

Develop on `DEVELOPMENT_SEEDS`, and report on seeds from `FIRST_REPORT_SEED`. Every range is drawn for a
shaft in radians; a linear axis is such a shaft on a screw or belt. `draw_wide_rig` reaches further than
`draw_rig`, to rigs that are hard to keep inside their travel.
"""

import math
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from stiction.controller.model.tuning import MotorModel
from stiction.controller.runtime.guard.limits import Limits
from stiction.controller.runtime.reference.path import Path
from stiction.sim.motor_settings import (
    Coupling,
    CurrentDrive,
    Encoder,
    Friction,
    Load,
    MotorSettings,
    VoltageDrive,
    both_ways,
)
from stiction.sim.plants import make_plant

PERIOD_S = 0.01
DEVELOPMENT_SEEDS = range(1000)
FIRST_REPORT_SEED = 10000
LAWS = ("coulomb", "stribeck", "karnopp", "dahl", "lugre", "maxwell-slip")
FRICTION_RISE = 1.4


@dataclass(frozen=True)
class FleetRig:
    seed: int
    plant: MotorSettings
    unit: str
    counts_per_unit: float
    limits: Limits
    # Its paths cover `span` about zero, no faster than this:
    span: float
    path_speed: float
    path_acceleration: float

    fills_travel = True  # Its paths were drawn with no thought for the guard's margins.

    @property
    def sensor_error_at_zero(self):
        return sum(wave.amplitude * math.sin(wave.phase_rad) for wave in self.plant.encoder.error)

    @property
    def turn(self):
        return math.tau if self.unit == "rad" else None

    def make_plant(self):
        return make_plant(self.plant, self.counts_per_unit, self.seed)

    def changed(self, *changes):
        """The same rig, with scheduled `Change`s."""
        return replace(self, plant=msgspec.structs.replace(self.plant, changes=changes))

    def started_at(self, position):
        """The same rig, standing elsewhere. Tell its runner so with `set_position`."""
        return replace(self, plant=msgspec.structs.replace(self.plant, start_position=position))


class _Dice:
    def __init__(self, *seed):
        self.random = np.random.default_rng(seed)

    def even(self, low, high):
        return float(self.random.uniform(low, high))

    def log(self, low, high):
        return math.exp(self.even(math.log(low), math.log(high)))

    def chance(self, share):
        return self.even(0, 1) < share

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]


def draw_wide_rig(seed):
    """Friction from 0.1 %, 1 rad/s² and up, 20 counts a turn, 2 counts of noise, heavy loads behind gaps."""
    return draw_rig(seed, wide=True)


def draw_start(rig):
    """A place where the rig can stand: the middle, anywhere, or 2 to 10 % of the travel from an end."""
    dice, load = _Dice(rig.seed, 3), rig.plant.load
    share = dice.pick(0.0, dice.even(0.0, 0.8), 1 - 2 * dice.log(0.02, 0.1))
    position = dice.pick(1, -1) * share * (rig.limits.travel or (0.0, 0.0))[1]
    holds = 0.9 * min(both_ways(rig.plant.friction.coulomb)) * (1 - rig.plant.friction.ripple)
    while abs(load.spring * position + load.gravity * math.sin(position)) > holds:
        position *= 0.9
    return position


def draw_rig(seed, wide=False):
    """The rig of this seed. Each run of six seeds holds every friction law."""
    dice = _Dice(seed, 2 if wide else 0)
    law = LAWS[seed % len(LAWS)]
    linear = dice.chance(0.25)
    radian = dice.log(0.005, 0.1) / math.tau if linear else 1.0  # In the rig's unit.
    counts = dice.log(20, 1000) if wide and dice.chance(0.2) else dice.log(1000, 50000)
    counts_per_unit = round(counts) / math.tau / radian
    gain = dice.log(1 if wide else 30, 3000) * radian  # Acceleration at full command.
    inertia = dice.log(1e-4, 1e-2) / radian**2
    torque = gain * inertia

    # In shares of full command. The extras are drawn again until the motor can beat them all at once.
    least = 0.001 if wide else 0.03
    coulomb = dice.log(least, 0.30) if wide else dice.even(least, 0.30)
    levels = dice.pick(1, -1)
    levels = (coulomb, float(np.clip(coulomb * dice.even(0.8, 1.2), least, 0.30)))[::levels]
    load_kind = dice.pick(None, None, "constant", "spring", "constant" if linear else "gravity")
    resistance = math.inf
    while resistance > 0.85:
        peak = 1.0 if law in ("coulomb", "dahl") else dice.even(1.1, 1.8)
        ripple = dice.even(0.0, 0.2) if dice.chance(0.6) else 0.0
        cold_extra = dice.even(0.0, 0.2) if dice.chance(0.3) else 0.0
        dead_zone = dice.even(0.01, 0.1) if dice.chance(0.4) else 0.0
        load = min(dice.even(0.2, 1.5) * coulomb, 0.2) if load_kind else 0.0
        resistance = FRICTION_RISE * max(levels) * peak * (1 + ripple) * (1 + cold_extra) + dead_zone + load

    drive, viscous, damping_rate = _draw_drive(dice, gain / radian, inertia, torque, radian, dead_zone, wide)
    coupling = _draw_coupling(dice, inertia, coulomb * torque, radian, wide)
    rotor_inertia = inertia - coupling.inertia if coupling else inertia
    driven_friction = coupling.coulomb if coupling else 0.0
    rotor_levels = tuple(level * torque - driven_friction for level in levels)
    stiffness = coulomb * torque / (dice.log(0.0003, 0.01) * radian)
    damping = 2 * dice.even(0.3, 1.0) * math.sqrt(stiffness * rotor_inertia)
    friction = Friction(
        law=law,
        coulomb=rotor_levels,
        breakaway=tuple(peak * level for level in rotor_levels) if peak > 1 else None,
        stribeck_speed=dice.log(0.05, 1.5) * radian if peak > 1 else None,
        stiffness=stiffness if law in ("dahl", "lugre", "maxwell-slip") else None,
        damping=damping if law in ("lugre", "maxwell-slip") else None,
        ripple=ripple,
        ripple_rate=dice.pick(1, 2, 3, 4) / radian,
        ripple_phase_rad=dice.even(0, math.tau),
        cold_extra=cold_extra,
        warm_up_s=dice.log(20, 200),
    )

    # A motor that is quicker is used for longer moves. Paths use up to half of the command that is left.
    span = max(dice.log(0.5, 4.0) * gain / 500, dice.even(500, 1000) / counts_per_unit)
    spare = 0.5 * (1 - resistance) * gain
    path_speed = min(dice.even(1.5, 3.5) * span, spare / damping_rate)
    path_acceleration = min(15 * span, spare)
    # The travel leaves room to coast to rest from anywhere on a path.
    slowing = max(min(levels) * (1 - ripple) - load, 0.2 * min(levels)) * gain

    def coasting(speed):
        return min(speed**2 / (2 * slowing), speed / damping_rate) + 0.05 * speed

    top_speed = path_speed = min(path_speed, math.sqrt(spare * span)) if wide else path_speed
    reach = dice.even(1.2, 2.5) * (span / 2 + 1.5 * (0.1 * span if wide else coasting(path_speed)))
    if wide:
        # Here the machine sets the travel and the motor the speed limit, and the paths slow down to suit.
        while 2 * coasting(path_speed) > reach - 0.6 * span:
            path_speed *= 0.9
        if load_kind == "gravity" and reach > 2.5:  # Past the top, it would fall away from its rest position.
            load = min(load, 0.6 * min(levels) * (1 - ripple))
    endless = not linear and load_kind is None and dice.chance(0.4)
    overhauls = load > 0.7 * min(levels) * (1 - ripple)
    brake = overhauls and load_kind == "constant"
    # No travel limit holds an arm that can fall over the top, so it is left to turn freely.
    endless = endless or (load_kind == "gravity" and load > 0.9 * min(levels) and reach > math.pi)
    loads = {
        "constant": Load(constant=dice.pick(1, -1) * load * torque),
        "spring": Load(spring=load * torque / reach),
        "gravity": Load(gravity=load * torque),
    }
    lag_s = dice.even(0.001, 0.012)
    plant = MotorSettings(
        inertia=rotor_inertia,
        viscous=viscous,
        drive=drive,
        lag_s=lag_s,
        jitter_s=dice.even(0.05, 0.25) * lag_s,
        friction=friction,
        load=loads.get(load_kind, Load()),
        coupling=coupling,
        encoder=Encoder(
            noise_counts=dice.even(0.1, 2.0 if wide else 0.5) if dice.chance(0.4 if wide else 0.25) else 0.0
        ),
        brake_delay_s=0.03 if brake else None,
    )
    limits = Limits(
        position="none" if endless else (-reach, reach),
        speed=max(dice.even(2.0, 4.0) * top_speed, 0.04 * gain),
        following_error=max(span / 2, resistance * gain / 200),
        brake=brake,
        rest_position=0.0 if overhauls and not brake else None,
    )
    if wide:  # A slow axis cannot cover its whole span in the time of one path.
        span = min(span, 3 * path_speed, 4 * path_acceleration)
    unit = "m" if linear else "rad"
    return FleetRig(seed, plant, unit, counts_per_unit, limits, span, path_speed, path_acceleration)


def _draw_drive(dice, gain_rad, inertia, torque, radian, dead_zone, wide):
    """The drive, the viscous friction, and all the damping per unit of inertia."""
    shared = {
        "dead_zone": dead_zone,
        "command_bits": (dice.pick(8, 10) if wide else 10) if dice.chance(0.75) else None,
        "reversed": dice.chance(0.5),
    }
    viscous_rate = dice.log(0.005 if wide else 0.2, 3.0)
    winding_s = dice.log(0.0001, 0.0015)
    if dice.chance(0.4):
        amps = dice.log(1, 20)
        drive = CurrentDrive(
            full_current_a=amps, torque_constant=torque / amps, time_constant_s=winding_s, **shared
        )
        return drive, viscous_rate * inertia, viscous_rate
    # A mechanical time constant of 20 to 300 ms, and a free speed of at least 10 rad/s.
    emf_rate = min(1 / dice.log(0.02, 0.3), gain_rad / 10)
    if wide:  # From a slow actuator to a flywheel.
        emf_rate = min(1 / dice.log(0.01, 3.0), gain_rad / 2)
    supply_v = dice.pick(12.0, 24.0, 48.0)
    torque_constant = supply_v * emf_rate / (gain_rad * radian)
    resistance_ohm = supply_v * torque_constant / torque
    drive = VoltageDrive(
        supply_v=supply_v,
        resistance_ohm=resistance_ohm,
        inductance_h=winding_s * resistance_ohm,
        torque_constant=torque_constant,
        **shared,
    )
    return drive, viscous_rate * inertia, viscous_rate + emf_rate


def _draw_coupling(dice, inertia, coulomb, radian, wide):
    """On 15 % of rigs a gear with backlash, and on 15 % a soft shaft. The encoder is on the motor."""
    kind = dice.even(0, 1)
    if kind > 0.3:
        return None
    geared = kind < 0.15
    share = dice.even(0.2, 0.9 if wide and geared else 0.6)
    reduced = inertia * share * (1 - share)
    rate = math.tau * (dice.log(35 if wide else 80, 200) if geared else dice.log(15, 80))
    return Coupling(
        inertia=share * inertia,
        stiffness=reduced * rate**2,
        damping=2 * (dice.even(0.1, 0.4) if geared else dice.even(0.03, 0.15)) * reduced * rate,
        backlash=dice.log(0.001, 0.05 if wide else 0.02) * radian if geared else 0.0,
        coulomb=dice.even(0.05, 0.25) * coulomb,
    )


def draw_path(rig, seed=0, duration_s=40.0):
    """A path from rest at zero that never repeats: unrelated sines, or moves between random points."""
    dice = _Dice(rig.seed, 1, seed)
    shape = _sines(dice) if dice.chance(0.5) else _moves(dice, duration_s)
    time_s = np.arange(round(duration_s / PERIOD_S) + 1) * PERIOD_S
    pace = 1.0
    while True:
        positions = shape(pace * time_s)
        positions *= rig.span / np.ptp(positions)
        speed = np.abs(np.diff(positions)).max() / PERIOD_S
        acceleration = np.abs(np.diff(positions, 2)).max() / PERIOD_S**2
        centred = np.abs(positions).max() <= 0.6 * rig.span
        if not centred:
            shape = _sines(dice) if dice.chance(0.5) else _moves(dice, duration_s)
        elif speed <= rig.path_speed and acceleration <= rig.path_acceleration:
            return Path(table=positions[:, None])
        else:
            pace *= 0.95


def _smooth_step(share):
    share = np.clip(share, 0.0, 1.0)
    return share**3 * (10 - 15 * share + 6 * share**2)


def _sines(dice):
    sines = [
        (dice.log(0.2, 1.1), dice.even(0.5, 1), dice.even(0, math.tau)) for _ in range(dice.pick(3, 4, 5))
    ]
    return lambda time_s: (
        _smooth_step(time_s / 1.5)
        * sum(size / hertz**0.5 * np.sin(math.tau * hertz * time_s + phase) for hertz, size, phase in sines)
    )


def _moves(dice, duration_s):
    """Minimum-jerk moves, mostly each against the last, with a dwell after one in three."""
    moves, start_s, position, direction = [], 0.0, 0.0, dice.pick(1, -1)
    while start_s < duration_s:
        distance = dice.even(0.2, 1.0) * (direction - position)
        move_s = dice.even(0.6, 1.2) * math.sqrt(abs(distance) + 0.1)
        moves.append((start_s, move_s, distance))
        position += distance
        start_s += move_s + (dice.even(0.1, 0.6) if dice.chance(1 / 3) else 0.0)
        direction *= -1 if dice.chance(0.8) else 1
    return lambda time_s: sum(size * _smooth_step((time_s - at_s) / span_s) for at_s, span_s, size in moves)


def true_model(plant):
    """What a perfect `tune` would find, once the rig is warm. For scoring only: no law may see it."""
    drive, friction, coupling = plant.drive, plant.friction, plant.coupling
    if isinstance(drive, VoltageDrive):
        torque = drive.supply_v * drive.torque_constant / drive.resistance_ohm
        back_emf = drive.torque_constant**2 / drive.resistance_ohm
        winding_s = drive.inductance_h / drive.resistance_ohm
    else:
        current = isinstance(drive, CurrentDrive)
        torque = drive.full_current_a * drive.torque_constant if current else drive.full_torque
        back_emf, winding_s = 0.0, drive.time_constant_s
    inertia = plant.inertia + (coupling.inertia if coupling else 0.0)
    extra = drive.dead_zone + (coupling.coulomb / torque if coupling else 0.0)
    coulomb = [level / torque + extra for level in both_ways(friction.coulomb)]
    breakaway = [level / torque + extra for level in friction.breakaway_levels]
    return MotorModel(
        polarity=-1 if drive.reversed else 1,
        gain=torque / inertia,
        viscous=(plant.viscous + back_emf) / inertia,
        lag_s=plant.lag_s + winding_s,
        coulomb_forward=coulomb[0],
        coulomb_backward=coulomb[1],
        breakaway_forward=breakaway[0],
        breakaway_backward=breakaway[1],
        stribeck_speed=friction.stribeck_speed or 0.0,
        presliding=float(np.mean(friction.coulomb)) / friction.stiffness if friction.stiffness else 0.0,
        dead_zone=drive.dead_zone,
        load=plant.load.constant / torque,
        spring=plant.load.spring / torque,
    )
