"""Solvers, determinants, factorisations and spectra."""

import itertools

import numpy as np
import scipy.linalg

from tests.ops.records.common import Case, Record, structural
from tests.support import normal


def regular(*shape, seed=0):
    """Well conditioned, with singular values that lie apart and a need for row pivots."""
    rows, columns = shape[-2:]
    steps = np.eye(rows, columns) * np.linspace(1, 3, columns)
    return np.roll(steps + 0.4 * normal(*shape, seed=seed) / max(rows, columns, 1) ** 0.5, 1, -2)


def definite(*shape):
    a = regular(*shape)
    return a.mT @ a + 0.01 * normal(*shape, seed=1)


def symmetric(a):
    return (a + a.mT) / 2


def per_matrix(reference):
    """Repeat a function of one matrix, which gives a list, over a batch."""

    def over_batch(a, *args, **kwargs):
        if a.ndim == 2:
            return reference(a, *args, **kwargs)
        return [*map(np.stack, zip(*(over_batch(x, *args, **kwargs) for x in a), strict=True))]

    return over_batch


def leading(vector):
    return next(i for i, x in enumerate(vector) if abs(x) >= 0.99 * max(abs(vector)))


def phases(vectors):
    return np.array([np.sign(v[leading(v)]) for v in vectors.T])


def pairs(z):
    return np.stack([z.real, z.imag], -1)


def solve_triangular(a, b, lower=False, unit_diagonal=False):
    a = np.tril(a) if lower else np.triu(a)
    return np.linalg.solve(np.where(np.eye(a.shape[-1]) * unit_diagonal, 1, a), b)


def lstsq(a, b, l2=0):
    if l2:
        return np.linalg.solve(a.mT @ a + l2 * np.eye(a.shape[-1]), a.mT @ b)
    return np.linalg.lstsq(a, b)[0]


@per_matrix
def qr(a, full_matrices=False):
    """By Gram and Schmidt."""
    basis = np.zeros((len(a), 0))
    for column in a.T[: len(a)]:
        rest = column - basis @ (basis.T @ column)
        basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
    if full_matrices and len(a) > a.shape[1]:
        rest = scipy.linalg.null_space(basis.T)
        basis = np.hstack([basis, rest / phases(rest)])
    return [basis, np.triu(basis.T @ a)]


@per_matrix
def lu_factors(a):
    places, lower, upper = scipy.linalg.lu(a, p_indices=True)
    return [np.tril(lower, -1) + upper, places.astype("int64")]


@per_matrix
def svd(a, full_matrices=True):
    u, s, vh = scipy.linalg.svd(a, full_matrices, lapack_driver="gesvd")
    signs = np.concatenate([phases(u)[: len(s)], phases(vh.T)[len(s) :]])
    return [u / phases(u), s, vh / signs[:, None]]


@per_matrix
def eigh(a):
    values, vectors = scipy.linalg.eigh(symmetric(a), driver="ev")
    return [values, vectors / phases(vectors)]


@per_matrix
def eigensystem(a, vectors=True):
    values, v = scipy.linalg.eig(a)
    order = sorted(range(len(a)), key=lambda i: (values[i].real, values[i].imag))
    v = v[:, order] / phases(v[:, order])
    return [pairs(values[order]), pairs(v), np.array([*map(leading, v.T)])]


def cofactors(a):
    result = np.zeros_like(a)
    for i, j in itertools.product(range(a.shape[-1]), repeat=2):
        result[..., i, j] = (-1) ** (i + j) * np.linalg.det(np.delete(np.delete(a, i, -2), j, -1))
    return result


def cholesky(a):
    return np.linalg.cholesky(symmetric(a))


SQUARE, BATCH, TALL, WIDE = regular(3, 3), regular(2, 3, 3), regular(2, 4, 3), regular(2, 3)
RANK_ONE = np.outer([1.0, 2.0, -1.0], [2.0, 0.5, 1.0])
RANK_TWO = np.arange(9.0).reshape(3, 3)
SIDES = normal(2, 3, 2)
EMPTY = Case(np.zeros((2, 0, 0)))

