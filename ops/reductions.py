"""Reductions. `axis` is an axis, several, or None for all, and `keepdims` is as in NumPy."""

import numpy as np

from samediff.errors import ShapeError
from samediff.graph.dtypes import BOOL, FLOATS, INT64
from samediff.graph.op import composite
from samediff.graph.registry import Family
from samediff.graph.signature import Name, Operand
from samediff.graph.sizes import product
from samediff.graph.types import Axes, as_integer, describe, normalize_axes
from samediff.graph.variable import SDVariable
from samediff.ops.casting import cast
from samediff.ops.elementary import sqrt
from samediff.ops.logic import isnan, where
from samediff.ops.primitives.reduce import Reduction, reduce
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.views import regroup


def _reduced(x: SDVariable, kind: Reduction, axis: Axes, keepdims: bool) -> SDVariable:
    axes = normalize_axes(axis, x.rank)
    result = reduce(x, kind, sorted(axes))
    return (
        result if keepdims else regroup(result, [n for i, n in enumerate(x.sizes) if i not in axes])
    )


def _extreme(x: SDVariable, kind: Reduction, axis: Axes, keepdims: bool) -> SDVariable:
    facts = x.graph.facts
    for i in normalize_axes(axis, x.rank):
        if facts.at_most(1, x.sizes[i]) is False:
            raise ShapeError(
                f"expected elements along axis {i}, got shape {describe(facts, x.sizes)}"
            )
    return _reduced(x, kind, axis, keepdims)


@composite(family=Family.REDUCE_SAME, op_num=0, onnx_name="ReduceSum", tensorflow_name="Sum")
def reduce_sum(
    x: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """The sum. As in NumPy, bools and narrow integers are summed in 64 bits.

    >>> SameDiff().sum([[1.0, 2.0], [3.0, 4.0]], axis=0).eval().tolist()
    [4.0, 6.0]
    """
    if x.dtype not in FLOATS:
        x = cast(x, np.uint64 if x.dtype.kind == "u" else INT64)
    return _reduced(x, "sum", axis, keepdims)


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
    count = product(x.sizes[i] for i in normalize_axes(axis, x.rank))
    return _reduced(x, "sum", axis, keepdims) / count


@composite(family=Family.REDUCE_SAME, op_num=1, onnx_name="ReduceMax", tensorflow_name="Max")
def reduce_max(
    x: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """The largest element. Ties share the gradient equally."""
    return _extreme(x, "max", axis, keepdims)


@composite(family=Family.REDUCE_SAME, op_num=2, onnx_name="ReduceMin", tensorflow_name="Min")
def reduce_min(
    x: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """The smallest element. Ties share the gradient equally."""
    return _extreme(x, "min", axis, keepdims)


@composite(op_name="any", family=Family.REDUCE_BOOL, op_num=0, tensorflow_name="Any")
def reduce_any(
    x: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """Whether any element is true, or not zero."""
    return _reduced(cast(x, BOOL), "max", axis, keepdims)


@composite(op_name="all", family=Family.REDUCE_BOOL, op_num=1, tensorflow_name="All")
def reduce_all(
    x: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """Whether all elements are true, or not zero."""
    return _reduced(cast(x, BOOL), "min", axis, keepdims)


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
    squares = _reduced(x * x, "sum", axis, keepdims)
    return where(squares == 0, 0, sqrt(squares))


@composite(onnx_name="ArgMax", tensorflow_name="ArgMax")
def argmax(
    x: Operand, axis: int | None = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """The index of the first largest element, or of the first NaN. None flattens the input.

    >>> SameDiff().argmax([[1, 7, 7], [9, 0, 2]], axis=1).eval().tolist()
    [1, 0]
    """
    axes = normalize_axes(axis if axis is None else as_integer(axis, "the axis"), x.rank)
    searched = [size if i in axes else 1 for i, size in enumerate(x.sizes)]
    positions = regroup(iota.on(x.graph)(product(searched)), searched)
    is_largest = (x == _extreme(x, "max", axes, keepdims=True)) | isnan(x)
    return _reduced(where(is_largest, positions, np.iinfo(INT64).max), "min", axes, keepdims)
