"""The scope in real Chromium: its controls over a stand-in, then a whole run over the emulator."""

import contextlib
import json
import time
from urllib.parse import urljoin

import pytest
from playwright.sync_api import expect

from stiction.controller.console.scope.server import serve_scope
from stiction.controller.runtime.recording import Recording
from stiction.controller.runtime.rows import Change, State
from stiction.errors import InputError
from tests.controller.console.browser import DESK, PHONE, Fingers, fits, is_drawn, opened, point, scope_url
from tests.controller.console.scope.stand_in import StandIn
from tests.recordings import HOSTILE_NAME
from tests.rigs import emulated, eventually, started

expect.set_options(timeout=30_000)


@contextlib.contextmanager
def watching(browser, rig, viewport=DESK):
    with serve_scope(rig, "0") as url, opened(browser, url, viewport) as page:
        rig.tick(2000)
        expect(page.locator("#now")).to_contain_text("0.9088")
        yield page


def shown_seconds(page):
    page.evaluate("new Promise(requestAnimationFrame)")
    return page.evaluate("(({min, max}) => [min, max])(traces.charts[1].plot.scales.x)")


@pytest.mark.parametrize("viewport", [DESK, PHONE], ids=["desk", "phone"])
def test_all_is_drawn_text_stays_text_and_stop_is_always_in_reach(browser, viewport):
    with watching(browser, StandIn(state="faulted", fault=HOSTILE_NAME), viewport) as page:
        expect(page.locator("#friction-chart")).to_be_visible()
        for name in ("motion", "error", "command", "friction"):
            eventually(lambda name=name: is_drawn(page, f"#{name}-chart"))
        assert page.text_content("#name") == page.text_content("#fault") == HOSTILE_NAME
        assert page.locator("img, b").count() == 0 and fits(page)
        page.locator("#lateness-chart").scroll_into_view_if_needed()
        for always in ("#stop", "#fault"):
            expect(page.locator(always)).to_be_in_viewport(ratio=1)
        assert page.locator("#stop").bounding_box()["height"] >= 48
        assert page.is_disabled("#jog-forward") and page.is_enabled("#reset") and page.is_disabled("#arm")


def test_pause_zoom_and_scroll(browser):
    rig = StandIn()
    with watching(browser, rig) as page:
        assert shown_seconds(page) == pytest.approx([9.99, 19.99])
        page.click("#pause")
        page.click("#narrower")
        rig.tick(100)
        expect(page.locator("#now")).to_contain_text("0.8421")
        assert shown_seconds(page) == pytest.approx([14.99, 19.99])
        box = page.locator("#motion-chart .u-over").bounding_box()
        page.mouse.move(box["x"] + 0.2 * box["width"], box["y"] + 20)
        page.mouse.down()
        page.mouse.move(box["x"] + 0.4 * box["width"], box["y"] + 20, steps=2)
        page.mouse.up()
        assert shown_seconds(page) == pytest.approx([15.99, 16.99], abs=0.02)
        page.locator("#scrub").fill("5")
        assert shown_seconds(page) == pytest.approx([4, 5], abs=0.02)
        page.click("#pause")
        assert shown_seconds(page)[1] == pytest.approx(20.99)
    assert not rig.asked


def test_controls_send_what_was_typed_and_show_a_refusal(browser):
    rig = StandIn(axes=3)
    with watching(browser, rig) as page:
        for axis, value in enumerate(("1", "-2.5", "0")):
            page.locator("#set-point input").nth(axis).fill(value)
        page.click("#set-point button")
        eventually(lambda: len(rig.asked) == 1)
        page.fill("[name=ki]", "4")
        page.click("#gains button")
        eventually(lambda: len(rig.asked) == 2)
        page.click("#learning [value=shadow]")
        eventually(lambda: len(rig.asked) == 3)
        page.keyboard.press("Escape")
        eventually(lambda: len(rig.asked) == 4)
        assert rig.asked == [
            ("set", {"position": [1, -2.5, 0]}),
            ("set", {"ki": 4}),
            ("set", {"learning": "shadow"}),
            ("stop", {}),
        ]

        def refuse(action):
            raise InputError(HOSTILE_NAME)

        rig.before = refuse
        page.fill("[name=ki]", "5")
        page.click("#gains button")
        expect(page.locator("#refusal")).to_have_text(HOSTILE_NAME)
        expect(page.locator("[name=ki]")).to_have_value("2")
        page.click("#axis :nth-child(2)")
        expect(page.locator("#now")).to_contain_text("1.8176")


