"""The law of `run --mode command`. It asks for nothing while the job's signal lasts.

A signal that the guard cut on a still axis looks like a dead encoder. The run then goes on past its end, and
this law pushes back until the count moves, so that the origin is kept.
"""

import math

from stiction.controller.laws.interface import Law, LawSetup
from stiction.kernel import kernel
from stiction.records import Record, allocate, fill, layout

# The push back grows to twice the breakaway in this time.
RAMP_S = 1.0

OPEN_LOOP = layout(
    end_s=float,  # Of the signal.
    band=float,  # The count has moved once it is so far
    anchor=float,  # from here.
    back=float,  # The way out of what the guard has cut since then, or 0.
    breakaway=float,
)


@kernel
def open_loop_step(state: Record, signals: Record) -> None:
    if signals.starting or abs(signals.position[0] - state.anchor) > state.band:
        state.anchor, state.back = signals.position[0], 0.0
    over_s = signals.time_s - state.end_s
    if over_s <= 0.0 and signals.applied[0]:  # It is what the guard took off the signal.
        state.back = math.copysign(1.0, signals.applied[0])
    signals.command[0] = state.back * 2.0 * state.breakaway * min(over_s / RAMP_S, 1.0) if over_s > 0 else 0.0


class OpenLoop(Law):
    step = staticmethod(open_loop_step)

    def __init__(self, setup: LawSetup) -> None:
        super().__init__(setup)
        self.state = allocate(OPEN_LOOP)
        fill(self.state, end_s=math.inf)
        if model := setup.model:
            band = 2.5 * (setup.resolution + 6.0 * model.noise)
            fill(self.state, band=band, breakaway=max(map(model.starting_command, (-1, 1))))

    def end_at(self, duration_s: float) -> None:
        fill(self.state, end_s=duration_s)
