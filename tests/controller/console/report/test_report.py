"""`stiction report`: its measures against known answers, its conclusions and its files."""

from pathlib import Path

import numpy as np
import pytest

from stiction.controller.console.report import files
from stiction.controller.console.report.charts import sections
from stiction.controller.console.report.conclusion import conclusion, remarks
from stiction.controller.console.report.digest import Digest
from stiction.controller.console.report.events import MAX_EVENTS
from stiction.controller.runtime import recording as recording_reader
from stiction.controller.runtime.guard.faults import Fault
from stiction.controller.runtime.recording import Recording
from stiction.controller.runtime.recording import writer as recording_writer
from stiction.controller.runtime.rows import Change, State
from stiction.firmware_bridge.rig import DeviceFlag
from tests.controller.console.report.made_up import (
    MODEL,
    RATE_RAD_S,
    friction,
    record,
    report,
    sine_run,
    tripped,
)
from tests.recordings import HOSTILE_NAME


@pytest.fixture(params=[97, 20_000], ids=["in small batches", "in one batch"])
def digest(request, monkeypatch):
    """No measure may depend on where the batches end."""
    monkeypatch.setattr(recording_writer, "CHUNK_ROWS", request.param)
    monkeypatch.setattr(recording_reader, "BATCH_ROWS", request.param)
    return lambda rows, **more: Digest(Recording(record(rows, **more)))


def test_errors_count_only_while_armed(digest):
    rows = sine_run()
    rows["state"][:500], rows["error"][:500] = State.DISARMED, 0.0
    tracking, errors = digest(rows).axes[0].tracking, rows["error"][:, 0]
    assert tracking.rms() == pytest.approx(np.sqrt(np.mean(errors[500:] ** 2)))
    assert tracking.rms(0.75) == pytest.approx(np.sqrt(np.mean(errors[7500:] ** 2)))
    assert tracking.worst == np.abs(errors[500:]).max()


def test_thinning_keeps_single_spikes(digest):
    rows = sine_run()
    rows["error"][[1234, 8765], 0] = 5.0, -3.0
    line = digest(rows).axes[0].signals.line("error", "", "")
    (starts, ends), (lows, highs) = line.stretches, line.bounds
    assert (starts <= ends).all() and (ends[:-1] < starts[1:]).all() and (highs.max(), lows.min()) == (5, -3)
    for at, time_s in ((highs.argmax(), 12.34), (lows.argmin(), 87.65)):
        assert starts[at] <= time_s <= ends[at] < starts[at] + 0.07


def test_each_reversal_is_found_once(digest):
    reversals = digest(sine_run()).axes[0].reversals
    times, peaks = reversals.peaks("", "").curve
    assert times == pytest.approx(np.arange(1, 100, 2))
    assert peaks == pytest.approx(0.01 / (1 + times - 0.25))
    _, first, last = reversals.first_and_last()
    assert (np.sign(first) == np.where(reversals.lags_s < 0, -1, 1)).all()
    assert (np.abs(last) < np.abs(first) / 10).all()


def test_many_reversals_are_thinned_alike_from_first_to_last(digest):
    rows = sine_run()
    rows["reference_speed"][:, 0] = (-1) ** rows["tick"]
    rows["error"][:, 0] = np.where(rows["tick"] % 150, 1.0, 2.0)
    line = digest(rows).axes[0].reversals.peaks("", "")
    assert line.style == "ranges" and len(line.curve[0]) == 100
    assert set(line.bounds[1][:-1]) == {2.0} and np.ptp(np.diff(line.curve[0][1:])) < 0.02


def test_the_friction_curve_and_its_drift_are_the_true_ones(digest):
    found = digest(sine_run(9600), model=MODEL | {"back_emf": 0.0}).friction
    for way in (1, -1):
        for parts, middle_s in ((slice(4), 16.0), (slice(-4, None), 80.0)):
            speeds, sizes = found.curve(way, parts)
            sliding = speeds > 0.15
            assert sliding.sum() > 5
            assert sizes[sliding] == pytest.approx(way * friction(way * speeds[sliding], middle_s), abs=5e-4)
        assert np.polyfit(*found.drift(way), 1)[0] == pytest.approx(-0.0002, rel=0.02)


