"""The dtype of a tensor at which a model is cut, when what makes it cannot be imported."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from onnx import GraphProto, TensorProto, defs

from samediff.graph.dtypes import DType
from samediff.importers.foreign import ForeignGraph, ForeignNode
from samediff.importers.onnx.dtypes import dtype_of
from samediff.importers.onnx.schemas import schema_of


def dtype_by_neighbours(proto: GraphProto, model: ForeignGraph, name: str) -> DType:
    """The standard ties the types of most tensors together. Take the nearest that is declared."""
    values = (*proto.value_info, *proto.output, *proto.input)
    declared = {value.name: value.type.tensor_type.elem_type for value in values}
    tied: dict[str, list[str]] = defaultdict(list)
    allowed: dict[str, list[list[str]]] = defaultdict(list)
    for node in model.nodes:
        if node.op_type == "Cast":
            declared[node.outputs[0]] = node.attributes.get("to", 0)
        for names, types in _groups(node):
            for one, other in zip(names, [*names[1:], names[0]], strict=True):
                tied[one].append(other)
                allowed[one].append(types)
    reached, seen = [name], {name}
    for tensor in reached:
        if tensor in model.constants:
            return model.constants[tensor].dtype
        if declared.get(tensor):
            return dtype_of(declared[tensor])
        reached += (other for other in tied[tensor] if other not in seen)
        seen.update(tied[tensor])
    constraints = [types for tensor in reached for types in allowed[tensor]]
    for usual in ("FLOAT", "INT64", "BOOL", "INT32", "UINT8"):
        if all(f"tensor({usual.lower()})" in types for types in constraints):
            return dtype_of(TensorProto.DataType.Value(usual))
    return dtype_of(TensorProto.FLOAT)


def _groups(node: ForeignNode) -> Iterator[tuple[list[str], list[str]]]:
    """The node's tensors that must share a type, with the types that they may have."""
    domain, _, op_type = node.op_type.rpartition(".")
    if (schema := schema_of(domain, op_type, node.version)) is None:
        return
    groups: dict[str, list[str]] = defaultdict(list)
    for names, formals in ((node.inputs, schema.inputs), (node.outputs, schema.outputs)):
        for position, name in enumerate(names if formals else ()):
            formal: defs.OpSchema.FormalParameter = formals[min(position, len(formals) - 1)]
            if name and formal.is_homogeneous:
                groups[formal.type_str].append(name)
    types = {c.type_param_str: list(c.allowed_type_strs) for c in schema.type_constraints}
    yield from ((group, types.get(key, [key])) for key, group in groups.items())
