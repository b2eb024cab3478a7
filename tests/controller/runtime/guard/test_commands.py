"""What may reach the motor, whatever the law asks for and whatever is measured."""

import math
import random

import pytest
from pytest import approx

from stiction.controller.runtime.guard.faults import Fault
from stiction.firmware_bridge.rig import DeviceFlag
from tests.guards import COUNT, ENDLESS, EXACT, Watched, both_ways, put

ODD = (math.nan, math.inf, -math.inf, 1e308, -1e308, 5e-324, 0.0, -0.0)


@pytest.mark.parametrize("seed", range(4))
def test_commands_are_finite_within_limits_never_more_than_asked_and_zero_after_a_fault(seed):
    dice, passed = random.Random(seed), 0
    for _ in range(5):
        limit, estop_at, faulted = dice.uniform(0.1, 1.0), dice.randrange(60), Fault.NONE
        axis = Watched(dice.uniform(-4.0, 4.0), command=limit)
        for number in range(40):
            wanted = dice.choice(ODD) if dice.random() < 0.04 else dice.uniform(-1.5, 1.5)
            given = {"fresh": dice.random() < 0.7, "ticks": dice.choice((1, 1, 1, 3))}
            given |= {"error": dice.uniform(-1.0, 1.0), "flags": DeviceFlag.ESTOP * (number == estop_at)}
            command = axis.tick(axis.reading + dice.gauss(0.0, 50.0) * COUNT, wanted, **given)
            assert faulted in (Fault.NONE, axis.fault)
            faulted, passed = axis.fault, passed + bool(command)
            assert faulted or (math.isfinite(wanted) and number < estop_at)
            assert (
                command == 0 if faulted else abs(command) <= min(limit, abs(wanted)) and command * wanted >= 0
            )
    assert passed > 10


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize(
    ("name", "fault", "limit"),
    [("reading", Fault.BAD_SAMPLE, 0), ("wanted", Fault.BAD_COMMAND, 1), ("error", Fault.FOLLOWING_ERROR, 8)],
)
def test_nothing_that_is_not_finite_reaches_the_motor(name, fault, limit, bad):
    axis = Watched(0.5, info=EXACT)
    axis.tick(wanted=0.1)
    assert axis.tick(0.51, 0.1) == 0.1
    assert axis.tick(**{"wanted": 0.1, name: bad}) == 0 and (axis.fault, axis.guard.limit) == (fault, limit)
    assert axis.position == approx(0.52 if name == "reading" else 0.51)


def test_no_step_is_believed_on_a_speed_that_is_not_a_number():
    axis = Watched(info=EXACT)
    axis.tracker.speed[0] = math.nan
    assert axis.tick(3.0, 0.1) == 0 and axis.tracker.measured[0] == 0


@both_ways
def test_a_limiter_whose_speed_is_not_a_number_admits_nothing(sign):
    axis = Watched()
    axis.limiter.observer.count.speed = math.nan
    assert axis.tick(wanted=sign * 0.3) == 0


@both_ways
def test_the_command_is_limited_and_that_is_no_fault(sign):
    axis = Watched(command=0.5, **ENDLESS)
    assert axis.tick(wanted=sign * 0.5) == sign * 0.5 and not axis.watch.limited
    assert axis.tick(wanted=sign * 0.501) == sign * 0.5 and axis.watch.limited
    assert not axis.fault


@both_ways
@pytest.mark.parametrize("guess", [{"fresh": False}, {"reading": 3.0}])
@pytest.mark.parametrize(("wanted", "admitted"), [(0.5, 0.2), (0.1, 0.1), (-0.1, 0.0)])
def test_a_position_that_is_a_guess_raises_no_command(sign, guess, wanted, admitted):
    """One missed reply is not yet a guess."""
    axis = Watched()
    assert axis.tick(wanted=sign * 0.2, fresh=False) == sign * 0.2
    assert axis.tick(wanted=sign * wanted, **guess) == sign * admitted
    assert axis.tick(0.0, sign * wanted) == sign * wanted


@both_ways
def test_after_six_missed_replies_the_command_is_zero(sign):
    axis = Watched()
    assert [axis.tick(wanted=sign * 0.2, fresh=False) for _ in range(8)] == [sign * 0.2] * 6 + [0.0] * 2
    assert not axis.fault


def test_only_a_simulated_rig_may_do_without_the_limiter():
    assert Watched(3.99).tick(wanted=1.0) < 0.2
    assert Watched(3.99, unchecked=("coasting",)).tick(wanted=1.0) == 1.0


def test_a_zero_command_was_not_cut():
    axis = Watched()
    put(axis.limiter, cornered=True, withheld=True)
    axis.tick()
    assert not axis.limiter.cornered and not axis.limiter.withheld


def test_arming_again_elsewhere_forgets_all_but_the_heat():
    axis = Watched()
    axis.move(5.0, wanted=0.3)
    guard, limiter, observer = axis.guard, axis.limiter, axis.limiter.observer
    history = [
        (guard, "stale_ticks wild_score wild_offset unreadable count_in_doubt"),
        (axis.watch, "pace anchor moved_to still_samples strayed stalled_s wanted command peak limited"),
        (limiter, "position strayed withheld cornered defied"),
        (limiter.load, "fastest outrun pushed_s held_s present by_hand recent"),
        (observer, "model_speed arrived response command pending_speed"),
        *((one, "residual speed acceleration") for one in (observer.count, observer.model)),
    ]
    for side in axis.sides(1):
        history += [(side, "hardest withstood stopped_by"), (side.reversal, "retreat defied_s obeyed_s")]
        history += [
            (one, "start start_speed credit position lightest speed idle_s")
            for one in (side.trusted, side.latest)
        ]
    for record, names in history:
        put(record, **dict.fromkeys(names.split(), 1))
    axis.tracker.measured[0], axis.watch.heat = 0.0, 0.5
    axis.rearm()
    assert axis.watch.heat == 0.5
    assert [name for record, names in history for name in names.split() if getattr(record, name)] == []
