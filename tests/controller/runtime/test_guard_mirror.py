"""Swapped wires, against a plain model of the axis."""

import pytest
from pytest import approx

from stiction.controller.runtime.faults import Fault
from tests.guards import BREAKAWAY, COULOMB, COUNT, COUNT_SPEED, FLICKER, PERIOD_S, Mass, Watched, both_ways


def chase(axis, mass, target, reading, wiring=1.0, gain=3.0):
    """Plain proportional control, until the guard stops it."""
    for _ in range(300):
        error = target - reading()
        mass.drive(wiring * axis.tick(reading(), gain * error, error))
    mass.coast()


@both_ways
@pytest.mark.parametrize("start", [-3.5, 0.0, 3.5])
@pytest.mark.parametrize("swapped", ["motor", "encoder"])
@pytest.mark.parametrize("gain", [1.0, 10.0])
def test_swapped_wires_stop_it_inside_the_travel(sign, start, swapped, gain):
    axis, mass = Watched(start), Mass(start)
    if swapped == "motor":
        chase(axis, mass, start + sign * 0.2, lambda: mass.position, -1.0, gain)
    else:
        chase(axis, mass, start + sign * 0.2, lambda: 2 * start - mass.position, 1.0, gain)
    assert axis.fault in (Fault.RUNAWAY, Fault.COASTING) and mass.reach < 4.0


@both_ways
@pytest.mark.parametrize("share", [0.99, 1.01])
def test_speed_gained_against_a_large_command_is_a_runaway(sign, share):
    axis, wanted = Watched(position="none"), sign * share * (BREAKAWAY + 0.3)
    axis.tick(wanted=wanted)
    for counts in (2, 2, 3, 4, 4):
        axis.move(-sign * counts * COUNT_SPEED, wanted=wanted)
    assert not axis.fault
    axis.move(-sign * 5 * COUNT_SPEED, wanted=wanted)
    assert axis.trip == (
        (Fault.RUNAWAY, approx(5 * COUNT_SPEED), FLICKER / PERIOD_S) if share > 1 else (0, 0, 0)
    )


@both_ways
@pytest.mark.parametrize(
    "speeds",
    [
        (30, 30, 31, 32, 31, 32, 32, 32),  # Braking takes a while to bite,
        (0, 30, 28, 26, 24, 22, 20, 18),  # a knock is soon overcome,
        (0, 5, 6, 7, 0, 5, 6, 7),  # and so is each of several.
    ],
)
def test_braking_and_knocks_are_no_runaway(sign, speeds):
    axis = Watched(position="none")
    axis.move(-sign * speeds[0] * COUNT_SPEED, ticks=2, wanted=-sign * 0.2)
    for counts in speeds:
        axis.move(-sign * counts * COUNT_SPEED, wanted=sign * 0.9)
    assert not axis.fault


@both_ways
@pytest.mark.parametrize(("start", "fault"), [(0.0, Fault.NONE), (3.93, Fault.RUNAWAY)])
def test_slowly_defying_a_small_command_is_a_runaway_only_near_an_end(sign, start, fault):
    axis = Watched(sign * start)
    axis.tick(wanted=sign * 0.3, error=sign * 1.0)
    axis.guard.watches[0].mirror.cornered = True  # From an earlier episode.
    for counts in (1, 3, 4, 5, 6, 7):
        axis.move(-sign * counts * COUNT_SPEED, wanted=sign * 0.3, error=sign * 1.0)
        assert counts > 1 or not axis.guard.watches[0].mirror.cornered
    assert axis.fault == fault and axis.guard.count_in_doubt


@both_ways
def test_only_the_slowest_moment_counts_when_braking_turns_into_a_runaway(sign):
    axis = Watched(position="none")
    axis.move(-sign * 30 * COUNT_SPEED, ticks=2, wanted=-sign * 0.2)
    for counts in (30, 20, 10, 14, 16, 18, 20):
        axis.move(-sign * counts * COUNT_SPEED, wanted=sign * 0.9)
    assert axis.trip[:2] == (Fault.RUNAWAY, approx(10 * COUNT_SPEED))


@both_ways
@pytest.mark.parametrize(("error", "retreat"), [(1.0, 120 * COUNT), (40 * COUNT, 80 * COUNT)])
def test_a_count_that_turns_back_at_speed_is_capped_as_if_the_axis_had_gone_on(sign, error, retreat):
    axis = Watched(sign * 2.2)
    axis.move(sign * 60 * COUNT_SPEED, ticks=2, wanted=-sign * COULOMB)
    axis.move(sign * 60 * COUNT_SPEED, wanted=sign * COULOMB)
    command = axis.move(-sign * 60 * COUNT_SPEED, ticks=2, wanted=sign * 1.0, error=sign * error)
    mass = Mass(axis.position + sign * 2 * retreat, sign * 60 * COUNT_SPEED).drive(command, 0.03)
    assert sign * mass.position + 1.5 * mass.coast() == approx(3.997, abs=0.005)
    assert axis.guard.count_in_doubt == (error == 1.0)
