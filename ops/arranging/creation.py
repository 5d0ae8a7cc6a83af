"""Making tensors. Shapes and counts are numbers or integer variables, as for `reshape`."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from samediff.errors import ArgumentError, SameDiffError, ShapeError
from samediff.graph import arrays, sizes
from samediff.graph.dtypes import FLOAT64, FLOATS, INT64, NUMBERS, DType, as_dtype
from samediff.graph.graph import Graph
from samediff.graph.op import composite
from samediff.graph.operands import as_variable
from samediff.graph.signature import Independent, Indices, Name, Operand
from samediff.graph.sizes import Size
from samediff.graph.types import as_integer, normalize_axis
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.shaping import require_shape, size_in, sizes_in
from samediff.ops.checks import checked, in_range
from samediff.ops.elementwise.arithmetic import add, floor, subtract
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.logic import where
from samediff.ops.options import require_among
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.views import expand, regroup, with_size

_NO_STEP = "expected a step that is not 0"


def positions_along(graph: Graph, length: Size, axis: int, rank: int) -> SDVariable:
    """The integers up to `length`, along one axis of a tensor whose other sizes are 1."""
    return regroup(iota.on(graph)(length), with_size((1,) * rank, axis, length))


def float_unless(dtype: DTypeLike | None, graph: Graph) -> DType:
    return graph.default_float if dtype is None else as_dtype(dtype)


def matrix_size_in(rows: SDVariable, columns: SDVariable | None) -> tuple[Size, Size]:
    """Without `columns`, it is square."""
    height = size_in(rows, "rows")
    return height, height if columns is None else size_in(columns, "columns")


@composite(tensorflow_name="Fill")
def full(
    shape: Indices, value: float, dtype: DTypeLike | None = None, *, name: Name = None
) -> SDVariable:
    """A tensor filled with a number, whose kind gives the default dtype.

    To fill with a variable, use `broadcast_to`.

    >>> SameDiff().full((1, 2), 7).eval().tolist()
    [[7, 7]]
    """
    if not isinstance(value, int | float):
        raise ArgumentError(f"expected a number to fill with, got {value!r}")
    number = (
        arrays.with_default_dtype(value, shape.graph.default_float)
        if dtype is None
        else arrays.convert(value, as_dtype(dtype))
    )
    return expand.on(shape.graph)(number, sizes_in(shape))


@composite()
def zeros(shape: Indices, dtype: DTypeLike | None = None, *, name: Name = None) -> SDVariable:
    """Zeros, by default of the graph's float dtype."""
    return full(shape, 0, float_unless(dtype, shape.graph))


@composite()
def ones(shape: Indices, dtype: DTypeLike | None = None, *, name: Name = None) -> SDVariable:
    """Ones, by default of the graph's float dtype."""
    return full(shape, 1, float_unless(dtype, shape.graph))


@composite()
def eye(
    rows: Indices,
    columns: Indices | None = None,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    name: Name = None,
) -> SDVariable:
    """A matrix with ones where ``column == row + k``, and zeros elsewhere. It is square by default.

    >>> SameDiff().math.eye(2, 3, k=1).eval().tolist()
    [[0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]
    """
    height, width = matrix_size_in(rows, columns)
    diagonal = positions_along(rows.graph, height, 0, 2) + as_integer(k, "k")
    return cast(diagonal == iota.on(rows.graph)(width), float_unless(dtype, rows.graph))


@composite(onnx_name="OneHot", tensorflow_name="OneHot")
def one_hot(
    indices: Indices,
    depth: Indices,
    axis: int = -1,
    dtype: DTypeLike | None = None,
    *,
    name: Name = None,
) -> SDVariable:
    """A new axis of size `depth`, with a one at each index. One outside ``[0, depth)`` is an error.

    For other values than 1 and 0, give `where` the result for ``dtype=bool``.

    >>> SameDiff().one_hot([2, 0], 3).eval().tolist()
    [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
    """
    axis, length = normalize_axis(axis, indices.rank + 1), size_in(depth, "depth")
    hot = in_range(indices, 0, length, "index {value} is out of range for a depth of {limit}")
    hot = regroup(hot, (*hot.sizes[:axis], 1, *hot.sizes[axis:]))
    places = positions_along(hot.graph, length, axis, hot.rank)
    return cast(hot == places, float_unless(dtype, hot.graph))


