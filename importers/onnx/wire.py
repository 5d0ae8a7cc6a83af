"""Finding the weights in a serialised model, so that protobuf need not copy them."""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, TensorProto

Buffer: TypeAlias = bytes | mmap.mmap

_LEAST_BYTES = 4096
_VARINT, _DELIMITED = 0, 2
_FIXED_LENGTHS = {1: 8, 5: 4}


class Span(NamedTuple):
    start: int
    end: int


def parse_without_weights(data: Buffer) -> tuple[ModelProto, dict[str, Span]]:
    """The model, and by name where the raw data is that its large initializers now lack."""
    model, spans = ModelProto(), {}
    rest, graphs = _split(data, Span(0, len(data)), ModelProto.GRAPH_FIELD_NUMBER, 0)
    model.MergeFromString(rest)
    for graph in graphs:
        rest, tensors = _split(data, graph, GraphProto.INITIALIZER_FIELD_NUMBER, 0)
        model.graph.MergeFromString(rest)
        for span in tensors:
            rest, raw = _split(data, span, TensorProto.RAW_DATA_FIELD_NUMBER, _LEAST_BYTES)
            tensor = model.graph.initializer.add()
            tensor.MergeFromString(rest)
            if raw:
                spans[tensor.name] = raw[-1]
    return model, spans


def _split(data: Buffer, message: Span, number: int, least: int) -> tuple[bytes, list[Span]]:
    """The message without the values of a field that have `least` bytes, and where those are."""
    kept, taken, start = [], [], message.start
    for key, key_start, value in _fields(data, message):
        if key == number << 3 | _DELIMITED and value.end - value.start >= least:
            kept.append(data[start:key_start])
            taken.append(value)
            start = value.end
    return b"".join([*kept, data[start : message.end]]), taken


def _fields(data: Buffer, message: Span) -> Iterator[tuple[int, int, Span]]:
    position = message.start
    while position < message.end:
        key, start = _varint(data, position)
        kind = key & 7
        if not key >> 3 or kind not in (_VARINT, _DELIMITED, *_FIXED_LENGTHS):
            raise DecodeError("it is damaged, or in another format")
        if kind == _DELIMITED:
            length, start = _varint(data, start)
            end = start + length
        else:
            end = _varint(data, start)[1] if kind == _VARINT else start + _FIXED_LENGTHS[kind]
        if end > message.end:
            raise DecodeError("it is cut short or damaged")
        yield key, position, Span(start, end)
        position = end


def _varint(data: Buffer, position: int) -> tuple[int, int]:
    """The number, and where it ends."""
    number = 0
    for i, byte in enumerate(data[position : position + 10]):
        number |= (byte & 127) << 7 * i
        if byte < 128:
            return number, position + i + 1
    raise DecodeError("it is cut short or damaged")
