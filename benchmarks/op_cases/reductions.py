"""Reductions, norms, distances and moments, mostly along the rows of a matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.op_cases import Case, below, matrices, normal, uniform

ONE_MATRIX = matrices()


def by_rows(peer: Callable[..., Any], inputs: Callable[[int], list[Any]] = ONE_MATRIX) -> Case:
    return Case(peer, inputs, lambda op, *xs: op(*xs, axis=1))


def masks(n: int) -> list[Any]:
    return [normal(n, n) > 1]


def near_one(n: int) -> list[Any]:
    """Factors whose products stay clear of subnormal numbers."""
    return [1 + normal(n, n) / 100]


def clipped(t: Any, x: Any, limit: float) -> Any:
    return x * (limit / t.linalg.vector_norm(x, dim=1, keepdim=True)).clamp(max=1)


def first_index(t: Any, mask: Any) -> Any:
    found, index = mask.max(1)
    return t.where(found, index, -1)


def last_index(t: Any, mask: Any) -> Any:
    found, index = mask.flip(1).max(1)
    return t.where(found, mask.shape[1] - 1 - index, -1)


def normalized_moments(t: Any, count: Any, total: Any, squares: Any) -> Any:
    mean = total / count
    return mean, squares / count - mean * mean


CASES = {
    "all": by_rows(lambda t, x: x.all(1), masks),
    "any": by_rows(lambda t, x: x.any(1), masks),
    "argmax": by_rows(lambda t, x: x.argmax(1)),
    "argmin": by_rows(lambda t, x: x.argmin(1)),
    "count_nonzero": by_rows(lambda t, x: x.count_nonzero(1)),
    "cumprod": by_rows(lambda t, x: x.cumprod(1), near_one),
    "cumsum": by_rows(lambda t, x: x.cumsum(1)),
    "dot": by_rows(lambda t, a, b: t.linalg.vecdot(a, b), matrices(2)),
    "max": by_rows(lambda t, x: x.amax(1)),
    "mean": by_rows(lambda t, x: x.mean(1)),
    "min": by_rows(lambda t, x: x.amin(1)),
    "norm1": by_rows(lambda t, x: t.linalg.vector_norm(x, 1, 1)),
    "norm2": by_rows(lambda t, x: t.linalg.vector_norm(x, 2, 1)),
    "norm_max": by_rows(lambda t, x: t.linalg.vector_norm(x, np.inf, 1)),
    "prod": by_rows(lambda t, x: x.prod(1), near_one),
    "squared_norm": by_rows(lambda t, x: x.square().sum(1)),
    "std": by_rows(lambda t, x: x.std(1, correction=0)),
    "sum": by_rows(lambda t, x: x.sum(1)),
    "variance": by_rows(lambda t, x: x.var(1, correction=0)),
    "math.clip_by_average_norm": Case(
        lambda t, x: clipped(t, x, 0.01 * x.shape[1]), ours=lambda op, x: op(x, 0.01, axis=1)
    ),
    "math.clip_by_norm": Case(lambda t, x: clipped(t, x, 4), ours=lambda op, x: op(x, 4, axis=1)),
    "math.cosine_distance": by_rows(lambda t, a, b: 1 - t.cosine_similarity(a, b), matrices(2)),
    "math.cosine_similarity": by_rows(lambda t, a, b: t.cosine_similarity(a, b), matrices(2)),
    "math.entropy": by_rows(lambda t, p: t.special.entr(p).sum(1), matrices(1, uniform)),
    "math.euclidean_distance": by_rows(
        lambda t, a, b: t.pairwise_distance(a, b, eps=0), matrices(2)
    ),
    "math.first_index": by_rows(first_index, masks),
    "math.hamming_distance": by_rows(
        lambda t, a, b: (a != b).float().mean(1),
        lambda n: [below(2, n, n), below(2, n, n, seed=1)],
    ),
    "math.is_max": by_rows(lambda t, x: t.arange(x.shape[1]) == x.argmax(1, keepdim=True)),
    "math.jaccard_distance": by_rows(
        lambda t, a, b: 1 - a.minimum(b).sum(1) / a.maximum(b).sum(1), matrices(2, uniform)
    ),
    "math.last_index": by_rows(last_index, masks),
    "math.logsumexp": by_rows(lambda t, x: x.logsumexp(1)),
    "math.manhattan_distance": by_rows(
        lambda t, a, b: t.pairwise_distance(a, b, 1, eps=0), matrices(2)
    ),
    "math.moments": by_rows(lambda t, x: t.var_mean(x, 1, correction=0)[::-1]),
    "math.normalize_moments": Case(normalized_moments, matrices(3, uniform)),
    "math.standardize": by_rows(lambda t, x: t.layer_norm(x, x.shape[1:], eps=0)),
}
