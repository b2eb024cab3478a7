"""A week of simulated time on the gearmotor: the learners stay bounded and the error does not grow.

    python -m tests.benchmarks.law.week [HOURS]

It takes several minutes. The law is armed once. Each day it works for 16 hours, and rests for 8.
"""

import sys

import numpy as np

from stiction.controller.laws.adaptive.law import Adaptive
from stiction.controller.learners.ekf import covariance
from stiction.controller.runtime.job import Job
from stiction.controller.runtime.reference.path import Path
from stiction.controller.tools.rollout import rollout
from stiction.sim.plants import make_plant
from tests.benchmarks.rigs.fleet import PERIOD_S
from tests.tracked import gearmotor, rms

HOUR = round(3600 / PERIOD_S)


def day():
    time_s = np.arange(24 * HOUR) * PERIOD_S
    waves = sum(
        size * np.sin(2 * np.pi * hertz * time_s)
        for size, hertz in ((0.7, 0.2317), (0.3, 0.6131), (0.1, 1.0709))
    )
    awake = np.clip(np.minimum(time_s, 16 * 3600 - time_s) / 2.0, 0.0, 1.0)
    return Path(table=(waves * awake**2 * (3 - 2 * awake))[:, None], repeats=True)


def main(hours):
    bench = gearmotor()
    law, rig, errors, peaks = Adaptive(bench.setup()), bench.rig, [], []

    def watch(rows):
        errors.append(rms(rows["error"][:, 0]) / bench.count)
        peaks.append(np.abs(rows["error"]).max() / bench.count)
        ekf, net = law.state["inverse"]["net"]["ekf"], law.state["identifier"]["net"]
        spread = (np.diag(covariance(ekf)) / ekf["prior"][: ekf["size"]]).max()
        assert (
            (ekf["diagonal"][: ekf["size"]] > 0).all() and spread <= 1.001 and np.abs(net["pole"]).max() < 1
        )
        if len(errors) % 24 == 0:
            working = errors[-24:-8]
            print(
                f"day {len(errors) // 24}: hourly RMS {min(working):.2f} to {max(working):.2f} counts, "
                f"peak {max(peaks[-24:]):.0f}, at rest {max(peaks[-7:]):.1f}; largest weight "
                f"{np.abs(ekf['weight'][: ekf['size']]).max():.2f}; "
                f"fall-backs {law.state['rollback']['fallbacks']}",
                flush=True,
            )

    tuned = {"model": bench.tuning.model, "gains": bench.tuning.gains}
    job = Job(law=law, limits=rig.limits, path=day(), duration_s=hours * 3600.0, keeps_rows=False, **tuned)
    outcome = rollout(make_plant(rig.plant, rig.counts_per_unit), job, PERIOD_S, rig.counts_per_unit, watch)
    print(f"first hour {errors[0]:.2f} counts; fault: {outcome.trip}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 168)
