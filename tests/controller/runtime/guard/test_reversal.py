"""How a push from outside and a held load are told from swapped wires."""

import pytest
from pytest import approx

from stiction.controller.runtime.guard.reversal import watch_defiance, watch_load, watch_retreat
from stiction.controller.runtime.guard.stopping import absorbed
from tests.guards import ENDLESS, PERIOD_S, Mass, Watched, both_ways, call, loaded, put

RESPONSE_S = 0.0225


def load_after(sign, distance=0.0, fresh=True, speed=100.0, seen=None, **before):
    """One tick at the position where the load is 0.02. `seen` is what the observer has."""
    axis = Watched(model=loaded(sign), job={"path": None})
    observer = put(axis.limiter.observer, response_s=RESPONSE_S, speed_noise=0.5, response_noise=0.03)
    put(observer, **{name: sign * value for name, value in (seen or {}).items()}).count.speed = sign * speed
    load, end = put(axis.limiter.load, tolerance=0.01, **before), axis.sides(sign)[0].end
    call(watch_load, load, observer, end, sign * 2.0, distance, fresh, PERIOD_S)
    return load


@both_ways
@pytest.mark.parametrize("way", [-1.0, 1.0])
def test_the_fastest_shaft_has_half_as_much_drive_again_and_a_quarter_of_the_friction(sign, way):
    load = load_after(sign, seen={"smoothed": way * 0.3}, fastest=4.0)
    assert load.fastest == approx((4.0 + 2.0 * (1.5 * 0.32 - 0.02)) / 1.015)


@both_ways
def test_a_load_may_drive_it_either_way_and_friction_only_stops_it(sign):
    for load, fastest in ((-0.1, 2.0 * (0.15 - 0.02) / 1.015), (0.0, 0.0)):
        axis = Watched(model=loaded(sign, load=sign * load), job={"path": None})
        limiter, limiter.observer.count.speed = axis.limiter, 100.0
        call(watch_load, limiter.load, limiter.observer, axis.sides(sign)[0].end, 0.0, 0.0, True, PERIOD_S)
        assert limiter.load.fastest == approx(fastest)


@both_ways
@pytest.mark.parametrize(("speed", "distance", "seen"), [(1.0, 0.0, 1.5), (1.0, 0.02, 2.0)])
def test_it_sinks_to_the_speed_that_is_seen_over_one_and_a_half_time_constants(sign, speed, distance, seen):
    fastest = 4.02 / 1.015
    assert load_after(sign, distance, speed=speed, fastest=4.0).fastest == approx(
        fastest - (fastest - seen) * PERIOD_S / (PERIOD_S + 1.5 * RESPONSE_S)
    )


@both_ways
@pytest.mark.parametrize(("smoothed", "fastest"), [(0.0, 4.02 / 1.015), (0.3, 4.92 / 1.015)])
def test_a_count_that_outruns_it_was_pushed(sign, smoothed, fastest):
    given = {
        "seen": {"smoothed": smoothed, "pending_speed": 2.0},
        "fastest": 4.0,
        "outrun": 0.03,
        "speed": 9.0,
    }
    explained = (max(fastest, 4.0) + 1.5 * 2.0 + 0.5 * fastest) * PERIOD_S + 0.01 - 0.03
    assert not load_after(sign, explained - 1e-6, **given).present
    load = load_after(sign, explained + 1e-6, **given)
    assert (load.present, load.pushed_s, load.outrun, load.fastest) == (
        True,
        approx(12 * RESPONSE_S),
        0.0,
        9.0,
    )
    assert load_after(sign, 1.0, **given | {"speed": 1.0}).fastest == approx(fastest)


@pytest.mark.parametrize(("fresh", "outrun"), [(True, 0.0), (False, -0.04)])
def test_only_a_gap_in_the_samples_saves_up_distance(fresh, outrun):
    assert load_after(1.0, fresh=fresh, fastest=4.0).outrun == approx(outrun)


@pytest.mark.parametrize(("before", "after"), [(0.015, 0.005), (0.005, 0.0)])
def test_a_push_is_forgotten(before, after):
    load = load_after(1.0, pushed_s=before, present=True)
    assert load.pushed_s == approx(after) and load.present == bool(after)


