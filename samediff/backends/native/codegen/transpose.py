"""Turning squares of elements over in registers, and the kernel that copies by doing so."""

from __future__ import annotations

import attrs

from samediff.backends.native.codegen.ir import Type, Value
from samediff.backends.native.codegen.kernel import KernelFunction, memory_element
from samediff.backends.native.codegen.target import Target
from samediff.graph.dtypes import DType


@attrs.frozen
class TransposeKernel:
    """Copies matrices whose columns are contiguous into ones whose rows are.

    Arguments: the rows and the columns; the source and the stride of its columns; the result and
    the stride of its rows; the batch extents; the batch strides of the source and the result.
    """

    dtype: DType
    batch_rank: int

    def emit(self, target: Target) -> str:
        function, element = KernelFunction(), memory_element(self.dtype)
        vector = Type(element, lanes := target.lanes(self.dtype))
        rows, columns = function.integers(2)
        source, column_stride = function.pointer(), function.integer()
        result, row_stride = function.pointer(), function.integer()
        extents, *strides = (function.integers(self.batch_rank) for _ in range(3))
        with (
            function.nest(extents, strides) as (read, written),
            function.loop(0, rows, lanes) as down,
            function.loop(0, columns, lanes) as across,
        ):
            height, width = rows - down.index, columns - across.index
            corner = source.at(element, read + across.index * column_stride + down.index)
            place = result.at(element, written + down.index * row_stride + across.index)
            mask = function.first_lanes(lanes, width)
            square = load_transposed(corner, vector, column_stride, width, height)
            for number, row in enumerate(square):
                with function.when(height > number):
                    place.store(row, mask)
                place = place.at(element, row_stride)
        return function.finish()


def load_transposed(
    corner: Value, vector: Type, stride: Value, rows: Value, length: Value
) -> list[Value]:
    """The columns of as many rows as a vector has lanes. Past `rows` it repeats the last one."""
    mask, last = corner.function.first_lanes(vector.lanes, length), (rows - 1) * stride
    offsets = [stride.like(0)]
    for _ in range(vector.lanes - 1):
        offsets.append(offsets[-1].equals(last).select(last, offsets[-1] + stride))
    return _transposed([corner.at(vector.element, at).load(vector, mask) for at in offsets])


def _transposed(square: list[Value]) -> list[Value]:
    """Swaps ever smaller off-diagonal blocks."""
    lanes, square = len(square), list(square)
    size = lanes // 2
    while size:
        upper = [j + lanes - size if j & size else j for j in range(lanes)]
        lower = [j + lanes if j & size else j + size for j in range(lanes)]
        for i in (i for i in range(lanes) if not i & size):
            a, b = square[i], square[i + size]
            square[i], square[i + size] = a.shuffle(b, upper), a.shuffle(b, lower)
        size //= 2
    return square
