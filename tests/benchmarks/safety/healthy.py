"""Healthy runs: ordinary use of random rigs must stop nothing, and the travel limiter must cost little.

    python -m tests.benchmarks.safety.healthy [--count N] [--first SEED]

Each run is made twice, on one reference: under the whole guard, and with all that uses the model off.
A run that leaves its limits even then asks too much of the rig, and is counted apart.
"""

import argparse
import dataclasses
import math
import random
import sys
from collections import Counter, defaultdict

import numpy as np
from msgspec.structs import replace

from stiction.controller.runtime.job import Job
from stiction.controller.runtime.reference.path import Path
from stiction.controller.runtime.rows import Change, State, join_rows
from stiction.controller.supervisor.assemble import build_law, open_loop
from stiction.controller.tools.scenarios import Trial
from stiction.controller.tools.stress import staged
from stiction.hil.faults import Injection
from stiction.records import fill
from stiction.sim import motor_settings
from tests.benchmarks.rigs.fleet import FRICTION_RISE, PERIOD_S, true_model
from tests.benchmarks.safety.campaign import asked_rigs, rig_arguments
from tests.benchmarks.safety.rigs import LAWS, draw_path, draw_start

KINDS = ("path", "jog", "push", "path", "stiffer", "lossy", "push", "hold", "lossy", "free run")
DURATION_S = 6.0
MOST_COST = 1.1


class _Jogging:
    """A rig beside which someone holds Jog, and changes its direction now and then."""

    def __init__(self, rig, jogs):
        self.jogs, self.core, self._read = list(jogs), None, rig.read
        self.open, self.arm, self.write, self.disarm, self.close = (
            rig.open,
            rig.arm,
            rig.write,
            rig.disarm,
            rig.close,
        )

    def read(self, sample):
        self._read(sample)
        core = self.core
        if self.jogs and core is not None and core["tick"] * PERIOD_S >= self.jogs[0][0]:
            core["change"], core["change_value"][:2] = Change.JOG, (self.jogs.pop(0)[1], DURATION_S)


@dataclasses.dataclass(frozen=True)
class Run:
    kind: str
    subject: object
    trial: Trial
    jogs: tuple = ()  # When each begins, and its speed.

    def __call__(self, guarded=True):
        """The rows, the fault if there is one, and whether the true position stayed inside the travel."""
        subject, rig_file = self.subject, self.subject.rig_file
        tuned = {"model": subject.model, "gains": subject.gains}
        with staged(rig_file, subject.device, self.trial, real_time=False) as stage:
            rig = _Jogging(stage.rig, self.jogs)
            with open_loop(rig_file, rig, stage.clock) as loop:
                if not rig_file.rig.sensor:
                    loop.set_position(stage.truth().position)
                law = build_law(rig_file, subject.law, resolution=loop.resolution, **tuned)
                job = Job(
                    law=law, limits=rig_file.limits, path=subject.path, duration_s=subject.duration_s, **tuned
                )
                loop.prepare(job)
                if not guarded:
                    off = dict.fromkeys(("stall_command", "runaway_command", "acceleration_limit"), math.inf)
                    fill(loop.core["guard"], limits_travel=False, **off)
                rig.core, batches = loop.core, []
                trip = loop.execute(lambda: batches.append(loop.channel.collect(final=True)))
                rows = join_rows([*batches, loop.channel.collect(final=True)])
                truth = stage.truth()
        low, high = rig_file.limits.ends
        return rows, trip, low <= truth.lowest and truth.highest <= high


def draw_run(tuned, number):
    seed, kind, rig = 1000 * tuned.rig.seed + number, KINDS[number % len(KINDS)], tuned.rig
    dice = random.Random(f"healthy {seed}")
    start, law, duration_s = draw_start(tuned, dice), dice.choice(LAWS), DURATION_S
    path, changes, faults, jogs = draw_path(tuned, dice, start, duration_s), [], (), ()
    if kind in ("jog", "hold", "free run") or (kind == "push" and dice.random() < 0.7):
        path = Path(table=np.array([[start]]))
    if kind == "jog":
        times = np.cumsum([0.1] + [dice.uniform(0.3, 2.5) for _ in range(6)])
        first = dice.choice((-1, 1))
        jogs = tuple((at_s, first * (-1) ** count * rig.limits.speed) for count, at_s in enumerate(times))
    elif kind == "push":
        changes = _push(rig, dice)
    elif kind == "stiffer":
        changes = [motor_settings.Change(at_s=dice.uniform(0.0, 3.0), friction=FRICTION_RISE)]
    elif kind == "lossy":
        name, late_s = dice.choice((("lost", None), ("late", 0.03)))
        faults = (Injection(kind=name, at_s=0.0, chance=0.01, value=late_s),)
    elif kind == "hold":
        path, duration_s = Path(table=np.array([[dice.choice((tuned.lowest, tuned.highest))]])), 20.0
    subject = tuned.staged(law, start, path, 30.0 if kind == "free run" else duration_s, changes)
    if kind == "free run":
        plant = replace(subject.rig_file.sim, load=motor_settings.Load())
        limits = replace(rig.limits, position="none", rest_position=None)
        model = replace(subject.model, load=0.0, spring=0.0)
        rig_file = dataclasses.replace(subject.rig_file, sim=plant, limits=limits)
        subject = dataclasses.replace(subject, rig_file=rig_file, model=model)
        if rig_file.rig.sensor:  # It would run into its rail, or wrap too often.
            return draw_run(tuned, number + 1)
        jogs = tuple((at_s, rig.limits.speed) for at_s in np.arange(0.1, 30.0, 5.0))
    return Run(kind, subject, Trial(seed=seed, fault=faults), jogs)


