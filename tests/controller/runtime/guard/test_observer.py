"""The observer's poles and noise, and that it smooths the count and the command alike."""

import math

import numpy as np
import pytest
from pytest import approx

from stiction.controller.runtime.guard.observer import (
    OBSERVER,
    describe_observer,
    observe_motion,
    speed_toward,
)
from stiction.records import allocate
from tests.guards import COUNT, PERIOD_S, Mass, bind, both_ways, call, motor, put, view


def observer_of(model, resolution=COUNT):
    record = allocate(OBSERVER)
    describe_observer(record, model, resolution, PERIOD_S)
    observer = view(record)
    return observer, bind(observe_motion, observer, then=(0.0, 0.0, 0.0, 0.0))


def impulse_response(model):
    """Of the speed and the response, to one reading that is off by a unit."""
    (observer, observe), found = observer_of(model), []
    for step in (1.0, -1.0, *[0.0] * 200):
        observe(0.0, step, PERIOD_S, PERIOD_S)
        found.append((observer.count.speed, observer.response))
    return observer, *np.array(found).T


@pytest.mark.parametrize("noise", [0.0, 4 * COUNT])
def test_its_three_poles_are_equal_and_give_its_time_constant(noise):
    observer, speeds, _ = impulse_response(motor(noise=noise))
    pole = 1.0 - PERIOD_S / observer.response_s
    assert np.convolve(speeds, np.poly([pole] * 3))[3:100] == approx(0.0, abs=1e-9)


def test_with_a_clean_count_it_is_as_fast_as_it_may_be():
    assert observer_of(motor(), resolution=0.0)[0].response_s == approx(PERIOD_S / 0.6)


@pytest.mark.parametrize(
    ("model", "noise", "allowed"),
    [
        (motor(noise=4 * COUNT), 4 * COUNT, 0.04),  # A quarter of the lesser breakaway,
        (motor(noise=4 * COUNT, breakaway_forward=0.12), 4 * COUNT, 0.03),
        (motor(noise=4 * COUNT, breakaway_backward=0.12), 4 * COUNT, 0.03),
        (motor(0.001, 0.001, gain=100.0), COUNT / math.sqrt(12.0), 0.004),  # or the least that is asked.
    ],
)
def test_it_is_slowed_until_noise_is_small_and_says_how_much_is_left(model, noise, allowed):
    observer, speeds, responses = impulse_response(model)
    assert noise * np.linalg.norm(responses) == approx(allowed, rel=0.15)
    assert observer.response_noise == approx(3.0 * allowed * (1.0 + model.viscous * observer.response_s))
    assert 1.4 < observer.speed_noise / (noise * np.linalg.norm(speeds)) < 2.0


def driven(sign, every=1, ticks=70):
    """A frictionless axis under a command that steps up and then back. Each tick yields the observer."""
    model = motor(0.0, 0.0, viscous=10.0)
    (observer, observe), mass, seen = observer_of(model), Mass(model=model, step_s=5e-4), 0.0
    for tick in range(1, ticks + 1):
        command, fresh = sign * (0.5 if tick <= 20 else -0.2), tick % every == 0
        mass.tick(command)
        observe(command, fresh * (mass.position - seen), PERIOD_S, fresh * every * PERIOD_S)
        seen = mass.position if fresh else seen
        yield observer, mass


@both_ways
@pytest.mark.parametrize("every", [1, 2])
def test_the_response_matches_the_command_at_every_tick(sign, every):
    for observer, _ in driven(sign, every):
        assert observer.response == approx(observer.command, abs=0.06)  # Under a tenth of the step.
    assert observer.command == approx(-sign * 0.2, abs=0.05)


@both_ways
@pytest.mark.parametrize("every", [1, 3])
def test_a_steady_acceleration_is_followed_exactly_across_gaps(sign, every):
    observer, observe = observer_of(motor())
    for tick in range(1, 121):
        fresh, time_s = tick % every == 0, tick * PERIOD_S
        step = sign * 2.0 * (time_s**2 - (time_s - every * PERIOD_S) ** 2)
        observe(0.0, fresh * step, PERIOD_S, fresh * every * PERIOD_S)
    assert (observer.count.speed, observer.response) == approx((sign * 4.8, sign * (4.0 + 2.0 * 4.8) / 200.0))


@both_ways
def test_the_pending_speed_is_what_the_filter_has_yet_to_show(sign):
    for observer, mass in driven(sign):
        still_to_come = 200.0 * 0.005 * (mass.command - observer.command)
        assert observer.count.speed + observer.pending_speed == approx(mass.speed + still_to_come, abs=0.4)


@both_ways
def test_the_smoothed_command_would_give_the_filtered_speed(sign):
    speed = 0.0
    for observer, _ in driven(sign):
        speed = (speed + observer.smoothed * PERIOD_S) / (1.0 + 10.0 * PERIOD_S)
        assert speed == approx(observer.model.speed)


@both_ways
@pytest.mark.parametrize(
    ("wiring", "unseen", "added"), [(1.0, 2.0, 2.6), (1.0, -2.0, 0.0), (-1.0, -2.0, 2.6)]
)
def test_the_speed_is_bounded_by_its_noise_and_what_is_unseen(sign, wiring, unseen, added):
    observer = put(observer_of(motor())[0], pending_speed=sign * unseen, speed_noise=0.25)
    observer.count.speed = sign * 3.0
    assert call(speed_toward, observer, sign, wiring) == approx(3.25 + added)
