"""What goes into a model and what comes out: by a signature, or by the ends of its graph."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

import attrs
import numpy as np

from samediff.errors import ArgumentError, ModelFormatError, UnsupportedOpError
from samediff.graph.dtypes import BOOL, FLOAT32, LIST, DType, as_dtype
from samediff.importers.foreign import ForeignGraph, ForeignNode, InputType
from samediff.importers.tensorflow.effects import VARIABLES, is_write
from samediff.importers.tensorflow.nodes import all_nodes, data, make, refusal, tensor_name
from samediff.importers.tensorflow.results import is_given
from samediff.importers.tensorflow.values import read_dtype, read_shape

FED = ("Placeholder", "PlaceholderV2", "IteratorGetNext", "IteratorGetNextSync")
_DEFAULT = "serving_default"
_RECORDING = re.compile(r".*Summary.*|PrintV2")
_CHORES = re.compile(
    r"NoOp|Assert|Save.*|Restore.*|MergeV2Checkpoints|.*Initialized.*|InitializeTable.*"
    r"|LookupTableImport.*|MakeIterator|Iterator.*|TensorArrayClose.*|Switch|Placeholder.*"
)
_BOOLEAN = re.compile(
    r"(Not|Approximate)?Equal|(Less|Greater)(Equal)?|Logical.*|Is[A-Z].*|A(ll|ny)"
)


@attrs.frozen
class Signature:
    """`inputs` and `outputs` hold the tensor that each key stands for."""

    inputs: Mapping[str, str] = attrs.Factory(dict)
    outputs: Mapping[str, str] = attrs.Factory(dict)
    placeholders: list[ForeignNode] = attrs.Factory(list)
    name: str | None = None


def signature_names(meta: Any) -> list[str]:
    return sorted(key for key in meta.signature_def if not key.startswith("__saved_model_"))


def choose_signature(meta: Any, name: str | None, *, is_needed: bool) -> Signature:
    names = signature_names(meta)
    if name is None and (_DEFAULT in names or len(names) == 1):
        name = _DEFAULT if _DEFAULT in names else names[0]
    if name is None and not (is_needed and (names or meta.object_graph_def.nodes)):
        return Signature()
    if name not in names:
        raise ArgumentError(
            f"expected a signature among {names}, got {name!r}"
            if names
            else "the model has no signature; save it with signatures=, or import it by outputs="
        )
    chosen = meta.signature_def[name]
    inputs, outputs = _tensors(chosen.inputs), _tensors(chosen.outputs)
    # An input and an output may have one key, but two variables cannot have one name.
    outputs = {k if inputs.get(k, t) == t else f"{k}_1": t for k, t in outputs.items()}
    placeholders = [_placeholder(key, chosen.inputs[key]) for key in inputs]
    return Signature(inputs, outputs, placeholders, name)


def declared_outputs(meta: Any, signature: Signature) -> dict[str, InputType]:
    """The types that the signature states, where they are supported."""
    described = meta.signature_def[signature.name].outputs if signature.name else {}
    nodes = (_placeholder(key, described[key]) for key in signature.outputs if key in described)
    said = {node.name: node.attributes for node in nodes if not node.problems}
    return {key: InputType(type["dtype"], type["shape"]) for key, type in said.items()}


def _tensors(described: Mapping[str, Any]) -> dict[str, str]:
    if composite := sorted(key for key in described if not described[key].name):
        raise UnsupportedOpError(f"the signature has sparse or ragged tensors: {composite}")

    def in_counting_order(key: str) -> str:
        return re.sub(r"\d+", lambda number: number[0].zfill(20), key)

    return {k: tensor_name(described[k].name) for k in sorted(described, key=in_counting_order)}


def _placeholder(key: str, described: Any) -> ForeignNode:
    try:
        dtype = read_dtype(described.dtype)
    except UnsupportedOpError as error:
        return refusal(key, f"an input with {error.problem}")
    shape = read_shape(described.tensor_shape) if described.HasField("tensor_shape") else None
    return make("Placeholder", key, dtype=dtype, shape=shape)


def loose_ends(graph: ForeignGraph) -> list[str]:
    """The results of the nodes that nothing uses, other than those that save, record or set up."""
    used = {
        name.lstrip("^").partition(":")[0]
        for node in graph.nodes
        if not _RECORDING.fullmatch(node.op_type)
        for name in node.inputs
    }
    ends = [node for node in graph.nodes if node.name not in used and not _is_chore(node, graph)]
    return [name for node in ends for name in _main_results(node)]


def _is_chore(node: ForeignNode, graph: ForeignGraph) -> bool:
    source = graph.producers.get(node.inputs[0]) if node.inputs else None
    passes_on = node.op_type in ("Const", "Identity", "ReadVariableOp")
    return bool(
        _RECORDING.fullmatch(node.op_type)
        or _CHORES.fullmatch(node.op_type)
        or node.op_type in VARIABLES
        or (is_write(node) and not node.op_type.startswith("Scatter"))
        or (passes_on and (node.problems or (source and source.op_type in VARIABLES)))
    )


def _main_results(node: ForeignNode) -> Iterable[str]:
    names = enumerate(data(node.outputs))
    return (name for i, name in names if not i or is_given(node.op_type, node.attributes, i))


def input_type(graph: ForeignGraph, name: str) -> InputType:
    """A graph states the dtypes of ops rather than of tensors, so this asks the ops around one."""
    producers = graph.producers
    dtype, shape, source = None, None, name
    while (node := producers.get(source)) is not None:
        last, position, said = node, node.outputs.index(source), node.attributes
        dtype = _result_dtype(node, position) if dtype is None else dtype
        shapes = said.get("output_shapes") or said.get("_output_shapes") or ()
        shape = shape or (shapes[position] if position < len(shapes) else None)
        if node.op_type in (*FED, "PlaceholderWithDefault", *VARIABLES):
            shape = said.get("shape", shape)
        source = node.inputs[0] if node.op_type == "Identity" and node.inputs else ""
    if not isinstance(shape, tuple | None) or not all(
        isinstance(n, int | None) for n in shape or ()
    ):
        raise ModelFormatError(f"expected a shape, got {shape!r}")
    if dtype is not None:
        return InputType(dtype, shape)
    users = (node for node in all_nodes(graph) if node.inputs[:1] == (name,))
    by_users = (_dtype_in(user, "SrcT", "Tparams", "T") for user in users)
    options = (*by_users, _dtype_in(last, "Tparams", "T"), FLOAT32)
    return InputType(next(option for option in options if option is not None), shape)


def _result_dtype(node: ForeignNode, position: int) -> DType | None:
    if _BOOLEAN.fullmatch(node.op_type):
        return BOOL
    if position < len(dtypes := node.attributes.get("output_types", ())):
        return as_dtype(dtypes[position])
    if node.op_type == "Identity":
        return _dtype_in(node, "T")
    return None if position else _dtype_in(node, "dtype", "DstT", "out_type", "output_type")


def _dtype_in(node: ForeignNode, *keys: str) -> DType | None:
    values = (node.attributes.get(key) for key in keys)
    return next((v for v in values if isinstance(v, np.dtype) and v != LIST), None)
