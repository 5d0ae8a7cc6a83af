"""Transposed convolutions: the adjoints of convolutions in their input."""

import attrs

from samediff.errors import ArgumentError, ShapeError
from samediff.graph.dtypes import FLOATS
from samediff.graph.op import composite
from samediff.graph.signature import Name, Operand
from samediff.graph.sizes import Shape, positive_part
from samediff.graph.types import describe
from samediff.graph.variable import SDVariable
from samediff.ops.options import at_least
from samediff.ops.primitives.convolve import Geometry, convolve_for_input
from samediff.ops.primitives.patches import span
from samediff.ops.spatial.convolutions import even_padding, in_memory, with_bias
from samediff.ops.spatial.sliding import (
    SAME,
    Margins,
    Padding,
    PerAxis,
    covered,
    grown,
    halves,
    margins_for,
    per_axis,
    to_channels_first,
    with_margins,
    without_margins,
)


def _trimming(
    padding: Padding, space: Shape, reach: Shape, strides: tuple[int, ...], extra: Shape
) -> tuple[Margins, Shape]:
    """What to cut from all that the kernel reaches, and what to add at the end before that."""
    if padding not in SAME:
        return margins_for(padding, space, reach, strides), extra
    excess = [r + e - s for r, e, s in zip(reach, extra, strides, strict=True)]
    margins = tuple(halves(positive_part(total), padding) for total in excess)
    return margins, tuple(e + positive_part(-t) for e, t in zip(extra, excess, strict=True))


def _transposed(
    rank: int,
    x: SDVariable,
    kernel: SDVariable,
    bias: SDVariable | None,
    stride: PerAxis,
    padding: Padding,
    output_padding: PerAxis,
    dilation: PerAxis,
    groups: int,
    channels_last: bool,
) -> SDVariable:
    x = to_channels_first(x, channels_last, rank)
    facts, groups = x.graph.facts, at_least(1, groups, "groups")
    strides, dilations = per_axis(stride, rank, "stride"), per_axis(dilation, rank, "dilation")
    wanted = per_axis(output_padding, rank, "output_padding", least=0)
    if any(e >= max(s, d) for e, s, d in zip(wanted, strides, dilations, strict=True)):
        raise ArgumentError(
            f"expected output_padding below the stride or the dilation, got {output_padding}"
        )
    batch, channels, *space = x.sizes
    if (
        kernel.rank != x.rank
        or facts.equal(channels, kernel.sizes[0]) is False
        or facts.equal(channels, channels // groups * groups) is False
    ):
        raise ShapeError(
            f"expected a kernel of shape (channels, outputs / groups, *window) for "
            f"{describe(facts, x.sizes)[1]} channels in {groups} equal groups, "
            f"got {describe(facts, kernel.sizes)}"
        )
    reach = tuple(map(span, kernel.sizes[2:], dilations))
    margins, extra = _trimming(padding, tuple(space), reach, strides, wanted)
    reached = covered(space, kernel.sizes[2:], strides, dilations)
    whole = (batch, kernel.sizes[1] * groups, *reached)
    shape = grown(whole, tuple((-a, e - b) for (a, b), e in zip(margins, extra, strict=True)))
    if any(facts.at_most(1, size) is False for size in (*space, *reach, *shape[2:])):
        raise ShapeError(
            f"expected an input, a window and a result that are not empty, got sizes of "
            f"{describe(facts, space)}, {describe(facts, reach)} and {describe(facts, shape[2:])}"
        )
    even = even_padding(margins)
    geometry = Geometry(strides, (0,) * rank, dilations, groups, bool(channels_last))
    if even and all(isinstance(e, int) and e < s for e, s in zip(extra, strides, strict=True)):
        geometry = attrs.evolve(geometry, padding=even)
        y = geometry.to_memory(convolve_for_input(x, kernel, geometry, shape))
    else:
        y = geometry.to_memory(convolve_for_input(x, kernel, geometry, whole))
        y = with_margins(y, in_memory(tuple((0, e) for e in extra), geometry))
        y = without_margins(y, in_memory(margins, geometry))
    return with_bias(y, bias, channels_last)


@composite(dtypes=FLOATS)
def conv_transpose1d(
    x: Operand,
    kernel: Operand,
    bias: Operand | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    channels_last: bool = False,
    name: Name = None,
) -> SDVariable:
    """As `conv_transpose2d`, on (batch, channels, length).

    >>> SameDiff().cnn.conv_transpose1d([[[1.0, 2.0]]], [[[1.0, 10.0]]], stride=2).eval().tolist()
    [[[1.0, 10.0, 2.0, 20.0]]]
    """
    return _transposed(
        1, x, kernel, bias, stride, padding, output_padding, dilation, groups, channels_last
    )


@composite(onnx_name="ConvTranspose", dtypes=FLOATS)
def conv_transpose2d(
    x: Operand,
    kernel: Operand,
    bias: Operand | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    channels_last: bool = False,
    name: Name = None,
) -> SDVariable:
    """Add up copies of the kernel, one for each pixel and scaled by it, `stride` apart.

    Each axis grows to ``(size - 1) * stride + (window - 1) * dilation + 1``, less the padding and
    plus the output padding. The other arguments are as for `conv2d`.

    Args:
        x: The images, of shape (batch, channels, height, width).
        kernel: Of shape (channels, outputs / groups, height, width).
        padding: What to cut from the sides. "same" and "same_lower" leave ``size * stride``.
        output_padding: What to add at the end of each axis. It chooses among the sizes that a
            strided convolution maps to the same size.
    """
    return _transposed(
        2, x, kernel, bias, stride, padding, output_padding, dilation, groups, channels_last
    )


@composite(dtypes=FLOATS)
def conv_transpose3d(
    x: Operand,
    kernel: Operand,
    bias: Operand | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    channels_last: bool = False,
    name: Name = None,
) -> SDVariable:
    """As `conv_transpose2d`, on (batch, channels, depth, height, width)."""
    return _transposed(
        3, x, kernel, bias, stride, padding, output_padding, dilation, groups, channels_last
    )
