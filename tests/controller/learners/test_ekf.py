import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stiction.controller.learners.ekf import (
    covariance,
    ekf_append,
    ekf_drift,
    ekf_layout,
    ekf_remove,
    ekf_update,
    ekf_widen,
)
from stiction.records import allocate, raw
from tests.transcriptions import kalman

SIZE = 15


def new_filter(drift=0.0, size=SIZE):
    ekf = allocate(ekf_layout(SIZE))
    for _ in range(size):
        ekf_append(ekf, 0.0, 2.0, drift)
    return ekf


def trained_filter(drift=0.0):
    ekf, random = new_filter(drift), np.random.default_rng(0)
    for _ in range(40):
        ekf["gradient"] = random.normal(size=SIZE)
        ekf_update(ekf, random.normal(), 0.1)
    return ekf


@pytest.mark.parametrize("size", [1, 4, 5, 8, 10, SIZE])  # With every count of columns left over from lanes.
def test_update_agrees_with_the_textbook_form(size):
    ekf, random = new_filter(size=size), np.random.default_rng(1)
    expected, weights = 2.0 * np.eye(size), np.zeros(size)
    for _ in range(200):
        ekf["gradient"], error = random.normal(size=SIZE), random.normal()
        gain, expected = kalman(expected, ekf["gradient"][:size], 0.1)
        weights += gain * error
        assert ekf_update(ekf, error, 0.1)
    np.testing.assert_allclose(ekf["weight"][:size], weights, atol=1e-10)
    np.testing.assert_allclose(covariance(ekf), expected, atol=1e-13)


@pytest.mark.parametrize("index", [0, 6, SIZE - 1])
def test_removing_a_weight_leaves_the_rest_as_they_were(index):
    ekf = trained_filter()
    before, weights = covariance(ekf), ekf["weight"].copy()
    ekf_remove(ekf, index)
    np.testing.assert_allclose(covariance(ekf), np.delete(np.delete(before, index, 0), index, 1), atol=1e-15)
    np.testing.assert_array_equal(ekf["weight"][:-1], np.delete(weights, index))


def test_a_round_of_drift_adds_a_step_of_noise_for_each_turn():
    ekf = trained_filter(drift=1e-3)
    before = covariance(ekf)
    for _ in range(SIZE):
        ekf_drift(ekf)
    np.testing.assert_allclose(covariance(ekf), before + SIZE * 1e-3 * np.eye(SIZE), atol=1e-15)


def test_without_data_the_variances_stop_at_the_prior():
    ekf = trained_filter(drift=0.05)
    for _ in range(10 * SIZE):
        ekf_drift(ekf)
    np.testing.assert_allclose(np.diag(covariance(ekf)), 2.0)


@pytest.mark.parametrize("bad", [math.nan, math.inf, 1e200])
def test_a_broken_sample_teaches_nothing(bad):
    ekf = trained_filter()
    before, weights = covariance(ekf), bytes(raw(ekf))
    assert not ekf_update(ekf, bad, 0.1)
    ekf["gradient"][3] = bad
    assert not ekf_update(ekf, 1.0, 0.1)
    np.testing.assert_array_equal(covariance(ekf), before)
    np.testing.assert_array_equal(ekf["weight"], allocate(ekf.dtype, weights)["weight"])


def test_stays_positive_definite_where_the_printed_form_does_not():
    ekf, printed, random = new_filter(), 2.0 * np.eye(SIZE), np.random.default_rng(2)
    least = []
    for _ in range(100):
        ekf["gradient"] = 1.0 + 1e-9 * random.normal(size=SIZE)
        _, printed = kalman(printed, ekf["gradient"], 1e-18)
        least.append(ekf["gradient"] @ printed @ ekf["gradient"])
        ekf_update(ekf, 0.0, 1e-18)
    assert min(least) < 0.0
    assert (ekf["diagonal"] > 0.0).all()


NUMBERS = st.floats(-10, 10) | st.floats()


@given(
    st.lists(
        st.tuples(st.lists(NUMBERS, min_size=3, max_size=3), NUMBERS, st.integers(0, SIZE - 1)), max_size=30
    )
)
def test_covariance_is_positive_definite_and_bounded_for_any_samples(samples):
    ekf = new_filter(drift=1e-3)
    for gradient, error, index in samples:
        ekf["gradient"] = np.roll(np.append(gradient, np.ones(SIZE - 3)), index)
        ekf_update(ekf, error, 1e-4)
        ekf_drift(ekf)
        ekf_widen(ekf, index, error)
        # U is unit triangular, so U D U' is positive definite exactly when D is positive.
        assert (ekf["diagonal"] > 0.0).all()
        product = covariance(ekf)
        np.testing.assert_array_equal(product, product.T)
        assert (np.diag(product) <= 2.0 * (1.0 + 1e-9)).all()
        assert np.isfinite(ekf["weight"]).all()
