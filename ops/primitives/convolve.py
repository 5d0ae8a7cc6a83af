"""A convolution and its two adjoints, each of which has the other two as its gradients.

They expand into products with patches, unless a back end claims them for a library. Tensors are
(batch, channels, *space), and kernels (outputs, channels of a group, *space).
"""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from samediff.graph.op import Gradients, composite
from samediff.graph.signature import Operand
from samediff.graph.sizes import Shape, product, typical
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.contract import contract
from samediff.ops.primitives.patches import patches, patches_shape, span, unpatch
from samediff.ops.primitives.reduce import reduce
from samediff.ops.primitives.views import (
    expand,
    merge_axes,
    move_axis,
    permute,
    regroup,
    swap_last_axes,
    unwindow,
    window,
    with_size,
)

_LEAST_COLUMNS = 48
_MOST_CACHED = 2**17  # Elements.


@attrs.frozen
class Geometry:
    """How a kernel moves. `padding` is the zeros on either side of each axis."""

    strides: tuple[int, ...]
    padding: tuple[int, ...]
    dilations: tuple[int, ...]
    groups: int = 1

    def padded(self, shape: Shape) -> Shape:
        return (*shape[:2], *(n + 2 * p for n, p in zip(shape[2:], self.padding, strict=True)))

    def patches_shape(self, shape: Shape, kernel: Shape) -> Shape:
        return patches_shape(self.padded(shape), kernel, self.strides, self.dilations)

    @property
    def interior(self) -> tuple[Shape, tuple[int, ...]]:
        """The starts and steps of a tensor within its padding."""
        return (0, 0, *self.padding), (1,) * (2 + len(self.padding))


