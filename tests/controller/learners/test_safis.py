import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stiction.controller.learners.safis import (
    SafisSettings,
    safis_layout,
    safis_learn,
    safis_predict,
    safis_start,
)
from stiction.controller.learners.safis_published import (
    PublishedSettings,
    published_gradient,
    published_layout,
    published_learn,
    published_predict,
    published_start,
)
from stiction.kernel import bind
from stiction.records import allocate, cells
from tests import transcriptions
from tests.allocations import allocations_in

CAPACITY = 8
# Thresholds at which rules keep coming and going.
RESTLESS = {"min_distance": 0.5, "decay": 0.98, "grow_above": 0.002, "prune_below": 0.005}
EXTENDED = SafisSettings(**RESTLESS, noise=0.01)
PUBLISHED = PublishedSettings(**RESTLESS, drift=0.01)
KINDS = {
    "extended": (safis_layout, safis_start, EXTENDED, safis_learn, transcriptions.Safis),
    "published": (
        published_layout,
        published_start,
        PUBLISHED,
        published_learn,
        transcriptions.PublishedSafis,
    ),
}


def new_network(kind):
    make_layout, start, settings, learn, _ = KINDS[kind]
    net = allocate(make_layout(2, CAPACITY))
    start(net, settings)
    return net, bind(learn, net, then=(0.0,))


def samples(count):
    inputs = np.random.default_rng(0).uniform(-1, 1, (count, 2))
    return inputs, np.sin(3 * inputs[:, 0]) * np.maximum(inputs[:, 1], 0.0)


def trained(kind):
    net, learn = new_network(kind)
    for net["input"], target in zip(*samples(500), strict=True):
        learn(target)
    return net


@pytest.mark.parametrize("kind", KINDS)
def test_agrees_with_the_equations_through_growth_and_pruning(kind):
    net, learn = new_network(kind)
    plain, counts = KINDS[kind][-1](2, CAPACITY, KINDS[kind][2]), []
    for row, target in zip(*samples(1500), strict=True):
        net["input"] = row
        assert target - learn(target) == pytest.approx(plain.sample(row, target), abs=1e-7)
        assert net["rules"]["count"] == len(plain.mu)
        counts.append(len(plain.mu))
    assert {-1, 1} <= set(np.diff(counts))


def test_winner_gradient_agrees_with_finite_differences():
    net = trained("published")
    net["input"] = (0.3, 0.4)
    output = published_predict(net)
    winner = int(net["rules"]["nearest"])
    published_gradient(net, winner, output)
    places = [(net["consequent"], winner), (net["rules"]["width"], winner)]
    places += [(net["rules"]["centre"], (winner, i)) for i in range(2)]
    for slope, (array, index) in zip(net["filters"][winner]["gradient"], places, strict=True):
        array[index] += 1e-7
        assert slope == pytest.approx((published_predict(net) - output) / 1e-7, rel=1e-4)
        array[index] -= 1e-7


def test_shared_gradient_agrees_with_finite_differences():
    net = trained("extended")
    output, ekf = safis_predict(net), net["ekf"]
    assert ekf["size"] > 3
    for index, slope in enumerate(ekf["gradient"][: ekf["size"]].copy()):
        ekf["weight"][index] += 1e-3
        assert slope == pytest.approx((safis_predict(net) - output) / 1e-3, abs=1e-9)
        ekf["weight"][index] -= 1e-3


def test_far_from_all_rules_the_output_is_one_rules_own():
    net = trained("published")
    net["input"] = (1e4, -2e4)
    assert published_predict(net) in net["consequent"][: net["rules"]["count"]]


@pytest.mark.parametrize("kind", KINDS)
def test_allocates_nothing_in_100_000_samples_of_growth_and_pruning(kind):
    net, learn = new_network(kind)
    point, count = cells(net)["input"][0], cells(net)["rules"]["count"]
    inputs, targets = samples(100_000)
    counts = np.zeros(len(inputs), int)

    def work():
        for index, target in enumerate(targets.tolist()):
            point[:] = inputs[index]
            learn(target)
            counts[index] = count[0]

    assert allocations_in(work) == 0
    assert np.sum(np.diff(counts) > 0) > CAPACITY and np.sum(np.diff(counts) < 0) > 2


@given(
    st.sampled_from(list(KINDS)),
    st.lists(st.lists(st.floats(-5, 5) | st.floats(), min_size=3, max_size=3), min_size=10, max_size=60),
)
def test_stays_within_capacity_and_finite_for_any_samples(kind, rows):
    net, learn = new_network(kind)
    for *net["input"], target in rows:
        learn(target)
        count = net["rules"]["count"]
        assert 0 <= count <= CAPACITY
        assert (net["rules"]["width"][:count] > 0.0).all()
        for ekf in [net["ekf"]] if kind == "extended" else net["filters"][:count]:
            assert (ekf["diagonal"][: ekf["size"]] > 0.0).all()
    net["input"] = (0.1, 0.2)
    assert np.isfinite(safis_predict(net) if kind == "extended" else published_predict(net))
