import itertools
import json
import os

import pytest
from click.testing import CliRunner

from stiction.controller.console.main import main
from stiction.controller.runtime.clock import VirtualClock
from stiction.controller.supervisor.assemble import build_rig
from stiction.controller.supervisor.rigfile import load_rig
from stiction.controller.tools.doctor import host
from stiction.controller.tools.doctor.rig import examine, watch_encoder
from stiction.errors import RefusedError
from stiction.firmware_bridge.rig import DeviceFlag
from tests.benches import DEVICES, GEARMOTOR, SCALE, WAIVER, Stand
from tests.rigs import emulated, stiction, write_rig


def findings(stand, root):
    """Of the device, by name. The rig file is the simulated one, so that no port is looked at."""
    found = {finding.name: finding for _, finding in examine(GEARMOTOR, stand.rig, stand.clock, root)}
    assert stand.truth().driven_s < 0 and stand.truth().highest == stand.truth().lowest == 0
    return found


def write(root, name, text):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_text(text)


@pytest.mark.parametrize("name", DEVICES)
def test_a_sound_device_passes_and_does_not_move(name, tmp_path):
    found = findings(Stand(name), tmp_path)
    assert all(finding.status != "failure" for finding in found.values())
    assert "after 100 ms" in found["watchdog"].found and found["replies"].found == "0 of 100 lost"


@pytest.mark.parametrize(
    ("name", "fault", "check", "status", "remedy"),
    [
        ("serial", "silent", "start-up checks", "failure", "power and cable"),
        ("serial", "late", "start-up checks", "failure", "latency timer"),
        ("roboclaw", "ramp", "start-up checks", "failure", "Motion Studio"),
        ("roboteq", "no-watchdog", "start-up checks", "failure", "safeguard"),
        ("serial", "estop", "inputs", "failure", "Release it"),
        ("serial", "limit-low", "inputs", "failure", "Move off it"),
        ("serial", "lost:chance=0.05", "replies", "warning", "shielded"),
        ("serial", "flicker:value=9", "encoder", "warning", "shield"),
    ],
)
def test_each_trouble_comes_with_its_remedy(name, fault, check, status, remedy, tmp_path):
    finding = findings(Stand(name, fault), tmp_path)[check]
    assert finding.status == status and remedy in finding.remedy


def test_a_safeguard_and_a_busy_link_are_warned_of(tmp_path):
    assert findings(Stand("roboteq", "no-watchdog", **WAIVER), tmp_path)["watchdog"].status == "warning"
    assert findings(Stand("serial", baud=38400), tmp_path)["round trip"].status == "ok"
    assert findings(Stand("serial", "late:value=0.006"), tmp_path)["round trip"].status == "warning"


def test_the_host(tmp_path):
    assert (host.check_word_size().status, host.check_word_size(2**31 - 1).status) == ("ok", "failure")
    assert host.check_rights([]).status == "ok" and "rtprio" in host.check_rights(["priority"]).remedy
    for governor, status in (("performance", "ok"), ("ondemand", "warning")):
        write(tmp_path, "sys/devices/system/cpu/cpu1/cpufreq/scaling_governor", f"{governor}\n")
        assert host.check_governor(tmp_path).status == status


def test_a_udev_rule_that_forces_the_governor_is_named_until_it_is_masked(tmp_path):
    rule = "udev/rules.d/60-ondemand-governor.rules"
    write(tmp_path, "sys/devices/system/cpu/cpu0/cpufreq/scaling_governor", "ondemand\n")
    write(tmp_path, f"usr/lib/{rule}", "")
    assert f"/dev/null /etc/{rule}" in host.check_governor(tmp_path).remedy
    write(tmp_path, f"etc/{rule}", "")
    assert "udev" not in host.check_governor(tmp_path).remedy


@pytest.mark.parametrize(("late_s", "status"), [(0.004, "ok"), (0.006, "warning"), (0.2, "failure")])
def test_lateness(late_s, status):
    class Sluggish(VirtualClock):
        def sleep_until(self, deadline_ns):
            return super().sleep_until(deadline_ns + round(late_s * 1e9))

    finding = host.check_lateness(Sluggish(), 0.01, 0.1)
    assert finding.status == status and f"{late_s * 1e6:.0f} µs at worst" in finding.found


def test_a_port_that_is_missing_no_port_or_forbidden(tmp_path, monkeypatch):
    assert "USB" in host.check_access(str(tmp_path / "gone")).remedy
    assert "not a serial port" in host.check_access(str(tmp_path)).found
    assert host.check_access(os.devnull).status == "ok"
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert "usermod -aG" in host.check_access(os.devnull).remedy


