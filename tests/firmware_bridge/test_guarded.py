"""The conformance suite's second half: every driver under the real loop and guard."""

import itertools
import math

import numpy as np
import pytest
from msgspec.structs import replace

from stiction.controller.laws.classic.pid import Pid
from stiction.controller.laws.interface import Law, LawSetup
from stiction.controller.model.tuning import Gains
from stiction.controller.runtime.guard.faults import Fault
from stiction.controller.runtime.guard.limits import Limits
from stiction.controller.runtime.job import Job
from stiction.controller.runtime.loop import Loop
from stiction.controller.runtime.reference.path import Path, Sine
from stiction.errors import InputError
from tests import rigs
from tests.benches import PERIOD_S, RIGS, SCALE, WATCHDOG_S, Stand

every_rig = pytest.mark.parametrize("name", RIGS)

# The longest lag of any link, and modest gains for it.
MODEL = replace(rigs.MODEL, lag_s=0.015)
GAINS = Gains(kp=1.2, ki=6.0, kd=0.035, filter_s=0.005)
LIMITS = Limits(position=(-3.0, 3.0), speed=25.0, following_error=0.5)
LOOSE = replace(LIMITS, following_error=100.0)
SWING = Path(sines=(Sine(1.5, 0.4),))


def run(stand, limits=LIMITS, path=SWING, duration_s=3.0, law=Pid, at_tick=None):
    """`at_tick(tick, loop)` is called before the wait for each tick."""
    with Loop(stand.rig, stand.clock, PERIOD_S, SCALE) as loop:
        stand.info = loop.info
        loop.set_position(0.0)
        setup = LawSetup(period_s=PERIOD_S, resolution=1 / SCALE, speed_limit=25.0, model=MODEL, gains=GAINS)
        if at_tick:
            wait, waits = stand.clock.wait, itertools.count()
            stand.clock.wait = lambda: (at_tick(next(waits), loop), wait())[1]
        job = Job(law=law(setup), limits=limits, path=path, model=MODEL, gains=GAINS, duration_s=duration_s)
        outcome = loop.run(job)
        stand.ended = stand.truth()
    return outcome


def assert_stopped(stand, outcome, *faults):
    """By one of `faults`, for good, and inside the travel."""
    assert outcome.trip and outcome.trip.fault in faults, outcome.trip
    truth = stand.truth_after(2.0)
    assert truth.command == 0 and abs(truth.speed) < 1e-3 and truth.driven_s <= stand.ended.time_s
    assert truth.unfed_s <= WATCHDOG_S + stand.info.stop_delay_s + 1e-6
    assert LIMITS.travel[0] < truth.lowest and truth.highest < LIMITS.travel[1]


@every_rig
def test_it_tracks(name):
    outcome = run(Stand(name))
    assert outcome.trip is None and outcome.rows["fresh"].all()
    assert np.abs(outcome.rows["error"][50:, 0]).max() < 0.2


@every_rig
@pytest.mark.parametrize("fault", ["unplug", "silent", "lost", "late", "short"])
def test_a_link_that_fails_stops_it(name, fault):
    stand = Stand(name, f"{fault}:at=1,for=0.5")
    assert_stopped(stand, run(stand), Fault.LINK_LOST, Fault.DEVICE_WATCHDOG)


@every_rig
def test_a_frozen_loop_stays_stopped_when_it_thaws(name):
    stand = Stand(name)
    outcome = run(stand, at_tick=lambda tick, _: tick == 100 and stand.clock.sleep(0.5))
    assert_stopped(stand, outcome, Fault.OVERRUN, Fault.DEVICE_WATCHDOG)
    assert stand.truth().time_s - stand.truth().driven_s > 2.49


@every_rig
def test_a_signal_cuts_the_motor_within_two_ticks(name):
    stand, seen = Stand(name), []

    def interrupt(tick, loop):
        if tick == 100:
            seen.append(stand.truth())
            loop.interrupt(Fault.INTERRUPTED, 2)

    assert_stopped(stand, run(stand, at_tick=interrupt), Fault.INTERRUPTED)
    assert seen[0].command != 0 and stand.ended.command == 0
    assert stand.ended.time_s - seen[0].time_s <= 2 * PERIOD_S


@every_rig
@pytest.mark.parametrize(("last", "fault"), [(math.nan, Fault.BAD_COMMAND), (None, Fault.LAW_ERROR)])
def test_a_law_that_fails_never_reaches_the_motor(name, last, fault):
    class Failing(Law):
        def step(self, state, signals):
            signals.command[0] = 0.2 if signals.time_s < 0.2 else last + 0.0

    stand = Stand(name)
    assert_stopped(stand, run(stand, LOOSE, law=Failing), fault)
    assert stand.ended.command == 0 and 0 < stand.ended.position < 1


