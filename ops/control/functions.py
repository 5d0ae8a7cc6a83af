"""Declaring `vmap`, `recompute` and sub-functions from Python functions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import attrs

from samediff.errors import UsageError
from samediff.graph.draws import next_key, open_key
from samediff.graph.graph import Graph
from samediff.graph.op import AnyOp
from samediff.graph.operands import as_variable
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
    with_row_keys,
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
        with here.drawing_from(key := open_key(here)):
            body, outer, form = _traced_function(here, function, [*map(row_type, mapped)])
        body, mapped, outer = with_row_keys(here, key, body, mapped, outer)
        results = vectorize(body, [*mapped, *outer], [True] * len(mapped) + [False] * len(outer))
        # A result may be one of the inputs, which must keep its own name.
        return shaped_like(form, named(here, [*map(identity, results)], name))


def recompute(graph: Graph, function: Callable[..., Any], xs: Any, name: Name = None) -> Any:
    with declaring(graph, "recompute") as here:
        arguments = as_variables(here, xs)
        body, outer, form = _traced_function(here, lambda: function(*arguments), [])
        return _calling(recompute_op, here, body, outer, form, name)


def _calling(
    op: AnyOp, graph: Graph, body: Subgraph, operands: list[SDVariable], form: Any, name: Name
) -> Any:
    results = op(operands, body) if operands else body.inline(graph, [])
    return shaped_like(form, named(graph, results, name))


class _NeedsItsArguments(Exception):  # noqa: N818 - undoes a trace, and is never shown
    """The function differentiates by an outer variable, from which its arguments may come."""


@attrs.frozen
class _Trace:
    body: Subgraph
    outer: list[SDVariable]
    form: Any
    replacements_before: int


class SubFunction:
    """A Python function that is traced once, and of which each call adds just one node.

    It is traced again for tensors of other dtypes or shapes, and for other plain arguments.
    """

    def __init__(self, graph: Graph, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self._graph = graph
        self._function = function
        self._name = getattr(function, "__name__", "function")
        self._traces: dict[Hashable, _Trace] = {}
        self._is_tracing = False
        self._key = open_key(graph)  # Each call puts a key of its own in its place.

    def __call__(self, *args: Any, name: Name = None, **kwargs: Any) -> Any:
        with declaring(self._graph, self._name) as here:
            if self._is_tracing:
                raise UsageError("expected a sub-function not to call itself; see sd.while_loop")
            given: dict[Any, Any] = dict(enumerate(args)) | kwargs
            plain = {k: v for k, v in given.items() if isinstance(v, int | float | None)}
            tensors = {k: as_variable(here, v) for k, v in given.items() if k not in plain}

            def invoke(*values: SDVariable) -> Any:
                arguments = plain | dict(zip(tensors, values, strict=True))
                positional = [*map(arguments.pop, range(len(args)))]
                return self._function(*positional, **arguments)

            self._is_tracing = True
            try:
                with here.drawing_from(self._key):
                    body, operands, form = self._shared(here, invoke, repr(plain), tensors)
            except _NeedsItsArguments:
                with here.drawing_from(self._key):
                    body, operands, form = _traced_function(
                        here, lambda: invoke(*tensors.values()), []
                    )
            finally:
                self._is_tracing = False
            operands = [next_key(here) if v is self._key else v for v in operands]
            return _calling(call, here, body, operands, form, name)

    def _shared(
        self, graph: Graph, invoke: Callable[..., Any], plain: str, tensors: dict[Any, SDVariable]
    ) -> tuple[Subgraph, list[SDVariable], Any]:
        def checked(*parameters: SDVariable) -> Any:
            results = invoke(*parameters)
            if graph.current.differentiates_outside:
                raise _NeedsItsArguments
            return results

        # Which open sizes are the same matters to the trace, but not what they are.
        seen: dict[Expr, int] = {}
        types = [tensor.type.plain for tensor in tensors.values()]
        pattern = (type.map_sizes(lambda n: -1 - seen.setdefault(n, len(seen))) for type in types)
        key, replacements = (plain, *tensors, *pattern), graph.root.replacements
        if key not in self._traces or not all(map(graph.can_see, self._traces[key].outer)):
            with graph.root.transaction():
                self._traces[key] = _Trace(
                    *_traced_function(graph, checked, types), len(replacements)
                )
        found = self._traces[key]
        outer = found.outer
        for old, new in replacements[found.replacements_before :]:
            outer = [new if variable is old else variable for variable in outer]
        return found.body, [*tensors.values(), *outer], found.form
