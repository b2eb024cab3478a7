"""What `doctor` says of an absolute sensor: its readings, and where they put the axis."""

import statistics

from stiction.controller.runtime.guard.checks import WILD_SCORE
from stiction.controller.runtime.guard.faults import EXPLANATIONS, Fault
from stiction.controller.runtime.guard.position_tracker import count_step
from stiction.controller.supervisor.rigfile import RigFile
from stiction.controller.supervisor.stored.origin import REMEDY, load_origin, other_setup
from stiction.controller.tools.doctor.host import Finding
from stiction.errors import InputError
from stiction.firmware_bridge.rig import RigInfo
from stiction.firmware_bridge.sensor import Absolute

NOISY_SHARE = 0.003  # Of the range, as RMS: three counts of a 10-bit input.


def check_readings(sensor: Absolute, sound: list[int], unsound: list[tuple[int, bool]]) -> Finding:
    """`unsound` has each count that was no position, and whether the device said so."""
    if unsound:
        count, failed = unsound[-1]
        found = f"{sensor.describe(count, failed)} in {len(unsound)} of {len(sound) + len(unsound)} readings"
        remedy = EXPLANATIONS[Fault.SENSOR_FAULT if failed else Fault.SENSOR_RANGE][1]
        return Finding("sensor", "failure" if len(unsound) > WILD_SCORE else "warning", found, remedy)
    noise = statistics.pstdev(count_step(count, sound[0], sensor.turn) for count in sound)
    found = f"{sensor.describe(sound[-1], False)}, with {noise:.1f} counts of noise"
    if noise <= NOISY_SHARE * sensor.span:
        return Finding("sensor", "ok", found)
    remedy = "If the shaft stood still, look for a loose signal wire or magnet, and shield the cable."
    return Finding("sensor", "warning", found, remedy)


def check_origin(rig_file: RigFile, info: RigInfo, sensor: Absolute, count: int) -> Finding:
    """Whether the sensor covers the travel, and where its `count` puts the axis."""
    mounting = rig_file.mounting
    try:
        mounting.check(sensor, info.count_modulus != sensor.span)
        if mounting.needs_turns(sensor):
            return Finding("origin", "ok", "the travel is over a turn, so home it after each loss of power")
        if rig_file.simulated or not mounting.lasting:
            return Finding("origin", "ok", "set anew by each command")
        if mounting.zero is not None:
            known = mounting.zero, 0.0
        elif not (stored := load_origin(rig_file)):
            remedy = "`stiction tune` will call this spot 0. If it is not, use `stiction home --position`."
            return Finding("origin", "warning", "none yet", remedy)
        elif mismatch := other_setup(stored, rig_file, info):
            return Finding("origin", "failure" if mounting.travel else "warning", mismatch, REMEDY)
        else:
            known = stored.count, stored.position
        mounting.check_origin(sensor, *known)
    except (ValueError, InputError) as error:
        found, _, remedy = str(error).partition(". ")
        return Finding("origin", "failure", found, f"{remedy.rstrip('.')}.")
    middle, position = mounting.middle(*known) if mounting.travel else known
    position += count_step(count, middle, sensor.turn) / mounting.slope
    found, (low, high) = f"the axis stands at {position:z.4g} {rig_file.rig.unit}", rig_file.limits.ends
    if low <= position <= high:
        return Finding("origin", "ok", found)
    return Finding("origin", "failure", f"{found}, outside its travel", EXPLANATIONS[Fault.TRAVEL][1])
