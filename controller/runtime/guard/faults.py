"""Every reason to stop, with its stable number, its likely cause and its remedy."""

import enum
from dataclasses import dataclass


class Fault(enum.IntEnum):
    """Recordings store these numbers, so none is ever reused."""

    NONE = 0
    TRAVEL = 1
    COASTING = 2  # Only in recordings of release 0.1.
    LIMIT_SWITCH = 3
    OVERSPEED = 4
    FOLLOWING_ERROR = 5
    STALL = 6
    RUNAWAY = 7
    ENCODER_JUMPS = 8
    OVERCURRENT = 9
    OVERHEAT = 10
    LINK_LOST = 11
    DEVICE_RESET = 12
    DEVICE_WATCHDOG = 13
    DEVICE_FAULT = 14
    ESTOP = 15
    OVERRUN = 16
    BAD_SAMPLE = 17
    BAD_COMMAND = 18
    LAW_ERROR = 19
    LAW_HUNG = 20
    INTERRUPTED = 21
    SUPERVISOR_LOST = 22
    LOOP_LOST = 23
    SENSOR_RANGE = 24
    SENSOR_FAULT = 25


IF_POSITION_IS_WRONG = (
    "If the position shown is wrong, measure the true one and give it to `stiction home --position`."
)

# The message, and the remedy.
EXPLANATIONS = {
    Fault.TRAVEL: (
        "the position {value:.6g} {unit} is past the travel limit of {limit:.6g} {unit}",
        f"Move the axis back by hand. {IF_POSITION_IS_WRONG}",
    ),
    Fault.LIMIT_SWITCH: (
        "a limit switch opened at position {value:.6g} {unit}",
        f"Move off the switch and check its wire. An input with no switch must be tied to ground. "
        f"{IF_POSITION_IS_WRONG}",
    ),
    Fault.OVERSPEED: (
        "the speed {size:.4g} {unit}/s is over limits.speed = {limit:.4g} {unit}/s",
        "Check counts_per_unit and the load, or raise limits.speed.",
    ),
    Fault.FOLLOWING_ERROR: (
        "the axis is {size:.4g} {unit} from its reference, "
        "beyond limits.following_error = {limit:.4g} {unit}",
        "Check that the motor has power, the shaft is free and the encoder is plugged in. If wires were "
        "swapped, run `stiction tune` again. Otherwise ask for a gentler move.",
    ),
    Fault.STALL: (
        "the encoder stood still while the law asked for {size:.0%} of full command, "
        "when {limit:.0%} should move it",
        "Look for a jam, a lost motor supply or an unplugged encoder. "
        "If the command was limited near an end, keep further from it.",
    ),
    Fault.RUNAWAY: (
        "the axis ran {value:.4g} {unit} against its command, and noise explains only {limit:.3g} {unit}",
        "Unless something pushed it, the motor's or the encoder's wires are swapped. Check them.",
    ),
    Fault.ENCODER_JUMPS: (
        "the position keeps jumping, by {size:.4g} {unit} in a tick where {limit:.3g} {unit} is possible",
        "Check the encoder's cable and shield, and the counter's type in the rig file.",
    ),
    Fault.OVERCURRENT: (
        "the current {size:.4g} A is over limits.current_a = {limit:.4g} A",
        "Look for a jam or a short, or lower limits.command.",
    ),
    Fault.OVERHEAT: (
        "the motor may be getting too hot, as its RMS current has reached its continuous rating",
        "Let the motor cool and lighten the load, or correct continuous_command or continuous_current_a "
        "under [limits].",
    ),
    Fault.LINK_LOST: (
        "the device gave no valid reply for {value:.0f} ticks, and only {limit:.0f} are tolerated",
        "Check the cable and the device's power, then run `stiction doctor`.",
    ),
    Fault.DEVICE_RESET: (
        "the device restarted, and its count is lost",
        "Check its supply for dips when the motor starts. If the rig has an encoder and travel limits, "
        "measure where the axis stands, and give that to `stiction home --position`.",
    ),
    Fault.DEVICE_WATCHDOG: (
        "the device's watchdog cut the motor",
        "Commands did not reach it in time. Run `stiction doctor`.",
    ),
    Fault.DEVICE_FAULT: (
        "the device reports fault bits {value:.0f}",
        "Look them up in its manual, and check the supply and temperature.",
    ),
    Fault.ESTOP: ("the emergency stop is open", "Release it, and check its wire."),
    Fault.OVERRUN: (
        "the loop was held up for {value:.3g} s, over the limit of {limit:.3g} s",
        "Run `stiction doctor` to check the host's real-time rights and the link.",
    ),
    Fault.BAD_SAMPLE: (
        "the device gave a position or current that is not a finite number",
        "Check the driver's scaling and the sensor.",
    ),
    Fault.BAD_COMMAND: (
        "the law's command is {value}, which is not a finite number",
        "Fix the law, or run `stiction forget`.",
    ),
    Fault.LAW_ERROR: ("the law raised an exception", "Fix the law."),
    Fault.LAW_HUNG: ("the law did not return", "Fix the law: a step must end within the period."),
    Fault.INTERRUPTED: (
        "Ctrl-C or another signal (number {value:.0f}) switched the motor off",
        "Start again when ready.",
    ),
    Fault.SUPERVISOR_LOST: ("the supervising process died or froze", "Start again when ready."),
    Fault.LOOP_LOST: (
        "the loop process died or froze",
        "The device's watchdog has cut the motor. Check the system log, and start again.",
    ),
    Fault.SENSOR_RANGE: (
        "the sensor reads {value:.0f} counts, and a healthy one never passes {limit:.0f}",
        "Check its supply, ground and signal wires, since a broken one reads at a rail. "
        "If they are whole, turn the axis back from the sensor's end by hand.",
    ),
    Fault.SENSOR_FAULT: (
        "the device cannot read its position sensor",
        "Check the sensor's wires, and that its magnet is in place, centred and 0.5 to 3 mm from the chip.",
    ),
}


@dataclass(frozen=True)
class Trip:
    """The first fault of a job, with the value that caused it and the limit that it passed."""

    fault: Fault
    value: float = 0.0
    limit: float = 0.0
    detail: str = ""
    unit: str = "units"  # Of position.

    @property
    def name(self) -> str:
        return self.fault.name.lower()

    def __str__(self) -> str:
        cause, remedy = EXPLANATIONS[self.fault]
        if self.fault == Fault.LINK_LOST and not self.limit:
            cause = "the port or connection has gone away"
        cause = cause.format(value=self.value, size=abs(self.value), limit=self.limit, unit=self.unit)
        detail = f" ({self.detail})" if self.detail else ""
        return f"Fault {self.fault.value}, {self.name}: {cause}{detail}. {remedy}"
