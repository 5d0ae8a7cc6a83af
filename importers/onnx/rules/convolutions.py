"""Convolutions, and ops that move blocks of pixels."""

from typing import Literal

from samediff import ops
from samediff.errors import ModelFormatError, ShapeError
from samediff.graph.sizes import product
from samediff.graph.types import describe
from samediff.graph.variable import SDVariable
from samediff.importers.formats import ONNX
from samediff.importers.onnx.rules.operands import Numbers
from samediff.importers.onnx.rules.windows import Convolution, Window, for_rank
from samediff.importers.rules import Known, fixed
from samediff.ops.arranging.shaping import require_shape
from samediff.ops.ranks import require_axes
from samediff.ops.spatial.sliding import (
    Padding,
    covered,
    given_sizes,
    halves,
    margins_for,
    per_axis,
    places_in,
)


def spatial_rank(w: SDVariable, kernel_shape: Numbers) -> int:
    """`kernel_shape` only restates the shape of the weights."""
    if kernel_shape:
        require_shape("weights", w, (*w.sizes[:2], *kernel_shape))
    if w.rank < 3:
        raise ShapeError(f"expected weights with 3 axes or more, got shape {w.shape}")
    return w.rank - 2


@ONNX.rule("Conv")
def conv(
    x: SDVariable, w: SDVariable, bias: SDVariable | None = None, *, window: Convolution
) -> SDVariable:
    rank = spatial_rank(w, window.kernel_shape)
    op = for_rank(rank, [ops.cnn.conv1d, ops.cnn.conv2d, ops.cnn.conv3d])
    return op(x, w, bias, groups=window.group, **window.settings)


@ONNX.rule("ConvTranspose")
def conv_transpose(
    x: SDVariable,
    w: SDVariable,
    bias: SDVariable | None = None,
    *,
    window: Convolution,
    output_padding: Numbers = (),
    output_shape: Numbers = (),
) -> SDVariable:
    rank, settings = spatial_rank(w, window.kernel_shape), window.settings
    extra = per_axis(output_padding or 0, rank, "output_padding", least=0)
    if output_shape:
        if x.rank != w.rank or len(output_shape) not in (rank, rank + 2):
            raise ModelFormatError(
                f"expected {rank} spatial axes in x and output_shape, "
                f"got {x.shape} and {output_shape}"
            )
        reached = covered(x.sizes[2:], w.sizes[2:], *window.strides_and_dilations(rank))
        axes = zip(reached, extra, output_shape[-rank:], strict=True)
        excess = [fixed(n + e - wanted) for n, e, wanted in axes]
        side: Padding = "same" if window.auto_pad == "SAME_UPPER" else "same_lower"
        settings["padding"] = [halves(max(total, 0), side) for total in excess]
        extra = tuple(e + max(-total, 0) for e, total in zip(extra, excess, strict=True))
    cnn = ops.cnn
    op = for_rank(rank, [cnn.conv_transpose1d, cnn.conv_transpose2d, cnn.conv_transpose3d])
    return op(x, w, bias, groups=window.group, output_padding=extra, **settings)


@ONNX.rule("Col2Im")
def col2im(
    x: SDVariable,
    image_shape: SDVariable,
    block_shape: Known,
    *,
    dilations: Numbers = (),
    pads: Numbers = (),
    strides: Numbers = (),
) -> SDVariable:
    block = tuple(block_shape.tolist())
    window = Window(dilations=dilations, pads=pads, strides=strides)
    batch, rows, _ = require_axes("columns", x, "batch", "channels * block", "places")
    rank, space = len(block), given_sizes(image_shape, len(block), "image_shape")
    steps, gaps = window.strides_and_dilations(rank)
    margins = margins_for(window.padding, space, block, steps)
    places = places_in(space, margins, per_axis(block, rank, "block_shape"), steps, gaps)
    channels = rows // product(block)
    if x.graph.facts.equal(channels * product(block), rows) is False:
        raise ShapeError(
            f"expected whole blocks of shape {block}, got {describe(x.graph.facts, x.sizes)}"
        )
    require_shape("columns", x, (batch, rows, product(places)))
    return ops.cnn.col2im(
        ops.base.reshape(x, (batch, channels, *block, *places)), image_shape, **window.settings
    )


@ONNX.rule("DepthToSpace")
def depth_to_space(
    x: SDVariable, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR"
) -> SDVariable:
    return ops.cnn.depth_to_space(x, blocksize, mode=mode)


@ONNX.rule("SpaceToDepth")
def space_to_depth(
    x: SDVariable, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR"
) -> SDVariable:
    return ops.cnn.space_to_depth(x, blocksize, mode=mode)
