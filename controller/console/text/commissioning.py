"""What `tune` and `home` say: the question before moving, the progress, and the findings."""

import contextlib
import math
import queue
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from stiction.controller.console.options import json_text
from stiction.controller.console.text.lines import labelled
from stiction.controller.model.tuning import MotorModel
from stiction.controller.supervisor.rigfile import RigFile
from stiction.errors import RefusedError

if TYPE_CHECKING:
    from stiction.controller.commission.experiments.trials import Progress
    from stiction.controller.commission.tuner import Findings


def confirm(question: str, yes: bool, refusal: str = "Nothing was moved. Answer y, or pass --yes.") -> None:
    """Refuse unless the user agrees."""
    if yes:
        return
    click.echo(f"{question} [y/N] ", err=True, nl=False)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not answer.endswith("\n"):
        click.echo(err=True)
    if answer.strip().lower() not in ("y", "yes"):
        raise RefusedError(refusal)


@contextlib.contextmanager
def progress_lines(meanings: dict[str, str] | None = None) -> Iterator["Progress"]:
    """A line a step on standard error, from a thread, so that a stalled terminal holds nothing up."""
    updates: queue.SimpleQueue[tuple[str, float] | None] = queue.SimpleQueue()
    live = sys.stderr.isatty()

    def show() -> None:
        shown = ("", 0)
        for step, time_s in iter(updates.get, None):
            if step != shown[0] or (live and int(time_s) != shown[1]):
                start = "\r" if step == shown[0] else "\n" if shown[0] else ""
                meaning = f": {meanings[step]}" if meanings and step in meanings else ""
                click.echo(f"{start}{time_s:3.0f} s  {step}{meaning}", err=True, nl=False)
                shown = (step, int(time_s))
        click.echo(err=True, nl=bool(shown[0]))

    printer = threading.Thread(target=show, daemon=True)
    printer.start()
    try:
        yield lambda step, time_s: updates.put((step, time_s))
    finally:
        updates.put(None)
        printer.join(1.0)


def _in_physical_units(rig_file: RigFile, model: MotorModel) -> dict[str, float]:
    """The model's terms in SI units, without back-EMF and dead zone. Empty without a [motor] table."""
    if not (physical := rig_file.physical):
        return {}
    levels = ("coulomb_forward", "coulomb_backward", "breakaway_forward", "breakaway_backward")
    return {
        "inertia": physical.full * model.inertia / physical.length,
        "viscous": physical.torque(model.drag, 1.0) / physical.length,
        **{name: physical.torque(getattr(model, name), 0.0, model.dead_zone) for name in levels},
        "load": physical.torque(model.load),
    }


def _gravity_text(model: MotorModel, middle: float, unit: str) -> str:
    angle = math.remainder(model.gravity_rate * middle + model.gravity_phase_rad, math.tau)
    return (
        f"{model.gravity:.2%} at most, hanging at {middle - angle / model.gravity_rate:.3g} {unit}, "
        f"in a turn of {math.tau / model.gravity_rate:.4g} {unit}"
    )


def _range_text(low: float, high: float, unit: str) -> str:
    return f"{low:g} to {high:g} {unit} for references" if low < high else "none"


def _intervals_text(intervals: dict[str, tuple[float, float]]) -> str:
    texts = {
        "gain": "{:.4g} to {:.4g}",
        "viscous": "{:.3g} to {:.3g}",
        "friction": "{:.2%} to {:.2%}",
        "breakaway": "{:.2%} to {:.2%}",
        "stribeck_speed": "{:.2g} to {:.2g}",
    }
    return ", ".join(
        f"{name.replace('stribeck_speed', 'Stribeck')} {text.format(*intervals[name])}"
        for name, text in texts.items()
        if name in intervals
    )


def findings_json(rig_file: RigFile, findings: "Findings", files: dict[str, str]) -> str:
    """An infinite gain margin becomes null."""
    figures: dict[str, Any] = {"model": findings.tuning.model, "gains": findings.tuning.gains}
    figures |= {name: value for name, value in vars(findings).items() if name not in ("tuning", "fitted")}
    figures["physical"] = _in_physical_units(rig_file, findings.tuning.model) or None
    return json_text(figures | files)


