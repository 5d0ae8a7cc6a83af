"""What `import_onnx` does, and a survey by the same steps."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from onnx import GraphProto

from samediff.errors import SameDiffError
from samediff.front import SameDiff
from samediff.importers.assembly import assemble
from samediff.importers.foreign import ForeignGraph, InputType
from samediff.importers.formats import ONNX
from samediff.importers.onnx.cuts import dtype_by_neighbours
from samediff.importers.onnx.parameters import with_the_original_parameters
from samediff.importers.onnx.reading import Reader
from samediff.importers.onnx.schemas import opsets_of
from samediff.importers.onnx.sources import Source, open_model
from samediff.importers.onnx.tensors import input_type
from samediff.importers.options import Options
from samediff.importers.survey import Survey, survey


def import_model(source: Source, options: Options) -> SameDiff:
    file = open_model(source)
    model, proto = Reader(file).read(), file.model.graph
    whole = with_the_original_parameters(model, proto) if options.trainable else model
    return assemble(ONNX, whole, _types_in(proto, model), options)


def survey_model(source: Source, options: Options) -> Survey:
    file = open_model(source)
    model, proto = Reader(file).read(), file.model
    declared = {}
    for value in proto.graph.output:
        with contextlib.suppress(SameDiffError):
            declared[value.name] = input_type(value.type)
    part = model.cut(options.inputs, options.outputs)
    opsets = opsets_of(proto.opset_import).items()
    return survey(
        ONNX,
        with_the_original_parameters(model, proto.graph),
        _types_in(proto.graph, model),
        options,
        ops=(node.op_type for graph in part.nested for node in graph.needed),
        declared=declared,
        details={
            "producer": f"{proto.producer_name} {proto.producer_version}".strip(),
            "opsets": {str(domain or "ai.onnx"): version for domain, version in opsets},
        },
    )


def _types_in(proto: GraphProto, model: ForeignGraph) -> Callable[[str], InputType]:
    declared = {value.name: value.type for value in proto.input}

    def type_of(name: str) -> InputType:
        if name in model.inputs:
            return input_type(declared[name])
        # The shapes that a model declares for its inner tensors are often wrong.
        try:
            before = assemble(ONNX, model, type_of, Options(None, name, None, False, "numpy"))
        except SameDiffError:
            return InputType(dtype_by_neighbours(proto, model, name), None)
        return InputType.of(before[name].type)

    return type_of
