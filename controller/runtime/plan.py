"""Sets the core up for a job, and refuses one that cannot be done safely."""

import math

import numpy as np
from msgspec.structs import replace

from stiction.controller.laws.interface import GAIN_NAMES
from stiction.controller.laws.preview import lead_ticks
from stiction.controller.runtime.guard.checks import STALE_S, STALE_TICKS, STALL_S
from stiction.controller.runtime.guard.faults import IF_POSITION_IS_WRONG
from stiction.controller.runtime.guard.stopping import LEAST_GAIN, places
from stiction.controller.runtime.guard.working_range import (
    describe_envelope,
    describe_limiter,
    most_braking,
    noise_band,
    watchdog_time,
)
from stiction.controller.runtime.job import Job
from stiction.controller.runtime.reference.path import Path, path_extent
from stiction.errors import InputError, RefusedError
from stiction.firmware_bridge.rig import UNMEASURED, RigInfo
from stiction.kernel import bind
from stiction.records import MAX_AXES, Floats, Record, cells, fill

# Where `tune` had no current to go by, this share of the drag is taken for back-EMF, which makes no heat.
UNMEASURED_BACK_EMF = 0.8
# The reference stays this far inside the speed limit and the motor's strength, so feedback has room.
HEADROOM = 0.9
# Paths are checked this far ahead. Beyond it the shaper still holds them inside the working range.
CHECKED_TICKS = 1_000_000
# An axis that stands outside the working range can start if this share of the margin is left.
NEAREST_START = 0.3


def describe_rig(core: Record, info: RigInfo, period_s: float, resolution: float) -> None:
    """What holds for every job on this rig."""
    cells(core["tracker"]).view("u1")[:] = 0
    core["period_s"] = period_s
    fill(
        core["tracker"],
        axes=info.axes,
        counts=info.counts,
        modulus=info.count_modulus,
        resolution=resolution,
    )
    # The count of a device that adds whole turns to its sensor's reading has no bounds.
    if (sensor := info.absolute) and (not sensor.wraps or info.count_modulus == sensor.span):
        fill(core["tracker"], bounded=True, lowest_count=sensor.valid[0], highest_count=sensor.valid[1])
    fill(core["sample"], **UNMEASURED)


def plan(core: Record, job: Job, info: RigInfo) -> Floats:
    """Make `core` ready for `job`, keeping the position and the heat. Returns the path's table."""
    period_s = float(core["period_s"])
    heat = core["guard"]["watches"]["heat"].copy()
    kept = {name: core[name].copy() for name in ("sample", "tracker")}
    cells(core).view("u1")[:] = 0
    fill(core, **kept, period_s=period_s, tick=-1, serving=job.serving, follows=job.path is not None)
    core["guard"]["watches"]["heat"] = heat

    limits, path = job.limits, job.path or Path()
    ticks = None if job.duration_s is None else max(round(job.duration_s / period_s), 1)
    fill(
        core,
        last_tick=-1 if ticks is None else ticks - 1,
        polarity=job.model.polarity if job.model else 1,
        rest_position=_rest_position(job, info.axes),
        rest_speed=0.02 * limits.speed + core["tracker"]["resolution"] / period_s if job.model else math.inf,
    )
    fill(core["signals"], speed_mode=path.speed_mode, command_limit=limits.command, learning=job.learning)
    if job.gains:
        fill(core["signals"]["gains"], **{name: getattr(job.gains, name) for name in GAIN_NAMES})
    _plan_guard(core["guard"], job, info, period_s, float(core["tracker"]["resolution"]))
    _plan_shaper(core["shaper"], job, core["guard"])
    table = path.load(core["shaper"]["path"], period_s)
    _check_counter(core, job, info)
    if job.path:
        _check_working_range(core, job.unit)
    if not job.serving:
        check_position(core, job.unit)
        if job.path:
            _check_path(core, table, ticks, info.axes, job.unit)
    return np.vstack([table, _load_signal(core, job.signal, ticks, info.axes)]) if job.signal else table


def _load_signal(core: Record, signal: Path, ticks: int | None, axes: int) -> Floats:
    table, limit = signal.load(core["signal"], float(core["period_s"])), core["guard"]["command_limit"]
    if axes != 1 or table.shape[1] != 1:
        raise InputError("A signal of commands needs a rig with one axis, and one column. Give both.")
    least, most = path_extent(core["signal"], table, min(ticks or CHECKED_TICKS, CHECKED_TICKS), False)
    if max(-least, most) > limit:
        raise InputError(
            f"The command goes from {least:.6g} to {most:.6g}, and limits.command is {limit:g}. "
            "Give it as a fraction of full scale, within that limit."
        )
    core["signal_rows"] = len(table)
    return table


