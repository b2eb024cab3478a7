"""The scope's server: who may steer, what reaches the rig, and what a slow page costs."""

import asyncio
import contextlib
import http.client
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import aiohttp
import pytest

from stiction.controller.console.scope import access, feed
from stiction.controller.console.scope.server import serve_scope
from stiction.errors import InputError, RefusedError
from tests.controller.console.scope.stand_in import StandIn
from tests.rigs import eventually

CHANGES = {
    "arm": {},
    "stop": {},
    "reset": {},
    "home": {"position": 0.5},
    "jog": {"speed": -2},
    "set": {"position": [1.5], "kp": 3, "learning": "frozen"},
}


class Client:
    """Always connects to the test's own server, whatever its headers claim."""

    def __init__(self, url):
        parts = urlsplit(url)
        self.port, self.token = parts.port, parts.query.removeprefix("token=")
        self.origin = f"http://{parts.netloc}"

    def ask(self, method, path, body=None, **changed):
        headers = {"Authorization": f"Bearer {self.token}", "Origin": self.origin} | changed
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)) as link:
            link.request(method, path, body, {name: value for name, value in headers.items() if value})
            reply = link.getresponse()
            return reply.status, reply.read().decode()

    def post(self, action, body=None, **changed):
        body = body or json.dumps({"request": action, "arguments": CHANGES[action], "sent_s": 12.5})
        return self.ask("POST", "/api/stop" if action == "stop" else "/api/change", body, **changed)

    @contextlib.asynccontextmanager
    async def watching(self, token=None, origin=None):
        url = f"ws://127.0.0.1:{self.port}/live?token={self.token if token is None else token}"
        async with (
            aiohttp.ClientSession() as session,
            session.ws_connect(url, origin=origin or self.origin) as link,
        ):
            yield link


async def next_frame(link):
    await link.send_str("next")
    return await link.receive_json(timeout=30)


@pytest.fixture
def rig():
    return StandIn()


@pytest.fixture
def client(rig):
    with serve_scope(rig, "0") as url:
        assert url.startswith("http://127.0.0.1:")
        yield Client(url)
    assert not rig.subscribers


def test_each_change_reaches_the_rig(rig, client):
    assert [client.post(action) for action in CHANGES] == [(204, "")] * len(CHANGES)
    assert rig.asked == list(CHANGES.items())
    assert rig.sent_s == [None if action == "stop" else 12.5 for action in CHANGES]


@pytest.mark.parametrize(
    "headers",
    [
        {"Authorization": None},
        {"Authorization": "Bearer "},
        {"Authorization": "Bearer wröng"},
        {"Origin": None},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "http://elsewhere.invalid"},
        {"Origin": "http://elsewhere.invalid", "Host": "elsewhere.invalid"},
        {"Origin": "http://127.0.0.1.elsewhere.invalid", "Host": "127.0.0.1.elsewhere.invalid"},
    ],
    ids=str,
)
def test_without_the_token_or_from_elsewhere_nothing_changes(rig, client, headers):
    assert {client.post(action, **headers)[0] for action in CHANGES} == {403}
    assert not rig.asked


def test_a_link_cannot_steer(rig, client):
    assert client.ask("GET", f"/api/stop?token={client.token}")[0] == 405 and not rig.asked


@pytest.mark.parametrize("host", ["localhost:9000", "[::1]:9000", f"{socket.gethostname()}.local"])
def test_a_tunnel_or_the_machines_own_name_works(client, host):
    assert client.post("stop", Host=host, Origin=f"http://{host}")[0] == 204


def test_watching_needs_the_token_and_the_origin_too(client):
    assert [client.ask("GET", path)[0] for path in ("/", "/?token=", f"/?token={client.token}")] == [
        403,
        403,
        200,
    ]
    assert client.ask("GET", "/assets/..%2Fmain.py")[0] == 404

    async def watch(**changed):
        async with client.watching(**changed):
            pass

    for changed in ({"token": ""}, {"origin": "http://elsewhere.invalid"}):
        with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
            asyncio.run(watch(**changed))


@pytest.mark.parametrize(
    "body",
    [
        '{"request": "arm"}',
        '{"request": "arm", "sent_s": "now"}',
        '{"request": "do_interlude", "sent_s": 1}',
        '{"request": "set", "sent_s": 1, "arguments": {"position": [null]}}',
        '{"request": "set", "sent_s": 1, "arguments": {"position": "1"}}',
        '{"request": "set", "sent_s": 1, "arguments": {"self": 1}}',
        '{"request": "jog", "sent_s": 1}',
        '{"request": "jog", "sent_s": 1, "arguments": {"speed": 1, "for": 60}}',
        b'{"request": "\xff"}',
        pytest.param("[" * 4000, id="nested"),
        pytest.param(" " * 5000, id="long"),
    ],
)
def test_a_malformed_change_is_refused(rig, client, body):
    assert client.post("arm", body)[0] in (400, 413) and not rig.asked


def test_the_rigs_refusal_is_passed_on(rig, client):
    def refuse(action):
        raise RefusedError("Not homed.")

    rig.before = refuse
    assert client.post("arm") == (409, "Not homed.")


def test_stop_overtakes_a_slow_change(rig, client):
    entered, release = threading.Event(), threading.Event()
    rig.before = lambda action: action == "set" and (entered.set(), release.wait(30))
    with ThreadPoolExecutor() as pool:
        pool.submit(client.post, "set")
        entered.wait(30)
        assert client.post("stop")[0] == 204 and rig.asked == [("stop", {})]
        release.set()


def test_a_stalled_page_delays_no_other_and_then_skips_to_the_last_minute(rig, client):
    async def watch():
        async with client.watching() as stalled, client.watching() as lively:
            await stalled.send_str("next")
            for _ in range(8):
                sent, seen = rig.tick(2000), []
                while len(seen) < len(sent):
                    seen += (await next_frame(lively))["ticks"]["position.0"]
                assert seen == sent["position"][:, 0].tolist()
        async with client.watching() as late:
            return await next_frame(late)

    frame = asyncio.run(watch())
    assert frame["ticks"]["time_s"] == [tick * 0.01 for tick in range(10_000, 16_000)]
    assert frame["status"]["rig_name"] == rig.now["rig_name"]


def test_a_law_whose_curve_raises_leaves_stop_working(rig, client, monkeypatch, caplog):
    monkeypatch.setattr(feed, "CURVE_PERIOD_S", 0.01)
    rig.friction_curve = lambda: 1 / 0

    async def watch():
        async with client.watching() as link:
            eventually(lambda: "ZeroDivisionError" in caplog.text)
            return await next_frame(link)

    assert "status" in asyncio.run(watch())
    assert client.post("stop")[0] == 204


def test_two_scopes_have_their_own_ports_and_tokens(rig, client, monkeypatch):
    monkeypatch.setattr(access, "DEFAULT_PORT", client.port)
    with serve_scope(rig) as url:
        other = Client(url)
        assert url.startswith("http://127.0.0.1:") and other.port != client.port
        assert other.post("arm", Authorization=f"Bearer {client.token}")[0] == 403


@pytest.mark.parametrize("address", ["127.0.0.1:99999", "http://127.0.0.1", "a b"])
def test_a_bad_address_is_an_input_error(rig, address):
    with pytest.raises(InputError, match="scope"), serve_scope(rig, address):
        pass
