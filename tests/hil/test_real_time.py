"""Real ptys, sockets and processes. The period is long, so that a busy machine changes no verdict."""

import contextlib
import json
import os
import signal
import socket
import time
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from stiction.controller.console.main import main
from stiction.controller.supervisor.rigfile import load_rig
from stiction.controller.supervisor.stored.tuning import load_tuning
from stiction.errors import RefusedError
from stiction.firmware_bridge.drivers import make_rig
from stiction.firmware_bridge.rig import DeviceFlag, new_sample
from stiction.hil.emulator import Emulator
from stiction.hil.scenario import parse_fault
from tests.benches import GEARMOTOR, WATCHDOG_S, settings_of
from tests.rigs import eventually, started, stiction

SLOW = replace(GEARMOTOR.rig, period_s=0.05)


def drive(rig, until):
    """Keep the motor on, arming again if a busy host let the watchdog fire."""
    sample = new_sample()

    def tick():
        rig.read(sample)
        if sample["flags"] & DeviceFlag.WATCHDOG:
            rig.arm()
        rig.write(np.array([0.3]))
        return until(sample)

    eventually(tick)


@pytest.fixture(
    scope="module", params=["serial", "modbus-tcp", "modbus-rtu", "roboclaw", "roboteq", "dynamixel"]
)
def emulator(request):
    with Emulator(GEARMOTOR.sim, SLOW, request.param) as emulator:
        yield emulator


def test_a_second_program_is_refused_and_the_first_is_undisturbed(emulator):
    with contextlib.closing(make_rig(emulator.settings)) as rig:
        rig.open()
        rig.arm()
        drive(rig, lambda _: emulator.truth().command > 0)
        with pytest.raises(RefusedError, match="in use by another program"):
            make_rig(emulator.settings).open()
        start = emulator.truth().position
        drive(rig, lambda sample: sample["count"][0] > (start + 0.3) * SLOW.counts_per_unit)
    assert emulator.truth().command == 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGSTOP])
def test_a_host_that_is_killed_or_frozen_leaves_the_motor_off(emulator, ending):
    if not (host := os.fork()):
        try:
            rig, sample = make_rig(emulator.settings), new_sample()
            rig.open()
            rig.arm()
            drive(rig, lambda sample: sample["fresh"] and sample["current_a"][0] > 0.2)
            os.kill(os.getpid(), ending)
            for _ in range(10):
                rig.write(np.array([0.3]))
                rig.read(sample)
        finally:
            os._exit(0)
    status = os.waitpid(host, os.WUNTRACED)[1]
    try:
        assert ending == (os.WSTOPSIG(status) if os.WIFSTOPPED(status) else os.WTERMSIG(status))
        time.sleep(2 * WATCHDOG_S)
        eventually(lambda: emulator.truth().command == 0)
        off = emulator.truth()
    finally:
        if os.WIFSTOPPED(status):
            os.kill(host, signal.SIGCONT)
            os.waitpid(host, 0)
    assert emulator.truth().driven_s == off.driven_s > 0


def test_an_unplugged_device_is_reported_and_can_be_opened_when_it_returns(emulator):
    with contextlib.closing(make_rig(emulator.settings)) as rig:
        rig.open()
        rig.arm()
        drive(rig, lambda _: emulator.truth().command > 0)
        emulator.inject(parse_fault("unplug:for=0.2"))
        sample = new_sample()
        eventually(lambda: (rig.read(sample), sample["flags"] & DeviceFlag.DISCONNECTED)[1])
        with pytest.raises(RefusedError, match="is gone"):
            rig.arm()
        back_s = emulator.truth().time_s + 0.25
        eventually(lambda: emulator.truth().time_s > back_s)
        assert emulator.truth().command == 0
        assert rig.open().watchdog_s == pytest.approx(WATCHDOG_S)


def refusal(name, port):
    with pytest.raises(RefusedError) as refused:
        make_rig(replace(settings_of(name), port=str(port))).open()
    return str(refused.value)


def test_a_missing_port_a_wrong_file_and_a_silent_device_each_get_one_message(tmp_path):
    assert "does not exist. Plug the device in" in refusal("serial", tmp_path / "ttyUSB9")
    (tmp_path / "notes").write_text("mine")
    assert "does not work as a serial port" in refusal("roboteq", tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        port = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert "Cannot connect" in refusal("modbus-tcp", port)
        ours.listen()
        assert "gave no answer" in refusal("modbus-tcp", port)


@contextlib.contextmanager
def emulate(*options):
    with started("emulate", *options) as process:
        yield process.stdout.readline().strip()
        process.terminate()
        process.wait()
    assert process.returncode == 128 + signal.SIGTERM


def test_emulate_writes_a_rig_file_that_runs_at_once():
    with emulate("gearmotor", "--write-rig", "bench.toml") as port:
        written = load_rig("bench.toml")
        assert (written.rig.driver, written.rig.port) == ("serial", port) and Path(port).is_char_device()
        assert load_tuning(written).model.lag_s == pytest.approx(
            load_tuning(GEARMOTOR).model.lag_s + 0.0022, abs=1e-4
        )
        # Standing still would leave 0.24 rad. The path is slow, so skipped ticks cost little.
        slow = "--reference=sine:amplitude=0.4,frequency=0.25"
        figures = json.loads(stiction("run", "bench.toml", "--law=pid", slow, "--duration=1", "--json"))
        assert figures["fault"] is None and figures["ticks"] > 50 and 0 < figures["rms_error"] < 0.1
    assert not Path(port).parent.exists()


def test_the_least_modbus_rig_file_is_complete_against_the_default_emulator():
    with emulate("gearmotor", "--protocol", "modbus", "--fault", "count-offset:value=-5") as port:
        assert port.startswith("tcp://127.0.0.1:")
        with contextlib.closing(
            make_rig(replace(settings_of("modbus-tcp.toml"), port=port, period_s=0.05))
        ) as rig:
            assert rig.open().watchdog_s == WATCHDOG_S
            sample = new_sample()
            eventually(lambda: (rig.read(sample), sample["fresh"])[1])
            assert sample["count"][0] == -5
            rig.arm()
            drive(rig, lambda sample: sample["count"][0] > 100)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("gearmotor --protocol can", "is not a known protocol"),
        ("scara", "one motor and an encoder"),
        ("gearmotor --port 5020", "needs a path"),
        ("gearmotor --protocol modbus-tcp --port mine", "needs an address"),
        ("gearmotor --protocol modbus-tcp --port 99999", "Cannot serve"),
        ("gearmotor --port mine", "File exists"),
        ("gearmotor --write-rig mine", "--overwrite"),
        ("gearmotor --fault jelly", "is not a known fault"),
    ],
)
def test_emulate_explains_what_it_cannot_do_and_harms_no_file(options, words, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    Path("mine").write_text("mine")
    result = CliRunner().invoke(main, ["emulate", *options.split()])
    assert result.exit_code == 2 and words in result.stderr
    assert Path("mine").read_text() == "mine"
