"""`stiction firmware`, and what the sketch that it writes compiles for."""

import itertools
import json
import shlex
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from stiction.controller.console.main import main
from stiction.firmware_bridge.devices.serial import frames
from stiction.firmware_bridge.devices.serial.driver import SerialDriver
from stiction.firmware_bridge.devices.serial.firmware import SOURCE, Sketch
from stiction.firmware_bridge.devices.serial.frames import Kind
from stiction.firmware_bridge.devices.serial.wiring import BOARDS, BRIDGES, SENSORS
from tests.board.desk import request
from tests.board.workshop import ARDUINO, CHIPS, STRICT

DOCS = Path(__file__).resolve().parents[3] / "docs/guides/firmware.md"


def firmware(*words):
    return CliRunner().invoke(main, ["firmware", *words])


def compile_for(board, *arguments):
    command = ["avr-gcc", *CHIPS[board].options, *STRICT, "-fsyntax-only", *arguments]
    return subprocess.run(command, capture_output=True, text=True).stderr


def test_it_writes_the_chosen_sketch_and_shows_its_wiring_and_commands(workshop):
    choices = ["--board", "Mega", "--sensor", "AS5600", "--bridge", "L298N", "--baud", "250000"]
    result = firmware("my rig", *choices, "--current-mv-per-a", "185")
    assert result.exit_code == 0 and result.stdout == "my rig/my rig.ino\n"
    text = Path("my rig/my rig.ino").read_text()
    assert all(line in text for line in ("BRIDGE L298N", "sensor_as5600.h", "RATE 250000", "PER_AMP 185"))
    for shown in (text, result.stderr):
        assert "D20 AS5600 SDA" in " ".join(shown.split()) and "A0 Current sensor" in " ".join(shown.split())
    flash = shlex.split(result.stderr.splitlines()[-1])
    assert flash[:4] == ["arduino-cli", "compile", "--fqbn", "arduino:avr:mega"] and flash[-1] == "my rig"
    assert compile_for("mega", "my rig/my rig.ino") == ""


def test_the_wiring_comes_as_data_too():
    shown = json.loads(firmware("--sensor", "potentiometer", "--bridge", "cytron", "--json").stdout)
    wires = {(wire["part"], wire["terminal"]): wire["pin"] for wire in shown["wires"]}
    assert wires["Potentiometer", "wiper"] == "A1" and wires["Cytron", "DIR"] == "D10"
    assert Path(shown["sketch"]).exists() and len(shown["commands"]) == 2


@pytest.mark.parametrize("edited", ["mine.ino", "core.h"])
def test_it_keeps_an_edited_file_and_writes_nothing_beside_it(edited):
    Path("mine").mkdir()
    Path("mine", edited).write_text("edited")
    assert firmware("mine").exit_code == 2
    assert [path.read_text() for path in Path("mine").iterdir()] == ["edited"]
    assert firmware("mine", "--overwrite").exit_code == 0 and Path("mine", edited).read_text() != "edited"


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        ("--bridge l293", "l298n"),
        ("--baud 230400", "250000"),
        ("--sensor as5600 --open-collector", "Leave it out"),
        ("--current-mv-per-a -1", "range"),
    ],
)
def test_a_bad_choice_is_refused_and_writes_nothing(words, remedy):
    result = firmware(*words.split())
    assert result.exit_code == 2 and remedy in result.stderr and not Path("stiction_firmware").exists()


@pytest.mark.parametrize("board", ["uno", "mega"])
def test_every_sensor_and_bridge_compiles_without_a_warning(workshop, board):
    sketches = [Sketch(board, sensor, bridge) for sensor, bridge in itertools.product(SENSORS, BRIDGES)]
    assert compile_for(board, *(sketch.write(Path(f"s{at}")) for at, sketch in enumerate(sketches))) == ""


@pytest.mark.parametrize("name", BOARDS)
def test_each_board_is_one_that_the_arduino_core_knows_with_that_chip(workshop, name):
    _, _, known, *menu = BOARDS[name].fqbn.split(":")
    key = f"{known}.menu.{menu[0].replace('=', '.')}" if menu else known
    lines = (ARDUINO / "boards.txt").read_text().splitlines()
    assert any(
        line.startswith(f"{key}.") and line.endswith(f"build.mcu={CHIPS[name].name}") for line in lines
    )
    assert compile_for(name, Sketch(name).write(Path("mine"))) == ""


@pytest.mark.parametrize(
    ("written", "compiled", "option", "words"),
    [
        ("uno", "mega", "", "written for an Uno or Nano"),
        ("mega", "uno", "", "written for a Mega"),
        ("uno", "uno", "-UF_CPU -DF_CPU=8000000L", "written for an Uno or Nano"),
        ("uno", "uno", "-DBAUD_RATE=230400", "cannot make BAUD_RATE"),
        ("uno", "uno", "-DTWO_PWM_INPUTS=1", "--bridge l298n"),
    ],
)
def test_it_does_not_compile_for_a_chip_or_a_setting_that_would_not_work(
    workshop, written, compiled, option, words
):
    assert words in compile_for(compiled, *option.split(), Sketch(written).write(Path("mine")))


def test_it_compiles_for_every_rate_that_the_driver_suggests(workshop):
    paths = [Sketch(baud=rate).write(Path(f"s{rate}")) for rate in SerialDriver.baud_rates]
    assert compile_for("uno", *paths) == ""


def test_the_core_runs_unchanged_on_a_processor_of_another_width(workshop):
    port = Path(__file__).with_name("port.cpp")
    subprocess.run(
        ["g++", "-std=c++11", "-Wall", "-Wextra", "-Werror", f"-I{SOURCE}", port, "-o", "port"], check=True
    )
    asked = (
        request(Kind.HELLO, 50)
        + request(Kind.CLAIM, 0x1234)
        + request(Kind.ARM)
        + request(Kind.DRIVE, -16384)
    )
    done = subprocess.run(["./port"], input=asked, capture_output=True, check=True)
    greeting = frames.GREETING.pack(frames.REPLY_START, Kind.HELLO, 7, 2, 50, 4096, b"port")
    assert done.stdout.startswith(frames.seal(greeting))
    flags, count, _, current_ma, epoch = frames.STATUS.unpack_from(done.stdout, 2 * frames.REPLY_BYTES)[3:]
    assert (flags, count, current_ma, epoch) == (frames.Flag.ARMED, 700, frames.NO_CURRENT, 0x1234)
    assert done.stderr.split()[-2:] == [b"-2048", b"0"]  # The duty, and then the watchdog's cut.


def test_the_manual_names_every_board_sensor_and_bridge():
    assert [name for name in (*BOARDS, *SENSORS, *BRIDGES) if f"`{name}`" not in DOCS.read_text()] == []
