"""A small builder of LLVM IR.

It writes text directly, which is several times faster than llvmlite's object model, and it writes
SSA form, so that no IR pass has to run before code generation.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

_BITS = {"half": 16, "float": 32, "double": 64, "ptr": 64}


class Type(NamedTuple):
    """An LLVM type: a scalar if `lanes` is 0, else a vector."""

    element: str
    lanes: int = 0

    def __str__(self) -> str:
        return f"<{self.lanes} x {self.element}>" if self.lanes else self.element

    @property
    def is_float(self) -> bool:
        return self.element in ("half", "float", "double")

    @property
    def bits(self) -> int:
        return _BITS.get(self.element) or int(self.element[1:])

    @property
    def suffix(self) -> str:
        """The type in the name of an intrinsic."""
        element = "p0" if self.element == "ptr" else f"{'f' if self.is_float else 'i'}{self.bits}"
        return f"v{self.lanes}{element}" if self.lanes else element

    def of(self, element: str) -> Type:
        return Type(element, self.lanes)


I1, I8, I32, I64, PTR = (Type(name) for name in ("i1", "i8", "i32", "i64", "ptr"))

Operand: TypeAlias = "Value | float"


def _arithmetic(on_floats: str, on_integers: str) -> Callable[[Value, Operand], Value]:
    return lambda a, b: a.binary(on_floats if a.type.is_float else on_integers, b)


def _comparison(on_floats: str, on_integers: str) -> Callable[[Value, Operand], Value]:
    return lambda a, b: a.compare(on_floats if a.type.is_float else on_integers, b)


class Value:
    """An SSA value. Operators emit instructions, and take integers as signed."""

    __slots__ = ("function", "is_finite_constant", "text", "type")

    def __init__(self, function: Function, type: Type, text: str) -> None:
        self.function = function
        self.type = type
        self.text = text
        self.is_finite_constant = False

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    def like(self, other: Operand) -> Value:
        """A number, or a scalar beside a vector, in this value's type."""
        if not isinstance(other, Value):
            return self.function.constant(self.type, other)
        return other.splat(self.type.lanes) if self.type.lanes and not other.type.lanes else other

    def binary(self, opcode: str, other: Operand) -> Value:
        if opcode == "mul" and self.type.lanes == 1:
            # LLVM 20 aborts on the upper half of a widening product of one-lane vectors.
            return (self.lane(0) * self.like(other).lane(0)).splat(1)
        return self.function.emit(self.type, f"{opcode} {self}, {self.like(other).text}")

    def compare(self, predicate: str, other: Operand) -> Value:
        opcode = "fcmp" if self.type.is_float else "icmp"
        text = f"{opcode} {predicate} {self}, {self.like(other).text}"
        return self.function.emit(self.type.of("i1"), text)

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__, __truediv__ = _arithmetic("fsub", "sub"), _arithmetic("fdiv", "")
    __and__, __or__, __xor__ = _arithmetic("", "and"), _arithmetic("", "or"), _arithmetic("", "xor")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "ashr")
    __lt__, __le__ = _comparison("olt", "slt"), _comparison("ole", "sle")
    __gt__, __ge__ = _comparison("ogt", "sgt"), _comparison("oge", "sge")
    equals, differs = _comparison("oeq", "eq"), _comparison("une", "ne")

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __neg__(self) -> Value:
        return self.function.emit(self.type, f"fneg {self}") if self.type.is_float else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def select(self, a: Operand, b: Operand) -> Value:
        """`a` where this value is true, else `b`. At least one of them is a value."""
        model = a if isinstance(a, Value) else b
        assert isinstance(model, Value)
        return self.function.emit(model.type, f"select {self}, {model.like(a)}, {model.like(b)}")

    def cast(self, opcode: str, element: str) -> Value:
        type = self.type.of(element)
        return self if type == self.type else self.function.emit(type, f"{opcode} {self} to {type}")

    def intrinsic(self, name: str, *others: Operand) -> Value:
        arguments = [self, *map(self.like, others)]
        return self.function.call(self.type, f"llvm.{name}.{self.type.suffix}", *arguments)

    def fma(self, factor: Operand, addend: Operand) -> Value:
        return self.intrinsic("fmuladd", factor, addend)

    def frozen(self) -> Value:
        """The value, or any fixed one where LLVM leaves it undefined."""
        return self.function.emit(self.type, f"freeze {self}")

    def splat(self, lanes: int) -> Value:
        type = Type(self.type.element, lanes)
        first = self.function.emit(type, f"insertelement {type} poison, {self}, i32 0")
        mask = f"{type.of('i32')} zeroinitializer"
        return self.function.emit(type, f"shufflevector {first}, {type} poison, {mask}")

    def shuffle(self, other: Value, positions: Sequence[int]) -> Value:
        mask = self.function.vector("i32", positions)
        type = Type(self.type.element, len(positions))
        return self.function.emit(type, f"shufflevector {self}, {other}, {mask}")

    def lane(self, position: Value | int) -> Value:
        index = position if isinstance(position, Value) else f"i32 {position}"
        return self.function.emit(Type(self.type.element), f"extractelement {self}, {index}")

    def as_integer(self) -> Value:
        """A vector of bools as the bits of one integer."""
        type = Type(f"i{self.type.lanes}")
        return self.function.emit(type, f"bitcast {self} to {type}")

    def any(self) -> Value:
        return self.as_integer().differs(0)

    def at(self, element: str, index: Value | int) -> Value:
        """This pointer moved by `index` elements. A vector of indices gives one of pointers."""
        index = index if isinstance(index, Value) else self.function.constant(I64, index)
        return self.function.emit(index.type.of("ptr"), f"getelementptr {element}, {self}, {index}")

    def load(self, type: Type, mask: Value | None = None) -> Value:
        """Read through a pointer or a vector of them. Lanes outside the mask are 0."""
        function = self.function
        if mask is None and not self.type.lanes:
            return function.emit(type, f"load {type}, {self}, align 1")
        name = "gather" if self.type.lanes else "load"
        arguments = *self._masked(type, mask), function.constant(type, 0)
        return function.call(
            type, f"llvm.masked.{name}.{type.suffix}.{self.type.suffix}", *arguments
        )

    def store(self, value: Value, mask: Value | None = None) -> None:
        if mask is None and not self.type.lanes:
            self.function.line(f"store {value}, {self}, align 1")
            return
        name = f"llvm.masked.{'scatter' if self.type.lanes else 'store'}"
        arguments = value, *self._masked(value.type, mask)
        self.function.call(None, f"{name}.{value.type.suffix}.{self.type.suffix}", *arguments)

    def prefetch(self, *, to_write: bool = False) -> None:
        """Start to bring the line into the second-level cache. Any address will do."""
        purpose, locality, is_data = (self.function.constant(I32, n) for n in (to_write, 2, 1))
        self.function.call(None, "llvm.prefetch.p0", self, purpose, locality, is_data)

    def _masked(self, type: Type, mask: Value | None) -> tuple[Value, Value, Value]:
        alignment = self.function.constant(I32, type.bits // 8)
        return self, alignment, self.function.constant(type.of("i1"), 1) if mask is None else mask


class Loop:
    """A loop under construction. Its body sets `carried` to the values for the next pass.

    After the loop, `carried` and `index` hold the values with which it ended.
    """

    def __init__(self, index: Value, carried: list[Value]) -> None:
        self.index = index
        self.carried = carried


class Function:
    """The text of one function, with the declarations of those that it calls."""

    def __init__(self, name: str, parameters: Sequence[Type], result: Type | None = None) -> None:
        self.parameters = [Value(self, type, f"%p{i}") for i, type in enumerate(parameters)]
        self._header = f"{result or 'void'} @{name}({', '.join(map(str, self.parameters))})"
        self._lines: list[str] = []
        self._declarations: dict[str, str] = {}
        self._numbers = itertools.count()
        self.block = ""
        self.begin(self.label())

    def __str__(self) -> str:
        attributes = (
            'nounwind "no-builtins" "min-legal-vector-width"="512" "prefer-vector-width"="512"'
        )
        definition = [f"define {self._header} {attributes} {{", *self._lines, "}"]
        return "\n".join([*self._declarations.values(), *definition, ""])

    def line(self, text: str) -> None:
        self._lines.append(text)

    def emit(self, type: Type, text: str) -> Value:
        name = f"%v{next(self._numbers)}"
        self._lines.append(f"{name} = {text}")
        return Value(self, type, name)

    def constant(self, type: Type, number: float) -> Value:
        if type.is_float:
            rounded = float(np.float32(number)) if type.element == "float" else float(number)
            text = f"0x{struct.pack('>d', rounded).hex()}"
        else:
            half = 1 << (type.bits - 1)
            text = str((int(number) + half) % (2 * half) - half)
        value = Value(self, type, f"splat ({type.element} {text})" if type.lanes else text)
        value.is_finite_constant = math.isfinite(number)
        return value

    def vector(self, element: str, numbers: Sequence[int]) -> Value:
        text = ", ".join(f"{element} {number}" for number in numbers)
        return Value(self, Type(element, len(numbers)), f"<{text}>")

    def first_lanes(self, lanes: int, count: Value) -> Value:
        """A mask of the first `count` lanes. The count may be anything."""
        # Bits from an integer would be quicker, but LLVM widens those without clearing the rest.
        clamped = count.intrinsic("smin", lanes).intrinsic("smax", 0).cast("trunc", "i32")
        return self.vector("i32", range(lanes)) < clamped

    def call(self, result: Type | None, callee: str | Value, *arguments: Value) -> Value:
        """Call a function by name or through a pointer. A `result` of None is void."""
        if isinstance(callee, str) and callee.startswith("llvm."):
            types = ", ".join(str(argument.type) for argument in arguments)
            self._declarations[callee] = f"declare {result or 'void'} @{callee}({types})"
        target = f"@{callee}" if isinstance(callee, str) else callee.text
        text = f"call {result or 'void'} {target}({', '.join(map(str, arguments))})"
        if result is not None:
            return self.emit(result, text)
        self.line(text)
        return Value(self, I1, "poison")

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def begin(self, label: str) -> None:
        self.line(f"{label}:")
        self.block = label

    def jump(self, label: str) -> None:
        self.line(f"br label %{label}")

    def branch(self, condition: Value, if_true: str, if_false: str) -> None:
        self.line(f"br {condition}, label %{if_true}, label %{if_false}")

    def leave(self, result: Value | None = None) -> None:
        self.line(f"ret {result or 'void'}")

    def leave_early(self, result: Value | None = None) -> None:
        """Return from inside a conditional or a loop."""
        self.leave(result)
        self.begin(self.label())

    @contextlib.contextmanager
    def when(self, condition: Value, *otherwise: Value) -> Iterator[list[Value]]:
        """Code that runs only if the condition holds.

        The body may replace the list's values. Afterwards they are right for either path.
        """
        before, inside, after = self.block, self.label(), self.label()
        self.branch(condition, inside, after)
        self.begin(inside)
        values = list(otherwise)
        yield values
        last = self.block
        self.jump(after)
        self.begin(after)
        values[:] = [
            self.emit(old.type, f"phi {old.type} [{old.text}, %{before}], [{new.text}, %{last}]")
            for old, new in zip(otherwise, values, strict=True)
        ]

    @contextlib.contextmanager
    def loop(
        self, start: Value | int, stop: Value, step: Value | int = 1, carried: Sequence[Value] = ()
    ) -> Iterator[Loop]:
        """``for index in range(start, stop, step)``, for a positive step."""
        initial = [stop.like(start), *carried]
        with self.when(initial[0] < stop, *initial) as final:
            before, top, after = self.block, self.label(), self.label()
            self.jump(top)
            self.begin(top)
            position = len(self._lines)
            current = [self.emit(value.type, "") for value in initial]
            loop = Loop(current[0], current[1:])
            yield loop
            final[:] = [current[0] + step, *loop.carried]
            for i, (phi, first, later) in enumerate(zip(current, initial, final, strict=True)):
                sources = f"[{first.text}, %{before}], [{later.text}, %{self.block}]"
                self._lines[position + i] += f"phi {phi.type} {sources}"
            self.branch(final[0] < stop, top, after)
            self.begin(after)
        loop.index, *loop.carried = final
