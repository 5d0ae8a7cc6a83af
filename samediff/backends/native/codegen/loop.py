"""The kernel for all that works element by element: formulas, reductions, copies and gathers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeAlias

import attrs
import numpy as np

from samediff.backends.native.codegen import scalars
from samediff.backends.native.codegen.ir import I64, Type, Value
from samediff.backends.native.codegen.kernel import KernelFunction, memory_element
from samediff.backends.native.codegen.target import LINE_BYTES, Target
from samediff.backends.regions.loops import REDUCERS, Instruction
from samediff.graph.dtypes import BOOL, HALVES, DType
from samediff.ops.primitives.reduce import Reduction, accumulator_dtype, neutral_element

Pace: TypeAlias = int | None
"""An operand's stride along the innermost loop. None is one that is an argument."""

SHORT_PACES = (-1, 0, 1, 2, 3, 4)
"""At these, a vector's elements lie close enough together to be moved as one and shuffled."""

MOST_LANES = 64
"""A check reads its mask as one integer."""

_LINES_AHEAD = 8
_BAND_ROWS = 8  # More would be more streams than the prefetchers follow.


@attrs.frozen
class Access:
    """An operand in memory. Operands with the same strides share a `track`.

    With `index`, that instruction's values select a further offset, where they are in range.
    """

    dtype: DType
    track: int
    index: int | None = None


@attrs.frozen
class Output:
    """Stores a value, or its reduction along the innermost loop if the access stands still.

    If it `accumulates`, it is combined with what the memory holds. Any that `is_by_column` does
    so for all rows in one place, and then the kernel goes down the columns of a band of rows.
    """

    access: int
    value: int
    reduction: Reduction | None = None
    accumulates: bool = False
    is_by_column: bool = False


@attrs.frozen
class LoopKernel:
    """Nested loops, of which the innermost is vectorised.

    Arguments: the extents; for each track its outer strides, then its inner one if it is strided;
    for each access its pointer, then the stride and length of its index if it has one; for each
    "checked" the address of its record.
    """

    rank: int
    lanes: int
    is_ragged: bool
    tracks: tuple[Pace, ...]
    accesses: tuple[Access, ...]
    code: tuple[Instruction, ...]
    outputs: tuple[Output, ...]

    def emit(self, target: Target) -> str:
        return _Emitter(self, target).emit()


