"""From the experiments' traces to the model."""

import math

import numpy as np
from numpy.typing import NDArray

from stiction.controller.commission.experiments.trials import Trial, Trials
from stiction.controller.commission.fitting.model import Fit, for_tuning
from stiction.controller.commission.fitting.rivals import weigh_rivals
from stiction.controller.commission.fitting.simulation import needed_command
from stiction.controller.commission.fitting.tune import joint
from stiction.controller.commission.fitting.tune.back_emf import with_back_emf
from stiction.controller.commission.fitting.tune.bounds import at_safe_end
from stiction.controller.commission.fitting.tune.breakaway import fit_breakaway
from stiction.controller.commission.fitting.tune.moves import NO_FRICTION, Moves, MoveSearch
from stiction.controller.commission.fitting.tune.rigid import fit_rigid
from stiction.controller.commission.fitting.tune.sliding import Regression
from stiction.controller.commission.trace import Trace
from stiction.controller.model.tuning import MotorModel
from stiction.errors import RefusedError
from stiction.records import Floats

_MOST_ROWS = 8000  # Of a sweep that is fitted tick by tick.
_MOST_SIMULATED = 4000  # Rows of each kind of move.
_LONGEST_COAST = 2000  # In ticks, that is simulated after a shorter push.
_CREEP_ROWS = 80  # A slower creep is thinned to about so many.
_REST_TICKS = 2
_LEAST_STEP = 2.0  # In noises a tick, at top speed.
_USUAL_LAG = 0.7  # In ticks. It is taken where the ticks show no lag.
_NEGLIGIBLE = 0.015  # Of the friction. A fine sensor shows errors of the simulation that are as large.
_LEAST_PULL = 0.05  # Of the friction. A weaker spring or weight may be only its unevenness.
_LEAST_SWING_RAD = 0.01  # A sine that turns by less over all the moves is a steady load.
_MODEL_ERROR = 1.05  # Widens the intervals that are shown, since no rig follows the equations exactly.
_MOST_WEAKER = 5.0  # Than the rough fits, by which the strokes were steered.
_SHARP = 1.3  # A term is known well if the ends of its interval differ by less than this factor.
_RIPPLE_CYCLES = 1.5  # A wave with fewer in the stretch that was swept need not repeat.
_UNSTEADY = (
    "The axis would not run steadily both ways, so it cannot be measured. Look for a jam, a slipping encoder "
    "or a driver in closed loop, or allow more travel, speed or command under [limits]."
)


def _ramps(how: str) -> RefusedError:
    return RefusedError(
        f"The driver ramps its output, {how}, so a cut would not act at once. Switch its acceleration and "
        "deceleration ramps off."
    )


