"""The `adaptive` law: fixed feedback, plus a feed-forward that is learned while it runs."""

import math

from msgspec.structs import replace

from stiction.controller.laws.adaptive.basis import BASIS, basis_bear, basis_relax
from stiction.controller.laws.adaptive.constants import CONSTANTS, Constants
from stiction.controller.laws.adaptive.feedback.gain import FULL, GAIN, gain_adapt, gain_step, prepare_gain
from stiction.controller.laws.adaptive.feedback.hold import (
    HOLD,
    Mode,
    hold_bias,
    hold_command,
    hold_watch,
    prepare_hold,
)
from stiction.controller.laws.adaptive.feedback.mass import mass_describe, mass_follow, prepare_mass
from stiction.controller.laws.adaptive.feedback.slip import SLIP, best_change, expected_shortfall
from stiction.controller.laws.adaptive.feedback.smoother import SMOOTHER, smoother_step
from stiction.controller.laws.adaptive.history import (
    HISTORY,
    describe_skipped,
    history_follow,
    prepare_history,
)
from stiction.controller.laws.adaptive.learning.cycle import CYCLE, cycle_note, cycle_recall
from stiction.controller.laws.adaptive.learning.identifier import (
    IDENTIFIER,
    identifier_step,
    prepare_identifier,
)
from stiction.controller.laws.adaptive.learning.learner import LEARNER, learner_step
from stiction.controller.laws.adaptive.learning.model import (
    INVERSE,
    dead_zone,
    friction_cone,
    inverse_terms,
    prepare_inverse,
    steady_commands,
)
from stiction.controller.laws.adaptive.learning.rollback import ROLLBACK, rollback_step
from stiction.controller.laws.adaptive.memory import describe, rebuild
from stiction.controller.laws.adaptive.prior import blanked, guess_model, scales_of, tuned_beliefs
from stiction.controller.laws.classic.pid import require_gains, send
from stiction.controller.laws.interface import NOW, SIGNALS, Law, LawSetup, Learned, Learning
from stiction.controller.laws.options import read_options
from stiction.controller.laws.preview import lead_ticks, speed_at
from stiction.controller.model.tuning import HANDOVER
from stiction.errors import InputError
from stiction.kernel import bind, clip, kernel
from stiction.records import Floats, Record, allocate, fill, layout
from stiction.settings import Settings

# What is learned may add no more than this share of the command's limit to the tuning's feed-forward.
AUTHORITY = 0.5
# Where only the lag limits it, a PID's first answer to an error is this share of what ends that in a tick.
USUAL_KICK = 1 / 3


class Options(Settings, frozen=True, kw_only=True):
    """[law.adaptive]. Each switches a part off, to show what it is worth."""

    blank: bool = False  # Begin with no feed-forward, in place of the tuning's.
    rules: bool = True
    waves: bool = True
    presliding: bool = True
    stick_slip: bool = True
    reflex: bool = True


ADAPTIVE = layout(
    constants=CONSTANTS,
    history=HISTORY,
    smoother=SMOOTHER,
    gain=GAIN,
    inverse=INVERSE,
    basis=BASIS,
    learner=LEARNER,
    rollback=ROLLBACK,
    cycle=CYCLE,
    slip=SLIP,
    hold=HOLD,
    identifier=IDENTIFIER,
    skipped=SIGNALS,
    lag=float,  # In ticks, as tuned,
    lead=float,  # and of this command.
    tuned=bool,
    holds=bool,
    cures_slip=bool,
    active=bool,  # The activation gate is open: what was learned may act.
    correction=float,  # The feedback's last answer.
)


@kernel
def _look_ahead(state: Record, signals: Record, error: float) -> bool:
    """Take the stretch of the reference in which this tick's command will act. True if that rests."""
    inverse, reference, period_s = state.inverse, signals.reference[0], state.history.period_s
    first, last = speed_at(reference, state.lead, period_s), speed_at(reference, state.lead + 1.0, period_s)
    inverse.speed = 0.25 * (first + last) + 0.5 * speed_at(reference, state.lead + 0.5, period_s)
    inverse.acceleration = (last - first) / period_s
    inverse.aim = reference[NOW] + (state.lead + 0.5) * speed_at(reference, 0.5 * (state.lead + 0.5), 1.0)
    # Cogging can be stiffer than the feedback, so it counts where the axis will be and not where it should.
    inverse.position = inverse.aim - error * state.tuned
    return first == 0.0 and last == 0.0


