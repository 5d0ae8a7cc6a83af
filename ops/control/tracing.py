"""Declaring loops and branches from Python functions."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from samediff.errors import DTypeError, UsageError
from samediff.graph.draws import next_key, open_key, split
from samediff.graph.dtypes import INT64
from samediff.graph.graph import Graph
from samediff.graph.signature import Name
from samediff.graph.subgraph import Subgraph, close, outer_variables, trace
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.control import loops
from samediff.ops.control.branches import cond_op
from samediff.ops.control.conventions import (
    adapts,
    as_list,
    as_predicate,
    as_result,
    as_variables,
    declaring,
    matching,
    named,
    shaped_like,
    tensors_with_rows,
    with_row_keys,
)
from samediff.ops.control.loops import CarriedTypes, row_type, while_op


class _Retrace(Exception):  # noqa: N818 - undoes a trace, and is never shown
    """The body changed a shape that it had been told was fixed."""


def _trace_loop(
    graph: Graph,
    initial: Sequence[TensorType],
    others: Sequence[TensorType],
    step: Callable[[Graph, list[SDVariable]], list[SDVariable]],
) -> tuple[Subgraph, list[SDVariable]]:
    """A loop's body and the outer variables that it uses. `step` returns carried values first."""
    carried = CarriedTypes(graph, initial)
    while True:
        with (
            contextlib.suppress(_Retrace),
            graph.root.transaction(),
            graph.child(may_plan=False) as body,
        ):
            parameters = [*map(body.parameter, [*carried.types, *others])]
            results = step(body, parameters)
            if not carried.cover([result.type for result in results]):
                raise _Retrace
            return close(body, parameters, results)


def while_loop(
    graph: Graph, cond: Callable[..., Any], body: Callable[..., Any], init: Any, name: Name = None
) -> list[SDVariable]:
    with declaring(graph, "while_loop") as here:
        state = as_variables(here, init)

        def step(inner: Graph, before: list[SDVariable]) -> list[SDVariable]:
            return matching(inner, body(*before), [v.type for v in before], "the body")

        with here.drawing_from(key := open_key(here)):
            advance, used = _trace_loop(here, [v.type for v in state], [], step)
            types = [parameter.type for parameter in advance.parameters[: len(state)]]
            test, tested = trace(here, types, lambda now: [as_predicate(here.current, cond(*now))])
        own_key = next_key(here) if key in {*used, *tested} else key

        def for_pass(count: SDVariable | int, outer: list[SDVariable]) -> list[SDVariable]:
            return [split(own_key, count) if v is key else v for v in outer]

        def advance_and_test(before: list[SDVariable]) -> list[SDVariable]:
            count = before[1] + 1
            after = advance.inline(here.current, [*before[2:], *for_pass(count, used)])
            return [*test.inline(here.current, [*after, *for_pass(count, tested)]), count, *after]

        # The op carries the condition too, and the number of passes, which gradients need.
        first = [
            *test.inline(here, [*state, *for_pass(0, tested)]),
            here.literal(np.zeros((), INT64)),
        ]
        whole, outer = trace(here, [*(v.type.plain for v in first), *types], advance_and_test)
        return named(here, while_op([*first, *state, *outer], whole)[2:], name)


def scan(
    graph: Graph, body: Callable[..., Any], init: Any, xs: Any, reverse: bool, name: Name = None
) -> tuple[Any, Any]:
    with declaring(graph, "scan") as here:
        state, (xs, scanned) = as_variables(here, init), tensors_with_rows(here, xs)
        y: Any = None

        def step(inner: Graph, given: list[SDVariable]) -> list[SDVariable]:
            nonlocal y
            before, row = given[: len(state)], given[len(state) :]
            returned = body(shaped_like(init, before), shaped_like(xs, row))
            if not isinstance(returned, list | tuple) or len(returned) != 2:
                raise UsageError(f"expected the body to return a pair (carry, y), got {returned!r}")
            carry, y = returned
            ys = as_variables(inner, y)
            if any(variable.type.element for variable in ys):
                raise DTypeError("expected tensors to stack as y, got a list; carry it instead")
            return [*matching(inner, carry, [v.type for v in before], "the body's carry"), *ys]

        with here.drawing_from(key := open_key(here)):
            types = [v.type for v in state]
            closed, outer = _trace_loop(here, types, [*map(row_type, scanned)], step)
        closed, scanned, outer = with_row_keys(here, key, closed, scanned, outer)
        results = loops.scan([*state, *scanned, *outer], closed, len(state), len(scanned), reverse)
        named(here, results, name)
        return shaped_like(init, results[: len(state)]), shaped_like(y, results[len(state) :])


def cond(
    graph: Graph,
    pred: Any,
    if_true: Callable[[], Any],
    if_false: Callable[[], Any],
    name: Name = None,
) -> Any:
    with declaring(graph, "cond") as here:
        predicate, forms, traced = as_predicate(here, pred), [], []
        for branch in (if_true, if_false):
            if not callable(branch):
                raise UsageError(
                    f"expected a function of no argument for each branch, got {branch!r}"
                )
            with here.child(may_plan=False) as inner:
                forms.append(branch())
                traced.append((inner, as_variables(inner, forms[-1])))

        # A Python number in one branch takes the dtype of its counterpart in the other.
        (_, first), (_, second) = traced
        if len(first) != len(second):
            raise UsageError(
                f"expected equally many values from both, got {len(first)} and {len(second)}"
            )
        types = [
            (b if adapts(value, a, b.type) else a).type
            for value, a, b in zip(as_list(forms[0]), first, second, strict=True)
        ]
        sides = [
            (
                inner,
                [*map(functools.partial(as_result, inner, what), as_list(form), results, types)],
            )
            for (inner, results), form, what in zip(
                traced, forms, ("if_true", "if_false"), strict=True
            )
        ]
        outer = list(
            dict.fromkeys(v for inner, results in sides for v in outer_variables(inner, results))
        )
        branches = [close(inner, [], results, outer)[0] for inner, results in sides]
        return shaped_like(forms[0], named(here, cond_op([predicate, *outer], *branches), name))
