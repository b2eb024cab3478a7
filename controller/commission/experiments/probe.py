"""The first moves on a rig of which nothing is known: pulses, each only a little larger than the last.

At one level, a pulse and its coast cover a distance that grows no faster than the square of the pulse's
length. That holds for any inertia and friction, so each pulse bounds the next.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stiction.controller.commission.experiments.moves import CREEP_SHARE, STILL_S
from stiction.controller.commission.experiments.trials import IF_UNMOVED, Trial, Trials
from stiction.errors import RefusedError

LISTEN_S = 1.0
SLOWING = 0.9  # Of its last drift. An axis that settles goes less far than this in the next look.
LEAST_FRICTION = 0.001  # Of full command. Until a coast has been seen, the axis may have as little as this.
# To the speed limit. The longest pulse that shows nothing would show on such a motor.
SLOWEST_SPIN_UP_S = 15.0
PLAIN = 3.0  # A move of so many noise bands is plain to see.
ROOM_MARGIN = 2.5  # A pulse may go this many times as far as expected.
UNDO_SHARE = 0.45  # Of its room, past which a pulse of unknown sign is taken back.
# The longest pulses cover this share of the span, or reach this share of the speed limit.
SPAN_SHARE = 0.2
SPEED_SHARE = 0.4
LONG = 8.0  # A pulse of so many noise bands is long enough to fit,
LONG_S = 0.4  # and need not grow beyond this.
MAX_PULSES = 250
MOST_SPENT = 8  # In a row, on making room for the other sign.

UNSAFE_AT_ZERO = (
    "Any fault cuts the command, so the axis would then run free. Balance it, or declare under [limits] "
    "`brake = true` or the `rest_position` at which it may safely end up."
)


def listen(trials: Trials) -> None:
    """Measure the noise at zero command, and refuse an axis that moves by itself."""
    limits = trials.limits
    drift = _drift(trials)
    if drift > trials.noise_band and not _settles(trials, drift):
        if not (limits.brake or limits.rest_position is not None):
            raise RefusedError(
                f"The axis moved by {drift:.3g} {trials.unit} at zero command. {UNSAFE_AT_ZERO} "
                "If it is only settling, wait until it stands still and try again."
            )
        trials.move()
    trials.start = trials.position
    nearest = trials.clearance
    if nearest < 8 * trials.noise_band or nearest < 0.01 * (trials.room(1) + trials.room(-1)):
        raise RefusedError(
            f"The axis stands at {trials.position:.3g} {trials.unit}, too near an end of limits.position, "
            "since the first push may go either way. "
            "Move it toward the middle by hand and say where it is with `stiction home --position`."
        )


def _settles(trials: Trials, first: float) -> bool:
    """An axis may settle into a detent or onto its brake. A creep is given time for as long as it slows."""
    creep = CREEP_SHARE * min(trials.limits.speed * LISTEN_S, trials.clearance)
    before, drift = first, _drift(trials)
    while drift > max(trials.noise_band, 0.5 * first):
        if drift > min(SLOWING * before, creep):
            return False
        before, drift = drift, _drift(trials)
    return True


def _drift(trials: Trials) -> float:
    """Watch the axis at zero command. Sets the noise, and returns how far the axis went."""
    # Until the noise is known, the guard must allow for plenty.
    trials.noise = max(10 * trials.runner.resolution, trials.limits.speed * trials.period_s)
    position = trials.move(least_rest_s=LISTEN_S, noise_band=math.inf).trace.measured
    ticks, moved, third = np.arange(len(position)), position - position[0], len(position) // 3
    scatter = (moved - np.polyval(np.polyfit(ticks, moved, 2), ticks)).std()
    trials.noise = float(min(scatter, 1.2 * np.diff(moved, 2).std() / math.sqrt(6)))
    return abs(float(moved[-third:].mean() - moved[:third].mean()))


@dataclass(frozen=True)
class Pulse:
    level: float = 0.01
    ticks: int = 1

    def stronger(self, ceiling: float, factor: float = 1.12) -> "Pulse":
        """A small step up, since it may be the one that crosses a dead zone or breaks the axis away."""
        if self.level < ceiling:
            return Pulse(min(factor * self.level + 0.01, ceiling), self.ticks)
        ticks = math.ceil(max(factor, 1.3) * self.ticks)
        return Pulse(ceiling * min(1.2 * factor * self.ticks / ticks, 1.0), ticks)

    def send(self, trials: Trials, direction: int, **plan: float) -> Trial:
        """Until a coast is known, it waits until a speed that could coast to an end would show."""
        stop_s = self.ticks * trials.period_s
        if not trials.coasts[direction]:
            impulse_s = self.level * stop_s
            hidden = trials.noise_band / trials.clearance
            plan["least_rest_s"] = max(impulse_s * min(2 * hidden / LEAST_FRICTION, 50.0), 0.5 * STILL_S)
        return trials.move(direction, None, level=self.level, stop_s=stop_s, **plan)


@dataclass
class _Side:
    """One sign of command: its next pulse, and how far that should take the axis at most."""

    sign: int
    pulse: Pulse = Pulse()
    forward: float = 0.0  # The way that it pushes, which is up until the wiring's sign is known,
    backward: float = 0.0  # and the other way.
    went: float = 0.0  # The last pulse's furthest point,
    growth: float = 1.0  # and how many times longer the next one is.
    long_pulses: int = 0
    ran_on: float = 0.0  # How far a pulse went that had to be braked.
    # Once it has been weakened: the last pulse that was strong enough, its distance, and a level too weak.
    strong: Pulse | None = None
    strong_went: float = 0.0
    too_weak: float = 0.0
    misses: int = 0

    @property
    def done(self) -> bool:
        return self.long_pulses >= 2 or self.misses >= 4

    def shrink_to(self, distance: float) -> None:
        """The distance shrinks at least in proportion to the pulse."""
        if (share := distance / max(self.forward, distance)) < 1:
            ticks = max(int(share * self.pulse.ticks), 1)
            level = self.pulse.level * min(share * self.pulse.ticks / ticks, 1.0)
            self.pulse, self.forward, self.growth = Pulse(level, ticks), distance, 1.0

    def soften(self, strong: Pulse) -> None:
        """Half of the surplus over friction may act for twice as long."""
        self.strong, self.growth = strong, 1.0
        self.pulse = Pulse(0.5 * (self.too_weak + strong.level), 2 * strong.ticks)
        self.forward = 1.2 * self.strong_went

    def fits(self, trials: Trials, direction: int) -> bool:
        ahead, behind = trials.room(direction), trials.room(-direction)
        return ROOM_MARGIN * self.forward < ahead and 1.5 * self.backward < behind


def probe(trials: Trials, on_polarity: Callable[[int], None] = lambda _: None) -> tuple[Pulse, list[Trial]]:
    """Find the wiring's sign and the coasts. Returns a pulse that just shows, and those to fit.

    `on_polarity` is told the sign before any pulse relies on it, and may refuse it.
    """
    sides = [_Side(1), _Side(-1)]
    _find_polarity(trials, sides)
    on_polarity(trials.polarity)
    smallest = min((side.pulse for side in sides), key=lambda pulse: pulse.level * pulse.ticks)
    return smallest, _lengthen(trials, sides)


def _choose(trials: Trials, sides: list[_Side], turn: int) -> _Side:
    """The first of `sides` whose next pulse has room."""
    for side in sides:
        if side.fits(trials, side.sign * trials.polarity) and turn < MAX_PULSES:
            return side
    raise _no_room(trials, sides)


def _no_room(trials: Trials, sides: list[_Side]) -> RefusedError:
    swing = max(max(side.forward, side.backward) for side in sides)
    return RefusedError(
        f"A short push takes the axis {swing:.3g} {trials.unit}, and only {trials.clearance:.3g} "
        f"{trials.unit} of its travel is left. Start further from that end, "
        "balance the load, or widen limits.position."
    )


def _strengthen(trials: Trials, side: _Side, falls: bool) -> None:
    """If the encoder is dead, the pulses must end before they run the axis out of its travel."""
    band, speed = trials.noise_band, trials.limits.speed
    to_show_s = math.sqrt(2 * band * SLOWEST_SPIN_UP_S / speed) + 4 * band / speed
    longest_s = max(to_show_s, min(0.15 * trials.clearance / speed, 1.0))
    pulse, still = side.pulse, abs(side.went) <= band
    if still and pulse.level >= trials.ceiling and (pulse.ticks - 1) * trials.period_s > longest_s:
        if side.backward > PLAIN * band:
            raise trials.wrong_way()
        raise RefusedError(
            f"The axis did not move, even at {trials.ceiling:.0%} of full command. {IF_UNMOVED} "
            "If all is well, switch off any acceleration ramp in the driver, raise limits.command if it is "
            "below 1, or lower limits.speed to what the motor can reach."
        )
    # A load that falls whenever its brake opens loses travel with every pulse, so it gets fewer steps.
    side.pulse = pulse.stronger(trials.ceiling, 2.0) if falls else pulse.stronger(trials.ceiling)
    side.growth = 1.0


def _send_blind(trials: Trials, side: _Side) -> Trial:
    """It may go either way. But whichever it is, the opposite pulse stops an axis that coasts too far."""
    plan = dict.fromkeys(("room", "retreat", "stop_speed"), math.inf)
    if not trials.limits.brake:
        plan["undo_below"] = trials.position - UNDO_SHARE * trials.room(-1)
        plan["undo_above"] = trials.position + UNDO_SHARE * trials.room(1)
    return side.pulse.send(trials, side.sign, **plan)


def _find_polarity(trials: Trials, sides: list[_Side]) -> None:
    """Pulse until the two signs move the axis apart. A load may take it one way with both, unevenly."""
    # Where there is room, the moves must also stand out from a contact that rings.
    band, alike = min(max(0.015 * trials.clearance, trials.noise_band), 4 * trials.noise_band), False
    for turn in itertools.count():
        # One that has plainly moved waits for the other.
        order = sorted(sides[:: (-1) ** turn], key=lambda side: abs(side.went) > 1.6 * band and not alike)
        side = _choose(trials, order, turn)
        if turn > 1 and (alike or abs(side.went) <= 1.6 * band):
            _strengthen(trials, side, falls=alike)
        trial = _send_blind(trials, side)
        _mind_current(trials, trial)
        if max(map(trial.peak_speed, (1, -1))) > SPEED_SHARE * trials.limits.speed:
            band = trials.noise_band  # No pulse may grow much more.
        moved = trial.moved
        side.went = side.sign * float(moved[np.abs(moved).argmax()])
        if abs(side.went) > trials.noise_band:
            side.forward, side.backward = 1.5 * float(moved.max()), -1.5 * float(moved.min())
            for rest in sides:  # The other sign's next pulse may be the one that frees the axis as well.
                if abs(rest.went) <= band:
                    rest.forward, rest.backward = side.forward, side.backward
        one, other = (side.went for side in sides)
        least = min(abs(one), abs(other))
        alike = one * other > 0 and least > band
        # A load's drop differs from pulse to pulse, so where there is room the motor must outweigh it.
        scatter = max(0.3 * least, min(0.005 * trials.clearance, 0.5 * trials.limits.speed * trials.period_s))
        if least > band and abs(one - other) > PLAIN * band + scatter * alike:
            break
    trials.polarity = 1 if one > other else -1
    for side in sides:
        side.went *= side.sign * trials.polarity
        if trials.polarity < 0:
            side.forward, side.backward = side.backward, side.forward


def _lengthen(trials: Trials, sides: list[_Side]) -> list[Trial]:
    """Ever longer pulses, until each way has had a long one at two levels, which tell gain from friction."""
    pulses, turn, spent, width = [], 0, 0, trials.span[1] - trials.span[0]
    least_clearance = 0.25 * min(trials.clearance, 0.2 * width)
    longest, fastest = SPAN_SHARE * width, SPEED_SHARE * trials.limits.speed
    while not all(side.done for side in sides):
        for side in sides:
            side.shrink_to(1.3 * longest)
        # They take turns. One that is done pulses again to bring the axis back into the span.
        order = sorted(
            sides[:: (-1) ** turn],
            key=lambda side: (trials.ahead(side.sign * trials.polarity) < 0, side.done),
        )
        if trials.clearance < least_clearance:
            raise _no_room(trials, sides)
        side, turn = _choose(trials, order, turn), turn + 1
        # An arm or a spring takes the axis back, so such pulses may make no room. Shorter ones must do.
        spent = spent + 1 if side.done else 0
        if spent > MOST_SPENT:
            longest = min(longest, 0.25 * trials.room(-side.sign * trials.polarity))
        distance = max(ROOM_MARGIN * side.forward, 0.5 * longest)
        trial = side.pulse.send(trials, side.sign * trials.polarity, distance=distance, stop_speed=fastest)
        _mind_current(trials, trial)
        trials.note_coast(trial)
        if trial.braked:
            side.ran_on = float(trial.moved.max())
        if all(side.ran_on for side in sides):
            raise RefusedError(
                f"The axis coasts too far: a short push took it over {side.ran_on:.3g} {trials.unit}, "
                "and the motor had to stop it both ways. Add friction or damping, or widen limits.position."
            )
        if _plan_next(trials, side, trial, longest):
            pulses.append(trial)
    # The shortest may only have bent the contact.
    furthest = max((float(pulse.moved.max()) for pulse in pulses), default=0.0)
    return [pulse for pulse in pulses if pulse.moved.max() > 0.04 * furthest]


def _plan_next(trials: Trials, side: _Side, trial: Trial, longest: float) -> bool:
    """Choose the side's next pulse. True if the axis slid in this one."""
    band, before, sent = trials.noise_band, side.went, Pulse(side.pulse.level, max(trial.cut, 1))
    went = side.went = side.forward = float(trial.moved.max())
    side.backward = max(-float(trial.moved.min()) - band, 0.0)
    if side.done:
        return False
    # A longer pulse that goes no further has only bent a contact or a spring.
    bent = side.growth > 1 and went + 0.3 * band < before * side.growth**0.5
    # So has one that stops under drive and then springs back, unless a load drops it onto its brake.
    sprang = bool(trial.moved[-1] < 0.7 * went) and not trials.limits.brake
    bent |= sent.ticks > 3 and _stuck_under_drive(trial) and sprang
    bent &= sent.level < trials.ceiling
    cut_short = sent.ticks < side.pulse.ticks and went > band
    if side.strong and not cut_short and (bent or went < max(0.1 * side.strong_went, band)):
        side.too_weak, side.misses = sent.level, side.misses + 1
        side.soften(side.strong)
    elif not side.strong and not cut_short and (bent or went < PLAIN * band):
        if went <= band and before > band:  # It has met more resistance than before, and starts over.
            side.pulse = Pulse(sent.level, 1)
        _strengthen(trials, side, falls=side.backward > PLAIN * band and trials.limits.brake)
        side.forward *= 1.5
    else:
        long = (
            went > min(max(LONG * band, 0.05 * longest), 0.3 * longest)
            or went * (1 + 1 / sent.ticks) ** 2 > 1.2 * longest
        )
        enough = went * (1 + 1 / sent.ticks) ** 2 > longest or went > 0.5 * longest
        if cut_short or enough or (long and sent.ticks * trials.period_s > LONG_S):
            side.long_pulses, side.strong_went = side.long_pulses + long, went
            side.misses += not long
            side.soften(sent)
        else:
            ticks = max(int(sent.ticks * math.sqrt(min(longest / went, 4.0))), sent.ticks + 1)
            side.pulse, side.growth = Pulse(sent.level, ticks), ticks / sent.ticks
            side.forward *= side.growth**2
        if side.done:
            side.pulse = sent
        return went > PLAIN * band and not _stuck_under_drive(trial)
    if side.done and side.strong:
        side.pulse = side.strong
    return False


def _stuck_under_drive(trial: Trial) -> bool:
    return bool(trial.moved[trial.cut // 2] > 0.8 * trial.moved.max())


def _mind_current(trials: Trials, trial: Trial) -> None:
    """Keep later commands low enough for limits.current_a, with room for braking against the back-EMF."""
    current_a = np.abs(np.nan_to_num(trial.rows["current_a"][:, 0])).max()
    level = float(np.abs(trial.trace.command).max())
    if trials.limits.current_a and current_a > 0.1 * trials.limits.current_a:
        trials.ceiling = min(trials.limits.command, 0.6 * level * trials.limits.current_a / current_a)
