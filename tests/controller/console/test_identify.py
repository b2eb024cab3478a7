"""`stiction identify`, on simulated logs, on our own recordings, and on other people's real logs."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from stiction.controller.commission import identification
from stiction.controller.console.main import main
from stiction.controller.supervisor.rigfile import load_rig
from stiction.sim.plants import make_plant
from tests.motor_logs import TRUTH, motor_log, write_csv


def run(*words, status=0):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def identify(*words):
    return json.loads(run("identify", *words, "--json").stdout)


def refusal(*words):
    return run("identify", *words, status=2).stderr


def saved(name="log.csv", sign=1, **kind):
    log = motor_log(**({"samples": 800, "resolution": 0.002} | kind))
    role = "position" if log.is_position else "rpm"
    return write_csv(Path(name), f"time_ms,pwm,{role}", 1e3 * log.time_s, log.command, sign * log.measured)


def test_a_log_gives_figures_a_ranking_a_plot_and_a_twin():
    result = run("identify", saved(sign=-1), "--test", saved("other.csv", sign=-1, seed=1), "--json")
    found = json.loads(result.stdout)
    assert {term: found[term] for term in TRUTH} == pytest.approx(TRUTH, rel=0.01)
    assert found["polarity"] == -1
    assert "sign is reversed" in found["notes"][0]
    errors = {one["model"]: one["rms_error"] for one in found["ranking"]}
    assert {"basic", "stribeck", "lugre", "maxwell-slip", "rtnn", "multi-model", "safis"} <= set(errors)
    assert list(errors.values()) == sorted(errors.values())
    assert errors["basic"] < errors["safis"] < 2
    assert found["tests"][0]["rms_error"] < 0.01 * found["tests"][0]["spread"]
    assert "lugre" in result.stderr
    tracked = json.loads(
        run("run", found["twin"], "--fast", "--law", "pid-ff", "--duration", 5, "--json").stdout
    )
    assert tracked["fault"] is None
    assert Path(found["plot"]).read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("speed", [False, True])
def test_the_twin_moves_as_the_logged_motor_did(speed):
    identify(saved(sign=-1, speed=speed), "--basic", "--twin", "twin.toml", "--full-scale", 4)
    rig = load_rig("twin.toml")
    plant, log = make_plant(rig.sim, rig.rig.counts_per_unit), motor_log(seed=5, samples=300)
    for command in log.command[:-1]:
        plant.state["ports"]["command"][0] = command / 4
        plant.advance(plant.state, 0.01)
    assert rig.rig.unit == ("rev" if speed else "unit")
    assert plant.state["ports"]["position"][0] * (60 if speed else 1) == pytest.approx(
        -log.measured[-1], abs=0.05
    )


def test_our_own_recording_gives_the_rig_back():
    run("run", "gearmotor", "--fast", "--law", "pid", "--duration", 30, "--log", "run.log")
    found = identify("run.log")
    truth = {
        "inertia": 1 / 500,
        "viscous": 16.7 / 500,
        "coulomb": 0.074,
        "stribeck_speed": 0.5,
        "lag_s": 0.005,
        "ripple": 0.15,
        "coulomb_skew": (0.12 - 0.102) / (0.12 + 0.102),
    }
    assert found["best"]["model"] == "lugre + ripple + skew"
    assert load_rig(found["twin"]).sim.friction.coulomb == pytest.approx((0.08, 0.068), rel=0.02)
    assert {term: found["best"][term] for term in truth} == pytest.approx(truth, rel=0.08)
    assert load_rig(found["twin"]).rig.counts_per_unit == pytest.approx(8192 / (2 * np.pi), rel=1e-4)


def test_a_recording_with_a_motor_table_gives_physical_units():
    motor = "supply_v = 12.0\nresistance_ohm = 3.0\ntorque_constant = 0.4\n"
    Path("rig.toml").write_text(
        '[rig]\ndriver = "sim"\nunit = "rad"\ncounts_per_unit = 5000\n'
        '[limits]\nposition = "none"\nspeed = 40.0\nfollowing_error = 1.0\n'
        "[sim]\ninertia = 0.003\nviscous = 0.01\n[sim.friction]\ncoulomb = 0.1\n"
        f'[sim.drive]\nkind = "voltage"\n{motor}[motor]\n{motor}'
    )
    sweep = ("--reference", "chirp:amplitude=0.5", "--duration", 8)
    run("run", "rig.toml", "--fast", "--mode", "command", *sweep, "--log", "run.mcap")
    found = identify("run.mcap", "--basic")["physical"]
    truth = {"inertia": 0.003, "viscous": 0.01, "coulomb": 0.1}
    assert {term: found[term] for term in truth} == pytest.approx(truth, rel=0.05)
    assert found["intervals"]["coulomb"][0] < found["coulomb"] < found["intervals"]["coulomb"][1]
    assert "loads in N m" in run("identify", "run.mcap", "--basic").stdout


def test_no_file_is_replaced_unasked():
    log = saved(speed=True, noise=0.1, samples=300)
    Path("log-twin.toml").write_text("mine")
    assert "exists" in refusal(log, "--twin", "log-twin.toml")
    assert "Twin: log-twin-2.toml" in run("identify", log).stdout
    assert Path("log-twin.toml").read_text() == "mine"
    identify(log, "--basic", "--twin", "log-twin.toml", "--overwrite")
    assert load_rig("log-twin.toml").simulated


def test_mistakes_get_a_message():
    log = saved()
    assert "not both" in refusal(log, "--position", 3, "--speed", 3)
    assert "two roles" in refusal(log, "--command", 3, "--position", 3)
    assert "no column 'angle'" in refusal(log, "--position", "angle")
    assert "finite" in refusal(log, "--period", "nan")
    assert "some a speed" in refusal(log, saved("speed.csv", speed=True))
    assert "Cannot read" in refusal("absent.csv")


def test_a_command_that_has_nothing_to_do_with_the_motion_gives_no_figures():
    motion, other = motor_log(speed=True), motor_log(seed=1)
    write_csv("log.csv", "t,pwm,speed", motion.time_s, other.command, motion.measured)
    assert "does not explain the motion" in refusal("log.csv", "--basic")


def test_a_log_too_slow_for_its_motor_gives_no_inertia():
    found = identify(saved(truth=TRUTH | {"inertia": 1e-4}, speed=True, noise=0.1), "--basic")
    assert found["inertia"] is None
    assert found["coulomb"] == pytest.approx(0.3, rel=0.05)
    assert "ten or more samples to a time constant" in " ".join(found["notes"])


def test_coasting_does_not_pass_for_the_end_of_the_dead_band():
    band = identify(saved(samples=20_000), "--basic")["dead_band"]
    # The true edges are 0.22 forward and 0.38 backward.
    assert band == pytest.approx({"keeps_moving_from": 0.22, "stays_still_up_to": 0.38}, abs=0.07)


def test_a_very_long_log_is_fitted_in_stretches(monkeypatch):
    monkeypatch.setattr(identification, "MAX_SAMPLES", 3000)
    found = identify(saved(samples=6000), "--basic")
    assert "3,000 of the 6,000 samples" in found["notes"][0]
    assert found["inertia"] == pytest.approx(0.02, rel=0.02)


def real(shared, pattern, *options):
    return identify(*sorted((shared / "logs").glob(pattern)), *options)


def test_emps_gives_the_published_figures(shared):
    found = real(
        shared, "emps/DATA_EMPS.mat", "--time", "t", "--command", "vir", "--position", "qm", "--basic"
    )
    newtons = {term: 35.15065 * found[term] for term in TRUTH}
    assert newtons.pop("offset") == pytest.approx(-3.1648, rel=0.02)
    assert newtons == pytest.approx({"inertia": 95.1089, "viscous": 203.5034, "coulomb": 20.3935}, rel=0.01)


def test_triangle_sweep(shared):
    found = real(shared, "triangle-sweep/exp1.csv", "--basic")
    assert found["polarity"] == -1
    assert 140 <= found["dead_band"]["keeps_moving_from"] <= 150
    assert "does not increase" in refusal(*(shared / "logs").glob("triangle-sweep/*kp050.csv"))


def test_gearmotor_steps(shared):
    found = real(shared, "gearmotor-steps/*.csv", "--basic")
    band = found["dead_band"]
    assert len(found["logs"]) == 7
    assert band["stays_still_up_to"] < 0.19 * 5319 < 0.25 * 5319 < band["keeps_moving_from"]
    assert (5201 - found["coulomb"] - found["offset"]) / found["viscous"] == pytest.approx(1440, rel=0.02)


def test_prbs(shared):
    folder = shared / "logs/prbs"
    found = real(shared, "prbs/*prbs*", "--basic", "--test", folder / "DCmotor_step_open_exp.csv")
    assert found["offset"] is None
    assert "Coulomb friction and offset cannot be told apart" in found["notes"][0]
    assert found["tests"][0]["rms_error"] < 0.7 * found["tests"][0]["spread"]
    assert "not a time series" in refusal(folder / "DCmotor_static_gain_response.csv")


@pytest.mark.parametrize(
    ("pattern", "options", "time_constants_s"),
    [
        ("tachometer/PRBS*", ("--period", 0.002), (0.005, 0.03)),
        ("staircase/curvita.csv", (), (0.1, 1)),
        ("staircase/putty.csv", (), (0.1, 1)),
        ("wrapping-angle/*.csv", (), (0.01, 0.03)),
    ],
)
def test_other_real_logs_fit(shared, pattern, options, time_constants_s):
    low, high = time_constants_s
    assert low < real(shared, pattern, "--basic", *options)["time_constant_s"] < high


def test_servo_pendulum(shared):
    found = real(shared, "servo-pendulum/kp[148]00*", "--basic", "--twin", "twin.toml")
    assert found["inertia"] == pytest.approx(0.072, rel=0.05)
    assert 0.38 < found["viscous"] < 0.44
    assert 4.9 < found["gravity"] < 5.3
    assert found["intervals"]["load_friction"][0] > 0.2
    tracked = run("run", "twin.toml", "--fast", "--reference", "sine:amplitude=0.3,frequency=0.3", "--json")
    assert json.loads(tracked.stdout)["rms_error"] < 0.02


PWM_MOTOR = {"inertia": 0.01, "viscous": 0.1, "coulomb": 30}
AWKWARD_LOGS = {
    "deadband-ramp.csv": {"coulomb": 0.15},
    "late-voltage.csv": PWM_MOTOR | {"lag_s": -0.04},
    "pendulum.csv": {"inertia": 0.07, "viscous": 0.43, "coulomb": 0.3, "gravity": 5},
    "counts-per-sample.csv": {"inertia": 0.2, "viscous": 1, "coulomb": 10},
    "pwm-and-direction.csv": PWM_MOTOR,
    "plotjuggler.csv": PWM_MOTOR,
    "labview.lvm": PWM_MOTOR,
    "structure-with-time.mat": PWM_MOTOR,
    "bracketed-table.txt": PWM_MOTOR,
    "sysid.json": {"inertia": 0.4, "viscous": 4, "coulomb": 1.2},
}


@pytest.mark.parametrize("name", AWKWARD_LOGS)
def test_awkward_logs_give_the_motor_that_made_them(shared, name):
    found, truth = identify(shared / "cases" / name, "--basic"), AWKWARD_LOGS[name]
    assert {term: found[term] for term in truth} == pytest.approx(truth, rel=0.02)


def test_awkward_logs_give_their_dead_band(shared):
    ramp = identify(shared / "cases/deadband-ramp.csv", "--basic")["dead_band"]
    assert list(ramp.values()) == pytest.approx([0.15, 0.15], abs=0.02)
    assert identify(shared / "cases/coarse-speed.csv", "--basic")["dead_band"]["keeps_moving_from"] == 20


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("noisy-staircase.csv", "the driver saturates. Take the basic figures as rough"),
        ("peak-below-one.csv", "not in proportion to the command"),
        ("speed-unit.csv", " rad/s   chosen"),
    ],
)
def test_awkward_logs_say_how_to_read_their_figures(shared, name, said):
    printed = run("identify", shared / "cases" / name).stdout
    assert said in printed
    assert "breakaway_forward" not in printed


def test_real_logs_that_lack_something(shared):
    assert "--period" in refusal(shared / "logs/tachometer/PRBS-FS500.csv")
    assert "input never varies" in refusal(shared / "logs/constant-input/SID.csv")


def test_a_drive_that_coasts_gives_no_single_inertia(shared):
    """It speeds up in two samples, and takes ten to run down."""
    found = real(shared, "tachometer/Escada*", "--basic", "--period", 0.002)
    assert found["inertia"] is None
    assert 5 / found["viscous"] == pytest.approx(4.24, rel=0.15)
