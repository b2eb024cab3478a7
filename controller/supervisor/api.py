"""One call that runs a law on a rig and returns arrays."""

from dataclasses import dataclass, replace
from pathlib import Path as FilePath
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from stiction.controller.laws.classic.linear import options_for
from stiction.controller.laws.interface import Law
from stiction.controller.runtime.reference.path import MAX_TABLE_ROWS, Path
from stiction.controller.supervisor.assemble import find_law
from stiction.controller.supervisor.rigfile import load_rig
from stiction.controller.supervisor.session import Session
from stiction.errors import InputError
from stiction.records import Rows


@dataclass(frozen=True)
class Run:
    """`run["position"]` is a column of the recording: a value a tick, or a row of them on several axes."""

    rows: Rows
    axes: int
    figures: dict[str, Any]  # As `stiction run --json` prints them.
    fault: str | None  # The message, if a fault or a change of gain ended the run.
    law: Law  # As it ended.

    def __getitem__(self, column: str) -> Rows:
        values: Rows = self.rows[column]
        if values.ndim == 1 or column == "change_value":
            return values
        return values[:, 0] if self.axes == 1 else values[:, : self.axes]


def run(
    rig: str | FilePath,
    law: Any = None,
    reference: str | FilePath | ArrayLike | None = None,
    duration_s: float | None = None,
    *,
    fast: bool = False,
    speed_mode: bool = False,
    learning: str = "on",
    options: dict[str, Any] | None = None,
    seed: int = 0,
    remember: bool = False,
    log: str | FilePath | bool = True,
    overwrite: bool = False,
) -> Run:
    """Do what `stiction run` does. `reference` may also be an array with a value, or a row, a tick.

    `law` is a name, a class, or a controller of python-control or SciPy. `options` add to its [law.NAME].
    `seed` picks a simulated rig's noise. Only with `remember` does the law start from what it
    learned before, and store what it learns.
    """
    asked = (
        reference
        if reference is None or isinstance(reference, str | FilePath)
        else _path(reference, speed_mode)
    )
    if not (isinstance(seed, int | np.integer) and 0 <= seed < 2**32):
        raise InputError(f"seed = {seed!r} will not do. Give a whole number from 0 to {2**32 - 1}.")
    rig_file = load_rig(rig)
    if not isinstance(law, str | type | None):
        law, rig_file = "linear", replace(rig_file, law=rig_file.law | {"linear": options_for(law)})
    if options:
        name = find_law(law or rig_file.run.law)[0]
        plain = msgspec.to_builtins(options, enc_hook=lambda value: value.tolist())
        rig_file = replace(rig_file, law=rig_file.law | {name: rig_file.law.get(name, {}) | plain})
    with Session(rig_file, fast, seed=int(seed)) as session:
        job = session.job(law, asked, duration_s, speed_mode=speed_mode, learning=learning, recall=remember)
        if (job.duration_s or np.inf) > MAX_TABLE_ROWS * session.runner.period_s:
            raise InputError(
                f"A run that returns its rows may have {MAX_TABLE_ROWS:,} ticks. Make it shorter."
            )
        result = session.run(
            job, log if isinstance(log, bool) else FilePath(log), overwrite=overwrite, remember=remember
        )
    if result.interruption:
        raise (
            KeyboardInterrupt
            if result.interruption.exit_status == 130
            else SystemExit(result.interruption.exit_status)
        )
    return Run(
        result.rows,
        session.runner.info.axes,
        result.figures(),
        result.failure,
        job.law,
    )


def _path(values: ArrayLike, speed_mode: bool) -> Path:
    try:
        table = np.array(values, float, ndmin=1)
        return Path(table=table.reshape(len(table), -1), speed_mode=speed_mode)
    except (TypeError, ValueError):
        raise InputError(
            "The reference is not an array of numbers. Give a value, or a row of them, a tick."
        ) from None
