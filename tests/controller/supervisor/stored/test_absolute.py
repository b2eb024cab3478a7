"""Absolute sensors from the command line, through the Modbus driver and its emulator."""

import json
import secrets
from pathlib import Path

import pytest
from msgspec.structs import replace

from stiction.controller.runtime.clock import VirtualClock
from stiction.controller.supervisor import session
from stiction.controller.supervisor.assemble import open_loop
from stiction.controller.supervisor.rigfile import load_rig
from stiction.controller.tools.doctor.rig import examine, watch_encoder
from stiction.controller.tools.emulation import write_rig
from stiction.errors import InputError, RefusedError
from stiction.firmware_bridge.sensor import SensorSettings
from stiction.hil.protocols import device_settings
from stiction.hil.scenario import parse_fault
from stiction.hil.virtual import Bench
from stiction.sim.plants import make_plant
from tests.controller.supervisor.stored.conftest import Machine
from tests.rigs import COUNTS_PER_UNIT

ANALOG, SINGLE_TURN = 'kind = "analog"\nrange = [0, 16383]', 'kind = "single-turn"\nrange = [0, 8191]'
BOTH = pytest.mark.parametrize("sensor", [ANALOG, SINGLE_TURN], ids=["analog", "single-turn"])
HOLD = ("--reference", "hold", "--duration", 0.1)


class Axis(Machine):
    """It stands at `position`. Its sensor is `mounted` as it is, whatever the rig file says."""

    position, mounted = 0.0, SensorSettings(zero=8000)

    def write(self, sensor=ANALOG, travel="[-2.5, 2.5]", limits="", scale=COUNTS_PER_UNIT):
        Path("rig.toml").write_text(f"""
[rig]
driver = "modbus"
port = "tcp://127.0.0.1:0"
counts_per_unit = {scale}
[rig.modbus]
command = {{ address = 0, full_scale = 1000 }}
position = {{ address = 16, type = "u16", table = "input" }}
fault = {{ address = 17, table = "input", sensor = 4 }}
watchdog_ms = {{ address = 2 }}
block_reads = true
{sensor and "[rig.sensor]"}
{sensor}
[limits]
position = {travel}
speed = 20.0
following_error = 0.5
{limits}
""")
        return self

    def bench(self, rig_file, clock):
        plant = replace(load_rig("gearmotor").sim, start_position=self.position)
        plant = make_plant(plant, rig_file.rig.counts_per_unit, 0)
        bench = Bench(plant, rig_file.rig, clock, map(parse_fault, self.faults))
        if sensor := rig_file.rig.absolute:
            bench.machine.fit_sensor(sensor, self.mounted)
        return bench

    def opener(self, rig_file, clock, *_):
        return lambda channel: open_loop(rig_file, self.bench(rig_file, clock).rig, clock, channel)

    def believed(self, position):
        """Where a new command finds the axis, once it has been moved to `position` with the power off."""
        self.position = position
        with session.Session(load_rig("rig.toml")) as opened:
            opened.origin.require()
            return opened.runner.position()

    def doctor(self, root):
        rig_file, clock = load_rig("rig.toml"), VirtualClock()
        return {one.name: one for _, one in examine(rig_file, self.bench(rig_file, clock).rig, clock, root)}


@pytest.fixture
def axis(monkeypatch):
    return Axis().install(monkeypatch)


def near(position):
    return pytest.approx(position, abs=0.003)


@BOTH
@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("homed", [False, True])
def test_the_limits_stay_with_a_machine_that_is_moved_while_off(axis, sensor, backward, homed, tmp_path):
    """On the single-turn sensor, the travel spans the wrap."""
    axis.mounted = SensorSettings(zero=8000, reversed=backward)
    axis.write(f"{sensor}\nreversed = {json.dumps(backward)}" + "\nzero = 8000" * (not homed), "[-1.5, 4.0]")
    if homed:
        axis.position = -1.0
        axis("home", "--position", -1.0)
    for position in (3.9, -1.4, 0.2):
        assert axis.believed(position) == near(position)
        assert float(axis.doctor(tmp_path)["origin"].found.split()[-2]) == near(position)
    for position in (4.2, -1.7):
        axis.position = position
        assert f"stands at {position:.1f}"[:-1] in axis.tuned()("run", *HOLD, status=3)
        assert axis.doctor(tmp_path)["origin"].status == "failure"


