"""Runs a page's examples in order, in the working folder, as a reader would.

A block that begins with a file's name is saved as that file. `rig.toml` stands for the reader's hardware,
and is a tuned, simulated gearmotor. Commands are given the virtual clock where they can be, and cut short.
"""

import contextlib
import json
import re
import runpy
import shlex
import tomllib
from pathlib import Path

import tomli_w
from click.testing import CliRunner
from scipy.io import savemat

import stiction
from stiction.controller.console.main import main
from stiction.controller.supervisor.locate import BUILT_IN_FOLDER
from stiction.controller.supervisor.rigfile import load_rig
from tests.motor_logs import motor_log, write_csv
from tests.rigs import eventually, started

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)

# Lines that change the machine, need a board, or run the tests themselves. The named tests do their work.
ELSEWHERE = {
    "python -m tests.board": "tests/firmware_bridge",
    "sudo deploy/install": "tests/deploy",
    "deploy/environment": "tests/run",
    ". .venv/bin/activate": "tests/run",
    "cd /var/lib/stiction": "tests/deploy",
    "arduino-cli": "tests/firmware_bridge",
    "python -m tests.benchmarks": "tests/benchmarks",
    "tests/": "tests",
    ".ci/run": "tests",
}
SHORT = {
    "run": "--duration 0.3",
    "compare": "--duration 0.3",
    "measure": "step",
    "demo": "--duration 0.3",
    "bench": "--duration 1",
    "stress": "--count 1",
    "paper": "--seeds 1",
}
GEARMOTOR = (BUILT_IN_FOLDER / "gearmotor.toml").read_text()
MINE = """
import stiction

class Mine(stiction.Law):
    def step(self, state, signals):
        error = signals.reference[0, stiction.NOW] - signals.position[0]
        rate = (error - self.state["error"]) / (signals.elapsed_ticks * self.setup.period_s)
        self.state["error"] = error
        signals.command[0] = 4.0 * error + 0.1 * rate

    def __init__(self, setup):
        super().__init__(setup)
        self.state = {"error": 0.0}
"""


def blocks(page):
    return [block for block in BLOCK.findall(page.read_text()) if block[0] not in ("text", "math")]


def run_page(page):
    names = {"stiction": stiction}
    with contextlib.ExitStack() as background:
        _supply(page)
        if Path("mine.py").exists():
            names["Mine"] = runpy.run_path("mine.py")["Mine"]
        for language, text in blocks(page):
            if named := re.match(r"# (\w+\.\w+)\n", text):
                Path(named[1]).write_text(text)
            elif language == "python":
                names = _python(text, names)
            elif language == "sh":
                for line in re.split(r"\n| && ", text.replace("\\\n", "")):
                    _shell(shlex.split(line, comments=True), background)
            else:
                {"toml": _toml, "ini": _unit}[language](text)


def _supply(page):
    """The files that the reader is taken to have."""
    text = "".join(text for _, text in blocks(page))
    for name in set(re.findall(r"\b(?:rig|board|rig\.twin)\.toml", text)):
        if f"# {name}\n" not in text:
            _simulate(name)
    for name in re.findall(r"--reference (\S+\.csv)", text):
        write_csv(name, "time_s,position", [0.0, 1.0], [0.0, 0.5])
    for name in re.findall(r"--scenario (\S+\.toml)", text):
        Path(name).write_text(next(text for _, text in blocks(page) if _is_scenario(text)))
    for line in re.findall(r"stiction identify .*", text):
        for seed, name in enumerate(re.findall(r"\S+\.(?:csv|mat|mcap)", line)):
            log = motor_log(seed, 400, resolution=1e-4)
            if name.endswith(".csv"):
                write_csv(name, "time_s,command,position", log.time_s, log.command, log.measured)
            elif name.endswith(".mat"):
                savemat(name, {"t": log.time_s, "vir": log.command, "qm": log.measured})
            else:
                stiction.run("gearmotor", "pid", duration_s=4.0, fast=True, log=name, overwrite=True)
    if "mine.py" in text:
        Path("mine.py").write_text(MINE)


