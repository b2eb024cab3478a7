"""Each rig's tuning and optimised baselines, which take seconds to find and so are cached."""

import contextlib
import hashlib

import msgspec

from stiction.controller.laws.interface import LawSetup
from stiction.controller.model.tuning import Tuning
from stiction.errors import StictionError
from stiction.storage import user_folder, write_atomically
from tests.benchmarks.law.baselines import optimise
from tests.benchmarks.law.scenarios import Bench
from tests.benchmarks.tuning import tune_fleet_rig


class Prepared(msgspec.Struct):
    tuning: Tuning | None = None
    baselines: dict[str, LawSetup] = {}
    refusal: str = ""


def cached(name, rig, kind, find, fresh=False):
    """What `find()` gives for `rig`, of the type `kind`. A change to the rig or to `kind` finds it again."""
    drawn = (rig.seed, rig.plant, rig.counts_per_unit, rig.limits, rig.span, rig.path_speed)
    digest = hashlib.sha256(msgspec.json.encode(drawn)).hexdigest()[:12]
    file = user_folder("XDG_CACHE_HOME", ".cache") / "tracking" / f"{name}-{rig.seed}-{digest}.msgpack"
    if not fresh:
        with contextlib.suppress(FileNotFoundError, msgspec.ValidationError):
            return msgspec.msgpack.decode(file.read_bytes(), type=kind)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.unlink(missing_ok=True)
    found = find()
    write_atomically(file, msgspec.msgpack.encode(found))
    return found


def tuned(rig, fresh=False):
    """The rig's `Tuning`. A refusal is raised, and never cached."""
    return cached("tuning", rig, Tuning, lambda: tune_fleet_rig(rig), fresh)


def prepare(rig, fresh=False):
    """With `fresh`, as is needed after a change to `tune` or the optimiser, the cache is not read."""
    try:
        bench = Bench(rig, tuning := tuned(rig, fresh))
        bench.run(bench.path(), duration_s=1.0)  # The loop may refuse to arm it.
    except StictionError as error:
        return Prepared(refusal=str(error))
    return Prepared(tuning, cached("baselines", rig, dict[str, LawSetup], lambda: optimise(bench), fresh))
