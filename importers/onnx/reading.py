"""From ONNX's protobuf messages to plain records, with the model's own functions inlined."""

from __future__ import annotations

import functools
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
    TypeProto,
    defs,
    helper,
)

from samediff.errors import ModelFormatError, UnsupportedOpError, printable
from samediff.graph.dtypes import Array
from samediff.graph.types import TensorType
from samediff.importers.allowance import MOST_FILLED_BYTES, Allowance
from samediff.importers.foreign import ForeignGraph, ForeignNode
from samediff.importers.formats import ONNX
from samediff.importers.onnx import schemas, tensors
from samediff.importers.onnx.sites import Attribute, Site
from samediff.importers.onnx.sources import ModelFile
from samediff.importers.onnx.wire import Span

MOST_NESTED_BODIES = 16
MOST_NESTED_CALLS = 64
MOST_INLINED_NODES = 100_000
MOST_INLINED_BYTES = 2**27
_FIRST_IR_WITH_DEFAULTS = 4  # Before it, every initializer had to be listed as an input.
_NUMBER_FORMS = {
    "value_float": AttributeProto.FLOAT,
    "value_floats": AttributeProto.FLOATS,
    "value_int": AttributeProto.INT,
    "value_ints": AttributeProto.INTS,
}


@attrs.frozen
class _Parts:
    """What has been read of one graph."""

    depth: int
    nodes: list[ForeignNode] = attrs.Factory(list)
    constants: tensors.Constants = attrs.Factory(tensors.Constants)
    literals: set[str] = attrs.Factory(set)


