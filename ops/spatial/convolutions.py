"""Convolutions."""

from samediff.errors import ShapeError
from samediff.graph.dtypes import FLOATS
from samediff.graph.op import composite
from samediff.graph.signature import Name, Operand
from samediff.graph.sizes import Shape, product, typical
from samediff.graph.types import describe
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.shaping import require_shape
from samediff.ops.options import at_least
from samediff.ops.primitives.convolve import Geometry, convolve
from samediff.ops.primitives.memory_order import has_channels_last
from samediff.ops.primitives.views import expand, merge_axes, regroup, with_size
from samediff.ops.spatial.sliding import (
    Margins,
    Padding,
    PerAxis,
    fitted_margins,
    from_channels_first,
    per_axis,
    to_channels_first,
    with_margins,
)

_FEW = 8  # Filters for a channel. More than these fill the tile of a matrix product.


def even_padding(margins: Margins) -> tuple[int, ...] | None:
    """The margins as a `Geometry` holds them, if they are fixed and equal on both sides."""
    numbers = tuple(a for a, b in margins if isinstance(a, int) and a == b)
    return numbers if len(numbers) == len(margins) else None


def in_memory(margins: Margins, geometry: Geometry) -> Margins:
    """For all axes, in the order of `geometry.to_memory`."""
    return geometry.in_order(((0, 0), (0, 0), *margins))


def with_bias(y: SDVariable, bias: SDVariable | None, channels_last: bool) -> SDVariable:
    if bias is None:
        return y
    axis = y.rank - 1 if channels_last else 1
    require_shape("bias", bias, (y.sizes[axis],))
    return y + regroup(bias, (*bias.sizes, *[1] * (y.rank - 1 - axis)))


def suits_channels_last(x: SDVariable, kernel: Shape, groups: int) -> bool:
    """Vectors then run along the filters of a group, or along the channels if each has one."""
    if not x.graph.root.multiplies_in_place:
        return False
    if kernel[1] == 1 and groups > 1:
        return has_channels_last(x) and groups > _FEW
    is_one_product = product(kernel[2:]) == 1  # Either way round, so it may stay as it lies.
    return typical(kernel[0]) > _FEW * groups and (not is_one_product or has_channels_last(x))


def _repeated(x: SDVariable, count: int, channels_last: bool) -> SDVariable:
    stored, axis = from_channels_first(x, channels_last), x.rank - 1 if channels_last else 1
    single = regroup(stored, with_size(stored.sizes, axis, x.sizes[1], 1))
    copies = expand(single, with_size(single.sizes, axis + 1, count))
    return to_channels_first(merge_axes(copies, axis), channels_last)


def _convolution(
    rank: int,
    x: SDVariable,
    kernel: SDVariable,
    bias: SDVariable | None,
    stride: PerAxis,
    padding: Padding,
    dilation: PerAxis,
    groups: int,
    channels_last: bool,
) -> SDVariable:
    facts, groups = x.graph.facts, at_least(1, groups, "groups")
    strides, dilations = per_axis(stride, rank, "stride"), per_axis(dilation, rank, "dilation")
    x = to_channels_first(x, channels_last, rank)
    if (
        kernel.rank != x.rank
        or facts.equal(x.sizes[1], kernel.sizes[1] * groups) is False
        or facts.equal(kernel.sizes[0], kernel.sizes[0] // groups * groups) is False
    ):
        fits_if_last = (
            not channels_last
            and kernel.rank == x.rank
            and facts.equal(x.sizes[-1], kernel.sizes[1] * groups)
        )
        advice = "; if the last axis holds the channels, pass channels_last=True"
        raise ShapeError(
            f"expected a kernel of shape (outputs, channels / groups, *window) for "
            f"{describe(facts, x.sizes)[1]} channels in {groups} equal groups, "
            f"got {describe(facts, kernel.sizes)}{advice if fits_if_last else ''}"
        )
    if x.graph.root.multiplies_in_place and not all(isinstance(n, int) for n in kernel.sizes):
        # The best way depends much on a kernel's shape, and that hardly varies between calls.
        kernel = regroup(kernel, facts.pinned(kernel.sizes))
    margins = fitted_margins(facts, padding, x.sizes[2:], kernel.sizes[2:], strides, dilations)
    outputs = kernel.sizes[0]
    if kernel.sizes[1] == 1 and isinstance(outputs, int) and 1 < groups < outputs <= _FEW * groups:
        # With each channel repeated for its filters, the convolution is a depthwise one.
        x, groups = _repeated(x, outputs // groups, channels_last), outputs
    even = even_padding(margins)
    is_last = bool(channels_last) or suits_channels_last(x, kernel.sizes, groups)
    geometry = Geometry(strides, even or (0,) * rank, dilations, groups, is_last)
    if even is None:
        x = geometry.from_memory(with_margins(geometry.to_memory(x), in_memory(margins, geometry)))
    y = from_channels_first(convolve(x, kernel, geometry), channels_last)
    return with_bias(y, bias, channels_last)


@composite(dtypes=FLOATS)
def conv1d(
    x: Operand,
    kernel: Operand,
    bias: Operand | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    channels_last: bool = False,
    name: Name = None,
) -> SDVariable:
    """As `conv2d`, on (batch, channels, length). ``padding=(window - 1, 0)`` makes it causal.

    >>> row, ones = [[[1.0, 2.0, 3.0, 4.0]]], [[[1.0, 1.0, 1.0]]]
    >>> SameDiff().cnn.conv1d(row, ones, stride=2, padding="same").eval().tolist()
    [[[6.0, 7.0]]]
    """
    return _convolution(1, x, kernel, bias, stride, padding, dilation, groups, channels_last)


@composite(onnx_name="Conv", tensorflow_name="Conv2D", dtypes=FLOATS)
def conv2d(
    x: Operand,
    kernel: Operand,
    bias: Operand | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    channels_last: bool = False,
    name: Name = None,
) -> SDVariable:
    """Slide each filter over the images, without flipping it.

    Args:
        x: The images, of shape (batch, channels, height, width).
        kernel: The filters, of shape (outputs, channels / groups, height, width).
        bias: Of shape (outputs,).
        stride: Like `dilation`, one number or a pair for height and width.
        padding: The zeros to add: one number, or for each axis a number or a pair (before, after).
            "valid" adds none. "same" adds enough for ``ceil(size / stride)`` results, with an odd
            one at the end; "same_lower" has that at the start.
        groups: Into how many independent parts the channels and the outputs fall. With as many as
            there are channels, the convolution is depthwise.
        channels_last: `x` and the result are (batch, height, width, channels). The kernel keeps
            its layout.

    >>> SameDiff().cnn.conv2d([[[[1.0, 2.0, 3.0]]]], [[[[10.0, 1.0]]]]).eval().tolist()
    [[[[12.0, 23.0]]]]
    """
    return _convolution(2, x, kernel, bias, stride, padding, dilation, groups, channels_last)


@composite(tensorflow_name="Conv3D", dtypes=FLOATS)
def conv3d(
    x: Operand,
    kernel: Operand,
    bias: Operand | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    channels_last: bool = False,
    name: Name = None,
) -> SDVariable:
    """As `conv2d`, on (batch, channels, depth, height, width)."""
    return _convolution(3, x, kernel, bias, stride, padding, dilation, groups, channels_last)
