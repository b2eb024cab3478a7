"""Runs moves on a rig one after another, and learns from each how far the axis coasts."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
import numpy as np

from stiction.controller.commission.experiments.moves import (
    MAX_COAST_S,
    STILL_S,
    Move,
    expected_coast,
    smoothing_s,
)
from stiction.controller.commission.experiments.servo import Servo
from stiction.controller.commission.trace import Trace
from stiction.controller.laws.interface import LawSetup
from stiction.controller.model.tuning import MotorModel
from stiction.controller.runtime.guard.faults import Fault
from stiction.controller.runtime.guard.limits import Limits
from stiction.controller.runtime.job import Job, Runner
from stiction.errors import RefusedError
from stiction.records import Floats, Record, Rows

# Told the step's name, and the rig time used so far in seconds.
Progress = Callable[[str, float], None]

TRAVEL_SHARE = 0.7
CUT_SPEED_SHARE = 0.7  # Of the speed limit, at which any push is cut.
WARM = 0.75  # Of the continuous rating. Beyond it the motor rests,
COOLING = 0.5  # for this share of its heating time.
GLIDE_S = 0.08  # Behind a brake, the time for which a free coast is left to show.
IF_UNMOVED = (
    "Check that the motor's supply is on, the driver is enabled, the encoder is plugged in and the shaft "
    "is free."
)


@dataclass(frozen=True)
class Trial:
    """One move's rows, its first axis as a trace with the command in the driver's sign, and its end state."""

    rows: Rows
    trace: Trace
    state: Record

    @property
    def moved(self) -> Floats:
        """Along the move's direction."""
        moved: Floats = self.state["direction"] * (self.trace.measured - self.trace.measured[0])
        return moved

    @property
    def cut(self) -> int:
        """The row in which the push ended."""
        return int(np.searchsorted(self.trace.time_s, self.state["cut_s"] - 1e-9))

    @property
    def retreated(self) -> bool:
        return bool(self.moved.min() <= -self.state["retreat"])

    @property
    def braked(self) -> bool:
        return bool(self.state["braking"]["used"])

    @property
    def fell_silent(self) -> bool:
        return bool(self.state["silence_s"] and math.isinf(self.state["cut_s"]))

    def peak_speed(self, way: int = 1) -> float:
        """The least that the highest speed can have been, whatever the noise. `way` -1 is backward."""
        moved, time_s, band = way * self.moved, self.trace.time_s, 0.7 * float(self.state["noise_band"])
        spans = [2**power for power in range((len(moved) - 1).bit_length())]
        speeds = [((moved[n:] - moved[:-n] - band) / (time_s[n:] - time_s[:-n])).max() for n in spans]
        return float(max([0.0, *speeds]))


