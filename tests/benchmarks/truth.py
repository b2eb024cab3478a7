"""What `measure` should find on a simulated plant. No code of the product's takes part.

There are two truths. The nominal one comes from the plant's settings. The actual one also has what the
experiment itself does to the plant: a contact creeps under a slow push and then holds less, and a winding
that has warmed gives less torque.
"""

import math

import control
import numpy as np
from scipy.optimize import brentq

from stiction.errors import RefusedError
from stiction.kernel import bind
from stiction.sim.bridge import mean_current
from stiction.sim.friction import ELEMENTS, SLIP_TRAVELS
from stiction.sim.motor_settings import both_ways
from tests.benchmarks.rigs.fleet import PERIOD_S, true_model
from tests.benchmarks.tuning import Watched


class Witness(Watched):
    """It notes the plant's state after each job, and its resistance in each tick of a push."""

    def __init__(self, rig, current=True):
        super().__init__(rig, current=current)
        self.history, self.pushes, self.ticks = [], [], 0

    def run(self, job, watch=None):
        state, write, noted = self.plant.state, self.rig.write, []
        drive, rotor, driven = state["drive"], state["rotor"], state["driven"]

        def note(command):
            momentum = rotor["inertia"] * rotor["speed"] + driven["inertia"] * driven["speed"]
            noted.append((drive["torque"] - state["viscous"] * rotor["speed"], momentum))
            write(command)

        pushes = "ramp_s" in job.law.state.dtype.names
        self.rig.write = note if pushes else write
        outcome = super().run(job, watch)
        self.rig.write, rows = write, outcome.rows
        self.seen.clear()
        if self.core["guard"]["count_in_doubt"] and job.limits.travel and not outcome.trip:
            raise RefusedError("The count is in doubt, which ends a session.")
        if pushes:
            first = round(job.law.state["ramp_s"] / PERIOD_S)
            last = first + np.append(rows["feedback"][first:, 0], 1).nonzero()[0][0]
            torque, momentum = np.reshape(noted[first - 2 : last + 1], (-1, 2)).T
            resisted = (torque[1:] + torque[:-1]) / 2 - np.diff(momentum) / PERIOD_S
            self.pushes.append((self.ticks * PERIOD_S, resisted, float(drive["bridge"]["warmth"])))
        self.ticks += len(rows)
        self.history.append((state["ports"]["time_s"], drive["bridge"]["warmth"], len(rows)))
        return outcome


def waves(listed, position):
    return sum(one.amplitude * np.sin(math.tau * position / one.period + one.phase_rad) for one in listed)


