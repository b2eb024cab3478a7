"""Steering a rig that is up from another process, over a socket for its owner or the service's group.

A request and its reply are one line of JSON each. This side is light to import, for `stop`.
"""

import contextlib
import hashlib
import json
import os
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stiction.controller.runtime.expiry import now_s
from stiction.controller.supervisor.locate import locate_rig
from stiction.errors import InputError, RefusedError
from stiction.storage import make_private

VERSION = 1  # Of the protocol.
TIMEOUT_S = 5.0
NO_ANSWER = "The rig's process does not answer. Check whether it is suspended or has ended."
# Each installed service has a folder here, which the group `stiction` may enter.
SERVICES = Path("/run/stiction")


def socket_folder() -> Path:
    """The same for every shell of one user, so that `stop` finds a run wherever it was started."""
    folder = Path(os.environ.get("STICTION_RUN_DIR") or f"/tmp/stiction-{os.geteuid()}")
    if not make_private(folder):
        raise InputError(
            f"{folder} is not this user's own. Remove it, or set STICTION_RUN_DIR to a private folder."
        )
    return folder


def socket_stem(rig_path: Path) -> str:
    return hashlib.sha256(bytes(rig_path)).hexdigest()[:12]


def _folders() -> list[Path]:
    if named := os.environ.get("STICTION_RUN_DIR"):
        return [Path(named)]
    return [socket_folder(), *sorted(SERVICES.glob("*"))]


def _links(rig: str | None) -> list[socket.socket]:
    stem = socket_stem(locate_rig(rig)) if rig else ""
    found = []
    for path in (path for folder in _folders() for path in sorted(folder.glob(f"{stem}*.sock"))):
        link = socket.socket(socket.AF_UNIX)
        link.settimeout(TIMEOUT_S)
        try:
            link.connect(str(path))
            found.append(link)
        except (ConnectionRefusedError, FileNotFoundError):
            link.close()
            with contextlib.suppress(OSError):
                path.unlink()  # Left by a process that was killed.
    return found


def is_up(rig: str | None) -> bool:
    links = _links(rig)
    for link in links:
        link.close()
    return bool(links)


def connect(rig: str | None) -> list[socket.socket]:
    """A connection to each process that has `rig` up, or any rig."""
    found = _links(rig)
    if not found and any(one.parent == SERVICES and not os.access(one, os.X_OK) for one in _folders()):
        raise InputError(
            "Only the group stiction may steer the service. Use sudo, or run "
            "`sudo usermod -aG stiction,dialout $USER` and log in again."
        )
    if not found:
        raise InputError(
            f"{rig or 'No rig'} is {'not ' * bool(rig)}up. Start it with `stiction serve` or `stiction run`."
        )
    return found


def connect_one(rig: str | None) -> socket.socket:
    """A connection to the one process that has `rig` up."""
    links = connect(rig)
    if len(links) > 1:
        for link in links:
            link.close()
        raise InputError("Several rigs are up. Name the rig, and run one process for each.")
    return links[0]


@contextlib.contextmanager
def beside_peer(link: socket.socket) -> Iterator[None]:
    """Keep this thread on the cores of the rig's process, where the loop cannot displace it in mid-call."""
    own = None
    try:
        with contextlib.suppress(OSError, AttributeError):  # The peer has gone, or this is not Linux.
            peer = link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED)  # Its first field is the id.
            own = os.sched_getaffinity(0)
            os.sched_setaffinity(0, own & os.sched_getaffinity(peer) or own)
        yield
    finally:
        if own:
            os.sched_setaffinity(0, own)


def encode(request: str, arguments: dict[str, Any], **more: Any) -> bytes:
    return (
        json.dumps({"request": request, "arguments": arguments, "sent_s": now_s(), **more}).encode() + b"\n"
    )


def unless_refused(reply: dict[str, Any]) -> dict[str, Any]:
    if "error" in reply:
        raise (InputError if reply["exit_status"] == InputError.exit_status else RefusedError)(reply["error"])
    return reply


def exchange(link: socket.socket, request: str, **arguments: Any) -> dict[str, Any]:
    """Send one request, and return the rig's status after it."""
    try:
        with link, link.makefile("rb") as replies:
            link.sendall(encode(request, arguments))
            reply: dict[str, Any] = json.loads(replies.readline())
    except (OSError, ValueError):
        raise RefusedError(NO_ANSWER) from None
    return unless_refused(reply)


def ask(rig: str | None, request: str, **arguments: Any) -> dict[str, Any]:
    """`exchange` with the one process that has `rig` up."""
    return exchange(connect_one(rig), request, **arguments)
