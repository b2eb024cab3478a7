"""What every device driver does alike: the checks before arming, the tick, and the latches."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, TypeVar

import msgspec

from stiction.errors import RefusedError
from stiction.firmware_bridge.line import Backlog, Finder, Line, NoReply, Rejected
from stiction.firmware_bridge.link import LinkFactory, LinkLost, open_link
from stiction.firmware_bridge.refusals import no_answer, no_watchdog, too_slow
from stiction.firmware_bridge.rig import DeviceFlag, RigInfo, safe_command
from stiction.firmware_bridge.settings import RigSettings
from stiction.records import Floats, Record

Result = TypeVar("Result")

_SETUP_PATIENCE_S = 0.15
_SETUP_TRIES = 4
_TIMED_TICKS = 8
_USABLE_PERIOD = 0.98
# A late acknowledgement of the last command can pass for that of a stop, so one is not enough.
_STOPS = 2
_STOP_ATTEMPTS = 3
_MARKERS = 2  # The most that one tick has time for.
_RESTART_PERIODS = 2.5  # No device restarts within a shorter silence.


class Driver:
    """A `Rig` on a link. A subclass speaks one protocol, and raises `NoReply` where an exchange fails."""

    boot_s: ClassVar = 1.0  # How long the device may stay silent after the port opens.
    _polls_for_all = 1  # How many polls it takes to renew every measurement.

    def __init__(self, settings: RigSettings, connect: LinkFactory | None = None) -> None:
        self.settings = settings
        self._connect = connect or open_link
        self._lines: list[Line] = []
        self._forget()

    def _forget(self) -> None:
        # What `_poll` found last:
        self._count = self._flags = self._code = 0
        self._current_a = self._device_time_s = math.nan
        # What `_configure` found:
        self._modulus = 2**32
        self._epoch: str | None = None
        self._numbered = False  # Replies name their request, so a late one cannot deceive.

        self._armed = False
        self._latched = 0
        self._stops_owed = 0
        self._backlog = Backlog()
        self._awaited: tuple[Finder[Any], bool] | None = None
        self._confirmed_s = math.inf  # When the last command that is known to have arrived was sent.
        self._heard_s, self._checked_s = math.inf, -math.inf
        self._outage = False  # The last read failed.
        self._tick_patience_s = self.settings.period_s

    def _identify(self) -> str:
        """Ask the device who it is, without changing it."""
        raise NotImplementedError

    def _configure(self) -> float:
        """Check the device's settings, and set its watchdog. Returns that as read back, 0 for none."""
        raise NotImplementedError

    def _poll(self) -> None:
        """Take one tick's measurements. After an `_outage`, as few frames as give the count."""
        raise NotImplementedError

    def _send(self, command: float) -> None:
        """Send a command. Its acknowledgement is left to `_await`."""
        raise NotImplementedError

    def _stop(self) -> None:
        """Switch the output off, and hear that confirmed."""
        raise NotImplementedError

    def _start(self) -> None:
        """Let the device take commands."""

    def _check_restart(self) -> None:
        """Latch `RESET` if the device has lost what `_configure` set."""

    def _mark(self) -> None:
        """Exchange one marker: see `Backlog`."""
        self._check()

    def _check(self) -> None:
        with self._backlog.counting("check"):
            self._check_restart()
        self._checked_s = self._line.link.now_s()

    def _recover(self) -> None:
        """An exchange has failed."""

    def _may_ask(self) -> bool:
        """False while a question would keep an old command alive."""
        return True

    def _gap_s(self, settings: RigSettings) -> float:
        """The silence that the protocol wants between frames."""
        return 0.0

    def open(self) -> RigInfo:
        self.close()
        self._forget()
        self._line = self._add_line(self.settings)
        try:
            with self._setting_up():
                identity = self._greet()
                self._insist(self._stop, "switch its motor off")
                watchdog_s = self._configure()
                watched = 0 < watchdog_s <= self.settings.watchdog_s + 1e-9
                if not watched and not self.settings.safeguard:
                    raise no_watchdog(self.settings, watchdog_s)
                round_trip_s = self._time_ticks()
        except BaseException:
            self._let_go()
            raise
        return RigInfo(
            identity=identity,
            count_modulus=self._modulus,
            watchdog_s=watchdog_s if watched else None,
            round_trip_s=round_trip_s,
            count_epoch=self._epoch,
        )

    def arm(self) -> None:
        with self._setting_up():
            if not self._lines:
                raise LinkLost
            self._settle()
            self._insist(self._stop, "switch its motor off")
            self._insist(self._check_restart, "report its state")
            if self._latched & DeviceFlag.RESET:
                raise RefusedError("The device has restarted and lost its settings. Start Stiction again.")
            self._stops_owed = _STOPS  # In case the start is only half done.
            self._insist(self._start, "start")
        self._armed, self._latched, self._stops_owed, self._confirmed_s = True, 0, 0, math.inf

    def read(self, sample: Record) -> None:
        fresh = False
        if self._lines:
            try:
                self._read()
                fresh = True
            except NoReply:
                self._recover()
            except LinkLost:
                self._lose_link()
        self._outage = not fresh
        sample["fresh"] = fresh
        sample["flags"] = self._latched | self._flags
        if fresh:
            sample["count"][0] = self._count
            sample["current_a"][0] = self._current_a
            sample["device_code"] = self._code
            sample["device_time_s"] = self._device_time_s
            self._flags &= ~DeviceFlag.INDEX

    def write(self, command: Floats) -> None:
        if not self._armed:
            return
        try:
            self._settle()
            now_s = self._line.link.now_s()
            if self._expired(now_s):
                self._try_stop()
            else:
                self._confirmed_s = min(self._confirmed_s, now_s)
                self._send(safe_command(command.item(0)))
        except LinkLost:
            self._lose_link()

    def disarm(self) -> None:
        self._armed = False
        self._latched &= ~DeviceFlag.WATCHDOG
        self._stops_owed = _STOPS
        # After a job's last tick no poll may follow for a while, so a lost stop is sent again at once.
        for _ in range(_STOP_ATTEMPTS):
            if self._stops_owed == _STOPS:
                self._try_stop()

    def close(self) -> None:
        self.disarm()
        for line in self._lines:
            line.patience_s = max(line.patience_s, _SETUP_PATIENCE_S / 3)
        for _ in range(_SETUP_TRIES):
            self._try_stop()
        self._let_go()

    def _read(self) -> None:
        self._settle()
        now_s = self._line.link.now_s()
        if (
            self._expired(now_s)
            and now_s - self._line.sent_s > self.settings.watchdog_s + self.settings.period_s
        ):
            # The watchdog has had its time. Our stop comes second, or it would hide one that did not fire.
            try:
                for _ in range(self._polls_for_all):
                    self._measure(now_s)
            except NoReply:
                self._recover()
                raise
            finally:
                self._try_stop()
            return
        if self._stops_owed:
            # Before any poll, since on some devices a poll keeps the last command alive.
            self._stop()
            self._stops_owed -= 1
        self._measure(now_s)

    def _measure(self, now_s: float) -> None:
        backlog = self._backlog
        if backlog.blocked:
            for _ in range(_MARKERS):
                if backlog.blocked and self._may_ask():
                    self._mark()
            if backlog.blocked:
                raise NoReply
        silence_s, before = now_s - self._heard_s, self._count
        restart_s = _RESTART_PERIODS * self.settings.period_s
        if silence_s > restart_s and now_s - self._checked_s > restart_s and self._may_ask():
            self._check()
        if not self._may_ask():
            raise NoReply
        try:
            self._poll()
        except NoReply:
            if not self._numbered:
                backlog.reading(False)
            raise
        backlog.reading(True)
        self._heard_s = now_s
        if silence_s > self.settings.watchdog_s and self._outage and self._fell_to_zero(before):
            self._latched |= DeviceFlag.RESET
        if self._armed and self._latched & DeviceFlag.RESET:
            self._armed, self._stops_owed = False, _STOPS

    def _fell_to_zero(self, before: int) -> bool:
        """A device that keeps its settings in flash shows a restart by its count alone."""
        was, now = (min(count % self._modulus, -count % self._modulus) for count in (before, self._count))
        return self._epoch is None and was > 100 and now < was / 20

    def _expired(self, now_s: float) -> bool:
        """Most devices drive on at the next command after their watchdog fired, so the latch is ours."""
        if self._armed and now_s - self._confirmed_s > self.settings.watchdog_s:
            self._armed, self._stops_owed = False, _STOPS
            self._latched |= DeviceFlag.WATCHDOG
            return True
        return False

    def _await(self, find: Finder[Any], confirms: bool = True) -> None:
        """Collect the reply to the request just sent later on, so that the tick does not wait for it."""
        self._awaited = find, confirms

    def _settle(self) -> None:
        if self._awaited:
            (find, confirms), self._awaited = self._awaited, None
            try:
                self._line.answer(find)
            except NoReply:
                self._recover()
                self._acknowledged(False)
            else:
                if confirms:
                    self._confirmed_s = self._line.sent_s
                self._acknowledged(True)

    def _acknowledged(self, answered: bool) -> None:
        """What became of an awaited reply."""

    def _try_stop(self) -> None:
        if self._lines and self._stops_owed:
            try:
                self._settle()
                self._stop()
                self._stops_owed -= 1
            except NoReply:
                self._recover()
            except LinkLost:
                self._lose_link()

    def _add_line(self, settings: RigSettings) -> Line:
        line = Line(self._connect(settings), settings.character_s, self._gap_s(settings))
        line.patience_s = _SETUP_PATIENCE_S
        self._lines.append(line)
        return line

    def _lose_link(self) -> None:
        """One of two links may be left, and it may be the motor's."""
        if self._lines:
            with contextlib.suppress(LinkLost, NoReply):
                self._stop()
        self._latched |= DeviceFlag.DISCONNECTED
        self._let_go()

    def _let_go(self) -> None:
        self._armed = False
        while self._lines:
            self._lines.pop().link.close()

    @contextlib.contextmanager
    def _setting_up(self) -> Iterator[None]:
        """Outside the tick: wait longer for each reply, and refuse if the link goes."""
        for line in self._lines:
            line.patience_s = _SETUP_PATIENCE_S
        try:
            yield
        except LinkLost:
            self._latched |= DeviceFlag.DISCONNECTED
            self._let_go()
            raise RefusedError(
                f"The link to {self.settings.port} is gone. Check the cable, and start Stiction again."
            ) from None
        finally:
            for line in self._lines:
                line.patience_s = self._tick_patience_s

    def _greet(self) -> str:
        line = self._line
        give_up_s = line.link.now_s() + self.boot_s
        heard = b""
        while line.link.now_s() < give_up_s:
            echoed = line.echoes
            try:
                identity = self._identify()
            except Rejected as error:
                raise RefusedError(f"The device on {self.settings.port} {error}.") from None
            except NoReply:
                self._recover()
                identity = None
            line.echoes = line.heard.startswith(line.request)
            heard = line.heard.removeprefix(line.request) or heard
            if identity is not None and line.echoes == echoed:
                return identity
        raise no_answer(self.settings, self.boot_s, heard, line.echoes)

    def _attempt(self, action: Callable[[], Result], tries: int = _SETUP_TRIES) -> Result:
        """`action`, tried again while it gets no reply."""
        for _ in range(tries - 1):
            try:
                return action()
            except Rejected:
                raise
            except NoReply:
                self._recover()
        return action()

    def _insist(self, action: Callable[[], Result], purpose: str) -> Result:
        device = f"device on {self.settings.port}"
        try:
            return self._attempt(action)
        except Rejected as error:
            raise RefusedError(f"When asked to {purpose}, the {device} {error}.") from None
        except NoReply:
            self._recover()
            raise RefusedError(
                f"The {device} gave no valid reply when asked to {purpose}. "
                "Check its power, cable and settings."
            ) from None

    def _time_ticks(self) -> float:
        """Time whole ticks at zero command. A busy host spoils some, so the quickest quarter counts."""
        period_s = self.settings.period_s
        times_s: list[float] = []
        for _ in range(3):
            times_s += [self._insist(self._time_tick, "report its count") for _ in range(_TIMED_TICKS)]
            round_trip_s = sorted(times_s)[len(times_s) // 4]
            if round_trip_s <= _USABLE_PERIOD * period_s:
                self._tick_patience_s = max(0.9 * period_s - round_trip_s, period_s / 2)
                self._insist(self._stop, "switch its motor off")
                self._backlog = Backlog()
                return round_trip_s
            if self._wire_s(self.settings.baud_rate) > period_s:
                break
        raise too_slow(self.settings, round_trip_s, self._wire_s)

    def _time_tick(self) -> float:
        for line in self._lines:
            line.exchanges = line.characters = 0
        start_s = self._line.link.now_s()
        self._send(0.0)
        self._settle()
        self._poll()
        return self._line.link.now_s() - start_s

    def _wire_s(self, baud: int) -> float:
        """What the frames of the tick just timed need on the wire at this rate."""
        settings = msgspec.structs.replace(self.settings, baud=baud)
        character_s, gap_s = settings.character_s, self._gap_s(settings)
        return sum(line.characters * character_s + 2 * line.exchanges * gap_s for line in self._lines)
