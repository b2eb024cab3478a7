"""A slow network between a browser and a server, both on loopback."""

import contextlib
import socket
import threading
import time
from urllib.parse import urlsplit


class Relay:
    """Open `url` in place of the server's own. Nothing is lost: what is held arrives later."""

    def __init__(self, url):
        self._port = urlsplit(url).port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(f":{self._port}/", f":{self._listener.getsockname()[1]}/")
        self.delay_s, self.waiting = 0.0, []
        self._flowing = threading.Event()
        self._flowing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    @contextlib.contextmanager
    def holding(self):
        """Hold the page's requests. Its frames still come, so it has no reason to lock its controls."""
        self.waiting = []
        self._flowing.clear()
        try:
            yield
        finally:
            self._flowing.set()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._join, args=self._listener.accept()[:1], daemon=True).start()

    def _join(self, page):
        with (
            contextlib.suppress(OSError),
            page,
            socket.create_connection(("127.0.0.1", self._port)) as server,
        ):
            upward = threading.Thread(target=self._carry, args=(page, server), daemon=True)
            upward.start()
            self._carry(server, page)
            upward.join()

    def _carry(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 20):
                if data.startswith(b"POST") and not self._flowing.is_set():
                    self.waiting.append(data)
                    self._flowing.wait()
                time.sleep(self.delay_s)
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)