def test_friction_that_grows_with_the_load_is_in_the_tuned_curve_and_is_no_drift(digest):
    rows, spring, share = sine_run(9600), MODEL["spring"], 2.0
    rows["position"][4800:, 0] += 3.0  # The same swing, further up the spring.
    position, way = rows["position"][:, 0], np.sign(rows["reference_speed"][:, 0])
    inertia = -(RATE_RAD_S**2) * rows["target"][:, 0] / MODEL["gain"]
    rows["command"][:, 0] = -(inertia + spring * position + way * (0.1 + share * spring * abs(position)))
    rows["fresh"][4790:4810] = 0
    levels = dict.fromkeys(("coulomb_forward", "coulomb_backward"), 0.1)
    found = digest(rows, model=MODEL | levels | {"lag_s": 0.0, "friction_per_load": share}).friction
    for way in (1, -1):
        speeds, sizes = found.curve(way)
        sliding = speeds > 0.15
        assert sizes[sliding].min() > 0.15
        assert way * found.tuned(way * speeds[sliding]) == pytest.approx(sizes[sliding], abs=2e-3)
        assert np.ptp(found.drift(way)[1]) < 2e-3


def test_friction_is_left_out_without_a_tuning_to_give_its_sign_and_the_inertia(digest):
    assert "friction" not in [section.name for section in sections({"a": digest(sine_run(999), model=None)})]


def test_percentiles_are_within_one_percent(digest):
    rows = sine_run()
    lateness = digest(rows).lateness
    for percent in (50, 99):
        assert lateness.percentile(percent) == pytest.approx(
            np.percentile(rows["lateness_us"], percent), rel=0.01
        )
    assert (lateness.most, lateness.bars("", "").curve[1].sum()) == (rows["lateness_us"].max(), len(rows))


def test_events_are_told_with_their_ticks(digest):
    rows = tripped(sine_run(1000))
    rows["fresh"][97:99] = 0
    rows["change"][100], rows["change_value"][100, 0] = Change.SET_POINT, 1.5
    rows["change"][190:230:10], rows["change_value"][190:230:10, 0] = Change.JOG, -2.0
    rows["change"][300], rows["change_value"][300, :4] = Change.GAINS, (1, 2, 3, 0.01)
    rows["change"][400], rows["change_value"][400, 0] = Change.LEARNING, 1
    run = digest(rows[np.r_[:485, 488:1000]])
    assert [(round(100 * event.time_s), event.text) for event in sorted(run.events.listed)] == [
        (0, "Armed"),
        (97, "No valid reply from the device"),
        (100, "Set-point 1.5"),
        (190, "Jog at -2"),
        (300, "Gains kp = 1, ki = 2, kd = 3, filter_s = 0.01"),
        (400, "Learning frozen"),
        (488, "Skipped ticks: 3"),
        (999, "Fault 6, stall"),
    ]
    assert (run.events.missed_ticks, run.lost_replies) == (3, 2)


def test_a_fault_shows_its_last_five_seconds_after_any_flood_of_events(digest):
    rows = tripped(sine_run())
    rows["fresh"][::2] = 0
    events = digest(rows).events
    assert len(events.listed) == MAX_EVENTS + 2 and max(events.listed).text == "Fault 6, stall"
    (lead_up,) = events.lead_ups
    assert lead_up.axes[0]["command"].tolist() == rows["command"][-501:, 0].tolist()


def test_a_lost_loop_shows_its_last_seconds_too(digest):
    (lead_up,) = digest(sine_run(300), ending={"fault": "Fault 23, loop_lost"}).events.lead_ups
    assert len(lead_up.axes[0]["tick"]) == 300 and (lead_up.stop.title, lead_up.stop.time_s) == (
        "Stopped",
        2.99,
    )


LIMITS = {"position": [-2.0, 3.0], "speed": 9.0, "following_error": 0.5, "current_a": 4.0}