@both_ways
@pytest.mark.parametrize("wiring", [-1.0, 1.0])
def test_the_credit_for_a_load_allows_for_a_weak_motor_and_either_wiring(sign, wiring):
    end = Watched(model=loaded(sign), job={"path": None}).sides(sign)[0].end
    load = load_after(sign, seen={"command": 0.5, "response": wiring * 0.07})
    assert load.credit == approx(sign * call(absorbed, end, sign * 2.0, 0.5, 0.13 + 0.03)) != 0.0


@both_ways
@pytest.mark.parametrize(("present", "much", "needed_s"), [(False, 0.18, 4 * RESPONSE_S), (True, 0.1, 0.0)])
def test_a_load_is_present_once_it_has_long_taken_much_of_the_command(sign, present, much, needed_s):
    def after(credit, held_s):
        seen = {"command": 0.5, "response": (0.446 - 1.3 * credit) * 0.7 / 1.3}
        return load_after(sign, seen=seen, present=present, held_s=held_s)

    assert after(much + 1e-4, max(needed_s - 0.0099, 0.0)).present
    assert present or not after(much + 1e-4, needed_s - 0.0101).present
    lesser = after(much - 1e-4, 1.0)
    assert not lesser.present and lesser.held_s == 0.0


@both_ways
@pytest.mark.parametrize(
    ("defied_s", "outside", "step", "error", "retreat", "kept"),
    [
        (0.0, {}, -0.1, 1.0, 0.4, True),
        (0.0, {}, 0.1, 1.0, 0.2, True),
        (0.0, {}, 0.4, 1.0, 0.0, False),  # It is undone.
        (0.0, {}, -0.1, -0.05, 0.4, True),  # It is driven against the command, wherever the reference is.
        (0.0, {"present": True}, -0.1, 1.0, 0.4, True),  # Once it is defied, a steady load does not help,
        (0.01, {}, -0.1, -0.05, 0.4, True),
        (0.01, {"present": True}, -0.1, 1.0, 0.4, True),
        (0.01, {"pushed_s": 0.01}, -0.1, 1.0, 0.1, False),  # but a push does,
        (0.01, {}, 0.4, 1.0, 0.0, False),  # or coming back.
    ],
)
def test_a_retreat_from_the_reference_adds_up_until_it_is_explained(
    sign, defied_s, outside, step, error, retreat, kept
):
    limiter = Watched().limiter
    reversal = put(
        limiter.high.reversal, direction=sign, retreat=0.3, lost=0.14, defied=True, defied_s=defied_s
    )
    load = put(limiter.load, **outside)
    observer = put(limiter.observer, command=sign * 0.5)
    call(watch_retreat, reversal, load, observer, sign * step, sign * error, False, PERIOD_S)
    assert (reversal.retreat, reversal.defied, reversal.defied_s) == (approx(retreat), kept, kept * defied_s)
    assert reversal.direction == sign


@both_ways
@pytest.mark.parametrize(
    ("defied", "command", "against", "speed", "error", "retreat"),
    [
        (False, 0.5, 0.0, -1.0, 0.05, 0.15),  # It keeps near its path.
        (False, 0.5, 0.1, -1.0, -1.0, 0.0),  # The reference is on the other side,
        (False, 0.5, 0.11, 0.0, -1.0, 0.0),
        (False, 0.5, 0.11, -0.01, -1.0, 0.4),  # but the count is driven against the command.
        (True, -0.5, 0.0, 0.0, -1.0, 0.0),  # The command has turned round too.
        (True, -0.5, -0.11, 1.0, 1.0, 0.4),  # Evidence against the other direction takes none away.
    ],
)
def test_a_retreat_is_from_the_reference_unless_it_is_driven_against_the_command(
    sign, defied, command, against, speed, error, retreat
):
    limiter = Watched().limiter
    reversal = put(limiter.high.reversal, direction=sign, retreat=0.3, defied=defied)
    observer = put(limiter.observer, command=sign * command, response=-sign * against, response_noise=0.1)
    observer.count.speed = sign * speed
    call(watch_retreat, reversal, limiter.load, observer, -sign * 0.1, sign * error, False, PERIOD_S)
    assert reversal.retreat == approx(retreat) and reversal.defied == (defied and retreat > 0.0)


