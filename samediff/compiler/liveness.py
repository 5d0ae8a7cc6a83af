"""Dropping from planned loops and branches all that nothing uses.

A loop's gradient asks for more saved values than its primitives turn out to need.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, TypeVar

from samediff.compiler.scopes import PlannedBody
from samediff.graph.node import Node
from samediff.graph.variable import SDVariable
from samediff.graph.walk import nodes_for
from samediff.ops.control.branches import cond_op
from samediff.ops.control.loops import while_op

T = TypeVar("T")


def drop_unused(results: Sequence[SDVariable]) -> None:
    """Change in place the nodes that compute the results."""
    _live(results, (), commit=True)


def _live(
    results: Sequence[SDVariable], parameters: Collection[SDVariable], *, commit: bool
) -> set[SDVariable]:
    live = set(results)
    for node in reversed(nodes_for(results, set(parameters).__contains__)):
        if wanted := {i for i, output in enumerate(node.outputs) if output in live}:
            is_planned = any(isinstance(body, PlannedBody) for body in node.attributes.values())
            live.update(_used_inputs(node, wanted, commit=commit) if is_planned else node.inputs)
    return live


def _at(items: Sequence[T], positions: Collection[int]) -> tuple[T, ...]:
    return tuple(items[i] for i in sorted(positions))


def _used_inputs(node: Node, wanted: set[int], *, commit: bool) -> Sequence[SDVariable]:
    bodies = {name: body for name, body in node.attributes.items() if isinstance(body, PlannedBody)}
    carried = len(node.outputs) if node.op is while_op else node.attributes.get("carried", 0)

    def used_parameters(*, commit: bool) -> set[int]:
        used = {i for i in wanted if i < carried}
        for body in bodies.values():
            live = _live(_at(body.results, wanted), body.parameters, commit=commit)
            used.update(i for i, parameter in enumerate(body.parameters) if parameter in live)
        return used

    if node.op is while_op:
        wanted.add(0)
    used = used_parameters(commit=False)
    while missing := {i for i in used if i < carried} - wanted:
        wanted |= missing
        used = used_parameters(commit=False)
    skipped = 1 if node.op is cond_op else 0  # The condition is no parameter of the branches.
    inputs = (*node.inputs[:skipped], *_at(node.inputs[skipped:], used))
    if commit:
        used_parameters(commit=True)
        changed: dict[str, Any] = {
            name: PlannedBody(_at(body.parameters, used), _at(body.results, wanted))
            for name, body in bodies.items()
        }
        if "scanned" in node.attributes:
            changed["carried"] = sum(i < carried for i in used)
            changed["scanned"] = sum(
                carried <= i < carried + node.attributes["scanned"] for i in used
            )
        node.inputs, node.outputs = inputs, _at(node.outputs, wanted)
        node.attributes = {**node.attributes, **changed}
    return inputs
