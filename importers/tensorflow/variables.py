"""The stored values of a model's variables, and whether they were trained."""

from __future__ import annotations

import functools
import itertools
import re
from pathlib import Path

import attrs
from tensorboard.compat.proto.trackable_object_graph_pb2 import TrackableObjectGraph
from tensorboard.compat.proto.variable_pb2 import VariableDef

from samediff.errors import ModelFormatError
from samediff.graph.dtypes import Array
from samediff.importers.foreign import ForeignGraph, ForeignNode
from samediff.importers.tensorflow.checkpoints import Checkpoint, as_slices
from samediff.importers.tensorflow.effects import ASSIGNMENTS
from samediff.importers.tensorflow.inlining import Inliner
from samediff.importers.tensorflow.messages import parse
from samediff.importers.tensorflow.nodes import Index, tensor_name
from samediff.importers.tensorflow.reading import Reader
from samediff.importers.tensorflow.sources import Source

_OBJECTS = "_CHECKPOINTABLE_OBJECT_GRAPH"
_EXTENT = re.compile(r"(\d{1,18}),(\d{1,18})|-")


class Variables:
    """Goes by the names of the variables' nodes in `graph`. Nothing is read before it is needed."""

    def __init__(self, source: Source, reader: Reader, graph: ForeignGraph) -> None:
        self._source, self._reader, self._graph = source, reader, graph
        self._tensors: dict[str, Array] = {}  # The parts of a partitioned variable share a key.

    def value(self, name: str) -> Array | None:
        """From the checkpoint. A variable that none holds has the constant that initialises it."""
        node = self._graph.producers[name]
        key, part = self._places.get(name, (name, ""))
        if name in self._places or (self._has_checkpoint and key in self._checkpoint):
            if key not in self._tensors:
                self._tensors[key] = self._checkpoint.tensor(key)
            return _fitting(node, _part_of(self._tensors[key], part))
        if name in self._initial_values:
            return _fitting(node, self._reader.tensors.read(self._initial_values[name]))
        return None

    def is_trainable(self, name: str) -> bool | None:
        """None if the model does not say."""
        meta = self._source.meta
        if meta.object_graph_def.nodes:
            return self._places.get(name, ("",))[0] in self._trained_keys
        says = not {"trainable_variables", "variables"}.isdisjoint(meta.collection_def)
        return name in self._trained_names if says else None

    @property
    def _has_checkpoint(self) -> bool:
        prefix = self._source.checkpoint
        return prefix is not None and Path(f"{prefix}.index").exists()

    @functools.cached_property
    def _checkpoint(self) -> Checkpoint:
        prefix = self._source.checkpoint
        if prefix is None:
            raise ModelFormatError("the model has variables, so it must be given by its path")
        if not self._has_checkpoint:
            raise ModelFormatError(f"the model has variables, but {prefix}.index is missing")
        return Checkpoint(prefix)

    @functools.cached_property
    def _places(self) -> dict[str, tuple[str, str]]:
        """The key and the part of it that the model's own restoring op gives each variable."""
        restore = f"^{tensor_name(self._source.meta.saver_def.restore_op_name)}"
        if restore not in self._graph.producers:
            return {}
        nodes, _ = Inliner(self._reader).flatten(attrs.evolve(self._graph, outputs=(restore,)))
        index = Index(ForeignGraph((), (), nodes))
        saved: dict[str, tuple[str, str]] = {}
        places: dict[str, tuple[str, str]] = {}
        for node in nodes:
            if node.op_type == "RestoreV2" and len(node.inputs) >= 3:
                keys, parts = map(index.strings, node.inputs[1:3])
                stored = itertools.zip_longest(keys, parts, fillvalue="")
                saved |= dict(zip(node.outputs, stored, strict=False))
            elif node.op_type in ASSIGNMENTS and len(node.inputs) >= 2:
                variable, value = map(index.origin, node.inputs[:2])
                places |= {variable: saved[value]} if value in saved else {}
        return places

    @functools.cached_property
    def _initial_values(self) -> dict[str, object]:
        index = Index(self._graph)
        found: dict[str, object] = {}
        for node in self._graph.nodes:
            if node.op_type in ASSIGNMENTS and len(node.inputs) >= 2:
                constant = index.maker(node.inputs[1], "Const")
                if constant and not constant.problems:
                    found.setdefault(node.inputs[0], constant.attributes["value"])
        return found

    @functools.cached_property
    def _trained_names(self) -> set[str]:
        listed = self._source.meta.collection_def["trainable_variables"].bytes_list.value
        variables = (parse(VariableDef, item, "the list of variables") for item in listed)
        return {tensor_name(variable.variable_name) for variable in variables}

    @functools.cached_property
    def _trained_keys(self) -> set[str]:
        """The model and its checkpoint list the same objects in the same order."""
        stored = self._checkpoint.string(_OBJECTS)
        objects = parse(TrackableObjectGraph, stored, "the checkpoint's list of objects").nodes
        pairs = zip(self._source.meta.object_graph_def.nodes, objects, strict=False)
        return {
            a.checkpoint_key for own, o in pairs if own.variable.trainable for a in o.attributes
        }


def _part_of(whole: Array, part: str) -> Array:
    """`part` is empty, or the whole shape and then the extents, as in "6 4 0,3:-"."""
    if not part:
        return whole
    extents = [_EXTENT.fullmatch(text) for text in part.rpartition(" ")[2].split(":")]
    if len(extents) != whole.ndim or not all(extents):
        raise ModelFormatError(
            f"expected a part of a variable of shape {whole.shape}, got {part!r}"
        )
    return whole[as_slices([(int(e[1] or 0), int(e[2] or -1)) for e in extents if e])]


def _fitting(node: ForeignNode, value: Array) -> Array:
    dtype, shape = node.attributes.get("dtype"), node.attributes.get("shape")
    # Old files give no sizes for a variable whose shape is open.
    fits = not shape or (
        isinstance(shape, tuple)
        and len(shape) == value.ndim
        and all(size in (None, n) for size, n in zip(shape, value.shape, strict=True))
    )
    if dtype != value.dtype or not fits:
        raise ModelFormatError(
            f"expected {dtype} of shape {shape} for the variable {node.name!r}, "
            f"got {value.dtype} of shape {value.shape}"
        )
    return value
