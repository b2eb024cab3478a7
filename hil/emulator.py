"""An emulated device in a process of its own, for programs and tests."""

import contextlib
import gc
import signal
import socket
import subprocess
import sys
from collections.abc import Iterable
from multiprocessing.connection import Connection
from typing import Any, Self

from stiction.errors import RefusedError, StictionError
from stiction.firmware_bridge.settings import RigSettings
from stiction.hil.faults import Injection
from stiction.hil.machine import Machine, Truth
from stiction.hil.protocols import device_settings, make_device, protocol_of
from stiction.hil.server import Server
from stiction.sim.plants import make_plant
from stiction.sim.settings import PlantSettings


class Emulator:
    """`with Emulator(plant, rig, "serial") as emulator:` serves, and `emulator.settings` reaches it.

    The child ends with its parent, and is in a session of its own so that Ctrl-C reaches the loop first.
    """

    def __init__(
        self,
        plant: PlantSettings,
        rig: RigSettings,
        protocol: str | None = None,
        *,
        baud: int | None = None,
        faults: Iterable[Injection] = (),
        seed: int = 0,
    ) -> None:
        settings = device_settings(rig, protocol or protocol_of(rig), baud)
        ours, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()], start_new_session=True
            )
        self._pipe = Connection(ours.detach())
        try:
            self.settings: RigSettings = self._call((plant, settings, tuple(faults), seed))
        except BaseException:
            self.close()
            raise

    def truth(self) -> Truth:
        """What the motor is really doing."""
        truth: Truth = self._call(None)
        return truth

    def inject(self, injection: Injection) -> None:
        """Add a fault whose clock starts now."""
        self._call(injection)

    def close(self) -> None:
        # The signal goes first: one that found the child already leaving would print a traceback.
        self.process.terminate()
        self._pipe.close()
        self.process.send_signal(signal.SIGCONT)
        self.process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, message: object) -> Any:
        try:
            self._pipe.send(message)
            answer = self._pipe.recv()
        except (EOFError, OSError):
            raise RefusedError("The emulator's process has ended. Start it again.") from None
        if isinstance(answer, StictionError):
            raise answer
        return answer


def _serve_parent(pipe: Connection) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    plant, settings, faults, seed = pipe.recv()
    try:
        machine = Machine(make_plant(plant, settings.counts_per_unit, seed), faults, seed)
        server = Server(make_device(machine, settings))
    except StictionError as error:
        pipe.send(error)
        return

    def answer() -> bool:
        if injection := pipe.recv():
            machine.inject(injection)
        pipe.send(machine.truth())
        return True

    with contextlib.closing(server):
        gc.freeze()
        pipe.send(server.settings)
        server.serve({pipe.fileno(): answer})


if __name__ == "__main__":
    with contextlib.suppress(EOFError, ConnectionError):
        _serve_parent(Connection(int(sys.argv[1])))
