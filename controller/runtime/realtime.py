"""What the loop process asks of Linux."""

import contextlib
import ctypes
import os
import resource
from pathlib import Path

PRIORITY = 80

_MCL_CURRENT, _MCL_ONFAULT = 1, 4
_PR_SET_TIMERSLACK = 29
_libc = ctypes.CDLL(None, use_errno=True)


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
    # One core alone is the user's own choice, as when two rigs are each given theirs.
    cores = os.sched_getaffinity(0)
    for core in (*(isolated_cores() if len(cores) > 1 else ()), max(cores)):
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, {core})
            return []
    return ["a core of its own"]


def lower_priority(cores: set[int]) -> None:
    """Go back to being an ordinary thread on `cores`, for slow work such as compiling."""
    with contextlib.suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
        os.sched_setaffinity(0, cores)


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


def isolated_cores() -> list[int]:
    """The last core that `isolcpus` keeps free, if there is one."""
    with contextlib.suppress(OSError, ValueError):
        listed = Path("/sys/devices/system/cpu/isolated").read_text()
        return [int(listed.replace("-", ",").split(",")[-1])]
    return []
