"""`measure` against plants whose friction is known."""

import csv
import dataclasses
import json
import math
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from stiction.controller.commission.measuring import breakaway, curve, presliding, response
from stiction.controller.commission.measuring.experiments import DEFAULT, EXPERIMENTS
from stiction.controller.commission.measuring.lab import Lab, mean
from stiction.controller.commission.measuring.release import RELEASE, release, release_step
from stiction.controller.console.main import main
from stiction.controller.console.plots.measured import FIGURES
from stiction.controller.laws.interface import SIGNALS
from stiction.controller.model.feedback import margins
from stiction.controller.model.physical import Motor, physical
from stiction.controller.runtime.clock import VirtualClock
from stiction.controller.supervisor.assemble import build_law, build_rig, open_loop
from stiction.controller.supervisor.rigfile import load_rig
from stiction.controller.supervisor.stored.tuning import load_tuning
from stiction.errors import RefusedError
from stiction.hil.scenario import parse_fault
from stiction.records import allocate, fill
from stiction.sim.motor_settings import Dwell, Wave
from tests.benchmarks.measuring import measure_rig
from tests.benchmarks.rigs.fleet import true_model
from tests.benchmarks.rigs.hardware import draw_hardware

GEARMOTOR = load_rig("gearmotor")
MOTOR = Motor(torque_constant=0.384, supply_v=12.0, resistance_ohm=3.072)
ENDLESS = replace(GEARMOTOR.limits, position="none")
WITH_DROP = {f"{kind}_{way}": 0.24 for kind in ("coulomb", "breakaway") for way in ("forward", "backward")}


def gearmotor(*faults, motor=MOTOR, drive=(), plant=(), tuned=(), limits=GEARMOTOR.limits, **friction):
    """Its wiring is reversed, and its friction has no ripple."""
    sim, tuning, clock = GEARMOTOR.sim, load_tuning(GEARMOTOR), VirtualClock()
    sim = replace(
        sim,
        drive=replace(sim.drive, reversed=True, **dict(drive)),
        friction=replace(sim.friction, **{"ripple": 0} | friction),
        **dict(plant),
    )
    rig = dataclasses.replace(GEARMOTOR, sim=sim, limits=limits)
    loop = open_loop(rig, build_rig(rig, clock, map(parse_fault, faults)), clock)
    model = replace(tuning.model, polarity=-1, **dict(tuned))
    law = build_law(rig, "pid", resolution=loop.resolution, model=model, gains=tuning.gains)
    return Lab(loop, rig.limits, law, physical(motor, "rad"), "rad", math.tau)


def measured(name, lab):
    """Its figure must draw too."""
    found = EXPERIMENTS[name][0](lab)
    assert FIGURES[name.replace("-", "_")](found.tables | {"parameters": found.parameters}, lab).axes
    return found, {name: one["value"] for name, one in found.parameters.items()}


def test_an_interval_of_a_mean_is_students():
    assert mean([1.0, 2.0, 3.0]) == pytest.approx([2.0, 2.0 - 2.4841, 2.0 + 2.4841], abs=1e-4)


def test_the_curve_gives_lugres_parameters_without_back_emf_in_the_time_that_was_said():
    found, values = measured("curve", lab := gearmotor())
    assert list(values.values()) == pytest.approx([0.12, 0.102, 0.0021, 0.192, 0.1632, 0.5], rel=0.03)
    assert [np.sign(row["friction"]) for row in found.tables["curve"]] == [-1] * 9 + [1] * 9
    for row in found.tables["curve"]:
        assert row["torque_from_current"] == pytest.approx(row["friction"] + row["load"], rel=0.05)
    assert lab.time_s == pytest.approx(curve.curve_s(lab), rel=0.15)
    assert not found.notes


@pytest.mark.parametrize("cycles_a_turn", [2, 24])
def test_a_ripple_does_not_keep_in_step_with_the_places_of_an_endless_axis(monkeypatch, cycles_a_turn):
    monkeypatch.setattr(curve, "SPEEDS", 4)
    lab = gearmotor(limits=ENDLESS, ripple=0.15, ripple_rate=cycles_a_turn, ripple_phase_rad=1.5)
    for row in curve.curve(lab).tables["curve"][4:]:
        true = 0.12 + 0.072 * math.exp(-((row["speed"] / 0.5) ** 2)) + 0.0021 * row["speed"]
        assert row["friction"] == pytest.approx(true, rel=0.04)


