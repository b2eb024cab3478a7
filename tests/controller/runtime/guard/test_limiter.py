"""What the limiter remembers, and the command that each of its three fears leaves."""

import pytest
from pytest import approx

from stiction.controller.runtime.guard.limiter import (
    follow_axis,
    limit_command,
    start_limiter,
    wires_are_swapped,
)
from stiction.controller.runtime.guard.observer import speed_toward
from stiction.controller.runtime.guard.stopping import absorbed, most_acceleration, most_push, run_out
from stiction.firmware_bridge.rig import RigInfo
from tests.guards import BAND, COUNT, PERIOD_S, Mass, Watched, both_ways, call, loaded, motor, put

HELD_S, REACTION_S = 0.105, 0.025


def standing(sign, position=2.0, model=None):
    """The axis, its limiter, and the sides toward `sign` and away from it."""
    axis = Watched(sign * position, model or loaded(sign))
    axis.tracker.apart_s = PERIOD_S
    return axis, axis.limiter, *axis.sides(sign)


def follow(axis, command, moved=False, rests=False):
    call(follow_axis, axis.limiter, axis.tracker, command, 0.0, moved, rests, PERIOD_S)


def test_it_allows_for_the_devices_delays_and_one_lost_command():
    limiter = Watched(info=RigInfo("test", watchdog_s=0.05, stop_delay_s=0.015, ramp_s=0.06)).limiter
    assert (limiter.held_s, limiter.reaction_s) == approx((0.05 + 0.015 + 0.005, 0.005 + 0.03 + 0.02))


@both_ways
@pytest.mark.parametrize(("moved", "kept"), [(BAND, True), (1.01 * BAND, False)])
def test_arming_again_keeps_the_prediction_unless_the_count_has_moved(sign, moved, kept):
    axis, _, ahead, _ = standing(sign, 0.0)
    ahead.trusted.position, axis.tracker.measured[0] = sign, sign * moved
    axis.rearm()
    assert ahead.trusted.position == sign * (1.0 if kept else moved)


@both_ways
def test_it_remembers_the_hardest_push_that_a_stuck_shaft_withstood(sign):
    axis, limiter, ahead, behind = standing(sign)
    limiter.observer.response_s, shown = 0.0225, 0.5 - 2.0 * BAND / (200.0 * PERIOD_S**2)
    for command in (0.5, 0.2):
        follow(axis, sign * command)
    assert (ahead.hardest, ahead.withstood, behind.hardest) == approx((shown, 0.19 * shown, 0.0))
    follow(axis, sign * 0.5, moved=True)
    assert ahead.hardest == approx(0.75 * shown)


@both_ways
@pytest.mark.parametrize(
    ("stopped_by", "credits", "holding"),
    [
        (0.0, (0, 0), 0.04),
        (0.17, (0, 0), 0.17),
        (0.3, (0, 0), 0.18),
        (0.3, (0, 0.01), 0.19),
        (0.3, (0.01, 0), 0.19),
    ],
)
@pytest.mark.parametrize("change", ["none", "harder", "faster", "off its set-point"])
def test_a_shaft_that_slowed_onto_its_set_point_is_taken_to_be_stuck(
    sign, stopped_by, credits, holding, change
):
    axis, limiter, ahead, _ = standing(sign)
    limiter.observer.speed_noise, slow = 0.1, 2.0 * (0.1 + 200.0 * 0.14 * PERIOD_S)
    follow(axis, sign * stopped_by, moved=True)
    put(ahead.trusted, speed=0.0, start_speed=slow + (1e-6 if change == "faster" else -1e-6))
    ahead.trusted.credit, ahead.latest.credit = credits
    push = holding + 0.15 * 0.08 + (1e-6 if change == "harder" else -1e-6)
    follow(axis, sign * push, rests=change != "off its set-point")
    assert (ahead.trusted.idle_s > 0.0) == (change == "none")


