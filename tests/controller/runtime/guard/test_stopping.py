"""The closed forms for stopping, against numerical integration."""

import math

import numpy as np
import pytest
from pytest import approx

from stiction.controller.runtime.guard.stopping import (
    absorbed,
    coast,
    most_acceleration,
    most_push,
    room,
    run_out,
    stand_at,
)
from tests.guards import BAND, Mass, Watched, both_ways, call, loaded, motor


def end_of(sign, model=None, **limits):
    return Watched(model=model or loaded(sign), job={"path": None}, **limits).sides(sign)[0].end


@both_ways
def test_the_room_ends_short_of_the_limit_by_the_noise_the_backlash_and_the_give_of_the_contact(sign):
    end = end_of(sign, motor(backlash=0.1, presliding=0.02))
    assert call(room, end, sign * 1.5) == approx(2.5 - BAND - 0.1 - 2.0 * 0.02)


@both_ways
def test_each_direction_has_its_own_friction(sign):
    end = end_of(
        sign, motor(coulomb_forward=0.2, breakaway_forward=0.3, breakaway_backward=0.0, dead_zone=0.02)
    )
    expected = (0.18, 0.3, 0.1 + 0.018) if sign > 0 else (0.08, 0.1, 0.008)
    assert (end.friction, end.breakaway, end.fall) == approx(expected) and end.dead_zone == approx(0.02)


@both_ways
def test_friction_that_is_all_dead_zone_still_has_a_floor(sign):
    end = end_of(sign, motor(0.0, 0.0, viscous=0.0))
    assert (end.dead_zone, end.friction, end.breakaway, end.viscous) == (0.0, 1e-5, 1e-5, 1e-3)


@both_ways
@pytest.mark.parametrize(
    ("fields", "brake", "friction", "grip_s"),
    [
        ({}, False, 0.1, 0.0),
        ({"dead_zone": 0.04}, False, 0.06, 0.0),  # A dead zone does not brake,
        ({"floating": 1.5}, False, 0.1, 0.0),  # nor does the back-EMF of a bridge that opens.
        ({"floating": 2.0, "coulomb": 1e-4}, False, 1e-4, 0.0),
        ({"load": 0.02}, False, 0.12, 0.0),
        ({"load": -0.05}, False, 1.5 * 0.025, 0.0),  # A load leaves less of a friction that has eased,
        ({"load": -0.2}, False, 0.025, 0.0),
        ({"load": -0.2, "coulomb": 0.05}, True, 0.1, 0.05),  # and a brake makes up for it, a little late.
        ({"load": -0.1, "coulomb": 0.15}, True, 0.15, 0.05),
        ({"load": 0.02}, True, 0.12, 0.0),
    ],
)
def test_the_coast_is_half_as_long_again_as_on_the_friction_that_brakes(
    sign, fields, brake, friction, grip_s
):
    model = motor(**fields | {"load": sign * fields.get("load", 0.0)})
    end = end_of(sign, model, brake=brake, position=tuple(sorted((0.0, sign * 4.0))))
    speeds, viscous = np.linspace(0.0, 8.0, 2001), max(model.viscous - model.floating, 1e-3)
    distance = np.trapezoid(speeds / (model.gain * friction + viscous * speeds), speeds)
    assert call(coast, end, 8.0) == approx(1.5 * (distance + 8.0 * grip_s), rel=1e-4)
    assert call(coast, end, -8.0) == 0.0


@both_ways
@pytest.mark.parametrize(("push", "supply"), [(0.5, 1.3), (0.01, 1.3), (-0.01, 0.7), (-0.5, 0.7)])
def test_the_acceleration_is_that_of_the_worst_rig_covered(sign, push, supply):
    mass = Mass(sign * 2.0, sign * 1e-3, loaded(sign), supply, grip=0.75, step_s=1e-7).drive(
        sign * push, 1e-7
    )
    expected = (sign * mass.speed - 1e-3) / 1e-7
    assert call(most_acceleration, end_of(sign), sign * 2.0, push) == approx(expected, abs=0.01)


@both_ways
@pytest.mark.parametrize(("response", "credit"), [(0.0, 0.476 / 1.3), (0.346, 0.1), (0.5, 0.0)])
def test_a_push_is_absorbed_as_far_as_its_response_is_missing(sign, response, credit):
    """1.3 * 0.48 drives, 0.02 is load, 0.06 is friction, and 0.068 of stiction could go at once."""
    assert call(absorbed, end_of(sign), sign * 2.0, 0.5, response) == approx(credit)


