"""What a law is held against on the fleet by kind of hardware: the best fixed law, and the floor.

The floor is the optimised `pid-ff` after iterative learning on the very path. It shows what good
feed-forward can reach, and is no strict bound.
"""

import math
from dataclasses import replace

import msgspec
import numpy as np
from scipy.signal import butter, sosfiltfilt

from stiction.controller.laws.classic.adrc import Adrc
from stiction.controller.laws.classic.feedforward import PidFeedForward, pid_ff_step
from stiction.controller.laws.interface import AHEAD, NOW, Law, LawSetup, Learning
from stiction.controller.runtime.reference.path import Path
from stiction.errors import InputError
from stiction.kernel import kernel
from stiction.records import allocate, fill, layout
from tests.benchmarks.law.bare import FEEDBACK, POSITION, TRUTH, run_bare
from tests.benchmarks.law.baselines import optimise_adrc, optimise_pid_ff, unguarded
from tests.benchmarks.law.tasks import Task, draw_cycle, draw_tasks
from tests.benchmarks.rigs.fleet import PERIOD_S

TRAINING_S, TRAINING_HOLDS_S = 10.0, 18.0
INTEGRALS = (1.0, 0.3, 0.1, 0.0)  # Of the optimised gain. With less of it, a hold may stop hunting.
PACES = (1.0, 0.7, 0.5, 0.35, 0.25)  # Of the tuning's feedback. Noise and backlash call for gentle gains.
ROUNDS, LEARNING_GAIN, CUT_OFFS_HZ = 30, 0.3, (8, 16, 30)
MAX_TICKS = 12000
COARSER = 3.0  # The simulator's steps during a search, over those of a scored run.
OUTSIDE_EFFORT = 0.25  # The share of the generations that plants get which run 50 times slower.


class Score(msgspec.Struct, frozen=True):
    """A fault makes the error and the chatter infinite."""

    error: float  # RMS of the true position from the path as it was asked for, in counts.
    chatter: float  # The command's total variation, in full scales a second.
    fault: str = ""
    reshaped: float = 0.0  # RMS of what the loop changed in the path for its limits. It is part of `error`.


class Baseline(msgspec.Struct, frozen=True):
    fixed: Score
    # What the floor is learned on.
    pid_ff: LawSetup
    gravity: tuple[float, float]


def true_errors(bench, rows):
    """In counts. The law sees only the encoder, with its steps, noise and error.

    The loop takes its first sample for zero. No law can know how far off that was, so it is not scored.
    """
    origin = rows["count"][0, 0] * bench.count - rows["position"][0, 0] - bench.rig.sensor_error_at_zero
    return (rows["target"][:, 0] - rows["raw_position"][:, 0] + origin) / bench.count


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def attempt(bench, task, law=None, learning=Learning.ON):
    """The score, and the rows. By default the law is `adaptive`."""
    outcome = bench.run(task.path, law, learning, task.duration_s)
    rows = outcome.rows
    if outcome.trip:
        return Score(math.inf, math.inf, str(outcome.trip)), rows
    changes = np.abs(np.diff(rows["command"][:, 0], prepend=0.0))[task.scored]
    reshaped = rms((rows["target"] - rows["reference"])[task.scored, 0]) / bench.count
    error = rms(true_errors(bench, rows)[task.scored])
    return Score(error, float(changes.mean()) / PERIOD_S, reshaped=reshaped), rows


@kernel
def _assisted_step(state, signals):
    pid_ff_step(state.law, signals)
    angle = signals.reference[0, NOW]
    tick = min(round(signals.time_s / PERIOD_S), MAX_TICKS - 1)
    signals.command[0] += state.sine * math.sin(angle) + state.cosine * math.cos(angle) + state.table[tick]


class Assisted(Law):
    """`pid-ff`, plus gravity as a sine and a cosine of the reference, plus a command for each tick."""

    step = staticmethod(_assisted_step)

    def __init__(self, setup, gravity=(0.0, 0.0), table=()):
        super().__init__(setup)
        law = PidFeedForward(setup).state
        law["gravity"] = 0.0  # The fitted weight takes the place of the tuning's.
        self.state = allocate(layout(law=law.dtype, sine=float, cosine=float, table=(float, MAX_TICKS)))
        fill(self.state, law=law, sine=gravity[0], cosine=gravity[1])
        self.state["table"][: len(table)] = table


def fit_gravity(bench, setup, task):
    """The part of the feedback that goes with the angle, by least squares."""
    rows = attempt(bench, task, Assisted(setup))[1]
    angle, speed = rows["reference"][:, 0], rows["reference_speed"][:, 0]
    terms = [np.sin(angle), np.cos(angle), np.sign(speed), speed, np.gradient(speed)]
    return np.linalg.lstsq(np.column_stack(terms), bench.tuning.model.polarity * rows["feedback"][:, 0])[0][
        :2
    ]


def _paced(setup, pace, integral=1.0):
    gains = setup.gains
    paced = {"kp": gains.kp * pace**2, "ki": gains.ki * pace**3 * integral, "kd": gains.kd * pace}
    return msgspec.structs.replace(setup, gains=msgspec.structs.replace(gains, **paced))


