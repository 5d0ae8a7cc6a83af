"""Writing an exported graph as a model file, with a file of weights beside it if it is large."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np
import onnx
from onnx import defs, helper, numpy_helper

from samediff import interrupts
from samediff.files import replacing
from samediff.graph.arrays import on_host
from samediff.graph.dtypes import INT64, Array, is_narrow
from samediff.graph.types import TensorType, public_shape
from samediff.importers.onnx.dtypes import number_of
from samediff.importers.onnx.export.values import OPTIONAL, Body, Operation, Value, all_operations

Bytes: TypeAlias = bytes | memoryview

_USUAL_OPSET = 21
_LATER_DTYPES = {"float4_e2m1fn": 23, "float8_e8m0fnu": 24, "int2": 25, "uint2": 25}

LARGEST_FILE = 2**31 - 1  # Protobuf's limit, in bytes.
_LEAST_EXTERNAL = 1024  # Bytes. Shape inference needs the small tensors at hand.
_ALIGNMENT = 2**16  # So that a runtime can map the weights on any system.
_LEAST_ALIGNED = 2**20


def write_model(graph: Body, path: str | os.PathLike[str]) -> None:
    names, opsets = _Names(graph), [helper.make_opsetid("", _opset(graph))]
    header = onnx.ModelProto(
        opset_import=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="samediff",
    )
    nodes = _graph(graph, "samediff", names).SerializeToString()
    tensors = [
        (
            onnx.TensorProto(name=names[v], data_type=number_of(v.dtype), dims=v.array.shape),
            _content(v.array),
        )
        for v in graph.captured
        if v.array is not None
    ]

    def model() -> list[Bytes]:
        """Framed here, as protobuf would copy the weights into its message and out again."""
        parts: list[Bytes] = [nodes]
        for tensor, content in tensors:
            raw = [] if tensor.external_data else _field(tensor.RAW_DATA_FIELD_NUMBER, [content])
            whole = [tensor.SerializeToString(), *raw]
            parts += _field(onnx.GraphProto.INITIALIZER_FIELD_NUMBER, whole)
        return [header.SerializeToString(), *_field(header.GRAPH_FIELD_NUMBER, parts)]

    # The weights take their place first, so that no model points at a file that is not there.
    with interrupts.holding(), contextlib.ExitStack() as files:
        file = files.enter_context(replacing(path))
        if sum(map(len, model())) > LARGEST_FILE:
            beside = data_path(path)
            data = files.enter_context(replacing(beside))
            for tensor, content in tensors:
                if len(content) >= _LEAST_EXTERNAL:
                    _write_external(tensor, content, data, beside.name)
        file.writelines(model())
        file.flush()
        os.fsync(file.fileno())  # A full disk shows before either file has been replaced.
        _put_in_place(files)


def data_path(path: str | os.PathLike[str]) -> Path:
    """Where the weights go, if they are too large for the model's own file."""
    return Path(os.path.realpath(path) + ".data")


@interrupts.atomic
def _put_in_place(files: contextlib.ExitStack[Any]) -> None:
    """Ctrl-C in between would leave an earlier model with these weights."""
    files.close()


def _field(number: int, parts: list[Bytes]) -> list[Bytes]:
    """A field of protobuf that holds bytes or a message."""
    length, prefix = sum(map(len, parts)), [number << 3 | 2]
    while length > 0x7F:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    return [bytes([*prefix, length]), *parts]


def _content(stored: Array) -> memoryview:
    """The bytes as ONNX has them, which mostly needs no copy."""
    array = np.asarray(on_host(stored))
    if is_narrow(array.dtype):
        return memoryview(numpy_helper.from_array(array).raw_data)
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def _write_external(
    tensor: onnx.TensorProto, content: memoryview, file: BinaryIO, location: str
) -> None:
    file.write(bytes(-file.tell() % (_ALIGNMENT if len(content) >= _LEAST_ALIGNED else 64)))
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": file.tell(), "length": len(content)}.items():
        tensor.external_data.add(key=key, value=str(value))
    file.write(content)


def _opset(graph: Body) -> int:
    """The oldest that serves, so that as many runtimes as possible read the file."""
    operations = [*all_operations(graph)]
    values = [*graph.values, *(value for operation in operations for value in operation.outputs)]
    later = [
        next(version for version in itertools.count(_USUAL_OPSET) if defs.has(op_type, version))
        for op_type in {operation.op_type for operation in operations}
    ]
    later += [_LATER_DTYPES.get(dtype.name, 0) for dtype in {value.dtype for value in values}]
    return max([_USUAL_OPSET, *later])


class _Names:
    """A value without a name of its own is called after its op."""

    def __init__(self, graph: Body) -> None:
        self._names = {value: value.name for value in _all_values(graph) if value.name}
        self._taken = set(self._names.values())
        self._counts: Counter[str] = Counter()

    def __getitem__(self, value: Value) -> str:
        stem = value.operation.op_type if value.operation else "value"
        while value not in self._names:
            self._counts[stem] += 1
            if (name := f"{stem}_{self._counts[stem]}") not in self._taken:
                self._names[value] = name
        return self._names[value]


def _all_values(graph: Body) -> Iterator[Value]:
    yield from (value for value, _ in graph.parameters)
    yield from graph.captured
    for operation in all_operations(graph):
        yield from operation.outputs


def _graph(body: Body, name: str, names: _Names) -> onnx.GraphProto:
    inputs, outputs = (
        [
            helper.make_value_info(names[value], _type(type, value.dtype == OPTIONAL))
            for value, type in described
        ]
        for described in (body.parameters, body.results)
    )
    return helper.make_graph([_node(o, names) for o in body.operations], name, inputs, outputs)


def _node(operation: Operation, names: _Names) -> onnx.NodeProto:
    outputs = [names[value] for value in operation.outputs]

    def attribute(key: str, value: Any) -> Any:
        if isinstance(value, Body):
            return _graph(value, f"{outputs[0]}/{key}", names)
        if isinstance(value, TensorType):
            return _type(value)
        return number_of(value) if isinstance(value, np.dtype) else value

    return helper.make_node(
        operation.op_type,
        ["" if value is None else names[value] for value in operation.inputs],
        outputs,
        name=outputs[0],
        **{key: attribute(key, value) for key, value in operation.attributes.items()},
    )


def _type(type: TensorType, is_optional: bool = False) -> onnx.TypeProto:
    if is_optional:
        return helper.make_optional_type_proto(_type(type.item))
    if type.element is not None:
        item = INT64 if type.element.element else type.element.dtype  # See `forms.lists`.
        return helper.make_sequence_type_proto(_type(TensorType(item, None)))
    shape = None if type.shape is None else public_shape(type.shape)
    return helper.make_tensor_type_proto(number_of(type.dtype), shape)
