"""How late ticks start, beside three Python loops and cyclictest, idle and under load.

It needs real-time rights, Debian's rt-tests, the `bench` extra, and `pip install --no-deps opensourceleg`,
which would otherwise take NumPy back to version 1.
"""

import contextlib
import json
import os
import re
import sys
from pathlib import Path

import numpy as np

from stiction.controller.runtime.processes.realtime import PRIORITY, best_cores
from stiction.controller.tools.bench import Percentiles
from stiction.controller.tools.load import loaded
from tests.benchmarks.performance import peer_loops
from tests.benchmarks.performance.timing import PERIOD_S, bench, output, private_state, seconds, verdict

DEFAULTS_TARGET, SAME_PRIORITY_TARGET, CPU_TARGET = 20.0, 2.0, 0.10

_LIMITED = ["prlimit", "--rtprio=0", "--memlock=65536"]
WITHOUT_RIGHTS = _LIMITED if os.geteuid() else [*_LIMITED, "setpriv", "--bounding-set=-sys_nice,-ipc_lock"]


def stolen_ms():
    """For how long a hypervisor has kept this machine's cores waiting."""
    steal = int(Path("/proc/stat").read_text().split()[8])
    return 1e3 * steal / os.sysconf("SC_CLK_TCK")


def show(name, spread, note):
    print(
        f"  {name:38}" + "".join(f"{value:10.2f}" for value in vars(spread).values()) + f"  {note}",
        flush=True,
    )


def ours(name, duration_s, prefix=()):
    found = bench("--duration", duration_s, prefix=prefix)
    if bool(found["refused"]) != bool(prefix) or found["fault"]:
        print(f"  {name} is not what it should be. Refused: {found['refused']}. Fault: {found['fault']}")
    late = Percentiles(**found["lateness_us"])
    cpu = f"CPU {found['cpu_share']:.1%} ({CPU_TARGET:.0%} {verdict(found['cpu_share'] <= CPU_TARGET)})"
    show(name, late, f"{cpu}, {found['missed_ticks']} missed")
    show("  jitter of its command's write", Percentiles(**found["write_jitter_us"]), "")
    return late


def python_peer(name, ticks, rights):
    found = json.loads(output(sys.executable, "-m", peer_loops.__name__, name, ticks, rights))
    return Percentiles.of(np.abs(found["late_us"])), f"CPU {found['cpu_share']:.1%}, "


def cyclictest(ticks):
    core, interval_us = best_cores()[0], round(PERIOD_S * 1e6)
    options = f"--verbose --nsecs --mlockall -p{PRIORITY} -a{core} -d0 -i{interval_us} -l{ticks}"
    late_ns = re.findall(r"^ +0: *\d+: *(\d+)$", output("cyclictest", *options.split()), re.MULTILINE)
    return Percentiles.of(np.array(late_ns, float) / 1e3), ""


def compare(duration_s):
    ticks = round(duration_s / PERIOD_S)
    our_p99 = ours("Stiction", duration_s).p99

    def against(name, measured, target):
        spread, note = measured
        ratio = spread.p99 / max(our_p99, 0.01)
        show(name, spread, f"{note}p99 {ratio:.1f} x ours ({target:g} x {verdict(ratio >= target)})")

    for name in peer_loops.PEERS:
        against(f"{name}, at our priority", python_peer(name, ticks, "real-time"), SAME_PRIORITY_TARGET)
    against("cyclictest, at our priority", cyclictest(ticks), SAME_PRIORITY_TARGET)
    for name in peer_loops.PEERS:
        against(f"{name}, at its defaults", python_peer(name, ticks, "default"), DEFAULTS_TARGET)
    ours("Stiction, without real-time rights", duration_s, WITHOUT_RIGHTS)


def main():
    duration_s = seconds(__doc__, 15.0, "For each of the 18 runs.")
    print(f"Lateness in microseconds, over {duration_s:g} s each. A tick that we skip counts as late.")
    with private_state():
        bench("--duration", 1)  # Fills the kernel cache.
        for name, load in (("Idle", contextlib.nullcontext), ("Every core and the disk loaded", loaded)):
            print(f"{name:40}" + "".join(f"{word:>10}" for word in ("p50", "p99", "p99.9", "max")))
            before_ms = stolen_ms()
            with load():
                compare(duration_s)
            print(f"  A hypervisor took {stolen_ms() - before_ms:.0f} ms. If that is much, it set every p99.")


if __name__ == "__main__":
    main()
