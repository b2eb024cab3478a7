"""The `adaptive` law: fixed feedback, plus a feed-forward that is learned while it runs."""

from stiction.controller.laws.adaptive_basis import BASIS, basis_rest
from stiction.controller.laws.adaptive_fence import FENCE, fence_step
from stiction.controller.laws.adaptive_hold import HOLD, hold_command, hold_release, hold_step, prepare_hold
from stiction.controller.laws.adaptive_identifier import IDENTIFIER, identifier_step, prepare_identifier
from stiction.controller.laws.adaptive_learner import LEARNER, learner_follow, learner_step, prepare_learner
from stiction.controller.laws.adaptive_memory import describe, rebuild
from stiction.controller.laws.adaptive_model import (
    INVERSE,
    dead_zone,
    friction_cone,
    inverse_terms,
    prepare_inverse,
    steady_commands,
)
from stiction.controller.laws.adaptive_prior import blank_beliefs, guess_model, scales_of, tuned_beliefs
from stiction.controller.laws.adaptive_slip import SLIP, expected_shortfall, slip_boost
from stiction.controller.laws.interface import NOW, Law, LawSetup, Learned, Learning
from stiction.controller.laws.options import read_options
from stiction.controller.laws.pid import FEEDBACK, feedback_step, prepare_feedback, require_gains, send
from stiction.controller.laws.preview import lead_ticks, speed_at
from stiction.errors import InputError
from stiction.kernel import clip, kernel
from stiction.records import Floats, Record, allocate, fill, layout
from stiction.settings import Settings

# What is learned may add no more than this share of the command's limit to the tuning's feed-forward.
AUTHORITY = 0.5
# While the learner takes up steady errors, the integral hands this share of itself over in each tick.
HANDOVER = 0.27
TRUSTED_NOISE = 78.0  # It hands over less as the learner's doubt grows past this: on a rig that rattles, say.
# Encoder steps reach the feedback through a play of this share of a count.
PLAY = 0.11
# At rest, a rigid contact needs none of its friction fed forward, and the softest this share.
SOFT_REST = 0.74


class Options(Settings, frozen=True, kw_only=True):
    """[law.adaptive]. Each switches a part off, to show what it is worth."""

    blank: bool = False  # Begin with no feed-forward, in place of the tuning's.
    rules: bool = True
    presliding: bool = True
    stick_slip: bool = True


ADAPTIVE = layout(
    feedback=FEEDBACK,
    inverse=INVERSE,
    basis=BASIS,
    learner=LEARNER,
    fence=FENCE,
    slip=SLIP,
    hold=HOLD,
    identifier=IDENTIFIER,
    lead=float,
    play=float,
    tuned=bool,
    holds=bool,
    cures_slip=bool,
    error=float,  # As the feedback sees it,
    correction=float,  # and its last answer.
)


@kernel
def _feedforward(state: Record, signals: Record, net: Record) -> tuple[float, bool]:
    """The command that `net` gives for the reference while this tick's will act, and whether that rests."""
    inverse, basis, reference, period_s = (
        state.inverse,
        state.basis,
        signals.reference[0],
        state.basis.period_s,
    )
    first, last = speed_at(reference, state.lead, period_s), speed_at(reference, state.lead + 1.0, period_s)
    rests = first == 0.0 and last == 0.0
    inverse.speed = 0.25 * (first + last) + 0.5 * speed_at(reference, state.lead + 0.5, period_s)
    inverse.acceleration = (last - first) / period_s
    inverse.position = reference[NOW] + inverse.speed * (state.lead + 0.5) * period_s
    basis.shortfall = expected_shortfall(state.slip, state.learner, signals) * (
        state.cures_slip and not rests
    )
    share = SOFT_REST * state.hold.softness if rests else 1.0
    output = inverse_terms(inverse, net, basis, reference, state.lead, share)
    output += dead_zone(inverse, net, 0.0 if rests else output + state.correction)
    if state.cures_slip:
        lag = reference[NOW] - state.learner.path[NOW + 1]
        output += slip_boost(state.slip, state.learner, inverse, net, basis, lag)
    most = AUTHORITY * signals.command_limit
    return inverse.tuned_output + clip(output - inverse.tuned_output, -most, most), rests