def test_a_potentiometer_is_tuned_and_its_first_place_stays_zero(axis):
    axis.write('kind = "potentiometer"', "[-2.0, 2.0]", scale=195.6)
    axis.mounted, axis.position = SensorSettings(zero=500), 0.25
    assert "becomes 0" in axis("tune", "--yes")
    assert load_rig("rig.twin.toml").rig.sensor == SensorSettings(kind="potentiometer", zero=549)
    assert axis.believed(-1.0) == pytest.approx(-1.25, abs=0.01)
    assert json.loads(axis("run", "--reference", "sine", "--duration", 3, "--json").splitlines()[-1])["ticks"]


@pytest.mark.parametrize(
    ("sensor", "fault", "said"),
    [
        (ANALOG, "supply-wire", "Fault 24, sensor_range: the sensor reads 0 counts,"),
        (ANALOG, "ground-wire", "Fault 24, sensor_range: the sensor reads 16220 counts,"),
        (ANALOG, "signal-wire", "Fault 24"),
        (SINGLE_TURN, "no-magnet", "Fault 25"),
    ],
)
def test_a_broken_sensor_stops_the_rig_and_keeps_it_from_arming_and_costs_no_homing(
    axis, sensor, fault, said, tmp_path
):
    axis.write(sensor).tuned()("home")
    axis.faults = [f"{fault}:at=0.5"]
    assert said in axis("run", "--reference", "sine", "--duration", 2, status=3)
    axis.faults = [fault]
    assert said in axis("run", *HOLD, status=3) and said in axis("home", "--position", 1, status=3)
    assert axis.doctor(tmp_path)["sensor"].status == "failure"
    axis.faults = []
    assert axis.believed(1.0) == near(1.0)


@pytest.mark.parametrize("fault", ["reset", "encoder-dead", "unplug"])
def test_no_fault_voids_the_origin(axis, fault):
    axis.tuned()("home")
    axis.faults = [f"{fault}:at=0.5"]
    axis("run", "--reference", "sine", "--duration", 3, status=3)
    axis.faults = []
    assert axis.believed(-2.0) == near(-2.0)


def test_an_origin_is_not_used_for_another_sensor(axis):
    axis.write("")("home")
    assert json.loads(Path("rig.origin.json").read_text())["version"] == 2
    for sensor in (ANALOG, SINGLE_TURN, f"{SINGLE_TURN}\nreversed = true", ""):
        assert "The origin was set for" in axis.write(sensor).tuned()("run", *HOLD, status=3)
        axis("home", "--position", 0)
        axis("run", *HOLD)


def test_home_leaves_a_zero_in_the_rig_file_alone_and_says_what_it_would_be(axis):
    axis.write(f"{SINGLE_TURN}\nzero = 10")
    assert "write zero = 1112 there" in axis("home", "--position", -1, status=2)
    assert "needs no search" in axis("home", "--switch", "--yes", status=2)
    assert not Path("rig.origin.json").exists()


def test_an_origin_that_puts_the_travel_on_a_rail_is_refused_and_not_stored(axis):
    axis.position = 4.0
    for command in (("home",), ("tune", "--yes")):
        assert "covers only [-9.884, 2.178]" in axis(*command, status=2)
    assert not Path("rig.origin.json").exists()


def test_a_travel_of_several_turns_is_homed_and_lasts_until_the_device_restarts(axis, monkeypatch):
    Path("rig.toml").write_text(
        '[rig]\ndriver = "serial"\nport = "no-port"\ncounts_per_unit = 651.9\n'
        'sensor = { kind = "as5600", reversed = true }\n'
        "[limits]\nposition = [-20.0, 20.0]\nspeed = 20.0\nfollowing_error = 0.5\n"
    )
    axis.mounted = SensorSettings(zero=100, reversed=True)
    monkeypatch.setattr(secrets, "randbelow", lambda _: 7)  # The board stays on, and keeps its epoch.
    axis("home", "--position", 1.0)
    assert axis.believed(0.1) == near(1.1)
    monkeypatch.setattr(secrets, "randbelow", lambda _: 8)
    assert "has restarted" in axis.tuned()("run", *HOLD, status=3)