@attrs.frozen
class _Products:
    """A convolution as products of filters with patches: one for each group and slice.

    Slices are images, or single rows of large ones, so that their patches can stay in cache.

    Attributes:
        sliced: The output's axes that count slices.
        across: Its other axes but that of the channels, which are the columns of a product.
    """

    geometry: Geometry
    patches: Shape
    sliced: tuple[int, ...]
    across: tuple[int, ...]

    @classmethod
    def of(cls, geometry: Geometry, shape: Shape, kernel: Shape, least: int = 0) -> _Products:
        """A product has `least` columns or more, and enough to fill its vectors."""
        sizes, places = geometry.patches_shape(shape, kernel[2:]), tuple(range(2, len(shape)))

        def is_wide(axes: Sequence[int]) -> bool:
            return typical(product(sizes[axis] for axis in axes)) >= max(least, _LEAST_COLUMNS)

        if is_wide(places[1:]) and typical(product(sizes[1:])) > _MOST_CACHED:
            return cls(geometry, sizes, (2, 0), places[1:])
        return cls(geometry, sizes, *(((0,), places) if is_wide(places) else ((), (0, *places))))

    def _order(self, rank: int) -> tuple[int, ...]:
        """Axes past the output's lie within the window, and count rows as channels do."""
        return (*self.sliced, 1, *range(2 + len(self.geometry.strides), rank), *self.across)

    def matrices(self, x: SDVariable) -> SDVariable:
        """Of the output or the patches."""
        moved = permute(x, self._order(x.rank))
        groups = self.geometry.groups
        first = len(self.sliced)
        rows = (x.sizes[1] // groups) * product(moved.sizes[first + 1 : -len(self.across)])
        columns = product(moved.sizes[-len(self.across) :])
        return regroup(moved, (*moved.sizes[:first], groups, rows, columns))

    def tensor(self, matrices: SDVariable, shape: Shape) -> SDVariable:
        """The inverse of `matrices`."""
        order = self._order(len(shape))
        moved = regroup(matrices, [shape[axis] for axis in order])
        return permute(moved, [*map(order.index, range(len(shape)))])

    def columns(self, x: SDVariable) -> SDVariable:
        geometry = self.geometry
        padded = unwindow(x, *geometry.interior, geometry.padded(x.sizes))
        size = self.patches[x.rank :]
        return self.matrices(patches(padded, size, geometry.strides, geometry.dilations))

    def filters(self, kernel: SDVariable) -> SDVariable:
        groups = self.geometry.groups
        each = regroup(kernel, (groups, kernel.sizes[0] // groups, product(kernel.sizes[1:])))
        return expand(each, (*(self.patches[axis] for axis in self.sliced), *each.sizes))


@composite()
def convolve(x: Operand, kernel: Operand, geometry: Geometry) -> SDVariable:
    """The cross-correlation of `x` with each of the kernel's filters."""
    products = _Products.of(geometry, x.sizes, kernel.sizes)
    shape = with_size(products.patches[: x.rank], 1, kernel.sizes[0])
    return products.tensor(contract(products.filters(kernel), products.columns(x)), shape)


@composite()
def convolve_for_input(y: Operand, kernel: Operand, geometry: Geometry, shape: Shape) -> SDVariable:
    """The adjoint of `convolve` in its input, which has the shape."""
    axes = zip(kernel.sizes[2:], geometry.dilations, geometry.padding, strict=True)
    margins = [span(size, dilation) - 1 - padding for size, dilation, padding in axes]
    padding = tuple(n for n in margins if isinstance(n, int) and n >= 0)
    if set(geometry.strides) == {1} and len(padding) == len(margins):
        # As a convolution, it needs no sum of overlapping patches.
        return convolve(
            y, _turned(kernel, geometry.groups), attrs.evolve(geometry, padding=padding)
        )
    products = _Products.of(geometry, shape, kernel.sizes)
    columns = contract(swap_last_axes(products.filters(kernel)), products.matrices(y))
    windows = products.tensor(columns, products.patches)
    padded = unpatch(windows, geometry.strides, geometry.dilations, geometry.padded(shape))
    return window(padded, *geometry.interior, shape)


def _turned(kernel: SDVariable, groups: int) -> SDVariable:
    """The kernel reversed in space, and with each group's outputs and channels swapped."""
    outputs, channels, *space = kernel.sizes
    starts, steps = (0, 0, *(size - 1 for size in space)), (1, 1, *[-1] * len(space))
    flipped = window(kernel, starts, steps, kernel.sizes)
    grouped = regroup(flipped, (groups, outputs // groups, channels, *space))
    return merge_axes(move_axis(grouped, 2, 1), 0)


@composite()
def convolve_for_kernel(x: Operand, y: Operand, geometry: Geometry, shape: Shape) -> SDVariable:
    """The adjoint of `convolve` in its kernel, which has the shape."""
    # The gradient of each slice should take no more room than its patches.
    products = _Products.of(geometry, x.sizes, shape, typical(shape[0]) // geometry.groups)
    # This way round, it is the smaller operand that has to be transposed.
    parts = contract(products.columns(x), swap_last_axes(products.matrices(y)))
    return regroup(swap_last_axes(reduce(parts, "sum", [*range(len(products.sliced))])), shape)


@convolve.do_diff
def _convolve_diff(
    x: SDVariable, kernel: SDVariable, geometry: Geometry, grad: SDVariable
) -> Gradients:
    return (
        convolve_for_input(grad, kernel, geometry, x.sizes),
        convolve_for_kernel(x, grad, geometry, kernel.sizes),
    )


@convolve_for_input.do_diff
def _convolve_for_input_diff(
    y: SDVariable, kernel: SDVariable, geometry: Geometry, grad: SDVariable
) -> Gradients:
    return convolve(grad, kernel, geometry), convolve_for_kernel(grad, y, geometry, kernel.sizes)


@convolve_for_kernel.do_diff
def _convolve_for_kernel_diff(
    x: SDVariable, y: SDVariable, geometry: Geometry, grad: SDVariable
) -> Gradients:
    return convolve_for_input(y, grad, geometry, x.sizes), convolve(x, grad, geometry)