def _push(rig, dice):
    """A hand that takes hold at once or in 0.25 s, with up to half of the motor's spare strength."""
    model, plant = true_model(rig.plant), rig.plant
    torque = model.gain * (plant.inertia + (plant.coupling.inertia if plant.coupling else 0.0))
    spare = 1.0 - model.breakaway(1) - abs(model.load)
    load = dice.choice((-1, 1)) * torque * spare * 0.5 * 10 ** dice.uniform(-1.3, 0.0)
    at_s, steps, for_s = dice.uniform(1.0, 3.0), dice.choice((1, 5)), dice.uniform(0.3, 1.5)
    rising = [(at_s + 0.05 * step, load * (step + 1) / steps) for step in range(steps)]
    falling = [(time_s + for_s, load - size) for time_s, size in rising]
    return [motor_settings.Change(at_s=time_s, load=size) for time_s, size in rising + falling]


def rms_error(rows):
    return math.sqrt(np.mean(rows["error"][rows["state"] == State.ARMED, 0] ** 2))


def healthy(count, each, rigs):
    """`count` runs that can be done, `each` drawn for a rig. Returns the stopped, and the too costly."""
    stopped, costly, costs, shares, too_much = [], [], defaultdict(list), [], Counter()
    while sum(map(len, costs.values())) + len(stopped) < count:
        tuned = next(rigs)
        shares.append(tuned.share)
        for number in range(each):
            run = draw_run(tuned, number)
            name = f"{tuned.name}, run {number}, {run.kind}, {run.subject.law}"
            rows, trip, inside = run()
            untouched = inside and not trip and not _was_limited(rows, tuned)
            free_rows, free_trip, free_inside = (rows, None, True) if untouched else run(guarded=False)
            if free_trip or not free_inside:
                too_much[run.kind, free_trip.name if free_trip else "travel"] += 1
            elif trip or not inside:
                stopped.append(f"{name}: {trip or 'it left the travel'}")
                print("STOPPED", stopped[-1], flush=True)
            else:
                # Errors of less than a count cannot be told apart.
                one_count = 1 / tuned.rig.counts_per_unit
                costs[run.kind].append(max(rms_error(rows), one_count) / max(rms_error(free_rows), one_count))
                if costs[run.kind][-1] > MOST_COST:
                    costly.append(f"{name}: {costs[run.kind][-1]:.2f} times the error")
                    print("COSTLY", costly[-1], flush=True)
    runs = sum(map(len, costs.values())) + len(stopped)
    print(f"{runs} runs: {len(stopped)} stopped (target 0), {len(costly)} cost over 10 % in error (target 0)")
    for kind, ratios in costs.items():
        median, most, worst = np.percentile(ratios, (50, 95, 100))
        print(f"  {kind}: error times {median:.2f} at the median, {most:.2f} at 95 %, {worst:.1f} at worst")
    print(f"Left out, since they stop with no limiter too: {dict(too_much)}")
    wide = np.mean(np.array(shares) >= 0.9)
    print(f"Working range: {np.median(shares):.0%} of the travel at the median, 90 % on {wide:.0%} of rigs")
    return stopped, costly


def _was_limited(rows, tuned):
    """By anything but the command's own limit."""
    cut = (rows["limited"] != 0) & (np.abs(rows["command"][:, 0]) < tuned.rig.limits.command)
    return cut.any()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    rig_arguments(parser)
    parser.set_defaults(first=96000, count=2000, each=len(KINDS))
    asked, left_out = parser.parse_args(), []
    stopped, costly = healthy(asked.count, asked.each, asked_rigs(asked, left_out))
    print(f"{len(left_out)} rigs were refused, and left out:", *left_out, sep="\n  ")
    sys.exit(bool(stopped or costly))


if __name__ == "__main__":
    main()
