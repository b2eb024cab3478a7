"""A built-in rig with some of its plant or limits changed, in the form that the fleet's rigs have."""

from dataclasses import replace

from msgspec.structs import replace as changed

from stiction.controller.supervisor.rigfile import load_rig
from tests.benchmarks.rigs.fleet import draw_rig


def built_in(name="gearmotor", limits=(), drive=(), **plant):
    rig_file = load_rig(name)
    return replace(
        draw_rig(0),
        plant=changed(rig_file.sim, drive=changed(rig_file.sim.drive, **dict(drive)), **plant),
        counts_per_unit=rig_file.rig.counts_per_unit,
        limits=changed(rig_file.limits, **dict(limits)),
    )
