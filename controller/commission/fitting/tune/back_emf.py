"""Back-EMF, from the current that the device reports.

The current goes with `command - back_emf/gain * v`. Only its size is used, as some devices report no sign,
and only its mean over a few ticks, as some report it late or in every other tick.
"""

import numpy as np
from msgspec.structs import replace

from stiction.controller.commission.trace import Trace, smooth
from stiction.controller.model.tuning import MotorModel
from stiction.records import Floats

SMOOTHED_TICKS = 15
# Readings that leave more than this share of their variance unexplained are not of this motor's current.
MOST_UNEXPLAINED = 0.5
# A coarser reading can miss back-EMF, and the guard would count on drag that goes when the bridge opens.
FEWEST_LEVELS = 8


def with_back_emf(model: MotorModel, trace: Trace, current_a: Floats) -> MotorModel:
    """`model` as it is if the readings are missing or coarse, do not follow the command, or leave it open."""
    acting = np.searchsorted(trace.time_s, trace.time_s - model.lag_s) - 1
    command = trace.command[np.maximum(acting, 0)]
    known = np.isfinite(current_a) & (command != 0)  # A bridge may open at zero command.
    if known.sum() < 4 * SMOOTHED_TICKS or len(np.unique(np.abs(current_a[known]))) < FEWEST_LEVELS:
        return model
    duty = (command - np.clip(command, -model.dead_zone, model.dead_zone))[known]
    measured, speed = smooth(np.abs(current_a[known]), SMOOTHED_TICKS), trace.speed[known]

    def misfit(back_emf: float) -> float:
        """The share of the variance that is left. The sensor may have any scale and offset."""
        expected = smooth(np.abs(duty - back_emf / model.gain * speed), SMOOTHED_TICKS)
        return 1.0 - max(float(np.corrcoef(expected, measured)[0, 1]), 0.0) ** 2

    best = min(np.linspace(0.0, max(model.viscous, 0.0), 101).tolist(), key=misfit)
    if not misfit(best) < MOST_UNEXPLAINED:
        return model
    # Too much of it would hide heat, and too little would count on drag that goes with the supply. So
    # either answer must leave a fifth less misfit than the other.
    if misfit(best) < 0.8 * misfit(0.0):
        return replace(model, back_emf=best)
    return replace(model, back_emf=0.0) if misfit(0.0) < 0.8 * misfit(model.viscous) else model
