"""The `adaptive` law: fixed feedback, plus a feed-forward that is learned while it runs."""

import math

from stiction.controller.laws.adaptive_basis import Term, basis_rest
from stiction.controller.laws.adaptive_identifier import IDENTIFIER, identifier_step, prepare_identifier
from stiction.controller.laws.adaptive_model import (
    INVERSE,
    NET,
    K,
    guess_model,
    inverse_step,
    prepare_inverse,
)
from stiction.controller.laws.adaptive_observer import (
    HISTORY,
    observer_correct,
    observer_layout,
    observer_predict,
    observer_restart,
    prepare_observer,
)
from stiction.controller.laws.interface import NOW, Law, LawSetup, Learning
from stiction.controller.laws.options import read_options
from stiction.controller.laws.pid import FEEDBACK, feedback_step, prepare_feedback, require_gains, send
from stiction.controller.learners.ekf import ekf_drift, ekf_update, ekf_widen
from stiction.controller.learners.safis import safis_grow, safis_predict, safis_prune
from stiction.errors import InputError
from stiction.kernel import clip, kernel
from stiction.records import Record, allocate, fill, layout
from stiction.settings import Settings

# The observer's channels.
LEARNED, TUNED, WEIGHTS = range(3)
AUTHORITY = 0.5


class Options(Settings, frozen=True, kw_only=True):
    """[law.adaptive]. These switch parts off, to see what each is worth."""

    rules: bool = True
    presliding: bool = True


ADAPTIVE = layout(
    feedback=FEEDBACK,
    inverse=INVERSE,
    observer=observer_layout(WEIGHTS + NET["ekf"]["weight"].shape[0]),
    identifier=IDENTIFIER,
    count_speed=float,
    earlier_applied=float,
    moving=(float, HISTORY),
    bias=float,
    k=layout(**dict.fromkeys(K, float)),
)


@kernel
def _learn(state: Record, signals: Record, error: float) -> bool:
    observer, inverse, k = state.observer, state.inverse, state.k
    net = inverse.net
    ekf = net.ekf
    if signals.starting or signals.elapsed_ticks != 1:
        observer_restart(observer)
        observer.age = -1
    else:
        slot = observer.age % HISTORY
        observer.pushes[slot, LEARNED] -= signals.applied[0]
        observer.pushes[slot, TUNED] -= signals.applied[0]
        observer.doubts[slot] += (k.doubt_jitter * (signals.applied[0] - state.earlier_applied)) ** 2
    state.earlier_applied = signals.applied[0]
    channels = WEIGHTS + ekf.size
    if not observer_predict(observer, channels) or not signals.fresh:
        return False
    surprise = error - observer.position[LEARNED]
    for i in range(ekf.size):
        ekf.gradient[i] = observer.position[WEIGHTS + i]
        surprise -= ekf.gradient[i] * ekf.weight[i]
    variance = observer.position_variance + observer.measurement_variance
    observer_correct(observer, channels, error, WEIGHTS)
    moving = state.moving[(observer.age - observer.delay - 1) % HISTORY]
    if signals.learning == Learning.FROZEN or not moving or abs(signals.applied[0]) >= signals.command_limit:
        return False
    size = abs(surprise) / math.sqrt(variance)
    evidence = clip(surprise / math.sqrt(variance), -k.outlier, k.outlier) * math.copysign(
        1.0, ekf.gradient[0]
    )
    state.bias += k.alarm_memory * (evidence - state.bias)
    alarm = max(abs(state.bias) / math.sqrt(k.alarm_memory / 2.0) - k.alarm, 0.0)
    ekf_widen(ekf, Term.LEVEL.value, k.level_drift**2 + (k.alarm_drift * alarm) ** 2)
    ekf_widen(ekf, Term.LOAD.value, (k.load_drift * inverse.friction) ** 2)
    ekf_update(ekf, surprise, variance * max(1.0, size / k.outlier))
    ekf_drift(ekf)
    ekf.weight[Term.LEVEL.value] = clip(ekf.weight[Term.LEVEL.value], -0.7, 2.0)
    return True


@kernel
def adaptive_step(state: Record, signals: Record) -> None:
    inverse, observer, k = state.inverse, state.observer, state.k
    net = inverse.net
    ekf = net.ekf
    error = signals.reference[0, NOW] - signals.position[0]
    if signals.starting:
        basis_rest(inverse.basis)
    learned = _learn(state, signals, error)
    inverse_step(inverse, signals)
    if learned:
        level_gradient = ekf.gradient[0]
        if safis_grow(net, inverse.friction):
            inverse.output = safis_predict(net)
            ekf.gradient[0] = level_gradient

    feedforward = inverse.tuned_output
    if signals.learning != Learning.SHADOW:
        feedforward += clip(inverse.output - inverse.tuned_output, -AUTHORITY, AUTHORITY)
    if learned and signals.learning == Learning.ON:
        state.feedback.integral *= 1.0 - k.handover
    feedback = feedback_step(state.feedback, signals, 0, error, feedforward)
    send(signals, 0, feedback, feedforward)

    slot = observer.age % HISTORY
    pushes = observer.pushes[slot]
    pushes[LEARNED], pushes[TUNED] = -ekf.gradient[0] * ekf.weight[0], inverse.tuned_output
    for i in range(ekf.size):
        pushes[WEIGHTS + i] = ekf.gradient[i]
    speed = abs(inverse.basis.speed)
    slipping = abs(state.feedback.rate)
    slip = (slipping + k.slip_counts * state.count_speed) / (
        speed + slipping + k.slip_counts * state.count_speed + 1e-300
    )
    state.moving[slot] = speed > 0.0
    observer.doubts[slot] = inverse.friction**2 * (k.doubt**2 + (k.doubt_slip * slip * slip) ** 2)
    signals.rules = net.rules.count
    signals.prediction_error = identifier_step(state.identifier, signals, feedback + feedforward, learned)


class Adaptive(Law):
    """Fixed feedback, plus a feed-forward that is learned while it runs."""

    step = staticmethod(adaptive_step)

    def __init__(self, setup: LawSetup) -> None:
        super().__init__(setup)
        require_gains(setup, "adaptive")
        if setup.axes != 1:
            raise InputError("The law adaptive drives one axis. For an arm, use safis-torque.")
        options = read_options("adaptive", setup, Options())
        model = setup.model or guess_model(setup.gains, setup.period_s)
        state = self.state = allocate(ADAPTIVE)
        prepare_feedback(state["feedback"], setup)
        prepare_inverse(state["inverse"], model, setup, options.rules, options.presliding)
        prepare_observer(state["observer"], model, setup)
        prepare_identifier(state["identifier"], setup)
        state["count_speed"] = setup.resolution / setup.period_s
        fill(state["k"], **K)