@both_ways
@pytest.mark.parametrize(
    ("pulse", "moved", "slides"), [(0.3, False, True), (0.15, False, False), (0.5, True, False)]
)
def test_a_shaft_that_a_pulse_may_have_freed_is_not_stuck_until_it_has_come_to_rest(
    sign, pulse, moved, slides
):
    axis, _, ahead, _ = standing(sign)
    follow(axis, sign * 0.15, moved=True)
    follow(axis, sign * pulse, moved=moved, rests=True)
    for _ in range(20):
        follow(axis, sign * 0.15, rests=True)
    assert (ahead.trusted.speed > 0.0) == slides
    for push in [0.0] * 40 + [0.15] * 5:
        follow(axis, sign * push, rests=True)
    assert ahead.trusted.speed == 0.0


@both_ways
def test_the_trusted_prediction_set_out_at_the_move_before_last(sign):
    axis, limiter, ahead, behind = standing(sign, 0.0)
    for counts in (3, 6, 9):
        axis.tick(sign * counts * COUNT, sign * 0.3)
    assert (ahead.trusted.start, ahead.latest.start) == (sign * 6 * COUNT, sign * 9 * COUNT)
    assert ahead.latest.speed == call(speed_toward, limiter.observer, sign, 1.0) > 0.0
    assert sign * ahead.trusted.position > 6 * COUNT and behind.trusted.start == ahead.trusted.start


@both_ways
@pytest.mark.parametrize(
    ("present", "share", "latest", "trusted"),
    [(0, 0.99, 1, 0), (0, 1.01, 0, 0), (0, -1.01, 0, 0), (1, 1.01, 1, 1)],
)
def test_a_load_is_credited_to_the_prediction_only_if_it_is_steady(sign, present, share, latest, trusted):
    axis, limiter, ahead, behind = standing(sign)
    observer = put(limiter.observer, speed_noise=0.1, alpha=0.0, beta=0.0, gamma=0.0)
    observer.count.speed, observer.model.acceleration = sign * share * 0.76, sign * 0.6
    limiter.load.pushed_s, ahead.latest.credit = float(present), 0.01
    follow(axis, sign * 0.6, moved=True)
    credit = sign * limiter.load.credit
    assert credit > 0.3 and behind.latest.credit == 0.0
    assert (ahead.latest.credit, ahead.trusted.credit) == (latest * credit, credit if trusted else 0.01)
    ahead.latest.credit = 0.9
    follow(axis, 0.0, moved=True)
    assert ahead.trusted.credit == 0.9


@both_ways
def test_it_sees_the_speed_through_lost_samples_and_knows_their_age(sign):
    axis, mass = Watched(position=(-40.0, 40.0)), Mass()
    for tick in range(1, 41):
        mass.tick(axis.tick(mass.position, sign * 0.2, fresh=tick % 4 in (1, 2)))
    limiter = axis.limiter
    assert limiter.observer.count.speed == approx(mass.speed, rel=0.05) and limiter.age_s == 2 * PERIOD_S
    assert not limiter.load.present


@both_ways
@pytest.mark.parametrize(("lasting", "credit"), [(False, 0.1), (True, None)])
def test_a_rebound_in_the_backlash_is_not_taken_for_a_load(sign, lasting, credit):
    _, limiter, ahead, _ = standing(sign, 3.0)
    put(limiter.observer, command=sign * 0.1, response=-sign * 0.6, response_noise=0.0, speed_noise=0.0)
    limiter.load.present, ahead.trusted.credit = lasting, 1.0
    credit = credit or call(absorbed, ahead.end, sign * 3.0, 0.1, -0.6)
    most = call(most_push, ahead.end, sign * 3.0, 0.0, 1.0, credit, HELD_S)
    assert call(limit_command, limiter, sign * 1.0) == approx(sign * most) and most < 1.0


@both_ways
@pytest.mark.parametrize(("command", "withstood"), [(0.0, 0.0), (0.4, 0.1), (0.1, 0.4)])
def test_the_command_leaves_room_for_the_watchdog_time_but_a_load_gets_its_share(sign, command, withstood):
    _, limiter, ahead, _ = standing(sign, 3.0)
    observer = put(limiter.observer, command=sign * command, response=sign * 0.05, response_noise=0.03)
    put(observer, speed_noise=0.1, pending_speed=sign * 0.5).count.speed = sign * 1.0
    ahead.withstood, limiter.age_s = withstood, 0.02
    credit = call(absorbed, ahead.end, sign * 3.0, max(command, withstood), 0.08)
    most = call(most_push, ahead.end, sign * 3.0, 1.1 + 1.3 * 0.5, 0.9, credit, HELD_S + 0.02)
    assert call(limit_command, limiter, sign * 0.9) == sign * most and 0.1 < most < 0.9
    assert not limiter.cornered and not limiter.withheld


