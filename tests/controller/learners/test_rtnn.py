import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stiction.controller.learners.multimodel import (
    MultiModelSettings,
    multimodel_gain,
    multimodel_layout,
    multimodel_learn,
    multimodel_start,
    multimodel_step,
)
from stiction.controller.learners.rtnn import rtnn_gradient, rtnn_layout, rtnn_learn, rtnn_start, rtnn_step
from stiction.controller.learners.tanh import tanh
from stiction.records import allocate
from tests import transcriptions

TRAININGS = ["backpropagation", "ekf"]
INPUTS = np.random.default_rng(0).uniform(-0.6, 0.6, (300, 3))
TARGETS = 0.5 * np.sin(INPUTS[:, 0] + np.roll(INPUTS[:, 2], 1))


def new_model(single=False, **settings):
    model = allocate(multimodel_layout(3, 3))
    multimodel_start(model, MultiModelSettings(**settings), np.random.default_rng(1), single)
    return model


def respond(net, inputs):
    for row in inputs:
        net["input"] = row
        output = rtnn_step(net)
    return output


@pytest.mark.parametrize("training", TRAININGS)
def test_rtnn_agrees_with_the_equations(training):
    net = new_model(training=training, rate=0.5, momentum=0.3, drift=0.0)["lower"][0]
    plain = transcriptions.Rtnn(net)
    for row, target in zip(INPUTS, TARGETS, strict=True):
        output = respond(net, [row])
        rtnn_learn(net, target - output)
        assert output == pytest.approx(plain.sample(row, target), abs=1e-9)
    np.testing.assert_allclose(net["input_weight"], plain.B, atol=1e-8)


@pytest.mark.parametrize("training", TRAININGS)
def test_multimodel_agrees_with_the_equations(training):
    model = new_model(training=training, drift=0.0)
    plain = transcriptions.MultiModel(model)
    for row, target in zip(INPUTS, TARGETS, strict=True):
        model["input"] = row
        assert multimodel_step(model, 2.0 * row[-1]) == pytest.approx(plain.sample(row, target), abs=1e-9)
        multimodel_learn(model, target)


def test_gradient_agrees_with_finite_differences_through_time():
    first = new_model(spread=0.9)["lower"][0]

    def slope(name, index):
        up, down = first.copy(), first.copy()
        up[name][index] += 1e-6
        down[name][index] -= 1e-6
        return (respond(up, INPUTS[:30]) - respond(down, INPUTS[:30])) / 2e-6

    expected = [
        [slope("output_weight", i), slope("pole", i), *(slope("input_weight", (i, j)) for j in range(3))]
        for i in range(3)
    ]
    respond(first, INPUTS[:30])
    rtnn_gradient(first)
    np.testing.assert_allclose(first["ekf"]["gradient"], np.ravel(expected), atol=1e-8)


@pytest.mark.parametrize("single", [True, False])
def test_gain_is_the_slope_of_the_settled_output(single):
    model = new_model(single)

    def settle(second_input):
        model["input"] = (0.2, second_input, -0.1)
        return [multimodel_step(model, 0.3) for _ in range(60)][-1]

    expected = (settle(0.3 + 1e-6) - settle(0.3 - 1e-6)) / 2e-6
    assert multimodel_gain(model, 1) == pytest.approx(expected, rel=1e-4)


def test_ekf_training_is_refused_where_there_is_no_room_for_it():
    with pytest.raises(ValueError, match="ekf=True"):
        rtnn_start(allocate(rtnn_layout(3, 3, ekf=False)), MultiModelSettings(), np.random.default_rng(0))


@given(
    st.sampled_from(TRAININGS),
    st.lists(st.lists(st.floats(-3, 3) | st.floats(), min_size=4, max_size=4), max_size=40),
)
def test_networks_stay_stable_and_finite_for_any_samples(training, samples):
    model = new_model(training=training, rate=5.0, momentum=5.0, prior=100.0, noise=1e-6)
    for *row, target in samples:
        model["input"] = row
        assert abs(multimodel_step(model, row[0])) <= 1.0
        multimodel_learn(model, target)
        for net in (*model["lower"], model["upper"]):
            assert (abs(net["pole"]) < 1.0).all()
            assert np.isfinite(net["input_weight"]).all() and np.isfinite(net["output_weight"]).all()
            assert (net["ekf"]["diagonal"][: net["ekf"]["size"]] > 0.0).all()


def test_tanh_is_the_librarys_to_rounding():
    values = np.concatenate([np.linspace(-25.0, 25.0, 20_001), np.geomspace(1e-300, 1e300, 601), [-np.inf]])
    found = np.array([tanh(value) for value in values])
    np.testing.assert_allclose(found, np.tanh(values), rtol=0.0, atol=4e-16)
    assert abs(found).max() == 1.0
    assert tanh(0.0) == 0.0 and np.isnan(tanh(np.nan))
