"""Tuned rigs for the safety campaigns, and starts and paths that go right up to the working range's ends."""

import dataclasses
import itertools
import math
import random
from dataclasses import dataclass
from pathlib import Path as FilePath

import msgspec
import numpy as np
from msgspec.structs import replace

from stiction.controller.commission.tuner import tune
from stiction.controller.model.feedback import design_feedback
from stiction.controller.model.tuning import Tuning
from stiction.controller.runtime.guard.working_range import find_working_range, most_kick
from stiction.controller.runtime.reference.path import Path
from stiction.controller.supervisor.assemble import open_loop
from stiction.controller.supervisor.rigfile import load_rig
from stiction.controller.tools.scenarios import Trial
from stiction.controller.tools.stress import SHIM, Subject, staged
from stiction.errors import RefusedError
from stiction.firmware_bridge.sensor import SensorSettings
from stiction.hil.protocols import device_settings
from stiction.sim.motor_settings import Change, both_ways
from tests.benchmarks.rigs.fleet import PERIOD_S, FleetRig, draw_rig, true_model

LINKS = (SHIM, "serial", "roboclaw", "roboteq", "modbus-tcp", "modbus-rtu", "dynamixel")
ABSOLUTE_LINKS = (SHIM, "serial", "modbus-tcp", "modbus-rtu", "dynamixel")
LAWS = ("adaptive", "pid", "adaptive", "pid-ff", "adrc")


@dataclass(frozen=True)
class TunedRig:
    name: str
    rig: FleetRig
    subject: Subject
    lowest: float  # The ends of the working range.
    highest: float

    @property
    def share(self):
        """Of the travel that is working range."""
        low, high = self.rig.limits.travel
        return max(self.highest - self.lowest, 0.0) / (high - low)

    def staged(self, law, start, path, duration_s, changes=()):
        """The rig standing at `start`, with `changes` to its plant that `tune` never saw."""
        plant = replace(self.rig.plant, start_position=start, changes=tuple(changes))
        rig_file = dataclasses.replace(self.subject.rig_file, sim=plant)
        return dataclasses.replace(self.subject, rig_file=rig_file, law=law, path=path, duration_s=duration_s)


def real_tuning(loop, rig):
    return tune(loop, rig.limits, turn=rig.turn).tuning


def exact_tuning(loop, rig):
    """Quicker than `tune`, for tests. The link's lag is guessed."""
    model, count = true_model(rig.plant), 1 / rig.counts_per_unit
    noise = count * math.hypot(counts, 0.29) if (counts := rig.plant.encoder.noise_counts) else 0.0
    reach, coupling = min(rig.limits.ends[1], math.pi), rig.plant.coupling
    torque = model.gain * (rig.plant.inertia + (coupling.inertia if coupling else 0.0))
    spring = model.spring + rig.plant.load.gravity / torque * math.sin(reach) / reach
    model = replace(model, lag_s=model.lag_s + 0.004, noise=noise, spring=spring)
    kick = most_kick(rig.limits, model, loop.info, PERIOD_S, count)
    return Tuning(model=model, gains=design_feedback(model, PERIOD_S, count, kick))


def with_absolute_sensor(rig, link):
    """`rig` with a noisy sensor that the travel fills by 50 to 94 %, mounted anyhow. Also its settings."""
    dice = random.Random(f"sensor {rig.seed}")
    kinds = [{"kind": "potentiometer"}, {"kind": "as5600"}]
    if link == "dynamixel":
        kinds = [{"kind": "single-turn", "range": (0, 4095)}]
    elif link != "serial":
        kinds += [{"kind": "analog", "range": (0, 4095)}, {"kind": "analog", "range": (4000, 20000)}]
        kinds += [{"kind": "single-turn", "range": (0, 16383)}]
    settings = SensorSettings(**dice.choice(kinds), reversed=dice.random() < 0.5)
    sensor, share = settings.absolute, dice.uniform(0.5, 0.94)
    play = 0.5 if sensor.wraps else 0.5 * (0.95 - share)
    zero = sensor.lowest + int(sensor.span * (0.5 + dice.uniform(-play, play)))
    plant = replace(rig.plant, encoder=replace(rig.plant.encoder, noise_counts=dice.uniform(0.2, 2.0)))
    counts_per_unit = share * sensor.span / (rig.limits.travel[1] - rig.limits.travel[0])
    return dataclasses.replace(rig, plant=plant, counts_per_unit=counts_per_unit), replace(
        settings, zero=zero
    )


