"""Lowering scans: merging those that share a recurrence, and taking sums out of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs

from samediff.compiler.bodies import carried_types, require_same_shapes, taken_from_outside
from samediff.compiler.scopes import PlannedBody, Scope
from samediff.graph.node import Node
from samediff.graph.sizes import product
from samediff.graph.subgraph import Subgraph
from samediff.graph.variable import SDVariable
from samediff.graph.walk import ancestors
from samediff.ops.arithmetic import add
from samediff.ops.control.calls import after
from samediff.ops.control.loops import (
    common_length,
    row_type,
    scan_rows,
    with_rows,
)
from samediff.ops.primitives.contract import contract
from samediff.ops.primitives.views import regroup, swap_last_axes

if TYPE_CHECKING:
    from samediff.compiler.lowering import LoweredGraph

_MOST_TERMS = 16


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
        outer = taken_from_outside(self.graph, self.scope, results)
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


def lower_scan(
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
    types = carried_types(graph, body, own[:carried], [*rows, *(v.type for v in given)])
    with graph.inside(scope):
        parameters = loop.parameters if loop else [*map(graph.parameter, types + rows)]
        results = body.inline(graph, [*parameters, *given])
    require_same_shapes(parameters[:carried], results)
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
