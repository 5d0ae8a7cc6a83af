"""Tasks that run on the loop kernel."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from samediff.backends.native.codegen import scalars
from samediff.backends.native.codegen.loop import (
    MOST_LANES,
    SHORT_PACES,
    Access,
    LoopKernel,
    Output,
)
from samediff.backends.native.codegen.target import Target
from samediff.backends.native.nest import Nest, is_multiple
from samediff.backends.native.partials import Partial
from samediff.backends.native.tasks import Argument, Pointer, Record, Task
from samediff.backends.regions.buffers import View
from samediff.backends.regions.loops import Loop
from samediff.graph.dtypes import FLOATS
from samediff.graph.sizes import Size, Symbol, ceil_divide, product, size_of, typical

_COST_PER_CHAIN = 20
_TIME_FOR_VECTORS = {1: 1.0, 2: 1.7, 4: 2.9}  # Of a long formula, side by side.
_SHORT_ROW = 128
_LONGEST_BANDED_ROW = 64  # Going down longer ones would spoil their streaming from memory.


def tasks_for(loop: Loop, target: Target) -> list[Task]:
    return _LoopTasks(loop, target).tasks()


class _LoopTasks:
    def __init__(self, loop: Loop, target: Target) -> None:
        self._loop, self._target = loop, target
        self._code, self._operands = loop.code, loop.operands

    def tasks(self) -> list[Task]:
        """The task itself, with those that clear and merge the accumulators of its reductions."""
        nest = Nest.of(self._loop.space, self._operands)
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
                    before.append(_fill(partial.first, partial.neutral, self._target))
                after.append(partial.combine())
            pointers.append(pointer)
            if operand.writes:
                accumulates |= operand.indexing is not None
                outputs.append(Output(number, operand.value, reduction, accumulates))

        kernel, arguments = self._call(nest, pointers, outputs)
        axes = [nest.axis(cut, 1 if kernel.is_ragged else kernel.lanes) for cut in nest.cuts]
        # The kernel ignores these last arguments, but the schedule does not.
        arguments += [Pointer(buffer, 0, [0] * len(axes)) for buffer in self._loop.awaited]
        pairs = [(pointers[read], pointers[written]) for read, written in self._loop.in_step()]
        if kernel.is_ragged and kernel.rank > 1 and typical(nest.extents[-1]) < _SHORT_ROW:
            pairs = []  # A load waits long for a masked store that reaches into its row.
        work = self._work(nest, kernel)
        return [*before, Task(kernel, arguments, axes, work, pairs, preparations, chunks), *after]

    def _call(
        self, nest: Nest, pointers: Sequence[Pointer], outputs: Sequence[Output]
    ) -> tuple[LoopKernel, list[Argument]]:
        tracks = list(dict.fromkeys(map(nest.track, range(len(pointers)))))
        paces = tuple(
            next((pace for pace in SHORT_PACES if pace == track[-1]), None) for track in tracks
        )
        arguments: list[Argument] = [*map(nest.extent, nest.runs)]
        for track, pace in zip(tracks, paces, strict=True):
            arguments += track if pace is None else track[:-1]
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
        parts = tuple(accesses), tuple(self._code), self._by_columns(nest, outputs)
        records = map(Record, self._loop.checks.values())
        return LoopKernel(rank, lanes, is_ragged, paces, *parts), [*arguments, *records]

    def _by_columns(self, nest: Nest, outputs: Sequence[Output]) -> tuple[Output, ...]:
        """Totals that a short row adds to in memory would wait for those of the row before."""
        tracks = {output: nest.track(output.access) for output in outputs if output.reduction}
        is_suited = (
            len(nest.runs) > 1
            and typical(nest.extents[-1]) <= _LONGEST_BANDED_ROW
            and all(track[-1] != 0 for track in tracks.values())
            and not any(operand.indexing for operand in self._operands)
        )
        return tuple(
            attrs.evolve(o, is_by_column=is_suited and o in tracks and tracks[o][-2] == 0)
            for o in outputs
        )

    def _lanes(self, nest: Nest) -> int:
        if any(
            o.writes and o.indexing and nest.track(i)[-1] == 0 for i, o in enumerate(self._operands)
        ):
            return 1  # Lanes could add at the same index.
        dtypes = {instruction.dtype for instruction in self._code}
        widest = max(dtype.itemsize for dtype in [d for d in dtypes if d in FLOATS] or dtypes)
        is_dense = all(
            nest.track(i)[-1] in (0, 1) and not o.indexing for i, o in enumerate(self._operands)
        )
        lanes = self._target.vector_bytes // max(widest, 1 if is_dense else 4)
        length = nest.extents[-1]
        if isinstance(length, int) and length <= lanes:
            return 1 << max(length - 1, 0).bit_length()
        # A long formula is one chain of dependent instructions, whose gaps more vectors fill.
        chains, registers = self._cost() // _COST_PER_CHAIN, self._target.vector_registers // 8
        most = max(1, min(chains, registers, MOST_LANES // lanes))
        counts = [count for count in _TIME_FOR_VECTORS if count <= most]
        return lanes * min(
            counts, key=lambda n: ceil_divide(typical(length), n * lanes) * _TIME_FOR_VECTORS[n]
        )

    def _cost(self) -> int:
        return sum(scalars.COSTS.get(step.op_name, 1) for step in self._code if step.operands)

    def _work(self, nest: Nest, kernel: LoopKernel) -> Size:
        each = (
            self._cost()
            + 3 * len(self._operands)
            + sum(50 if pace is None else 3 * (pace not in (0, 1)) for pace in kernel.tracks)
        )
        padded = product(nest.extents[:-1]) * (nest.extents[-1] + kernel.lanes)
        return padded * each * max(16 // kernel.lanes, 1)


def _fill(destination: View, value: float, target: Target) -> Task:
    (task,) = tasks_for(Loop.filling(destination, value), target)
    return task


def clear_chunk(partial: Partial, target: Target) -> Task:
    task = _fill(partial.first, partial.neutral, target)
    arguments = [
        attrs.evolve(a, chunk_stride=partial.stride) if isinstance(a, Pointer) else a
        for a in task.arguments
    ]
    return attrs.evolve(task, arguments=arguments)
