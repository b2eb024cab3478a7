"""The margins at the ends of the travel, and how a reference may move near them."""

import math

import numpy as np
import pytest
from msgspec.structs import replace
from pytest import approx

from stiction.controller.model.linear import MAX_KICK, encoder_step
from stiction.controller.model.tuning import Gains
from stiction.controller.runtime.guard import working_range as ranges
from stiction.controller.runtime.guard.stopping import most_acceleration, run_out
from stiction.errors import RefusedError
from stiction.firmware_bridge.rig import RigInfo
from tests.guards import (
    BAND,
    COUNT,
    ENDLESS,
    INFO,
    LIMITS,
    MODEL,
    PERIOD_S,
    Watched,
    bind,
    both_ways,
    call,
    loaded,
    motor,
    threshold,
    view,
)

GAINS = Gains(kp=4.0, kd=0.3, filter_s=0.005)
CHATTER = 0.5 * BAND * (4.0 + 0.3 / 0.015)


def envelope_of(model=MODEL, gains=GAINS, **limits):
    axis = Watched(model=model, job={"gains": gains, "path": None}, **limits)
    return view(axis.core["shaper"]["envelope"]), axis.limiter


def ends_of(envelope, sign):
    return (envelope.low, envelope.high)[:: -int(sign)]


def margin(envelope, end, presliding=0.0):
    place = end.limit if math.isfinite(end.limit) else 0.0
    for one in (end, envelope.unpowered_high if end.sign > 0 else envelope.unpowered_low):
        one.braking = one.brakings[16]  # From a quarter of the travel.
    needs = (
        call(ranges.room_to_approach, envelope, end.sign, place, 0.0, 0.0),
        call(ranges.room_to_leave, envelope, end, place, 0.0),
    )
    return 1.15 * max(needs) + 8.0 * envelope.comfort**2 * BAND + 2.0 * presliding


def test_a_device_with_no_watchdog_is_given_a_tenth_of_a_second_or_three_ticks():
    assert [ranges.watchdog_time(RigInfo("test"), period_s) for period_s in (0.01, 0.25)] == [0.1, 0.75]


def test_the_noise_band_spans_a_count_or_six_deviations():
    assert (ranges.noise_band(1.0, 0.1), ranges.noise_band(1.0, 0.5)) == (1.1, 3.0)


@pytest.mark.parametrize(("noise", "gains", "chatter"), [(0.0, GAINS, CHATTER), (4 * COUNT, None, 0.0)])
def test_the_reserve_covers_feedback_and_noise(noise, gains, chatter):
    envelope, limiter = envelope_of(motor(noise=noise, breakaway_forward=0.2), gains, position=(-40.0, 40.0))
    observer = limiter.observer
    assert envelope.reserve == approx(0.02 + (0.1 if noise else observer.response_noise) + chatter)
    assert (envelope.speed_noise, envelope.comfort) == (1.5 * observer.speed_noise, 1.7)


@both_ways
@pytest.mark.parametrize(("acceleration", "counted"), [(10.0, 10.0), (-10.0, 0.0)])
def test_an_approach_needs_room_for_its_command_to_stand_until_the_watchdog(sign, acceleration, counted):
    envelope, _ = envelope_of(loaded(sign))
    end, drive = ends_of(envelope, sign)[0], 1.3 * (200.0 * envelope.reserve + 2.0 * 3.0 + counted)
    needed = call(run_out, end, 3.0 + envelope.speed_noise, drive + 200.0 * (0.068 + 0.3 * 0.02), 0.105)
    assert call(ranges.room_to_approach, envelope, sign, sign * 2.0, 3.0, acceleration) == approx(
        envelope.comfort * needed
    )


@both_ways
@pytest.mark.parametrize(("load", "surplus"), [(0.2, 1.3 * 0.3 - 0.275), (-0.02, 1.3 * 0.01)])
def test_a_load_and_its_gear_friction_need_room_for_a_stronger_supply(sign, load, surplus):
    envelope, _ = envelope_of(motor(load=sign * load, friction_per_load=0.5), position=(-40.0, 40.0))
    end = ends_of(envelope, sign)[0]
    drive = 200.0 * (1.3 * envelope.reserve + end.fall + surplus)
    needed = call(run_out, end, envelope.speed_noise, drive, 0.105)
    assert call(ranges.room_to_approach, envelope, sign, 0.0, 0.0, 0.0) == approx(1.7 * needed)


@both_ways
@pytest.mark.parametrize(("load", "drive"), [(0.02, 20.0), (0.5, 0.0), (-0.2, -100.0), (-0.2, -400.0)])
def test_leaving_needs_room_for_its_command_to_act_the_wrong_way(sign, load, drive):
    envelope, _ = envelope_of(motor(load=sign * load, friction_per_load=0.5), position=(-40.0, 40.0))
    end, push = (
        ends_of(envelope, sign)[0],
        max(0.16 + 0.5 * abs(load) - load + envelope.reserve + drive / 200.0, 0.0),
    )
    needed = call(run_out, end, envelope.speed_noise, call(most_acceleration, end, 0.0, push), 1.5 * 0.025)
    assert call(ranges.room_to_leave, envelope, end, 0.0, drive) == approx(1.7 * needed)


