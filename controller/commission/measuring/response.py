"""The frequency response of the plant and the loop, and the response to a step."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.ndimage import convolve1d

from stiction.controller.commission.measuring.lab import Lab, Measured, interval, jackknife, mean, widened
from stiction.controller.model.linear import plant_fraction, response_at
from stiction.records import Floats

LINES = 20
RESPONSE_S = 100.0
SETTLING = 0.7  # The sines begin this share of their period before it counts.
# Their RMS, as shares of the sliding speed and of the spare command.
SPEED_RMS, COMMAND_RMS = 0.25, 0.13
GENTLE = 0.8, 0.6  # Every other round has these shares of the speed and of the sines.
SATURATED = 0.15  # A pass with this share of its commands at the limit is not linear, and heats the motor.
STEPS, FEWEST_STEPS, STEPS_S = 8, 4, 45.0
SETTLED = 0.02  # Of the step.


def _passes(lab: Lab) -> tuple[int, int, int, float]:
    """How many rounds of four, the ticks of each pass that settle and that count, and its whole time."""
    counted_s = min(max(4.0 / lab.crossover_hz, 1.0), 6.0)
    lead_s = SETTLING * counted_s + lab.ramp_s(lab.top_speed)
    whole_s = lead_s + counted_s + lab.ramp_s(lab.top_speed) + 0.2 + lab.catch_s + 1.5 * lab.return_s
    return max(round(RESPONSE_S / whole_s / 4), 2), lab.ticks(lead_s), lab.ticks(counted_s), whole_s


def response_s(lab: Lab) -> float:
    rounds, *_, whole_s = _passes(lab)
    return 4 * rounds * whole_s


def _sizes(lab: Lab, speed: float, angles: Floats, plant: Any, loop: Any) -> Floats:
    """Of the sines. Together they must neither turn the axis round nor fill the command."""
    pace = np.abs(angles * plant) / lab.period_s
    shares = np.where(np.abs(loop) < 0.5, 0.5, 1.0)  # Lines far above crossover matter less.
    most = COMMAND_RMS * lab.spare * shares / math.sqrt(np.sum(shares**2) / 2)
    commands = shares / pace
    for _ in range(8):  # What the capped lines cannot use of the speed goes to the others.
        commands = np.minimum(
            commands * SPEED_RMS * speed / math.sqrt(np.sum((commands * pace) ** 2) / 2), most
        )
    sizes: Floats = np.minimum(commands * np.abs(1 + loop), 0.2 * lab.spare)
    return sizes


def response(lab: Lab) -> Measured:
    """Sines are added to the command while the axis slides one way, where friction is only an offset."""
    rounds, lead, counted, _ = _passes(lab)
    moving_s, random = (lead + counted) * lab.period_s, np.random.default_rng(0)
    top = min(0.7 * lab.top_speed, 0.9 * lab.room / moving_s)
    lines = np.unique(np.geomspace(1, 0.35 * counted, LINES).round().astype(int))
    angles = math.tau * lines / counted
    plant = response_at(plant_fraction(lab.model, lab.period_s), angles)[0]
    loop = plant * response_at((lab.controller[0][None], lab.controller[1][None]), angles)[0]
    sizes, window = _sizes(lab, top, angles, plant, loop), slice(lead, lead + counted)
    begins, spectra, speeds = lead - SETTLING * counted, [], []
    for number in range(rounds):
        pace, size = GENTLE if number % 2 else (1.0, 1.0)
        paths = [
            lab.path(lab.centre - v * moving_s / 2, [(v, lead + counted)]) for v in (pace * top, -pace * top)
        ]
        ticks = np.arange(len(paths[0]))
        fade = np.interp(
            ticks, [begins, begins + counted / 8, lead + counted, len(ticks)], [0.0, 1.0, 1.0, 0.0]
        )
        phasors = sizes * np.exp(1j * random.uniform(0.0, math.tau, (2, len(lines))))
        signals = (phasors @ np.exp(1j * np.outer(angles, ticks))).real * fade
        signals *= size * min(0.9 * lab.limits.command / np.abs(signals).max(), 1.0)
        # Each pass is made again with the signal upside down. Cogging and ripple drop out of the difference.
        runs = [lab.run(paths[way], sign * signals[way]) for sign in (1, -1) for way in (0, 1)]
        if max(np.mean(np.abs(run.command) >= lab.limits.command) for run in runs) > SATURATED:
            break
        speeds += [abs(np.diff(run.position)[window].mean()) / lab.period_s for run in runs]
        seen = [[run.position - run.reference, run.command - run.feedforward, -run.feedback] for run in runs]
        cut = np.reshape([[_levelled(x, window), u[window], f[window]] for x, u, f in seen], (2, 2, 3, -1))
        first, second = np.fft.rfft(cut)[..., lines]
        spectra += list((first - second) / np.fft.rfft(2 * signals[:, None, window])[..., lines])
    if len(spectra) < 4:
        return Measured(
            notes=["There is no frequency response, as the command saturates. Run `stiction tune` again."]
        )
    found = _describe_response(lab, angles / (math.tau * lab.period_s), np.array(spectra), plant, loop)
    found.state({"response_speed": f"{lab.unit}/s"}, mean(speeds)[None])
    return found


def _levelled(position: Floats, window: slice) -> Floats:
    """A position that ends a period elsewhere than it began would leak into the lowest lines."""
    before = np.arange(-((window.stop - window.start) // 8), 1)
    gained = np.mean(position[window.stop + before] - position[window.start + before])
    ramp: Floats = np.linspace(0.0, gained, window.stop - window.start, endpoint=False)
    return position[window] - ramp


def _describe_response(lab: Lab, hertz: Floats, spectra: Any, plant: Any, loop: Any) -> Measured:
    """Each spectrum is over the added signal's, so that noise which goes round the loop averages out."""
    tuned = np.array([plant, loop])

    def bode(some: Any) -> Floats:
        """Decibels and degrees, of plant and loop. The tuned model only says which turn a phase is in."""
        position, command, feedback = some.mean(axis=0)
        ratio = np.array([position, feedback]) / command / tuned
        phase = np.unwrap(np.angle(tuned * 1j)) - math.pi / 2
        phase -= math.tau * (phase[:, :1] > 0)
        return np.array([20 * np.log10(np.abs(ratio * tuned) + 1e-300), np.degrees(phase + np.angle(ratio))])

    def margins(some: Any) -> list[float]:
        gain, phase = bode(some)[:, 1]
        crossover, at = _falls_through(gain, 0.0), np.arange(len(hertz))
        turn = _falls_through(np.where(at + 1 < crossover, math.nan, phase), -180.0)
        sensitivity = 1 / np.abs(1 + 10 ** (gain / 20) * np.exp(1j * np.radians(phase)))
        return [
            np.exp(np.interp(crossover, at, np.log(hertz))),
            180.0 + np.interp(crossover, at, phase),
            -np.interp(turn, at, gain),
            sensitivity.max(),
        ]

    def estimate(statistic: Callable[[Any], Any]) -> Floats:
        """A linear plant answers gentle rounds as it does the others.

        Any difference is carried on to sines of no size, which is where the plant is linear.
        """
        gentle = np.arange(len(spectra)) // 2 % 2 == 1
        squared = np.nan_to_num(np.subtract(statistic(spectra[gentle]), statistic(spectra[~gentle]))) ** 2
        if squared.ndim > 1:  # One line may agree by chance, so each takes in its neighbours.
            squared = convolve1d(squared, [0.25, 0.5, 0.25], mode="nearest")
        onward = (1.0 + GENTLE[1]) / 2 / (1.0 - GENTLE[1])
        return widened(jackknife(statistic, spectra), onward * np.sqrt(squared))

    position = spectra[:, 0]
    coherence = np.abs(position.mean(axis=0)) ** 2 / np.maximum(
        np.mean(np.abs(position) ** 2, axis=0), 1e-300
    )
    estimates, rows = estimate(bode), []
    for line, frequency in enumerate(hertz):
        rows.append({"frequency_hz": frequency, "coherence": coherence[line]})
        for name, column in (("plant", 0), ("loop", 1)):
            rows[-1] |= interval(f"{name}_db", estimates[0, column, line], f"{name}_db_")
            rows[-1] |= interval(f"{name}_deg", estimates[1, column, line], f"{name}_deg_")
    found = Measured({"response": rows})
    units = {"crossover_hz": "Hz", "phase_margin_deg": "°", "gain_margin_db": "dB", "sensitivity_peak": ""}
    found.state(units, estimate(margins))
    if missing := [name for name in units if name not in found.parameters]:
        found.notes.append(f"The frequencies measured do not reach to {' or '.join(missing)}.")
    return found


