"""The matrix product, and the kernel that lays out its right operand."""

from __future__ import annotations

import attrs

from samediff.backends.native.codegen.ir import I64, PTR, Type, Value
from samediff.backends.native.codegen.kernel import KernelFunction, memory_element
from samediff.backends.native.codegen.target import LINE_BYTES, Target
from samediff.backends.native.codegen.transpose import load_transposed
from samediff.graph.dtypes import DType

# Summing in blocks keeps a panel of B in cache, and the rounding error of a long sum small.
_DEPTH_BLOCK = 256
_REMAINDER_ROWS = 2
_SUMS_IN_FLIGHT = 8
_ROW_BLOCK = 480  # A multiple of every tile's rows.


def tile_cost(rows: int, vectors: int) -> float:
    """Of one step along k, in multiplications. Too few sums wait for each other, and loads cost."""
    return max(rows * vectors, _SUMS_IN_FLIGHT) + 0.5 * (rows + vectors)


@attrs.frozen
class Tile:
    """How many vectors wide it is, and how many of the last of those have a mask."""

    vectors: int
    masked: int = 0


@attrs.frozen
class MatmulKernel:
    """``C = A @ B``, or ``C += A @ B``, in tiles that stay in registers.

    The rows of A, and its depth, may each run over several levels with strides of their own. So
    A can be the patches of an image, where they lie. B comes in panels that are one `tile` wide,
    and whose rows are contiguous. With `prefetches` a panel is dense, and the next is fetched
    early. With `prefetches_rows` A is transposed, and the rows of the next tiles are fetched early.
    The `last_tile` serves a panel that is narrower than the others, if it fits.

    Arguments: m, n, k, whether to add; A and its first row; for its rows and for its depth, the
    extents of all levels but the outermost, and the strides; B, its stride along k and that of its
    panels; C and its stride along m; the batch extents; the batch strides of A, B and C.
    """

    dtype: DType
    rows: int
    tile: Tile
    last_tile: Tile | None
    batch_rank: int
    row_levels: int = 1
    depth_levels: int = 1
    prefetches: bool = False
    prefetches_rows: bool = False

    def emit(self, target: Target) -> str:
        return _MatmulEmitter(self, target).emit()


class _Side:
    """The offsets along one side of A, for a block at a time. Several levels go into a table."""

    def __init__(self, function: KernelFunction, levels: int, block: int) -> None:
        self._function = function
        self._extents, self.strides = function.integers(levels - 1), function.integers(levels)
        self.table = function.emit(PTR, f"alloca i64, i64 {block}") if levels > 1 else None

    def start(self, a: Value, element: str, first: Value, count: Value) -> Value:
        """Begin a block, and give the address that its offsets are from."""
        if self.table is None:
            return a.at(element, first * self.strides[0])
        inner = list(zip(self._extents, self.strides[1:], self.strides, strict=False))[::-1]
        digits, offset = [], first.like(0)
        for extent, stride, _ in inner:
            higher = first.binary("udiv", extent.intrinsic("smax", 1))
            digits.append(first - higher * extent)
            offset, first = offset + digits[-1] * stride, higher
        jumps = [outer - extent * stride for extent, stride, outer in inner]
        with self._function.loop(0, count, 1, [offset + first * self.strides[0], *digits]) as loop:
            offset, *digits = loop.carried
            self.table.at("i64", loop.index).store(offset)
            offset, carry = offset + self.strides[-1], offset.like(1)
            for level, ((extent, *_), jump) in enumerate(zip(inner, jumps, strict=True)):
                wraps = (moved := digits[level] + carry).equals(extent)
                digits[level], carry = wraps.select(0, moved), wraps.cast("zext", "i64")
                offset += wraps.select(jump, 0)
            loop.carried = [offset, *digits]
        return a

    def offset(self, index: Value) -> Value:
        if self.table is None:
            return index * self.strides[0]
        return self.table.at("i64", index).load(I64)


