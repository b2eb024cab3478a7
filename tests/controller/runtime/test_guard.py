"""Both sides of each of the guard's limits, in both directions. `tests.benchmarks.mutants` runs these."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from stiction.controller.runtime.faults import Fault
from stiction.firmware_bridge.rig import DeviceFlag, RigInfo
from tests.guards import BREAKAWAY, COUNT, FLICKER, MODEL, PERIOD_S, Mass, Watched

both_ways = pytest.mark.parametrize("sign", [-1, 1])
approx = pytest.approx

ENDLESS = {"position": "none"}
EXACT = RigInfo("test", counts=False, count_modulus=0, watchdog_s=0.1)  # Positions with no steps.
COUNT_SPEED = COUNT / PERIOD_S
STALL_COMMAND = 2.5 * BREAKAWAY + 0.15


def ticks_to_trip(axis, tick, most=300):
    for number in range(1, most + 1):
        tick(number)
        if axis.fault:
            return number
    return None


# The link and the device.


@pytest.mark.parametrize(
    ("flag", "fault", "value"),
    [
        (DeviceFlag.RESET, Fault.DEVICE_RESET, 0),
        (DeviceFlag.ESTOP, Fault.ESTOP, 0),
        (DeviceFlag.LIMIT_LOW, Fault.LIMIT_SWITCH, 1.5),
        (DeviceFlag.LIMIT_HIGH, Fault.LIMIT_SWITCH, 1.5),
        (DeviceFlag.DRIVER_FAULT, Fault.DEVICE_FAULT, 12),
        (DeviceFlag.WATCHDOG, Fault.DEVICE_WATCHDOG, 0),
    ],
)
def test_each_flag_stops_it_and_the_first_fault_is_kept(flag, fault, value):
    axis = Watched(1.5)
    axis.sample.device_code = 12
    assert axis.tick(wanted=0.1, flags=DeviceFlag.INDEX) == 0.1
    assert axis.tick(wanted=0.1, flags=flag) == 0 and axis.trip == (fault, value, 0)
    assert axis.tick(wanted=0.1, error=100.0) == 0 and axis.trip == (fault, value, 0)


def test_homing_has_no_travel_and_may_touch_a_switch():
    axis = Watched(9.0, job={"homing": True})
    assert axis.tick(wanted=0.5, flags=DeviceFlag.LIMIT_HIGH) == 0.5


def test_six_missed_replies_in_a_row_are_ridden_through_and_seven_are_not():
    axis = Watched()
    assert ticks_to_trip(axis, lambda tick: axis.tick(fresh=tick == 7)) == 14
    assert axis.trip == (Fault.LINK_LOST, 7, 6)


def test_a_port_that_is_gone_stops_it_at_once():
    axis = Watched()
    axis.tick(fresh=False, flags=DeviceFlag.DISCONNECTED)
    assert axis.trip == (Fault.LINK_LOST, 1, 0)


@pytest.mark.parametrize(("watchdog_s", "ticks"), [(0.05, 5), (None, 10)])
def test_a_hold_up_stops_it_only_past_the_watchdog_time(watchdog_s, ticks):
    axis = Watched(info=RigInfo("test", watchdog_s=watchdog_s))
    axis.tick(ticks=ticks)
    assert not axis.fault
    axis.tick(ticks=ticks + 1)
    assert axis.trip == (Fault.OVERRUN, approx((ticks + 1) * PERIOD_S), ticks * PERIOD_S)


# Position and speed.


@both_ways
def test_travel(sign):
    axis = Watched(sign * 4.0)
    axis.tick()
    assert not axis.fault
    axis.tick(sign * (4.0 + COUNT))
    assert axis.trip == (Fault.TRAVEL, sign * (4.0 + COUNT), sign * 4.0)


@both_ways
def test_following_error(sign):
    axis = Watched()
    axis.tick(error=sign * 8.0)
    assert not axis.fault
    axis.tick(error=sign * 8.001)
    assert axis.trip == (Fault.FOLLOWING_ERROR, sign * 8.001, 8.0)


@both_ways
def test_speed_has_a_flicker_of_slack_and_must_be_over_twice_in_a_row(sign):
    axis = Watched(speed=40 * COUNT_SPEED, **ENDLESS)
    for counts in (43, 42, 42, 43, 42, 43):
        axis.move(sign * counts * COUNT_SPEED)
    assert not axis.fault
    axis.move(sign * 43 * COUNT_SPEED)
    assert axis.trip == (Fault.OVERSPEED, approx(sign * 43 * COUNT_SPEED), 40 * COUNT_SPEED)


@both_ways
@pytest.mark.parametrize("load", [0.0, 0.02])
def test_it_stops_when_half_as_much_again_as_its_coast_no_longer_fits(sign, load):
    model, speed = replace(MODEL, load=load), 60 * COUNT_SPEED
    needed = 1.5 * Mass(0.0, sign * (speed - FLICKER / PERIOD_S), model).coast()
    axis = Watched(model=model)
    ticks_to_trip(axis, lambda _: axis.move(sign * speed))
    fault, reach, limit = axis.trip
    assert (fault, limit) == (Fault.COASTING, sign * 4.0)
    assert reach == approx(axis.position + sign * needed, abs=0.002)
    assert 1 < (sign * reach - 4.0) / (speed * PERIOD_S) <= 2  # On the second tick.


@both_ways
@pytest.mark.parametrize(
    ("changes", "brake", "friction"),
    [
        ({"dead_zone": 0.04}, False, 0.06),  # A dead zone does not brake,
        ({"dead_zone": 0.1}, False, 0.025),
        ({"load": 0.05}, False, 1.5 * 0.025),  # a load leaves less of a friction that has eased,
        ({"load": 0.2}, False, 0.025),
        ({"load": 0.2}, True, 0.1),  # and a brake makes up for the load.
        ({"viscous": 0.0}, False, 0.1),
        ({"floating": 1.5}, False, 0.1),
        ({"floating": 2.0}, False, 0.1),
        ({"coulomb_forward": 0.0, "coulomb_backward": 0.0, "viscous": 0.0}, False, 1e-4),
    ],
)
def test_the_friction_that_it_counts_on_to_stop(sign, changes, brake, friction):
    model = replace(MODEL, **changes | {"load": -sign * changes.get("load", 0.0)})
    axis, speed = Watched(sign * 3.5, model, brake=brake), 8.0
    axis.move(sign * speed, ticks=2)
    speed = abs(axis.odometer.speed[0]) - FLICKER / PERIOD_S
    # The integral of v over the deceleration, from rest to that speed.
    speeds, viscous = np.linspace(0, speed, 2001), max(model.viscous - model.floating, 1e-3)
    needed = 1.5 * np.trapezoid(speeds / (model.gain * friction + viscous * speeds), speeds)
    assert axis.trip[:2] == (Fault.COASTING, approx(axis.position + sign * needed, rel=1e-4))


@both_ways
def test_each_direction_has_its_own_friction(sign):
    levels = {
        "coulomb_forward": 0.2,
        "breakaway_forward": 0.3,
        "coulomb_backward": 0.1,
        "breakaway_backward": 0,
    }
    guard = Watched(model=replace(MODEL, load=0.01, **levels)).guard
    end = guard.high if sign > 0 else guard.low
    assert (end.running, end.breakaway) == approx((0.21, 0.31) if sign > 0 else (0.09, 0.09))


def test_the_reach_of_a_held_command_is_tabled_for_those_who_plan_moves():
    end = Watched().guard.high
    mass = Mass(speed=2.0).drive(0.3, 0.115, step_s=1e-4)
    assert end.speed_kept * 2.0 + end.reach_s * 40.0 == approx(mass.speed, rel=1e-3)
    assert end.reach_s * 2.0 + end.reach_s2 * 40.0 == approx(mass.position, rel=1e-3)


@both_ways
def test_a_slow_axis_is_stopped_just_short_of_the_end(sign):
    axis = Watched(sign * 3.97)
    assert ticks_to_trip(axis, lambda _: axis.move(sign * 9 * COUNT_SPEED)) == 3
    assert axis.fault == Fault.COASTING


@both_ways
def test_single_fast_samples_near_an_end_do_not_stop_it(sign):
    axis = Watched(sign * 3.5)
    for speed in (6.0, 0.0, 6.0, 0.0):
        axis.move(sign * speed)
    assert not axis.fault


# The count.


@both_ways
@pytest.mark.parametrize(
    ("modulus", "count"), [(2**16, 0), (2**16, 2**15), (36001, 0), (2**32, 2**31), (0, 2**40)]
)
def test_a_count_that_wraps_or_starts_high_has_no_effect(sign, modulus, count):
    info = RigInfo("test", count_modulus=modulus, watchdog_s=0.1)
    axis = Watched(0.5, info=info, count=count - sign * 50)
    axis.move(sign * 20 * COUNT_SPEED, ticks=5)
    assert axis.position == 0.5 + sign * 100 * COUNT and not axis.fault
    assert axis.odometer.speed[0] == approx(sign * 20 * COUNT_SPEED)


@both_ways
def test_a_wrapping_count_takes_the_shorter_way_round(sign):
    axis = Watched(model=None, info=RigInfo("test", count_modulus=256, watchdog_s=0.1), speed=1.0)
    axis.guard.speed_limit = math.inf
    axis.tick(sign * 127 * COUNT)
    assert axis.position == sign * 127 * COUNT


@both_ways
def test_missed_samples_are_bridged_at_the_last_speed(sign):
    axis = Watched()
    axis.move(sign * 10 * COUNT_SPEED, ticks=2)
    axis.move(sign * 10 * COUNT_SPEED, ticks=3, fresh=False)
    assert axis.position == approx(sign * 50 * COUNT)
    axis.move(sign * 14 * COUNT_SPEED)
    assert axis.odometer.speed[0] == approx(sign * 11 * COUNT_SPEED)


@both_ways
@pytest.mark.parametrize(
    ("before", "missed", "speed_limit", "most"),
    [
        (0, 0, 50.0, 112),  # Five times the full acceleration for a tick, and four flickers;
        (0, 1, 50.0, 419),
        (30, 0, 50.0, 172),  # on top of twice the speed;
        (0, 0, 1.0, 40),  # but never over three times the speed limit.
    ],
)
def test_a_step_is_believed_only_if_the_axis_could_have_made_it(sign, before, missed, speed_limit, most):
    for counts in (most, most + 1):
        axis = Watched(speed=speed_limit, **ENDLESS)
        axis.move(sign * before * COUNT_SPEED, ticks=2)
        for _ in range(missed):
            axis.tick(fresh=False)
        axis.move(sign * counts * COUNT_SPEED)
        assert (axis.position == axis.reading) == (counts == most) and not axis.fault


@both_ways
@pytest.mark.parametrize(("apart", "tripped_at"), [(2, 8), (16, 64), (17, 85), (100, None)])
def test_one_wild_count_is_not_motion_and_repeated_ones_stop_it(sign, apart, tripped_at):
    axis = Watched()

    def tick(number):
        axis.tick(sign * 2.0 * (number % apart == 0))
        assert axis.position == 0

    assert ticks_to_trip(axis, tick, most=450) == tripped_at
    assert not tripped_at or axis.trip == (Fault.ENCODER_JUMPS, sign * 2.0, approx(0.1 + 4 * FLICKER))


@both_ways
def test_a_count_that_jumps_and_stays_is_never_believed(sign):
    axis = Watched()
    axis.move(sign * 100 * COUNT_SPEED, ticks=2)
    axis.reading -= sign * 0.45
    assert ticks_to_trip(axis, lambda _: axis.move(sign * 100 * COUNT_SPEED)) == 4
    fault, step, limit = axis.trip
    assert fault == Fault.ENCODER_JUMPS and axis.position == approx(sign * 600 * COUNT) and limit <= abs(step)


@both_ways
def test_a_wild_count_is_forgotten_once_a_sound_one_has_come(sign):
    axis = Watched()
    for counts in (150, 0, 100):
        axis.tick(sign * counts * COUNT)
    assert axis.position == sign * 100 * COUNT and axis.guard.wild_offset == 0


@both_ways
def test_a_wild_count_at_speed_does_not_spoil_the_next(sign):
    axis = Watched()
    axis.move(sign * 100 * COUNT_SPEED, ticks=2)
    axis.tick(sign * (300 - 700) * COUNT)
    assert axis.guard.wild_offset == approx(-sign * 700 * COUNT)
    axis.tick(sign * 400 * COUNT)
    assert axis.position == sign * 400 * COUNT


# Numbers that are none.


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize(
    ("name", "fault"),
    [("reading", Fault.BAD_SAMPLE), ("wanted", Fault.BAD_COMMAND), ("error", Fault.FOLLOWING_ERROR)],
)
def test_nothing_that_is_not_finite_reaches_the_motor(name, fault, bad):
    axis = Watched(0.5, info=EXACT)
    assert axis.tick(0.51, 0.1) == 0.1
    assert axis.tick(**{"wanted": 0.1, name: bad}) == 0 and axis.fault == fault
    assert name != "reading" or axis.guard.limit == 0
    assert axis.position == approx(0.52 if name == "reading" else 0.51)


anything = st.floats() | st.floats(-1.5, 1.5)
ticks = st.tuples(st.integers(-300, 300), anything, st.floats(-1, 1), st.booleans(), st.integers(1, 3))


@given(st.floats(-4, 4), st.floats(0.1, 1), st.lists(ticks, max_size=40), st.integers(0, 60))
def test_commands_are_finite_within_limits_and_zero_after_a_fault(start, limit, history, estop_at):
    axis, faulted = Watched(start, command=limit), Fault.NONE
    for number, (counts, wanted, error, fresh, elapsed) in enumerate(history):
        flags = DeviceFlag.ESTOP * (number == estop_at)
        command = axis.tick(
            axis.reading + counts * COUNT, wanted, error, fresh=fresh, flags=flags, ticks=elapsed
        )
        assert faulted in (Fault.NONE, axis.fault)
        faulted = axis.fault
        assert faulted or (math.isfinite(wanted) and number < estop_at)
        assert command == 0 if faulted else abs(command) <= min(limit, abs(wanted)) and command * wanted >= 0


@both_ways
def test_the_command_is_limited_and_that_is_no_fault(sign):
    axis = Watched(command=0.5, **ENDLESS)
    assert axis.tick(wanted=sign * 0.5) == sign * 0.5 and not axis.guard.watches[0].limited
    assert axis.tick(wanted=sign * 0.501) == sign * 0.5 and axis.guard.watches[0].limited
    assert not axis.fault


# Current and heat.


@both_ways
def test_current(sign):
    axis = Watched(current_a=2.0)
    axis.tick(current_a=sign * 2.0)
    assert not axis.fault
    axis.tick(current_a=sign * 2.001)
    assert axis.trip == (Fault.OVERCURRENT, sign * 2.001, 2.0)


@both_ways
def test_an_infinite_current_is_a_bad_sample_and_leaves_the_heat_sound(sign):
    axis = Watched(continuous_current_a=1.0)
    axis.tick(current_a=sign * math.inf)
    assert axis.trip == (Fault.BAD_SAMPLE, sign * math.inf, 0) and axis.guard.watches[0].heat == 0


@both_ways
@pytest.mark.parametrize("rated", ["current", "command", "command, with a current measured"])
@pytest.mark.parametrize("share", [0.99, 1.2, 2.0])
def test_heat_follows_the_square_of_the_drive(sign, rated, share):
    rating = 3.0 if rated == "current" else 0.25
    limits = {"continuous_current_a" if rated == "current" else "continuous_command": rating}
    axis = Watched(heating_time_s=0.5, **limits, **ENDLESS)
    given = {"current_a" if rated == "current" else "wanted": sign * share * rating}
    if rated.endswith("measured"):
        given["current_a"] = 50.0
    took = ticks_to_trip(axis, lambda _: axis.move(sign * 1.0, **given))
    if share < 1:
        assert took is None
    else:
        # A command heats from the tick after it is given.
        assert took - (rated != "current") == math.ceil(math.log(1 - share**-2) / math.log(0.5 / 0.51))
        assert axis.trip == (Fault.OVERHEAT, approx(1.015 * rating, rel=0.015), rating)


def test_arming_again_forgets_all_but_the_heat():
    used = Watched()
    used.speed_up(-3.0, wanted=0.9, error=1.0)
    for reading in (None, None, None, 3.0):
        used.tick(reading, 0.9, 1.0)
    watch = used.guard.watches[0]
    heat, watch.fast_ticks, watch.doomed_ticks, watch.mirror.defied_s, watch.mirror.gained = (
        watch.heat,
        1,
        1,
        1,
        1,
    )
    used.guard.stale_ticks, used.guard.count_in_doubt, watch.limited = 3, True, True
    watch.nudged_s = watch.resisted = watch.stopped_by = watch.wanted = watch.command = 1.0
    used.odometer.position[0] = 0.0
    used.rearm()
    assert watch.heat == heat > 0
    for name in ("stale_ticks", "wild_score", "wild_offset", "count_in_doubt"):
        assert getattr(used.guard, name) == 0
    names = "fast_ticks doomed_ticks anchor moved_to stopped_by still_s nudged_s stalled_s reference wanted"
    for name in (*names.split(), "command", "limited", "resisted"):
        assert getattr(watch, name) == 0, name
    assert watch.mirror.direction == watch.mirror.gained == watch.mirror.defied_s == 0
    for ghost in (watch.ghost_low, watch.ghost_high):
        assert (ghost.position, ghost.speed, ghost.paused) == (0, 0, False)


# A shaft that does not turn.


@both_ways
@pytest.mark.parametrize(
    ("rig", "level"),
    [
        (ENDLESS, STALL_COMMAND),
        ({}, STALL_COMMAND),
        ({"model": None}, 0.95),
        ({"command": 0.4}, 0.95 * 0.4),
        ({"model": replace(MODEL, spring=-0.01, load=0.02), "position": (-4.0, 2.0)}, STALL_COMMAND + 0.15),
    ],
)
def test_a_locked_shaft_with_a_flickering_count_stalls_and_a_lesser_push_does_not(sign, rig, level):
    axis = Watched(**rig)
    assert ticks_to_trip(axis, lambda tick: axis.tick(tick % 2 * COUNT, sign * 0.999 * level), 60) is None
    assert ticks_to_trip(axis, lambda tick: axis.tick(tick % 2 * COUNT, sign * 1.001 * level)) in (41, 42)
    assert axis.trip == (Fault.STALL, sign * 1.001 * level, approx(level))


@both_ways
def test_creeping_under_a_large_command_is_no_stall(sign):
    axis = Watched(**ENDLESS)
    assert ticks_to_trip(axis, lambda tick: axis.tick(sign * (tick // 12) * COUNT, sign * 0.59)) is None


@both_ways
def test_noise_is_not_motion(sign):
    axis = Watched(model=replace(MODEL, noise=COUNT), **ENDLESS)
    assert ticks_to_trip(axis, lambda tick: axis.tick((-1) ** tick * 4 * COUNT, sign * 0.9)) in (41, 42)
    axis = Watched(model=replace(MODEL, noise=COUNT), **ENDLESS)
    assert ticks_to_trip(axis, lambda tick: axis.tick((-1) ** tick * 5 * COUNT, sign * 0.58)) is None


# Caps near the ends.

SPRUNG = replace(MODEL, spring=0.004, load=0.02)


@both_ways
@pytest.mark.parametrize("missed", [0, 3])
@pytest.mark.parametrize("model", [MODEL, SPRUNG])
def test_the_cap_is_what_a_silent_host_could_leave_on_until_the_watchdog(sign, missed, model):
    axis = Watched(sign * 1.5, model)
    command = axis.move(sign * 30 * COUNT_SPEED, wanted=sign * 1.0)
    seen = axis.position
    for _ in range(missed):
        command = axis.tick(wanted=sign * 1.0, fresh=False)
    held = replace(model, spring=0.0, load=model.load + model.spring * seen)
    mass = Mass(seen, sign * 30 * COUNT_SPEED, held).drive(command, 0.115 + missed * PERIOD_S)
    mass.model = replace(model, spring=0.0)  # Its help is not counted on.
    assert sign * mass.position + 1.5 * mass.coast() == approx(3.99, abs=0.012)


@both_ways
@pytest.mark.parametrize("missed", [0, 2])
def test_braking_is_capped_to_what_swapped_wires_could_turn_into_driving(sign, missed):
    axis = Watched(sign * 3.0)
    axis.move(sign * 30 * COUNT_SPEED, ticks=2)
    command = axis.move(sign * 30 * COUNT_SPEED, wanted=-sign * 1.0)
    seen = axis.position
    for _ in range(missed):
        command = axis.tick(wanted=-sign * 1.0, fresh=False)
    mass = Mass(seen, sign * 30 * COUNT_SPEED).drive(-command, 0.03 + missed * PERIOD_S)
    assert sign * mass.position + 1.5 * mass.coast() == approx(3.998, abs=0.004)


@both_ways
@pytest.mark.parametrize(("added", "seen"), [(-0.01, 0.0), (0.0, 0.0), (0.08, 0.08), (0.2, BREAKAWAY)])
def test_the_cap_rises_by_a_load_that_is_seen_up_to_the_friction(sign, added, seen):
    model = replace(MODEL, gain=2000.0, spring=0.001)
    axis = Watched(model=model, info=EXACT, position=(-90.0, 90.0), speed=500.0)
    mass, watch = Mass(0.0, sign * 30.0, replace(model, load=sign * added)), axis.guard.watches[0]
    axis.move(sign * 30.0, ticks=2)
    mass.position, history = axis.position, []
    for _ in range(60):
        command = axis.tick(mass.drive(watch.command).position, sign * 1.0)
        history.append(watch.resisted)
    assert history[-1] == approx(seen * (1 if added > BREAKAWAY else 0.94), abs=0.012) and not axis.fault
    mass.drive(command, 0.115).model = model
    assert added < 0 or sign * mass.position + 1.5 * mass.coast() < 90.0


@both_ways
def test_what_was_seen_of_a_load_holds_only_while_it_is_capped_and_moves_that_way(sign):
    def pushed(wanted, next_speed=3.0, next_wanted=1.0, resisted=0.1):
        axis = Watched(sign * 1.5)
        axis.move(sign * 3.0, ticks=2)
        axis.move(sign * 3.0, wanted=sign * wanted)
        axis.guard.watches[0].resisted = resisted
        return sign * axis.move(sign * next_speed, wanted=sign * next_wanted)

    assert pushed(0.2) - pushed(0.2, resisted=0.0) == approx(0.1 * 0.2 / 0.21)
    assert pushed(1.0, 0.5) > pushed(1.0, 0.5, resisted=0.0) > pushed(0.2, 0.5, resisted=0.0) + 0.05
    assert pushed(1.0, -3.0) == pushed(1.0, -3.0, resisted=0.0)
    assert pushed(0.2, next_wanted=-1.0) == pushed(0.2, next_wanted=-1.0, resisted=0.0)
    assert pushed(0.2, next_wanted=0.21) == 0.21


@both_ways
def test_speed_away_from_an_end_earns_no_larger_cap(sign):
    leaving, resting = Watched(sign * (3.0 + 30 * COUNT)), Watched(sign * 3.0, unchecked=("stall",))
    assert leaving.move(-sign * 30 * COUNT_SPEED, wanted=sign * 1.0) == resting.tick(wanted=sign * 1.0)


@both_ways
def test_a_command_that_fits_passes_exactly_and_one_that_cannot_is_zero(sign):
    assert Watched().move(sign * 3.0, wanted=sign * 0.3) == sign * 0.3
    assert Watched(sign * 3.8).move(sign * 8.0, wanted=sign * 0.3) == 0
    assert Watched(sign * 3.8, unchecked=("coasting",)).move(sign * 8.0, wanted=sign * 0.3) == sign * 0.3


@both_ways
def test_a_shaft_stuck_at_an_end_is_nudged_ever_harder_until_it_leaves(sign):
    axis = Watched(sign * 4.0, replace(MODEL, spring=0.005), unchecked=("stall",))
    for _ in range(50):
        axis.tick()
    commands = [-sign * axis.tick(wanted=-sign * 0.3) for _ in range(21)]
    assert commands[:11] == approx([BREAKAWAY * (1 + tick / 20) - 0.02 for tick in range(11)])
    assert commands[-1] == 0.3


@both_ways
@pytest.mark.parametrize(("counts", "nudged"), [(2, True), (3, False)])
def test_a_shaft_that_already_moves_is_not_nudged_into_an_end(sign, counts, nudged):
    axis = Watched(sign * 3.98)
    assert (axis.move(sign * counts * COUNT_SPEED, wanted=sign * 0.3) == sign * BREAKAWAY) == nudged
