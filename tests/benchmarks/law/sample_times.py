"""What it costs `adaptive` when samples are taken early or late, and when replies come late."""

import itertools

import numpy as np
from msgspec.structs import replace

from stiction.controller.runtime.clock import VirtualClock
from stiction.controller.runtime.loop import Loop
from stiction.hil.protocols import PROTOCOLS, device_settings
from stiction.hil.scenario import parse_fault
from stiction.hil.shim import Shim
from stiction.hil.virtual import Bench as Link
from stiction.sim.plants import make_plant
from tests.benches import GEARMOTOR
from tests.benchmarks.law.scenarios import Bench
from tests.benchmarks.rigs.fleet import PERIOD_S
from tests.benchmarks.safety.rigs import tuned_rig
from tests.tracked import WAVES, gearmotor, rms

JITTER_S, FROM_TICK = 0.003, 1000
SEEDS = range(83004, 83008)  # One run alone is a tenth off by chance.


class Stamping(Shim):
    """Its clock is half a percent fast, as a ceramic resonator may be."""

    def read(self, sample):
        super().read(sample)
        ports = self.machine.plant.state["ports"]
        sample["device_time_s"] = 1.005 * (ports["time_s"] - ports["count_age_s"])


def _rows(bench, rig, clock):
    with Loop(rig, clock, PERIOD_S, bench.rig.counts_per_unit) as loop:
        outcome = loop.run(bench.job(WAVES, duration_s=21.0))
    assert outcome.trip is None, outcome.trip
    return outcome.rows[FROM_TICK : 2 * FROM_TICK]


def jittered_error(bench, jitter_s, stamped, seed=0):
    """Of the true position, in counts. The samples' mean age is a steady delay, and is left out."""
    plant = replace(bench.rig.plant, encoder=replace(bench.rig.plant.encoder, jitter_s=jitter_s))
    model = replace(bench.tuning.model, lag_s=bench.tuning.model.lag_s + jitter_s / 2)
    plant, clock = make_plant(plant, bench.rig.counts_per_unit, seed), VirtualClock()
    shim = (Stamping if stamped else Shim)(plant, PERIOD_S, clock.now_s)
    rows = _rows(Bench(bench.rig, replace(bench.tuning, model=model)), shim, clock)
    ahead = 0.5 * jitter_s * np.gradient(rows["reference"][:, 0], PERIOD_S)
    return rms(rows["reference"][:, 0] + ahead - rows["raw_position"][:, 0]) / bench.count


def link_errors(bench, protocol, seeds):
    """Without and with half of the replies 3 ms late. The axis is judged where it was at each deadline."""
    subject, errors = tuned_rig(bench.rig, protocol).subject, []
    tuned = Bench(bench.rig, replace(bench.tuning, model=subject.model, gains=subject.gains))
    cases = [], [parse_fault(f"late:at=3,value={JITTER_S},chance=0.5")]  # Once the link is open.
    for faults, seed in itertools.product(cases, seeds):
        plant, clock = make_plant(bench.rig.plant, bench.rig.counts_per_unit, seed), VirtualClock()
        link = Link(plant, device_settings(GEARMOTOR.rig, protocol), clock, faults, seed)
        rows = _rows(tuned, link.rig, clock)
        late_s = rows["device_time_s"] - rows["time_s"]
        late_s -= np.polyval(np.polyfit(rows["time_s"], late_s, 1), rows["time_s"])
        error = rows["error"][:, 0] + late_s * rows["reference_speed"][:, 0]
        errors.append(rms(error[rows["fresh"] != 0]) / bench.count)
    return rms(errors[: len(seeds)]), rms(errors[len(seeds) :])


def main():
    def jittered(*case):
        return rms([jittered_error(bench, *case, seed) for seed in SEEDS])

    bench = gearmotor()
    steady = jittered(0.0, False)
    print(f"Times the gearmotor's usual {steady:.2f} counts, with samples up to 3 ms early:")
    for name, stamped, target in (("stamped", True, 1.3), ("not stamped", False, 2)):
        print(f"  {name:<16}{jittered(JITTER_S, stamped) / steady:5.2f} (target {target})")
    print("With half of the replies 3 ms late (target 1.5):")
    for protocol in PROTOCOLS:
        prompt, late = link_errors(bench, protocol, SEEDS)
        print(f"  {protocol:<16}{late / prompt:5.2f} times {prompt:.2f} counts", flush=True)


if __name__ == "__main__":
    main()
