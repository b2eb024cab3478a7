"""pid, pid-ff and adrc."""

import msgspec
import numpy as np
import pyadrc
import pytest
from scipy.signal import lfilter

from stiction.controller.laws.classic.adrc import Adrc, adrc_fraction, tuned_options
from stiction.controller.laws.classic.feedforward import PidFeedForward
from stiction.controller.laws.classic.pid import Pid
from stiction.controller.laws.interface import WINDOW
from stiction.controller.model.linear import loop_margins
from stiction.controller.model.tuning import Gains, MotorModel
from stiction.errors import InputError
from stiction.records import fill
from tests.rigs import GAINS, MODEL
from tests.tracked import SETUP, first_signals


def setup(**changed):
    return msgspec.structs.replace(SETUP, **changed)


def step(law, signals, position, **changed):
    fill(signals, position=position, **changed)
    law.step(law.state, signals)
    fill(signals, starting=False, fresh=True, elapsed_ticks=1, applied=signals["command"])
    return float(signals["command"][0])


def test_pid_is_the_textbook_one_on_every_axis():
    errors = np.random.default_rng(0).normal(0.0, 0.01, (50, 3))
    errors[0] = 0.0
    law, signals, commands = Pid(setup(axes=3, resolution=0.0)), first_signals(), []
    for error in errors:
        step(law, signals, -error)
        commands.append(signals["command"].copy())
    rate = lfilter([1.0, -1.0], [GAINS.filter_s + 0.01, -GAINS.filter_s], errors, axis=0)
    expected = GAINS.kp * errors + GAINS.ki * 0.01 * errors.cumsum(axis=0) + GAINS.kd * rate
    np.testing.assert_allclose(commands, expected, atol=1e-12)


@pytest.mark.parametrize("sign", [-1.0, 1.0])
def test_pid_does_not_wind_up(sign):
    law, signals = Pid(SETUP), first_signals(Gains(kp=2.0, ki=50.0))
    for error in np.linspace(0.0, 1.0, 300):
        step(law, signals, -sign * error)
    assert step(law, signals, 0.0) == 0.0


@pytest.mark.parametrize("ki", [30.0, 0.0])
def test_new_gains_make_no_bump(ki):
    law, signals = Pid(SETUP), first_signals()
    before = [step(law, signals, -0.02) for _ in range(10)][-1]
    signals["gains"] = (8.0, ki, 0.2, 0.01)
    assert step(law, signals, -0.02) == pytest.approx(before + ki * 0.01 * 0.02, abs=2e-3)
    if not ki:
        assert [step(law, signals, -0.02) for _ in range(900)][-1] == pytest.approx(8.0 * 0.02)


def test_skipped_ticks_and_stale_samples_make_no_spike():
    law, signals = Pid(SETUP), first_signals(Gains(kp=0.0, kd=0.1))
    step(law, signals, 0.0)
    assert step(law, signals, -0.01) == pytest.approx(0.1)
    assert step(law, signals, -0.05, elapsed_ticks=4) == pytest.approx(0.1)
    assert step(law, signals, 9.0, fresh=False) == pytest.approx(0.1)
    assert step(law, signals, -0.07) == pytest.approx(0.1)


@pytest.mark.parametrize("sign", [-1.0, 1.0])
def test_pid_ff_inverts_the_model_for_the_time_when_its_command_acts(sign):
    law, signals = PidFeedForward(setup(model=MODEL)), first_signals(Gains(kp=0.0))
    times = (np.arange(WINDOW) - 3) * 0.01
    signals["reference"][0] = sign * (2.0 * times + 0.5 * 30.0 * times**2)
    speed = 2.0 + 30.0 * (MODEL.lag_s + 0.005)
    friction = MODEL.coulomb_forward if sign > 0 else MODEL.coulomb_backward
    assert step(law, signals, 0.0) == pytest.approx(
        sign * ((30.0 + MODEL.viscous * speed) / 500.0 + friction)
    )


@pytest.mark.parametrize(("options", "gravity"), [({}, 0.2), ({"gravity": 0.1}, 0.1)])
def test_pid_ff_carries_an_arms_weight(options, gravity):
    arm = msgspec.structs.replace(MODEL, gravity=0.2, gravity_rate=2.0, gravity_phase_rad=0.3)
    law, signals = PidFeedForward(setup(model=arm, options=options)), first_signals(Gains(kp=0.0))
    signals["reference"][0] = 0.5
    assert step(law, signals, 0.5) == pytest.approx(gravity * np.sin(1.3))


def test_adrc_gives_the_commands_of_pyadrc_and_of_its_own_fraction():
    law = Adrc(setup(options={"gain": 400.0, "bandwidth": 12.0, "observer_bandwidth": 60.0}))
    # pyadrc puts the poles at `w_cl`, and the observer's `k_eso` times further out.
    peer = pyadrc.StateSpace(order=2, delta=0.01, b0=400.0, w_cl=12.0, k_eso=5.0)
    positions = np.r_[0.0, np.random.default_rng(0).normal(0.0, 0.01, 99)]
    signals = first_signals()
    ours = [step(law, signals, position) for position in positions]
    numerator, denominator = adrc_fraction(np.array([[400.0, 12.0, 60.0]]), 0.01)
    np.testing.assert_allclose(ours, lfilter(numerator[0], denominator[0], -positions), atol=1e-10)
    signals["reference"][0] = 0.3
    ours += [step(law, signals, position) for position in positions]
    theirs = [0.0]
    for reference in (0.0, 0.3):
        for position in positions:
            theirs.append(peer(position, theirs[-1], reference))
    np.testing.assert_allclose(ours, theirs[1:], atol=1e-10)


@pytest.mark.parametrize("model", [MODEL, MotorModel(gain=3.7, viscous=2.1, lag_s=0.012)])
def test_adrc_defaults_use_up_the_same_margin_as_pid(model):
    options = tuned_options(setup(model=model, resolution=1e-7))
    row = np.array([[options.gain, options.bandwidth, options.observer_bandwidth]])
    found = loop_margins(model, tuple(part[0] for part in adrc_fraction(row, 0.01)), 0.01)
    assert found.stable and 1.9 < found.sensitivity_peak <= 2.0


@pytest.mark.parametrize(
    ("law", "changed", "message"),
    [
        (Pid, {"gains": None}, "stiction tune"),
        (PidFeedForward, {}, "stiction tune"),
        (PidFeedForward, {"model": MODEL, "options": {"culomb": 1.0}}, "culomb"),
        (Adrc, {"options": {"gain": 1.0}}, "observer_bandwidth"),
        (Adrc, {"model": MODEL, "axes": 3}, "one axis"),
    ],
)
def test_a_law_that_lacks_something_says_what(law, changed, message):
    with pytest.raises(InputError, match=message):
        law(setup(**changed))
