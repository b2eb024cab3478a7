"""Counts that wrap, go missing or jump."""

import math

import pytest
from pytest import approx

from stiction.controller.runtime.guard.faults import Fault
from stiction.firmware_bridge.rig import DeviceFlag, RigInfo
from tests.guards import (
    BAND,
    COUNT,
    COUNT_SPEED,
    ENDLESS,
    EXACT,
    Watched,
    both_ways,
    motor,
    put,
    ticks_to_trip,
)


@both_ways
@pytest.mark.parametrize(
    ("modulus", "count"), [(2**16, 0), (2**16, 2**15), (36001, 0), (2**32, 2**31), (0, 2**40)]
)
def test_a_count_that_wraps_or_starts_high_has_no_effect(sign, modulus, count):
    axis = Watched(0.5, info=RigInfo("test", count_modulus=modulus), count=count - int(sign) * 50)
    axis.move(sign * 20 * COUNT_SPEED, ticks=5)
    assert axis.position == 0.5 + sign * 100 * COUNT and not axis.fault
    assert axis.tracker.speed[0] == approx(sign * 20 * COUNT_SPEED)


@both_ways
def test_a_wrapping_count_takes_the_shorter_way_round(sign):
    axis = Watched(model=None, info=RigInfo("test", count_modulus=256), speed=1.0)
    axis.guard.speed_limit = math.inf
    axis.tick(sign * 127 * COUNT)
    assert axis.position == sign * 127 * COUNT


def test_no_gap_is_ridden_through_in_which_the_counter_could_wrap_unseen():
    axis = Watched(info=RigInfo("test", count_modulus=2**16), speed=200.0)
    blind_ticks = ticks_to_trip(axis, lambda _: axis.tick(fresh=False))
    assert blind_ticks == 2**15 * COUNT_SPEED // 200.0 and axis.fault == Fault.LINK_LOST


@both_ways
def test_missed_samples_are_bridged_at_the_last_speed(sign):
    axis = Watched()
    axis.move(sign * 10 * COUNT_SPEED, ticks=2)
    axis.move(sign * 10 * COUNT_SPEED, ticks=3, fresh=False)
    assert axis.position == approx(sign * 50 * COUNT)
    axis.move(sign * 14 * COUNT_SPEED)
    assert axis.tracker.speed[0] == approx(sign * 11 * COUNT_SPEED)


@both_ways
@pytest.mark.parametrize(
    ("before", "missed", "commands", "speed_limit", "most"),
    [
        (0, 0, (), 50.0, 8),  # Eight noise bands,
        (30, 0, (), 50.0, 68),  # on top of twice the speed;
        (30, 1, (), 50.0, 128),
        (0, 0, (0.5,), 50.0, 213),  # more under a command, which may spin a rotor within its backlash;
        (0, 0, (-0.5, 0.0), 50.0, 172),
        (0, 0, (0.5,), 1.0, 39),  # but never over three times the speed limit.
    ],
)
def test_a_step_is_believed_at_once_only_if_the_motor_could_have_made_it(
    sign, before, missed, commands, speed_limit, most
):
    for counts in (most, most + 1):
        axis = Watched(speed=speed_limit, **ENDLESS)
        axis.move(sign * before * COUNT_SPEED, ticks=2)
        for command in commands:
            axis.tick(wanted=command)
        for _ in range(missed):
            axis.tick(fresh=False)
        axis.move(sign * counts * COUNT_SPEED)
        assert (axis.position == axis.reading) == (counts == most)


@both_ways
@pytest.mark.parametrize(("counts", "believed"), [(28, True), (29, False)])
def test_a_knock_may_take_the_axis_across_its_backlash(sign, counts, believed):
    axis = Watched(model=motor(backlash=20 * COUNT), **ENDLESS)
    axis.tick(sign * counts * COUNT)
    assert (axis.position == axis.reading) == believed


@both_ways
@pytest.mark.parametrize(("then", "believed"), [(74, False), (75, True), (418, True), (419, False)])
def test_a_jolt_raises_no_command_until_the_axis_goes_on_as_a_hand_could_move_it(sign, then, believed):
    axis = Watched(**ENDLESS)
    assert axis.tick(sign * 50 * COUNT, -sign * 0.5) == 0.0 == axis.position
    axis.tick(sign * then * COUNT)
    assert (axis.position == axis.reading) == believed == (axis.guard.wild_score == 0.0)


