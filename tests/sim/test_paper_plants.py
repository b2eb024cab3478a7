import math

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from stiction.sim import paper, scara


def drive(plant, commands, period_s=0.01):
    ports, positions = plant.state["ports"], []
    for ports["command"] in commands:
        plant.advance(plant.state, period_s)
        positions.append(ports["position"].copy())
    return np.array(positions)


def test_paper_plant_follows_equations_18_to_20():
    commands = np.repeat(np.random.default_rng(0).uniform(-0.6, 0.6, 50), 4)
    commands[:4] = 0.1  # Stuck at first.
    x1, x2, expected = 0.0, 0.0, []
    for u in 20 * commands:
        v = x2 - x1
        if v > 0.001:
            friction = 4.2 - 1.8 * (1 - math.exp(-v / 0.1)) + 0.5 * v
        elif v < -0.001:
            friction = -4.0 + 1.7 * (1 - math.exp(v / 0.1)) + 0.5 * v
        else:
            friction = np.clip(u, -4.0, 4.2)
        x1, x2 = x2, -0.025 * x1 - 0.3 * x2 + 0.8 * u - 0.1 * friction
        expected.append(0.1 * x1)
    np.testing.assert_allclose(drive(paper.make(paper.PaperSettings()), commands)[:, 0], expected, atol=1e-12)


def test_paper_plant_chatters_and_more_so_once_its_friction_changes():
    output = drive(paper.make(paper.PaperSettings(change_at_s=1.0)), [0.5 * 1.325 / 0.08 / 20] * 200)[:, 0]
    assert sorted(output[98:100]) == pytest.approx([0.4620, 0.5372], abs=1e-4)
    assert np.ptp(output[-2:]) > 1.5 * np.ptp(output[98:100])


def test_paper_plant_steps_every_10_ms_however_it_is_advanced():
    whole = drive(paper.make(paper.PaperSettings()), [0.3] * 20)
    np.testing.assert_array_equal(drive(paper.make(paper.PaperSettings()), [0.3] * 80, 0.0025)[3::4], whole)


@pytest.mark.parametrize("scale", [1.0, 1.2])
def test_scara_agrees_with_another_solver(scale):
    def slope(t, state):
        (_, q2, _), v = state[:3], state[3:]
        c, s = 0.72 * math.cos(q2), 0.72 * math.sin(q2)
        inertia = scale * np.array([[2.124 + 2 * c, 0.4907 + c, 0], [0.4907 + c, 0.4907, 0], [0, 0, 0.5]])
        coriolis = scale * np.array([-s * (2 * v[0] * v[1] + v[1] ** 2), s * v[0] ** 2, 0])
        friction = 12 * v + 0.02 * np.sign(v) + 3 * math.sin(3 * t)
        free = np.array([60, 45, 10]) - coriolis - [0, 0, -4.9] - friction - 5 * math.sin(2 * t)
        return np.append(v, np.linalg.solve(inertia, free))

    expected = solve_ivp(slope, (0, 1), np.zeros(6), rtol=1e-8, atol=1e-9).y[:3, -1]
    got = drive(scara.make(scara.ScaraSettings(mass_scale=scale)), [(0.2, 0.15, 0.1)] * 100)
    np.testing.assert_allclose(got[-1], expected, atol=2e-4)


def test_scara_is_braked_until_it_has_a_command():
    waited, prompt = (scara.make(scara.ScaraSettings()) for _ in range(2))
    assert not drive(waited, [0.0] * 70).any()
    np.testing.assert_array_equal(drive(waited, [0.1] * 10), drive(prompt, [0.1] * 10))


def test_scara_noise_follows_the_seed():
    def end(seed):
        return drive(scara.make(scara.ScaraSettings(command_noise=0.01), seed), [0.1] * 20)[-1].tolist()

    assert end(1) == end(1) != end(2)
