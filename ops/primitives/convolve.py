"""A convolution and its two adjoints, each of which has the other two as its gradients.

They expand into primitives, unless a back end claims them for a library. Tensors are
(batch, channels, *space), and kernels (outputs, channels of a group, *space).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

import attrs

from samediff.graph.op import Gradients, composite
from samediff.graph.signature import Operand
from samediff.graph.sizes import Shape, typical
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.primitives import winograd
from samediff.ops.primitives.contract import contract
from samediff.ops.primitives.depthwise import is_depthwise, sum_of_taps, sum_over_places
from samediff.ops.primitives.patch_products import Products
from samediff.ops.primitives.patches import patches, patches_shape, span, unpatch
from samediff.ops.primitives.reduce import reduce
from samediff.ops.primitives.views import (
    merge_axes,
    move_axis,
    permute,
    regroup,
    swap_last_axes,
    unwindow,
    window,
    with_size,
)

T = TypeVar("T")


@attrs.frozen
class Geometry:
    """How a kernel moves. `padding` is the zeros on either side of each axis.

    `channels_last` changes no value and no shape. It says that the tensors are views of memory in
    which the channels come last, so that the results should be too.
    """

    strides: tuple[int, ...]
    padding: tuple[int, ...]
    dilations: tuple[int, ...]
    groups: int = 1
    channels_last: bool = False

    def padded(self, shape: Shape) -> Shape:
        return (*shape[:2], *(n + 2 * p for n, p in zip(shape[2:], self.padding, strict=True)))

    def patches_shape(self, shape: Shape, kernel: Shape) -> Shape:
        return patches_shape(self.padded(shape), kernel, self.strides, self.dilations)

    def result_shape(self, shape: Shape, kernel: Shape) -> Shape:
        return with_size(self.patches_shape(shape, kernel[2:])[: len(shape)], 1, kernel[0])

    @property
    def interior(self) -> tuple[Shape, tuple[int, ...]]:
        """The starts and steps of a tensor within its padding."""
        return (0, 0, *self.padding), (1,) * (2 + len(self.padding))

    def in_order(self, values: Sequence[T]) -> tuple[T, ...]:
        """From one for each axis of a tensor to their order in memory."""
        return (values[0], *values[2:], values[1]) if self.channels_last else tuple(values)

    def to_memory(self, x: SDVariable) -> SDVariable:
        """The axes in the order in which a primitive should lay its result out."""
        return permute(x, self.in_order(range(x.rank)))

    def from_memory(self, x: SDVariable) -> SDVariable:
        return move_axis(x, x.rank - 1, 1) if self.channels_last else x

    def among_zeros(
        self, x: SDVariable, starts: Shape, steps: Sequence[int], shape: Shape
    ) -> SDVariable:
        placing = self.in_order(starts), self.in_order(steps), self.in_order(shape)
        return self.from_memory(unwindow(self.to_memory(x), *placing))

    def with_padding(self, x: SDVariable) -> SDVariable:
        return self.among_zeros(x, *self.interior, self.padded(x.sizes))

    def windows(self, x: SDVariable, size: Shape) -> SDVariable:
        return patches(self.with_padding(x), size, self.strides, self.dilations)

    def overlaid(self, windows: SDVariable, shape: Shape) -> SDVariable:
        """The adjoint of `windows`, for an input of the shape."""
        strides, dilations, padded = self.strides, self.dilations, self.padded(shape)
        if self.channels_last:  # Then they slide over the channels too, one at a time.
            windows = move_axis(regroup(windows, (*windows.sizes, 1)), 1, len(shape) - 1)
            strides, dilations = (*strides, 1), (*dilations, 1)
        sums = unpatch(windows, strides, dilations, self.in_order(padded))
        return window(self.from_memory(sums), *self.interior, shape)


@composite()
def convolve(x: Operand, kernel: Operand, geometry: Geometry) -> SDVariable:
    """The cross-correlation of `x` with each of the kernel's filters."""
    # Threads share out the images. Asking gives a single one a plan in which they share its rows.
    x.graph.facts.equal(x.sizes[0], 1)
    if is_depthwise(geometry, kernel.sizes):
        return sum_of_taps(x, kernel, geometry)
    if _goes_by_tiles(x, kernel.sizes, geometry):
        stored = winograd.convolve_by_tiles(geometry.to_memory(x), kernel, geometry.padding)
        return geometry.from_memory(stored)
    products = Products.of(
        geometry, x.sizes, kernel.sizes, in_place=x.graph.root.multiplies_in_place
    )
    shape = geometry.result_shape(x.sizes, kernel.sizes)
    return products.tensor(products.multiply(products.filters(kernel), products.columns(x)), shape)


def _goes_by_tiles(x: SDVariable, kernel: Shape, geometry: Geometry) -> bool:
    """Only generated code gains, as it transforms a tile in one pass."""
    graph = x.graph.root
    images = tuple(map(graph.facts.resolve, x.sizes))
    return graph.multiplies_in_place and winograd.pays(geometry, images, kernel)


@convolve.infers
def _convolve_type(x: SDVariable, kernel: SDVariable, geometry: Geometry) -> TensorType:
    return TensorType(x.dtype, geometry.result_shape(x.sizes, kernel.sizes))


@composite()
def convolve_for_input(y: Operand, kernel: Operand, geometry: Geometry, shape: Shape) -> SDVariable:
    """The adjoint of `convolve` in its input, which has the shape."""
    axes = zip(kernel.sizes[2:], geometry.dilations, geometry.padding, strict=True)
    margins = [span(size, dilation) - 1 - padding for size, dilation, padding in axes]
    padding = tuple(n for n in margins if isinstance(n, int) and n >= 0)
    is_cheap = set(geometry.strides) == {1} or is_depthwise(geometry, kernel.sizes)
    if is_cheap and len(padding) == len(margins):
        # As a convolution, it needs no sum of overlapping patches.
        ones = (1,) * len(padding)
        if geometry.strides != ones:
            room = (n + m + p for n, m, p in zip(shape[2:], padding, geometry.padding, strict=True))
            steps, spread = (1, 1, *geometry.strides), (*y.sizes[:2], *room)
            y, padding = geometry.among_zeros(y, (0, 0, *padding), steps, spread), (0,) * len(ones)
        turned = _turned(kernel, geometry.groups)
        return convolve(y, turned, attrs.evolve(geometry, strides=ones, padding=padding))
    products = Products.of(geometry, shape, kernel.sizes)
    columns = products.multiply(swap_last_axes(products.filters(kernel)), products.matrices(y))
    return geometry.overlaid(products.tensor(columns, products.patches), shape)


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
    if geometry.channels_last and is_depthwise(geometry, shape):
        return sum_over_places(x, y, geometry, shape)
    if _goes_by_tiles(x, shape, geometry):
        x, y = map(geometry.to_memory, (x, y))
        return winograd.kernel_gradient_by_tiles(x, y, geometry.padding)
    # The gradient of each slice should take no more room than its patches.
    least, in_place = typical(shape[0]) // geometry.groups, x.graph.root.multiplies_in_place
    products = Products.of(geometry, x.sizes, shape, least, in_place=in_place)
    # This way round, it is the smaller operand that has to be transposed.
    parts = contract(products.columns(x), swap_last_axes(products.matrices(y)))
    total = reduce(parts, "sum", [*range(len(products.sliced))])
    return products.kernel(swap_last_axes(total), shape)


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
