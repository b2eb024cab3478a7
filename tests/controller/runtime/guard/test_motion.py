"""Both sides of the limits on position, speed and standing still, in both directions."""

import math
import random

import pytest
from pytest import approx

from stiction.controller.runtime.guard.faults import Fault
from tests.guards import (
    BAND,
    COUNT,
    COUNT_SPEED,
    ENDLESS,
    EXACT,
    Mass,
    Watched,
    both_ways,
    motor,
    put,
    ticks_to_trip,
)

STALL_COMMAND = 2.5 * 0.16 + 0.15


@both_ways
def test_the_position_trips_one_count_past_the_travel(sign):
    axis = Watched(sign * 4.0)
    axis.tick()
    assert not axis.fault
    axis.tick(sign * (4.0 + COUNT))
    assert axis.trip == (Fault.TRAVEL, sign * (4.0 + COUNT), sign * 4.0)


@both_ways
def test_a_guess_past_the_travel_is_no_fault(sign):
    axis = Watched(sign * 3.91)
    axis.move(sign * 4.0, ticks=2)
    axis.tick(fresh=False)
    assert abs(axis.position) > 4.0 and not axis.fault


@both_ways
def test_the_error_trips_just_past_its_limit(sign):
    axis = Watched()
    axis.tick(error=sign * 8.0)
    assert not axis.fault
    axis.tick(error=sign * 8.001)
    assert axis.trip == (Fault.FOLLOWING_ERROR, sign * 8.001, 8.0)


@both_ways
@pytest.mark.parametrize(("counts", "tripped_at"), [(40, None), (41, 42), (50, 5), (82, 1)])
def test_overspeed_trips_once_the_axis_is_a_tick_and_a_noise_band_ahead(sign, counts, tripped_at):
    axis = Watched(model=None, speed=40 * COUNT_SPEED, **ENDLESS)
    assert ticks_to_trip(axis, lambda _: axis.move(sign * counts * COUNT_SPEED)) == tripped_at
    assert not tripped_at or axis.trip == (
        Fault.OVERSPEED,
        approx(sign * counts * COUNT_SPEED),
        40 * COUNT_SPEED,
    )


@both_ways
def test_noise_cannot_trip_overspeed(sign):
    """Half of the ticks look faster than the limit."""
    axis = Watched(model=None, job={"noise": 2 * COUNT}, speed=COUNT_SPEED, **ENDLESS)
    dice = random.Random(0)
    assert (
        ticks_to_trip(axis, lambda tick: axis.tick(dice.gauss(0.5 * sign * tick, 2.0) * COUNT), 1000) is None
    )


@both_ways
def test_lost_samples_cannot_trip_overspeed(sign):
    axis = Watched(model=None, speed=40 * COUNT_SPEED, **ENDLESS)
    assert ticks_to_trip(axis, lambda tick: axis.move(sign * 40 * COUNT_SPEED, fresh=tick % 5 == 1)) is None


@both_ways
@pytest.mark.parametrize(
    ("rig", "credit", "level"),
    [
        ({}, 0.0, STALL_COMMAND),
        ({}, 0.2, STALL_COMMAND + 0.2),  # A load that it was seen to hold,
        ({}, 0.5, 0.95),  # but never so much that the command cannot get there.
        ({"command": 0.8}, 0.5, 0.95 * 0.8),
        ({"model": None}, 0.0, 0.95),
        ({"command": 0.4}, 0.0, 0.95 * 0.4),
        ({"model": motor(spring=-0.01, load=0.02), "position": (-4.0, 2.0)}, 0.0, STALL_COMMAND + 0.15),
    ],
)
def test_a_locked_shaft_with_a_flickering_count_stalls_and_a_lesser_push_does_not(sign, rig, credit, level):
    axis = Watched(unchecked=("coasting",), **rig)
    side = axis.sides(sign)[0]
    (side.trusted if sign > 0 else side.latest).credit = credit  # Either prediction's counts.
    for share, tripped_at in ((0.999, [None]), (1.001, [41, 42])):
        given = {"wanted": sign * share * level, "error": 1.0}
        assert (
            ticks_to_trip(axis, lambda tick, given=given: axis.tick(tick % 2 * COUNT, **given), 43)
            in tripped_at
        )
    assert axis.trip == (Fault.STALL, sign * 1.001 * level, approx(level))


@both_ways
@pytest.mark.parametrize(
    ("error", "pace", "stalls"),
    [(COUNT, 0.0, False), (1.01 * COUNT, 0.0, True), (0.0, 0.01, True), (0.0, math.nan, True)],
)
def test_holding_a_load_on_the_set_point_is_no_stall(sign, error, pace, stalls):
    axis = Watched(model=None)
    ticks_to_trip(axis, lambda _: axis.tick(wanted=sign, error=sign * error, pace=pace), most=45)
    assert axis.fault == (Fault.STALL if stalls else Fault.NONE)


