"""`import_tensorflow`, from the source to the assembled graph."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from tensorboard.compat.proto import graph_pb2

from samediff.errors import UnsupportedOpError
from samediff.front import SameDiff
from samediff.importers.assembly import InputType, assemble
from samediff.importers.foreign import ForeignGraph, ForeignNode
from samediff.importers.formats import TENSORFLOW
from samediff.importers.options import Options
from samediff.importers.tensorflow.results import results_of
from samediff.importers.tensorflow.values import read_dtype, read_shape, read_tensor

_READERS = {"s": bytes.decode, "type": read_dtype, "shape": read_shape, "tensor": read_tensor}


def _attribute(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind == "list":
        fields = value.list.ListFields()
        return tuple(_READERS.get(f.name, lambda x: x)(x) for f, items in fields for x in items)
    return _READERS.get(kind, lambda x: x)(getattr(value, kind))


def import_model(
    source: str | os.PathLike[str] | bytes, signature: str | None, options: Options
) -> SameDiff:
    data = source if isinstance(source, bytes) else Path(source).read_bytes()
    graph = graph_pb2.GraphDef.FromString(data)
    used = {name.removesuffix(":0") for node in graph.node for name in node.input}
    used |= set(options.outputs or ())
    highest: dict[str, int] = {}
    for name in used:
        stem, _, index = name.partition(":")
        highest[stem] = max(highest.get(stem, 0), int(index or 0))
    nodes, constants, types, ends = [], {}, {}, []
    for node in graph.node:
        attributes, problems = {}, []
        for key, value in node.attr.items():
            try:
                if not key.startswith("_"):
                    attributes[key] = _attribute(value)
            except UnsupportedOpError as error:
                problems.append(f"{node.op} with {error.problem}")
        if node.op == "Const" and not problems:
            constants[node.name] = attributes["value"]
        elif node.op == "Placeholder":
            types[node.name] = InputType(attributes["dtype"], attributes.get("shape"))
        elif node.op not in ("NoOp", "Assert"):
            given = [is_given for _, is_given in results_of(node.op, attributes)] or [True]
            count = max(len(given), highest.get(node.name, 0) + 1)
            names = [f"{node.name}:{i}" if i else node.name for i in range(count)]
            given += [False] * count
            outputs = tuple(n if n in used or g else "" for n, g in zip(names, given, strict=False))
            inputs = tuple(n.removesuffix(":0") for n in node.input if not n.startswith("^"))
            nodes.append(
                ForeignNode(node.op, node.name, inputs, outputs, attributes, 0, tuple(problems))
            )
            if node.name not in highest and f"^{node.name}" not in highest:
                ends += filter(None, outputs)
    model = ForeignGraph(tuple(types), tuple(ends), nodes, constants)
    return assemble(TENSORFLOW, model, types.__getitem__, options)
