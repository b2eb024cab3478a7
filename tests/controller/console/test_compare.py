"""`stiction compare`, and the scores that it prints."""

import contextlib
import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

from stiction.controller.console.main import main
from stiction.controller.runtime.rows import ROW, State
from stiction.controller.supervisor.rigfile import load_rig
from stiction.controller.tools import emulation
from stiction.controller.tools.compare import Comparison, Trial, compare
from stiction.controller.tools.repeats import Sweep
from stiction.controller.tools.scores import Scores, score
from stiction.errors import InputError
from stiction.hil.emulator import Emulator
from tests.rigs import SIM, write_rig


def run(*arguments, status=0):
    result = CliRunner().invoke(main, ["compare", *arguments])
    assert result.exit_code == status, result.output
    return result.stderr if status else result.stdout


@contextlib.contextmanager
def tuned_device():
    gearmotor = load_rig("gearmotor")
    with Emulator(gearmotor.sim, gearmotor.rig, "serial") as emulator:
        emulation.write_rig(gearmotor, emulator.settings, Path("rig.toml"))
        yield


def test_scores_of_a_run_that_sticks_after_its_reversal():
    rows = np.zeros(200, ROW)
    reference = 100.0 - np.abs(np.arange(200.0) - 100.0)
    position = np.r_[reference[:101], np.full(10, 100.0), reference[111:]]
    rows["state"], rows["time_s"] = State.ARMED, np.arange(200) * 0.01
    rows["reference"][:, 0], rows["position"][:, 0], rows["error"][:, 0] = (
        reference,
        position,
        reference - position,
    )
    rows["reference_speed"][1:, 0] = np.diff(reference)
    rows["command"][:, 0] = np.where(np.arange(200) > 100, -0.2, 0.3)
    found = score(rows, 0.01, 1.0)
    assert (found.peak_error, found.stuck_s) == (10.0, pytest.approx(0.1))
    assert (found.rms_error, found.reversal_error) == pytest.approx(((385 / 200) ** 0.5, (385 / 20) ** 0.5))
    assert found.chatter == pytest.approx(0.5 / 1.99)
    assert score(rows, 0.01, 1.0, from_s=1.5).reversal_error is None


def test_it_ranks_the_laws_draws_them_and_overwrites_nothing():
    Path("gearmotor-compare.png").write_text("mine")
    found = json.loads(run("gearmotor", "--laws", "pid, adaptive", "--duration", "10", "--fast", "--json"))
    assert (found["winner"], found["fixed_law_wins"]) == ("adaptive", False)
    assert all(
        found["laws"]["pid"][name] > 5 * found["laws"]["adaptive"][name] for name in ("rms_error", "stuck_s")
    )
    assert Path(found["plot"]).read_bytes().startswith(b"\x89PNG")
    assert "exists" in run("gearmotor", "--plot", "gearmotor-compare.png", status=2)
    assert Path("gearmotor-compare.png").read_text() == "mine"
    assert not list(Path().rglob("*.learned.json"))


def test_it_says_so_when_a_fixed_law_wins():
    exact = "[law.pid-ff]\ninertia = 0.002\nviscous = 0.0333\nlag_s = 0.005\n"
    exact += "coulomb_forward = 0.08\ncoulomb_backward = 0.08"
    rig = write_rig(more=SIM + exact)
    assert "A fixed law wins here: pid-ff" in run(
        rig, "--laws", "adaptive,pid-ff", "--duration", "3", "--fast"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--laws", "pid,nope"), "no law"),
        (("--duration", "inf"), "--duration"),
        (("--plot", "a.txt"), ".png"),
        (("--repeats", "500"), "1000 runs"),
        (("--sweep", "limits.speed=1,2"), "Cannot sweep"),
        (("--sweep", "gains.kp="), "lacks a value"),
        (("--sweep", "gains.kp=1,900", "--laws", "pid"), "unstable"),
        (("--sweep", "law.pid-ff.inertai=1,2"), "Its keys are"),
        (("--sweep", "law.pid-ff.inertia=1,2", "--laws", "pid"), "acts on none"),
        (("--sweep", "sim.inertia.x=1"), "not a table"),
        (("--sweep", "reference.frequency=1,fast", "--laws", "pid"), "not a finite number"),
    ],
)
def test_a_mistake_runs_nothing(arguments, message):
    said = run("gearmotor", "--fast", *arguments, status=2)
    assert message in said and "Running" not in said


