"""The last fit of `tune`: every term at once, by simulation of all of the moves.

The terms that pass for one another are fitted together first. Then each further part is offered, and last
every part that the moves do not show is taken out again.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np

from stiction.controller.commission.fitting.extras import Offer, waves
from stiction.controller.commission.fitting.model import Fit
from stiction.controller.commission.fitting.tune.moves import MoveSearch, Solution
from stiction.controller.model.tuning import MotorModel
from stiction.records import Floats

BASIC = ("inertia", "drag", "friction", "load", "lag_s")
PEAK = ("stribeck_speed", "peak_forward", "peak_backward")
CONTACT = ("presliding", "damping_ratio")
RINGING = ("resonance_share", "resonance_hz", "resonance_damping")
GRAVITY, RIPPLE, COGGING = (
    (wave, f"{wave}_phase_rad", f"{wave}_rate") for wave in ("gravity", "ripple", "cogging")
)
_OPTIONAL = (
    ("dead_zone",),
    PEAK,
    CONTACT,
    ("spring", *GRAVITY, "friction_per_load"),
    ("friction_per_load",),
    RIPPLE,
    COGGING,
    ("floating",),
    # The frequency stays, so that the simulation keeps its step. A shorter one alone would fit better.
    ("backlash", "resonance_share", "resonance_damping"),
)
_ABSENT = {"peak_forward": 1.0, "peak_backward": 1.0, "damping_ratio": 0.7}
# Evidence, as a chi-square. A part that was searched for needs more than one that is already in the model.
SHOWN = 25.0
NEEDED = 12.0
COMMAND_STEPS = (127, 255, 1000, 1023)  # Of common drivers. The fewest are as large as a small friction.

Part = Callable[[MoveSearch, MotorModel], Offer]


def fit_rigid_body(search: MoveSearch, starts: list[MotorModel], turn: float | None) -> Solution:
    """All but a coupling. `turn` is the length of one, if the unit is an angle."""
    terms = (*BASIC, "dead_zone", *PEAK, *CONTACT, "spring")
    firsts = [search.solve(_with_contact(search, start), terms) for start in starts]
    found = min(firsts, key=lambda one: float(one.residual @ one.residual))
    rounded = {
        steps: found.unexplained(search.rounded(steps).leftover(found.model)) for steps in COMMAND_STEPS
    }
    steps = min(rounded, key=lambda one: float(rounded[one] @ rounded[one]))
    if search.evidence(rounded[steps], found.unexplained(found.residual)) > NEEDED:
        search.trace = search.rounded(steps).trace
        found = search.solve(found.model, terms)
    found = _with_gravity(search, found, turn)
    # Over a short travel a ripple would stand in for it, so it goes first.
    found = (
        _with_parts(search, found, [_friction_per_load]) if _friction_per_load(search, found.model) else found
    )
    return _with_parts(search, found, [_floating, _ripple, _cogging, _sliders, _other_contact])


def with_coupling(search: MoveSearch, found: Solution, ticked: MotorModel | None) -> Solution:
    """A resonance that the ticks showed stands, unless the simulation speaks against it."""
    if ticked and ticked.resonance_hz:
        ringing = {term: getattr(ticked, term) for term in (*RINGING, "sensor_on_load")}
        # The ticks place it less well with the sensor behind it, and do not show the masses at all.
        slow = ticked.resonance_hz < search.range_of("resonance_hz", ticked).high
        terms = RINGING[: 3 if slow else 1] if ticked.sensor_on_load else ()
        rung = search.solve(found.model.with_terms(**ringing), found.terms + terms)
        found = rung if search.evidence(found.residual, rung.residual) < SHOWN else found
    # A gap within the noise, or one that explains little, only stands in for some other give.
    geared = _with_next_part(search, found, [_backlash]) or found
    share = geared.residual.std() / found.residual.std()
    if geared.model.backlash > 3 * search.noise and share < 0.975:
        found = geared
    elif share < 0.75:
        found = search.solve(geared.model.with_terms(backlash=0.0), _less(geared.terms, ["backlash"]))
    # Its ringing may have hidden these.
    return _with_parts(search, found, [_other_contact, _ripple]) if found.model.resonance_share else found


def pruned(search: MoveSearch, found: Solution) -> Solution:
    """Without the parts that the moves do not show."""
    left = found.unexplained(found.residual)
    losses = {
        part: search.evidence(left, found.unexplained(search.leftover(_without(search, found, part)), part))
        for part in _OPTIONAL
        if set(part) & set(found.terms)
    }
    weak = sorted((part for part in losses if losses[part] < _needed(part)), key=losses.__getitem__)
    # Two may stand in for one another. If they cannot all go, they go one by one.
    for lacks in [sum(weak, ()), *weak]:
        if set(lacks) & set(found.terms):
            plain = search.solve(_without(search, found, lacks), _less(found.terms, lacks), rival=found)
            if search.evidence(found.residual, plain.residual) < _needed(lacks):
                found = plain
    return found


def _needed(part: tuple[str, ...]) -> float:
    """The guard counts on a load's pull, so that needs more evidence."""
    return SHOWN if part[:1] == ("spring",) else NEEDED


