"""The report in Chromium: what a reader sees and reads off is what the recording holds."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect
from pypdf import PdfReader

from stiction.controller.console.main import main
from stiction.controller.runtime.recording import Recording
from stiction.controller.runtime.rows import State
from stiction.controller.supervisor.rigfile import load_rig
from stiction.controller.supervisor.steering import remote
from stiction.hil.faults import Injection
from tests.controller.console.browser import DESK, PHONE, Fingers, fits, is_drawn, opened, point
from tests.controller.console.report.made_up import record, report, sine_run, tripped
from tests.recordings import HOSTILE_NAME, random_rows
from tests.rigs import emulated, eventually, started

NUMBER = r"-?[\d.]+(?:e[-+]\d+)?"
A4_POINTS = 595
FIELDS = {"feed-forward": "learned", "asked for": "target"}


def url(*logs):
    return Path(report(*map(str, logs)).stdout.strip()).resolve().as_uri()


def stiction(line, status=0):
    result = CliRunner().invoke(main, [*line.split(), "--fast", "--json"], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def hour(tmp_path_factory):
    """The page and the rows of an hour on an endless axis. The noise makes every tick unlike the next."""
    rows, random, folder = sine_run(360_000), np.random.default_rng(1), tmp_path_factory.mktemp("hour")
    for name in ("target", "reference", "position"):
        rows[name][:, 0] += 20.0 * rows["time_s"]
    rows["error"][:, 0], rows["feedback"][:, 0] = random.normal(0, [[1e-3], [0.02]], (2, len(rows)))
    rows["error"][123_456, 0] = 0.25
    rows["position"] -= rows["error"]
    rows["learned"] = rows["command"] - rows["feedback"]
    rows = np.delete(rows, slice(200_000, 200_100))
    report(str(record(rows, folder / "hour.mcap")), "-o", str(folder / "hour.html"))
    return (folder / "hour.html").as_uri(), rows


def chart(section, number):
    return f"#{section} .chart >> nth={number}"


def window(page, section="tracking", number=0):
    """The times at the edges of a chart, once it has all that it is to draw."""
    expect(page.locator("body[aria-busy=true]")).to_have_count(0)
    return page.evaluate(
        "([name, at]) => (({min, max}) => [min, max])(views.get(name).charts[at].plot.scales.x)",
        [section, number],
    )


def go_to(page, from_s, to_s):
    for field, value in zip(page.locator("#tracking .toolbar input").all(), (from_s, to_s), strict=True):
        field.fill(str(value))
        field.press("Enter")
    assert window(page) == pytest.approx([from_s, to_s])


def read(page, selector, across):
    page.mouse.move(*point(page, f"{selector} >> .u-over", across))
    return page.locator(f"{selector} >> output").text_content()


def check(readout, rows):
    """Each value is its tick's, to the last digit shown, and each range is that of its ticks.

    Returns how many ticks it speaks of.
    """
    first_s, last_s, values = re.fullmatch(f"({NUMBER})(?: to ({NUMBER}))? s: (.*)", readout).groups()
    ticks = rows[
        slice(*np.searchsorted(rows["time_s"], [float(first_s) - 1e-6, float(last_s or first_s) + 1e-6]))
    ]
    for value in values.split(", "):
        label, low, high = re.fullmatch(f"([a-z -]+) ({NUMBER})(?: to ({NUMBER}))?", value).groups()
        true = ticks[FIELDS.get(label, label)][:, 0]
        assert bool(high) == bool(last_s) and len(true), readout
        # A range is rounded outward. A tick on an endless axis keeps its small digits.
        within = max(0.03 * np.ptp(true), 1e-5) if high else {"error": 1e-5}.get(label, 1e-4)
        assert [float(low), float(high or low)] == pytest.approx([true.min(), true.max()], abs=within), (
            readout
        )
    return len(ticks)


def test_at_every_zoom_of_an_hour_a_readout_is_a_tick_or_a_range_of_ticks(browser, hour):
    address, rows = hour
    with opened(browser, address) as page:
        zooms = {
            (): 225,
            (900, 2400): 225,
            (1000, 1500): 63,
            (1200, 1300): 13,
            (1190, 1250): 1,
            (3598, 3599.9): 1,
        }
        for times, ticks in zooms.items():
            if times:
                go_to(page, *times)
            for across in (0.13, 0.87):
                read(page, chart("tracking", 0), across)
                readouts = page.locator("#tracking output").all_text_contents()
                assert [check(readout, rows) for readout in readouts] == pytest.approx([ticks] * 3, abs=1)
        go_to(page, 1234.51, 1234.61)
        assert read(page, chart("tracking", 1), 0.5) == "1234.56 s: error 0.25"
        assert is_drawn(page, chart("tracking", 1))


def test_nothing_is_drawn_or_read_where_ticks_are_missing(browser, hour):
    with opened(browser, hour[0]) as page:
        go_to(page, 1999, 2002)
        assert read(page, chart("tracking", 0), 0.5) == "" != read(page, chart("tracking", 0), 0.9)
        go_to(page, 2000.2, 2000.8)
        assert not is_drawn(page, chart("tracking", 0))


def test_the_mouse_and_the_keyboard_zoom_read_and_go_back(browser, hour):
    address, rows = hour
    with opened(browser, address) as page:
        whole, over = window(page), f"{chart('tracking', 1)} >> .u-over"
        page.mouse.move(*point(page, over, 0.25))
        page.mouse.down()
        page.mouse.move(*point(page, over, 0.5), steps=2)
        page.mouse.up()
        assert window(page) == pytest.approx(np.interp([0.25, 0.5], [0, 1], whole), abs=5)
        page.mouse.dblclick(*point(page, over))
        page.mouse.move(0, 0)
        assert window(page) == whole

        page.locator("#tracking .toolbar input").last.focus()
        for key in ["Tab", *"+" * 13]:
            page.keyboard.press(key)
        start_s, end_s = window(page)
        assert end_s - start_s == pytest.approx(np.ptp(whole) / 2**13)
        times = []
        for _ in range(3):
            page.keyboard.press("ArrowRight")
            readout = page.locator("#tracking output").first.text_content()
            assert check(readout, rows) == 1
            times.append(float(readout.split()[0]))
        assert np.diff(times) == pytest.approx(0.01)
        page.keyboard.press("Shift+ArrowLeft")
        assert window(page)[1] == pytest.approx((start_s + end_s) / 2)
        page.keyboard.press("0")
        assert window(page) == whole


def test_fingers_zoom_into_an_hour_and_a_tap_reads_a_tick(browser, hour):
    address, rows = hour
    with opened(browser, address, PHONE) as page:
        fingers, over = Fingers(page), f"{chart('tracking', 0)} >> .u-over"
        for shares, steps in (
            ([0.2, 0.4], [[0.2], [0.3], [0.4]]),
            ([0.4375, 0.5625], [[0.45, 0.55], [0.3, 0.7], [0.1, 0.9]]),
            ([0.5, 0.75], [[0.5], [0.6], [0.75]]),
        ):
            before = window(page)
            fingers.sweep(over, *steps)
            assert window(page) == pytest.approx(np.interp(shares, [0, 1], before), abs=0.01 * np.ptp(before))
        page.touchscreen.tap(*point(page, over, 0.3))
        assert check(page.locator("#tracking output").first.text_content(), rows) == 1
        page.tap("#tracking >> text=Show all")
        assert np.ptp(window(page)) > 3600 and fits(page)


def test_a_line_is_not_read_where_it_has_no_data(browser):
    short, resting = sine_run(1000), sine_run(3000)
    resting["state"][:1000] = State.DISARMED
    with opened(browser, url(record(short, law="short"), record(resting, "b.mcap", law="late"))) as page:
        assert "short" not in read(page, chart("progress", 0), 0.9)
        assert re.fullmatch(rf"28.5 to 29.99 s: late {NUMBER}", read(page, chart("progress", 0), 0.97))
        assert read(page, chart("tracking", 0), 0.8) == "" == read(page, chart("tracking", 4), 0.2)
        assert re.fullmatch(rf"{NUMBER} s: position {NUMBER}", read(page, chart("tracking", 3), 0.2))
        assert re.fullmatch(
            rf"{NUMBER} to {NUMBER} µs: short \d+, late \d+", read(page, chart("timing", 0), 0.5)
        )


def test_a_path_beyond_the_limits_is_the_conclusion_and_is_drawn(browser):
    stiction(
        "run gearmotor --law pid-ff --reference sine:amplitude=3,frequency=3 --duration 3 --log run.mcap"
    )
    rows = Recording("run.mcap").rows()
    missed = np.sqrt(np.mean((rows["target"] - rows["position"])[:, 0] ** 2))
    with opened(browser, url("run.mcap")) as page:
        said = re.search(f"did not follow.* ({NUMBER}) rad RMS", page.inner_text("#conclusion"))
        assert float(said[1]) == pytest.approx(missed, rel=0.01) and missed > 1
        readout = read(page, chart("tracking", 0), 0.4)
        assert "asked for" in readout and check(readout, rows) == 1
        assert "learned" not in page.inner_text("main").lower()


def test_tune_shows_its_findings_and_steps_and_a_reversed_motor_its_true_friction(browser):
    """The plant's friction is 0.128 of full command at rest, and 0.080 sliding, with 15 % of ripple."""
    rig = load_rig("gearmotor").text.replace("speed = 25.0", "speed = 25.0\ncommand = 0.3")
    Path("rig.toml").write_text(rig.replace("[sim.drive]", "[sim.drive]\nreversed = true"))
    found = stiction("tune rig.toml --yes")
    rows = Recording(found["recording"]).rows()
    at_limit = np.mean(np.abs(rows["command"][rows["state"] == State.ARMED, 0]) >= 0.3)
    with opened(browser, url(found["recording"])) as page:
        assert f"margin of {found['margins']['phase_margin_deg']:.0f}°" in page.inner_text("#conclusion")
        assert "counts down" in page.inner_text("#findings dl") and is_drawn(page, "#findings")
        summary = page.inner_text(".summary")
        assert at_limit > 0.001 and f"command limit\t{100 * at_limit:.1f} %" in summary
        assert "Missed ticks\t0" in summary and "to test the device's watchdog" in page.inner_text("#events")
        page.click("tr:has-text('Step: creeping') button")
        start_s, end_s = window(page)
        creeping = rows[(start_s < rows["time_s"]) & (rows["time_s"] < end_s)]
        assert 1 < end_s - start_s and np.abs(creeping["speed"]).mean() < 0.5 * np.abs(rows["speed"]).mean()

        slow, fast = (
            re.search(f"measured ({NUMBER})", read(page, chart("friction", 0), x))[1] for x in (0.1, 0.9)
        )
        assert [float(slow), float(fast)] == pytest.approx([0.128, 0.088], rel=0.15)


