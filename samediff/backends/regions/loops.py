"""What to compute at each point of a space: formulas, reductions, copies and gathers."""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np

from samediff.backends.regions.buffers import Buffer, View
from samediff.graph.dtypes import Array, DType
from samediff.graph.node import Node
from samediff.graph.sizes import Shape, Size
from samediff.ops.primitives.reduce import Reduction

REDUCERS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}


@attrs.frozen
class Instruction:
    """A primitive on earlier instructions, or "load" or "constant".

    `detail` is the number of a load's operand, or the bytes of a constant.
    """

    op_name: str
    dtype: DType
    operands: tuple[int, ...] = ()
    detail: int | bytes = 0


@attrs.frozen
class Indexing:
    """An instruction whose values select, below `length`, how many strides to go on."""

    index: int
    stride: Size
    length: Size


@attrs.frozen(eq=False)
class Operand:
    """Memory that an instruction's value is loaded from, or that it is written to.

    With `is_piece` it writes elements that no other piece of the buffer does.
    """

    view: View
    value: int
    writes: bool = False
    reduction: Reduction | None = None
    indexing: Indexing | None = None
    is_piece: bool = False

    @property
    def buffer(self) -> Buffer:
        return self.view.buffer


@attrs.define(eq=False)
class Loop:
    """The methods that compute return the number of their instruction.

    All views have the space's shape. The result of a reduction has a stride of 0 along the axes
    that it reduces. At each point, all loads precede all stores.

    Attributes:
        checks: The node behind each instruction that may fail.
        awaited: Buffers that it does not read, but which must have been written before it runs.
    """

    space: Shape
    code: list[Instruction] = attrs.Factory(list)
    operands: list[Operand] = attrs.Factory(list)
    checks: dict[int, Node] = attrs.Factory(dict)
    awaited: list[Buffer] = attrs.Factory(list)

    @classmethod
    def copying(cls, source: View, destination: View, *, is_piece: bool = False) -> Loop:
        loop = cls(destination.layout.shape)
        value = loop.converted(loop.load(source), destination.buffer.dtype)
        loop.store(destination, value, is_piece=is_piece)
        return loop

    @classmethod
    def filling(cls, destination: View, value: float | Array) -> Loop:
        loop = cls(destination.layout.shape)
        loop.store(destination, loop.constant(np.array(value, destination.buffer.dtype)))
        return loop

    def add(self, instruction: Instruction) -> int:
        self.code.append(instruction)
        return len(self.code) - 1

    def constant(self, value: Array) -> int:
        return self.add(Instruction("constant", value.dtype, (), value.tobytes()))

    def load(self, view: View, indexing: Indexing | None = None) -> int:
        value = self.add(Instruction("load", view.buffer.dtype, (), len(self.operands)))
        self.operands.append(Operand(view, value, indexing=indexing))
        return value

    def converted(self, value: int, dtype: DType) -> int:
        is_same = self.code[value].dtype == dtype
        return value if is_same else self.add(Instruction("convert", dtype, (value,)))

    def compute(self, node: Node, operands: Sequence[int]) -> int:
        if node.op.op_name == "checked":
            self.checks[len(self.code)] = node
        return self.add(Instruction(node.op.op_name, node.output.dtype, tuple(operands)))

    def store(
        self,
        view: View,
        value: int,
        reduction: Reduction | None = None,
        indexing: Indexing | None = None,
        *,
        is_piece: bool = False,
    ) -> None:
        self.operands.append(Operand(view, value, True, reduction, indexing, is_piece))

    def in_step(self) -> list[tuple[int, int]]:
        """Pairs of a loaded and a stored operand that could be the same memory."""
        whole = [
            (i, o.writes, (o.view.layout.squeezed().strides, o.buffer.dtype.itemsize))
            for i, o in enumerate(self.operands)
            if not o.reduction and not o.indexing and o.view.is_whole
        ]
        return [
            (read, written)
            for written, writes, pace in whole
            if writes
            for read, also_writes, other_pace in whole
            if not also_writes and pace == other_pace
        ]
