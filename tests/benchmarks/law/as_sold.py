"""`tune` and `adaptive` on motors as they are sold, and on plants that other people wrote.

Errors are RMS, in counts of the true position. Each rig's tuning and yardsticks are cached, so that
after the first run only `adaptive` runs again. Fit constants only on what `--fitting` leaves.
"""

import argparse
import math
import time
from dataclasses import dataclass, field, replace

import numpy as np

from stiction.controller.laws.interface import Learning
from stiction.controller.runtime.reference.path import Path
from stiction.errors import StictionError
from tests.benchmarks.law.prepared import cached, tuned
from tests.benchmarks.law.scenarios import Bench, settle
from tests.benchmarks.law.tasks import draw_cycle, draw_tasks
from tests.benchmarks.law.yardsticks import (
    Baseline,
    Score,
    all_tasks,
    attempt,
    find_baselines,
    find_floor,
    rms,
    true_errors,
    within_working_range,
)
from tests.benchmarks.rigs.fleet import PERIOD_S
from tests.benchmarks.rigs.hardware import HardwareRig, draw_hardware
from tests.benchmarks.rigs.outside import draw_outside

FIRST_SEED = 120_176  # Of the figures in docs/figures.md. Nothing was fitted on these.
LEARNED_BY, LAST_REPEAT = 40, 2000
AVERAGED = 5  # A repeat's error is taken with those just before it, to tell it from chance.
WORTH_BEATING = 3.0  # Counts.


@dataclass(frozen=True)
class Run:
    task: str
    fixed: Score
    floor: float
    adaptive: Score
    frozen: Score


@dataclass(frozen=True)
class Cycles:
    floor: float
    learned: float  # By repeat `LEARNED_BY`.
    last: float
    changed: float  # In the worst of the first repeats of another cycle,
    unprepared: float  # and the same, for a law that never saw the first cycle.

    @property
    def fault(self):
        return math.inf in (self.learned, self.last, self.changed, self.unprepared)


@dataclass(frozen=True)
class Result:
    rig: HardwareRig
    refusal: str = ""
    runs: list[Run] = field(default_factory=list)
    cycles: Cycles | None = None
    still: bool = False  # From 10 s after a step, the command does not change for a minute.
    shrunk: bool = False  # Its paths were made smaller, to keep to the working range.


def repeat_errors(bench, path, lengths):
    """The error in each of the stretches of `lengths` ticks. It is infinite from a fault on."""
    errors, ticks = [], sum(lengths)
    job = replace(bench.job(path, duration_s=(ticks + 20) * PERIOD_S), keeps_rows=False)
    bench.execute(job, lambda rows: errors.append(np.where(rows["fault"], np.inf, true_errors(bench, rows))))
    seen = np.concatenate(errors)[:ticks]
    padded = np.pad(seen, (0, ticks - len(seen)), constant_values=np.inf)
    return [rms(part) for part in np.split(padded, np.cumsum(lengths)[:-1])]


def measure_cycles(bench, floor, repeats):
    first, second = draw_cycle(bench.rig), draw_cycle(bench.rig, 1)
    errors = repeat_errors(bench, Path(table=first[:, None], repeats=True), [len(first)] * repeats)

    def on_the_second(before):
        cycles = [first] * before + [second] * 3
        path = Path(table=np.concatenate(cycles)[:, None])
        return max(repeat_errors(bench, path, list(map(len, cycles)))[before:])

    learned, last = rms(errors[LEARNED_BY - AVERAGED : LEARNED_BY]), rms(errors[-AVERAGED:])
    return Cycles(floor("cycle", learned), learned, last, on_the_second(LEARNED_BY), on_the_second(0))


def prepare(rig, retune=False, fresh=False):
    """The rig as `tune` leaves it, with paths in its working range, and by task its baseline."""
    bench = within_working_range(Bench(rig, tuned(rig, retune or fresh)))
    return bench, cached("fixed", bench.rig, dict[str, Baseline], lambda: find_baselines(bench), fresh)


def measure(rig, repeats=LAST_REPEAT, retune=False, fresh=False):
    """With no `repeats`, the cycle is left out."""

    def floor(name, error):
        """It is slow to find, and an error within a count meets the targets without it."""
        if error <= 1.0 or rig.group == "outside":
            return math.nan
        task = all_tasks(bench.rig)[name]
        return cached(f"floor-{name}", bench.rig, float, lambda: find_floor(bench, task, found[name]), fresh)

    try:
        (bench, found), runs = prepare(rig, retune, fresh), []
        for name, task in draw_tasks(bench.rig).items():
            on, frozen = (attempt(bench, task, learning=mode)[0] for mode in (Learning.ON, Learning.FROZEN))
            runs.append(Run(name, found[name].fixed, floor(name, on.error), on, frozen))
        cycles = measure_cycles(bench, floor, repeats) if repeats and rig.group != "outside" else None
        return Result(bench.rig, "", runs, cycles, settle(bench)[1] == 0, bench.rig.span < rig.span)
    except StictionError as error:
        return Result(rig, str(error))


def keeps_up(error, other):
    """At most 10 % and half a count above `other`."""
    return error < math.inf and error <= 1.1 * other + 0.5


def _share(passes, target):
    passes = list(passes)
    if not passes:
        return "no runs"
    verdict = "met" if np.mean(passes) >= target else "MISSED"
    return f"{sum(passes)} of {len(passes)}, {np.mean(passes):.1%} (target {target:.0%}: {verdict})"


