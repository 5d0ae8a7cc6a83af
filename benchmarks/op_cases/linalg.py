"""Linear algebra and Fourier transforms. Vectors are squared, as their signs are free."""

from typing import Any

import numpy as np

from benchmarks.op_cases import Case, matrices, normal


def regular(rows: int, columns: int, seed: int = 0) -> Any:
    """Well conditioned, and with a determinant near 1."""
    return np.eye(rows, columns, dtype=np.float32) + normal(rows, columns, seed=seed) / rows


def graded(n: int) -> list[Any]:
    """Symmetric and positive definite, with eigenvalues that lie apart."""
    noise = normal(n, n) / n**0.5
    return [np.diag(np.arange(4, n + 4, dtype=np.float32)) + (noise + noise.T) / 2]


def system(n: int) -> list[Any]:
    return [regular(n, n), normal(n, n, seed=1)]


def squared(results: Any, *positions: int) -> list[Any]:
    return [y * y if i in positions else y for i, y in enumerate(results)]


def factorization(name: str, *vectors: int, inputs: Any = graded) -> Case:
    return Case(
        lambda t, a: squared(getattr(t.linalg, name)(a), *vectors),
        inputs,
        lambda op, a: squared(op(a), *vectors),
    )


def eig(t: Any, a: Any) -> list[Any]:
    values, vectors = t.linalg.eig(a)
    order = values.real.argsort()
    return [t.view_as_real(values[order]), t.view_as_real(vectors[:, order]).square()]


def eigvals(t: Any, a: Any) -> Any:
    values = t.linalg.eigvals(a)
    return t.view_as_real(values[values.real.argsort()])


def complex_transform(name: str) -> Case:
    def peer(t: Any, x: Any) -> Any:
        y = getattr(t.fft, name)(t.view_as_complex(x))
        return t.view_as_real(y) if y.is_complex() else y

    return Case(peer, lambda n: [normal(n, n // 2 + 1 if name == "irfft" else n, 2)])


ONE = matrices(1, regular)

CASES = {
    "einsum": Case(
        lambda t, a, b: t.einsum("bqd,bkd->bqk", a, b),
        lambda n: [normal(4, n // 2, n // 2, seed=seed) for seed in range(2)],
        lambda op, a, b: op("bqd,bkd->bqk", a, b),
    ),
    "tensordot": Case(
        lambda t, a, b: t.tensordot(a, b), lambda n: [normal(n, 4, n // 4), normal(4, n // 4, n)]
    ),
    "linalg.matmul": Case(lambda t, a, b: a @ b, matrices(2)),
    "linalg.matrix_transpose": Case(lambda t, x: x.mT),
    "linalg.cross": Case(
        lambda t, a, b: t.linalg.cross(a, b),
        lambda n: [normal(n * n // 4, 3, seed=seed) for seed in range(2)],
    ),
    "linalg.tril": Case(lambda t, x: x.tril()),
    "linalg.triu": Case(lambda t, x: x.triu()),
    "linalg.band_part": Case(lambda t, x: x.triu(-2).tril(3), ours=lambda op, x: op(x, 2, 3)),
    "linalg.tri": Case(
        lambda t, x: t.ones(len(x), len(x)).tril_(),
        lambda n: [np.zeros((n, n), bool)],
        lambda op, x: op(x.shape[1]),
    ),
    "linalg.diagonal": Case(lambda t, x: x.diagonal()),
    "linalg.diag_embed": Case(lambda t, x: t.diag_embed(x), lambda n: [normal(n)]),
    "linalg.set_diagonal": Case(
        lambda t, x, values: x.diagonal_scatter(values), lambda n: [normal(n, n), normal(n)]
    ),
    "linalg.trace": Case(lambda t, x: x.trace()),
    "linalg.solve": Case(lambda t, a, b: t.linalg.solve(a, b), system),
    "linalg.solve_triangular": Case(
        lambda t, a, b: t.linalg.solve_triangular(a, b, upper=True), system
    ),
    "linalg.lstsq": Case(
        lambda t, a, b: t.linalg.lstsq(a, b).solution,
        lambda n: [regular(n, n // 2), normal(n, n // 2, seed=1)],
    ),
    "linalg.inv": Case(lambda t, a: t.linalg.inv(a), ONE),
    "linalg.pinv": Case(lambda t, a: t.linalg.pinv(a), lambda n: [regular(n, n // 2)]),
    "linalg.det": Case(lambda t, a: t.linalg.det(a), ONE),
    "linalg.logdet": Case(lambda t, a: t.logdet(a), ONE),
    "linalg.slogdet": Case(lambda t, a: t.linalg.slogdet(a), ONE),
    "linalg.cholesky": Case(lambda t, a: t.linalg.cholesky(a), graded),
    "linalg.lu": factorization("lu", inputs=lambda n: [regular(n, n)[::-1].copy()]),
    "linalg.qr": factorization("qr", 0, 1),
    "linalg.svd": factorization("svd", 0, 2),
    "linalg.eigh": factorization("eigh", 1),
    "linalg.eig": Case(eig, graded, lambda op, a: squared(op(a), 1)),
    "linalg.svdvals": Case(lambda t, a: t.linalg.svdvals(a), graded),
    "linalg.eigvalsh": Case(lambda t, a: t.linalg.eigvalsh(a), graded),
    "linalg.eigvals": Case(eigvals, graded),
    "fft.fft": complex_transform("fft"),
    "fft.ifft": complex_transform("ifft"),
    "fft.irfft": complex_transform("irfft"),
    "fft.rfft": Case(lambda t, x: t.view_as_real(t.fft.rfft(x))),
}
