"""The one description of a motor, and a tuning: that description with the feedback designed for it."""

import math
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec.structs import replace

from stiction.settings import NonNegative, Positive, Settings

COEFFICIENTS = 6  # Of the FIR compensator.
# While `adaptive` learns steady errors, its integral hands up to this share of itself over in each tick.
HANDOVER = 0.5

_TERMS = ("inertia", "drag", "friction", "coulomb_skew", "peak_forward", "peak_backward", "ripple_rate")


class MotorModel(Settings, frozen=True, kw_only=True):
    """`a = gain*(command - friction - load_at(position)) - viscous*v`, `lag_s` late.

    Friction and load are in fractions of full command, and all lengths in the rig's unit. The loop
    multiplies each command by `polarity`, so to a law the gain is always positive.

    Solved for the command, it reads `inertia*a + drag*v + friction + load_at(position)`. Those terms
    are properties, and `with_terms` sets them.
    """

    polarity: Literal[-1, 1] = 1
    gain: Positive
    viscous: NonNegative = 0.0
    floating: NonNegative = 0.0  # The part of `viscous` that is lost at zero command, if the bridge opens.
    # The part of `viscous` that is back-EMF, and so makes no heat. None where the device reports no current.
    back_emf: NonNegative | None = None
    viscous_skew: float = 0.0  # `viscous` is higher by this share forward, and lower backward.
    lag_s: NonNegative = 0.0  # From a sample to the start of the command computed from it.
    reply_s: NonNegative | None = None  # The part of that lag in which the host waited for the sample.
    coulomb_forward: NonNegative = 0.0
    coulomb_backward: NonNegative = 0.0
    breakaway_forward: NonNegative = 0.0
    breakaway_backward: NonNegative = 0.0
    stribeck_speed: NonNegative = 0.0
    presliding: NonNegative = 0.0  # `friction` over the contact's stiffness; 0 for a rigid contact.
    contact: Literal["lugre", "maxwell-slip"] = "lugre"
    damping_ratio: NonNegative = 0.7  # Of the contact, in pre-sliding.
    dead_zone: NonNegative = 0.0  # The share of the friction levels that lies in the driver.
    # The share that may lie there too, for all that the moves showed. It is not counted on to brake.
    floating_friction: NonNegative = 0.0
    load: float = 0.0
    spring: float = 0.0
    # An arm's weight is a load of `gravity * sin(gravity_rate*position + gravity_phase_rad)`.
    gravity: float = 0.0
    gravity_rate: NonNegative = 0.0
    gravity_phase_rad: float = 0.0
    ripple_period: NonNegative = 0.0  # The distance in which friction or load repeats, if either does.
    # Where its size is known, friction varies by the share `ripple * sin(ripple_rate*position + phase)`.
    ripple: NonNegative = 0.0
    ripple_phase_rad: float = 0.0
    friction_per_load: NonNegative = 0.0  # Friction is higher by this share of the load's size.
    cogging: float = 0.0  # A load of the same form as gravity.
    cogging_rate: NonNegative = 0.0
    cogging_phase_rad: float = 0.0
    load_friction: NonNegative = 0.0  # The share of the power that the gear loses, whichever side drives.
    load_inertia: NonNegative = 0.0  # The share of the inertia that lies behind that gear.
    saturation: float = 0.0  # Bends the command, as in the simulated drive.
    drift: float = 0.0  # Friction is higher by the share `drift * exp(-time/drift_s)`.
    drift_s: Positive = 60.0
    noise: NonNegative = 0.0  # RMS of the measured position.
    # A soft coupling, with `resonance_share` times as much inertia behind it as before it. `gain` is of both.
    resonance_hz: NonNegative = 0.0
    resonance_damping: NonNegative = 0.0
    resonance_share: NonNegative = 0.0
    backlash: NonNegative = 0.0  # The whole gap in that coupling.
    sensor_on_load: bool = False  # Whether the position is measured behind it.

    def with_terms(self, **changes: Any) -> Self:
        """A copy with any fields or terms changed. The other terms keep their values."""
        inertia, drag, friction, skew, peak_forward, peak_backward, ripple_rate = (
            changes.pop(term) if term in changes else getattr(self, term) for term in _TERMS
        )
        dead_zone, lighter = changes.get("dead_zone", self.dead_zone), self.inertia / inertia
        forward, backward = friction * (1.0 + skew), friction * (1.0 - skew)
        fields = {
            "gain": 1.0 / inertia,
            "viscous": drag / inertia,
            "floating": self.floating * lighter,
            "back_emf": self.back_emf and self.back_emf * lighter,
            "coulomb_forward": dead_zone + forward,
            "coulomb_backward": dead_zone + backward,
            "breakaway_forward": dead_zone + forward * peak_forward,
            "breakaway_backward": dead_zone + backward * peak_backward,
            "ripple_period": math.tau / ripple_rate if ripple_rate else 0.0,
        }
        return replace(self, **fields | changes)

    @classmethod
    def from_terms(cls, **terms: Any) -> Self:
        return cls(gain=1.0).with_terms(**terms)

    @property
    def inertia(self) -> float:
        """The command for each unit of acceleration."""
        return 1.0 / self.gain

    @property
    def drag(self) -> float:
        """The command for each unit of speed."""
        return self.viscous / self.gain

    @property
    def friction(self) -> float:
        """The mechanism's Coulomb friction: the mean of both directions, without the driver's dead zone."""
        return max((self.coulomb_forward + self.coulomb_backward) / 2.0 - self.dead_zone, 0.0)

    @property
    def coulomb_skew(self) -> float:
        """The share by which `friction` is higher forward, and lower backward."""
        return (self.coulomb_forward - self.coulomb_backward) / (2.0 * self.friction or math.inf)

    @property
    def peak_forward(self) -> float:
        """The mechanism's breakaway friction over its Coulomb friction."""
        return self._peak(self.breakaway_forward, self.coulomb_forward)

    @property
    def peak_backward(self) -> float:
        return self._peak(self.breakaway_backward, self.coulomb_backward)

    def _peak(self, breakaway: float, coulomb: float) -> float:
        known = min(breakaway, coulomb) > self.dead_zone
        return (breakaway - self.dead_zone) / (coulomb - self.dead_zone) if known else 1.0

    @property
    def ripple_rate(self) -> float:
        """In radians a unit."""
        return math.tau / (self.ripple_period or math.inf)

    @property
    def ringing(self) -> float:
        """The resonance's gain over the whole mass's. Behind the coupling, it first undoes a step."""
        return -1.0 if self.sensor_on_load and self.resonance_share else self.resonance_share

    @property
    def time_constant_s(self) -> float:
        return 1.0 / self.viscous if self.viscous > 0 else math.inf

    def coulomb(self, direction: float) -> float:
        return self.coulomb_forward if direction > 0 else self.coulomb_backward

    def breakaway(self, direction: float) -> float:
        """Never below the Coulomb level."""
        peak = self.breakaway_forward if direction > 0 else self.breakaway_backward
        return max(peak, self.coulomb(direction))

    def braking_friction(self, direction: float) -> float:
        """What is sure to slow the axis at zero command. A driver's dead zone does not."""
        return max(self.coulomb(direction) - self.dead_zone - self.floating_friction, 0.0)

    def load_at(self, position: float) -> float:
        """The command that balances the steady load, the spring and gravity."""
        weight = self.gravity * math.sin(self.gravity_rate * position + self.gravity_phase_rad)
        return self.load + self.spring * position + weight

    def opposing_load(self, direction: float, position: float = 0.0) -> float:
        """The load against motion in `direction`. Negative where it helps."""
        return math.copysign(1.0, direction) * self.load_at(position)

    def running_command(self, direction: float, position: float = 0.0) -> float:
        """The size of the command that just keeps the axis moving in `direction`."""
        load = self.opposing_load(direction, position)
        return self.coulomb(direction) + load + self.friction_per_load * abs(load)

    def starting_command(self, direction: float, position: float = 0.0) -> float:
        """The size of the command that just starts it."""
        return self.running_command(direction, position) + self.breakaway(direction) - self.coulomb(direction)

    def coasting_distance(self, speed: float, position: float = 0.0) -> float:
        """How far the axis goes at zero command from the signed `speed`, with no margin.

        A dead zone does not brake, nor does the back-EMF of a bridge that opens. The distance is infinite
        if the load at `position` keeps the axis going.
        """
        braking = self.gain * (self.braking_friction(speed) + self.opposing_load(speed, position))
        viscous, size = max(self.viscous - self.floating, 0.0), abs(speed)
        if not size:
            return 0.0
        if braking <= 0.0:
            return size / viscous if viscous and not braking else math.inf
        if viscous * size <= 1e-6 * braking:
            return size**2 / (2.0 * braking)
        return (size - braking / viscous * math.log1p(viscous * size / braking)) / viscous


class Gains(Settings, frozen=True, kw_only=True):
    """`command = kp*e + ki*integral(e) + kd*de/dt`, the derivative low-passed over `filter_s`."""

    kp: NonNegative
    ki: NonNegative = 0.0
    kd: NonNegative = 0.0
    filter_s: NonNegative = 0.0
    # The FIR compensator, which suits only the gains above: `adaptive` adds these times the error now, a tick
    # ago, and so on.
    reflex: Annotated[tuple[float, ...], msgspec.Meta(max_length=COEFFICIENTS)] = ()


class Tuning(Settings, frozen=True, kw_only=True):
    model: MotorModel
    gains: Gains
