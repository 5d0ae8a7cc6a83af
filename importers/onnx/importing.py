"""What `import_onnx` does."""

from __future__ import annotations

from collections import Counter

import attrs

from samediff.errors import SameDiffError
from samediff.front import SameDiff
from samediff.graph.types import TensorType, public_shape
from samediff.importers.assembly import assemble
from samediff.importers.foreign import ForeignGraph, InputType
from samediff.importers.formats import ONNX
from samediff.importers.onnx.cuts import dtype_by_neighbours
from samediff.importers.onnx.reading import Reader
from samediff.importers.onnx.sources import Source, open_model
from samediff.importers.onnx.tensors import Constants, input_type
from samediff.importers.options import Options


def import_model(source: Source, options: Options) -> SameDiff:
    file = open_model(source)
    model, proto = Reader(file).read(), file.model.graph
    declared = {value.name: value.type for value in proto.input}

    def type_of(name: str) -> InputType:
        if name in model.inputs:
            return input_type(declared[name])
        # The shapes that a model declares for its inner tensors are often wrong.
        try:
            before = assemble(ONNX, model, type_of, Options(None, name, None, False, "numpy"))
        except SameDiffError:
            return InputType(dtype_by_neighbours(proto, model, name), None)
        return _as_input(before[name].type)

    return assemble(ONNX, _unmerged(model) if options.trainable else model, type_of, options)


def _as_input(type: TensorType) -> InputType:
    if type.element is not None:
        item = _as_input(type.element)
        is_list = item.is_list or not type.is_optional
        return attrs.evolve(item, is_list=is_list, is_optional=type.is_optional)
    return InputType(type.dtype, None if type.shape is None else public_shape(type.shape))


def _unmerged(model: ForeignGraph) -> ForeignGraph:
    """PyTorch writes a parameter that equals another as an `Identity` of that one."""
    assert isinstance(model.constants, Constants)
    constants, nodes = Constants(), []
    constants.readers.update(model.constants.readers)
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
