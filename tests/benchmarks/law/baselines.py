"""The fixed laws that `adaptive` is measured against, each optimised for its rig.

The optimiser sets every parameter that the law has, by running it on the rig itself. Its one constraint
is the sensitivity peak that `tune` keeps, on the same model: it may amplify noise as much as it likes.
"""

import math

import cma
import msgspec
import numpy as np
from numpy.polynomial.polynomial import polyadd

from stiction.controller.laws.classic import adrc
from stiction.controller.laws.classic import feedforward as pid_ff
from stiction.controller.model.linear import MAX_SENSITIVITY, feedback_fraction, plant_fraction
from stiction.controller.model.tuning import Gains
from stiction.sim.motor_settings import Change
from tests.benchmarks.rigs.fleet import FRICTION_RISE, draw_path

POPULATION = 12


def minimise(cost, allowed, size, effort):
    """From zero, by CMA-ES. Returns the best point seen.

    Stick-slip makes the cost too rough for gradients or a simplex. A forbidden point is drawn again.
    """
    options = {
        "popsize": POPULATION,
        "maxiter": round(effort * (6 + 2 * size)),
        "CMA_elitist": "initial",
        "CMA_rankmu": 5.0,  # So few generations need a covariance that adapts fast.
        "eval_final_mean": False,
    }
    best, _ = cma.fmin2(
        lambda point: math.log(cost(point)) if allowed(point) else math.nan,
        np.zeros(size),
        1.0,
        options | {"seed": 1, "verbose": -9},
        eval_initial_x=True,
    )
    return best


def within_margins(setup):
    """A test of a controller's fraction: what `loop_margins` would find of its peak, but far sooner."""
    (above,), (below,) = plant_fraction(setup.model, setup.period_s)
    delays = np.exp(-1j * np.outer(np.geomspace(1e-4, math.pi, 2000), range(len(above) + len(below) + 4)))

    def allowed(numerator, denominator):
        opened = np.convolve(below, denominator)
        closed = polyadd(opened, np.convolve(above, numerator))
        sensitivity = delays[:, : len(opened)] @ opened / (delays[:, : len(closed)] @ closed)
        return np.abs(sensitivity).max() <= MAX_SENSITIVITY and np.abs(np.roots(closed)).max() < 1.0

    return allowed


def optimise_pid_ff(setup, rms_error, effort=1.0):
    """The setup of `pid-ff` for which `rms_error(setup)` is least."""
    tuned, gains, model = pid_ff.tuned_options(setup), setup.gains, setup.model
    friction = max(tuned.coulomb_forward, 0.01)
    tick_speed = model.gain * friction * setup.period_s
    reach = setup.travel[1] if setup.travel else math.inf

    def chosen(point):
        x = point.tolist()
        pace, size = math.exp(0.15 * x[0]), math.exp(0.1 * x[1] + 0.15 * x[0])
        return msgspec.structs.replace(
            setup,
            gains=Gains(
                kp=gains.kp * size * pace,
                ki=gains.ki * size * pace**2 * math.exp(0.4 * x[2]),
                kd=gains.kd * size * math.exp(0.1 * x[3]),
                filter_s=max(gains.filter_s * (1 + 0.5 * x[4]) + 0.1 * setup.period_s * x[4], 0.0),
            ),
            options={
                "inertia": tuned.inertia * math.exp(0.15 * x[5]),
                "viscous": abs(tuned.viscous * (1 + 0.1 * x[6]) + 0.5 * x[6] / model.gain),
                "coulomb_forward": abs(tuned.coulomb_forward + friction * (0.2 * x[7] + 0.04 * x[8])),
                "coulomb_backward": abs(tuned.coulomb_backward + friction * (0.2 * x[7] - 0.04 * x[8])),
                "load": tuned.load + 0.05 * friction * x[9],
                "spring": tuned.spring + 0.05 * friction / reach * x[10],
                "smoothing_speed": 0.05 * tick_speed * abs(math.sinh(1.5 * x[11])),
                "lag_s": abs(tuned.lag_s + 0.4 * setup.period_s * x[12]),
            },
        )

    within = within_margins(setup)

    def allowed(x):
        return within(*feedback_fraction(chosen(x).gains, setup.period_s))

    return chosen(minimise(lambda x: rms_error(chosen(x)), allowed, 13, effort))


def optimise_adrc(setup, rms_error, effort=1.0):
    """The setup of `adrc` for which `rms_error(setup)` is least."""
    tuned = adrc.tuned_options(setup)
    start = np.array([tuned.gain, tuned.bandwidth, tuned.observer_bandwidth])

    def chosen(x):
        values = [*(start * np.exp(0.25 * x[:3])).tolist(), *np.abs(1 + 0.4 * x[3:]).tolist()]
        return msgspec.structs.replace(setup, options=dict(zip(tuned.__struct_fields__, values, strict=True)))

    within = within_margins(setup)

    def allowed(x):
        numerator, denominator = adrc.adrc_fraction(start * np.exp(0.25 * x[None, :3]), setup.period_s)
        return within(numerator[0], denominator[0])

    return chosen(minimise(lambda x: rms_error(chosen(x)), allowed, 5, effort))


FIXED = {"pid-ff": (pid_ff.PidFeedForward, optimise_pid_ff), "adrc": (adrc.Adrc, optimise_adrc)}


def unguarded(bench):
    """A fixed law is never stopped or held back, however far it falls behind."""
    return bench.limited(unchecked=("stall", "coasting", "runaway", "speed", "following_error", "heating"))


def optimise(bench):
    """By name, each fixed law's best setup. It is found on another path, with the same rise in friction."""
    # As in the scored run, a third of the scored time is before the rise.
    training = unguarded(bench).changed(Change(at_s=9.0, friction=FRICTION_RISE))
    path = draw_path(bench.rig, 1, 24.0)

    def rms_error(law):
        return float(np.sqrt(np.mean(training.run(path, law, duration_s=23.0).rows["error"][200:, 0] ** 2)))

    return {
        name: search(bench.setup(), lambda setup, law=law: rms_error(law(setup)))
        for name, (law, search) in FIXED.items()
    }
