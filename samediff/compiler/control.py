"""Lowering the bodies of control flow into the plan around them, where their shapes allow it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from samediff.compiler.scopes import NotStatic, PlannedBody, Scope
from samediff.errors import SameDiffError
from samediff.graph.op import AnyOp
from samediff.graph.subgraph import Subgraph
from samediff.graph.types import may_be_equal
from samediff.graph.variable import SDVariable
from samediff.graph.walk import ancestors
from samediff.ops.control.loops import while_op

if TYPE_CHECKING:
    from samediff.compiler.lowering import LoweredGraph


def lower(
    graph: LoweredGraph, op: AnyOp, inputs: Sequence[SDVariable], attributes: Mapping[str, Any]
) -> tuple[SDVariable, ...] | None:
    """The op's results with planned bodies. None leaves its bodies to be planned as they run."""
    if op not in _LOWERINGS:
        return None
    try:
        return _LOWERINGS[op](graph, inputs, **attributes)
    except (NotStatic, SameDiffError):
        # An error in a body counts only if that body runs.
        return None


def _require_same_shapes(a: Sequence[SDVariable], b: Sequence[SDVariable]) -> None:
    pairs = zip(a, b, strict=False)
    if not all(may_be_equal(x.graph.facts, x.sizes, y.sizes) for x, y in pairs):
        raise NotStatic


def _outer_variables(
    graph: LoweredGraph, scope: Scope, results: Sequence[SDVariable]
) -> list[SDVariable]:
    def is_outer(variable: SDVariable) -> bool:
        return graph.scope_of[variable] is not scope

    # Single numbers stay in the body, where they can become part of its code.
    used = ancestors(results, stop=is_outer)
    return [v for v in used if is_outer(v) and (v.stored is None or v.stored.size != 1)]


def _lower_while(
    graph: LoweredGraph, operands: Sequence[SDVariable], body: Subgraph
) -> tuple[SDVariable, ...]:
    initial, scope = operands[: len(body.results)], Scope(graph.scope)
    with graph.inside(scope):
        carried = [graph.parameter(variable.type.plain) for variable in initial]
        results = body.inline(graph, [*carried, *operands[len(initial) :]])
    _require_same_shapes(carried, results)
    outer = _outer_variables(graph, scope, results)
    planned = PlannedBody((*carried, *outer), tuple(results))
    return graph.add_node(
        while_op, [*initial, *outer], {"body": planned}, [v.type for v in carried]
    )


_LOWERINGS: dict[AnyOp, Any] = {while_op: _lower_while}
