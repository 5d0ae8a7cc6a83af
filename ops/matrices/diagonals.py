"""Diagonals, triangles and bands of batches of matrices.

Diagonal 0 is the main one. Positive offsets lie above it, and negative ones below.
"""

import numpy as np
from numpy.typing import DTypeLike

from samediff.errors import ShapeError
from samediff.graph.op import Gradients, composite
from samediff.graph.signature import Indices, Name, Operand
from samediff.graph.sizes import Size, positive_part
from samediff.graph.types import as_integer
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.broadcasting import broadcast, zeros_like
from samediff.ops.arranging.creation import float_unless, matrix_size_in
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.logic import where
from samediff.ops.matrices.linalg import as_column, as_row, matrix_sizes, smaller
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.take import take
from samediff.ops.primitives.views import expand, merge_axes, unwindow
from samediff.ops.reducing.reductions import reduce_sum


def _offsets(like: SDVariable, rows: Size, columns: Size) -> SDVariable:
    count = iota.on(like.graph)
    return count(columns) - as_column(count(rows))


def offsets_of(x: SDVariable) -> SDVariable:
    """For each place in a matrix of `x`, the diagonal on which it lies."""
    return _offsets(x, *matrix_sizes(x)[1:])


def _zero_unless(is_kept: SDVariable, x: SDVariable) -> SDVariable:
    return where(is_kept, x, np.zeros((), x.dtype))


@composite(only_moves_data=True)
def tril(x: Operand, k: int = 0, *, name: Name = None) -> SDVariable:
    """The matrices with zeros above diagonal `k`.

    >>> SameDiff().linalg.tril([[1, 2], [3, 4]]).eval().tolist()
    [[1, 0], [3, 4]]
    """
    return _zero_unless(offsets_of(x) <= as_integer(k, "k"), x)


@composite(only_moves_data=True)
def triu(x: Operand, k: int = 0, *, name: Name = None) -> SDVariable:
    """The matrices with zeros below diagonal `k`."""
    return _zero_unless(offsets_of(x) >= as_integer(k, "k"), x)


@composite(tensorflow_name="MatrixBandPart", only_moves_data=True)
def band_part(x: Operand, lower: int, upper: int, *, name: Name = None) -> SDVariable:
    """The main diagonal, `lower` diagonals below it and `upper` above it, and zeros elsewhere.

    A negative count keeps that whole triangle.
    """
    matrix_sizes(x)
    if as_integer(lower, "lower") >= 0:
        x = triu(x, -lower)
    return tril(x, upper) if as_integer(upper, "upper") >= 0 else x


@composite()
def tri(
    rows: Indices,
    columns: Indices | None = None,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    name: Name = None,
) -> SDVariable:
    """A matrix of ones up to diagonal `k` and zeros above it. Its sizes may be variables.

    By default it is square, and has the graph's float dtype.

    >>> SameDiff().linalg.tri(2, 3).eval().tolist()
    [[1.0, 0.0, 0.0], [1.0, 1.0, 0.0]]
    """
    height, width = matrix_size_in(rows, columns)
    is_one = _offsets(rows, height, width) <= as_integer(k, "k")
    return cast(is_one, float_unless(dtype, rows.graph))


def _extent(x: SDVariable, offset: int) -> tuple[int, int, Size]:
    """The row and the column at which a diagonal starts, and its length."""
    _, rows, columns = matrix_sizes(x)
    row, column = max(-as_integer(offset, "the offset"), 0), max(offset, 0)
    length = smaller(x, rows - row, columns - column)
    return row, column, length if x.graph.facts.at_most(0, length) else positive_part(length)


@composite(tensorflow_name="MatrixDiagPart", only_moves_data=True)
def diagonal(x: Operand, offset: int = 0, *, name: Name = None) -> SDVariable:
    """A diagonal of each matrix, along the last axis.

    >>> SameDiff().linalg.diagonal([[1, 2, 3], [4, 5, 6]], 1).eval().tolist()
    [2, 6]
    """
    (row, column, length), width = _extent(x, offset), x.sizes[-1]
    places = iota.on(x.graph)(length) * (width + 1) + (row * width + column)
    return take(merge_axes(x, x.rank - 2), places, x.rank - 2)


@diagonal.do_diff
def _diagonal_diff(x: SDVariable, offset: int, grad: SDVariable) -> Gradients:
    return (set_diagonal(zeros_like(x), grad, offset),)


@composite(tensorflow_name="MatrixSetDiag", only_moves_data=True)
def set_diagonal(x: Operand, values: Operand, offset: int = 0, *, name: Name = None) -> SDVariable:
    """The matrices with one diagonal replaced by `values`, which broadcast to its shape."""
    (batch, _, columns), (_, column, length) = matrix_sizes(x), _extent(x, offset)
    starts = [*[0] * len(batch), smaller(x, column, columns)]
    by_column = unwindow(
        broadcast(values, (*batch, length)), starts, [1] * len(starts), (*batch, columns)
    )
    return where(offsets_of(x) == offset, as_row(by_column), x)


@set_diagonal.do_diff
def _set_diagonal_diff(offset: int, grad: SDVariable) -> Gradients:
    return set_diagonal(grad, 0, offset), diagonal(grad, offset)


@composite(tensorflow_name="MatrixDiag", only_moves_data=True)
def diag_embed(x: Operand, offset: int = 0, *, name: Name = None) -> SDVariable:
    """For each vector along the last axis, the square matrix with it on a diagonal.

    >>> SameDiff().linalg.diag_embed([1, 2]).eval().tolist()
    [[1, 0], [0, 2]]
    """
    if not x.rank:
        raise ShapeError("expected vectors of shape (..., n), got a scalar")
    side = x.sizes[-1] + abs(as_integer(offset, "the offset"))
    zeros = expand.on(x.graph)(np.zeros((), x.dtype), (*x.sizes[:-1], side, side))
    return set_diagonal(zeros, x, offset)


@composite()
def trace(x: Operand, offset: int = 0, *, name: Name = None) -> SDVariable:
    """The sum of a diagonal of each matrix. Bools and narrow integers are summed in 64 bits."""
    return reduce_sum(diagonal(x, offset), -1)
