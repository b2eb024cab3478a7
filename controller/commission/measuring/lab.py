"""What every experiment shares: where and how fast it may move, running a path, and intervals."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.optimize import minimize_scalar
from scipy.special import stdtrit

from stiction.controller.commission.experiments.trials import Progress
from stiction.controller.laws.adaptive.law import Adaptive
from stiction.controller.laws.classic.feedforward import PidFeedForward
from stiction.controller.laws.interface import Law, LawSetup
from stiction.controller.model.linear import feedback_fraction, loop_margins
from stiction.controller.model.physical import Physical
from stiction.controller.runtime.guard.limits import Limits
from stiction.controller.runtime.guard.working_range import find_working_range, noise_band
from stiction.controller.runtime.job import Job, Runner
from stiction.controller.runtime.reference.path import Path
from stiction.controller.runtime.rows import State
from stiction.errors import RefusedError
from stiction.records import Floats, Rows

Table = list[dict[str, Any]]


@dataclass
class Measured:
    """Each of `parameters` is a row of `value`, `low`, `high` and `unit`."""

    tables: dict[str, Table] = field(default_factory=dict)
    parameters: dict[str, dict[str, Any]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, other: "Measured") -> None:
        self.tables |= other.tables
        self.parameters |= other.parameters
        self.notes += [note for note in other.notes if note not in self.notes]

    def state(self, units: dict[str, str], estimates: Floats) -> None:
        """Add the parameters that `units` names, each with its row of `jackknife`, if it is finite."""
        for (name, unit), estimate in zip(units.items(), estimates, strict=True):
            if np.isfinite(estimate).all():
                self.parameters[name] = interval("value", estimate) | {"unit": unit}


def jackknife(statistic: Callable[[Any], Any], repeats: Any) -> Floats:
    """The statistic of all `repeats`, and the ends of its 95 % interval, along a new last axis."""
    count, value = len(repeats), np.asarray(statistic(repeats))
    others = np.array([statistic(np.delete(repeats, one, axis=0)) for one in range(count)])
    half = stdtrit(count - 1, 0.975) * math.sqrt(count - 1) * others.std(axis=0)
    return np.stack([value, value - half, value + half], axis=-1)


def mean(repeats: Any) -> Floats:
    """With its interval, as `jackknife` gives it."""
    return jackknife(lambda some: some.mean(axis=0), np.asarray(repeats))


def widened(estimate: Floats, shared: Any) -> Floats:
    """`estimate` with room for an error of up to `shared`, which its repeats have in common."""
    value, half = estimate[..., 0], np.hypot(estimate[..., 2] - estimate[..., 0], shared)
    return np.stack([value, value - half, value + half], axis=-1)


def best_of(grid: Floats, misfit: Callable[[float], float]) -> float:
    """The value of least misfit. It is refined between the grid's, whose steps a jackknife would not see."""
    near = int(np.argmin([misfit(one) for one in grid]))
    ends = grid[max(near - 1, 0)], grid[min(near + 1, len(grid) - 1)]
    return float(minimize_scalar(misfit, bounds=ends, options={"xatol": 1e-5 * grid[near]}).x)


def interval(name: str, estimate: Floats, prefix: str = "") -> dict[str, Any]:
    return dict(zip((name, f"{prefix}low", f"{prefix}high"), estimate.tolist(), strict=True))


class Samples(NamedTuple):
    """A value a tick, with skipped ticks and lost replies filled in. Commands have the position's sign."""

    time_s: Floats  # In the recording.
    reference: Floats
    position: Floats
    command: Floats
    feedback: Floats
    feedforward: Floats
    current_a: Floats


