"""The types of an op's results."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from samediff.errors import GraphError, ShapeError, UnsupportedOpError
from samediff.graph.sizes import nested_expressions, open_size
from samediff.graph.types import TensorType, UnknownRank, common_type
from samediff.graph.walk import ancestors

if TYPE_CHECKING:
    from samediff.graph.graph import Graph
    from samediff.graph.op import AnyOp
    from samediff.graph.variable import SDVariable

_MOST_MIXED_TRIALS = 4096


class UnknownLength(UnknownRank):
    """A vector of sizes has a length that is not known before it is fed."""

    def __init__(self, variable: SDVariable) -> None:
        super().__init__(f"the length of {variable.name!r} is not known until it is fed")
        self.variable = variable


def as_tuple(results: Any) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, (tuple, list)) else (results,)


def infer(
    graph: Graph, op: AnyOp, inputs: Sequence[SDVariable], attributes: Mapping[str, Any]
) -> tuple[TensorType, ...]:
    try:
        return _infer(graph, op, inputs, attributes)
    except UnknownLength as unknown:
        return _infer_by_trying_ranks(graph, op, inputs, attributes, unknown.variable)
    except UnknownRank:
        return _infer_by_trying_ranks(graph, op, inputs, attributes)


def _infer(
    graph: Graph, op: AnyOp, inputs: Sequence[SDVariable], attributes: Mapping[str, Any]
) -> tuple[TensorType, ...]:
    if op.type_rule is None:
        with graph.child() as trial:
            results = op.expand(inputs, attributes)
        if not op.is_built_in:
            _check_definition(op, trial, inputs, results)
        return tuple(result.type for result in results)
    found = as_tuple(op.type_rule(**op.signature.arguments(inputs, attributes)))
    types = tuple([type.map_sizes(graph.facts.abbreviate) for type in found])
    if not op.works_on_sizes:
        return types
    known = [variable.type.known for variable in inputs]
    if any(k is None for k in known) or holds_open_sizes(attributes):
        return types
    return (types[0].knowing(op.compute(np, *known, **attributes)),)


def holds_open_sizes(attributes: Mapping[str, Any]) -> bool:
    return any(nested_expressions(tuple(attributes.values())))


def _check_definition(
    op: AnyOp, trial: Graph, inputs: Sequence[SDVariable], results: Sequence[SDVariable]
) -> None:
    operands = set(inputs)
    for variable in ancestors(results, stop=lambda variable: variable.graph is not trial):
        node = variable.node
        if variable.graph is not trial and variable not in operands:
            raise GraphError(
                f"expected an op to use only its operands, got {variable.name!r}; "
                "pass that as an operand, or use sd.function"
            )
        if (
            op.is_elementwise
            and variable.graph is trial
            and node
            and node.inputs
            and not node.op.is_elementwise
        ):
            raise UnsupportedOpError(
                f"expected only elementwise ops in a formula, got {node.op.op_name}; "
                "define this op as a composite"
            )


def _infer_by_trying_ranks(
    graph: Graph,
    op: AnyOp,
    inputs: Sequence[SDVariable],
    attributes: Mapping[str, Any],
    shape_vector: SDVariable | None = None,
) -> tuple[TensorType, ...]:
    """What holds whatever the unknown ranks turn out to be. This spares each rule that case.

    The length of `shape_vector` counts as an unknown rank.
    """
    unknown = list(dict.fromkeys(v for v in inputs if v.type.shape is None or v is shape_vector))
    if not unknown:
        raise ShapeError("expected operands from whose ranks those inside the op follow")
    ranks = range(3 + max([4, *(v.rank for v in inputs if v.type.shape is not None)]))
    errors: list[Exception] = []

    def stand_in(variable: SDVariable, rank: int) -> TensorType:
        shape = (rank,) if variable is shape_vector else tuple(open_size() for _ in range(rank))
        return TensorType(variable.dtype, shape)

    def trials(choices: Iterable[tuple[int, ...]]) -> Iterator[tuple[TensorType, ...]]:
        for choice in choices:
            with graph.child() as trial:
                pairs = zip(unknown, choice, strict=True)
                given = {v: trial.parameter(stand_in(v, rank)) for v, rank in pairs}
                try:
                    types = infer(trial, op, [given.get(v, v) for v in inputs], attributes)
                except (ValueError, IndexError) as error:  # Also from unpacking or indexing sizes.
                    errors.append(error)
                    continue
            yield types

    alike = [(rank,) * len(unknown) for rank in ranks]
    if len(unknown) == 1 and (found := list(trials(alike))):
        merge = functools.partial(common_type, graph.facts)
        return tuple(functools.reduce(merge, types, types[0]) for types in zip(*found, strict=True))
    # With several unknown ranks there are too many cases to speak for all: only dtypes are sure.
    mixed = itertools.islice(itertools.product(ranks, repeat=len(unknown)), _MOST_MIXED_TRIALS)
    for types in trials(itertools.chain(alike, mixed)):
        return tuple(TensorType(type.dtype, None) for type in types)
    raise errors[-1]
