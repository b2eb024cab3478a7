"""`stiction.connect` and its protocol, against a rig that is served in real time."""

import contextlib
import json
import math
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import stiction
from stiction.controller.runtime.expiry import LIFE_S, now_s
from stiction.controller.runtime.recording import Recording
from stiction.controller.runtime.rows import ROW, Change, State
from stiction.controller.supervisor.rigfile import load_rig
from stiction.controller.supervisor.session import Session
from stiction.controller.supervisor.steering import client, conversation, remote
from stiction.controller.supervisor.steering.conversation import MAX_BURST, MAX_PROGRAMS, MAX_RATE, Allowance
from stiction.controller.tools.replay import replay
from stiction.errors import InputError, RefusedError
from stiction.hil.faults import Injection
from tests.rigs import eventually, write_rig

DRIVER = """
import stiction, time
rig = stiction.connect()
rig.arm()
while True:
    rig.set(position=1e6)
    time.sleep(0.02)
"""


@contextlib.contextmanager
def served(rig="gearmotor", faults=(), **job):
    """Once it has ended, its rows are in served.mcap."""
    with Session(load_rig(rig), faults=faults) as session, ThreadPoolExecutor() as pool:
        running = pool.submit(session.run, session.job(serving=True, **job), Path("served.mcap"))
        try:
            eventually(lambda: session.steering.status()["ticks"])
            yield
        finally:
            session.runner.interrupt()
            running.result()


def changes():
    rows = Recording("served.mcap").rows()
    return rows["change"][rows["change"] != Change.NONE].tolist()


@contextlib.contextmanager
def raw(hello=True):
    """A function that sends a line, or a request, and returns the reply. None once the rig has hung up."""
    with remote.connect_one(None) as link, link.makefile("rb") as replies:

        def send(request, sent_s=None, **arguments):
            dated = {} if sent_s is None else {"sent_s": sent_s}
            link.sendall(
                request if isinstance(request, bytes) else remote.encode(request, arguments, **dated)
            )
            return json.loads(replies.readline() or "null")

        assert not hello or send("hello", version=1)["version"] == 1
        yield send


