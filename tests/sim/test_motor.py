"""The motor and its friction laws, against closed forms, published figures and a stiff solver."""

import math

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from stiction.kernel import bind
from stiction.sim.motor_settings import MotorSettings
from stiction.sim.plants import make_plant

PEAKED = {"coulomb": [0.2, 0.1], "breakaway": [0.3, 0.18], "stribeck_speed": 0.5}
LAWS = {
    "coulomb": {"coulomb": [0.2, 0.1]},
    "stribeck": PEAKED,
    "karnopp": PEAKED,
    "dahl": {"coulomb": [0.2, 0.1], "stiffness": 100.0},
    "lugre": PEAKED | {"stiffness": 100.0},
    "maxwell-slip": PEAKED | {"stiffness": 100.0},
}


def settings(law=None, drive=(), friction=(), **more):
    """Torque equals command, on an inertia of 0.01."""
    table = {"inertia": 0.01, "drive": {"kind": "torque", "full_torque": 1.0, **dict(drive)}}
    table["friction"] = ({"law": law, **LAWS[law]} if law else {}) | dict(friction)
    return msgspec.convert(table | more, MotorSettings)


def run(motor, commands, period_s=0.01, seed=0):
    """The ports after each period."""
    plant = make_plant(motor, 1000.0, seed)
    ports, advance = plant.state["ports"], bind(plant.advance, plant.state, period_s)
    seen = np.zeros(len(commands), ports.dtype)
    for tick, command in enumerate(commands):
        ports["command"][0] = command
        advance()
        seen[tick] = ports
    return {name: seen[name][:, 0] for name in ("position", "speed", "count", "current_a")}


def test_lugre_gives_the_stick_slip_of_canudas_de_wit_1995():
    contact = {
        "coulomb": 1.0,
        "breakaway": 1.5,
        "stribeck_speed": 1e-3,
        "stiffness": 1e5,
        "damping": 1e5**0.5,
    }
    motor = settings("lugre", {"full_torque": 10.0}, contact, inertia=1.0, viscous=0.4, load={"spring": 2.0})
    time_s = np.arange(1, 14001) * 1e-3
    # The far end of the 2 N/m spring moves at 0.1 m/s.
    seen = run(motor, 2.0 * 0.1 * (time_s - 0.0005) / 10.0, 1e-3)
    slips_s = time_s[1:][np.diff((seen["speed"] > 0.01).astype(int)) > 0]
    assert slips_s[0] == pytest.approx(7.458, abs=0.002)
    assert slips_s[1] - slips_s[0] == pytest.approx(6.363, abs=0.003)
    assert (2.0 * (0.1 * time_s - seen["position"])).max() == pytest.approx(1.508, abs=0.001)


@pytest.mark.parametrize("stiffness", [100.0, 1e5])
def test_lugre_agrees_with_a_stiff_solver(stiffness):
    damping = math.sqrt(stiffness * 0.01)

    def slopes(_, state, torque):
        _, speed, bristle = state
        coulomb, breakaway = (0.2, 0.3) if speed > 0 else (0.1, 0.18)
        level = coulomb + (breakaway - coulomb) * math.exp(-((speed / 0.5) ** 2))
        rate = speed - stiffness * abs(speed) * bristle / level
        return speed, (torque - 0.05 * speed - stiffness * bristle - damping * rate) / 0.01, rate

    state, wanted, torques = [0, 0, 0], [], [0.1, 0.25, 0.4, 0.0, -0.3, -0.15, 0.35]
    for torque in torques:
        state = solve_ivp(slopes, (0, 0.1), state, "LSODA", args=(torque,), rtol=1e-8, atol=1e-11).y[:, -1]
        wanted.append(state[0])
    motor = settings("lugre", friction={"stiffness": stiffness, "damping": damping}, viscous=0.05)
    assert run(motor, torques, 0.1)["position"] == pytest.approx(wanted, abs=0.005 * np.ptp(wanted))


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize(("command", "speed"), [(0.5, 6.0), (-0.5, -8.0)])
def test_each_law_slides_at_its_own_level_each_way(law, command, speed):
    assert run(settings(law, viscous=0.05), [command] * 400)["speed"][-1] == pytest.approx(speed, rel=1e-4)


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("side", [0, 1])
def test_each_law_holds_until_its_breakaway(law, side):
    level = LAWS[law].get("breakaway", LAWS[law]["coulomb"])[side] * (1, -1)[side]
    for share, slides in ((0.93, False), (1.05, True)):
        ramp = np.minimum(np.linspace(0, 1.5, 1200), 1) * share * level
        assert (abs(run(settings(law, viscous=0.05), ramp)["position"][-1]) > 0.1) == slides


