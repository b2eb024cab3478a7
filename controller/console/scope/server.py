"""The scope's web server. It runs in a thread of the supervising process, so never in the loop's."""

import asyncio
import contextlib
import functools
import mimetypes
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from importlib.resources import files

from aiohttp import web

from stiction.controller.console.scope.access import Access
from stiction.controller.console.scope.feed import Feed, Seen
from stiction.controller.supervisor.steering.changes import Steering
from stiction.controller.supervisor.steering.protocol import MAX_REQUEST_BYTES, carry_out
from stiction.errors import InputError, StictionError

MAX_PAGES = 32
# A page that leaves the network says no goodbye, and is dropped when it answers no ping.
_PING_S = 20.0
_GOODBYE_S = 0.25
_FRAME_S = 1 / 60  # No page gets frames faster than a screen shows them.

_ASSETS = (
    "uPlot.iife.min.js",
    "uPlot.min.css",
    "theme.css",
    "charts.js",
    "drawing.js",
    "gestures.js",
    "scope.css",
    "traces.js",
    "link.js",
    "scope.js",
)
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@contextlib.contextmanager
def serve_scope(steering: Steering, address: str = "") -> Iterator[str]:
    """Serve the page at HOST, PORT or HOST:PORT, on loopback by default. Gives its link, with the token."""
    access = Access(address)
    started: Future[Callable[[], object]] = Future()

    def serve() -> None:
        try:
            asyncio.run(_Scope(steering, access).serve(started))
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)

    thread = threading.Thread(target=serve, name="scope", daemon=True)
    with access.socket:
        thread.start()
        end = started.result()
        try:
            yield access.url
        finally:
            end()
            thread.join()


class _Scope:
    def __init__(self, steering: Steering, access: Access) -> None:
        self._steering, self._access = steering, access
        self._pages: dict[web.WebSocketResponse, Seen] = {}
        self._feed = Feed(steering, watched=lambda: bool(self._pages))
        self._changer = ThreadPoolExecutor(1)  # Changes keep their order.
        folder = files("stiction.controller.console") / "assets"
        self._files = {name: (folder / name).read_bytes() for name in ("scope.html", *_ASSETS)}

    async def serve(self, started: "Future[Callable[[], object]]") -> None:
        loop, ending = asyncio.get_running_loop(), asyncio.Event()

        def from_any_thread(function: Callable[..., None], *arguments: object) -> None:
            with contextlib.suppress(RuntimeError):  # The server has gone, which must not end the run.
                loop.call_soon_threadsafe(function, *arguments)

        async with self._listening():
            unsubscribe = self._steering.subscribe(functools.partial(from_any_thread, self._feed.add))
            try:
                started.set_result(functools.partial(from_any_thread, ending.set))
                await self._feed.follow(ending)
                # Unasked, so that even a page that lags learns how the run ended.
                last_frames = [self._send(page) for page in self._pages if page.prepared]
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(asyncio.gather(*last_frames), _GOODBYE_S)
            finally:
                unsubscribe()

    @contextlib.asynccontextmanager
    async def _listening(self) -> AsyncIterator[None]:
        @web.middleware
        async def guarded(
            request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
        ) -> web.StreamResponse:
            self._access.check_host(request)
            return await handler(request)

        app = web.Application(middlewares=[guarded], client_max_size=MAX_REQUEST_BYTES)
        app.router.add_get("/", self._page)
        app.router.add_get("/assets/{name}", self._asset)
        app.router.add_get("/live", self._live)
        app.router.add_post("/api/stop", self._stop)
        app.router.add_post("/api/change", self._change)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05)
        await runner.setup()
        try:
            await web.SockSite(runner, self._access.socket).start()
            yield
        finally:
            await runner.cleanup()
            self._changer.shutdown(wait=False, cancel_futures=True)

    def _file(self, name: str) -> web.Response:
        kind, _ = mimetypes.guess_type(name)
        return web.Response(body=self._files[name], content_type=kind, charset="utf-8", headers=_HEADERS)

    async def _page(self, request: web.Request) -> web.Response:
        self._access.check_token(request.query.get("token", ""))
        return self._file("scope.html")

    async def _asset(self, request: web.Request) -> web.Response:
        if request.match_info["name"] not in _ASSETS:
            raise web.HTTPNotFound
        return self._file(request.match_info["name"])

    async def _live(self, request: web.Request) -> web.WebSocketResponse:
        """Each message from the page asks for the next frame. Nothing sent here can steer."""
        self._access.check_token(request.query.get("token", ""))
        self._access.check_origin(request)
        if len(self._pages) >= MAX_PAGES:
            raise web.HTTPServiceUnavailable(text=f"{MAX_PAGES} pages are open already. Close one.")
        socket = web.WebSocketResponse(heartbeat=_PING_S, compress=False, max_msg_size=MAX_REQUEST_BYTES)
        self._pages[socket] = Seen()
        try:
            await socket.prepare(request)
            async for _ in socket:
                await self._send(socket)
                await asyncio.sleep(_FRAME_S)
        finally:
            del self._pages[socket]
        return socket

    async def _send(self, socket: web.WebSocketResponse) -> None:
        if seen := self._pages.get(socket):
            with contextlib.suppress(ConnectionError):
                await socket.send_str(await self._feed.frame(seen))

    async def _stop(self, request: web.Request) -> web.Response:
        """Apart from the changes, so that it waits behind none."""
        self._access.check_steering(request)
        self._steering.stop()
        return web.Response(status=204)

    async def _change(self, request: web.Request) -> web.Response:
        self._access.check_steering(request)
        try:
            await asyncio.wrap_future(self._changer.submit(carry_out, self._steering, await request.read()))
        except InputError as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        except StictionError as error:
            raise web.HTTPConflict(text=str(error)) from None
        return web.Response(status=204)
