"""Declaring control flow from Python functions."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from samediff.errors import DTypeError, SameDiffError, ShapeError, UsageError
from samediff.graph import arrays
from samediff.graph.dtypes import BOOLS, FLOATS, INT64
from samediff.graph.graph import Graph
from samediff.graph.operands import as_variable
from samediff.graph.signature import Name
from samediff.graph.subgraph import Subgraph, close
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.control.loops import CarriedTypes, while_op
from samediff.ops.shaping import reshape


@contextlib.contextmanager
def declaring(graph: Graph, what: str) -> Iterator[Graph]:
    """Undo all on an error, and name the construct in errors that no op inside it has claimed."""
    try:
        with graph.root.transaction():
            yield graph.current
    except SameDiffError as error:
        raise (error.within(what) if str(error) == error.problem else error) from None


def as_list(values: Any) -> list[Any]:
    if values is None:
        return []
    return list(values) if isinstance(values, list | tuple) else [values]


def as_predicate(graph: Graph, value: Any) -> SDVariable:
    predicate = as_variable(graph, value)
    BOOLS.require(predicate.dtype, "values in the condition")
    if predicate.shape == ():
        return predicate
    if predicate.shape and any(isinstance(size, int) and size != 1 for size in predicate.shape):
        raise ShapeError(
            f"expected a scalar condition, got {predicate.name!r} of shape {predicate.shape}; "
            "see sd.any, sd.all and sd.where"
        )
    return reshape(predicate, ())


def matching(graph: Graph, values: Any, types: Sequence[TensorType], what: str) -> list[SDVariable]:
    """What a Python function returned, as variables with the dtypes of `types`."""
    values = as_list(values)
    if len(values) != len(types):
        raise UsageError(f"expected {what} to return {len(types)} values, got {len(values)}")
    results = []
    for position, (value, type) in enumerate(zip(values, types, strict=True)):
        result = as_variable(graph, value)
        adapts = result.stored is not None and arrays.names_no_dtype(value)
        if adapts and (type.dtype in FLOATS or result.dtype not in FLOATS):
            result = graph.literal(arrays.convert(value, type.dtype).copy())
        if result.dtype != type.dtype:
            raise DTypeError(
                f"expected {what} to return {type.dtype} as value {position}, "
                f"got {result.name!r} of {result.dtype}; see sd.cast"
            )
        results.append(result)
    return results


class _Retrace(Exception):  # noqa: N818 - undoes a trace, and is never shown
    """The body changed a shape that it had been told was fixed."""


def trace_loop(
    graph: Graph,
    initial: Sequence[TensorType],
    others: Sequence[TensorType],
    step: Callable[[Graph, list[SDVariable]], list[SDVariable]],
) -> tuple[Subgraph, list[SDVariable]]:
    """A loop's body and the outer variables that it uses. `step` returns carried values first."""
    carried = CarriedTypes(graph, initial)
    while True:
        with contextlib.suppress(_Retrace), graph.root.transaction(), graph.child() as body:
            body.is_planning = False
            parameters = [*map(body.parameter, [*carried.types, *others])]
            results = step(body, parameters)
            if not carried.cover([result.type for result in results]):
                raise _Retrace
            return close(body, parameters, results)


def named(graph: Graph, results: list[SDVariable], name: Name) -> list[SDVariable]:
    if name is not None:
        graph.name_results(results, name)
    return results


def while_loop(
    graph: Graph, cond: Callable[..., Any], body: Callable[..., Any], init: Any, name: Name = None
) -> list[SDVariable]:
    with declaring(graph, "while_loop") as graph:
        state = [as_variable(graph, value) for value in as_list(init)]

        def step(inner: Graph, before: list[SDVariable]) -> list[SDVariable]:
            return matching(inner, body(*before), [v.type for v in before], "the body")

        advance, used = trace_loop(graph, [v.type for v in state], [], step)
        with graph.child() as inner:
            current = [inner.parameter(v.type) for v in advance.parameters[: len(state)]]
            test, tested = close(inner, current, [as_predicate(inner, cond(*current))])

        # The op carries the condition too, and the number of passes, which gradients need.
        carried = [
            *test.inline(graph, [*state, *tested]),
            graph.literal(np.zeros((), INT64)),
            *state,
        ]
        with graph.child() as inner:
            before = [inner.parameter(v.type.plain) for v in (*carried[:2], *current)]
            after = advance.inline(inner, [*before[2:], *used])
            results = [*test.inline(inner, [*after, *tested]), before[1] + 1, *after]
            whole, outer = close(inner, before, results)
        return named(graph, while_op([*carried, *outer], whole)[2:], name)