def test_a_device_runs_the_few_laws_that_suit_it_from_one_start():
    with tuned_device():
        [found] = compare(load_rig("rig.toml"), reference="move:to=0.5,time=0.4", duration_s=0.6)
    # A loaded host can end a real-time run with an overrun, and the rest are then left out.
    assert [trial.law for trial in found.trials] == ["pid", "pid-ff", "adrc", "adaptive"][: len(found.trials)]
    assert all(abs(trial.rows["position"][0, 0]) < 0.1 for trial in found.trials)


def test_repeats_take_the_next_seeds_and_give_students_intervals():
    rig = write_rig(more=SIM + "encoder = { noise_counts = 3.0 }")
    usual = (rig, "--laws", "pid", "--duration", "1", "--fast", "--json", "--plot", "a.svg", "--overwrite")
    found = json.loads(run(*usual, "--repeats", "3", "--seed", "5"))["laws"]["pid"]
    errors = [each["rms_error"] for each in found["runs"]]
    assert len(set(errors)) == 3 and found["rms_error"] == pytest.approx(np.mean(errors))
    assert found["intervals"]["rms_error"] == pytest.approx(
        stats.ttest_1samp(errors, 0).confidence_interval()
    )
    assert json.loads(run(*usual, "--seed", "7"))["laws"]["pid"]["rms_error"] == errors[2]


def test_the_ratios_interval_holds_the_truth_as_often_as_it_claims_and_a_near_tie_is_no_win():
    def comparison(ratio):
        warmth = random.lognormal(0.0, 0.2, 4)
        errors = {
            "adaptive": warmth * random.lognormal(0.0, 0.1, 4),
            "pid": ratio * warmth * random.lognormal(0.0, 0.1, 4),
        }
        trials = [
            Trial(law, runs=[Scores(one, 1, None, 0, 0) for one in each]) for law, each in errors.items()
        ]
        return Comparison("rig", "rad", False, 0.0, 0.0, trials)

    random = np.random.default_rng(0)
    ends = np.array([comparison(3.0).ratio_interval() for _ in range(400)])
    assert 0.92 < np.mean((ends[:, 0] < 3.0) & (ends[:, 1] > 3.0)) < 0.98
    assert sum("cannot tell" in comparison(1.0).verdict() for _ in range(100)) >= 88


@pytest.mark.parametrize(
    "sweep",
    [
        "gains.kp=4,1",
        "sim.friction.coulomb=[0.05,0.05],0.15",
        "reference.frequency=0.5,2",
        "law.pid-ff.inertia=0.002,0.02",
    ],
)
def test_a_sweep_acts_on_each_run(sweep):
    [law] = laws = ["pid-ff" if "law" in sweep else "pid"]
    found = compare(
        load_rig("gearmotor"), laws, "sine:amplitude=0.3", 1.0, fast=True, sweep=Sweep.parse(sweep)
    )
    (first, better), (second, worse) = (point.ranking()[0] for point in found)
    assert first == second == law and worse.rms_error > 1.2 * better.rms_error


def test_a_sweep_is_printed_and_drawn_and_identical_repeats_are_pointed_out():
    said = run(
        "gearmotor",
        "--laws",
        "pid",
        "--duration",
        "0.5",
        "--fast",
        "--repeats",
        "2",
        "--sweep",
        "gains.kp=1,2",
        "--plot",
        "a.svg",
    )
    assert "gains.kp = 2" in said and "repeats were identical" in said and Path("a.svg").exists()


def test_a_device_repeats_a_sweep_in_both_orders_from_one_start():
    def note(session, job):
        seen.append((job.gains.kp, session.runner.position()))
        return session.run(job, log=False, remember=False)

    seen, usual = [], {"reference": "move:to=0.3,time=0.2", "duration_s": 0.3, "run": note}
    with tuned_device():
        with pytest.raises(InputError, match="twin"):
            compare(load_rig("rig.toml"), ["pid"], sweep=Sweep.parse("sim.inertia=1,2"), **usual)
        compare(load_rig("rig.toml"), ["pid"], repeats=2, sweep=Sweep.parse("gains.kp=2,3"), **usual)
    assert [kp for kp, _ in seen] == [2, 3, 3, 2] and all(abs(start) < 0.1 for _, start in seen)