def test_a_bridge_that_drops_volts_does_not_add_to_the_torques(monkeypatch):
    """The drop is twice the friction, and the tuning knows nothing of it."""
    monkeypatch.setattr(curve, "SPEEDS", 2)
    monkeypatch.setattr(breakaway, "REPEATS", 2)
    monkeypatch.setattr(breakaway, "RESTS_S", (0.0,))
    lab = gearmotor(drive={"drop_v": 2.0}, tuned=WITH_DROP, law="stribeck", stiffness=None, damping=None)
    found = curve.curve(lab)
    fastest = found.tables["curve"][-1]
    assert fastest["friction"] == pytest.approx(0.12 + 0.0021 * fastest["speed"], rel=0.03)
    assert fastest["torque_from_command"] > 2.5 * fastest["friction"]
    assert "from the measured current" in found.notes[0]
    assert breakaway.breakaway(lab).parameters["breakaway_forward"]["value"] == pytest.approx(0.192, rel=0.05)


def test_with_no_current_the_intervals_allow_for_what_the_bridge_may_have_lost(monkeypatch):
    monkeypatch.setattr(curve, "SPEEDS", 2)
    lab = gearmotor(drive={"drop_v": 2.0}, tuned=WITH_DROP | {"dead_zone": 0.1}, limits=ENDLESS)
    lab.runner.rig.machine.plant.state["drive"]["amps_per_torque"] = math.nan
    found = curve.curve(lab)
    fastest = found.tables["curve"][-1]
    assert fastest["low"] < 0.12 + 0.0021 * fastest["speed"] < 0.7 * fastest["friction"]
    assert "measures no current" in found.notes[0]


def test_a_motor_table_that_gives_less_than_the_current_is_pointed_out(monkeypatch):
    monkeypatch.setattr(curve, "SPEEDS", 2)
    assert "Check [motor]" in curve.curve(gearmotor(motor=replace(MOTOR, resistance_ohm=4.0))).notes[0]


def test_breakaway_is_found_both_ways_and_grows_with_the_time_at_rest(monkeypatch):
    monkeypatch.setattr(breakaway, "REPEATS", 2)

    found, _ = measured(
        "breakaway",
        gearmotor(law="stribeck", stiffness=None, damping=None, dwell=Dwell(extra=0.3, time_s=5, slip=0.002)),
    )
    rows = found.tables["breakaway"] + found.tables["breakaway_rest"]
    true = [
        (0.192 if row["friction"] > 0 else -0.1632) * (1.3 - 0.3 * math.exp(-row["rest_s"] / 5))
        for row in rows
    ]
    assert len(rows) == 11
    assert [row["friction"] for row in rows] == pytest.approx(true, rel=0.04)


def test_breakaways_intervals_allow_for_a_coarse_command(monkeypatch):
    monkeypatch.setattr(breakaway, "REPEATS", 2)
    monkeypatch.setattr(breakaway, "RESTS_S", (0.0,))
    lab = gearmotor(drive={"command_bits": 5}, law="stribeck", stiffness=None, damping=None)
    forward = breakaway.breakaway(lab).tables["breakaway"][0]
    assert forward["low"] < 0.192 < forward["high"]
    assert forward["friction"] > 1.04 * 0.192


@pytest.mark.parametrize("at_s", [0.8, 1.5, 3.0])
def test_an_encoder_that_dies_during_the_pushes_ends_them_inside_the_travel(at_s):
    lab = gearmotor(f"encoder-dead:at={at_s}")
    with pytest.raises(RefusedError, match="encoder"):
        breakaway.breakaway(lab)
    lab.runner.rig.machine.advance(2.0)
    truth = lab.runner.rig.machine.truth()
    assert -6.0 < truth.lowest < truth.highest < 6.0


@pytest.mark.parametrize("law", ["lugre", "maxwell-slip"])
def test_presliding_loops_give_the_contacts_stiffness(law):
    found, values = measured("presliding", gearmotor(law=law, stiffness=10.0, damping=None))
    assert (
        7.0 < found.parameters["lugre_stiffness"]["low"] < 10.0 < found.parameters["lugre_stiffness"]["high"]
    )
    elements = sum(values[f"maxwell_stiffness_{number}"] for number in (1, 2, 3))
    assert (values["lugre_stiffness"] if law == "lugre" else elements) == pytest.approx(10.0, rel=0.1)


