"""What `import_onnx` does."""

from __future__ import annotations

import attrs

from samediff.errors import SameDiffError
from samediff.front import SameDiff
from samediff.graph.types import TensorType, public_shape
from samediff.importers.assembly import assemble
from samediff.importers.foreign import InputType
from samediff.importers.formats import ONNX
from samediff.importers.onnx.cuts import dtype_by_neighbours
from samediff.importers.onnx.parameters import with_the_original_parameters
from samediff.importers.onnx.reading import Reader
from samediff.importers.onnx.sources import Source, open_model
from samediff.importers.onnx.tensors import input_type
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

    whole = with_the_original_parameters(model, proto) if options.trainable else model
    return assemble(ONNX, whole, type_of, options)


def _as_input(type: TensorType) -> InputType:
    if type.element is not None:
        item = _as_input(type.element)
        is_list = item.is_list or not type.is_optional
        return attrs.evolve(item, is_list=is_list, is_optional=type.is_optional)
    return InputType(type.dtype, None if type.shape is None else public_shape(type.shape))
