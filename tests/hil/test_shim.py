"""The shim's sense of time, and the faults' schedule."""

import random

import numpy as np
import pytest

from stiction.controller.supervisor.assemble import build_plant
from stiction.controller.supervisor.rigfile import load_rig
from stiction.errors import InputError
from stiction.firmware_bridge.rig import DeviceFlag, new_sample
from stiction.hil.faults import Injection
from stiction.hil.scenario import Scenario, gather_faults, load_scenario, parse_fault
from stiction.hil.shim import Shim
from tests.benches import GEARMOTOR, PERIOD_S, Stand


def counts_at(times_s):
    now = [times_s[0] - PERIOD_S]
    shim, sample, counts = Shim(build_plant(GEARMOTOR), PERIOD_S, lambda: now[0]), new_sample(), []
    shim.open()
    shim.arm()
    for tick, now[0] in enumerate(times_s):
        shim.read(sample)
        shim.write(np.array([np.sin(tick / 9)]))
        counts.append(int(sample["count"][0]))
    return counts


@pytest.mark.parametrize("seed", range(5))
def test_late_ticks_change_nothing_and_skipped_ones_count(seed):
    luck = random.Random(seed)
    ticks = [tick for tick in range(300) if tick % 50 not in (40, 41, 42)]
    late = [1234.5 + (tick + 0.5 * luck.random() ** 4) * PERIOD_S for tick in ticks]
    assert counts_at(late) == counts_at([tick * PERIOD_S for tick in ticks])
    assert counts_at(late) != counts_at([tick * PERIOD_S for tick in range(len(ticks))])


def test_every_axis_of_an_arm_is_driven_and_cut():
    shim = Shim(build_plant(load_rig("scara")), PERIOD_S, lambda: 0.0)
    assert shim.open().axes == 3
    shim.arm()
    shim.write(np.array([0.1, np.nan, -0.3]))
    assert list(shim.machine.commands) == [0.1, 0.0, -0.3]
    shim.disarm()
    assert not shim.machine.commands.any()


def test_a_faults_clock_starts_with_the_first_command_that_is_not_zero():
    stand = Stand("shim", "estop:at=0.095,for=0.05").armed()
    assert not stand.ticks(50, 0.0)["flags"].any()
    assert list(np.flatnonzero(stand.ticks(30, 0.1)["flags"])) == [10, 11, 12, 13, 14]


def test_a_switch_opens_at_its_position():
    samples = Stand("shim", "limit-high:value=1", "limit-low:value=-1").armed().ticks(40, 0.3)
    assert list(samples["flags"]) == list(DeviceFlag.LIMIT_HIGH * (samples["position"][:, 0] >= 1))
    assert samples["flags"][-1]


def test_a_ramp_slews_the_output_and_a_dead_watchdog_leaves_it_on():
    stand = Stand("shim", "ramp:value=2", "dead-watchdog").armed()
    stand.tick(0.8)
    assert stand.truth_after(1.0).command == pytest.approx(0.5)
    assert stand.truth_after(1.0).command == 0.8


def test_an_encoder_that_returns_has_lost_the_counts_in_between():
    samples = Stand("shim", "encoder-dead:at=0.1,for=0.1").armed().ticks(40, 0.3)
    steps = np.diff(samples["count"][:, 0])
    assert not steps[10:20].any() and 0 < steps[20:].min() and steps.max() < 100


def test_chance_follows_the_seed():
    def fresh(seed):
        return list(Stand("shim", "lost:chance=0.25", seed=seed).armed().ticks(1000)["fresh"])

    assert fresh(1) == fresh(1) != fresh(2) and 700 < sum(fresh(1)) < 800


def test_the_command_line_and_a_file_say_the_same(tmp_path):
    file = tmp_path / "jam.toml"
    file.write_bytes(
        b'\xef\xbb\xbfseed = 4\r\n[[fault]]\r\nkind = "supply-drop"\r\nat_s = 2\r\nfor_s = 0.5\r\n'
    )
    wanted = Injection(kind="supply-drop", at_s=2.0, for_s=0.5)
    assert gather_faults((" Supply_Drop: at=2, for=.5,",), file, None) == Scenario(
        seed=4, fault=(wanted, wanted)
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("jelly", "is not a known fault. Choose from"),
        ("jam:2", "as in jam:at=2"),
        ("jam:at=1,at_s=2", "each setting once"),
        ("jam:when=1", "unknown field when"),
        ("jam:at=-1", ">= 0"),
        ("jam:at=inf", "finite"),
        ("jam:value=1", "takes no value"),
        ("lost:chance=5", "<= 1"),
        ("ramp:value=0", "must be positive"),
        ("wrap:value=99", "too large"),
    ],
)
def test_a_wrong_fault_is_explained(text, words):
    with pytest.raises(InputError, match=words):
        parse_fault(text)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"[[faults]]", "unknown field"),
        (b" ", "is empty"),
        (b"[fault]\nkind='jam'", r"\[\[fault\]\]"),
        (b"\xff", "UTF-8"),
        (None, "Cannot read"),
    ],
)
def test_a_wrong_scenario_is_explained(tmp_path, content, words):
    if content:
        (tmp_path / "s.toml").write_bytes(content)
    with pytest.raises(InputError, match=words):
        load_scenario(tmp_path / "s.toml", Scenario)
