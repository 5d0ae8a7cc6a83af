"""Lowering the bodies of control flow into the plan around them, where their shapes allow it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from samediff.compiler.scopes import NotStatic, PlannedBody, Scope
from samediff.errors import SameDiffError
from samediff.graph.node import Node
from samediff.graph.op import AnyOp
from samediff.graph.sizes import product
from samediff.graph.subgraph import Subgraph
from samediff.graph.types import TensorType, common_type, may_be_equal
from samediff.graph.variable import SDVariable
from samediff.graph.walk import ancestors
from samediff.ops.arithmetic import add
from samediff.ops.control.branches import cond_op
from samediff.ops.control.calls import after
from samediff.ops.control.loops import (
    common_length,
    row_type,
    scan_rows,
    settled_types,
    while_op,
    with_rows,
)
from samediff.ops.primitives.contract import contract
from samediff.ops.primitives.views import regroup, swap_last_axes

if TYPE_CHECKING:
    from samediff.compiler.lowering import LoweredGraph

_MOST_TERMS = 16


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
    return graph.add_node(
        while_op, [*initial, *outer], {"body": planned}, [v.type for v in carried]
    )


@attrs.define
class _Scan:
    """A planned scan, to which later ones with the same recurrence add their results."""

    graph: LoweredGraph
    scope: Scope
    node: Node
    parameters: list[SDVariable]
    carries: list[SDVariable]
    stacks: dict[SDVariable, SDVariable] = attrs.Factory(dict)

    def stacked(self, variable: SDVariable) -> SDVariable:
        """The values that a variable of the body takes, as the rows of a result."""
        if variable not in self.stacks:
            with self.graph.inside(self.scope.parent or self.graph.top):
                type = with_rows(self.node.attributes["length"], variable.type)
                self.stacks[variable] = self.graph.result_of(self.node, type)
        return self.stacks[variable]

    def complete(self) -> None:
        """Bring the node up to date with what has been stacked."""
        node, results = self.node, (*self.carries, *self.stacks)
        outer = _outer_variables(self.graph, self.scope, results)
        node.inputs = (*node.inputs[: len(self.parameters)], *outer)
        node.outputs = (*node.outputs[: len(self.carries)], *self.stacks.values())
        node.attributes = {
            **node.attributes,
            "body": PlannedBody((*self.parameters, *outer), results),
        }

    def total_outside(self, position: int) -> SDVariable | None:
        """A sum of products over all passes as one long product each, which is far faster."""
        count = len(self.carries)
        scanned = dict(zip(self.parameters[count:], self.node.inputs[count:], strict=False))
        terms = _terms(self.carries[position])
        products = [
            term.node for term in terms if term.node and term.op is contract and term.rank == 2
        ]
        if len(products) + 1 != len(terms) or self.parameters[position] not in set(terms):
            return None
        with self.graph.inside(self.scope):
            factors = [(swap_last_axes(node.inputs[0]), node.inputs[1]) for node in products]
        if any(self.graph.scope_of[x] is not self.scope for pair in factors for x in pair):
            return None
        stacks = [
            [scanned[x] if x in scanned else self.stacked(x) for x in pair] for pair in factors
        ]
        self.complete()
        total = self.node.inputs[position]
        for pair in stacks:
            a, b = (regroup(x, (product(x.sizes[:2]), x.sizes[2])) for x in pair)
            total += contract(swap_last_axes(a), b)
        return total


def _terms(total: SDVariable) -> list[SDVariable]:
    """What is added up, without broadcasting, to give the variable."""
    terms, pending = [], [total]
    while pending:
        node = (term := pending.pop()).node
        if node and node.op is add and all(x.sizes == total.sizes for x in node.inputs):
            pending += node.inputs
        else:
            terms.append(term)
        if len(terms) > _MOST_TERMS:
            return [total]
    return terms


def _lower_scan(
    graph: LoweredGraph,
    operands: Sequence[SDVariable],
    body: Subgraph,
    carried: int,
    scanned: int,
    reverse: bool,
    recurrence: Subgraph | None,
    totals: Sequence[int],
    length: None,
) -> Sequence[SDVariable]:
    own, given = operands[: carried + scanned], operands[carried + scanned :]
    key = (recurrence or body, reverse, *map(id, operands))
    loop: _Scan | None = graph.scope.find(key)
    scope = loop.scope if loop else Scope(graph.scope)
    rows = [*map(row_type, own[carried:])]
    types = _carried_types(graph, body, own[:carried], [*rows, *(v.type for v in given)])
    with graph.inside(scope):
        parameters = loop.parameters if loop else [*map(graph.parameter, types + rows)]
        results = body.inline(graph, [*parameters, *given])
    _require_same_shapes(parameters[:carried], results)
    if loop is None:
        count = common_length(own[carried:])
        attributes = {"carried": carried, "scanned": scanned, "reverse": reverse, "length": count}
        node = Node(scan_rows, tuple(own), attributes, graph.source)
        node.outputs = tuple(graph.result_of(node, v.type) for v in parameters[:carried])
        loop = graph.scope.computed[key] = _Scan(graph, scope, node, parameters, results[:carried])
    outputs = [*loop.node.outputs[:carried], *map(loop.stacked, results[carried:])]
    loop.complete()
    # That would keep for all passes what `recompute` was asked not to keep.
    if not any(v.op is after for v in ancestors(results, lambda v: graph.scope_of[v] is not scope)):
        for position in totals:
            if (total := loop.total_outside(position)) is not None:
                outputs[position] = total
    return outputs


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
    return graph.add_node(
        cond_op, [predicate, *outer], {"if_true": first, "if_false": second}, types
    )


_LOWERINGS: dict[AnyOp, Callable[..., Sequence[SDVariable]]] = {
    while_op: _lower_while,
    scan_rows: _lower_scan,
    cond_op: _lower_cond,
}