class Truth:
    """The plant, as it was on average during one experiment."""

    def __init__(self, rig, runner, lab):
        self.plant, self.lab, self.pushes = rig.plant, lab, runner.pushes
        (end_s, warmth, ticks), friction = np.array(runner.history).T, rig.plant.friction
        self.drive = runner.plant.state["drive"].copy()
        self.drive["bridge"]["warmth"] = np.average(warmth, weights=ticks)
        self.full = abs(self.drive["full_torque"])
        fade = np.exp(-(end_s - ticks * PERIOD_S / 2) / friction.warm_up_s)
        self.cold = 1 + friction.cold_extra * np.average(fade, weights=ticks)

    def torques(self, position, way, speed, rest_s=0.0, creeps=False):
        """The friction, and the load, at these positions."""
        plant, friction, side = self.plant, self.plant.friction, int(way < 0)
        load = plant.load.constant + plant.load.gravity * np.sin(position)
        behind = plant.coupling.coulomb if plant.coupling else 0.0
        carried = way * load + behind
        level, peak = both_ways(friction.coulomb)[side], friction.breakaway_levels[side]
        level += (peak - level) * math.exp(-((speed / friction.stribeck_speed) ** 2))
        level += np.abs(carried) * np.where(carried > 0, friction.driving_loss, friction.driven_loss)
        level *= self.cold * (1 + waves(friction.waves, position))
        for spot in friction.tight_spots:
            away = np.clip((position - spot.position) / spot.width, -0.5, 0.5)
            level *= 1 + spot.extra * np.cos(math.pi * away) ** 2
        if dwell := friction.dwell:
            age = (
                1 / (1 + abs(speed) * dwell.time_s / dwell.slip)
                if speed
                else -math.expm1(-rest_s / dwell.time_s)
            )
            level *= 1 + dwell.extra * age
        if creeps and friction.creep_s:
            level = self._crept(level, friction.stiffness * abs(speed) * friction.creep_s)
        for wave in () if speed else plant.cogging:  # One too short to place must be pushed over its crest.
            placed = wave.period > 10 * self.lab.noise_band
            load = load + (waves([wave], position) if placed else way * wave.amplitude)
        return np.mean(
            way * (level + behind) + plant.viscous * speed + plant.drag * speed * abs(speed)
        ), np.mean(load)

    def _crept(self, level, held):
        """In steady motion. `held` is the force at which the contact would creep as fast as it is drawn."""
        if self.plant.friction.law == "lugre":
            return 1 / (1 / level + 1 / held)
        shares = 1 / np.array(SLIP_TRAVELS)
        return sum(np.minimum(level / ELEMENTS, held * share) for share in shares / shares.sum())

    def command(self, torque, speed, warmth=None):
        """The share of full command that gives `torque` through the real bridge."""
        bridge, sign = self.drive.copy()["bridge"], math.copysign(1.0, self.drive["full_torque"])
        if not bridge["lossy"]:
            return (torque + self.drive["back_emf"] * speed) / self.full
        bridge["warmth"] = bridge["warmth"] if warmth is None else warmth
        current = bind(mean_current, bridge, then=(0.0, 0.0, 0.0))
        return brentq(lambda duty: current(sign * duty, speed, 0.0) * sign - torque / self.full, -1.5, 1.5)

    def reported(self, torque, speed, warmth=None):
        """`torque` in the terms that `measure` uses on this rig."""
        return torque if self.lab.physical else self.command(torque, speed, warmth)

    def has_one_breakaway(self):
        """Whether the settings fix the breakaway, whatever the push and wherever the axis came to rest.

        They do not where a load sticks apart from the motor, where cogging is finer than the encoder or the
        contact's own travel, or where an elastic contact loses its grip as it gives.
        """
        friction = self.plant.friction
        gives = np.mean(friction.coulomb) / (friction.stiffness or math.inf)
        fine = any(wave.period < 10 * max(self.lab.noise_band, gives) for wave in self.plant.cogging)
        return not (self.plant.coupling or fine or (gives and (friction.dwell or friction.creep_s)))

    def peak(self, time_s, way):
        """The most that the plant resisted the push which was under way then."""
        _, resisted, warmth = [push for push in self.pushes if push[0] <= time_s][-1]
        return self.reported(way * (way * resisted).max(), 0.0, warmth)

    def nominal_response(self, hertz):
        """With any backlash closed. The bridge's losses and the slope of the friction are left out."""
        model = true_model(self.plant)
        return self._response(hertz, self.full, model.viscous * self.full / model.gain, 1.0, self.lab.centre)

    def actual_response(self, hertz, speed, position):
        """The same, made linear about sliding at `speed` each way: with bridge, gear and friction's slope."""
        plant, friction, both = self.plant, self.plant.friction, []
        for way in (1.0, -1.0):
            v, nudge = way * speed, 0.01 * speed
            (slow, load), (rubs, _), (fast, _) = (
                self.torques(position, way, v + step, creeps=True) for step in (-nudge, 0.0, nudge)
            )
            torque, more = rubs + load, 1e-3 * self.full
            full = more / (self.command(torque + more, v) - self.command(torque, v))
            drag = full * (self.command(fast + load, v + nudge) - self.command(slow + load, v - nudge))
            behind = plant.coupling.coulomb if plant.coupling else 0.0
            drives = way * (plant.load.constant + plant.load.gravity * np.sin(position)) + behind > 0
            loss = self.cold * np.mean(np.where(drives, friction.driving_loss, -friction.driven_loss))
            both.append(self._response(hertz, full, drag / (2 * nudge), 1 + loss, position))
        return np.mean(both, axis=0)

    def _response(self, hertz, full, drag, through_gear, position):
        plant, s, lag_s = self.plant, control.tf("s"), true_model(self.plant).lag_s
        spring = plant.load.gravity * np.mean(np.cos(position))
        rotor = plant.inertia * s**2 + drag * s
        motion = 1 / (rotor + through_gear * spring)
        if coupling := plant.coupling:
            joint, mass = coupling.damping * s + coupling.stiffness, coupling.inertia * s**2 + spring
            motion = (joint if plant.encoder.on_load else mass + joint) / (
                rotor * (mass + joint) + through_gear * mass * joint
            )
        # Sampling folds the frequencies above the tick rate down, and the hold and the lag delay each.
        rates = 1j * math.tau * (hertz + np.arange(-20, 21)[:, None] / PERIOD_S)
        held = -np.expm1(-rates * PERIOD_S) / (rates * PERIOD_S) * np.exp(-rates * lag_s)
        return (full * motion(rates.ravel()).reshape(rates.shape) * held).sum(axis=0)