@both_ways
@pytest.mark.parametrize(
    ("watchdog_s", "fields"),
    [(0.1, {}), (0.01, {}), (0.01, {"viscous": 200.0, "back_emf": None, "coulomb": 0.04})],
)
def test_each_margin_holds_the_greatest_need_and_is_rounded_inward(sign, watchdog_s, fields):
    info, model = RigInfo("test", watchdog_s=watchdog_s), loaded(sign, presliding=0.01, **fields)
    envelope, limiter = envelope_of(model, info=info, position=(-3.0, 4.0))
    low, high = (margin(envelope, end, 0.01) for end in (envelope.low, envelope.high))
    assert envelope.lowest == math.ceil((BAND + 2 * 0.01 - 3.0 + low) * 1000.0) / 1000.0
    assert envelope.highest == math.floor((4.0 - BAND - 2 * 0.01 - high) * 1000.0) / 1000.0
    assert limiter.load.tolerance == approx(BAND + 0.05 * min(low, high))
    limits = replace(LIMITS, position=(-3.0, 4.0))
    assert ranges.find_working_range(limits, model, GAINS, info, PERIOD_S, COUNT) == (
        envelope.lowest,
        envelope.highest,
    )


def test_an_endless_axis_and_an_unchecked_one_have_no_margins():
    envelope, limiter = envelope_of(motor(spring=0.05), info=RigInfo("test", watchdog_s=0.01), **ENDLESS)
    assert (envelope.lowest, envelope.highest) == (-math.inf, math.inf)
    assert limiter.load.tolerance == approx(BAND + 0.05 * margin(envelope, envelope.high))
    unchecked = replace(LIMITS, unchecked=("coasting",))
    assert ranges.find_working_range(unchecked, MODEL, GAINS, INFO, PERIOD_S, COUNT) == (-4.0, 4.0)


def test_in_a_short_travel_the_reserves_give_way_in_fifths_to_keep_half_of_it():
    reach, ample = 4.0, envelope_of()[0].reserve
    for share in (1.0, 0.8, 0.6, 0.4, 0.2, 0.0):
        envelope, _ = envelope_of(position=(1.0 - reach, 1.0 + reach))
        assert (envelope.comfort, envelope.reserve) == approx(
            (1.0 + 0.7 * share, ample - (1.0 - share**2) * CHATTER)
        )
        least = 2.0 * margin(envelope, envelope.high) + BAND
        assert envelope_of(position=(0.0, 2.002 * least))[0].comfort == envelope.comfort
        reach = 0.999 * least


@pytest.mark.parametrize("travel", [0.001, 0.3])
def test_a_travel_with_no_room_to_stop_is_refused(travel):
    with pytest.raises(RefusedError, match="too short"):
        Watched(position=(0.0, travel))


def test_a_range_of_less_than_a_tenth_of_the_travel_is_none():
    def width(travel):
        lowest, highest = ranges.find_working_range(
            replace(LIMITS, position=(0.0, travel)), MODEL, None, INFO, PERIOD_S, COUNT
        )
        return (highest - lowest) / travel

    widths = [width(0.01 * step) for step in range(10, 150)]
    assert min(share for share in widths if share > 0.0) == approx(0.1, abs=0.02)
    assert max(share for share in widths if share <= 0.0) == approx(0.0, abs=0.02)


@both_ways
def test_a_reference_may_go_as_fast_as_the_room_ahead_allows(sign):
    envelope, _ = envelope_of(loaded(sign, spring=0.0))
    for speed in (0.5, 3.0):
        furthest = threshold(
            lambda at, speed=speed: call(ranges.is_inside, envelope, sign * at, sign * speed, 5.0), -1.0, 4.0
        )
        assert 4.0 - BAND - furthest == approx(
            call(ranges.room_to_approach, envelope, sign, sign * furthest, speed, 5.0), abs=1e-5
        )
    assert not call(ranges.is_inside, envelope, 0.0, math.nan, 0.0)


@both_ways
@pytest.mark.parametrize("position", [3.3, 3.99])
def test_it_may_speed_away_from_an_end_as_hard_as_the_room_behind_allows(sign, position):
    envelope, _ = envelope_of(position=(-40.0, 4.0) if sign > 0 else (-4.0, 40.0))
    end, left = (
        ends_of(envelope, sign)[0],
        4.0 - BAND - min(position, envelope.highest if sign > 0 else -envelope.lowest),
    )
    most = threshold(
        lambda gained: call(ranges.is_inside, envelope, sign * position, -sign * 2.0, gained), 0.0, 200.0
    )
    assert call(ranges.room_to_leave, envelope, end, sign * position, most + 2.0 * 2.0) == approx(
        left, abs=1e-5
    )
    assert call(ranges.is_inside, envelope, sign * position, -sign * 30.0, 0.0)
    assert not call(ranges.is_inside, envelope, sign * position, -sign * 30.0, 0.1)