def _simulate(name):
    Path(name).write_text(GEARMOTOR)
    Path(name).with_suffix(".tuning.json").write_text((BUILT_IN_FOLDER / "gearmotor.tuning.json").read_text())


def _is_scenario(text):
    return bool(re.search(r"^(\[\[fault\]\]|\[expect\]|freeze =)", text, re.MULTILINE))


def _python(text, names):
    Path("example.py").write_text(text)
    after = runpy.run_path("example.py", names)
    for name in sorted(after.keys() - names.keys()):
        if name.startswith("test_"):
            exec(f"{text}\n{name}()", dict(names))
    return after


def _toml(text):
    """A scenario is run by the command beside it. Any other is a rig file, or part of one."""
    if not _is_scenario(text):
        part, whole = tomllib.loads(text), tomllib.loads(GEARMOTOR)
        rig = part.get("rig", {})
        devices = [
            key for key, value in rig.items() if isinstance(value, dict) and key not in ("options", "sensor")
        ]
        if devices:
            whole["rig"] |= {"driver": devices[0], "port": "/dev/ttyUSB0"}
        if "sim" in part or devices or rig.get("driver", "sim") != "sim":
            del whole["sim"]
        merged = whole | {table: whole.get(table, {}) | keys for table, keys in part.items()}
        Path("part.toml").write_text(tomli_w.dumps(merged))
        load_rig("part.toml")


def _unit(text):
    """The options of a systemd drop-in are only parsed, since they may open a port to the network."""
    [options] = re.findall(r'STICTION_OPTIONS=([^"]*)', text)
    main.get_command(None, "serve").make_context("serve", ["rig.toml", *options.split()])


def _shell(words, background):
    line = " ".join(words)
    if service := re.fullmatch(r"sudo systemctl enable --now stiction@(\w+)", line):
        words = ["stiction", "serve", f"{service[1]}.toml"]
    if words[:1] in (["stiction"], ["deploy/stiction"]):
        _stiction(words[1:], background)
    else:
        assert not words or line.startswith(tuple(ELSEWHERE)), f"Nothing runs this example: {line}"


def _stiction(words, background):
    options = {option for each in main.get_command(None, words[0]).params for option in each.opts}
    if "--scope" in words:  # Any free port, on loopback.
        at = words.index("--scope") + 1
        words[at : at + (at < len(words) and not words[at].startswith("-"))] = ["0"]
    words = [word for word in words if word != "--real-time"]  # A stall of this computer would fail it.
    if words[0] == "bench":  # It refuses to run beside a rig that is up.
        background.close()
    if words[0] == "emulate":
        assert background.enter_context(started(*words)).stdout.readline(), words
    elif words[0] == "serve":
        process = background.enter_context(started(*words))
        eventually(lambda: process.poll() is not None or _is_ticking())
        assert process.poll() is None, process.stderr.read()
    elif words[0] == "init":
        name = next((word for word in words if word.endswith(".toml")), "rig.toml")
        Path(name).unlink(missing_ok=True)
        _invoke(words)
        rig = load_rig(name).rig
        if not (rig.driver == "sim" and rig.sensor):
            _simulate(name)
    else:
        fast = "--fast" in options and "--scope" not in words and load_rig(words[1]).rig.driver == "sim"
        flags = ["--fast"] * fast + ["--yes"] * ("--yes" in options)
        short = SHORT.get(words[0], "").split() + ["--duration", "0.1"] * ("--encoder" in words)
        _invoke([*words, *flags, *short])


def _is_ticking():
    status = CliRunner().invoke(main, ["status", "--json"])
    return not status.exit_code and json.loads(status.stdout)["ticks"]


def _invoke(words):
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == 0, f"stiction {' '.join(words)}\n{result.output}"
