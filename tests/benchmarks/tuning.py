"""`tune` over random rigs: the limits that it keeps, its time, and how near it comes to the truth."""

import argparse
import collections
import contextlib
import math
import time

import msgspec
import numpy as np

from stiction.controller.commission.tuner import tune
from stiction.controller.model.feedback import margins
from stiction.controller.runtime.clock import VirtualClock
from stiction.controller.runtime.loop import Loop
from stiction.errors import RefusedError
from stiction.hil.faults import Injection
from stiction.hil.shim import Shim
from stiction.sim.plants import make_plant
from tests.benchmarks.rigs.fleet import (
    FIRST_REPORT_SEED,
    PERIOD_S,
    draw_rig,
    draw_start,
    draw_wide_rig,
    true_model,
)
from tests.benchmarks.rigs.hardware import draw_hardware
from tests.benchmarks.rigs.outside import draw_outside

# A rig that is still warming up is scored by its friction at about the middle of the sweeps.
SWEEPING_AT_S = 20.0
LONGEST_COAST_S = 100


class Watched(Loop):
    """A runner on the virtual clock that keeps every row. `current=False` hides the current."""

    def __init__(self, rig, faults=(), current=True):
        clock, self.seen, self.fastest = VirtualClock(), [], 0.0
        self.noise_band = (1 + 6 * rig.plant.encoder.noise_counts) / rig.counts_per_unit
        self.plant = rig.make_plant()
        if not current:
            self.plant.state["drive"]["amps_per_torque"] = math.nan
        super().__init__(
            Shim(self.plant, PERIOD_S, clock.now_s, faults), clock, PERIOD_S, rig.counts_per_unit
        )
        if rig.plant.start_position:
            self.set_position(rig.plant.start_position)

    def run(self, job, watch=None):
        outcome = super().run(job, watch)
        self.seen.append(outcome.rows)
        # Over five ticks, and less what noise could add.
        position = outcome.rows["position"][:, 0]
        steps = np.abs(position[5:] - position[:-5]) - self.noise_band
        self.fastest = max(self.fastest, steps.max(initial=0.0) / (5 * PERIOD_S))
        return outcome

    def used(self, limits):
        """The largest shares of the travel, the speed limit and the command limit.

        The travel is judged by the plant's true position, once it has coasted to rest.
        """
        machine, rows = self.rig.machine, np.concatenate(self.seen)
        for _ in range(LONGEST_COAST_S):
            if abs(machine.truth().speed) > 1e-2 * self.resolution:
                machine.advance(1.0)
        low, high = limits.travel or (0.0, 0.0)
        reached = np.array([machine.truth().lowest, machine.truth().highest])
        return (
            np.abs(2 * reached - low - high).max() / (high - low) if limits.travel else 0.0,
            self.fastest / limits.speed,
            np.abs(rows["command"][:, 0]).max() / limits.command,
        )


def tune_fleet_rig(rig):
    """The `Tuning` that `stiction tune` gives on `rig`, without its scheduled changes."""
    with Watched(rig.changed()) as runner:
        return tune(runner, rig.limits, turn=rig.turn).tuning


def errors(rig, tuning):
    """Each figure's error. NaN where the rig has none, or one too small for its encoder or period."""
    found, true, friction = tuning.model, true_model(rig.plant), rig.plant.friction
    cold = 1 + friction.cold_extra * math.exp(-SWEEPING_AT_S / friction.warm_up_s)

    def level(kind):
        seen, real = (
            getattr(model, f"{kind}_forward") + getattr(model, f"{kind}_backward") for model in (found, true)
        )
        return seen / (2 * true.dead_zone + cold * (real - 2 * true.dead_zone)) - 1

    gives = true.presliding * rig.counts_per_unit >= 1
    falls_slowly = (
        true.stribeck_speed > true.gain * (true.breakaway_forward - true.coulomb_forward) * PERIOD_S
    )
    return {
        "lag, ms": 1e3 * (found.lag_s - true.lag_s),
        "gain, %": 100 * (found.gain / true.gain - 1),
        "viscous, 1/s": found.viscous - true.viscous,
        "running friction, %": 100 * level("coulomb"),
        "breakaway, %": 100 * level("breakaway"),
        "dead zone, % of full": 100 * (found.dead_zone - true.dead_zone),
        "pre-sliding, %": 100 * (found.presliding / true.presliding - 1) if gives else math.nan,
        "Stribeck speed, %": 100 * (found.stribeck_speed / true.stribeck_speed - 1)
        if falls_slowly
        else math.nan,
    }


