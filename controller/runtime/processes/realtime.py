"""What the loop process asks of Linux."""

import contextlib
import ctypes
import itertools
import os
import re
import resource
import socket
import threading
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

PRIORITY = 80

_MCL_CURRENT, _MCL_ONFAULT = 1, 4
_PR_SET_TIMERSLACK = 29
_libc = ctypes.CDLL(None, use_errno=True)
_claims = contextlib.ExitStack()


def raise_priority() -> list[str]:
    """Run this thread, and those that it starts, first and on one core. Returns what was refused."""
    _libc.prctl(_PR_SET_TIMERSLACK, ctypes.c_ulong(1))
    allowed, _ = resource.getrlimit(resource.RLIMIT_RTPRIO)
    try:
        os.sched_setscheduler(
            0, os.SCHED_FIFO, os.sched_param(allowed if 0 < allowed < PRIORITY else PRIORITY)
        )
    except OSError:
        # Without priority, a pinned process would only wait for its core while another is free.
        return ["real-time priority"]
    cores = best_cores()
    for core in itertools.chain(filter(_claim, cores), cores):
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, {core})
            return []
    return ["a core of its own"]


def _claim(core: int) -> bool:
    """False if another loop has the core. The claim is a socket's name, which ends with its process."""
    try:
        _claims.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0stiction-core-{core}")
    except OSError:
        return False
    return True


def lower_priority(cores: set[int]) -> None:
    """Go back to being an ordinary thread on `cores`, for slow work such as compiling."""
    _claims.close()
    with contextlib.suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
        os.sched_setaffinity(0, cores)


@contextlib.contextmanager
def keeping_off(pid: int) -> Iterator[None]:
    """Keep this process off the cores of `pid`, if that leaves it any.

    Linux leaves a thread that the loop has displaced waiting there, even beside an idle core.
    """
    cores = os.sched_getaffinity(0)
    with contextlib.suppress(OSError):
        _move_threads(cores - os.sched_getaffinity(pid) or cores)
    try:
        yield
    finally:
        _move_threads(cores)


def _move_threads(cores: set[int]) -> None:
    for thread in threading.enumerate():
        with contextlib.suppress(OSError):  # It has just ended.
            os.sched_setaffinity(thread.native_id or 0, cores)


def lock_memory() -> list[str]:
    """Keep every page that the loop touches in RAM. Returns what was refused.

    Later mappings stay unlocked, because locking those makes allocations fail at the limit.
    """
    return ["locked memory"] if _libc.mlockall(_MCL_CURRENT | _MCL_ONFAULT) else []


def unlock_memory() -> None:
    _libc.munlockall()


def is_stopped(pid: int) -> bool:
    """Whether a process is suspended, dead, or held by a debugger."""
    try:
        return _process_fields(pid)[0] in "TtZX"
    except OSError:
        return True


def cpu_s(pid: int) -> float:
    """The processor time that all threads of a process have used."""
    user, system = _process_fields(pid)[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _process_fields(pid: int) -> list[str]:
    """Those of proc_pid_stat(5), from the state on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def best_cores() -> list[int]:
    """Where the loop should run on this machine, best first."""
    isolated = interrupts = ""
    with contextlib.suppress(OSError):
        interrupts = Path("/proc/interrupts").read_text()
    with contextlib.suppress(OSError):
        isolated = Path("/sys/devices/system/cpu/isolated").read_text()
    return rank_cores(os.sched_getaffinity(0), isolated, os.cpu_count() or 1, device_interrupts(interrupts))


def device_interrupts(table: str) -> Counter[int]:
    """How often devices have interrupted each core, by the text of /proc/interrupts."""
    cores = [int(number) for number in re.findall(r"CPU(\d+)", table.partition("\n")[0])]
    counts: Counter[int] = Counter()
    # A core's own interrupts follow the load. They have a name in place of a number, but for ARM's timer.
    for line in re.findall(r"^ *\d+:(?!.*\barch_timer\b)(.*)", table, re.MULTILINE):
        counts.update(dict(zip(cores, map(int, line.split()), strict=False)))
    return counts


def rank_cores(allowed: set[int], isolated: str, count: int, interrupts: Counter[int]) -> list[int]:
    """`isolated` lists what `isolcpus` keeps free, as in 1,3-5."""
    spans = re.findall(r"(\d+)(?:-(\d+))?", isolated)
    free = {core for first, last in spans for core in range(int(first), int(last or first) + 1)}
    # If other cores are barred too, the user has chosen, as when two rigs are each given their own.
    if len(allowed | free) < count:
        return [max(allowed)]
    # No priority holds off an interrupt, and a busy disk's can take a tenth of a millisecond.
    return sorted(free, reverse=True) + sorted(allowed - free, key=lambda core: (interrupts[core], -core))