class _Emitter:
    def __init__(self, kernel: LoopKernel, target: Target) -> None:
        self.kernel, self.target = kernel, target
        function = self.function = KernelFunction()
        self.extents = function.integers(kernel.rank)
        self.strides = [function.integers(kernel.rank - (p is not None)) for p in kernel.tracks]
        self.pointers, self.index_arguments = [], []
        for access in kernel.accesses:
            self.pointers.append(function.pointer())
            self.index_arguments.append(function.integers(0 if access.index is None else 2))
        checks = [
            i for i, instruction in enumerate(kernel.code) if instruction.op_name == "checked"
        ]
        self.records = {i: function.pointer() for i in checks}
        self.column_outputs = [o for o in kernel.outputs if o.is_by_column]
        row_outputs = [o for o in kernel.outputs if o.reduction and self._is_still(o.access)]
        assert not (row_outputs and self.column_outputs)
        self.in_registers = row_outputs or self.column_outputs

    def _pace(self, access: int) -> Pace:
        return self.kernel.tracks[self.kernel.accesses[access].track]

    def _is_still(self, access: int) -> bool:
        """Whether the access touches a single element in a whole row."""
        return self._pace(access) == 0 and self.kernel.accesses[access].index is None

    def _is_uniform(self, number: int) -> bool:
        instruction = self.kernel.code[number]
        is_load = instruction.op_name == "load"
        return (
            is_load and isinstance(instruction.detail, int) and self._is_still(instruction.detail)
        )

    def _type(self, dtype: DType) -> Type:
        return Type(scalars.register_element(dtype), self.kernel.lanes)

    def _accumulator(self, output: Output) -> DType:
        assert output.reduction
        return accumulator_dtype(output.reduction, self.kernel.code[output.value].dtype)

    def _neutral(self, output: Output) -> Value:
        assert output.reduction
        dtype = self._accumulator(output)
        return self.function.constant(self._type(dtype), neutral_element(output.reduction, dtype))

    def _combine(self, output: Output, a: Value, b: Value) -> Value:
        assert output.reduction
        return scalars.apply(REDUCERS[output.reduction], [a, b], self._accumulator(output))

    def emit(self) -> str:
        function = self.function
        if self.column_outputs:
            with (
                function.nest(self.extents[:-2], self.strides) as offsets,
                function.loop(0, self.extents[-2], _BAND_ROWS) as band,
            ):
                self._row(functools.partial(self._column, offsets, band.index), [])
        else:
            with function.nest(self.extents[:-1], self.strides) as offsets:
                self._point_at(offsets)
                totals = self._row(self._vector, [*map(self._neutral, self.in_registers)])
                for output, total in zip(self.in_registers, totals, strict=True):
                    self._store_total(output, total)
        return function.finish()

    def _point_at(self, offsets: list[Value]) -> None:
        pairs = zip(self.pointers, self.kernel.accesses, strict=True)
        self.rows = [p.at(memory_element(a.dtype), offsets[a.track]) for p, a in pairs]

    def _column(
        self, offsets: list[Value], top: Value, position: Value, mask: Value | None, _: list[Value]
    ) -> list[Value]:
        """One vector's width of a band."""
        bottom = (top + _BAND_ROWS).intrinsic("smin", self.extents[-2])
        steps = [strides[self.kernel.rank - 2] for strides in self.strides]
        neutrals = [*map(self._neutral, self.column_outputs)]
        with self.function.loop(top, bottom, carried=neutrals) as loop:
            self._point_at([o + loop.index * step for o, step in zip(offsets, steps, strict=True)])
            loop.carried = self._vector(position, mask, loop.carried)
        self._point_at(offsets)
        for output, total in zip(self.column_outputs, loop.carried, strict=True):
            combined = self._combine(output, self._load(output.access), total)
            self._store(output.access, _to_memory(combined))
        return []

    def _row(self, each: Callable[..., list[Value]], totals: list[Value]) -> list[Value]:
        function, lanes, length = self.function, self.kernel.lanes, self.extents[-1]
        masks_all = self.kernel.is_ragged and self.target.has_cheap_masks
        has_tail = self.kernel.is_ragged and not masks_all
        with function.loop(0, length - (lanes - 1) if has_tail else length, lanes, totals) as loop:
            mask = function.first_lanes(lanes, length - loop.index) if masks_all else None
            loop.carried = each(loop.index, mask, loop.carried)
        if not has_tail:
            return loop.carried
        with function.when(loop.index < length, *loop.carried) as ends:
            ends[:] = each(loop.index, function.first_lanes(lanes, length - loop.index), ends)
        return ends

    def _vector(self, position: Value, mask: Value | None, totals: list[Value]) -> list[Value]:
        """One vector's worth of the row. All loads precede all stores, so it can work in place."""
        self.position, self.mask = position, mask
        self.values: list[Value] = []
        for number, instruction in enumerate(self.kernel.code):
            self.values.append(self._compute(number, instruction))
        total_of = dict(zip(self.in_registers, totals, strict=True))
        for output in self.kernel.outputs:
            value, dtype = self.values[output.value], self.kernel.code[output.value].dtype
            if output.reduction and dtype != self._accumulator(output):
                value = scalars.convert(value, dtype, self._accumulator(output))
            if output in total_of:
                combined = self._combine(output, total_of[output], value)
                total_of[output] = (
                    combined if mask is None else mask.select(combined, total_of[output])
                )
                continue
            if output.accumulates:
                value = self._combine(output, self._load(output.access), value)
            elif self._pace(output.access) == 1:
                self._claim_ahead(output.access)
            self._store(output.access, _to_memory(value))
        return list(total_of.values())

    def _compute(self, number: int, instruction: Instruction) -> Value:
        operands = [self.values[i] for i in instruction.operands]
        dtypes = [self.kernel.code[i].dtype for i in instruction.operands]
        if isinstance(instruction.detail, bytes):
            held = np.dtype("int16") if instruction.dtype in HALVES else instruction.dtype
            constant = np.frombuffer(instruction.detail, held).item()
            return self.function.constant(self._type(instruction.dtype), constant)
        if instruction.op_name == "load":
            return self._load(instruction.detail)
        if instruction.op_name == "convert":
            return scalars.convert(operands[0], dtypes[0], instruction.dtype)
        if instruction.op_name == "checked":
            return self._check(self.records[number], *operands)
        return scalars.apply(instruction.op_name, operands, dtypes[-1])

    def _check(self, record: Value, value: Value, ok: Value) -> Value:
        function = self.function
        bad = ~ok if self.mask is None else ~ok & self.mask
        with function.when(bad.any()), function.when(record.load(I64).equals(0)):
            bits = bad.as_integer().cast("zext", "i64")
            first = function.call(I64, "llvm.cttz.i64", bits, function.constant(Type("i1"), 0))
            record.at("i64", 1).store(_to_memory(value).lane(first))
            for flag in (record, function.failed):
                flag.store(function.constant(I64, 1))
        return value

    def _address(self, number: int) -> tuple[Value, Value | None]:
        """A pointer to consecutive elements, or one for each lane; and the lanes to touch."""
        access, pace, lanes = self.kernel.accesses[number], self._pace(number), self.kernel.lanes
        element, row, mask = memory_element(access.dtype), self.rows[number], self.mask
        offset = self.function.constant(I64, 0) if pace == 0 else self.position
        is_consecutive = pace == 1 or lanes == 1
        if access.index is not None:
            is_consecutive = is_consecutive and (lanes == 1 or self._is_uniform(access.index))
        if not is_consecutive:
            offset = (
                self.function.vector("i64", range(lanes) if pace != 0 else [0] * lanes) + offset
            )
        if pace not in (0, 1):
            offset = offset * (pace or self.strides[access.track][-1])
        if access.index is not None:
            # After a failed check the run goes on to the end of its stage, so this must be safe.
            index, (stride, length) = self.values[access.index], self.index_arguments[number]
            mask = (
                index.compare("ult", length)
                if mask is None
                else index.compare("ult", length) & mask
            )
            offset = offset + (index.lane(0) if is_consecutive else index) * stride
        return row.at(element, offset), mask

    def _stretch(self, number: int) -> tuple[Value, list[int], Value | None] | None:
        """At a short pace: where a vector's memory starts, each lane's place in it, its mask."""
        access, pace, lanes = self.kernel.accesses[number], self._pace(number), self.kernel.lanes
        if pace is None or pace in (0, 1) or lanes == 1 or access.index is not None:
            return None
        lowest = min(pace, 0) * (lanes - 1)
        places = [lane * pace - lowest for lane in range(lanes)]
        start = self.rows[number].at(memory_element(access.dtype), self.position * pace + lowest)
        if self.mask is None and pace == -1:
            return start, places, None
        return (
            start,
            places,
            _spread(self.mask or self.function.constant(Type("i1", lanes), 1), places),
        )

    def _claim_ahead(self, number: int) -> None:
        """Stores to lines that another core has read would otherwise wait for them one by one."""
        dtype = self.kernel.accesses[number].dtype
        place = self.rows[number].at(memory_element(dtype), self.position)
        for line in range(self.kernel.lanes * dtype.itemsize // LINE_BYTES):
            place.at("i8", (_LINES_AHEAD + line) * LINE_BYTES).prefetch(to_write=True)

    def _store(self, number: int, value: Value) -> None:
        if stretch := self._stretch(number):
            start, places, mask = stretch
            start.store(_spread(value, places), mask)
        else:
            address, mask = self._address(number)
            address.store(value, mask)

    def _load(self, number: int) -> Value:
        access = self.kernel.accesses[number]
        element = memory_element(access.dtype)
        if self._is_still(number):
            value = self.rows[number].load(Type(element)).splat(self.kernel.lanes)
        elif stretch := self._stretch(number):
            start, places, mask = stretch
            whole = start.load(Type(element, _covering(places)), mask)
            value = whole.shuffle(whole, places)
        else:
            address, mask = self._address(number)
            value = address.load(Type(element, self.kernel.lanes), mask)
        return value.differs(0) if access.dtype == BOOL else value

    def _store_total(self, output: Output, total: Value) -> None:
        while (half := total.type.lanes // 2) > 0:
            low, high = (total.shuffle(total, range(i, i + half)) for i in (0, half))
            total = self._combine(output, low, high)
        dtype, address = self.kernel.accesses[output.access].dtype, self.rows[output.access]
        if output.accumulates:
            held = address.load(Type(memory_element(dtype), 1))
            total = self._combine(output, held.differs(0) if dtype == BOOL else held, total)
        elif dtype != self._accumulator(output):
            total = scalars.convert(total, self._accumulator(output), dtype)
        address.store(_to_memory(total))


def _covering(places: list[int]) -> int:
    return 1 << max(places).bit_length()


def _spread(value: Value, places: list[int]) -> Value:
    """Each lane at its place, with zeros between them."""
    lanes = {place: lane for lane, place in enumerate(places)}
    return value.shuffle(
        value.like(0), [lanes.get(i, len(places)) for i in range(_covering(places))]
    )


def _to_memory(value: Value) -> Value:
    return value.cast("zext", "i8") if value.type.element == "i1" else value