@both_ways
@pytest.mark.parametrize("position", [3.3, 3.99])
def test_it_brakes_at_an_end_no_harder_than_it_could_leave(sign, position):
    envelope, _ = envelope_of(position=(-40.0, 4.0) if sign > 0 else (-4.0, 40.0))
    end, left = (
        ends_of(envelope, sign)[0],
        4.0 - BAND - min(position, envelope.highest if sign > 0 else -envelope.lowest),
    )
    most = (
        threshold(lambda drive: call(ranges.room_to_leave, envelope, end, 0.0, drive) <= left, 0.0, 200.0)
        + 20.0
    )
    assert call(ranges.most_braking, envelope, sign * position, sign, 0.999 * most) == 0.999 * most
    assert call(ranges.most_braking, envelope, sign * position, sign, 1.001 * most) == approx(
        0.8 * 1.001 * most
    )
    envelope.reserve = 10.0  # Friction alone may always stop it.
    assert call(ranges.most_braking, envelope, sign * position, sign, 25.0) == 20.0


@both_ways
def test_a_command_that_brakes_leaves_room_behind_in_case_it_stands(sign):
    envelope, place = envelope_of(motor(load=sign * 0.02, spring=0.005))[0], -sign * 2.0
    most = threshold(
        lambda asked: call(ranges.most_braking, envelope, place, sign, asked) == asked, 0.0, 200.0
    )
    ahead = ends_of(envelope, sign)[0]
    assert ahead.braking == ahead.brakings[47]
    needed = call(ranges.room_to_approach, envelope, -sign, place, 0.0, most - ahead.braking)
    assert needed == approx(2.0 - BAND, abs=1e-4)


@both_ways
def test_a_reference_counts_on_the_spring_that_lies_ahead_of_it(sign):
    def fastest(model, position):
        inside = bind(ranges.is_inside, envelope_of(model)[0], then=(0.0, 0.0, 0.0))
        return threshold(lambda speed: inside(sign * position, sign * speed, 0.0), 0.1, 50.0)

    spring, level = motor(spring=0.02), motor(load=sign * 0.02 * 3.0)
    assert fastest(spring, 2.0) == approx(fastest(level, 2.0), rel=0.03)
    assert fastest(spring, -3.9) == approx(fastest(motor(), -3.9), rel=0.03)


@pytest.mark.parametrize(
    ("model", "travel"), [(motor(0.02, 0.02), (10.0, 18.0)), (motor(0.01, 0.01), (1.0, 2.0))]
)
def test_chatter_may_cost_a_fifth_of_the_travel_or_double_the_margins(model, travel):
    def margins(kick):
        envelope, _ = envelope_of(model, Gains(kp=kick / encoder_step(model, COUNT)), position=(-1e3, 1e3))
        return 2.0 * margin(envelope, envelope.high)

    kick = ranges.most_kick(replace(LIMITS, position=travel), model, INFO, PERIOD_S, COUNT)
    assert margins(kick) <= max(2.0 * margins(0.0), 0.2 * (travel[1] - travel[0])) < margins(kick / 0.8)
    with np.errstate(all="raise"):  # A sensor with no steps makes no chatter.
        assert ranges.most_kick(LIMITS, model, INFO, PERIOD_S, 0.0) == MAX_KICK


@both_ways
@pytest.mark.parametrize(("acceleration", "counted"), [(10.0, 10.0), (-10.0, 0.0)])
@pytest.mark.parametrize("scale", [1.0, 0.01])
def test_a_reference_leaves_room_to_coast_without_back_emf(sign, acceleration, counted, scale):
    model = motor(gain=200.0 * scale, viscous=20.0, back_emf=None, load=-sign * 0.01)
    envelope, limiter = envelope_of(model, position=(-40.0, 40.0))
    unpowered, speed = (limiter.high if sign > 0 else limiter.low).unpowered, 20.0 * scale
    inside = bind(ranges.is_inside, envelope, then=(0.0, 0.0, 0.0))
    furthest = threshold(lambda at: inside(sign * at, sign * speed, scale * acceleration), 0.0, 40.0)
    drive = model.gain * (unpowered.fall + 1.3 * envelope.reserve) + 1.3 * (scale * counted + 20.0 * speed)
    needed = call(run_out, unpowered, 1.15 * (speed + envelope.speed_noise), drive, 0.025)
    assert 40.0 - BAND - furthest == approx(needed, abs=1e-4)


@pytest.mark.parametrize(("travel", "digits"), [((0.0, 80.0), 2), ((1000.0, 1008.0), 3)])
def test_the_ends_are_given_to_a_thousandth_of_the_travel_or_better(travel, digits):
    envelope, _ = envelope_of(position=travel)
    exact = travel[1] - BAND - margin(envelope, envelope.high)
    assert envelope.highest == math.floor(exact * 10**digits) / 10**digits
