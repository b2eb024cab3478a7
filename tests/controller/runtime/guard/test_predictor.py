"""Where the shaft could be behind a dead encoder, and which commands that leaves."""

import math

import pytest
from pytest import approx

from stiction.controller.runtime.guard.predictor import credit_left, predict, pulse_or_zero, set_out
from stiction.controller.runtime.guard.stopping import coast, load_at, most_acceleration, room, run_out
from tests.guards import Mass, Watched, bind, both_ways, call, loaded, motor, put, threshold

HELD_S = 0.02


def setting_out(sign, model, position=2.0, speed=0.0, credit=0.0, **limits):
    side = Watched(model=model, job={"path": None}, **limits).sides(sign)[0]
    call(set_out, side.trusted, side.end, sign * position, speed, credit)
    return side.trusted, side.end


def drive(shaft, end, push, duration_s, step_s=0.001):
    step = bind(predict, shaft, end, push, step_s)
    for _ in range(round(duration_s / step_s)):
        step()


@both_ways
@pytest.mark.parametrize("speed", [3.0, -3.0, 30.0])
def test_it_sets_out_with_the_room_that_its_coast_leaves(sign, speed):
    shaft, end = setting_out(sign, loaded(sign), speed=speed)
    assert shaft.start == shaft.position == shaft.lightest == sign * 2.0
    assert shaft.start_speed == shaft.speed == speed and not shaft.by_hand
    assert shaft.spare == max(call(room, end, sign * 2.0) - call(coast, end, speed), 0.0)


@both_ways
@pytest.mark.parametrize(
    ("spring", "credit", "push", "acts", "supply"),
    [
        (-0.02, 0.0, 0.4, 0.4, 1.3),
        (0.02, 0.0, 0.4, 0.4, 1.3),
        (0.0, 0.1, 0.4, 0.3, 1.3),  # A load that it was holding takes its share,
        (0.0, 0.1, -0.05, -0.05, 0.7),  # of commands toward this end only.
        (0.0, 0.0, 0.0, 0.0, 1.0),
    ],
)
def test_it_moves_as_the_worst_rig_covered(sign, spring, credit, push, acts, supply):
    shaft, end = setting_out(sign, loaded(sign, spring=spring), speed=5.0, credit=credit)
    shaft.spare = math.inf
    # A spring that resists is taken to grow no further.
    true = loaded(sign, spring=min(spring, 0.0), load=sign * (0.01 + 2.0 * max(spring, 0.0)))
    mass = Mass(sign * 2.0, sign * 5.0, true, supply, grip=0.75, step_s=0.001).drive(sign * acts, 0.1)
    drive(shaft, end, push, 0.1)
    assert (shaft.position, sign * shaft.speed) == approx((mass.position, mass.speed), rel=0.003)


@both_ways
def test_it_never_comes_back(sign):
    shaft, end = setting_out(sign, motor(), speed=0.1)
    drive(shaft, end, -1.0, 0.02, step_s=0.01)
    assert (shaft.position, shaft.speed) == (approx(sign * 2.0005), 0.0)


@both_ways
def test_a_load_falls_until_its_brake_has_had_time_to_grip(sign):
    shaft, end = setting_out(sign, motor(load=-sign * 0.2, viscous=0.0), brake=True)
    for _ in range(2):
        before = shaft.speed
        drive(shaft, end, 1e-9, 0.02)
        drive(shaft, end, 0.0, 0.05)
        assert shaft.speed - before == approx(25.0 * 0.07, abs=0.05)
        drive(shaft, end, 0.0, 0.03)
        assert shaft.speed - before == approx(25.0 * 0.07 - 20.0 / 1.5 * 0.03, abs=0.05)


def least_room(shaft, end, push, wanted, admitted):
    """That the predicted shaft must have left, for `push` to be admitted as `admitted`."""

    def is_admitted(left):
        shaft.start = shaft.position = end.limit - end.sign * left
        shaft.next_effort = 0.0
        return pulse() == approx(admitted)

    pulse = bind(pulse_or_zero, shaft, end, push, wanted, False, HELD_S)
    return threshold(is_admitted, 0.0, 2.0)


