"""The installer, the wheel and the service, for real, in scratch folders. They share one cold compile."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.deploy.fake_usb import Bus
from tests.deploy.scratch import ENGINEER, STRANGER, Machine, as_user, contents, run
from tests.deploy.service import Service
from tests.rigs import eventually

PIP = [sys.executable, "-m", "pip", "--quiet"]


@pytest.fixture(scope="module")
def machine():
    if os.geteuid() or subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("only root can play other users in a scratch root")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        made = Machine(Path(folder))
        before = contents(made.sources)
        made.install("--user", "engineer")
        assert contents(made.sources) == before
        for name in ("gearmotor.toml", "gearmotor.tuning.json"):
            built_in = made.sources / "controller/supervisor/rigs" / name
            run(*as_user(ENGINEER, groups=[made.group("stiction")]), "cp", built_in, made.data / "rigs")
        yield made


@pytest.fixture(scope="module")
def repository(machine):
    folder = shutil.copytree(machine.sources, machine.folder / "repository", symlinks=True)
    git = ["git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for arguments in ("init --quiet", "add --all", "commit --quiet --no-verify --no-gpg-sign --message=Test"):
        run(*git, *arguments.split())
    return folder


@pytest.fixture(scope="module")
def wheel(machine, repository):
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", machine.folder / "wheels", repository)
    (built,) = (machine.folder / "wheels").iterdir()
    return built


def test_the_wheel_holds_every_source_file_under_one_name(machine, wheel):
    expected = set()
    for top, folders, files in os.walk(machine.sources / "deploy/namespace", followlinks=True):
        folders[:] = [name for name in folders if name != "__pycache__"]
        expected |= {os.path.relpath(f"{top}/{name}", machine.sources / "deploy/namespace") for name in files}
    expected = {name.replace("controller/base/", "") for name in expected}  # These stand at the root.
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected
    assert "stiction/controller/console/assets/scope.html" in expected
    assert wheel.name.endswith("-py3-none-any.whl")


def installed(machine, source, name):
    environment = machine.folder / name
    run(machine.python, "-m", "venv", "--without-pip", environment)
    run(*PIP, "--python", environment / "bin/python", "install", "--no-deps", source)
    return environment


def test_an_install_from_git_has_the_wheels_files(machine, wheel, repository):
    environment = installed(machine, f"git+{repository.as_uri()}", "from-git")
    (packages,) = environment.glob("lib/*/site-packages")
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            assert name.endswith("/RECORD") or (packages / name).read_bytes() == archive.read(name), name


def test_demo_runs_for_a_user_with_no_home_from_a_read_only_install(machine, wheel):
    environment, work = installed(machine, wheel, "from-wheel"), machine.folder / "work"
    shutil.copytree(machine.home / "current/share", environment / "share")  # Spares a second cold compile.
    work.mkdir()
    os.chown(work, STRANGER, STRANGER)
    before = contents(environment)

    demo = [environment / "bin/stiction", "demo", "--duration", "2"]
    # It has no real-time rights, so it is put ahead of the other tests.
    said = run("nice", "-n", "-20", *as_user(STRANGER), *demo, env=machine.environment, cwd=work)
    assert "Traceback" not in said and "Running pid for 2 s over /" in said
    assert any(plot.read_bytes().startswith(b"\x89PNG") for plot in work.rglob("*.png")), said
    assert contents(environment) == before


def test_the_user_is_unprivileged_and_cannot_change_the_program(machine):
    _, _, uid, _, _, _, shell = machine.entry("passwd", "stiction")
    assert int(uid) != 0 and shell.endswith("nologin")
    assert set(machine.entry("group", "dialout")[3].split(",")) == {"stiction", "engineer"}
    assert machine.entry("group", "stiction")[3] == "engineer"
    program = [path.lstat() for path in machine.home.rglob("*") if not path.is_symlink()]
    assert all(found.st_uid == 0 and not found.st_mode & 0o022 for found in program)


def test_installing_again_changes_nothing(machine):
    before = contents(machine.root / "etc") | contents(machine.home)
    machine.install("--user", "engineer")
    assert contents(machine.root / "etc") | contents(machine.home) == before


def test_systemd_accepts_the_unit_and_finds_it_well_confined(machine):
    shutil.copytree("/lib/systemd/system", machine.root / "usr/lib/systemd/system", symlinks=True)
    unit = [f"--root={machine.root}", "stiction@gearmotor.service"]
    assert "stiction" not in run("systemd-analyze", "verify", *unit)
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", *unit)


def test_a_named_port_keeps_its_name_and_only_drivers_ports_are_touched(machine, tmp_path):
    bus = Bus(tmp_path, machine.root)
    found, latency_ms = bus.plug(0, socket=1, vendor="0403", serial="A50285BI")
    assert (found["ID_MM_DEVICE_IGNORE"], latency_ms) == ("1", "1")
    modem, latency_ms = bus.plug(1, socket=2, vendor="1234")
    assert "ID_MM_DEVICE_IGNORE" not in modem and not latency_ms

    machine.install("--port", "left=/dev/ttyUSB0", "--port", "right=/dev/ttyUSB1", prefix=bus.prefix)
    assert "/dev/stiction/left" in bus.plug(2, socket=3, vendor="0403", serial="A50285BI")[0]["DEVLINKS"]
    assert "stiction" not in bus.plug(3, socket=1, vendor="0403", serial="ANOTHER")[0]["DEVLINKS"]
    # With no serial number, it is known by its socket.
    found, _ = bus.plug(4, socket=2, vendor="1234")
    assert "/dev/stiction/right" in found["DEVLINKS"] and found["ID_MM_DEVICE_IGNORE"] == "1"
    assert "stiction" not in bus.plug(5, socket=4, vendor="1234")[0]["DEVLINKS"]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--user", "nobody-here"], "no user nobody-here"),
        (["--port", 'a",RUN+="x=/dev/null'], "plain name"),
        (["--port", "rig=/dev/null"], "not a serial port"),
        (["--python", "/bin/false"], "64-bit Python 3.11"),
        (["--port"], "needs a value"),
        (["--purge"], "no option --purge"),
    ],
)
def test_a_wrong_option_changes_nothing(machine, options, complaint):
    before = contents(machine.root / "etc")
    assert complaint in machine.install(*options, status=2)
    assert contents(machine.root / "etc") == before


def test_a_32_bit_system_is_told_that_it_needs_64(machine, tmp_path):
    (tmp_path / "getconf").write_text("#!/bin/sh\necho 32\n")
    (tmp_path / "getconf").chmod(0o755)
    (tmp_path / "root").mkdir()
    said = machine.install("--root", tmp_path / "root", status=2, PATH=f"{tmp_path}:{os.environ['PATH']}")
    assert "needs 64-bit" in said
    assert not any((tmp_path / "root").iterdir())


def test_the_service_is_steered_from_a_shell_and_is_disarmed_after_a_crash(machine, capfd):
    def status():
        return json.loads(machine.shell(ENGINEER, "status", "--json"))

    with Service(machine, "gearmotor").started() as service:
        assert service.heard() == {"READY": "1"}
        assert status()["state"] == "disarmed" and status()["ticks"] > 0
        link = machine.shell(ENGINEER, "status").split("scope")[1].split()[0]
        with build_opener(ProxyHandler({})).open(link) as page:
            assert b"<html" in page.read()
        assert link.split("token=")[1] not in capfd.readouterr().err
        assert "Only the group stiction" in machine.shell(STRANGER, "arm", status=2)
        machine.shell(ENGINEER, "arm", machine.data / "rigs/gearmotor.toml")
        assert "is armed" in machine.install("--remove", status=3)
        machine.shell(ENGINEER, "stop", "--wait")
        machine.shell(ENGINEER, "arm")
        service.run_stop_command()
        assert status()["state"] == "disarmed"
        machine.shell(ENGINEER, "arm")
        assert status()["state"] == "armed"

    with Service(machine, "gearmotor").started() as service:
        assert service.heard() == {"READY": "1"}
        assert status()["state"] == "disarmed"
        service.catch_up()
        service.process.terminate()
        eventually(lambda: service.heard() == {"STOPPING": "1"})
        assert service.process.wait() == int(service.setting("SuccessExitStatus"))
    assert not contents(machine.root / "var/cache"), "The service compiled what the installer should have."
    machine.shell(ENGINEER, "export", max((machine.data / "recordings").iterdir()), "service.csv")


def test_only_ticks_feed_the_watchdog(machine):
    with Service(machine, "gearmotor").started() as service:
        assert service.heard() == {"READY": "1"}
        for _ in range(3):
            assert service.heard() == {"WATCHDOG": "1", "STATUS": "disarmed"}
        pid = service.process.pid
        loop = os.pidfd_open(int(Path(f"/proc/{pid}/task/{pid}/children").read_text()))
        signal.pidfd_send_signal(loop, signal.SIGSTOP)
        try:
            time.sleep(0.5)
            service.catch_up()
            assert "WATCHDOG" not in (service.heard(1.0) or {})
            assert service.process.wait() == 3
        finally:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(loop, signal.SIGKILL)
            os.close(loop)


def test_a_failed_upgrade_an_upgrade_and_a_removal_all_keep_the_data(machine):
    (machine.data / "recordings/named.mcap").write_bytes(b"kept")
    data, first = contents(machine.data), (machine.home / "current").resolve()
    command = machine.sources / "controller/console/main.py"
    sound = command.read_text()

    command.write_text(f"{sound}\nraise ImportError('A broken version.')\n")
    assert "A broken version." in machine.install(status=1)
    assert list((machine.home / "releases").iterdir()) == [first] == [(machine.home / "current").resolve()]

    command.write_text(sound.replace("through friction", "through more friction"))
    machine.install()
    assert "through more friction" in machine.shell(ENGINEER, "--help")
    assert contents(machine.data) == data

    run("systemctl", f"--root={machine.root}", "enable", "stiction@gearmotor")
    for _ in range(2):
        machine.install("--remove")
        assert contents(machine.data) == data
    left = {path for path in contents(machine.root) if "stiction" in str(path.relative_to(machine.root))}
    assert all(path in data or path.name.startswith("70-") or "run" in path.parts for path in left), left
