"""The messages of a SavedModel's files that TensorBoard does not ship."""

from __future__ import annotations

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from tensorboard.compat.proto import meta_graph_pb2, tensor_shape_pb2

from samediff.errors import ModelFormatError

# Fields are numbered in this order. "[]" marks a repeated one, and "." another message.
_MESSAGES = {
    "SavedModel": {
        "saved_model_schema_version": "int64",
        "meta_graphs": ".tensorboard.MetaGraphDef[]",
    },
    "Header": {"shard_count": "int32", "endianness": "int32"},
    "Extent": {"start": "int64", "length": "int64"},
    "Slice": {"extents": ".samediff.Extent[]"},
    "Entry": {
        "dtype": "int32",
        "shape": ".tensorboard.TensorShapeProto",
        "shard": "int32",
        "offset": "int64",
        "size": "int64",
        "checksum": "fixed32",
        "slices": ".samediff.Slice[]",
    },
}


def _field(number: int, name: str, kind: str) -> dict[str, Any]:
    item = kind.removesuffix("[]")
    type = {"type_name": item} if item.startswith(".") else {"type": f"TYPE_{item.upper()}"}
    label = "LABEL_OPTIONAL" if item == kind else "LABEL_REPEATED"
    return {"name": name, "number": number, "label": label, **type}


def _classes() -> list[Any]:
    file = descriptor_pb2.FileDescriptorProto(
        name="samediff/saved_model.proto",
        package="samediff",
        dependency=[meta_graph_pb2.DESCRIPTOR.name, tensor_shape_pb2.DESCRIPTOR.name],
    )
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, field in enumerate(fields.items(), 1):
            message.field.add(**_field(number, *field))
    types = descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
    return [message_factory.GetMessageClass(types.message_types_by_name[n]) for n in _MESSAGES]


SavedModel, Header, Extent, Slice, Entry = _classes()


def parse(message: Any, data: bytes, what: str) -> Any:
    try:
        return message.FromString(data)
    except DecodeError:
        raise ModelFormatError(f"{what} is damaged") from None
