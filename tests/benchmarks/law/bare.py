"""A fixed law on a plant, with no guard, shaper or rows. Searches make thousands of such runs."""

import functools

import numpy as np
from numba.extending import is_jitted

from stiction.controller.laws.interface import AHEAD, GAIN_NAMES, PAST, SIGNALS, WINDOW
from stiction.kernel import bind, clip, kernel
from stiction.records import allocate, fill
from tests.benchmarks.rigs.fleet import PERIOD_S

POSITION, TRUTH, FEEDBACK = range(3)


@functools.cache
def _loop(advance, step):
    def ticks(plant, law, signals, reference, polarity, resolution, seen):
        ports = plant["ports"]
        advance(plant, PERIOD_S)
        origin = ports["count"][0]
        for tick in range(len(seen)):
            advance(plant, PERIOD_S)
            for slot in range(WINDOW):
                signals["reference"][0, slot] = reference[tick + slot]
            signals["position"][0] = seen[tick, POSITION] = (ports["count"][0] - origin) * resolution
            signals["time_s"] = tick * PERIOD_S
            step(law, signals)
            limit = signals["command_limit"]
            signals["applied"][0] = clip(signals["command"][0], -limit, limit)
            signals["starting"], ports["command"][0] = False, polarity * signals["applied"][0]
            seen[tick, TRUTH] = ports["position"][0] - origin * resolution
            seen[tick, FEEDBACK] = signals["feedback"][0]

    return kernel(ticks, cached=False) if is_jitted(advance) else ticks


def run_bare(bench, law, reference, coarser=1.0):
    """For each tick of `reference`: the measured position, the true one, and the feedback's command.

    Our own plants then take `coarser` times their usual steps.
    """
    plant, signals, seen = bench.rig.make_plant(), allocate(SIGNALS), np.zeros((len(reference), 3))
    fill(signals, starting=True, fresh=True, elapsed_ticks=1, command_limit=bench.rig.limits.command)
    fill(signals["gains"], **{name: getattr(law.setup.gains, name) for name in GAIN_NAMES})
    given = np.pad(reference, (PAST, AHEAD), "edge"), bench.tuning.model.polarity, bench.count, seen
    if is_jitted(plant.advance):
        plant.state["step_s"] *= coarser
        bind(_loop(plant.advance, law.step), plant.state, law.state, signals, *given)()
    else:
        step = bind(law.step, law.state, signals)
        _loop.__wrapped__(plant.advance, lambda *_: step())(plant.state, law.state, signals, *given)
    seen[:, TRUTH] += bench.rig.sensor_error_at_zero
    return seen