@both_ways
@pytest.mark.parametrize(("then", "forgiven"), [(2, False), (8, True)])
def test_a_real_jolt_takes_back_its_own_score_and_no_more(sign, then, forgiven):
    axis = Watched(**ENDLESS)
    put(axis.guard, wild_score=3.0, wild_offset=sign * 5 * COUNT)
    axis.tick(sign * then * COUNT)
    assert axis.guard.wild_score == approx(2.99 - forgiven)


@both_ways
def test_a_count_that_jumps_to_and_fro_by_little_is_not_chased(sign):
    axis, commands = Watched(**ENDLESS), []

    def tick(number):
        axis.reading = sign * 60 * COUNT * (number % 3 > 0)
        commands.append(axis.tick(wanted=-10.0 * axis.reading))

    assert ticks_to_trip(axis, tick) == 5 and axis.fault == Fault.ENCODER_JUMPS and not any(commands)


@both_ways
def test_a_step_of_just_what_is_possible_is_believed(sign):
    axis = Watched(model=None, info=EXACT, speed=100.0, **ENDLESS)
    axis.tick(sign * 3.0)
    assert axis.position == sign * 3.0


@both_ways
@pytest.mark.parametrize(("apart", "tripped_at"), [(2, 8), (16, 64), (17, 85), (100, None)])
def test_one_wild_count_is_not_motion_and_repeated_ones_stop_it(sign, apart, tripped_at):
    axis = Watched(**ENDLESS)

    def tick(number):
        axis.tick(sign * 2.0 * (number % apart == 0))
        assert axis.position == 0

    assert ticks_to_trip(axis, tick, most=400) == tripped_at
    assert not tripped_at or axis.trip == (Fault.ENCODER_JUMPS, sign * 2.0, approx(0.1 + 8 * BAND))


@both_ways
@pytest.mark.parametrize(("speed", "jump"), [(0, 200), (100, -450), (100, 300)])
def test_a_count_that_jumps_and_stays_is_never_believed(sign, speed, jump):
    axis = Watched(**ENDLESS)
    axis.move(sign * speed * COUNT_SPEED, ticks=2)
    axis.reading += sign * jump * COUNT
    assert ticks_to_trip(axis, lambda _: axis.move(sign * speed * COUNT_SPEED)) == 4
    fault, step, limit = axis.trip
    assert fault == Fault.ENCODER_JUMPS and axis.position == approx(sign * 6 * speed * COUNT)
    assert limit == abs(step)


@both_ways
@pytest.mark.parametrize("speed", [0, 50])
@pytest.mark.parametrize(("offset", "believed"), [(-20, True), (140, True), (160, False)])
def test_after_a_wild_count_the_next_is_believed_if_nearer_the_old_course(sign, speed, offset, believed):
    axis = Watched(**ENDLESS)
    axis.move(sign * speed * COUNT_SPEED, ticks=2)
    axis.tick(sign * (3 * speed + 300) * COUNT)
    axis.tick(sign * (4 * speed + offset) * COUNT)
    assert (axis.position == axis.reading) == believed


@both_ways
def test_a_wild_count_is_forgotten_once_a_sound_one_has_come(sign):
    axis = Watched()
    for counts in (12, 0, 8):
        axis.tick(sign * counts * COUNT)
    assert axis.position == sign * 8 * COUNT


@pytest.mark.parametrize(
    ("count", "flags", "trip"),
    [
        (98, 0, None),
        (103, 0, None),
        (97, 0, (Fault.SENSOR_RANGE, 97.0, 98.0)),
        (104, 0, (Fault.SENSOR_RANGE, 104.0, 103.0)),
        (98, DeviceFlag.SENSOR_FAULT, (Fault.SENSOR_FAULT, 98.0, 103.0)),
    ],
)
def test_an_unreadable_sample_is_no_position_and_the_fourth_stops_the_rig(count, flags, trip):
    axis = Watched(count=100)
    put(axis.tracker, bounded=True, lowest_count=98, highest_count=103)
    commands = [axis.tick((count - 100) * COUNT, 0.01, flags=flags) for _ in range(3)]
    assert not axis.fault and (commands, axis.position == 0.0) == (
        ([0.0] * 3, True) if trip else ([0.01] * 3, False)
    )
    axis.tick(flags=flags)
    assert axis.trip == (trip or (Fault.NONE, 0.0, 0.0))


@both_ways
def test_a_reversed_sensor_counts_down_as_the_position_rises(sign):
    axis = Watched()
    axis.tracker.reversed = True
    axis.tick(sign * 2 * COUNT)
    assert axis.position == -sign * 2 * COUNT
