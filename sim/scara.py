"""The three-joint SCARA arm of the SAFIS computed-torque paper (2014), with its inertia matrix repaired.

`torque = M(q) a + C(q, v) v + G + F(v, t) + disturbance(t)`. Joints 1 and 2 turn, and joint 3 slides.
Brakes hold the arm while it has no command, or it would fall before a run began. The disturbance's
time `t` counts only while they are off.
"""

import math
from typing import Annotated

import msgspec
import numpy as np

from stiction.kernel import kernel
from stiction.records import Record, allocate, fill, layout
from stiction.settings import NonNegative, Settings
from stiction.sim.plant import PORTS, Plant

JOINTS = 3
FULL_SCALE = (300.0, 300.0, 100.0)  # N m, N m and N at command 1.
SHOULDER, ELBOW, COUPLING, SLIDE = 2.124, 0.4907, 0.72, 0.5  # Inertias, in kg m^2 and kg.
GRAVITY = -4.9
VISCOUS, COULOMB = 12.0, 0.02
# The fastest mode, at about 200 rad/s with the arm stretched, takes at least two steps a radian.
MAX_STEP_S = 0.0025
NOISE_PERIOD_S = 0.01
NOISE_SAMPLES = 2048  # Drawn beforehand, so that a run depends on its seed alone.


class ScaraSettings(Settings, frozen=True, kw_only=True, tag_field="plant", tag="scara"):
    mass_scale: Annotated[float, msgspec.Meta(ge=0.1)] = 1.0  # Multiplies M and C.
    command_noise: NonNegative = 0.0  # RMS, as a fraction of each joint's command.
    disturbance: NonNegative = 1.0  # Multiplies the paper's 3 sin(3t) + 5 sin(2t).


VECTOR = (float, JOINTS)
STATE = layout(
    ports=PORTS,
    mass_scale=float,
    disturbance=float,
    free_s=float,
    noise=(float, (NOISE_SAMPLES, JOINTS)),
    torque=VECTOR,
    # Runge-Kutta's trial point, its acceleration, and the weighted sums of its stages.
    position=VECTOR,
    speed=VECTOR,
    acceleration=VECTOR,
    speed_sum=VECTOR,
    acceleration_sum=VECTOR,
)


def make(settings: ScaraSettings, seed: int = 0) -> Plant:
    """The arm at rest, stretched out."""
    state = allocate(STATE)
    noise = np.random.default_rng(seed).normal(0.0, settings.command_noise, (NOISE_SAMPLES, JOINTS))
    fill(state, mass_scale=settings.mass_scale, disturbance=settings.disturbance, noise=noise)
    fill(state["ports"], current_a=math.nan)
    return Plant(state, advance, axes=JOINTS, counts=False, measures_speed=True)


@kernel
def advance(state: Record, duration_s: float) -> None:
    ports = state.ports
    ports.time_s += duration_s
    if ports.jammed or ports.unpowered or ports.command[0] == ports.command[1] == ports.command[2] == 0.0:
        for joint in range(JOINTS):
            ports.speed[joint] = 0.0
        return
    steps = math.ceil(duration_s * max(1.0, 1.0 / state.mass_scale) / MAX_STEP_S - 1e-9)
    for _ in range(steps):
        step_s = duration_s / steps
        noise = state.noise[int((state.free_s + step_s / 2) / NOISE_PERIOD_S) % NOISE_SAMPLES]
        for joint in range(JOINTS):
            state.torque[joint] = FULL_SCALE[joint] * ports.command[joint] * (1.0 + noise[joint])
        _runge_kutta(state, step_s)
        state.free_s += step_s


@kernel
def _runge_kutta(state: Record, step_s: float) -> None:
    ports = state.ports
    for joint in range(JOINTS):
        state.speed_sum[joint] = state.acceleration_sum[joint] = 0.0
    for reach, weight in ((0.0, 1.0), (0.5, 2.0), (0.5, 2.0), (1.0, 1.0)):
        for joint in range(JOINTS):
            state.position[joint] = ports.position[joint] + reach * step_s * state.speed[joint]
            state.speed[joint] = ports.speed[joint] + reach * step_s * state.acceleration[joint]
        _accelerate(state, state.free_s + reach * step_s)
        for joint in range(JOINTS):
            state.speed_sum[joint] += weight * state.speed[joint]
            state.acceleration_sum[joint] += weight * state.acceleration[joint]
    for joint in range(JOINTS):
        ports.position[joint] += step_s / 6.0 * state.speed_sum[joint]
        ports.speed[joint] += step_s / 6.0 * state.acceleration_sum[joint]


@kernel
def _accelerate(state: Record, time_s: float) -> None:
    """Solve the dynamics at the trial point."""
    speed, free, scale = state.speed, state.acceleration, state.mass_scale
    disturbance = state.disturbance * (3.0 * math.sin(3.0 * time_s) + 5.0 * math.sin(2.0 * time_s))
    for joint in range(JOINTS):
        friction = VISCOUS * speed[joint] + COULOMB * np.sign(speed[joint])
        free[joint] = state.torque[joint] - friction - disturbance
    along = scale * COUPLING * math.cos(state.position[1])
    across = scale * COUPLING * math.sin(state.position[1])
    first = free[0] + across * (2.0 * speed[0] * speed[1] + speed[1] ** 2)
    second = free[1] - across * speed[0] ** 2
    m11, m12, m22 = scale * SHOULDER + 2.0 * along, scale * ELBOW + along, scale * ELBOW
    determinant = m11 * m22 - m12 * m12
    state.acceleration[0] = (m22 * first - m12 * second) / determinant
    state.acceleration[1] = (m11 * second - m12 * first) / determinant
    state.acceleration[2] = (free[2] - GRAVITY) / (scale * SLIDE)
