"""The working range: where and how fast a reference may go, for the limiter to leave a healthy rig alone."""

import math

from stiction.controller.model.linear import MAX_KICK, encoder_step
from stiction.controller.model.tuning import Gains, MotorModel
from stiction.controller.runtime.guard.limiter import LIMITER
from stiction.controller.runtime.guard.limits import Limits
from stiction.controller.runtime.guard.observer import describe_observer
from stiction.controller.runtime.guard.stopping import (
    END,
    MOST_GAIN,
    describe_end,
    gear_friction,
    least_resistance,
    load_at,
    most_acceleration,
    room,
    run_out,
    stand_at,
)
from stiction.firmware_bridge.rig import RigInfo
from stiction.kernel import bind, clip, kernel
from stiction.records import Record, allocate, fill, layout

DEFAULT_WATCHDOG_S = 0.1
# Feedback may add this share of breakaway to what the reference needs, besides its answer to one count.
RESERVE = 0.1
# The margin is this many times what an axis at rest needs, so that a reference can arrive and leave.
SLACK = 1.15
# The axis may go so much faster than its reference, while it makes up an error.
OVERSHOOT = 1.15
# It also holds so many noise bands at least, in which a stuck shaft can show that its encoder is alive.
NOISE_BANDS = 8.0
# A reference is followed with an error, so it keeps this many times the room that the limiter needs for it,
COMFORT = 1.7
# unless the margins would then take more than this share of the travel.
MOST_MARGINS = 0.5
# If they take more than this even then, no range is left: `tune` had too little room to know them so well.
WIDEST_MARGINS = 0.9
# `tune` keeps the feedback so gentle that the margins take no more than this, or twice what they must.
CHATTER_MARGINS = 0.2

ENVELOPE = layout(
    low=END,
    high=END,
    unpowered_low=END,
    unpowered_high=END,
    held_s=float,
    reaction_s=float,
    speed_noise=float,
    comfort=float,  # A factor on the room that a reference needs.
    reserve=float,  # The command that feedback may add.
    lowest=float,  # The ends of the working range.
    highest=float,
)


def watchdog_time(info: RigInfo, period_s: float) -> float:
    """The device's, or what stands in for it on a rig with another safeguard."""
    return info.watchdog_s or max(DEFAULT_WATCHDOG_S, 3.0 * period_s)


def noise_band(resolution: float, noise: float) -> float:
    """How far the reading of a still shaft may wander: between two counts, or within its noise."""
    return max(1.1 * resolution, 6.0 * noise)


def describe_limiter(
    limiter: Record, limits: Limits, model: MotorModel, info: RigInfo, period_s: float, resolution: float
) -> None:
    band, stop_s = noise_band(resolution, model.noise), model.lag_s + 0.5 * (info.ramp_s or 0.0)
    back_emf = model.viscous if model.back_emf is None else model.back_emf
    # A load goes on across its backlash, and friction brakes only once its pre-sliding range is taken up.
    play = limiter["load"]["play"] = model.backlash + 2.0 * model.presliding
    for side, sign in (("low", -1), ("high", 1)):
        other, limit = limits.ends[::sign]
        limit -= sign * (band + play)
        describe_end(limiter[side]["end"], sign, limit, other, model, limits.brake)
        unpowered = model.with_terms(floating=max(model.floating, back_emf))
        describe_end(limiter[side]["unpowered"], sign, limit, other, unpowered, limits.brake)
    describe_observer(limiter["observer"], model, resolution, period_s)
    held_s = watchdog_time(info, period_s) + info.stop_delay_s + model.lag_s
    # One command may be lost, so the next has to do.
    fill(
        limiter,
        position=math.nan,
        period_s=period_s,
        noise_band=band,
        held_s=held_s,
        reaction_s=stop_s + 2.0 * period_s,
    )


@kernel
def room_to_approach(
    envelope: Record, sign: float, position: float, speed: float, acceleration: float
) -> float:
    """What a reference needs in the direction `sign`, in case the host falls silent or the supply fails."""
    end = envelope.high if sign > 0.0 else envelope.low
    unpowered = envelope.unpowered_high if sign > 0.0 else envelope.unpowered_low
    drive = MOST_GAIN * (end.gain * envelope.reserve + end.viscous * speed + max(acceleration, 0.0))
    # The command that carries a load is too much on a stronger supply.
    carried = max(load_at(end, position), 0.0) + gear_friction(end, position)
    surplus = MOST_GAIN * carried - max(least_resistance(end, position), 0.0)
    speed, drive = speed + envelope.speed_noise, end.gain * (end.fall + surplus) + drive
    silent = envelope.comfort * run_out(end, speed, drive, envelope.held_s)
    return float(max(silent, run_out(unpowered, OVERSHOOT * speed, drive, envelope.reaction_s)))


@kernel
def room_to_leave(envelope: Record, end: Record, position: float, drive: float) -> float:
    """What a reference that `drive` speeds away from `end` needs there, in case the wires are swapped."""
    starting = end.breakaway + gear_friction(end, position) - load_at(end, position)
    push = starting + envelope.reserve + drive / end.gain
    # The commands of a tick or two are on their way before the observer sees what they do.
    acceleration = most_acceleration(end, position, max(push, 0.0))
    return float(
        envelope.comfort * run_out(end, envelope.speed_noise, acceleration, 1.5 * envelope.reaction_s)
    )


@kernel
def _stand_at(envelope: Record, position: float) -> None:
    for end in (envelope.low, envelope.high, envelope.unpowered_low, envelope.unpowered_high):
        stand_at(end, position)


