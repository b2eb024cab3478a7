"""What each part of `adaptive` is worth, on the fleet by kind of hardware."""

import argparse
import contextlib
import math
from statistics import geometric_mean

from stiction.controller.laws.adaptive.constants import Constants
from stiction.controller.laws.adaptive.law import Adaptive
from stiction.controller.laws.interface import Learning
from stiction.errors import StictionError
from tests.benchmarks.law.as_sold import FIRST_SEED
from tests.benchmarks.law.prepared import tuned
from tests.benchmarks.law.residual import WithResidual
from tests.benchmarks.law.scenarios import Bench
from tests.benchmarks.law.tasks import draw_tasks
from tests.benchmarks.law.yardsticks import attempt, within_working_range
from tests.benchmarks.rigs.hardware import draw_hardware

VARIANTS = {
    "learning frozen": lambda bench: (Adaptive(bench.setup()), Learning.FROZEN),
    "no rules": lambda bench: (Adaptive(bench.setup(rules=False)),),
    "no waves": lambda bench: (Adaptive(bench.setup(waves=False)),),
    "neither": lambda bench: (Adaptive(bench.setup(rules=False, waves=False)),),
    "no pre-sliding": lambda bench: (Adaptive(bench.setup(presliding=False)),),
    "no stick-slip remedies": lambda bench: (Adaptive(bench.setup(stick_slip=False)),),
    "no compensator": lambda bench: (Adaptive(bench.setup(reflex=False)),),
    "fixed gain": lambda bench: (Adaptive(bench.setup(), Constants(gain_rate=0.0)),),
    "RTNN added": lambda bench: (WithResidual(bench.setup()),),
}
GROUPS = {
    "all": lambda rig: True,
    "fine": lambda rig: rig.kind in ("harmonic drive", "iron core direct drive", "belt stage", "screw lift"),
    "tight spot": lambda rig: rig.plant.friction.tight_spots,
    "cogging": lambda rig: rig.kind == "iron core direct drive",
    "backlash": lambda rig: rig.plant.coupling and rig.plant.coupling.backlash,
    "compliance": lambda rig: rig.plant.coupling and not rig.plant.coupling.backlash,
    "creep": lambda rig: rig.plant.friction.creep_s,
}


def ratios(rig):
    """For the sines and the moves, each variant's error over the whole law's. A fault gives none."""
    bench = within_working_range(Bench(rig, tuned(rig)))
    for task in list(draw_tasks(bench.rig).values())[:2]:
        if (whole := attempt(bench, task)[0].error) < math.inf:
            errors = {name: attempt(bench, task, *make(bench))[0].error for name, make in VARIANTS.items()}
            yield {name: error / whole for name, error in errors.items() if error < math.inf}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.law.ablation", description=__doc__)
    parser.add_argument("--first", type=int, default=FIRST_SEED)
    parser.add_argument("--rigs", type=int, default=88)
    asked, runs = parser.parse_args(), []
    for rig in map(draw_hardware, range(asked.first, asked.first + asked.rigs)):
        with contextlib.suppress(StictionError):
            runs += [(rig, found) for found in ratios(rig)]
    groups = {name: [found for rig, found in runs if has(rig)] for name, has in GROUPS.items()}
    groups = {name: members for name, members in groups.items() if members}
    print(f"{'Geometric means':<24}" + "".join(f"{name:>12}" for name in groups) + "  faults")
    print(f"{'runs':<24}" + "".join(f"{len(members):12}" for members in groups.values()))
    for variant in VARIANTS:
        means = (geometric_mean(one[variant] for one in group if variant in one) for group in groups.values())
        faults = sum(variant not in found for _, found in runs)
        print(f"{variant:<24}" + "".join(f"{mean:12.2f}" for mean in means) + f"{faults:8}")


if __name__ == "__main__":
    main()
