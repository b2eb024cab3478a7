"""The one interface of every control law."""

import enum
from typing import Any, TypeAlias

import msgspec

from stiction.controller.model.tuning import Gains, MotorModel
from stiction.records import MAX_AXES, Floats, Record, layout
from stiction.settings import Settings

# A law sees the reference from PAST ticks ago to AHEAD ticks on, and `reference[axis, NOW]` is now.
PAST = 3
AHEAD = 6
NOW = PAST
WINDOW = PAST + 1 + AHEAD


class Learning(enum.IntEnum):
    ON = 0
    FROZEN = 1  # Acts on what it has learned, and learns no more.
    SHADOW = 2  # Learns, and does not act on it.


GAIN_NAMES = ("kp", "ki", "kd", "filter_s")  # Those that can change while the loop runs.
GAINS = layout(**dict.fromkeys(GAIN_NAMES, float))

SIGNALS = layout(
    # The loop sets these before each step.
    starting=bool,  # The first tick since arming: drop all history, keep what was learned.
    time_s=float,  # Since arming.
    elapsed_ticks=int,  # Since the previous step: more than 1 after skipped ticks.
    fresh=bool,  # False: no reply came, `position` is extrapolated, so learn nothing from it.
    position=(float, MAX_AXES),
    late_s=float,  # By its stamp, the sample was taken so much later in its tick than usual. Else 0.
    reply_s=float,  # How long this command has had to wait for the sample. NaN if that is not known.
    measured_speed=(float, MAX_AXES),  # NaN unless the device measures it.
    reference=(float, (MAX_AXES, WINDOW)),  # Positions; in speed mode, the integral of the speed.
    speed_mode=bool,
    applied=(float, MAX_AXES),  # What the guard let through of the previous command.
    command_limit=float,
    limit_switch=int,  # -1 or 1 while the switch at that end is open. Only when homing.
    index=bool,  # The encoder's index passed since the last sample.
    learning=int,
    gains=GAINS,
    # The law sets `command`, and any of the rest.
    command=(float, MAX_AXES),
    feedback=(float, MAX_AXES),  # The fixed feedback's part of the command.
    learned=(float, MAX_AXES),  # The feed-forward's part.
    rules=int,
    prediction_error=float,  # Of the law's own model of the plant.
    done=bool,  # An experiment has ended: the loop cuts the command and ends the job.
    silence_s=float,  # Send this command, say nothing for so long, take a last sample, and end.
)

Learned: TypeAlias = dict[str, Any]


class LawSetup(Settings, frozen=True, kw_only=True):
    """All that a law may know about its rig."""

    period_s: float
    axes: int = 1
    resolution: float = 0.0  # Of one count; 0 where the position has no steps.
    travel: tuple[float, float] | None = None
    speed_limit: float
    command_limit: float = 1.0
    model: MotorModel | None = None  # None on a rig that was not tuned.
    gains: Gains | None = None
    options: dict[str, Any] = msgspec.field(default_factory=dict)  # The rig file's [law.NAME].


class Law:
    """A control law. All that changes from tick to tick lives in `state`.

    The built-in laws keep one record there and set `step = staticmethod(a kernel)`. A plug-in may
    keep any object and write `step` as a plain method. A law that does not suit `setup` raises
    `InputError`.
    """

    state: Record = None

    def __init__(self, setup: LawSetup) -> None:
        self.setup = setup

    def step(self, state: Record, signals: Record) -> None:
        """Set `signals.command` for this tick."""
        raise NotImplementedError

    def compile_ahead(self, signals: Record) -> None:
        """Compile kernels that `step` calls last. On a cold start a second process does this meanwhile."""

    def learned(self) -> Learned | None:
        """What should survive a restart, as plain JSON values."""
        return None

    def restore(self, learned: Learned, same_origin: bool) -> None:
        """Take back what `learned` gave. Without `same_origin`, drop what depends on position."""

    def friction_curve(self, speeds: Floats) -> Floats | None:
        """The command that the law now believes will hold each steady speed."""
        return None