@kernel
def _feedforward(state: Record, signals: Record, net: Record, rests: bool, repeated: float) -> float:
    """The command that `net` gives for that stretch, plus what the cycle has taught."""
    inverse, basis, history, mass = state.inverse, state.basis, state.history, state.slip.mass
    friction_cone(inverse, net, inverse.position)
    if state.cures_slip:
        mass_describe(mass, state.constants, inverse, net, state.gain.pid.integral)
        mass_follow(mass, state.constants, history)
        pace = min(state.gain.level, 1.0)
        basis.shortfall = 0.0 if rests else pace * expected_shortfall(state.slip, history, signals)
    if rests:  # A rigid contact then needs none of its friction fed forward.
        basis_relax(basis, state.hold.softness)
    output = inverse_terms(inverse, net, basis, signals.reference[0], state.lead) + repeated
    pushes = not rests or state.hold.softness > 0.9  # At rest only a very soft contact stays strained.
    output += dead_zone(inverse, net, output + state.correction if pushes else 0.0)
    return _bounded(inverse, signals, output)


@kernel
def _bounded(inverse: Record, signals: Record, feedforward: float) -> float:
    most = AUTHORITY * signals.command_limit
    return clip(feedforward, inverse.tuned_output - most, inverse.tuned_output + most)


@kernel
def _hand_strain_over(state: Record) -> None:
    """What the integral gained at rest has strained the contact. In a move, that is the feed-forward's."""
    pid, before, breakaway = state.gain.pid, state.basis.usual, state.inverse.breakaway
    borne = clip(before + (pid.integral - state.hold.integral) / breakaway, -1.0, 1.0)
    pid.integral -= (borne - before) * breakaway
    basis_bear(state.basis, borne)


@kernel
def _learn(state: Record, signals: Record) -> bool:
    """Learn from the last tick. True if what was learned may act."""
    constants, learner, rollback = state.constants, state.learner, state.rollback
    learns = signals.learning != Learning.FROZEN
    calm = rollback.pause == 0 and state.gain.limit_cycle <= 0.0
    learner_step(learner, constants, state.history, state.inverse, signals, learns and calm)
    if learns:
        rollback_step(rollback, constants, state.inverse, learner, state.history, signals)
    state.active = state.active or learner.evidence >= constants.enough_ticks
    return bool(state.active and signals.learning != Learning.SHADOW)


@kernel
def adaptive_step(state: Record, signals: Record) -> None:
    """A slow link skips single ticks often. Each is made up for, or the filters would never get going."""
    elapsed_ticks = signals.elapsed_ticks
    if elapsed_ticks == 2 and not signals.starting:
        describe_skipped(state.skipped, state.history, signals)
        _step(state, state.skipped)
        signals.elapsed_ticks = 1
    _step(state, signals)
    signals.elapsed_ticks = elapsed_ticks


@kernel
def _step(state: Record, signals: Record) -> None:
    constants, inverse, history = state.constants, state.inverse, state.history
    gain, pid, smoother, hold = state.gain, state.gain.pid, state.smoother, state.hold
    if signals.starting:
        basis_bear(state.basis, 0.0)
        state.correction, gain.level, gain.power, gain.limit_cycle = 0.0, FULL, 0.0, 0.0
    history_follow(history, constants, signals)
    state.lead = state.lag + history.overdue
    error = smoother_step(smoother, constants, history, signals)
    acts, adapts = _learn(state, signals), signals.learning == Learning.ON

    rests, net = _look_ahead(state, signals, error), inverse.net if acts else inverse.tuned
    if hold.mode == Mode.SETTLING and not (rests or signals.starting):
        _hand_strain_over(state)
    repeated = cycle_recall(state.cycle, history, signals) * adapts
    feedforward = _feedforward(state, signals, net, rests, repeated)

    # The learner takes over steady errors from the integral, unless they are large. A jam empties it.
    jammed = state.rollback.pause > 0 and not rests
    if state.tuned and acts and adapts and (state.learner.learned or jammed):
        strain = 0.0 if jammed else signals.gains.kp * error / (constants.creep_noise * inverse.friction)
        pid.integral *= 1.0 - HANDOVER / (1.0 + strain**2)
    if state.tuned and history.ready and signals.fresh and hold.mode <= Mode.SETTLING:
        gain_adapt(gain, constants, history)
    if hold.mode == Mode.TRACKING:
        hold.integral = pid.integral
    # Any sooner or further off, the contact is at the edge of sliding, and a bias would push it over.
    strains = hold.mode == Mode.SETTLING and hold.work > 0.5 * constants.patience and abs(error) < hold.reach
    if strains and history.obeyed:
        pid.integral += hold.springiness * hold_bias(hold, constants, error)
    integral, pace, held = pid.integral, min(gain.level, 1.0), hold.mode >= Mode.PLACING
    may_hold, pull = rests and state.holds and not signals.starting, pace**2 * signals.gains.kp * error
    hold_watch(hold, constants, inverse, history.errors[0], signals.applied[0], may_hold)
    if held and hold.mode == Mode.SETTLING:  # The feedback takes over without a bump.
        pid.integral = hold.command - feedforward - pull
    withheld = not signals.starting and (signals.command[0] - signals.applied[0]) * error > 0.0
    correction = state.correction = gain_step(gain, signals, error, feedforward, withheld)
    smoother.steady = feedforward + pid.integral
    if state.cures_slip and not rests:
        pulse = best_change(state.slip, constants, history, signals, feedforward + correction, error)
        feedforward = _bounded(inverse, signals, feedforward + pace * pulse)

    if hold.mode >= Mode.PLACING:
        pid.integral, repeated = (1.0 - constants.fast_pace) * integral, 0.0
        # Cogging can be stiffer than a soft contact, which then needs the feedback's stiffness too.
        spring = min(2.0 * hold.springiness, 1.0) * pull
        correction = spring + signals.gains.kd * pid.rate if hold.mode == Mode.PLACING else 0.0
        feedforward = smoother.steady = hold_command(
            hold, constants, inverse, smoother.steady + pull - spring, history.obeyed
        )
        # The next move starts from the strain that the contact now bears.
        basis_bear(state.basis, clip((hold.command - inverse.load) / inverse.breakaway, -1.0, 1.0))

    lesson = constants.cycle_gain * state.cycle.pace if adapts and history.obeyed else 0.0
    cycle_note(state.cycle, history, net.ekf.weight, lesson, repeated, correction, error)
    send(signals, 0, correction, feedforward)
    signals.rules = inverse.net.rules.count
    signals.prediction_error = identifier_step(
        state.identifier, signals, signals.command[0], state.learner.learned
    )


