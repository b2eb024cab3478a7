"""A tuned spring or weight stays where it is on the machine, wherever 0 is put."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from stiction.controller.supervisor.rigfile import load_rig
from stiction.controller.supervisor.session import Session
from stiction.controller.supervisor.stored.tuning import load_tuning, save_tuning
from stiction.errors import RefusedError
from tests.controller.supervisor.stored.test_origin import DEVICE
from tests.rigs import write_rig

LOADS = {"arm": {"gravity": 0.04, "gravity_rate": 1.0, "gravity_phase_rad": 0.3}, "spring": {"spring": 0.01}}


def rig(travel="[-6.0, 6.0]", epoch="first", limits=""):
    Path("device.py").write_text(DEVICE)
    Path("device.json").write_text(f'{{"count": 100, "epoch": "{epoch}", "flags": 0}}')
    path = Path(write_rig(driver="device.py:Device", limits=limits, gains=False, more=""))
    path.write_text(path.read_text().replace("[-6.0, 6.0]", travel))
    return load_rig(path)


def home(rig_file, position):
    with Session(rig_file) as session:
        session.origin.set(position)


def tune(rig_file, **load):
    tuning = load_tuning(load_rig("gearmotor"))
    save_tuning(rig_file, replace(tuning, model=replace(tuning.model, **load)))
    return replace(tuning.model, **load)


def armed_model(rig_file):
    with Session(rig_file) as session:
        return session.job().model


@pytest.mark.parametrize("load", LOADS)
@pytest.mark.parametrize(("before", "after"), [("[-6.0, 6.0]", "[-4.0, 8.0]"), ('"none"', '"none"')])
def test_the_load_follows_a_new_zero(load, before, after):
    home(rig(before), 0.0)
    tuned = tune(rig(before), **LOADS[load])
    home(rig(after), 0.5)
    home(rig(after), 2.0)
    model = armed_model(rig(after))
    assert [model.load_at(at + 2.0) for at in (-3, 1)] == pytest.approx([tuned.load_at(at) for at in (-3, 1)])


def test_a_count_that_moved_without_the_limits_does_not_arm_even_if_the_rig_is_open():
    home(rig(), 0.0)
    tune(rig(), **LOADS["arm"])
    with Session(rig()) as session:
        session.job()
        session.origin.set(2.0)
        with pytest.raises(RefusedError, match=r"moved by 2 rad and limits.position by 0.*stiction tune"):
            session.state.check()


def test_homing_after_a_lost_count_keeps_the_load_unless_the_limits_have_moved():
    home(rig(), 0.0)
    tuned = tune(rig(), **LOADS["arm"])
    home(rig(epoch="second"), 2.0)
    assert armed_model(rig("[-5.0, 3.0]", "second")) == tuned
    with pytest.raises(RefusedError, match="no longer known"):
        armed_model(rig("[-4.0, 8.0]", "second"))


def test_a_small_correction_or_a_rig_with_no_such_load_still_arms():
    home(rig(), 0.0)
    tune(rig(), **LOADS["arm"])
    home(rig(), 0.05)
    assert armed_model(rig()).gravity_phase_rad == pytest.approx(0.25)
    tune(rig())
    home(rig(), 3.0)
    assert armed_model(rig())


def test_an_origin_at_the_start_is_refused_only_with_such_a_load():
    rig_file = rig(limits='origin = "start"')
    tune(rig_file, gravity=0.002, gravity_rate=1.0)
    assert armed_model(rig_file)
    tune(rig_file, **LOADS["spring"])
    with pytest.raises(RefusedError, match="Remove that line"):
        armed_model(rig_file)


@pytest.mark.parametrize("direction", [1, -1])
def test_the_load_follows_a_new_zero_of_an_absolute_sensor(direction):
    def with_sensor(zero, travel):
        path = rig(travel).path
        table = f'[rig.sensor]\nkind = "analog"\nrange = [0, 65535]\nzero = {zero}\n'
        path.write_text(f"{path.read_text()}\n{table}reversed = {str(direction < 0).lower()}\n")
        return load_rig(path)

    tuned = tune(before := with_sensor(30000, "[-6.0, 6.0]"), **LOADS["spring"])
    zero = round(30000 - direction * 2.0 * before.rig.counts_per_unit)
    assert load_tuning(with_sensor(zero, "[-4.0, 8.0]")).model.load_at(3.0) == pytest.approx(
        tuned.load_at(1.0), abs=1e-4
    )
