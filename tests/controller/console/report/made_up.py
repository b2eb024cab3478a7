"""Recordings of a made-up motor, for which every figure of a report is known."""

import numpy as np
from click.testing import CliRunner

from stiction.controller.console.main import main
from stiction.controller.runtime.guard.faults import Fault
from stiction.controller.runtime.recording.writer import Recorder
from stiction.controller.runtime.rows import ROW, State

MODEL = {"gain": 40.0, "polarity": -1, "lag_s": 0.015, "spring": 0.02}
RATE_RAD_S = 2 * np.pi * 0.25


def friction(speed, time_s):
    """Warms up by 0.0002 a second."""
    return np.where(speed > 0, 0.10, -0.07) - 0.0002 * time_s * np.sign(speed) + 0.03 * speed


def sine_run(count=10_000):
    """A motor that follows a sine, under the commands that `MODEL` and `friction` call for."""
    rows = np.zeros(count, ROW)
    rows["tick"], rows["state"], rows["fresh"] = np.arange(count), State.ARMED, 1
    rows["time_s"] = time_s = rows["tick"] * 0.01
    for name in ("target", "reference", "position"):
        rows[name][:, 0] = np.sin(RATE_RAD_S * time_s)
    rows["reference_speed"][:, 0] = speed = RATE_RAD_S * np.cos(RATE_RAD_S * (time_s + 0.005))
    rows["error"][:, 0] = 0.01 * np.sign(speed) / (1 + time_s)
    acting_s = time_s + MODEL["lag_s"] + 0.005
    position, speed = np.sin(RATE_RAD_S * acting_s), RATE_RAD_S * np.cos(RATE_RAD_S * acting_s)
    inertia = -(RATE_RAD_S**2) * position / MODEL["gain"]
    rows["command"][:, 0] = -(inertia + MODEL["spring"] * position + friction(speed, acting_s))
    rows["lateness_us"], rows["compute_us"] = np.random.default_rng(0).lognormal(3, 1, (2, count))
    return rows


def tripped(rows):
    rows["state"][-1], rows["fault"][-1] = State.FAULTED, Fault.STALL
    return rows


def record(rows, name="run.mcap", ending=None, **settings):
    usual = {"rig_name": "bench", "unit": "rad", "axes": 1, "period_s": 0.01, "law": "pid", "model": MODEL}
    recorder = Recorder(name, usual | settings, b"")
    recorder.write(rows, wait=True)
    recorder.close(ending)
    return name


def report(*arguments):
    return CliRunner().invoke(main, ["report", *arguments], catch_exceptions=False)
