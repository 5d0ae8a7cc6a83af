"""The array routines behind the solvers and factorisations. All take batches of matrices.

Small matrices go to ``xp.linalg``, which loops over a batch in native code. Large ones on the host
go to SciPy one by one, as NumPy would compute float32 in float64. SciPy wants matrices column by
column, so it gets transposes where that saves a copy.
"""

import contextlib
import functools
import importlib
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from samediff.errors import ArgumentError
from samediff.graph.inference import as_tuple
from samediff.graph.op import AnyOp

SINGULAR = "expected an invertible matrix, got a singular one"
_LEAST_LARGE_SIDE = 48


@functools.cache
def scipy_module(xp: Any, name: str = "linalg") -> Any:
    """A part of SciPy, or of CuPy's version of it. Importing them is slow, so it waits for this."""
    return importlib.import_module(f"{'scipy' if xp is np else 'cupyx.scipy'}.{name}")


def implements(
    op: AnyOp, problem: str = "expected a matrix for which the factorisation converges"
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorate the routine for a primitive whose first operand is a batch of matrices.

    The routine sees only finite matrices, since LAPACK may never return from others: their results
    are NaN. Its `LinAlgError`, which CuPy raises only on request, is reported as `problem`.
    """

    def register(routine: Callable[..., Any]) -> Callable[..., Any]:
        @op.computes
        def compute(xp: Any, a: Any, *others: Any, **attributes: Any) -> Any:
            is_finite = xp.isfinite(a)
            usable = None if is_finite.all() else is_finite.all(axis=(-2, -1))
            if usable is not None:
                a = xp.where(usable[..., None, None], a, xp.eye(*a.shape[-2:], dtype=a.dtype))
            try:
                with _raising(xp):
                    results = routine(xp, a, *others, **attributes)
            except LinAlgError:
                raise ArgumentError(problem) from None
            if usable is None:
                return results
            marked = [_nan_unless(xp, usable, result) for result in as_tuple(results)]
            return marked if len(marked) > 1 else marked[0]

        return routine

    return register


def _raising(xp: Any) -> Any:
    if xp is np:
        return contextlib.nullcontext()
    return importlib.import_module("cupyx").errstate(linalg="raise")


def _nan_unless(xp: Any, usable: Any, result: Any) -> Any:
    if result.dtype.kind != "f":
        return result
    aligned = usable.reshape(usable.shape + (1,) * (result.ndim - usable.ndim))
    return xp.where(aligned, result, result.dtype.type("nan"))


def transposed(a: Any) -> Any:
    return a.swapaxes(-1, -2)


def is_large(xp: Any, a: Any) -> bool:
    return bool(xp is np and a.size and min(a.shape[-2:]) >= _LEAST_LARGE_SIDE)


def each(xp: Any, routine: Callable[..., Any], *arrays: Any) -> Any:
    """The tuple that the routine gives for one matrix of each array, stacked over the batch."""
    if not (batch := arrays[0].shape[:-2]):
        return routine(*arrays)
    found = [routine(*(array[index] for array in arrays)) for index in np.ndindex(batch)]
    return tuple(
        xp.stack(parts).reshape(batch + parts[0].shape) for parts in zip(*found, strict=True)
    )


def _lapack(name: str, a: Any, *others: Any, **options: Any) -> tuple[Any, ...]:
    *results, status = _typed("lapack", name, a)(a, *others, **options)
    if status:
        raise LinAlgError(name)
    return tuple(results)


def _typed(library: str, name: str, a: Any) -> Any:
    return getattr(scipy_module(np, f"linalg.{library}"), "sd"[a.itemsize == 8] + name)


def cholesky(xp: Any, a: Any) -> Any:
    if not is_large(xp, a):
        return xp.linalg.cholesky(a)
    return each(np, lambda one: (_lapack("potrf", one.T)[0].T,), a)[0]


def solve(xp: Any, a: Any, b: Any) -> Any:
    def solve_one(a: Any, b: Any) -> Any:
        return _lapack("getrs", *_lapack("getrf", a.T), b, trans=1)

    if not b.size:
        return xp.zeros(b.shape, b.dtype)
    return each(np, solve_one, a, b)[0] if is_large(xp, a) else xp.linalg.solve(a, b)


def inverse(xp: Any, a: Any) -> Any:
    def invert_one(a: Any) -> Any:
        return (_lapack("getri", *_lapack("getrf", a.T), lwork=64 * len(a), overwrite_lu=1)[0].T,)

    return each(np, invert_one, a)[0] if is_large(xp, a) else xp.linalg.inv(a)


def substitute(xp: Any, a: Any, b: Any, lower: bool, unit_diagonal: bool) -> Any:
    """Solve with a triangle of `a`, which has no zero on its diagonal."""

    def solve_one(a: Any, b: Any) -> Any:
        flip = not a.flags.f_contiguous
        options = {"lower": lower != flip, "trans_a": not flip, "diag": unit_diagonal}
        return (_typed("blas", "trsm", a)(1, a.T if flip else a, b.T, side=1, **options).T,)

    side = a.shape[-1]
    if not b.size:
        return xp.zeros(b.shape, b.dtype)
    if xp is not np:
        return scipy_module(xp).solve_triangular(a, b, lower=lower, unit_diagonal=unit_diagonal)
    if a.size <= 4 * side**3:
        return each(np, solve_one, a, b)[0]
    # With many more matrices than rows, a loop over the rows is the shorter one.
    x = b.copy()
    for i in range(side) if lower else reversed(range(side)):
        row, known = slice(i, i + 1), slice(i) if lower else slice(i + 1, side)
        x[..., row, :] -= a[..., row, known] @ x[..., known, :]
        if not unit_diagonal:
            x[..., row, :] /= a[..., row, row]
    return x


def lu(xp: Any, a: Any) -> Any:
    """Both triangles in one matrix, and which row of their product each row of `a` is."""

    def factor_one(a: Any) -> Any:
        if xp is np:
            packed, swaps, _ = _typed("lapack", "getrf", a)(a)
        else:
            with warnings.catch_warnings(action="ignore"):  # A zero pivot is no fault here.
                packed, swaps = scipy_module(xp).lu_factor(a, check_finite=False)
        order = list(range(len(a)))
        for i, j in enumerate(swaps.tolist()):
            order[i], order[j] = order[j], order[i]
        return packed, xp.asarray(np.argsort(order))

    if a.size:
        return each(xp, factor_one, a)
    return a.copy(), xp.broadcast_to(xp.arange(a.shape[-2]), a.shape[:-1]).copy()


def slogdet(xp: Any, a: Any) -> Any:
    """The sign and the logarithm, which may be in a wider dtype than `a`."""

    def measure_one(a: Any) -> Any:
        packed, swaps, _ = _typed("lapack", "getrf", a)(a.T)
        pivots = packed.diagonal().astype(float)
        parity = (-1) ** np.count_nonzero(swaps != np.arange(len(a)))
        return parity * np.sign(pivots).prod(), np.log(abs(pivots)).sum()

    return each(np, measure_one, a) if is_large(xp, a) else xp.linalg.slogdet(a)


def qr(xp: Any, a: Any, full: bool) -> Any:
    if not is_large(xp, a):
        return xp.linalg.qr(a, "complete" if full else "reduced")
    return _by_scipy("qr", a, mode="full" if full else "economic")


def svd(xp: Any, a: Any, full: bool) -> Any:
    return _by_scipy("svd", a, full_matrices=full) if is_large(xp, a) else xp.linalg.svd(a, full)


def svdvals(xp: Any, a: Any) -> Any:
    return _by_scipy("svdvals", a)[0] if is_large(xp, a) else xp.linalg.svd(a, compute_uv=False)


def eigh(xp: Any, a: Any) -> Any:
    return _by_scipy("eigh", transposed(a), driver="evd") if is_large(xp, a) else xp.linalg.eigh(a)


def eigvalsh(xp: Any, a: Any) -> Any:
    return _by_scipy("eigvalsh", transposed(a))[0] if is_large(xp, a) else xp.linalg.eigvalsh(a)


def eig(xp: Any, a: Any) -> Any:
    return _by_scipy("eig", a) if is_large(xp, a) else xp.linalg.eig(a)


def eigvals(xp: Any, a: Any) -> Any:
    return _by_scipy("eigvals", a)[0] if is_large(xp, a) else xp.linalg.eigvals(a)


def _by_scipy(name: str, a: Any, **options: Any) -> Any:
    routine = getattr(scipy_module(np), name)
    return each(np, lambda one: as_tuple(routine(one, check_finite=False, **options)), a)


def as_pairs(xp: Any, z: Any, dtype: Any) -> Any:
    """Complex numbers as a last axis of real and imaginary parts."""
    dense = xp.ascontiguousarray(z, np.result_type(dtype, np.complex64))
    return dense.view(dtype).reshape(*z.shape, 2)


def as_complex(xp: Any, pairs: Any) -> Any:
    return xp.ascontiguousarray(pairs).view(np.result_type(pairs.dtype, np.complex64))[..., 0]


def symmetric_part(a: Any) -> Any:
    half = a * 0.5
    return half + transposed(half)


def signs(xp: Any, x: Any) -> Any:
    """-1 or 1, and never 0."""
    return xp.where(x < 0, x.dtype.type(-1), x.dtype.type(1))


def leading_rows(xp: Any, vectors: Any) -> Any:
    """For each column, the first row within 1% of its largest magnitude, keeping the axis.

    The largest itself would leave it to rounding to choose between equal elements.
    """
    if not vectors.size:
        return xp.zeros((*vectors.shape[:-2], 1, vectors.shape[-1]), np.int64)
    sizes = abs(vectors)
    return (sizes >= 0.99 * sizes.max(axis=-2, keepdims=True)).argmax(axis=-2, keepdims=True)


def column_signs(xp: Any, vectors: Any) -> Any:
    """The row of factors that makes each column's leading element positive."""
    return signs(xp, xp.take_along_axis(vectors, leading_rows(xp, vectors), -2))
