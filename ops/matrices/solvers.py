"""Linear systems, inverses and least squares.

A right-hand side of rank 1 is a vector, and any other a batch of matrices. Batches broadcast.
A matrix that holds NaN or infinity gives NaN, and leaves the rest of its batch alone.
"""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from samediff.errors import ArgumentError, ShapeError
from samediff.graph.dtypes import FLOATS
from samediff.graph.op import AnyOp, Gradients, composite, primitive
from samediff.graph.signature import Name, Operand
from samediff.graph.sizes import product
from samediff.graph.types import TensorType, broadcast_shapes, describe
from samediff.graph.variable import SDVariable
from samediff.ops.control.batching import Mask, all_with_rows, batches, takes_batches
from samediff.ops.elementwise.casting import cast
from samediff.ops.matrices.diagonals import tril, triu
from samediff.ops.matrices.linalg import as_column, columns_of, matrix_sizes, require_square
from samediff.ops.options import require_number
from samediff.ops.primitives import lapack
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.views import expand, join, move_axis, regroup
from samediff.ops.primitives.views import swap_last_axes as t


def _require_right_side(a: SDVariable, b: SDVariable) -> None:
    facts, rows = a.graph.facts, matrix_sizes(a)[1]
    if not b.rank or facts.equal(rows, b.sizes[-2:][0]) is False:
        raise ShapeError(
            f"expected b of shape (m,) or (..., m, k) for a of shape (..., m, n), "
            f"got {describe(facts, b.sizes)} for {describe(facts, a.sizes)}"
        )


def _solved(
    solver: Callable[..., SDVariable], a: SDVariable, b: SDVariable, **attributes: Any
) -> SDVariable:
    """Apply a primitive that wants matrices with equal batches."""
    _require_right_side(require_square(a), b)
    if b.rank == 1:
        return regroup(_solved(solver, a, as_column(b), **attributes), a.sizes[:-1])
    if a.rank == 2:
        # One factorisation serves the whole batch, as so many more columns.
        sides = move_axis(b, b.rank - 2, 0)
        x = solver(a, regroup(sides, (sides.sizes[0], product(sides.sizes[1:]))), **attributes)
        return move_axis(regroup(x, sides.sizes), 0, b.rank - 2)
    batch = broadcast_shapes(a.graph.facts, a.sizes[:-2], b.sizes[:-2])
    return solver(*(expand(x, (*batch, *x.sizes[-2:])) for x in (a, b)), **attributes)


def _batch_solver(solver: AnyOp) -> None:
    @batches(solver)
    def rule(inputs: Sequence[SDVariable], mask: Mask, **attributes: Any) -> SDVariable:
        a, b = all_with_rows(inputs, mask, [False, True])
        return _solved(solver, a, b, **attributes)


@composite(tensorflow_name="MatrixSolve", dtypes=FLOATS, converts_integers=True)
def solve(a: Operand, b: Operand, *, name: Name = None) -> SDVariable:
    """The `x` for which ``a @ x == b``. A singular matrix is an error when the graph runs.

    >>> SameDiff().linalg.solve([[2.0, 0.0], [1.0, 4.0]], [2.0, 9.0]).eval().tolist()
    [1.0, 2.0]
    """
    return _solved(eliminate, a, b)


@primitive(may_fail=True)
def eliminate(a: Operand, b: Operand) -> TensorType:
    """Solve by elimination with row pivots, where the leading axes are the same."""
    return TensorType(b.dtype, b.sizes)


@eliminate.do_diff
def _eliminate_diff(a: SDVariable, out: SDVariable, grad: SDVariable) -> Gradients:
    slope = eliminate(t(a), grad)
    return -slope @ t(out), slope


@composite(tensorflow_name="MatrixTriangularSolve", dtypes=FLOATS, converts_integers=True)
def solve_triangular(
    a: Operand, b: Operand, *, lower: bool = False, unit_diagonal: bool = False, name: Name = None
) -> SDVariable:
    """The `x` for which ``triu(a) @ x == b``, or with `lower` ``tril(a) @ x == b``.

    `unit_diagonal` takes the diagonal to be ones. A zero on it is an error when the graph runs.
    """
    return _solved(substitute, a, b, lower=bool(lower), unit_diagonal=bool(unit_diagonal))


@primitive(may_fail=True)
def substitute(a: Operand, b: Operand, lower: bool, unit_diagonal: bool = False) -> TensorType:
    """Solve with one triangle of `a`, where the leading axes are the same."""
    return TensorType(b.dtype, b.sizes)


@substitute.computes
def _substitute(xp: Any, a: Any, b: Any, *, lower: bool, unit_diagonal: bool) -> Any:
    if not unit_diagonal and not a.diagonal(0, -2, -1).all():
        raise ArgumentError(lapack.SINGULAR)
    return lapack.substitute(xp, a, b, lower, unit_diagonal)


@substitute.do_diff
def _substitute_diff(
    a: SDVariable, lower: bool, unit_diagonal: bool, out: SDVariable, grad: SDVariable
) -> Gradients:
    slope = substitute(t(a), grad, not lower, unit_diagonal)
    whole, gap = -slope @ t(out), int(unit_diagonal)
    return tril(whole, -gap) if lower else triu(whole, gap), slope


