"""A long real-time run over the serial emulator, recorded and watched in the scope, beside cyclictest."""

import contextlib
import json
import re
import signal
import subprocess
import sys
import time

import numpy as np

from stiction.controller.runtime.realtime import PRIORITY
from stiction.controller.runtime.recording import Recording
from stiction.controller.supervisor.bench import Percentiles, lateness_of_all_us
from tests.benchmarks.scope import clients
from tests.benchmarks.timing import PERIOD_S, family, first_tick_s, memory_mb, private_state, seconds, verdict
from tests.controller.console.browser import scope_url
from tests.rigs import started

# The scope's last minute and the recorder's buffers have filled by then.
WARM_UP_S = 90.0
FLAT_MB = 2.0
# A tick is missed when it is 5 ms late, and cyclictest looks once a millisecond.
STALL_US, PROBE_US = 3500, 1000

# `stiction`, but each process notes its garbage collections.
WATCHED = """
import gc, os, sys, time
notes = os.open(sys.argv.pop(1), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
gc.callbacks.append(lambda *_: os.write(notes, f"{os.getpid()} {time.monotonic()}\\n".encode()))
gc.collect()
from stiction.controller.console.main import main
main()
"""


@contextlib.contextmanager
def host_stalls():
    """Gives a list, which is filled on leaving with when each stall began and ended, on any core."""
    options = f"-q -m -t -a -d0 --default-system -p{PRIORITY + 10} -i{PROBE_US}"
    options += f" --spike={STALL_US} --spike-nodes=100000"
    stalls = []
    with subprocess.Popen(
        ["cyclictest", *options.split()], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as probe:
        try:
            yield stalls
        finally:
            probe.send_signal(signal.SIGINT)
        said = probe.communicate()[0]
    if "Max:" not in said:
        sys.exit(f"cyclictest failed: {said}")
    for length_us, end_us in re.findall(r"Spike: *(\d+): TS: *(\d+)", said):
        stalls.append(((int(end_us) - int(length_us)) * 1e-6, int(end_us) * 1e-6))


def unexplained(times_s, stalls):
    """How many of these moments lie more than a period from every stall."""
    return sum(
        not any(began - PERIOD_S <= at <= ended + PERIOD_S for began, ended in stalls) for at in times_s
    )


def soak(folder, duration_s):
    """Returns the run's figures, when it began, its loop's process, and its memory every two seconds."""
    rig = folder / "rig.toml"
    run = ["run", rig, "--duration", duration_s, "--log", folder / "run.mcap", "--scope", "0", "--json"]
    with started("emulate", "gearmotor", "--protocol", "serial", "--write-rig", rig) as emulator:
        emulator.stdout.readline()
        command = [sys.executable, "-c", WATCHED, *map(str, (folder / "collections", *run))]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            try:
                url, zero_s = scope_url(process), first_tick_s(process, polls=100)
                supervisor, loop = family(process.pid)
                memory = []
                with (
                    contextlib.suppress(Exception),
                    clients(url, lively=1),
                ):  # They fail if the run ends early.
                    while (age_s := time.monotonic() - zero_s) < duration_s - 2.0:
                        memory.append((age_s, memory_mb(supervisor), memory_mb(loop)))
                        time.sleep(min(2.0, duration_s - 2.0 - age_s))
                figures, said = process.communicate()
            finally:
                process.kill()
    print(said, end="")
    return json.loads(figures), zero_s, loop, np.array(memory)


def show_memory(memory):
    settled = memory[memory[:, 0] >= min(WARM_UP_S, memory[-1, 0] / 2)]
    first, *_, last = (np.median(part, axis=0) for part in np.array_split(settled, min(5, len(settled))))
    for name, column in (("supervisor", 1), ("loop", 2)):
        met = verdict(last[column] - first[column] < FLAT_MB)
        print(f"  RSS of the {name}: {first[column]:.1f} MB settled, {last[column]:.1f} MB at the end: {met}")


def main():
    duration_s = seconds(__doc__, 1200.0, "Of the run.")
    with private_state() as folder:
        with host_stalls() as stalls:
            figures, zero_s, loop, memory = soak(folder, duration_s)
        rows = Recording(folder / "run.mcap").rows()
        collections = np.loadtxt(folder / "collections")
    end_s = zero_s + rows["time_s"][-1]
    stalls = [stall for stall in stalls if stall[1] > zero_s and stall[0] < end_s]

    fault = figures["fault"]
    print(f"{rows['time_s'][-1]:.0f} of {duration_s:g} s, fault {fault}: {verdict(not fault)}")
    print(f"  Lateness in us: {Percentiles.of(lateness_of_all_us(rows, PERIOD_S))}")
    print(f"  Compute in us: {Percentiles.of(rows['compute_us'])}")
    show_memory(memory)
    pids, times_s = collections.T
    in_loop = np.count_nonzero((pids == loop) & (times_s >= zero_s) & (times_s <= end_s))
    print(f"  Garbage collections in the loop: {in_loop} of {len(pids) // 2} in all: {verdict(not in_loop)}")
    lost = figures["ticks"] - len(rows)
    print(f"  {len(rows)} ticks recorded, {lost} lost: {verdict(not lost)}")
    longest_ms = max((1e3 * (ended - began) for began, ended in stalls), default=0.0)
    print(
        f"  cyclictest saw {len(stalls)} stalls over {STALL_US / 1e3:g} ms, the longest {longest_ms:.0f} ms"
    )
    missed = np.setdiff1d(np.arange(rows["tick"][-1]), rows["tick"])
    for name, ticks in (("missed", missed), ("without a reply", rows["tick"][rows["fresh"] == 0])):
        alone = unexplained(zero_s + ticks * PERIOD_S, stalls)
        print(f"  {len(ticks)} ticks {name}, {alone} of them away from any stall: {verdict(not alone)}")


if __name__ == "__main__":
    main()
