"""`stiction paper`, and the results that it must show."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from stiction.controller.console.main import main
from tests.rigs import stiction


def paper(*arguments):
    return CliRunner().invoke(main, ["paper", *arguments], catch_exceptions=False)


@pytest.fixture(scope="module")
def table():
    return json.loads(paper("--json", "--seeds", "5").stdout)


def line(table, part, scheme, training=None):
    return next(one for one in table[part] if (one["scheme"], one["training"]) == (scheme, training))


def test_every_cell_of_table_1_is_met_and_the_multi_models_are_halved(table):
    cells = [
        one
        for one in table["identification"] + table["control"]
        if one["published"] and one["training"] != "backpropagation"
    ]
    assert len(cells) == 7
    for cell in cells:
        assert cell["whole_run"]["median"] <= cell["published"] / (2 if "fnhmm" in cell["scheme"] else 1), (
            cell
        )


def test_identifiers_beat_the_naive_predictor_on_a_signal_that_they_have_not_seen(table):
    naive = line(table, "identification", "repeat y(k-2)")["unseen_signal"]["median"]
    for scheme in ("fnhmm", "rtnn"):
        assert line(table, "identification", scheme, "ekf")["unseen_signal"]["median"] < naive


def test_inverse_safis_is_a_hundred_times_below_the_papers_best(table):
    scores = line(table, "control", "inverse-safis")
    assert scores["second_half"]["median"] <= 0.0041
    assert scores["second_half"]["median"] < scores["friction_changed"]["median"] < 0.041


@pytest.mark.parametrize("experiment", ["ideal", "heavier, noisy", "no disturbance"])
def test_safis_torque_settles_in_half_the_papers_time_and_halves_a_wrong_models_error(table, experiment):
    runs = {one["scheme"]: one for one in table["scara"] if one["experiment"] == experiment}
    ours = runs["safis-torque"]
    assert max(ours["settling_s"][:2]) <= 0.45
    assert all(peak < limit for peak, limit in zip(ours["peak_torque"], (300, 300, 100), strict=True))
    for wrong in ("low", "high"):
        theirs = runs[f"computed-torque, 20 % {wrong}"]["moving_rms_error"]
        assert all(mine <= other / 2 for mine, other in zip(ours["moving_rms_error"], theirs, strict=True))


def test_prints_the_tables_and_draws_into_a_new_folder():
    Path("paper-figures").mkdir()
    printed = paper("--seeds", "1").stdout
    assert all(word in printed for word in ("direct-fnhmm", "plain gain", "adaptive", "Heavier, noisy"))
    assert not list(Path("paper-figures").iterdir())
    assert [file.read_bytes()[1:4] for file in Path("paper-figures-2").iterdir()] == [b"PNG"] * 6


def test_no_figure_is_overwritten_unasked():
    Path("friction-7-direct.png").write_text("mine")
    refused = paper("--figures", ".")
    assert (refused.exit_code, Path("friction-7-direct.png").read_text()) == (2, "mine")
    assert "--overwrite" in refused.stderr


@pytest.mark.parametrize(("rig", "error"), [("paper", 0.0064), ("scara", 0.005)])
def test_the_built_in_rigs_run_with_no_options(rig, error):
    figures = json.loads(stiction("run", rig, "--fast", "--json"))
    assert figures["fault"] is None
    assert figures["rms_error"] < error