class Adaptive(Law):
    """Works from gains alone, and much better from a tuning."""

    step = staticmethod(adaptive_step)

    def __init__(self, setup: LawSetup, constants: Constants | None = None) -> None:
        super().__init__(setup)
        gains, constants = require_gains(setup, "adaptive"), constants or Constants()
        if setup.axes != 1:
            raise InputError("The law adaptive drives one axis. For an arm, use safis-torque.")
        options, tuned = read_options("adaptive", setup, Options()), setup.model is not None
        model = setup.model or guess_model(gains, setup.period_s)
        if not options.waves:
            model = replace(model, ripple_period=0.0, cogging_rate=0.0)
            constants = constants._replace(wave_peak=math.inf)
        scales = scales_of(model, setup.period_s, options.presliding)
        beliefs, blank = tuned_beliefs(constants, model, scales), options.blank or not tuned

        state = self.state = allocate(ADAPTIVE)
        inverse, gains = state["inverse"], gains if tuned and options.reflex else replace(gains, reflex=())
        beliefs = blanked(beliefs) if blank else beliefs
        prepare_inverse(inverse, constants, model, beliefs, scales, setup.resolution)
        for net in (inverse["net"], inverse["tuned"]):
            net["rules"]["grow_above"] = 0.0 if options.rules else math.inf
        prepare_history(state["history"], model, scales, setup)
        prepare_gain(state["gain"], gains, scales.friction, setup)
        prepare_hold(state["hold"], constants, model, scales, setup)
        prepare_mass(state["slip"]["mass"], model, scales, setup)
        prepare_identifier(state["identifier"], setup)
        for basis in (state["basis"], state["learner"]["basis"]):
            fill(basis, period_s=setup.period_s, braking=scales.tick_distance / setup.period_s)
        state["learner"]["spectrum"]["stretch"] = 0.25 * setup.speed_limit
        state["cycle"]["tolerance"] = 0.01 * (setup.resolution or scales.tick_distance)
        # Where the encoder's steps held the feedback's gain down, fast learning would amplify them too.
        state["cycle"]["pace"] = min(state["gain"]["kick"] * scales.tick_distance / USUAL_KICK, 1.0) ** 2
        state["smoother"]["friction"], state["rollback"]["kept"] = scales.friction, inverse["net"]
        fill(
            state,
            constants=constants,
            lag=lead_ticks(model.lag_s, setup.period_s),
            tuned=tuned,
            # Friction can hold the axis only if there is some, and it is known.
            holds=tuned and min(model.coulomb_forward, model.coulomb_backward) > 0.0,
            cures_slip=tuned and options.stick_slip,
            active=blank,  # With no feed-forward to begin from, there is nothing to spoil.
        )

    def compile_ahead(self, signals: Record) -> None:
        state, constants = self.state, self.state["constants"]
        bind(best_change, state["slip"], constants, state["history"], signals, then=(0.0, 0.0))
        bind(hold_command, state["hold"], constants, state["inverse"], then=(0.0, 0))
        bind(identifier_step, state["identifier"], signals, then=(0.0, True))

    @property
    def _trusted(self) -> Record:
        return self.state["rollback"]["kept"][self.state["rollback"]["trusted"]]

    def learned(self) -> Learned:
        return describe(self._trusted, float(self.state["learner"]["evidence"]), bool(self.state["active"]))

    def restore(self, learned: Learned, same_origin: bool) -> None:
        state = self.state
        memory = rebuild(state["inverse"], learned, same_origin)
        state["active"], state["learner"]["evidence"] = state["active"] or memory.proved, memory.evidence
        state["rollback"]["kept"] = state["inverse"]["net"]

    def friction_curve(self, speeds: Floats) -> Floats:
        return steady_commands(self.state["inverse"], self._trusted, speeds)