@both_ways
@pytest.mark.parametrize(
    ("retreat", "push", "against", "cornered", "defied", "counted"),
    [
        (0.1, 0.5, 0.75, False, True, 1.0),
        (0.1, 0.5, 0.76, False, True, 0.0),  # Harder than the motor could.
        (0.1, 0.49, 0.3, False, True, 0.0),
        (0.1, 0.1, 0.3, True, True, 0.2),  # Near an end any push counts, but slowly.
        (0.1, 0.5, 0.03, True, False, 0.0),
        (0.1, 0.0, 0.3, True, False, 0.0),
        (0.0, 0.5, 0.3, True, False, 0.0),
    ],
)
def test_time_counts_while_the_retreat_is_driven_against_the_push(
    sign, retreat, push, against, cornered, defied, counted
):
    limiter = Watched().limiter
    reversal = put(limiter.high.reversal, direction=sign, retreat=retreat)
    observer = put(limiter.observer, response=-sign * against, response_noise=0.03)
    call(watch_defiance, reversal, observer, push, 0.5, cornered, PERIOD_S)
    assert (reversal.defied, reversal.defied_s) == (defied, approx(counted * PERIOD_S))
    call(watch_defiance, reversal, observer, 0.0, 0.5, False, PERIOD_S)
    assert reversal.defied == defied


@both_ways
@pytest.mark.parametrize("hand", [0.4, 0.8])
def test_a_push_by_hand_is_not_blamed_on_the_wires(sign, hand):
    axis, mass = Watched(**ENDLESS), Mass()
    for tick in range(80):
        mass.load = sign * hand * (tick < 50)
        mass.tick(axis.tick(mass.position, -4.0 * mass.position - 0.2 * mass.speed, -mass.position))
    assert not axis.fault and mass.reach > 0.05


@both_ways
@pytest.mark.parametrize(
    ("response", "speed", "arrived", "error", "obeyed_s", "after_s", "cleared"),
    [
        (-0.149, 0.51, 0.26, 0.14, 0.081, 0.091, True),
        (-0.149, 0.51, 0.26, 0.14, 0.079, 0.089, False),
        (-0.15, 0.51, 0.26, 0.14, 0.081, 0.0, False),  # It is slowing down hard,
        (0.5, 0.5, 0.26, 0.14, 0.081, 0.0, False),  # or it may be at rest,
        (0.5, 0.51, 0.25, 0.14, 0.081, 0.0, False),  # or its command has been cut,
        (0.5, 0.51, 0.26, 0.15, 0.081, 0.0, False),  # or it is still far from its reference.
    ],
)
def test_suspicion_ends_once_the_count_has_long_gone_with_the_command(
    sign, response, speed, arrived, error, obeyed_s, after_s, cleared
):
    limiter = Watched().limiter
    reversal = put(
        limiter.high.reversal, direction=-sign, retreat=0.3, defied=True, defied_s=0.01, obeyed_s=obeyed_s
    )
    observer = put(limiter.observer, command=sign * 0.5, response=sign * response, response_s=RESPONSE_S)
    put(observer, speed_noise=0.5, arrived=sign * arrived).count.speed = sign * speed
    call(watch_retreat, reversal, limiter.load, observer, 0.0, -sign * error, False, PERIOD_S)
    assert reversal.obeyed_s == approx(after_s) and reversal.defied != cleared


@both_ways
@pytest.mark.parametrize(("distance", "pushed"), [(0.0499, False), (0.0501, True)])
def test_a_swing_across_the_backlash_and_the_presliding_range_is_no_push(sign, distance, pushed):
    axis = Watched(model=loaded(sign, load=0.0, presliding=0.015, backlash=0.01), job={"path": None})
    load, end = put(axis.limiter.load, tolerance=0.01, outrun=0.04), axis.sides(sign)[0].end
    call(watch_load, load, axis.limiter.observer, end, 0.0, distance - 0.04, True, PERIOD_S)
    assert bool(load.pushed_s) == pushed


@both_ways
@pytest.mark.parametrize(
    ("lost", "error", "kept"), [(0.134, 0.0, True), (0.0, 0.134, True), (0.133, 0.1, False)]
)
def test_a_count_that_keeps_to_its_path_against_a_braking_command_is_in_order(sign, lost, error, kept):
    limiter = Watched().limiter
    reversal = put(limiter.high.reversal, direction=sign, retreat=0.3, lost=lost, defied=True, defied_s=0.01)
    observer = put(limiter.observer, command=sign * 0.5)
    call(watch_retreat, reversal, limiter.load, observer, -sign * 0.1, sign * error, False, PERIOD_S)
    assert reversal.defied == bool(reversal.defied_s) == kept


