"""Fits the constants of `adaptive`, or measures how much each one matters.

It uses development seeds only: the random fleet, and the kinds of hardware that are not kept out. The
result depends on the tunings, so a change to `tune` moves the last digits.
"""

import argparse
import contextlib
import functools
import math

import numpy as np

from stiction.controller.laws.adaptive.constants import Constants
from stiction.controller.laws.adaptive.law import Adaptive
from stiction.controller.runtime.reference.path import Path
from stiction.errors import StictionError
from tests.benchmarks.law.prepared import tuned
from tests.benchmarks.law.scenarios import Bench
from tests.benchmarks.law.tasks import Task, draw_cycle, draw_tasks
from tests.benchmarks.law.yardsticks import attempt, within_working_range
from tests.benchmarks.rigs.fleet import draw_rig
from tests.benchmarks.rigs.hardware import draw_hardware, roughened

NUDGE, STRIDE = 0.25, 2.5  # Of the constants' logarithms.
REPEATS = 12
# Where the fit starts. They were found by hand, and by earlier fits of simpler laws.
FIRST_GUESS = Constants(
    fast_pace=0.1,
    slow_pace=0.005,
    forgetting=2e-05,
    level_spread=0.059,
    body_spread=0.14,
    contact_spread=0.3,
    place_spread=0.14,
    damping=0.4,
    finest_counts=80.0,
    sliding_noise=0.094,
    creep_noise=0.31,
    turn_noise=26.0,
    lag_noise=0.29,
    outlier=4.3,
    level_drift=0.0031,
    alarm_pace=0.062,
    alarm_at=1.2,
    alarm_drift=0.075,
    load_drift=0.12,
    enough_ticks=100.0,
    wave_peak=8.9,
    cycle_gain=0.2,
    calm_noise=0.032,
    noise_bound=4.7,
    gain_rate=0.007,
    jump_cost=7.0,
    noise_cost=1.2,
    least_pace=0.6,
    steep_fall=0.67,
    pulse_horizon=0.7,
    pulse_cost=0.7,
    patience=110.0,
    settling=12.0,
    half_soft=0.7,
    bias_gain=1.4,
    most_bias=0.82,
    impulse_ticks=6.0,
    impulse_gain=0.5,
    impulse_growth=0.01,
    unpark=1.6,
)
# Beyond these the law's stability or its rest is at risk, however well it may track.
LEAST = {"least_pace": 0.6, "unpark": 1.3, "enough_ticks": 100.0}
MOST = {"most_bias": 0.85, "least_pace": 0.8, "impulse_gain": 0.8, "cycle_gain": 0.3, "contact_spread": 0.45}


def cost(bench, task, constants):
    """Errors well within a count matter little, and chatter a fifth as much as error."""
    score = attempt(bench, task, Adaptive(bench.setup(), constants))[0]
    return math.log(min(score.error, 1e3) + 0.2) + 0.2 * math.log(min(score.chatter, 100.0) + 0.01)


def tasks_of(rig):
    if rig.fills_travel:
        return [Task(Bench(rig, None).path(), draw_tasks(rig)["sines"].scored)]
    cycle = draw_cycle(rig)
    late = np.arange(REPEATS * len(cycle)) >= (REPEATS - 3) * len(cycle)
    repeating = [Task(Path(table=cycle[:, None], repeats=True), late)] if rig.seed % 3 == 0 else []
    return [*draw_tasks(rig).values(), *repeating]


def draw_cases(count, retune):
    """Each gives the cost of some constants on one rig and task. Some hardware is given a tight spot."""
    hardware = [rig for rig in map(draw_hardware, range(count)) if rig.group == "fitting"]
    cases = []
    for rig in [*map(draw_rig, range(count)), *(rig if rig.seed % 4 else roughened(rig) for rig in hardware)]:
        with contextlib.suppress(StictionError):
            bench = Bench(rig, tuned(rig, retune))
            bench = bench.rising() if rig.fills_travel else within_working_range(bench)
            for task in tasks_of(bench.rig):
                cost(bench, task, FIRST_GUESS)  # The loop may refuse it.
                cases.append(functools.partial(cost, bench, task))
    return cases


def fit(cases, rounds):
    """Stochastic gradient descent. Each case nudges all constants at once, one way and then the other."""
    random, point, points = np.random.default_rng(0), np.log(FIRST_GUESS), []
    least = np.log([LEAST.get(name, 1e-9) for name in Constants._fields])
    most = np.log([MOST.get(name, 1e9) for name in Constants._fields])
    for _ in range(rounds):
        slopes = []
        for case in cases:
            nudge = NUDGE * random.choice([-1.0, 1.0], len(point))
            tried = (np.exp(np.clip(point + sign * nudge, least, most)) for sign in (1, -1))
            up, down = (case(Constants(*values)) for values in tried)
            slopes.append(np.clip(up - down, -0.3, 0.3) / (2.0 * nudge))  # Stick-slip makes wild ones.
        point = np.clip(point - STRIDE * np.mean(slopes, axis=0), least, most)
        points.append(point)
    return Constants(*(float(f"{value:.2g}") for value in np.exp(np.mean(points[rounds // 2 :], axis=0))))


def mean_cost(cases, constants):
    return np.mean([case(constants) for case in cases])


def sensitivity(cases):
    usual = mean_cost(cases, Constants())
    print(f"Rise in the cost of {len(cases)} runs, with each constant halved and doubled")
    for name, value in Constants()._asdict().items():
        costs = (mean_cost(cases, Constants(**{name: factor * value})) for factor in (0.5, 2.0))
        print(
            f"{name:<20}{value:<8g}" + "".join(f"{math.expm1(one - usual):+6.0%}" for one in costs),
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.law.constants", description=__doc__)
    parser.add_argument("what", choices=["fit", "sensitivity"])
    parser.add_argument("--rigs", type=int, default=44, help="Seeds of each fleet.")
    parser.add_argument("--rounds", type=int, default=12, help="Of fitting.")
    parser.add_argument("--retune", action="store_true", help="Do not read the cached tunings.")
    asked = parser.parse_args()
    cases = draw_cases(asked.rigs, asked.retune)
    if asked.what == "sensitivity":
        return sensitivity(cases[::2])
    found = fit(cases, asked.rounds)
    print(*(f"{name} = {value}" for name, value in found._asdict().items()), sep="\n")
    change = math.expm1(mean_cost(cases, found) - mean_cost(cases, FIRST_GUESS))
    print(f"The cost of {len(cases)} runs is {change:+.1%} against that of the first guess.")


if __name__ == "__main__":
    main()