@pytest.mark.parametrize(
    "ending", ["release", "slide off", "second button", "blur", "lift", "slide finger off"]
)
def test_a_jog_is_renewed_only_while_it_is_held(browser, ending):
    rig, by_touch = StandIn(), ending in ("lift", "slide finger off")
    with watching(browser, rig, PHONE if by_touch else DESK) as page:
        (x, y), mouse, fingers = point(page, "#jog-back"), page.mouse, Fingers(page)
        if by_touch:
            fingers.press((x, y))
        else:
            mouse.move(x, y)
            mouse.down()
        eventually(lambda: len(rig.asked) >= 3)
        {
            "release": mouse.up,
            "slide off": lambda: mouse.move(0, 0),
            "second button": lambda: (mouse.down(button="right"), mouse.up()),
            "blur": lambda: page.evaluate("dispatchEvent(new Event('blur'))"),
            "lift": fingers.lift,
            "slide finger off": lambda: fingers.move((x, y - 100)),
        }[ending]()
        eventually(lambda: rig.asked[-1] == ("jog", {"speed": 0}), 10.0)
        time.sleep(0.25)
        assert rig.asked == [("jog", {"speed": -1})] * (len(rig.asked) - 1) + [("jog", {"speed": 0})]


@pytest.mark.parametrize("viewport", [DESK, PHONE], ids=["desk", "phone"])
def test_a_second_tap_on_reset_does_not_arm(browser, viewport):
    rig = StandIn(state="faulted", fault="Fault 6, stall")
    rig.before = lambda _: rig.now.update(state="disarmed", fault=None)
    with watching(browser, rig, viewport) as page:
        tap, place = page.touchscreen.tap if viewport is PHONE else page.mouse.click, point(page, "#reset")
        tap(*place)
        expect(page.locator("#state")).to_have_text("disarmed")
        tap(*place)
        page.click("#learning [value=frozen]")
        eventually(lambda: rig.asked[-1][0] == "set")
    assert [action for action, _ in rig.asked] == ["reset", "set"]


def test_a_number_is_read_as_it_was_typed_or_refused(browser):
    rig = StandIn()
    with watching(browser, rig) as page:

        def enter(field, text):
            page.fill(field, "")
            page.type(field, text + "\n")

        for count, (text, value) in enumerate({"0,5": 0.5, "-0,125": -0.125, " 1e-1": 0.1}.items(), 1):
            enter("#set-point input", text)
            eventually(lambda count=count: len(rig.asked) == count, 10.0)
            assert rig.asked[-1] == ("set", {"position": [value]})
        for text in ("1,500", "1 5", "1.2.3", "0x1", "2 rad", "1e999", ""):
            enter("#set-point input", text)
            expect(page.locator("#refusal")).to_contain_text(f'"{text}"')
        enter("[name=kp]", "1,5")
        eventually(lambda: len(rig.asked) == 4, 10.0)
        page.fill("#jog input", "0,5")
        page.click("#jog-forward")
        eventually(lambda: len(rig.asked) > 4, 10.0)
    assert rig.asked[3:5] == [("set", {"kp": 1.5}), ("jog", {"speed": 0.5})]


def test_escape_stops_after_a_press_on_any_control(browser):
    rig = StandIn(axes=3)
    with watching(browser, rig) as page:
        for count, control in enumerate(("#axis", "#set-point input", "[name=kp]", "#pause"), 1):
            page.locator(control).first.click()
            page.keyboard.press("Escape")
            eventually(lambda count=count: rig.asked == [("stop", {})] * count, 10.0)
        # A browser's own list or suggestions would keep the key to themselves.
        assert page.locator("select, datalist, form:not([autocomplete=off])").count() == 0


