"""Declaring `vmap`, `recompute` and sub-functions from Python functions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from samediff.errors import UsageError
from samediff.graph.graph import Graph
from samediff.graph.op import AnyOp
from samediff.graph.signature import Name
from samediff.graph.sizes import Expr
from samediff.graph.subgraph import Subgraph, trace
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.control.batching import rows_like, vectorize
from samediff.ops.control.calls import call, recompute_op
from samediff.ops.control.conventions import (
    as_variables,
    declaring,
    named,
    shaped_like,
    tensors_with_rows,
)
from samediff.ops.control.loops import row_type
from samediff.ops.gradient_support import identity


def _traced_function(
    graph: Graph, function: Callable[..., Any], types: Sequence[TensorType]
) -> tuple[Subgraph, list[SDVariable], Any]:
    """Its body, the outer variables that it uses, and the form in which it returns its results."""
    forms = []

    def declare(parameters: list[SDVariable]) -> list[SDVariable]:
        forms.append(function(*parameters))
        if not (results := as_variables(graph.current, forms[0])):
            raise UsageError("expected the function to return at least one value")
        return results

    return *trace(graph, types, declare), forms[0]


def vmap(graph: Graph, function: Callable[..., Any], xs: Any, name: Name = None) -> Any:
    with declaring(graph, "vmap") as here:
        _, (first, *others) = tensors_with_rows(here, xs)
        mapped = [first, *(rows_like(x, first, True) for x in others)]
        body, outer, form = _traced_function(here, function, [*map(row_type, mapped)])
        results = vectorize(body, [*mapped, *outer], [True] * len(mapped) + [False] * len(outer))
        # A result may be one of the inputs, which must keep its own name.
        return shaped_like(form, named(here, [*map(identity, results)], name))


def recompute(graph: Graph, function: Callable[..., Any], xs: Any, name: Name = None) -> Any:
    with declaring(graph, "recompute") as here:
        arguments = as_variables(here, xs)
        body, outer, form = _traced_function(here, function, [v.type for v in arguments])
        return shaped_like(
            form, named(here, _calling(recompute_op, here, body, arguments + outer), name)
        )


def _calling(
    op: AnyOp, graph: Graph, body: Subgraph, operands: list[SDVariable]
) -> list[SDVariable]:
    results: list[SDVariable] = op(operands, body) if operands else body.inline(graph, [])
    return results


class SubFunction:
    """A Python function that is traced once, and of which each call adds just one node.

    Arguments with other dtypes or shapes than all before have it traced again.
    """

    def __init__(self, graph: Graph, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self._graph = graph
        self._function = function
        self._name = getattr(function, "__name__", "function")
        self._traces: dict[Hashable, tuple[Subgraph, list[SDVariable], Any]] = {}

    def __call__(self, *arguments: Any, name: Name = None) -> Any:
        with declaring(self._graph, self._name) as here:
            given = as_variables(here, arguments)
            # Which open sizes are the same matters to the trace, but not what they are.
            seen: dict[Expr, int] = {}
            key = tuple(
                v.type.plain.map_sizes(lambda n: -1 - seen.setdefault(n, len(seen))) for v in given
            )
            if key not in self._traces or not all(map(here.can_see, self._traces[key][1])):
                self._traces[key] = _traced_function(
                    here, self._function, [v.type.plain for v in given]
                )
            body, outer, form = self._traces[key]
            return shaped_like(form, named(here, _calling(call, here, body, given + outer), name))