def with_likely_lag(search: MoveSearch, found: Solution, likely_s: float) -> Solution:
    """With the lag `likely_s`, unless the moves speak against it. Those of a slow axis say little."""
    held = search.solve(found.model.with_terms(lag_s=likely_s), _less(found.terms, ["lag_s"]))
    return found if search.evidence(found.residual, held.residual) > NEEDED else held


def _less(terms: Iterable[str], lacks: Iterable[str]) -> list[str]:
    return [term for term in terms if term not in lacks]


def _without(search: MoveSearch, found: Solution, lacks: tuple[str, ...]) -> MotorModel:
    """Friction and load take over the mean of what is left out."""
    model, loads = found.model, _loads(search, found.model)
    friction = model.friction + model.dead_zone * ("dead_zone" in lacks)
    friction += model.friction_per_load * float(np.abs(loads).mean()) * ("friction_per_load" in lacks)
    load = float(loads.mean()) if "spring" in lacks else model.load
    if "stribeck_speed" in lacks and model.stribeck_speed:
        speed = search.trace.speed
        shape = np.exp(-((speed / model.stribeck_speed) ** 2))
        for way, peak in ((1, model.peak_forward), (-1, model.peak_backward)):
            share = np.average(shape, weights=np.maximum(way * speed, 1e-9 * search.speed))
            half = 0.5 * (peak - 1) * model.friction * float(share)
            friction, load = friction + half, load + way * half
    return model.with_terms(**{term: _ABSENT.get(term, 0.0) for term in lacks}, friction=friction, load=load)


def _with_parts(search: MoveSearch, found: Solution, parts: list[Part]) -> Solution:
    while True:
        search.settle(found.model)
        found = search.solve(found.model, found.terms)
        if (richer := _with_next_part(search, found, parts)) is None:
            return found
        found = richer


def _with_next_part(search: MoveSearch, found: Solution, parts: list[Part]) -> Solution | None:
    """The most promising goes first, lest another stand in for it. Each that is tried leaves `parts`."""
    offers = [
        (*search.most_promising(found, offer[0], bool(offer[1])), offer[1], part)
        for part in parts
        if (offer := part(search, found.model))
    ]
    for promise, guess, terms, part in sorted(offers, key=lambda offer: -offer[0]):
        # Knocks are too sharp for the slopes to foretell, so backlash is tried wherever much is unexplained.
        if promise > SHOWN or (part is _backlash and found.residual.std() > 1.4 * search.noise):
            parts.remove(part)
            richer = search.solve(guess, dict.fromkeys(found.terms + terms), rival=found)
            if search.evidence(richer.residual, found.residual) > SHOWN:
                return richer
    return None


def _with_gravity(search: MoveSearch, found: Solution, turn: float | None) -> Solution:
    """A sine in place of the spring. On an axis that turns, it is the spring that must be shown."""
    model, position = found.model, search.trace.measured
    middle = 0.5 * float(position.min() + position.max())

    def sines(rate: float, size: float, phases: int) -> list[MotorModel]:
        return [
            model.with_terms(gravity=size, gravity_rate=rate, gravity_phase_rad=phase - rate * middle)
            for phase in (np.arange(phases) * math.tau / phases).tolist()
        ]

    def solve(rate: float, terms: tuple[str, ...]) -> Solution:
        guesses = sines(rate, abs(model.spring) / rate + 0.1 * model.friction, 4 if terms[1:] else 2)
        level = [one.with_terms(spring=0.0, load=model.load_at(middle)) for one in guesses]
        return search.solve(search.best(level), [*_less(found.terms, ["spring"]), *terms])

    if turn:
        # Over less than a radian the phase is open, and the least weight that gives the slope will do.
        arm = solve(math.tau / turn, GRAVITY[: 1 + (math.tau * search.travel > turn)])
        if search.evidence(found.residual, arm.residual) < SHOWN:
            return arm
    # The unit may be no angle, or the arm may be behind a gear. More cycles than these count as cogging.
    rates = (np.arange(0.5, 3.0, 0.4) * math.tau / search.travel).tolist()
    guesses = [one for rate in rates for one in sines(rate, 0.03 * model.friction, 4)]
    promise, guess = search.most_promising(found, guesses)
    if promise > SHOWN:
        bent = solve(guess.gravity_rate, GRAVITY)
        if search.evidence(bent.residual, found.residual) > 2 * SHOWN:
            return bent
    return found