def test_measure_shows_what_it_found(browser):
    found = stiction("measure gearmotor curve step --law pid-ff --yes")
    fastest, coulomb = found["curve"][-1], found["parameters"]["coulomb_forward"]
    with opened(browser, url(found["recording"])) as page:
        assert f"Coulomb friction of {coulomb['value']:.3g}" in page.inner_text("#conclusion")
        assert f"({coulomb['low']:.4g} to {coulomb['high']:.4g})" in page.inner_text("#findings")
        shown = re.search(
            rf"forward ({NUMBER}) \(({NUMBER}) to ({NUMBER})\)", read(page, chart("curve", 0), 0.98)
        )
        expected = [fastest[name] for name in ("friction", "low", "high")]
        assert list(map(float, shown.groups())) == pytest.approx(expected, rel=1e-3)
        assert is_drawn(page, "#step") and "Step: curve" in page.inner_text("#events")


def test_a_served_rigs_fault_comes_before_its_shutdown_with_its_signal_and_limit(browser):
    def ask(request, **arguments):
        return remote.ask("rig.toml", request, **arguments)

    with emulated() as motor, started("serve", "rig.toml", "--log", "run.mcap") as served:
        eventually(lambda: remote.is_up("rig.toml") and ask("status")["ticks"])
        ask("arm")
        motor.inject(Injection(kind="silent"))
        cause = eventually(lambda: ask("status")["fault"])
        served.terminate()
        served.wait(30)
    rows = Recording("run.mcap").rows()
    time_s, limit = rows["time_s"][rows["fault"] != 0][0], int(re.search(r"only (\d+) are", cause)[1])
    with opened(browser, url("run.mcap")) as page:
        assert (
            page.inner_text("#conclusion") == f"The motor was cut at {time_s:.2f} s by fault 11, link_lost."
        )
        assert page.locator(".alert").first.inner_text() == f"At {time_s:.2f} s: {cause}".replace("`", "")
        drawn = page.evaluate("views.get('fault1').charts[0].spec")
        assert [drawn["levels"][0]["value"], drawn["marks"][0]["start"]] == [limit, time_s]
        assert int(read(page, chart("fault1", 0), 0.995).split()[-1]) > limit


