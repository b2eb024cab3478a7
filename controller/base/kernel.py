"""The `@kernel` decorator: compiled, unable to allocate, and cached without going stale.

Every use of Numba's private parts is in this file, and `tests/oldest` tries it on a second release.
Numba's public cache will not do. It crashes on a truncated file, cannot be read from an install that
is not writable, and can pair a signature with another's code when two processes write it at once.
"""

import contextlib
import functools
import gc
import hashlib
import pickle
import secrets
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar, cast

import numba
import numpy as np
from numba.core import caching, codegen, compiler, compiler_lock, registry, runtime, serialize, typing

from stiction.fingerprint import fingerprint
from stiction.records import raw
from stiction.storage import private_folder, user_folder

Function = TypeVar("Function", bound=Callable[..., Any])

# deploy/install fills this, and every user of the environment reads it.
INSTALLED = Path(sys.prefix, "share", "stiction", "kernels")

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_OPTIONS = {"nopython": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
# New objects between two garbage collections. At Python's 700, those take a tenth of a compile.
_COMPILING_THRESHOLD = 100_000


def kernel(function: Function, cached: bool = True) -> Function:
    """Compile `function` on first use. One that closes over other kernels cannot be `cached`.

    Allocating is a compile error. Division by zero gives inf or NaN, which the guard catches,
    and `fastmath` stays off so that NaN checks survive and a replay is exact.
    """
    if cached and function.__module__.startswith("stiction.") and not numba.config.DISABLE_JIT:
        return cast(Function, CachedKernel(function, {}, _OPTIONS))
    return cast(Function, numba.jit(function, **_OPTIONS))


def bind(function: Callable[..., Any], *fixed: Any, then: tuple[Any, ...] = ()) -> Callable[..., Any]:
    """`function` with its first arguments fixed, compiled now and cheap to call from a loop.

    `then` holds an example of each argument that is left. NumPy spells out a record's whole
    layout each time Numba asks for its address, which takes microseconds, so the compiled entry is
    given the record's bare bytes. A plain Python function is bound as it is.
    """
    if not numba.extending.is_jitted(function):
        return functools.partial(function, *fixed)
    entry = cast(Any, function).compile(tuple(_type_of(value) for value in (*fixed, *then)))
    bare = (SimpleNamespace(data=raw(value)) if isinstance(value, np.void) else value for value in fixed)
    return functools.partial(entry, *bare)


def _type_of(value: Any) -> Any:
    """Numba's type. Working out a large layout's takes milliseconds, so that is done once for each."""
    if isinstance(value, np.ndarray) and value.dtype.names:
        plain = numba.typeof(value.view(f"S{value.itemsize}"))
        return plain.copy(dtype=_record_type(value.dtype))
    return _record_type(value.dtype) if isinstance(value, np.void) else numba.typeof(value)


_record_type = functools.cache(numba.from_dtype)


class _Part(NamedTuple):
    """What a kernel needs of another that it calls, whose code it copies."""

    bitcode: bytes
    descriptor: Any
    signature: Any
    environments: list[Any]  # Through these, compiled code reaches Python, as `print` does.

    @classmethod
    def of(cls, result: Any) -> "_Part":
        result.fndesc.typemap = result.fndesc.calltypes = None  # Large, and of no more use.
        bitcode = result.library._get_module_for_linking().as_bitcode()
        return cls(bitcode, result.fndesc, result.signature, result._find_referenced_environments())


class _Unassembled(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Optimised, but never turned into machine code."""

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


class CachedKernel(registry.CPUDispatcher):  # type: ignore[misc]
    """Only a call from Python gets machine code and a wrapper. One from a kernel gets a `_Part`."""

    def __init__(self, function: Any, *settings: Any) -> None:
        super().__init__(function, *settings)
        self._cache = _Cache(function)
        self._parts: dict[tuple[Any, ...], _Part] = {}

    def compile(self, signature: Any) -> Any:
        with _collecting_seldom():
            return super().compile(signature)

    def add_overload(self, result: Any) -> None:
        for environment in result._find_referenced_environments():
            result.library.codegen.set_env(environment.env_name, environment)
        super().add_overload(result)

    def get_call_template(self, arguments: Any, keywords: Any) -> tuple[Any, ...]:
        """Numba asks this when it meets a call in a kernel. It would compile anew for each constant."""
        python_signature, arguments = self._compiler.fold_argument_types(arguments, keywords)
        kinds, name = tuple(map(numba.types.unliteral, arguments)), self.py_func.__name__
        if kinds not in self._parts:
            self._parts[kinds] = self._take_part(kinds)
        template = typing.make_concrete_template(name, name, [self._parts[kinds].signature])
        return template, python_signature, kinds, {}

    def get_overload(self, kinds: Any) -> Any:
        return self._parts[tuple(kinds)].descriptor

    def _take_part(self, kinds: tuple[Any, ...]) -> _Part:
        library = _Unassembled(self.targetctx.codegen(), self.py_func.__name__)
        if part := self._cache.load_part(kinds, library.codegen):
            library._shared_module, library._finalized = codegen.ll.parse_bitcode(part.bitcode), True
        else:
            flags = self.targetdescr.options.parse_as_flags(compiler.Flags(), self.targetoptions)
            flags.no_compile = flags.no_cpython_wrapper = True
            contexts = self.typingctx, self.targetctx
            result = compiler.compile_extra(*contexts, self.py_func, kinds, None, flags, {}, library)
            self._cache.save_part(part := _Part.of(result), library)
        self.targetctx.insert_user_function(part.descriptor, part.descriptor, [library])
        return part


@contextlib.contextmanager
def _collecting_seldom() -> Iterator[None]:
    with compiler_lock.global_compiler_lock:
        before = gc.get_threshold()
        gc.set_threshold(before[0] and _COMPILING_THRESHOLD)
        try:
            yield
        finally:
            gc.set_threshold(*before)


class _Cache(caching.NullCache):  # type: ignore[misc]
    """Files for each signature of a kernel, whole and as a part, named by all that its code depends on.

    A cache that is damaged, stale or unwritable costs a compile, never the run.
    """

    def __init__(self, function: Any) -> None:
        self._function = function
        # Taken now, since the source may be edited or upgraded before the kernel is first used.
        self._folder = f"{function.__module__}-{fingerprint(function.__module__)}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        if not (stored := self._load(f"{self._name(signature, context.codegen())}.kernel")):
            return None
        # This is all that loading needs. Numba's `refresh` would import its whole compiler.
        runtime.rtsys.initialize(context)
        return compiler.CompileResult._rebuild(context, *stored)

    def load_part(self, signature: Any, machine: Any) -> _Part | None:
        stored = self._load(f"{self._name(signature, machine)}.part")
        return _Part(*stored) if stored else None

    def save_overload(self, signature: Any, result: Any) -> None:
        self._save(signature, result.library, "kernel", result._reduce)
        self.save_part(_Part.of(result), result.library)

    def save_part(self, part: _Part, library: Any) -> None:
        self._save(part.signature.args, library, "part", lambda: tuple(part))

    def _load(self, name: str) -> Any:
        for folder in filter(None, (INSTALLED, _own_folder())):
            try:
                content = (folder / name).read_bytes()
            except OSError:
                continue
            checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if checksum == hashlib.sha256(payload).digest():
                return pickle.loads(payload)
        # A compile follows. Numba names its symbol by the function and by counters that start anew in each
        # process, so the linker could hand one layout of a record the cached code of another.
        self._function.__qualname__ = f"{self._function.__name__}_{secrets.token_hex(8)}"
        return None

    def _save(self, signature: Any, library: Any, suffix: str, content: Callable[[], object]) -> None:
        folder = _own_folder()
        takes_kernels = any(isinstance(kind, numba.types.Dispatcher) for kind in signature)
        if folder is None or takes_kernels or library.has_dynamic_globals:
            return
        payload = serialize.dumps(content())
        path = folder / f"{self._name(signature, library.codegen)}.{suffix}"
        draft = path.with_suffix(f".{secrets.token_hex(4)}")
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def _name(self, signature: Any, machine: Any) -> str:
        function = self._function
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        host = (sys.version_info[:2], numba.__version__, numba.config.BOUNDSCHECK, machine.magic_tuple())
        key = f"{function.__code__.co_firstlineno} {signature} {host}".encode() + serialize.dumps(closure)
        return f"{self._folder}/{function.__name__}-{hashlib.sha256(key).hexdigest()[:24]}"


@functools.cache
def _own_folder() -> Path | None:
    """Only this user may write to it, since a cache holds code that will be run."""
    return private_folder(user_folder("XDG_CACHE_HOME", ".cache"), "kernels")


@kernel
def clip(value: float, low: float, high: float) -> float:
    """`value` held within the bounds. NaN passes through."""
    return low if value < low else high if value > high else value