@pytest.mark.parametrize(
    ("plant", "cycle_s", "cause"),
    [({"cogging": (Wave(amplitude=0.06, period=0.05),)}, 3.0, "cogging"), ({}, 0.2, "inertia")],
)
def test_loops_that_are_not_the_contacts_alone_give_no_stiffness(monkeypatch, plant, cycle_s, cause):
    monkeypatch.setattr(presliding, "CYCLE_S", cycle_s)
    found = presliding.presliding(gearmotor(plant=plant, stiffness=10.0, damping=None))
    assert found.tables["presliding"]
    assert not found.parameters
    assert f"because {cause}" in found.notes[0]


def test_a_loop_that_closes_far_from_its_reference_goes_back_slowly():
    lab = gearmotor(limits=replace(ENDLESS, following_error=1.0))
    rows, run = [], lab.runner.run
    lab.runner.run = lambda job, watch: rows.append(outcome := run(job, watch)) or outcome
    _, state = release(lab, 0.0, 1.0, 2.0, 0.45, push=0.15, waiting=0.15)
    assert state["slid"]
    assert -0.6 * lab.pace < rows[-1].rows["speed"].min() < 0.0
    assert abs(rows[-1].rows["error"][-1, 0]) < 0.1  # Beyond that, the guard may doubt the count.


def test_a_weight_that_drops_when_the_guard_cuts_the_push_has_not_broken_away():
    state, signals = allocate(RELEASE), allocate(SIGNALS)
    fill(state["tracker"]["feedback"], period_s=0.01)
    fill(state, end_s=1.0, reach=0.01, ends=True)
    fill(signals, time_s=0.5, fresh=True)
    signals["command"][0], signals["position"][0] = 0.2, -0.02
    release_step(state, signals)
    assert state["withheld"] and not (state["slid"] or signals["done"])


@pytest.mark.parametrize(("gain", "ends"), [(500.0, True), (2.0, False)])
def test_only_an_axis_that_soon_stops_by_itself_is_let_go_after_a_push(gain, ends):
    lab = gearmotor(limits=ENDLESS)
    lab.model = replace(lab.model, gain=gain)
    assert release(lab, 0.0, 1.0, 1.0, 0.02, push=0.2)[1]["ends"] == ends


def test_a_heavy_axis_does_not_cook_its_winding():
    figures = measure_rig(draw_hardware(62017), ["response"])
    assert figures["worst gain, dB"][0] < 1.0


def test_a_rigid_contact_has_no_loops_and_says_so(monkeypatch):
    monkeypatch.setattr(presliding, "CYCLE_S", 0.5)
    found = presliding.presliding(gearmotor(law="stribeck", stiffness=None, damping=None))
    assert (found.tables, found.parameters) == ({}, {})
    assert "too little" in found.notes[0]


def test_an_axis_that_slides_as_soon_as_it_is_let_go_has_no_loops_and_says_so(monkeypatch):
    monkeypatch.setattr(presliding, "CYCLE_S", 0.5)
    monkeypatch.setattr(presliding, "sliding_distance", lambda _: -1.0)
    found = presliding.presliding(gearmotor())
    assert not found.tables
    assert "the axis slid" in found.notes[0]


def test_warm_up_finds_the_fall_and_its_time(monkeypatch):
    monkeypatch.setattr(curve, "WARM_UP_S", 60.0)
    _, values = measured("warm-up", gearmotor(cold_extra=0.2, warm_up_s=20.0))
    assert values["cold_friction"] - values["warm_friction"] == pytest.approx(0.2 * 0.111, rel=0.05)
    assert values["warm_up_s"] == pytest.approx(20.0, rel=0.05)


def test_the_response_and_margins_are_the_true_plants_even_if_replies_are_lost(monkeypatch):
    monkeypatch.setattr(response, "RESPONSE_S", 30.0)
    found, values = measured("response", lab := gearmotor("lost:chance=0.002"))
    plant = true_model(GEARMOTOR.sim)
    for row in found.tables["response"][:8]:
        s = 1j * math.tau * row["frequency_hz"]
        true = plant.gain / (s * (s + plant.viscous)) * np.exp(-s * (plant.lag_s + 0.005))
        assert row["plant_db"] == pytest.approx(20 * np.log10(abs(true)), abs=0.3)
        assert row["plant_deg"] % 360 == pytest.approx(np.angle(true, deg=True) % 360, abs=2.0)
        assert row["coherence"] > 0.95
    true = margins(plant, replace(lab.gains, reflex=()), 0.01)
    expected = [
        true.crossover_hz,
        true.phase_margin_deg,
        20 * math.log10(true.gain_margin),
        true.sensitivity_peak,
    ]
    assert list(values.values())[:4] == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("seed", [61004, 61005], ids=["noisy linear actuator", "heavy turntable"])
