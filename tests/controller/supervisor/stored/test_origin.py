"""Travel limits belong to the machine."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from stiction.controller.runtime.clock import RealClock
from stiction.controller.supervisor.rigfile import load_rig
from stiction.controller.supervisor.session import Session
from stiction.controller.supervisor.stored.origin import last_known
from stiction.controller.supervisor.stored.tuning import load_tuning, save_tuning
from stiction.errors import InputError, RefusedError
from tests.rigs import COUNTS_PER_UNIT, eventually, write_rig

# A device whose count and epoch the test sets through a file. Given a float, it reports a position.
DEVICE = """
import json, pathlib, stiction

class Device:
    def __init__(self, settings): pass
    def open(self):
        self.now = json.loads(pathlib.Path("device.json").read_text())
        self.counts = isinstance(self.now["count"], int)
        return stiction.RigInfo(
            "test", counts=self.counts, count_modulus=2**16, watchdog_s=0.1, count_epoch=self.now["epoch"]
        )
    def read(self, sample):
        sample["fresh"], sample["flags"] = True, self.now["flags"]
        sample["count" if self.counts else "position"][0] = self.now["count"]
    def arm(self): pass
    def write(self, command): pass
    def disarm(self): pass
    def close(self): pass
"""


def session(count, epoch=None, flags=0, limits="", more=""):
    Path("device.py").write_text(DEVICE)
    Path("device.json").write_text(json.dumps({"count": count, "epoch": epoch, "flags": flags}))
    rig_file = load_rig(write_rig(driver="device.py:Device", limits=limits, gains=False, more=more))
    save_tuning(rig_file, load_tuning(load_rig("gearmotor")))
    return Session(rig_file)


def homed(count, epoch=None, position=5.0):
    with session(count, epoch) as rig:
        rig.origin.set(position)
        return rig.origin.identity


def test_a_rig_that_was_never_homed_does_not_arm():
    with session(0) as rig, pytest.raises(RefusedError, match="stiction home"):
        rig.job()


def test_the_limits_stay_put_from_run_to_run_across_a_wrap():
    identity = homed(65_500, "a")
    with session(100, "a") as rig:
        rig.job()
        assert rig.runner.position() == pytest.approx(5.0 + 136 / COUNTS_PER_UNIT)
        assert rig.origin.identity == identity
        with pytest.raises(InputError, match="inside the travel"):
            rig.run(rig.job(reference="constant-speed:speed=1", duration_s=1.0))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ((900, "a"), (900, "b")),
        ((900, None), (0, None)),
        ((50, None), (0, None)),
        ((900, None), (3000, None)),
    ],
)
def test_a_count_that_may_have_been_lost_needs_homing(before, after):
    homed(*before)
    with session(*after) as rig, pytest.raises(RefusedError, match="stiction home"):
        rig.job()


def test_a_device_that_cannot_tell_is_trusted_while_its_count_stands():
    homed(900)
    with session(903) as rig:
        rig.job()
        assert rig.runner.position() == pytest.approx(5.0 + 3 / COUNTS_PER_UNIT)


def test_a_reset_during_a_run_voids_the_origin():
    homed(900)
    with session(900, flags=16) as rig:
        assert rig.run(rig.job(reference="hold")).trip.name == "device_reset"
    with session(900) as rig, pytest.raises(RefusedError, match="device restarted"):
        rig.job()


@pytest.mark.parametrize("reading", [900, 0.9])
def test_origin_start_calls_wherever_the_shaft_stands_zero(reading):
    with session(reading, limits='origin = "start"') as rig:
        rig.job()
        assert rig.runner.position() == 0.0
    assert not Path("rig.origin.json").exists()


def test_version_1_opens():
    Path("rig.origin.json").write_text(
        '{"version": 1, "identity": "x", "counts_per_unit": 1303.8, "count_epoch": null,'
        ' "count": 900, "position": -2.5, "moving": false}'
    )
    with session(900) as rig:
        rig.job()
        assert rig.runner.position() == -2.5


def test_a_count_that_version_1_had_lost_stays_lost():
    Path("rig.origin.json").write_text(
        '{"version": 1, "identity": "", "counts_per_unit": 0.0, "count_epoch": null,'
        ' "count": 0, "position": 0.0, "moving": true}'
    )
    with session(0) as rig, pytest.raises(RefusedError, match="last position was not kept"):
        rig.job()


@pytest.mark.parametrize("at_home", [0.0, 2.0])
def test_a_device_that_reports_a_position_is_followed_between_runs(at_home):
    homed(at_home, position=0.0)
    with session(at_home + 0.9) as rig:
        rig.job()
        assert rig.runner.position() == pytest.approx(0.9)
    with session(0.0) as rig, pytest.raises(RefusedError, match=r"last known position is 0\.9 rad"):
        rig.job()


def test_another_encoder_does_not_inherit_the_origin():
    homed(900, "a")
    with (
        session(900, "a", more="[rig.options]\nmotor = 2") as rig,
        pytest.raises(RefusedError, match="another"),
    ):
        rig.job()


def test_after_a_lost_count_no_easy_step_moves_the_limits(machine):
    machine.tuned()("home")
    machine.faults = ["reset:at=4"]
    machine("run", "--reference", "move:to=5,time=2", "--duration", 5, status=3)
    machine.faults, lost = [], Path("rig.origin.json").read_bytes()
    refusal = machine("run", status=3)
    assert "home --position" in refusal and '"start"' not in refusal
    for answer in ("", "n\n"):
        asked = machine("home", status=3, answer=answer)
        assert "origin is unchanged" in asked
    machine.write('origin = "start"')
    for said in (refusal, asked, machine("run", status=3)):
        assert float(re.search(r"last known position is (\S+) rad", said)[1]) == pytest.approx(5, abs=0.02)
    assert Path("rig.origin.json").read_bytes() == lost

    machine.write()
    assert "last known position" in machine("home", "--position", 5)
    assert "is now 0 rad" in machine("home", answer="y\n")


def test_a_quick_reset_and_arm_does_not_overtake_the_loss_of_the_count(machine, monkeypatch):
    machine.tuned()("home")
    machine.faults = ["encoder-reversed"]
    monkeypatch.setattr("stiction.controller.supervisor.session.RealClock", RealClock)
    with Session(load_rig("rig.toml")) as session, ThreadPoolExecutor() as pool:
        steering, unstuck = session.steering, threading.Event()
        running = pool.submit(session.run, session.job("pid", serving=True), False)
        try:
            eventually(lambda: steering.status()["ticks"])
            steering.arm()
            eventually(lambda: not session.state.lags())
            held = threading.Event()
            steering.subscribe(lambda _: (held.set(), unstuck.wait()))
            held.wait()
            steering.set(position=[1.0])
            eventually(lambda: steering.status()["fault"], 20.0)
            steering.reset()
            threading.Timer(0.1, unstuck.set).start()
            with pytest.raises(RefusedError, match="The count was lost"):
                steering.arm()
        finally:
            unstuck.set()
            session.runner.interrupt()
            running.result()


def test_a_run_that_is_cut_short_has_stored_where_it_had_got_to(machine):
    machine.tuned()("home")
    with Session(load_rig("rig.toml")) as rig:
        rig.run(rig.job(reference="move:to=3", duration_s=2.0), log=False)
        eventually(lambda: re.search(r"is (3|2\.99).* may have moved", last_known(rig.rig_file)), within_s=10)


def test_a_device_that_restarts_under_origin_start_does_not_move_the_limits():
    with session(900, "a", limits='origin = "start"') as rig:
        rig.job()
        Path("device.json").write_text(json.dumps({"count": 0, "epoch": "b", "flags": 0}))
        rig.runner.reopen()
        rig.state.reopened()
        with pytest.raises(RefusedError, match="restarted"):
            rig.job()


def test_tune_says_when_this_spot_becomes_zero(machine):
    assert "becomes 0" in machine("tune", status=3)
    machine("home", "--position", 5)
    assert "becomes 0" not in machine("tune", status=3)
    Path("rig.toml").rename("new.toml")
    said = machine("tune", status=3, rig="new.toml")
    assert "becomes 0" in said and "rig.origin.json has no rig file" in said


def test_no_remedy_advises_homing_without_saying_where():
    root = Path(__file__).parents[4]
    sources = [path for name in ("controller", "firmware_bridge") for path in (root / name).rglob("*.py")]
    careless = re.compile(r"(run|needs|until|then) `stiction home( RIG)?`|set limits\.origin", re.IGNORECASE)
    assert [str(path) for path in sources if careless.search(path.read_text())] == []
