"""What the tracking benchmark asks of one tuned rig. Errors are in counts."""

import functools
import math
from dataclasses import dataclass, replace

import msgspec
import numpy as np
from numba.extending import is_jitted

from stiction.controller.laws.adaptive.law import Adaptive
from stiction.controller.laws.interface import AHEAD, LawSetup, Learning
from stiction.controller.model.tuning import Tuning
from stiction.controller.runtime.clock import VirtualClock
from stiction.controller.runtime.guard.working_range import find_working_range
from stiction.controller.runtime.job import Job
from stiction.controller.runtime.loop import Loop
from stiction.controller.runtime.reference.path import Path
from stiction.controller.tools.rollout import rollout
from stiction.controller.tools.scores import score
from stiction.firmware_bridge.rig import RigInfo
from stiction.hil.shim import Shim
from stiction.sim.motor_settings import Change, Coupling
from tests.benchmarks.rigs.fleet import FRICTION_RISE, PERIOD_S, FleetRig, draw_path, true_model

RUN_S, RISE_AT_S, SCORED_FROM_S = 40.0, 20.0, 10.0
SETTLING_S, STILL_S = 10.0, 60.0


@dataclass(frozen=True)
class Bench:
    rig: FleetRig
    tuning: Tuning

    @property
    def count(self):
        return 1 / self.rig.counts_per_unit

    def setup(self, **options):
        limits = self.rig.limits
        return LawSetup(
            period_s=PERIOD_S,
            resolution=self.count,
            travel=limits.travel,
            speed_limit=limits.speed,
            command_limit=limits.command,
            model=self.tuning.model,
            gains=self.tuning.gains,
            options=options,
        )

    def changed(self, *changes):
        return replace(self, rig=self.rig.changed(*changes))

    def rising(self):
        return self.changed(Change(at_s=RISE_AT_S, friction=FRICTION_RISE))

    def limited(self, **limits):
        return replace(self, rig=replace(self.rig, limits=msgspec.structs.replace(self.rig.limits, **limits)))

    def path(self):
        """It outlasts the run, so that its end is not scored."""
        return _path(replace(self.rig, plant=None, limits=None))

    def limits(self, gains):
        """The rig's own. Where its paths are drawn to fill its travel, that is made its working range."""
        limits = self.rig.limits
        if not (limits.travel and self.rig.fills_travel):
            return limits
        low, high = limits.travel
        far = 100.0 * (high - low)
        ends = (
            msgspec.structs.replace(limits, position=(low, far)),
            msgspec.structs.replace(limits, position=(-far, high)),
        )
        given = self.tuning.model, gains, RigInfo("simulated"), PERIOD_S, self.count
        lowest, highest = (find_working_range(one, *given)[end] for end, one in enumerate(ends))
        return msgspec.structs.replace(limits, position=(2 * low - lowest, 2 * high - highest))

    def job(self, path, law=None, learning=Learning.ON, duration_s=RUN_S):
        law = law or Adaptive(self.setup())
        return Job(
            law=law,
            limits=self.limits(law.setup.gains),
            path=path,
            model=self.tuning.model,
            gains=law.setup.gains,
            duration_s=duration_s,
            learning=learning,
        )

    def execute(self, job, watch=None):
        """In one compiled loop, or on the real loop and shim if the plant is not compiled."""
        plant, clock, scale = self.rig.make_plant(), VirtualClock(), self.rig.counts_per_unit
        if is_jitted(plant.advance):
            return rollout(plant, job, PERIOD_S, scale, watch)
        with Loop(Shim(plant, PERIOD_S, clock.now_s), clock, PERIOD_S, scale) as loop:
            return loop.run(job, watch)

    def run(self, path, law=None, learning=Learning.ON, duration_s=RUN_S):
        """The outcome, without the rows of slowing down."""
        outcome = self.execute(self.job(path, law, learning, duration_s))
        rows = outcome.rows[: round(duration_s / PERIOD_S) - AHEAD - 1]
        return replace(outcome, rows=rows, trip=outcome.trip if rows["fault"][-1] else None)

    def measure(self, path, law=None, learning=Learning.ON, from_s=SCORED_FROM_S):
        """RMS error and chatter. In speed mode the error is in counts a tick. A fault makes both infinite."""
        outcome = self.run(path, law, learning)
        if outcome.trip:
            return math.inf, math.inf
        scores = score(outcome.rows, PERIOD_S, self.count, from_s)
        return scores.rms_error / self.count * (PERIOD_S if path.speed_mode else 1.0), scores.chatter


