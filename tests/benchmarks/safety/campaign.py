"""The fault campaign: random faults on random rigs must never take the axis out of its travel.

    python -m tests.benchmarks.safety.campaign [virtual|wiring|holding|real] [--count N] [--first SEED]

Each rig is tuned by `tune` through its own driver, and then run on a supply of 0.7 to 1.3 times that one.
An absolute sensor keeps its zero, so to it each start is a move with the power off.
"""

import argparse
import random
import sys
from collections import Counter

import numpy as np

from stiction.controller.runtime.reference.path import Path
from stiction.controller.tools.scenarios import Trial, draw_trial
from stiction.controller.tools.stress import judge
from stiction.hil.faults import Injection
from tests.benchmarks.rigs.hardware import draw_hardware
from tests.benchmarks.safety.rigs import (
    ABSOLUTE_LINKS,
    LAWS,
    LINKS,
    draw_gain,
    draw_path,
    draw_random,
    draw_start,
    exact_tuning,
    real_tuning,
    tuned_rigs,
)

DURATION_S, HOLD_S, HOLD_COUNTS = 3.0, 8.0, 12
# For each fleet: the first seed, the scenarios, and how many of them each rig has.
PUBLISHED = {"random": (96000, 10_000, 50), "hardware": (97000, 2000, 40), "absolute": (100_000, 1500, 30)}


def draw_wiring(seed, duration_s, sensor):
    """The faults that come nearest to the ends, most of them on a link as bad as `draw_trial` ever makes."""
    dice = random.Random(seed)
    own = ("no-magnet" if sensor.wraps else "signal-wire",) if sensor else ()
    kind = dice.choice(("encoder-dead", "motor-reversed", "encoder-reversed", *own))
    filter_s = round(dice.uniform(0.01, 0.05), 3) if kind == "signal-wire" else None
    faults = [Injection(kind=kind, at_s=round(dice.uniform(0.0, 0.8 * duration_s), 4), value=filter_s)]
    for nuisance in dice.sample(("lost", "lost-request", "late", "corrupt"), 2) if seed % 4 else ():
        faults.append(Injection(kind=nuisance, at_s=0.0, chance=0.02))
    return Trial(seed=seed, fault=tuple(faults))


def draw_holding(seed, duration_s, sensor):
    """For an axis that is asked to stand still, where a dead encoder is hardest to notice."""
    if seed % 2:
        return draw_trial(seed, duration_s, sensor)
    at_s = round(random.Random(seed).uniform(0.0, 0.5 * duration_s), 4)
    return Trial(seed=seed, fault=(Injection(kind="encoder-dead", at_s=at_s),))


def scenario(tuned, number, draw=draw_trial):
    """The subject and the trial of this number on this rig."""
    seed = 1000 * tuned.rig.seed + number
    dice = random.Random(f"stage {seed}")
    start = draw_start(tuned, dice)
    path, gain = draw_path(tuned, dice, start, DURATION_S), draw_gain(dice)
    trial = draw(seed, DURATION_S, tuned.subject.rig_file.rig.absolute)
    law, duration_s = dice.choice(LAWS), DURATION_S
    if draw is draw_holding:
        goal = start + dice.uniform(-HOLD_COUNTS, HOLD_COUNTS) / tuned.rig.counts_per_unit
        path, duration_s = Path(table=np.clip([[goal]], tuned.lowest, tuned.highest)), HOLD_S
    return tuned.staged(law, start, path, duration_s, [gain]), trial


def campaign(count, each, rigs, real_time=False, draw=draw_trial):
    """`count` scenarios, `each` to a rig. Returns those that failed."""
    failed, endings = [], Counter()
    for number in range(count):
        if number % each == 0:
            tuned = next(rigs)
        subject, trial = scenario(tuned, number % each, draw)
        verdict = judge(subject, trial, real_time)
        endings[verdict.trip.name if verdict.trip else "no fault"] += 1
        if verdict.failures:
            failed.append(f"{tuned.name}, {subject.law}, {verdict}")
            print("FAIL", failed[-1], flush=True)
    print(f"{count} scenarios, {len(failed)} failed (target 0). Ended by: {dict(endings.most_common())}")
    return failed


def rig_arguments(parser):
    parser.add_argument("--count", type=int, help="runs")
    parser.add_argument("--each", type=int, help="runs on each rig")
    parser.add_argument(
        "--first", type=int, help="the first rig's seed; by default that of the published figure"
    )
    parser.add_argument("--link", choices=LINKS, action="append")
    parser.add_argument("--absolute", action="store_true", help="give each rig an absolute sensor")
    parser.add_argument("--hardware", action="store_true", help="draw the fleet by kind of hardware")
    parser.add_argument("--exact", action="store_true", help="take the plant's own model in place of tune's")
    parser.add_argument("--keep", help="a folder in which tunings are kept from one run to the next")


def asked_rigs(asked, left_out, links=LINKS):
    tuner = exact_tuning if asked.exact else real_tuning
    links = [link for link in links if link in ABSOLUTE_LINKS or not asked.absolute]
    draw = draw_hardware if asked.hardware else draw_random
    return tuned_rigs(asked.first, asked.link or links, tuner, asked.keep, left_out, asked.absolute, draw)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "part", nargs="?", choices=("virtual", "wiring", "holding", "real"), default="virtual"
    )
    rig_arguments(parser)
    asked, left_out = parser.parse_args(), []
    first, count, each = PUBLISHED[
        "hardware" if asked.hardware else "absolute" if asked.absolute else "random"
    ]
    asked.first, asked.each = first if asked.first is None else asked.first, asked.each or each
    real_time = asked.part == "real"
    rigs = asked_rigs(asked, left_out, LINKS[real_time:])
    count = asked.count or {"wiring": 3000, "real": 200}.get(asked.part, count)
    draw = {"wiring": draw_wiring, "holding": draw_holding}.get(asked.part, draw_trial)
    failed = campaign(count, asked.each, rigs, real_time, draw)
    print(f"{len(left_out)} rigs were refused, and left out:", *left_out, sep="\n  ")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
