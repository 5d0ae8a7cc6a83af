"""Reading, writing and reducing at indices."""

from typing import Any

import numpy as np

from benchmarks.op_cases import Case, below, normal


def reverse_sequence(t: Any, x: Any, lengths: Any) -> Any:
    steps, ends = t.arange(x.shape[1]), lengths[:, None]
    return x.gather(1, t.where(steps < ends, ends - 1 - steps, steps))


def segment_max(t: Any, x: Any, ids: Any) -> Any:
    lowest = t.full((8, x.shape[1]), -t.inf)
    return lowest.scatter_reduce(0, ids[:, None].expand_as(x), x, "amax")


def rows(n: int) -> list[Any]:
    return [normal(n, n), below(n, n)]


def elements(n: int) -> list[Any]:
    return [normal(n, n), below(n, n * n // 4, 2)]


CASES = {
    "gather": Case(lambda t, x, i: x.index_select(0, i), rows),
    "gather_nd": Case(lambda t, x, i: x[i.unbind(1)], elements),
    "nonzero": Case(lambda t, x: x.nonzero().T, lambda n: [normal(n, n) > 0]),
    "reverse_sequence": Case(reverse_sequence, rows),
    "scatter": Case(
        lambda t, x, i, updates: x.index_add(0, i, updates),
        lambda n: [*rows(n), normal(n, n, seed=1)],
        lambda op, *inputs: op(*inputs, reduction="sum"),
    ),
    "scatter_nd": Case(
        lambda t, x, i, updates: x.index_put(i.unbind(1), updates, accumulate=True),
        lambda n: [*elements(n), normal(n * n // 4)],
        lambda op, *inputs: op(*inputs, reduction="sum"),
    ),
    "segment_reduce": Case(
        segment_max,
        lambda n: [normal(n, n), np.arange(n) % 8],
        lambda op, x, ids: op(x, ids, 8, "max"),
    ),
    "take_along_axis": Case(
        lambda t, x, i: x.gather(1, i), lambda n: [normal(n, n), below(n, n, n)]
    ),
}
