"""A program that streams to a served loop, all on the virtual clock."""

import math
from dataclasses import dataclass, replace
from unittest import mock

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import minimize_scalar

from stiction.controller.runtime import requests
from stiction.controller.runtime.clock import VirtualClock
from stiction.controller.runtime.guard.faults import Fault
from stiction.controller.runtime.loop import Loop
from stiction.controller.runtime.plan import working_range
from stiction.controller.runtime.reference.path import Path
from stiction.controller.runtime.rows import Change, join_rows
from stiction.controller.supervisor.rigfile import load_rig
from stiction.controller.supervisor.stored.tuning import load_tuning
from stiction.controller.tools.scores import score
from stiction.hil.shim import Shim
from tests.benchmarks.law.scenarios import Bench
from tests.benchmarks.rigs.fleet import PERIOD_S, FleetRig

ARMED_S = 0.005


def built_in(name, span):
    """A built-in rig with its own tuning. Signals for it cover `span`."""
    file = load_rig(name)
    rig = FleetRig(
        0, file.sim, file.rig.unit, file.rig.counts_per_unit, file.limits, span, math.inf, math.inf
    )
    return Bench(rig, load_tuning(file))


def sine(time_s):
    return np.sin(np.pi * time_s)


def fleet_signal(bench):
    """The rig's own path, which is sines or moves between random points, as a function of time."""
    table = bench.path().table[:, 0]
    return CubicSpline(np.arange(len(table)) * PERIOD_S, table)


def wild_points(seed, lowest, highest, top_speed, duration_s):
    """Spells of noise, of leaps to an end, of speeds alone and of ramps into an end, with pauses between."""
    random, spells, at_s, place = np.random.default_rng(seed), [], 0.02, 0.0
    while at_s < duration_s:
        since_s = np.arange(0.0, random.uniform(0.2, 1.5), 1 / random.choice([5, 20, 50, 200]))
        speed, noise = random.uniform(-top_speed, top_speed), random.uniform(lowest, highest, len(since_s))
        ramp = np.clip(place + speed * since_s, lowest, highest)
        kinds = [
            (noise, math.nan),
            (noise, random.uniform(-top_speed, top_speed, len(since_s))),
            (random.choice([lowest, highest]), math.nan),
            (math.nan, speed),
            (ramp, speed),
            (ramp, math.nan),
        ]
        spells.append(
            np.column_stack(np.broadcast_arrays(at_s + since_s, *kinds[random.integers(len(kinds))]))
        )
        at_s, place = at_s + since_s[-1] + random.choice([0.02, 0.02, 0.4]), ramp[-1]
    return np.vstack(spells)


def points(signal, duration_s, rate_hz=50.0, speed=True, jitter_s=0.0, stamp_s=2e-5, dropped=0.0, seed=0):
    """When each point is sent, its position and its speed.

    It is sent `jitter_s` RMS off its schedule. Its values are for a time `stamp_s` RMS off that of sending.
    """
    random = np.random.default_rng(seed)
    times_s = np.arange(0.02, duration_s, 1 / rate_hz) + random.uniform(0.0, PERIOD_S)
    times_s = np.sort(times_s + random.normal(0.0, jitter_s, len(times_s)))
    times_s = times_s[(random.random(len(times_s)) >= dropped) & (times_s > ARMED_S)]
    meant_s = times_s + random.normal(0.0, stamp_s, len(times_s))
    speeds = (signal(meant_s + 1e-6) - signal(meant_s - 1e-6)) / 2e-6 if speed else meant_s * math.nan
    return np.column_stack([times_s, signal(meant_s), speeds])


def serve(bench, sent, duration_s, law=None, transit_s=2e-4, others=(), **changed):
    """The rows of a rig that is armed and then gets `sent`, and its working range.

    A point takes up to `transit_s` to arrive. `others` are further changes: a time, a kind and values.
    """
    clock, kept, scale = VirtualClock(), [], bench.rig.counts_per_unit
    job = replace(bench.job(Path(), law), **{"serving": True, "duration_s": None, **changed})
    stream = [(at_s, Change.STREAM, [place, *[math.nan] * 2, speed]) for at_s, place, speed in sent]
    queue = sorted([(ARMED_S, Change.ARM, ()), *stream, *others], key=lambda one: one[0], reverse=True)
    random = np.random.default_rng(0)
    with (
        mock.patch.object(requests, "now_s", clock.now_s),
        Loop(Shim(bench.rig.make_plant(), PERIOD_S, clock.now_s), clock, PERIOD_S, scale) as loop,
    ):
        loop.prepare(job)
        zero_s, wait = clock.now_s() + PERIOD_S, clock.wait

        def wait_and_post():
            tick = wait()
            while queue and queue[-1][0] + transit_s * random.random() < tick * PERIOD_S:
                at_s, change, values = queue.pop()
                loop.channel.requests.post([(change, values)], zero_s + at_s)
            if tick * PERIOD_S > duration_s:
                loop.interrupt(Fault.INTERRUPTED)
            return tick

        clock.wait = wait_and_post
        loop.execute(lambda: kept.append(loop.channel.collect(final=True)))
        kept.append(loop.channel.collect(final=True))
        return join_rows(kept)[:-1], working_range(loop.core)


@dataclass(frozen=True)
class Following:
    late_s: float  # The delay that fits the position best,
    rms: float  # and the error besides.
    peak: float
    chatter: float


def following(rows, signal, from_s, column="position"):
    assert not rows["fault"].any()
    rows = rows[rows["time_s"] >= from_s]

    def error(late_s):
        return rows[column][:, 0] - signal(rows["time_s"] - late_s)

    late_s = minimize_scalar(lambda late_s: error(late_s).std(), bounds=(-0.1, 0.4), method="bounded").x
    left = error(late_s)
    return Following(late_s, np.sqrt(np.mean(left**2)), abs(left).max(), score(rows, PERIOD_S, 0.0).chatter)


def planned(bench, signal, duration_s, from_s, law=None):
    """The same figures when the whole path is given in advance."""
    table = signal(np.arange(round(duration_s / PERIOD_S) + 20) * PERIOD_S)[:, None]
    return following(bench.run(Path(table=table), law, duration_s=duration_s).rows, signal, from_s)
