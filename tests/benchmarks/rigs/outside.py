"""Plants that other people wrote, dressed as ours: MuJoCo, gym-electric-motor and BAM's identified servos.

Their own code moves the shaft. Only the lag and the encoder's steps are added here. A rig's `plant` is a
rough likeness that sizes its limits and paths, and is never run. No constant may be fitted on these.
"""

import collections
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

from stiction.records import allocate, layout
from stiction.sim.motor_settings import Friction, Load, MotorSettings, TorqueDrive
from stiction.sim.plant import PORTS, Plant
from tests.benchmarks.rigs.components import CORELESS, GRAVITY
from tests.benchmarks.rigs.fleet import _Dice
from tests.benchmarks.rigs.hardware import HardwareRig, put_to_use

STEP_S, BAM_STEP_S = 0.001, 0.0025
SERVOS = {
    "xl320": "m6",
    "xl330": "m6",
    "mx64": "m6",
    "mx106": "m6",
    "feetech_sts3215_7_4V": "m1",
    "erob80_50": "m6",
    "erob80_100": "m6",
}


@dataclass(frozen=True)
class OutsideRig(HardwareRig):
    # It gives a function that takes a command, moves on by `step_s`, and returns position, speed and current.
    start: Callable
    step_s: float

    group = "outside"

    def make_plant(self):
        if self.plant.changes or self.plant.start_position:
            raise ValueError("An outside plant takes no scheduled change, and starts at zero.")
        step, steps = self.start(), 0
        on_their_way = collections.deque([0.0] * round(self.plant.lag_s / self.step_s))

        def advance(state, duration_s):
            nonlocal steps
            ports = state["ports"]
            if ports["jammed"] or (ports["unpowered"] and not self.kind.startswith("BAM")):
                raise ValueError("An outside plant cannot be jammed, and only BAM's can be unpowered.")
            ports["time_s"] += duration_s
            command, due, seen = float(ports["command"][0]), round(ports["time_s"] / self.step_s), None
            for _ in range(steps, due):
                on_their_way.append(None if ports["unpowered"] else command)
                seen = step(on_their_way.popleft())
            if seen:
                ports["position"][0], ports["speed"][0], ports["current_a"][0] = seen
                ports["count"][0], steps = math.floor(seen[0] * self.counts_per_unit + 0.5), due

        state = allocate(layout(ports=PORTS))
        state["ports"]["current_a"] = math.nan
        return Plant(state, advance)


def _likeness(torque, inertia, viscous, coulomb, lag_s, gravity=0.0, driving_loss=0.0):
    return MotorSettings(
        inertia=inertia,
        viscous=viscous,
        drive=TorqueDrive(full_torque=torque),
        lag_s=lag_s,
        friction=Friction(coulomb=coulomb, driving_loss=driving_loss),
        load=Load(gravity=gravity),
    )


def mujoco_pendulum(dice):
    """A geared joint with `frictionloss`, and a second joint for its backlash. The encoder reads both."""
    torque, length = dice.log(1, 6), dice.even(0.1, 0.3)
    mass = dice.even(0.05, 0.25) * torque / GRAVITY / length
    armature, damping = torque / dice.log(100, 400), torque / dice.log(8, 40)
    friction, gap = dice.even(0.03, 0.12) * torque, dice.log(0.003, 0.02)
    text = f"""
    <mujoco>
      <compiler angle="radian"/>
      <option timestep="{STEP_S}"/>
      <worldbody>
        <body>
          <joint name="gear" axis="0 1 0" armature="{armature}" damping="{damping}"
                 frictionloss="{friction}"/>
          <joint name="gap" axis="0 1 0" range="{-gap / 2} {gap / 2}" armature="{0.01 * armature}"
                 damping="{0.05 * damping}" solreflimit="0.004 1"/>
          <geom size="0.02" pos="0 0 {-length}" mass="{mass}"/>
        </body>
      </worldbody>
      <actuator><motor joint="gear" gear="{torque}"/></actuator>
    </mujoco>"""
    likeness = _likeness(
        torque, armature + mass * length**2, damping, friction, 0.005, mass * GRAVITY * length
    )
    counts = dice.pick(4096, 16384, 65536)
    return likeness, counts, dice.even(1.2, 2.2), functools.partial(_start_mujoco, text), STEP_S


def _start_mujoco(text):
    import mujoco

    model = mujoco.MjModel.from_xml_string(text)
    data = mujoco.MjData(model)
    control, positions, speeds = data.ctrl, data.qpos, data.qvel

    def step(command):
        control[0] = command
        mujoco.mj_step(model, data)
        return positions[0] + positions[1], speeds[0] + speeds[1], math.nan

    return step