RECORDS = {
    "solve": Record(
        np.linalg.solve,
        [Case(BATCH, normal(3))],
        [Case(SQUARE, SIDES), Case(BATCH[:, None], SIDES), Case(SQUARE, normal(3, 0))],
    ),
    "solve_triangular": Record(
        solve_triangular,
        [Case(definite(3, 3), SIDES), Case(BATCH, normal(3), lower=True, unit_diagonal=True)],
        [Case(definite(9, 2, 2), normal(2, 3), lower=lower) for lower in (False, True)],
    ),
    "inv": Record(np.linalg.inv, [Case(BATCH)], [EMPTY]),
    "pinv": Record(np.linalg.pinv, [Case(WIDE)], [Case(RANK_ONE), Case(np.zeros((3, 2))), EMPTY]),
    "lstsq": Record(
        lstsq,
        [Case(TALL[0], normal(4)), Case(WIDE, normal(2, 2, 2), 0.3)],
        [Case(RANK_ONE, normal(3, 2)), Case(TALL, normal(4, 1), 2.0)],
    ),
    "det": Record(np.linalg.det, [Case(BATCH), Case(RANK_TWO)], [EMPTY]),
    "slogdet": Record(np.linalg.slogdet, [Case(WIDE[:, :2])], [Case(RANK_ONE), EMPTY]),
    "logdet": Record(
        lambda a: np.log(np.linalg.det(a)), [Case(BATCH)], [Case(-BATCH), Case(RANK_ONE)]
    ),
    "cholesky": Record(cholesky, [Case(definite(2, 3, 3))], [EMPTY]),
    "qr": Record(qr, [Case(TALL, full_matrices=True), Case(WIDE)], [Case(TALL)]),
    "lu": Record(per_matrix(scipy.linalg.lu), [Case(TALL), Case(WIDE)]),
    "svd": Record(svd, [Case(TALL, full_matrices=False), Case(WIDE)], [Case(TALL)]),
    "svdvals": Record(np.linalg.svdvals, [Case(TALL)], [Case(RANK_ONE), EMPTY]),
    "eigh": Record(eigh, [Case(definite(2, 3, 3))], [Case(np.array([[2.0, 1.0], [1.0, 2.0]]))]),
    "eigvalsh": Record(lambda a: np.linalg.eigvalsh(symmetric(a)), [Case(BATCH)], [EMPTY]),
    "eig": Record(lambda a: eigensystem(a)[:2], [Case(BATCH)], [Case(definite(3, 3))]),
    "eigvals": Record(lambda a: eigensystem(a)[0], [Case(SQUARE)]),
    "eliminate": structural(np.linalg.solve, Case(BATCH, SIDES)),
    "substitute": structural(solve_triangular, Case(definite(3, 3), SIDES[0], True)),
    "invert_matrix": structural(np.linalg.inv, Case(SQUARE)),
    "pseudo_invert": structural(lambda a, rtol: np.linalg.pinv(a), Case(TALL, None)),
    "determinant": structural(np.linalg.det, Case(SQUARE)),
    "signed_log_determinant": structural(np.linalg.slogdet, Case(SQUARE)),
    "cofactors": Record(
        cofactors, [Case(np.eye(3))], [Case(RANK_ONE), Case(RANK_TWO), EMPTY], needs_sizes=True
    ),
    "cholesky_factor": structural(cholesky, Case(definite(2, 2))),
    "qr_factors": structural(qr, Case(SQUARE, False)),
    "lu_factors": structural(lu_factors, Case(SQUARE)),
    "singular_system": structural(
        lambda a, vectors: [svd(a)[i] for i in (1, 0, 2)], Case(SQUARE, True)
    ),
    "symmetric_eigensystem": structural(lambda a, vectors: eigh(a), Case(definite(2, 2), True)),
    "eigensystem": structural(eigensystem, Case(definite(2, 2), True)),
}
