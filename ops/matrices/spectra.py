"""Singular values and eigenvalues, and their vectors.

Vectors have length 1, and their leading element is real and positive. That is the first whose
magnitude is within 1% of the largest. Vectors that share a value are not determined, and gradients
leave out how they turn among themselves, so those of the values stay finite. A matrix that holds
NaN or infinity gives NaN.
"""

from typing import Any, TypeAlias

from samediff.graph.dtypes import FLOATS, INT64
from samediff.graph.op import Gradients, composite, primitive
from samediff.graph.signature import Name, Operand
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.control.batching import takes_batches
from samediff.ops.elementwise.logic import where
from samediff.ops.matrices.diagonals import diag_embed
from samediff.ops.matrices.factorizations import without_complement
from samediff.ops.matrices.linalg import (
    as_column,
    as_row,
    columns_of,
    matrix_sizes,
    require_square,
    rows_of,
    smaller,
    symmetric_part,
)
from samediff.ops.matrices.solvers import eliminate
from samediff.ops.primitives import lapack
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.views import join, regroup
from samediff.ops.primitives.views import swap_last_axes as t
from samediff.ops.reducing.reductions import reduce_sum

Incoming: TypeAlias = list[SDVariable | None]


def _over(x: SDVariable, divisor: SDVariable) -> SDVariable:
    """The quotient, or 0 where there is none."""
    return where(divisor == 0, 0, x / where(divisor == 0, 1, divisor))


def _gaps(values: SDVariable) -> SDVariable:
    """At (i, j), value j less value i."""
    return as_row(values) - as_column(values)


@composite(dtypes=FLOATS, converts_integers=True)
def svd(a: Operand, full_matrices: bool = True, *, name: Name = None) -> list[SDVariable]:
    """``u, s, vh`` with ``u[..., :k] * s @ vh[..., :k, :] == a``, where k is ``min(m, n)``.

    The singular values `s` descend, and each column of `u` has a positive leading element.
    `full_matrices` completes `u` and `vh` to squares. Only the span of the added vectors is
    determined, so gradients are right for what depends on that alone.
    """
    matrix_sizes(a)
    values, u, vh = singular_system(a, vectors=True, full=bool(full_matrices))
    return [u, values, vh]


@composite(dtypes=FLOATS, converts_integers=True)
def svdvals(a: Operand, *, name: Name = None) -> SDVariable:
    """The singular values, from the largest down.

    >>> SameDiff().linalg.svdvals([[0.0, 2.0], [-3.0, 0.0]]).eval().tolist()
    [3.0, 2.0]
    """
    matrix_sizes(a)
    return singular_system(a, vectors=False)[0]


@primitive()
def singular_system(a: Operand, vectors: bool, full: bool = False) -> list[TensorType]:
    """The singular values, and with `vectors` the left ones as columns and the right as rows."""
    batch, rows, columns = matrix_sizes(a)
    k = smaller(a, rows, columns)
    shapes = [(k,), (rows, rows if full else k), (columns if full else k, columns)]
    return [TensorType(a.dtype, (*batch, *shape)) for shape in shapes[: 3 if vectors else 1]]


@lapack.implements(singular_system)
def _singular_system(xp: Any, a: Any, *, vectors: bool, full: bool) -> Any:
    if not vectors:
        return lapack.svdvals(xp, a)
    u, values, vh = lapack.svd(xp, a, full)
    signs, k, v = lapack.column_signs(xp, u), values.shape[-1], lapack.transposed(vh)
    v[..., :k] *= signs[..., :k]
    if k < v.shape[-1]:
        v[..., k:] *= lapack.column_signs(xp, v[..., k:])
    return values, u * signs, vh


@singular_system.do_diff
def _singular_system_diff(
    a: SDVariable, vectors: bool, out: list[SDVariable], grad: Incoming
) -> Gradients:
    values, u, vh = out if vectors else singular_system(a, vectors=True)
    by_values, by_u, by_vh = grad if vectors else (grad[0], None, None)
    k, facts = values.sizes[-1], a.graph.facts
    u, left = without_complement(u, by_u, k)
    v, right = without_complement(t(vh), None if by_vh is None else t(by_vh), k)
    if by_values is not None and by_u is None and by_vh is None:
        return (u * as_row(by_values) @ t(v),)
    in_u, in_v = t(u) @ left, t(v) @ right
    turn_u, turn_v = in_u - t(in_u), in_v - t(in_v)
    # Apart, the second term survives where values repeat, as it must for ``u @ vh``.
    sums = as_row(values) + as_column(values)
    core = (_over(turn_u + turn_v, _gaps(values)) + _over(turn_u - turn_v, sums)) * 0.5
    front = u @ (core if by_values is None else core + diag_embed(by_values))
    if by_u is not None and not facts.equal(k, u.sizes[-2]):
        front += _over(left - u @ in_u, as_row(values))
    slope = front @ t(v)
    if by_vh is not None and not facts.equal(k, v.sizes[-2]):
        slope += u @ t(_over(right - v @ in_v, as_row(values)))
    return (slope,)


@composite(tensorflow_name="SelfAdjointEigV2", dtypes=FLOATS, converts_integers=True)
def eigh(a: Operand, *, name: Name = None) -> list[SDVariable]:
    """The ascending eigenvalues of symmetric matrices, and the eigenvectors as columns.

    It takes the symmetric part ``(a + a.T) / 2``, so the gradient is symmetric too. Each vector has
    a positive leading element: the first within 1% of the largest in magnitude.
    """
    return symmetric_eigensystem(require_square(a), vectors=True)