def test_on_a_phone_a_refusal_covers_no_control_and_closes(browser):
    def refuse(action):
        raise InputError("The set-point 9 is not inside the travel [-3, 3]. " * 2)

    rig = StandIn()
    rig.before = refuse
    with watching(browser, rig, PHONE) as page:
        page.clock.install()
        page.fill("#set-point input", "9")
        jog = point(page, "#jog-back")
        page.tap("#set-point button")
        expect(page.locator("#refusal")).to_be_in_viewport(ratio=1)
        refusal, header = page.locator("#refusal").bounding_box(), page.locator("#top").bounding_box()
        assert refusal["y"] + refusal["height"] <= header["height"] and point(page, "#jog-back") == jog
        page.clock.fast_forward(10_000)
        expect(page.locator("#refusal")).to_be_hidden(timeout=2000)


def test_fingers_zoom_by_dragging_and_by_pinching(browser):
    with watching(browser, StandIn(), PHONE) as page:
        fingers = Fingers(page)

        def gesture(*steps):
            fingers.sweep("#motion-chart .u-over", *steps)
            return shown_seconds(page)

        assert gesture([0.2], [0.4], [0.6]) == pytest.approx([12, 16], abs=0.1)
        assert gesture([0.4, 0.6], [0.3, 0.7], [0.1, 0.9]) == pytest.approx([13.5, 14.5], abs=0.1)
        assert gesture([0.1, 0.9], [0.2, 0.8], [0.3, 0.7]) == pytest.approx([13, 15], abs=0.1)


def test_the_figures_show_what_is_in_force(browser):
    rig = StandIn(law="pid", learns=False)
    with watching(browser, rig) as page:
        expect(page.locator("#wanted")).to_contain_text("2.5000")
        expect(page.locator("#error")).to_contain_text("0.909")
        assert page.locator("#learning [aria-pressed=true], #learning :enabled").count() == 0
        page.fill("[name=ki]", "4")
        expect(page.locator("#unset")).to_have_text("Not set yet: ki is still 2.")
        assert page.locator(".unset").get_attribute("name") == "ki"
        rig.before = lambda _: rig.now["gains"].update(ki=4.0)
        page.click("#gains button")
        expect(page.locator("[name=ki]")).to_have_attribute("value", "4")
        expect(page.locator(".unset")).to_have_count(0)


def test_the_first_sentence_says_how_the_axis_does_and_moves_no_control(browser):
    def asked_for_more(rows):
        rows["target"], rows["error"] = 3 * rows["reference"], 1e-3

    rig = StandIn()
    with watching(browser, rig, PHONE) as page:
        said, jog = page.locator("#conclusion"), page.locator("#jog-back").bounding_box()
        expect(said).to_contain_text("its error is 0.71 ")
        rig.subscribers.insert(0, asked_for_more)
        rig.tick(1100)
        expect(said).to_contain_text("beyond the rig's limits")
        rig.now["state"] = "disarmed"
        rig.tick(1100, State.DISARMED)
        expect(said).to_contain_text("The motor is off")
        expect(page.locator("#rms")).to_contain_text("\N{EN DASH}")
        assert page.locator("#jog-back").bounding_box() == jog


def test_the_keyboard_zooms_and_reads_ticks_with_their_small_digits(browser):
    def far_out(rows):
        rows["position"] += 50_000.0
        rows["reference"] = rows["target"] = rows["position"]

    rig = StandIn()
    with watching(browser, rig) as page:
        rig.subscribers.insert(0, far_out)
        rows = rig.tick(1100)
        expect(page.locator("#now")).to_contain_text("49999")
        page.focus("#motion-chart .plot")
        for key in ("+", "+", "ArrowRight", "ArrowLeft"):
            page.keyboard.press(key)
        assert shown_seconds(page) == pytest.approx([24.74, 27.24])
        time_s, *_, position = page.inner_text("#motion-chart output").split()
        tick = round(100 * float(time_s)) - 2000
        assert float(position) == pytest.approx(rows["position"][tick, 0], abs=1e-3)
        page.keyboard.press("0")
        assert shown_seconds(page) == pytest.approx([20.99, 30.99])