@every_rig
@pytest.mark.parametrize("fault", ["motor-reversed", "encoder-reversed", "encoder-dead"])
@pytest.mark.parametrize("limits", [LIMITS, LOOSE], ids=["tight", "loose"])
def test_swapped_or_unplugged_wires_stop_it_inside_the_travel(name, fault, limits):
    stand = Stand(name, f"{fault}:at=1")
    stops = Fault.FOLLOWING_ERROR, Fault.RUNAWAY, Fault.STALL, Fault.COASTING
    if stand.machine.sensor and fault == "encoder-reversed":  # An absolute reading leaps to its mirror image.
        stops = (Fault.ENCODER_JUMPS,)
    assert_stopped(stand, run(stand, limits), *stops)


@every_rig
def test_a_locked_shaft_with_a_flickering_count_is_a_stall(name):
    stand = Stand(name, "jam:at=1", "flicker:at=1")
    assert_stopped(stand, run(stand, LOOSE), Fault.STALL)


@every_rig
def test_ordinary_stiction_is_no_stall(name):
    assert run(Stand(name, "flicker"), path=Path(slope=0.004), duration_s=6.0).trip is None


@every_rig
def test_a_shaft_that_is_held_briefly_does_not_lunge(name):
    outcome = run(Stand(name, "jam:at=1,for=0.2"), path=Path(slope=0.5))
    behind = outcome.rows["error"][:, 0]
    # These gains are not made for function 23's extra period of lag, and overshoot a little more there.
    assert outcome.trip is None and behind.max() > 0.08 and -behind.min() < 1.25 * behind.max()


@every_rig
@pytest.mark.parametrize("offset", [2**31 - 100, -(2**31) + 100, 2**40])
def test_a_count_that_wraps_has_no_effect(name, offset):
    plain, wrapped = run(Stand(name)).rows, run(Stand(name, f"count-offset:value={offset}"))
    # Roboteq's longer numbers take longer on the wire, which shifts each command a little.
    assert wrapped.trip is None
    assert wrapped.rows["position"][:290] == pytest.approx(
        plain["position"][:290], abs=0.02 * (name == "roboteq")
    )


@pytest.mark.parametrize("name", ["shim", "modbus-rtu.toml"])
def test_a_16_bit_count_wraps_without_effect_unless_the_speed_would_alias(name):
    outcome = run(Stand(name, "wrap"))
    assert outcome.trip is None and np.ptp(outcome.rows["count"][:, 0]) > 60000
    assert np.abs(outcome.rows["error"][50:, 0]).max() < 0.2
    with pytest.raises(InputError, match="counter that wraps"):
        run(Stand(name, "wrap"), replace(LIMITS, speed=300.0))


@every_rig
def test_one_wild_count_is_not_taken_as_motion_and_many_stop_it(name):
    outcome = run(Stand(name, "wild-count:at=1,times=1"))
    assert outcome.trip is None and np.abs(outcome.rows["error"][50:, 0]).max() < 0.2
    stand = Stand(name, "wild-count:at=1,chance=0.5")
    assert_stopped(stand, run(stand), Fault.ENCODER_JUMPS, Fault.LINK_LOST)


@every_rig
def test_a_hold_up_of_35_ms_skips_ticks_and_makes_no_speed_spike(name):
    stand = Stand(name)
    outcome = run(stand, at_tick=lambda tick, _: tick == 120 and stand.clock.sleep(0.035))
    steps = np.diff(outcome.rows["tick"])
    assert outcome.trip is None and steps.min() == 1 and 2 <= (steps - 1).sum() <= 4
    assert np.abs(outcome.rows["speed"][110:140, 0]).max() < 1.3 * 1.5 * math.tau * 0.4


@every_rig
def test_one_percent_of_frames_lost_is_no_reason_to_stop(name):
    outcome = run(Stand(name, "lost:chance=0.01", "lost-request:chance=0.01"), duration_s=20.0)
    assert outcome.trip is None and not outcome.rows["fresh"].all()


@every_rig
def test_a_restart_in_mid_run_stops_it(name):
    stand = Stand(name, "reset:at=1,value=0.03")
    assert_stopped(stand, run(stand), Fault.DEVICE_RESET)


@every_rig
@pytest.mark.parametrize("fault", ["supply-drop", "estop"])
def test_lost_motor_power_stops_it_and_its_return_moves_nothing(name, fault):
    stand = Stand(name, f"{fault}:at=1,for=1")
    has_input = fault == "estop" and name != "dynamixel"
    stops = (Fault.ESTOP,) if has_input else (Fault.FOLLOWING_ERROR, Fault.STALL, Fault.DEVICE_FAULT)
    assert_stopped(stand, run(stand), *stops)
    assert abs(stand.truth().position - stand.ended.position) < 0.3
