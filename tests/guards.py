"""The guard by itself, fed one reading at a time. With NUMBA_DISABLE_JIT=1 it runs as plain Python."""

import functools
import math
import operator

import numba
import numpy as np
import pytest
from msgspec.structs import replace

from stiction import kernel
from stiction.controller.model.tuning import MotorModel
from stiction.controller.runtime import plan
from stiction.controller.runtime.guard import checks, position_tracker, working_range
from stiction.controller.runtime.guard.faults import Fault
from stiction.controller.runtime.guard.limits import Limits
from stiction.controller.runtime.job import Job
from stiction.controller.runtime.reference.path import Path
from stiction.controller.runtime.tick import CORE
from stiction.firmware_bridge.rig import RigInfo
from stiction.records import allocate

PERIOD_S = 0.01
COUNT = 2.0**-10  # So that positions add up exactly.
BAND = 1.1 * COUNT
COUNT_SPEED = COUNT / PERIOD_S


def motor(coulomb=0.1, breakaway=0.16, **fields):
    levels = {"coulomb_forward": coulomb, "coulomb_backward": coulomb}
    levels |= {"breakaway_forward": breakaway, "breakaway_backward": breakaway}
    return MotorModel(**{"gain": 200.0, "viscous": 2.0, "lag_s": 0.005, "back_emf": 0.0, **levels, **fields})


def loaded(sign, **fields):
    """Friction 0.08, and against motion toward `sign` a load that is 0.02 at the position `2 * sign`."""
    return motor(**{"dead_zone": 0.02, "floating": 0.5, "load": sign * 0.01, "spring": 0.005, **fields})


MODEL = motor()
LIMITS = Limits(position=(-4.0, 4.0), speed=50.0, following_error=8.0)
ENDLESS = {"position": "none"}
INFO = RigInfo("test", count_modulus=0, watchdog_s=0.1)
EXACT = RigInfo("test", counts=False, count_modulus=0, watchdog_s=0.1)  # Positions with no steps.

both_ways = pytest.mark.parametrize("sign", [-1.0, 1.0])


class _Live:
    """A record with attributes, as compiled kernels see it."""

    def __init__(self, record):
        vars(self)["record"] = record

    def __getattr__(self, name):
        value = self.record[name]
        if value.dtype.names:
            return [_Live(one) for one in value] if value.ndim else _Live(value)
        return value if value.ndim else value.item()

    def __setattr__(self, name, value):
        self.record[name] = value


@functools.cache
def _plain_class(layout):
    """As in a kernel, assigning one record to another copies it."""

    def nested(name):
        held = operator.attrgetter(f"_{name}")
        return property(held, lambda self, value: vars(held(self)).update(vars(value)))

    inner = {name: nested(name) for name in layout.names if layout[name].names}
    return type("Plain", (), inner), [f"_{name}" if name in inner else name for name in layout.names]


def _plain(value):
    if not value.dtype.names:
        return value.tolist()
    if value.ndim:
        return [_plain(one) for one in value]
    kind, names = _plain_class(value.dtype)
    plain = kind()
    vars(plain).update(zip(names, map(_plain, value), strict=True))
    return plain


# A record with attributes. Without the JIT it is a copy, which is also what the kernels are given.
view = _plain if numba.config.DISABLE_JIT else _Live


def bind(function, *fixed, then=()):
    fixed = [view(one) if isinstance(one, np.void) else one for one in fixed]
    return kernel.bind(function, *(one.record if isinstance(one, _Live) else one for one in fixed), then=then)


if numba.config.DISABLE_JIT:
    plan.bind = working_range.bind = bind


def call(function, *arguments):
    return bind(function, *arguments)()


def put(record, **values):
    for name, value in values.items():
        setattr(record, name, value)
    return record


def threshold(holds, low, high):
    """The value at which `holds` changes between `low` and `high`, to six digits of their distance."""
    at_low = holds(low)
    assert holds(high) != at_low
    for _ in range(20):
        middle = 0.5 * (low + high)
        low, high = (middle, high) if holds(middle) == at_low else (low, middle)
    return low


