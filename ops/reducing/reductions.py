"""Reductions. `axis` is an axis, several, or None for all, and `keepdims` is as in NumPy."""

import numpy as np

from samediff.errors import ShapeError
from samediff.graph.dtypes import BOOL, FLOATS, INT64
from samediff.graph.op import composite
from samediff.graph.registry import Family
from samediff.graph.signature import Name, Operand
from samediff.graph.sizes import Size, product
from samediff.graph.types import Axes, describe, normalize_axes
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.casting import cast
from samediff.ops.primitives.reduce import Reduction, reduce
from samediff.ops.primitives.views import regroup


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


@composite(op_name="countNonZero", family=Family.REDUCE_LONG, op_num=0, keeps_dtype=False)
def count_nonzero(
    x: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """How many elements are true, or not zero. ``count_nonzero(x > 3)`` counts matches."""
    return reduce_sum(cast(x, BOOL), axis, keepdims)
