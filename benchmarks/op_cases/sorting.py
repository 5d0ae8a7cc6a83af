"""Sorting, counting and partitioning."""

from typing import Any

import numpy as np

from benchmarks.op_cases import Case, below, normal


def shuffled(length: int) -> Any:
    return np.random.default_rng(0).permutation(length)


def ascending(n: int) -> list[Any]:
    return [np.arange(n * n, dtype=np.float32)]


def inverted(t: Any, permutation: Any) -> Any:
    return t.empty_like(permutation).scatter_(0, permutation, t.arange(len(permutation)))


def list_diff(t: Any, x: Any, excluded: Any) -> Any:
    kept = t.isin(x, excluded, invert=True).nonzero()[:, 0]
    return x[kept], kept


def stitched(t: Any, i: Any, j: Any, a: Any, b: Any) -> Any:
    return a.new_zeros(len(a) + len(b), a.shape[1]).index_copy_(0, i, a).index_copy_(0, j, b)


CASES = {
    "argsort": Case(lambda t, x: x.argsort(stable=True)),
    "bincount": Case(lambda t, x: x.bincount(), lambda n: [below(n, n * n)]),
    "dynamic_partition": Case(
        lambda t, x, parts: [x[parts == i] for i in range(3)],
        lambda n: [normal(n, n), below(3, n)],
        lambda op, x, parts: op(x, parts, 3),
    ),
    "dynamic_stitch": Case(
        stitched,
        lambda n: [*np.split(shuffled(n), 2), normal(n // 2, n), normal(n // 2, n, seed=1)],
        lambda op, i, j, a, b: op([i, j], [a, b]),
    ),
    "invert_permutation": Case(inverted, lambda n: [shuffled(n * n)]),
    "repeat": Case(
        lambda t, x, counts: x.repeat_interleave(counts, 0),
        lambda n: [normal(n, n), below(3, n)],
        lambda op, x, counts: op(x, counts, 0),
    ),
    "searchsorted": Case(
        lambda t, sequence, values: t.searchsorted(sequence, values),
        lambda n: [np.sort(normal(n)), normal(n, n)],
    ),
    "sort": Case(lambda t, x: x.sort(stable=True).values),
    "unique": Case(
        lambda t, x: x.unique(return_inverse=True, return_counts=True),
        lambda n: [below(n * n, n * n)],
        lambda op, x: op(x, return_inverse=True, return_counts=True),
    ),
    "math.confusion_matrix": Case(
        lambda t, labels, guesses: (labels * 10 + guesses).bincount(minlength=100).view(10, 10),
        lambda n: [below(10, n * n), below(10, n * n, seed=1)],
        lambda op, labels, guesses: op(labels, guesses, 10),
    ),
    "math.is_non_decreasing": Case(lambda t, x: (x[:-1] <= x[1:]).all(), ascending),
    "math.is_strictly_increasing": Case(lambda t, x: (x[:-1] < x[1:]).all(), ascending),
    "math.list_diff": Case(list_diff, lambda n: [below(2 * n, n * n), below(2 * n, n)]),
    "nn.top_k": Case(lambda t, x: x.topk(10), ours=lambda op, x: op(x, 10)),
}
