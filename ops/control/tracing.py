"""Declaring control flow from Python functions."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from samediff.errors import DTypeError, SameDiffError, ShapeError, UsageError
from samediff.graph import arrays
from samediff.graph.dtypes import BOOLS, FLOATS, INT64, NUMBERS
from samediff.graph.graph import Graph
from samediff.graph.op import AnyOp
from samediff.graph.operands import as_variable
from samediff.graph.signature import Name
from samediff.graph.sizes import Expr
from samediff.graph.subgraph import Subgraph, close, outer_variables, trace
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.control import loops
from samediff.ops.control.batching import rows_like, vectorize
from samediff.ops.control.branches import cond_op
from samediff.ops.control.calls import call, recompute_op
from samediff.ops.control.loops import CarriedTypes, common_length, row_type, while_op
from samediff.ops.gradient_support import identity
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


def _adapts(value: Any, variable: SDVariable, type: TensorType) -> bool:
    """Whether `value`, for which `variable` stands, is a Python number that can take the dtype."""
    is_number = variable.stored is not None and arrays.names_no_dtype(value)
    return (
        is_number
        and type.dtype in NUMBERS
        and (type.dtype in FLOATS or variable.dtype not in FLOATS)
    )


def _as_result(
    graph: Graph, what: str, value: Any, variable: SDVariable, type: TensorType
) -> SDVariable:
    if _adapts(value, variable, type):
        return graph.literal(arrays.convert(value, type.dtype).copy())
    if not variable.type.holds_same_as(type):
        raise DTypeError(
            f"expected {what} to give {type if type.element else type.dtype}, "
            f"got {variable.name!r} of {variable.type}; see sd.cast"
        )
    return variable


def matching(graph: Graph, values: Any, types: Sequence[TensorType], what: str) -> list[SDVariable]:
    """What a Python function returned, as variables with the dtypes of `types`."""
    values = as_list(values)
    if len(values) != len(types):
        raise UsageError(f"expected {what} to give {len(types)} values, got {len(values)}")
    pairs = zip(values, types, strict=True)
    return [
        _as_result(graph, what, value, as_variable(graph, value), type) for value, type in pairs
    ]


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


def _named(graph: Graph, results: list[SDVariable], name: Name) -> list[SDVariable]:
    if name is not None:
        graph.name_results(results, name)
    return results


def _shaped_like(model: Any, results: Sequence[SDVariable]) -> Any:
    """The results in the form of `model`: None, one variable, a list or a tuple."""
    if isinstance(model, list | tuple):
        return tuple(results) if isinstance(model, tuple) else list(results)
    return None if model is None else results[0]


def _variables(graph: Graph, values: Any) -> list[SDVariable]:
    return [as_variable(graph, value) for value in as_list(values)]


def _tensors_with_rows(graph: Graph, xs: Any) -> tuple[Any, list[SDVariable]]:
    """A list of numbers has no rows to take, so it is one tensor."""
    if isinstance(xs, list | tuple) and xs and all(isinstance(x, int | float) for x in xs):
        xs = as_variable(graph, xs)
    variables = _variables(graph, xs)
    if not variables:
        raise UsageError("expected at least one tensor in xs")
    common_length(variables)
    return xs, variables


def while_loop(
    graph: Graph, cond: Callable[..., Any], body: Callable[..., Any], init: Any, name: Name = None
) -> list[SDVariable]:
    with declaring(graph, "while_loop") as here:
        state = _variables(here, init)

        def step(inner: Graph, before: list[SDVariable]) -> list[SDVariable]:
            return matching(inner, body(*before), [v.type for v in before], "the body")

        advance, used = trace_loop(here, [v.type for v in state], [], step)
        types = [parameter.type for parameter in advance.parameters[: len(state)]]
        test, tested = trace(here, types, lambda now: [as_predicate(here.current, cond(*now))])

        def advance_and_test(before: list[SDVariable]) -> list[SDVariable]:
            after = advance.inline(here.current, [*before[2:], *used])
            return [*test.inline(here.current, [*after, *tested]), before[1] + 1, *after]

        # The op carries the condition too, and the number of passes, which gradients need.
        first = [*test.inline(here, [*state, *tested]), here.literal(np.zeros((), INT64))]
        whole, outer = trace(here, [*(v.type.plain for v in first), *types], advance_and_test)
        return _named(here, while_op([*first, *state, *outer], whole)[2:], name)


def scan(
    graph: Graph, body: Callable[..., Any], init: Any, xs: Any, reverse: bool, name: Name = None
) -> tuple[Any, Any]:
    with declaring(graph, "scan") as here:
        state, (xs, scanned) = _variables(here, init), _tensors_with_rows(here, xs)
        y: Any = None

        def step(inner: Graph, given: list[SDVariable]) -> list[SDVariable]:
            nonlocal y
            before, row = given[: len(state)], given[len(state) :]
            returned = body(_shaped_like(init, before), _shaped_like(xs, row))
            if not isinstance(returned, list | tuple) or len(returned) != 2:
                raise UsageError(f"expected the body to return a pair (carry, y), got {returned!r}")
            carry, y = returned
            ys = _variables(inner, y)
            if any(variable.type.element for variable in ys):
                raise DTypeError("expected tensors to stack as y, got a list; carry it instead")
            return [*matching(inner, carry, [v.type for v in before], "the body's carry"), *ys]

        closed, outer = trace_loop(here, [v.type for v in state], [*map(row_type, scanned)], step)
        results = loops.scan([*state, *scanned, *outer], closed, len(state), len(scanned), reverse)
        _named(here, results, name)
        return _shaped_like(init, results[: len(state)]), _shaped_like(y, results[len(state) :])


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
                traced.append((inner, _variables(inner, forms[-1])))

        # A Python number in one branch takes the dtype of its counterpart in the other.
        (_, first), (_, second) = traced
        if len(first) != len(second):
            raise UsageError(
                f"expected the branches to return equally many values, got {len(first)} and {len(second)}"
            )
        types = [
            (b if _adapts(value, a, b.type) else a).type
            for value, a, b in zip(as_list(forms[0]), first, second, strict=True)
        ]
        sides = [
            (
                inner,
                [*map(functools.partial(_as_result, inner, what), as_list(form), results, types)],
            )
            for (inner, results), form, what in zip(
                traced, forms, ("if_true", "if_false"), strict=True
            )
        ]
        outer = list(
            dict.fromkeys(v for inner, results in sides for v in outer_variables(inner, results))
        )
        branches = [close(inner, [], results, outer)[0] for inner, results in sides]
        return _shaped_like(forms[0], _named(here, cond_op([predicate, *outer], *branches), name))


def _traced_function(
    graph: Graph, function: Callable[..., Any], types: Sequence[TensorType]
) -> tuple[Subgraph, list[SDVariable], Any]:
    """Its body, the outer variables that it uses, and the form in which it returns its results."""
    forms = []

    def declare(parameters: list[SDVariable]) -> list[SDVariable]:
        forms.append(function(*parameters))
        if not (results := _variables(graph.current, forms[0])):
            raise UsageError("expected the function to return at least one value")
        return results

    return *trace(graph, types, declare), forms[0]


def vmap(graph: Graph, function: Callable[..., Any], xs: Any, name: Name = None) -> Any:
    with declaring(graph, "vmap") as here:
        _, (first, *others) = _tensors_with_rows(here, xs)
        mapped = [first, *(rows_like(x, first, True) for x in others)]
        body, outer, form = _traced_function(here, function, [*map(row_type, mapped)])
        results = vectorize(body, [*mapped, *outer], [True] * len(mapped) + [False] * len(outer))
        # A result may be one of the inputs, which must keep its own name.
        return _shaped_like(form, _named(here, [*map(identity, results)], name))


def recompute(graph: Graph, function: Callable[..., Any], xs: Any, name: Name = None) -> Any:
    with declaring(graph, "recompute") as here:
        arguments = _variables(here, xs)
        body, outer, form = _traced_function(here, function, [v.type for v in arguments])
        return _shaped_like(
            form, _named(here, _calling(recompute_op, here, body, arguments + outer), name)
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
            given = _variables(here, arguments)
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
            return _shaped_like(form, _named(here, _calling(call, here, body, given + outer), name))