@pytest.mark.parametrize(
    ("fault", "field", "value", "title", "shown", "limit"),
    [
        (Fault.TRAVEL, "position", -2.1, "Position", -2.1, -2.0),
        (Fault.COASTING, "position", 2.9, "Position", 2.9, 3.0),
        (Fault.OVERSPEED, "speed", -9.5, "Speed", -9.5, -9.0),
        (Fault.OVERCURRENT, "current_a", 4.5, "Current", 4.5, 4.0),
        (Fault.LINK_LOST, "fresh", 0, "Time since a reply", 1, None),
        (Fault.OVERRUN, "write_us", 2e5, "Time that a tick took", 0.2, None),
        (Fault.ESTOP, "flags", DeviceFlag.ESTOP, "Emergency stop open", 1, None),
        (Fault.DEVICE_FAULT, "device_code", 64, "Device's fault bits", 64, None),
        (Fault.ENCODER_JUMPS, "count", 700, "Step of the sensor's reading", 700, None),
    ],
)
def test_a_faults_first_chart_is_what_tripped(fault, field, value, title, shown, limit):
    rows = tripped(sine_run(300))
    rows["fault"][-1], rows[field][-1] = fault, value
    (chart,), *_ = sections({"a": Digest(Recording(record(rows, limits=LIMITS)))})[-1].rows
    assert (chart.title, chart.lines[-1].curve[1][-1]) == (title, shown)
    assert [level.value for level in chart.levels] == [limit] * bool(limit)
    assert [(mark.kind, mark.start) for mark in chart.marks] == [("fault", 2.99)]


@pytest.mark.parametrize("fault", list(Fault)[1:])
def test_every_fault_is_named_and_drawn(fault):
    rows = tripped(sine_run(20))
    rows["fault"][-1] = fault
    runs = {"a": Digest(Recording(record(rows)))}
    title = f"Fault {fault}, {fault.name.lower()}"
    assert sections(runs)[-1].title.startswith(title) and title in next(remarks(runs)).text


def test_the_way_to_a_set_point_and_a_last_stop_are_no_path_that_was_missed():
    steered, stopped = sine_run(1000), sine_run(1000)
    steered["target"], steered["change"][10] = 5.0, Change.SET_POINT
    stopped["target"][800:] -= 0.01 * stopped["reference_speed"][800:]
    stopped["error"] *= 0.01
    for number, rows in enumerate((steered, stopped)):
        runs = {"a": Digest(Recording(record(rows, f"{number}.mcap")))}
        assert conclusion(runs).tone == "plain" and not list(remarks(runs))


def test_a_speed_that_was_not_reached_is_not_called_followed():
    rows = sine_run(1000)
    rows["target"][:, 0] += 0.01 * 7.0
    tone, text = conclusion({"a": Digest(Recording(record(rows, speed_mode=True)))})
    assert tone == "warning" and "did not follow" in text and "7 rad/s RMS" in text


def test_an_open_loop_run_claims_no_error():
    runs = {"a": Digest(Recording(record(sine_run(300), law="OpenLoop")))}
    assert "error" not in conclusion(runs).text
    assert [chart.title for (chart,) in sections(runs)[0].rows] == ["Position", "Speed", "Command"]


@pytest.mark.parametrize(
    ("scales", "settings", "verdict", "caveat"),
    [
        ({"error": 0.5}, {}, "b tracked best", None),
        ({"error": 1.05}, {}, "a and b tracked about equally well", None),
        ({"target": 1.2, "reference": 1.2}, {}, "cannot be ranked", "path A for a; path B for b"),
        ({}, {"rig_name": "other"}, "cannot be ranked", "bench for a; other for b"),
        ({}, {"rig_file": "[limits]\nspeed = 1"}, "cannot be ranked", "bench with other settings for b"),
        ({"error": 2}, {"learning": "frozen"}, "a tracked best", "on for a; frozen for b"),
        ({"error": 2}, {"earlier_learning": True}, "a tracked best", "from earlier learning, for b"),
    ],
)
def test_runs_are_ranked_only_if_they_are_alike(scales, settings, verdict, caveat):
    rows = sine_run(500)
    for name, scale in scales.items():
        rows[name] *= scale
    logs = record(sine_run(500), "a.mcap", law="adaptive"), record(rows, "b.mcap", law="adaptive", **settings)
    runs = files.read_runs([Path(log) for log in logs])
    assert verdict in conclusion(runs).text
    assert [caveat in remark.text for remark in remarks(runs)] == [True] * bool(caveat)