def _gain(runs):
    """The geometric mean over the runs that have room for one. A fault is counted under its own target."""
    ratios = [
        run.fixed.error / run.adaptive.error
        for run in runs
        if WORTH_BEATING <= run.fixed.error < math.inf and not run.adaptive.fault
    ]
    return f"{np.exp(np.mean(np.log(ratios))):.2f} over {len(ratios)} runs" if ratios else "no runs"


def summary(results):
    runs = [run for result in results for run in result.runs]
    floored = [run for result in results if result.rig.group != "outside" for run in result.runs]
    cycles = [result.cycles for result in results if result.cycles]
    faultless = [not run.adaptive.fault for run in runs] + [not cycle.fault for cycle in cycles]

    def of(cases, passes, target):
        return _share(map(passes, cases), target)

    by_task = (
        f"{task} {_gain([run for run in runs if run.task == task])}" for task in ("sines", "moves", "holds")
    )
    lines = {
        "1 tuned, and armed": of(results, lambda result: not result.refusal, 0.99),
        "1 no fault": _share(faultless, 1.0),
        "  paths made smaller": f"on {sum(result.shrunk for result in results)} rigs",
        "  path left as it was asked for": of(runs, lambda run: run.adaptive.reshaped < 0.5, 1.0),
        "2 times less error": f"{_gain(runs)} (target 6, goal 10)",
        "2   by task": ", ".join(by_task),
        "2 twice the floor, or a count": of(
            floored, lambda run: run.adaptive.error <= max(1, 2 * run.floor), 0.9
        ),
        "3 keeps up with the fixed law": of(
            runs, lambda run: keeps_up(run.adaptive.error, run.fixed.error), 0.99
        ),
        "3 keeps up with frozen": of(runs, lambda run: keeps_up(run.adaptive.error, run.frozen.error), 0.99),
        "3 chatter within 1.5 times": of(
            runs, lambda run: run.adaptive.chatter <= 1.5 * run.fixed.chatter, 0.9
        ),
        "3 still at rest": _share((result.still for result in results if result.runs), 1.0),
        "4 1.25 floors, or a count": of(
            cycles, lambda cycle: cycle.learned <= max(1, 1.25 * cycle.floor), 1.0
        ),
        "4 keeps that to the last": of(cycles, lambda cycle: keeps_up(cycle.last, cycle.learned), 1.0),
        "4 no burst on a change": of(cycles, lambda cycle: keeps_up(cycle.changed, cycle.unprepared), 1.0),
    }
    return "\n".join(f"  {name:<32}{figures}" for name, figures in lines.items())


def describe(result):
    """One line: each task's fixed, adaptive, frozen and floor errors, and the faults."""
    parts = [f"{result.rig.seed:5} {result.rig.kind:<24}"]
    for run in result.runs:
        errors = run.fixed.error, run.adaptive.error, run.frozen.error, run.floor
        parts.append(
            f"{run.task} {'/'.join(f'{error:.3g}' for error in errors)} {run.adaptive.fault}".strip()
        )
        if run.adaptive.reshaped >= 0.5:
            parts.append(f"(reshaped by {run.adaptive.reshaped:.3g})")
    if cycles := result.cycles:
        parts.append(f"cycle {cycles.learned:.3g}, then {cycles.last:.3g}, floor {cycles.floor:.3g}")
    return "  ".join([*parts, result.refusal]).rstrip()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.law.as_sold", description=__doc__)
    parser.add_argument("--first", type=int, default=FIRST_SEED)
    parser.add_argument("--rigs", type=int, default=308, help="Of the fleet. Every 11 hold each kind.")
    parser.add_argument("--outside", type=int, default=9, help="Outside plants. Every 9 hold each.")
    parser.add_argument("--fitting", action="store_true", help="Only the kinds that constants are fitted on.")
    parser.add_argument("--kind", default="", help="Only the kinds whose name holds this.")
    parser.add_argument("--repeats", type=int, default=LAST_REPEAT, help="Of the cycle. 0 leaves it out.")
    parser.add_argument("--retune", action="store_true", help="Tune again, and keep the yardsticks.")
    parser.add_argument("--fresh", action="store_true", help="Tune, optimise and find the floor again.")
    asked = parser.parse_args()
    if asked.repeats and asked.repeats < LEARNED_BY:
        parser.error(f"--repeats must be 0, or {LEARNED_BY} or more")
    rigs = [draw_hardware(asked.first + n) for n in range(asked.rigs)]
    rigs += [draw_outside(asked.first + n) for n in range(0 if asked.fitting else asked.outside)]
    results = []
    print("Errors in counts: fixed/adaptive/frozen/floor")
    for rig in rigs:
        if asked.kind in rig.kind and (rig.group == "fitting" or not asked.fitting):
            began_s = time.process_time()
            results.append(measure(rig, asked.repeats, asked.retune, asked.fresh))
            print(f"{describe(results[-1])}  ({time.process_time() - began_s:.1f} s)", flush=True)
    for group in ("fitting", "kept out", "outside", "all"):
        if members := [result for result in results if group in (result.rig.group, "all")]:
            print(f"\n{group.capitalize()}: {len(members)} rigs, {asked.repeats} repeats\n{summary(members)}")
    print("\nTimes less error, by kind")
    for kind in dict.fromkeys(result.rig.kind for result in results):
        runs = [run for result in results if result.rig.kind == kind for run in result.runs]
        print(f"  {kind:<32}{_gain(runs)}")


if __name__ == "__main__":
    main()