def gem_motor(dice):
    """A permanent-magnet machine on a four-quadrant converter with dead time, turning a polynomial load."""
    motor, volts, ohms = dice.pick(*CORELESS), dice.pick(12.0, 24.0), dice.even(2, 5)
    torque = motor.torque_constant * volts / ohms
    machine = {"r_a": ohms, "l_a": dice.even(1.5, 3) * STEP_S * ohms, "psi_e": motor.torque_constant}
    load = {"a": dice.even(0.03, 0.15) * torque, "b": dice.log(1e-5, 3e-4), "c": dice.log(1e-7, 1e-5)}
    inertia = torque / dice.log(100, 1000)
    start = functools.partial(
        _start_gem,
        volts,
        dice.even(0, 0.02),
        machine | {"j_rotor": motor.inertia},
        load | {"j_load": inertia},
    )
    viscous = load["b"] + motor.torque_constant**2 / ohms
    likeness = _likeness(torque, inertia + motor.inertia, viscous, load["a"], 0.003)
    return likeness, dice.pick(2000, 4096, 20000), None, start, STEP_S


def _start_gem(volts, dead_share, machine, load):
    from gym_electric_motor import physical_systems as gem

    system = gem.DcMotorSystem(
        converter=gem.ContFourQuadrantConverter(tau=STEP_S, interlocking_time=dead_share * STEP_S),
        motor=gem.DcPermanentlyExcitedMotor(motor_parameter=machine),
        load=gem.PolynomialStaticLoad(load_parameter=load),
        supply=gem.IdealVoltageSupply(volts),
        ode_solver=gem.EulerSolver(),
        tau=STEP_S,
    )
    system.reset()
    position = speed = 0.0

    def step(command):
        """Its state has no angle, so that is summed here."""
        nonlocal position, speed
        state, before = system.simulate([command]) * system.limits, speed
        speed = state[system.OMEGA_IDX]
        position += 0.5 * (before + speed) * STEP_S
        return position, speed, state[system.CURRENTS_IDX[0]]

    return step


def bam_servo(dice, name):
    """One of the identified servos swings a weight. The command is its voltage, or the eRob's current."""
    model, full = _load_servo(name)
    harmonic, kt = name.startswith("erob"), model.kt.value
    torque = kt * full if harmonic else kt * full / model.R.value
    length = dice.even(0.3, 0.5) if harmonic else dice.even(0.1, 0.2)
    mass = dice.even(0.03, 0.15) * torque / GRAVITY / length
    likeness = _likeness(
        torque,
        model.armature.value + mass * length**2,
        model.friction_viscous.value + (0.0 if harmonic else kt**2 / model.R.value),
        float(model.compute_frictions(0.0, 0.0, 0.0)[0]),
        0.005,
        mass * GRAVITY * length,
        driving_loss=0.1 if harmonic else 0.6,
    )
    start = functools.partial(_start_bam, name, mass, length)
    return (
        likeness,
        2**19 if harmonic else 1229 if name == "xl320" else 4096,
        dice.even(1.2, 2.2),
        start,
        BAM_STEP_S,
    )


def _load_servo(name):
    """Its model, and its full command."""
    from bam.model import load_model

    model = load_model(motor_name=name, model=SERVOS[name])
    model.q_offset.value = 0.0  # That was the tilt of their bench.
    return model, model.actuator.max_amps if name.startswith("erob") else model.actuator.vin


def _start_bam(name, mass, length):
    from bam.simulate import Simulator
    from bam.testbench import Pendulum

    model, full = _load_servo(name)
    model.actuator.testbench = Pendulum({"mass": mass, "arm_mass": 0.0, "length": length})
    simulator = Simulator(model)

    def step(command):
        simulator.step((command or 0.0) * full, command is not None, BAM_STEP_S)
        return simulator.q, simulator.dq, math.nan

    return step


SOURCES = {"MuJoCo": mujoco_pendulum, "gym-electric-motor": gem_motor} | {
    f"BAM {name}": functools.partial(bam_servo, name=name) for name in SERVOS
}


def draw_outside(seed):
    """The rig of this seed. Each run of nine seeds holds every plant."""
    dice, kind = _Dice(seed, 7), list(SOURCES)[seed % len(SOURCES)]
    likeness, counts, reach, start, step_s = SOURCES[kind](dice)
    used = put_to_use(dice, likeness, "rad", counts / math.tau, reach)
    return OutsideRig(seed, **used, kind=kind, start=start, step_s=step_s)
