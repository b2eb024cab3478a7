"""The `linear` law: the user's own controller from the position error to the command.

    command = C x + D error
    next x  = A x + B error + L (applied - command)

The last term is the anti-windup. It is zero until the guard cuts a command down.
"""

import cmath
import math
import warnings
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from stiction.controller.laws.classic.pid import send
from stiction.controller.laws.interface import NOW, Law, LawSetup
from stiction.controller.laws.options import read_options
from stiction.controller.model.linear import plant_in_z
from stiction.controller.model.operating_point import about
from stiction.controller.model.tuning import MotorModel
from stiction.errors import InputError
from stiction.kernel import kernel
from stiction.records import Floats, Record, allocate, fill, layout
from stiction.settings import Positive, Settings

MAX_ORDER = 20
ON_THE_CIRCLE = 1e-9  # Rounding moves a pole by less than this.

Matrix = tuple[tuple[float, ...], ...]


class Options(Settings, frozen=True, kw_only=True):
    """[law.linear]: a transfer function, highest power first, or else a state space."""

    numerator: tuple[float, ...] = ()
    denominator: tuple[float, ...] = ()
    a: Matrix = ()
    b: Matrix = ()
    c: Matrix = ()
    d: Matrix = ((0.0,),)
    period_s: Positive | None = None  # Of a discrete controller.


class System(NamedTuple):
    a: Floats
    b: Floats
    c: Floats
    d: Floats


_VECTOR = (float, MAX_ORDER)
LINEAR = layout(
    order=int,
    a=(float, (MAX_ORDER, MAX_ORDER)),
    b=_VECTOR,
    c=_VECTOR,
    d=float,
    antiwindup=_VECTOR,
    x=_VECTOR,
    next_x=_VECTOR,
    error=float,
)


@kernel
def _command(state: Record) -> float:
    command = state.d * state.error
    for i in range(state.order):
        command += state.c[i] * state.x[i]
    return float(command)


@kernel
def linear_step(state: Record, signals: Record) -> None:
    error, cut = signals.reference[0, NOW] - signals.position[0], signals.applied[0] - _command(state)
    # Over skipped ticks the error runs straight to its new value, so that a derivative does not kick.
    for left in range(max(signals.elapsed_ticks, 1), 0, -1):
        for i in range(state.order):
            state.next_x[i] = state.b[i] * state.error + state.antiwindup[i] * cut
            for j in range(state.order):
                state.next_x[i] += state.a[i, j] * state.x[j]
        for i in range(state.order):
            state.x[i] = 0.0 if signals.starting else state.next_x[i]
        state.error, cut = state.error + (error - state.error) / left, 0.0
    state.error = error
    send(signals, 0, _command(state), 0.0)


class Linear(Law):
    """A transfer function or state space, which must be stable on the tuned model."""

    step = staticmethod(linear_step)

    def __init__(self, setup: LawSetup) -> None:
        super().__init__(setup)
        if setup.model is None or setup.axes != 1:
            raise InputError("The law linear is checked on the model of one axis. Run `stiction tune`.")
        try:
            with warnings.catch_warnings(action="ignore"):
                system = _sampled(read_options("linear", setup, Options()), setup.period_s)
                for model in _along_travel(setup.model, setup.travel):
                    _check_stable(system, model, setup.period_s)
                antiwindup = _antiwindup(system)
        except ValueError:  # NumPy and SciPy say so of a singular matrix.
            raise InputError(
                "[law.linear]: its numbers are too far apart to compute with. Rescale it."
            ) from None
        self.state, order = allocate(LINEAR), len(system.a)
        fill(self.state, order=order, d=system.d.item())
        self.state["a"][:order, :order] = system.a
        for name, vector in {"b": system.b, "c": system.c, "antiwindup": antiwindup}.items():
            self.state[name][:order] = vector.ravel()


def options_for(system: Any) -> dict[str, Any]:
    """[law.linear] for a transfer function or state space of python-control or SciPy."""
    if hasattr(system, "A"):
        parts = {name: getattr(system, name.upper()) for name in "abcd"}
    elif hasattr(system, "num") and getattr(system, "issiso", lambda: True)():
        parts = {"numerator": np.ravel(system.num), "denominator": np.ravel(system.den)}
    else:
        raise InputError("Give the law as a name, a class, or a linear system with one input.")
    if system.dt is True:
        raise InputError("The controller is discrete, with no period. Give it the rig's as dt.")
    return {name: part.tolist() for name, part in parts.items()} | {"period_s": float(system.dt or 0) or None}


def _sampled(options: Options, period_s: float) -> System:
    """The controller at the loop's period. A continuous one goes through Tustin's rule."""
    from scipy.linalg import matrix_balance

    if options.period_s and not math.isclose(options.period_s, period_s, rel_tol=1e-6):
        raise InputError(
            f"[law.linear] is for a period of {options.period_s:g} s, and the rig's is {period_s:g} s. "
            "Design it for the rig's, or give it as a continuous controller."
        )
    whole = _matrix(options)
    if len(whole) > MAX_ORDER + 1 or not np.isfinite(whole).all():
        raise InputError(f"[law.linear] may have {MAX_ORDER} states, and only finite numbers. Reduce it.")
    whole = matrix_balance(whole, permute=False)[0]
    a, b, c, d = whole[:-1, :-1], whole[:-1, -1:], whole[-1:, :-1], whole[-1:, -1:]
    if options.period_s:
        return System(a, b, c, d)
    back = np.linalg.inv(np.eye(len(a)) - a * period_s / 2.0)
    return System(
        2.0 * back - np.eye(len(a)), back @ b * period_s, c @ back, d + c @ back @ b * period_s / 2.0
    )


