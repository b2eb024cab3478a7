"""A tuned spring or weight counts from the origin. Follow a 0 that has moved since, or refuse to.

A count that `home` changes may mean a new 0, or an encoder that had slipped. Only a new 0 moves the travel
limits as well, so the two must agree. A home after a lost count is taken to restore the same 0.
"""

import math

from msgspec.structs import replace

from stiction.controller.model.tuning import MotorModel
from stiction.controller.runtime.guard.position_tracker import count_step
from stiction.controller.runtime.guard.stopping import places
from stiction.controller.supervisor.rigfile import RigFile
from stiction.controller.supervisor.stored.identity import Identity
from stiction.errors import RefusedError

# The guard allows for a quarter less friction, so a load may be wrong by this share of it.
LOAD_TOLERANCE = 0.15
MOVED = "origin.moved"  # What `home` has added to every position since the tuning was made.


def origin_facts(rig_file: RigFile) -> Identity:
    """What to store with a tuning, to tell later whether its 0 has moved."""
    travel, zero = rig_file.limits.travel, rig_file.mounting.zero
    facts: Identity = {"limits.low": travel[0], "limits.high": travel[1]} if travel else {}
    return facts | ({} if zero is None else {"sensor.zero": zero})


def from_present_origin(model: MotorModel, then: Identity, rig_file: RigFile) -> MotorModel:
    """`model`, which was stored with the facts `then`, in today's positions."""
    if rig_file.simulated:
        return model
    counted, travel, unit = _counted_shift(then, rig_file), rig_file.limits.travel, rig_file.rig.unit
    if travel and rig_file.limits.origin == "start":
        if _matters(model, 0.5 * (travel[1] - travel[0]), travel):
            raise RefusedError(
                "This axis has a spring or a weight whose pull depends on where it is, and with "
                'limits.origin = "start" that is not known. Remove that line, and run `stiction tune`.'
            )
    elif travel:
        low, high = (
            now - float(then.get(key, now))
            for key, now in zip(("limits.low", "limits.high"), travel, strict=True)
        )
        # Limits that were only widened or narrowed say nothing of the 0.
        limits_moved = min(low, high, key=abs) if low * high > 0 else 0.0
        if _matters(model, counted - limits_moved, travel):
            raise RefusedError(
                f"Since `tune`, positions have moved by {counted:z.4g} {unit} and limits.position by "
                f"{limits_moved:z.4g}, so the pull of this axis's spring or weight is no longer known. "
                "If you chose a new 0, move both alike. Otherwise run `stiction tune`."
            )
    return _shifted(model, counted) if counted else model


def _counted_shift(then: Identity, rig_file: RigFile) -> float:
    shift, mounting, sensor = float(then.get(MOVED, 0.0)), rig_file.mounting, rig_file.rig.absolute
    if mounting.zero is not None and "sensor.zero" in then:
        modulus = sensor.span if sensor and sensor.wraps else 0
        shift -= count_step(mounting.zero, int(then["sensor.zero"]), modulus) / mounting.slope
    return shift


def _matters(model: MotorModel, shift: float, travel: tuple[float, float]) -> bool:
    error = max(abs(model.load_at(at) - model.load_at(at - shift)) for at in places(*travel, model))
    return error > LOAD_TOLERANCE * model.friction


def _shifted(model: MotorModel, shift: float) -> MotorModel:
    """The same rig, with `shift` added to each position."""
    phases = {
        f"{wave}_phase_rad": math.remainder(
            getattr(model, f"{wave}_phase_rad") - getattr(model, f"{wave}_rate") * shift, math.tau
        )
        for wave in ("gravity", "ripple", "cogging")
    }
    return replace(model, load=model.load - model.spring * shift, **phases)
