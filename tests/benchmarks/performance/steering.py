"""How long a program's `set` and `read` take, and what 1,000 of each a second cost the loop."""

import math
import time

import numpy as np

import stiction
from stiction.controller.runtime.processes.realtime import cpu_s
from stiction.controller.runtime.recording import Recording
from tests.benchmarks.performance.timing import first_tick_s, private_state, seconds, verdict
from tests.rigs import started

TURNS, RATE_HZ, CALM_RATE_HZ = 4, 1000, 5
ROUND_TRIP_TARGET_US = 1000.0
# The loop spins up to its deadline, so its p99 is mostly far below this, and a ratio would mean nothing.
ADDED_LATENESS_TARGET_US = 10.0


def stream(rig, rate_hz, duration_s):
    """The ticks that it spanned, and the microseconds that each `set` and `read` took together."""
    first, began_s, taken_us = rig.read()["tick"], time.monotonic(), []
    for step in range(1, round(rate_hz * duration_s) + 1):
        time.sleep(max(began_s + step / rate_hz - time.monotonic(), 0.0))
        now_s = time.monotonic()
        rig.set(position=math.sin(math.pi * now_s), speed=math.pi * math.cos(math.pi * now_s))
        last = rig.read()["tick"]
        taken_us.append(1e6 * (time.monotonic() - now_s))
    return (first, last), taken_us


def main():
    turn_s = seconds(__doc__, 10.0, "For each of the two rates, which take turns.") / TURNS
    spans, taken_us = {CALM_RATE_HZ: [], RATE_HZ: []}, {CALM_RATE_HZ: [], RATE_HZ: []}
    used_s = {CALM_RATE_HZ: np.zeros(2), RATE_HZ: np.zeros(2)}
    with private_state() as folder:
        with started("serve", "gearmotor", "--log", folder / "run.mcap") as served:
            first_tick_s(served)
            with stiction.connect("gearmotor") as rig:
                rig.arm()
                for rate_hz in [*spans] * TURNS:
                    used_s[rate_hz] -= time.process_time(), cpu_s(served.pid)
                    span, taken = stream(rig, rate_hz, turn_s)
                    used_s[rate_hz] += time.process_time(), cpu_s(served.pid)
                    spans[rate_hz].append(span)
                    taken_us[rate_hz] += taken
            served.terminate()
            served.wait()
        rows = Recording(folder / "run.mcap").rows()

    p99_us, missed = {}, {}
    for rate_hz, ticks in spans.items():
        parts = [rows[slice(*np.searchsorted(rows["tick"], span))] for span in ticks]
        late, write = (np.concatenate([part[name] for part in parts]) for name in ("lateness_us", "write_us"))
        p99_us[rate_hz] = np.percentile(late, 99)
        missed[rate_hz] = sum(int((np.diff(part["tick"]) - 1).sum()) for part in parts)
        print(
            f"{rate_hz:5} a second: {len(late)} ticks, {missed[rate_hz]} missed, lateness p99 "
            f"{p99_us[rate_hz]:.2f} us, max {late.max():.0f}; write at p50 {np.median(write):.0f} us"
        )
    added_us, more_missed = p99_us[RATE_HZ] - p99_us[CALM_RATE_HZ], missed[RATE_HZ] - missed[CALM_RATE_HZ]
    met = added_us <= ADDED_LATENESS_TARGET_US and more_missed <= 0
    print(f"Lateness p99 {added_us:+.2f} us, missed ticks {more_missed:+}. ", end="")
    print(f"Target {ADDED_LATENESS_TARGET_US:g} us and none: {verdict(met)}")
    p50, p99, most = np.percentile(taken_us[RATE_HZ], [50, 99, 100])
    print(f"A set and a read take p50 {p50:.0f}, p99 {p99:.0f}, max {most:.0f} us. ", end="")
    print(f"Target {ROUND_TRIP_TARGET_US:g} us at p99: {verdict(p99 < ROUND_TRIP_TARGET_US)}")
    program_us, supervisor_us = 1e6 * (used_s[RATE_HZ] - used_s[CALM_RATE_HZ]) / len(taken_us[RATE_HZ])
    print(f"They cost the program {program_us:.0f} us of processor time, and `serve` {supervisor_us:.0f} us.")


if __name__ == "__main__":
    main()