class Watched:
    """One armed axis at `start`. `tick` takes the guard through a tick as the loop does."""

    def __init__(self, start=0.0, model=MODEL, info=INFO, count=0, job=None, **limits):
        self.core = core = allocate(CORE)
        plan.describe_rig(core, info, PERIOD_S, COUNT if info.counts else 0.0)
        given = {"path": Path(), "serving": True, **(job or {})}
        plan.plan(core, Job(law=None, limits=replace(LIMITS, **limits), model=model, **given), info)
        core["tracker"]["origin"] = start
        guard, tracker, sample = (view(core[name]) for name in ("guard", "tracker", "sample"))
        self.guard, self.tracker, self.sample = guard, tracker, sample
        self.limiter, self.watch = guard.limiter, guard.watches[0]
        self._extrapolate = bind(position_tracker.extrapolate, tracker, then=(0.0,))
        self.believe = bind(position_tracker.believe, tracker, sample)
        self._is_possible = bind(checks.is_possible, guard, tracker, sample)
        self._check_device = bind(checks.check_device, guard, sample, then=(0.0, 0.0))
        self._check_heat = bind(checks.check_heat, guard, then=(0, 0.0, 0.0, 0.0))
        self._check_motion = bind(checks.check_motion, guard, tracker, then=(0, 0.0, 0.0, 0.0))
        self._admit = bind(checks.admit, guard, then=(0, 0.0))
        self.rearm = bind(checks.start_watching, guard, tracker)
        self._start, self._count, self._modulus = start, count, info.count_modulus
        self.reading = start
        self._measure(start)
        self.believe()
        self.rearm()

    @property
    def fault(self):
        return Fault(self.guard.fault)

    @property
    def trip(self):
        return self.fault, self.guard.value, self.guard.limit

    @property
    def position(self):
        return float(self.tracker.position[0])

    def sides(self, sign):
        """The limiter's side toward `sign`, and the other."""
        return (self.limiter.low, self.limiter.high)[:: -int(sign)]

    def _measure(self, reading):
        self.sample.position[0] = reading - self._start
        if math.isfinite(reading):
            count = self._count + round((reading - self._start) / COUNT)
            self.sample.count[0] = count % self._modulus if self._modulus else count

    def tick(
        self, reading=None, wanted=0.0, error=0.0, pace=0.0, fresh=True, flags=0, current_a=math.nan, ticks=1
    ):
        """The admitted command. With no `reading`, the last one comes again. `pace` is the reference's."""
        self.reading = self.reading if reading is None else reading
        self._measure(self.reading)
        self.sample.fresh, self.sample.flags, elapsed_s = fresh, int(flags), ticks * PERIOD_S
        self._extrapolate(elapsed_s)
        if fresh and self._is_possible():
            self.believe()
        self._check_device(elapsed_s, self.position)
        self._check_heat(0, current_a, self.limiter.observer.count.speed, elapsed_s)
        self._check_motion(0, error, pace, elapsed_s)
        return self._admit(0, wanted)

    def move(self, speed, ticks=1, **given):
        """So many ticks at `speed`. Returns the last command."""
        return [self.tick(self.reading + speed * PERIOD_S, **given) for _ in range(ticks)][-1]


def ticks_to_trip(axis, tick, most=150):
    for number in range(1, most + 1):
        tick(number)
        if axis.fault:
            return number
    return None


class Mass:
    """The axis that `model` describes, by Euler steps, with its drive and its friction scaled."""

    def __init__(self, position=0.0, speed=0.0, model=MODEL, supply=1.0, grip=1.0, step_s=0.0025):
        self.position, self.speed, self.model, self.supply, self.step_s = (
            position,
            speed,
            model,
            supply,
            step_s,
        )
        self.sliding = grip * (model.coulomb_forward - model.dead_zone)
        self.sticking = grip * (model.breakaway_forward - model.dead_zone)
        self.reach, self.command, self.load = abs(position), 0.0, model.load

    def drive(self, command, duration_s):
        model, position, speed, step_s = self.model, self.position, self.speed, self.step_s
        viscous = model.viscous - (0.0 if command else model.floating)
        drive = self.supply * (command - max(-model.dead_zone, min(command, model.dead_zone))) - self.load
        for _ in range(round(duration_s / step_s)):
            push, before = drive - model.spring * position, speed
            if speed or abs(push) > self.sticking:
                speed += (
                    model.gain * (push - math.copysign(self.sliding, speed or push)) - viscous * speed
                ) * step_s
                speed = 0.0 if speed * before < 0.0 else speed
                position += 0.5 * (speed + before) * step_s
                self.reach = max(self.reach, abs(position))
        self.position, self.speed = position, speed
        return self

    def tick(self, command):
        """`command` takes over from the last one after the lag."""
        self.drive(self.command, self.model.lag_s).command = command
        return self.drive(command, PERIOD_S - self.model.lag_s)

    def coast(self):
        """The distance to rest."""
        start = self.position
        while self.speed:
            self.drive(0.0, 0.05)
        return abs(self.position - start)