def test_karnopp_sticks_inside_its_band_where_stribeck_creeps_on():
    flat = {"breakaway": [0.2, 0.1], "stick_speed": 1.0}
    commands = [0.4] * 10 + [0.19] * 150  # Up to a speed of 2, then slowing by 1 a second.
    assert run(settings("karnopp", friction=flat), commands)["speed"][-1] == 0.0
    assert run(settings("stribeck", friction=flat), commands)["speed"][-1] == pytest.approx(0.5, abs=0.01)


def test_dahl_gives_along_its_exponential():
    commands = np.linspace(0, 0.16, 1000)
    position = run(settings("dahl", friction={"damping": 1.0}), commands)["position"]
    assert position[-1] == pytest.approx(-0.2 / 100 * math.log(1 - 0.16 / 0.2), rel=0.01)


def test_small_loops_close_under_maxwell_slip_and_drift_under_lugre():
    commands = 0.12 * np.minimum(np.arange(2000) / 100, 1) + 0.04 * np.sin(np.arange(2000) * math.tau / 100)
    drift = {
        law: np.diff(run(settings(law), commands)["position"][[599, 1999]])[0]
        for law in ("maxwell-slip", "lugre")
    }
    assert abs(drift["maxwell-slip"]) < 1e-7 and drift["lugre"] > 1e-3


@given(st.sampled_from(["dahl", "lugre", "maxwell-slip"]), st.floats(6, 12), st.floats(0.25, 1))
def test_any_stiff_contact_behaves_as_a_rigid_one(law, decades, size):
    commands = size * np.sin(np.arange(150) / 15)
    rigid = run(settings("coulomb" if law == "dahl" else "stribeck", viscous=0.05), commands)["position"]
    stiff = run(settings(law, friction={"stiffness": 10**decades}, viscous=0.05), commands)["position"]
    assert stiff == pytest.approx(rigid, abs=0.01 * np.ptp(rigid) + 0.01)


def test_a_voltage_drive_has_its_stall_current_and_free_speed():
    winding = {"supply_v": 12.0, "resistance_ohm": 4.0, "inductance_h": 0.008, "torque_constant": 0.5}
    table = {"drive": {"kind": "voltage", **winding}}
    held = run(msgspec.convert(table | {"inertia": 1e6}, MotorSettings), [1.0] * 10, 0.002)["current_a"]
    assert held == pytest.approx(3.0 * -np.expm1(-np.arange(1, 11)), rel=1e-3)
    free = run(msgspec.convert(table | {"inertia": 0.001}, MotorSettings), [0.5] * 50)
    assert (free["speed"][-1], free["current_a"][-1]) == pytest.approx((12.0, 0.0), abs=1e-3)


def test_the_command_is_delayed_stepped_cut_by_the_dead_zone_and_reversed():
    motor = settings(drive={"command_bits": 2, "dead_zone": 0.1, "reversed": True}, lag_s=0.013)
    assert run(motor, [0.6] * 3)["speed"] == pytest.approx(-100 * (2 / 3 - 0.1) * np.array([0, 0.007, 0.017]))