@both_ways
@pytest.mark.parametrize("by_hand", [False, True])
def test_a_command_that_moves_nothing_leaves_room_for_it_to_act_at_once(sign, by_hand):
    _, limiter, ahead, _ = standing(sign, 3.0)
    put(limiter.observer, command=sign * 1.0, response=0.0, response_noise=0.0, speed_noise=0.0)
    put(limiter.load, present=True, by_hand=by_hand)
    ahead.trusted.credit = 1.0
    most = call(most_push, ahead.end, sign * 3.0, 0.0, 1.0, 0.0, REACTION_S + PERIOD_S)
    assert (
        call(limit_command, limiter, sign * 1.0) == approx(sign * (1.0 if by_hand else most)) and most < 0.9
    )


@both_ways
@pytest.mark.parametrize(("recent", "credit"), [(0.0, 0.0), (0.1, 0.1), (-0.1, 0.0)])
def test_a_command_away_from_an_end_leaves_room_to_act_the_wrong_way(sign, recent, credit):
    _, limiter, ahead, behind = standing(sign, -3.7)
    put(limiter.observer, speed_noise=0.1, pending_speed=sign * 0.5).count.speed = -sign * 0.25
    limiter.load.recent = sign * recent
    limiter.age_s = 0.01
    most = call(most_push, behind.end, -sign * 3.7, 1.0, 0.5, credit, REACTION_S + 0.01)
    assert call(limit_command, limiter, sign * 0.5) == sign * most and 0.1 < most < 0.5
    assert limiter.cornered and not limiter.withheld
    put(ahead.reversal, retreat=0.05, defied_s=0.001)  # Under suspicion the retreat counts twice.
    less = call(most_push, behind.end, -sign * 3.75, 1.0, 0.5, credit, REACTION_S + 0.01)
    assert call(limit_command, limiter, sign * 0.5) == sign * less and less < most
    limiter.load.pushed_s = 0.1  # It has just been pushed toward the end, and must be free to push back.
    assert call(limit_command, limiter, sign * 0.5) == sign * 0.5


@both_ways
@pytest.mark.parametrize(("defied_s", "times"), [(0.0, 2.2), (0.01, 3.2)])
def test_a_count_that_retreats_leaves_room_for_a_shaft_that_advances(sign, defied_s, times):
    _, limiter, ahead, behind = standing(sign, -1.0)
    evidence = {"defied": True, "defied_s": defied_s, "retreat": 4.4 / times, "speed": 2.0}
    put(behind.reversal, **evidence)
    assert call(limit_command, limiter, sign * 0.5) == sign * 0.5
    put(ahead.reversal, **evidence)
    most = call(most_push, ahead.end, sign * (-1.0 + 4.4 + 2.0 * BAND), 2.0, 0.5, 0.0, REACTION_S)
    assert call(limit_command, limiter, sign * 0.5) == sign * most and 0.1 < most < 0.5
    ahead.reversal.defied = False
    assert call(limit_command, limiter, sign * 0.5) == sign * 0.5


@both_ways
def test_a_command_is_withheld_if_two_ticks_of_it_take_the_prediction_too_far(sign):
    _, limiter, ahead, _ = standing(sign, 0.0, motor())
    needed = call(run_out, ahead.end, 0.0, call(most_acceleration, ahead.end, 0.0, 0.2), 2 * PERIOD_S)
    for share, admitted in ((1.01, 0.2), (0.99, 0.0)):
        put(ahead.trusted, position=ahead.end.limit - sign * share * needed, spare=0.0)
        assert call(limit_command, limiter, sign * 0.2) == sign * admitted
        assert limiter.withheld == (not admitted) and not limiter.cornered
    assert call(limit_command, limiter, -sign * 0.2) == -sign * 0.2


