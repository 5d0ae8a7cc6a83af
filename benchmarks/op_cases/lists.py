"""Lists of tensors, each op in a small program that starts and ends with tensors."""

from collections.abc import Callable
from typing import Any

from benchmarks.op_cases import Case, normal
from samediff.ops import lists

stack, unstack = lists.list_stack, lists.list_unstack


def program(peer: Callable[..., Any], ours: Callable[..., Any]) -> Case:
    """On a tensor of eight rows."""
    return Case(peer, lambda n: [normal(8, n * n // 8)], ours, on_numpy=True)


CASES = {
    "lists.append": program(
        lambda np, x: np.stack([*x, x[0]]), lambda op, x: stack(op(unstack(x), x[0]))
    ),
    "lists.empty": program(
        lambda np, x: np.stack([x]), lambda op, x: stack(lists.list_append(op(), x))
    ),
    "lists.get": program(lambda np, x: [*x][3], lambda op, x: op(unstack(x), 3)),
    "lists.length": program(lambda np, x: np.array(len([*x])), lambda op, x: op(unstack(x))),
    "lists.pop": program(lambda np, x: [*x].pop(), lambda op, x: op(unstack(x))[1]),
    "lists.set": program(
        lambda np, x: np.stack([*x[:-1], x[0]]), lambda op, x: stack(op(unstack(x), -1, x[0]))
    ),
    "lists.stack": program(lambda np, x: np.stack([*x]), lambda op, x: op(unstack(x))),
    "lists.unstack": program(lambda np, x: np.stack([*x]), lambda op, x: stack(op(x))),
}
