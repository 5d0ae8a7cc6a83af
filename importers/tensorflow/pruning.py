"""Dropping what the outputs do not need, down to single results of branches and loops.

TensorFlow makes those give out their intermediate values, in case a gradient is asked for later.
"""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from samediff.importers.foreign import ForeignGraph, ForeignNode
from samediff.importers.tensorflow.nodes import all_nodes
from samediff.importers.tensorflow.results import is_given


def pruned(graph: ForeignGraph) -> ForeignGraph:
    needs: dict[str, Sequence[str]] = {}
    for node in all_nodes(graph):
        needs |= _needs(node)
    needs |= dict.fromkeys(graph.inputs, ())
    live: set[str] = set()
    pending = list(graph.outputs)
    while pending:
        if (name := pending.pop()) not in live:
            live.add(name)
            pending += needs.get(name, ())
    given = set(graph.inputs)
    nodes = [node for node in graph.nodes if not given.issuperset(live.intersection(node.outputs))]
    return attrs.evolve(graph, nodes=_live_nodes(nodes, live))


def _needs(node: ForeignNode) -> dict[str, Sequence[str]]:
    bodies = list(node.bodies)
    if node.op_type == "While":
        cond, body = bodies
        rows = zip(body.inputs, node.inputs, body.outputs, strict=True)
        carried = {name: [first, later, *cond.outputs] for name, first, later in rows}
        return {**carried, **{o: [name] for o, name in zip(node.outputs, carried, strict=True)}}
    if not bodies:
        return dict.fromkeys(node.outputs, node.inputs)
    results = zip(node.outputs, *(body.outputs for body in bodies), strict=True)
    return {name: [*node.inputs, *chosen] for name, *chosen in results}


def _live_nodes(nodes: Sequence[ForeignNode], live: set[str]) -> list[ForeignNode]:
    return [_live_part(node, live) for node in nodes if not live.isdisjoint(node.outputs)]


def _live_part(node: ForeignNode, live: set[str]) -> ForeignNode:
    bodies = list(node.bodies)
    if not bodies:
        outputs = (
            name if name in live or is_given(node.op_type, node.attributes, i) else ""
            for i, name in enumerate(node.outputs)
        )
        return attrs.evolve(node, outputs=tuple(outputs))
    is_loop = node.op_type == "While"
    deciding = bodies[0].inputs if is_loop else node.outputs

    def kept(names: Sequence[str]) -> tuple[str, ...]:
        return tuple(name for name, key in zip(names, deciding, strict=False) if key in live)

    parts = tuple(
        ForeignGraph(
            kept(body.inputs),
            body.outputs if is_loop and body is bodies[0] else kept(body.outputs),
            _live_nodes(body.nodes, live),
        )
        for body in bodies
    )
    inputs = kept(node.inputs) if is_loop else node.inputs
    return attrs.evolve(
        node, inputs=inputs, outputs=kept(node.outputs), attributes={"bodies": parts}
    )
