"""`tune` and a run through the compiled sketch under simavr, on the virtual clock, for each board and sensor.

python -m tests.benchmarks.firmware
"""

import tempfile
from typing import NamedTuple

import numpy as np

from stiction.controller.commission.tuner import tune
from stiction.controller.runtime.job import Job
from stiction.controller.runtime.reference.path import Path, Sine
from stiction.controller.supervisor.assemble import build_law
from stiction.firmware_bridge.devices.serial.wiring import SENSORS
from tests.benchmarks.rigs.fleet import true_model
from tests.board import GEARMOTOR, Board
from tests.board.desk import loop_on, rig_file_of
from tests.board.workshop import Workshop

SWING = Path(sines=(Sine(1.0, 0.4),))
RUN_S = 6.0


class Score(NamedTuple):
    round_trip_s: float
    tune_s: float
    gain: float  # As shares of the truth.
    coulomb: float
    rms_error: float  # Of the sensor's reading, over the second half of the run.
    end_error: float  # Of the position that the host believes.


def tune_and_run(board):
    rig_file, truth = rig_file_of(board), true_model(GEARMOTOR.sim)
    with loop_on(board) as loop:
        tuning, tune_s = tune(loop, rig_file.limits).tuning, board.time_s
        tuned = {"model": tuning.model, "gains": tuning.gains}
        law = build_law(rig_file, "adaptive", resolution=loop.resolution, **tuned)
        outcome = loop.run(Job(law=law, limits=rig_file.limits, path=SWING, duration_s=RUN_S, **tuned))
        end_error = loop.position() - board.machine.position
    assert outcome.trip is None and outcome.rows["fresh"].all() and board.duty == 0, outcome.trip
    ticks = round(RUN_S / loop.period_s)
    return Score(
        loop.info.round_trip_s,
        tune_s,
        tuning.model.gain / truth.gain,
        tuning.model.coulomb_forward / truth.coulomb_forward,
        np.sqrt(np.mean(outcome.rows["error"][ticks // 2 : ticks, 0] ** 2)),
        end_error,
    )


def main():
    print("| Board | Sensor | Round trip | `tune` takes | Gain found | Friction found | RMS error |")
    with tempfile.TemporaryDirectory() as folder:
        workshop = Workshop(folder)
        for name, bridge in (("uno", "l298n"), ("mega", "drv8871")):
            for sensor in SENSORS:
                score = tune_and_run(Board(workshop, board=name, sensor=sensor, bridge=bridge))
                print(
                    f"| {name} | {sensor} | {score.round_trip_s * 1e3:.1f} ms | {score.tune_s:.0f} s "
                    f"| {score.gain:.0%} | {score.coulomb:.0%} | {score.rms_error * 1e3:.1f} mrad |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
