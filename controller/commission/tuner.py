"""`tune` from start to end, on any `Runner`."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from stiction.controller.commission.experiments.closed_loop import steady_feedback
from stiction.controller.commission.experiments.probe import listen, probe
from stiction.controller.commission.experiments.survey import creep, push_hard, sweep, top_speed
from stiction.controller.commission.experiments.trials import Progress, Trials
from stiction.controller.commission.experiments.watchdog import prove_watchdog
from stiction.controller.commission.experiments.way_back import go_back
from stiction.controller.commission.fitting.model import for_tuning
from stiction.controller.commission.fitting.tune.bounds import held_to_hard_pushes, held_to_moves
from stiction.controller.commission.fitting.tune.estimate import Estimator
from stiction.controller.commission.verdict import Verdict
from stiction.controller.commission.zero_command import check_zero_is_safe
from stiction.controller.model.feedback import Margins, design_feedback, margins
from stiction.controller.model.linear import encoder_step
from stiction.controller.model.tuning import Gains, MotorModel, Tuning
from stiction.controller.runtime.guard.limits import Limits
from stiction.controller.runtime.guard.working_range import find_working_range, most_kick
from stiction.controller.runtime.job import Runner
from stiction.errors import InputError, RefusedError

# Shares of the top speed. The first sweep is gentle, since its model is rough.
FIRST_SWEEP = (0.4, 0.4, 0.6, 0.6)
SWEEP = (0.5, 1.0, 0.3, 0.75, 0.2, 0.9, 0.4)
SWEEP_S = 14.0
BACKLASH_TICKS = (0, 1, 2, 4, 8)  # Behind backlash, the feedback is designed as if for so much more lag.
LEAST_GAP = 5  # In steps of the sensor. A narrower one may be only a soft belt, and is left to the trial.
_GENTLER = (
    "The axis rang or rattled under the feedback that suits the model, so this one is gentler. "
    "A stiffer coupling or less backlash would let it track more closely."
)


@dataclass(frozen=True, kw_only=True)
class Findings:
    tuning: Tuning
    # The range that the moves leave for each main term. The tuning's gain may be higher, to be safe.
    intervals: dict[str, tuple[float, float]]
    margins: Margins
    watchdog: str
    # The distance to rest at zero command, from the speed limit. A load may make it infinite.
    coasting: float
    working_range: tuple[float, float] | None  # None on an endless axis.
    explored: tuple[float, float]
    top_speed: float  # That the model was fitted up to.
    rig_time_s: float
    end_offset: float  # From where it began.
    notes: list[str]


def tune(
    runner: Runner,
    limits: Limits,
    progress: Progress | None = None,
    on_polarity: Callable[[int], None] = lambda _: None,
    on_watchdog: Callable[[Verdict], None] = lambda _: None,
    turn: float | None = math.tau,
    unit: str = "units",
) -> Findings:
    """Move the rig within `limits`, identify it, design its feedback, and bring it back.

    The wiring's sign and the watchdog's verdict are handed over at once, since a later step may refuse.
    `turn` is the length of one turn, if the unit is an angle. An arm's weight is then known by its period.
    """
    if runner.info.axes != 1:
        raise InputError("`tune` is for one motor. Give this rig's [gains] in its file.")
    trials = Trials(runner, limits, progress, unit)
    trials.step = "listening"
    listen(trials)

    trials.step = "probing"
    smallest, pulses = probe(trials, on_polarity)
    estimator = Estimator(trials)

    trials.step = "sweeping"
    strokes = []
    try:
        trials.use(estimator.rigid(pulses))
        strokes = sweep(trials, FIRST_SWEEP)
        trials.use(for_tuning(estimator.rough(pulses, strokes)))
        strokes += sweep(trials, SWEEP, SWEEP_S)
    except RefusedError:
        estimator.check_for_slow_ramp(pulses)
        estimator.check_for_speed_loop(strokes)
        raise
    estimator.check_for_speed_loop(strokes)

    trials.step = "creeping"
    creeps = creep(trials)
    fit = estimator.whole(pulses, strokes, creeps, turn)
    check_zero_is_safe(fit.model, trials, pulses + strokes)
    speed = top_speed(trials)

    trials.step = "pushing hard"
    replies_s = np.concatenate([stroke.rows["reply_s"][stroke.rows["fresh"] != 0] for stroke in strokes])
    found = held_to_moves(fit.model, trials, pulses, strokes)
    found = replace(found, reply_s=float(replies_s.mean()) if np.isfinite(replies_s).all() else None)
    trials.use(found)
    found = held_to_hard_pushes(found, push_hard(trials), trials.noise_band)
    trials.use(found)

    trials.step = "proving the watchdog"
    watchdog = str(prove_watchdog(trials, on_watchdog))

    trials.step = "trying the feedback"
    rig = runner.info, runner.period_s, runner.resolution
    designed = cautious_feedback(found, runner.period_s, runner.resolution, most_kick(limits, found, *rig))
    gains = steady_feedback(trials, designed)
    working_range = find_working_range(limits, found, gains, *rig) if limits.travel else None

    trials.step = "going back"
    go_back(trials, smallest)
    return Findings(
        tuning=Tuning(model=found, gains=gains),
        intervals=fit.intervals,
        margins=margins(found, gains, runner.period_s),
        watchdog=watchdog,
        coasting=max(found.coasting_distance(way * limits.speed) for way in (1, -1)),
        working_range=working_range,
        explored=trials.explored,
        top_speed=speed,
        rig_time_s=trials.used_s,
        end_offset=trials.position - trials.start,
        notes=_notes(found, limits, working_range, unit) + [_GENTLER] * (gains != designed),
    )


def cautious_feedback(model: MotorModel, period_s: float, resolution: float, kick: float) -> Gains:
    """Within a gap the light rotor answers alone, and feedback that suits the whole load may rattle."""
    if model.backlash <= LEAST_GAP * encoder_step(model, resolution):
        return design_feedback(model, period_s, resolution, kick)
    stiff, lighter = replace(model, resonance_share=0.0, resonance_hz=0.0), 1 + model.resonance_share
    plants = [model, stiff, stiff.with_terms(inertia=model.inertia / lighter)][: 3 - model.sensor_on_load]
    for ticks in BACKLASH_TICKS:
        late = replace(model, lag_s=model.lag_s + ticks * period_s)
        gains = design_feedback(late, period_s, resolution, kick)
        gains = replace(gains, reflex=()) if ticks else gains
        if all(margins(plant, gains, period_s).stable for plant in plants):
            break
    return gains


def _notes(
    model: MotorModel, limits: Limits, working_range: tuple[float, float] | None, unit: str
) -> list[str]:
    notes = []
    if working_range and (short := working_range[0] - working_range[1]) >= 0:
        notes.append(
            f"The travel is too short for this motor to stop in after a fault, by {short:.3g} {unit}, "
            "so no reference will be accepted. Widen limits.position, or shorten the driver's watchdog."
        )
    if limits.travel and not model.gravity and not limits.brake and limits.rest_position is None:
        pulls = [model.load_at(position) for position in limits.travel]
        if (
            max(pulls) > model.coulomb_backward - model.dead_zone
            or -min(pulls) > model.coulomb_forward - model.dead_zone
        ):
            notes.append(
                "If the load keeps growing toward the ends of the travel, it will move the axis there at "
                "zero command. Check that by hand, and declare limits.rest_position if so."
            )
    running = max(model.coulomb_forward + model.load, model.coulomb_backward - model.load)
    if running > limits.continuous_command and not limits.continuous_current_a:
        notes.append(
            "Friction and load take more than limits.continuous_command, so long moves will stop for heat."
        )
    return notes
