"""What the loop reports of each tick."""

import enum

import numpy as np

from stiction.records import MAX_AXES, Rows, layout


class State(enum.IntEnum):
    DISARMED = 0
    ARMED = 1
    FAULTED = 2


class Change(enum.IntEnum):
    """A live change. Its numbers travel in `change_value`."""

    NONE = 0
    ARM = 1
    STOP = 2  # Slow down under control, then disarm.
    RESET = 3
    SET_POINT = 4  # A position per axis, or a speed in speed mode.
    JOG = 5  # A speed, and for how many seconds it holds unless it is renewed.
    GAINS = 6  # kp, ki, kd, filter_s.
    LEARNING = 7
    END = 8  # End a serving job that is not armed.
    STREAM = 9  # A point of a stream: positions, speeds and its age. What it leaves out is NaN.


POINT_SPEEDS, POINT_AGE = MAX_AXES, 2 * MAX_AXES  # Where those are among a point's numbers.
CHANGE_VALUES = POINT_AGE + 1

ROW = layout(
    tick=int,  # Deadlines since the job began. Skipped ticks leave gaps.
    time_s=float,
    state=int,
    fault=int,
    # Lengths are in the rig's unit, from its origin; commands carry the driver's sign.
    target=(float, MAX_AXES),  # As asked for, before it was shaped to the limits.
    reference=(float, MAX_AXES),
    reference_speed=(float, MAX_AXES),
    position=(float, MAX_AXES),
    speed=(float, MAX_AXES),  # From the last two positions.
    error=(float, MAX_AXES),  # Reference less position; in speed mode, of the speeds, over ten counts.
    command=(float, MAX_AXES),
    feedback=(float, MAX_AXES),
    learned=(float, MAX_AXES),
    limited=int,  # 1 if the guard cut the command down.
    rules=int,
    prediction_error=float,
    lateness_us=float,  # From the deadline to the start of the tick.
    compute_us=float,  # From the sample's arrival to the command.
    write_us=float,  # From the deadline to the start of the write.
    # The tick's raw inputs, which `replay` feeds back:
    fresh=int,
    flags=int,
    device_code=int,
    count=(int, MAX_AXES),
    raw_position=(float, MAX_AXES),
    measured_speed=(float, MAX_AXES),
    current_a=(float, MAX_AXES),
    device_time_s=float,
    reply_s=float,
    supply_v=float,
    device_output=float,
    outside_fault=int,  # One that the loop saw, not the guard: a signal, or a law that raised.
    change=int,
    change_value=(float, CHANGE_VALUES),
)


def join_rows(batches: list[Rows]) -> Rows:
    """One array from many, copied as whole rows and not field by field."""
    plain = f"V{ROW.itemsize}"
    return np.concatenate([np.empty(0, plain), *(batch.view(plain) for batch in batches)]).view(ROW)
