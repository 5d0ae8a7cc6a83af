"""Tasks that run on the loop kernel."""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np

from samediff.backends.native.codegen import scalars
from samediff.backends.native.codegen.combine import CombineKernel
from samediff.backends.native.codegen.loop import Access, Instruction, LoopKernel, Output, Pace
from samediff.backends.native.codegen.target import Target
from samediff.backends.native.tasks import (
    LANE_GAP,
    Argument,
    Axis,
    Buffer,
    Extent,
    Pointer,
    Record,
    Task,
    View,
    footprint,
)
from samediff.compiler.layout import Layout, runs
from samediff.compiler.memory import ALIGNMENT
from samediff.graph.dtypes import FLOATS, Array, DType
from samediff.graph.node import Node
from samediff.graph.sizes import Shape, Size, Symbol, ceil_divide, product, size_of, typical
from samediff.ops.primitives.reduce import Reduction, accumulator_dtype, neutral_element

_ENOUGH_ROWS = 16
_FEW_ELEMENTS = 4096
_COST_PER_CHAIN = 20
_PACES: dict[Size, Pace] = {0: Pace.STILL, 1: Pace.UNIT}


@attrs.frozen
class Indexing:
    """An instruction whose values select, below `length`, how many strides to go on."""

    index: int
    stride: Size
    length: Size


@attrs.define
class _Operand:
    view: View
    value: int
    writes: bool = False
    reduction: Reduction | None = None
    indexing: Indexing | None = None