@both_ways
@pytest.mark.parametrize("brake", [True, False])
def test_a_command_that_cannot_hold_a_load_is_withheld_only_if_it_would_open_a_brake(sign, brake):
    _, limiter, ahead, _ = standing(sign, 0.0, motor(load=-sign * 0.2))
    ahead.trusted.position, ahead.end.has_brake = ahead.end.limit, brake
    assert call(limit_command, limiter, -sign * 0.1) == (0.0 if brake else -sign * 0.1)
    assert call(limit_command, limiter, -sign * 0.3) == -sign * 0.3


@both_ways
@pytest.mark.parametrize(
    ("counted", "unseen", "pace", "speed"),
    [(-2.0, 0.0, -1.0, 2.1), (-2.0, 1.0, 0.0, 3.4), (2.0, 1.0, 3.0, 1.3 + 3.0)],
)
def test_a_shaft_behind_a_swapped_count_is_as_fast_as_the_count_or_the_reference(
    sign, counted, unseen, pace, speed
):
    _, limiter, ahead, _ = standing(sign)
    put(limiter.observer, speed_noise=0.1, pending_speed=sign * unseen).count.speed = sign * counted
    assert not call(wires_are_swapped, limiter, 0.0, sign, sign * pace, 0.5, PERIOD_S)
    assert ahead.reversal.speed == approx(speed)


@both_ways
@pytest.mark.parametrize(
    ("command", "defied_s", "swapped"), [(0.521, 0.096, True), (0.519, 0.096, False), (0.521, 0.094, False)]
)
def test_the_wires_are_blamed_once_the_observer_has_settled_on_it(sign, command, defied_s, swapped):
    _, limiter, ahead, _ = standing(sign)
    put(limiter.observer, command=sign * command, response=-sign * 0.3, response_s=0.02)
    put(ahead.reversal, retreat=0.1, defied_s=defied_s)
    assert call(wires_are_swapped, limiter, 0.0, sign, 0.0, 0.5, PERIOD_S) == swapped


@both_ways
@pytest.mark.parametrize(
    ("back_emf", "floating", "left"), [(15.0, 0.0, 5.0), (15.0, 18.0, 2.0), (None, 0.0, 1e-3)]
)
def test_the_command_leaves_room_to_coast_without_back_emf(sign, back_emf, floating, left):
    _, limiter, ahead, _ = standing(sign, 3.0, motor(viscous=20.0, back_emf=back_emf, floating=floating))
    assert ahead.unpowered.idle_viscous == approx(left) and ahead.unpowered.limit == ahead.end.limit
    if back_emf is None:
        put(limiter.observer, speed_noise=0.0).count.speed = sign * 5.0
        most = call(most_push, ahead.unpowered, sign * 3.0, 5.0, 0.6, 0.0, REACTION_S)
        assert call(limit_command, limiter, sign * 0.6) == approx(sign * most, abs=1e-3) and 0.1 < most < 0.59


@both_ways
@pytest.mark.parametrize(
    ("counts", "pushed"), [((50, 100, 150, 200), True), ((50, 0, 0), False), ((50,) * 3, False)]
)
def test_a_count_that_runs_off_with_no_command_was_pushed_and_one_that_leaps_was_not(sign, counts, pushed):
    axis = Watched()
    for count in counts:
        axis.tick(sign * count * COUNT)
    assert bool(axis.limiter.load.pushed_s) == pushed


@both_ways
def test_a_gentle_command_keeps_room_back_and_a_hard_one_may_use_it(sign):
    _, limiter, ahead, _ = standing(sign, 0.0, motor())
    ahead.trusted.position = sign * 3.5
    assert call(limit_command, limiter, sign * 0.2) == 0.0
    assert call(limit_command, limiter, sign * 0.4) == sign * 0.4


@both_ways
@pytest.mark.parametrize(("error", "admitted"), [(0.8, 0.0), (0.801, 0.2)])
def test_a_large_error_lets_a_gentle_command_use_the_room_too(sign, error, admitted):
    axis, _, ahead, _ = standing(sign, 0.0, motor())
    ahead.trusted.position = sign * 3.5
    assert axis.tick(wanted=sign * 0.2, error=sign * error) == sign * admitted