@functools.cache
def _path(rig):
    return draw_path(rig, 0, RUN_S + 1.0)


def _table(values, every_s):
    return np.repeat(values, round(every_s / PERIOD_S))[:, None]


def manoeuvres(bench):
    """By name, each rig and path on which learning must not hurt."""
    rig, random = bench.rig, np.random.default_rng([bench.rig.seed, 2])
    gentle = bench.limited(acceleration=rig.path_acceleration)
    steps = Path(table=_table(random.uniform(-0.4, 0.4, 21) * rig.span, 2.0))
    # There and back at 0.1 to 2 counts a tick, within the span.
    pace = min(math.exp(random.uniform(math.log(0.1), math.log(2.0))) * bench.count, rig.span / 1000)
    creep = np.cumsum(_table([1, -1, -1, 1] * 3, 4.0) * pace, axis=0)
    # Enough command to break away and little more, and moves that count on all of it.
    model = true_model(rig.plant)
    load = (
        abs(model.load)
        + abs(model.spring) * rig.span
        + rig.plant.load.gravity / model.gain / rig.plant.inertia
    )
    weak = min(1.45 * max(model.breakaway_forward, model.breakaway_backward) + load + 0.02, 1.0)
    return {
        "position": (bench, bench.path()),
        "speed": (bench, Path(table=np.diff(bench.path().table, axis=0) / PERIOD_S, speed_mode=True)),
        "steps": (gentle, steps),
        "holds": (gentle, Path(table=_table(random.uniform(-0.4, 0.4, 5) * rig.span, 10.0))),
        "creep": (bench, Path(table=creep)),
        "saturating": (bench.limited(command=weak, acceleration=weak * model.gain), steps),
    }


def settle(bench, settling_s=SETTLING_S):
    """After a step: the true error at its worst over the still time, and how often the command changed."""
    target = 0.37 * bench.rig.span
    gentle = bench.limited(acceleration=bench.rig.path_acceleration)
    outcome = gentle.run(Path(table=np.array([[0.0], [target]])), duration_s=settling_s + STILL_S)
    if outcome.trip:
        return math.inf, math.inf
    rows = outcome.rows[round(settling_s / PERIOD_S) :]
    worst = np.abs(rows["raw_position"][:, 0] - target).max() / bench.count
    return float(worst), int(np.count_nonzero(np.diff(rows["command"][:, 0])))


def surprises(bench):
    """By name, the rig with something that `tune` never saw."""
    rig, plant = bench.rig, bench.rig.plant
    model = true_model(plant)
    inertia = plant.inertia + (plant.coupling.inertia if plant.coupling else 0.0)
    found = {
        "inertia doubled": bench.changed(Change(at_s=10.0, inertia=2.0)),
        "inertia cut by 30 %": bench.changed(Change(at_s=10.0, inertia=0.7)),
        # The guard caps the command by the load that it knows of, which would hide how the law does.
        "load step": bench.limited(unchecked=("coasting",)).changed(
            Change(at_s=10.0, load=0.1 * model.gain * inertia)
        ),
    }
    if not plant.coupling:
        # 30 % of the inertia, behind teeth that ring at 100 Hz and a gap of 1 % of the path's span.
        reduced, rate = 0.21 * inertia, math.tau * 100.0
        gear = Coupling(
            inertia=0.3 * inertia,
            stiffness=reduced * rate**2,
            damping=0.5 * reduced * rate,
            backlash=0.01 * rig.span,
        )
        loose = msgspec.structs.replace(plant, inertia=0.7 * inertia, coupling=gear)
        found["backlash"] = replace(bench, rig=replace(rig, plant=loose))
    return found