@both_ways
@pytest.mark.parametrize(("effort", "kept"), [(-0.1, 0.55), (0.1, 0.515), (0.99, 0.2035), (1.01, 0.05)])
def test_the_harder_the_law_tries_the_more_of_the_room_it_may_use(sign, effort, kept):
    shaft, end = setting_out(sign, motor(load=sign * 0.02, friction_per_load=1.0), speed=1.0, credit=0.05)
    hardest = 1.3 * (2.2 * (0.16 + 0.02) + 0.02) - 0.11
    wanted = 0.05 + (effort * hardest + 0.11) / 1.3
    needed = call(run_out, end, 1.0, call(most_acceleration, end, 0.0, 0.15), HELD_S)
    assert least_room(shaft, end, 0.2, wanted, 0.2) == approx(needed + kept * shaft.spare, abs=1e-5)


@both_ways
def test_a_command_too_hard_for_the_room_becomes_the_pulse_that_frees_any_shaft(sign):
    shaft, end = setting_out(sign, motor())
    needed = {
        push: call(run_out, end, 0.0, call(most_acceleration, end, 0.0, push), HELD_S) + 0.05 * shaft.spare
        for push in (0.352, 0.9)
    }
    assert least_room(shaft, end, 0.9, 0.9, 0.9) == approx(needed[0.9], abs=1e-5)
    assert least_room(shaft, end, 0.9, 0.9, 0.0) == approx(needed[0.352], abs=1e-5)
    put(shaft, position=end.limit - sign * 1.01 * needed[0.352], next_effort=0.0)
    assert call(pulse_or_zero, shaft, end, 0.9, 0.9, False, HELD_S) == approx(0.352)
    assert call(pulse_or_zero, shaft, end, 0.3, 0.3, False, HELD_S) == 0.0
    put(shaft, position=end.limit - sign * 0.999 * needed[0.9], next_effort=0.0)
    assert call(pulse_or_zero, shaft, end, 0.9, 0.9, False, HELD_S) == approx(0.8 * 0.9)


@both_ways
@pytest.mark.parametrize(("speed", "harmless"), [(0.0, 0.075 / 1.3), (1.0, (0.075 - 0.1 / 1.5) / 1.3)])
def test_with_no_room_left_only_what_moves_nothing_or_brakes_is_admitted(sign, speed, harmless):
    shaft, end = setting_out(sign, motor(), position=4.0, speed=speed)
    assert call(pulse_or_zero, shaft, end, harmless - 1e-3, 0.1, False, HELD_S) == harmless - 1e-3
    assert call(pulse_or_zero, shaft, end, harmless + 1e-3, 0.1, False, HELD_S) == 0.0


@both_ways
@pytest.mark.parametrize("load", [0.078, 0.4])
def test_a_load_that_outweighs_friction_needs_room_to_fall_after_the_pulse(sign, load):
    shaft, end = setting_out(sign, motor(load=-sign * load), brake=True)
    falling = 200.0 * (load - 0.075)
    needed = call(run_out, end, 0.0, falling + 200.0 * 1.3 * 0.1 * HELD_S / 0.07, 0.07)
    assert least_room(shaft, end, 0.1, 1.0, 0.1) == approx(needed + 0.05 * shaft.spare, abs=1e-5)


@both_ways
def test_a_pulse_never_has_the_other_sign(sign):
    shaft, end = setting_out(sign, motor(load=-sign * 0.4), brake=True)
    shaft.spare = 0.0
    put(shaft, position=end.limit - sign * (least_room(shaft, end, 0.5, 1.0, 0.5) - 0.01), next_effort=0.0)
    assert call(pulse_or_zero, shaft, end, 0.5, 1.0, False, HELD_S) == 0.0


@both_ways
def test_once_withheld_a_command_stays_so_until_the_law_tries_much_harder(sign):
    shaft, end = setting_out(sign, motor())

    def admitted(effort, position):
        wanted = (effort * (1.3 * 0.352 - 0.075) + 0.075) / 1.3
        return call(pulse_or_zero, put(shaft, position=sign * position), end, 0.1, wanted, False, HELD_S)

    assert (admitted(0.2, 2.0), admitted(0.2, 3.9)) == (0.1, 0.0)
    assert [admitted(effort, 2.0) for effort in (0.2, 0.499, 0.501)] == [0.0, 0.0, 0.1]
    assert (admitted(2.0, 3.99), admitted(2.59, 2.0), admitted(2.61, 2.0)) == (0.0, 0.0, 0.1)
    call(set_out, shaft, end, sign * 2.0, 0.0, 0.0)
    assert admitted(0.0, 2.0) == 0.1


