"""Close the loop on the rig for a moment, inside a `Move` that cuts the command if it goes wrong."""

import math
from typing import Any

from stiction.controller.commission.experiments.moves import MOVE, Move, move_step
from stiction.controller.laws.interface import Law
from stiction.controller.model.tuning import COEFFICIENTS
from stiction.kernel import clip, kernel
from stiction.records import Record, allocate, fill, layout

ORDER = COEFFICIENTS + 2
MOST_SATURATED = (
    8  # In ticks. After more, or too large an error, `stop_s` falls to 0, which cuts the command.
)

# The reference goes out by `stroke` and back in `cycle_s`, as a raised cosine, and then stands.
SERVO = layout(
    move=MOVE,
    stroke=float,
    cycle_s=float,
    most_error=float,
    saturated_ticks=int,
    # The feedback, as a fraction in the delay 1/z, with its latest inputs and outputs.
    numerator=(float, ORDER),
    denominator=(float, ORDER),
    errors=(float, ORDER),
    outputs=(float, ORDER),
    # The feedforward.
    inertia=float,
    drag=float,
    load=float,
    outward=float,  # Friction, each way.
    homeward=float,
    peak=float,  # Added until the axis has broken away, so that it does not lurch.
)


@kernel
def servo_step(state: Record, signals: Record) -> None:
    move, rate = state.move, math.tau / state.cycle_s
    moved = 0.0 if signals.starting else move.direction * (signals.position[0] - move.start)
    angle, half = rate * min(signals.time_s, state.cycle_s), 0.5 * state.stroke
    error, command = half * (1.0 - math.cos(angle)) - moved, state.load
    if signals.time_s < state.cycle_s:
        command += half * rate * (state.inertia * rate * math.cos(angle) + state.drag * math.sin(angle))
        command += state.outward if angle < math.pi else -state.homeward
        command += state.peak if move.heading == 0.0 else 0.0
    if signals.fresh:
        output = state.numerator[0] * error
        for age in range(ORDER - 1, 0, -1):
            state.errors[age], state.outputs[age] = state.errors[age - 1], state.outputs[age - 1]
            output += state.numerator[age] * state.errors[age] - state.denominator[age] * state.outputs[age]
        state.errors[0], state.outputs[0] = error, output
    state.saturated_ticks += abs(state.outputs[0]) > move.ceiling
    astray = not abs(error) <= state.most_error or state.saturated_ticks > MOST_SATURATED
    if astray and signals.time_s < move.cut_s:
        move.stop_s = 0.0
    move.level = clip(command + state.outputs[0], -move.ceiling, move.ceiling)
    move_step(move, signals)
    signals.feedback[0] = state.outputs[0]


class Servo(Law):
    """`move` with its command from feedback. `plan` sets fields of `SERVO`."""

    step = staticmethod(servo_step)

    def __init__(self, move: Move, **plan: Any) -> None:
        super().__init__(move.setup)
        self.state = allocate(SERVO)
        fill(self.state, move=move.state, **plan)

    @property
    def move(self) -> Record:
        return self.state["move"]
