"""Each link's time on the wire, and BAM's XL330 with an arm behind our driver, on the virtual clock."""

import dataclasses
import math

import numpy as np
from msgspec.structs import replace

from stiction.controller.commission.tuner import tune
from stiction.controller.runtime.clock import VirtualClock
from stiction.controller.runtime.job import Job
from stiction.controller.runtime.reference.path import Path, Sine
from stiction.controller.supervisor.assemble import build_law, open_loop
from stiction.controller.supervisor.rigfile import load_rig
from stiction.hil.virtual import Bench
from tests.benches import EXAMPLES, Stand
from tests.benchmarks.rigs.outside import SOURCES, draw_outside

WIRED = ("serial", "roboclaw", "roboteq", "dynamixel", "modbus-rtu", "modbus-fc23")
FIRST_ARM = list(SOURCES).index("BAM xl330")
REPORTED_ARMS = [FIRST_ARM + len(SOURCES) * turn for turn in range(6800, 6808)]


def sample_to_command_s(stand):
    """From the device's reading of its count until it takes the command that answers it."""
    machine, read_s, taken_s = stand.machine, [], {}
    count, take = machine.count, machine._take
    stand.ticks(100, 0.3)  # A Roboteq's replies are text, and grow with the count.
    machine.count = lambda: read_s.append(machine.time_s) or count()
    machine._take = lambda command: (taken_s.setdefault(round(command, 1), machine.time_s), take(command))
    stand.tick(0.2)
    sampled_s = read_s[-1]
    stand.tick(0.2)  # By function 23, a command leaves with the next read.
    return taken_s[0.2] - sampled_s


def tune_and_swing(arm):
    """What `tune` found, how a sine went, its RMS error from 4 s to 11 s, and what the arm really did."""
    example = load_rig(EXAMPLES / "dynamixel.toml")
    settings = replace(example.rig, options={"model": "XL330-M288"})
    rig_file = dataclasses.replace(example, rig=settings, limits=replace(example.limits, rest_position=0.0))
    clock, limits = VirtualClock(), rig_file.limits
    bench = Bench(arm.make_plant(), settings, clock)
    with open_loop(rig_file, bench.rig, clock) as loop:
        loop.set_position(0.0)
        findings = tune(loop, limits)
        tuned = {"model": findings.tuning.model, "gains": findings.tuning.gains}
        law = build_law(rig_file, "adaptive", resolution=loop.resolution, **tuned)
        outcome = loop.run(
            Job(law=law, limits=limits, path=Path(sines=(Sine(0.6, 0.25),)), duration_s=12.0, **tuned)
        )
    rms_error = math.sqrt(np.mean(outcome.rows["error"][400:1100, 0] ** 2))
    return findings, outcome, rms_error, bench.machine.truth()


def main():
    for name in WIRED:
        stand = Stand(name).armed()
        print(
            f"{name:12}{stand.settings.baud_rate:8} baud: round trip {1e3 * stand.info.round_trip_s:.1f} ms, "
            f"sample to command {1e3 * sample_to_command_s(stand):.1f} ms"
        )
    for arm in map(draw_outside, REPORTED_ARMS):
        findings, outcome, rms_error, _ = tune_and_swing(arm)
        print(
            f"Arm of {arm.plant.load.gravity:.3f} N m: RMS error {1e3 * rms_error:.1f} mrad, "
            f"fault {outcome.trip}, watchdog {findings.watchdog}",
            flush=True,
        )


if __name__ == "__main__":
    main()
