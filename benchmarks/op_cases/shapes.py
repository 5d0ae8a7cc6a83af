"""Making, reshaping, rearranging and padding tensors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.op_cases import Case, below, matrices, normal


def shape(n: int) -> list[Any]:
    return [np.array([n, n])]


def side(n: int) -> list[Any]:
    return [np.array(n)]


def area(n: int) -> list[Any]:
    return [np.array(n * n)]


def given(*arguments: Any) -> Callable[..., Any]:
    return lambda op, *inputs: op(*inputs, *arguments)


def as_list(op: Callable[..., Any], *inputs: Any) -> Any:
    return op(inputs)


CASES = {
    "arange": Case(lambda t, n: t.arange(n), area),
    "broadcast_to": Case(
        lambda t, x, to: x.expand(to.tolist()), lambda n: [normal(n, 1), *shape(n)]
    ),
    "concat": Case(lambda t, *xs: t.cat(xs), matrices(2), as_list),
    "expand_dims": Case(lambda t, x: x.unsqueeze(1), ours=given(1)),
    "flatten": Case(lambda t, x: x.flatten()),
    "flip": Case(lambda t, x: x.flip(1), ours=given(1)),
    "full": Case(lambda t, to: t.full(to.tolist(), 0.5), shape, given(0.5)),
    "linspace": Case(lambda t, n: t.linspace(0, 1, n), area, lambda op, n: op(0, 1, n)),
    "math.eye": Case(lambda t, n: t.eye(n), side),
    "math.meshgrid": Case(
        lambda t, *xs: t.meshgrid(xs, indexing="xy"),
        lambda n: [normal(n), normal(n, seed=1)],
        as_list,
    ),
    "nn.pad": Case(
        lambda t, x: t.nn.functional.pad(x[None], (2, 2, 2, 2), "reflect")[0],
        ours=given(2, "reflect"),
    ),
    "one_hot": Case(
        lambda t, i, n: t.nn.functional.one_hot(i, n).float(), lambda n: [below(n, n), *side(n)]
    ),
    "ones": Case(lambda t, to: t.ones(to.tolist()), shape),
    "ones_like": Case(lambda t, x: t.ones_like(x)),
    "rank": Case(lambda t, x: t.tensor(x.ndim)),
    "reshape": Case(lambda t, x: x.reshape(-1, 4), ours=given((-1, 4))),
    "roll": Case(lambda t, x: x.roll(3, 1), ours=given(3, 1)),
    "sequence_mask": Case(
        lambda t, lengths, n: t.arange(n) < lengths[:, None], lambda n: [below(n, n), *side(n)]
    ),
    "shape": Case(lambda t, x: t.tensor(x.shape)),
    "size": Case(lambda t, x: t.tensor(x.numel())),
    "split": Case(lambda t, x: x.chunk(4, 1), ours=given(4, 1)),
    "squeeze": Case(lambda t, x: x.squeeze(1), lambda n: [normal(n, 1, n)], given(1)),
    "stack": Case(lambda t, *xs: t.stack(xs), matrices(2), as_list),
    "stop_gradient": Case(lambda t, x: x.detach()),
    "tile": Case(lambda t, x: x.tile(2, 2), lambda n: [normal(n // 2, n // 2)], given((2, 2))),
    "transpose": Case(lambda t, x: x.T),
    "unstack": Case(lambda t, x: x.unbind(1), lambda n: [normal(n, 4, n // 4)], given(1)),
    "zeros": Case(lambda t, to: t.zeros(to.tolist()), shape),
    "zeros_like": Case(lambda t, x: t.zeros_like(x)),
}
