"""Undoing PyTorch's merging and copying of parameters, which would change what is trained."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Hashable

import attrs
import numpy as np
from onnx import GraphProto

from samediff.graph.dtypes import Array
from samediff.importers.foreign import ForeignGraph, ForeignNode
from samediff.importers.onnx.schemas import OLDEST_OPSET
from samediff.importers.onnx.tensors import Constants
from samediff.importers.weights import floats_of

_FOLDED = re.compile(r"(onnx::MatMul|val)_\d+")  # What the exporters call a value they computed.


def with_the_original_parameters(model: ForeignGraph, proto: GraphProto) -> ForeignGraph:
    shapes = {tensor.name: tuple(tensor.dims) for tensor in proto.initializer}
    return _unmerged(_retied(model, shapes))


def _copy_of_constants(model: ForeignGraph) -> Constants:
    assert isinstance(model.constants, Constants)
    constants = Constants()
    constants.readers.update(model.constants.readers)
    return constants


def _unmerged(model: ForeignGraph) -> ForeignGraph:
    """PyTorch writes a parameter that equals another as an `Identity` of that one."""
    constants, nodes = _copy_of_constants(model), []
    uses = Counter(name for node in model.nodes for name in node.uses)
    for node in model.nodes:
        is_copy = node.op_type == "Identity" and len(node.inputs) == len(node.outputs) == 1
        name = node.inputs[0] if is_copy else ""
        if name in model.constants and name not in model.literals and uses[name] > 1:
            uses[name] -= 1  # The initializer itself stays in use.
            constants.add(node.outputs[0], constants.readers[name])
        else:
            nodes.append(node)
    return attrs.evolve(model, nodes=nodes, constants=constants)


def _retied(model: ForeignGraph, shapes: dict[str, tuple[int, ...]]) -> ForeignGraph:
    """An embedding table that also gives the logits is stored again, transposed and unnamed."""

    def matrices(op_type: str, position: int) -> dict[str, ForeignNode]:
        nodes = (n for n in model.nodes if n.op_type == op_type and len(n.inputs) == 2)
        found = {node.inputs[position]: node for node in nodes}
        return {name: node for name, node in found.items() if len(shapes.get(name, ())) == 2}

    tables = matrices("Gather", 0)
    turned = {shapes[name][::-1] for name in tables}
    copies = {
        name: user
        for name, user in matrices("MatMul", 1).items()
        if _FOLDED.fullmatch(name)
        and shapes[name] in turned
        and name not in tables
        and name not in model.overridable
    }
    if not copies:
        return model
    originals = {_content(floats_of(model, name).T): name for name in tables}
    constants, nodes = _copy_of_constants(model), list(model.nodes)
    for name, user in copies.items():
        value = floats_of(model, name)
        # Matrices that were filled with one number are equal without being tied.
        if (table := originals.get(_content(value))) and value.size and value.min() < value.max():
            del constants.readers[name]
            # It lies in the scope of its user, and so the table belongs to that too.
            scope = user.scope or user.name
            nodes.append(
                ForeignNode("Transpose", name, (table,), (name,), {}, OLDEST_OPSET, scope=scope)
            )
    return attrs.evolve(model, nodes=nodes, constants=constants)


def _content(array: Array) -> Hashable:
    raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return array.dtype, array.shape, hashlib.sha256(raw.data).digest()
