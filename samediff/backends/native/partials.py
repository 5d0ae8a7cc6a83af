"""The partial results of a reduction."""

from __future__ import annotations

from samediff.backends.native.codegen.combine import CombineKernel
from samediff.backends.native.tasks import LANE_GAP, Argument, Axis, Extent, Pointer, Task
from samediff.backends.regions.buffers import Buffer, View
from samediff.compiler.layout import Layout
from samediff.compiler.memory import ALIGNMENT
from samediff.graph.dtypes import DType
from samediff.graph.sizes import Size, ceil_divide, product
from samediff.ops.primitives.reduce import Reduction, accumulator_dtype, neutral_element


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

    @property
    def neutral(self) -> float:
        return neutral_element(self._reduction, self.buffer.dtype)

    @property
    def first(self) -> View:
        """The first chunk's accumulators."""
        return View(self.buffer, Layout.dense(self._shape))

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
