"""The position tracker: from a device's raw count to position and speed."""

from stiction.firmware_bridge.rig import DeviceFlag
from stiction.kernel import kernel
from stiction.records import MAX_AXES, Record, layout

POSITION_TRACKER = layout(
    axes=int,
    counts=bool,
    modulus=int,
    resolution=float,
    reversed=bool,  # The count falls as the position rises.
    bounded=bool,  # A sound sensor's count lies from the lowest to the highest.
    lowest_count=int,
    highest_count=int,
    # Each count alone gives the position: `origin` at `middle_count`, and within half a `turn` of there.
    absolute=bool,
    middle_count=int,
    turn=int,  # 0 if the sensor does not wrap.
    started=bool,
    count=(int, MAX_AXES),  # The last raw count that was believed.
    travelled=(int, MAX_AXES),  # Unwrapped counts since the origin was set,
    origin=(float, MAX_AXES),  # and the position then.
    measured=(float, MAX_AXES),  # The last position that was believed,
    age_s=float,  # how old it is,
    apart_s=float,  # and how long it came after the one before.
    position=(float, MAX_AXES),  # Now: extrapolated if the age is not zero.
    speed=(float, MAX_AXES),
)


@kernel
def count_step(count: int, earlier: int, modulus: int) -> int:
    """The shorter way round from one raw count to the next."""
    if modulus == 0:
        return count - earlier
    return (count - earlier + modulus // 2) % modulus - modulus // 2


@kernel
def is_readable(tracker: Record, sample: Record) -> bool:
    """Whether the sensor gave a position at all."""
    in_range = not tracker.bounded or tracker.lowest_count <= sample.count[0] <= tracker.highest_count
    return bool(in_range and not sample.flags & DeviceFlag.SENSOR_FAULT)


@kernel
def sampled_position(tracker: Record, sample: Record, axis: int) -> float:
    """Where `sample` says that the axis is."""
    if not tracker.counts:
        return float(tracker.origin[axis] + sample.position[axis])
    counts = tracker.travelled[axis]
    if tracker.absolute:
        counts = count_step(sample.count[axis], tracker.middle_count, tracker.turn)
    elif tracker.started:
        counts += count_step(sample.count[axis], tracker.count[axis], tracker.modulus)
    return float(tracker.origin[axis] + (-counts if tracker.reversed else counts) * tracker.resolution)


@kernel
def believe(tracker: Record, sample: Record) -> None:
    """Take `sample` as the truth."""
    for axis in range(tracker.axes):
        position = sampled_position(tracker, sample, axis)
        if tracker.started:
            tracker.speed[axis] = (position - tracker.measured[axis]) / tracker.age_s
            tracker.travelled[axis] += count_step(sample.count[axis], tracker.count[axis], tracker.modulus)
        tracker.count[axis] = sample.count[axis]
        tracker.measured[axis] = tracker.position[axis] = position
    tracker.started = True
    tracker.apart_s, tracker.age_s = tracker.age_s, 0.0


@kernel
def extrapolate(tracker: Record, elapsed_s: float) -> None:
    """Let time pass at the last speed."""
    tracker.age_s += elapsed_s
    for axis in range(tracker.axes):
        tracker.position[axis] = tracker.measured[axis] + tracker.speed[axis] * tracker.age_s
