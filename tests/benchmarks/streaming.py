"""How closely a stream is followed, on the virtual clock: on the gearmotor, and then on a fleet."""

import argparse

import numpy as np

from tests.streams import built_in, fleet_signal, following, planned, points, serve, sine, wild_points
from tests.tracked import drawn

RUN_S, FROM_S = 20.0, 4.0
STREAMS = {
    "50 Hz": {},
    "1,000 Hz": {"rate_hz": 1000},
    "10 Hz": {"rate_hz": 10},
    "5 Hz": {"rate_hz": 5},
    "50 Hz, 3 ms of jitter, a tenth lost": {"jitter_s": 0.003, "dropped": 0.1},
    "50 Hz, stamps 1 ms off": {"stamp_s": 0.001},
}


def followed(bench, signal, **sent):
    return following(serve(bench, points(signal, RUN_S + 1.0, **sent), RUN_S)[0], signal, FROM_S)


def the_sine(seed):
    bench = built_in("gearmotor", 2.0)
    ahead = planned(bench, sine, RUN_S, FROM_S)
    print(f"1 rad at 0.5 Hz. Planned: RMS {1e3 * ahead.rms:.2f}, peak {1e3 * ahead.peak:.1f} mrad")
    for name, sent in STREAMS.items():
        for speed in (True, False):
            found = followed(bench, sine, speed=speed, seed=seed, **sent)
            print(
                f"  {name:36} {'with' if speed else 'no':4} speed: {1e3 * found.late_s:5.1f} ms late, "
                f"RMS {1e3 * found.rms:.2f}, peak {1e3 * found.peak:4.1f} mrad, "
                f"chatter x {found.chatter / ahead.chatter:.2f}"
            )


def the_fleet(seeds):
    figures, faults = {True: [], False: []}, {}
    for seed in seeds:
        bench = drawn(seed)
        signal, limits, span = fleet_signal(bench), bench.rig.limits, bench.rig.span
        ahead = planned(bench, signal, RUN_S, FROM_S)
        for speed, kept in figures.items():
            found = followed(bench, signal, speed=speed, jitter_s=0.002, seed=seed)
            late_ms = 1e3 * (found.late_s - ahead.late_s)
            kept.append((late_ms, 100 * (found.rms - ahead.rms) / span, found.chatter / ahead.chatter))
        ends = serve(bench, [], 0.0)[1] if limits.travel else (-span, span)
        if fault := serve(bench, wild_points(seed, *ends, limits.speed, RUN_S), RUN_S)[0]["fault"].max():
            faults[seed] = int(fault)
    print(f"{len(seeds)} rigs at 50 Hz with 2 ms of jitter, beside the planned path. Median and worst:")
    for speed, kept in figures.items():
        late, added, chatter = np.percentile(kept, [50, 100], axis=0).T
        print(
            f"  {'with' if speed else 'no':4} speed: {late.round(1)} ms late, "
            f"added RMS {added.round(3)} % of the path's span, chatter x {chatter.round(2)}"
        )
    print(f"Faults under a wild stream, by seed: {faults}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=93000, help="The first seed.")
    parser.add_argument("--rigs", type=int, default=60)
    asked = parser.parse_args()
    the_sine(asked.first)
    the_fleet(range(asked.first, asked.first + asked.rigs))


if __name__ == "__main__":
    main()
