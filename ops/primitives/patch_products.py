"""A convolution as products of filters with patches: one for each group and slice."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs

from samediff.graph.sizes import Shape, product, typical
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.contract import contract
from samediff.ops.primitives.views import (
    expand,
    merge_axes,
    permute,
    regroup,
    swap_last_axes,
    with_size,
)

if TYPE_CHECKING:
    from samediff.ops.primitives.convolve import Geometry

_LEAST_COLUMNS = 48
_MOST_CACHED = 2**17  # Elements.


@attrs.frozen
class Products:
    """Slices are images, or single rows of large ones, so that their patches can stay in cache.

    With the channels last, each matrix lies in memory column by column.

    Attributes:
        sliced: The output's axes that count slices.
        across: Its other axes but that of the channels, which are the columns of a product.
    """

    geometry: Geometry
    patches: Shape
    sliced: tuple[int, ...]
    across: tuple[int, ...]

    @classmethod
    def of(
        cls,
        geometry: Geometry,
        shape: Shape,
        kernel: Shape,
        least: int = 0,
        *,
        in_place: bool = False,
    ) -> Products:
        """A product has `least` columns or more, and enough to fill its vectors.

        Patches that are read `in_place` take no room, so they need no slices.
        """
        sizes, places = geometry.patches_shape(shape, kernel[2:]), tuple(range(2, len(shape)))

        def is_wide(axes: Sequence[int]) -> bool:
            return typical(product(sizes[axis] for axis in axes)) >= max(least, _LEAST_COLUMNS)

        is_one_matrix = geometry.channels_last and (in_place or product(kernel[2:]) == 1)
        if is_one_matrix or not is_wide(places):
            return cls(geometry, sizes, (), (0, *places))
        if is_wide(places[1:]) and typical(product(sizes[1:])) > _MOST_CACHED:
            return cls(geometry, sizes, (2, 0), places[1:])
        return cls(geometry, sizes, (0,), places)

    def _turned(self, matrices: SDVariable) -> SDVariable:
        """From rows and columns to their order in memory, or back."""
        return swap_last_axes(matrices) if self.geometry.channels_last else matrices

    def _sides(self, rank: int) -> list[list[int]]:
        """The axes of a matrix's two sides in memory, once the groups have split off as axis 1.

        Axes past the output's lie within the window, and count rows as channels do.
        """
        window = range(3 + len(self.geometry.strides), rank + 1)
        columns = [*map(_after_splitting, self.across)]
        return [columns, [*window, 2]] if self.geometry.channels_last else [[2, *window], columns]

    def _order(self, rank: int) -> list[int]:
        outer, inner = self._sides(rank)
        return [*map(_after_splitting, self.sliced), 1, *outer, *inner]

    def _split(self, shape: Shape, axis: int = 1) -> Shape:
        return with_size(shape, axis, self.geometry.groups, shape[axis] // self.geometry.groups)

    def matrices(self, x: SDVariable) -> SDVariable:
        """Of the output or the patches."""
        split = regroup(x, self._split(x.sizes))
        moved = permute(split, self._order(x.rank))
        sides = (product(split.sizes[axis] for axis in side) for side in self._sides(x.rank))
        return self._turned(regroup(moved, (*moved.sizes[: len(self.sliced) + 1], *sides)))

    def tensor(self, matrices: SDVariable, shape: Shape) -> SDVariable:
        """The inverse of `matrices`."""
        order, sizes = self._order(len(shape)), self._split(shape)
        moved = regroup(self._turned(matrices), [sizes[axis] for axis in order])
        split = permute(moved, [*map(order.index, range(len(order)))])
        if not self.geometry.channels_last:
            return merge_axes(split, 1)
        # Merging the groups copies, and the copy should have its channels last too.
        stored = permute(split, [0, *range(3, split.rank), 1, 2])
        return self.geometry.from_memory(merge_axes(stored, len(shape) - 1))

    def columns(self, x: SDVariable) -> SDVariable:
        return self.matrices(self.geometry.windows(x, self.patches[x.rank :]))

    def filters(self, kernel: SDVariable) -> SDVariable:
        groups, outputs, *_ = split = self._split(kernel.sizes, 0)
        sides = outputs, product(kernel.sizes[1:])
        grouped = regroup(kernel, split)
        if self.geometry.channels_last:
            grouped, sides = permute(grouped, [0, *range(3, grouped.rank), 2, 1]), sides[::-1]
        slices = (self.patches[axis] for axis in self.sliced)
        return self._turned(expand(regroup(grouped, (groups, *sides)), (*slices, groups, *sides)))

    def kernel(self, filters: SDVariable, shape: Shape) -> SDVariable:
        """The inverse of `filters`, for a single slice."""
        if not self.geometry.channels_last:
            return regroup(filters, shape)
        groups, outputs, channels, *space = self._split(shape, 0)
        stored = regroup(swap_last_axes(filters), (groups, *space, channels, outputs))
        if groups == 1:  # Then no reshaping comes between this permutation and the user's.
            stored = regroup(stored, stored.sizes[1:])
            return permute(stored, [len(space) + 1, len(space), *range(len(space))])
        return merge_axes(
            permute(stored, [0, len(shape), len(space) + 1, *range(1, len(space) + 1)]), 0
        )

    def multiply(self, a: SDVariable, b: SDVariable) -> SDVariable:
        if not self.geometry.channels_last:
            return contract(a, b)
        return swap_last_axes(contract(swap_last_axes(b), swap_last_axes(a)))


def _after_splitting(axis: int) -> int:
    return axis + 1 if axis else 0