@both_ways
@pytest.mark.parametrize(("still_ticks", "credited"), [(0, True), (20, False)])
def test_a_flicker_after_a_long_stillness_credits_no_load(sign, still_ticks, credited):
    axis, limiter, ahead, _ = standing(sign)
    observer = put(limiter.observer, alpha=0.0, beta=0.0, gamma=0.0)
    observer.model.acceleration, limiter.load.pushed_s = sign * 0.6, 1.0
    for _ in range(still_ticks):
        follow(axis, 0.0)
    assert ahead.still_s == approx(still_ticks * PERIOD_S)
    follow(axis, sign * 0.6, moved=True)
    assert (ahead.trusted.credit > 0.3, ahead.still_s) == (credited, 0.0)


@both_ways
@pytest.mark.parametrize(
    ("defied_s", "step", "pushed"), [(0.0, 1.0, True), (0.01, 1.0, False), (0.01, -1.0, True)]
)
def test_under_suspicion_only_a_further_retreat_shows_a_push(sign, defied_s, step, pushed):
    axis, limiter, ahead, _ = standing(sign)
    put(ahead.reversal, defied_s=defied_s)
    for _ in range(3):
        call(follow_axis, limiter, axis.tracker, 0.0, sign * step, True, False, PERIOD_S)
    assert bool(limiter.load.pushed_s) == pushed


@both_ways
def test_it_takes_the_braking_of_the_place_where_the_axis_is(sign):
    axis, _, ahead, _ = standing(sign, 3.99, motor(spring=0.02))
    assert ahead.end.braking == ahead.unpowered.braking == ahead.end.brakings[0]
    axis.tracker.measured[0] = -sign * 3.99
    follow(axis, 0.0)
    assert ahead.end.braking == ahead.unpowered.braking == ahead.end.brakings[-1] < ahead.end.brakings[0]


@both_ways
@pytest.mark.parametrize(("deepest", "pushed"), [(1.0, True), (1.05, False)])
def test_a_belt_that_rings_over_ground_that_the_retreat_has_covered_shows_no_push(sign, deepest, pushed):
    axis, limiter, ahead, _ = standing(sign)
    put(ahead.reversal, defied_s=0.01, retreat=1.0, deepest=deepest)
    for _ in range(3):
        call(follow_axis, limiter, axis.tracker, 0.0, -sign * 0.05, True, False, PERIOD_S)
    assert bool(limiter.load.pushed_s) == pushed


@both_ways
@pytest.mark.parametrize(("recent", "defied", "admitted"), [(0.161, 0, 0.5), (0.16, 0, 0.0), (0.161, 1, 0.0)])
def test_an_axis_that_a_jam_has_let_go_of_is_braked(sign, recent, defied, admitted):
    _, limiter, ahead, _ = standing(sign, -3.9, motor())
    limiter.observer.count.speed, limiter.load.recent = -sign * 5.0, -sign * recent
    ahead.reversal.defied = bool(defied)
    assert call(limit_command, limiter, sign * 0.5) == sign * admitted


@both_ways
@pytest.mark.parametrize(("pushed_s", "credited"), [(2 * PERIOD_S, True), (0.0, False)])
def test_a_load_that_shows_after_the_count_stops_is_credited_only_after_a_push(sign, pushed_s, credited):
    axis, limiter, ahead, _ = standing(sign)
    observer = put(limiter.observer, alpha=0.0, beta=0.0, gamma=0.0)
    limiter.load.pushed_s = pushed_s
    follow(axis, sign * 0.6, moved=True)
    assert ahead.trusted.credit < 0.1
    observer.model.acceleration = sign * 0.6
    put(limiter.load, pushed_s=0.0, held_s=1.0)
    follow(axis, sign * 0.6)
    assert limiter.load.present
    assert (ahead.trusted.credit > 0.3, ahead.latest.credit > 0.3) == (credited, credited)


@both_ways
def test_a_push_is_credited_no_more_than_the_command_that_stopped_the_count(sign):
    axis, limiter, ahead, _ = standing(sign)
    put(limiter.observer, alpha=0.0, beta=0.0, gamma=0.0).model.acceleration = sign * 0.6
    limiter.load.pushed_s = 1.0
    follow(axis, sign * 0.1, moved=True)
    assert sign * limiter.load.credit > 0.2 and ahead.trusted.credit == approx(0.1)