@both_ways
@pytest.mark.parametrize(("defied", "cornered", "kept"), [(1, 1, True), (1, 0, False), (0, 1, False)])
def test_a_count_that_the_limiter_keeps_to_its_path_is_still_suspect(sign, defied, cornered, kept):
    limiter = Watched().limiter
    reversal = put(limiter.high.reversal, direction=sign, retreat=0.3, lost=0.1, defied=bool(defied))
    observer = put(limiter.observer, command=sign * 0.5)
    call(watch_retreat, reversal, limiter.load, observer, -sign * 0.1, sign * 0.1, bool(cornered), PERIOD_S)
    assert (reversal.defied, reversal.retreat, reversal.lost) == (
        kept,
        approx(0.4 if kept else 0.3),
        0.2 if kept else 0.1,
    )


@both_ways
def test_a_suspect_retreat_counts_on_when_command_and_error_have_turned_round(sign):
    limiter = Watched().limiter
    reversal = put(limiter.high.reversal, direction=sign, retreat=0.3, lost=0.5, defied=True, defied_s=0.01)
    observer = put(limiter.observer, command=-sign * 0.5)
    call(watch_retreat, reversal, limiter.load, observer, -sign * 0.1, -sign * 0.1, True, PERIOD_S)
    assert (reversal.retreat, reversal.lost) == approx((0.4, 0.5))


@both_ways
def test_a_steady_load_explains_a_retreat_that_defies_no_command(sign):
    limiter = Watched().limiter
    reversal, load = put(limiter.high.reversal, direction=sign, retreat=0.3), put(limiter.load, present=True)
    call(watch_retreat, reversal, load, limiter.observer, -sign * 0.1, sign, False, PERIOD_S)
    assert reversal.retreat == approx(0.1)


@both_ways
@pytest.mark.parametrize(("defied", "deepest"), [(True, 0.5), (False, 0.4)])
def test_the_deepest_retreat_is_kept_while_the_command_is_defied(sign, defied, deepest):
    limiter = Watched().limiter
    reversal = put(limiter.high.reversal, direction=sign, retreat=0.3, deepest=0.5, defied=defied)
    call(watch_retreat, reversal, limiter.load, limiter.observer, -sign * 0.1, sign, False, PERIOD_S)
    assert reversal.deepest == approx(deepest)


@both_ways
@pytest.mark.parametrize(
    ("before", "response", "recent"),
    [
        ({"recent": 0.5}, 0.0, None),  # It fades,
        ({"recent": 0.0}, 0.0, 0.0),
        ({"recent": -0.5, "present": True}, 0.0, None),
        ({"present": True}, 0.0, 0.03),  # and is renewed by a load that is held,
        ({"pushed_s": 0.1}, -0.2, -0.17),  # or by a push, which may be winning against the command.
    ],
)
def test_a_load_is_remembered_for_twelve_time_constants(sign, before, response, recent):
    end = Watched(model=loaded(sign), job={"path": None}).sides(sign)[0].end
    load = load_after(sign, seen={"command": 0.5, "response": response}, **before)
    expected = call(absorbed, end, sign * 2.0, 0.5, recent) * sign if recent else before["recent"] * 27 / 28
    assert load.recent == approx(expected)


@both_ways
def test_a_load_that_is_lowered_along_its_path_is_not_let_go(sign):
    """The tuning knows nothing of the load, so the braking command seems to be defied."""
    axis, mass = Watched(sign * 3.0), Mass(sign * 3.0)
    mass.load = sign * 0.14
    for tick in range(300):
        error = sign * (3.0 - 0.015 * tick) - mass.position
        wanted = sign * 0.03 + 4.0 * error - 0.15 * (mass.speed + sign * 1.5)
        mass.tick(command := axis.tick(mass.position, wanted, error, -sign * 1.5))
        assert tick < 30 or command == wanted
    assert not axis.fault and axis.sides(sign)[0].reversal.retreat < 0.1


def test_one_tick_gives_two_fifths_of_the_proof_at_most():
    assert load_after(1.0, distance=1.0, fastest=0.0).outrun == approx(
        0.4 * (0.01 + 0.5 * 0.02 / 1.015 * 0.01)
    )


@pytest.mark.parametrize(
    ("before", "by_hand"),
    [
        ({"pushed_s": 0.1}, True),
        ({"by_hand": True, "recent": -0.084}, True),
        ({"by_hand": True, "recent": 0.082}, False),
        ({"recent": 0.5}, False),
    ],
)
def test_a_push_counts_as_a_hand_until_its_credit_has_faded_to_half_of_breakaway(before, by_hand):
    assert load_after(1.0, **before).by_hand == by_hand