def _rest_position(job: Job, axes: int) -> list[float]:
    given = None if job.homing else job.limits.rest_position
    rests = [] if given is None else list(given) if isinstance(given, tuple) else [given]
    if len(rests) > axes:
        raise InputError(f"limits.rest_position has {len(rests)} values. Give one for each of {axes} axes.")
    return rests + [math.nan] * (MAX_AXES - len(rests))


def _plan_guard(guard: Record, job: Job, info: RigInfo, period_s: float, resolution: float) -> None:
    limits, model = replace(job.limits, position="none") if job.homing else job.limits, job.model

    def unless_off(check: str, limit: float | None) -> float:
        return math.inf if limit is None or check in limits.unchecked else limit

    low, high = limits.ends
    noise, nearly_full = model.noise if model else job.noise, 0.95 * limits.command
    fill(
        guard,
        low=low,
        high=high,
        checks_switches=not job.homing,
        speed_limit=unless_off("speed", limits.speed),
        acceleration_limit=math.inf,
        command_limit=limits.command,
        following_error=unless_off("following_error", limits.following_error),
        current_a=limits.current_a or math.inf,
        continuous_current_a=unless_off("heating", limits.continuous_current_a),
        continuous_command=unless_off("heating", limits.continuous_command),
        heating_time_s=limits.heating_time_s,
        # An experiment with no model cannot say how long its axis needs to show a count.
        stall_command=unless_off("stall", nearly_full if job.path else None),
        stall_s=STALL_S,
        runaway_command=math.inf,
        noise_band=noise_band(resolution, noise),
        rest_band=resolution + 3.0 * noise,
        period_s=period_s,
        overrun_s=watchdog_time(info, period_s),
        stale_limit=max(round(STALE_S / period_s), STALE_TICKS),
    )
    if model is None:
        return
    describe_limiter(guard["limiter"], limits, model, info, period_s, resolution)
    breakaway = max(model.starting_command(sign, at) for sign in (-1, 1) for at in places(low, high, model))
    stall_command = min(2.5 * breakaway + 0.15, nearly_full)
    # A slow axis takes a while to turn round within its noise band, and to leave that.
    acceleration = model.gain * max(LEAST_GAIN * stall_command - breakaway, 0.1 * stall_command)
    band = guard["noise_band"]
    showing_s = 3.0 * math.sqrt(band / acceleration) + 2.0 * band * model.viscous / acceleration
    back_emf = UNMEASURED_BACK_EMF * model.viscous if model.back_emf is None else model.back_emf
    fill(
        guard,
        has_model=True,
        limits_travel=bool(limits.travel) and "coasting" not in limits.unchecked,
        # Within backlash, or before a coupling winds up, only the rotor's own inertia is felt.
        acceleration_limit=unless_off("speed", 5.0 * model.gain),
        back_emf=back_emf / model.gain,
        stall_command=unless_off("stall", stall_command),
        stall_s=max(STALL_S, 1.5 * showing_s),
        runaway_command=unless_off("runaway", min(breakaway + 0.3, 0.6 * limits.command)),
    )


def _plan_shaper(shaper: Record, job: Job, guard: Record) -> None:
    limits, model = job.limits, job.model
    # With no model, a fifth of a second to top speed is gentle for most motors.
    drive, viscous, acceleration = math.inf, 0.0, limits.speed / 0.2
    if model:
        spare = limits.command - max(model.running_command(-1), model.running_command(1))
        drive, viscous = HEADROOM * model.gain * max(spare, 0.1 * limits.command), model.viscous
        acceleration = 0.6 * drive
        describe_envelope(shaper["envelope"], guard["limiter"], job.gains)
        fill(shaper, has_envelope=guard["limits_travel"], comfort=shaper["envelope"]["comfort"])
    if not shaper["has_envelope"]:
        fill(shaper["envelope"], lowest=guard["low"], highest=guard["high"])
    fill(shaper, speed_mode=bool(job.path and job.path.speed_mode), speed_limit=HEADROOM * limits.speed)
    fill(shaper, acceleration=limits.acceleration or acceleration, drive=drive, viscous=viscous)
    shaper["end_braking"] = shaper["acceleration"]
    # A feed-forward reads the reference as far as the lag, and the tick in which its command acts.
    shaper["committed"] = round(lead_ticks(model.lag_s if model else 0.0, guard["period_s"]) + 1.5)
    if shaper["has_envelope"]:
        envelope, most = shaper["envelope"], float(shaper["acceleration"])
        ends = (float(envelope["lowest"]), -1.0), (float(envelope["highest"]), 1.0)
        shaper["end_braking"] = min(bind(most_braking, envelope, *end, most)() for end in ends)
    # Feedback alone overshoots in speed, and pulls only as hard as the error that it is allowed.
    pull = 0.35 * model.gain * job.gains.kp * limits.following_error if model and job.gains else 0.0
    pull = max(pull, 0.02 * shaper["acceleration"]) if pull else math.inf
    fill(shaper, jump_acceleration=min(shaper["acceleration"], pull))
    fill(shaper, jump_speed=min(0.7 * shaper["speed_limit"], pull / viscous if viscous else math.inf))


