"""The matrix product, and the kernel that lays out its right operand."""

from __future__ import annotations

import attrs

from samediff.backends.native.codegen.ir import Type, Value
from samediff.backends.native.codegen.kernel import KernelFunction, memory_element
from samediff.backends.native.codegen.target import Target
from samediff.backends.native.codegen.transpose import load_transposed
from samediff.graph.dtypes import DType

# Summing in blocks keeps a panel of B in cache, and the rounding error of a long sum small.
_DEPTH_BLOCK = 256
_REMAINDER_ROWS = 2


@attrs.frozen
class MatmulKernel:
    """``C = A @ B``, or ``C += A @ B``, in tiles that stay in registers.

    A may have any strides. B comes in panels that are one tile wide, and whose rows are contiguous.

    Arguments: m, n, k, whether to add; A and its strides along m and k; B, its stride along k and
    that of its panels; C and its stride along m; the batch extents; the batch strides of A, B, C.
    """

    dtype: DType
    rows: int
    vectors: int
    is_ragged: bool
    batch_rank: int

    def emit(self, target: Target) -> str:
        return _MatmulEmitter(self, target).emit()


class _MatmulEmitter:
    def __init__(self, kernel: MatmulKernel, target: Target) -> None:
        self.kernel = kernel
        self.function = KernelFunction()
        self.element = memory_element(kernel.dtype)
        self.vector = Type(self.element, target.lanes(kernel.dtype))

    def emit(self) -> str:
        function, kernel = self.function, self.kernel
        self.m, self.n, self.k, self.adds = function.integers(4)
        a, (self.a_row, self.a_depth) = function.pointer(), function.integers(2)
        b, (self.b_depth, self.b_panel) = function.pointer(), function.integers(2)
        c, self.c_row = function.pointer(), function.integer()
        extents, *strides = (function.integers(kernel.batch_rank) for _ in range(4))
        with function.nest(extents, strides) as offsets:
            self._product(*(p.at(self.element, o) for p, o in zip((a, b, c), offsets, strict=True)))
        return function.finish()

    def _product(self, a: Value, b: Value, c: Value) -> None:
        function = self.function
        kernel = self.kernel
        element = self.element
        lanes = self.vector.lanes
        # With k = 0 one empty block still has to clear C.
        with function.loop(0, self.k.intrinsic("smax", 1), _DEPTH_BLOCK) as block:
            self.depth = (self.k - block.index).intrinsic("smin", _DEPTH_BLOCK)
            self.keeps_c = (self.adds | block.index).differs(0)
            a = a.at(element, block.index * self.a_depth)
            first = b.at(element, block.index * self.b_depth)
            with function.loop(0, self.n, kernel.vectors * lanes, [first]) as panels:
                left = self.n - panels.index
                self.masks = [
                    function.first_lanes(lanes, left - i * lanes) if kernel.is_ragged else None
                    for i in range(kernel.vectors)
                ]
                (panel,), columns = panels.carried, c.at(element, panels.index)
                with function.loop(0, self.m - (kernel.rows - 1), kernel.rows) as tiles:
                    self._tile(a, panel, columns, [tiles.index + i for i in range(kernel.rows)])
                with function.loop(tiles.index, self.m, _REMAINDER_ROWS) as rest:
                    # Past the end it repeats the last row, and stores the same result twice.
                    rows = [
                        (rest.index + i).intrinsic("smin", self.m - 1)
                        for i in range(_REMAINDER_ROWS)
                    ]
                    self._tile(a, panel, columns, rows)
                panels.carried = [panel.at(element, self.b_panel)]

    def _tile(self, a: Value, b: Value, c: Value, rows: list[Value]) -> None:
        function, element, vector = self.function, self.element, self.vector
        columns = [(i * vector.lanes, mask) for i, mask in enumerate(self.masks)]
        a_rows = [a.at(element, row * self.a_row) for row in rows]
        zeros = [function.constant(vector, 0)] * (len(rows) * len(columns))
        with function.loop(0, self.depth, carried=[self.depth.like(0), b, *zeros]) as loop:
            along, b_row, *sums = loop.carried
            right = [b_row.at(element, start).load(vector, mask) for start, mask in columns]
            loop.carried = [along + self.a_depth, b_row.at(element, self.b_depth)]
            for a_row in a_rows:
                left = a_row.at(element, along).load(Type(element)).splat(vector.lanes)
                loop.carried += [left.fma(factor, sums.pop(0)) for factor in right]
        c_rows = [c.at(element, row * self.c_row) for row in rows]
        places = [(c_row.at(element, start), mask) for c_row in c_rows for start, mask in columns]
        with function.when(self.keeps_c, *loop.carried[2:]) as sums:
            sums[:] = [s + p.load(vector, mask) for s, (p, mask) in zip(sums, places, strict=True)]
        for total, (place, mask) in zip(sums, places, strict=True):
            place.store(total, mask)


@attrs.frozen
class PackKernel:
    """Copies a matrix of k by n into panels of k rows, whose width is a whole number of vectors.

    The source is contiguous along k if `transposes`, and else along n. The rows of a panel are
    written in whole groups of one vector's length, so it needs room for that.

    Arguments: n, k, the width; the source and its other stride; the result and the stride of its
    panels; the batch extents; the batch strides of the source and the result.
    """

    dtype: DType
    transposes: bool
    batch_rank: int

    def emit(self, target: Target) -> str:
        function, element = KernelFunction(), memory_element(self.dtype)
        vector = Type(element, lanes := target.lanes(self.dtype))
        n, k, width = function.integers(3)
        source, stride = function.pointer(), function.integer()
        result, panel_stride = function.pointer(), function.integer()
        extents, *strides = (function.integers(self.batch_rank) for _ in range(3))
        with (
            function.nest(extents, strides) as (read, written),
            function.loop(0, n, width, [result.at(element, written)]) as panels,
        ):
            (panel,), columns = panels.carried, (n - panels.index).intrinsic("smin", width)
            if self.transposes:
                with function.loop(0, columns, lanes) as across, function.loop(0, k, lanes) as down:
                    start = read + (panels.index + across.index) * stride + down.index
                    rows, length = columns - across.index, k - down.index
                    square = load_transposed(
                        source.at(element, start), vector, stride, rows, length
                    )
                    place = panel.at(element, down.index * width + across.index)
                    for row in square:
                        place.store(row)
                        place = place.at(element, width)
            else:
                with function.loop(0, k) as down, function.loop(0, columns, lanes) as across:
                    start = read + down.index * stride + panels.index + across.index
                    mask = function.first_lanes(lanes, columns - across.index)
                    row = source.at(element, start).load(vector, mask)
                    panel.at(element, down.index * width + across.index).store(row)
            panels.carried = [panel.at(element, panel_stride)]
        return function.finish()
