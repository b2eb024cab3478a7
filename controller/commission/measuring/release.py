"""Bringing the axis to rest, and opening the loop there."""

import math

import numpy as np

from stiction.controller.commission.measuring.lab import Lab, Samples
from stiction.controller.laws.classic.feedforward import PID_FF, PidFeedForward, pid_ff_step
from stiction.controller.laws.classic.pid import send
from stiction.controller.laws.interface import NOW, Law
from stiction.controller.runtime.guard.checks import DOUBTED_ERROR
from stiction.errors import RefusedError
from stiction.kernel import clip, kernel
from stiction.records import Floats, Record, allocate, fill, layout

LONGEST_COAST_S = 0.3  # An axis that would run on for longer after a push is stopped under control.

RELEASE = layout(
    tracker=PID_FF,
    release_s=float,  # From then on the loop is open, under a push of `waiting`,
    ramp_s=float,  # and from then the push rises to `push`, and grows on.
    end_s=float,
    bias=float,
    waiting=float,
    push=float,
    rise_s=float,
    growth_s=float,
    reach=float,
    ends=bool,  # Sliding ends the job. Otherwise the loop closes again.
    origin=float,
    pace=float,  # A loop that closes far from its reference goes back no faster than this,
    offset=float,  # and has so far still to go.
    settle_s=float,  # After sliding, the job ends once the axis has been back for so long,
    back_s=float,  # which is counted here.
    slid=bool,
    withheld=bool,  # The guard has cut the push.
)


@kernel
def release_step(state: Record, signals: Record) -> None:
    position, time_s = signals.position[0], signals.time_s
    if time_s < state.release_s:
        state.origin = position
    elif time_s < state.end_s and not (state.slid or state.withheld):
        state.withheld = signals.fresh and abs(signals.applied[0]) < 0.9 * abs(signals.command[0])
        # A load that drops when the push is cut has not broken away.
        state.slid = abs(position - state.origin) > state.reach and not state.withheld
    signals.done = state.slid and state.ends
    if state.slid or state.withheld or not state.release_s <= time_s < state.end_s:
        led = abs(signals.reference[0, NOW] - signals.reference[0, NOW - 1])
        step = max(state.pace * state.tracker.feedback.period_s - led, 0.0)
        state.offset -= clip(state.offset, -step, step)
        signals.position[0] = position - state.offset
        pid_ff_step(state.tracker, signals)
        signals.position[0] = position
        state.back_s = 0.0 if led or state.offset else state.back_s + state.tracker.feedback.period_s
        signals.done |= state.slid and state.back_s > state.settle_s
    else:
        state.back_s = 0.0
        state.offset, state.tracker.feedback.error = position - signals.reference[0, NOW], 0.0
        since_s = max(time_s - state.ramp_s, 0.0)
        lacking = (state.push - state.waiting) * math.exp(-since_s / state.rise_s)
        send(signals, 0, 0.0, state.bias + state.push * math.exp(since_s / state.growth_s) - lacking)


class Release(Law):
    """`pid-ff` brings the axis to rest, and then lets it go under a push that grows."""

    step = staticmethod(release_step)


def dead_zone(lab: Lab) -> float:
    """`tune` may take friction for a dead zone, so some of the level is always left to push against."""
    return min(lab.model.dead_zone, 0.7 * min(lab.model.coulomb_forward, lab.model.coulomb_backward))


def sliding_distance(lab: Lab) -> float:
    """An axis that has gone so far is taken to be sliding."""
    return max(3.0 * lab.noise_band, 10.0 * lab.model.presliding)


def release(
    lab: Lab,
    place: float,
    way: float,
    open_s: float,
    reach: float,
    signal: Floats | None = None,
    **ramp: float,
) -> tuple[Samples, Record]:
    """Arrive going `way`, so that backlash is taken up, and open the loop.

    `ramp` has fields of `RELEASE`. Returns the ticks in which the loop was open, with the load taken off
    their commands, and the law's state.
    """
    hangs = lab.limits.rest_position is not None
    reach = min(reach, 0.5 * lab.limits.following_error, 0.1 * lab.room)
    run_up = way * min(max(0.06 * lab.pace, 2.0 * reach), 0.15 * lab.room)
    speed = min(max(abs(run_up) / 0.5, 0.3 * lab.pace), lab.pace)
    path = lab.path(place - run_up, [lab.leg(run_up, speed)])
    # The guard lets a push stand longest on an axis that is at its set-point, so that is put where the axis
    # stopped. One that a load would move cannot be let go of meanwhile.
    if not hangs:
        lab.run(path)
        path = np.array([lab.runner.position()])
    # The guard doubts the count if a job ends far from its reference, and takes each to begin at rest.
    coasts = reach > lab.model.gain * lab.model.friction * LONGEST_COAST_S**2
    ends = not (hangs or coasts) and reach < 0.5 * DOUBTED_ERROR * lab.limits.following_error
    arrived, law = len(path) + lab.ticks(lab.settle_s * hangs), Release(lab.setup)
    law.state = state = allocate(RELEASE)
    fill(state, tracker=PidFeedForward(lab.setup).state, reach=reach, ends=ends, rise_s=1.0, growth_s=1e9)
    fill(state, pace=0.3 * lab.pace, bias=lab.load(place) + way * bool(ramp) * dead_zone(lab), **ramp)
    fill(state, settle_s=math.inf if hangs else lab.settle_s + lab.catch_s)

    def timed(start_s: float) -> Law:
        release_s = start_s + (arrived - 0.5) * lab.period_s
        fill(state, release_s=release_s, ramp_s=release_s + state["ramp_s"], end_s=release_s + open_s)
        return law

    # An axis that has not moved goes back in the same job, where the guard still allows for a dead encoder.
    settled = lab.ticks(lab.settle_s + reach / state["pace"])
    back = lab.path(path[-1], [lab.leg(-run_up, speed), (0.0, settled)])
    path = np.append(np.pad(path, (0, arrived + lab.ticks(open_s) - len(path)), mode="edge"), back)
    run = lab.run(path, None if signal is None else np.pad(signal, (arrived, 0)), timed)
    if not law.state["slid"] and np.ptp(run.position[-len(back) :]) <= lab.noise_band:
        raise RefusedError(
            "The axis no longer moves. Look for a jam, a lost motor supply or an unplugged encoder. Then "
            "measure where the axis stands, and give that to `stiction home --position`."
        )
    free = slice(arrived, arrived + np.append(run.feedback[arrived:], 1).nonzero()[0][0])
    run = Samples(*(column[free] for column in run))
    return run._replace(command=run.command - lab.load(place)), law.state
