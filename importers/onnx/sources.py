"""Opening a model, and the files that hold its external data."""

from __future__ import annotations

import mmap
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

import attrs
import numpy as np
from google.protobuf.message import DecodeError, Message
from onnx import ModelProto, TensorProto

from samediff.errors import ModelFormatError, UsageError
from samediff.graph.dtypes import Array
from samediff.importers.damage import HEAD_LENGTH, what_it_is_instead
from samediff.importers.onnx.wire import Buffer, Span, parse_without_weights

Source: TypeAlias = str | os.PathLike[str] | bytes | ModelProto


@attrs.frozen(eq=False)
class ModelFile:
    """A model whose large initializers are read one at a time, when they are needed.

    Attributes:
        spans: For those of the main graph, where their raw data is in the path or the bytes.
    """

    model: ModelProto
    _origin: Path | bytes = b""
    spans: Mapping[str, Span] = attrs.Factory(dict)

    def raw_data(self, tensor: TensorProto, span: Span | None, length: int) -> Array | None:
        """The tensor's bytes, which should be `length` many. None if it holds numbers instead."""
        if tensor.data_location == TensorProto.EXTERNAL:
            return self._external(tensor, length)
        if span is None:
            return np.frombuffer(tensor.raw_data, np.uint8) if tensor.HasField("raw_data") else None
        if isinstance(self._origin, Path):
            return np.fromfile(self._origin, np.uint8, span.end - span.start, offset=span.start)
        return np.frombuffer(self._origin, np.uint8)[span.start : span.end]

    def _external(self, tensor: TensorProto, length: int) -> Array:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        path = self._beside(entries.get("location", ""))
        numbers = [entries.get("offset") or "0", entries.get("length") or "0"]
        if not all(number.isdecimal() for number in numbers):
            raise ModelFormatError(f"expected an offset and a length of its data, got {numbers}")
        offset, declared = map(int, numbers)
        if 0 < declared < length:
            raise ModelFormatError(f"expected {length} bytes of data, got {declared}")
        with path.open("rb") as file:
            if offset + length > (size := os.fstat(file.fileno()).st_size):
                cause = what_it_is_instead(file.read(HEAD_LENGTH)) or f"it has only {size}"
                raise ModelFormatError(f"expected {offset + length} bytes in {path}, but {cause}")
            return np.fromfile(file, np.uint8, length, offset=offset)

    def _beside(self, location: str) -> Path:
        if not isinstance(self._origin, Path):
            raise ModelFormatError(
                f"its data is in the file {location!r}; import the model by its path"
            )
        if not isinstance(location, str) or "\0" in location or _is_too_long(location):
            raise ModelFormatError(f"expected the name of a file for its data, got {location!r}")
        path = Path(os.path.realpath(self._origin.parent / location))
        # In a download cache, the model and its data are links into one other folder.
        folders = self._origin.parent.resolve(), self._origin.resolve().parent
        named = Path(os.path.normpath(folders[0] / location))
        if not named.is_relative_to(folders[0]) or not any(map(path.is_relative_to, folders)):
            raise ModelFormatError(f"its data is at {location!r}, outside the model's folder")
        if os.path.lexists(path) and not path.is_file():
            raise ModelFormatError(f"its data is at {location!r}, which is no regular file")
        return path


def _is_too_long(location: str) -> bool:
    name = os.fsencode(location)
    return len(name) > 1024 or max(map(len, name.split(b"/"))) > 255


def open_model(source: Source) -> ModelFile:
    if isinstance(source, ModelProto):
        if not source.HasField("graph"):
            raise ModelFormatError("expected an ONNX model, got a ModelProto without a graph")
        return ModelFile(source)
    if isinstance(source, bytes | bytearray | memoryview):
        data = bytes(source)
        return _parse(data, data, "the data")
    if not isinstance(source, str | os.PathLike):
        raise UsageError(f"expected a path, bytes or a ModelProto, got a {type(source).__name__}")
    path = Path(source).absolute()
    if path.is_dir():
        raise ModelFormatError(f"expected an ONNX file, got the folder {source}")
    with path.open("rb") as file:
        if not os.fstat(file.fileno()).st_size:  # Such a file cannot be mapped.
            return _parse(b"", path, str(source))
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            return _parse(mapped, path, str(source))


def data_files(path: Path) -> set[Path]:
    """The files that the model names for its external data."""
    pending: list[Message] = [open_model(path).model]
    locations = set()
    while pending:
        message = pending.pop()
        if isinstance(message, TensorProto):
            locations |= {entry.value for entry in message.external_data if entry.key == "location"}
        else:
            for field, value in message.ListFields():
                if field.message_type:
                    pending += [value] if isinstance(value, Message) else value
    return {path.parent / location for location in locations if isinstance(location, str)}


def _parse(data: Buffer, origin: Path | bytes, what: str) -> ModelFile:
    try:
        model, spans = parse_without_weights(data)
        if not model.HasField("graph"):
            raise DecodeError("it holds no graph")
    except DecodeError as error:
        cause = what_it_is_instead(data[:HEAD_LENGTH]) or error
        raise ModelFormatError(f"cannot read {what} as an ONNX model: {cause}") from None
    return ModelFile(model, origin, spans)
