"""`stiction serve` when its processes are held up, and when the machine around it changes."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from stiction.controller.runtime.recording import Recording
from stiction.controller.supervisor.steering import remote
from stiction.errors import InputError, RefusedError
from tests.rigs import emulated, eventually, started, stiction, write_rig

UNIT = Path(__file__).resolve().parents[3] / "deploy/system/stiction@.service"


def ask(request, **arguments):
    return remote.ask("rig.toml", request, **arguments)


@contextlib.contextmanager
def served(*options):
    with started("serve", "rig.toml", *options) as process:
        eventually(lambda: remote.is_up("rig.toml") and ask("status")["ticks"])
        yield process


@contextlib.contextmanager
def suspended(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@pytest.mark.parametrize("waiting_in", ["the pipe", "the socket"])
def test_an_arm_that_waits_while_both_processes_are_suspended_never_arms(waiting_in):
    write_rig()
    with served("--log", "run.mcap") as process, ThreadPoolExecutor() as pool:
        loop = int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())
        with suspended(loop):
            if waiting_in == "the pipe":
                arming = pool.submit(ask, "arm")
                time.sleep(0.2)
            with suspended(process.pid):
                if waiting_in == "the socket":
                    arming = pool.submit(ask, "arm")
                time.sleep(1.2)
            time.sleep(0.1)  # The supervisor wakes first, so that the loop does not give it up.
        with pytest.raises(RefusedError, match="dropped"):
            arming.result()
        process.terminate()
        process.wait(30)
    assert not Recording("run.mcap").rows()["change"].any()


SLOW_LAW = """
import pathlib, time, stiction

class Slow(stiction.Law):
    def __init__(self, setup):
        super().__init__(setup)
        pathlib.Path("starting").touch()
        while not pathlib.Path("go on").exists():
            time.sleep(0.01)

    def step(self, state, signals):
        pass
"""


def test_a_stop_while_it_starts_leaves_it_up_and_disarmed():
    write_rig()
    Path("slow.py").write_text(SLOW_LAW)
    with started("serve", "rig.toml", "--law", "slow.py:Slow") as process:
        eventually(Path("starting").exists)
        ask("stop")
        Path("go on").touch()
        eventually(lambda: process.poll() is not None or ask("status")["ticks"])
        assert ask("status")["state"] == "disarmed"
        assert ask("arm")["state"] == "armed"


def test_the_supervisor_and_a_program_in_mid_call_leave_the_loops_core_to_it_if_there_is_another():
    write_rig()
    with served() as process:
        (loop,) = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        cores = os.sched_getaffinity(0)
        wanted = cores - os.sched_getaffinity(int(loop)) or cores

        def has_moved(thread):
            with contextlib.suppress(ProcessLookupError):
                return os.sched_getaffinity(int(thread)) == wanted

        eventually(lambda: all(map(has_moved, os.listdir(f"/proc/{process.pid}/task"))), 20.0)
        with remote.connect_one(None) as link, remote.beside_peer(link):
            assert os.sched_getaffinity(0) == wanted
        assert os.sched_getaffinity(0) == cores


def test_stop_still_works_after_the_temporary_files_are_cleaned():
    write_rig()
    with served():
        folder = remote.socket_folder()
        (bound,), old = folder.iterdir(), folder / "old"
        old.touch()
        made_ns = bound.stat().st_ctime_ns
        Path("clean.conf").write_text(f"d {folder} - - - 0\n")
        subprocess.run(["systemd-tmpfiles", "--clean", Path("clean.conf").resolve()], check=True)
        assert not old.exists() and bound.stat().st_ctime_ns == made_ns

        bound.unlink()
        folder.rmdir()
        eventually(bound.exists, 10.0)
        ask("arm")
        ask("set", position=[5.0])
        stiction("stop", "--wait")
        assert ask("status")["state"] == "disarmed"


def test_home_keeps_the_live_gains_and_the_name_of_the_recording():
    with emulated(tuned=False, limits="", travel='"none"'), served("--log", "run.mcap"):
        Path("run-2.mcap").write_text("Someone's file.")
        ask("set", kp=1.5)
        assert ask("home", position=1.0)["gains"]["kp"] == 1.5
        with pytest.raises(InputError, match="rig file's 2"):
            ask("set", kp=0.9)
    assert Path("run-2.mcap").read_text() == "Someone's file." and Path("run-3.mcap").exists()


SWITCHED_DRIVER = """
import pathlib, stiction

OFF = pathlib.Path("off")

class Switched:
    def __init__(self, settings):
        pass

    def open(self):
        if OFF.exists():
            raise stiction.RefusedError("It has no power.")
        return stiction.RigInfo("switched", watchdog_s=0.1)

    def read(self, sample):
        sample["fresh"], sample["flags"] = not OFF.exists(), OFF.exists() * stiction.DeviceFlag.DISCONNECTED

    def write(self, *_):
        pass

    arm = disarm = close = write
"""


@pytest.mark.parametrize("then", ["power", "Ctrl-C"])
def test_a_reset_that_cannot_open_the_device_says_why_and_leaves_the_rig_served(then):
    Path("switched.py").write_text(SWITCHED_DRIVER)
    write_rig(driver="switched.py:Switched", more="", travel='"none"')
    with served() as process:
        Path("off").touch()
        ticks = ask("status")["ticks"]
        eventually(lambda: ask("status")["ticks"] > ticks + 2)
        for request in ("reset", "arm"):
            with pytest.raises(RefusedError, match=r"keeps trying\. It has no power"):
                ask(request)
        if then == "power":
            Path("off").unlink()
            eventually(lambda: ask("status")["serving"], 20.0)
            assert ask("status")["state"] == "disarmed"
        else:
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130 and "Traceback" not in process.stderr.read()


def test_ctrl_c_is_no_fault_while_the_motor_is_off():
    write_rig()
    with served() as process:
        process.send_signal(signal.SIGINT)
        summary, said = process.communicate(timeout=30)
    assert process.returncode == 130 and said.endswith("closed the rig. The motor was already off.\n")
    assert "recording" in summary and "\nfault" not in summary and "\nerror" not in summary


def test_the_service_tries_again_while_the_scopes_address_is_busy():
    write_rig()
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert "cannot listen" in stiction("serve", "rig.toml", "--scope", busy.getsockname()[1], status=3)
    assert "\nRestart=always\n" in UNIT.read_text() and "RestartPrevent" not in UNIT.read_text()
