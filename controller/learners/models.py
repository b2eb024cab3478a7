"""The learners as Python classes, for your own arrays: `fit`, `partial_fit` and `predict`.

`inputs` has a row a sample, and `targets` one value a sample. Both may be in any unit: the first data
that a model learns from fix its scaling.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from stiction.controller.learners.multimodel import (
    MultiModelSettings,
    multimodel_layout,
    multimodel_rest,
    multimodel_start,
)
from stiction.controller.learners.rtnn import RtnnSettings, rtnn_layout, rtnn_rest, rtnn_start
from stiction.controller.learners.safis import SafisSettings, safis_layout, safis_start
from stiction.controller.learners.safis_published import PublishedSettings, published_layout, published_start
from stiction.controller.learners.sweeps import (
    FEEDBACK,
    sweep_multimodel,
    sweep_published,
    sweep_rtnn,
    sweep_safis,
)
from stiction.errors import InputError
from stiction.records import Floats, Record, Rows, allocate
from stiction.settings import Settings

# A filter's memory and time a sample grow as the square of its weights: 128 MB and some 10 ms here.
MAX_WEIGHTS = 4000


class Model:
    """What the four learners share. `state` is the record that their kernels work on."""

    _settings_type: ClassVar[type[Settings]]
    # Inputs and targets are scaled to within +-this.
    _reach: ClassVar[float] = 1.0

    def __init__(self, size: int, settings: dict[str, Any]) -> None:
        name = type(self).__name__
        if not (isinstance(size, int | np.integer) and size >= 1):
            raise InputError(f"{name} needs a whole number of states or rules, at least 1, not {size!r}.")
        plain = {
            key: value.item() if isinstance(value, np.generic) else value for key, value in settings.items()
        }
        try:
            self.settings: Any = msgspec.convert(plain, self._settings_type)
        except msgspec.ValidationError as error:
            known = ", ".join(self._settings_type.__struct_fields__)
            raise InputError(f"{name}: {error}. Its settings are {known}.") from None
        if np.inf in plain.values():
            raise InputError(f"{name}: a setting is infinite. Give a finite number.")
        self.state: Record = None
        self._size = int(size)
        # Of each input, then of the target.
        self._middle: Floats = np.zeros(0)
        self._unit: Floats = np.ones(0)

    def fit(self, inputs: ArrayLike, targets: ArrayLike, epochs: int = 1) -> Self:
        """Start afresh, and learn from the rows in order, `epochs` times."""
        if epochs < 1:
            raise InputError(f"epochs = {epochs} would learn nothing. Give at least 1.")
        table = _table(inputs, targets)
        self._start(table)
        for _ in range(epochs):
            self._rest(self.state)
            self._pass(self.state, table, {})
        return self

    def partial_fit(self, inputs: ArrayLike, targets: ArrayLike) -> Floats:
        """Go on learning. Returns each row's prediction from before its target was seen."""
        table = _table(inputs, targets)
        if self.state is None:
            self._start(table)
        return self._pass(self.state, table, {})

    def predict(
        self, inputs: ArrayLike, feedback: Mapping[int, int] | None = None, resume: bool = False
    ) -> Floats:
        """Predict each row, and leave the model as it is.

        `feedback={column: lag}` runs free: that column takes the prediction of `lag` rows before. A
        recurrent model starts from rest, or with `resume` from the last row that it learned.
        """
        if self.state is None:
            raise InputError("This model has learned nothing yet. Call fit first.")
        state = self.state.copy()
        if not resume:
            self._rest(state)
        return self._pass(state, _table(inputs, None), feedback or {})

    def _start(self, table: Floats) -> None:
        if np.isnan(table[:, -1]).all():
            raise InputError("There is no target to learn from. Give at least one that is not NaN.")
        low, high = np.nanmin(table, axis=0), np.nanmax(table, axis=0)
        self.state = self._new_state(table.shape[1] - 1)
        self._middle = low / 2 + high / 2
        # A column that has not varied yet gives only its own size to go by.
        self._unit = (
            np.where(high > low, high / 2 - low / 2, np.where(high != 0, abs(high), 1.0)) / self._reach
        )

    def _pass(self, state: Record, table: Floats, feedback: Mapping[int, int]) -> Floats:
        middle, unit, columns = self._middle, self._unit, len(self._middle) - 1
        if table.shape[1] != len(middle):
            raise InputError(f"The model learned from {columns} input columns, not {table.shape[1] - 1}.")
        links = np.zeros(len(feedback), FEEDBACK)
        for slot, (column, lag) in enumerate(feedback.items()):
            if not (0 <= column < columns and lag >= 1):
                raise InputError(f"feedback needs a column from 0 to {columns - 1} and a lag of at least 1.")
            links[slot] = column, lag, unit[-1] / unit[column], (middle[-1] - middle[column]) / unit[column]
        scaled, outputs = (table - middle) / unit, np.empty(len(table))
        self._sweep(state, scaled, scaled[:, -1].copy(), outputs, links)
        predictions: Floats = outputs * unit[-1] + middle[-1]
        return predictions

    def _new_state(self, inputs: int) -> Record:
        raise NotImplementedError

    def _sweep(self, state: Record, *arrays: Rows) -> None:
        raise NotImplementedError

    def _rest(self, state: Record) -> None:
        """Forget the signal's past, if the model has any."""


