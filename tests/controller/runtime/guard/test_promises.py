"""The axis stays inside its travel whichever one thing fails. The plant shares no code with the guard."""

import copy
import math
import random

import pytest
from msgspec.structs import replace

from stiction.controller.model.tuning import Gains
from stiction.controller.runtime.guard.faults import Fault
from stiction.controller.runtime.plan import working_range
from tests.guards import COUNT, ENDLESS, MODEL, PERIOD_S, Mass, Watched, both_ways, motor, ticks_to_trip

END = 4.0
GAINS = Gains(kp=4.0, ki=15.0, kd=0.2)
RIGS = {
    "plain": MODEL,
    "slippery": motor(0.03, 0.035, gain=60.0, viscous=1.0, floating=0.6, back_emf=0.6, dead_zone=0.015),
    "free": motor(0.004, 0.005, gain=100.0, viscous=0.4, back_emf=0.0),
    "noisy and loaded": motor(load=0.03, viscous=10.0, back_emf=9.0, noise=COUNT),
}
# Each rig at one edge of what is covered in each direction, and the plain one at both.
each_case = pytest.mark.parametrize(
    ("rig", "supply", "sign"),
    [("plain", supply, sign) for supply in (0.7, 1.3) for sign in (-1.0, 1.0)]
    + [("slippery", 0.7, -1.0), ("slippery", 1.3, 1.0)]
    + [("noisy and loaded", 0.7, 1.0), ("noisy and loaded", 1.3, -1.0)],
)


class Flight:
    """A PID takes the axis from `start` to `goal`, which count in halves of the working range."""

    def __init__(self, rig, supply, start, goal):
        model = RIGS[rig]
        lowest, highest = working_range(Watched(model=model, job={"gains": GAINS}).core)
        self.start, self.goal = (lowest + 0.5 * (1.0 + share) * (highest - lowest) for share in (start, goal))
        self.axis, self.mass = (
            Watched(self.start, model, job={"gains": GAINS}),
            Mass(self.start, 0.0, model, supply),
        )
        self.duration_s = math.sqrt(abs(self.goal - self.start) / (0.04 * model.gain))
        self.ticks, self.integral, self.error, self.reference = 0, 0.0, 0.0, self.start
        self.count, self.encoder, self.motor, self.noise = self.start, 1.0, 1.0, random.Random(0)

    def tick(self, wanted=None):
        """`encoder` and `motor` are 1 while sound, 0 if dead and -1 if swapped."""
        self.ticks += 1
        share = min(self.ticks * PERIOD_S / self.duration_s, 1.0)
        reference = self.start + (self.goal - self.start) * (0.5 - 0.5 * math.cos(math.pi * share))
        reading = self.count + self.noise.gauss(0.0, self.mass.model.noise)
        error, pace = reference - reading, (reference - self.reference) / PERIOD_S
        if wanted is None:
            self.integral = max(-1.0, min(self.integral + GAINS.ki * error * PERIOD_S, 1.0))
            wanted = GAINS.kp * error + self.integral + GAINS.kd * (error - self.error) / PERIOD_S
        command, before = self.axis.tick(reading, wanted, error, pace), self.mass.position
        self.count += self.encoder * (self.mass.tick(self.motor * command).position - before)
        self.error, self.reference = error, reference


def after_failure(rig, supply, sign, **failure):
    """Flights that leave an end, cross the range or arrive at an end, each with the failure on its way."""
    for start, goal, at_share in ((1.0, 0.5, 0.0), (1.0, -1.0, 0.15), (0.0, 1.0, 0.5), (0.7, 1.0, 0.8)):
        flight = Flight(rig, supply, sign * start, sign * goal)
        while flight.ticks * PERIOD_S < at_share * flight.duration_s:
            flight.tick()
        assert not flight.axis.fault
        vars(flight).update(failure)
        ticks_to_trip(flight.axis, lambda _, flight=flight: flight.tick(), most=300)
        flight.mass.coast()
        yield flight


@each_case
def test_a_healthy_axis_gets_to_an_end_of_the_working_range(rig, supply, sign):
    flight = Flight(rig, supply, 0.5 * sign, sign)
    while sign * (flight.goal - flight.mass.position) > 0.03:
        flight.tick()
        assert not flight.axis.fault and flight.ticks < 300


@each_case
def test_the_host_may_fall_silent_at_any_tick(rig, supply, sign):
    flight, furthest = Flight(rig, supply, -sign * 0.5, sign), 0.0
    for _ in range(70):
        flight.tick(wanted=sign)  # A law at its worst.
        left = copy.copy(flight.mass)
        left.drive(left.command, 0.1 - PERIOD_S + left.model.lag_s).coast()
        furthest = max(furthest, left.reach)
    assert not flight.axis.fault and 0.6 * END < furthest < END


