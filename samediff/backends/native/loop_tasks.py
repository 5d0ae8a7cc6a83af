"""Tasks that run on the loop kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from samediff.backends.native.codegen import scalars
from samediff.backends.native.codegen.loop import Access, Instruction, LoopKernel, Output, Pace
from samediff.backends.native.codegen.target import Target
from samediff.backends.native.nest import Indexing, Nest, Operand, is_multiple
from samediff.backends.native.partials import Partial
from samediff.backends.native.tasks import (
    Argument,
    Pointer,
    Record,
    Task,
    View,
)
from samediff.graph.dtypes import FLOATS, Array
from samediff.graph.node import Node
from samediff.graph.sizes import Shape, Size, Symbol, product, size_of, typical
from samediff.ops.primitives.reduce import Reduction

_COST_PER_CHAIN = 20
_PACES: dict[Size, Pace] = {0: Pace.STILL, 1: Pace.UNIT}


class LoopBuilder:
    """Collects what to compute at each point of a space, and makes the tasks for it.

    The methods that compute return the number of their instruction. All views have the space's
    shape. The result of a reduction has a stride of 0 along the axes that it reduces.
    """

    def __init__(self, space: Shape, target: Target) -> None:
        self._space = space
        self._target = target
        self._code: list[Instruction] = []
        self._operands: list[Operand] = []
        self._records: list[Record] = []

    def _add(self, instruction: Instruction) -> int:
        self._code.append(instruction)
        return len(self._code) - 1

    def constant(self, value: Array) -> int:
        return self._add(Instruction("constant", value.dtype, (), value.tobytes()))

    def load(self, view: View, indexing: Indexing | None = None) -> int:
        value = self._add(Instruction("load", view.buffer.dtype, (), len(self._operands)))
        self._operands.append(Operand(view, value, indexing=indexing))
        return value

    def compute(self, node: Node, operands: Sequence[int]) -> int:
        if node.op.op_name == "checked":
            self._records.append(Record(node))
        return self._add(Instruction(node.op.op_name, node.output.dtype, tuple(operands)))

    def store(
        self,
        view: View,
        value: int,
        reduction: Reduction | None = None,
        indexing: Indexing | None = None,
    ) -> None:
        self._operands.append(Operand(view, value, True, reduction, indexing))

    def tasks(self) -> list[Task]:
        """The task itself, with those that clear and merge the accumulators of its reductions."""
        nest = Nest.of(self._space, self._operands)
        chunks, before, preparations, after = Symbol(), [], [], []
        pointers, outputs = [], []
        for number, operand in enumerate(self._operands):
            pointer, track = nest.pointer(number, operand), nest.track(number)
            reduction = operand.reduction if operand.indexing or 0 in track else None
            is_cut_across = 0 in pointer.steps
            accumulates = reduction is not None and (is_cut_across or 0 in track[:-1])
            if reduction and accumulates and not operand.indexing:
                partial = Partial(operand.view, reduction, size_of(chunks) if is_cut_across else 1)
                pointer = attrs.evolve(pointer, buffer=partial.buffer, reads=True)
                if is_cut_across:
                    pointer = attrs.evolve(pointer, chunk_stride=partial.stride)
                    preparations.append(clear_chunk(partial, self._target))
                else:
                    before.append(fill(partial.first, partial.neutral, self._target))
                after.append(partial.combine())
            pointers.append(pointer)
            if operand.writes:
                accumulates |= operand.indexing is not None
                outputs.append(Output(number, operand.value, reduction, accumulates))

        kernel, arguments = self._call(nest, pointers, outputs)
        axes = [nest.axis(cut, 1 if kernel.is_ragged else kernel.lanes) for cut in nest.cuts]
        pairs, work = _overwritable(self._operands, pointers, nest), self._work(nest, kernel)
        return [*before, Task(kernel, arguments, axes, work, pairs, preparations, chunks), *after]

    def _call(
        self, nest: Nest, pointers: Sequence[Pointer], outputs: Sequence[Output]
    ) -> tuple[LoopKernel, list[Argument]]:
        tracks = list(dict.fromkeys(map(nest.track, range(len(pointers)))))
        paces = tuple(_PACES.get(track[-1], Pace.STRIDED) for track in tracks)
        arguments: list[Argument] = [*map(nest.extent, nest.runs)]
        for track, pace in zip(tracks, paces, strict=True):
            arguments += track if pace is Pace.STRIDED else track[:-1]
        accesses = []
        for number, (operand, pointer) in enumerate(zip(self._operands, pointers, strict=True)):
            indexing = operand.indexing
            arguments += [pointer, indexing.stride, indexing.length] if indexing else [pointer]
            index = indexing.index if indexing else None
            accesses.append(Access(pointer.buffer.dtype, tracks.index(nest.track(number)), index))
        rank, lanes = len(nest.runs), self._lanes(nest)
        # Where masks are free, one kernel serves all lengths.
        serves_all = self._target.has_cheap_masks and rank == 1
        is_ragged = lanes > 1 and (serves_all or not is_multiple(nest.extents[-1], lanes))
        parts = tuple(accesses), tuple(self._code), tuple(outputs)
        return LoopKernel(rank, lanes, is_ragged, paces, *parts), [*arguments, *self._records]

    def _lanes(self, nest: Nest) -> int:
        if any(
            o.writes and o.indexing and nest.track(i)[-1] == 0 for i, o in enumerate(self._operands)
        ):
            return 1  # Lanes could add at the same index.
        dtypes = {instruction.dtype for instruction in self._code}
        widest = max(dtype.itemsize for dtype in [d for d in dtypes if d in FLOATS] or dtypes)
        lanes, length = self._target.vector_bytes // max(widest, 4), nest.extents[-1]
        if isinstance(length, int) and length <= lanes:
            return 1 << max(length - 1, 0).bit_length()
        # A long formula is one chain of dependent instructions, whose gaps more vectors fill.
        interleave = min(self._cost() // _COST_PER_CHAIN, self._target.vector_registers // 8)
        fits = (n * lanes for n in (4, 2) if n <= interleave)
        return next((n for n in fits if is_multiple(length, n) or typical(length) >= 8 * n), lanes)

    def _cost(self) -> int:
        return sum(scalars.COSTS.get(step.op_name, 1) for step in self._code if step.operands)

    def _work(self, nest: Nest, kernel: LoopKernel) -> Size:
        each = self._cost() + 3 * len(self._operands) + 50 * kernel.tracks.count(Pace.STRIDED)
        padded = product(nest.extents[:-1]) * (nest.extents[-1] + kernel.lanes)
        return padded * each * max(16 // kernel.lanes, 1)


def _overwritable(
    operands: Sequence[Operand], pointers: Sequence[Pointer], nest: Nest
) -> list[tuple[Pointer, Pointer]]:
    plain = [i for i, o in enumerate(operands) if not o.reduction and not o.indexing]
    return [
        (pointers[read], pointers[written])
        for written in plain
        for read in plain
        if operands[written].writes
        and not operands[read].writes
        and operands[read].view.is_whole
        and operands[written].view.is_whole
        and nest.track(read) == nest.track(written)
        and pointers[read].buffer.dtype.itemsize == pointers[written].buffer.dtype.itemsize
    ]


def copy(source: View, destination: View, target: Target) -> list[Task]:
    builder = LoopBuilder(destination.layout.shape, target)
    builder.store(destination, builder.load(source))
    return builder.tasks()


def fill(destination: View, value: float | Array, target: Target) -> Task:
    builder = LoopBuilder(destination.layout.shape, target)
    builder.store(destination, builder.constant(np.array(value, destination.buffer.dtype)))
    (task,) = builder.tasks()
    return task


def _with_result(task: Task, **changes: Any) -> Task:
    def changed(argument: Argument) -> Argument:
        if isinstance(argument, Pointer) and argument.writes:
            return attrs.evolve(argument, **changes)
        return argument

    return attrs.evolve(task, arguments=[*map(changed, task.arguments)])


def copy_piece(source: View, destination: View, target: Target) -> Task:
    (task,) = copy(source, destination, target)
    return _with_result(task, is_piece=True)


def clear_chunk(partial: Partial, target: Target) -> Task:
    return _with_result(fill(partial.first, partial.neutral, target), chunk_stride=partial.stride)
