"""`measure` on rigs drawn by kind of hardware: its errors, and whether its intervals hold the truth.

truth.py says what counts as true.
"""

import argparse
import collections
import math
import time

import control
import numpy as np

from stiction.controller.commission.measuring.experiments import DEFAULT, EXPERIMENTS
from stiction.controller.commission.measuring.lab import Lab
from stiction.controller.laws.adaptive.law import Adaptive
from stiction.controller.laws.interface import LawSetup
from stiction.controller.model.physical import Motor, Physical, physical
from stiction.errors import StictionError
from tests.benchmarks.rigs.fleet import PERIOD_S
from tests.benchmarks.rigs.hardware import draw_hardware
from tests.benchmarks.truth import Truth, Witness
from tests.benchmarks.tuning import tune_fleet_rig


def score(truth, row, true, load):
    """The error of `row` and half of its interval, in per cent of the friction.

    The load that `measure` took out is put back, since no experiment tells it from a difference between
    the two directions.
    """
    friction = true - (load if truth.lab.physical else load / truth.full)
    return 100 * (row["friction"] + row["load"] - true) / friction, 50 * (row["high"] - row["low"]) / abs(
        friction
    )


def judge_friction(name, found, truth, lab):
    across, scores = lab.centre + lab.span * np.linspace(-0.5, 0.5, 2001), []
    trials = iter(found.tables.get("breakaway_trials", ()))  # They are in the order of the rows.
    for row in found.tables[name] + found.tables.get(f"{name}_rest", []):
        speed = row.get("speed", 0.0)
        way, position = math.copysign(1.0, speed or row["friction"]), row.get("position", across)
        friction, load = truth.torques(position, way, speed, row.get("rest_s", 0.0))
        if speed:
            actual = truth.reported(sum(truth.torques(position, way, speed, creeps=True)), speed)
        else:
            actual = np.mean([truth.peak(next(trials)["time_s"], way) for _ in range(row["trials"])])
        nominal = truth.reported(friction + load, speed)
        scores.append((*score(truth, row, actual, load), *score(truth, row, nominal, load)))
    error, half, nominal, nominal_half = np.reshape(scores, (-1, 4)).T
    figures = {
        f"{name}, %": error,
        f"{name} half interval, %": half,
        f"{name} holds": np.abs(error) <= half,
        f"nominal {name}, %": nominal,
        f"nominal {name} holds": np.abs(nominal) <= nominal_half,
    }
    if name == "breakaway":
        kind = "simple" if truth.has_one_breakaway() else "other"
        figures |= {
            f"{kind} rigs: nominal {label}": figures[f"nominal {label}"]
            for label in ("breakaway, %", "breakaway holds")
        }
    return figures


def judge_response(found, truth, lab):
    rows = {
        key: np.array([row[key] for row in found.tables["response"]]) for key in found.tables["response"][0]
    }
    hertz, speed = rows["frequency_hz"], found.parameters["response_speed"]["value"]
    feedback = control.tf(*lab.controller, PERIOD_S)(np.exp(1j * math.tau * hertz * PERIOD_S))
    nominal, figures = truth.nominal_response(hertz), {}
    below = np.arange(len(hertz)) <= np.flatnonzero(np.abs(nominal * feedback) >= 1).max(initial=0)
    halves = [(rows[f"plant_{part}_high"] - rows[f"plant_{part}"])[below] for part in ("db", "deg")]
    actual = truth.actual_response(hertz, speed, lab.centre + lab.span * np.linspace(-0.5, 0.5, 201))
    for kind, true in (("", actual), ("nominal ", nominal)):
        gain = (rows["plant_db"] - 20 * np.log10(np.abs(true)))[below]
        phase = ((rows["plant_deg"] - np.angle(true, deg=True) + 180) % 360 - 180)[below]
        figures |= {
            f"{kind}worst gain, dB": [np.abs(gain).max()],
            f"{kind}worst phase, °": [np.abs(phase).max()],
            f"{kind}response holds": np.abs([*gain, *phase]) <= np.concatenate(halves),
        }
    return figures | {"gain half interval, dB": halves[0], "phase half interval, °": halves[1]}