def test_a_usb_adapter_and_the_programs_that_grab_it(tmp_path):
    port = "/dev/ttyUSB77"

    def rivals():
        return " ".join(finding.found for finding in host.check_rivals(port, tmp_path))

    for delay_ms, status in ((16, "warning"), (1, "ok")):
        write(tmp_path, "sys/bus/usb-serial/devices/ttyUSB77/latency_timer", f"{delay_ms}\n")
        assert host.check_latency_timer(port, tmp_path).status == status
    (tmp_path / "dev/serial/by-id").mkdir(parents=True)
    (tmp_path / "dev/serial/by-id/usb-FTDI").symlink_to("../../ttyUSB77")
    assert "/dev/serial/by-id/usb-FTDI" in next(host.check_name(port, tmp_path)).remedy
    assert rivals() == "none is known to use it"
    for pid, program in enumerate(("ModemManager", "brltty", "minicom"), 1):
        write(tmp_path, f"proc/{pid}/comm", f"{program}\n")
    (tmp_path / "proc/3/fd").mkdir()
    (tmp_path / "proc/3/fd/4").symlink_to(port)
    write(tmp_path, "proc/cmdline", "quiet console=ttyUSB77,115200")
    assert all(word in rivals() for word in ("ModemManager", "brltty", "minicom (process 3)", "console"))
    write(tmp_path, "sys/class/tty/ttyUSB77/dev", "188:77\n")
    write(tmp_path, "run/udev/data/c188:77", "E:ID_MM_DEVICE_IGNORE=1\n")
    assert "ModemManager" not in rivals()


def test_a_port_that_is_missing_is_neither_opened_nor_described(tmp_path):
    rig_file = load_rig(write_rig(driver="serial", port="/dev/ttyUSB77", more=""))
    names = [finding.name for _, finding in examine(rig_file, None, VirtualClock(), tmp_path)]
    assert "access" in names and not {"name", "latency timer", "identity"} & set(names)


def test_the_encoder_is_shown_across_a_wrap_while_the_shaft_is_turned():
    stand = Stand("serial", f"count-offset:value={2**31 - 100}")
    readings = watch_encoder(stand.rig, stand.settings, stand.clock)
    assert next(readings).moved == 0
    stand.machine.plant.state["load"]["constant"] = -0.3
    last = list(itertools.islice(readings, 50))[-1]
    assert last.count < 0 and last.moved == pytest.approx(stand.truth().position, abs=0.02)
    assert last.moved_counts == round(last.moved * SCALE) > 500 and stand.truth().driven_s < 0
    stand.inject("silent")
    with pytest.raises(RefusedError, match="stopped answering"):
        list(itertools.islice(readings, 200))


def test_the_command_over_a_pty():
    with emulated() as emulator:
        report = json.loads(CliRunner().invoke(main, ["doctor", "rig.toml", "--json"]).stdout)
        shown = CliRunner().invoke(main, ["doctor", "rig.toml", "--encoder", "--duration", "0.1"])
        assert emulator.truth().driven_s < 0
    checks = {check["name"]: check for check in report["checks"]}
    assert checks["access"]["status"] == "ok" and "emulator" in checks["identity"]["found"]
    assert shown.exit_code == 0 and "Moved +0 counts" in shown.stdout
    assert "+0.00 turns" in shown.stdout and "signal wires" in shown.stdout
    gone = CliRunner().invoke(main, ["doctor", "rig.toml"])
    assert gone.exit_code == 3 and "Plug the device in" in gone.stdout and "USB" in gone.stdout


def test_a_rig_that_must_be_homed_after_a_restart_is_not_called_ok():
    def origin():
        report = json.loads(CliRunner().invoke(main, ["doctor", "rig.toml", "--json"]).stdout)
        return [check for check in report["checks"] if check["name"] == "origin"]

    with emulated(limits=""):
        stiction("home", "rig.toml")
        assert origin() == []
    with emulated(limits=""):
        [check] = origin()
    assert check["status"] == "failure" and "restarted" in check["found"] and "home" in check["remedy"]


def test_a_rig_that_is_not_yet_tuned_is_not_called_ok():
    report = json.loads(CliRunner().invoke(main, ["doctor", write_rig(gains=False), "--json"]).stdout)
    [tuning] = (check for check in report["checks"] if check["name"] == "tuning")
    assert tuning["status"] == "warning" and "stiction tune" in tuning["remedy"]


def test_a_device_s_warning_is_shown_with_its_bits():
    rig_file, clock = load_rig("gearmotor"), VirtualClock()
    rig = build_rig(rig_file, clock)
    read = rig.read

    def warn(sample):
        read(sample)
        sample["flags"], sample["device_code"] = DeviceFlag.WARNING, 0x80000

    rig.read = warn
    [inputs] = (one for _, one in examine(rig_file, rig, clock) if one.name == "inputs")
    assert inputs.status == "warning" and "0x80000" in inputs.found