class LoopBuilder:
    """Collects what to compute at each point of a space, and makes the tasks for it.

    The methods that compute return the number of their instruction. All views have the space's
    shape. The result of a reduction has a stride of 0 along the axes that it reduces.
    """

    def __init__(self, space: Shape, target: Target) -> None:
        self._space = space
        self._target = target
        self._code: list[Instruction] = []
        self._operands: list[_Operand] = []
        self._records: list[Record] = []

    def _add(self, instruction: Instruction) -> int:
        self._code.append(instruction)
        return len(self._code) - 1

    def constant(self, value: Array) -> int:
        return self._add(Instruction("constant", value.dtype, (), value.tobytes()))

    def load(self, view: View, indexing: Indexing | None = None) -> int:
        value = self._add(Instruction("load", view.buffer.dtype, (), len(self._operands)))
        self._operands.append(_Operand(view, value, indexing=indexing))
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
        self._operands.append(_Operand(view, value, True, reduction, indexing))

    def tasks(self) -> list[Task]:
        """The task itself, with those that clear and merge the accumulators of its reductions."""
        strides = [operand.view.layout.strides for operand in self._operands]
        nest = _Nest.of(self._space, strides, self._operands)
        lanes = self._lanes(nest)
        is_ragged = lanes > 1 and (
            not _is_multiple(nest.extents[-1], lanes)
            # Where masks are free, one kernel serves all lengths.
            or (self._target.has_cheap_masks and len(nest.runs) == 1)
        )
        axes = [nest.axis(cut, 1 if is_ragged else lanes) for cut in nest.cuts]
        chunks, before, preparations, after = Symbol(), [], [], []
        pointers, outputs = [], []
        for number, operand in enumerate(self._operands):
            pointer, reduction = nest.pointer(number, operand), operand.reduction
            track = nest.track(number)
            reduction = reduction if operand.indexing or 0 in track else None
            is_cut_across = 0 in pointer.steps
            accumulates = bool(reduction) and (
                is_cut_across or 0 in track[:-1] or bool(operand.indexing)
            )
            if reduction and accumulates and not operand.indexing:
                partial = Partial(operand.view, reduction, size_of(chunks) if is_cut_across else 1)
                pointer = attrs.evolve(pointer, buffer=partial.buffer, reads=True)
                if is_cut_across:
                    pointer = attrs.evolve(pointer, chunk_stride=partial.stride)
                    preparations.append(partial.clear_chunk(self._target))
                else:
                    before.append(partial.clear(self._target))
                after.append(partial.combine())
            pointers.append(pointer)
            if operand.writes:
                outputs.append(Output(number, operand.value, reduction, accumulates))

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
        kernel = LoopKernel(
            len(nest.runs),
            lanes,
            is_ragged,
            paces,
            tuple(accesses),
            tuple(self._code),
            tuple(outputs),
        )
        pairs = _overwritable(self._operands, pointers, nest)
        work = self._work(nest, lanes, paces)
        task = Task(kernel, [*arguments, *self._records], axes, work, pairs, preparations, chunks)
        return [*before, task, *after]

    def _lanes(self, nest: _Nest) -> int:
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
        return next((n for n in fits if _is_multiple(length, n) or typical(length) >= 8 * n), lanes)

    def _cost(self) -> int:
        return sum(scalars.COSTS.get(step.op_name, 1) for step in self._code if step.operands)

    def _work(self, nest: _Nest, lanes: int, paces: Sequence[Pace]) -> Size:
        each = self._cost() + 3 * len(self._operands) + 50 * paces.count(Pace.STRIDED)
        return product(nest.extents[:-1]) * (nest.extents[-1] + lanes) * each * max(16 // lanes, 1)


def _is_multiple(size: Size, factor: int) -> bool:
    return size // factor * factor == size


def _overwritable(
    operands: Sequence[_Operand], pointers: Sequence[Pointer], nest: _Nest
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


@attrs.frozen
class _Nest:
    """The loops that cover a space, and the ways to cut them.

    Attributes:
        runs: The axes that each loop covers.
        cuts: Each is the start of a run.
    """

    space: Shape
    strides: Sequence[Shape]
    runs: Sequence[range]
    cuts: Sequence[range]

    @classmethod
    def of(cls, space: Shape, strides: Sequence[Shape], operands: Sequence[_Operand]) -> _Nest:
        kept = [axis for axis, size in enumerate(space) if size != 1]
        space = tuple(space[axis] for axis in kept) or (1,)
        strides = [tuple(each[axis] for axis in kept) or (1,) for each in strides]
        loops = runs(space, strides)

        def collides(cut: range, *, indexed: bool) -> bool:
            pairs = zip(operands, strides, strict=True)
            return any(
                o.reduction and bool(o.indexing) == indexed and s[cut[-1]] == 0 for o, s in pairs
            )

        cuts = dict.fromkeys(cut for run in loops for cut in (run[:1], run))
        usable = [cut for cut in cuts if kept and not collides(cut, indexed=True)]
        count = product(space)
        if typical(count) > _FEW_ELEMENTS:
            usable.sort(key=lambda cut: typical(product(space[i] for i in cut)) < _ENOUGH_ROWS)
        if any(o.reduction and not o.indexing for o in operands):
            # How a reduction is cut decides which accumulators it needs, so that is settled here.
            is_tiny = isinstance(count, int) and count <= _FEW_ELEMENTS
            usable = [cut for cut in usable[:1] if not (is_tiny and collides(cut, indexed=False))]
        return cls(space, strides, loops, usable)

    def _length(self, axes: range) -> Size:
        return product(self.space[axis] for axis in axes)

    @property
    def extents(self) -> Shape:
        return tuple(map(self._length, self.runs))

    def track(self, operand: int) -> Shape:
        return tuple(self.strides[operand][run[-1]] for run in self.runs)

    def extent(self, run: range) -> Extent:
        scales = [self._length(run[len(cut) :]) if cut[0] == run[0] else None for cut in self.cuts]
        return Extent(self._length(run), scales)

    def axis(self, cut: range, lanes: int) -> Axis:
        """The cut, such that the innermost loop's length stays a multiple of `lanes`."""
        last = self.runs[-1]
        is_whole = cut[0] != last[0] or _is_multiple(self._length(last[len(cut) :]), lanes)
        return Axis(self._length(cut), 1 if is_whole else lanes)

    def pointer(self, number: int, operand: _Operand) -> Pointer:
        view, steps = operand.view, [self.strides[number][cut[-1]] for cut in self.cuts]
        touched = None if operand.indexing else footprint(view.layout)
        reads = not operand.writes or operand.indexing is not None
        return Pointer(view.buffer, view.layout.offset, steps, touched, reads, operand.writes)


def copy(source: View, destination: View, target: Target) -> list[Task]:
    builder = LoopBuilder(destination.layout.shape, target)
    builder.store(destination, builder.load(source))
    return builder.tasks()


def copy_piece(source: View, destination: View, target: Target) -> Task:
    (task,) = copy(source, destination, target)
    task.arguments = [
        attrs.evolve(a, is_piece=True) if isinstance(a, Pointer) and a.writes else a
        for a in task.arguments
    ]
    return task


def fill(destination: View, value: float | Array, target: Target) -> Task:
    builder = LoopBuilder(destination.layout.shape, target)
    builder.store(destination, builder.constant(np.array(value, destination.buffer.dtype)))
    (task,) = builder.tasks()
    return task


class Partial:
    """Accumulators for a dense result: one set of them for each of `count` chunks."""

    def __init__(
        self, result: View, reduction: Reduction, count: Size, dtype: DType | None = None
    ) -> None:
        layout = result.layout
        self._shape = tuple(
            n for n, s in zip(layout.shape, layout.strides, strict=True) if n != 1 and s != 0
        )
        if product(self._shape) != result.buffer.size:
            self._shape = (result.buffer.size,)
        self._result, self._reduction, self._count = result.buffer, reduction, count
        dtype = accumulator_dtype(reduction, result.buffer.dtype) if dtype is None else dtype
        line, size = ALIGNMENT // dtype.itemsize, result.buffer.size
        self.stride = (
            size if count == 1 else ceil_divide(size, line) * line + LANE_GAP // dtype.itemsize
        )
        self.buffer = Buffer(dtype, count * self.stride)

    def _filling(self, shape: Shape, target: Target) -> Task:
        neutral = neutral_element(self._reduction, self.buffer.dtype)
        return fill(View(self.buffer, Layout.dense(shape)), neutral, target)

    def clear(self, target: Target) -> Task:
        return self._filling(self._shape, target)

    def clear_chunk(self, target: Target) -> Task:
        task = self._filling((self._result.size,), target)
        arguments = [
            attrs.evolve(a, chunk_stride=self.stride) if isinstance(a, Pointer) else a
            for a in task.arguments
        ]
        return attrs.evolve(task, arguments=arguments)

    def combine(self) -> Task:
        rows, *others = self._shape or (1,)
        row, size = product(others), self._result.size
        cuts = [(rows, row)] if self._shape else []
        steps = [step for _, step in cuts]
        arguments: list[Argument] = [
            Extent(size, steps),
            self._count,
            self.stride,
            Pointer(self.buffer, 0, steps),
            Pointer(self._result, 0, steps, reads=False, writes=True),
        ]
        kernel = CombineKernel(self._reduction, self.buffer.dtype, self._result.dtype)
        return Task(kernel, arguments, [Axis(extent) for extent, _ in cuts], 16 * size)