def true_peak(rig, gains):
    """The sensitivity peak on the true linear plant, with any backlash closed."""
    model, coupling = true_model(rig.plant), rig.plant.coupling
    if coupling:
        reduced = 1 / (1 / coupling.inertia + 1 / rig.plant.inertia)
        rate = math.sqrt(coupling.stiffness / reduced)
        # Damping on the rotor acts on the ringing too, by the rotor's part in it.
        share = coupling.inertia / rig.plant.inertia
        damping = (coupling.damping / reduced + model.viscous * share) / (2 * rate)
        model = msgspec.structs.replace(
            model,
            resonance_hz=rate / math.tau,
            resonance_damping=damping,
            resonance_share=share,
            sensor_on_load=rig.plant.encoder.on_load,
        )
    found = margins(model, gains, PERIOD_S)
    return found.sensitivity_peak if found.stable else math.inf


def coasting_ratio(rig, model):
    """The warm plant's coast from the middle over the model's, the worse way. NaN if a load decides it.

    The speed is the limit, or that from which the model coasts for a quarter of the travel. The
    model is allowed the sensor's noise band.
    """
    if rig.limits.brake or rig.limits.rest_position is not None:
        return math.nan
    friction, ratios = msgspec.structs.replace(rig.plant.friction, cold_extra=0.0), []
    band = (2.5 + 7 * rig.plant.encoder.noise_counts) / rig.counts_per_unit
    for speed in (rig.limits.speed, -rig.limits.speed):
        while model.coasting_distance(speed) > min(rig.limits.ends[1] / 2, rig.limits.speed) and speed:
            speed = 0.9 * speed if abs(speed) > 1e-6 * rig.limits.speed else 0.0
        plant = make_plant(msgspec.structs.replace(rig.plant, friction=friction, start_position=0.0), 1.0)
        state, ports = plant.state, plant.state["ports"]
        state["rotor"]["speed"] = state["driven"]["speed"] = ports["speed"][0] = speed
        while ports["speed"][0] * speed > 1e-3 * speed**2:
            plant.advance(state, 0.1 * model.coasting_distance(speed) / abs(speed))
        ratios.append(abs(ports["position"][0]) / (model.coasting_distance(speed) + band))
    return max(ratios)


def push_ratio(rig, model, duration_s=0.1):
    """How far full command takes the warm plant in a watchdog's time, over the model's, the worse way."""
    viscous, ratios = max(model.viscous, 1e-3), []
    tuned = model.gain * (duration_s + math.expm1(-viscous * duration_s) / viscous) / viscous
    friction = msgspec.structs.replace(rig.plant.friction, cold_extra=0.0)
    prompt = msgspec.structs.replace(
        rig.plant, friction=friction, start_position=0.0, lag_s=0.0, jitter_s=0.0
    )
    for way in (1, -1):
        plant = make_plant(prompt, 1.0)
        plant.state["ports"]["command"][0] = way * model.polarity
        plant.advance(plant.state, duration_s)
        went = abs(plant.state["ports"]["position"][0]) - model.backlash
        ratios.append(went / (tuned * (1 - model.running_command(way))))
    return max(ratios)


def held_by_intervals(rig, intervals):
    """For each interval, 1 if it holds the truth. The rig may be anything from cold to warm."""
    true, cold = true_model(rig.plant), 1 + rig.plant.friction.cold_extra
    truths = {term: (getattr(true, term),) * 2 for term in ("gain", "viscous", "stribeck_speed")}
    for term, peak in (("friction", 1.0), ("breakaway", 0.5 * (true.peak_forward + true.peak_backward))):
        truths[term] = [true.dead_zone + true.friction * peak * share for share in (1.0, cold)]
    return {
        term: float(low <= truths[term][1] and truths[term][0] <= high)
        for term, (low, high) in intervals.items()
    }


def judge(rig):
    """What `tune` does on `rig`: its refusal or None, the shares of the limits that it used, and figures."""
    began_s = time.process_time()
    with Watched(rig) as runner:
        try:
            findings = tune(runner, rig.limits, turn=rig.turn)
        except RefusedError as error:
            return str(error), runner.used(rig.limits), {}
    host_s, used = time.process_time() - began_s, runner.used(rig.limits)
    found, true = findings.tuning.model, true_model(rig.plant)
    figures = {name: abs(error) for name, error in errors(rig, findings.tuning).items()}
    noise = rig.plant.encoder.noise_counts / rig.counts_per_unit
    figures |= {
        "true over tuned gain": true.gain / found.gain * true.polarity * found.polarity,
        "true over tuned push": push_ratio(rig, found),
        "braking over true friction": (found.friction - found.floating_friction) / true.friction,
        "true over tuned coast": coasting_ratio(rig, found),
        "true over tuned noise": noise / found.noise if noise > 0.5 / rig.counts_per_unit else math.nan,
        "true sensitivity peak": true_peak(rig, findings.tuning.gains),
        "end from start, counts": abs(findings.end_offset) * rig.counts_per_unit,
        "travel used, %": 100 * used[0] or math.nan,
        "speed limit used, %": 100 * used[1],
        "rig time, s": findings.rig_time_s,
        "host time, s": host_s,
    }
    figures |= {f"{term} held": held for term, held in held_by_intervals(rig, findings.intervals).items()}
    figures["made gentler"] = float(any("gentler" in note for note in findings.notes))
    return None, used, figures


