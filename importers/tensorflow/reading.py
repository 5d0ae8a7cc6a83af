"""From the protos of a graph and its functions to plain records."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import attrs

from samediff.errors import ModelFormatError, UnsupportedOpError
from samediff.graph.dtypes import LIST, DType
from samediff.importers.allowance import Allowance
from samediff.importers.foreign import ForeignGraph, ForeignNode
from samediff.importers.tensorflow.complex_numbers import COMPLEX_DTYPES, marked
from samediff.importers.tensorflow.nodes import (
    NAMES_LIMIT,
    TENSOR_LIMIT,
    controls,
    data,
    is_control,
    tensor_name,
)
from samediff.importers.tensorflow.results import result_groups
from samediff.importers.tensorflow.sources import Source
from samediff.importers.tensorflow.values import Tensors, dtype_name, read_dtype, read_shape

# By op: what it becomes, and the attributes that name its functions.
_CALLERS = {
    **dict.fromkeys(["PartitionedCall", "StatefulPartitionedCall"], ("Call", ("f",))),
    **dict.fromkeys(["If", "StatelessIf"], ("If", ("then_branch", "else_branch"))),
    **dict.fromkeys(["Case", "StatelessCase"], ("Case", ("branches",))),
    **dict.fromkeys(["While", "StatelessWhile"], ("While", ("cond", "body"))),
}
_LAST_VERSION_WITHOUT_SCALAR_PLACEHOLDERS = 21


def _dtype(number: int) -> DType:
    """Handles of variables and lists pass, as later steps put tensors in their places."""
    if (name := dtype_name(number)) in COMPLEX_DTYPES:
        return COMPLEX_DTYPES[name]
    return LIST if name in ("DT_RESOURCE", "DT_VARIANT") else read_dtype(number)


def _index(text: str, reference: str) -> int:
    if not (text.isdecimal() and len(text) < 10):
        raise ModelFormatError(f"expected a tensor's name, got {reference!r}")
    return int(text)


class Reader:
    """Reads a function when it is first asked for.

    A node that calls functions gets their names as the attribute "_functions". A constant's "value"
    stays a proto until it is known to be needed.
    """

    def __init__(self, source: Source) -> None:
        self._graph, self.tensors, self._tensor_count = source.graph, Tensors(), 0
        self.name_lengths = Allowance(
            NAMES_LIMIT, "the names of the model's tensors take over 256 MiB"
        )
        self._definitions = {f.signature.name: f for f in source.graph.library.function}
        self._signatures = {op.name: op for op in source.meta.meta_info_def.stripped_op_list.op}
        self._signatures |= {name: f.signature for name, f in self._definitions.items()}
        self._converters: dict[str, Callable[[Any], Any]] = {
            "s": lambda text: text.decode(errors="replace"),
            "type": _dtype,
            "shape": read_shape,
            "tensor": self.tensors.read,
            "func": lambda function: function.name,
        }

    def graph(self, mentioned: Iterable[str]) -> ForeignGraph:
        """All nodes outside functions. `mentioned` are tensors that are used from outside."""
        nodes = [self._node(proto) for proto in self._graph.node]
        return ForeignGraph((), (), self._connected(nodes, tensor_name, mentioned))

    def function(self, name: str) -> ForeignGraph:
        """Its outputs are its results, and then the control tensors of what must run."""
        if name not in self._definitions:
            raise ModelFormatError(f"the model calls the function {name!r} and never defines it")
        definition = self._definitions[name]
        nodes = {proto.name: self._node(proto) for proto in definition.node_def}
        inputs = tuple(argument.name for argument in definition.signature.input_arg)
        resolve = functools.partial(self._resolve, nodes)
        results = [resolve(definition.ret.get(r.name, "")) for r in definition.signature.output_arg]
        effects = sorted(f"^{node}" for node in definition.control_ret.values())
        connected = self._connected(list(nodes.values()), resolve, results)
        return ForeignGraph(inputs, (*results, *effects), connected)

    def _resolve(self, nodes: dict[str, ForeignNode], reference: str) -> str:
        """In a function, a tensor goes by its node, its group of results and its place in that."""
        name, *rest = reference.split(":")
        if name not in nodes or not rest:
            return name
        group, place = rest[0], _index(rest[1], reference) if rest[1:] else 0
        # Its outputs are still the groups' names.
        groups = nodes[name].outputs
        if groups and group not in groups:
            raise ModelFormatError(f"the model uses the tensor {reference!r} and never defines it")
        return tensor_name(f"{name}:{place + (groups.index(group) if groups else 0)}")

    def _connected(
        self, nodes: Sequence[ForeignNode], resolve: Callable[[str], str], mentioned: Iterable[str]
    ) -> list[ForeignNode]:
        """The nodes with their tensors' names. Each has at least the results that are used."""
        inputs = [(*map(resolve, data(node.inputs)), *controls(node.inputs)) for node in nodes]
        counts = {node.name: max(len(node.outputs), 1) for node in nodes}
        for name in (*mentioned, *(name for names in inputs for name in names)):
            node, _, place = name.partition(":")
            if place and node in counts and not is_control(name):
                counts[node] = max(counts[node], _index(place, name) + 1)
        self._count(sum(counts.values()))
        self.name_lengths.spend(sum(len(name) * count for name, count in counts.items()))
        return [
            attrs.evolve(
                node,
                inputs=names,
                outputs=(
                    node.name,
                    *(f"{node.name}:{i}" for i in range(1, counts[node.name])),
                    f"^{node.name}",
                ),
            )
            for node, names in zip(nodes, inputs, strict=True)
        ]

    def _count(self, tensors: int) -> None:
        self._tensor_count += tensors
        if self._tensor_count > 2 * TENSOR_LIMIT:  # Most are counted twice.
            raise ModelFormatError(f"the model has more than {TENSOR_LIMIT:,} tensors")

    def _node(self, proto: Any) -> ForeignNode:
        """Its outputs are the names of its results' groups, as far as they are known."""
        groups = []
        for group, count in result_groups(proto, self._signatures.get(proto.op)):
            self._count(count)
            groups += [group] * count
        op_type = proto.op
        problems: tuple[str, ...] = ()
        if op_type in self._definitions:
            op_type, attributes = "Call", {"_functions": (op_type,)}
        elif op_type in _CALLERS:
            op_type, keys = _CALLERS[op_type]
            values = (proto.attr[key] for key in keys)
            names = (f.name for value in values for f in value.list.func or [value.func])
            attributes = {"_functions": tuple(names)}
        else:
            attributes, problems = self._attributes(proto)
        inputs = tuple(proto.input)
        node = ForeignNode(op_type, proto.name, inputs, tuple(groups), attributes, 0, problems)
        return marked(node)

    def _attributes(self, proto: Any) -> tuple[dict[str, Any], tuple[str, ...]]:
        attributes: dict[str, Any] = {}
        problems: dict[str, None] = {}
        if proto.op == "Const":
            attributes["value"] = proto.attr["value"].tensor
        for key in sorted(proto.attr):
            if key not in attributes and (key == "_output_shapes" or not key.startswith("_")):
                try:
                    attributes[key] = self._attribute(proto.attr[key])
                except UnsupportedOpError as error:
                    problems[f"{proto.op} with {error.problem}"] = None
        is_old = self._graph.versions.producer <= _LAST_VERSION_WITHOUT_SCALAR_PLACEHOLDERS
        if is_old and proto.op == "Placeholder" and attributes.get("shape") == ():
            attributes["shape"] = None
        return attributes, tuple(problems)

    def _attribute(self, value: Any) -> Any:
        kind = value.WhichOneof("value")
        if kind in ("list", None):
            fields = value.list.ListFields()
            return tuple(self._item(field.name, x) for field, items in fields for x in items)
        if kind == "placeholder":
            raise UnsupportedOpError("an attribute that its function's caller chooses")
        return self._item(kind, getattr(value, kind))

    def _item(self, kind: str, value: Any) -> Any:
        return self._converters[kind](value) if kind in self._converters else value
