"""Two witnesses of delays that are the host's own. Neither runs any of Stiction's loop.

cyclictest sees when a real-time thread cannot run. It is blind to the kernel's workers, which have ordinary
priority and carry every byte that a serial port or a pty receives. So their waits for a core are read too.
"""

import contextlib
import itertools
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from stiction.controller.runtime.processes.realtime import PRIORITY
from tests.benchmarks.performance.timing import PERIOD_S

PROBE_US = 1000  # How often cyclictest looks. Shorter stalls are not noted.
_KTHREADD = 2


@contextlib.contextmanager
def host_stalls():
    """Gives a list, which is filled on leaving with when each stall began and ended, on any core."""
    options = f"-q -m -t -a -d0 --default-system -p{PRIORITY + 10} -i{PROBE_US}"
    options += f" --spike={PROBE_US} --spike-nodes=100000"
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
    spikes = [
        (int(end) - int(length), int(end)) for length, end in re.findall(r"Spike: *(\d+): TS: *(\d+)", said)
    ]
    for began_s, ended_s in 1e-6 * np.array(sorted(spikes)):
        if stalls and began_s <= stalls[-1][1]:  # Both cores at once count once.
            stalls[-1][1] = max(stalls[-1][1], ended_s)
        else:
            stalls.append([began_s, ended_s])


def stalled_s(times_s, stalls, within_s=PERIOD_S):
    """For each moment, the sum of the stalls within so long of it.

    A tick wakes several times, so a run of short stalls holds it up as one long stall does.
    """
    return _sum_over(
        times_s, [(began - within_s, ended + within_s, ended - began) for began, ended in stalls]
    )


@contextlib.contextmanager
def worker_waits():
    """Gives a list, which is filled on leaving with a row a period: the time, and the waits that it ended."""
    ours, theirs = multiprocessing.Pipe()
    probe = multiprocessing.Process(target=_watch_workers, args=(theirs,), daemon=True)
    probe.start()
    theirs.close()
    waits = []
    yield waits
    ours.send(None)
    waits += ours.recv()


def waited_s(times_s, waits):
    """For the period that begins at each moment, the sum of the workers' waits that may overlap it."""
    pairs = itertools.pairwise(waits)
    return _sum_over(
        times_s, [(last - length - PERIOD_S, seen, length) for (last, _), (seen, length) in pairs]
    )


def _sum_over(times_s, spans):
    total = np.zeros(len(times_s))
    for first_s, last_s, value in spans:
        total[slice(*np.searchsorted(times_s, (first_s, last_s)))] += value
    return total


def _watch_workers(pipe):
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    waits, before_ns = [], {}
    while not pipe.poll(PERIOD_S):
        if len(waits) % 100 == 0:
            workers = list(_unbound_workers())
        now_ns = {}
        for pid in workers:
            with contextlib.suppress(OSError), open(f"/proc/{pid}/schedstat", "rb", 0) as file:
                now_ns[pid] = int(file.read().split()[1])
        gained_ns = sum(total - before_ns.get(pid, total) for pid, total in now_ns.items())
        waits.append((time.monotonic(), gained_ns * 1e-9))
        before_ns = now_ns
    pipe.send(waits)


def _unbound_workers():
    for pid in Path(f"/proc/{_KTHREADD}/task/{_KTHREADD}/children").read_text().split():
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_text().startswith("kworker/u"):
                yield pid