def test_an_endless_axis_counts_turns_from_the_stored_zero(axis):
    axis.write(SINGLE_TURN, '"none"').tuned()("home")
    assert axis.believed(2.0) == near(2.0)
    with session.Session(load_rig("rig.toml")) as opened:
        result = opened.run(opened.job("pid", "constant-speed:speed=10", 2.0), log=False).check()
    assert result.rows["position"][-1, 0] > 19.0


@pytest.mark.parametrize(
    ("sensor", "travel", "limits", "said"),
    [
        (SINGLE_TURN, "[-3.0, 3.0]", "", "0.955 turns"),
        (ANALOG, "[-6.1, 6.1]", "", "covers 12.06 units"),
        (ANALOG, '"none"', "", "covers 12.06 units"),
        (f"{ANALOG}\nzero = 3000", "[-2.5, 2.5]", "", "covers only"),
        (f"{SINGLE_TURN}\nzero = 8192", "[-1, 1]", "", "is not a reading"),
        (f"{ANALOG}\nzero = 8000", "[-1, 1]", 'origin = "start"', "Remove one"),
        ('kind = "analog"', "[-1, 1]", "", "needs its readings"),
        ('kind = "analog"\nrange = [4095, 0]', "[-1, 1]", "", "lowest and then"),
        ('kind = "analog"\nrange = [-9000, 9000]', "[-1, 1]", "", "u16 cannot hold"),
        ("zero = 5", "[-1, 1]", "", "a kind"),
    ],
)
def test_a_sensor_that_cannot_do_the_job_is_refused_with_the_rig_file(axis, sensor, travel, limits, said):
    axis.write(sensor, travel, limits)
    with pytest.raises(InputError, match=said):
        load_rig("rig.toml")


def test_a_device_with_an_encoder_is_not_taken_for_absolute(axis):
    rig_file = load_rig("rig.toml")
    bench = axis.bench(rig_file, VirtualClock())
    bench = Bench(bench.machine.plant, device_settings(rig_file.rig, "roboclaw"), bench.clock)
    with pytest.raises(RefusedError, match="the device has an incremental encoder"):
        bench.rig.open()


def test_doctor_measures_noise_across_the_wrap_and_follows_a_reversed_sensor(axis, tmp_path):
    axis.write(f"{SINGLE_TURN}\nreversed = true")
    axis.mounted = SensorSettings(zero=8190, reversed=True)
    for size, status in ((4, "ok"), (60, "warning")):
        axis.faults = [f"flicker:value={size}"]
        found = axis.doctor(tmp_path)
        assert (found["sensor"].status, found["origin"].status) == (status, "warning")
        assert f"{size / 2:.1f} counts of noise" in found["sensor"].found
    rig_file, clock = load_rig("rig.toml"), VirtualClock()
    looks = watch_encoder(axis.bench(rig_file, clock).rig, rig_file.rig, clock)
    _, second = next(looks), next(looks)
    assert abs(second.moved_counts) == 60 and second.moved == -second.moved_counts / COUNTS_PER_UNIT


def test_an_emulators_rig_file_has_its_zero(axis):
    rig_file = load_rig("rig.toml")
    written = write_rig(rig_file, device_settings(rig_file.rig, "modbus-rtu"), Path("emulated.toml"))
    assert (written.rig.sensor.zero, written.limits.origin) == (8192, "stored")


def test_init_writes_a_sensor_with_a_scale_and_a_travel_that_suit_it(axis):
    axis("init", "--sensor", "as5600", "--unit", "deg", rig="a.toml")
    made = load_rig("a.toml")
    assert (made.rig.counts_per_unit, made.limits.travel) == (11.3778, (-110.0, 110.0))
    analog = ("--driver", "modbus", "--sensor", "analog")
    assert "--range" in axis("init", *analog, rig="b.toml", status=2)
    assert "--counts-per-unit" in axis("init", *analog, "--range", "-999,999", rig="b.toml", status=2)
    axis("init", *analog, "--range", "-999,999", "--counts-per-unit", 10, rig="b.toml")
    assert load_rig("b.toml").rig.modbus.position.type == "i16"
