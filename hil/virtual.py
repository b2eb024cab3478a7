"""A real driver joined to an emulated device in one process, on a virtual clock."""

from collections.abc import Iterable
from typing import Protocol

from stiction.errors import RefusedError
from stiction.firmware_bridge.drivers import make_rig
from stiction.firmware_bridge.link import Link, LinkLost, in_use
from stiction.firmware_bridge.settings import RigSettings
from stiction.hil.faults import Injection
from stiction.hil.machine import Machine
from stiction.hil.protocols import make_device
from stiction.hil.wire import Wire
from stiction.sim.plant import Plant


class Clock(Protocol):
    def now_s(self) -> float: ...

    def sleep(self, duration_s: float) -> None: ...


class Bench:
    """`rig` is the driver that `settings` names, and `machine` is what it drives.

    Wire time and timeouts pass on `clock`, which is usually the loop's `VirtualClock`.
    """

    def __init__(
        self,
        plant: Plant,
        settings: RigSettings,
        clock: Clock,
        faults: Iterable[Injection] = (),
        seed: int = 0,
    ) -> None:
        self.machine = Machine(plant, faults, seed)
        self.device = make_device(self.machine, settings)
        self.rig = make_rig(settings, self.connect)
        self.clock = clock
        self.start_s = clock.now_s()
        self.claimed: set[str | None] = set()

    def catch_up(self) -> None:
        """Bring the machine to the clock's time. Otherwise only traffic does."""
        self.machine.advance_to(self.clock.now_s() - self.start_s)

    def connect(self, settings: RigSettings) -> Link:
        self.catch_up()
        if "unplug" in self.machine.faults.active:
            raise RefusedError(f"The port {settings.port} does not exist. Plug the device in.")
        if settings.port in self.claimed:
            raise in_use(settings.port)
        self.claimed.add(settings.port)
        return _VirtualLink(self, settings)


class _VirtualLink:
    def __init__(self, bench: Bench, settings: RigSettings) -> None:
        self._bench = bench
        self._port = settings.port
        self._wire = Wire(bench.device, settings.character_s)
        self._unplugs = bench.machine.unplugs

    def now_s(self) -> float:
        return self._bench.clock.now_s()

    def send(self, data: bytes) -> None:
        self._check_plug()
        self._wire.send(data, self.now_s() - self._bench.start_s)

    def receive(self, until_s: float) -> bytes:
        bench, due_s = self._bench, self._wire.due_s
        self._check_plug()
        wake_s, now_s = min(due_s + bench.start_s, until_s), self.now_s()
        if wake_s > now_s:
            bench.clock.sleep(wake_s - now_s)
            now_s = wake_s
        # Compared on the caller's clock, so that rounding cannot hold back what we waited for.
        return self._wire.take(max(due_s, now_s - bench.start_s)) if due_s + bench.start_s <= now_s else b""

    def close(self) -> None:
        self._bench.claimed.discard(self._port)

    def _check_plug(self) -> None:
        if self._bench.machine.unplugs != self._unplugs:
            raise LinkLost
