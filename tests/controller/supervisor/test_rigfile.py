from pathlib import Path

import pytest

from stiction.controller.supervisor.locate import BUILT_IN
from stiction.controller.supervisor.rigfile import load_rig
from stiction.errors import InputError

MINIMAL = """
[rig]
driver = "modbus"
port = "tcp://127.0.0.1:5020"
unit = "rad"
counts_per_unit = 1303.8

[rig.modbus]
command = { address = 0, type = "i16", full_scale = 1000 }
position = { address = 16, type = "i32", table = "input" }
watchdog_ms = { address = 2, type = "u16" }

[limits]
position = [-3.0, 3.0]
origin = "start"
speed = 30.0
command = 1.0
following_error = 0.5
"""


def load(text, encoding="utf-8"):
    Path("bench.toml").write_bytes(text.encode(encoding))
    return load_rig("bench.toml")


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_built_in_rigs_load(name):
    assert load_rig(name).name == name


def test_the_minimal_file_is_complete_also_as_notepad_saves_it():
    rig = load(MINIMAL.replace("\n", "\r\n").replace('"modbus"', '"Modbus"'), "utf-8-sig")
    assert (rig.name, rig.limits.travel, rig.rig.period_s, rig.run.law) == (
        "bench",
        (-3, 3),
        0.01,
        "adaptive",
    )
    assert rig.tuning_path == Path("bench.tuning.json").resolve()


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("speed =", "sped =", r"unknown key 'sped' in \[limits\]. Did you mean speed\?"),
        ("[limits]", "[Limits]", r"Did you mean limits\?"),
        ("full_scale", "fullscale", r"\[rig.modbus.command\]. Did you mean full_scale\?"),
        ("30.0", "nan", "limits.speed = nan is not a finite number"),
        ("-3.0,", "-inf,", "limits.position = -inf"),
        ("[-3.0, 3.0]", "[3.0, -3.0]", "is crossed"),
        ("command = 1.0", "command = 100", r"limits.command: expected float <= 1"),
        ("30.0", "30,0", "not valid TOML.*line 16"),
        ('"start"', '"begin"', "Use 'start' or 'stored'"),
        ("following_error = 0.5", "", r"\[limits\] lacks following_error"),
        ("command = 1.0", 'unchecked = ["stall"]', "only a simulated rig"),
        ("[rig]", "version = 2\n[rig]", "version"),
        ("[limits]", "[law.adaptiv]\n[limits]", "names no law"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(old, new, complaint):
    with pytest.raises(InputError, match=complaint) as raised:
        load(MINIMAL.replace(old, new))
    assert "bench.toml" in str(raised.value) and "\n" not in str(raised.value)


def test_other_encodings_and_huge_or_missing_files_are_refused():
    with pytest.raises(InputError, match="Save it as UTF-8"):
        load(MINIMAL, "utf-16")
    with pytest.raises(InputError, match="larger than"):
        load(MINIMAL + "#" * 10**6)
    with pytest.raises(InputError, match="stiction init"):
        load_rig("absent.toml")
