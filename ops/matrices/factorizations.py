"""Factorisations into triangles. A matrix that holds NaN or infinity gives NaN."""

from typing import Any

from samediff.graph.dtypes import FLOATS, INT64
from samediff.graph.op import Gradients, composite, primitive
from samediff.graph.signature import Name, Operand
from samediff.graph.sizes import Size, product
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.broadcasting import zeros_like
from samediff.ops.control.batching import takes_batches
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.logic import where
from samediff.ops.matrices.diagonals import offsets_of, set_diagonal, tril, triu
from samediff.ops.matrices.linalg import (
    as_column,
    columns_of,
    matrix_sizes,
    require_square,
    rows_of,
    smaller,
    symmetric_part,
)
from samediff.ops.matrices.solvers import substitute
from samediff.ops.primitives import lapack
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.take import take
from samediff.ops.primitives.views import join, regroup, unwindow
from samediff.ops.primitives.views import swap_last_axes as t


def _mirrored(x: SDVariable) -> SDVariable:
    """The symmetric matrices with the lower triangles of `x`."""
    return where(offsets_of(x) <= 0, x, t(x))


def _over_transpose(x: SDVariable, upper: SDVariable) -> SDVariable:
    """`x` times the inverse of the transpose of an upper triangle."""
    return t(substitute(upper, t(x), lower=False))


@composite(tensorflow_name="Cholesky", dtypes=FLOATS, converts_integers=True)
def cholesky(a: Operand, *, name: Name = None) -> SDVariable:
    """The lower triangle `l` with a positive diagonal for which ``l @ l.T == a``.

    It factors the symmetric part ``(a + a.T) / 2``, so the gradient is symmetric too. If that is
    not positive definite, it is an error when the graph runs.

    >>> SameDiff().linalg.cholesky([[4.0, 2.0], [2.0, 10.0]]).eval().tolist()
    [[2.0, 0.0], [1.0, 3.0]]
    """
    return cholesky_factor(require_square(a))


@primitive(may_fail=True)
def cholesky_factor(a: Operand) -> TensorType:
    """The Cholesky factors of the symmetric parts."""
    return TensorType(a.dtype, a.sizes)


@lapack.implements(cholesky_factor, "expected a positive definite matrix, got one that is not")
def _cholesky_factor(xp: Any, a: Any) -> Any:
    return lapack.cholesky(xp, lapack.symmetric_part(a))


@cholesky_factor.do_diff
def _cholesky_factor_diff(out: SDVariable, grad: SDVariable) -> Gradients:
    half = substitute(t(out), _mirrored(t(out) @ tril(grad)) * 0.5, lower=False)
    return (symmetric_part(substitute(t(out), t(half), lower=False)),)


@composite(tensorflow_name="Qr", dtypes=FLOATS, converts_integers=True)
def qr(a: Operand, full_matrices: bool = False, *, name: Name = None) -> list[SDVariable]:
    """``q, r`` with ``q @ r == a``: orthonormal columns, and an upper triangle.

    No element on the diagonal of `r` is negative. The gradient needs the first ``min(m, n)``
    columns of `a` to be independent. `full_matrices` completes `q` to a square. Only the span of
    the added columns is determined, so gradients are right for what depends on that alone.
    """
    matrix_sizes(a)
    return qr_factors(a, bool(full_matrices))


@primitive()
def qr_factors(a: Operand, full: bool) -> list[TensorType]:
    """The orthonormal and the triangular factors."""
    batch, rows, columns = matrix_sizes(a)
    inner = rows if full else smaller(a, rows, columns)
    return [TensorType(a.dtype, (*batch, *shape)) for shape in ((rows, inner), (inner, columns))]


@lapack.implements(qr_factors)
def _qr_factors(xp: Any, a: Any, *, full: bool) -> Any:
    q, r = lapack.qr(xp, a, full)
    count = min(a.shape[-2:])
    signs = lapack.signs(xp, r.diagonal(0, -2, -1))
    q[..., :count] *= signs[..., None, :]
    r[..., :count, :] *= signs[..., None]
    if count < q.shape[-1]:
        q[..., count:] *= lapack.column_signs(xp, q[..., count:])
    return q, r + 0  # Adding turns -0 into 0.


