"""`stiction demo` on a computer that stalls, and when it is told to stop."""

import os
import signal
import time
from pathlib import Path

import pytest

from stiction.controller.laws.interface import Learning
from stiction.controller.runtime.recording import Recording
from stiction.controller.runtime.rows import Change
from stiction.controller.supervisor.steering import remote
from stiction.controller.tools.replay import replay
from tests.rigs import eventually, started


def wait_until_armed():
    eventually(lambda: remote.is_up(None) and remote.ask(None, "status")["state"] == "armed")


@pytest.mark.parametrize("child", [0, 1], ids=["emulator", "loop"])
def test_a_stall_cuts_the_emulated_motor_and_the_demo_still_ends_with_its_plot(child):
    with started("demo") as demo:
        wait_until_armed()
        stalled = int(Path(f"/proc/{demo.pid}/task/{demo.pid}/children").read_text().split()[child])
        os.kill(stalled, signal.SIGSTOP)
        time.sleep(0.25)
        os.kill(stalled, signal.SIGCONT)
        table, said = demo.communicate(timeout=300)
    assert demo.returncode == 0, said
    assert "was cut short" in said and "Running adaptive for 20 s of simulated time" in said
    assert "adaptive has" in table and Path("stiction-demo/tracking.png").exists()
    rows = Recording("stiction-demo/adaptive.mcap").rows()
    (switch,) = rows[rows["change"] == Change.LEARNING]
    assert (switch["time_s"], switch["change_value"][0]) == (4.0, Learning.ON)
    assert replay(Path("stiction-demo/adaptive.mcap")).difference is None


def test_a_demo_that_is_stopped_does_not_start_again():
    with started("demo") as demo:
        wait_until_armed()
        remote.ask(None, "stop")
        _, said = demo.communicate(timeout=300)
    assert demo.returncode == 3 and "told to stop" in said and "simulated time" not in said
