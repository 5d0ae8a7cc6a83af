"""Tasks for a matrix product: its tile, how it is cut, and whether its operands are packed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

import attrs

from samediff.backends.native.codegen.matmul import MatmulKernel, PackKernel, Tile, tile_cost
from samediff.backends.native.codegen.target import Target
from samediff.backends.native.loop_tasks import clear_chunk
from samediff.backends.native.matrices import Matrices
from samediff.backends.native.nest import is_multiple
from samediff.backends.native.partials import Partial
from samediff.backends.native.tasks import Argument, Axis, Extent, Pointer, Start, Task, footprint
from samediff.backends.regions.buffers import Buffer, View
from samediff.compiler.layout import Layout
from samediff.graph.sizes import Shape, Size, Symbol, ceil_divide, product, size_of, typical

Cut: TypeAlias = Literal["batch", "m", "n", "k"]

_LEAST_BLOCK = 96  # A multiple of every tile's rows.
_MOST_PARTIAL_BYTES = 128 * 1024  # Up to here, each thread may sum a result of its own.
_CACHED_BYTES = 512 * 1024  # What stays in a core's second-level cache beside other data.
_MANY_COLUMNS = 256
_LONG_DEPTH_BYTES = 8 * 1024
_MOST_IMAGE_BYTES = 1024 * 1024
# Rows that are further apart compete for the same cache sets, if it is by a multiple of those.
_LONGEST_UNPACKED_ROW, _SET_BYTES = 1024, 512
_MOST_UNPACKED_BYTES = 2 * 1024 * 1024


@attrs.frozen
class Packed:
    """The right operand of a product, in panels."""

    buffer: Buffer
    offset: Size
    depth_stride: Size
    panel_stride: Size
    batch_strides: Shape
    footprint: object


@attrs.frozen
class _Way:
    """One way to cut a product: the steps of A, B and C, and the rows or depth in each."""

    axis: Axis
    steps: tuple[Size, Size, Size]
    scale: Size = 1
    counts_rows: bool = False


def _tile_shape(columns: Size, lanes: int, target: Target, *, are_shared: bool) -> tuple[int, int]:
    """The rows and vectors of the tile that gets through `columns` soonest."""
    is_halved = are_shared and typical(columns) >= _MANY_COLUMNS
    count = ceil_divide(typical(columns), lanes * (2 if is_halved else 1))

    def cost(shape: tuple[int, int]) -> float:
        rows, vectors = shape
        whole, rest = divmod(count, vectors)
        # Threads share out whole panels, and an open number of columns gets no tile that fits.
        if rest and (is_halved or not isinstance(columns, int)):
            rest = vectors
        return (whole * tile_cost(rows, vectors) + bool(rest) * tile_cost(rows, rest)) / rows

    wide = target.vector_registers >= 32
    return min([(8, 1), (8, 2), (8, 3), (6, 4), (4, 5)] if wide else [(8, 1), (6, 2)], key=cost)


def _tiles(columns: Size, vectors: int, lanes: int) -> tuple[Tile, Tile | None]:
    """The tile for all panels, and one for the last if that is better off with its own."""
    if is_multiple(columns, vectors * lanes):
        return Tile(vectors), None
    if not isinstance(columns, int):
        half = vectors // 2
        return Tile(vectors, vectors), Tile(half, half) if half else None
    whole, rest = divmod(columns, vectors * lanes)
    last = Tile(ceil_divide(rest, lanes), int(rest % lanes > 0))
    return (Tile(vectors), last) if whole else (last, None)


def _batch_extents(batch: Sequence[Size]) -> list[Argument]:
    return [Extent(size, [1]) if i == 0 else size for i, size in enumerate(batch)]


class Product:
    """``a @ b`` into a new buffer. The caller provides `b` as `packed` asks."""

    def __init__(
        self, a: Matrices, b: View, target: Target, *, b_is_constant: bool, is_in_loop: bool
    ) -> None:
        self._a, self._b, self._target, self._b_is_constant = a, b, target, b_is_constant
        self._dtype = a.buffer.dtype
        batch, self._m, self._k = a.batch.shape, product(a.rows.shape), product(a.depth.shape)
        self._n = b.layout.shape[-1]
        self._batch_axes = [axis for axis, size in enumerate(batch) if size != 1]
        self._batch = tuple(batch[axis] for axis in self._batch_axes)
        self.result = View.new(self._dtype, (*batch, self._m, self._n))
        self._cut = self._choose_cut(is_in_loop=is_in_loop)
        self._lanes = lanes = target.lanes(self._dtype)
        self._rows, self.vectors = _tile_shape(self._n, lanes, target, are_shared=self._cut == "n")
        self._width = self.vectors * lanes

    def _bytes(self, *sizes: Size) -> int:
        return typical(product(sizes)) * self._dtype.itemsize

    def _choose_cut(self, *, is_in_loop: bool) -> Cut:
        m, n, k = self._m, self._n, self._k
        if self._batch:
            return "batch"
        a = self._a
        if a.depth.strides[-1] != 1 or (a.is_transposed and a.images):
            # With a transposed A it is a weight's gradient, whose k counts the examples. Cut along
            # them, it joins the stage that made its operands; cut along m, that of its updater.
            is_very_long = a.images is not None or typical(k) >= 8 * max(typical(m), typical(n))
            limit = _CACHED_BYTES if is_very_long else _MOST_PARTIAL_BYTES
            is_small = isinstance(m * n, int) and self._bytes(m, n) <= limit
            is_long = typical(k) >= max(typical(m), typical(n), _LEAST_BLOCK // 2)
            return "k" if is_small and is_long and self._b.layout.strides[-1] == 1 else "m"
        # Large weights are shared out, so that each thread reads only its own part of them.
        # In a loop, threads would then have to meet on each pass, which costs more.
        limit = _CACHED_BYTES if is_in_loop else _CACHED_BYTES // 2
        return "n" if self._bytes(k, n) > limit and typical(n) >= typical(m) else "m"

    @property
    def needs_packing(self) -> bool:
        *_, depth_stride, column_stride = self._b.layout.strides
        if self._cut == "k":
            return False
        if column_stride != 1 or (self._b_is_constant and self._streams_b):
            return True
        row = abs(self._bytes(depth_stride))
        is_far = row % _SET_BYTES == 0 or row * typical(self._k) > _MOST_UNPACKED_BYTES
        return row > _LONGEST_UNPACKED_ROW and is_far

    @property
    def _streams_b(self) -> bool:
        """Whether B will come from beyond the second-level cache."""
        return not self._batch and self._bytes(self._k, self._n) > _CACHED_BYTES // 4

    def _batch_strides(self, layout: Layout) -> Shape:
        return tuple(layout.strides[axis] for axis in self._batch_axes)

    def in_place(self) -> Packed:
        layout = self._b.layout
        strides = self._batch_strides(layout)
        return Packed(
            self._b.buffer,
            layout.offset,
            layout.strides[-2],
            self._width,
            strides,
            footprint(layout),
        )

    def pack(self, source: View) -> tuple[Task, Packed]:
        """`source` holds the values of `b`, and is contiguous along one of its last two axes."""
        n, k, width = self._n, self._k, self._width
        # Along an axis on which it is broadcast, one copy serves all.
        given = self._batch_strides(source.layout)
        varied = [axis for axis, stride in enumerate(given) if stride != 0]
        batch, sources = ([sizes[axis] for axis in varied] for sizes in (self._batch, given))
        depth_stride, column_stride = source.layout.strides[-2:]
        depth = ceil_divide(k, self._lanes) * self._lanes
        strides = Layout.dense((*batch, ceil_divide(n, width) * width * depth)).strides[:-1]
        if batch:
            buffer = Buffer(self._dtype, batch[0] * strides[0])
            axis, read, written = Axis(batch[0]), sources[0], strides[0]
        else:
            buffer = Buffer(self._dtype, n * depth, slack=width * depth)
            axis, read, written = Axis(n, width, width), column_stride, depth
        transposes = column_stride != 1
        arguments: list[Argument] = [
            n if batch else Extent(n, [1]),
            k,
            width,
            Pointer(source.buffer, source.layout.offset, [read], footprint(source.layout)),
            column_stride if transposes else depth_stride,
            Pointer(buffer, 0, [written], reads=False, writes=True),
            width * depth,
            *_batch_extents(batch),
            *sources,
            *strides,
        ]
        kernel = PackKernel(self._dtype, transposes, len(batch))
        task = Task(kernel, arguments, [axis], 8 * product((*batch, n, k)))
        steps = tuple(strides[varied.index(i)] if i in varied else 0 for i in range(len(given)))
        return task, Packed(buffer, 0, width, width * depth, steps, None)

    def tasks(self, b: Packed) -> list[Task]:
        a, c, cut = self._a, self.result.layout, self._cut
        batch_strides = self._batch_strides(a.batch), b.batch_strides, self._batch_strides(c)
        ways = self._ways(b)
        a_steps, b_steps, c_steps = zip(*(way.steps for way in ways), strict=True)
        result = Pointer(self.result.buffer, 0, c_steps, footprint(c), reads=False, writes=True)
        chunks, preparations, after = Symbol(), [], []
        if cut == "k":
            partial = Partial(self.result, "sum", size_of(chunks), self._dtype)
            result = Pointer(partial.buffer, 0, c_steps, writes=True, chunk_stride=partial.stride)
            preparations, after = [clear_chunk(partial, self._target)], [partial.combine()]
        arguments: list[Argument] = [
            *(
                Extent(size, [way.scale if name == cut else None for way in ways])
                for name, size in {"m": self._m, "n": self._n, "k": self._k}.items()
            ),
            int(cut == "k"),
            Pointer(a.buffer, a.offset, a_steps, a.footprint),
            Start([way.counts_rows for way in ways]),
            *(size for side in (a.rows, a.depth) for size in (*side.shape[1:], *side.strides)),
            Pointer(b.buffer, b.offset, b_steps, b.footprint),
            b.depth_stride,
            b.panel_stride,
            result,
            self._n,
            *_batch_extents(self._batch),
            *(stride for strides in batch_strides for stride in strides),
        ]
        kernel = MatmulKernel(
            self._dtype,
            self._rows,
            *_tiles(self._n, self.vectors, self._lanes),
            len(self._batch),
            len(a.rows.shape),
            len(a.depth.shape),
            prefetches=self._streams_b and b.depth_stride == self._width,
            prefetches_rows=cut == "k" and self._bytes(a.buffer.size) > 4 * _CACHED_BYTES,
        )
        work = 16 * product((*self._batch, self._m, ceil_divide(self._n, self._lanes), self._k + 8))
        return [
            Task(kernel, arguments, [way.axis for way in ways], work, (), preparations, chunks),
            *after,
        ]

    def _ways(self, b: Packed) -> list[_Way]:
        """Patches are best cut by images, which lets the product join the stage that made them."""
        a, n = self._a, self._n
        if self._cut == "batch":
            layouts = a.batch, self.result.layout
            left, result = (self._batch_strides(layout)[0] for layout in layouts)
            return [_Way(Axis(self._batch[0]), (left, b.batch_strides[0], result))]
        if self._cut == "n":
            # Each block goes through all of A, which may be too large for any cache.
            panels = 8 if self._bytes(self._k) >= _LONG_DEPTH_BYTES else 1
            axis = Axis(n, self._width, panels * self._width)
            return [_Way(axis, (0, b.panel_stride // self._width, 1))]
        whole = self._k if self._cut == "k" else self._m
        cuts_images = a.is_transposed == (self._cut == "k")
        count, stride = a.images if a.images and cuts_images else (whole, 0)
        each = 0 if count == 0 else whole // count
        has_images = stride != 0 and count * each == whole
        if self._cut == "k":
            if not has_images:
                (count, *inner), stride = a.depth.shape, a.depth.strides[0]
                each = product(inner)
            axis = Axis(count, 1, ceil_divide(_LEAST_BLOCK, max(typical(each), 1)))
            return [_Way(axis, (stride, each * b.depth_stride, 0), each)]
        # Each block goes through all of B, which has to pay off if B comes from further away.
        is_cached = self._bytes(self._k, n) <= _CACHED_BYTES
        axis = Axis(whole, 2, _LEAST_BLOCK * (1 if is_cached else 2))
        # Rows of several levels lie at no fixed step, so the kernel is told where to start.
        counts_rows = len(a.rows.shape) > 1
        by_rows = _Way(axis, (0 if counts_rows else a.rows.strides[0], 0, n), 1, counts_rows)
        fits = is_cached and self._bytes(stride + each * n) <= _MOST_IMAGE_BYTES
        if has_images and fits and count * stride == a.buffer.size:
            least = ceil_divide(_LEAST_BLOCK, max(typical(each), 1))
            by_images = _Way(Axis(count, 1, least), (stride, 0, each * n), each)
            return [by_images, by_rows] if least == 1 else [by_rows, by_images]
        return [by_rows]
