"""What every simulated plant offers."""

from collections.abc import Callable
from dataclasses import dataclass

from stiction.records import MAX_AXES, Record, layout

# Every plant's state has a field `ports` of this layout. The rest of the state is its secret.
PORTS = layout(
    command=(float, MAX_AXES),  # In: fractions of full scale, held from the next `advance` on.
    jammed=bool,  # In: the shaft is held fast.
    unpowered=bool,  # In: the motor supply is off, and the encoder is not.
    time_s=float,
    position=(float, MAX_AXES),  # At the encoder, before its steps.
    count=(int, MAX_AXES),
    count_age_s=float,  # How long before `time_s` the count was taken.
    speed=(float, MAX_AXES),
    current_a=(float, MAX_AXES),  # NaN where the plant has no current.
)


@dataclass(frozen=True)
class Plant:
    """`advance(state, duration_s)` is a kernel, and takes any duration."""

    state: Record
    advance: Callable[[Record, float], None]
    axes: int = 1
    counts: bool = True  # False: the rig reports `position` itself, without steps.
    measures_speed: bool = False
    command_step: float = 0.0