class Estimator:
    """Fits with the wiring's sign taken out."""

    def __init__(self, trials: Trials) -> None:
        self.trials = trials
        # Rounding to counts leaves noise that a shaft at rest does not show.
        self.noise = max(trials.noise, trials.runner.resolution / math.sqrt(12), trials.noise_band / 9)

    def rigid(self, moves: list[Trial]) -> MotorModel:
        """The main terms, with no first guess."""
        trials = self.trials
        free = [self._evenly(move)[0] for move in moves if not move.state["stalled"]]
        model = fit_rigid(free, trials.noise_band, trials.limits.brake) if free else None
        if model is None:
            raise RefusedError(_UNSTEADY)
        return _settled(model, np.array(trials.explored))

    def rough(self, pulses: list[Trial], strokes: list[Trial]) -> MotorModel:
        """Enough to plan further moves. Tick by tick is more exact, if the axis moves far enough in one."""
        if rows := self._rough_rows(strokes):
            model = rows.result()
            if model.gain > 0:
                return _settled(model, rows.position)
        return self.rigid(pulses + strokes)

    def check_for_speed_loop(self, strokes: list[Trial]) -> None:
        """Refuse a driver that closes a loop of its own. A few short strokes on a soft belt look alike."""
        # A brake takes away impulse unseen, which looks the same too.
        if strokes and not self.trials.limits.brake and (rows := self._rough_rows(strokes)):
            model = rows.result()
            # Such a loop also hides the friction.
            if model.friction < 0.04 and not model.dead_zone and rows.shows_integrator():
                raise RefusedError(
                    "The axis does not answer as a plain motor does: the driver seems to run a speed or "
                    "position loop of its own. Set it to open loop (duty cycle) or to current mode."
                )

    def whole(
        self, pulses: list[Trial], strokes: list[Trial], creeps: list[Trial], turn: float | None
    ) -> Fit:
        """The model to store, with its intervals. `turn` is the length of one, if the unit is an angle."""
        starts = [self.rigid(pulses + strokes), self.rough(pulses, strokes)]
        starts = [one.with_terms(drag=max(one.drag, 0.0), floating=0.0) for one in starts]
        search = self._search([pulses, strokes, creeps], starts[0])
        search.settle(best := search.best(starts))
        # Where the two disagree widely, one of them lies near a false minimum.
        gains = sorted(one.gain for one in starts)
        found = joint.fit_rigid_body(search, starts if gains[1] > 2 * gains[0] else [best], turn)
        ticked = self._tick_by_tick(strokes, found.model)
        found = joint.pruned(search, joint.with_coupling(search, found, ticked))
        # The ticks show the lag more sharply, unless a gap or noise has swamped it.
        sharp = ticked.lag_s if ticked and not found.model.backlash else 0.0
        lag_s = sharp if sharp > 0.05 * search.period_s else _USUAL_LAG * search.period_s
        fit = weigh_rivals(search, joint.with_likely_lag(search, found, lag_s))
        near_rest = self._near_rest(fit, creeps, search.speed)
        model = _as_stored(near_rest.model, search.trace.measured, self.noise)
        # Too low a gain is the dangerous error, so it does not stand against both of the other fits.
        if 1.2 * model.gain < gains[0]:
            model = model.with_terms(inertia=1 / gains[0])
        # A model that hardly moves can match well, since the simulation is drawn back to the measurements.
        if _MOST_WEAKER * model.gain < min(gains[1], self.trials.model.gain) and not model.backlash:
            raise RefusedError(
                "No one model fits the moves, so the guard could not keep the axis in its travel. Look for a "
                "slow brake, wide backlash or a slipping encoder, or allow more travel under [limits]."
            )
        model = at_safe_end(model, fit, float(_ripple(fit.model, search.trace.measured).min()))
        model = for_tuning(with_back_emf(model, *self._joined(strokes)[::2]))
        model = model.with_terms(polarity=self.trials.polarity, noise=self.trials.noise)
        return Fit(model=model, intervals=_as_shown(near_rest))

    def check_for_slow_ramp(self, pulses: list[Trial]) -> None:
        """A slow ramp spoils the sweep before it can be measured there, but shows in the pulses."""
        if pulses and (rows := self._regression(pulses, 0.0)).usable:
            rows.weigh(0.5)
            rows.find_lag()
            rows.find_ramp()
            if rows.drive.ramp_s > 0.5:
                raise _ramps("slowly")

    def _near_rest(self, fit: Fit, creeps: list[Trial], top_speed: float) -> Fit:
        """With the contact that the slow starts show, unless the strokes show the Stribeck curve well."""
        model, pushes = for_tuning(fit.model), []
        for creep in creeps:
            first = round(creep.state["wait_s"] / self.trials.period_s)
            trace = creep.trace if self.trials.polarity > 0 else creep.trace.flipped()
            pushes.append(trace[first : creep.cut + 1 : max(round((creep.cut - first) / _CREEP_ROWS), 1)])
        pushes = [push for push in pushes if len(push) >= 5]
        wide = model.stribeck_speed > 0.2 * top_speed and model.peak_forward + model.peak_backward > 2.1
        low, high = fit.intervals.get("stribeck_speed", (0.0, math.inf))
        if wide or high < _SHARP * low or not pushes or model.friction < 20 * NO_FRICTION:
            return Fit(model=model, intervals=fit.intervals)
        stiff = model.with_terms(resonance_share=0.0, resonance_hz=0.0, backlash=0.0)
        found = fit_breakaway(pushes, stiff, self.noise, top_speed)
        contact = {term: getattr(found.model, term) for term in (*joint.PEAK, *joint.CONTACT, "contact")}
        return Fit(model=model.with_terms(**contact), intervals=fit.intervals | found.intervals)

    def _tick_by_tick(self, strokes: list[Trial], model: MotorModel) -> MotorModel | None:
        """The lag and any resonance, given the friction and load of `model`. Refuses a driver that ramps."""
        if not (rows := self._sliding_rows(strokes, model.presliding)):
            return None
        steady = model.with_terms(presliding=0.0, drag=0.0, dead_zone=0.0)
        rows.allow_for(needed_command(steady, rows.period_s, rows.position, rows.calm_speed, 0 * rows.speed))
        rows.find_dead_zone(2 * model.dead_zone + 0.001)
        rows.reweigh(model.viscous)
        rows.find_floating()
        rows.find_lag()
        rows.find_resonance()
        rows.find_ramp()
        if rows.drive.ramp_s:
            raise _ramps(f"over about {rows.drive.ramp_s:.2g} s from zero to full")
        return rows.result()

    def _evenly(self, move: Trial) -> tuple[Trace, NDArray[np.bool_], Floats]:
        """With a row for each tick: the trace, which rows can be fitted, and the current."""
        # A tick that was skipped has no sample, and keeps the command before it.
        rows, ticks = move.rows, np.arange(move.rows["tick"][-1] + 1)
        latest = np.maximum(np.searchsorted(rows["tick"], ticks, side="right") - 1, 0)
        command = self.trials.polarity * move.trace.command[latest]
        valid = (rows["tick"][latest] == ticks) & (rows["fresh"][latest] != 0) & (ticks > 1)
        if self.trials.limits.brake:  # The model has none.
            valid &= command != 0
        position = np.interp(ticks, rows["tick"], move.trace.measured)
        return Trace(ticks * self.trials.period_s, command, position), valid, rows["current_a"][latest, 0]

    def _end_to_end(self, traces: list[Trace]) -> Trace:
        command, position = np.hstack([[trace.command, trace.measured] for trace in traces])
        return Trace(np.arange(len(position), dtype=np.float64) * self.trials.period_s, command, position)

    def _joined(self, moves: list[Trial]) -> tuple[Trace, NDArray[np.bool_], Floats]:
        """The same for several moves."""
        traces, valid, current_a = zip(*map(self._evenly, moves), strict=True)
        return self._end_to_end(list(traces)), np.concatenate(valid), np.concatenate(current_a)

    def _regression(self, moves: list[Trial], presliding: float) -> Regression:
        stroke = float(np.median([move.moved.max() for move in moves]))
        settling = min(7 * presliding + 0.01 * stroke, 0.3 * stroke)
        return Regression(*self._joined(moves)[:2], self.noise, settling)

    def _rough_rows(self, strokes: list[Trial]) -> Regression | None:
        if rows := self._sliding_rows(strokes, 0.0):
            rows.find_spring()
            rows.reweigh(rows.result().viscous)
            rows.find_floating()
            rows.find_dead_zone(1.2 * (self.trials.model.friction + self.trials.model.dead_zone) + 0.01)
        return rows

    def _sliding_rows(self, strokes: list[Trial], presliding: float) -> Regression | None:
        """With the lag found. None if the axis does not move further in a tick than its noise."""
        rows, speed = self._regression(strokes, presliding), max(stroke.peak_speed() for stroke in strokes)
        if not rows.usable or speed * rows.period_s < _LEAST_STEP * self.noise or len(rows.rows) > _MOST_ROWS:
            return None
        rows.weigh(0.5)
        rows.find_lag()
        return rows

    def _search(self, kinds: list[list[Trial]], start: MotorModel) -> MoveSearch:
        """Over the latest moves of each kind."""
        trials, traces = self.trials, []
        for moves in kinds:
            every = [self._until_rest(move) for move in moves]
            count = np.searchsorted(np.cumsum([len(trace) for trace in every[::-1]]), _MOST_SIMULATED)
            traces += every[-max(int(count), 4) :]
        # A simulation takes its first command to have stood for ever.
        ticks = np.arange(_REST_TICKS, dtype=np.float64)
        traces.insert(0, Trace(ticks, 0 * ticks, np.full(_REST_TICKS, traces[0].measured[0])))
        trace = self._end_to_end(traces)
        jumps, firsts = np.zeros(len(trace), bool), np.cumsum([len(one) for one in traces[:-1]], dtype=int)
        jumps[firsts] = np.abs(trace.measured[firsts] - trace.measured[firsts - 1]) > trials.noise_band
        whole = Moves(*trace.arrays, jumps=jumps, brake=trials.limits.brake)
        return MoveSearch(whole, start, self.noise, trials.runner.resolution)

    def _until_rest(self, move: Trial) -> Trace:
        """Without most of the wait that proves the rest, or the end of a long creep."""
        trace = self._evenly(move)[0]
        near = max(self.trials.noise_band, 0.02 * float(np.ptp(trace.measured)))
        arrival = int(
            np.flatnonzero(np.abs(trace.measured - trace.measured[-1]) > near).max(initial=move.cut)
        )
        return trace[: move.cut + min(3 * (arrival - move.cut) + 20, max(move.cut, _LONGEST_COAST))]


