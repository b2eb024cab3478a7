"""How an absolute sensor's readings lie on the travel, and whether they cover it."""

from dataclasses import dataclass

from stiction.firmware_bridge.sensor import Absolute

# The rest of the turn tells an axis that is past its high end from one that is past its low end.
MOST_OF_A_TURN = 0.95


@dataclass(frozen=True, kw_only=True)
class Mounting:
    """What the rig file says of it. The checks raise `ValueError`, with the remedy."""

    counts_per_unit: float
    travel: tuple[float, float] | None
    zero: int | None = None  # The reading at position 0.
    reversed: bool = False
    lasting: bool = True  # The origin is to outlast the run.

    @property
    def slope(self) -> float:
        """Counts a unit, with their sign."""
        return -self.counts_per_unit if self.reversed else self.counts_per_unit

    @property
    def _counts(self) -> float:
        return (self.travel[1] - self.travel[0]) * self.counts_per_unit if self.travel else 0.0

    def needs_turns(self, sensor: Absolute) -> bool:
        """Whether one reading fits several places in the travel, so that only homing can tell which."""
        return sensor.wraps and self._counts > MOST_OF_A_TURN * sensor.span

    def middle(self, count: int, position: float) -> tuple[int, float]:
        """The count nearest the middle of the travel, and its position, given one other such pair."""
        assert self.travel
        counts = round((0.5 * sum(self.travel) - position) * self.slope)
        return count + counts, position + counts / self.slope

    def zero_for(self, sensor: Absolute, count: int, position: float) -> int:
        """The `zero` with which `count` means `position`."""
        return sensor.within_turn(round(count - position * self.slope))

    def check(self, sensor: Absolute, counts_turns: bool) -> None:
        """Refuse a travel that the sensor cannot cover."""
        lowest, highest = sensor.valid
        if not sensor.wraps and not 0.0 < self._counts <= highest - lowest:
            raise ValueError(
                f"the sensor covers {(highest - lowest) / self.counts_per_unit:.4g} units between its rails, "
                "and limits.position is longer. Shorten the travel, or correct counts_per_unit"
            )
        if self.needs_turns(sensor) and (self.zero is not None or (self.lasting and not counts_turns)):
            remedy = "remove zero and use `stiction home`" if counts_turns else "gear the sensor down"
            raise ValueError(
                f"the travel is {self._counts / sensor.span:.3g} turns of a single-turn sensor, so a reading "
                f"cannot tell where the axis is. Keep limits.position within "
                f"{MOST_OF_A_TURN * sensor.span / self.counts_per_unit:.4g} units, or {remedy}"
            )
        if self.zero is not None:
            if not self.lasting:
                raise ValueError('zero and limits.origin = "start" both say where 0 is. Remove one')
            if sensor.wraps and not lowest <= self.zero <= highest:
                raise ValueError(f"zero = {self.zero} is not a reading of {sensor}. Correct it")
            self.check_origin(sensor, self.zero, 0.0)

    def check_origin(self, sensor: Absolute, count: int, position: float) -> None:
        """Refuse an origin that puts an end of the travel on a rail."""
        if sensor.wraps or not self.travel:
            return
        first, last = sorted(position + (rail - count) / self.slope for rail in sensor.valid)
        if not first <= self.travel[0] < self.travel[1] <= last:
            raise ValueError(
                f"with its reading {count} as position {position:g}, the sensor covers only "
                f"[{first:.4g}, {last:.4g}] of the travel [{self.travel[0]:g}, {self.travel[1]:g}]. Check "
                "that position, and then turn the sensor on its shaft or change limits.position"
            )
