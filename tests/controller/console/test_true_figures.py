"""The figures of `tune` and `run` describe the rig, and not its encoder or the method."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import stiction
from stiction.controller.console.main import main
from stiction.controller.supervisor.rigfile import load_rig


def printed(words):
    result = CliRunner().invoke(main, [*words.split(), "--fast", "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_the_speed_error_is_not_the_encoders_step(shared):
    """One count in a tick is 2.5 rev/s."""
    shutil.copyfile(shared / "cases/speed-error-figure.toml", "rig.toml")
    printed("tune rig.toml --yes")
    steady = printed("run rig.toml --mode speed --reference constant-speed:speed=1 --duration 20")
    assert steady["rms_error"] < 0.1
    # No motor follows a reversal every tenth of a second without error, and that still shows.
    shaken = printed(
        "run rig.toml --mode speed --reference sine:amplitude=2,frequency=5 --law pid --duration 5"
    )
    assert shaken["rms_error"] > 2 * steady["rms_error"]


def tuned(shared, name):
    shutil.copyfile(shared / f"cases/{name}.toml", "rig.toml")
    found = printed("tune rig.toml --yes")
    return found, json.loads(Path("rig.tuning.json").read_text())["tuning"]["model"]


def test_a_plain_flywheel_is_given_no_part_that_it_lacks(shared):
    found, model = tuned(shared, "flywheel-notes")
    assert not any(model[part] for part in ("ripple_period", "dead_zone", "resonance_hz"))
    assert "no current" not in str(found)


@pytest.mark.parametrize(("law", "ripple"), [("maxwell-slip", 0.0), ("lugre", 0.15)])
def test_tune_and_identify_find_the_same_contact_in_one_recording(shared, law, ripple):
    text = (shared / "cases/maxwell-slip.toml").read_text().replace("maxwell-slip", law)
    Path("rig.toml").write_text(f"{text}\nripple = {ripple}\n")
    found = printed("tune rig.toml --yes")
    result = CliRunner().invoke(main, ["identify", found["recording"], "--json"], catch_exceptions=False)
    best = json.loads(result.stdout)["best"]
    assert best["model"].startswith(law) and found["model"]["contact"] == law
    for term, true in {
        "breakaway_forward": 0.128,
        "breakaway_backward": 0.1088,
        "stribeck_speed": 0.5,
    }.items():
        assert best["intervals"][term][0] < true < best["intervals"][term][1]
        assert best[term] == pytest.approx(true, rel=0.02)
        assert found["model"][term] == pytest.approx(true, rel=0.06)
    for term, true in {"gain": 500, "friction": 0.074, "breakaway": 0.1184, "stribeck_speed": 0.5}.items():
        assert found["intervals"][term][0] < true < found["intervals"][term][1]
    assert load_rig(found["twin"]).sim.friction.ripple == pytest.approx(ripple, abs=0.01)


def test_the_laws_friction_curve_falls_as_the_rig_warms_up(shared):
    """At 0.1 rad/s the plant's friction falls from 0.167 of full command to 0.130."""
    tuned(shared, "warm-up")
    run = stiction.run("rig.toml", "adaptive", "sine:amplitude=2,frequency=0.3", duration_s=300, fast=True)
    assert run.law.friction_curve(np.array([0.1]))[0] == pytest.approx(0.130, abs=0.012)
