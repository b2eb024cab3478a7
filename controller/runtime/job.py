"""One stretch of work for the loop, and how it ended."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from stiction.controller.laws.interface import Law, Learning
from stiction.controller.model.tuning import Gains, MotorModel
from stiction.controller.runtime.guard.faults import Trip
from stiction.controller.runtime.guard.limits import Limits
from stiction.controller.runtime.reference.path import Path
from stiction.firmware_bridge.rig import RigInfo
from stiction.records import Rows


@dataclass(frozen=True, kw_only=True)
class Job:
    """Arm, follow `path` with `law` under `limits`, slow down, disarm."""

    law: Law
    limits: Limits
    # None for an experiment that makes its own moves: the following error is then not checked.
    path: Path | None = None
    # Added to the law's command before the guard sees it. It has the driver's sign, and is for one axis.
    signal: Path | None = None
    # Gives the wiring sign, the coasting distance and what a silent encoder could hide. Without
    # it those checks are off or cruder, and the law itself must creep.
    model: MotorModel | None = None
    noise: float = 0.0  # RMS of the measured position, for a job with no model.
    gains: Gains | None = None
    duration_s: float | None = None  # None: until the law is done or the job is stopped.
    learning: Learning = Learning.ON
    learns_from_s: float | None = None  # When a live change switches the learning on.
    recalled: bool = False  # The law starts from what it learned in earlier runs.
    homing: bool = False  # Limit switches reach the law, and the travel is not known.
    serving: bool = False  # Start disarmed, and outlive stops and faults.
    keeps_rows: bool = True  # False for a run of any length: only `watch` then sees the rows.
    unit: str = "units"  # Of position, for messages.


@dataclass(frozen=True)
class Outcome:
    """`job.law.state` now holds what the law ended with."""

    rows: Rows
    trip: Trip | None


class Runner(Protocol):
    """An open rig that takes one job after another, with the origin kept and the motor off between."""

    info: RigInfo
    period_s: float
    resolution: float

    def run(self, job: Job, watch: Callable[[Rows], None] | None = None) -> Outcome:
        """Run `job` to its end, and show `watch` each new batch of rows."""

    def position(self) -> float:
        """Where the first axis stands now."""

    def set_position(self, position: float) -> None:
        """Move the origin, so that where the first axis stands now is called `position`."""
