"""Four neighbouring floats as one value, for kernels to work on side by side.

The compiler may not reorder a sum, and its own vector loops start too slowly for a triangle's short columns.
With lanes the order is written down, so every processor gives the same bits, however wide its registers.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numba
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 4
Lanes: TypeAlias = Any

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_PLACES = [ir.IntType(32)(lane) for lane in range(LANES)]
_FLOATS = numba.types.UniTuple(numba.float64, LANES)
# Each function below is given its arguments' types. It returns its signature, and what emits its code.
_intrinsic: Callable[[Any], Callable[..., Any]] = intrinsic


class _LanesType(numba.types.Type):  # type: ignore[misc]
    pass


@register_model(_LanesType)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = _LanesType("Lanes")


@_intrinsic
def lanes_load(_: Any, array: Any, first: Any) -> Any:
    """`array[first : first + LANES]`, of contiguous floats."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=8)

    return _LANES(array, numba.intp), emit


@_intrinsic
def lanes_store(_: Any, array: Any, first: Any, lanes: Any) -> Any:
    """`array[first : first + LANES] = lanes`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=8)

    return numba.void(array, numba.intp, _LANES), emit


@_intrinsic
def lanes_add_product(_: Any, total: Any, lanes: Any, factor: Any) -> Any:
    """`total + lanes * factor`, where `factor` is lanes or one float."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        factors = values[2] if factor == _LANES else _join(builder, [values[2]] * LANES)
        return builder.fadd(values[0], builder.fmul(values[1], factors))

    return _LANES(_LANES, _LANES, factor), emit


@_intrinsic
def lanes_join(_: Any, floats: Any) -> Any:
    """Lanes from a tuple of floats."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _join(builder, cgutils.unpack_tuple(builder, values[0]))

    return _LANES(_FLOATS), emit


@_intrinsic
def lanes_split(_: Any, lanes: Any) -> Any:
    """A tuple of floats from lanes."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return context.make_tuple(
            builder, _FLOATS, [builder.extract_element(values[0], at) for at in _PLACES]
        )

    return _FLOATS(_LANES), emit


def _address(context: Any, builder: Any, kind: Any, array: Any, first: Any) -> Any:
    view = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, builder.add(first, first.type(LANES - 1)), view.nitems)
    return builder.bitcast(builder.gep(view.data, [first]), _VECTOR.as_pointer())


def _join(builder: Any, floats: Iterable[Any]) -> Any:
    vector = _VECTOR(ir.Undefined)
    for place, value in zip(_PLACES, floats, strict=True):
        vector = builder.insert_element(vector, value, place)
    return vector