class Rtnn(Model):
    """One recurrent trainable neural network. `settings` are those of `RtnnSettings`."""

    _settings_type: ClassVar[type[Settings]] = RtnnSettings
    _reach = 0.5  # The output is a tanh, and needs room.

    def __init__(self, states: int = 5, seed: int = 0, **settings: Any) -> None:
        super().__init__(states, settings)
        self._seed = seed

    def _new_state(self, inputs: int) -> Record:
        _check_weights(self._size * (inputs + 2))
        net = allocate(rtnn_layout(inputs, self._size))
        rtnn_start(net, self.settings, np.random.default_rng(self._seed))
        return net

    def _sweep(self, state: Record, *arrays: Rows) -> None:
        sweep_rtnn(state, *arrays)

    def _rest(self, state: Record) -> None:
        rtnn_rest(state)


class MultiModel(Rtnn):
    """The fuzzy-neural hierarchical multi-model. Input column `schedule` chooses among its three rules."""

    _settings_type = MultiModelSettings

    def __init__(self, states: int = 5, seed: int = 0, schedule: int = -1, **settings: Any) -> None:
        super().__init__(states, seed, **settings)
        self._schedule = schedule

    def _new_state(self, inputs: int) -> Record:
        if not -inputs <= self._schedule < inputs:
            raise InputError(f"schedule = {self._schedule} is not one of the {inputs} input columns.")
        _check_weights(self._size * (inputs + 2))
        model = allocate(multimodel_layout(inputs, self._size))
        multimodel_start(model, self.settings, np.random.default_rng(self._seed))
        return model

    def _sweep(self, state: Record, *arrays: Rows) -> None:
        inputs, targets, outputs, links = arrays
        sweep_multimodel(state, inputs, targets, outputs, links, self._schedule, 1.0 / self._reach)

    def _rest(self, state: Record) -> None:
        multimodel_rest(state)


class _RuleBase(Model):
    def __init__(self, capacity: int = 25, **settings: Any) -> None:
        super().__init__(capacity, settings)

    @property
    def rules(self) -> int:
        """How many rules there are now."""
        return 0 if self.state is None else int(self.state["rules"]["count"])

    @property
    def centres(self) -> Floats:
        """A row a rule, in the inputs' own units."""
        if self.state is None:
            return np.zeros((0, 0))
        centres: Floats = self.state["rules"]["centre"][: self.rules] * self._unit[:-1] + self._middle[:-1]
        return centres


class Safis(_RuleBase):
    """SAFIS with first-order consequents and a shared covariance. See `SafisSettings`."""

    _settings_type = SafisSettings

    def _new_state(self, inputs: int) -> Record:
        _check_weights(self._size * (inputs + 1))
        net = allocate(safis_layout(inputs, self._size))
        safis_start(net, self.settings)
        return net

    def _sweep(self, state: Record, *arrays: Rows) -> None:
        sweep_safis(state, *arrays)


class PublishedSafis(_RuleBase):
    """SAFIS as the paper has it. See `PublishedSettings`."""

    _settings_type = PublishedSettings

    def _new_state(self, inputs: int) -> Record:
        _check_weights(int(self._size**0.5 * (inputs + 2)))  # A small filter in each rule.
        net = allocate(published_layout(inputs, self._size))
        published_start(net, self.settings)
        return net

    def _sweep(self, state: Record, *arrays: Rows) -> None:
        sweep_published(state, *arrays)


def _check_weights(weights: int) -> None:
    if weights > MAX_WEIGHTS:
        raise InputError(
            f"That makes {weights} weights, over the limit of {MAX_WEIGHTS}. Use fewer states or rules."
        )


def _table(inputs: ArrayLike, targets: ArrayLike | None) -> Floats:
    """The inputs with the targets as a last column, which is NaN if there are none."""
    try:
        given = np.asarray(inputs, dtype=float)
        wanted = np.full(given.shape[:1], np.nan) if targets is None else np.asarray(targets, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"Inputs and targets must be arrays of numbers: {error}") from None
    if given.ndim not in (1, 2) or 0 in given.shape[1:]:
        raise InputError(f"inputs has shape {given.shape}. Give a row a sample and a column an input.")
    if wanted.shape not in ((len(given),), (len(given), 1)):
        raise InputError(
            f"targets has shape {wanted.shape}. Give one value for each of the {len(given)} rows."
        )
    table = np.ascontiguousarray(np.column_stack([given, wanted]))
    if not np.isfinite(given).all() or np.isinf(wanted).any():
        row = np.argmax(~np.isfinite(table[:, :-1]).all(axis=1) | np.isinf(table[:, -1]))
        raise InputError(f"Row {row} is not finite. Drop or fill it. Only a target may be NaN, for unknown.")
    return table
