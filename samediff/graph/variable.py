"""SDVariable: a tensor in a graph."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeAlias

from samediff.errors import UsageError
from samediff.graph import indexing, registry
from samediff.graph.dtypes import Array, DType
from samediff.graph.sizes import Shape
from samediff.graph.types import PublicShape, TensorType, UnknownRank, public_shape

if TYPE_CHECKING:
    from samediff.graph.graph import Graph
    from samediff.graph.node import Node
    from samediff.graph.op import AnyOp

Feeds: TypeAlias = Mapping[Any, Any]
"""Values by variable, or by its name."""


class VariableType(enum.Enum):
    VARIABLE = "variable"
    CONSTANT = "constant"
    PLACEHOLDER = "placeholder"
    ARRAY = "array"
    SEQUENCE = "sequence"


def _call(op_name: str, *operands: Any) -> SDVariable:
    result: SDVariable = registry.by_name(op_name)(*operands)
    return result


def _operator(op_name: str) -> Callable[[SDVariable, Any], SDVariable]:
    return lambda self, other: _call(op_name, self, other)


def _reflected(op_name: str) -> Callable[[SDVariable, Any], SDVariable]:
    return lambda self, other: _call(op_name, other, self)


def _equality(op_name: str) -> Callable[[SDVariable, Any], Any]:
    """Python's containers compare with None and with strings, and expect a plain answer."""
    return lambda self, other: (
        NotImplemented if other is None or isinstance(other, str) else _call(op_name, self, other)
    )


def _named(graph: Graph, name: str) -> SDVariable:
    return graph.lookup(name)


class SDVariable:
    """A placeholder, a trainable variable, a constant, or the result of an op."""

    __slots__ = ("graph", "label", "node", "origin", "stored", "type", "variable_type")

    # Makes `array * variable` call the reflected operator here, rather than loop over the array.
    __array_ufunc__ = None

    def __init__(
        self,
        graph: Graph,
        type: TensorType,
        variable_type: VariableType,
        node: Node | None = None,
        stored: Array | None = None,
    ) -> None:
        self.graph = graph
        self.type = type
        self.variable_type = variable_type
        self.node = node
        self.stored = stored
        self.label = node.op.op_name if node else variable_type.value
        self.origin = ""

    @property
    def name(self) -> str:
        return self.label

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> PublicShape | None:
        """Integers, with None or a name for an open size. It is None for an unknown rank."""
        return None if self.type.shape is None else public_shape(self.type.shape)

    @property
    def sizes(self) -> Shape:
        """The shape as expressions, for use in the definition of an op."""
        if self.type.shape is None:
            raise UnknownRank(f"the rank of {self.name!r} is not known until it is fed")
        return self.type.shape

    @property
    def rank(self) -> int:
        return len(self.sizes)

    @property
    def is_number(self) -> bool:
        """Whether it is a constant with one element, which generated code can hold itself."""
        return self.stored is not None and self.stored.size == 1

    @property
    def op(self) -> AnyOp | None:
        """The definition of the op that computes this variable, if one does."""
        return self.node.op if self.node else None

    @property
    def value(self) -> Array:
        """A copy of the value of a variable or a constant. Assign to it to change the value."""
        return self.graph.owner_of(self).read(self)

    @value.setter
    def value(self, value: Any) -> None:
        self.graph.owner_of(self).write(self, value)

    def rename(self, name: str) -> Self:
        """Give the variable this full name, whatever name scope is open."""
        self.graph.rename(self, name)
        return self

    def eval(self, feeds: Feeds | None = None, *, training: bool = False) -> Array:
        return self.graph.owner_of(self).runtime.evaluate(self, feeds, training=training)

    @property
    def T(self) -> SDVariable:  # noqa: N802 - NumPy's name
        return _call("transpose", self)

    __add__, __radd__ = _operator("add"), _reflected("add")
    __sub__, __rsub__ = _operator("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _operator("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _operator("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _reflected("floordiv")
    __mod__, __rmod__ = _operator("floormod"), _reflected("floormod")
    __pow__, __rpow__ = _operator("pow"), _reflected("pow")
    __matmul__, __rmatmul__ = _operator("matmul"), _reflected("matmul")
    __and__, __rand__ = _operator("and"), _reflected("and")
    __or__, __ror__ = _operator("or"), _reflected("or")
    __xor__, __rxor__ = _operator("xor"), _reflected("xor")
    __lshift__, __rlshift__ = _operator("left_shift"), _reflected("left_shift")
    __rshift__, __rrshift__ = _operator("right_shift"), _reflected("right_shift")
    __lt__, __gt__ = _operator("less"), _operator("greater")
    __le__, __ge__ = _operator("less_equal"), _operator("greater_equal")
    __eq__, __ne__ = _equality("equals"), _equality("not_equals")
    __hash__ = object.__hash__

    def __neg__(self) -> SDVariable:
        return _call("neg", self)

    def __pos__(self) -> SDVariable:
        return self

    def __abs__(self) -> SDVariable:
        return _call("abs", self)

    def __invert__(self) -> SDVariable:
        return _call("bool_not", self)

    def __getitem__(self, key: Any) -> SDVariable:
        return indexing.index(self, key)

    def __iter__(self) -> Iterator[SDVariable]:
        if not self.shape or not isinstance(length := self.shape[0], int):
            raise UsageError(f"cannot iterate over {self!r}: it has no first axis of known size")
        return (self[i] for i in range(length))

    def __bool__(self) -> NoReturn:
        raise UsageError(
            f"{self.name!r} has no truth value until the graph runs; "
            "choose between values with sd.where, or between branches with sd.cond"
        )

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise UsageError(f"{self.name!r} is a variable, not an array; use .eval() or .value")

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is the variable of this name in a copy of the graph."""
        names = self.graph.owner_of(self).names
        if names.get(self.name) is not self:
            raise UsageError(f"{self!r} has no name in its graph, so it cannot be copied")
        return _named, (self.graph, self.name)

    def __repr__(self) -> str:
        made = f" = {self.node.call}" if self.node else f", {self.variable_type.value}"
        return f"<SDVariable {self.name!r}: {self.type}{made}>"