def measure(rigs):
    """It prints the figures so far after every hundred rigs, and at Ctrl-C."""
    table, refusals, uses = collections.defaultdict(list), 0, []
    with contextlib.suppress(KeyboardInterrupt):
        for rig in rigs:
            refusal, used, figures = judge(rig)
            refusals += bool(refusal)
            uses.append(used)
            if refusal or max(used) > 1:
                print(f"seed {rig.seed}, {used[0]:.0%} of the travel, {used[1]:.0%} of the speed: ", end="")
                print(refusal or "tuned", flush=True)
            for name, value in figures.items():
                table[name].append(value)
            if len(uses) % 100 == 0 and len(uses) < len(rigs):
                summarise(table, refusals, uses)
    summarise(table, refusals, uses)


def summarise(table, refusals, uses):
    outside, too_fast, _ = (np.array(uses) > 1).sum(axis=0)
    wrong_signs = sum(ratio < 0 for ratio in table["true over tuned gain"])
    print(f"{len(uses)} rigs: {outside} left the travel, {too_fast} passed the speed limit, ", end="")
    print(f"{refusals} refused, {wrong_signs} with the wrong sign")
    for name, most in (("gain", 1.3), ("push", 1.3), ("coast", 1.5)):
        print(
            f"{name} above {most} times the tuned: {sum(x > most for x in table[f'true over tuned {name}'])}"
        )
    shares = {name: np.mean(values) for name, values in table.items() if name.endswith(("held", "gentler"))}
    print(", ".join(f"{name}: {share:.0%}" for name, share in shares.items()))
    overstated = sum(ratio > 4 / 3 for ratio in table["braking over true friction"])
    print(f"braking above 1.33 times the true friction: {overstated}")
    print(f"unstable on the true linear plant: {sum(map(math.isinf, table['true sensitivity peak']))}")
    print(
        f"{'':26}{'rigs':>6}" + "".join(f"{name:>9}" for name in ("least", "median", "90 %", "99 %", "most"))
    )
    for name in (name for name in table if name not in shares):
        known = [value for value in table[name] if not math.isnan(value)]
        spread = np.quantile(known, [0.0, 0.5, 0.9, 0.99, 1.0], method="higher") if known else ()
        print(f"{name:26}{len(known):6}" + "".join(f"{value:9.3g}" for value in spread), flush=True)


def wide_rig(seed):
    rig = draw_wide_rig(seed)
    return rig.started_at(draw_start(rig))


def measure_watchdog(rigs):
    """With no current to read, so that only the motion can tell."""
    for name, faults in (("working", ()), ("dead", (Injection(kind="dead-watchdog"),))):
        verdicts, broken = collections.Counter(), 0
        for rig in rigs:
            with Watched(rig, faults, current=False) as runner:
                try:
                    verdicts[tune(runner, rig.limits, turn=rig.turn).watchdog.partition(":")[0]] += 1
                except RefusedError as error:
                    verdicts["refused for it" if "kept driving" in str(error) else "refused otherwise"] += 1
            broken += max(runner.used(rig.limits)) > 1
        print(f"{name} watchdog: {dict(verdicts)}, {broken} broke a limit")


# The first seed and the number of rigs.
PUBLISHED = {wide_rig: (1_500_000, 2000), draw_hardware: (121_000, 220), draw_outside: (92_000, 18)}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.tuning", description=__doc__)
    parser.add_argument("--rigs", type=int)
    parser.add_argument("--first", type=int, help="By default, the rigs are those of the published figures.")
    parser.add_argument("--watchdog", action="store_true", help="Measure the watchdog's proof instead.")
    parser.add_argument("--wide", action="store_true", help="Use the wide fleet, started anywhere.")
    parser.add_argument("--hardware", action="store_true", help="Use the fleet of hardware as it is sold.")
    parser.add_argument("--outside", action="store_true", help="Use the plants that other people wrote.")
    asked = parser.parse_args()
    fleets = {wide_rig: asked.wide, draw_hardware: asked.hardware, draw_outside: asked.outside}
    draw = next((draw for draw, chosen in fleets.items() if chosen), draw_rig)
    first, rigs = PUBLISHED.get(draw, (FIRST_REPORT_SEED, 102))
    first = first if asked.first is None else asked.first
    seeds = range(first, first + (asked.rigs or rigs))
    (measure_watchdog if asked.watchdog else measure)(list(map(draw, seeds)))


if __name__ == "__main__":
    main()