@composite(dtypes=FLOATS, converts_integers=True)
def eigvalsh(a: Operand, *, name: Name = None) -> SDVariable:
    """The ascending eigenvalues of the symmetric part ``(a + a.T) / 2``.

    >>> SameDiff().linalg.eigvalsh([[2.0, 1.0], [1.0, 2.0]]).eval().tolist()
    [1.0, 3.0]
    """
    return symmetric_eigensystem(require_square(a), vectors=False)[0]


@primitive()
def symmetric_eigensystem(a: Operand, vectors: bool) -> list[TensorType]:
    """The eigenvalues of the symmetric parts, and with `vectors` those too."""
    return [TensorType(a.dtype, shape) for shape in [a.sizes[:-1], a.sizes][: 1 + vectors]]


@lapack.implements(symmetric_eigensystem)
def _symmetric_eigensystem(xp: Any, a: Any, *, vectors: bool) -> Any:
    if not vectors:
        return lapack.eigvalsh(xp, lapack.symmetric_part(a))
    values, v = lapack.eigh(xp, lapack.symmetric_part(a))
    return values, v * lapack.column_signs(xp, v)


@symmetric_eigensystem.do_diff
def _symmetric_eigensystem_diff(
    a: SDVariable, vectors: bool, out: list[SDVariable], grad: Incoming
) -> Gradients:
    values, v = out if vectors else symmetric_eigensystem(a, vectors=True)
    parts = [] if grad[0] is None else [v * as_row(grad[0])]
    if vectors and grad[1] is not None:
        parts.append(v @ _over(t(v) @ grad[1], _gaps(values)))
    return (symmetric_part(sum(parts[1:], parts[0]) @ t(v)),)


@composite(dtypes=FLOATS, converts_integers=True)
def eig(a: Operand, *, name: Name = None) -> list[SDVariable]:
    """The eigenvalues, of shape (..., n, 2), and the eigenvectors as columns, (..., n, n, 2).

    The last axis holds real and imaginary parts, by which the values ascend. Each vector has length
    1 and a real, positive leading element. The gradient needs n independent eigenvectors.
    """
    return eigensystem(require_square(a), vectors=True)[:2]


@composite(dtypes=FLOATS, converts_integers=True)
def eigvals(a: Operand, *, name: Name = None) -> SDVariable:
    """The eigenvalues as pairs of real and imaginary parts, by which they ascend.

    >>> SameDiff().linalg.eigvals([[0.0, -1.0], [1.0, 0.0]]).eval().tolist()
    [[0.0, -1.0], [0.0, 1.0]]
    """
    return eigensystem(require_square(a), vectors=False)[0]


@primitive()
def eigensystem(a: Operand, vectors: bool) -> list[TensorType]:
    """The eigenvalues, and with `vectors` those too and the rows of their leading elements."""
    values, leading = TensorType(a.dtype, (*a.sizes[:-1], 2)), TensorType(INT64, a.sizes[:-1])
    return [values, TensorType(a.dtype, (*a.sizes, 2)), leading] if vectors else [values]


@lapack.implements(eigensystem)
def _eigensystem(xp: Any, a: Any, *, vectors: bool) -> Any:
    values, v = lapack.eig(xp, a) if vectors else (lapack.eigvals(xp, a), a)
    order = xp.argsort(values, axis=-1)  # Complex numbers sort by their real parts first.
    pairs = lapack.as_pairs(xp, xp.take_along_axis(values, order, -1), a.dtype)
    if not vectors:
        return pairs
    v = xp.take_along_axis(v, order[..., None, :], -1)
    rows = lapack.leading_rows(xp, v)
    leading = xp.take_along_axis(v, rows, -2)
    return pairs, lapack.as_pairs(xp, v * (abs(leading) / leading), a.dtype), rows[..., 0, :]


def _parts(pairs: SDVariable) -> list[SDVariable]:
    return [regroup(columns_of(pairs, i, i + 1), pairs.sizes[:-1]) for i in range(2)]


@eigensystem.do_diff
def _eigensystem_diff(
    a: SDVariable, vectors: bool, out: list[SDVariable], grad: Incoming
) -> Gradients:
    values, pairs, leading = out if vectors else eigensystem(a, vectors=True)
    (real, imaginary), n, down = _parts(pairs), a.sizes[-1], a.rank - 2

    def column_sums(x: SDVariable) -> SDVariable:
        return reduce_sum(x, down, keepdims=True)

    # Complex matrices have their real parts on top of their imaginary ones. On those, this acts
    # as the conjugate transpose of the vectors does.
    adjoint = t(join([join([real, imaginary], down), join([-imaginary, real], down)], down + 1))
    cores = [] if grad[0] is None else [join([*map(diag_embed, _parts(grad[0]))], down)]
    if vectors and grad[1] is not None:
        x, y = _parts(grad[1])
        # Lengths and phases are fixed, so what would change them is taken out.
        stretch, spin = column_sums(real * x + imaginary * y), column_sums(real * y - imaginary * x)
        is_leading = as_column(iota.on(a.graph)(n)) == as_row(leading)
        unspin = where(is_leading, spin / column_sums(where(is_leading, real, 0)), 0)
        mixed = adjoint @ join([x - real * stretch, y - imaginary * stretch - unspin], down)
        x, y = rows_of(mixed, 0, n), rows_of(mixed, n, 2 * n)
        # Divide by the conjugate gaps, scaled so that their squares stay in range.
        p, q = map(_gaps, _parts(values))
        scale = abs(p) + abs(q)
        p, q = _over(p, scale), _over(q, scale)
        size = (p * p + q * q) * scale
        cores.append(join([_over(x * p - y * q, size), _over(x * q + y * p, size)], down))
    solved = eliminate(adjoint, sum(cores[1:], cores[0]))
    return (rows_of(solved, 0, n) @ t(real) + rows_of(solved, n, 2 * n) @ t(imaginary),)


takes_batches(singular_system, symmetric_eigensystem, eigensystem)
