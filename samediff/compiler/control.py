"""Lowering the bodies of control flow into the plan around them, where their shapes allow it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from samediff.graph.node import Node
from samediff.ops.control.branches import cond_op
from samediff.compiler.scopes import NotStatic, PlannedBody, Scope
from samediff.errors import SameDiffError
from samediff.graph.op import AnyOp
from samediff.graph.subgraph import Subgraph
from samediff.graph.types import TensorType, common_type, may_be_equal
from samediff.graph.variable import SDVariable
from samediff.graph.walk import ancestors
from samediff.ops.control.loops import common_length, row_type, scan_rows, settled_types, while_op, with_rows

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
    return [v for v in ancestors(results, stop=is_outer) if is_outer(v) and not v.is_number]


def _carried_types(
    graph: LoweredGraph, body: Subgraph, initial: Sequence[SDVariable], others: Sequence[TensorType]
) -> list[TensorType]:
    """Tensors must keep their shapes, while what is known of a list's items may have to loosen."""
    types = [variable.type.plain for variable in initial]
    if not any(type.element for type in types):
        return types
    settled, _ = settled_types(graph, body, types, others)
    return [loose if type.element else type for type, loose in zip(types, settled, strict=True)]


def _lower_while(
    graph: LoweredGraph, operands: Sequence[SDVariable], body: Subgraph
) -> Sequence[SDVariable]:
    initial, given = operands[: len(body.results)], operands[len(body.results) :]
    types, scope = _carried_types(graph, body, initial, [v.type for v in given]), Scope(graph.scope)
    with graph.inside(scope):
        carried = [*map(graph.parameter, types)]
        results = body.inline(graph, [*carried, *given])
    _require_same_shapes(carried, results)
    outer = _outer_variables(graph, scope, results)
    planned = PlannedBody((*carried, *outer), tuple(results))
    return graph.add_node(while_op, [*initial, *outer], {"body": planned}, [v.type for v in carried])


@attrs.define
class _Scan:
    """A planned scan, to which later ones with the same recurrence add their results."""

    scope: Scope
    parameters: list[SDVariable]
    node: Node
    carries: list[SDVariable] = attrs.Factory(list)
    stacks: dict[SDVariable, SDVariable] = attrs.Factory(dict)


def _lower_scan(
    graph: LoweredGraph,
    operands: Sequence[SDVariable],
    body: Subgraph,
    carried: int,
    scanned: int,
    reverse: bool,
    recurrence: Subgraph | None,
    length: None,
) -> Sequence[SDVariable]:
    own, given = operands[: carried + scanned], operands[carried + scanned :]
    count = common_length(own[carried:])
    key = (recurrence or body, reverse, *map(id, operands))
    loop: _Scan | None = graph.scope.find(key)
    if loop is None:
        rows = [*map(row_type, own[carried:])]
        types = _carried_types(graph, body, own[:carried], [*rows, *(v.type for v in given)])
        with graph.inside(scope := Scope(graph.scope)):
            loop = _Scan(scope, [*map(graph.parameter, types + rows)], Node(scan_rows, (), {}, graph.source))
    with graph.inside(loop.scope):
        results = body.inline(graph, [*loop.parameters, *given])
    _require_same_shapes(loop.parameters[:carried], results)

    node, home = loop.node, loop.scope.parent or graph.top
    with graph.inside(home):
        if key not in home.computed:
            home.computed[key], loop.carries = loop, results[:carried]
            node.outputs = tuple(graph.result_of(node, v.type) for v in loop.parameters[:carried])
        for y in results[carried:]:
            if y not in loop.stacks:
                loop.stacks[y] = graph.result_of(node, with_rows(count, y.type))
    outer = _outer_variables(graph, loop.scope, [*loop.carries, *loop.stacks])
    planned = PlannedBody((*loop.parameters, *outer), (*loop.carries, *loop.stacks))
    node.inputs, node.outputs = (*own, *outer), (*node.outputs[:carried], *loop.stacks.values())
    node.attributes = {"body": planned, "carried": carried, "scanned": scanned, "reverse": reverse, "length": count}
    return [*node.outputs[:carried], *(loop.stacks[y] for y in results[carried:])]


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
        outer |= dict.fromkeys(_outer_variables(graph, scope, sides[-1]))
    _require_same_shapes(*sides)
    types = [common_type(graph.facts, a.type, b.type) for a, b in zip(*sides, strict=True)]
    first, second = (PlannedBody(tuple(outer), tuple(results)) for results in sides)
    return graph.add_node(cond_op, [predicate, *outer], {"if_true": first, "if_false": second}, types)


_LOWERINGS: dict[AnyOp, Callable[..., Sequence[SDVariable]]] = {
    while_op: _lower_while,
    scan_rows: _lower_scan,
    cond_op: _lower_cond,
}