@composite(tensorflow_name="MatrixInverse", dtypes=FLOATS, converts_integers=True)
def inv(a: Operand, *, name: Name = None) -> SDVariable:
    """The inverse of each matrix. A singular one is an error when the graph runs.

    To multiply by an inverse, `solve` is faster and more accurate.
    """
    return invert_matrix(require_square(a))


@primitive(may_fail=True)
def invert_matrix(a: Operand) -> TensorType:
    """The inverses of square matrices."""
    return TensorType(a.dtype, a.sizes)


@invert_matrix.do_diff
def _invert_matrix_diff(out: SDVariable, grad: SDVariable) -> Gradients:
    return (-(t(out) @ grad @ t(out)),)


@composite(dtypes=FLOATS, converts_integers=True)
def pinv(a: Operand, *, rtol: float | None = None, name: Name = None) -> SDVariable:
    """The Moore-Penrose inverse of each matrix. Its gradient holds the rank fixed.

    Singular values up to `rtol` times the largest count as zero. The default is
    ``4 * sqrt(m + n)`` times the machine epsilon, about what rounding makes of a zero.
    """
    matrix_sizes(a)
    if rtol is not None:
        require_number("rtol", rtol, least=0)
    return pseudo_invert(a, rtol)


@primitive()
def pseudo_invert(a: Operand, rtol: float | None) -> TensorType:
    """The Moore-Penrose inverses."""
    batch, rows, columns = matrix_sizes(a)
    return TensorType(a.dtype, (*batch, columns, rows))


@lapack.implements(pseudo_invert)
def _pseudo_invert(xp: Any, a: Any, *, rtol: float | None) -> Any:
    rows, columns = a.shape[-2:]
    if not a.size:
        return lapack.transposed(a).copy()
    if rows < columns:
        return lapack.transposed(_pseudo_invert(xp, lapack.transposed(a), rtol=rtol))
    if rtol is None:
        rtol = 4 * math.sqrt(rows + columns) * float(np.finfo(a.dtype).eps)
    q, r = lapack.qr(xp, a, full=False)
    with contextlib.suppress(np.linalg.LinAlgError):
        inverse = lapack.inverse(xp, r)
        # This bounds the condition number, so most matrices need no singular values.
        bound = xp.linalg.norm(r, axis=(-2, -1)) * xp.linalg.norm(inverse, axis=(-2, -1))
        if (bound * rtol < 1).all():
            return inverse @ lapack.transposed(q)
    u, s, vh = lapack.svd(xp, r, full=False)
    scaled = vh / xp.where(s > rtol * s[..., :1], s, s.dtype.type("inf"))[..., None]
    return lapack.transposed(q @ (u @ scaled))


@pseudo_invert.do_diff
def _pseudo_invert_diff(a: SDVariable, out: SDVariable, grad: SDVariable) -> Gradients:
    def for_tall(a: SDVariable, p: SDVariable, g: SDVariable) -> SDVariable:
        # In this order no product is larger than `a`.
        outside_range = (t(g) - a @ (p @ t(g))) @ (p @ t(p))
        inner = p @ t(g)
        return outside_range + t(p) @ (inner - inner @ (p @ a) - t(inner))

    if a.graph.facts.at_most(a.sizes[-1], a.sizes[-2]):
        return (for_tall(a, out, grad),)
    return (t(for_tall(t(a), t(out), t(grad))),)


@composite(tensorflow_name="MatrixSolveLs", dtypes=FLOATS, converts_integers=True)
def lstsq(
    a: Operand, b: Operand, l2: float = 0.0, *, rtol: float | None = None, name: Name = None
) -> SDVariable:
    """The shortest `x` that minimises ``|a @ x - b|**2 + l2 * |x|**2``, for `a` of any rank.

    `rtol` decides that rank, as in `pinv`.

    >>> SameDiff().linalg.lstsq([[1.0], [1.0]], [1.0, 3.0]).eval().round(3).tolist()
    [2.0]
    """
    _require_right_side(a, b)
    require_number("l2", l2, least=0)
    if not l2:
        return pinv(a, rtol=rtol) @ b

    def damped_inverse(x: SDVariable) -> SDVariable:
        # More rows, rather than the normal equations, which would square the condition number.
        batch, rows, columns = matrix_sizes(x)
        places = iota.on(x.graph)(columns)
        penalty = cast(as_column(places) == places, x.dtype) * math.sqrt(l2)
        stacked = join([x, expand(penalty, (*batch, columns, columns))], len(batch))
        return columns_of(pinv(stacked, rtol=rtol), 0, rows)

    is_tall = a.graph.facts.at_most(a.sizes[-1], a.sizes[-2])
    return (damped_inverse(a) if is_tall else t(damped_inverse(t(a)))) @ b


lapack.implements(eliminate, lapack.SINGULAR)(lapack.solve)
lapack.implements(invert_matrix, lapack.SINGULAR)(lapack.inverse)
takes_batches(invert_matrix, pseudo_invert)
_batch_solver(eliminate)
_batch_solver(substitute)
