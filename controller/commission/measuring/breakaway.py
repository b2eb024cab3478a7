"""The push that breaks the axis away, against its position and its time at rest."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.signal.windows import hann
from scipy.special import stdtrit

from stiction.controller.commission.measuring.lab import Lab, Measured, interval, mean, widened
from stiction.controller.commission.measuring.losses import losses
from stiction.controller.commission.measuring.release import dead_zone, release, sliding_distance
from stiction.controller.model.linear import plant_fraction
from stiction.controller.model.tuning import MotorModel
from stiction.records import Floats

PLACES, REPEATS = 4, 3
RESTS_S = (0.0, 3.0, 10.0)
# No push starts after this time, and no new point after this share of it.
ALLOWED_S, FIRST_ROUND = 190.0, 0.7
# A push starts at this share of the expected breakaway, and grows by this factor in RAMP_S.
# The range narrows once a point's breakaway is roughly known.
SEARCHING, CLOSING_IN = (0.65, 2.2), (0.85, 1.4)
RAMP_S, SHORTEST_RAMP_S = 3.0, 0.15
ONSETS = 400  # At most so many moments of a push are tried as the start of sliding.
PEAK_NOISE = 0.01  # Friction is smoothed until the encoder's noise is this share of the push.


class Point(NamedTuple):
    place: float
    way: float
    rest_s: float


class Trial(NamedTuple):
    """Pushes are sizes of command, beyond the load."""

    time_s: float  # In the recording.
    position: float
    rest_s: float
    push: float
    shared_error: float  # How far `push` may be off in a way that a repeat would share.
    rate: float  # At which the push grew, in each second.
    last_push: float  # When the axis had gone far enough to count as sliding.
    torque: float  # That the whole command should have given just before the axis broke away,
    current_a: float  # and the current then.


def _onset(lab: Lab, position: Floats, command: Floats) -> int:
    """The tick whose command broke the axis away. The encoder shows that only later.

    For each tick in turn, the tuned mass is let go there and the position is fitted to its motion.
    """
    free = MotorModel(gain=lab.model.gain, viscous=lab.model.viscous, lag_s=lab.model.lag_s)
    (above,), (below,) = plant_fraction(free, lab.period_s)
    ticks = np.arange(len(position))
    tried = ticks[:: math.ceil(len(ticks) / ONSETS)]
    since = ticks >= tried[:, None]
    fall = lfilter(above, below, 1.0 * since)
    rise = lfilter(above, below, since * (command - command[tried, None]))
    creep = np.linalg.qr(np.column_stack([np.ones(len(ticks)), command]))[0]
    fall, rest = (one - one @ creep @ creep.T for one in (fall, position - rise))
    drop = np.maximum(np.sum(fall * rest, axis=1), 0.0) / (np.sum(fall * fall, axis=1) + 1e-300)
    return int(tried[np.square(rest - drop[:, None] * fall).sum(axis=1).argmin()])


def _peak_friction(lab: Lab, position: Floats, command: Floats) -> tuple[float, float]:
    """The most of the command that inertia and drag do not explain, and the noise in that."""
    model, period_s, ticks = lab.model, lab.period_s, np.arange(len(position))
    scatter = max(model.noise, lab.setup.resolution / math.sqrt(12))
    for size in np.unique(np.geomspace(5, max(len(ticks) // 2, 5), 12).astype(int)):
        weights = hann(size)
        weights /= weights.sum()
        # By parts, so that the position is never differenced.
        motion = model.inertia * np.convolve(weights, [1, -2, 1], "same") / period_s**2
        motion -= model.drag * np.convolve(weights, [0.5, 0, -0.5], "same") / period_s
        if (noise := scatter * float(np.linalg.norm(motion))) < PEAK_NOISE * command.max():
            break
    return float(np.max(np.correlate(lab.acting(command), weights) - np.correlate(position, motion))), noise


@dataclass
class _Ramps:
    """Pushes that adapt to the rig.

    The guard withholds a push that moves nothing for long, in case the encoder is dead, so the ramp is made
    short enough. An axis that creeps must go further before it counts as sliding.
    """

    lab: Lab
    reach: float
    end_s: float
    ramp_s: float = RAMP_S
    latest: dict[float, Trial] = field(default_factory=dict)  # Of each way.

    def _range(self, way: float, before: Trial | None) -> tuple[float, float]:
        """Where a push starts, beyond the dead zone, and the factor by which it grows."""
        lost, known = dead_zone(self.lab), before or self.latest.get(way)
        share, growth = CLOSING_IN if before else SEARCHING
        first = share * max((known.push if known else self.lab.model.breakaway(way)) - lost, 1e-3)
        return first, float(
            np.clip(1.15 * (known.last_push - lost) / first, growth, 4.0)
        ) if known else growth

    def break_away(self, point: Point, before: Trial | None) -> Trial | None:
        """`before` is the last trial at this point."""
        (place, way, rest_s), (first, growth) = point, self._range(point.way, before)
        lab, lost, wait_s = self.lab, dead_zone(self.lab), rest_s + 0.2
        farthest = 5.0 * sliding_distance(lab)
        for _ in range(6):
            if lab.time_s + wait_s > self.end_s:
                break
            first = min(first, 0.6 * (lab.limits.command - abs(lab.load(place)) - lost))
            ramp_s, waited = self.ramp_s, lab.ticks(wait_s)
            ramp = {
                "push": way * first,
                "waiting": way * min(0.5 * first, 0.3 * lab.model.friction),
                "ramp_s": wait_s,
                "rise_s": ramp_s / 30,
                "growth_s": ramp_s / math.log(growth),
            }
            run, state = release(lab, place, way, wait_s + ramp_s, self.reach, None, **ramp)
            position, push, start = way * run.position, way * run.command, waited - lab.ticks(0.05)
            if not state["slid"]:
                if state["withheld"] and len(push) > waited:
                    allowed_s = len(push) * lab.period_s - wait_s
                    self.ramp_s = max(min(allowed_s, 0.8 * ramp_s), 0.3 * ramp_s, SHORTEST_RAMP_S)
                if (
                    not state["withheld"]
                    and len(push) > start
                    and np.ptp(position[start:]) > 0.5 * state["reach"]
                ):
                    growth *= 1.5  # It was under way, so a higher start would miss the onset.
                else:
                    first = max(first, 0.8 * (push.max(initial=0.0) - lost))
                continue
            onset = start + _onset(lab, position[start:], push[start:]) if len(push) > waited + 4 else 0
            if onset < waited + 0.1 * ramp_s / lab.period_s:
                first, growth = 0.75 * first, growth / 0.75
            elif position[onset] - position[start] > 0.5 * state["reach"] and self.reach < farthest:
                self.reach *= 3.0
            else:
                # The onset is right for a sharp start, and early for a gradual one. The peak is right for
                # a gradual one, and rounds a sharp one off. Neither tells one tick from the next,
                # and the driver rounds the command.
                peak, noise = _peak_friction(lab, position[start:], push[start:])
                rate = (push[onset] - lost) / ramp["growth_s"]
                unseen = rate * lab.period_s + lab.runner.info.command_step / 2
                before_onset = slice(onset - lab.ticks(0.1 * ramp_s), onset)
                self.latest[way] = Trial(
                    time_s=run.time_s[onset],
                    position=run.position[onset],
                    rest_s=onset * lab.period_s + 0.15,
                    push=(push[onset] + peak) / 2,
                    shared_error=abs(push[onset] - peak) / 2 + 2.0 * noise + unseen,
                    rate=rate,
                    last_push=push.max(),
                    torque=lab.torque(run.command[before_onset] + lab.load(place)).mean(),
                    current_a=abs(run.current_a[1:][before_onset].mean()),
                )
                return self.latest[way]
        return None


def breakaway_s(lab: Lab) -> float:
    trial_s = 3.5 + 2.0 * lab.catch_s + 2.0 * lab.ramp_s(lab.pace) + lab.span / lab.pace / PLACES
    trial_s += 1.5 + lab.return_s if lab.return_s else 0.0
    return min(REPEATS * ((2 * PLACES + len(RESTS_S)) * trial_s + sum(RESTS_S)), ALLOWED_S)


def breakaway(lab: Lab) -> Measured:
    across = [Point(place, way, 0.0) for place in lab.places(PLACES) for way in (1.0, -1.0)]
    rested = [Point(lab.centre, 1.0, rest_s) for rest_s in RESTS_S]
    trials: dict[Point, list[Trial]] = {one: [] for one in across[:PLACES] + rested + across[PLACES:]}
    began_s, tried = lab.time_s, 0
    ramps = _Ramps(lab, sliding_distance(lab), began_s + FIRST_ROUND * ALLOWED_S)
    for repeat in range(REPEATS):
        for point, made in trials.items():
            # A point that failed is not tried again, nor are the rest if the first three all did.
            if len(made) == repeat and (tried < 3 or ramps.latest) and lab.time_s < ramps.end_s:
                tried += not repeat
                made += filter(None, [ramps.break_away(point, made[-1] if made else None)])
        ramps.end_s = began_s + ALLOWED_S
    found = _describe(lab, {point: made for point, made in trials.items() if made}, rested)
    if ramps.ramp_s < RAMP_S:
        found.notes.append(
            f"The guard allows no slow push on this axis, so each ramp lasted {ramps.ramp_s:.2g} s."
        )
    if missing := len(trials) - len(found.tables["breakaway"] + found.tables["breakaway_rest"]):
        found.notes.append(
            f"{missing} of {len(trials)} points of breakaway are left out. The time ran out, or there the "
            "axis did not stay at rest, its start was too gradual to place, or the guard withheld the push."
        )
    return found


def _describe(lab: Lab, trials: dict[Point, list[Trial]], rested: list[Point]) -> Measured:
    """Two or three repeats say little of their own scatter, so that is pooled over all the points."""
    found = Measured({"breakaway": [], "breakaway_rest": [], "breakaway_trials": []})
    pushes = [np.array([one.push for one in made]) for made in trials.values()]
    if not (freedom := sum(len(some) - 1 for some in pushes)):
        return found
    scatter = math.sqrt(sum(np.sum((some / some.mean() - 1) ** 2) for some in pushes) / freedom)
    full, usual = lab.physical.full, {point: Trial(*np.mean(made, axis=0)) for point, made in trials.items()}

    torques, currents_a = np.array([(one.torque, one.current_a) for one in usual.values()]).T
    loss = losses(lab, torques, currents_a)
    lost, loss_error = dict(zip(usual, loss.lost, strict=True)), float(np.median(loss.error))
    found.notes += loss.notes

    def row(point: Point, trial: Trial, half: float) -> dict[str, Any]:
        level = lab.torque(point.way * trial.push) - lost[point]
        return {
            "position": trial.position,
            "rest_s": trial.rest_s,
            **interval("friction", widened(np.full(3, level), math.hypot(full * half, loss_error))),
            "load": full * lab.load(trial.position),
            "push_rate": full * trial.rate,
        }

    for point in sorted(trials, key=lambda one: (one in rested, -one.way, one.place, one.rest_s)):
        trial, made = usual[point], trials[point]
        half = math.hypot(
            stdtrit(freedom, 0.975) * scatter * trial.push / math.sqrt(len(made)), trial.shared_error
        )
        table = found.tables["breakaway_rest" if point in rested else "breakaway"]
        table.append(row(point, trial, half) | {"trials": len(made)})
        found.tables["breakaway_trials"] += [
            {"time_s": one.time_s, **row(point, one, one.shared_error)} for one in made
        ]
    for name, way in (("breakaway_forward", 1.0), ("breakaway_backward", -1.0)):
        along = [point for point in usual if point.way == way and point not in rested]
        if len(along) > 2:
            level = mean([lab.torque(usual[one].push) - way * lost[one] for one in along])
            shared_error = math.hypot(full * np.mean([usual[one].shared_error for one in along]), loss_error)
            found.state({name: lab.physical.unit}, widened(level, shared_error)[None])
    return found
