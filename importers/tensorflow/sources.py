"""Finding the graph in what a user points at, or saying what that is instead."""

from __future__ import annotations

import codecs
import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
from google.protobuf import text_format
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.meta_graph_pb2 import MetaGraphDef

from samediff.errors import ModelFormatError, UsageError
from samediff.importers.damage import what_it_is_instead
from samediff.importers.tensorflow import tables
from samediff.importers.tensorflow.messages import SavedModel

_EXPORT = 'convert it with keras.saving.load_model(path).export("folder"), and import that folder'
_HDF5 = f"a Keras HDF5 file; {_EXPORT}"
_ARCHIVE = f"a Keras model; {_EXPORT}"
_LITE = (
    "a TensorFlow Lite model; import the SavedModel that it was made from, or convert it with "
    "`python -m tf2onnx.convert --tflite model.tflite --output model.onnx` and use import_onnx"
)
_CHECKPOINT = (
    "a checkpoint, which holds weights and no graph; import its .meta file if it has one, or "
    "restore it in its program and write a SavedModel with tf.saved_model.save"
)
_BY_SUFFIX = {
    r"\.(h5|hdf5)": _HDF5,
    r"\.keras": _ARCHIVE,
    r"\.tflite": _LITE,
    r"\.onnx": "an ONNX model; use import_onnx",
    r"\.(index|ckpt|data-\d+-of-\d+)": _CHECKPOINT,
}
_BY_START = {
    rb"\x89HDF": _HDF5,
    rb"....TFL3": _LITE,
    rb"PK\x03\x04.{26}model\.json": "a samediff model; use SameDiff.load",
    rb"PK\x03\x04": f"a zip archive; unpack it, or if it is a Keras model, {_EXPORT}",
}
_FIRST_FIELD = re.compile(rb"(?:\s|#.*\n)*+(\w+)\s*[:{<]")
_KINDS = (GraphDef, SavedModel, MetaGraphDef)


@attrs.frozen
class Source:
    """A graph with what describes it, which is empty for a frozen one.

    Attributes:
        checkpoint: What the names of the files with its variables start with.
    """

    graph: Any
    meta: Any
    checkpoint: Path | None


def open_source(source: str | os.PathLike[str] | bytes) -> Source:
    if isinstance(source, bytes | bytearray | memoryview):
        return _read(bytes(source), None)
    if not isinstance(source, str | os.PathLike):
        raise UsageError(
            f"expected a path or bytes, got a {type(source).__name__}; "
            "pass a proto's SerializeToString(), or export a Keras model first"
        )
    path = Path(source)
    if path.is_dir():
        path = _model_in(path)
    elif not path.exists() and Path(f"{path}.index").exists():
        raise ModelFormatError(f"{path} is {_CHECKPOINT}")
    return _read(path.read_bytes(), path)


def _model_in(folder: Path) -> Path:
    for name in ("saved_model.pb", "saved_model.pbtxt"):
        if (folder / name).exists():
            return folder / name
    if near := sorted([*folder.glob("*/saved_model.pb"), *folder.glob("*.pb")]):
        raise ModelFormatError(f"{folder} has no saved_model.pb; did you mean {near[-1]}?")
    kinds = (kind for path in sorted(folder.iterdir()) for kind in _kinds_by_name(path))
    holds = next((f", but {kind}" for kind in kinds), "")
    raise ModelFormatError(f"{folder} has no saved_model.pb{holds}")


def _kinds_by_name(path: Path) -> Iterator[str]:
    return (kind for suffix, kind in _BY_SUFFIX.items() if re.fullmatch(suffix, path.suffix))


def _read(data: bytes, path: Path | None) -> Source:
    what = str(path or "the data")
    for message in _readings(data, what):
        found = _as_source(message, path)
        nodes = found.graph.node
        # Protobuf reads many things as any message, so look at what came of it.
        if nodes and all(node.name and node.op.isprintable() and node.op for node in nodes):
            return found
    kinds = [kind for start, kind in _BY_START.items() if re.match(start, data, re.DOTALL)]
    kinds += _kinds_by_name(path) if path else ()
    kinds += [_CHECKPOINT] * data.endswith(tables.MAGIC)
    if kinds:
        raise ModelFormatError(f"{what} is {kinds[0]}")
    reason = what_it_is_instead(data) or "it is damaged or truncated, or in another format"
    raise ModelFormatError(f"{what} is not a TensorFlow graph: {reason}")


def _readings(data: bytes, what: str) -> Iterator[Any]:
    for kind in _KINDS:
        with contextlib.suppress(DecodeError):
            yield kind.FromString(data)
    data = data.removeprefix(codecs.BOM_UTF8)
    first = None if what_it_is_instead(data) else _FIRST_FIELD.match(data)
    for kind in _KINDS:
        if first and first[1].decode() in kind.DESCRIPTOR.fields_by_name:
            try:
                # Newer versions of TensorFlow add fields, which the binary form skips too.
                yield text_format.Parse(data.decode(), kind(), allow_unknown_field=True)
            except (text_format.ParseError, UnicodeError) as error:
                raise ModelFormatError(f"{what} is damaged: {str(error)[:200]}") from None
            except RecursionError:
                raise ModelFormatError(f"{what} nests too deeply") from None


def _as_source(message: Any, path: Path | None) -> Source:
    if isinstance(message, GraphDef):
        return Source(message, MetaGraphDef(), None)
    if isinstance(message, MetaGraphDef):
        return Source(message.graph_def, message, path and path.with_suffix(""))

    def unfitness(meta: Any) -> tuple[bool, int]:
        return "serve" not in meta.meta_info_def.tags, len(meta.meta_info_def.tags)

    meta = min(message.meta_graphs, key=unfitness, default=MetaGraphDef())
    return Source(meta.graph_def, meta, path and path.parent / "variables" / "variables")
