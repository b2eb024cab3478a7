"""The torque that is commanded and never reaches the shaft: a bridge drops volts, and a winding warms."""

from typing import Any, NamedTuple

import numpy as np

from stiction.controller.commission.measuring.lab import Lab
from stiction.records import Floats

# The current is believed once the command claims this much more. A good sensor errs by less.
CLAIMED = 1.05


class Losses(NamedTuple):
    """`lost` comes off each commanded torque. What is left may be off by `error`, in every repeat alike."""

    lost: Floats
    error: Floats
    notes: list[str]


def has_lossy_bridge(lab: Lab) -> bool:
    """Whether `tune` found an H-bridge to lose so much that its command says little of the torque."""
    return bool(lab.physical.back_emf) and lab.model.dead_zone > 0.25 * lab.model.friction


def measured_torque(lab: Lab, commanded: Any, current_a: Any) -> Floats:
    """Many sensors give only the current's size, so this takes the sign of the `commanded` torque."""
    torque: Floats = np.copysign(lab.physical.torque_constant * current_a, commanded)
    return torque


def losses(lab: Lab, commanded: Floats, current_a: Floats) -> Losses:
    """For torques that were worked out from the command, each with the current that flowed meanwhile."""
    measured, none = measured_torque(lab, commanded, current_a), np.zeros_like(commanded)
    if not (commanded.size and (np.abs(measured) > 0.0).mean() > 0.9 and np.isfinite(measured).all()):
        if not has_lossy_bridge(lab):
            return Losses(none, none, [])
        note = (
            f"The bridge loses about {lab.model.dead_zone:.0%} of the supply and measures no current, so the "
            "torques are rough, and their intervals wide. Measure the current, or leave out [motor]."
        )
        return Losses(none, none + lab.physical.full * max(lab.model.dead_zone, lab.model.friction), [note])
    ratio = float(np.median(np.abs(commanded) / np.maximum(np.abs(measured), 1e-300)))
    if ratio > CLAIMED or has_lossy_bridge(lab):
        note = (
            "The torques come from the measured current, since the command does not give them. The cause is "
            "a bridge that drops volts, a warm winding or a wrong [motor] table."
        )
        return Losses(commanded - measured, none, [note])
    note = "The measured current gives more torque than the command can. Check [motor] and the sensor."
    return Losses(none, np.abs(commanded * (1.0 / ratio - 1.0)), [note] * (ratio < 0.9))
