"""Where a tensor's elements lie in a buffer, so that views cost nothing."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import attrs

from samediff.graph.node import Node
from samediff.graph.sizes import Shape, Size, product
from samediff.ops.primitives.patches import patches, patches_strides
from samediff.ops.primitives.views import expand, permute, regroup, window


@attrs.frozen
class Layout:
    """A shape with strides and an offset, both in elements."""

    shape: Shape
    strides: Shape
    offset: Size = 0

    @classmethod
    def dense(cls, shape: Sequence[Size]) -> Layout:
        return _dense(tuple(shape))

    @property
    def is_dense(self) -> bool:
        return self.squeezed() == Layout.dense(self.shape).squeezed()

    def squeezed(self) -> Layout:
        if 1 not in self.shape:
            return self
        return self.permuted([i for i, size in enumerate(self.shape) if size != 1])

    def permuted(self, axes: Sequence[int]) -> Layout:
        shape, strides = (tuple(sizes[i] for i in axes) for sizes in (self.shape, self.strides))
        return Layout(shape, strides, self.offset)

    def expanded(self, shape: Shape) -> Layout:
        own = (
            0 if size == 1 else stride
            for size, stride in zip(self.shape, self.strides, strict=True)
        )
        return Layout(shape, (*[0] * (len(shape) - len(self.shape)), *own), self.offset)

    def windowed(self, starts: Sequence[Size], steps: Sequence[int], shape: Shape) -> Layout:
        skipped = sum(start * stride for start, stride in zip(starts, self.strides, strict=True))
        strides = tuple(step * stride for step, stride in zip(steps, self.strides, strict=True))
        return Layout(shape, strides, self.offset + skipped)

    def patched(self, shape: Shape, strides: Sequence[int], dilations: Sequence[int]) -> Layout:
        return Layout(shape, patches_strides(self.strides, strides, dilations), self.offset)

    def regrouped(self, shape: Shape) -> Layout | None:
        """None where the new shape cannot be had without copying."""
        if self.is_dense:
            return attrs.evolve(Layout.dense(shape), offset=self.offset)
        own = self.squeezed()
        pending = list(runs(own.shape, [own.strides]))
        strides: list[Size] = []
        covered: Size = 1
        for size in reversed(shape):
            if size == 1:
                strides.append(0)
                continue
            if not pending:
                return None
            strides.append(own.strides[pending[-1][-1]] * covered)
            covered *= size
            if covered == product(own.shape[axis] for axis in pending[-1]):
                pending.pop()
                covered = 1
        return None if pending else Layout(shape, tuple(reversed(strides)), self.offset)

    def viewed_by(self, node: Node) -> Layout | None:
        shape, attributes = node.output.sizes, node.attributes
        if node.op is permute:
            return self.permuted(attributes["axes"])
        if node.op is window:
            return self.windowed(attributes["starts"], attributes["steps"], shape)
        if node.op is patches:
            return self.patched(shape, attributes["strides"], attributes["dilations"])
        assert node.op in (regroup, expand)
        return self.regrouped(shape) if node.op is regroup else self.expanded(shape)


@functools.lru_cache(maxsize=1024)
def _dense(shape: Shape) -> Layout:
    return Layout(shape, tuple(product(shape[i + 1 :]) for i in range(len(shape))))


def runs(shape: Shape, all_strides: Sequence[Shape]) -> list[range]:
    """The stretches of axes that one loop can cover, for each of the operands at once."""
    starts = [
        axis
        for axis in range(len(shape))
        if axis == 0 or any(s[axis - 1] != s[axis] * shape[axis] for s in all_strides)
    ]
    return [
        range(start, end) for start, end in zip(starts, [*starts[1:], len(shape)], strict=False)
    ]
