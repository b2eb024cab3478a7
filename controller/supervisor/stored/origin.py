"""The origin that travel limits count from, and whether it has outlived the last run."""

import contextlib
import secrets
import threading
from typing import Literal

import msgspec

from stiction.controller.runtime.guard.position_tracker import count_step
from stiction.controller.runtime.processes.process import LoopProcess
from stiction.controller.supervisor.rigfile import RigFile
from stiction.controller.supervisor.stored.documents import load_document, save_document
from stiction.controller.supervisor.stored.identity import Identity, differences, encoder_identity
from stiction.controller.supervisor.stored.tuning import record_moved_origin
from stiction.errors import InputError, RefusedError, StictionError
from stiction.firmware_bridge.rig import DeviceFlag, RigInfo
from stiction.firmware_bridge.sensor import Absolute
from stiction.settings import Settings

# Where a device cannot tell that it lost its count, the shaft may have crept this share of the travel.
CREEP = 0.01
SHOWN_TO = 0.001  # Of the travel. A running axis's position is stored anew once it has changed by more.
_ARBITRARY = "anywhere "  # Begins the identity of an origin that an endless axis took where it stood.
REMEDY = "Measure where the axis stands, and give that to `stiction home --position`."


class StoredOrigin(Settings, frozen=True, kw_only=True):
    version: Literal[1, 2, 3]
    identity: str  # New each time the origin is set. Version 1 blanked it, and the position, on a loss.
    counts_per_unit: float
    count_epoch: str | None
    count: int  # The device's raw count when it was last seen,
    position: float  # and the position then.
    moving: bool  # The run that wrote this did not see the shaft come to rest.
    # Since version 2:
    reading: float | None = None  # In place of the count, from a device that reports a position.
    made_for: Identity = msgspec.field(default_factory=dict)
    seen: float | None = None  # Where a run has taken the axis since. It is only shown.
    lost: str | None = None  # Why no run may use it again.
    # Only in version 3: the absolute sensor whose `count` means `position` for good, wherever the axis goes.
    sensor: Absolute | None = None

    @property
    def last_seen(self) -> float:
        return self.position if self.seen is None else self.seen


def load_origin(rig_file: RigFile) -> StoredOrigin | None:
    return load_document(rig_file.stored("origin.json"), StoredOrigin, REMEDY)


def last_known(rig_file: RigFile) -> str | None:
    """A sentence on where the stored origin last had the axis. None if no origin was ever stored."""
    try:
        return _describe(load_origin(rig_file), rig_file)
    except InputError:
        return "Its last position cannot be read."


def _describe(stored: StoredOrigin | None, rig_file: RigFile) -> str | None:
    if stored is None:
        return None
    if not stored.identity:
        return "Its last position was not kept."
    if stored.sensor:
        return f"Its sensor's reading {stored.count} is stored as {stored.position:z.4g} {rig_file.rig.unit}."
    caveat = ", but it may have moved on from there" * stored.moving
    return f"Its last known position is {round(stored.last_seen, 9):z.4g} {rig_file.rig.unit}{caveat}."


def other_setup(stored: StoredOrigin, rig_file: RigFile, info: RigInfo) -> str | None:
    """Why the stored numbers do not apply, whatever the device reads now."""
    if stored.lost or not stored.identity:
        return stored.lost or "The count was lost"
    if stored.counts_per_unit != rig_file.rig.counts_per_unit:
        return f"The origin was set with counts_per_unit = {stored.counts_per_unit:g}"
    if changed := differences(stored.made_for, encoder_identity(rig_file)):
        return f"The origin was set for another encoder ({changed})"
    if stored.sensor != _absolute(rig_file, info):
        return f"The origin was set for {stored.sensor or 'a count that starts anywhere'}"
    if info.counts != (stored.reading is None):
        return "The origin was stored without the reading of this device"
    if not stored.sensor and stored.count_epoch != info.count_epoch:
        return "The device has restarted since the origin was set"
    return None


def _absolute(rig_file: RigFile, info: RigInfo) -> Absolute | None:
    """The rig's sensor, if its reading alone tells where in the travel the axis is."""
    return info.absolute if info.absolute and not rig_file.mounting.needs_turns(info.absolute) else None