@both_ways
@pytest.mark.parametrize("supply", [0.7, 1.3])
def test_the_supply_may_fail_at_any_tick(supply, sign):
    flight, furthest = Flight("noisy and loaded", supply, -sign * 0.5, sign), 0.0
    for _ in range(70):
        flight.tick(wanted=sign)
        left = copy.copy(flight.mass)
        left.model = replace(left.model, floating=left.model.back_emf)
        left.coast()
        furthest = max(furthest, left.reach)
    assert not flight.axis.fault and 0.6 * END < furthest < END


@both_ways
@pytest.mark.parametrize("start", [0.0, 0.5, 0.8])
def test_a_lost_supply_may_come_back_at_any_tick(start, sign):
    for off_ticks in range(5, 60, 5):
        flight = Flight("free", 0.0, sign * start, sign)
        flight.mass.speed = sign * 0.3
        for tick in range(off_ticks + 30):
            flight.mass.supply = 1.3 * (tick >= off_ticks)
            flight.tick(wanted=sign * min(0.02 * tick, 1.0))
        flight.mass.coast()
        assert flight.mass.reach < END


@each_case
def test_a_dead_encoder_stops_the_axis_inside_its_travel(rig, supply, sign):
    for flight in after_failure(rig, supply, sign, encoder=0.0):
        assert flight.mass.reach < END and flight.axis.fault == Fault.STALL


@each_case
def test_swapped_motor_wires_stop_the_axis_inside_its_travel(rig, supply, sign):
    for flight in after_failure(rig, supply, sign, motor=-1.0):
        assert flight.mass.reach < END and flight.axis.fault in (Fault.RUNAWAY, Fault.STALL)


@each_case
def test_swapped_encoder_wires_stop_the_axis_inside_its_travel(rig, supply, sign):
    for flight in after_failure(rig, supply, sign, encoder=-1.0):
        assert flight.mass.reach < END
        assert flight.axis.fault in (Fault.RUNAWAY, Fault.STALL, Fault.TRAVEL)


@both_ways
@pytest.mark.parametrize("push", [0.1, 0.13, 0.17, 0.3, 0.5])
def test_a_dead_encoder_on_its_set_point_cannot_be_driven_out(sign, push):
    axis, mass = Watched(sign * 3.0), Mass(sign * 3.0, supply=1.3)
    for _ in range(100):
        mass.tick(axis.tick(wanted=sign * push))
    mass.coast()
    assert mass.reach < END


@both_ways
def test_a_dead_encoder_on_its_set_point_cannot_be_knocked_loose_and_slid_out(sign):
    axis, mass = Watched(sign * 3.0), Mass(sign * 3.0, supply=1.3)
    for tick in range(300):
        mass.tick(axis.tick(wanted=sign * (0.2 if tick % 100 == 10 else 0.1)))
    mass.coast()
    assert 3.0 < mass.reach < END


@both_ways
def test_arming_again_gives_a_dead_encoder_no_new_room(sign):
    axis, mass = Watched(sign * 3.0), Mass(sign * 3.0, supply=1.3)
    for _ in range(4):
        for _ in range(30):
            mass.tick(axis.tick(wanted=sign * 0.3, error=sign * 0.05))
        mass.coast()
        assert not axis.fault
        axis.rearm()
    assert 3.2 < mass.reach < END


@both_ways
@pytest.mark.parametrize(
    ("counts", "fault"),
    [(5, Fault.STALL), (8, Fault.STALL), (30, Fault.ENCODER_JUMPS), (100, Fault.ENCODER_JUMPS)],
)
def test_an_encoder_that_dies_with_a_burst_of_false_counts_is_still_dead(sign, counts, fault):
    axis, mass = Watched(sign * 3.0), Mass(sign * 3.0, supply=1.3)

    def tick(number):
        mass.tick(axis.tick(sign * (3.0 - counts * COUNT), sign * min(0.03 * number, 1.0), sign * 0.1))

    ticks_to_trip(axis, tick)
    mass.coast()
    assert axis.fault == fault and mass.reach < END


@both_ways
@pytest.mark.parametrize("limit", [0.4, 1.0])
def test_swapped_wires_stop_an_endless_axis_whatever_its_command_limit(sign, limit):
    model = motor(load=sign * 0.05)
    axis, mass = Watched(model=model, command=limit, **ENDLESS), Mass(model=model)
    took = ticks_to_trip(axis, lambda _: mass.tick(-axis.tick(mass.position, sign, sign - mass.position)))
    assert axis.fault == Fault.RUNAWAY and took < 20
