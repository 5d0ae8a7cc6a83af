"""What the steps that reshape a graph have in common.

Until `effects` has run, a node also gives the tensor "^name", which stands for its having run.
Control inputs are such tensors, so walks follow them as they do all others.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import attrs

from samediff.importers.foreign import ForeignGraph, ForeignNode

NESTING_LIMIT = 32
TENSOR_LIMIT = 2_000_000
NAMES_LIMIT = 2**28
COMPLEX_MARK = " with complex "


def is_control(name: str) -> bool:
    return name.startswith("^")


def data(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(name for name in names if not is_control(name))


def controls(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(filter(is_control, names))


def tensor_name(name: str) -> str:
    """A node's first result goes by the node's own name."""
    return name.removesuffix(":0")


def complex_name(op_type: str, *attributes: str) -> str:
    """That of an op where these attributes are complex dtypes."""
    return op_type + COMPLEX_MARK + " and ".join(attributes)


def make(op_type: str, output: str, inputs: Iterable[str] = (), **attributes: Any) -> ForeignNode:
    """A node with one result."""
    return ForeignNode(op_type, output.lstrip("^"), tuple(inputs), (output,), attributes)


def refusal(name: str, problem: str) -> ForeignNode:
    """Stands for a tensor that cannot be imported, which matters only if it is needed."""
    return ForeignNode("Identity", name, (), (name,), problems=(problem,))


def refused(node: ForeignNode, problem: str) -> ForeignNode:
    """As `refusal`, for all that the node gives."""
    problems = (f"{node.op_type} {problem}",)
    return attrs.evolve(node, op_type="Identity", inputs=(), attributes={}, problems=problems)


def all_nodes(graph: ForeignGraph) -> Iterator[ForeignNode]:
    """In the order of their listing, with each body's before the node that holds it."""
    for node in graph.nodes:
        for body in node.bodies:
            yield from all_nodes(body)
        yield node


def with_bodies(node: ForeignNode, change: Callable[[ForeignGraph], ForeignGraph]) -> ForeignNode:
    bodies = tuple(map(change, node.bodies))
    return attrs.evolve(node, attributes={**node.attributes, "bodies": bodies}) if bodies else node


def upstream(producers: Mapping[str, ForeignNode], names: Iterable[str]) -> list[ForeignNode]:
    """Those of the producers that the tensors depend on, in no order. They may form cycles."""
    found: dict[ForeignNode, None] = {}
    pending = list(names)
    while pending:
        node = producers.get(pending.pop())
        if node is not None and node not in found:
            found[node] = None
            pending += node.uses
    return list(found)


def producers_of(nodes: Iterable[ForeignNode], but: Sequence[str] = ()) -> dict[str, ForeignNode]:
    left_out = set(but)
    return {name: node for node in nodes for name in node.outputs if name not in left_out}


class Index:
    """Where each tensor comes from, in a graph that is in order and has no name twice."""

    def __init__(self, graph: ForeignGraph) -> None:
        self.producers = producers_of(all_nodes(graph), but=graph.inputs)
        self._origins: dict[str, str] = {}
        for name, node in self.producers.items():
            if node.op_type == "Identity" and data(node.inputs) and not is_control(name):
                self._origins[name] = self.origin(node.inputs[0])

    def origin(self, name: str) -> str:
        """The tensor of which this one is another name."""
        return self._origins.get(name, name)

    def maker(self, name: str, *op_types: str) -> ForeignNode | None:
        """The node that computes the tensor, if it has one of these ops."""
        node = self.producers.get(self.origin(name))
        return node if node and node.op_type in op_types else None

    def strings(self, name: str) -> list[str]:
        """Those that the tensor holds, if it is a constant."""
        node = self.maker(name, "Const")
        held = node.attributes["value"].string_val if node else ()
        return [string.decode(errors="replace") for string in held]