@composite()
def sequence_mask(
    lengths: Indices, max_length: Indices, dtype: DTypeLike = "bool", *, name: Name = None
) -> SDVariable:
    """``mask[..., t] = t < lengths[...]``, for each t up to `max_length`.

    >>> SameDiff().sequence_mask([1, 2], 3).eval().tolist()
    [[True, False, False], [True, True, False]]
    """
    steps = iota.on(lengths.graph)(size_in(max_length, "max_length"))
    return cast(steps < regroup(cast(lengths, INT64), (*lengths.sizes, 1)), dtype)


@composite(tensorflow_name="LinSpace", dtypes=FLOATS, converts_integers=True)
def linspace(
    start: Operand, stop: Operand, num: Indices, endpoint: bool = True, *, name: Name = None
) -> SDVariable:
    """`num` evenly spaced values from `start` to `stop`, along a new first axis.

    >>> SameDiff().linspace(0, 1, 5).eval().tolist()
    [0.0, 0.25, 0.5, 0.75, 1.0]
    """
    count = size_in(num, "num")
    gaps = sizes.maximum(count - bool(endpoint), 1)
    half_step = (stop / 2 - start / 2) / gaps  # The whole distance may overflow.
    places = positions_along(start.graph, count, 0, half_step.rank + 1)
    # Each half is counted from its own end, so that both ends are exact.
    is_early = 2 * places <= gaps
    return where(is_early, start, stop) + 2 * where(is_early, places, places - gaps) * half_step


@composite(dtypes=NUMBERS, keeps_dtype=False)
def progression(
    start: Operand, step: Operand, count: Indices, dtype: DTypeLike, *, name: Name = None
) -> SDVariable:
    """``start + i * step`` for each i up to `count`, which may be negative."""
    for what, scalar in (("a start", start), ("a step", step), ("a stop", count)):
        require_shape(what, scalar, ())
    (length,) = count.graph.current.elements(count)
    return cast(start + iota.on(start.graph)(sizes.positive_part(length)) * step, dtype)


def arange(
    graph: Graph, start: Any, stop: Any, step: Any, dtype: DTypeLike | None, name: Name
) -> SDVariable:
    """Not one op, because the length may follow from floats, and must be a variable by then."""
    given = (0, start, step) if stop is None else (start, stop, step)
    try:
        with graph.current.transaction():
            # The dtype in which the operands meet, without leaving a node behind.
            with graph.current.child():
                own = add(add.on(graph)(*given[:2]), given[2]).dtype
            wide = FLOAT64 if own in FLOATS else INT64
            start, stop, step = (
                arrays.convert(value, wide)
                if isinstance(value, int | float | np.number)
                else cast(as_variable(graph.current, value), wide)
                for value in given
            )
            count = _count(start, stop, step, wide)
            return progression.on(graph)(
                start, step, count, own if dtype is None else dtype, name=name
            )
    except SameDiffError as error:
        raise error.within("arange").with_traceback(None) from None


def _count(start: Any, stop: Any, step: Any, dtype: DType) -> SDVariable | int:
    """``ceil((stop - start) / step)``, of variables and arrays."""
    if isinstance(step, SDVariable):
        step = checked(step, step != 0, ArgumentError.__name__, _NO_STEP)
    elif step == 0:
        raise ArgumentError(_NO_STEP)
    back = (start - stop) // step if dtype == INT64 else (start - stop) / step
    if isinstance(back, SDVariable):
        return subtract(0, back if dtype == INT64 else cast(floor(back), INT64))
    if not math.isfinite(back):
        raise ArgumentError(f"expected finite bounds, got {start} and {stop}")
    return -math.floor(float(back))


@composite(only_moves_data=True)
def meshgrid(
    xs: Sequence[Independent], indexing: Literal["xy", "ij"] = "xy", *, name: Name = None
) -> list[SDVariable]:
    """Each vector repeated over the grid of all, along an axis of its own.

    With "ij" vector i lies along axis i. With "xy" the first two change places, as in NumPy.

    >>> [grid.eval().tolist() for grid in SameDiff().math.meshgrid([[1, 2], [3]])]
    [[[1, 2]], [[3, 3]]]
    """
    require_among("indexing", indexing, ("xy", "ij"))
    if not xs or any(x.rank != 1 for x in xs):
        raise ShapeError(f"expected one or more vectors, got shapes {[x.shape for x in xs]}")
    axes = list(range(len(xs)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shape = [xs[axis].sizes[0] for axis in axes]
    return [
        expand(regroup(x, with_size((1,) * len(xs), axis, *x.sizes)), shape)
        for x, axis in zip(xs, axes, strict=True)
    ]