class Trials:
    """All that is known of a rig so far. The guard gets no model: each move keeps itself inside."""

    model: MotorModel  # Once the probe has given one.

    def __init__(
        self, runner: Runner, limits: Limits, progress: Progress | None = None, unit: str = "units"
    ) -> None:
        self.runner, self.limits, self.unit = runner, limits, unit
        self.period_s = runner.period_s
        self.polarity: Literal[-1, 1] = 1
        self.homing = False
        self.noise = 0.0
        self.ceiling = limits.command
        self.step = ""
        self.used_s = 0.0
        self.position = self.start = runner.position()
        self.explored = self.known = (self.start, self.start)
        # For each direction: the speeds that the axis has coasted from and how far, and the extra command
        # that starts it.
        self.coasts: dict[int, list[tuple[float, float]]] = {1: [], -1: []}
        self.farthest = {1: math.inf, -1: math.inf}  # Along each direction. From beyond, it falls too fast.
        self.boosts = {1: 0.0, -1: 0.0}
        self.pulse_gains: list[float] = []  # The speed that each pulse gave, over its impulse.
        self._heat = 0.0  # The mean square of the command, over limits.heating_time_s.
        self._progress = progress

    def use(self, model: MotorModel) -> None:
        """Plan with `model`, which was fitted over the stretch that has been explored.

        Whatever the fit says, the motor is no weaker than the pulses showed.
        """
        self.model, self.known = model, self.explored
        if model.gain < (least := 0.5 * min(self.pulse_gains, default=0.0)):
            self.model = msgspec.structs.replace(model, gain=least)

    @property
    def place(self) -> float:
        """The nearest position at which the model holds."""
        return min(max(self.position, self.known[0]), self.known[1])

    @property
    def noise_band(self) -> float:
        """How far the reading of a still shaft may wander. A sensor with no counts is given some."""
        step = self.runner.resolution or 1e-3 * self.limits.speed * self.period_s
        return max((2.5 if self.noise else 1.5) * step, 7 * self.noise)

    @property
    def span(self) -> tuple[float, float]:
        """The stretch to work in: the middle of the travel, or of a long one the part near the start."""
        low, high = self.limits.ends
        half = min(0.5 * TRAVEL_SHARE * (high - low), max(0.5 * self.limits.speed, 150 * self.noise_band))
        inset = half / TRAVEL_SHARE
        middle = min(max(self.start, low + inset), high - inset)
        return middle - half, middle + half

    def room(self, direction: float) -> float:
        """The distance from here to the end of the travel."""
        low, high = (-math.inf, math.inf) if self.homing else self.limits.ends
        return high - self.position if direction > 0 else self.position - low

    @property
    def clearance(self) -> float:
        """The distance to the nearer end."""
        return min(self.room(1), self.room(-1))

    def ahead(self, direction: float) -> float:
        """The distance from here to the end of the span."""
        return (
            min(direction * self.span[direction > 0], self.farthest[int(direction)])
            - direction * self.position
        )

    def coast(self, direction: int) -> tuple[float, float]:
        """The highest speed seen in `direction`, and the longest coast from it that like speeds suggest."""
        seen = self.coasts[direction] or [(math.inf, 0.0)]
        fastest = max(seen)[0]
        like = [expected_coast(fastest, *one) for one in seen if 0.7 * fastest <= one[0] < math.inf]
        return fastest, max(like, default=0.0)

    def coastable_speed(self, direction: int, distance: float) -> float:
        """The speed from which the axis is known to coast no further than `distance`."""
        speed, coasted = self.coast(direction)
        return speed * min(distance / coasted, math.sqrt(distance / coasted)) if coasted else math.inf

    def move(self, direction: int = 1, loop: dict[str, float] | None = None, **plan: float) -> Trial:
        """Run a `Move`, which is cut in time to coast to rest in the travel. With no plan, wait for rest."""
        return self._to_rest(self._planned(direction, loop, plan))

    def servo(self, direction: int, servo: dict[str, Any], **plan: float) -> Trial:
        """The same, with the command from a `Servo`."""
        return self._to_rest(Servo(self._planned(direction, None, plan), **servo))

    def _planned(self, direction: int, loop: dict[str, float] | None, plan: dict[str, float]) -> Move:
        self._cool()
        coast_speed, coast_distance = self.coast(direction)
        band, speed = self.noise_band, min(coast_speed, 0.3 * self.limits.speed)
        # A load that takes the axis back to its rest position is left to do so.
        behind = self.room(-direction) - band if self.limits.rest_position is None else math.inf
        known = {
            "noise_band": band,
            "smoothing_s": smoothing_s(band, speed, self.period_s),
            "least_rest_s": max(STILL_S, 3 * band / coast_speed),
            "polarity": self.polarity,
            "coast_speed": coast_speed,
            "coast_distance": coast_distance,
            "room": self.room(direction) - band,
            "retreat": min(0.3 * self.room(-direction), 0.1 * (self.span[1] - self.span[0])) + band,
            "stop_speed": CUT_SPEED_SHARE * self.limits.speed,
        }
        setup = LawSetup(period_s=self.period_s, speed_limit=self.limits.speed, command_limit=self.ceiling)
        return Move(setup, loop, None if self.limits.brake else behind, direction=direction, **known | plan)

    def _to_rest(self, law: Move | Servo) -> Trial:
        trial = self._run(law)
        if not (trial.state["rests"] or trial.fell_silent):
            raise RefusedError(
                f"Stopped while {self.step}: the axis still moved after {MAX_COAST_S:g} s at zero command. "
                "Look for a load that drives it, or a driver that does not give zero at zero."
            )
        return trial

    def note_coast(self, trial: Trial) -> None:
        state, after = trial.state, trial.moved[trial.cut :]
        speed = float(state["cut_speed"]) if state["loop"]["cruise"] else trial.peak_speed()
        if speed > 0 and trial.moved.max() > 2 * self.noise_band and not state["stalled"]:
            coasted = float(after.max() - after[0])
            if state["level"]:
                self.pulse_gains.append(speed / max(state["level"] * state["cut_s"], 1e-300))
            if trial.braked:  # Unbraked, it would have gone on to the end of its room at least.
                coasted = 2 * float(state["room"])
            self.coasts[int(state["direction"])].append((speed, max(coasted, speed * self.period_s)))

    def roll(
        self, direction: int, speed: float, loop: dict[str, float] | None = None, **plan: float
    ) -> Trial:
        """Move at `speed` under a loose speed loop. It gives up as soon as the count stands still."""
        model, band = self.model, self.noise_band
        filter_s = smoothing_s(band, speed, self.period_s)
        delay_s = model.lag_s + self.period_s + 2 * filter_s
        acceleration = min(speed / max(0.15, 4 * delay_s), 0.4 * self.spare * model.gain)
        running = model.running_command(direction, self.place) - model.dead_zone
        peak = max(model.breakaway(direction) - model.coulomb(direction), 0.3 * model.friction)
        held = {
            "cruise": speed,
            "acceleration": acceleration,
            "bandwidth": 0.35 / delay_s,
            "inertia": model.inertia,
            "drag": model.drag,
            "running": running - direction * (model.load_at(self.place) - model.load),
            "spring": direction * model.spring,
            "gravity": direction * model.gravity,
            "gravity_rate": model.gravity_rate,
            "gravity_phase_rad": model.gravity_phase_rad,
            "known_low": self.known[0],
            "known_high": self.known[1],
            "dead_zone": model.dead_zone,
            "peak": peak,
            "boost": self.boosts[direction],
        }
        stall_s = 2 * (math.sqrt(2 * band / acceleration) + delay_s) + 3 * band / speed
        known = {"smoothing_s": filter_s, "stall_s": stall_s, "glide_s": GLIDE_S * self.limits.brake}
        trial = self.move(direction, held | (loop or {}), **known | plan)
        self.note_coast(trial)
        if trial.peak_speed(-1) > 0.6 * self.limits.speed and self.limits.rest_position is not None:
            self.farthest[direction] = float((direction * trial.trace.measured).max())
        if trial.state["stalled"] or trial.moved.max() < 3 * band:
            self.boosts[direction] += self.boosts[direction] + 0.3 * model.coulomb(direction) + 0.005
        return trial

    @property
    def spare(self) -> float:
        """The command that friction and load leave."""
        running = max(self.model.running_command(way, self.place) for way in (1, -1))
        return max(self.ceiling - running, 0.1 * self.ceiling)

    def wrong_way(self) -> RefusedError:
        return RefusedError(
            f"Stopped while {self.step}: the axis went the wrong way. Look for a load that the motor cannot "
            "lift. If a wire was changed, run `stiction tune` again."
        )

    def stuck(self) -> RefusedError:
        return RefusedError(
            f"Stopped while {self.step}: the axis stuck at {self.position:.4g} {self.unit}. "
            "Look for a jam or a hard stop, a lost motor supply, or an unplugged encoder."
        )

    def _cool(self) -> None:
        """Long pushes on a slow axis need rests between them, or the guard would stop it for heat."""
        if self._heat > (WARM * self.limits.continuous_command) ** 2:
            heat, self._heat = self._heat, 0.0
            rest_s = COOLING * self.limits.heating_time_s
            self.move(least_rest_s=rest_s)
            self._heat = heat * math.exp(-COOLING)

    def _run(self, law: Move | Servo) -> Trial:
        began_s = self.used_s

        def watch(rows: Rows) -> None:
            if self._progress:
                self._progress(self.step, began_s + float(rows["time_s"][-1]))

        limits = msgspec.structs.replace(self.limits, rest_position=None)
        outcome = self.runner.run(Job(law=law, limits=limits, noise=self.noise, homing=self.homing), watch)
        if outcome.trip and outcome.trip.fault == Fault.OVERSPEED and not self.coasts[1] + self.coasts[-1]:
            raise RefusedError(
                f"Stopped while {self.step}: the axis passed limits.speed before it had gone far enough for "
                "its sensor to show a speed. Check counts_per_unit, raise limits.speed, "
                "or lower limits.command."
            )
        if outcome.trip:
            # Pulses that get no answer keep growing, and may reach the motor's rating first.
            unmoved = outcome.trip.name == "overheat" and np.ptp(self.explored) <= self.noise_band
            cause = f"The axis did not move. {IF_UNMOVED}\n" if unmoved else ""
            raise RefusedError(f"Stopped while {self.step}. {cause}{outcome.trip}")
        rows = outcome.rows
        # Each job takes a look before its first tick.
        self.used_s += float(rows["time_s"][-1]) + 2 * self.period_s
        ages = (rows["time_s"][-1] - rows["time_s"]) / limits.heating_time_s
        gained = np.exp(-ages) @ rows["command"][:, 0] ** 2 * self.period_s / limits.heating_time_s
        self._heat = self._heat * math.exp(-ages[0]) + float(gained)
        position = rows["position"][:, 0]
        self.position = float(np.median(position[-5:]) if law.move["rests"] else position[-1])
        seen = np.append(position, self.explored)
        self.explored = (float(seen.min()), float(seen.max()))
        return Trial(rows, _trace(rows, self.period_s), law.move)


def _trace(rows: Rows, period_s: float) -> Trace:
    """Each position is moved to its deadline, if the device says when it was really taken."""
    time_s, position = rows["time_s"], rows["position"][:, 0]
    fresh = rows["fresh"] != 0
    stamped = fresh & np.isfinite(rows["device_time_s"])
    if np.count_nonzero(stamped) > 10:
        late_s = rows["device_time_s"][stamped] - time_s[stamped]
        late_s -= np.median(late_s)
        usual = np.abs(late_s) < period_s / 2
        if np.count_nonzero(usual) > 10:
            late_s -= np.polyval(np.polyfit(time_s[stamped][usual], late_s[usual], 1), time_s[stamped])
            position = position.copy()
            speed = np.gradient(position, time_s)[stamped]
            position[stamped] -= speed * np.clip(late_s, -period_s, period_s)
    return Trace(time_s, rows["command"][:, 0], np.interp(time_s, time_s[fresh], position[fresh]))
