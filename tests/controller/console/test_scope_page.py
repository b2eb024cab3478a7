"""The scope in real Chromium: its controls over a stand-in, then a whole run over the emulator."""

import contextlib
import json
import time
from urllib.parse import urljoin

import pytest
from playwright.sync_api import expect

from stiction.controller.console.scope.server import serve_scope
from stiction.controller.runtime.recording import Recording
from stiction.controller.runtime.rows import Change
from stiction.errors import InputError
from tests.controller.console.browser import DESK, PHONE, chromium, fits, is_drawn, opened, scope_url
from tests.controller.console.stand_in import StandIn
from tests.recordings import HOSTILE_NAME
from tests.rigs import emulated, eventually, started

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@contextlib.contextmanager
def watching(browser, rig, viewport=DESK):
    with serve_scope(rig, "0") as url, opened(browser, url, viewport) as page:
        rig.tick(2000)
        expect(page.locator("#now")).to_contain_text("0.9088")
        yield page


def shown_seconds(page):
    page.evaluate("new Promise(requestAnimationFrame)")
    return page.evaluate("(({min, max}) => [min, max])(traces.plots[1].plot.scales.x)")


@pytest.mark.parametrize("viewport", [DESK, PHONE], ids=["desk", "phone"])
def test_all_is_drawn_text_stays_text_and_stop_is_always_in_reach(browser, viewport):
    with watching(browser, StandIn(state="faulted", fault=HOSTILE_NAME), viewport) as page:
        expect(page.locator("#friction-chart")).to_be_visible()
        for name in ("motion", "error", "command", "friction"):
            eventually(lambda name=name: is_drawn(page, f"#{name}-chart"))
        assert page.text_content("#name") == page.text_content("#fault") == HOSTILE_NAME
        assert page.locator("img, b").count() == 0 and fits(page)
        page.locator("#lateness-chart").scroll_into_view_if_needed()
        expect(page.locator("#stop")).to_be_in_viewport(ratio=1)
        assert page.locator("#stop").bounding_box()["height"] >= 48
        assert page.is_disabled("#jog-forward") and page.is_visible("#reset") and page.is_hidden("#arm")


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
            ("set_point", [1, -2.5, 0]),
            ("set_gains", {"ki": 4}),
            ("set_learning", "shadow"),
            ("stop",),
        ]

        def refuse(action):
            raise InputError(HOSTILE_NAME)

        rig.before = refuse
        page.click("#gains button")
        expect(page.locator("#refusal")).to_have_text(HOSTILE_NAME)
        expect(page.locator("[name=ki]")).to_have_value("2")
        page.select_option("#axis", "1")
        expect(page.locator("#now")).to_contain_text("1.8176")


@pytest.mark.parametrize("ending", ["release", "slide off", "blur"])
def test_a_jog_is_renewed_only_while_it_is_held(browser, ending):
    rig = StandIn()
    with watching(browser, rig) as page:
        page.hover("#jog-back")
        page.mouse.down()
        eventually(lambda: len(rig.asked) >= 3)
        if ending == "release":
            page.mouse.up()
        elif ending == "slide off":
            page.mouse.move(0, 0)
        else:
            page.evaluate("dispatchEvent(new Event('blur'))")
        eventually(lambda: rig.asked[-1] == ("jog", 0))
        time.sleep(0.25)
        assert set(rig.asked[:-1]) == {("jog", -1)} and rig.asked[-1] == ("jog", 0)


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
            method: "POST", headers: {Authorization: `Bearer ${token}`}, body: '{"values": [4]}'
        }).then((reply) => reply.status, () => "blocked")"""
        target, token = urljoin(url, "api/set-point"), url.split("=")[1]
        assert page.evaluate(post, [target, ""]) == 403
        with serve_scope(StandIn(), "0") as elsewhere, browser.new_context(bypass_csp=True) as context:
            stranger = context.new_page()
            stranger.goto(urljoin(elsewhere, "assets/theme.css"))
            assert stranger.evaluate(post, [target, token]) == "blocked"

        with opened(browser, url, PHONE) as phone:
            phone.hover("#jog-forward")
            phone.mouse.down()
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
