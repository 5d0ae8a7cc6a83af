"""A convolution and its two adjoints, each of which has the other two as its gradients.

They expand into products with patches, unless a back end claims them for a library. Tensors are
(batch, channels, *space), and kernels (outputs, channels of a group, *space).
"""

import attrs

from samediff.graph.op import Gradients, composite
from samediff.graph.signature import Operand
from samediff.graph.sizes import Shape, product
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.contract import contract
from samediff.ops.primitives.patches import patches, patches_shape, unpatch
from samediff.ops.primitives.views import (
    move_axis,
    permute,
    regroup,
    swap_last_axes,
    unwindow,
    window,
)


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

    @property
    def column_order(self) -> tuple[int, ...]:
        """The axes of the patches as (channels, *window, batch, *places)."""
        rank = len(self.strides)
        return (1, *range(2 + rank, 2 + 2 * rank), 0, *range(2, 2 + rank))


def _matrices(x: SDVariable, groups: int, row_axes: int) -> SDVariable:
    """One matrix for each group of the first axis."""
    rows = (x.sizes[0] // groups) * product(x.sizes[1:row_axes])
    return regroup(x, (groups, rows, product(x.sizes[row_axes:])))


def _columns(x: SDVariable, kernel: Shape, geometry: Geometry) -> SDVariable:
    padded = unwindow(x, *geometry.interior, geometry.padded(x.sizes))
    windows = patches(padded, kernel, geometry.strides, geometry.dilations)
    return _matrices(permute(windows, geometry.column_order), geometry.groups, 1 + len(kernel))


@composite()
def convolve(x: Operand, kernel: Operand, geometry: Geometry) -> SDVariable:
    """The cross-correlation of `x` with each of the kernel's filters."""
    places = geometry.patches_shape(x.sizes, kernel.sizes[2:])[2 : x.rank]
    y = contract(_matrices(kernel, geometry.groups, 1), _columns(x, kernel.sizes[2:], geometry))
    return move_axis(regroup(y, (kernel.sizes[0], x.sizes[0], *places)), 0, 1)


@composite()
def convolve_for_input(y: Operand, kernel: Operand, geometry: Geometry, shape: Shape) -> SDVariable:
    """The adjoint of `convolve` in its input, which has the shape."""
    groups, order = geometry.groups, geometry.column_order
    filters = swap_last_axes(_matrices(kernel, groups, 1))
    columns = contract(filters, _matrices(move_axis(y, 1, 0), groups, 1))
    sizes = geometry.patches_shape(shape, kernel.sizes[2:])
    windows = permute(
        regroup(columns, [sizes[axis] for axis in order]), [*map(order.index, range(len(order)))]
    )
    padded = unpatch(windows, geometry.strides, geometry.dilations, geometry.padded(shape))
    return window(padded, *geometry.interior, shape)


@composite()
def convolve_for_kernel(x: Operand, y: Operand, geometry: Geometry, shape: Shape) -> SDVariable:
    """The adjoint of `convolve` in its kernel, which has the shape."""
    rows = _matrices(move_axis(y, 1, 0), geometry.groups, 1)
    return regroup(contract(rows, swap_last_axes(_columns(x, shape[2:], geometry))), shape)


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
