"""What the guard makes of an absolute sensor's readings."""

from pathlib import Path

import pytest

import stiction
from stiction.controller.runtime.clock import VirtualClock
from stiction.controller.runtime.expiry import now_s
from stiction.controller.runtime.guard.faults import Fault
from stiction.controller.runtime.reference.path import Path as Reference
from stiction.controller.runtime.rows import Change, State
from stiction.controller.supervisor.assemble import build_rig, open_loop
from stiction.controller.supervisor.locate import BUILT_IN_FOLDER
from stiction.controller.supervisor.rigfile import load_rig
from stiction.controller.supervisor.session import Session
from stiction.controller.supervisor.stored.tuning import load_tuning, save_tuning
from stiction.errors import InputError, RefusedError
from stiction.hil.scenario import parse_fault
from tests.benchmarks.safety import campaign, rigs
from tests.rigs import pid_job

ANALOG, SINGLE_TURN = (
    'kind = "analog"\nrange = [0, 9999]',
    'kind = "single-turn"\nrange = [0, 8191]\nzero = 50',
)


def gearmotor(sensor, noise_counts=0.0):
    text = (BUILT_IN_FOLDER / "gearmotor.toml").read_text().replace("[-6.0, 6.0]", "[-2.8, 2.8]")
    Path("rig.toml").write_text(
        f"{text}\n[sim.encoder]\nnoise_counts = {noise_counts}\n[rig.sensor]\n{sensor}\n"
    )
    save_tuning(load_rig("rig.toml"), load_tuning(load_rig("gearmotor")))
    return "rig.toml"


def run(sensor, *faults):
    with Session(load_rig(gearmotor(sensor)), fast=True, faults=map(parse_fault, faults)) as session:
        return session.run(session.job("pid", "sine", 2.0), log=False)


@pytest.mark.parametrize(("reading", "sound"), [(199, False), (200, True), (9799, True), (9800, False)])
def test_a_rail_is_the_outer_two_percent(reading, sound):
    offset = parse_fault(f"count-offset:value={reading - 5000}")
    with Session(load_rig(gearmotor(ANALOG)), fast=True, faults=[offset]) as session:
        assert ("at a rail" not in session.rig_file.rig.absolute.describe(reading, False)) == sound
        if sound:
            assert session.runner.position() == pytest.approx((reading - 5000) / 1303.8, abs=1e-3)
        else:
            with pytest.raises(RefusedError, match=f"reads {reading} counts, and a healthy one never passes"):
                session.runner.position()


@pytest.mark.parametrize(
    ("sensor", "kind", "fault"),
    [(ANALOG, "supply-wire", Fault.SENSOR_RANGE), (SINGLE_TURN, "no-magnet", Fault.SENSOR_FAULT)],
)
def test_three_unreadable_samples_are_ridden_through_and_raise_no_command_and_a_fourth_stops(
    sensor, kind, fault
):
    healthy, bounced = run(sensor), run(sensor, f"{kind}:at=0.505,for=0.03")
    assert (
        not bounced.trip and abs(bounced.rows["position"][:200] - healthy.rows["position"][:200]).max() < 0.02
    )
    broken = run(sensor, f"{kind}:at=0.505,for=0.04")
    assert broken.trip.fault == fault
    commands = abs(broken.rows["command"][-5:, 0])
    assert commands[0] > 0 == commands[-1] and list(commands) == sorted(commands, reverse=True)


@pytest.mark.parametrize("sensor", [ANALOG, SINGLE_TURN])
def test_noise_is_no_fault_even_across_the_wrap(sensor):
    rig = gearmotor(sensor, noise_counts=1.0)
    [verdict] = stiction.stress(rig, faults=["flicker"], duration_s=10.0, stops=False, max_error=0.1)
    assert not verdict.failures and verdict.truth.lowest < -0.1 < 0.1 < verdict.truth.highest


def test_stress_moves_the_axis_while_it_is_off_and_breaks_its_wires():
    verdicts = stiction.stress(gearmotor(ANALOG), "pid", count=30, duration_s=1.0)
    moved = [one for one in verdicts if one.trial.moved_to is not None]
    assert moved and all(one.truth.lowest <= one.trial.moved_to <= one.truth.highest for one in moved)
    assert Fault.SENSOR_RANGE in {one.trip and one.trip.fault for one in verdicts}
    assert not [str(one) for one in verdicts if one.failures]


def test_a_fault_that_the_sensor_cannot_have_is_refused():
    for rig, fault in (("gearmotor", "ground-wire"), (gearmotor(ANALOG), "no-magnet")):
        for protocol in ("shim", "modbus-tcp"):
            with pytest.raises(InputError, match=f"{fault} is not a fault of"):
                stiction.stress(rig, faults=[fault], protocol=protocol)


def test_a_sample_of_the_campaign_with_absolute_sensors():
    tuned = rigs.tuned_rigs(0, rigs.ABSOLUTE_LINKS, rigs.exact_tuning, absolute=True)
    assert campaign.campaign(48, 8, tuned) == []


def test_a_served_rig_arms_only_while_its_sensor_gives_a_position():
    rig_file, clock = load_rig(gearmotor(ANALOG)), VirtualClock()
    loop = open_loop(rig_file, build_rig(rig_file, clock), clock)
    queue, states = loop.channel.requests, []
    steps = [
        lambda: loop.rig.machine.inject(parse_fault("supply-wire:for=8")),
        lambda: queue.post([(Change.ARM, ())], now_s()),
        lambda: queue.post([(Change.ARM, ())], now_s()),
        lambda: loop.interrupt(Fault.INTERRUPTED),
    ]

    def between():  # Once in 5.12 s.
        states.append((loop.core["state"], loop.core["tracker"]["position"][0]))
        steps.pop(0)()

    loop.prepare(pid_job(Reference(), None, serving=True))
    loop.execute(between)
    assert states == [(State.DISARMED, 0.0)] * 3 + [(State.ARMED, 0.0)]


def test_the_status_shows_a_reading_at_a_rail():
    faults = [parse_fault("ground-wire:at=0.1")]
    with Session(load_rig(gearmotor(ANALOG)), fast=True, faults=faults) as session:
        assert session.run(session.job("pid", "sine", 1.0), log=False).trip.fault == Fault.SENSOR_RANGE
        assert session.state.status()["sensor"] == "an analog sensor of 0 to 9999, reading 9900, at a rail"