def without_complement(
    basis: SDVariable, grad: SDVariable | None, count: Size
) -> tuple[SDVariable, SDVariable]:
    """The first columns of an orthonormal basis, and their gradient.

    The other columns turn just enough to stay orthogonal to them, which passes their gradient on.
    """
    first, total = columns_of(basis, 0, count), basis.sizes[-1]
    if grad is None:
        return first, zeros_like(first)
    if basis.graph.facts.equal(count, total):
        return basis, grad
    passed_on = columns_of(basis, count, total) @ (t(columns_of(grad, count, total)) @ first)
    return first, columns_of(grad, 0, count) - passed_on


@qr_factors.do_diff
def _qr_factors_diff(
    a: SDVariable, out: list[SDVariable], grad: list[SDVariable | None]
) -> Gradients:
    _, rows, columns = matrix_sizes(a)
    count = smaller(a, rows, columns)
    q, by_q = without_complement(out[0], grad[0], count)
    r = rows_of(out[1], 0, count)
    by_r = zeros_like(r) if grad[1] is None else triu(rows_of(grad[1], 0, count))
    rest = []
    if not a.graph.facts.equal(count, columns):
        # The columns beyond the square are just those of `a` in the basis `q`.
        beyond = columns_of(by_r, count, columns)
        by_q, rest = by_q + columns_of(a, count, columns) @ t(beyond), [q @ beyond]
        r, by_r = columns_of(r, 0, count), columns_of(by_r, 0, count)
    square = _over_transpose(by_q + q @ _mirrored(r @ t(by_r) - t(by_q) @ q), r)
    return (join([square, *rest], a.rank - 1),)


@composite(dtypes=FLOATS, converts_integers=True)
def lu(a: Operand, *, name: Name = None) -> list[SDVariable]:
    """``p, l, u`` with ``p @ l @ u == a``, by elimination with row pivots.

    `p` is a permutation matrix, `l` a lower triangle with ones on its diagonal, and `u` an upper
    triangle. A singular matrix has factors too, but no gradient.
    """
    _, rows, columns = matrix_sizes(a)
    (packed, places), count = lu_factors(a), smaller(a, rows, columns)
    return [
        cast(as_column(places) == iota.on(a.graph)(rows), a.dtype),
        set_diagonal(tril(columns_of(packed, 0, count)), 1),
        triu(rows_of(packed, 0, count)),
    ]


@primitive()
def lu_factors(a: Operand) -> list[TensorType]:
    """Both triangles in one matrix, and which row of their product each row of `a` is."""
    return [TensorType(a.dtype, a.sizes), TensorType(INT64, a.sizes[:-1])]


@lu_factors.do_diff
def _lu_factors_diff(a: SDVariable, out: list[SDVariable], grad: list[SDVariable]) -> Gradients:
    (batch, rows, columns), (packed, places) = matrix_sizes(a), out
    count, facts = smaller(a, rows, columns), a.graph.facts

    def blocks(x: SDVariable) -> tuple[SDVariable, SDVariable, SDVariable]:
        top, left = rows_of(x, 0, count), columns_of(x, 0, count)
        return (
            columns_of(top, 0, count),
            columns_of(top, count, columns),
            rows_of(left, count, rows),
        )

    def placed(x: SDVariable, row: Size, column: Size) -> SDVariable:
        return unwindow(x, [*[0] * len(batch), row, column], [1] * a.rank, a.sizes)

    (square, right, below), (by_square, by_right, by_below) = blocks(packed), blocks(grad[0])
    by_lower, by_upper, parts = tril(by_square, -1), triu(by_square), []
    if not facts.equal(count, columns):
        slope = substitute(t(square), by_right, lower=False, unit_diagonal=True)
        by_lower, parts = by_lower - slope @ t(right), [placed(slope, 0, count)]
    if not facts.equal(count, rows):
        slope = _over_transpose(by_below, square)
        by_upper, parts = by_upper - t(below) @ slope, [*parts, placed(slope, count, 0)]
    lower, upper = set_diagonal(tril(square), 1), triu(square)
    middle = where(offsets_of(square) < 0, t(lower) @ by_lower, by_upper @ t(upper))
    slope = _over_transpose(substitute(t(square), middle, lower=False, unit_diagonal=True), square)
    all_rows = regroup(sum(parts, placed(slope, 0, 0)), (product(places.sizes), columns))
    starts = regroup(iota.on(a.graph)(product(batch)) * rows, (*batch, 1))
    return (regroup(take(all_rows, regroup(places + starts, all_rows.sizes[:1]), 0), a.sizes),)


lapack.implements(lu_factors)(lapack.lu)
takes_batches(cholesky_factor, qr_factors, lu_factors)