@kernel
def most_braking(envelope: Record, position: float, sign: float, braking: float) -> float:
    """The most of `braking` with which a reference that moves toward `sign` may come to rest at `position`.

    The command that brakes would drive it on if the wires were swapped, and back if the host fell silent.
    """
    ahead, behind = (envelope.high, envelope.low) if sign > 0.0 else (envelope.low, envelope.high)
    position = clip(position, envelope.lowest, envelope.highest)
    _stand_at(envelope, position)
    while braking > ahead.braking and not (
        room_to_leave(envelope, ahead, position, braking - ahead.braking) <= room(ahead, position)
        and room_to_approach(envelope, -sign, position, 0.0, braking - ahead.braking)
        <= room(behind, position)
    ):
        braking *= 0.8
    return braking


@kernel
def is_inside(envelope: Record, position: float, speed: float, acceleration: float) -> bool:
    """Whether a reference may go at `speed`, and gain `acceleration` in that direction."""
    ahead, behind = (envelope.high, envelope.low) if speed > 0.0 else (envelope.low, envelope.high)
    _stand_at(envelope, position)
    if not room_to_approach(envelope, ahead.sign, position, abs(speed), acceleration) <= room(
        ahead, position
    ):
        return False
    # From outside the working range it may always creep back in.
    left = room(behind, min(max(position, envelope.lowest), envelope.highest))
    drive = acceleration + ahead.viscous * abs(speed)
    return bool(acceleration <= 0.0 or room_to_leave(envelope, behind, position, drive) <= left)


def _margins(envelope: Record, limiter: Record, chatter: float, comfort: float) -> list[float]:
    """Set the envelope's reserves, and return what an axis at rest then needs at each end."""
    ends, observer = (limiter["low"]["end"], limiter["high"]["end"]), limiter["observer"]
    breakaway = max(end["breakaway"] for end in ends)
    reserve = RESERVE * breakaway + min(observer["response_noise"], 0.5 * breakaway) + chatter
    fill(envelope, low=ends[0], high=ends[1], held_s=limiter["held_s"], reaction_s=limiter["reaction_s"])
    fill(envelope, speed_noise=1.5 * observer["speed_noise"], reserve=reserve, comfort=comfort)
    fill(envelope, unpowered_low=limiter["low"]["unpowered"], unpowered_high=limiter["high"]["unpowered"])
    margins = []
    for side in (limiter["low"], limiter["high"]):
        end = side["end"]
        place = float(end["limit"]) if math.isfinite(end["limit"]) else 0.0
        needs = (
            bind(room_to_approach, envelope, float(end["sign"]), place, 0.0, 0.0)(),
            bind(room_to_leave, envelope, end, place, 0.0)(),
        )
        bands = NOISE_BANDS * comfort**2 * limiter["noise_band"] + 2.0 * end["presliding"]
        margins.append(float(SLACK * max(needs) + bands))
    return margins


def describe_envelope(envelope: Record, limiter: Record, gains: Gains | None) -> None:
    low, high = (float(limiter[side]["end"]["limit"]) for side in ("low", "high"))
    stiffness = gains.kp + gains.kd / (gains.filter_s + limiter["period_s"]) if gains else 0.0
    chatter = 0.5 * limiter["noise_band"] * stiffness
    # Where the travel is short the reserves give way, and the limiter trims the peaks of the command instead.
    for share in (1.0, 0.8, 0.6, 0.4, 0.2, 0.0):
        margins = _margins(envelope, limiter, share**2 * chatter, 1.0 + share * (COMFORT - 1.0))
        if sum(margins) <= MOST_MARGINS * (high - low):
            break
    if sum(margins) > WIDEST_MARGINS * (high - low):
        margins = [margin / WIDEST_MARGINS for margin in margins]
    limiter["load"]["tolerance"] = limiter["noise_band"] + 0.05 * min(margins)
    if math.isfinite(high):  # In round figures, which can be typed as they are printed.
        digits = 3 - math.floor(math.log10(max(high - low, *margins)))
        low = round(math.ceil((low + margins[0]) * 10.0**digits) / 10.0**digits, digits)
        high = round(math.floor((high - margins[1]) * 10.0**digits) / 10.0**digits, digits)
    fill(envelope, lowest=low, highest=high)


def find_working_range(
    limits: Limits, model: MotorModel, gains: Gains, info: RigInfo, period_s: float, resolution: float
) -> tuple[float, float]:
    """The lowest and the highest position that a reference may have. They cross in too short a travel."""
    if "coasting" in limits.unchecked:
        return limits.ends
    limiter, envelope = allocate(LIMITER), allocate(ENVELOPE)
    describe_limiter(limiter, limits, model, info, period_s, resolution)
    describe_envelope(envelope, limiter, gains)
    return float(envelope["lowest"]), float(envelope["highest"])


def most_kick(limits: Limits, model: MotorModel, info: RigInfo, period_s: float, resolution: float) -> float:
    """The most that one step of the encoder may move the command, so that chatter costs little of the travel.

    A host that falls silent leaves such a peak on the motor, and with little friction the axis then goes far.
    """
    limiter, envelope = allocate(LIMITER), allocate(ENVELOPE)
    describe_limiter(limiter, limits, model, info, period_s, resolution)
    low, high = limits.ends
    allowed = max(2.0 * sum(_margins(envelope, limiter, 0.0, COMFORT)), CHATTER_MARGINS * (high - low))
    kick, chatter = MAX_KICK, 0.5 * limiter["noise_band"] / max(encoder_step(model, resolution), 1e-300)
    while sum(_margins(envelope, limiter, kick * chatter, COMFORT)) > allowed:
        kick *= 0.8
    return kick
