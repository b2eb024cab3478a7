"""What `doctor` checks on this computer and its ports. `root` is where /proc, /sys and /run are found."""

import contextlib
import grp
import os
import platform
import re
import stat
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from stiction.controller.runtime.clock import Clock
from stiction.controller.runtime.processes import realtime
from stiction.firmware_bridge.link import latency_timer, ports_present

Status = Literal["ok", "warning", "failure"]

MEASURED_S = 1.0
_PI_RULE = "udev/rules.d/60-ondemand-governor.rules"  # Of Raspberry Pi OS. One in /etc masks it.
_GRANT = (
    "Run deploy/install, or put `@stiction - rtprio 80` and `@stiction - memlock unlimited` in "
    "/etc/security/limits.d/stiction.conf and join that group. Then log in again."
)


@dataclass(frozen=True)
class Finding:
    """After a warning the rig still runs, but less well. After a failure it does not."""

    name: str
    status: Status
    found: str
    remedy: str = ""


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def check_word_size(largest: int = sys.maxsize) -> Finding:
    if largest > 2**32:
        return Finding("64-bit", "ok", f"{platform.machine()}, Python {platform.python_version()}")
    return Finding("64-bit", "failure", "this Python is 32-bit", "Install the 64-bit edition of the system.")


def check_rights(refused: list[str]) -> Finding:
    if refused:
        return Finding(
            "real-time rights", "warning", f"no {' and no '.join(refused)}, so ticks may start late", _GRANT
        )
    return Finding("real-time rights", "ok", "priority, a core and locked memory are granted")


def check_governor(root: Path) -> Finding:
    files = root.glob("sys/devices/system/cpu/cpu[0-9]*/cpufreq/scaling_governor")
    governors = sorted({_read(file) for file in files})
    if governors in ([], ["performance"]):
        return Finding(
            "governor", "ok", "the CPU runs at full speed" if governors else "the CPU's speed is fixed"
        )
    remedy = "Run `echo performance | sudo tee /sys/devices/system/cpu/cpu*/cpufreq/scaling_governor`."
    if (root / "usr/lib" / _PI_RULE).exists() and not (root / "etc" / _PI_RULE).exists():
        remedy += f" A udev rule undoes that at boot, so also run `sudo ln -s /dev/null /etc/{_PI_RULE}`."
    return Finding(
        "governor", "warning", f"{', '.join(governors)}, which slows the CPU between ticks", remedy
    )


def check_lateness(clock: Clock, period_s: float, watchdog_s: float) -> Finding:
    """Wait for deadlines as the loop does. A tick that is over half a period late would be skipped."""
    late_s = []
    for _ in range(max(round(MEASURED_S / period_s), 3)):
        deadline_ns = clock.now_ns() + round(period_s * 1e9)
        late_s.append((clock.sleep_until(deadline_ns) - deadline_ns) * 1e-9)
    worst_s = max(late_s)
    found = f"ticks start late by {np.median(late_s) * 1e6:.0f} µs (median), {worst_s * 1e6:.0f} µs at worst"
    if worst_s <= period_s / 2:
        return Finding("lateness", "ok", found)
    remedy = "Grant real-time rights, stop other heavy programs, or keep a core free with isolcpus."
    return Finding("lateness", "warning" if worst_s < watchdog_s else "failure", found, remedy)


def check_host(clock: Clock, period_s: float, watchdog_s: float, root: Path) -> Iterator[Finding]:
    yield check_word_size()
    cores = os.sched_getaffinity(0)
    try:
        refused = realtime.raise_priority() + realtime.lock_memory()
        lateness = check_lateness(clock, period_s, watchdog_s)
    finally:
        realtime.unlock_memory()
        realtime.lower_priority(cores)
    yield check_rights(refused)
    yield check_governor(root)
    yield lateness


def check_access(port: str) -> Finding:
    try:
        node = os.stat(port)
    except OSError as error:
        remedy = f"Plug the device in, or correct port in the rig file. {ports_present()}."
        return Finding("access", "failure", f"{port}: {error.strerror}", remedy)
    if not stat.S_ISCHR(node.st_mode):
        return Finding("access", "failure", f"{port} is not a serial port", "Correct port in [rig].")
    if not os.access(port, os.R_OK | os.W_OK):
        group = str(node.st_gid)
        with contextlib.suppress(KeyError):
            group = grp.getgrgid(node.st_gid).gr_name
        remedy = f"Run `sudo usermod -aG {group} $USER`, and log in again."
        return Finding("access", "failure", f"you may not open {port}", remedy)
    return Finding("access", "ok", f"you may open {port}")


def check_name(port: str, root: Path) -> Iterator[Finding]:
    if re.fullmatch(r"/dev/tty(USB|ACM)\d+", port):
        links = (link for link in root.glob("dev/serial/by-id/*") if link.resolve().name == Path(port).name)
        lasting = next(
            (f"/dev/serial/by-id/{link.name}" for link in links), "its name in /dev/serial/by-path"
        )
        found = f"{port} may name another device after the next plugging"
        yield Finding("name", "warning", found, f"Set port to {lasting}.")


def check_latency_timer(port: str, root: Path) -> Finding:
    timer = latency_timer(port)
    delay_ms = _read(root / timer.relative_to("/"))
    if not delay_ms.isdecimal():
        return Finding("latency timer", "ok", "the port has none")
    if int(delay_ms) <= 1:
        return Finding("latency timer", "ok", f"{delay_ms} ms")
    remedy = f"Run `echo 1 | sudo tee {timer}`. The udev rules of deploy/install do it at each plugging."
    return Finding("latency timer", "warning", f"the adapter holds each reply for {delay_ms} ms", remedy)


def _holds(process: Path, device: str) -> bool:
    with contextlib.suppress(OSError):
        return any(os.path.realpath(descriptor) == device for descriptor in (process / "fd").iterdir())
    return False


def check_rivals(port: str, root: Path) -> Iterator[Finding]:
    """Programs that have the port open, or are known to take such ports."""
    device = os.path.realpath(port)
    name = Path(device).name
    rivals: list[tuple[Status, str, str]] = []
    processes = {process: _read(process / "comm") for process in root.glob("proc/[0-9]*")}
    # An emulator holds its own pty open.
    for process, program in processes.items() if not device.startswith("/dev/pts/") else ():
        if _holds(process, device):
            rivals.append(
                ("failure", f"{program} (process {process.name}) has it open", "Stop that program.")
            )
    if re.search(
        rf"\bconsole=({re.escape(name)}|{re.escape(Path(port).name)})\b", _read(root / "proc/cmdline")
    ):
        rivals.append(
            ("failure", "it is the system's console", "Remove its console= from the kernel's options.")
        )
    usb = name.startswith(("ttyUSB", "ttyACM"))
    tags = _read(root / "run/udev/data" / f"c{_read(root / 'sys/class/tty' / name / 'dev')}")
    if usb and "ModemManager" in processes.values() and "ID_MM_DEVICE_IGNORE=1" not in tags:
        remedy = "Run deploy/install for its udev rules, or `sudo systemctl disable --now ModemManager`."
        rivals.append(("warning", "ModemManager sends it AT commands after each plugging", remedy))
    if (usb or not os.path.exists(port)) and "brltty" in processes.values():
        remedy = "Unless you use a braille display, run `sudo apt remove brltty`."
        rivals.append(("warning", "brltty takes CH340 and CP210x adapters away", remedy))
    for status, found, remedy in rivals or [("ok", "none is known to use it", "")]:
        yield Finding("other programs", status, found, remedy)