def test_eight_runs_stay_readable_and_zoom_together(browser):
    logs = [record(sine_run(900), f"{number}.mcap") for number in range(8)]
    with opened(browser, url(*logs)) as page:
        assert "about equally well" in page.inner_text("#conclusion") and fits(page)
        widths = page.locator("#tracking .u-over").evaluate_all("(all) => all.map((one) => one.clientWidth)")
        assert len(widths) == 24 and min(widths) > 250
        go_to(page, 2, 3)
        assert window(page, number=23) == [2, 3]


@pytest.mark.parametrize("viewport", [DESK, PHONE], ids=["desk", "phone"])
def test_on_paper_every_chart_is_drawn_whole_within_the_margins(browser, viewport):
    def note_label(text, page_matrix, text_matrix, *_):
        if (
            text.strip().endswith("Fault 6, stall")
            and (left := page_matrix[0] * text_matrix[4] + page_matrix[4]) > 200
        ):
            labels.append(left)

    with opened(browser, url(record(tripped(sine_run(900)))), viewport) as page:
        on_screen = page.locator("canvas").first.bounding_box()
        page.evaluate(
            """() => addEventListener("beforeprint", () => {
                const box = (part) => part.getBoundingClientRect();
                const left = box(document.querySelector("main")).left;
                window.printed = [...document.querySelectorAll("canvas")].map((canvas) =>
                    [box(canvas).width, box(canvas.closest(".plot")).width, box(canvas).right - left]);
            })"""
        )
        pdf = page.pdf(format="A4")
        widths, room, right_edges = np.array(page.evaluate("printed")).T
        between_margins = (210 - 2 * 12) / 25.4 * 96
        assert (
            widths == pytest.approx(room, abs=1)
            and 0.9 * between_margins < right_edges.max() < between_margins
        )
        # The fault is at the right edge of its own chart and of the whole run's, and is named there.
        labels = []
        for sheet in PdfReader(io.BytesIO(pdf)).pages:
            sheet.extract_text(visitor_text=note_label)
        assert len(labels) >= 2 and 0.75 * A4_POINTS < min(labels) <= max(labels) < 0.88 * A4_POINTS
        assert page.locator("canvas").first.bounding_box() == on_screen


