"""Putting one variable in the place of another."""

from __future__ import annotations

from samediff.errors import DTypeError, GraphError, SameDiffError
from samediff.graph import inference
from samediff.graph.named import NamedGraph
from samediff.graph.node import Node
from samediff.graph.types import TensorType
from samediff.graph.users import Users
from samediff.graph.variable import SDVariable, VariableType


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
    if graph.users is None or not graph.users.fits(graph.variables):
        graph.users = Users()
    users = graph.users
    users.catch_up(graph.variables)
    spared = set(users.between(old, new))
    inputs_before = {node: node.inputs for node in users.of(old) if node not in spared}
    types_before: dict[SDVariable, TensorType] = {}
    try:
        for node in inputs_before:
            node.inputs = tuple(new if variable is old else variable for variable in node.inputs)
        is_local = new.type == old.type
        # A constant's value may show in the types that follow from it.
        has_value = VariableType.CONSTANT in (old.variable_type, new.variable_type)
        for node in inputs_before if is_local and has_value else ():
            is_local &= _types(graph, node) == tuple(output.type for output in node.outputs)
        for node in () if is_local else users.downstream(inputs_before):
            if node in inputs_before or any(v in types_before for v in node.inputs):
                for output, type in zip(node.outputs, _types(graph, node), strict=True):
                    if type != output.type:
                        types_before[output], output.type = output.type, type
    except SameDiffError as error:
        for changed, inputs in inputs_before.items():
            changed.inputs = inputs
        for variable, type in types_before.items():
            variable.type = type
        raise error.within(f"replacing {old.name!r} by {new.name!r}").at(node) from None
    users.move(list(inputs_before), old, new)
    graph.replacements.append((old, new))
    graph.revision += 1


def _types(graph: NamedGraph, node: Node) -> tuple[TensorType, ...]:
    return inference.infer(graph, node.op, node.inputs, node.attributes)