@kernel
def adaptive_step(state: Record, signals: Record) -> None:
    inverse, learner, feedback, hold = state.inverse, state.learner, state.feedback, state.hold
    error = signals.reference[0, NOW] - signals.position[0]
    if signals.starting:
        basis_rest(state.basis)
        state.error, state.correction = error, 0.0
    learns = signals.learning != Learning.FROZEN
    learner_follow(learner, signals)
    learned = learner_step(learner, inverse, signals, learns and state.fence.pause == 0)
    if learns:
        fence_step(state.fence, inverse, learner, signals, learned)

    net = inverse.tuned if signals.learning == Learning.SHADOW else inverse.net
    feedforward, rests = _feedforward(state, signals, net)
    if state.tuned and signals.learning == Learning.ON and (learned or (state.fence.pause > 0 and not rests)):
        feedback.integral *= 1.0 - HANDOVER / (1.0 + learned * (learner.noise / TRUSTED_NOISE) ** 2)
    state.error = clip(state.error, error - state.play, error + state.play)
    integral = feedback.integral
    correction = state.correction = feedback_step(feedback, signals, 0, state.error, feedforward)

    if signals.starting or not (rests and state.holds):
        hold_release(hold, error)
    else:
        load, breakaway = friction_cone(inverse, net, inverse.position)
        steady = feedforward + feedback.integral + signals.gains.kp * state.error
        if hold_step(hold, error, steady, load, breakaway):
            feedback.integral = integral
            correction, feedforward = 0.0, hold_command(hold, breakaway)
    send(signals, 0, correction, feedforward)
    signals.rules = inverse.net.rules.count
    signals.prediction_error = identifier_step(state.identifier, signals, signals.command[0], learned)


class Adaptive(Law):
    """Works from gains alone, and much better from a tuning."""

    step = staticmethod(adaptive_step)

    def __init__(self, setup: LawSetup) -> None:
        super().__init__(setup)
        gains = require_gains(setup, "adaptive")
        if setup.axes != 1:
            raise InputError("The law adaptive drives one axis. For an arm, use safis-torque.")
        options, tuned = read_options("adaptive", setup, Options()), setup.model is not None
        model = setup.model or guess_model(gains, setup.period_s)
        scales = scales_of(model, setup.period_s, options.presliding)
        beliefs = (tuned_beliefs if tuned and not options.blank else blank_beliefs)(model, scales)

        state = self.state = allocate(ADAPTIVE)
        prepare_feedback(state["feedback"], setup)
        prepare_inverse(state["inverse"], beliefs, scales, setup.resolution, options.rules)
        prepare_learner(state["learner"], model, setup)
        prepare_hold(state["hold"], model, scales, setup)
        prepare_identifier(state["identifier"], setup)
        state["basis"]["period_s"], state["fence"]["kept"] = setup.period_s, state["inverse"]["net"]
        fill(state["slip"], tick_distance=scales.tick_distance, tick_speed=model.gain * setup.period_s)
        fill(
            state,
            lead=lead_ticks(model.lag_s, setup.period_s),
            play=PLAY * (setup.resolution + 2.0 * model.noise),
            tuned=tuned,
            # Friction can hold the axis only if there is some, and it is known.
            holds=tuned and min(model.coulomb_forward, model.coulomb_backward) > 0.0,
            cures_slip=tuned and options.stick_slip,
        )

    @property
    def _trusted(self) -> Record:
        return self.state["fence"]["kept"][self.state["fence"]["trusted"]]

    def learned(self) -> Learned:
        return describe(self._trusted)

    def restore(self, learned: Learned, same_origin: bool) -> None:
        rebuild(self.state["inverse"], learned, same_origin)
        self.state["fence"]["kept"] = self.state["inverse"]["net"]

    def friction_curve(self, speeds: Floats) -> Floats:
        return steady_commands(self.state["inverse"], self._trusted, speeds)
