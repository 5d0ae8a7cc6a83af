"""Reductions. `axis` is an axis, several, or None for all, and `keepdims` is as in NumPy."""

import numpy as np

from samediff.errors import ShapeError
from samediff.graph.dtypes import BOOL, FLOAT64, FLOATS, INT64
from samediff.graph.op import composite
from samediff.graph.registry import Family
from samediff.graph.signature import Name, Operand
from samediff.graph.sizes import Size, floor_divide, product
from samediff.graph.types import Axes, as_integer, describe, normalize_axes
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.arithmetic import square
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.elementary import sqrt
from samediff.ops.elementwise.logic import equal, isnan, where
from samediff.ops.primitives.reduce import Reduction, reduce
from samediff.ops.primitives.sources import iota, sizes
from samediff.ops.primitives.views import join, narrow, regroup

_NOWHERE = int(np.iinfo(INT64).max)
_MOST_POSITIONS = 2**24
_BLOCK = 64


def finished(result: SDVariable, axis: Axes, keepdims: bool) -> SDVariable:
    """A result that still has its reduced axes, without them unless they are to be kept."""
    axes = () if keepdims else normalize_axes(axis, result.rank)
    return regroup(result, [n for i, n in enumerate(result.sizes) if i not in axes])


def reduced(x: SDVariable, kind: Reduction, axis: Axes, keepdims: bool) -> SDVariable:
    result = reduce(x, kind, sorted(normalize_axes(axis, x.rank)))
    return result if keepdims else finished(result, axis, keepdims)


def count_along(x: SDVariable, axis: Axes) -> Size:
    """How many elements go into each result."""
    return product(x.sizes[i] for i in normalize_axes(axis, x.rank))


def widened_integers(x: SDVariable) -> SDVariable:
    """Bools and integers in 64 bits, in which NumPy adds and multiplies them up."""
    return x if x.dtype in FLOATS else cast(x, np.uint64 if x.dtype.kind == "u" else INT64)


def extreme(x: SDVariable, kind: Reduction, axis: Axes, keepdims: bool) -> SDVariable:
    facts = x.graph.facts
    for i in normalize_axes(axis, x.rank):
        if facts.at_most(1, x.sizes[i]) is False:
            raise ShapeError(
                f"expected elements along axis {i}, got shape {describe(facts, x.sizes)}"
            )
    return reduced(x, kind, axis, keepdims)