class _MatmulEmitter:
    def __init__(self, kernel: MatmulKernel, target: Target) -> None:
        self.kernel = kernel
        self.function = KernelFunction()
        self.element = memory_element(kernel.dtype)
        self.vector = Type(self.element, target.lanes(kernel.dtype))

    def emit(self) -> str:
        function, kernel, element = self.function, self.kernel, self.element
        m, self.n, self.k, self.adds = function.integers(4)
        a, first_row = function.pointer(), function.integer()
        self.a_rows = _Side(function, kernel.row_levels, _ROW_BLOCK)
        self.a_depth = _Side(function, kernel.depth_levels, _DEPTH_BLOCK)
        b, (self.b_depth, self.b_panel) = function.pointer(), function.integers(2)
        c, self.c_row = function.pointer(), function.integer()
        extents, *strides = (function.integers(kernel.batch_rank) for _ in range(4))
        height = m if kernel.row_levels == 1 else m.like(_ROW_BLOCK)
        with function.nest(extents, strides) as offsets, function.loop(0, m, height) as block:
            a, b, c = (p.at(element, o) for p, o in zip((a, b, c), offsets, strict=True))
            self.m = (m - block.index).intrinsic("smin", height)
            a = self.a_rows.start(a, element, first_row + block.index, self.m)
            self._product(a, b, c.at(element, block.index * self.c_row))
        return function.finish()

    def _product(self, a: Value, b: Value, c: Value) -> None:
        function, kernel, element, lanes = (
            self.function,
            self.kernel,
            self.element,
            self.vector.lanes,
        )
        width = kernel.tile.vectors * lanes
        # With k = 0 one empty block still has to clear C.
        with function.loop(0, self.k.intrinsic("smax", 1), _DEPTH_BLOCK) as block:
            self.depth = (self.k - block.index).intrinsic("smin", _DEPTH_BLOCK)
            self.keeps_c = (self.adds | block.index).differs(0)
            a = self.a_depth.start(a, element, block.index, self.depth)
            first = b.at(element, block.index * self.b_depth)
            with function.loop(0, self.n, width, [first]) as panels:
                left = self.n - panels.index
                (panel,), columns = panels.carried, c.at(element, panels.index)
                beside = panel.at(element, self.b_panel)
                ahead = (left > width).select(beside, first.at(element, self.depth * width))
                self.fetched = ahead.at(element, self.depth * width)
                if last := kernel.last_tile:
                    is_narrow = left <= min(last.vectors * lanes, width - 1)
                    with function.when(is_narrow):
                        self._panel(a, panel, columns, ahead, last, left)
                    with function.when(~is_narrow):
                        self._panel(a, panel, columns, ahead, kernel.tile, left)
                else:
                    self._panel(a, panel, columns, ahead, kernel.tile, left)
                panels.carried = [beside]

    def _panel(self, a: Value, b: Value, c: Value, ahead: Value, tile: Tile, left: Value) -> None:
        function, kernel, lanes = self.function, self.kernel, self.vector.lanes
        self.masks = [
            function.first_lanes(lanes, left - i * lanes)
            if i >= tile.vectors - tile.masked
            else None
            for i in range(tile.vectors)
        ]
        # The most rows that low tiles get through sooner than one whole tile.
        whole, low = (tile_cost(rows, tile.vectors) for rows in (kernel.rows, _REMAINDER_ROWS))
        few = min(int(whole / low) * _REMAINDER_ROWS, kernel.rows - 1)
        start = self.m.like(0)
        for height, end in ((kernel.rows, self.m - few), (_REMAINDER_ROWS, self.m)):
            with function.loop(start, end, height, [ahead]) as tiles:
                # Past the end it repeats the last row, and stores the same result again.
                rows = [(tiles.index + i).intrinsic("smin", self.m - 1) for i in range(height)]
                tiles.carried = [self._tile(a, b, c, rows, *tiles.carried)]
            start, (ahead,) = tiles.index, tiles.carried

    def _tile(self, a: Value, b: Value, c: Value, rows: list[Value], ahead: Value) -> Value:
        """Until the next panel is in, each step fetches a line of it. Gives how far that came."""
        function, element, vector = self.function, self.element, self.vector
        columns = [(i * vector.lanes, mask) for i, mask in enumerate(self.masks)]
        a_rows = [a.at(element, self.a_rows.offset(row)) for row in rows]
        c_rows = [c.at(element, row * self.c_row) for row in rows]
        places = [(c_row.at(element, start), mask) for c_row in c_rows for start, mask in columns]
        for place, _ in places:
            place.prefetch(to_write=True)
        zeros = [function.constant(vector, 0)] * (len(rows) * len(columns))
        pace = ahead.compare("ult", self.fetched).select(self.depth.like(LINE_BYTES), 0)
        with function.loop(0, self.depth, carried=[self.depth.like(0), b, ahead, *zeros]) as loop:
            along, b_row, ahead, *sums = loop.carried
            right = [b_row.at(element, start).load(vector, mask) for start, mask in columns]
            if self.kernel.prefetches:
                ahead.prefetch()
                ahead = ahead.at("i8", pace)
            loop.carried = [along + self.a_depth.strides[0], b_row.at(element, self.b_depth), ahead]
            along = along if self.a_depth.table is None else self.a_depth.offset(loop.index)
            if self.kernel.prefetches_rows:
                a_rows[0].at(element, along).at("i8", LINE_BYTES).prefetch()
            for a_row in a_rows:
                left = a_row.at(element, along).load(Type(element)).splat(vector.lanes)
                loop.carried += [left.fma(factor, sums.pop(0)) for factor in right]
        with function.when(self.keeps_c, *loop.carried[3:]) as sums:
            sums[:] = [s + p.load(vector, mask) for s, (p, mask) in zip(sums, places, strict=True)]
        for total, (place, mask) in zip(sums, places, strict=True):
            place.store(total, mask)
        return loop.carried[2]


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