@pytest.mark.parametrize("viewport", [DESK, PHONE], ids=["desk", "phone"])
def test_two_runs_are_drawn_and_their_text_stays_text(browser, viewport):
    texts = {name: HOSTILE_NAME for name in ("rig_name", "unit", "law", "rig_file")}
    ending = {"fault": HOSTILE_NAME, "steps": [{"name": HOSTILE_NAME, "from_s": 0}], "notes": [HOSTILE_NAME]}
    hostile = record(tripped(sine_run(900)), "<b>.mcap", ending, **texts)
    with opened(browser, url(hostile, record(sine_run(900))), viewport) as page:
        for name in ("fault1", "tracking", "progress", "reversals", "friction", "timing"):
            assert is_drawn(page, f"#{name}")
        assert page.inner_text("h1") == f"{HOSTILE_NAME}, bench"
        assert page.inner_text(".alert.fault") == f"{HOSTILE_NAME}: At 8.99 s: {HOSTILE_NAME}"
        assert page.locator("img, b").count() == 0 and fits(page)


@pytest.mark.parametrize("count", [0, 1, 300, 7000])
def test_any_numbers_at_all_give_a_page(browser, count):
    rows = random_rows(count, axes=1)
    rows["state"], rows["fresh"], rows["error"][::7] = State.ARMED, 1, np.inf
    with opened(browser, url(record(rows))) as page:
        assert f"{count:,} ticks" in page.inner_text(".summary")
        if count > 300:
            go_to(page, 10, 11)


def test_a_killed_run_says_so(browser):
    path = Path(record(sine_run(5000)))
    path.write_bytes(path.read_bytes()[:-20_000])
    with opened(browser, url("run.mcap")) as page:
        assert "no ending" in page.inner_text(".alert.warning")
        assert "breaks off, at 40.95 s" in page.inner_text("#fault1 h2")
