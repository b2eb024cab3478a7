import pickle

import numpy as np
import pytest

from stiction.controller.learners.models import MultiModel, PublishedSafis, Rtnn, Safis
from stiction.errors import InputError


def lagging_system(seed, count=2000):
    """Inputs, in units far from 1, and the next output. The last input column is the last output."""
    random = np.random.default_rng(seed)
    drive, output = np.repeat(random.uniform(-12, 12, count // 10), 10), np.full(count + 1, 900.0)
    for k in range(count):
        output[k + 1] = 900 + 0.7 * (output[k] - 900) + 40 * np.tanh(drive[k] / 10)
    return np.column_stack([drive, output[:-1]]), output[1:]


# The sizes are those of the other tests, so that the kernels are compiled once.
MODELS = {
    "rtnn": (lambda: Rtnn(3), 3, 0.06),
    "multimodel": (lambda: MultiModel(3), 3, 0.06),
    "safis": (lambda: Safis(8), 2, 0.01),
    "published": (lambda: PublishedSafis(8), 2, 0.3),
}


def case(name, seed):
    make, columns, tolerance = MODELS[name]
    inputs, targets = lagging_system(seed)
    return make(), np.column_stack([np.ones((len(inputs), columns - 2)), inputs]), targets, tolerance


@pytest.mark.parametrize("name", MODELS)
def test_predicts_data_that_it_has_not_seen(name):
    model, inputs, targets, tolerance = case(name, 0)
    model.fit(inputs, targets, epochs=2)
    _, inputs, targets, _ = case(name, 1)
    assert np.std(model.predict(inputs) - targets) < tolerance * np.std(targets)


@pytest.mark.parametrize("name", MODELS)
def test_a_free_run_uses_its_own_predictions(name):
    model, inputs, targets, _ = case(name, 0)
    model.fit(inputs, targets)
    inputs[1:, -1] = 0.0
    free = model.predict(inputs, feedback={inputs.shape[1] - 1: 1})
    inputs[1:, -1] = free[:-1]
    np.testing.assert_allclose(model.predict(inputs), free)


@pytest.mark.parametrize("name", MODELS)
def test_learning_in_pieces_with_predictions_and_a_pickle_between_is_the_same(name):
    whole, inputs, targets, _ = case(name, 0)
    pieces = MODELS[name][0]().fit(inputs, targets)
    expected = whole.fit(inputs, targets).partial_fit(inputs[:100], targets[:100])
    first = pieces.partial_fit(inputs[:40], targets[:40])
    pieces.predict(inputs)
    rest = pickle.loads(pickle.dumps(pieces)).partial_fit(inputs[40:100], targets[40:100])
    np.testing.assert_array_equal(np.append(first, rest), expected)


def test_an_unknown_target_teaches_nothing():
    model, inputs, targets, _ = case("safis", 0)
    before = model.fit(inputs, targets).predict(inputs)
    np.testing.assert_array_equal(model.partial_fit(inputs, np.full(len(inputs), np.nan)), before)


def test_centres_are_in_the_inputs_units():
    model, inputs, targets, _ = case("safis", 0)
    model.fit(inputs, targets)
    assert model.centres.shape == (model.rules, 2)
    assert all(np.isclose(inputs, centre).all(axis=1).any() for centre in model.centres)


GOOD = np.arange(8.0).reshape(4, 2)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Safis().predict(GOOD), "fit first"),
        (lambda: Safis(0), "at least 1"),
        (lambda: Safis(nois=1.0), "Its settings are"),
        (lambda: Safis(noise=float("nan")), "noise"),
        (lambda: Rtnn(rate=float("inf")), "infinite"),
        (lambda: Safis().fit(GOOD, [1, 2]), "each of the 4 rows"),
        (lambda: Safis().fit([["a"]], [1]), "numbers"),
        (lambda: Safis().fit([], []), "no target"),
        (lambda: Safis().fit([[0, 1], [np.nan, 2]], [1, 2]), "Row 1"),
        (lambda: Safis().fit(GOOD, [1, 2, 3, 4], epochs=0), "epochs"),
        (lambda: Safis(5000).fit(GOOD, [1, 2, 3, 4]), "limit"),
        (lambda: Safis(8).fit(GOOD, [1, 2, 3, 4]).predict(GOOD[:, 0]), "2 input columns"),
        (lambda: Safis(8).fit(GOOD, [1, 2, 3, 4]).predict(GOOD, {2: 1}), "feedback"),
        (lambda: MultiModel(schedule=2).fit(GOOD, [1, 2, 3, 4]), "schedule"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()