class Lab:
    """A tuned rig. Each move is a path under the whole guard, which `pid-ff` follows by default."""

    def __init__(
        self,
        runner: Runner,
        limits: Limits,
        law: Law,
        physical: Physical,
        unit: str,
        turn: float,
    ) -> None:
        """`law` is the one whose steps are measured. `turn` is the length of a turn, or 0."""
        setup: LawSetup = replace(law.setup, options={})
        if not (setup.model and setup.gains) or setup.axes != 1:
            raise RefusedError("`measure` needs a tuned rig with one axis. Run `stiction tune`.")
        self.runner, self.limits, self.law, self.setup = runner, limits, law, setup
        self.physical, self.unit = physical, unit
        self.progress: Progress | None = None
        self.model, self.gains, self.period_s = setup.model, setup.gains, setup.period_s
        self.adaptive = Adaptive(setup)  # It holds a slow speed more steadily than a fixed law.
        self.step, self.time_s = "", 0.0  # For `progress`.
        model = self.model
        self.noise_band = noise_band(setup.resolution, model.noise)
        self.controller = feedback_fraction(replace(self.gains, reflex=()), self.period_s)
        self.crossover_hz = max(loop_margins(model, self.controller, self.period_s).crossover_hz, 0.1)

        self.centre, self.room = runner.position(), math.inf
        if limits.travel:
            low, high = find_working_range(
                limits, model, self.gains, runner.info, self.period_s, setup.resolution
            )
            if not low < high:
                raise RefusedError(
                    "The travel leaves no working range. `stiction tune` says how much it needs."
                )
            self.centre, self.room = (low + high) / 2, 0.8 * (high - low)
        # Half of the spare command goes into speed, and up to a third into acceleration.
        self.spare = max(limits.command - max(map(model.starting_command, (-1, 1))), 0.1 * limits.command)
        fastest = min(0.6 * limits.speed, 0.5 * self.spare / (model.drag or 1e-300))
        # A heavy axis accelerates for much of the time, so it gets less, or the winding would overheat.
        strength = model.gain * self.spare
        self.acceleration = min(
            strength * float(np.clip(0.06 * strength / fastest, 0.12, 0.3)),
            0.7 * (limits.acceleration or math.inf),
        )
        self.top_speed = min(
            fastest,
            2.0 * self.acceleration,
            math.sqrt(0.08 * self.room * self.acceleration),
            0.8 * self.room,
        )
        while model.coasting_distance(self.top_speed, self.centre) > 0.25 * self.room and not limits.brake:
            self.top_speed *= 0.9
            if self.top_speed < 0.05 * limits.speed:  # A load decides the coast, and the shaper sees to that.
                break
        # The guard cuts hard pushes on an axis that would coast far, and feedback then rings.
        if limits.travel and self.top_speed > 2.0 * model.gain * model.friction:
            self.acceleration = min(self.acceleration, self.top_speed)
            # The longer ramps must still fit beside the span.
            self.top_speed = min(self.top_speed, math.sqrt(0.2 * self.room * self.acceleration))
        self.pace = min(self.top_speed, 0.5 * self.acceleration)  # Of the moves between measurements.
        # Friction is averaged over this stretch: one turn, if there is time and room for it. Over several,
        # evenly spaced places could all meet a ripple in the same phase.
        self.span = min(0.6 * self.room, 2.5 * self.pace)
        if turn and self.span > turn:
            self.span = turn
        # Each job on an axis with a rest position starts and ends there.
        self.return_s = 0.0 if limits.rest_position is None else 0.3 + 0.6 * self.span / self.pace
        self.settle_s = min(max(1.0 / self.crossover_hz, 0.3), 1.0)
        # An axis with hardly any friction drifts on between jobs, and is first brought to rest.
        drifts = (
            model.coasting_distance(0.02 * limits.speed) > 20.0 * self.noise_band and model.friction < 0.01
        )
        self.catch_s = 2.0 * self.settle_s * drifts

    def ticks(self, duration_s: float) -> int:
        return max(round(duration_s / self.period_s), 1)

    def places(self, count: int) -> Floats:
        """One in each of so many equal parts of the span. They are uneven, so no cogging keeps in step."""
        within = np.random.default_rng(0).uniform(0.1, 0.9, count)
        return self.centre + self.span * ((np.arange(count) + within) / count - 0.5)

    def ramp_s(self, speed: float) -> float:
        """How long a path takes to reach `speed`."""
        return max(1.5 * abs(speed) / self.acceleration, 0.15)

    def path(self, start: float, legs: Sequence[tuple[float, int]]) -> Floats:
        """Positions for `legs`, each a speed and its ticks. A leg begins with its change of speed."""
        speeds, ticks = np.array(legs).T
        share = np.linspace(-1.0, 1.0, self.ticks(self.ramp_s(np.abs(speeds).max())) + 2)[1:-1]
        smoothed = np.convolve(np.repeat(speeds, ticks.astype(int)), (1 - share**2) / np.sum(1 - share**2))
        positions: Floats = start + self.period_s * np.cumsum(np.append(0.0, smoothed))
        return positions

    def leg(self, distance: float, speed: float) -> tuple[float, int]:
        """`distance` in whole ticks, at no more than `speed`."""
        ticks = max(math.ceil(abs(distance) / (speed * self.period_s)), 1)
        return distance / (ticks * self.period_s), ticks

    def _approach(self, here: float, start: float) -> Floats:
        return self.path(here, [self.leg(start - here, self.pace), (0.0, self.ticks(self.catch_s))])

    def job_s(self, here: float, path: Floats) -> float:
        """About how long `run` takes over `path`, after one that ended `here`."""
        here = self.centre if self.return_s else here
        return (len(self._approach(here, path[0])) + len(path)) * self.period_s + 0.1 + self.return_s

    def run(
        self, path: Floats, signal: Floats | None = None, law: Callable[[float], Law] | None = None
    ) -> Samples:
        """Go to the start of `path`, and follow it with `signal` added. `law` is told when that begins."""
        here, polarity = self.runner.position(), self.model.polarity
        approach = self._approach(here, path[0])
        first, began_s = len(approach), self.time_s
        job = Job(
            law=law(first * self.period_s) if law else PidFeedForward(self.setup),
            limits=self.limits,
            path=Path(table=np.append(approach, path)[:, None]),
            signal=None if signal is None else Path(table=polarity * np.pad(signal, (first, 1))[:, None]),
            model=self.model,
            gains=self.gains,
            duration_s=(first + len(path) + 1) * self.period_s,
        )

        def watch(rows: Rows) -> None:
            self.time_s = began_s + float(rows["time_s"][-1]) + self.period_s
            if self.progress:
                self.progress(self.step, self.time_s)

        outcome = self.runner.run(job, watch)
        if outcome.trip:
            raise RefusedError(str(outcome.trip))
        rows = outcome.rows[outcome.rows["state"] == State.ARMED]
        ticks, sampled = np.arange(first, min(rows["tick"][-1] + 1, first + len(path))), rows["fresh"] != 0
        held = np.searchsorted(rows["tick"], ticks, side="right") - 1
        return Samples(
            began_s + ticks * self.period_s,
            np.interp(ticks, rows["tick"], rows["reference"][:, 0]),
            np.interp(ticks, rows["tick"][sampled], rows["position"][sampled, 0]),
            polarity * rows["command"][held, 0],
            polarity * rows["feedback"][held, 0],
            polarity * rows["learned"][held, 0],
            rows["current_a"][held, 0],
        )

    def acting(self, command: Floats) -> Floats:
        """The command in force at each sample. It acts half a tick and the lag after its own."""
        ticks = np.arange(len(command))
        return np.interp(ticks - 0.5 - self.model.lag_s / self.period_s, ticks, command)

    def load(self, position: Any) -> float:
        """The tuned load as a command, on average over one position or several."""
        return float(np.mean([self.model.load_at(one) for one in np.ravel(position)]))

    def torque(self, command: Any, speed: Any = 0.0) -> Any:
        return self.physical.torque(command, speed, self.model.dead_zone)