def _matrix(options: Options) -> Floats:
    """`[[A, B], [C, D]]`, from either form."""
    above, below = (np.trim_zeros(np.array(part), "f") for part in (options.numerator, options.denominator))
    if replace(options, numerator=(), denominator=(), period_s=None) == Options() and len(above) * len(below):
        if len(above) > len(below):
            raise InputError("[law.linear] has more zeros than poles. Give its derivative a low-pass filter.")
        return _companion(above[: MAX_ORDER + 2], below[: MAX_ORDER + 2])
    order = len(options.a)
    shapes = [[len(row) for row in part] for part in (options.a, options.b, options.c, options.d)]
    if not order or len(above) + len(below) or shapes != [[order] * order, [1] * order, [order], [1]]:
        raise InputError(
            "[law.linear] needs either a numerator and a denominator, or the matrices a, b, c and d of a "
            "controller with one input and one output. Write each matrix as a list of rows."
        )
    return np.block([[np.array(options.a), np.array(options.b)], [np.array(options.c), np.array(options.d)]])


def _companion(above: Floats, below: Floats) -> Floats:
    """A transfer function as `[[A, B], [C, D]]`. SciPy's own drops a leading coefficient that is small."""
    above, below = np.pad(above, (len(below) - len(above), 0)) / below[0], below / below[0]
    whole = np.eye(len(below), k=-1)
    whole[0] = np.append(-below[1:], 1.0)
    whole[-1] = np.append(above[1:] - above[0] * below[1:], above[0])
    return whole


def _worst_pole(system: System, model: MotorModel, period_s: float, scale: float = 1.0) -> complex:
    """The closed loop's pole of largest size, with the controller's gain times `scale`."""
    plant = _companion(*plant_in_z(model, period_s))
    a, b, c = plant[:-1, :-1], scale * plant[:-1, -1:], plant[-1:, :-1]
    poles = np.linalg.eigvals(np.block([[a - b @ system.d @ c, b @ system.c], [-system.b @ c, system.a]]))
    return complex(poles[np.abs(poles).argmax()])


def _along_travel(model: MotorModel, travel: tuple[float, float] | None) -> list[MotorModel]:
    """An arm's weight is a spring that pulls it back where it hangs, and topples it where it stands."""
    if not model.gravity:
        return [model]
    low, high = travel or (0.0, math.tau / model.gravity_rate)
    models = sorted(
        (about(model, position) for position in np.linspace(low, high, 65)), key=lambda one: one.spring
    )
    return [models[0], models[-1]]


def _check_stable(system: System, model: MotorModel, period_s: float) -> None:
    """Refuse an unstable loop. The cause is the one change that would make it stable."""

    def holds(rig: MotorModel = model, scale: float = 1.0) -> bool:
        return abs(_worst_pole(system, rig, period_s, scale)) < 1.0 - ON_THE_CIRCLE

    if holds():
        return
    pole = _worst_pole(system, model, period_s)
    scales = (2.0 ** (way * step / 2.0) for step in range(1, 21) for way in (-1, 1))
    scale = next((scale for scale in scales if holds(scale=scale)), None)
    regain = f" It is stable at {scale:.2g} times its gain." if scale else ""
    if abs(pole) < 1.0 + ON_THE_CIRCLE:
        cause = "The feedback cannot move that pole, as a zero cancels it. Remove the pair, or the zero."
    elif holds(scale=-1.0):
        cause = "Its sign is wrong. Its input is the reference less the position."
    elif model.resonance_share and holds(replace(model, resonance_share=0.0)):
        cause = f"It excites the resonance at {model.resonance_hz:.3g} Hz. Add a notch.{regain}"
    elif holds(replace(model, lag_s=0.0)):
        cause = f"It does not allow for the rig's lag of {model.lag_s * 1e3:.3g} ms.{regain}"
    elif scale:
        cause = f"Its gain is too {'high' if scale < 1.0 else 'low'}.{regain}"
    else:
        cause = "No change of gain or sign would cure that. Design it on the model from `stiction export`."
    raise InputError(
        f"[law.linear] is not stable on the tuned model: the loop has a pole of size {abs(pole):.4g} at "
        f"{abs(cmath.phase(pole)) / (math.tau * period_s):.3g} Hz. {cause}"
    )


def _antiwindup(system: System) -> Floats:
    """Hanus's conditioning: while the command is cut down, the controller's poles move to its zeros.

    As a Kalman gain it also serves where that would diverge: a zero outside the unit circle is mirrored, and
    a little noise keeps the poles off the circle and stands in for a missing D.
    """
    from scipy.linalg import solve_discrete_are

    a, b, c, d = system
    if not len(a):
        return np.zeros(0)
    size = np.linalg.norm([d, *(c @ np.linalg.matrix_power(a, age) @ b for age in range(len(a)))]) or 1.0
    b, d = b / size, d / size
    noise = d @ d + 1e-6
    spread = solve_discrete_are(a.T, c.T, b @ b.T, noise, s=b @ d)
    return np.asarray((a @ spread @ c.T + b @ d) / (c @ spread @ c.T + noise))