def test_jitter_and_noise_follow_the_seed_and_have_their_stated_size():
    motor = settings(lag_s=0.005, jitter_s=0.002)
    gains = np.diff(run(motor, [1.0, 0.0] * 500)["speed"], prepend=0)
    lags_s = 0.01 - gains[::2] / 100
    assert (lags_s.min(), lags_s.mean(), lags_s.max()) == pytest.approx((0.003, 0.005, 0.007), abs=2e-4)
    noisy = settings(encoder={"noise_counts": 5.0})
    first, again, other = (run(noisy, [0.0] * 2000, seed=seed)["count"] for seed in (1, 1, 2))
    assert first.std() == pytest.approx(5.0, rel=0.06)
    assert (first == again).all() and (first != other).any()


@pytest.mark.parametrize(
    ("load", "rest"),
    [({"spring": 0.5}, 0.4), ({"gravity": 0.4}, math.pi / 6), ({"constant": 0.1, "spring": 1.0}, 0.1)],
)
def test_a_load_balances_the_command(load, rest):
    assert run(settings(load=load, viscous=0.1), [0.2] * 600)["position"][-1] == pytest.approx(rest, abs=1e-4)


def test_scheduled_changes_strike_on_time():
    changes = [{"at_s": 0.205, "inertia": 2.0}, {"at_s": 0.1, "friction": 1.5}, {"at_s": 0.3, "load": 0.1}]
    gained = np.diff(run(settings("coulomb", changes=changes), [0.5] * 32)["speed"], prepend=0) / 0.01
    assert gained[[9, 10, 20, 21, 30]] == pytest.approx([30, 20, 15, 10, 5])


def test_friction_ripples_and_warms_up():
    rippled = {"coulomb": 0.2, "ripple": 0.5, "ripple_rate": 2.0}
    for start, moves in ((math.pi / 4, False), (-math.pi / 4, True)):
        assert bool(run(settings(friction=rippled, start_position=start), [0.2])["speed"][0]) == moves
    cold = run(settings(friction={"coulomb": 0.2, "cold_extra": 0.5, "warm_up_s": 1.0}), [0.25] * 100)[
        "speed"
    ]
    assert 0.01 * np.argmax(cold > 0) == pytest.approx(math.log(2), abs=0.02)


def test_backlash_leaves_the_load_behind_and_a_soft_coupling_rings():
    coupling = {"inertia": 0.01, "stiffness": 50.0}
    on_load = {"encoder": {"on_load": True}}
    geared = run(settings(coupling=coupling | {"backlash": 0.1}, **on_load), [0.1] * 12)["position"]
    assert not geared[:10].any() and geared[-1] > 0  # The rotor takes 0.1 s to cross half the gap.
    time_s = np.arange(1, 101) * 0.002
    wanted = 5 * (time_s**2 / 2 - (1 - np.cos(100 * time_s)) / 100**2)
    assert run(settings(coupling=coupling, **on_load), [0.1] * 100, 0.002)["position"] == pytest.approx(
        wanted, abs=1e-5
    )


def test_a_brake_holds_a_load_only_at_zero_command():
    speed = run(settings(load={"constant": 0.1}, brake_delay_s=0.025), [0.0] * 3 + [0.01] * 3 + [0.0] * 5)[
        "speed"
    ]
    assert not speed[:3].any() and speed[3:8].all() and speed[-1] == 0


def test_a_loaded_rig_starts_at_rest():
    assert np.abs(run(settings("dahl", load={"constant": 0.05}), [0.0] * 20)["position"]).max() < 1e-12


@pytest.mark.parametrize(
    ("wrong", "remedy"),
    [
        ({"friction": {"law": "lugre", "coulomb": 0.1}}, "needs a stiffness"),
        ({"friction": {"coulomb": [0.1, -0.1]}}, "negative"),
        ({"friction": {"coulomb": 0.1, "breakaway": 0.2}}, "has no breakaway"),
        ({"friction": {"law": "stribeck", "breakaway": 0.2}}, "needs stribeck_speed"),
        ({"jitter_s": 0.001}, "more than lag_s"),
        ({"coupling": {"inertia": 1.0, "stiffness": 1e15}}, "too stiff"),
    ],
)
def test_settings_that_make_no_sense_are_refused(wrong, remedy):
    with pytest.raises(msgspec.ValidationError, match=remedy):
        settings(**wrong)
