"""`tune` over the random fleet."""

from stiction.controller.commission.tuner import tune
from stiction.controller.runtime.clock import VirtualClock
from stiction.controller.runtime.loop import Loop
from stiction.hil.shim import Shim
from stiction.sim.plants import make_plant
from tests.benchmarks.fleet import PERIOD_S


def open_fleet_rig(rig, faults=()):
    """A runner for `rig`, in this process and on the virtual clock."""
    clock = VirtualClock()
    plant = make_plant(rig.plant, rig.counts_per_unit, rig.seed)
    return Loop(Shim(plant, PERIOD_S, clock.now_s, faults), clock, PERIOD_S, rig.counts_per_unit)


def tune_fleet_rig(rig):
    """The `Tuning` that `stiction tune` gives on `rig`, without its scheduled changes."""
    with open_fleet_rig(rig.changed()) as runner:
        return tune(runner, rig.limits).tuning