def _as_stored(model: MotorModel, position: Floats, noise: float) -> MotorModel:
    """With the mean friction in place of a wave that need not repeat, and no part too small to tell."""
    if model.dead_zone < _NEGLIGIBLE * model.friction:
        model = model.with_terms(dead_zone=0.0, friction=model.friction + model.dead_zone)
    # The fit takes friction that differs by direction for a load, and so its ripple for cogging.
    if model.cogging < (_NEGLIGIBLE + model.ripple * abs(model.coulomb_skew)) * model.friction:
        model = model.with_terms(**dict.fromkeys(joint.COGGING, 0.0))
    is_level = model.gravity_rate * np.ptp(position) < _LEAST_SWING_RAD
    if model.gravity and (is_level or abs(model.gravity) < _LEAST_PULL * model.friction) and not model.spring:
        load = float(np.mean([model.load_at(place) for place in position[::50].tolist()]))
        model = model.with_terms(load=load, **dict.fromkeys(joint.GRAVITY, 0.0))
    if model.presliding < 0.3 * noise:
        model = model.with_terms(presliding=0.0)
    if not model.resonance_share:
        model = model.with_terms(resonance_hz=0.0, sensor_on_load=False)
    if _RIPPLE_CYCLES * model.ripple_period > np.ptp(position) or model.ripple < _NEGLIGIBLE:
        flat = dict.fromkeys(joint.RIPPLE, 0.0)
        model = model.with_terms(friction=model.friction * float(_ripple(model, position).mean()), **flat)
    return model