@composite(family=Family.REDUCE_SAME, op_num=0, onnx_name="ReduceSum", tensorflow_name="Sum")
def reduce_sum(
    x: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """The sum. As in NumPy, bools and narrow integers are summed in 64 bits.

    >>> SameDiff().sum([[1.0, 2.0], [3.0, 4.0]], axis=0).eval().tolist()
    [4.0, 6.0]
    """
    return reduced(widened_integers(x), "sum", axis, keepdims)


@composite(
    family=Family.REDUCE_FLOAT,
    op_num=0,
    onnx_name="ReduceMean",
    tensorflow_name="Mean",
    dtypes=FLOATS,
    converts_integers=True,
)
def reduce_mean(
    x: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """The mean. That of integers or bools has the graph's float dtype."""
    return reduced(x, "sum", axis, keepdims) / count_along(x, axis)


@composite(family=Family.REDUCE_SAME, op_num=1, onnx_name="ReduceMax", tensorflow_name="Max")
def reduce_max(
    x: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """The largest element. Ties share the gradient equally."""
    return extreme(x, "max", axis, keepdims)


@composite(family=Family.REDUCE_SAME, op_num=2, onnx_name="ReduceMin", tensorflow_name="Min")
def reduce_min(
    x: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """The smallest element. Ties share the gradient equally."""
    return extreme(x, "min", axis, keepdims)


@composite(op_name="any", family=Family.REDUCE_BOOL, op_num=0, tensorflow_name="Any")
def reduce_any(
    x: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """Whether any element is true, or not zero."""
    return reduced(cast(x, BOOL), "max", axis, keepdims)


@composite(op_name="all", family=Family.REDUCE_BOOL, op_num=1, tensorflow_name="All")
def reduce_all(
    x: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """Whether all elements are true, or not zero."""
    return reduced(cast(x, BOOL), "min", axis, keepdims)


def euclidean_length(x: SDVariable, axis: Axes, keepdims: bool) -> SDVariable:
    """The norm in float64, where no square of a narrower float overflows or vanishes."""
    squares = reduced(square(cast(x, FLOAT64)), "sum", axis, keepdims)
    return where(squares == 0, 0, sqrt(squares))


@composite(
    family=Family.REDUCE_FLOAT,
    op_num=3,
    onnx_name="ReduceL2",
    dtypes=FLOATS,
    converts_integers=True,
)
def reduce_norm2(
    x: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """The Euclidean norm. Its gradient at the zero vector is 0."""
    return cast(euclidean_length(x, axis, keepdims), x.dtype)


@composite(op_name="countNonZero", family=Family.REDUCE_LONG, op_num=0, keeps_dtype=False)
def count_nonzero(
    x: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """How many elements are true, or not zero. ``count_nonzero(x > 3)`` counts matches."""
    return reduce_sum(cast(x, BOOL), axis, keepdims)


def _positions(x: SDVariable, axis: int | None) -> SDVariable:
    """Each element's index along the axis, or in the flattened tensor. It broadcasts with `x`."""
    axes = normalize_axes(axis if axis is None else as_integer(axis, "the axis"), x.rank)
    searched = [size if i in axes else 1 for i, size in enumerate(x.sizes)]
    return regroup(iota.on(x.graph)(product(searched)), searched)


def _true_position(
    mask: SDVariable, kind: Reduction, axis: int | None, keepdims: bool
) -> SDVariable:
    """The least index at which it is true, else `_NOWHERE`; or the greatest, else -1."""
    nowhere = _NOWHERE if kind == "min" else -1
    axes = normalize_axes(axis if axis is None else as_integer(axis, "the axis"), mask.rank)
    length = count_along(mask, axes)
    if mask.graph.facts.at_most(length, _MOST_POSITIONS) is not False:
        return reduced(where(mask, _positions(mask, axis), nowhere), kind, axis, keepdims)

    # An index for each element could take eight times the memory of the input. So one byte says
    # where in its block an element lies, and only the blocks and the rest get whole indices.
    outer, inner = product(mask.sizes[: axes[0]]), product(mask.sizes[axes[-1] + 1 :])
    lines, count = regroup(mask, (outer, length, inner)), floor_divide(length, _BLOCK)
    blocks = regroup(narrow(lines, 1, 0, count * _BLOCK), (outer, count, _BLOCK, inner))
    absent = _BLOCK if kind == "min" else -1
    within = reduced(where(blocks, cast(_positions(blocks, 2), "int8"), absent), kind, 2, False)
    rest = narrow(lines, 1, count * _BLOCK, length - count * _BLOCK)
    candidates = [
        where(within == absent, nowhere, _positions(within, 1) * _BLOCK + cast(within, INT64)),
        where(rest, _positions(rest, 1) + sizes.on(mask.graph)(count * _BLOCK), nowhere),
    ]
    found = reduce(join([reduce(part, kind, [1]) for part in candidates], 1), kind, [1])
    shape = [1 if i in axes else size for i, size in enumerate(mask.sizes)]
    return finished(regroup(found, shape), axis, keepdims)


def _first_extreme(x: SDVariable, kind: Reduction, axis: int | None, keepdims: bool) -> SDVariable:
    is_extreme = (x == extreme(x, kind, axis, keepdims=True)) | isnan(x)
    return _true_position(is_extreme, "min", axis, keepdims)


@composite(onnx_name="ArgMax", tensorflow_name="ArgMax")
def argmax(
    x: Operand, axis: int | None = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """The index of the first largest element, or of the first NaN. None flattens the input.

    >>> SameDiff().argmax([[1, 7, 7], [9, 0, 2]], axis=1).eval().tolist()
    [1, 0]
    """
    return _first_extreme(x, "max", axis, keepdims)


@composite(onnx_name="ArgMin", tensorflow_name="ArgMin", keeps_dtype=False)
def argmin(
    x: Operand, axis: int | None = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """The index of the first smallest element, or of the first NaN. None flattens the input."""
    return _first_extreme(x, "min", axis, keepdims)


@composite(keeps_dtype=False)
def is_max(x: Operand, axis: int | None = None, *, name: Name = None) -> SDVariable:
    """Bools in the shape of `x`, true only at the element that `argmax` finds.

    >>> SameDiff().math.is_max([1, 7, 7]).eval().tolist()
    [False, True, False]
    """
    return equal(_positions(x, axis), argmax(x, axis, keepdims=True))


@composite(family=Family.INDEX_REDUCE, op_num=4, keeps_dtype=False)
def first_index(
    x: Operand, axis: int | None = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """The index of the first element that is true or not zero, else -1. None flattens the input.

    >>> SameDiff().math.first_index([[0, 4, 2], [0, 0, 0]], axis=1).eval().tolist()
    [1, -1]
    """
    first = _true_position(cast(x, BOOL), "min", axis, keepdims)
    return where(first == _NOWHERE, -1, first)


@composite(family=Family.INDEX_REDUCE, op_num=5, keeps_dtype=False)
def last_index(
    x: Operand, axis: int | None = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """The index of the last element that is true or not zero, else -1. None flattens the input."""
    last = _true_position(cast(x, BOOL), "max", axis, keepdims)
    return where(last < 0, -1, last)  # The maximum of nothing is far below -1.
