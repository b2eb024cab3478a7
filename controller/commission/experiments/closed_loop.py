"""Try the designed feedback on the rig itself, and make it gentler until the rig neither rings nor rattles.

This catches what the fit has missed, such as backlash or a resonance above half of the loop's rate.
"""

import math

import numpy as np
from msgspec.structs import replace
from scipy.signal import lfilter, unit_impulse

from stiction.controller.commission.experiments.servo import ORDER
from stiction.controller.commission.experiments.survey import top_speed
from stiction.controller.commission.experiments.trials import CUT_SPEED_SHARE, Trial, Trials
from stiction.controller.commission.trace import smooth
from stiction.controller.model.feedback import design_pid, margins
from stiction.controller.model.linear import MAX_KICK, feedback_fraction
from stiction.controller.model.tuning import Gains
from stiction.controller.runtime.guard.stopping import MOST_GAIN
from stiction.errors import RefusedError
from stiction.records import Floats

CYCLE_S = 1.5  # Out and back. A slow loop gets four periods of its crossover, up to
LONGEST_CYCLE_S = 10.0
HOLD_SHARE = 0.4
MOST_HALVINGS = 7
# The feedback rings if the RMS of its quick part passes all of these: a share of full command, a share of
# the friction, and a multiple of what the sensor's noise accounts for.
LEAST_RINGING = 0.05
FRICTION_SHARE = 0.3
NOISE_MULTIPLE = 3.0


def steady_feedback(trials: Trials, gains: Gains) -> Gains:
    """`gains`, or gentler ones with no compensator, which suits only a rig that is as its model says."""
    _leave_end(trials)
    pid = replace(gains, reflex=())
    for _ in range(MOST_HALVINGS + 1):
        if not _rings(trials, pid):
            return gains if gains.reflex and not _rings(trials, gains) else pid
        # The design limits the answer to one step of the sensor, so a larger step halves it.
        answer = feedback_fraction(pid, trials.period_s)[0][0]
        gains = pid = design_pid(trials.model, trials.period_s, 2 * MAX_KICK / answer)
    raise RefusedError(
        "The axis rang, rattled or lurched under every feedback that was tried, down to a hundredth of the "
        "designed gain. Look for a loose coupling, wide backlash, a slack belt or a tight spot."
    )


def _leave_end(trials: Trials) -> None:
    """Near an end the trial is cut at a low speed, and the jerk of a sound start would pass for a lurch."""
    way, (low, high) = _roomier_way(trials), trials.span
    to_middle = 0.5 * (high - low) - trials.ahead(-way)
    if to_middle > 0.25 * (high - low) and _homeward_speed(trials, way) < 2 * (top := top_speed(trials)):
        trials.roll(way, 0.5 * top, distance=to_middle, stop_s=4 * to_middle / top)


def _roomier_way(trials: Trials) -> int:
    return 1 if trials.ahead(1) > trials.ahead(-1) else -1


def _homeward_speed(trials: Trials, way: int) -> float:
    """The most that is safe on the way back. A move minds its coast only toward the end that it faces."""
    return trials.coastable_speed(-way, 0.5 * trials.room(-way))


def _rings(trials: Trials, gains: Gains) -> bool:
    model, period_s = trials.model, trials.period_s
    crossover_hz = margins(model, gains, period_s).crossover_hz
    cycle_s = max(CYCLE_S, 4 / max(crossover_hz, 4 / LONGEST_CYCLE_S))
    numerator, denominator = feedback_fraction(gains, period_s)
    trial = _out_and_back(trials, MOST_GAIN * numerator, denominator, cycle_s)
    if not trial.state["stop_s"]:
        return True
    width = 2 * math.ceil(cycle_s / period_s / 16) + 1
    feedback = trial.rows["feedback"][: trial.cut + 1, 0]
    answer = lfilter(MOST_GAIN * numerator, denominator, unit_impulse(8 * width, width))
    noise = max(model.noise, trials.runner.resolution / math.sqrt(12))
    allowed = NOISE_MULTIPLE * noise * float(np.linalg.norm(answer - smooth(answer, width)))
    # A move that had to be cut for its speed may have been only beginning to ring.
    if trial.state["cut_s"] > cycle_s:
        level = model.friction + model.dead_zone
        allowed = max(allowed, LEAST_RINGING * trials.ceiling, FRICTION_SHARE * level)
    return bool((feedback - smooth(feedback, width)).std() > allowed + abs(model.cogging))


def _out_and_back(trials: Trials, numerator: Floats, denominator: Floats, cycle_s: float) -> Trial:
    """A reversal and a stop, in which a gear's gap opens."""
    model, way = trials.model, _roomier_way(trials)
    speed = min(0.5 * top_speed(trials), 0.05 * trials.spare * model.gain * cycle_s)
    servo = {
        "stroke": min(speed * cycle_s / math.pi, 0.5 * trials.ahead(way)),
        "cycle_s": cycle_s,
        "most_error": 0.5 * trials.ahead(way) + 3 * trials.noise_band,
        "numerator": np.pad(numerator, (0, ORDER - len(numerator))),
        "denominator": np.pad(denominator, (0, ORDER - len(denominator))),
        "inertia": model.inertia,
        "drag": model.drag,
        "load": model.opposing_load(way, trials.position),
        "outward": model.coulomb(way),
        "homeward": model.coulomb(-way),
        "peak": 0.8 * (model.breakaway(way) - model.coulomb(way)),
    }
    fastest = min(CUT_SPEED_SHARE * trials.limits.speed, _homeward_speed(trials, way))
    return trials.servo(way, servo, stop_s=(1 + HOLD_SHARE) * cycle_s, stop_speed=fastest)