def _as_shown(fit: Fit) -> dict[str, tuple[float, float]]:
    """The intervals in a tuning's terms. Levels are means of both directions, and include the dead zone."""
    model, terms = fit.model, {term: np.array(ends) for term, ends in fit.intervals.items()}
    shown = {
        "gain": 1 / terms["inertia"][::-1],
        "viscous": terms["drag"] * model.gain,
        "friction": terms["friction"] + model.dead_zone,
    }
    if model.stribeck_speed and "stribeck_speed" in terms:
        peak = 0.5 * (terms["peak_forward"] + terms["peak_backward"])
        shown |= {
            "breakaway": peak * model.friction + model.dead_zone,
            "stribeck_speed": terms["stribeck_speed"],
        }
    return {
        name: (float(low) / _MODEL_ERROR, float(high) * _MODEL_ERROR) for name, (low, high) in shown.items()
    }


def _ripple(model: MotorModel, position: Floats) -> Floats:
    """Friction over its mean, along the stretch that was swept."""
    places = np.linspace(position.min(), position.max(), 200)
    return 1 + model.ripple * np.sin(model.ripple_rate * places + model.ripple_phase_rad)


def _settled(model: MotorModel, position: Floats) -> MotorModel:
    """With some friction, and with no spring that is too weak to tell."""
    model = model.with_terms(friction=max(model.friction, NO_FRICTION))
    if abs(model.spring) * np.ptp(position) < _LEAST_PULL * model.friction:
        return model.with_terms(spring=0.0, load=model.load + model.spring * float(position.mean()))
    return model
