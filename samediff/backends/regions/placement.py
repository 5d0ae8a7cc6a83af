"""Computing the parts of a joined tensor where they will lie, so that they need no copy."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from samediff.backends.regions.buffers import View
from samediff.compiler.layout import Layout, runs
from samediff.graph.node import Node
from samediff.graph.sizes import product, typical
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.views import join, regroup, with_size

Users: TypeAlias = Mapping[SDVariable, Sequence[Node | None]]
"""None stands for whoever gets the results."""

_LEAST_RUN = 16  # Of elements side by side. A formula that stores fewer would waste its vectors.


def pieces(node: Node, whole: View) -> list[View]:
    """Where the operands of a join lie in its result."""
    axis, rank = node.attributes["axis"], node.output.rank
    starts = node.output.graph.facts.starts(part.sizes[axis] for part in node.inputs)
    return [
        whole.laid_out(whole.layout.windowed(with_size((0,) * rank, axis, at), [1] * rank, x.sizes))
        for x, at in zip(node.inputs, starts, strict=False)
    ]


def users(nodes: Sequence[Node], results: Sequence[SDVariable]) -> Users:
    found: dict[SDVariable, list[Node | None]] = defaultdict(list)
    for node in (*nodes, None):
        for operand in results if node is None else node.inputs:
            found[operand].append(node)
    return found


def places(
    nodes: Sequence[Node], users: Users, given: Mapping[SDVariable, View]
) -> dict[SDVariable, View]:
    """Beside those given, room for the result of each join, and in that for its parts.

    A part that something else uses too is left out.
    """
    found = {x: room for x, room in given.items() if _has_long_runs(room.layout)}
    for node in reversed(nodes):
        rooms: Sequence[View] = ()
        if node.op is join:
            new = View.new(node.output.dtype, node.output.sizes)
            rooms = pieces(node, found.setdefault(node.output, new))
        elif node.op is regroup and (whole := found.get(node.output)):
            layout = whole.layout.regrouped(node.inputs[0].sizes)
            rooms = [whole.laid_out(layout)] if layout else ()
        pairs = zip(node.inputs, rooms, strict=False)
        found |= {
            x: room for x, room in pairs if len(users[x]) == 1 and _has_long_runs(room.layout)
        }
    return found


def _has_long_runs(layout: Layout) -> bool:
    layout = layout.squeezed()
    if layout.strides[-1:] != (1,):
        return False
    last = runs(layout.shape, [layout.strides])[-1]
    return typical(product(layout.shape[last.start :])) >= _LEAST_RUN
