"""A graph whose variables each have an ONNX value, and the means to make such values."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

from samediff.compiler.scopes import Scope
from samediff.errors import UnsupportedOpError
from samediff.graph import sizes
from samediff.graph.arrays import on_host
from samediff.graph.dtypes import BOOL, INT64, Array, DType
from samediff.graph.graph import Graph
from samediff.graph.keys import MOST_SMALL_ELEMENTS, array_key, exactly
from samediff.graph.op import elementwise_type
from samediff.graph.sizes import Expr, Size, Symbol
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.importers.onnx.export.kernels import working_dtype
from samediff.importers.onnx.export.questions import (
    Broadcast,
    Choice,
    Dimension,
    Element,
    OpenFacts,
    Source,
    parts_of,
)
from samediff.importers.onnx.export.values import Body, Operation, Value

Tensor: TypeAlias = SDVariable | Value
Input: TypeAlias = Tensor | float | Sequence[Size] | None
"""A number has the dtype of the first tensor beside it, and a list of sizes is a vector."""

_FAR = 2**60


class OnnxGraph(Graph):
    """Equal operations are made once, within the body that is being built and those around it."""

    facts: OpenFacts

    def __init__(self, default_float: DType) -> None:
        super().__init__(default_float)
        self.is_planning = True
        self.facts = OpenFacts(lambda: self.current.is_planning)
        self.values: dict[SDVariable, Value] = {}
        self.scope = Scope()
        self.has_holes = False  # Whether a list may lack items that are not a gradient's.
        self._constants: dict[Hashable, Value] = {}

    def literal(self, array: Array) -> SDVariable:
        array = on_host(array) if array.size <= MOST_SMALL_ELEMENTS else array
        key = "literal", array_key(array)
        if (variable := self.scope.find(key)) is None:
            variable = self.scope.computed[key] = super().literal(array)
            self.values[variable] = self.constant(array)
        assert isinstance(variable, SDVariable)
        return variable

    def value_of(self, tensor: Tensor) -> Value:
        return tensor if isinstance(tensor, Value) else self.values[tensor]

    def constant(self, content: Any, dtype: DType | None = None) -> Value:
        array = content if dtype is None else np.array(content, dtype)
        return self._constants.setdefault(array_key(array), Value(array.dtype, array=array))

    def typed(self, value: Value, type: TensorType, start: int | None = None) -> SDVariable:
        """A variable for the value. See `bound` for its sizes."""
        variable = self.parameter(self.bound(value, type, start))
        self.values[variable] = value
        return variable

    def bound(self, value: Value, type: TensorType, start: int | None = None) -> TensorType:
        """The type with the value's own sizes for any that are not bound, or not before `start`."""

        def is_usable(size: Size) -> bool:
            return self.facts.is_bound(size) if start is None else self.facts.is_older(size, start)

        if type.known is not None and not all(map(is_usable, type.known.flat)):
            type = type.plain
        if type.shape is None:
            return type
        shape = (
            size if is_usable(size) else self.facts.size_from(Dimension(value, axis))
            for axis, size in enumerate(map(self.facts.resolve, type.shape))
        )
        return attrs.evolve(type, shape=tuple(shape))

    def shaped(self, value: Value, shape: Sequence[Size]) -> SDVariable:
        return self.typed(value, TensorType(value.dtype, tuple(shape)))

    def like(self, value: Value, *operands: SDVariable) -> SDVariable:
        """For the result of an elementwise operation."""
        return self.typed(value, elementwise_type(*operands, dtype=value.dtype))

    @contextlib.contextmanager
    def body(self) -> Iterator[int]:
        """Meanwhile operations go into a subgraph. Gives its `start`."""
        outer, self.scope = self.scope, Scope(self.scope)
        inferred, self.inferred = self.inferred, {}
        try:
            with self.facts.for_a_body() as start:
                yield start
        finally:
            self.scope, self.inferred = outer, inferred

    def closed(
        self, start: int, parameters: Sequence[SDVariable], results: Sequence[SDVariable]
    ) -> Body:
        """The subgraph that was built from `start` on. Each result has to be one of its own."""
        own: dict[Value, TensorType] = {}
        for result in results:
            value = self.values[result]
            if value.operation is None or value.serial < start or value in own:
                (value,) = self.operation("Identity", [value], [value.dtype])
            own[value] = result.type
        return Body([(self.values[p], p.type) for p in parameters], [*own.items()], start)

    # Operations

    def operation(
        self, op_type: str, inputs: Sequence[Value | None], dtypes: Sequence[DType], **given: Any
    ) -> list[Value]:
        """The results of a new operation, just as it is described."""
        operation = Operation(op_type, inputs, given)
        operation.outputs = [Value(dtype, operation) for dtype in dtypes]
        return [*operation.outputs]

    def missing(
        self, what: str, problem: str, inputs: Sequence[Tensor], dtypes: Sequence[DType]
    ) -> list[Value]:
        """Stands for what has no ONNX form, which is an error only if it turns out to be needed."""
        operation = Operation(what, [*map(self.value_of, inputs)], problem=problem)
        operation.outputs = [Value(dtype, operation) for dtype in dtypes]
        if self.source is not None:
            operation.attributes = {"node": self.source}
        return [*operation.outputs]

    def node(self, op_type: str, *inputs: Input, dtype: DType | None = None, **given: Any) -> Value:
        """The only result. Without `dtype` it has that of the operands."""
        return self.nodes(op_type, *inputs, dtypes=[dtype], **given)[0]

    def nodes(
        self, op_type: str, *inputs: Input, dtypes: Sequence[DType | None], **given: Any
    ) -> list[Value]:
        """As `node`. Operands are converted to a dtype that the op takes, and results back."""
        skipped = int(op_type == "Where")
        tensors = (x.dtype for x in inputs[skipped:] if isinstance(x, SDVariable | Value))
        own = next(tensors, INT64)
        working = working_dtype(op_type, own)
        values = [self._input(x, own) for x in inputs]
        values[skipped:] = [
            self.cast(v, working) if v and v.dtype == own else v for v in values[skipped:]
        ]
        while values and values[-1] is None:
            values.pop()
        key = op_type, *values, exactly(_frozen(given)), *dtypes
        if (results := self.scope.find(key)) is None:
            made = [working if dtype is None else dtype for dtype in dtypes]
            results = self.scope.computed[key] = self.operation(op_type, values, made, **given)
        pairs = zip(results, dtypes, strict=True)
        return [self.cast(value, own) if dtype is None else value for value, dtype in pairs]

    def _input(self, x: Input, dtype: DType) -> Value | None:
        if x is None or isinstance(x, SDVariable | Value):
            return x if x is None else self.value_of(x)
        return self.vector(x) if isinstance(x, Sequence) else self.constant(x, dtype)

    def cast(self, x: Tensor, dtype: DType) -> Value:
        value = self.value_of(x)
        if value.dtype == dtype:
            return value
        return self.nodes("Cast", value, dtypes=[dtype], to=dtype)[0]

    def compare(self, op_type: str, *inputs: Input, **given: Any) -> Value:
        return self.node(op_type, *inputs, dtype=BOOL, **given)

    # Sizes

    def vector(self, shape: Sequence[Size]) -> Value:
        parts: list[Value] = []
        resolved = map(self.facts.resolve, shape)
        for is_fixed, run in itertools.groupby(resolved, lambda size: isinstance(size, int)):
            given = list(run)
            parts += [self.constant(given, INT64)] if is_fixed else map(self._size, given)
        if len(parts) > 1:
            return self.node("Concat", *parts, axis=0)
        return parts[0] if parts else self.constant([], INT64)

    def size_in(self, count: Tensor) -> Size:
        """The only element of an integer tensor that is never negative."""
        return self.facts.size_from(Element(self.value_of(count), 0, is_negated=False))

    def scalar(self, size: Size) -> Value:
        size = self.facts.resolve(size)
        if isinstance(size, int):
            return self.constant(size, INT64)
        return self.node("Squeeze", self._size(size), [0])

    def _size(self, size: Size) -> Value:
        """As a vector of one element."""
        if isinstance(size, int):
            return self.constant([size], INT64)
        if (value := self.scope.find(size)) is None:
            terms = [self._term(*term) for term in size.terms.items()]
            value = functools.reduce(functools.partial(self.node, "Add"), terms)
            self.scope.computed[size] = value
        assert isinstance(value, Value)
        return value

    def _term(self, atoms: Sequence[Any], factor: int) -> Value:
        factors = [*map(self._atom, atoms), *[self._size(factor)] * (factor != 1 or not atoms)]
        return functools.reduce(functools.partial(self.node, "Mul"), factors)

    def _atom(self, atom: Any) -> Value:
        if isinstance(atom, Symbol):
            return self._symbol(atom)
        a, *others = map(self._size, atom.arguments)
        if atom.function is sizes.positive_part:
            return self.node("Max", a, [0])
        (b,), (dividend, divisor) = others, atom.arguments
        if isinstance(divisor, Expr):  # It gives 0 if that is 0.
            is_zero = self.compare("Equal", b, [0])
            a, b = self.node("Where", is_zero, b, a), self.node("Where", is_zero, [1], b)
        if not (sizes.never_negative(dividend) and sizes.never_negative(divisor)):
            a = self.node("Sub", a, self.node("Mod", a, b))
        return self.node("Div", a, b)

    def _symbol(self, symbol: Symbol) -> Value:
        """Those that it is defined by come first, as their chain can be too long to recurse."""
        if symbol not in self.facts.sources:
            raise UnsupportedOpError("it computes with a size that depends on the data inside it")
        needed, pending = set(), [symbol]
        while pending:
            if (other := pending.pop()) not in needed and self.scope.find(other) is None:
                needed.add(other)
                parts = parts_of(self.facts.sources[other])
                pending += (inner for part in parts for inner in sizes.symbols(part))
        for other in sorted(needed, key=lambda s: s.key):
            self.scope.computed[other] = self._from_source(self.facts.sources[other])
        value: Value = self.scope.find(symbol)
        return value

    def _from_source(self, source: Source) -> Value:
        parts = [*map(self._size, parts_of(source))]
        match source:
            case Dimension(tensor, axis):
                return self.node("Shape", tensor, dtype=INT64, start=axis, end=axis + 1)
            case Element(tensor, index, is_negated):
                flat = self.node("Reshape", self.cast(tensor, INT64), [-1])
                # "To the end" is often spelt as an extreme, with which nothing can be computed.
                element = self.node("Clip", self.node("Gather", flat, [index]), -_FAR, _FAR)
                positive = self.node("Max", element, [0])
                return self.node("Sub", positive, element) if is_negated else positive
            case Broadcast():
                return functools.reduce(
                    lambda a, b: self.node("Where", self.compare("Equal", a, [1]), b, a), parts
                )
            case Choice():
                return self.node("Where", self.compare("Less", parts[0], [0]), parts[2], parts[1])
        return parts[0]


def _frozen(attributes: dict[str, Any]) -> tuple[Any, ...]:
    return tuple((k, tuple(v) if isinstance(v, list) else v) for k, v in attributes.items())
