"""Determinants. That of an empty matrix is 1, and a matrix with NaN or infinity gives NaN."""

import contextlib
import math
from typing import Any

import numpy as np

from samediff.graph.dtypes import FLOATS
from samediff.graph.op import Gradients, composite, primitive
from samediff.graph.signature import Name, Operand
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.broadcasting import zeros_like
from samediff.ops.control.batching import takes_batches
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.elementary import exp, log
from samediff.ops.elementwise.logic import where
from samediff.ops.gradient_support import chain
from samediff.ops.matrices.diagonals import diag_embed, diagonal, offsets_of
from samediff.ops.matrices.linalg import as_column, as_row, require_square
from samediff.ops.matrices.solvers import invert_matrix
from samediff.ops.matrices.spectra import singular_system
from samediff.ops.primitives import lapack
from samediff.ops.primitives.reduce import reduce
from samediff.ops.primitives.views import swap_last_axes as t
from samediff.ops.reducing.reductions import reduce_sum

_MOST_CONDITION = 1000
"""Up to this, dividing by a determinant loses few digits."""


def _per_matrix(x: SDVariable) -> SDVariable:
    return as_column(as_column(x))


@composite(dtypes=FLOATS, converts_integers=True)
def slogdet(a: Operand, *, name: Name = None) -> list[SDVariable]:
    """The sign of each determinant and the logarithm of its magnitude, which never overflows.

    A singular matrix gives 0 and minus infinity, and its gradient is an error when the graph runs.
    """
    return signed_log_determinant(require_square(a))


@composite(dtypes=FLOATS, converts_integers=True)
def logdet(a: Operand, *, name: Name = None) -> SDVariable:
    """``log(det(a))`` without overflow. It is NaN where the determinant is negative."""
    sign, magnitude = slogdet(a)
    return magnitude + where(sign < 0, math.nan, zeros_like(sign))


@primitive()
def signed_log_determinant(a: Operand) -> list[TensorType]:
    """The signs of the determinants, and the logarithms of their magnitudes."""
    return [TensorType(a.dtype, a.sizes[:-2])] * 2


@lapack.implements(signed_log_determinant)
def _signed_log_determinant(xp: Any, a: Any) -> Any:
    return [xp.asarray(part, a.dtype) for part in lapack.slogdet(xp, a)]


@signed_log_determinant.do_diff
def _signed_log_determinant_diff(a: SDVariable, grad: list[SDVariable | None]) -> Gradients:
    return (None if grad[1] is None else chain(_per_matrix(grad[1]), invert_matrix(t(a))),)


@composite(
    onnx_name="Det", tensorflow_name="MatrixDeterminant", dtypes=FLOATS, converts_integers=True
)
def det(a: Operand, *, name: Name = None) -> SDVariable:
    """The determinant of each matrix. Its first two derivatives hold for singular ones too.

    >>> SameDiff().linalg.det([[1.0, 2.0], [3.0, 4.0]]).eval().round(4).item()
    -2.0
    """
    return determinant(require_square(a))


@primitive()
def determinant(a: Operand) -> TensorType:
    """The determinants of square matrices."""
    return TensorType(a.dtype, a.sizes[:-2])


@lapack.implements(determinant)
def _determinant(xp: Any, a: Any) -> Any:
    if not lapack.is_large(xp, a):
        return xp.asarray(xp.linalg.det(a))
    sign, magnitude = lapack.slogdet(xp, a)
    return np.asarray(sign * np.exp(magnitude), a.dtype)


@determinant.do_diff
def _determinant_diff(a: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(_per_matrix(grad), cofactors(a)),)


@primitive()
def cofactors(a: Operand) -> TensorType:
    """For each element, the signed determinant of its matrix without its row and column."""
    return TensorType(a.dtype, a.sizes)


@lapack.implements(cofactors)
def _cofactors(xp: Any, a: Any) -> Any:
    def largest(x: Any) -> Any:
        return abs(x).max(axis=(-2, -1), keepdims=True)

    if not a.size:
        return a.copy()
    with contextlib.suppress(np.linalg.LinAlgError):
        # Factoring the same matrix for both lets their rounding errors cancel.
        inverse = lapack.inverse(xp, flipped := lapack.transposed(a))
        scale = largest(inverse)
        if (scale * largest(a) < np.finfo(a.dtype).eps ** -0.5).all():
            # The determinant itself may be out of range where the cofactors are not.
            sign, magnitude = (part[..., None, None] for part in lapack.slogdet(xp, flipped))
            return inverse / scale * (sign * xp.exp(magnitude + xp.log(scale))).astype(a.dtype)
    u, values, vh = lapack.svd(xp, a, full=False)
    is_zero = values == 0
    logs = xp.log((values + is_zero).astype(float))
    has_no_zero = is_zero.sum(axis=-1, keepdims=True) == is_zero
    of_others = xp.where(has_no_zero, xp.exp(logs.sum(axis=-1, keepdims=True) - logs), 0)
    signed = lapack.slogdet(xp, u @ vh)[0][..., None] * of_others
    return u * signed.astype(a.dtype)[..., None, :] @ vh


@cofactors.do_diff
def _cofactors_diff(a: SDVariable, out: SDVariable, grad: SDVariable) -> Gradients:
    # Between its singular vectors the matrix is diagonal, and its cofactors are plain products.
    (values, u, vh), last = singular_system(a, vectors=True), a.rank - 1

    def of_other_two(x: SDVariable) -> SDVariable:
        return reduce(as_row(x), "sum", [last]) - as_row(x) - as_column(x)

    logs, zeros = log(where(values == 0, 1, values)), cast(values == 0, a.dtype)
    is_product = (of_other_two(zeros) == 0) & (offsets_of(a) != 0)
    products = where(is_product, exp(of_other_two(logs)), 0)
    turned = t(u) @ grad @ t(vh)
    core = diag_embed(reduce_sum(products * as_row(diagonal(turned)), last)) - products * t(turned)
    general = _per_matrix(signed_log_determinant(u @ vh)[0]) * (u @ core @ vh)

    # The vectors have no derivatives where values repeat, so higher orders need this form.
    whole = _per_matrix(determinant(a))
    least, most = reduce(as_row(values), "min", [last]), reduce(as_row(values), "max", [last])
    is_regular = (least * _MOST_CONDITION > most) & (whole != 0) & (abs(whole) < math.inf)
    inverse = out / where(is_regular, whole, 1)
    regular = out * reduce(inverse * grad, "sum", [last - 1, last]) - inverse @ t(grad) @ out
    return (where(is_regular, regular, general),)


takes_batches(signed_log_determinant, determinant, cofactors)
