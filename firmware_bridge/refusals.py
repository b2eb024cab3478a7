"""Why a device is not fit to arm, with the figures and the remedy."""

import contextlib
import math
from collections.abc import Callable

from stiction.errors import RefusedError
from stiction.firmware_bridge.driver import Driver
from stiction.firmware_bridge.line import NoReply, Rejected
from stiction.firmware_bridge.link import latency_timer
from stiction.firmware_bridge.settings import RigSettings

USABLE_PERIOD = 0.98  # The share of it that a tick's round trip may take.


class Unanswered(RefusedError):
    """Nothing on the port answered the greeting."""


def no_answer(settings: RigSettings, driver: type[Driver], heard: bytes, echoes: bool) -> RefusedError:
    if heard:
        symptom = f"sent only bytes that are not a {settings.driver} reply ({heard[:24]!r})"
    elif echoes:
        symptom = "does not answer: only our own echo came back"
    else:
        symptom = f"gave no answer in {driver.boot_s:g} s"
    speed = "" if settings.on_socket else f"baud (now {settings.baud_rate}), "
    return Unanswered(
        f"The device on {settings.port} {symptom}. "
        f"Check its power and cable, {speed}and {driver.silence_remedy}."
    )


def no_reply(settings: RigSettings, purpose: str, error: NoReply) -> RefusedError:
    what = (
        error if isinstance(error, Rejected) else "gave no valid reply. Check its power, cable and settings"
    )
    return RefusedError(f"When asked to {purpose}, the device on {settings.port} {what}.")


def restarted() -> RefusedError:
    return RefusedError(
        "The device has restarted and lost its settings. Check its cable, and its supply for dips when the "
        "motor starts. Then start Stiction again."
    )


def no_watchdog(settings: RigSettings, watchdog_s: float, driver: type[Driver]) -> RefusedError:
    if watchdog_s > 0:
        cause = f"reads back as {watchdog_s * 1e3:g} ms, over the limit of {settings.watchdog_s * 1e3:g} ms"
    else:
        cause = "is off or missing"
    return RefusedError(
        f"The watchdog of the device {cause}, so a frozen host would leave the motor on. "
        f"{driver.watchdog_remedy}. Only if something else stops the motor, name that as safeguard in [rig] "
        "and add run_without_watchdog = true."
    )


def hidden_ramp(ramp_s: float, remedy: str) -> RefusedError:
    return RefusedError(
        f"The device ramps its output, taking {ramp_s * 1e3:.0f} ms from zero to full, "
        f"which would hide the friction and upset the loop. {remedy}."
    )


def too_slow(
    settings: RigSettings, round_trip_s: float, wire_at: Callable[[int], float], driver: type[Driver]
) -> RefusedError:
    period_s, wire_s, remedies = settings.period_s, wire_at(settings.baud_rate), []
    if wire_s > 0.7 * period_s:
        faster = [
            rate
            for rate in driver.baud_rates
            if rate > settings.baud_rate and wire_at(rate) < 0.87 * period_s
        ]
        if faster:
            remedies.append(f"raise baud, on the device too, to {faster[0]} or more")
        remedies += driver.speed_remedies
    if round_trip_s - wire_s > 0.25 * period_s or not remedies:
        remedies.append(_delay_remedy(settings))
    slower_s = math.ceil(1.1 * min(1.0, round_trip_s) / 0.005) * 0.005
    if 2 * slower_s <= settings.watchdog_s:
        remedies.append(f"set period_s = {slower_s:g}")
    wire_ms = min(wire_s, round_trip_s) * 1e3  # The length of a reply in text is a guess.
    on_wire = f", {wire_ms:.1f} ms of it on the wire at {settings.baud_rate} baud" if wire_s else ""
    remedy = "; or ".join(remedies)
    return RefusedError(
        f"A tick's round trip to {settings.port or 'the device'} takes {round_trip_s * 1e3:.1f} ms{on_wire}, "
        f"and the period is {period_s * 1e3:g} ms. {remedy[:1].upper()}{remedy[1:]}."
    )


def _delay_remedy(settings: RigSettings) -> str:
    if settings.on_socket:
        return "use a wired network, and a device or gateway that answers sooner"
    with contextlib.suppress(OSError, ValueError):
        timer = latency_timer(settings.port or "")
        if (delay_ms := int(timer.read_text())) > 1:
            return f"cut the adapter's latency timer from {delay_ms} ms with `echo 1 | sudo tee {timer}`"
    return "set the USB adapter's latency timer to 1 ms, or use another adapter"
