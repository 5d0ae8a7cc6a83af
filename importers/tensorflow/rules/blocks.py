"""Moving blocks of pixels into the channels or the batch, and back."""

import numpy as np

from samediff import ops
from samediff.errors import ShapeError
from samediff.graph.variable import SDVariable
from samediff.importers.formats import TENSORFLOW
from samediff.importers.rules import Known, here
from samediff.importers.tensorflow.rules.windows import Layout2D, has_channels_last
from samediff.ops.arranging.shaping import require_shape


@TENSORFLOW.rule("SpaceToDepth")
def space_to_depth(x: SDVariable, *, block_size: int, data_format: Layout2D = "NHWC") -> SDVariable:
    return ops.cnn.space_to_depth(x, block_size, channels_last=has_channels_last(data_format))


@TENSORFLOW.rule("DepthToSpace")
def depth_to_space(x: SDVariable, *, block_size: int, data_format: Layout2D = "NHWC") -> SDVariable:
    return ops.cnn.depth_to_space(x, block_size, channels_last=has_channels_last(data_format))


def _blocks(x: SDVariable, block_shape: Known, borders: SDVariable) -> list[int]:
    """One for each axis but the batch."""
    if block_shape.ndim != 1 or not 0 < len(block_shape) < x.rank:
        raise ShapeError(f"expected blocks for 1 to {x.rank - 1} axes, got {block_shape.tolist()}")
    require_shape("paddings or crops", borders, (len(block_shape), 2))
    return [*block_shape.tolist(), *[1] * (x.rank - 1 - len(block_shape))]


@TENSORFLOW.rule("SpaceToBatchND")
def space_to_batch_nd(x: SDVariable, block_shape: Known, paddings: SDVariable) -> SDVariable:
    """The paddings stay a tensor, since a dilated convolution computes them from open sizes."""
    blocks, nothing = _blocks(x, block_shape, paddings), np.zeros((1, 2), paddings.dtype)
    widths = ops.base.concat([nothing, paddings, *[nothing] * (len(blocks) - len(block_shape))])
    one_channel = ops.base.expand_dims(ops.nn.pad(x, widths), 1)
    return ops.base.squeeze(ops.cnn.space_to_batch(one_channel, blocks), 1)


@TENSORFLOW.rule("BatchToSpaceND")
def batch_to_space_nd(x: SDVariable, block_shape: Known, crops: SDVariable) -> SDVariable:
    blocks = _blocks(x, block_shape, crops)
    y = ops.base.squeeze(ops.cnn.batch_to_space(ops.base.expand_dims(x, 1), blocks), 1)
    pairs = () if crops.type.known is None else crops.type.known.tolist()
    for (before, after), size in zip(pairs, y.sizes[1:], strict=False):
        if any(here().facts.at_most(0, n) is False for n in (before, after, size - before - after)):
            raise ShapeError(f"expected crops from 0 up and within {y.shape}, got {pairs}")
    kept = (
        slice(crops[i, 0], ops.base.size(y, i + 1) - ops.base.cast(crops[i, 1], "int64"))
        for i in range(len(block_shape))
    )
    return y[(slice(None), *kept)]


@TENSORFLOW.rule("SpaceToBatch")
def space_to_batch(x: SDVariable, paddings: SDVariable, *, block_size: int) -> SDVariable:
    return space_to_batch_nd(x, np.full(2, block_size), paddings)


@TENSORFLOW.rule("BatchToSpace")
def batch_to_space(x: SDVariable, crops: SDVariable, *, block_size: int) -> SDVariable:
    return batch_to_space_nd(x, np.full(2, block_size), crops)