def test_the_default_set_takes_under_ten_minutes_on_a_slow_rig(seed):
    figures = measure_rig(draw_hardware(seed), DEFAULT)
    assert figures["rig time, s"][0] < 600
    assert min(figures[f"{name} points"][0] for name in DEFAULT) >= 6


def test_breakaways_intervals_hold_the_friction_of_a_contact_that_creeps():
    figures = measure_rig(draw_hardware(61025), ["breakaway"])
    assert figures["breakaway holds"].all()
    assert np.median(np.abs(figures["breakaway, %"])) < 2.0
    assert np.median(figures["breakaway half interval, %"]) < 10.0


def test_the_curves_intervals_allow_for_a_rig_that_warms_fastest_at_first():
    lab = gearmotor(cold_extra=0.3, warm_up_s=30.0)
    fastest = curve.curve(lab).tables["curve"][-1]
    mean_extra = 0.3 * 30.0 / lab.time_s * -math.expm1(-lab.time_s / 30.0)
    assert fastest["low"] < 0.12 * (1 + mean_extra) + 0.0021 * fastest["speed"] < fastest["high"]


def test_a_response_that_depends_on_the_signals_size_gets_wider_intervals(monkeypatch):
    """Under a drive that bends its command, scatter between the repeats does not show all of the error."""
    monkeypatch.setattr(response, "RESPONSE_S", 30.0)

    def widths(**drive):
        rows = response.response(gearmotor(drive=drive)).tables["response"][1:8]
        return np.median([row["plant_db_high"] - row["plant_db"] for row in rows])

    assert widths() < 0.15 < 0.4 < widths(saturation=1.0)


def measure(*words, status=0):
    result = CliRunner().invoke(main, ["measure", *words, "--fast"], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_the_command_writes_tables_and_figures_and_keeps_them_if_a_later_experiment_faults(monkeypatch):
    def fail(_):
        raise RefusedError("Fault 6")

    monkeypatch.setitem(EXPERIMENTS, "later", (fail, lambda _: 1.0))
    result = measure(
        "gearmotor", "later", "step", "--law", "pid", "--yes", "--json", "--out", "out", status=3
    )
    printed = json.loads(result.stdout)
    assert json.loads(Path("out/measured.json").read_text()) == {"version": 1} | printed
    assert "Fault 6" in result.stderr
    assert "step, 1 of 2" in result.stderr
    assert Path("out/step.pdf").read_bytes().startswith(b"%PDF")
    with Path("out/step.csv").open() as file:
        rows = np.array(
            [[float(row[name]) for name in ("position", "target")] for row in csv.DictReader(file)]
        )
    overshoot = 100 * (rows[:, 0].max() / rows[0, 1] - 1)
    assert printed["parameters"]["overshoot_percent"]["value"] == pytest.approx(overshoot, abs=0.5)
    assert overshoot > 1.0
    assert "is not empty" in measure("gearmotor", "--yes", "--out", "out", status=2).stderr


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["gearmotor", "curves"], 2, "no experiment 'curves'"),
        (["scara", "--yes"], 2, "a tuned rig with one axis"),
        (["gearmotor"], 3, "Nothing was moved"),
    ],
)
def test_nothing_moves_or_is_written_without_a_sound_request(words, status, said):
    assert said in measure(*words, "--out", "out", status=status).stderr
    assert not Path("out").exists()


def test_an_axis_that_must_speed_up_gently_still_keeps_its_sweeps_in_the_working_range():
    figures = measure_rig(draw_hardware(82090), ["curve"])
    assert np.median(np.abs(figures["curve, %"])) < 2.0


def test_steady_speeds_too_close_together_for_a_stribeck_fall_still_give_a_curve():
    assert measure_rig(draw_hardware(102099), ["curve"])["curve points"][0] >= 8