def test_long_labels_of_an_axis_are_drawn_whole(browser):
    def far_out(rows):
        rows["position"] = rows["reference"] = -123456.0 + 1e-3 * rows["position"]

    rig = StandIn()
    with watching(browser, rig, PHONE) as page:
        rig.subscribers.insert(0, far_out)
        rig.tick(1100)
        expect(page.locator("#now")).to_contain_text("-123456")
        shown_seconds(page)
        ink_at_the_edge = page.locator("#motion-chart canvas").evaluate(
            """(canvas) => canvas.getContext("2d").getImageData(0, 0, 2, canvas.height).data.some(Boolean)"""
        )
        assert not ink_at_the_edge


def test_the_page_waits_for_the_job_and_keeps_its_fault_after_the_end(browser):
    rig = StandIn(law=None, state="disarmed")
    with contextlib.ExitStack() as server:
        with opened(browser, server.enter_context(serve_scope(rig, "0"))) as page:
            expect(page.locator("#state")).to_have_text("starting")
            rig.now |= {"law": "pid", "state": "armed", "speed_mode": True}
            expect(page.locator("#motion-chart h3")).to_contain_text("Speed")
            rig.tick(300)
            rig.now |= {"law": None, "state": "faulted", "fault": "Fault 6, stall"}
            server.close()
            expect(page.locator("#fault")).to_have_text("Fault 6, stall")
            expect(page.locator("#link")).to_contain_text("has ended")


def test_a_run_over_the_emulator_is_watched_steered_and_stopped(browser):
    options = ["--reference", "hold", "--duration", "inf", "--scope", "0", "--log", "run.mcap", "--json"]
    with emulated() as motor, started("run", "rig.toml", *options) as run, contextlib.ExitStack() as pages:
        url = scope_url(run)
        page = pages.enter_context(opened(browser, url))
        expect(page.locator("#state")).to_have_text("armed", timeout=120_000)

        def go_to(position):
            page.fill("#set-point input", str(position))
            page.click("#set-point button")

        go_to(99)
        expect(page.locator("#refusal")).to_contain_text("travel")
        go_to(-2)
        eventually(lambda: abs(motor.truth().position + 2) < 0.05)
        eventually(lambda: abs(float(page.inner_text("#now").split()[0]) + 2) < 0.05)
        assert is_drawn(page, "#motion-chart")

        # The page's own origin without the token, and then the token from another origin.
        post = """([url, token]) => fetch(url, {
            method: "POST", headers: {Authorization: `Bearer ${token}`}
        }).then((reply) => reply.status, () => "blocked")"""
        target, token = urljoin(url, "api/stop"), url.split("=")[1]
        assert page.evaluate(post, [target, ""]) == 403
        with serve_scope(StandIn(), "0") as elsewhere, browser.new_context(bypass_csp=True) as context:
            stranger = context.new_page()
            stranger.goto(urljoin(elsewhere, "assets/theme.css"))
            assert stranger.evaluate(post, [target, token]) == "blocked"

        with opened(browser, url, PHONE) as phone:
            expect(phone.locator("#jog-forward")).to_be_enabled()
            Fingers(phone).press(point(phone, "#jog-forward"))
            eventually(lambda: motor.truth().speed > 0.5)
        eventually(
            lambda: page.evaluate("traces.live['reference_speed.0'].slice(-50).every((speed) => !speed)")
        )
        assert motor.truth().position < 5

        page.fill("#jog input", "0.3")
        page.focus("#jog-back")
        page.keyboard.down("Space")
        eventually(lambda: motor.truth().speed < -0.1)
        page.click("#stop")
        out, err = run.communicate(timeout=60)
        assert run.returncode == 0 and json.loads(out)["fault"] is None, err
        eventually(lambda: motor.truth().command == 0 and abs(motor.truth().speed) < 1e-3)
        expect(page.locator("#state")).to_have_text("ended")
    rows = Recording("run.mcap").rows()
    assert rows["change_value"][rows["change"] == Change.SET_POINT, 0].tolist() == [-2]
    assert Change.STOP in rows["change"]
