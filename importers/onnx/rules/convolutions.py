"""Convolutions, and ops that move blocks of pixels."""

from typing import Literal

from samediff import ops
from samediff.errors import ModelFormatError, ShapeError
from samediff.graph.sizes import product
from samediff.graph.types import describe
from samediff.graph.variable import SDVariable
from samediff.importers.formats import ONNX
from samediff.importers.onnx.rules.windows import AutoPad, Numbers, for_rank, sliding
from samediff.importers.rules import Known, fixed
from samediff.ops.arranging.shaping import require_shape
from samediff.ops.primitives.patches import patches_shape, span
from samediff.ops.ranks import require_axes
from samediff.ops.spatial.sliding import given_sizes, grown, halves, margins_for, per_axis


def spatial_rank(w: SDVariable, kernel_shape: Numbers) -> int:
    """`kernel_shape` only restates the shape of the weights."""
    if kernel_shape:
        require_shape("weights", w, (*w.sizes[:2], *kernel_shape))
    if w.rank < 3:
        raise ShapeError(f"expected weights with 3 axes or more, got shape {w.shape}")
    return w.rank - 2


@ONNX.rule("Conv")
def conv(
    x: SDVariable,
    w: SDVariable,
    bias: SDVariable | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Numbers = (),
    group: int = 1,
    kernel_shape: Numbers = (),
    pads: Numbers = (),
    strides: Numbers = (),
) -> SDVariable:
    op = for_rank(spatial_rank(w, kernel_shape), [ops.cnn.conv1d, ops.cnn.conv2d, ops.cnn.conv3d])
    return op(x, w, bias, groups=group, **sliding(auto_pad, pads, strides, dilations))


@ONNX.rule("ConvTranspose")
def conv_transpose(
    x: SDVariable,
    w: SDVariable,
    bias: SDVariable | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Numbers = (),
    group: int = 1,
    kernel_shape: Numbers = (),
    output_padding: Numbers = (),
    output_shape: Numbers = (),
    pads: Numbers = (),
    strides: Numbers = (),
) -> SDVariable:
    rank, settings = spatial_rank(w, kernel_shape), sliding(auto_pad, pads, strides, dilations)
    extra = per_axis(output_padding or 0, rank, "output_padding", least=0)
    if output_shape:
        if x.rank != w.rank or len(output_shape) not in (rank, rank + 2):
            raise ModelFormatError(
                f"expected {rank} spatial axes in x and output_shape, "
                f"got {x.shape} and {output_shape}"
            )
        steps = per_axis(settings["stride"], rank, "strides")
        reach = map(span, w.sizes[2:], per_axis(settings["dilation"], rank, "dilations"))
        axes = zip(x.sizes[2:], steps, reach, extra, output_shape[-rank:], strict=True)
        excess = [fixed((n - 1) * step + r + e - wanted) for n, step, r, e, wanted in axes]
        side: Literal["same", "same_lower"] = "same" if auto_pad == "SAME_UPPER" else "same_lower"
        settings["padding"] = [halves(max(total, 0), side) for total in excess]
        extra = tuple(e + max(-total, 0) for e, total in zip(extra, excess, strict=True))
    cnn = ops.cnn
    op = for_rank(rank, [cnn.conv_transpose1d, cnn.conv_transpose2d, cnn.conv_transpose3d])
    return op(x, w, bias, groups=group, output_padding=extra, **settings)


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
    block, settings = tuple(block_shape.tolist()), sliding("NOTSET", pads, strides, dilations)
    batch, rows, _ = require_axes("columns", x, "batch", "channels * block", "places")
    rank, space = len(block), given_sizes(image_shape, len(block), "image_shape")
    steps, gaps = (per_axis(settings[what], rank, what) for what in ("stride", "dilation"))
    padded = grown(space, margins_for(settings["padding"], space, block, steps))
    places = patches_shape(padded, per_axis(block, rank, "block_shape"), steps, gaps)[:rank]
    channels = rows // product(block)
    if x.graph.facts.equal(channels * product(block), rows) is False:
        raise ShapeError(
            f"expected whole blocks of shape {block}, got {describe(x.graph.facts, x.sizes)}"
        )
    require_shape("columns", x, (batch, rows, product(places)))
    return ops.cnn.col2im(
        ops.base.reshape(x, (batch, channels, *block, *places)), image_shape, **settings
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