class Reader:
    def __init__(self, file: ModelFile) -> None:
        self._file = file
        self._functions = {
            (schemas.domain_of(f.domain), f.name, f.overload): f for f in file.model.functions
        }
        self._suffixes: dict[str, int] = {}  # Of all names so far, the last suffix given to each.
        self._inlined = 0
        self._inlined_bytes = Allowance(
            MOST_INLINED_BYTES, "the model's functions expand to more than 128 MiB"
        )
        self._dense_bytes = Allowance(
            MOST_FILLED_BYTES, "the model's sparse tensors take more than 1 GiB when they are dense"
        )
        self._seeds: list[Any] = []

    def read(self) -> ForeignGraph:
        model = self._file.model
        site = Site(schemas.opsets_of(model.opset_import))
        graph = self._graph(model.graph, site, 0, self._file.spans)
        if not graph.outputs and not graph.nodes:
            raise ModelFormatError("the model's graph is empty")
        inputs = model.graph.input if model.ir_version >= _FIRST_IR_WITH_DEFAULTS else ()
        seed = zlib.crc32(repr(self._seeds).encode()) if self._seeds else None
        return attrs.evolve(graph, overridable={value.name for value in inputs}, seed=seed)

    def _graph(
        self, graph: GraphProto, site: Site, depth: int, spans: Mapping[str, Span]
    ) -> ForeignGraph:
        if depth > MOST_NESTED_BODIES:
            raise UnsupportedOpError(f"bodies are nested more than {MOST_NESTED_BODIES} deep")
        parts, rename = _Parts(depth), site.rename
        for dense in graph.initializer:
            read = functools.partial(tensors.dense_array, self._file, dense, spans.get(dense.name))
            parts.constants.add(rename(dense.name), read)
        for sparse in graph.sparse_initializer:
            self._dense_bytes.spend(tensors.dense_bytes(sparse))
            read = functools.partial(tensors.sparse_array, self._file, sparse)
            parts.constants.add(rename(sparse.values.name), read)
        given = {rename(v.name): v for v in graph.input if rename(v.name) not in parts.constants}
        for name in (*given, *parts.constants, *(rename(o) for n in graph.node for o in n.output)):
            self._suffixes.setdefault(name, 0)
        self._add_nodes(graph.node, site, parts)
        return ForeignGraph(
            tuple(given),
            tuple(rename(value.name) for value in graph.output),
            parts.nodes,
            parts.constants,
            literals=parts.literals,
            input_ranks={name: len(v.type.tensor_type.shape.dim) for name, v in given.items()},
        )

    def _add_nodes(self, protos: Iterable[NodeProto], site: Site, parts: _Parts) -> None:
        for proto in protos:
            self._inlined += bool(site.callers)
            if self._inlined > MOST_INLINED_NODES:
                raise UnsupportedOpError(
                    f"the model's functions expand to more than {MOST_INLINED_NODES:,} nodes"
                )
            name = site.prefix + str(proto.name or next(filter(None, proto.output), proto.op_type))
            try:
                self._add_node(proto, name, site, parts)
            except ModelFormatError as error:
                raise error.at(
                    f"the ONNX node {name!r} ({printable(str(proto.op_type))})"
                ) from None

    def _add_node(self, proto: NodeProto, name: str, site: Site, parts: _Parts) -> None:
        domain, given = schemas.domain_of(proto.domain), site.attributes_of(proto)
        if site.callers:
            names = len(name) * (1 + len(proto.input) + len(proto.output))
            self._inlined_bytes.spend(names + sum(a.proto.ByteSize() for a in given.values()))
        op_type = f"{domain}.{proto.op_type}" if domain else str(proto.op_type)
        version = schemas.version_of(domain, site.opsets)
        inputs, outputs = (tuple(map(site.rename, names)) for names in (proto.input, proto.output))
        node = ForeignNode(op_type, name, inputs, outputs, {}, version, scope=_scope(proto))
        function = self._functions.get((domain, proto.op_type, proto.overload))
        rule = ONNX.find(op_type, version)
        if rule is not None and not rule.is_built_in:
            parts.nodes.append(self._with_attributes(node, given, parts.depth))
        elif function is not None:
            self._inline(function, node, given, site, parts)
        elif op_type == "Constant":
            if len(given) != 1 or len(outputs) != 1:
                raise ModelFormatError("expected one value and one output")
            parts.literals.add(outputs[0])
            parts.constants.add(outputs[0], functools.partial(self._constant, given))
        else:
            node = self._with_attributes(node, given, parts.depth)
            parts.nodes.append(self._by_the_standard(node, given, site, parts.depth))

    def _with_attributes(
        self, node: ForeignNode, given: Mapping[str, Attribute], depth: int
    ) -> ForeignNode:
        attributes, problems = {}, []
        for name, attribute in given.items():
            try:
                attributes[name] = self._attribute(attribute, depth)
            except UnsupportedOpError as error:
                if attribute.proto.HasField("g"):  # A limit is exceeded, which ends all reading.
                    raise
                problems.append(f"{node.op_type} with {error.problem}")
        if "seed" in attributes:
            self._seeds.append(attributes["seed"])
        return attrs.evolve(node, attributes=attributes, problems=tuple(problems))

    def _by_the_standard(
        self, node: ForeignNode, given: Mapping[str, Attribute], site: Site, depth: int
    ) -> ForeignNode:
        """The node, with the standard's definition if no rule has been written for its version."""

        def refused(*reasons: str) -> ForeignNode:
            problems = (f"{node.op_type} {reason}" for reason in reasons)
            return attrs.evolve(node, problems=(*node.problems, *problems))

        domain, _, name = node.op_type.rpartition(".")
        if schemas.is_too_old(domain, name, node.version):
            return refused(f"in opset {node.version} (the oldest is {schemas.OLDEST_OPSET})")
        if not domain and node.version < schemas.OLDEST_OPSET:
            node = attrs.evolve(node, version=schemas.OLDEST_OPSET)
        if (schema := schemas.schema_of(domain, name, node.version)) is None:
            return node
        schemas.require_attribute_types(schema, {key: a.proto for key, a in given.items()})
        has_rule = ONNX.find(node.op_type, node.version) is not None
        if has_rule and not schemas.is_too_new(schema):
            return node
        if not schemas.has_function(schema):
            return refused(f"in version {schema.since_version}") if has_rule else node
        if unknown := [key for key in given if key not in schema.attributes]:
            return refused(*(f"with the attribute {key!r}" for key in unknown))
        expansion = functools.partial(self._expansion, schema, node, given, site, depth)
        return attrs.evolve(node, expansion=expansion)

    def _inline(
        self,
        function: FunctionProto,
        call: ForeignNode,
        given: Mapping[str, Attribute],
        site: Site,
        parts: _Parts,
    ) -> None:
        key = function.domain, function.name, function.overload
        if key in site.callers:
            raise ModelFormatError(f"the function {call.op_type!r} calls itself")
        if len(site.callers) >= MOST_NESTED_CALLS:
            raise UnsupportedOpError(f"functions are nested more than {MOST_NESTED_CALLS} deep")
        if any(call.inputs[len(function.input) :]) or any(call.outputs[len(function.output) :]):
            raise ModelFormatError(
                f"expected {len(function.input)} inputs and {len(function.output)} outputs at most"
            )
        defaults = {proto.name: Attribute(proto, site) for proto in function.attribute_proto}
        if unknown := sorted(given.keys() - {*function.attribute, *defaults}):
            problems = tuple(f"{call.op_type} with the attribute {name!r}" for name in unknown)
            parts.nodes.append(attrs.evolve(call, problems=problems))
            return
        names = dict.fromkeys(["", *function.input], "")
        names.update(zip(function.input, call.inputs, strict=False))
        for formal, actual in zip(function.output, call.outputs, strict=False):
            if actual and names.setdefault(formal, actual) != actual:
                copy = ForeignNode("Identity", call.name, (names[formal],), (actual,))
                parts.nodes.append(attrs.evolve(copy, version=schemas.OLDEST_OPSET))

        def rename(name: str) -> str:
            if name not in names:
                names[name] = self._fresh(f"{call.name}/{name}")
            return names[name]

        opsets = {**site.opsets, **schemas.opsets_of(function.opset_import)}
        prefix = f"{call.scope or call.name}/"
        inner = Site(opsets, rename, defaults | dict(given), prefix, (*site.callers, key))
        self._add_nodes(function.node, inner, parts)

    def _fresh(self, stem: str) -> str:
        name = stem
        while name in self._suffixes:
            self._suffixes[stem] += 1
            name = f"{stem}_{self._suffixes[stem]}"
        self._suffixes[name] = 0
        return name

    def _expansion(
        self,
        schema: defs.OpSchema,
        node: ForeignNode,
        given: Mapping[str, Attribute],
        site: Site,
        depth: int,
        types: Sequence[TensorType | None],
    ) -> ForeignGraph:
        defaults = {a.name: Attribute(a, site) for a in schemas.default_attributes(schema)}
        attributes = defaults | dict(given)
        proto = NodeProto(op_type=schema.name, input=node.inputs, output=node.outputs)
        for name, attribute in attributes.items():
            proto.attribute.append(attribute.proto)
            proto.attribute[-1].name = name
        function = schemas.function_of(
            schema, node.version, proto, [*map(tensors.type_proto, types)]
        )
        function.attribute.extend(attributes)
        outputs = tuple(name and self._fresh(f"{node.name}/{name}") for name in node.outputs)
        parts, self._inlined, self._inlined_bytes.spent = _Parts(depth), 0, 0
        self._inline(function, attrs.evolve(node, outputs=outputs), attributes, site, parts)
        return ForeignGraph((), tuple(filter(None, outputs)), parts.nodes, parts.constants)

    def _constant(self, given: Mapping[str, Attribute]) -> Array:
        ((kind, attribute),) = given.items()
        value = self._attribute(attribute, 0)
        if kind in ("value", "sparse_value") and isinstance(value, np.ndarray):
            return value
        if _NUMBER_FORMS.get(kind) != attribute.proto.type:
            raise UnsupportedOpError(f"Constant with the attribute {kind!r}")
        return np.array(value, np.float32 if "float" in kind else np.int64)

    def _attribute(self, attribute: Attribute, depth: int) -> Any:
        def plain(value: Any) -> Any:
            match value:
                case GraphProto():
                    return self._graph(value, attribute.site, depth + 1, {})
                case TensorProto():
                    return tensors.dense_array(self._file, value)
                case SparseTensorProto():
                    self._dense_bytes.spend(tensors.dense_bytes(value))
                    return tensors.sparse_array(self._file, value)
                case TypeProto():
                    return tensors.input_type(value)
            return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value

        if attribute.proto.type == AttributeProto.UNDEFINED:
            raise ModelFormatError(f"the attribute {attribute.proto.name!r} has no type")
        value = helper.get_attribute_value(attribute.proto)
        return tuple(map(plain, value)) if isinstance(value, list) else plain(value)


def _scope(node: NodeProto) -> str:
    """PyTorch's newer exporter lists the modules around a node, and then the op."""
    for entry in node.metadata_props:
        if entry.key == "pkg.torch.onnx.name_scopes":
            return "/".join(re.findall(r"'([^']*)'", str(entry.value))[-2:])
    return ""
