"""Gain, lag and running friction, from the ticks on which the axis was plainly sliding.

There `acceleration = gain*(command - friction - load) - viscous*v` is linear in all but the lag and the
dead zone. Its error is the second difference of the encoder's noise plus some true disturbance, and
weighing the rows by just that mix lets one method serve a 1000-count encoder and a 50 nm one alike.
"""

import cmath
import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky_banded, lapack
from scipy.optimize import least_squares
from scipy.signal import lfilter

from stiction.controller.commission.trace import Trace, smooth
from stiction.controller.model.tuning import MotorModel
from stiction.kernel import clip, kernel
from stiction.records import Floats

LONGEST_LAG_S = 0.15
MIN_ROWS = 12
SHORTEST_RAMP_S = 0.06  # One shorter cannot be told from a winding's time constant.


@dataclass(frozen=True)
class Drive:
    """What lies between the command and the shaft."""

    lag_s: float = 0.0
    dead_zone: float = 0.0
    ramp_s: float = 0.0  # From zero to full command.
    resonance_hz: float = 0.0
    resonance_damping: float = 0.0


class Regression:
    """The rows of one evenly sampled trace. Each `find_...` adds a term if it explains enough."""

    def __init__(self, trace: Trace, valid: NDArray[np.bool_], noise: float, settle_distance: float) -> None:
        self.period_s, self.command, position = trace.period_s, trace.command, trace.measured
        self.noise, self.drive = noise, Drive()
        self.rows = rows = _sliding_rows(trace, valid, noise, settle_distance)
        self.position = position[rows]
        self.acceleration = (position[rows + 1] - 2 * position[rows] + position[rows - 1]) / self.period_s**2
        self.speed = (position[rows + 1] - position[rows - 1]) / (2 * self.period_s)
        self.calm_speed = trace.speed[rows]
        self.sign = np.sign(self.calm_speed)
        self.terms = {"drag": self.speed, "level": self.sign, "offset": np.ones(len(rows))}

    @property
    def usable(self) -> bool:
        return len(self.rows) >= MIN_ROWS and bool(min(np.sum(self.sign > 0), np.sum(self.sign < 0)) >= 3)

    def weigh(self, disturbance: float, viscous: float = 0.0) -> float:
        """Weigh for this size of disturbance over noise. Returns the covariance's log-determinant."""
        before, after = 1 - viscous * self.period_s / 2, 1 + viscous * self.period_s / 2
        by_gap = np.array(
            [4 + before**2 + after**2 + disturbance**2, -2 * (before + after), before * after, 0]
        )
        bands = np.zeros((3, len(self.rows)))
        bands[0] = by_gap[0]
        for band in (1, 2):
            bands[band, :-band] = by_gap[np.minimum(self.rows[band:] - self.rows[:-band], 3)]
        self._factor = cholesky_banded(bands, lower=True)
        self._project()
        return 2 * float(np.log(self._factor[0]).sum())

    def _whiten(self, columns: Floats) -> Floats:
        whitened: Floats = lapack.dtbtrs(self._factor, columns.reshape(len(self.rows), -1), uplo="L")[0]
        return whitened

    def _project(self) -> None:
        self._basis = np.linalg.qr(self._whiten(np.column_stack(list(self.terms.values()))))[0]
        self._target = self._unexplained(self.acceleration)[:, 0]

    def _unexplained(self, columns: Floats) -> Floats:
        whitened = self._whiten(columns)
        whitened -= self._basis @ (self._basis.T @ whitened)
        return whitened

    def _driven(self, drive: Drive, command: Floats | None = None) -> Floats:
        """The command as each second difference feels it, and the ringing that it causes."""
        duty = self.command.copy() if command is None else command
        if drive.ramp_s:
            _slew(duty, self.period_s / drive.ramp_s)
        duty -= np.clip(duty, -drive.dead_zone, drive.dead_zone)
        whole, part = divmod(drive.lag_s / self.period_s, 1.0)
        duty = np.concatenate([np.zeros(int(whole)), duty])
        columns = [np.convolve(duty, [(1 - part) ** 2 / 2, 0.5 + part * (1 - part), part**2 / 2])[self.rows]]
        if drive.resonance_hz:
            damping, rate = drive.resonance_damping, math.tau * drive.resonance_hz * self.period_s
            pole = rate * complex(-damping, math.sqrt(1 - damping**2))
            late = cmath.exp(pole * (1 - part))
            swing = lfilter(
                [0, (late - 1) / pole, (cmath.exp(pole) - late) / pole], [1, -cmath.exp(pole)], duty
            )
            columns.append(np.diff(swing.imag / pole.imag, 2)[self.rows - 1])
        return np.column_stack(columns)

    def residual(self, drive: Drive) -> Floats:
        driven = self._unexplained(self._driven(drive))
        left: Floats = self._target - driven @ np.linalg.lstsq(driven, self._target)[0]
        return left

    def misfit(self, drive: Drive) -> float:
        """The sum of squares."""
        return float(np.sum(self.residual(drive) ** 2))

    def _explains(self, misfit: float, share: float = 0.02) -> bool:
        """Whether a new term is better than chance, and removes at least `share` of the misfit."""
        return misfit < self.misfit(self.drive) * (1 - max(share, 20 / len(self.rows)))

    def reweigh(self, viscous: float) -> None:
        """Leave out the outliers, and take the mix of noise and disturbance that is most likely."""
        self._drop_outliers()
        viscous = min(max(viscous, 0.0), 1 / self.period_s)

        def deviance(disturbance: float) -> float:
            spread = self.weigh(disturbance, viscous)
            return spread + len(self.rows) * math.log(self.misfit(self.drive) + 1e-300)

        self.weigh(min(np.geomspace(0.01, 30, 12).tolist(), key=deviance), viscous)

    def _polish(self, drive: Drive, **bounds: tuple[float, float]) -> Drive:
        low, high = np.array(list(bounds.values())).T
        size = math.sqrt(self.misfit(drive)) or 1.0

        def at(shares: Floats) -> Drive:
            return replace(drive, **dict(zip(bounds, (low + shares * (high - low)).tolist(), strict=True)))

        first = np.clip(
            (np.array([getattr(drive, name) for name in bounds]) - low) / (high - low), 0.002, 0.998
        )
        found = least_squares(
            lambda x: self.residual(at(x)) / size, first, bounds=(0, 1), ftol=1e-5, max_nfev=20
        )
        return at(found.x)

    def _with_best_lag(self, drive: Drive) -> Drive:
        lags_s = np.concatenate(
            [[0], np.geomspace(self.period_s / 4, max(LONGEST_LAG_S, 3 * self.period_s), 18)]
        )
        drive = min((replace(drive, lag_s=lag_s) for lag_s in lags_s.tolist()), key=self.misfit)
        return self._polish(drive, lag_s=(0.0, 1.5 * drive.lag_s + self.period_s))

    def find_lag(self) -> None:
        self.drive = self._with_best_lag(self.drive)

    def find_dead_zone(self, most: float) -> None:
        """It shows where the command is zero or brakes."""
        sizes = np.linspace(0.05, 0.9, 8) * most
        drive = min((replace(self.drive, dead_zone=size) for size in sizes.tolist()), key=self.misfit)
        drive = self._polish(drive, dead_zone=(0.0, most), lag_s=(0.0, drive.lag_s + self.period_s))
        self.drive = replace(self.drive, dead_zone=0.0)
        if drive.dead_zone > 0.01 * most and self._explains(self.misfit(drive), 0.01):
            self.drive = drive

    def find_floating(self) -> None:
        """A bridge that opens at zero command lets the axis coast further than its viscous term says."""
        self.terms.pop("floating", None)
        self._project()
        idle = Drive(lag_s=self.drive.lag_s)
        unbraked = self._driven(idle, (self.command == 0).astype(float))[:, 0] * self.calm_speed
        if self._best_of(-unbraked[:, None, None], resists=True) is not None:
            self._add("floating", unbraked)

    def find_ramp(self) -> None:
        plain = replace(self.drive, resonance_hz=0.0)
        ramps_s = np.geomspace(0.04, 5.0, 12).tolist()
        guesses = [
            replace(plain, ramp_s=ramp_s, lag_s=share * plain.lag_s)
            for ramp_s in ramps_s
            for share in (0.1, 0.4, 0.7)
        ]
        drive = min(guesses, key=self.misfit)
        drive = self._polish(drive, ramp_s=(0.03, 2 * drive.ramp_s), lag_s=(0.0, plain.lag_s + self.period_s))
        if drive.ramp_s > SHORTEST_RAMP_S and self._explains(self.misfit(drive), 0.3):
            self.drive = drive

    def find_resonance(self) -> None:
        """One above the Nyquist frequency is found as well as the samples allow."""
        lag_s, rate_hz = self.drive.lag_s, 1 / self.period_s
        guesses = [
            replace(
                self.drive, resonance_hz=hertz, resonance_damping=0.12, lag_s=lag_s + later * self.period_s
            )
            for hertz in (np.geomspace(0.06, 0.85, 24) * rate_hz).tolist()
            for later in (0.0, 0.2)
        ]
        bounds = {"resonance_hz": (0.04 * rate_hz, 0.9 * rate_hz), "resonance_damping": (0.02, 0.7)}
        found = [
            self._polish(guess, lag_s=(0.0, lag_s + self.period_s), **bounds)
            for guess in sorted(filter(self._rings, guesses), key=self.misfit)[:3]
        ]
        drive = min(filter(self._rings, found), key=self.misfit, default=self.drive)
        if self._explains(self.misfit(drive), 0.15):
            self.drive = drive

    def _rings(self, drive: Drive) -> bool:
        """Whether the ringing has a size that two masses give: on the far one, it undoes a step at first."""
        gain, ringing = np.linalg.lstsq(self._unexplained(self._driven(drive)), self._target)[0]
        return bool(0.1 < ringing / gain < 10 or -1.4 < ringing / gain < -0.7)

    def _explained_by(self, candidates: Floats) -> tuple[Floats, Floats]:
        """For rows by groups by columns: the misfit that each group removes, and its first weight."""
        driven = np.linalg.qr(self._unexplained(self._driven(self.drive)))[0]
        columns = self._unexplained(candidates)
        columns = (columns - driven @ (driven.T @ columns)).reshape(candidates.shape).transpose(1, 2, 0)
        columns = columns / (np.linalg.norm(columns, axis=2, keepdims=True) + 1e-300)
        matches = (columns @ self.residual(self.drive))[..., None]
        sizes = np.linalg.pinv(columns @ columns.transpose(0, 2, 1), 1e-9) @ matches
        return (sizes * matches).sum(axis=(1, 2)), sizes[:, 0, 0]

    def _best_of(self, candidates: Floats, share: float = 0.01, resists: bool = False) -> int | None:
        """The group that explains most, if one does enough."""
        gains, weights = self._explained_by(candidates)
        if resists:
            gains *= weights < 0
        best = int(gains.argmax())
        return best if self._explains(self.misfit(self.drive) - gains[best], share) else None

    def _add(self, name: str, columns: Floats) -> None:
        self.terms[name] = columns
        self._project()

    def allow_for(self, resistance: Floats) -> None:
        """Friction and load of a known shape, for each row."""
        self._add("known", resistance)

    def shows_integrator(self) -> bool:
        """Whether the drive follows the sum of all past commands, as a driver's own speed loop does."""
        columns = np.column_stack([np.cumsum(self.command)[self.rows], self.position])
        (with_both,), (weight,) = self._explained_by(columns[:, None])
        (with_spring,), _ = self._explained_by(self.position[:, None, None])
        return bool(weight > 0 and with_both - with_spring > 0.06 * self.misfit(self.drive))

    def find_spring(self) -> None:
        """A spring; and friction that grows along the travel, which is no spring."""
        centred = self.position - self.position.mean()
        self._add("tilt", self.sign * centred)
        if self._best_of(centred[:, None, None]) is not None:
            self._add("spring", self.position)

    def _drop_outliers(self) -> None:
        """Leave out the rows around a wild count, a late sample or a knock."""
        size = np.abs(self.residual(self.drive))
        kept = smooth((size > 8 * np.quantile(size, 0.7)).astype(float), 3) == 0
        for name in ("rows", "position", "acceleration", "speed", "calm_speed", "sign"):
            setattr(self, name, getattr(self, name)[kept])
        self.terms = {name: columns[kept] for name, columns in self.terms.items()}

    def result(self) -> MotorModel:
        """Of the command as it was sent, so with a negative gain if the wires are swapped."""
        driven = self._driven(self.drive)
        design = self._whiten(np.column_stack([driven, *self.terms.values()]))
        norms = np.linalg.norm(design, axis=0) + 1e-300
        values = np.linalg.lstsq(design / norms, self._whiten(self.acceleration)[:, 0])[0] / norms
        gain = float(values[0])
        widths = [driven.shape[1]] + [columns.size // len(self.rows) for columns in self.terms.values()]
        _, *parts = np.split(-values / gain, np.cumsum(widths)[:-1])
        found = dict(zip(self.terms, parts, strict=True))
        drag, level, offset, spring, floating = (
            float(found[name][0]) if name in found else 0.0
            for name in ("drag", "level", "offset", "spring", "floating")
        )
        ringing = float(values[1] / gain) if self.drive.resonance_hz else 0.0
        # The central difference is a little wider than the second, which hides some lag in the viscous term.
        hidden_s = max(drag * gain, 0.0) * self.period_s**2 / 12
        return MotorModel.from_terms(
            inertia=1 / gain,
            drag=drag,
            floating=max(0.0, -floating * gain),
            friction=level,
            load=offset,
            spring=spring,
            lag_s=self.drive.lag_s + hidden_s,
            dead_zone=self.drive.dead_zone,
            resonance_hz=self.drive.resonance_hz,
            resonance_damping=self.drive.resonance_damping,
            resonance_share=abs(ringing),
            sensor_on_load=ringing < 0,
        )


def _sliding_rows(
    trace: Trace, valid: NDArray[np.bool_], noise: float, settle_distance: float
) -> NDArray[np.intp]:
    """Ticks that move one way, as both their neighbours do, `settle_distance` or more after a stop."""
    speed, position = trace.speed, trace.measured
    least = max(0.04 * np.abs(speed).max(), 4 * noise / (trace.period_s * trace.width))
    sign = np.where(np.abs(speed) > least, np.sign(speed), 0.0)
    # A stop between two samples shows as a step far smaller than the smoothed speed.
    steps = np.diff(position, append=position[-1])
    stops = sign * steps < 0.25 * least * trace.period_s - 4 * noise
    sign[stops | np.roll(stops, 1)] = 0.0
    began = np.maximum.accumulate(np.where(np.diff(sign, prepend=0.0) != 0, np.arange(len(sign)), 0))
    good = np.where(valid & (np.abs(position - position[began]) >= settle_distance), sign, 0.0)
    return 1 + np.flatnonzero(np.abs(good[:-2] + good[1:-1] + good[2:]) == 3)


@kernel
def _slew(command: Floats, most: float) -> None:
    """Replace each command by the mean over its tick of an output that changes by at most `most` a tick."""
    output = 0.0
    for tick in range(len(command)):
        change = clip(command[tick] - output, -most, most)
        command[tick] = output + change * (1.0 - 0.5 * abs(change) / most)
        output += change
