"""How soon a run notices that a rig's gain has changed, and how often it says so of a healthy rig.

Each rig is tuned, and then changed from the start of each run. Even seeds run `adaptive`, and odd ones `pid`.
"""

import argparse
import collections
import math

import numpy as np

from stiction.controller.laws.adaptive.law import Adaptive
from stiction.controller.laws.classic.pid import Pid
from stiction.controller.model.gain_monitor import COVERED
from stiction.controller.supervisor.gain_watch import GainWatch
from stiction.errors import RefusedError
from stiction.hil.faults import Injection
from stiction.sim.motor_settings import Change
from tests.benchmarks.law.scenarios import Bench, manoeuvres, surprises
from tests.benchmarks.rigs.fleet import PERIOD_S, draw_rig, true_model
from tests.benchmarks.rigs.hardware import draw_hardware
from tests.benchmarks.tuning import tune_fleet_rig
from tests.tracked import through_loop

RUN_S = 30.0
CHANGED = {"supply doubled": Change(at_s=0.0, drive=2.0), "inertia doubled": Change(at_s=0.0, inertia=2.0)}
LOSSES = (Injection(kind="lost", chance=0.01), Injection(kind="late", value=0.03, chance=0.01))


def noticed(bench, rows):
    """When the first notice came, and the gain that it gave."""
    watch = GainWatch(bench.tuning.model, PERIOD_S, bench.count)
    for first in range(0, len(rows), 100):
        if ratio := watch.follow(rows[first : first + 100]):
            return float(rows["time_s"][first]), ratio
    return math.inf, math.nan


def healthy(bench):
    """By name, the rig with changes that the promises cover, and the true gain over the unchanged one."""
    unseen = surprises(bench)
    return {
        "as tuned": (bench, 1.0),
        "supply 1.25, friction then up 40 %": (
            bench.changed(Change(at_s=0.0, drive=1.25), Change(at_s=15.0, friction=1.4)),
            1.25,
        ),
        "supply 0.75": (bench.changed(Change(at_s=0.0, drive=0.75)), 0.75),
        "inertia 0.8": (bench.changed(Change(at_s=0.0, inertia=0.8)), 1.25),
        "inertia 1.33": (bench.changed(Change(at_s=0.0, inertia=1.33)), 0.75),
        "friction down 30 %": (bench.changed(Change(at_s=9.0, friction=0.7)), 1.0),
        "friction doubled": (bench.changed(Change(at_s=9.0, friction=2.0)), 1.0),
        **{name: (unseen[name], 1.0) for name in ("load step", "backlash") if name in unseen},
    }


def measure(seeds, draw):
    times, figures, alarms = (collections.defaultdict(list) for _ in range(3))
    for seed in seeds:
        rig = draw(seed)
        try:
            bench = Bench(rig, tune_fleet_rig(rig)).limited(position="none")
        except RefusedError:
            print(f"seed {seed}: tune refuses it")
            continue
        law, tasks = (Adaptive, Pid)[seed % 2], manoeuvres(bench)
        mistuned = true_model(rig.plant).gain / bench.tuning.model.gain
        for task in ("position", "steps", "speed", "holds", "creep"):
            limited, path = tasks[task]
            for name, change in CHANGED.items() if task in ("position", "steps") else ():
                rows = limited.changed(change).run(path, law(bench.setup()), duration_s=RUN_S).rows
                at_s, ratio = noticed(bench, rows)
                times[name, task].append(at_s)
                figures[name, task].append(ratio)
            for name, (changed, gain) in healthy(limited).items():
                rows = changed.run(path, law(bench.setup()), duration_s=RUN_S).rows
                alarms[name].append(ratio := noticed(bench, rows)[1])
                if ratio > 0:
                    true = gain * mistuned
                    where = "inside" if COVERED[0] <= true <= COVERED[1] else "outside"
                    print(f"seed {seed}, {task}, {name}: said {ratio:.2f}; {true:.2f} is {where} the range")
        rows = through_loop(bench, law(bench.setup()), bench.path(), RUN_S, LOSSES).rows
        alarms["1 % of replies lost, 1 % late"].append(noticed(bench, rows)[1])
    for (name, task), at_s in times.items():
        shares = ", ".join(f"{np.mean(np.array(at_s) <= limit):.0%} in {limit:g} s" for limit in (10, RUN_S))
        said = np.nanquantile(figures[name, task], [0.05, 0.5, 0.95]).round(2)
        print(f"{name}, {task}: {len(at_s)} rigs, {shares}; median {np.median(at_s):g} s; said {said}")
    for name, ratios in alarms.items():
        print(f"{name}: {np.sum(np.isfinite(ratios))} notices in {len(ratios)} runs")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.gain_change", description=__doc__)
    parser.add_argument("--rigs", type=int, default=40)
    parser.add_argument("--first", type=int, default=94000)
    parser.add_argument("--hardware", action="store_true", help="Draw the rigs by kind of hardware.")
    asked = parser.parse_args()
    measure(range(asked.first, asked.first + asked.rigs), draw_hardware if asked.hardware else draw_rig)


if __name__ == "__main__":
    main()