def _bare(bench, task, law):
    """The error in counts, the measured error in the rig's unit, and the feedback's command."""
    reference = np.resize(task.path.table[:, 0], len(task.scored) + AHEAD)
    seen = run_bare(bench, law, reference, COARSER)[:-AHEAD]
    errors = reference[:-AHEAD, None] - seen
    return rms(errors[task.scored, TRUTH]) / bench.count, errors[:, POSITION], seen[:, FEEDBACK]


def optimise_fixed(bench, training, gravity):
    """The best setups of `pid-ff` and of `adrc` on the tasks `training`."""

    def cost(law):
        """Half a count is added, so that one lucky task cannot buy errors on another."""
        return lambda setup: math.prod(_bare(bench, task, law(setup))[0] + 0.5 for task in training)

    assisted = cost(lambda setup: Assisted(setup, gravity))
    start = min((_paced(bench.setup(), pace) for pace in PACES), key=assisted)
    effort = OUTSIDE_EFFORT if bench.rig.group == "outside" else 1.0
    return optimise_pid_ff(start, assisted, effort), optimise_adrc(bench.setup(), cost(Adrc), effort)


def learn_floor(bench, task, setup, gravity, cut_off_hz):
    """The error after `ROUNDS` of `table = Q(table + gain*(feedback + inverse_plant(error)))`."""
    model, low_pass = bench.tuning.model, butter(2, cut_off_hz, fs=1 / PERIOD_S, output="sos")
    ticks, table = np.arange(len(task.scored)), np.zeros(len(task.scored))
    for round_ in range(ROUNDS + 1):
        # Noise and jitter are drawn anew, or they would be learned too.
        again = replace(bench, rig=replace(bench.rig, seed=bench.rig.seed + ROUNDS - round_))
        score, error, feedback = _bare(again, task, Assisted(setup, gravity, table))
        acceleration = np.diff(np.pad(error, 1, "edge"), 2) / PERIOD_S**2
        missing = (acceleration + model.viscous * np.gradient(error, PERIOD_S)) / model.gain
        early = np.interp(ticks + 0.5 + model.lag_s / PERIOD_S, ticks, missing)
        table = sosfiltfilt(low_pass, table + LEARNING_GAIN * (feedback + early))
    return score


def all_tasks(rig):
    """Those that never repeat, and three rounds of the rig's cycle, of which the first is not scored."""
    cycle = draw_cycle(rig)
    scored = np.arange(3 * len(cycle)) >= len(cycle)
    return draw_tasks(rig) | {"cycle": Task(Path(table=cycle[:, None], repeats=True), scored)}


def within_working_range(bench):
    """`bench` with paths small and slow enough for the loop to leave them as they are, in its own limits."""

    def fits(bench):
        law = Assisted(bench.setup())
        try:
            runs = [attempt(bench, task, law)[1] for task in all_tasks(bench.rig).values()]
        except InputError:
            return False
        return all(np.abs(rows["target"] - rows["reference"])[:-1].max() < 0.1 * bench.count for rows in runs)

    # The reference owes nothing to the plant, so an outside plant's likeness will do.
    rig = bench.rig
    for _ in range(10):
        if not rig.limits.travel or fits(replace(bench, rig=rig.likeness())):
            break
        rig = replace(rig, span=0.9 * rig.span, path_speed=0.9 * rig.path_speed)
    return replace(bench, rig=rig)


def find_baselines(bench):
    """By task, the best of either fixed law as optimised, as tuned or with less integral."""
    bench, rig = unguarded(bench), bench.rig
    short, long = draw_tasks(rig, 1, TRAINING_S, 1.0), draw_tasks(rig, 1, TRAINING_HOLDS_S, 1.0)
    gravity = fit_gravity(bench, bench.setup(), long["sines"]) if rig.plant.load.gravity else (0.0, 0.0)
    # Whether a hold hunts is largely chance, which would mislead a search for both at once.
    moving = optimise_fixed(bench, [short["sines"], short["moves"]], gravity)
    holding = optimise_fixed(bench, [long["holds"]], gravity)
    pid_ffs = [_paced(setup, 1.0, integral) for setup in (moving[0], holding[0]) for integral in INTEGRALS]
    laws = [Assisted(setup, gravity) for setup in (bench.setup(), *pid_ffs)]
    laws += [Adrc(setup) for setup in (bench.setup(), moving[1], holding[1])]
    found = {}
    for name, task in all_tasks(rig).items():
        best = min((attempt(bench, task, law)[0] for law in laws), key=lambda score: score.error)
        found[name] = Baseline(best, (holding if name == "holds" else moving)[0], tuple(map(float, gravity)))
    return found


def find_floor(bench, task, baseline):
    floors = (learn_floor(bench, task, baseline.pid_ff, baseline.gravity, hertz) for hertz in CUT_OFFS_HZ)
    return min(baseline.fixed.error, *floors)