def test_a_program_arms_streams_reads_and_leaves_the_rig_disarmed_and_it_all_replays():
    with served():
        with stiction.connect("gearmotor") as rig:
            with pytest.raises(RefusedError, match="not armed"):
                rig.set(position=1.0)
            rig.arm()
            for step, place in enumerate(np.linspace(0.0, 0.8, 40)):
                rig.set(*[(place, np.float32(1.0)), (np.array([place]),), (None, 1)][step // 16])
                time.sleep(0.02)
            rig.adjust(learning="frozen", kp=1.8)
            row = rig.move(-1.0)
            assert list(row) == list(ROW.names) and math.isnan(row["measured_speed"])
            assert (row["reference"], row["state"]) == (-1.0, State.ARMED)
            # The reference rests when `move` returns, and the axis settles a little later.
            eventually(lambda: abs(rig.read()["position"] + 1.0) <= 0.01)
            assert rig.status()["gains"]["kp"] == 1.8
        assert remote.ask(None, "status")["state"] == "disarmed"
        with pytest.raises(RefusedError, match="closed"):
            rig.read()
        left_open = stiction.connect()
    with pytest.raises(RefusedError, match="has ended"):
        eventually(lambda: not left_open.read(), 5.0)
    rows, found = Recording("served.mcap").rows(), replay(Path("served.mcap"))
    assert changes().count(Change.STREAM) > 20 and rows["reference"].max() > 0.6
    assert (found.ticks, found.difference) == (len(rows), None)


def test_a_rig_that_is_not_up_is_named():
    with pytest.raises(InputError, match="gearmotor is not up"):
        stiction.connect("gearmotor")


def test_bad_and_stale_input_is_refused_and_moves_nothing():
    with served(), stiction.connect() as rig:
        rig.arm()
        for given, error in [
            ({}, "a position, a speed or both"),
            ({"position": math.nan}, "not a finite number"),
            ({"position": "1"}, "not a finite number"),
            ({"speed": 10**400}, "not a finite number"),
            ({"position": 5.99}, "working range"),
            ({"position": [1.0, 2.0]}, "one per axis"),
            ({"position": [1.0] * 7}, "one per axis"),
            ({"position": 1.0, "speed": []}, "one per axis"),
            ({"position": 1.0, "speed": -26.0}, "limit 25"),
        ]:
            with pytest.raises(InputError, match=error):
                rig.set(**given)
        rig.stop()
        with raw() as send:
            send("arm")
            for reply, error in [
                (send(b"\xff\xfe\n"), "makes no sense"),
                (send(b"[" * 3000 + b"\n"), "makes no sense"),
                (send(b'{"request": "stream", "arguments": {"position": [1]}}\n'), "lacks sent_s"),
                (send("stream", position=[math.nan]), "must stay inside"),
                (send("stream", speed=[math.inf]), "not within the limit"),
                (send("stream", place=[1.0]), "unknown field"),
                (send("stream", now_s() - 1.1 * LIFE_S, position=[1.0]), "took over 1 s"),
                (send("stream", now_s() + 5.0, position=[1.0]), "took over 1 s"),
                (send("leap"), "none of"),
                (send("hello", version=2), "speaks version 1"),
                (send(b" " * 5000), "longer than 4,096 bytes"),
            ]:
                assert error in reply["error"]
        eventually(lambda: rig.read()["state"] == State.DISARMED, 20.0)
        with raw(hello=False) as send:
            assert "hello first" in send("stream", position=[1.0])["error"]
    assert changes() == [Change.ARM, Change.STOP] * 2


def test_only_one_program_steers_and_a_stop_ends_its_turn():
    with served(), stiction.connect() as first, stiction.connect() as second:
        first.arm()
        for intrusion in (
            second.arm,
            lambda: second.set(speed=1.0),
            lambda: second.move(1.0),
            lambda: remote.ask(None, "set", position=[1.0]),
            lambda: remote.ask(None, "jog", speed=1.0),
        ):
            with pytest.raises(RefusedError, match="Another program"):
                intrusion()
        stiction.connect().close()
        assert second.read()["state"] == State.ARMED and not second.status()["stopping"]
        before_s = now_s()
        second.stop()
        remote.ask(None, "arm")
        with pytest.raises(RefusedError, match=r"Call arm\(\) again"):
            first.set(position=1.0)
        with raw() as send:
            assert "older than the last stop" in send("stream", before_s, position=[1.0])["error"]
        second.arm()
        first.close()
        assert second.move(0.5)["state"] == State.ARMED
    assert changes() == [Change.ARM, Change.STOP, Change.ARM, Change.ARM, Change.SET_POINT, Change.STOP]


def test_a_program_that_is_suspended_is_braked_and_one_that_dies_is_stopped():
    with (
        served(write_rig(travel='"none"', limits="")),
        stiction.connect() as watcher,
        subprocess.Popen([sys.executable, "-c", DRIVER], stderr=subprocess.PIPE, text=True) as program,
    ):
        try:
            eventually(lambda: watcher.read()["reference_speed"] > 5.0)
            program.send_signal(signal.SIGSTOP)
            eventually(lambda: watcher.read()["reference_speed"] == 0.0, 20.0)
            assert watcher.read()["state"] == State.ARMED
            program.send_signal(signal.SIGCONT)
            assert "was braked short" in program.stderr.readline()
            eventually(lambda: watcher.read()["reference_speed"] > 5.0, 20.0)
        finally:
            program.kill()
        eventually(lambda: watcher.read()["state"] == State.DISARMED, 20.0)
        watcher.arm()
        with pytest.raises(InputError, match="beyond 1e"):
            watcher.set(position=1e300)


def test_a_flood_is_refused_for_as_long_as_it_lasts_and_a_fast_stream_never():
    def refused(allowance, times_s):
        found = []
        for at_s in times_s:
            try:
                allowance.spend(at_s)
                found.append(False)
            except RefusedError:
                found.append(True)
        return found

    assert not any(refused(Allowance(), np.arange(10 * MAX_RATE) / MAX_RATE))
    flooded = Allowance()
    found = refused(flooded, np.arange(5 * MAX_BURST) / (5 * MAX_BURST))
    assert found == sorted(found) and MAX_BURST <= found.index(True) < 1.1 * MAX_BURST
    assert refused(flooded, [1.11]) == [False]


def test_neither_a_flood_nor_a_crowd_keeps_a_stop_out(monkeypatch):
    monkeypatch.setattr(conversation, "MAX_RATE", 1)
    monkeypatch.setattr(conversation, "MAX_BURST", 20)
    with served(), contextlib.ExitStack() as stack:
        rig, *_ = [stack.enter_context(stiction.connect()) for _ in range(MAX_PROGRAMS)]
        with pytest.raises(RefusedError, match="16 programs"):
            stiction.connect()
        rig.arm()
        with pytest.raises(RefusedError, match="changes a second"):
            for _ in range(100):
                rig.set(speed=0.0)
        assert remote.ask(None, "stop")["rig_name"] == "gearmotor"
        rig.stop()
        assert rig.read()["state"] == State.DISARMED
        rig.close()
        eventually(lambda: "error" not in stack.enter_context(raw(hello=False))("hello", version=1), 5.0)


def test_a_fault_is_raised_in_the_program_which_may_reset_it():
    with served(write_rig(), [Injection(kind="estop", at_s=1.5, for_s=0.05)]), stiction.connect() as rig:
        rig.arm()
        with pytest.raises(RefusedError, match="stiction reset"):
            eventually(lambda: rig.set(speed=0.5), 20.0)
        ticks = rig.read()["tick"]
        eventually(lambda: rig.read()["tick"] > ticks + 10)
        rig.reset()
        rig.arm()
        rig.set(speed=0.0)


def test_the_reply_that_ctrl_c_left_unread_is_not_taken_for_the_next():
    class Interrupted:
        closed = False

        def readline(self):
            raise KeyboardInterrupt

    with served(), stiction.connect() as rig:
        replies, rig._replies = rig._replies, Interrupted()
        with pytest.raises(KeyboardInterrupt):
            rig.status()
        rig._replies = replies
        assert rig.read()["state"] == State.DISARMED


def test_a_read_just_after_a_set_needs_no_request_and_a_later_one_does(monkeypatch):
    clock_s = [0.0]
    monkeypatch.setattr(client, "now_s", lambda: clock_s[0])
    with served(), stiction.connect() as rig, stiction.connect() as other:
        rig.arm()
        rig.set(speed=0.0)
        tick = rig.read()["tick"]
        eventually(lambda: other.status()["ticks"] > tick + 1)
        assert rig.read()["tick"] == tick
        clock_s[0] += 0.001
        assert rig.read()["tick"] > tick


def test_each_joint_of_an_arm_follows_its_own_stream():
    with served("scara"), stiction.connect() as rig:
        rig.arm()
        wanted = (np.array(rig.read()["reference"]) + np.array([0.05, -0.03, 0.01])).tolist()
        eventually(lambda: rig.set(wanted, [0.0] * 3) or rig.read()["reference"] == wanted, 20.0)


def test_in_speed_mode_only_speeds_are_streamed():
    with served(speed_mode=True), stiction.connect() as rig:
        rig.arm()
        with pytest.raises(InputError, match="speed mode"):
            rig.set(position=1.0, speed=1.0)
        eventually(lambda: rig.set(speed=1.0) or abs(rig.read()["reference_speed"] - 1.0) < 1e-6, 20.0)


def test_a_notebook_cell_can_be_run_again():
    with served():
        for _ in range(2):
            rig = stiction.connect()
            rig.arm()
        rig.close()
    assert changes() == [Change.ARM, Change.STOP] * 2


def test_a_move_that_someone_stops_raises():
    with served(), stiction.connect() as rig, stiction.connect() as other, ThreadPoolExecutor() as pool:
        rig.arm()
        moving = pool.submit(rig.move, 5.0)
        eventually(lambda: other.read()["target"] == 5.0, 20.0)
        other.stop()
        with pytest.raises(RefusedError, match="stopped before it ended"):
            moving.result()


def test_a_program_that_reads_no_replies_is_cut_off_and_the_rig_stopped():
    with served(), stiction.connect() as watcher, remote.connect_one(None) as link:
        link.sendall(remote.encode("hello", {"version": 1}) + remote.encode("arm", {}))
        eventually(lambda: watcher.read()["state"] == State.ARMED, 20.0)
        link.sendall(b'{"request": "read"}\n' * 2000)
        eventually(lambda: watcher.read()["state"] == State.DISARMED, 20.0)
