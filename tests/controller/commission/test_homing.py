"""The search for a limit switch or the encoder's index."""

import math

import numpy as np
import pytest
from msgspec.structs import replace

from stiction.controller.commission.experiments.homing import Search, find_mark
from stiction.errors import RefusedError
from stiction.hil.faults import Injection
from stiction.sim.motor_settings import Load
from tests.benchmarks.rigs.fleet import true_model
from tests.benchmarks.tuning import Watched
from tests.controller.commission.changed_rig import built_in

LOW, HIGH = Injection(kind="limit-low", value=-7.0), Injection(kind="limit-high", value=4.0)
INDEX = Injection(kind="index")  # At odd multiples of pi.


def homed(search, *faults, start=0.0):
    rig = built_in(start_position=start)
    with Watched(rig, faults) as runner:
        runner.set_position(100.0)  # Whatever the origin was, it says nothing.
        mark = find_mark(runner, rig.limits, true_model(rig.plant), search)
    return mark - 100.0 + start, np.concatenate(runner.seen)["position"][:, 0] - 100.0 + start


@pytest.mark.parametrize(
    ("direction", "start", "switch"), [(-1, 0.0, -7.0), (1, 0.0, 4.0), (1, 4.1, 4.0), (-1, 4.1, -7.0)]
)
def test_homing_finds_a_switch_and_ends_clear_of_it(direction, start, switch):
    mark, path = homed(Search(direction=direction, reach=13.0, switch=True), LOW, HIGH, start=start)
    assert mark == pytest.approx(switch, abs=0.005)
    assert path.min() > -7.15 and path.max() < 4.15 and -6.7 < path[-1] < 3.7


@pytest.mark.parametrize(("direction", "switch", "index"), [(1, False, math.pi), (-1, True, -math.pi)])
def test_homing_finds_the_index(direction, switch, index):
    mark, _ = homed(Search(direction=direction, reach=13.0, switch=switch, index=True), LOW, HIGH, INDEX)
    assert mark == pytest.approx(index, abs=0.005)


@pytest.mark.parametrize(
    ("index", "faults", "message"),
    [
        (False, [], "No switch opened"),
        (False, [Injection(kind="limit-high")], "stays open"),
        (False, [Injection(kind="jam", at_s=1.0)], "jam"),
        (True, [LOW], "No index passed before a limit switch"),
    ],
)
def test_homing_that_finds_nothing_says_why(index, faults, message):
    with pytest.raises(RefusedError, match=message):
        homed(Search(direction=-1, reach=13.0, switch=not index, index=index), *faults)


def test_an_arm_is_homed_by_the_same_moves_wherever_its_count_began():
    rig = built_in(load=Load(gravity=0.09))
    model = replace(true_model(rig.plant), load=0.0, spring=0.0, gravity=0.06, gravity_rate=1.0)
    commands = []
    for origin in (0.0, math.pi):
        with Watched(rig, (LOW, HIGH)) as runner:
            runner.set_position(origin)
            mark = find_mark(runner, rig.limits, model, Search(direction=1, reach=13.0, switch=True))
        assert mark - origin == pytest.approx(4.0, abs=0.005)
        commands.append(np.concatenate(runner.seen)["command"][:200, 0])
    assert commands[0] == pytest.approx(commands[1], abs=1e-6)
