"""`run --mode command` and `run --add`."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from stiction.controller.console.main import main
from stiction.controller.laws.classic.open_loop import OpenLoop
from stiction.controller.runtime.clock import VirtualClock
from stiction.controller.runtime.job import Job
from stiction.controller.runtime.recording import Recording
from stiction.controller.runtime.reference import path
from stiction.controller.supervisor import assemble
from stiction.controller.supervisor.rigfile import load_rig
from stiction.controller.supervisor.stored.tuning import load_tuning
from stiction.controller.tools.replay import replay
from stiction.hil.scenario import parse_fault
from stiction.storage import state_folder


def run(*words, rig="gearmotor", status=0):
    """What the run printed, and its rows once they have replayed exactly."""
    result = CliRunner().invoke(main, ["run", rig, "--fast", "--json", "--log", "run.mcap", *words])
    assert result.exit_code == status, result.output
    if status == 2:
        return result, None
    assert replay(Path("run.mcap")).difference is None
    return result, np.concatenate(list(Recording(Path("run.mcap")).batches()))


def open_loop(reference, *words, **more):
    return run("--mode", "command", "--reference", reference, *words, **more)


@pytest.mark.parametrize(
    ("shape", "ticks", "commands"),
    [
        ("step:to=0.2,at=0.1", [9, 10, 99, 100], [0, 0.2, 0.2, 0]),
        ("ramp:to=-0.3", [0, 50, 90], [0, -0.15, -0.27]),
        ("chirp:amplitude=0.3,low=1,high=1", [0, 25, 75], [0, 0.3, -0.3]),
        ("prbs:amplitude=0.4,bit=0.1,centre=0.05", [0, 9, 10, 20], [0.45, 0.45, -0.35, 0.45]),
    ],
)
def test_a_shape_reaches_the_driver_as_it_is(shape, ticks, commands):
    result, rows = open_loop(shape, "--duration", "1")
    assert np.append(rows["command"][:, 0], 0.0)[ticks] == pytest.approx(commands)
    assert (json.loads(result.stdout)["limited_ticks"], result.stderr.count("cut the signal")) == (0, 0)


def test_a_file_keeps_the_drivers_sign_on_reversed_wiring_and_ends_in_zero():
    gearmotor = load_rig("gearmotor")
    Path("rig.toml").write_text(
        gearmotor.text.replace('kind = "voltage"', 'kind = "voltage"\nreversed = true')
    )
    tuning = gearmotor.path.with_suffix(".tuning.json").read_text()
    Path("rig.tuning.json").write_text(tuning.replace('"polarity": 1', '"polarity": -1'))
    Path("push.csv").write_text("time_s,command\n0,0.2\n0.5,0.2\n")
    _, rows = open_loop("push.csv", "--duration", "1", rig="rig.toml")
    assert rows["command"][:99, 0].tolist() == [0.2] * 51 + [0.0] * 48
    assert rows["position"][-1, 0] < -1.0


def test_the_limiter_keeps_a_long_step_inside_the_travel_and_the_run_says_so():
    result, rows = open_loop("step:to=0.4", "--duration", "5")
    figures = json.loads(result.stdout)
    assert figures["fault"] is None
    assert 5.0 < rows["position"][:, 0].max() < 6.0
    assert f"cut the signal on {figures['limited_ticks']} ticks" in result.stderr
    assert rows["time_s"][rows["limited"] == 1][0] == figures["first_limited_s"] > 0.5


@pytest.mark.parametrize("fault", [None, "encoder-dead:at=0"])
def test_a_step_that_moves_nothing_loses_the_origin_only_if_the_encoder_is_dead(fault):
    """The guard cuts a step that might have started the shaft, as it cannot see that it did not."""
    rig, clock = load_rig("gearmotor"), VirtualClock()
    tuning, faults = load_tuning(rig), [parse_fault(fault)] if fault else []
    with assemble.open_loop(rig, assemble.build_rig(rig, clock, faults), clock) as loop:
        law = assemble.build_law(rig, OpenLoop, resolution=loop.resolution, model=tuning.model)
        law.end_at(12.0)
        signal = path.Path(table=np.full((1300, 1), 0.07))
        job = Job(law=law, limits=rig.limits, signal=signal, model=tuning.model, duration_s=12.0)
        rows = loop.run(job).rows
        assert rows["limited"][1100:1200].any()
        assert rows["command"][1201:].min() < 0.0
        assert loop.core["guard"]["count_in_doubt"] == bool(fault)
        assert np.abs(rows["position"]).max() < 0.1


def test_a_hard_push_against_the_end_stops_the_run_and_says_that_it_may_be_no_jam():
    result, rows = open_loop("step:to=0.6", status=3)
    assert rows["position"][:, 0].max() < 6.0
    assert "held the axis still" in result.stderr


@pytest.mark.parametrize("law", ["pid", "adrc", "adaptive"])
def test_a_law_meets_an_added_signal_as_a_load_and_keeps_nothing_of_it(law):
    _, rows = run(
        "--law", law, "--reference", "constant-speed:speed=1", "--duration", "3", "--add", "step:to=0.2"
    )
    added = (rows["command"] - rows["feedback"] - rows["learned"])[:300, 0]
    assert added == pytest.approx([0.0] * 50 + [0.2] * 250, abs=1e-12)
    assert np.abs(rows["error"][200:290, 0]).max() < 0.1 * np.abs(rows["error"][50:100, 0]).max()
    assert not list(state_folder().rglob("*.learned.json"))


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["step:to=50"], "limits.command is 1"),
        (["step", "--law", "pid"], "no --law"),
        (["prbs:bit=0"], "A bit must last"),
        (["chirp:high=80"], "at most 25 Hz"),
        (["path.csv"], "no column 'command'"),
    ],
)
def test_a_signal_that_cannot_be_sent_is_refused(words, said):
    Path("path.csv").write_text("time_s,position\n0,0\n1,1\n")
    assert said in open_loop(*words, status=2)[0].stderr