class Origin:
    """Keeps the origin of an open rig. With `origin = "start"` it is kept too, but only in memory.

    That of an absolute sensor is stored once, or stands in the rig file, and no run changes it.
    """

    def __init__(self, rig_file: RigFile, runner: LoopProcess) -> None:
        self._rig_file, self._runner = rig_file, runner
        self._path, self._core = rig_file.stored("origin.json"), runner.channel.core
        self._kept = not rig_file.simulated and rig_file.limits.origin == "stored"
        low, high = rig_file.limits.travel or (0.0, 0.0)
        self._travel, self._count_size = high - low, 1.0 / rig_file.rig.counts_per_unit
        self._zero = rig_file.mounting.zero
        # A simulated plant starts each run in the same place.
        self.identity = "simulated" if rig_file.simulated else secrets.token_hex(8)
        self.ever_set = not self._kept or self._path.exists() or self._zero is not None
        self.seen = 0.0  # The last position that can be trusted.
        self._stored: StoredOrigin | None = None
        self._doubt: str | None = None
        self._saving = threading.Lock()
        self.start_over()

    @property
    def absolute(self) -> Absolute | None:
        return _absolute(self._rig_file, self._runner.info)

    def start_over(self) -> None:
        """The device has just been opened, so its count is yet to be judged."""
        self._looked = self._rig_file.simulated
        if not self._looked:
            self._doubt = self._doubt or "No origin is stored for this rig"

    def take_up(self) -> None:
        """Go on from the stored origin if it can be trusted. An endless axis otherwise gets a new one."""
        self._look()
        if self._doubt and not self._travel:
            self._renew(0.0, _ARBITRARY)

    def _look(self) -> None:
        if not self._looked:
            if self._zero is not None:  # The loop has it from the rig file.
                self.identity, self.seen, self._doubt = f"zero {self._zero}", self._runner.position(), None
            elif stored := self._stored or (self._kept and load_origin(self._rig_file)):
                self._stored = stored
                self._resume(stored)
            elif not self._kept:
                self._start_here()
            self._looked = True

    @property
    def complaint(self) -> str | None:
        """Why the travel limits cannot be trusted, and what to do. None if they can."""
        if not (self._doubt and self._travel):
            return None
        return f"{self._doubt}, so the travel limits mean nothing. {self.advice}"

    @property
    def last_known(self) -> str | None:
        if self._doubt:
            return _describe(self._stored, self._rig_file)
        return f"By its origin it stands at {self.seen:z.4g} {self._rig_file.rig.unit}."

    @property
    def advice(self) -> str:
        return f"{self.last_known or ''} {REMEDY}".lstrip()

    def check(self) -> None:
        if complaint := self.complaint:
            raise RefusedError(complaint)

    def require(self) -> None:
        self.take_up()
        self.check()

    def set(self, position: float) -> None:
        """Call where the shaft stands now `position`, from now on."""
        if self._zero is not None:
            self._runner.position()
            zero = self.zero_for(position)
            raise InputError(
                f"The rig file fixes the origin, with zero = {self._zero}. To call this spot {position:g}, "
                f"write zero = {zero} there."
            )
        if self._kept:
            with contextlib.suppress(StictionError):  # An origin that is damaged or unusable is replaced.
                self._look()
            if not (self._doubt or self.identity.startswith(_ARBITRARY)):
                record_moved_origin(self._rig_file, position - self._runner.position())
        self._renew(position)

    def _renew(self, position: float, mark: str = "") -> None:
        self._runner.set_position(position)
        if not self._rig_file.simulated:
            self.identity = mark + secrets.token_hex(8)
        self._keep(position)

    def zero_for(self, position: float) -> int:
        """What an absolute sensor would read at 0, if its latest reading meant `position`."""
        assert self.absolute
        return self._rig_file.mounting.zero_for(
            self.absolute, int(self._core["tracker"]["count"][0]), position
        )

    def save_at_rest(self) -> None:
        """Wait up to five seconds for the shaft to stop, and store where."""
        if not self._kept or self._doubt or self.absolute:
            return
        anchor, still = self.seen, 0
        for _ in range(round(5.0 / self._runner.period_s)):
            position = self._runner.position()
            if self._core["sample"]["flags"] & DeviceFlag.RESET:
                return self.lose("The device restarted")
            self.seen = position
            still, anchor = (
                (still + 1, anchor) if abs(position - anchor) <= 2 * self._count_size else (0, position)
            )
            if still >= 5:
                return self._save(moving=False)

    def save_seen(self) -> None:
        """Store where the axis has got to, in case this run is cut short. Safe from any thread."""
        with self._saving:
            stored = self._stored if self._kept and self._travel and not self._doubt else None
            if stored and not stored.sensor and abs(self.seen - stored.last_seen) > SHOWN_TO * self._travel:
                self._stored = msgspec.structs.replace(stored, seen=self.seen)
                save_document(self._path, self._stored)

    def lose(self, reason: str) -> None:
        """The count may have missed motion. An absolute sensor cannot."""
        if not self.absolute:
            self.void(reason)

    def void(self, reason: str) -> None:
        """The origin can no longer be trusted: no later run may use it either."""
        if not (self._rig_file.simulated or self._doubt or self._zero is not None):
            self._doubt = reason
            self._save(moving=True)

    def _take(self, position: float) -> None:
        self._runner.set_position(position)
        self._keep(position)

    def _keep(self, position: float) -> None:
        self.seen, self._doubt, self._looked, self.ever_set = position, None, True, True
        self._save(moving=True)

    def _save(self, moving: bool) -> None:
        info, tracker = self._runner.info, self._core["tracker"]
        stored = StoredOrigin(
            version=3 if self.absolute else 2,
            identity=self.identity,
            counts_per_unit=self._rig_file.rig.counts_per_unit,
            count_epoch=info.count_epoch,
            count=int(tracker["count"][0]),
            position=self.seen,
            moving=moving,
            reading=None if info.counts else float(self._core["sample"]["position"][0]),
            made_for=encoder_identity(self._rig_file),
            lost=self._doubt,
            sensor=self.absolute,
        )
        with self._saving:
            self._stored = stored
            if self._kept:
                save_document(self._path, stored)

    def _start_here(self) -> None:
        """With `origin = "start"`. One line in the rig file must not shift limits that were homed."""
        stored = load_origin(self._rig_file) if self._travel else None
        if stored and (stored.sensor or stored.moving or abs(stored.position) > CREEP * self._travel):
            raise RefusedError(
                'limits.origin = "start" would call this spot 0, and move the limits of a rig that has an '
                f"origin. {_describe(stored, self._rig_file)} Remove that line. If the rig is to keep no "
                f"origin from now on, bring it to 0 and delete {self._path}."
            )
        self._take(0.0)

    def _resume(self, stored: StoredOrigin) -> None:
        self._runner.position()
        info = self._runner.info
        if doubt := other_setup(stored, self._rig_file, info):
            self._doubt = doubt
            return
        if stored.sensor:
            self._runner.set_reading(stored.count, stored.position)
            self.identity, self.seen, self._doubt = stored.identity, self._runner.position(), None
            return
        if info.counts:
            count = int(self._core["tracker"]["count"][0])
            reading = count * self._count_size
            moved = count_step(count, stored.count, info.count_modulus) / self._rig_file.mounting.slope
        else:
            reading = float(self._core["sample"]["position"][0])
            moved = reading - (stored.reading or 0.0)
        self._doubt = self._lost_count(stored, reading, moved)
        if not self._doubt:
            self.identity = stored.identity
            self._take(stored.position + moved)

    def _lost_count(self, stored: StoredOrigin, reading: float, moved: float) -> str | None:
        """Why the device's reading may not follow on from the stored one."""
        info, noise = self._runner.info, 2.5 * self._count_size
        if not info.counts:
            # A position is absolute, unless it reads exactly 0 as it would after a restart.
            suspect = reading == 0.0 and (stored.moving or abs(moved) > noise)
        elif (
            stored.moving
            and info.count_modulus
            and not 0 < 2 * self._travel < info.count_modulus * self._count_size
        ):
            return "The last run was cut short, and the counter may have wrapped since"
        else:
            zeroed = abs(reading) < noise < abs(moved)
            suspect = zeroed or stored.moving or abs(moved) > max(CREEP * self._travel, noise)
        if suspect and info.count_epoch is None:
            return "The device may have lost its count while no run watched it"
        return None