def test_runs_in_other_units_share_no_chart():
    runs = files.read_runs([Path(record(sine_run(900), f"{unit}.mcap", unit=unit)) for unit in ("mm", "rad")])
    progress = next(section for section in sections(runs) if section.name == "progress")
    assert [(chart.y_label, len(chart.lines)) for (chart,) in progress.rows] == [("mm", 1), ("rad", 1)]


def test_a_run_too_long_for_one_page_says_how_to_reach_its_ticks(monkeypatch):
    monkeypatch.setattr(files, "MAX_PAGE_TICKS", 9000)
    rows = tripped(sine_run())
    log = Path(record(rows, ending={"fault": "Fault 6, stall"}))
    assert "--from and --to" in sections(files.read_runs([log]))[0].note
    runs = files.read_runs([log], (50.0, 52.0))
    times, commands = sections(runs)[0].rows[2][0].lines[0].curve
    assert times == pytest.approx(rows["time_s"][5000:5201]) and conclusion(runs).tone == "plain"
    assert commands == pytest.approx(rows["command"][5000:5201, 0], abs=1e-5)


def test_a_recording_of_the_first_release_has_a_whole_report(shared):
    runs = files.read_runs([shared / "released/run.mcap"])
    assert {"tracking", "friction"} <= {section.name for section in sections(runs)}
    assert "followed the reference" in conclusion(runs).text


def test_speed_mode_shows_speeds_and_an_arm_shows_each_axis():
    speeds = sections({"a": Digest(Recording(record(sine_run(500), speed_mode=True)))})[0].rows[0][0]
    assert (speeds.title, speeds.y_label) == ("Speed", "rad/s")
    arm = sections({"a": Digest(Recording(record(sine_run(500), "arm.mcap", axes=3)))})
    assert {"tracking-axis1", "tracking-axis3"} <= {section.name for section in arm}


def test_the_default_page_never_replaces_one():
    record(sine_run(200))
    assert [report("run.mcap").stdout for _ in range(2)] == ["run.html\n", "run-2.html\n"]


@pytest.mark.parametrize(("out", "start"), [("fig.png", b"\x89PNG"), ("fig.pdf", b"%PDF")])
def test_figures(out, start):
    logs = [
        record(tripped(sine_run(700)), unit="$\\nope$ 度"),
        record(sine_run(500), "b.mcap", law=HOSTILE_NAME),
    ]
    written = report(*logs[: 1 + out.endswith("pdf")], "-o", out).stdout.split()
    names = ["", "-progress", "-reversals", "-friction", "-timing", "-fault1"]
    assert written == [out.replace(".", f"{name}.") for name in names]
    assert all(Path(name).read_bytes().startswith(start) for name in written)


def test_a_run_that_goes_only_one_way_has_no_chart_of_the_other():
    log = record(sine_run(90))
    friction = next(one for one in sections(files.read_runs([Path(log)])) if one.name == "friction")
    assert [chart.title for chart in friction.rows[0]] == ["Forward friction", "Mean friction"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.mcap"], "Cannot read"),
        (["run.mcap", "-o", "out.docx"], ".html, .png"),
        (["run.mcap", "-o", "old-timing.png"], "--overwrite"),
        (["run.mcap", "-o", "old.png"], "old-timing.png exists"),
        (["run.mcap", "-o", "absent/out.html"], "Cannot write"),
        (["still.mcap"], "its period is 0"),
        (["run.mcap", "--from", "9"], "no ticks between"),
        (["run.mcap", "--from", "1", "--to", "0.5"], "no ticks between"),
        (["run.mcap", "--from", "nan"], "no ticks between"),
        (["run.mcap"] * 9, "at most 8"),
    ],
)
def test_mistakes_change_no_file(arguments, message):
    record(sine_run(200))
    record(sine_run(2), "still.mcap", period_s=0)
    Path("old-timing.png").write_text("precious")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = report(*arguments)
    assert result.exit_code == 2 and message in result.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
