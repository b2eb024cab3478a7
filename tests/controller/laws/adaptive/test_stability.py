"""The adaptive law as users meet it: after `tune`, and under the whole guard in the rig's own travel."""

import math

import numpy as np
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from stiction.controller.commission.tuner import tune
from stiction.controller.laws.adaptive.basis import SHARED
from stiction.controller.laws.adaptive.law import Adaptive
from stiction.controller.learners.ekf import covariance
from stiction.controller.runtime.job import Job
from stiction.controller.runtime.reference.path import Path
from stiction.sim.motor_settings import Change
from tests.benchmarks.law.scenarios import Bench
from tests.benchmarks.rigs.fleet import PERIOD_S, draw_path, draw_rig
from tests.benchmarks.tuning import Watched

RUN_S = 15.0


# A smaller seed is no simpler a rig, so a failure is not shrunk.
@settings(max_examples=10, phases=[Phase.explicit, Phase.generate])
@given(seed=st.integers(0, 999), path=st.integers(0, 99), friction=st.floats(0.6, 1.4))
def test_on_any_rig_and_path_the_error_and_the_learner_stay_bounded(seed, path, friction):
    rig = draw_rig(seed)
    with Watched(rig) as runner:
        found = tune(runner, rig.limits)
    lowest, highest = found.working_range or (-math.inf, math.inf)
    table = draw_path(rig, path, RUN_S).table
    assert lowest < 0.0 < highest
    table = table * min(0.999 * min(-lowest, highest) / np.abs(table).max(), 1.0)

    bench = Bench(rig, found.tuning).changed(Change(at_s=5.0, friction=friction))
    law, tuned = Adaptive(bench.setup()), {"model": found.tuning.model, "gains": found.tuning.gains}
    outcome = bench.execute(
        Job(law=law, limits=rig.limits, path=Path(table=table), duration_s=RUN_S, **tuned)
    )

    assert outcome.trip is None and len(outcome.rows) >= RUN_S / PERIOD_S
    assert np.abs(outcome.rows["error"]).max() < 0.5 * rig.limits.following_error
    inverse = law.state["inverse"]
    ekf = inverse["net"]["ekf"]
    assert (inverse["low"] <= ekf["weight"][:SHARED]).all() and (
        ekf["weight"][:SHARED] <= inverse["high"]
    ).all()
    assert (ekf["diagonal"][: ekf["size"]] > 0.0).all()
    assert (np.diag(covariance(ekf)) <= 1.001 * ekf["prior"][: ekf["size"]]).all()