def judge(name, found, truth, lab):
    """Lists of figures, by their label."""
    if name in ("curve", "breakaway"):
        return judge_friction(name, found, truth, lab)
    if name == "presliding" and "lugre_stiffness" in found.parameters:
        seen, true = found.parameters["lugre_stiffness"], truth.plant.friction.stiffness or math.inf
        true /= 1.0 if lab.physical else truth.full
        holds = seen["low"] <= true <= seen["high"]
        return {"stiffness, %": [100 * (seen["value"] / true - 1)], "stiffness holds": [holds]}
    return judge_response(found, truth, lab) if name == "response" and found.tables else {}


def motor_table(rig):
    """As the motor's data sheet would give it."""
    drive = rig.plant.drive
    given = {name: getattr(drive, name, None) for name in Motor.__struct_fields__}
    return physical(Motor(**given), rig.unit)


def measure_rig(rig, names, motor=None, tuning=None):
    """`motor` is "current" or "command" for a [motor] table, with or without a measured current."""
    tuning = tuning or tune_fleet_rig(rig)
    with Witness(rig, current=motor != "command") as runner:
        setup = LawSetup(
            period_s=PERIOD_S,
            resolution=runner.resolution,
            travel=rig.limits.travel,
            speed_limit=rig.limits.speed,
            model=tuning.model,
            gains=tuning.gains,
        )
        lab = Lab(
            runner, rig.limits, Adaptive(setup), motor_table(rig) if motor else Physical(), rig.unit, rig.turn
        )
        figures, expected_s = {}, sum(EXPERIMENTS[name][1](lab) for name in names)
        for name in names:
            runner.history.clear()
            found = EXPERIMENTS[name][0](lab)
            figures |= judge(name, found, Truth(rig, runner, lab), lab)
            figures[f"{name} points"] = [len(found.tables.get(name.replace("-", "_"), ()))]
        return figures | {"rig time, s": [lab.time_s], "time over estimate": [lab.time_s / expected_s]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=DEFAULT)
    parser.add_argument("--first", type=int, default=110_000)
    parser.add_argument("--rigs", type=int, default=100)
    parser.add_argument("--motor", choices=("current", "command"), help="Score torques worked out from this.")
    asked, by_rig, failures = parser.parse_args(), collections.defaultdict(list), 0
    for seed in range(asked.first, asked.first + asked.rigs):
        rig, shown = draw_hardware(seed), []
        try:
            figures = measure_rig(rig, asked.names, asked.motor)
        except StictionError as error:
            figures, shown, failures = {}, [str(error)], failures + 1
        for label, values in figures.items():
            if len(values):
                by_rig[label].append(
                    np.mean(values) if label.endswith("holds") else np.median(np.abs(values))
                )
                shown.append(f"{by_rig[label][-1]:.3g}".rjust(6))
        print(f"{seed} {rig.kind:23}", *shown, flush=True)
    print(
        f"\n{failures} of {asked.rigs} rigs failed, in {time.process_time():.0f} s of CPU. Over the others:"
    )
    for label, values in by_rig.items():
        spread = "median {:.3g}, 90 % {:.3g}, most {:.3g}".format(*np.percentile(values, [50, 90, 100]))
        print(f"{label:36} mean {np.mean(values):.3g}, {spread}, on {len(values)} rigs")
    for kind in ("", "nominal ") * ("response" in asked.names):
        gain, phase = (np.array(by_rig[kind + label]) for label in ("worst gain, dB", "worst phase, °"))
        print(
            f"Within 1 dB and 5° of the {kind}plant: {np.sum((gain <= 1) & (phase <= 5))} of {len(gain)} rigs"
        )
    print(f"Over ten minutes: {np.sum(np.array(by_rig['rig time, s']) > 600)} rigs")


if __name__ == "__main__":
    main()
