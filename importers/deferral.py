"""Running a rule: at once where that works, and else when a plan knows the ranks and values.

So a rule may read ranks, sizes and `Known` inputs as if they were all given.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from samediff.errors import UnsupportedOpError
from samediff.graph.draws import open_key
from samediff.graph.dtypes import Array
from samediff.graph.graph import Graph, UnknownValue
from samediff.graph.inference import as_tuple, holds_open_sizes
from samediff.graph.node import Node
from samediff.graph.op import composite
from samediff.graph.operands import as_variable
from samediff.graph.signature import Independent
from samediff.graph.sizes import nested_expressions
from samediff.graph.subgraph import Subgraph
from samediff.graph.types import TensorType, UnknownRank
from samediff.graph.variable import SDVariable
from samediff.graph.walk import ancestors, nodes_for
from samediff.importers.formats import FORMATS, Format
from samediff.importers.rules import Rule, Use
from samediff.ops.gradient_support import identity


@attrs.frozen(eq=False)
class Call:
    """A foreign op on variables."""

    format: Format
    op_type: str
    use: Use
    inputs: Sequence[SDVariable | None]
    attributes: Mapping[str, Any]

    @property
    def rule(self) -> Rule:
        rule = self.format.find(self.op_type, self.use.version)
        if rule is None:
            raise UnsupportedOpError(
                f"no rule is registered for the {self.format.name} op {self.op_type!r}"
            )
        return rule

    def run(self, graph: Graph, value: Callable[[SDVariable], Array]) -> list[SDVariable]:
        """The results that are asked for."""
        rule = self.rule
        inputs = [
            value(v) if v is not None and i in rule.known_positions else v
            for i, v in enumerate(self.inputs)
        ]
        while inputs and inputs[-1] is None:
            inputs.pop()
        keywords = rule.keyword_arguments({**self.attributes, "node": self.use})
        with graph.hosting():
            results = as_tuple(rule.function(*inputs, **keywords))
        asked = [i for i, is_asked in enumerate(self.use.outputs) if is_asked]
        if lacking := [i for i in asked if i >= len(results) or results[i] is None]:
            raise UnsupportedOpError(f"output {lacking[0]} is asked for")
        return [as_variable(graph, results[i]) for i in asked]

    def declare(
        self, graph: Graph, value: Callable[[SDVariable], Array]
    ) -> list[SDVariable] | None:
        """As `run`, or None if that has to wait."""
        try:
            with graph.root.transaction():
                results = self.run(graph, value)
                given = {v for v in self.inputs if v is not None}
                if _uses_open_sizes(results, given.__contains__):
                    raise UnknownValue("only a plan's sizes can be built into a node")
        except (UnknownRank, UnknownValue):
            return None
        return results

    def absorbed(self, results: Sequence[SDVariable]) -> set[SDVariable]:
        """The inputs whose elements the rule could read in their types, and which no node takes."""
        given = {v for v in self.inputs if v is not None}
        if known := {v for v in given if v.type.known is not None}:
            known.difference_update(ancestors(results, given.__contains__))
        return known

    def defer(self, graph: Graph) -> list[SDVariable]:
        arrays = {k: v for k, v in self.attributes.items() if isinstance(v, np.ndarray)}
        keywords = self.rule.keywords
        return imported.on(graph)(
            [v for v in self.inputs if v is not None],
            format=self.format.name,
            op_type=self.op_type,
            version=self.use.version,
            given=[v is not None for v in self.inputs],
            asked=self.use.outputs,
            settings=[
                (k, v) for k, v in self.attributes.items() if k in keywords and k not in arrays
            ],
            arrays=[(k, a.dtype, a.shape, a.tobytes()) for k, a in arrays.items()],
            draws=self.rule.is_random,
        )


def _uses_open_sizes(results: Sequence[SDVariable], stop: Callable[[SDVariable], bool]) -> bool:
    return any(
        holds_open_sizes(node.attributes)
        or _gradient_holds_open_sizes(node)
        or any(
            _uses_open_sizes(body.results, lambda _: False)
            for body in node.attributes.values()
            if isinstance(body, Subgraph)
        )
        for node in nodes_for(results, stop)
    )


def _gradient_holds_open_sizes(node: Node) -> bool:
    """That of a structural primitive has the sizes of its operands among its attributes."""
    op = node.op
    if not op.is_primitive or op.is_elementwise or op.wants_types:
        return False
    shapes = tuple(v.type.shape for v in node.inputs if v.type.is_differentiable)
    return None in shapes or any(nested_expressions(shapes))


def _call(operands: Sequence[SDVariable], node: Mapping[str, Any]) -> Call:
    remaining = iter(operands)
    arrays = {
        k: np.frombuffer(raw, dtype).reshape(shape) for k, dtype, shape, raw in node["arrays"]
    }
    return Call(
        FORMATS[node["format"]],
        node["op_type"],
        Use(node["version"], node["asked"]),
        [next(remaining) if is_given else None for is_given in node["given"]],
        dict(node["settings"]) | arrays,
    )


def _run(graph: Graph, call: Call) -> list[SDVariable]:
    def value(variable: SDVariable) -> Array:
        # A gradient wraps the operands that it varies.
        while variable.node and variable.op is identity:
            variable = variable.node.inputs[0]
        return graph.value(variable)

    return call.run(graph, value)


@composite(only_moves_data=True, is_random_with="draws")
def imported(
    operands: Sequence[Independent],
    format: str,
    op_type: str,
    version: int,
    given: Sequence[bool],
    asked: Sequence[bool],
    settings: Sequence[tuple[str, Any]] = (),
    arrays: Sequence[tuple[Any, ...]] = (),
    draws: bool = False,
) -> list[SDVariable]:
    """An ONNX or TensorFlow op whose translation waits for ranks, sizes or values."""
    node = {"format": format, "op_type": op_type, "version": version, "given": given}
    call = _call(operands, node | {"asked": asked, "settings": settings, "arrays": arrays})
    return _run(operands[0].graph.current, call)


@imported.infers
def _imported_types(operands: Sequence[SDVariable], **node: Any) -> list[TensorType]:
    call, graph = _call(operands, node), operands[0].graph.current
    try:
        with graph.child(may_plan=False) as trial, trial.drawing_from(open_key(trial)):
            return [result.type for result in _run(trial, call)]
    except (UnknownRank, UnknownValue) as unknown:
        asked, rule = call.use.outputs, call.rule
        # Trying combinations of several ranks takes long, and finds no more than the dtypes.
        is_futile = rule.dtypes and sum(v.type.shape is None for v in operands) > 1
        if isinstance(unknown, UnknownRank) and not is_futile:
            raise
        if rule.dtypes is None:
            return [TensorType(operands[0].dtype, None)] * sum(asked)
        dtypes = zip(rule.dtypes(call.inputs, call.attributes), asked, strict=False)
        return [TensorType(dtype, None) for dtype, is_asked in dtypes if is_asked]
