"""An ONNX graph before it is written. Operations point only at their inputs."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from samediff.graph.dtypes import Array, DType
from samediff.graph.types import TensorType

OPTIONAL: DType = np.dtype("V1")
"""The dtype of an ONNX optional. Between the inputs and the outputs, such a value is a list."""

next_serial = itertools.count().__next__


@attrs.define(eq=False, repr=False)
class Value:
    """A result, an initializer that holds `array`, or else a parameter of a graph.

    Attributes:
        serial: Counts up as values are made, which tells those of a body from those around it.
    """

    dtype: DType
    operation: Operation | None = None
    array: Array | None = None
    name: str | None = None
    serial: int = attrs.Factory(next_serial)


@attrs.define(eq=False, repr=False)
class Operation:
    """An ONNX node. With a `problem`, it stands for an op that has no ONNX form."""

    op_type: str
    inputs: Sequence[Value | None]
    attributes: Mapping[str, Any] = attrs.Factory(dict)
    outputs: Sequence[Value] = ()
    problem: str | None = None

    @property
    def bodies(self) -> list[Body]:
        return [body for body in self.attributes.values() if isinstance(body, Body)]

    @property
    def dependencies(self) -> list[Value]:
        """Its inputs, and what its bodies take from around them."""
        captured = (value for body in self.bodies for value in body.captured)
        return [*filter(None, self.inputs), *captured]


@attrs.frozen(eq=False, repr=False)
class Body:
    """A graph, or a subgraph that uses the values which were made before `start`."""

    parameters: Sequence[tuple[Value, TensorType]]
    results: Sequence[tuple[Value, TensorType]]
    start: int
    values: Sequence[Value] = attrs.field(init=False)

    @values.default
    def _inputs_first(self) -> list[Value]:
        return [*_walk((value for value, _ in self.results), self.start)]

    @property
    def operations(self) -> list[Operation]:
        own = (v.operation for v in self.values if v.serial >= self.start and v.operation)
        return list(dict.fromkeys(own))

    @property
    def captured(self) -> list[Value]:
        return [v for v in self.values if v.serial < self.start or v.array is not None]


def _walk(results: Iterable[Value], start: int) -> list[Value]:
    found, pending = set(), list(results)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            if value.operation and value.serial >= start:
                pending += value.operation.dependencies
    return sorted(found, key=lambda value: value.serial)


def all_operations(graph: Body) -> Iterator[Operation]:
    """Those of its subgraphs too."""
    pending = [graph]
    while pending:
        for operation in pending.pop().operations:
            yield operation
            pending += operation.bodies


def compute_the_same(a: Sequence[Value], b: Sequence[Value], start: int) -> bool:
    """Whether equal operations lead to both from the values that were made before `start`."""
    seen, pending = set(), [*zip(a, b, strict=True)]
    while pending:
        x, y = pair = pending.pop()
        if x is y or pair in seen:
            continue
        seen.add(pair)
        first, second = x.operation, y.operation
        if not first or not second or min(x.serial, y.serial) < start:
            return False
        if _outline(x, first) != _outline(y, second):
            return False
        pending += zip(filter(None, first.inputs), filter(None, second.inputs), strict=True)
    return True


def _outline(value: Value, operation: Operation) -> tuple[Any, ...]:
    given = [operand is not None for operand in operation.inputs]
    return operation.op_type, operation.attributes, given, operation.outputs.index(value)