def test_arming_forgets_a_push():
    limiter = Watched().limiter
    limiter.low.pushed = limiter.high.pushed = True
    call(start_limiter, limiter, 0.0)
    assert not limiter.low.pushed and not limiter.high.pushed


@both_ways
@pytest.mark.parametrize(("pushed_s", "still_s", "admitted"), [(0.1, 0, 0.2), (0.1, 0.01, 0.0), (0, 0, 0.0)])
def test_a_count_that_a_hand_is_moving_is_alive(sign, pushed_s, still_s, admitted):
    _, limiter, ahead, _ = standing(sign, 0.0, motor())
    ahead.trusted.position, ahead.still_s, limiter.load.pushed_s = ahead.end.limit, still_s, pushed_s
    assert call(limit_command, limiter, sign * 0.2) == sign * admitted


@both_ways
@pytest.mark.parametrize(
    ("command", "recent", "defied"),
    [(0.5, 0.47, True), (0.5, 0.49, False), (0.5, -0.49, True), (0.01, -0.49, False)],
)
def test_a_command_below_a_recent_load_is_not_defied(sign, command, recent, defied):
    _, limiter, ahead, _ = standing(sign)
    put(limiter.observer, command=sign * command, response=-sign * 0.3)
    put(ahead.reversal, retreat=0.1)
    limiter.load.recent = sign * recent
    call(wires_are_swapped, limiter, 0.0, sign, 0.0, 0.5, PERIOD_S)
    assert ahead.reversal.defied == limiter.defied == defied


@both_ways
@pytest.mark.parametrize(
    ("defied", "residual", "speed"), [(True, 0.02, 1.0), (True, -0.02, 0), (False, BAND, 0)]
)
@pytest.mark.parametrize("position", [-3.7, 3.7])
def test_a_count_that_outruns_the_observer_is_faster_than_it_says(sign, position, defied, residual, speed):
    def admitted(residual, speed):
        _, limiter, ahead, _ = standing(sign, position)
        observer = put(limiter.observer, alpha=0.5, speed_noise=0.0)
        put(observer.count, residual=-sign * residual, speed=-sign * speed)
        put(ahead.reversal, defied=defied, speed=speed, retreat=0.09 * (position > 0))
        return call(limit_command, limiter, sign * 0.6)

    assert (
        admitted(residual, 0.3) == approx(admitted(0.0, 0.3 + speed), abs=1e-3)
        and abs(admitted(0.0, 0.0)) < 0.6
    )
    # Before anything has defied the command, only what noise cannot explain counts.
    if not defied and position < 0:
        assert admitted(BAND + 0.02, 0.3) == approx(admitted(0.0, 1.3), abs=1e-3)


@both_ways
@pytest.mark.parametrize(
    ("by_hand", "recent", "admitted"), [(1, 0.161, 0.5), (1, 0.159, 0.0), (0, 0.161, 0.0)]
)
def test_a_hand_that_outweighs_friction_is_still_held_back_at_an_end(sign, by_hand, recent, admitted):
    _, limiter, _, _ = standing(sign, -3.9)
    limiter.observer.count.speed = -sign * 5.0
    put(limiter.load, recent=sign * recent, by_hand=bool(by_hand))
    assert call(limit_command, limiter, sign * 0.5) == sign * admitted


@both_ways
@pytest.mark.parametrize(
    ("push", "stopped_by", "stuck"), [(-0.05, 0, False), (-0.14, 0, True), (-0.09, -0.3, False)]
)
def test_a_push_within_the_dead_zone_holds_no_load_that_outweighs_friction(sign, push, stopped_by, stuck):
    axis = Watched(model=motor(0.12, 0.12, dead_zone=0.1, load=-sign * 0.05), brake=True)
    ahead = put(axis.sides(sign)[0], stopped_by=stopped_by)
    for _ in range(20):
        follow(axis, sign * push, rests=True)
    assert (ahead.trusted.speed == 0.0) == stuck


@both_ways
def test_a_load_that_friction_has_held_with_no_drive_stays_held(sign):
    axis = Watched(model=motor(0.12, 0.12, dead_zone=0.1, load=-sign * 0.018), brake=True)
    for _ in range(20):
        follow(axis, -sign * 0.05, rests=True)
    assert axis.sides(sign)[0].trusted.speed == 0.0
