"""What the `adaptive` law keeps across restarts. Variances are not kept: a cold rig is not quite the same."""

from typing import Literal

import msgspec
import numpy as np
from msgspec.structs import astuple

from stiction.controller.laws.adaptive.basis import PER_WAVE, SHARED, TERMS, WAVES, Term, Wave
from stiction.controller.laws.adaptive.learning.model import MOST_RULE, PER_RULE, RULES
from stiction.controller.laws.interface import Learned
from stiction.records import Record, fill
from stiction.settings import NonNegative, Positive, Settings


class Rule(Settings, frozen=True, kw_only=True):
    position: float
    load: float
    friction: float


class StoredWave(Settings, frozen=True, kw_only=True):
    rate: NonNegative
    centre: float
    reach: Positive
    weights: tuple[float, float, float, float, float]  # In the order of `Wave`.


class Memory(Settings, frozen=True, kw_only=True):
    version: Literal[2]
    weights: dict[str, float]
    waves: list[StoredWave]
    spacing: Positive
    width: Positive
    rules: list[Rule]
    proved: bool = True  # The activation gate is open,
    evidence: NonNegative = 0.0  # or has seen so many ticks that teach.


def describe(net: Record, evidence: float, active: bool) -> Learned:
    """`net` and the state of its gate as plain JSON values."""
    weight, rules = net["ekf"]["weight"], net["rules"]
    waves = zip(net["waves"].tolist(), weight[TERMS:SHARED].reshape(WAVES, -1).tolist(), strict=True)
    centres = rules["centre"][: rules["count"], 0].tolist()
    pairs = zip(centres, weight[SHARED:].reshape(RULES, -1).tolist(), strict=False)
    memory = Memory(
        version=2,
        weights={term.name.lower(): float(weight[term]) for term in Term},
        waves=[StoredWave(rate=r, centre=c, reach=far, weights=own) for (r, c, far), own in waves if r],
        spacing=float(rules["threshold"]),
        width=float(rules["width"][0] if centres else rules["threshold"]),
        rules=[Rule(position=at, load=load, friction=friction) for at, (load, friction) in pairs],
        proved=active,
        evidence=evidence,
    )
    learned: Learned = msgspec.to_builtins(memory)
    return learned


def _from_version_1(learned: Learned, tuned_wave: Record) -> Learned:
    """It had no version, wider rules, and one wave, of the tuning's period, among its weights."""
    own = [learned["weights"].get(part.name.lower(), 0.0) for part in Wave]
    wave = {"rate": tuned_wave["rate"].item(), "centre": 0.0, "reach": tuned_wave["reach"].item()}
    kept = {key: value for key, value in learned.items() if key != "busy"}
    return kept | {"version": 2, "waves": [wave | {"weights": own}], "width": 1.28 * learned["spacing"]}


def rebuild(inverse: Record, learned: Learned, same_origin: bool) -> Memory:
    """Set `inverse.net` to what `describe` gave, or raise an error and leave it alone."""
    if "version" not in learned:
        learned = _from_version_1(learned, inverse["tuned"]["waves"][0])
    memory = msgspec.convert(learned, Memory)
    rules = np.array([astuple(rule) for rule in memory.rules]).reshape(-1, 1 + PER_RULE)
    waves = np.array([(*astuple(wave)[:3], *wave.weights) for wave in memory.waves]).reshape(-1, 3 + PER_WAVE)
    tuned = inverse["tuned"]["ekf"]["weight"][:SHARED]
    weight = tuned.copy()
    weight[:TERMS] = [memory.weights.get(term.name.lower(), tuned[term]) for term in Term]
    numbers = [memory.spacing, memory.width, *weight, *rules.ravel(), *waves.ravel()]
    if len(rules) > RULES or len(waves) > WAVES or not np.isfinite(numbers).all():
        raise ValueError("it has too many rules or waves, or a number that is not finite")
    inverse["net"] = inverse["tuned"]
    net, ekf = inverse["net"], inverse["net"]["ekf"]
    if not same_origin:
        # The rules share in the level and the load, so those mean nothing without them.
        placed = [Term.LEVEL, Term.LOAD, Term.SPRING]
        weight[placed], rules, waves = tuned[placed], rules[:0], waves[:0]
    net["waves"][: len(waves)] = [tuple(wave[:3]) for wave in waves]
    weight[TERMS:][: len(waves) * PER_WAVE] = waves[:, 3:].ravel()
    ekf["weight"][:SHARED] = weight.clip(inverse["low"], inverse["high"])
    if count := len(rules) if np.isfinite(net["rules"]["grow_above"]) else 0:
        ekf["size"], theirs = SHARED + count * PER_RULE, slice(SHARED, SHARED + count * PER_RULE)
        ekf["weight"][theirs] = rules[:, 1:].ravel().clip(-MOST_RULE, MOST_RULE)
        for name, first in {"prior": "prior", "diagonal": "prior", "drift": "drift"}.items():
            ekf[name][theirs] = np.tile(net[first], count)
        spacing = max(memory.spacing, net["rules"]["min_distance"])
        fill(net["rules"], count=count, threshold=spacing, width=memory.width)
        net["rules"]["centre"][:count, 0], net["worth"] = rules[:, 0], 1.0 / RULES
    return memory
