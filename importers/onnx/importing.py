"""What `import_onnx` does."""

from __future__ import annotations

import os

import onnx

from samediff.front import SameDiff
from samediff.importers.assembly import InputType, assemble
from samediff.importers.formats import ONNX
from samediff.importers.onnx.dtypes import dtype_of
from samediff.importers.onnx.reading import Reader
from samediff.importers.options import Options


def import_model(
    source: str | os.PathLike[str] | bytes | onnx.ModelProto, options: Options
) -> SameDiff:
    if isinstance(source, bytes):
        source = onnx.load_from_string(source)
    model = source if isinstance(source, onnx.ModelProto) else onnx.load(source)
    declared = {value.name: value.type.tensor_type for value in model.graph.input}

    def type_of(name: str) -> InputType:
        type = declared[name]
        shape = [d.dim_value if d.HasField("dim_value") else None for d in type.shape.dim]
        return InputType(dtype_of(type.elem_type), shape if type.HasField("shape") else None)

    return assemble(ONNX, Reader(model).graph(model.graph), type_of, options)