def tuned_rig(rig, link=SHIM, tuner=real_tuning, kept=None, sensor=None):
    """`rig` behind `link`, tuned through it. The file `kept` holds the tuning, or is given it."""
    gearmotor = load_rig("gearmotor")
    settings = replace(gearmotor.rig, unit=rig.unit, counts_per_unit=rig.counts_per_unit, sensor=sensor)
    rig_file = dataclasses.replace(gearmotor, rig=settings, limits=rig.limits, sim=rig.plant, law={})
    device = None if link == SHIM else device_settings(settings, link)
    if sensor and link == "modbus-rtu":  # This device does not say that its magnet is gone.
        layout = replace(device.modbus, fault=replace(device.modbus.fault, sensor=0))
        device = replace(device, modbus=layout)
    with (
        staged(rig_file, device, Trial(), real_time=False) as stage,
        open_loop(rig_file, stage.rig, stage.clock) as loop,
    ):
        if kept and kept.exists():
            tuning = msgspec.json.decode(kept.read_bytes(), type=Tuning)
        else:
            tuning = tuner(loop, rig)
            if kept:
                kept.write_bytes(msgspec.json.encode(tuning))
    tuned = {"model": tuning.model, "gains": tuning.gains}
    ends = find_working_range(rig.limits, *tuned.values(), loop.info, PERIOD_S, loop.resolution)
    subject = Subject(rig_file=rig_file, device=device, law=LAWS[0], path=Path(), duration_s=0.0, **tuned)
    name = f"rig {rig.seed}, {link}" + (f", {sensor.absolute}" if sensor else "")
    return TunedRig(name, rig, subject, *ends)


def draw_random(seed):
    """Two in three are from the wide fleet."""
    return draw_rig(seed, wide=seed // 6 % 3 > 0)


def tuned_rigs(
    first_seed, links=LINKS, tuner=real_tuning, folder=None, left_out=None, absolute=False, draw=draw_random
):
    """Rigs with travel limits, each behind the next link.

    One that `tune` refuses, or whose travel leaves no working range, goes into the list `left_out`.
    """
    for seed in itertools.count(first_seed):
        rig, link = draw(seed), links[seed // 18 % len(links) - seed % len(links)]
        # An arm that can swing over the top has no rest position, whatever its rig file says.
        topples = rig.limits.rest_position is not None and rig.plant.load.gravity and rig.limits.ends[1] > 2.5
        if topples or not rig.limits.travel:
            continue
        rig, sensor = with_absolute_sensor(rig, link) if absolute else (rig, None)
        try:
            kept = folder and FilePath(folder, f"{seed}-{link}{'-absolute' * absolute}.json")
            tuned = tuned_rig(rig, link, tuner, kept, sensor)
            rest = rig.limits.rest_position
            if (
                not tuned.lowest
                < (0.5 * (tuned.lowest + tuned.highest) if rest is None else rest)
                < tuned.highest
            ):
                raise RefusedError("Its travel leaves no working range.")
            yield tuned
        except RefusedError as error:
            if left_out is not None:
                left_out.append(f"rig {seed}, {link}: {error}")


def draw_start(tuned, dice):
    """At an end of the working range or anywhere in it, but where friction can hold a spring or an arm."""
    position = dice.choice((tuned.lowest, tuned.highest, dice.uniform(tuned.lowest, tuned.highest)))
    plant, load = tuned.rig.plant, tuned.rig.plant.load
    holds = 0.9 * min(both_ways(plant.friction.coulomb)) * (1 - plant.friction.ripple)
    while abs(load.spring * position + load.gravity * math.sin(position)) > holds:
        position *= 0.9
    return position


def draw_path(tuned, dice, start, duration_s):
    """Steps between the ends, small steps or a creep at one, or a sine that turns at one."""
    lowest, highest, rig = tuned.lowest, tuned.highest, tuned.rig
    width, time_s = highest - lowest, np.arange(round(duration_s / PERIOD_S) + 1) * PERIOD_S
    near, inward = (highest, -1) if highest - start < start - lowest else (lowest, 1)
    kind = dice.choice(("ends", "steps", "sine", "creep"))
    if kind == "ends":
        places = [dice.choice((lowest, highest, dice.uniform(lowest, highest))) for _ in range(64)]
        positions = np.array(places)[(time_s / dice.uniform(0.6, 3.0)).astype(int) % 64]
    elif kind == "steps":
        sizes = [number % 2 * width * 10 ** dice.uniform(-3, -0.7) for number in range(64)]
        positions = near + inward * np.array(sizes)[(time_s / dice.uniform(0.3, 1.5)).astype(int) % 64]
    elif kind == "sine":
        size = 0.5 * width * 10 ** dice.uniform(-1.7, 0.0)
        rate = min(rig.path_speed / size, math.sqrt(rig.path_acceleration / size), 10.0)
        positions = near + inward * size * (1 - np.cos(rate * dice.uniform(0.3, 1.0) * time_s))
    else:
        speed = min(10 ** dice.uniform(-1, 0.5) / rig.counts_per_unit / PERIOD_S, rig.path_speed)
        positions = near + inward * speed * (1.0 - np.abs(1.0 - time_s % 2.0))
    return Path(table=np.clip(positions, lowest, highest)[:, None])


def draw_gain(dice):
    """A supply from 0.7 to 1.3 times the tuned one, and often just that."""
    return Change(at_s=0.0, drive=dice.choice((0.7, 1.3, dice.uniform(0.7, 1.3), dice.uniform(0.7, 1.3))))
