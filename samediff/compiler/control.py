"""Lowering the bodies of control flow into the plan around them, where their shapes allow it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from samediff.compiler.bodies import carried_types, require_same_shapes, taken_from_outside
from samediff.compiler.scans import lower_scan
from samediff.compiler.scopes import NotStatic, PlannedBody, Scope
from samediff.errors import SameDiffError
from samediff.graph.op import AnyOp
from samediff.graph.subgraph import Subgraph
from samediff.graph.types import common_type
from samediff.graph.variable import SDVariable
from samediff.ops.control.branches import cond_op
from samediff.ops.control.loops import (
    scan_rows,
    while_op,
)

if TYPE_CHECKING:
    from samediff.compiler.lowering import LoweredGraph


def lower(
    graph: LoweredGraph, op: AnyOp, inputs: Sequence[SDVariable], attributes: Mapping[str, Any]
) -> tuple[SDVariable, ...] | None:
    """The op's results with planned bodies. None leaves its bodies to be planned as they run."""
    if op not in _LOWERINGS:
        return None
    try:
        return tuple(_LOWERINGS[op](graph, inputs, **attributes))
    except (NotStatic, SameDiffError):
        # An error in a body counts only if that body runs.
        return None


def _lower_while(
    graph: LoweredGraph, operands: Sequence[SDVariable], body: Subgraph
) -> Sequence[SDVariable]:
    initial, given = operands[: len(body.results)], operands[len(body.results) :]
    types, scope = carried_types(graph, body, initial, [v.type for v in given]), Scope(graph.scope)
    with graph.inside(scope):
        carried = [*map(graph.parameter, types)]
        results = body.inline(graph, [*carried, *given])
    require_same_shapes(carried, results)
    outer = taken_from_outside(graph, scope, results)
    planned = PlannedBody((*carried, *outer), tuple(results))
    return graph.add_node(
        while_op, [*initial, *outer], {"body": planned}, [v.type for v in carried]
    )


def _lower_cond(
    graph: LoweredGraph, operands: Sequence[SDVariable], if_true: Subgraph, if_false: Subgraph
) -> Sequence[SDVariable]:
    predicate, *given = operands
    if predicate.stored is not None:
        return (if_true if predicate.stored else if_false).inline(graph, given)
    sides: list[list[SDVariable]] = []
    outer: dict[SDVariable, None] = {}
    for branch in (if_true, if_false):
        with graph.inside(scope := Scope(graph.scope, is_branch=True)):
            sides.append(branch.inline(graph, given))
        outer |= dict.fromkeys(taken_from_outside(graph, scope, sides[-1]))
    require_same_shapes(*sides)
    types = [common_type(graph.facts, a.type, b.type) for a, b in zip(*sides, strict=True)]
    first, second = (PlannedBody(tuple(outer), tuple(results)) for results in sides)
    return graph.add_node(
        cond_op, [predicate, *outer], {"if_true": first, "if_false": second}, types
    )


_LOWERINGS: dict[AnyOp, Callable[..., Sequence[SDVariable]]] = {
    while_op: _lower_while,
    scan_rows: lower_scan,
    cond_op: _lower_cond,
}
