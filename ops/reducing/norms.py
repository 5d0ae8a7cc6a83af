"""Norms, distances and clipping by norm.

`axis` and `keepdims` are as for `sum`, and two operands broadcast. Norms and distances have a
gradient of 0 at the zero vector.
"""

from numbers import Real
from typing import TypedDict

from samediff.errors import ArgumentError
from samediff.graph.dtypes import FLOAT64, FLOATS, NUMBERS, DTypeSet
from samediff.graph.op import composite
from samediff.graph.registry import Family
from samediff.graph.signature import Name, Operand
from samediff.graph.types import Axes, broadcast_shapes
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.arithmetic import maximum, minimum, square
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.elementary import sqrt
from samediff.ops.elementwise.logic import where
from samediff.ops.primitives.views import expand
from samediff.ops.reducing.reductions import (
    count_along,
    reduce_mean,
    reduce_sum,
    reduced,
    widened_integers,
)


class _DTypeOptions(TypedDict):
    dtypes: DTypeSet
    converts_integers: bool


ON_FLOATS = _DTypeOptions(dtypes=FLOATS, converts_integers=True)
"""The options of an op that takes integers and bools as the graph's float dtype."""


@composite(family=Family.REDUCE_FLOAT, op_num=2, onnx_name="ReduceL1", **ON_FLOATS)
def reduce_norm1(
    x: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """``sum(|x|)``."""
    return reduce_sum(abs(x), axis, keepdims)


def euclidean_length(x: SDVariable, axis: Axes, keepdims: bool) -> SDVariable:
    """The norm in float64, where no square of a narrower float overflows or vanishes."""
    squares = reduced(square(cast(x, FLOAT64)), "sum", axis, keepdims)
    return where(squares == 0, 0, sqrt(squares))


@composite(family=Family.REDUCE_FLOAT, op_num=3, onnx_name="ReduceL2", **ON_FLOATS)
def reduce_norm2(
    x: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """The Euclidean norm. Its gradient at the zero vector is 0."""
    return cast(euclidean_length(x, axis, keepdims), x.dtype)


@composite(op_name="reduce_normmax", family=Family.REDUCE_FLOAT, op_num=4, **ON_FLOATS)
def reduce_norm_max(
    x: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """``max(|x|)``, and 0 for no elements. Ties share the gradient equally."""
    return maximum(reduced(abs(x), "max", axis, keepdims), 0)


@composite(
    op_name="reduce_sqnorm",
    family=Family.REDUCE_FLOAT,
    op_num=7,
    onnx_name="ReduceSumSquare",
    **ON_FLOATS,
)
def squared_norm(
    x: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """``sum(x * x)``."""
    return reduce_sum(square(x), axis, keepdims)


@composite(family=Family.REDUCE3, op_num=3, dtypes=NUMBERS)
def dot(
    a: Operand, b: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """``sum(a * b)``, with integers in 64 bits. For a matrix product, use ``a @ b``.

    >>> SameDiff().dot([[1.0, 2.0], [3.0, 4.0]], [10.0, 1.0], axis=1).eval().tolist()
    [12.0, 34.0]
    """
    return reduce_sum(widened_integers(a) * widened_integers(b), axis, keepdims)


@composite(op_name="manhattan", family=Family.REDUCE3, op_num=0, **ON_FLOATS)
def manhattan_distance(
    a: Operand, b: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """``sum(|a - b|)``."""
    return reduce_norm1(a - b, axis, keepdims)


@composite(op_name="euclidean", family=Family.REDUCE3, op_num=1, **ON_FLOATS)
def euclidean_distance(
    a: Operand, b: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """``sqrt(sum((a - b)**2))``. Its gradient is 0 where the two are equal."""
    return reduce_norm2(a - b, axis, keepdims)


def _cosine(a: SDVariable, b: SDVariable, axis: Axes, keepdims: bool) -> SDVariable:
    shape = broadcast_shapes(a.graph.facts, a.sizes, b.sizes)
    a, b = (expand(cast(x, FLOAT64), shape) for x in (a, b))
    lengths = euclidean_length(a, axis, keepdims) * euclidean_length(b, axis, keepdims)
    return where(lengths == 0, 0, reduce_sum(a * b, axis, keepdims) / lengths)


@composite(op_name="cosinesimilarity", family=Family.REDUCE3, op_num=2, **ON_FLOATS)
def cosine_similarity(
    a: Operand, b: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """``dot(a, b) / (norm2(a) * norm2(b))``. It and its gradient are 0 if either vector is.

    >>> SameDiff().math.cosine_similarity([[2, 0], [0, 0]], [5, 0], axis=1).eval().tolist()
    [1.0, 0.0]
    """
    return cast(_cosine(a, b, axis, keepdims), a.dtype)


@composite(op_name="cosinedistance", family=Family.REDUCE3, op_num=5, **ON_FLOATS)
def cosine_distance(
    a: Operand, b: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """``1 - cosine_similarity(a, b)``, subtracted before rounding, which keeps small angles."""
    return cast(1 - _cosine(a, b, axis, keepdims), a.dtype)


@composite(op_name="jaccarddistance", family=Family.REDUCE3, op_num=6, **ON_FLOATS)
def jaccard_distance(
    a: Operand, b: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """``1 - sum(minimum(a, b)) / sum(maximum(a, b))``, for bools or weights of 0 and more.

    Two empty sets are at distance 0.
    """
    larger = maximum(a, b)
    # Both take a tie's gradient to `a`, where it cancels.
    unshared = reduce_sum(larger - minimum(a, b), axis, keepdims)
    union = reduce_sum(larger, axis, keepdims)
    return where(union == 0, 0, unshared / union)


@composite(op_name="hammingdistance", family=Family.REDUCE3, op_num=7, keeps_dtype=False)
def hamming_distance(
    a: Operand, b: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """The fraction of elements that differ. For their number, use ``count_nonzero(a != b)``."""
    dtype = a.dtype if a.dtype in FLOATS else a.graph.default_float
    return reduce_mean(cast(a != b, dtype), axis, keepdims)


def _clipped(x: SDVariable, norm: SDVariable, max_norm: float) -> SDVariable:
    if not isinstance(max_norm, Real) or not max_norm >= 0:
        raise ArgumentError(f"expected a max_norm of 0 or more, got {max_norm!r}")
    return x * cast(where(norm <= max_norm, 1, max_norm / norm), x.dtype)


@composite(**ON_FLOATS)
def clip_by_norm(
    x: Operand, max_norm: float, axis: Axes = None, *, name: Name = None
) -> SDVariable:
    """`x`, scaled down wherever its Euclidean norm along the axes exceeds `max_norm`.

    >>> SameDiff().math.clip_by_norm([[6.0, 8.0], [0.0, 1.0]], 5, axis=1).eval().tolist()
    [[3.0, 4.0], [0.0, 1.0]]
    """
    return _clipped(x, euclidean_length(x, axis, keepdims=True), max_norm)


@composite(**ON_FLOATS)
def clip_by_average_norm(
    x: Operand, max_norm: float, axis: Axes = None, *, name: Name = None
) -> SDVariable:
    """As `clip_by_norm`, with the limit on the norm divided by the number of its elements."""
    return _clipped(x, euclidean_length(x, axis, keepdims=True) / count_along(x, axis), max_norm)
