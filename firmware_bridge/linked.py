"""A `Driver` on its link as a `Rig`: the opening, the tick and the latches, which all devices share."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator

import msgspec

from stiction.errors import RefusedError
from stiction.firmware_bridge import refusals
from stiction.firmware_bridge.driver import Driver, Reading, Sighting
from stiction.firmware_bridge.line import Line, NoReply, Rejected
from stiction.firmware_bridge.link import LinkFactory, LinkLost
from stiction.firmware_bridge.rig import DeviceFlag, RigInfo, safe_command
from stiction.firmware_bridge.settings import RigSettings
from stiction.records import Floats, Record

_SETUP_PATIENCE_S = 0.15
_SETUP_TRIES = 4
# A USB adapter's timer makes the round trip depend on when a tick starts. The slowest one ticks in 16 ms.
_PHASES, _LONGEST_TIMER_S = 8, 0.016
_TIMING_ROUNDS = 12
_STOPS = 2  # A late acknowledgement of the last command can pass for that of a stop, so one is not enough.
_TRIES = 3  # Of a stop, and on a slow loop, of a command that the protocol does not acknowledge.
_MOST_REPEATS = 8
_SAFE_PERIODS = 5  # With fewer in the watchdog's time, a few lost commands would let it fire.
_RESTART_PERIODS = 2.5  # No device restarts within a shorter silence.
_LATE_S = 0.005  # How late a tick may be, and still poll a device whose watchdog that feeds.
_ON_TIME = 0.15  # Of a period.
_ONCE, _RESET = DeviceFlag.INDEX.value, DeviceFlag.RESET.value


class LinkedRig:
    def __init__(self, kind: type[Driver], settings: RigSettings, connect: LinkFactory) -> None:
        self._kind, self._settings, self._connect = kind, settings, connect
        self._lines: list[Line] = []
        # How long after an acknowledged command the device may be polled.
        self._poll_window_s = settings.period_s + _LATE_S if kind.polls_feed_watchdog else math.inf
        self._forget()

    def _forget(self) -> None:
        self._info = RigInfo("")
        self._watchdog_s = self._patience_s = self._settings.watchdog_s
        self._reading = Reading()
        self._armed = self._outage = self._deferred = False
        self._latched = self._stops_owed = 0
        self._driven_s = math.inf  # When the first command since arming was sent.
        self._heard_s = math.inf
        self._exchanges = self._characters = 0  # Of one tick.

    def open(self) -> RigInfo:
        self.close()
        self._forget()
        try:
            driver = self.driver = self._kind(self._settings, self._add_line)
            with self._setting_up("answer"):
                identity = self._greet()
            with self._setting_up("report its mode"):
                driver.check_mode()
            with self._setting_up("switch its motor off"):
                driver.stop()
            with self._setting_up("report and take its settings"):
                info = driver.configure(identity)
            with self._setting_up("report its count"):
                round_trip_s = self._time_ticks()
                driver.stop()
                self._watchdog_s = info.watchdog_s or self._watchdog_s
                self._patience_s = self._tick_patience_s(round_trip_s)
        except BaseException:
            self._let_go()
            raise
        delay_s = (self._poll_window_s if driver.polls_feed_watchdog else 0.0) + (info.ramp_s or 0.0) / 2
        self._info = dataclasses.replace(info, round_trip_s=round_trip_s, stop_delay_s=delay_s)
        return self._info

    def arm(self) -> None:
        with self._setting_up("start"):
            if not self._lines:
                raise LinkLost
            self._disarm()
            self.driver.stop()
            if self._latched & _RESET or self.driver.restarted():
                self._latched |= _RESET
                raise refusals.restarted()
            self.driver.line.account_for_absence()
            self.driver.start()
        self._armed, self._latched, self._stops_owed = True, 0, 0

    def read(self, sample: Record) -> None:
        fresh = False
        if self._lines:
            try:
                self._read()
                fresh = True
            except NoReply:
                pass
            except LinkLost:
                self._lose_link()
        reading, self._outage = self._reading, not fresh
        sample["fresh"] = fresh
        sample["flags"] = self._latched | (reading.flags if fresh else reading.flags & ~_ONCE)
        if fresh:
            sample["count"][0] = reading.counter
            sample["current_a"][0] = reading.current_a
            sample["device_code"] = reading.code
            sample["supply_v"], sample["device_output"] = reading.supply_v, reading.output
            asked_s = self._asked_s()
            sample["device_time_s"] = asked_s if math.isnan(reading.time_s) else reading.time_s
            sample["reply_s"] = math.nan if self.driver.folds_commands else self._lines[0].now_s() - asked_s

    def write(self, command: Floats) -> None:
        if self._armed:
            try:
                self._driven_s = min(self._driven_s, self.driver.line.now_s())
                self._send(safe_command(command.item(0)))
            except LinkLost:
                self._lose_link()

    def disarm(self) -> None:
        self._disarm()
        self._latched &= ~DeviceFlag.WATCHDOG
        # After a job's last tick no poll may follow for a while, so a lost stop is sent again at once.
        for _ in range(_TRIES):
            if self._stops_owed == _STOPS:
                self._try_stop()

    def close(self) -> None:
        self.disarm()
        for line in self._lines:
            line.patience_s = max(line.patience_s, _SETUP_PATIENCE_S / 3)
        for _ in range(_SETUP_TRIES):
            self._try_stop()
        if self._lines and not self._stops_owed:
            with contextlib.suppress(NoReply, LinkLost):
                self.driver.release()
        self._let_go()

    def search(self) -> Iterator[Sighting]:
        """The rig must be closed."""
        return self._kind.search(self._settings, self._connect)

    def wire_s(self, baud: int) -> float:
        """What the frames of one tick need on the wire at this rate."""
        settings = msgspec.structs.replace(self._settings, baud=baud)
        return self._characters * settings.character_s + 2 * self._exchanges * self._kind.gap_s(settings)

    def _read(self) -> None:
        line = self.driver.line
        line.settle()
        now_s = line.now_s()
        if self._expired(now_s) and now_s - line.sent_s > self._watchdog_s + self._settings.period_s:
            # The watchdog has had its time. Our stop comes second, or it would hide one that did not fire.
            try:
                for _ in range(self.driver.polls_per_cycle()):
                    self._poll(now_s)
            finally:
                self._try_stop()
            return
        if self._stops_owed or (line.blocked and not self._armed):
            # Before any poll, since on some devices a poll keeps the last command alive.
            self.driver.stop()
            self._stops_owed = max(self._stops_owed - 1, 0)
        self._poll(now_s)

    def _send(self, command: float) -> None:
        """On a slow loop a lost command cannot wait for the next tick, so it is repeated until confirmed."""
        line = self.driver.line
        repeats = self._watchdog_s < _SAFE_PERIODS * self._settings.period_s - 1e-9
        for sent in range(1, _MOST_REPEATS):
            line.settle()
            if self._expired(line.now_s()):
                return self._try_stop()
            with contextlib.suppress(NoReply):
                self.driver.send(command)
            if not repeats or line.settle() or (sent >= _TRIES and line.confirmed_s == line.sent_s):
                return

    def _poll(self, now_s: float) -> None:
        line, before = self.driver.line, self._reading.counter
        if self._driven_s < math.inf:
            line.questions_until_s = max(line.confirmed_s, 0.0) + self._poll_window_s
        # An echo can pass for an acknowledgement. This question's answer shows that a late count is past.
        if line.presumes_loss or line.absence_s() > _RESTART_PERIODS * self._settings.period_s:
            self._latched |= _RESET * self.driver.restarted()
            line.account_for_absence()
        silence_s = now_s - self._heard_s
        # Recovering can take much of the tick, and a count taken that late would look like a burst of speed.
        lateness = (line.now_s() - self._heard_s) / self._settings.period_s % 1
        self._deferred = (
            self._armed and self._outage and not self._deferred and _ON_TIME < lateness < 1 - _ON_TIME
        )
        if self._deferred:
            raise NoReply
        hurried = line.questions_until_s - now_s < self._info.round_trip_s / 2
        self._reading = self.driver.poll(self._outage or hurried)
        self._heard_s = now_s
        self._latched |= self._reading.flags & _RESET
        if silence_s > self._watchdog_s and self._outage and self._fell_to_zero(before):
            self._latched |= _RESET
        if self._armed and self._latched & _RESET:
            self._disarm()

    def _asked_s(self) -> float:
        """When the count was asked for, which every driver does last. It stands in for a missing stamp."""
        return max(self._lines[0].sent_s, self._lines[-1].sent_s)

    def _fell_to_zero(self, before: int) -> bool:
        """A device that keeps its settings in flash shows a restart by its count alone."""
        if self._info.count_epoch or self._info.absolute or not (modulus := self._info.count_modulus):
            return False
        was, now = (min(count % modulus, -count % modulus) for count in (before, self._reading.counter))
        return was > 100 and now < was / 20

    def _expired(self, now_s: float) -> bool:
        """Most devices drive on at the next command after their watchdog fired, so the latch is ours."""
        if now_s - max(self._driven_s, self.driver.line.confirmed_s) <= self._watchdog_s:
            return False
        self._disarm()
        self._latched |= DeviceFlag.WATCHDOG
        return True

    def _disarm(self) -> None:
        self._armed, self._stops_owed, self._driven_s = False, _STOPS, math.inf
        for line in self._lines:
            line.questions_until_s = math.inf

    def _try_stop(self) -> None:
        if self._lines and self._stops_owed:
            try:
                self.driver.stop()
                self._stops_owed -= 1
            except NoReply:
                pass
            except LinkLost:
                self._lose_link()

    def _add_line(self, settings: RigSettings) -> Line:
        kind, link = self._kind, self._connect(settings)
        line = Line(
            link, settings.character_s, kind.gap_s(settings), kind.resync_s, kind.numbers_replies(settings)
        )
        line.patience_s, line.tries = _SETUP_PATIENCE_S, _SETUP_TRIES
        self._lines.append(line)
        return line

    def _lose_link(self) -> None:
        """One of two links may be left, and it may be the motor's."""
        if self._lines:
            with contextlib.suppress(LinkLost, NoReply):
                self.driver.stop()
        self._latched |= DeviceFlag.DISCONNECTED
        self._let_go()

    def _let_go(self) -> None:
        self._disarm()
        while self._lines:
            self._lines.pop().link.close()

    @contextlib.contextmanager
    def _setting_up(self, purpose: str) -> Iterator[None]:
        """Outside the tick: wait longer for each reply, ask again, and refuse if that fails."""
        for line in self._lines:
            line.patience_s, line.tries = _SETUP_PATIENCE_S, _SETUP_TRIES
        try:
            yield
        except NoReply as error:
            raise refusals.no_reply(self._settings, purpose, error) from None
        except LinkLost:
            self._latched |= DeviceFlag.DISCONNECTED
            self._let_go()
            raise RefusedError(
                f"The link to {self._settings.port} is gone. Check the cable, and start Stiction again."
            ) from None
        finally:
            for line in self._lines:
                line.patience_s, line.tries = self._patience_s, 1

    def _greet(self) -> str:
        line, heard = self.driver.line, b""
        line.tries, give_up_s = 1, line.now_s() + self._kind.boot_s
        while line.now_s() < give_up_s:
            echoed, identity = line.echoes, None
            try:
                identity = self.driver.identify()
            except Rejected:
                raise
            except NoReply:
                line.forget()
            line.echoes = line.heard.startswith(line.request)
            heard = line.heard.removeprefix(line.request) or heard
            if identity is not None and line.echoes == echoed:
                return identity
        raise refusals.no_answer(self._settings, self._kind, heard, line.echoes)

    def _time_ticks(self) -> float:
        """The round trip of a tick at its worst phase. A busy host spoils some, so the best try counts."""
        period_s, times_s, failures = self._settings.period_s, [math.inf] * _PHASES, 0
        for done in range(_TIMING_ROUNDS):
            for phase in range(_PHASES):
                try:
                    if done < 2 or times_s[phase] > refusals.USABLE_PERIOD * period_s:
                        wait_s = phase / _PHASES * min(period_s, _LONGEST_TIMER_S)
                        times_s[phase] = min(times_s[phase], self._time_tick(wait_s))
                except NoReply:
                    if (failures := failures + 1) == _SETUP_TRIES:
                        raise
            if done and 1.5 * period_s < min(times_s) <= max(times_s) < math.inf:
                break
        return max(times_s)

    def _time_tick(self, wait_s: float) -> float:
        line = self.driver.line
        line.link.receive(line.now_s() + wait_s)
        for each in self._lines:
            each.exchanges = each.characters = 0
        start_s = line.now_s()
        self._send(0.0)
        self.driver.poll(False)
        self._exchanges = sum(each.exchanges for each in self._lines)
        self._characters = sum(each.characters for each in self._lines)
        return line.now_s() - start_s

    def _tick_patience_s(self, round_trip_s: float) -> float:
        """What the period leaves, but little of the watchdog's time, and at least the link's own delay."""
        period_s, delay_s = self._settings.period_s, round_trip_s - self.wire_s(self._settings.baud_rate)
        spare_s = min(max(0.9 * period_s - round_trip_s, period_s / 2), delay_s + self._watchdog_s / 10)
        return max(spare_s, delay_s + min(period_s, _LONGEST_TIMER_S) / _PHASES)
