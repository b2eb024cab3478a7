"""`adaptive`, plus an RTNN that learns what its inverse model leaves over. For the ablation only."""

import numpy as np

from stiction.controller.laws.adaptive.law import ADAPTIVE, Adaptive, adaptive_step
from stiction.controller.learners.rtnn import RtnnSettings, rtnn_layout, rtnn_learn, rtnn_start, rtnn_step
from stiction.kernel import clip, kernel
from stiction.records import allocate, fill, layout

INPUTS, STATES = 3, 4
NET = rtnn_layout(INPUTS, STATES)
# What is left over is known only after the command has acted. So one network learns along the path that
# the axis took, and a twin with the same weights runs along the reference.
RESIDUAL = layout(law=ADAPTIVE, learning=NET, acting=NET, per_push=float, full_speed=float)


@kernel
def _feed(net, basis, full_speed):
    net.input[0], net.input[1] = basis.usual, basis.stribeck
    net.input[2] = 0.5 * (basis.least_speed + basis.most_speed) / full_speed
    return rtnn_step(net)


@kernel
def residual_step(state, signals):
    law, learning, acting = state.law, state.learning, state.acting
    adaptive_step(law, signals)
    expected = _feed(learning, law.learner.basis, state.full_speed)
    if law.inverse.speed == 0.0:
        return
    observer, variance = law.learner.observer, law.history.variance
    # The speed that the innovation adds, as a push in shares of the friction.
    push = law.learner.innovation * observer.covariance / (variance - observer.position_variance) ** 0.5
    if signals.time_s > 0.2 and law.history.step != 0.0:
        rtnn_learn(learning, clip(push * state.per_push, -1.0, 1.0) - expected)
    for i in range(STATES):
        acting.pole[i], acting.output_weight[i] = learning.pole[i], learning.output_weight[i]
        for j in range(INPUTS):
            acting.input_weight[i, j] = learning.input_weight[i, j]
    signals.command[0] += law.inverse.friction * _feed(acting, law.basis, state.full_speed)


class WithResidual(Adaptive):
    step = staticmethod(residual_step)

    def __init__(self, setup):
        super().__init__(setup)
        state = allocate(RESIDUAL)
        fill(
            state,
            law=self.state,
            per_push=1 / self.state["hold"]["tick_distance"],
            full_speed=setup.speed_limit,
        )
        settings = RtnnSettings(prior=0.01, noise=0.1, spread=0.3)
        rtnn_start(state["learning"], settings, np.random.default_rng(0))
        state["learning"]["output_weight"] = 0.0
        self.state = state