@both_ways
def test_creeping_under_a_large_command_is_no_stall(sign):
    axis = Watched(model=None)
    assert ticks_to_trip(axis, lambda tick: axis.tick(sign * (tick // 19) * COUNT, sign, sign)) is None


def test_an_experiment_with_no_model_does_not_stall():
    axis = Watched(model=None, job={"path": None})
    assert ticks_to_trip(axis, lambda _: axis.tick(wanted=1.0, pace=math.nan), most=45) is None


@both_ways
@pytest.mark.parametrize(("swing", "stalls"), [(4.4, True), (6.1, False)])
def test_noise_is_not_motion(sign, swing, stalls):
    axis = Watched(model=None, info=EXACT, job={"noise": COUNT})
    took = ticks_to_trip(axis, lambda tick: axis.tick((-1) ** tick * swing * COUNT, sign, sign), most=45)
    assert bool(took) == stalls


@both_ways
@pytest.mark.parametrize(
    ("hidden", "given", "doubted"),
    [
        (0.17, {"error": 0.81}, True),  # 2 % of the travel, and a tenth of the error's limit.
        (0.17, {"error": -0.81}, True),
        (0.15, {"error": 0.81}, False),
        (0.17, {"error": 0.8}, False),
        (0.17, {"flags": 4}, True),  # Any fault.
        (0.17, {"withheld": True}, True),
        (0.17, {"error": 0.81, "step": 3 * BAND}, False),
    ],
)
def test_a_count_that_may_hide_motion_is_in_doubt(sign, hidden, given, doubted):
    axis, given = Watched(1.0), dict(given)
    side, axis.limiter.withheld = axis.sides(sign)[0], given.pop("withheld", False)
    side.trusted.position = side.latest.position = 1.0 + sign * hidden
    axis.tick(1.0 + given.pop("step", 0.0), **given)
    assert axis.guard.count_in_doubt == doubted


@both_ways
@pytest.mark.parametrize("follows", [True, False])
def test_a_count_that_runs_against_a_large_command_is_a_runaway_and_in_doubt(sign, follows):
    axis, mass = Watched(**ENDLESS), Mass()

    def tick(_):
        given = {"error": sign * 0.5 - mass.position} if follows else {"pace": math.nan}
        mass.tick(-axis.tick(mass.position, sign * 0.47, **given))

    assert 8 < ticks_to_trip(axis, tick) < 20 and axis.guard.count_in_doubt
    assert axis.trip == (Fault.RUNAWAY, approx(abs(axis.position), abs=BAND), BAND)


@both_ways
def test_a_simulated_rig_may_do_without_the_runaway_check(sign):
    axis = Watched(unchecked=("runaway",), **ENDLESS)
    put(axis.sides(sign)[0].reversal, retreat=0.1, defied_s=1.0)
    assert axis.tick(wanted=0.1) == 0.1


@both_ways
def test_a_lost_sample_does_not_show_that_the_encoder_is_alive(sign):
    axis = Watched()
    axis.sides(sign)[0].trusted.position = sign
    axis.tick(error=1.0, fresh=False)
    assert axis.guard.count_in_doubt


@both_ways
def test_an_experiment_has_no_reference_speed_to_allow_for(sign):
    axis = Watched()
    axis.tick(wanted=sign * 0.1, pace=math.nan)
    axis.tick(pace=math.nan)
    assert 0.0 < axis.sides(sign)[0].reversal.speed < 0.5


def test_a_sensor_with_no_steps_and_no_noise_stalls_too():
    axis = Watched(model=None, info=EXACT)
    assert ticks_to_trip(axis, lambda _: axis.tick(wanted=1.0, error=1.0)) and axis.fault == Fault.STALL


@pytest.mark.parametrize(("gain", "viscous"), [(0.05, 0.0), (0.2, 20.0)])
def test_a_slow_axis_has_the_time_that_it_needs_to_show_a_count(gain, viscous):
    axis = Watched(model=motor(gain=gain, viscous=viscous), **ENDLESS)
    acceleration = gain * (0.7 * 0.55 - 0.16)
    needed_s = 3.0 * math.sqrt(BAND / acceleration) + 2.0 * BAND * viscous / acceleration
    took = ticks_to_trip(axis, lambda _: axis.tick(wanted=1.0, error=1.0), most=300)
    assert axis.fault == Fault.STALL and took == pytest.approx(150.0 * needed_s, abs=2.0) and took > 100


@both_ways
@pytest.mark.parametrize(
    ("retreat", "defied", "defied_s", "doubted"),
    [
        (0.081, True, 0.0, True),
        (0.079, True, 0.0, False),
        (0.081, False, 0.0, False),
        (0.01, True, 0.01, True),
    ],
)
def test_a_count_that_may_have_run_backwards_is_in_doubt(sign, retreat, defied, defied_s, doubted):
    axis = Watched()
    put(axis.sides(sign)[0].reversal, retreat=retreat, defied=defied, defied_s=defied_s)
    axis.tick(error=sign * 0.81)
    assert axis.guard.count_in_doubt == doubted


@both_ways
@pytest.mark.parametrize(
    ("counts", "trusted", "latest", "alive"),
    [
        ((0, 0, 0, 9, 0), 0, 0, False),
        ((0, 0, 0, 9), 0, 9, False),
        ((0, 0, 0, 9, None), 0, 9, False),
        ((0, 0, 0, 9, 12), 9, 12, True),
        ((0, 0, 9), 0, 9, True),
        ((3, 3, 3, 9), 3, 9, True),
    ],
)
def test_one_wrong_count_does_not_show_that_a_still_encoder_is_alive(sign, counts, trusted, latest, alive):
    axis = Watched(model=motor(backlash=COUNT))
    for count in counts:
        axis.tick(sign * (count or 0) * COUNT, fresh=count is not None)
    side = axis.limiter.high
    assert (side.trusted.start, side.latest.start) == (sign * trusted * COUNT, sign * latest * COUNT)
    assert (side.still_s == 0.0) == alive


@both_ways
def test_the_anchor_follows_the_count_with_half_a_noise_band_of_play(sign):
    axis = Watched()
    axis.tick(sign * 3 * COUNT)
    assert axis.watch.anchor == approx(sign * (3 * COUNT - 0.5 * BAND))
