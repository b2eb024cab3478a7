import os
from pathlib import Path

import msgspec
import numpy as np
import pytest

import stiction
from stiction.controller.runtime.recording import Recording
from stiction.controller.runtime.recording.writer import Recorder
from stiction.controller.supervisor.rigfile import load_rig
from stiction.controller.supervisor.session import Session
from stiction.controller.supervisor.stored import archive, memory
from stiction.controller.supervisor.stored.tuning import load_tuning
from stiction.controller.tools.replay import replay
from stiction.hil.shim import Shim
from tests import rigs


class Pushing(stiction.Law):
    """Counts its ticks, and remembers the count."""

    def __init__(self, setup):
        super().__init__(setup)
        self.state = {"ticks": 0}

    def step(self, state, signals):
        state["ticks"] += 1
        signals.command[0] = 0.1 + 1e-4 * state["ticks"]

    def learned(self):
        return dict(self.state)

    def restore(self, learned, same_origin):
        self.state["ticks"] = learned["ticks"] if same_origin else -1


def test_dir_shows_the_api():
    assert {"run", "Law", "Plant", "stress"} <= set(dir(stiction))


def test_an_array_goes_in_and_arrays_come_back():
    path = 1.0 - np.cos(np.arange(400) * 0.02)
    run = stiction.run(rigs.write_rig(), "pid", path, fast=True)
    assert run.fault is None
    assert np.array_equal(run["reference"][:400], path)
    assert run.figures["rms_error"] == pytest.approx(np.sqrt(np.mean(run["error"][:-1] ** 2)), rel=0.01)
    assert run.figures["compute_us"]["p50"] == pytest.approx(np.median(run["compute_us"]), rel=0.05)
    assert np.array_equal(Recording(run.figures["log"]).rows()["position"][:, 0], run["position"])


def test_a_long_fast_run_loses_no_row():
    run = stiction.run(rigs.write_rig(), duration_s=400.0, fast=True, log=False)
    assert np.array_equal(run["tick"], np.arange(len(run.rows))) and len(run.rows) >= 40_000


BROKEN = """
import stiction

class Broken(stiction.Law):
    def step(self, state, signals):
        signals.command[0] = 0.1
        if signals.time_s > 0.1:
            {failure}
"""


@pytest.mark.parametrize(
    ("failure", "named"),
    [
        ("1 / 0", "law_error: the law raised an exception (Broken ZeroDivisionError"),
        (
            "signals.command[0] = float('nan')",
            "bad_command: the law's command is nan, which is not a finite number (Broken)",
        ),
        ("while True: pass", "law_hung: the law did not return (Broken at"),
        ("sum(range(10**12))", "law_hung: the law did not return (Broken)"),
    ],
)
def test_a_plug_in_that_fails_stops_the_motor_and_is_named(failure, named):
    Path("broken.py").write_text(BROKEN.format(failure=failure))
    with rigs.emulated() as emulator:
        run = stiction.run("rig.toml", "broken.py:Broken", "hold", 5.0)
        assert emulator.truth().command == 0.0
    assert named in run.fault
    assert run["command"][0] == 0.1


def test_what_was_learned_survives_a_restart_until_it_is_forgotten():
    rig = rigs.write_rig()
    counts = [
        stiction.run(rig, Pushing, "hold", 0.2, fast=True, remember=True).law.state["ticks"] for _ in "ab"
    ]
    assert counts[1] == 2 * counts[0] > 0
    Path("rig.other.Pushing.learned.json").write_text("of another rig")
    assert [file.name for file in memory.forget(load_rig(rig))] == ["rig.Pushing.learned.json"]
    assert stiction.run(rig, Pushing, "hold", 0.2, fast=True, remember=True).law.state["ticks"] == counts[0]


def test_learned_state_knows_its_origin_and_its_rig():
    rig_file = load_rig(rigs.write_rig())
    with Session(rig_file, fast=True) as session:
        law = session.job(Pushing).law
    memory.remember(rig_file, law, "here")
    assert memory.recall(rig_file, law, "elsewhere") and law.state["ticks"] == -1
    slower = Pushing(msgspec.structs.replace(law.setup, period_s=0.02))
    assert not memory.recall(rig_file, slower, "here")
    Path("rig.Pushing.learned.json").write_text("{")
    with pytest.raises(stiction.InputError, match="stiction forget"):
        memory.recall(rig_file, law, "here")


def test_nothing_learned_on_the_way_into_a_fault_is_kept():
    run = stiction.run(rigs.write_rig(), Pushing, "hold", 10.0, fast=True, remember=True)
    assert run.figures["fault"] == "following_error"
    assert not Path("rig.Pushing.learned.json").exists()


def test_replay_names_the_first_tick_that_differs():
    stiction.run("gearmotor", duration_s=5.0, fast=True, log="run.mcap")
    assert replay(Path("run.mcap")).difference is None
    recording = Recording("run.mcap")
    rows = recording.rows().copy()
    rows["command"][123, 0] = np.nextafter(rows["command"][123, 0], 2.0)
    with Recorder("edited.mcap", recording.settings, recording.law_state) as recorder:
        recorder.write(rows)
    assert "Tick 123 is the first" in rigs.stiction("replay", "edited.mcap", status=1)


def test_replay_tells_the_law_how_long_each_reply_took(monkeypatch):
    read, random, tuned = Shim.read, np.random.default_rng(0), load_tuning(load_rig("gearmotor"))

    def slow_read(shim, sample):
        read(shim, sample)
        sample["reply_s"] = random.uniform(0.0, 0.003)

    monkeypatch.setattr(Shim, "read", slow_read)
    untold = stiction.run("gearmotor", duration_s=2.0, fast=True, log=False)
    model = msgspec.structs.replace(tuned.model, reply_s=0.001)
    monkeypatch.setattr(Session, "tuned", (model, tuned.gains))
    told = stiction.run("gearmotor", duration_s=2.0, fast=True, log="run.mcap")
    assert not np.array_equal(told.rows["command"][:200], untold.rows["command"][:200])
    assert replay(Path("run.mcap")).difference is None


def test_replay_runs_a_plug_in_only_when_it_is_named():
    rig = rigs.write_rig()
    for _ in "ab":
        stiction.run(rig, Pushing, "hold", 0.2, fast=True, remember=True, log="run.mcap", overwrite=True)
    with pytest.raises(stiction.InputError, match="--law"):
        replay(Path("run.mcap"))
    assert replay(Path("run.mcap"), Pushing).difference is None


def test_an_unnamed_recording_rotates_and_each_part_replays(monkeypatch):
    for module in (
        "stiction.controller.runtime.processes.worker",
        "stiction.controller.supervisor.stored.archive",
    ):
        monkeypatch.setattr(f"{module}.SEGMENT_ROWS", 100)
    run = stiction.run(rigs.write_rig(), duration_s=1.3)
    parts = [replay(file) for file in archive.archive_folder().iterdir()]
    assert sorted(part.ticks for part in parts) == sorted([100, len(run.rows) - 100])
    assert not any(part.difference for part in parts)


def test_the_budget_deletes_the_oldest_unnamed_recordings_only(tmp_path):
    names = ["named.mcap", *(f"rig-20270101-00000{n}-abcdef.auto.mcap" for n in range(4))]
    for age, name in enumerate(names):
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (age, age))
    archive.prune(tmp_path, tmp_path / names[-1], budget_bytes=250)
    assert sorted(file.name for file in tmp_path.iterdir()) == [names[0], *names[-2:]]