@both_ways
@pytest.mark.parametrize(
    ("speed", "acceleration", "as_from"),
    [
        (3.0, 50.0, (3.0, 50.0)),
        (0.0, 50.0, (0.0, 50.0)),
        (3.0, -50.0, (3.0, 0.0)),  # It counts on no slowing while a command stands.
        (-6.6, 150.0, (-1.0, 150.0)),  # While it moves away, twice its stiction helps the drive,
        (-0.5, 50.0, (0.0, 50.0)),  # but only until it is at rest.
        (-20.0, 50.0, (-14.4, 50.0)),
    ],
)
def test_a_held_drive_and_the_coast_after_it_add_up(sign, speed, acceleration, as_from):
    end = end_of(sign)
    mass = Mass(0.0, as_from[0], motor(0.0, 0.0), step_s=2e-4).drive(as_from[1] / 200.0, 0.1)
    expected = max(mass.position + call(coast, end, mass.speed), 0.0)
    assert call(run_out, end, speed, acceleration, 0.1) == approx(expected, rel=5e-3)


@both_ways
@pytest.mark.parametrize("credit", [0.0, 0.2])
def test_the_most_push_is_found_to_a_thousandth(sign, credit):
    end, position = end_of(sign), sign * 2.5

    def fits(push):
        acceleration = call(most_acceleration, end, position, push - credit)
        return call(run_out, end, 2.0, acceleration, 0.1) <= call(room, end, position)

    most = call(most_push, end, position, 2.0, 1.0, credit, 0.1)
    assert fits(most) and not fits(most + 0.001)
    assert call(most_push, end, position, 2.0, most - 0.01, credit, 0.1) == most - 0.01


@both_ways
@pytest.mark.parametrize("speed", [20.0, math.nan])
def test_no_push_is_safe_once_the_coast_does_not_fit(sign, speed):
    assert call(most_push, end_of(sign), sign * 2.5, speed, 1.0, 0.0, 0.1) == 0.0


@both_ways
def test_on_an_endless_axis_a_spring_counts_as_at_zero(sign):
    assert end_of(sign, motor(spring=0.01), position="none").braking == approx(20.0)


@both_ways
def test_an_endless_arm_brakes_as_where_its_weight_helps_the_motion_most(sign):
    end = end_of(sign, motor(gravity=0.03, gravity_rate=0.5 * math.pi), position="none")
    call(stand_at, end, 1.0)
    assert end.braking == end.least_braking == approx(200.0 * 1.5 * (0.075 - 0.03), rel=1e-4)


@both_ways
@pytest.mark.parametrize("position", [-5.0, -3.0, 0.0, 2.0, 3.9, 4.5])
def test_an_arm_brakes_by_the_mean_of_its_weight_up_to_the_end(sign, position):
    end = end_of(sign, motor(gravity=0.05, gravity_rate=0.3))
    call(stand_at, end, sign * position)
    weight = 0.05 * np.sin(0.3 * np.linspace(np.clip(position, -4.0, 4.0), 4.0)).mean()
    assert 0.0 <= 0.1 + weight - end.braking / 200.0 + 1e-5 < 0.001
    assert end.least_braking == approx(20.0, rel=1e-3)


@both_ways
def test_the_last_stretch_has_its_own_braking(sign):
    end = end_of(sign, motor(spring=0.02))
    call(stand_at, end, end.limit)
    assert end.braking == end.brakings[0] > end.brakings[1]


@both_ways
def test_a_load_that_eases_toward_the_end_counts_as_it_is_there(sign):
    end = end_of(sign, motor(load=sign * 0.05, spring=-0.01))
    call(stand_at, end, -sign * 3.0)
    assert end.braking == approx(200.0 * (0.1 + 0.01), rel=0.01)


@both_ways
def test_a_gear_that_locks_itself_holds_its_load(sign):
    worm = end_of(sign, motor(load=-sign * 0.2, friction_per_load=1.4))
    assert call(most_acceleration, worm, 0.0, 0.0) == approx(200.0 * (0.2 - 0.75 * (0.1 + 0.28)))
    assert worm.braking == approx(200.0 * (0.1 - 0.2 + 0.75 * 0.28))


@both_ways
@pytest.mark.parametrize("push", [0.5, 0.03, 0.0, -0.03, -0.5])
def test_friction_that_may_be_dead_zone_counts_as_whichever_is_worse(sign, push):
    doubtful = end_of(sign, motor(dead_zone=0.02, floating_friction=0.05))
    either = [end_of(sign, motor(dead_zone=dead_zone)) for dead_zone in (0.02, 0.07)]
    worst = max(call(most_acceleration, end, 0.0, push) for end in either)
    assert call(most_acceleration, doubtful, 0.0, push) == approx(worst, abs=3.0 * (push == 0.03))
    assert doubtful.braking == approx(either[1].braking)


def test_some_friction_brakes_though_all_of_it_is_in_doubt():
    assert end_of(1.0, motor(floating_friction=0.2)).braking == approx(200.0 * 1e-5)


@both_ways
def test_what_a_cog_holds_back_is_not_taken_for_a_load(sign):
    plain, cogged = (Watched(model=motor(cogging=size)).limiter.high.end for size in (0.0, sign * 0.05))
    assert call(absorbed, cogged, 0.0, 0.5, 0.0) == approx(call(absorbed, plain, 0.0, 0.5, 0.0) - 0.05 / 1.3)