def _check_counter(core: Record, job: Job, info: RigInfo) -> None:
    """The device must keep count, which must not wrap by half its range between two samples."""
    tracker, guard = core["tracker"], core["guard"]
    if tracker["counts"] and job.limits.speed > (top_speed := info.max_count_rate * tracker["resolution"]):
        raise InputError(
            f"limits.speed = {job.limits.speed:g} is more than the device can count: it loses some beyond "
            f"{info.max_count_rate:,.0f} counts a second. Keep it below {top_speed:.4g}, or fit a coarser "
            "encoder."
        )
    if tracker["counts"] and tracker["modulus"] and not tracker["absolute"]:
        top_speed = 0.5 * tracker["modulus"] * tracker["resolution"] / guard["overrun_s"]
        if job.limits.speed >= top_speed:
            raise InputError(
                f"limits.speed = {job.limits.speed:g} is too fast for a counter that wraps at "
                f"{tracker['modulus']}: a wrap could be missed. Keep it below {top_speed:.4g}, or read a "
                "wider counter."
            )
        # Nor may it while lost replies are ridden through.
        bearable_s = guard["overrun_s"] * top_speed / job.limits.speed
        guard["stale_limit"] = min(guard["stale_limit"], math.floor(bearable_s / core["period_s"]) - 1)


def working_range(core: Record) -> tuple[float, float]:
    """The lowest and the highest position that the job's references may have."""
    envelope = core["shaper"]["envelope"]
    return float(envelope["lowest"]), float(envelope["highest"])


def require_in_range(core: Record, unit: str, what: str, least: float, most: float, remedy: str) -> None:
    """Refuse `what`, which reaches from `least` to `most`, unless it keeps to the working range."""
    (lowest, highest), guard = working_range(core), core["guard"]
    if lowest <= least and most <= highest and guard["low"] < least and most < guard["high"]:
        return
    span = f"{least:.6g}" if least == most else f"from {least:.6g} to {most:.6g}"
    allowed = f"the travel [{guard['low']:g}, {guard['high']:g}]"
    if core["shaper"]["has_envelope"]:
        allowed = f"the working range [{lowest:g}, {highest:g}], which leaves room to stop inside {allowed}"
    raise InputError(f"{what} {span} {unit}, and must stay inside {allowed}. {remedy}")


def _check_working_range(core: Record, unit: str) -> None:
    (lowest, highest), guard = working_range(core), core["guard"]
    if not lowest < highest:
        needed = guard["high"] - highest + lowest - guard["low"]
        raise RefusedError(
            f"The travel [{guard['low']:g}, {guard['high']:g}] is too short to drive safely: this axis needs "
            f"{needed:.3g} {unit} to stop in if the computer, encoder or wiring fails. Give the machine "
            "more travel or damping, or the device a shorter watchdog time, and tune again."
        )
    for place in core["rest_position"]:
        if not math.isnan(place):
            require_in_range(core, unit, "limits.rest_position is", place, place, "Choose one further in.")


def check_position(core: Record, unit: str) -> None:
    """Refuse to arm outside the travel, or so near its end that swapped wires could take the axis past it."""
    guard, (lowest, highest) = core["guard"], working_range(core)
    low, high = float(guard["low"]), float(guard["high"])
    if core["shaper"]["has_envelope"] and core["follows"]:
        low, high = low + NEAREST_START * (lowest - low), high + NEAREST_START * (highest - high)
    for position in core["tracker"]["position"][: core["tracker"]["axes"]]:
        if not low <= position <= high:
            raise RefusedError(
                f"The axis stands at {position:.6g} {unit}, and can start only from [{low:.6g}, {high:.6g}]. "
                f"Move it back by hand. {IF_POSITION_IS_WRONG}"
            )


def _check_path(core: Record, table: Floats, ticks: int | None, axes: int, unit: str) -> None:
    if table.shape[1] not in (1, axes):
        raise InputError(
            f"The reference has {table.shape[1]} axes and the rig has {axes}. Give one, or {axes}."
        )
    lowest, highest = working_range(core)
    if math.isinf(highest):
        return
    integrate = bool(core["shaper"]["speed_mode"])
    least, most = path_extent(
        core["shaper"]["path"], table, min(ticks or CHECKED_TICKS, CHECKED_TICKS), integrate
    )
    position = float(core["tracker"]["position"][0])
    if integrate:
        least, most = position + least, position + most
    # A path may set out from where the axis stands, and the shaper lets it go no further out.
    slack = float(core["guard"]["noise_band"])
    least = lowest if min(position, lowest) - slack <= least < lowest and position < lowest else least
    most = highest if highest < most <= max(position, highest) + slack and position > highest else most
    require_in_range(core, unit, "The reference goes", least, most, "Make it smaller or shorter.")
