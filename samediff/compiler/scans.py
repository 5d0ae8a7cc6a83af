"""Lowering scans: merging those that share a recurrence, and taking sums out of them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs

from samediff.compiler.bodies import carried_types, require_same_shapes, taken_from_outside
from samediff.compiler.scopes import PlannedBody, Scope
from samediff.graph.node import Node
from samediff.graph.sizes import product, typical
from samediff.graph.subgraph import Subgraph
from samediff.graph.variable import SDVariable
from samediff.graph.walk import ancestors
from samediff.ops.control.calls import after
from samediff.ops.control.loops import (
    common_length,
    row_type,
    scan_rows,
    with_rows,
)
from samediff.ops.elementwise.arithmetic import add, negative
from samediff.ops.elementwise.casting import convert
from samediff.ops.primitives.contract import contract
from samediff.ops.primitives.reduce import reduce
from samediff.ops.primitives.take import untake
from samediff.ops.primitives.views import (
    merge_axes,
    move_axis,
    permute,
    regroup,
    swap_last_axes,
    unwindow,
)

if TYPE_CHECKING:
    from samediff.compiler.lowering import LoweredGraph

_MOST_TERMS = 16
_LEAST_HOISTED_PRODUCT = 1024
_SPARSE = 8  # A window counts as small if this many of it fit.
_LINEAR = (regroup, permute, negative, convert)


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
        """A carried sum, computed after the loop from stacked values, if that is faster."""
        terms = _terms(self.carries[position])
        added = [term for term in terms if term is not self.parameters[position]]
        if len(added) + 1 != len(terms) or not all(map(self._is_better_outside, added)):
            return None
        return functools.reduce(add, map(self._sum_over_passes, added), self.node.inputs[position])

    def _is_better_outside(self, term: SDVariable) -> bool:
        # One long product beats many short ones, and a few rows are best scattered only once.
        node = term.node
        while node and node.op in _LINEAR:
            node = node.inputs[0].node
        if node is None or any(self.graph.scope_of[x] is not self.scope for x in node.inputs[:1]):
            return False
        if node.op is unwindow:
            return _SPARSE * typical(product(node.inputs[0].sizes)) <= typical(product(term.sizes))
        is_varying = all(self.graph.scope_of[x] is self.scope for x in node.inputs)
        if node.op is contract and node.output.rank == 2:
            # A small total stays in cache, and costs less to add to than its factors do to stack.
            return is_varying and typical(product(term.sizes)) >= _LEAST_HOISTED_PRODUCT
        return is_varying and node.op is untake and node.attributes["kind"] == "sum"

    def _sum_over_passes(self, term: SDVariable) -> SDVariable:
        node = term.node
        assert node is not None
        if node.op is contract:
            with self.graph.inside(self.scope):
                a = swap_last_axes(node.inputs[0])
            return contract(swap_last_axes(self._all_rows(a)), self._all_rows(node.inputs[1]))
        if node.op is untake:
            axis, (x, indices) = node.attributes["axis"], node.inputs
            return untake(
                self._end_to_end(x, axis), self._end_to_end(indices, 0), **node.attributes
            )
        (x,) = node.inputs
        if node.op is unwindow:
            inner = regroup(reduce(self._all_passes(x), "sum", [0]), x.sizes)
        else:
            inner = self._sum_over_passes(x)
        return self.graph.apply(node.op, [inner], node.attributes)[0]

    def _all_passes(self, x: SDVariable) -> SDVariable:
        return self._scanned[x] if x in self._scanned else self.stacked(x)

    @functools.cached_property
    def _scanned(self) -> dict[SDVariable, SDVariable]:
        count = len(self.carries)
        return dict(zip(self.parameters[count:], self.node.inputs[count:], strict=False))

    def _all_rows(self, x: SDVariable) -> SDVariable:
        """Of a matrix in all passes. Example by example, they stay with their thread."""
        if self.graph.multiplies_in_place:
            return merge_axes(move_axis(self._all_passes(x), 0, 1), 0)
        return self._end_to_end(x, 0)

    def _end_to_end(self, x: SDVariable, axis: int) -> SDVariable:
        """The values of all passes, joined along an axis."""
        return merge_axes(move_axis(self._all_passes(x), 0, axis), axis)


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
    key = ((recurrence or body).form, carried, scanned, reverse, *map(id, operands))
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
        loop.complete()
    return outputs
