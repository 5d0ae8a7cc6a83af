"""The forms in which users pass values to control flow, and get them back."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from samediff.errors import DTypeError, SameDiffError, ShapeError, UsageError
from samediff.graph import arrays
from samediff.graph.draws import next_key
from samediff.graph.dtypes import BOOLS, FLOATS, NUMBERS
from samediff.graph.graph import Graph
from samediff.graph.inference import as_tuple
from samediff.graph.operands import as_variable
from samediff.graph.signature import Name
from samediff.graph.subgraph import Subgraph
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.shaping import reshape
from samediff.ops.control.loops import common_length
from samediff.ops.stochastic.generator import row_keys


@contextlib.contextmanager
def declaring(graph: Graph, what: str) -> Iterator[Graph]:
    """Undo all on an error, and name the construct in errors that no op inside it has claimed."""
    try:
        with graph.root.transaction():
            yield graph.current
    except SameDiffError as error:
        raise (error.within(what) if str(error) == error.problem else error) from None


def as_list(values: Any) -> list[Any]:
    return [] if values is None else list(as_tuple(values))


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


def adapts(value: Any, variable: SDVariable, type: TensorType) -> bool:
    """Whether `value`, for which `variable` stands, is a Python number that can take the dtype."""
    is_number = variable.stored is not None and arrays.names_no_dtype(value)
    return (
        is_number
        and type.dtype in NUMBERS
        and (type.dtype in FLOATS or variable.dtype not in FLOATS)
    )


def as_result(
    graph: Graph, what: str, value: Any, variable: SDVariable, type: TensorType
) -> SDVariable:
    if adapts(value, variable, type):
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
    return [as_result(graph, what, value, as_variable(graph, value), type) for value, type in pairs]


def named(graph: Graph, results: list[SDVariable], name: Name) -> list[SDVariable]:
    if name is not None:
        graph.name_results(results, name)
    return results


def shaped_like(model: Any, results: Sequence[SDVariable]) -> Any:
    """The results in the form of `model`: None, one variable, a list or a tuple."""
    if isinstance(model, list | tuple):
        return tuple(results) if isinstance(model, tuple) else list(results)
    return None if model is None else results[0]


def as_variables(graph: Graph, values: Any) -> list[SDVariable]:
    return [as_variable(graph, value) for value in as_list(values)]


def with_row_keys(
    graph: Graph, key: SDVariable, body: Subgraph, rows: list[SDVariable], outer: list[SDVariable]
) -> tuple[Subgraph, list[SDVariable], list[SDVariable]]:
    """If the body takes `key` from outside, it takes a row of one more tensor instead."""
    if key not in set(outer):
        return body, rows, outer
    own = len(body.parameters) - len(outer)
    taken = dict(zip(outer, body.parameters[own:], strict=True))
    body = Subgraph((*body.parameters[:own], taken.pop(key), *taken.values()), body.results)
    return body, [*rows, row_keys(next_key(graph), rows[0])], list(taken)


def tensors_with_rows(graph: Graph, xs: Any) -> tuple[Any, list[SDVariable]]:
    """A list of numbers has no rows to take, so it is one tensor."""
    if isinstance(xs, list | tuple) and xs and all(isinstance(x, int | float) for x in xs):
        xs = as_variable(graph, xs)
    variables = as_variables(graph, xs)
    if not variables:
        raise UsageError("expected at least one tensor in xs")
    common_length(variables)
    return xs, variables