@both_ways
@pytest.mark.parametrize(
    ("load", "speed", "push", "admitted"),
    [(0.26, 0.0, 0.5, 0.2), (0.26, 1.0, 0.5, 0.0), (-0.26, 1.0, -0.05, -0.05)],
)
def test_with_no_room_left_an_arm_is_still_held_up_and_slowed(sign, load, speed, push, admitted):
    shaft, end = setting_out(sign, motor(load=sign * load), position=4.0, speed=speed)
    assert call(pulse_or_zero, shaft, end, push, push, False, HELD_S) == approx(admitted)


def test_the_brake_is_not_counted_on_a_tick_early():
    shaft, end = setting_out(1.0, motor(load=-0.2, viscous=0.0), brake=True)
    drive(shaft, end, 0.0, 0.05, step_s=0.01)
    assert shaft.speed == approx(25.0 * 0.05, rel=1e-3)


@both_ways
def test_a_shaft_that_moves_away_has_first_to_be_stopped(sign):
    """Twice its stiction helps to stop it, and the distance that it gains meanwhile is not counted on."""
    shaft, end = setting_out(sign, motor(viscous=0.0), speed=-10.0)
    drive(shaft, end, 0.5, 0.05)
    slowing = 200.0 * (1.3 * 0.5 - 0.075 + 2.0 * 0.16)
    assert (shaft.position, shaft.speed) == approx((sign * 2.0, -10.0 + slowing * 0.05), rel=1e-3)
    assert (
        call(
            pulse_or_zero,
            put(shaft, position=end.limit, speed=-10.0, spare=0.0),
            end,
            0.5,
            0.5,
            False,
            HELD_S,
        )
        == 0.5
    )


@both_ways
@pytest.mark.parametrize(("brake", "push", "speed"), [(0, 0, -9.36), (1, 0, 0.0), (1, -0.1, -9.36)])
def test_it_gains_no_speed_away_and_a_brake_stops_it_dead(sign, brake, push, speed):
    shaft, end = setting_out(sign, motor(viscous=0.0), speed=-10.0, brake=bool(brake))
    drive(shaft, end, float(push), 0.01, step_s=0.01)
    assert shaft.speed == approx(speed)


@both_ways
def test_an_arm_that_has_passed_the_horizontal_gets_lighter(sign):
    arm = motor(gravity=0.2, gravity_rate=0.5, gravity_phase_rad=sign * 0.6)
    shaft, end = setting_out(sign, arm, position=2.0, speed=5.0)
    drive(shaft, end, 0.4, 0.2)
    assert sign * shaft.lightest > 3.0 and shaft.lightest == shaft.position
    assert call(load_at, end, shaft.lightest) == approx(0.2 * math.sin(0.5 * sign * shaft.position + 0.6))


@both_ways
@pytest.mark.parametrize(("brake", "push", "left"), [(0, 0.9, 0.2), (0, 0.1, 0.1), (1, 0.9, 0.0)])
def test_a_load_that_it_was_holding_is_dropped_only_onto_a_brake(sign, brake, push, left):
    shaft, end = setting_out(sign, motor(), position=4.0, speed=1.0, credit=0.2, brake=bool(brake))
    assert call(pulse_or_zero, shaft, end, push, push, False, HELD_S) == left


@both_ways
@pytest.mark.parametrize(
    ("position", "pushed", "share"), [(2.0, False, 0.05), (2.0, True, 0.5), (4.0, False, 0)]
)
def test_a_credit_fades_on_the_way_as_a_tight_spot_would(sign, position, pushed, share):
    shaft, end = setting_out(sign, motor(), position=position, credit=0.2)
    drive(put(shaft, by_hand=pushed), end, 0.25, 0.1)
    assert call(credit_left, shaft) == 0.2
    drive(shaft, end, 0.4, 0.1)
    gone = sign * shaft.position - position
    assert call(credit_left, shaft) == approx(
        0.2 * math.exp(-gone / (share * shaft.spare)) if shaft.spare else 0.0
    )
