"""The running statistics of batch norm, which a step updates instead of training them."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from samediff.errors import GraphError, SameDiffError, UnsupportedOpError
from samediff.graph.dtypes import FLOAT16
from samediff.graph.graph import Graph
from samediff.graph.node import Node
from samediff.graph.op import AnyOp
from samediff.graph.sizes import open_size
from samediff.graph.subgraph import Subgraph, trace
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.graph.walk import nodes_for
from samediff.ops.checks import finite
from samediff.ops.control.batching import batched
from samediff.ops.control.calls import call, recompute_op
from samediff.ops.networks.batch_normalization import batch_norm, moved_statistics

_MOST_AXES = 6


class Statistics:
    """Those that a loss depends on. Their new values are declared in `step`.

    Attributes:
        held: All of them, those of frozen layers too.
        updates: The new value of each that changes.
    """

    def __init__(self, step: Graph, loss: SDVariable, fed: Collection[SDVariable]) -> None:
        self._step, self._fed = step, fed
        self.held: set[SDVariable] = set()
        self.updates: dict[SDVariable, SDVariable] = {}
        self._visit([loss], fed)

    def _visit(self, results: Sequence[SDVariable], given: Collection[SDVariable]) -> None:
        nodes = nodes_for(results, given.__contains__)
        for node in sorted(nodes, key=lambda node: node.declared.serial):
            found = list(_statistics(self._step, node))
            self.held.update(variable for variable, _ in found if variable is not None)
            if not any(moves for _, moves in found):
                continue
            if node.op is batch_norm:
                self._update(node)
            elif node.op in (call, recompute_op):
                # The plan merges this copy of the body with the original.
                self._visit(node.op.expand(node.inputs, node.attributes), set(node.inputs))
            else:
                raise UnsupportedOpError(
                    "fitting cannot update the running statistics of a batch_norm inside a loop, "
                    "a branch, vmap or an op's definition; declare it outside or in sd.function, "
                    "or give it frozen=True or no running statistics"
                ).at(node.declared)

    def _update(self, node: Node) -> None:
        x, *_, mean, variance = node.inputs
        for variable in (mean, variance):
            is_kept = variable.stored is not None and variable.graph is self._step.root
            if not is_kept or variable in self._fed or mean is variance:
                raise GraphError(
                    "expected each running statistic to be an sd.var or sd.constant of its own "
                    f"that is not fed, so that fitting can update it, got {variable!r}"
                ).at(node.declared)
        before = (self.updates.get(variable, variable) for variable in (mean, variance))
        settings = {name: node.attributes[name] for name in ("axis", "momentum")}
        with self._step.deriving_from(node):
            after = self._step.apply(moved_statistics, [x, *before], settings)
            after = tuple(map(_within_range, after))
        self.updates.update(zip((mean, variance), after, strict=True))


def _within_range(statistic: SDVariable) -> SDVariable:
    """A variance overflows float16 long before the loss shows anything."""
    if statistic.dtype != FLOAT16:
        return statistic
    problem = "a running statistic would be {value}, so nothing was changed; declare it as float32"
    return finite(statistic, problem)


def _statistics(graph: Graph, node: Node) -> Iterator[tuple[SDVariable | None, bool]]:
    """Each that the node uses, and whether it should move. None is one that is made inside it."""
    op, attributes, types = node.op, node.attributes, [v.type for v in node.inputs]
    while op is batched:
        types = [t.row if rows else t for t, rows in zip(types, attributes["mask"], strict=True)]
        op, attributes = attributes["op"], dict(attributes["attributes"])
    if op is batch_norm and "running_mean" not in attributes:
        yield from ((variable, not attributes["frozen"]) for variable in node.inputs[-2:])
    for body in _bodies(graph, op, types, attributes):
        operands = dict(zip(reversed(body.parameters), reversed(node.inputs), strict=False))
        for inner in nodes_for(body.results):
            for variable, moves in _statistics(graph, inner):
                yield None if variable is None else operands.get(variable), moves


def _bodies(
    graph: Graph, op: AnyOp, types: Sequence[TensorType], attributes: Mapping[str, Any]
) -> list[Subgraph]:
    if op.is_built_in or op.is_primitive or op.is_elementwise:
        return [body for body in attributes.values() if isinstance(body, Subgraph)]
    # A user's composite shows its ops once it has ranks, and any that it accepts will do.
    for rank in range(_MOST_AXES + 1):
        shape = tuple(open_size() for _ in range(rank))
        ranked = [
            t if t.element or t.shape is not None else TensorType(t.dtype, shape) for t in types
        ]
        with contextlib.suppress(SameDiffError, ValueError, IndexError):
            return [trace(graph, ranked, lambda inputs: op.expand(inputs, attributes))[0]]
    return []
