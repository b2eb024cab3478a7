"""The discrete friction plant of Baruch, Olivares and Thomas (2005), eq. 18-20 as printed.

It is no moving mass: its poles are -0.15 +- 0.05j, and a command takes two steps to reach the output.
"""

import math

from stiction.kernel import clip, kernel
from stiction.records import Record, allocate, fill, layout
from stiction.settings import NonNegative, Positive, Settings
from stiction.sim.plant import PORTS, Plant

PERIOD_S = 0.01
FULL_SCALE = 20.0  # The paper's u at command 1.


class PaperFriction(Settings, frozen=True, kw_only=True):
    """Magnitudes, in the paper's units. The defaults are its values."""

    stick_speed: NonNegative = 0.001  # alpha
    static_forward: NonNegative = 4.2  # Fs+
    static_backward: NonNegative = 4.0  # -Fs-
    drop_forward: NonNegative = 1.8  # dF+
    drop_backward: NonNegative = 1.7  # -dF-
    critical_speed: Positive = 0.1  # v_cr
    viscous: NonNegative = 0.5  # beta


class PaperSettings(Settings, frozen=True, kw_only=True, tag_field="plant", tag="paper"):
    friction: PaperFriction = PaperFriction()
    change_at_s: NonNegative | None = None  # From then on the friction is `changed`.
    changed: PaperFriction = PaperFriction(
        static_forward=6.3, static_backward=6.0, drop_forward=2.7, drop_backward=2.55, viscous=0.75
    )


FRICTION = layout(**dict.fromkeys(PaperFriction.__struct_fields__, float))
STATE = layout(
    ports=PORTS, x1=float, x2=float, pending_s=float, change_at_s=float, friction=FRICTION, changed=FRICTION
)


def make(settings: PaperSettings, seed: int = 0) -> Plant:
    """The plant at rest. Nothing in it is random."""
    state = allocate(STATE)
    for name in PaperFriction.__struct_fields__:
        state["friction"][name] = getattr(settings.friction, name)
        state["changed"][name] = getattr(settings.changed, name)
    fill(state, change_at_s=math.inf if settings.change_at_s is None else settings.change_at_s)
    fill(state["ports"], current_a=math.nan)
    return Plant(state, advance, counts=False, measures_speed=True)


@kernel
def friction_force(friction: Record, speed: float, drive: float) -> float:
    """The paper only cites this law, so it is our reconstruction from the parameters that it lists."""
    if abs(speed) <= friction.stick_speed:
        return float(clip(drive, -friction.static_backward, friction.static_forward))
    fallen = 1.0 - math.exp(-abs(speed) / friction.critical_speed)
    force: float = friction.viscous * speed
    if speed > 0.0:
        force += friction.static_forward - friction.drop_forward * fallen
    else:
        force -= friction.static_backward - friction.drop_backward * fallen
    return float(force)


@kernel
def advance(state: Record, duration_s: float) -> None:
    """Take one step for each 10 ms that has passed."""
    ports = state.ports
    ports.time_s += duration_s
    state.pending_s += duration_s
    while state.pending_s > PERIOD_S - 1e-9:
        state.pending_s -= PERIOD_S
        drive = 0.0 if ports.unpowered else FULL_SCALE * ports.command[0]
        friction = state.changed if ports.time_s > state.change_at_s else state.friction
        force = friction_force(friction, state.x2 - state.x1, drive)
        if ports.jammed:
            state.x2 = state.x1
        else:
            state.x1, state.x2 = state.x2, -0.025 * state.x1 - 0.3 * state.x2 + 0.8 * drive - 0.1 * force
    ports.speed[0] = state.x2 - state.x1  # Eq. 19: a difference, not a rate.
    ports.position[0] = 0.1 * state.x1  # Eq. 20.
