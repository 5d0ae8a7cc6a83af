"""The primitives that read and combine at indices, which callers have brought into range."""

from typing import Any

import numpy as np

from samediff.graph.dtypes import FLOAT64, INT32, Array
from samediff.graph.op import Gradients, primitive
from samediff.graph.signature import Indices, Operand
from samediff.graph.sizes import Size
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.logic import isnan, where
from samediff.ops.gradient_support import chain
from samediff.ops.primitives.reduce import Reduction, accumulator_dtype, neutral_element
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.views import regroup, with_size

_UFUNCS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}


@primitive(only_moves_data=True)
def take(x: Operand, indices: Indices, axis: int) -> TensorType:
    """The slices at a vector of indices along an axis."""
    shape = with_size(x.sizes, axis, *indices.sizes)
    known, positions = x.type.known, indices.type.known
    if known is None or positions is None or not all(isinstance(i, int) for i in positions):
        return TensorType(x.dtype, shape)
    return TensorType(x.dtype, shape, np.take(known, positions.astype(int), axis))


@take.computes
def _take(xp: Any, x: Array, indices: Array, *, axis: int) -> Any:
    return xp.take(x, indices, axis)


@take.do_diff
def _take_diff(x: SDVariable, indices: SDVariable, axis: int, grad: SDVariable) -> Gradients:
    return untake(grad, indices, axis, x.sizes[axis]), None


@primitive()
def untake(
    x: Operand, indices: Indices, axis: int, length: Size, kind: Reduction = "sum"
) -> TensorType:
    """`length` slices along the axis, where slice j reduces those of `x` whose index is j."""
    return TensorType(x.dtype, with_size(x.sizes, axis, length))


@untake.computes
def _untake(xp: Any, x: Array, indices: Array, *, axis: int, length: int, kind: Reduction) -> Any:
    # CuPy lacks some of these, but its back end always compiles this op.
    wide = accumulator_dtype(kind, x.dtype)
    result = xp.full(with_size(x.shape, axis, length), neutral_element(kind, wide), wide)
    getattr(xp, _UFUNCS[kind]).at(result, (*[slice(None)] * axis, indices), x.astype(wide))
    return result.astype(x.dtype, copy=False)


@untake.do_diff
def _untake_diff(
    x: SDVariable,
    indices: SDVariable,
    axis: int,
    length: Size,
    kind: Reduction,
    out: SDVariable,
    grad: SDVariable,
) -> Gradients:
    incoming = take(grad, indices, axis)
    if kind == "sum":
        return incoming, None
    if kind == "prod":
        return chain(incoming, cast(_product_of_others(x, indices, axis, length), x.dtype)), None
    is_extreme = (x == take(out, indices, axis)) | isnan(x)
    ties = untake(cast(is_extreme, INT32), indices, axis, length)
    return where(is_extreme, incoming / take(ties, indices, axis), 0), None


def _product_of_others(x: SDVariable, indices: SDVariable, axis: int, length: Size) -> SDVariable:
    """For each element, the product of the others that have its index.

    Division cannot take out a zero, an infinity or a NaN, so the first and the last of those get a
    product without them. Where there are more, two zeros remain in each product, which makes its
    derivative zero as well.
    """

    def reduced(values: SDVariable, kind: Reduction) -> SDVariable:
        return take(untake(values, indices, axis, length, kind), indices, axis)

    x, count = cast(x, FLOAT64), x.sizes[axis]  # The whole may overflow where its parts do not.
    divides = (x != 0) & (abs(x) < np.inf)
    others = reduced(x, "prod") / where(divides, x, where(x < 0, -1, 1))
    place = regroup(iota.on(x.graph)(count), with_size((1,) * x.rank, axis, count))
    first = reduced(where(divides, count, place), "min")
    last = reduced(where(divides, -1, place), "max")
    for is_left_out in (place == first, place == last):
        others = where(is_left_out, reduced(where(is_left_out, 1, x), "prod"), others)
    return others
