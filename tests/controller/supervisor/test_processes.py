"""Killing, freezing and signalling the two processes, with the emulated motor as the witness."""

import os
import signal
import time
from pathlib import Path

import pytest

from stiction.controller.runtime.guard.faults import Fault
from stiction.controller.runtime.processes.realtime import is_stopped
from stiction.controller.runtime.recording import Recording
from tests.rigs import emulated, eventually, started, stiction

RUN = ("run", "rig.toml", "--reference", "constant-speed:speed=0.05", "--duration", 100, "--log", "run.mcap")


@pytest.fixture
def running():
    """The emulator, the supervising process, and the loop's process id, once the motor is driven."""
    with emulated() as emulator, started(*RUN) as process:
        eventually(lambda: emulator.truth().command or process.poll() is not None)
        assert process.poll() is None, process.stderr.read()
        yield emulator, process, int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())


def stays_off(emulator):
    eventually(lambda: emulator.truth().command == 0.0, 5.0)
    return not any(time.sleep(0.01) or emulator.truth().command for _ in range(20))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_cuts_the_motor_and_completes_the_recording(running, number):
    emulator, process, _ = running
    process.send_signal(number)
    assert process.wait(30) == 128 + number
    assert emulator.truth().command == 0.0 and "cut the motor" in process.stderr.read()
    last = Recording("run.mcap").rows()[-1]
    assert (last["fault"], last["command"][0]) == (Fault.INTERRUPTED, 0.0)


def test_the_motor_stops_when_the_supervisor_is_killed_and_the_recording_opens(running):
    emulator, process, loop = running
    eventually(lambda: len(Recording("run.mcap").rows()))
    process.kill()
    assert stays_off(emulator)
    eventually(lambda: is_stopped(loop), 10.0)
    assert Recording("run.mcap").ending is None


SLOW_LAW = """
import os, pathlib, time, stiction

class Slow(stiction.Law):
    @property
    def step(self):
        pathlib.Path("loop").write_text(str(os.getpid()))
        time.sleep(30)
"""


def test_the_loop_ends_when_the_supervisor_is_killed_during_a_compile():
    Path("slow.py").write_text(SLOW_LAW)
    with started("run", "gearmotor", "--fast", "--law", "slow.py:Slow") as process:
        loop = int(eventually(lambda: Path("loop").exists() and Path("loop").read_text()))
        assert loop != process.pid
    eventually(lambda: is_stopped(loop), 10.0)


def test_the_motor_stops_when_the_loop_is_killed(running):
    emulator, process, loop = running
    os.kill(loop, signal.SIGKILL)
    assert stays_off(emulator)
    assert process.wait(30) == 3
    assert "loop_lost" in process.stderr.read()


@pytest.mark.parametrize(
    ("frozen", "faults"), [("supervisor", ["supervisor_lost"]), ("loop", ["overrun", "loop_lost"])]
)
def test_the_motor_stops_when_a_process_freezes_and_stays_off_when_it_thaws(running, frozen, faults):
    emulator, process, loop = running
    pid = loop if frozen == "loop" else process.pid
    os.kill(pid, signal.SIGSTOP)
    try:
        assert stays_off(emulator)
    finally:
        os.kill(pid, signal.SIGCONT)
    assert stays_off(emulator)
    assert process.wait(30) == 3
    complaint = process.stderr.read()
    assert any(fault in complaint for fault in faults)


def test_a_second_program_is_refused_and_the_first_goes_on_until_it_is_stopped(running):
    emulator, process, _ = running
    assert "another program" in stiction("run", "rig.toml", status=3).lower()
    assert "`stiction stop` alone" in stiction("stop", "gearmotor", status=2)
    assert process.poll() is None
    assert "rig: stopping" in stiction("stop")
    assert process.wait(30) == 0
    assert emulator.truth().command == 0.0
