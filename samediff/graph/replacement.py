"""Putting one variable in the place of another."""

from __future__ import annotations

from samediff.errors import DTypeError, GraphError, SameDiffError
from samediff.graph import inference
from samediff.graph.named import NamedGraph
from samediff.graph.node import Node
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.graph.walk import nodes_for


def replace(graph: NamedGraph, old: SDVariable, new: SDVariable) -> None:
    """Types downstream are inferred again. If one no longer fits, nothing changes."""
    if graph.current is not graph:
        raise GraphError("expected replace to be called outside all bodies")
    if not new.type.holds_same_as(old.type):
        raise DTypeError(
            f"expected {old.dtype} to replace {old.name!r}, "
            f"got {new.name!r} of {new.dtype}; see sd.cast"
        )
    graph.require_changeable([old])
    spared = set(nodes_for([new]))
    inputs_before: dict[Node, tuple[SDVariable, ...]] = {}
    types_before: dict[SDVariable, TensorType] = {}
    try:
        for node in nodes_for(graph.variables):
            if node in spared or not any(v is old or v in types_before for v in node.inputs):
                continue
            inputs_before[node] = node.inputs
            node.inputs = tuple(new if variable is old else variable for variable in node.inputs)
            types = inference.infer(graph, node.op, node.inputs, node.attributes)
            for output, type in zip(node.outputs, types, strict=True):
                if type != output.type:
                    types_before[output], output.type = output.type, type
    except SameDiffError as error:
        for changed, inputs in inputs_before.items():
            changed.inputs = inputs
        for variable, type in types_before.items():
            variable.type = type
        raise error.within(f"replacing {old.name!r} by {new.name!r}").at(node) from None
    graph.replacements.append((old, new))
    graph.revision += 1
