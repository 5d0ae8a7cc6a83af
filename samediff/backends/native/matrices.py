"""The left operand of a product, whose rows and depth may each run over several axes in memory."""

from __future__ import annotations

from collections.abc import Hashable

import attrs

from samediff.backends.native.tasks import footprint
from samediff.backends.regions.buffers import Buffer, View
from samediff.compiler.layout import Layout, runs
from samediff.graph.node import Node
from samediff.graph.sizes import Shape, Size, product
from samediff.ops.primitives.views import permute


def is_swap(node: Node) -> bool:
    """Whether it transposes matrices."""
    rank = node.output.rank if node.op is permute else 0
    return rank > 1 and node.attributes["axes"] == (*range(rank - 2), rank - 1, rank - 2)


@attrs.frozen
class Matrices:
    """Only the shapes and strides of the three layouts count. Outer levels come first.

    Attributes:
        images: For patches, a size and a stride: their outermost axis, before any merging.
        is_transposed: Whether that axis leads the depth. Otherwise it leads the rows.
    """

    buffer: Buffer
    offset: Size
    batch: Layout
    rows: Layout
    depth: Layout
    footprint: Hashable = None
    images: tuple[Size, Size] | None = None
    is_transposed: bool = False

    @classmethod
    def of(cls, view: View) -> Matrices:
        layout, rank = view.layout, len(view.layout.shape)
        parts = map(layout.permuted, (range(rank - 2), [rank - 2], [rank - 1]))
        batch, rows, depth = parts
        return cls(view.buffer, layout.offset, batch, rows, depth, footprint(layout))

    @classmethod
    def within(cls, source: View, shape: Shape, *, are_patches: bool) -> Matrices | None:
        """The source in the shape, if that only merges axes."""
        layout, sides, start = source.layout.squeezed(), [], 0
        for size in shape:
            ends = range(start, len(layout.shape) + 1)
            end = next((end for end in ends if product(layout.shape[start:end]) == size), None)
            if end is None:
                return None
            sides.append(_levels(layout.permuted(range(start, end))))
            start = end
        *batch, rows, depth = sides
        if start < len(layout.shape) or any(len(side.shape) > 1 for side in batch):
            return None
        strides = tuple(side.strides[0] for side in batch)
        has_images = are_patches and shape[-2] != 1 and product(shape[:-2]) == 1
        images = (layout.shape[0], layout.strides[0]) if has_images else None
        is_plain = len(rows.shape) == len(depth.shape) == 1
        touched = (
            footprint(Layout(shape, (*strides, *rows.strides, *depth.strides), layout.offset))
            if is_plain
            else None
        )
        return cls(
            source.buffer, layout.offset, Layout(shape[:-2], strides), rows, depth, touched, images
        )

    @property
    def transposed(self) -> Matrices:
        return attrs.evolve(
            self, rows=self.depth, depth=self.rows, is_transposed=not self.is_transposed
        )


def _levels(layout: Layout) -> Layout:
    merged = runs(layout.shape, [layout.strides])
    shape = tuple(product(layout.shape[axis] for axis in run) for run in merged)
    return Layout(shape or (1,), tuple(layout.strides[run[-1]] for run in merged) or (1,))
