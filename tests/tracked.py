"""Rigs for the tests of the tracking laws. A rough model stands in for `tune`, which has tests of its own."""

import functools
import math

import msgspec
import numpy as np

from stiction.controller.laws.adaptive.law import Adaptive
from stiction.controller.laws.interface import GAIN_NAMES, SIGNALS, LawSetup
from stiction.controller.model.feedback import design_feedback
from stiction.controller.model.tuning import Tuning
from stiction.controller.runtime.clock import VirtualClock
from stiction.controller.runtime.job import Job
from stiction.controller.runtime.loop import Loop
from stiction.controller.runtime.reference.path import Path, Sine
from stiction.controller.supervisor.rigfile import load_rig
from stiction.controller.supervisor.stored.tuning import load_tuning
from stiction.hil.shim import Shim
from stiction.records import allocate, fill
from stiction.sim.plants import make_plant
from tests.benchmarks.law.scenarios import Bench
from tests.benchmarks.rigs.fleet import PERIOD_S, FleetRig, draw_rig, true_model
from tests.rigs import GAINS

SETUP = LawSetup(period_s=PERIOD_S, resolution=1e-3, speed_limit=25.0, gains=GAINS)
WAVES = Path(sines=(Sine(0.6, 0.23), Sine(0.3, 0.61, math.pi), Sine(0.04, 1.07)))


def misjudged(model, friction=1.0, **changed):
    levels = [f"{level}_{way}" for level in ("coulomb", "breakaway") for way in ("forward", "backward")]
    return msgspec.structs.replace(
        model, **{name: friction * getattr(model, name) for name in levels}, **changed
    )


@functools.cache
def drawn(seed):
    """A rig of the fleet, with a model that is some percent off."""
    rig = draw_rig(seed)
    exact, noise = true_model(rig.plant), rig.plant.encoder.noise_counts / rig.counts_per_unit
    model = misjudged(exact, 0.93, gain=1.04 * exact.gain, presliding=1.2 * exact.presliding, noise=noise)
    gains = design_feedback(model, PERIOD_S, 1 / rig.counts_per_unit)
    return Bench(rig, Tuning(model=model, gains=gains))


def gearmotor(friction=1.0):
    """The built-in rig with its own tuning, whose friction may be scaled."""
    file = load_rig("gearmotor")
    rig = FleetRig(0, file.sim, "rad", file.rig.counts_per_unit, file.limits, 2.0, 5.0, 30.0)
    tuning = load_tuning(file)
    return Bench(rig, Tuning(model=misjudged(tuning.model, friction), gains=tuning.gains))


def typical(bench, change=None, runs=15, **options):
    """The median error and chatter of `adaptive`. Stick-slip is chaotic, so one run says little."""
    found = []
    for nudge in range(runs):
        law = Adaptive(bench.setup(**options))
        law.state["constants"]["slow_pace"] *= 1.0 + 0.01 * (nudge * 15 / runs)
        if change:
            change(law.state)
        found.append(bench.measure(bench.path(), law))
    return np.median(found, axis=0)


def through_loop(bench, law, path, duration_s, faults=(), **more):
    """As `Bench.run`, but on the real loop and shim, which can inject faults."""
    rig, clock = bench.rig, VirtualClock()
    shim = Shim(make_plant(rig.plant, rig.counts_per_unit, rig.seed), PERIOD_S, clock.now_s, faults)
    given = {"model": bench.tuning.model, "gains": bench.tuning.gains, **more}
    with Loop(shim, clock, PERIOD_S, rig.counts_per_unit) as loop:
        return loop.run(
            Job(law=law, limits=bench.limits(given["gains"]), path=path, duration_s=duration_s, **given)
        )


def first_signals(gains=GAINS):
    signals = allocate(SIGNALS)
    fill(signals, starting=True, fresh=True, elapsed_ticks=1, command_limit=1.0)
    fill(signals["gains"], **{name: getattr(gains, name) for name in GAIN_NAMES})
    return signals


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))