def _falls_through(values: Floats, level: float) -> float:
    """The index, with its fraction, at which `values` first fall below `level`. NaN if they never do."""
    for index in np.flatnonzero((values[:-1] >= level) & (values[1:] < level)):
        return float(index + (values[index] - level) / (values[index] - values[index + 1]))
    return math.nan


def _step_size(lab: Lab) -> tuple[float, float, int]:
    """And the time for which each step is held, and how many steps fit into the time."""
    size = min(max(0.1 * lab.pace, 20.0 * lab.noise_band), 0.5 * lab.span)
    held_s = min(1.5 + 6.0 / lab.crossover_hz, 6.0) + 2.0 * size / lab.pace
    return size, held_s, 2 * int(np.clip(STEPS_S / held_s - 1, FEWEST_STEPS, STEPS) / 2)


def step_s(lab: Lab) -> float:
    _, held_s, steps = _step_size(lab)
    return (steps + 1) * held_s


def step(lab: Lab) -> Measured:
    """Steps up and down with the rig's own law. They are judged against the jump, which the shaper rounds."""
    size, held_s, steps = _step_size(lab)
    held, ways = lab.ticks(held_s), (-1.0) ** np.arange(1, steps + 2)
    run = lab.run(np.repeat(lab.centre + ways * size / 2, held), law=lambda _: lab.law)
    position, reference = (
        (ways[:, None] * (one.reshape(-1, held) - lab.centre) + size / 2)[1:]
        for one in (run.position, run.reference)
    )
    band, time_s = max(SETTLED * size, lab.noise_band), np.arange(held) * lab.period_s
    rows = zip(time_s, reference.mean(axis=0), mean(position), strict=True)
    found = Measured(
        {
            "step": [
                {"time_s": t, "target": size, "reference": r, **interval("position", x)} for t, r, x in rows
            ]
        }
    )

    def figures(one: Floats) -> list[float]:
        last = np.flatnonzero(np.abs(one - size) > band).max(initial=0)
        rise = _falls_through(-one, -0.9 * size) - np.nan_to_num(_falls_through(-one, -0.1 * size))
        settling_s = time_s[last + 1] if last < 0.9 * held else math.nan
        return [
            100 * max(one.max() / size - 1, 0.0),
            rise * lab.period_s,
            settling_s,
            size - one[-held // 10 :].mean(),
        ]

    units = {"overshoot_percent": "%", "rise_s": "s", "settling_s": "s", "final_error": lab.unit}
    found.state(units, mean([figures(one) for one in position]))
    if "settling_s" not in found.parameters:
        found.notes.append(f"Not every step settled to within {band:.3g} {lab.unit} in {held_s:.1f} s.")
    return found
