"""Fits recover known parameters, and their intervals hold them about as often as they claim."""

from dataclasses import replace

import numpy as np
import pytest

from stiction.controller.commission.fitting.fit import fit_basic
from stiction.controller.commission.fitting.model import for_tuning
from stiction.controller.commission.fitting.ranking import rank
from stiction.controller.commission.fitting.regression import find_polarity
from stiction.controller.commission.fitting.simulation import needed_command, simulate
from stiction.controller.commission.trace import Trace
from stiction.controller.model.tuning import MotorModel
from stiction.controller.supervisor.twin import twin_plant
from stiction.errors import InputError
from stiction.sim.plants import make_plant
from tests.benchmarks.fits.coverage import measure
from tests.motor_logs import KINDS, TERMS, motor_log


def test_the_simulation_matches_the_closed_form():
    trace = motor_log(lag_s=0.004, jitter=0.3, speed=True)
    assert (
        np.abs(simulate(MotorModel.from_terms(**TERMS, lag_s=0.004), trace) - trace.measured).max()
        < 0.003 * np.abs(trace.measured).max()
    )


def test_the_inverse_model_is_the_equation():
    speed, acceleration = np.array([2.0, -3.0]), np.array([5.0, 1.0])
    found = needed_command(
        MotorModel.from_terms(**TERMS, viscous_skew=0.5), 0.01, np.zeros(2), speed, acceleration
    )
    assert found == pytest.approx([0.1 + 0.3 + 0.3 - 0.08, 0.02 - 0.15 - 0.3 - 0.08], rel=1e-4)


def test_intervals_cover_the_truth_without_being_loose():
    covered, error, width = (
        np.concatenate(parts) for parts in zip(*(measure(kind, range(6)) for kind in KINDS), strict=True)
    )
    assert 0.9 <= covered.mean()
    assert np.median(width) < 0.03
    assert np.abs(error[:, :3]).max() < 0.1


def test_polarity_and_lag_are_found():
    trace = motor_log(resolution=0.01, lag_s=0.007)
    assert (find_polarity([trace]), find_polarity([trace.mirrored()])) == (1, -1)
    fit = fit_basic([trace])
    assert fit.model.lag_s == pytest.approx(0.007, abs=5e-4)
    assert fit.model.friction == pytest.approx(0.3, rel=0.01)


def test_one_way_the_coulomb_term_takes_in_the_offset():
    fit = fit_basic([motor_log(resolution=1e-3, levels=(0.0, 2.0))])
    assert "load" not in fit.intervals
    assert fit.model.friction == pytest.approx(0.3 - 0.08, rel=0.01)


def test_no_fit_without_a_varying_command_or_without_motion():
    trace = motor_log(samples=200)
    with pytest.raises(InputError, match="input never varies"):
        fit_basic([replace(trace, command=np.ones(200))])
    with pytest.raises(InputError, match="never moves"):
        fit_basic([replace(trace, measured=np.zeros(200))])


def closed_loop(model, counts_per_unit):
    """Growing sines under PD control, and at the end a random dither."""
    plant = make_plant(twin_plant(model, counts_per_unit), counts_per_unit)
    ports, time_s = plant.state["ports"], 0.01 * np.arange(3000)
    size = np.interp(time_s, [0, 6, 12, 20], [0.02, 0.1, 0.5, 1])
    reference = size * (np.sin(1.3 * time_s) + 0.5 * np.sin(3.7 * time_s) + 0.2 * np.sin(9 * time_s))
    command = np.repeat(np.random.default_rng(0).choice([-0.1, 0.1], 375), 8) * (time_s > 22)
    position, last = np.zeros(3000), 0.0
    for tick in range(3000):
        position[tick] = ports["count"][0] / counts_per_unit
        error = reference[tick] - position[tick]
        push = command[tick] + (625 * error + 3000 * (error - last)) / model.gain
        ports["command"][0] = command[tick] = np.clip(push, -1, 1)
        plant.advance(plant.state, 0.01)
        last = error
    return Trace(time_s, command, position)


LEVELS = {
    "coulomb_forward": 0.12,
    "coulomb_backward": 0.1,
    "breakaway_forward": 0.17,
    "breakaway_backward": 0.14,
}


@pytest.mark.parametrize(
    "truth",
    [
        MotorModel(gain=500, viscous=16, lag_s=0.005, stribeck_speed=0.5, presliding=0.002, **LEVELS),
        MotorModel(
            gain=200,
            viscous=8,
            lag_s=0.012,
            stribeck_speed=0.4,
            dead_zone=0.04,
            spring=0.03,
            **LEVELS,
        ),
    ],
    ids=["pre-sliding", "dead zone and spring"],
)
def test_a_twin_fitted_again_gives_its_model_back(truth):
    traces = [closed_loop(truth, 1300)]
    found = for_tuning(rank(traces, fit_basic(traces).model, lambda name: None).fit.model)
    for term in set(truth.__struct_fields__) - {"noise", "contact", "back_emf", "viscous_skew", "reply_s"}:
        assert getattr(found, term) == pytest.approx(getattr(truth, term), rel=0.1, abs=1e-4), term
    assert abs(found.viscous_skew) < 0.01
