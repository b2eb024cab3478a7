"""In every command, a mistake or a refusal by the system costs no file and ends in one line."""

import errno
import json
import math
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import stiction
from stiction.controller.console.main import COMMANDS, main
from stiction.controller.console.options import json_text
from stiction.controller.runtime.recording import Recording
from stiction.controller.runtime.recording.writer import Recorder
from stiction.controller.supervisor.rigfile import load_rig
from stiction.controller.supervisor.stored.tuning import load_tuning, save_tuning
from tests.recordings import random_rows
from tests.rigs import SIM, started, write_rig

RUN = "run rig.toml --fast --duration 0.1"
LAW = "import stiction\nclass Mine(stiction.Law):\n    step = staticmethod(lambda state, signals: None)\n"


def refused(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 2, result.output
    return result.stderr


def record():
    with Recorder("run.mcap", {"axes": 1, "period_s": 0.01}, b"") as recorder:
        recorder.write(random_rows(500))


@pytest.mark.parametrize(
    "line",
    [
        f"{RUN} --reference path.txt --log path.txt",
        f"{RUN} --reference path.txt --log ./hard.mcap",
        f"{RUN} --log path.txt",  # The rig file names it.
        f"{RUN} --log rig.tuning.json",
        f"{RUN} --log soft.mcap",
        f"{RUN} --log rig.origin.json",
        f"{RUN} --log rig.pid.learned.json",
        f"{RUN} --law law.py:Mine --log law.py",
        f"{RUN} --scenario faults.txt --log faults.txt",
        "run rig.cfg --fast --log rig.cfg",
        "serve rig.toml --log rig.tuning.json",
        "compare rig.toml --fast --reference path.png --plot path.png",
        "emulate rig.toml --write-rig rig.tuning.json",
        "emulate rig.toml --write-rig rig.cfg",  # Its tuning would be that of rig.toml.
        "emulate gearmotor --plant rig.toml --write-rig rig.toml",
        "emulate gearmotor --write-rig homed.toml",
        "identify path.png --plot path.png",
        "identify path.txt --twin homed.toml",
        "report run.html -o run.html",
        "export run.mcap ./run.mcap",
    ],
)
def test_no_output_replaces_an_input_or_a_stored_file(line):
    save_tuning(
        load_rig(write_rig(more=f'reference = "path.txt"\n{SIM}')), load_tuning(load_rig("gearmotor"))
    )
    record()
    for name in ("path.txt", "path.png"):
        Path(name).write_text("time_s,position\n0,0\n1,0.1\n")
    Path("law.py").write_text(LAW)
    Path("faults.txt").write_text('[[fault]]\nkind = "flicker"')
    Path("homed.origin.json").touch()
    shutil.copy("rig.toml", "rig.cfg")
    shutil.copy("run.mcap", "run.html")
    os.link("path.txt", "hard.mcap")
    os.symlink("rig.tuning.json", "soft.mcap")

    def files():
        return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}

    before = files()
    said = refused(*line.split(), "--overwrite")
    assert "Choose another name" in said or "A recording is MCAP" in said
    assert files() == before


@pytest.mark.parametrize("name", sorted(set(COMMANDS) - {"stop"}))
def test_an_empty_value_never_passes_for_one_that_was_left_out(name):
    options = [one.opts[0] for one in main.get_command(None, name).params if one.opts[0].startswith("--")]
    for words in (
        [""],
        [" "],
        *([option, ""] for option in options),
        *([f"{option}="] for option in options),
    ):
        assert "is empty" in refused(name, *words)


@pytest.mark.parametrize("empty", ["law", "reference"])
def test_nor_does_it_in_python_or_in_the_rig_file(empty):
    with pytest.raises(stiction.InputError, match="''"):
        stiction.run("gearmotor", fast=True, **{empty: ""})
    Path("rig.toml").write_text(
        load_rig("gearmotor").text.replace('reference = "multisine"', f'{empty} = ""')
    )
    assert f"run.{empty}" in refused(*RUN.split())


