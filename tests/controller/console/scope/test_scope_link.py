"""The scope in Chromium over a served rig, when the network is slow or the server changes."""

import contextlib
import time
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from stiction.controller.console.scope.server import serve_scope
from stiction.controller.runtime.recording import Recording
from stiction.controller.runtime.rows import Change
from stiction.controller.supervisor.steering.remote import ask
from stiction.hil.faults import Injection
from tests.controller.console.browser import PHONE, Fingers, opened, point, scope_url
from tests.controller.console.scope.relay import Relay
from tests.controller.console.scope.stand_in import StandIn
from tests.rigs import emulated, eventually, started, write_rig

expect.set_options(timeout=30_000)
LATE_S = 1.1


@contextlib.contextmanager
def served(browser, *options):
    with (
        started("serve", "rig.toml", "--scope", "0", *options) as process,
        Relay(scope_url(process)) as relay,
        opened(browser, relay.url, PHONE) as page,
    ):
        expect(page.locator("#state")).to_have_text("disarmed", timeout=120_000)
        yield process, relay, page


def test_a_late_tap_moves_nothing_and_a_slow_network_still_steers(browser):
    write_rig()
    with served(browser, "--log", "run.mcap") as (process, relay, page):
        page.evaluate("Date.now = () => 0")  # The phone's clock is decades out.

        def held_up(press, meanwhile):
            with page.expect_response("**/api/*") as reply, relay.holding():
                press()
                eventually(lambda: relay.waiting)
                meanwhile()
            assert reply.value.status == 409
            expect(page.locator("#refusal")).to_contain_text("dropped")

        def stop_and_arm():
            ask(None, "stop")
            eventually(lambda: ask(None, "status")["state"] == "disarmed")
            ask(None, "arm")

        held_up(lambda: page.tap("#arm"), lambda: time.sleep(LATE_S))
        held_up(lambda: page.tap("#arm"), lambda: ask(None, "stop"))
        assert ask(None, "status")["state"] == "disarmed"
        ask(None, "arm")
        page.fill("#set-point input", "2")
        fingers = Fingers(page)
        for meanwhile in (lambda: time.sleep(LATE_S), stop_and_arm):
            held_up(lambda: page.tap("#set-point button"), meanwhile)
            expect(page.locator("#jog-back")).to_be_enabled()
            held_up(lambda: fingers.press(point(page, "#jog-back")), meanwhile)
            fingers.lift()
        assert ask(None, "status")["position"] == [0.0]

        relay.delay_s = 0.1
        page.fill("#set-point input", "0,5")
        page.tap("#set-point button")
        eventually(lambda: abs(ask(None, "status")["position"][0] - 0.5) < 0.05, 20.0)
        process.terminate()
        process.wait(30)
    rows = Recording("run.mcap").rows()
    assert [value for value in rows["change_value"][:, 0] if value] == [0.5]
    assert (rows["change"] == Change.ARM).sum() == 3


def test_a_stop_that_is_held_up_says_so_and_still_arrives(browser):
    rig = StandIn()
    with serve_scope(rig, "0") as url, Relay(url) as relay, opened(browser, relay.url, PHONE) as page:
        expect(page.locator("#state")).to_have_text("armed")
        with relay.holding():
            page.tap("#stop")
            expect(page.locator("#link")).to_contain_text("STOP has not reached the rig")
            assert page.is_disabled("#jog-back") and not rig.asked
        expect(page.locator("#link")).to_be_hidden()
    assert ("stop", {}) in rig.asked


def test_a_page_whose_server_has_restarted_says_that_it_cannot_stop_the_motor(browser):
    write_rig()
    with started("serve", "rig.toml", "--scope", "0") as first:
        url = scope_url(first)
        with opened(browser, url, PHONE) as page:
            expect(page.locator("#state")).to_have_text("disarmed", timeout=120_000)
            page.locator("#lateness-chart").scroll_into_view_if_needed()
            first.kill()
            first.wait()
            expect(page.locator("#link")).to_contain_text("cannot stop the motor")
            with serve_scope(StandIn(), str(urlsplit(url).port)):
                expect(page.locator("#link")).to_contain_text("has restarted, so this page cannot stop")
            expect(page.locator("#link")).to_be_in_viewport(ratio=1)
            assert page.is_disabled("#stop")


def test_a_rig_is_homed_from_the_page_which_keeps_its_last_minute(browser):
    with emulated(limits="") as motor, served(browser) as (_, _, page):

        def home(position):
            expect(page.locator("#home input")).to_have_value("")
            page.fill("#home input", position)
            page.tap("#home button")
            expect(page.locator("#origin")).to_be_hidden()
            expect(page.locator("#now")).to_contain_text(position)

        home("2.0")
        page.tap("#arm")
        expect(page.locator("#state")).to_have_text("armed")
        motor.inject(Injection(kind="reset"))
        expect(page.locator("#origin")).to_contain_text("last known position is 2 rad")
        with page.expect_response("**/api/*"):
            page.tap("#reset")
        home("-1.0")
        times, positions = page.evaluate("[traces.live.time_s, traces.live['position.0']]")
    assert times == sorted(set(times))
    assert (positions[0], positions[-1]) == (0.0, -1.0) and pytest.approx(2.0) in positions