def _with_contact(search: MoveSearch, model: MotorModel) -> MotorModel:
    """The best of a spread of guesses. A soft contact may have passed for a dead zone."""
    model = model.with_terms(stribeck_speed=0.05 * search.speed)
    level = model.friction + model.dead_zone
    frictions = dict.fromkeys([max(model.friction, 0.1 * level), level])
    splits = [model.with_terms(dead_zone=level - friction, friction=friction) for friction in frictions]
    model = search.best([one for split in splits for one in _gives(search, split)])
    return search.best([model, *_peaks(search, model)])


def _gives(search: MoveSearch, model: MotorModel) -> list[MotorModel]:
    gives = np.geomspace(0.1 * search.noise, 0.03 * search.travel, 6).tolist()
    return [model.with_terms(presliding=give, damping_ratio=0.4) for give in gives]


def _peaks(search: MoveSearch, model: MotorModel) -> list[MotorModel]:
    return [
        model.with_terms(peak_forward=peak, peak_backward=peak, stribeck_speed=share * search.speed)
        for peak in (1.2, 1.6)
        for share in (0.01, 0.04, 0.15, 0.5)
    ]


def _other_contact(search: MoveSearch, model: MotorModel) -> Offer:
    """The first guess was made on a rough model, and may have led to a poor minimum."""
    return _gives(search, model) + _peaks(search, model), ()


def _sliders(search: MoveSearch, model: MotorModel) -> Offer:
    if model.presliding < search.noise:
        return None
    gives = (0.7 * model.presliding, 1.3 * model.presliding)
    return [model.with_terms(contact="maxwell-slip", presliding=give) for give in gives], ()


def _friction_per_load(search: MoveSearch, model: MotorModel) -> Offer:
    """Only a load that varies tells it from Coulomb friction."""
    loads = _loads(search, model)
    if np.ptp(np.abs(loads)) < max(0.2 * model.friction, 0.5 * float(np.abs(loads).mean())):
        return None
    return [model.with_terms(friction_per_load=0.05)], ("friction_per_load",)


def _loads(search: MoveSearch, model: MotorModel) -> Floats:
    return np.array([model.load_at(place) for place in search.trace.measured[::50].tolist()])


def _floating(_: MoveSearch, model: MotorModel) -> Offer:
    return [model.with_terms(floating=0.5 * model.viscous)], ("floating",)


def _ripple(search: MoveSearch, model: MotorModel) -> Offer:
    return None if model.ripple else _waves(search, model, "ripple", 0.03, 0.5)


def _cogging(search: MoveSearch, model: MotorModel) -> Offer:
    return _waves(search, model, "cogging", 0.03 * model.friction, 3.0)


def _waves(search: MoveSearch, model: MotorModel, wave: str, size: float, cycles: float) -> Offer:
    """One of only a few counts would fit the steps of a slow count."""
    guesses, terms = waves(
        search, Fit(model=model), wave, size, cycles, count=4 if wave == "cogging" else 2
    ) or ([], ())
    guesses = [one for one in guesses if getattr(one, f"{wave}_rate") * 10 * search.resolution < math.tau]
    return (guesses, terms) if guesses else None


def _backlash(search: MoveSearch, model: MotorModel) -> Offer:
    """The rotor's quick start in the gap has made the lag too short, and its bounces have hidden friction."""
    geared = model.with_terms(
        lag_s=max(model.lag_s, 0.7 * search.period_s),
        floating=0.0,
        resonance_hz=0.45 / search.period_s,
        resonance_damping=0.45,
    )
    gaps = np.geomspace(6 * search.noise, max(0.06 * search.travel, 48 * search.noise), 4).tolist()
    return [
        geared.with_terms(backlash=gap, resonance_share=share, sensor_on_load=on_load)
        for gap in gaps
        for share, on_load in ((model.resonance_share or 0.4, False), (1.2, False), (3.5, False), (0.4, True))
    ], ("backlash", *RINGING)