def findings_lines(rig_file: RigFile, findings: "Findings") -> dict[str, str]:
    """What `tune` prints, and its report shows."""
    model, gains, margins, unit = (
        findings.tuning.model,
        findings.tuning.gains,
        findings.margins,
        rig_file.rig.unit,
    )
    counts, (low, high) = rig_file.rig.counts_per_unit, rig_file.limits.ends
    terms, torque = _in_physical_units(rig_file, model), rig_file.physical.unit
    lines = {
        "wiring": "a positive command counts up"
        if model.polarity > 0
        else "a positive command counts down, which Stiction corrects for",
        "lag": f"{model.lag_s * 1e3:.2f} ms from command to response",
        "gain": f"{model.gain:.4g} {unit}/s² at full command",
        "viscous": f"{model.viscous:.3g} /s, the deceleration per unit of speed, with any back-EMF",
        "friction": f"{model.coulomb_forward:.2%} forward, {model.coulomb_backward:.2%} backward, "
        "of full command, while sliding",
        "breakaway": f"{model.breakaway_forward:.2%} forward, {model.breakaway_backward:.2%} backward, "
        "to start from rest",
        "dead zone": model.dead_zone and f"{model.dead_zone:.2%}, which those levels include",
        "likely ranges": _intervals_text(findings.intervals),
        "in SI units": terms
        and "friction {coulomb_forward:.3g} and {coulomb_backward:.3g} {0}, breakaway "
        "{breakaway_forward:.3g} and {breakaway_backward:.3g} {0}, inertia {inertia:.3g} {1}, viscous "
        "{viscous:.2g} {0} s/{2} without back-EMF".format(
            torque, rig_file.physical.inertia_unit, "m" if torque == "N" else "rad", **terms
        ),
        "Stribeck": f"{model.stribeck_speed:.3g} {unit}/s, the speed over which breakaway falls to sliding"
        if model.stribeck_speed
        else "no fall after breakaway",
        "pre-sliding": f"{model.presliding:.3g} {unit} ({model.presliding * counts:.1f} counts) "
        "of elastic give before it slides"
        if model.presliding
        else "none that the encoder shows",
        "load": model.load and f"{model.load:+.2%} at position 0",
        "spring": model.spring and f"{model.spring:+.3%} a {unit}",
        "gravity": model.gravity and _gravity_text(model, 0.5 * sum(rig_file.limits.travel or (0.0,)), unit),
        "gear losses": model.friction_per_load
        and f"friction rises by {model.friction_per_load:.0%} of the load",
        "ripple": model.ripple_period
        and f"friction varies by {model.ripple:.0%} every {model.ripple_period:.4g} {unit}",
        "cogging": model.cogging and f"{model.cogging:.2%} every {math.tau / model.cogging_rate:.4g} {unit}",
        "backlash": model.backlash and f"{model.backlash:.2g} {unit} ({model.backlash * counts:.1f} counts)",
        "resonance": model.resonance_share
        and f"{model.resonance_hz:.3g} Hz, damping {model.resonance_damping:.2f}"
        + ", between the motor and the sensor" * model.sensor_on_load,
        "noise": f"{model.noise * counts:.2f} counts RMS at rest",
        "coasting": f"{findings.coasting:.3g} {unit} to stop from the speed limit, at zero command"
        + ", where the bridge does not brake" * (model.floating > 0.2 * model.viscous)
        if math.isfinite(findings.coasting)
        else "friction alone does not stop the load",
        "working range": findings.working_range
        and f"{_range_text(*findings.working_range, unit)}, in a travel of {low:g} to {high:g}",
        "feedback": f"kp {gains.kp:.4g}, ki {gains.ki:.4g}, kd {gains.kd:.4g}, "
        f"filter {gains.filter_s * 1e3:.2g} ms"
        + ", and an FIR compensator for adaptive"
        * bool(gains.reflex),
        "margins": f"sensitivity peak {margins.sensitivity_peak:.2f}, "
        f"gain margin {margins.gain_margin:.1f} times, phase margin {margins.phase_margin_deg:.0f}°, "
        f"crossover {margins.crossover_hz:.1f} Hz",
        "watchdog": findings.watchdog,
        "explored": f"{findings.explored[0]:.3g} to {findings.explored[1]:.3g} {unit}, "
        f"up to {findings.top_speed:.3g} {unit}/s",
        "rig time": f"{findings.rig_time_s:.0f} s, "
        f"ending {abs(findings.end_offset):.2g} {unit} from the start",
    }
    return {name: str(text) for name, text in lines.items() if text}


def findings_text(rig_file: RigFile, findings: "Findings", files: dict[str, str]) -> str:
    lines = findings_lines(rig_file, findings) | files
    lines["twin"] += ", a simulated copy of this rig"
    notes = findings.notes + ["[gains] in the rig file override this feedback."] * bool(rig_file.gains)
    return "\n".join([labelled(lines, 15), *(f"Note: {note}" for note in notes)])