@pytest.mark.parametrize(
    ("table", "law", "remedy"),
    [
        ("Adaptive", "pid", "[law.adaptive]"),
        ("PID_FF", "pid", "[law.pid-ff]"),
        ("PidFeedForward", "pid", "[law.pid-ff]"),
        ("Adaptiv", "adaptive", "[law.adaptive]"),
        ("MINE", "law.py:Mine", "[law.Mine]"),
        ("pid", "pid", "[gains]"),
    ],
)
def test_a_law_s_table_that_would_be_ignored_is_refused(table, law, remedy):
    Path("law.py").write_text(LAW)
    write_rig(more=f"{SIM}[law.{table}]\nkp = 1")
    assert remedy in refused(*RUN.split(), "--law", law)


def test_a_table_that_may_be_another_plug_in_s_is_named():
    write_rig(more=f"{SIM}[law.Other]\nkp = 1")
    result = CliRunner().invoke(main, RUN.split())
    assert result.exit_code == 0 and "[law.Other] is not used" in result.stderr


def test_other_names_that_would_be_ignored_are_refused():
    assert "no columns" in refused("run", "gearmotor", "--fast", "--reference", "sine", "--position", "angle")
    assert "no law ''" in refused("compare", "gearmotor", "--fast", "--laws", ",")
    Path("plant.py").write_text("def make(mass): ...")
    write_rig(more='[sim]\nplant = "plant.py:make"\nMass = 1')
    assert "mass" in refused(*RUN.split())


def test_json_holds_only_what_any_parser_reads():
    text = json_text({"a": np.float64(1.5), "b": [math.inf, np.nan, np.int64(2)], "c": np.array([-np.inf])})
    assert json.loads(text) == {"a": 1.5, "b": [None, None, 2], "c": [None]}


def test_forget_in_a_read_only_folder_names_the_file(monkeypatch):
    def read_only(path):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), str(path))

    Path("rig.adaptive.learned.json").touch()
    monkeypatch.setattr(Path, "unlink", read_only)
    assert "rig.adaptive.learned.json: Read-only" in refused("forget", write_rig())


@pytest.mark.parametrize("line", ["--help", "stop --help", "export run.mcap -"])
def test_a_full_disk_or_a_closed_pipe_ends_a_command_in_one_line_or_none(line):
    record()
    with open("/dev/full", "w") as full, started(*line.split(), stdout=full) as process:
        assert (
            process.stderr.read()
            == "stiction: System error: No space left on device. Make room on the disk.\n"
        )
        assert process.wait() == 2
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as closed, started(*line.split(), stdout=closed) as process:
        assert (process.stderr.read(), process.wait()) == ("", 141)


def test_a_plug_in_driver_that_cannot_open_its_port_gives_no_traceback():
    Path("board.py").write_text(
        "class Board:\n    def __init__(self, settings): pass\n"
        "    arm = read = write = disarm = close = print\n"
        "    def open(self): open('no-such-port')\n"
    )
    result = CliRunner().invoke(main, ["run", write_rig(driver="board.py:Board")], catch_exceptions=False)
    assert result.exit_code == 3 and "no-such-port" in result.stderr


def test_a_fault_is_not_hidden_by_a_full_disk():
    line = ("run", "gearmotor", "--law", "pid", "--fast", "--fault", "estop:at=0.1")
    with open("/dev/full", "w") as full, started(*line, stdout=full, stderr=subprocess.STDOUT) as process:
        assert process.wait() == 3


def test_a_fault_and_a_refusal_give_their_figures_in_the_rigs_unit():
    rig = Path(write_rig())
    rig.write_text(rig.read_text().replace("[rig]", '[rig]\nunit = "mm"'))
    assert "to 50 mm, and must stay" in refused("run", "rig.toml", "--fast", "--reference", "step:to=50")
    run = ["run", "rig.toml", "--fast", "--law", "pid", "--fault", "jam:at=0.1", "--log", "run.mcap"]
    said = CliRunner().invoke(main, [*run, "--reference", "constant-speed:speed=5", "--duration", "1"]).stderr
    [trip] = Recording("run.mcap").ending["trips"]
    assert "mm from its reference" in trip["text"] and trip["text"] in said
