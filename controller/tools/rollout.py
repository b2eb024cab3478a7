"""A whole job on a simulated plant in one compiled loop, for optimisers and benchmarks.

It runs the loop's own guard, shaper and law, and gives the commands that `Loop` gives through the shim.
"""

import functools
from collections.abc import Callable

import numba
import numpy as np

from stiction.controller.runtime.guard.position_tracker import believe
from stiction.controller.runtime.job import Job, Outcome
from stiction.controller.runtime.loop import read_trip
from stiction.controller.runtime.plan import describe_rig, plan
from stiction.controller.runtime.rows import ROW, Change, join_rows
from stiction.controller.runtime.tick import CORE, Action, decide, observe, report
from stiction.errors import InputError
from stiction.firmware_bridge.rig import RigInfo
from stiction.hil.shim import measure
from stiction.kernel import bind, kernel
from stiction.records import Floats, Record, Rows, allocate
from stiction.sim.plant import Plant

MAX_BATCH_TICKS = 360_000
# Most jobs slow down within so many ticks after their duration, and so need one batch.
STOPPING_TICKS = 200


def rollout(
    plant: Plant,
    job: Job,
    period_s: float,
    counts_per_unit: float,
    watch: Callable[[Rows], None] | None = None,
) -> Outcome:
    """Run `job`, whose law must be compiled, on `plant` from where that stands. `watch` sees each batch."""
    if job.duration_s is None or job.serving or not numba.extending.is_jitted(job.law.step):
        raise InputError("A rollout needs a compiled law and a duration. Run other jobs on a Loop.")
    core, ports = allocate(CORE), plant.state["ports"]
    info = RigInfo("simulated", axes=plant.axes, counts=plant.counts, count_modulus=0)
    describe_rig(core, info, period_s, 1.0 / counts_per_unit if plant.counts else 0.0)
    # A loop looks once, a period later, before it plans.
    bind(plant.advance, plant.state, period_s)()
    bind(measure, core["sample"], ports, plant.axes, plant.measures_speed, 0)()
    bind(believe, core["tracker"], core["sample"])()
    table = plan(core, job, info)
    core["change"] = Change.ARM
    batch = min(round(job.duration_s / period_s) + STOPPING_TICKS, MAX_BATCH_TICKS)
    ring = np.zeros(batch, ROW)
    ticks = bind(
        _compiled(plant.advance, job.law.step),
        core,
        table,
        plant.state,
        plant.measures_speed,
        job.law.state,
        ring,
    )
    kept, running = [], True
    while running:
        running = ticks()
        rows = ring[: (core["rows"] - 1) % batch + 1]
        if watch:
            watch(rows)
        if job.keeps_rows:
            kept.append(join_rows([rows]) if running else rows)
    return Outcome(kept[0] if len(kept) == 1 else join_rows(kept), read_trip(core))


@functools.cache
def _compiled(advance: Callable[..., None], step: Callable[..., None]) -> Callable[..., bool]:
    def ticks(core: Record, table: Floats, plant: Record, speeds: bool, law: Record, ring: Rows) -> bool:
        """Fill `ring` once. False if the job has ended."""
        for tick in range(core.rows, core.rows + len(ring)):
            advance(plant, core.period_s)
            measure(core.sample, plant.ports, core.tracker.axes, speeds, 0)
            if observe(core, table, tick):
                step(law, core.signals)
            action = decide(core)
            for axis in range(core.tracker.axes):
                plant.ports.command[axis] = core.command[axis]
            report(core, ring, 0, 0, 0)
            if action != Action.WRITE:
                return False
        return True

    return kernel(ticks, cached=False)
