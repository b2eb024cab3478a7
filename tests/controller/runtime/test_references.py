import pathlib

import numpy as np
import pytest
from scipy.io import savemat

from stiction.controller.runtime.reference.file import Columns, read_reference
from stiction.controller.runtime.reference.path import PATH, path_at
from stiction.controller.runtime.reference.shapes import Scale, make_shape
from stiction.errors import InputError
from stiction.records import allocate

SCALE = Scale(period_s=0.01, start=0.25, centre=0.0, amplitude=1.0, speed=2.0)


def values(text, ticks, axis=0):
    record = allocate(PATH)
    table = make_shape(text, SCALE).load(record, 0.01)
    return np.array([path_at(record, table, axis, tick) for tick in ticks])


@pytest.mark.parametrize(
    ("text", "ticks", "expected"),
    [
        ("step", [0, 49, 50, 999], [0.25, 0.25, 1.0, 1.0]),
        ("Sine:amplitude=2, frequency=0.25,center=1", [0, 100, 300], [1.0, 3.0, -1.0]),
        (
            "trapezoid:to=1.25,time=3,dwell=1",
            [0, 100, 150, 350, 550, 750, 900],
            [0.25, 0.5, 0.75, 1.25, 0.75, 0.25, 0.5],
        ),
        ("s-curve:to=1.25", [0, 25, 50, 150, 450], [0.25, 0.353515625, 0.75, 1.25, 0.75]),
        ("move:to=1.25,time=0.5", [25, 50, 5000], [0.75, 1.25, 1.25]),
        ("constant-speed:speed=-1", [0, 100], [0.25, -0.75]),
        ("hold", [0, 100], [0.25, 0.25]),
    ],
)
def test_shapes(text, ticks, expected):
    assert values(text, ticks) == pytest.approx(expected)


def test_a_move_takes_a_target_per_axis():
    assert [values("move:to=1/2/3", [500], axis)[0] for axis in range(3)] == [1.0, 2.0, 3.0]


def test_the_sine_starts_at_rest_and_has_no_jump_in_speed():
    path, rate = values("sine:frequency=0.3", range(-1, 500)), 2 * np.pi * 0.3 * 0.01
    path[0] = 0.0  # Where it stood before.
    assert np.abs(np.diff(path, 2)).max() < 2.01 * rate**2
    assert path[85:] == pytest.approx(np.sin(rate * np.arange(84, 500)))


def test_the_multisine_stays_within_its_amplitude_and_starts_almost_at_rest():
    path = values("multi-sine:amplitude=2", range(3000))
    assert 1.5 < np.abs(path).max() <= 2.0
    assert abs(path[1]) < 0.15 * np.abs(np.diff(path)).max()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("sine:amp=1", "It takes: amplitude, frequency, centre"),
        ("sine:amplitude=nan", "not a finite number"),
        ("sine:frequency=80", "at most 25 Hz"),
        ("move:time=1e12", "must lie between"),
        ("zigzag", "neither a file nor one of"),
    ],
)
def test_a_bad_shape_is_explained(text, complaint):
    with pytest.raises(InputError, match=complaint):
        make_shape(text, SCALE)


def read(content, columns=Columns(), speed_mode=False):  # noqa: B008
    file = pathlib.Path("path.csv")
    file.write_text(content)
    return read_reference(file, columns, 0.01, "rad", speed_mode).table[:, 0]


@pytest.mark.parametrize(
    "content",
    [
        "time_s,position\n0,0\n0.5,1\n2,-0.5\n",
        "My path\n\nTIME_S;Position\n10;0\n10,5;1\n\n12;-0,5\n",
        "position (rad)\ttime (ms)\n0\t0\n1\t500\n-0.5\t2000\n",
    ],
)
def test_corners_are_joined_by_straight_lines_however_the_file_is_saved(content):
    assert read(content) == pytest.approx(np.interp(np.arange(201) * 0.01, [0, 0.5, 2], [0, 1, -0.5]))


def test_close_samples_are_joined_by_a_curve():
    sampled_s, ticks_s = np.arange(41) * 0.05, np.arange(201) * 0.01
    path = read("time_s,position\n" + "".join(f"{t},{np.sin(3 * t)}\n" for t in sampled_s))
    straight = np.interp(ticks_s, sampled_s, np.sin(3 * sampled_s))
    assert np.abs(path - np.sin(3 * ticks_s)).sum() < 0.25 * np.abs(straight - np.sin(3 * ticks_s)).sum()


def test_columns_of_a_mat_file_can_be_chosen():
    savemat("path.mat", {"clock": np.arange(1001) * 1e-3, "wanted": np.arange(1001) * 2e-3})
    path = read_reference(pathlib.Path("path.mat"), Columns("clock", "wanted"), 0.01, "m", False)
    assert path.table[:, 0] == pytest.approx(np.arange(101) * 0.02)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("time_s,speed\n0,0\n1,1\n", "--mode speed"),
        ("time_s,position (deg)\n0,0\n1,90\n", "Convert it to rad"),
        ("time_s,position\n0,0\n2,1\n1,0\n", "line 4: the time goes back"),
        ("time_s,position\n0,0\n1,nan\n2,0\n", "line 3"),
        ("time_s,position\n0,0\n1e9,1\n", "may last"),
        ("a,position\n0,0\n1,1\n", "--time"),
    ],
)
def test_a_bad_file_is_explained(content, complaint):
    with pytest.raises(InputError, match=complaint):
        read(content)
