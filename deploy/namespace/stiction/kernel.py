"""The `@kernel` decorator: compiled, unable to allocate, and cached without going stale."""

import contextlib
import functools
import hashlib
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar, TypeVar, cast

import numba
import numpy as np
from numba.core import caching

from stiction.records import raw
from stiction.storage import make_private, user_folder

Function = TypeVar("Function", bound=Callable[..., Any])

_IMPORT = re.compile(r"^from (stiction[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel(function: Function) -> Function:
    """Compile `function` on first use.

    Allocating is a compile error. Division by zero gives inf or NaN, which the guard catches,
    and `fastmath` stays off so that NaN checks survive and a replay is exact.
    """
    compiled = numba.njit(_nrt=False, error_model="numpy", no_cfunc_wrapper=True)(function)
    if function.__module__.startswith("stiction.") and _cache_folder():
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def bind(function: Callable[..., Any], *fixed: Any, then: tuple[Any, ...] = ()) -> Callable[..., Any]:
    """`function` with its first arguments fixed, compiled now and cheap to call from a loop.

    `then` holds an example of each argument that is left. NumPy spells out a record's whole
    layout each time Numba asks for its address, which takes microseconds, so the compiled entry is
    given the record's bare bytes. A plain Python function is bound as it is.
    """
    if not isinstance(function, numba.core.dispatcher.Dispatcher):
        return functools.partial(function, *fixed)
    entry = function.compile(tuple(numba.typeof(value) for value in (*fixed, *then)))
    bare = (SimpleNamespace(data=raw(value)) if isinstance(value, np.void) else value for value in fixed)
    return functools.partial(entry, *bare)


@functools.cache
def _cache_folder() -> Path | None:
    """The first folder that only this user can write to. A cache holds code that will be run."""
    spare = Path(tempfile.gettempdir(), f"stiction-{os.geteuid()}")
    for folder in (user_folder("XDG_CACHE_HOME", ".cache"), spare):
        if make_private(folder):
            return folder / "kernels"
    return None


@functools.cache
def _source(module: str) -> str:
    """The text of a `stiction` module, or nothing if the name is not one."""
    _, *parts = module.split(".")
    root = Path(__file__).parent
    # In a checkout the four folders are links beside this file, so one rule serves every install.
    file = root.joinpath(*parts).with_suffix(".py")
    return file.read_text(encoding="utf-8") if parts and file.is_file() else ""


@functools.cache
def _fingerprint(module: str) -> str:
    """A hash of `module` and every module it reaches. Numba alone watches only the first."""
    reached, waiting = set(), [module]
    while waiting:
        name = waiting.pop()
        if name not in reached:
            reached.add(name)
            for package, names in _IMPORT.findall(_source(name)):
                waiting.append(package)
                if not _source(package):
                    waiting += [f"{package}.{member}" for member in re.findall(r"\w+", names)]
    text = "".join(_source(name) for name in sorted(reached))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class _Locator(caching._CacheLocator):  # type: ignore[misc]
    def __init__(self, function: Any) -> None:
        self._module = function.__module__
        self._line = function.__code__.co_firstlineno
        self._py_file = function.__code__.co_filename

    @classmethod
    def from_function(cls, function: Any, _file: str) -> "_Locator":
        return cls(function)

    def get_cache_path(self) -> str:
        return f"{_cache_folder()}/{self._module}-{self.get_source_stamp()}"

    def get_source_stamp(self) -> str:
        return _fingerprint(self._module)

    def get_disambiguator(self) -> str:
        return str(self._line)


class _CacheFormat(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes: ClassVar = [_Locator]


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """A damaged or unwritable cache costs a compile, never the run."""

    _impl_class = _CacheFormat

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, result)


@kernel
def clip(value: float, low: float, high: float) -> float:
    """`value` held within the bounds. NaN passes through."""
    return low if value < low else high if value > high else value
