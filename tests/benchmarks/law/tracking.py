"""How much closer `adaptive` tracks than the best fixed law, over rigs drawn at random and tuned by `tune`.

    python -m tests.benchmarks.law.tracking [--first SEED] [--rigs N] [--fresh] [PART ...]

The parts are tracking, harm, settling and surprises. All figures are deterministic. The first
run spends about 7 s a rig on its tuning and baselines, which are then cached.
"""

import argparse
import math

import numpy as np

from stiction.controller.laws.classic.feedforward import PidFeedForward
from stiction.controller.laws.interface import Learning
from tests.benchmarks.law.baselines import FIXED, unguarded
from tests.benchmarks.law.prepared import prepare
from tests.benchmarks.law.scenarios import Bench, manoeuvres, settle, surprises
from tests.benchmarks.rigs.fleet import draw_rig


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def best_fixed(bench, baselines):
    """Error, chatter and name of the best on the scored run: either law, as optimised or as tuned."""
    free, path = unguarded(bench), bench.path()
    return min(
        (*free.measure(path, FIXED[name][0](setup)), name)
        for name, optimised in baselines.items()
        for setup in (optimised, bench.setup())
    )


def tracking(fleet):
    for title, rises in (("Friction rises 40 %", True), ("Friction is steady", False)):
        benches = [(bench.rising() if rises else bench, baselines) for bench, baselines in fleet]
        fixed = [best_fixed(*pair) for pair in benches]
        error, chatter = np.array([bench.measure(bench.path()) for bench, _ in benches]).T
        fixed_error, fixed_chatter = np.array([entry[:2] for entry in fixed]).T
        seeds, ran = np.array([bench.rig.seed for bench, _ in fleet]), np.isfinite(error)
        ratio, louder = fixed_error / error, (chatter / fixed_chatter)[ran]
        passes = (ratio >= 3) | (error <= 1)
        wins = sum(entry[2] == "adrc" for entry in fixed)
        by_count, coarse = error <= 1, fixed_error < 5
        print(f"""{title}: faults on {seeds[~ran].tolist()}; adrc is the baseline on {wins}
  times less error: geometric mean {geometric_mean(ratio[ran]):.2f} (target 5, goal 10)
  least {ratio.min():.2f}, median {np.median(ratio):.2f}, most {ratio.max():.1f}
  3 times less or within a count: {passes.mean():.0%} (target 90 %); not {seeds[~passes].tolist()}
  within a count {by_count.mean():.0%}; passing only by that {np.mean(passes & (ratio < 3)):.0%}
  10 times less or within a count: {np.mean((ratio >= 10) | by_count):.0%}
  baseline under 5 counts: {coarse.mean():.0%}; mean on the rest {geometric_mean(ratio[ran & ~coarse]):.2f}
  chatter over the baseline's: geometric mean {geometric_mean(louder):.2f} (target 1.25)
  at most 1.25 on {np.mean(louder <= 1.25):.0%}; most {louder.max():.2f}""")


def harm(fleet):
    found = {}
    for bench, _ in fleet:
        for name, (rig, path) in manoeuvres(bench).items():
            errors = [rig.measure(path, learning=mode)[0] for mode in (Learning.ON, Learning.FROZEN)]
            found.setdefault(name, []).append((bench.rig.seed, *errors))
    print("Learning over frozen: geometric mean, then rigs over by 10 % and a count (seed, learning, frozen)")
    for name, rows in found.items():
        ratios = [on / frozen for _, on, frozen in rows if math.isfinite(on + frozen)]
        hurt = [(seed, round(on, 1), round(frozen, 1)) for seed, on, frozen in rows if on > 1.1 * frozen + 1]
        both = sum(min(row[1:]) == math.inf for row in rows)
        print(f"  {name:<12}{geometric_mean(ratios):5.2f}  {len(hurt)} {hurt}; both fault {both}")


def settling(fleet):
    results = [(bench.rig.seed, *settle(bench)) for bench, _ in fleet]
    restless = [(seed, round(worst, 1), changes) for seed, worst, changes in results if worst > 2 or changes]
    within = sum(worst <= 2 for _, worst, _ in results)
    print(f"Within 2 counts for 60 s after a step: {within} of {len(results)}")
    print(f"  and with one unchanging command: {len(results) - len(restless)}")
    print(f"  the others (seed, counts, changes): {restless}")
    benches = {bench.rig.seed: bench for bench, _ in fleet}
    later = [(seed, *np.round(settle(benches[seed], 30.0), 1).tolist()) for seed, _, _ in restless]
    print(f"  the same, given 30 s to settle: {later}")


def surprise(fleet):
    found = {}
    for bench, _ in fleet:
        path = bench.path()
        usual = bench.measure(path, from_s=30.0)[0]
        fixed = unguarded(bench).measure(path, PidFeedForward(bench.setup()), from_s=30.0)[0]
        for name, changed in surprises(bench).items():
            found.setdefault(name, []).append(
                (bench.rig.seed, changed.measure(path, from_s=30.0)[0], usual, fixed)
            )
    print(
        "Error in the last 10 s over that on the unchanged rig; rigs worse than pid-ff is there, plus a count"
    )
    for name, rows in found.items():
        worse = [
            (seed, round(error, 1), round(fixed, 1)) for seed, error, _, fixed in rows if error > fixed + 1
        ]
        median = np.nanmedian([error / usual for _, error, usual, _ in rows])
        print(f"  {name:<20} {len(rows)} rigs, median {median:.2f}  {worse}")


PARTS = {
    "tracking": tracking,
    "harm": harm,
    "settling": settling,
    "surprises": surprise,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["tracking"], metavar="PART")
    parser.add_argument("--first", type=int, default=83000, help="By default, that of the published figures.")
    parser.add_argument("--rigs", type=int, default=100)
    parser.add_argument("--fresh", action="store_true", help="Tune and optimise again.")
    arguments = parser.parse_args()
    fleet = []
    for seed in range(arguments.first, arguments.first + arguments.rigs):
        rig = draw_rig(seed)
        prepared = prepare(rig, arguments.fresh)
        if prepared.refusal:
            print(f"tune refused rig {seed}: {prepared.refusal}")
        else:
            fleet.append((Bench(rig, prepared.tuning), prepared.baselines))
    print(f"{len(fleet)} rigs from seed {arguments.first}")
    for part in arguments.parts:
        PARTS[part](fleet)


if __name__ == "__main__":
    main()
