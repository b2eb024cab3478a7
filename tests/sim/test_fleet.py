"""The random rigs and paths that the benchmarks use."""

import numpy as np

from tests.benchmarks.rigs.fleet import draw_path, draw_rig


def test_the_fleet_covers_its_ranges_and_its_paths_fit_their_rigs():
    rigs = [draw_rig(seed) for seed in range(120)]
    assert draw_rig(7) == rigs[7] and len({rig.plant.friction.law for rig in rigs}) == 6
    assert {rig.unit for rig in rigs} == {"rad", "m"}
    for rig in rigs:
        path = draw_path(rig).table
        assert np.ptp(path) * rig.counts_per_unit >= 500 and 0.001 <= rig.plant.lag_s <= 0.012
        assert np.abs(path).max() < rig.limits.ends[1]
