"""Live changes to a running job: each is checked here, then applied and recorded by one tick."""

import functools
import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from stiction.controller.laws.interface import Learning
from stiction.controller.runtime.expiry import LIFE_S, now_s
from stiction.controller.runtime.job import Job
from stiction.controller.runtime.loop import read_trip
from stiction.controller.runtime.processes.process import LoopLostError, LoopProcess
from stiction.controller.runtime.requests import Request
from stiction.controller.runtime.rows import Change, State
from stiction.controller.supervisor.rigfile import RigFile
from stiction.controller.supervisor.steering import checks
from stiction.controller.supervisor.steering.claim import Claim
from stiction.controller.supervisor.steering.monitor import Monitor
from stiction.controller.supervisor.stored.state import RigState
from stiction.errors import InputError, RefusedError, StictionError
from stiction.firmware_bridge.rig import DeviceFlag

# A request has expired well before its sender is told that the loop did not take it.
_APPLY_S = 2.0 * LIFE_S
_INTERLUDE_S = 4.5
_REOPEN_S = 1.0


class Steering(Monitor):
    """Safe to call from any thread. A change that is refused raises, and changes nothing.

    `sent_s` is when the change was asked for, as `runtime.expiry` explains. By default that is now.
    `sender` stands for a connected program, as `Claim` explains.
    """

    _interlude: Callable[[], None] | None = None
    _one_interlude = threading.Lock()
    _unopened: StictionError | None = None  # Why the device is not open, while it is not.

    def __init__(self, rig_file: RigFile, runner: LoopProcess, state: RigState) -> None:
        super().__init__(rig_file, runner, state)
        self.claim = Claim(self._channel.requests)

    def stop(self) -> None:
        """Slow down under control, and disarm. It never waits, and never expires."""
        self._runner.stopped = True
        self._channel.requests.stop()

    def brake(self) -> bool:
        """Bring the reference to rest, and stay armed. False if it rests already."""
        if moves := bool(self._channel.latest()["reference_speed"].any()):
            self._channel.post(Change.JOG, (0.0, checks.JOG_S))
        return moves

    def arm(self, *, sent_s: float | None = None, sender: object = None) -> None:
        """Hold the present position."""
        job, sent_s = self._admit(sent_s)
        if not job.serving:
            raise RefusedError("This run arms only once. Use `stiction serve` to arm and stop at will.")
        self.refuse_if_faulted()
        if self._core["state"] == State.ARMED and self._core["stopping"]:
            raise RefusedError("The rig is still slowing down. Arm it once it is disarmed.")
        self.claim.check(sender)
        # The last stop or fault may have cost the origin, which shows only in its rows.
        _wait(lambda: not self._state.lags(), _APPLY_S, "The rig's program is held up.")
        self._state.check()
        self._apply([(Change.ARM, ())], sent_s)
        self.refuse_if_faulted()
        self.claim.take(sender, sent_s)

    def jog(self, speed: float, *, sent_s: float | None = None, sender: object = None) -> None:
        """Go at `speed`, and slow to rest unless this is called again within `JOG_S`."""
        job, sent_s = self._admit(sent_s)
        self._require_armed()
        values = checks.check_jog(job, speed)
        self.claim.take(sender, sent_s)
        self._apply([(Change.JOG, values)], sent_s)

    def stream(
        self,
        position: Sequence[float] | None = None,
        speed: Sequence[float] | None = None,
        *,
        sent_s: float | None = None,
        sender: object = None,
    ) -> None:
        """One point of a stream. Nothing waits for the loop, which takes the newest on each tick."""
        job, sent_s = self._admit(sent_s)
        self._require_armed()
        values = checks.check_point(job, self._core, position, speed)
        self.claim.take(sender, sent_s)
        self._channel.requests.post([(Change.STREAM, values)], sent_s)

    def set(
        self,
        position: Sequence[float] | None = None,
        speed: Sequence[float] | None = None,
        learning: str | Learning | None = None,
        *,
        sent_s: float | None = None,
        sender: object = None,
        **gains: float,
    ) -> None:
        """A set-point, a learning mode and gains, of which none is taken unless all are allowed."""
        job, sent_s = self._admit(sent_s)
        speed_mode = self._core["signals"]["speed_mode"]
        if (position if speed_mode else speed) is not None:
            wanted = "speed" if speed_mode else "position"
            raise InputError(f"The rig is in {wanted} mode. Set a {wanted}, or start it with another --mode.")
        request = []
        if gains:
            request.append((Change.GAINS, checks.check_gains(job, self.gains(), gains)))
        if learning is not None:
            request.append((Change.LEARNING, (checks.learning_mode(learning),)))
        if (values := speed if speed_mode else position) is not None:
            self._require_armed()
            request.append((Change.SET_POINT, checks.check_set_point(job, self._core, values)))
            self.claim.take(sender, sent_s)
        if request:
            self._apply(request, sent_s)

    def home(self, position: float, *, sent_s: float | None = None) -> None:
        """Have `serve` call where the shaft stands `position`. It starts a new job to do so."""
        job, sent_s = self._admit(sent_s)
        if not job.serving or self._core["state"] == State.ARMED:
            raise RefusedError("The origin cannot move while the rig is armed. Run `stiction stop` first.")
        if self._device_is_gone():
            raise RefusedError("The device restarted or went away. Run `stiction reset` first.")
        low, high = self._rig_file.limits.ends
        if not (math.isfinite(position) and low <= position <= high):
            raise InputError(f"The position {position:g} is not within the travel [{low:g}, {high:g}].")
        self._between_jobs(job, functools.partial(self._state.origin.set, position), sent_s)

    def reset(self, *, sent_s: float | None = None) -> None:
        """Clear a fault, without arming. A device that restarted or went away is opened again."""
        job, sent_s = self._admit(sent_s)
        if job.serving and self._device_is_gone() and self._core["state"] != State.ARMED:
            port = self._rig_file.rig.port or ""
            if os.path.isabs(port) and not os.path.exists(port):
                raise RefusedError(f"{port} is still gone. Plug the device in, and reset again.")
            self._between_jobs(job, self._reopen, sent_s)
        else:
            self._apply([(Change.RESET, ())], sent_s)

    def do_interlude(self) -> bool:
        """For `serve` to call after a job: do what it was ended for. False if it ended by itself."""
        interlude, self._interlude = self._interlude, None
        if interlude:
            interlude()
        while self._unopened:
            time.sleep(_REOPEN_S)
            self._reopen()
        return interlude is not None

    def _device_is_gone(self) -> bool:
        return bool(self._core["sample"]["flags"] & (DeviceFlag.RESET | DeviceFlag.DISCONNECTED))

    def _reopen(self) -> None:
        self._state.reopened()
        try:
            self._runner.reopen()
            self._unopened = None
        except LoopLostError:
            raise
        except StictionError as error:
            self._unopened = error

    def _refuse_if_unopened(self) -> None:
        if error := self._unopened:
            raise RefusedError(f"The device did not open again, and `serve` keeps trying. {error}")

    def _between_jobs(self, job: Job, chore: Callable[[], None], sent_s: float) -> None:
        """End the serving job, and wait until `chore` is done and the next job ticks."""
        done = Future[None]()

        def interlude() -> None:
            try:
                if now_s() - sent_s > _INTERLUDE_S:
                    raise RefusedError("The rig's program was held up, so nothing was changed. Ask again.")
                chore()
                done.set_result(None)
            except StictionError as error:
                done.set_exception(error)

        def next_job_ticks() -> bool:
            return (self._runner.job or job) is not job and bool(self._core["rows"])

        with self._one_interlude:
            self._interlude = interlude
            try:
                self._apply([(Change.END, ())], sent_s)
            except RefusedError:
                self._interlude = None
                raise
            _wait(lambda: self._unopened or next_job_ticks(), _INTERLUDE_S, "The rig is not back up yet.")
        self._refuse_if_unopened()
        done.result()

    def _admit(self, sent_s: float | None) -> tuple[Job, float]:
        sent_s = now_s() if sent_s is None else sent_s
        self._channel.requests.check_age(sent_s)
        self._refuse_if_unopened()
        job = self._runner.job
        if job is None or job.path is None:
            raise RefusedError("The rig follows no reference just now, so it can only be stopped.")
        return job, sent_s

    def refuse_if_faulted(self) -> None:
        if trip := read_trip(self._core, unit=self._rig_file.rig.unit):
            raise RefusedError(f"{trip} Then run `stiction reset`.")

    def _require_armed(self) -> None:
        self.refuse_if_faulted()
        if int(self._core["state"]) != State.ARMED or self._core["stopping"]:
            raise RefusedError("The rig is not armed. Run `stiction arm` first.")

    def _apply(self, request: Request, sent_s: float) -> None:
        """Wait until the tick that dealt with the request is over."""
        requests = self._channel.requests
        number = requests.post(request, sent_s)
        _wait(lambda: requests.counters["taken"] >= number, _APPLY_S, "The loop did not take the change.")
        rows = int(self._core["rows"])
        _wait(lambda: self._core["rows"] != rows or not self._runner.job, _APPLY_S, "The loop has stalled.")
        requests.check_taken(number)


def _wait(condition: Callable[[], object], within_s: float, otherwise: str) -> None:
    give_up_s = time.monotonic() + within_s
    while not condition():
        if time.monotonic() > give_up_s:
            raise RefusedError(f"{otherwise} Check `stiction status`.")
        time.sleep(0.002)
