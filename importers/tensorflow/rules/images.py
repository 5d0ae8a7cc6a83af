"""Colours, crops and boxes."""

from typing import Literal

import numpy as np

from samediff import ops
from samediff.graph.dtypes import FLOAT32, INT64
from samediff.graph.variable import SDVariable
from samediff.importers.formats import TENSORFLOW
from samediff.importers.rules import fixed
from samediff.ops.primitives.reduce import reduce
from samediff.ops.ranks import require_axes

# Yellow, blue, red, lime, purple, olive, maroon, navy, aqua and fuchsia, all opaque.
_REDS = [1, 0, 1, 0, 0.5, 0.5, 0.5, 0, 0, 1]
_GREENS = [1, 0, 0, 1, 0, 0.5, 0, 0, 1, 0]
_BLUES = [0, 1, 0, 0, 0.5, 0, 0, 0.5, 1, 1]
_BOX_COLOURS = np.array([_REDS, _GREENS, _BLUES, [1] * 10], FLOAT32).T


@TENSORFLOW.rule("AdjustContrastv2")
def adjust_contrast(images: SDVariable, factor: SDVariable) -> SDVariable:
    return ops.image.adjust_contrast(images, ops.base.cast(factor, images.dtype))


@TENSORFLOW.rule("AdjustHue")
def adjust_hue(images: SDVariable, delta: SDVariable) -> SDVariable:
    return ops.image.adjust_hue(images, ops.base.cast(delta, images.dtype))


@TENSORFLOW.rule("AdjustSaturation")
def adjust_saturation(images: SDVariable, factor: SDVariable) -> SDVariable:
    return ops.image.adjust_saturation(images, ops.base.cast(factor, images.dtype))


@TENSORFLOW.rule("CropAndResize")
def crop_and_resize(
    images: SDVariable,
    boxes: SDVariable,
    indices: SDVariable,
    size: SDVariable,
    *,
    method: Literal["bilinear", "nearest"] = "bilinear",
    extrapolation_value: float = 0.0,
) -> SDVariable:
    images = ops.base.cast(images, FLOAT32)
    return ops.image.crop_and_resize(
        images, boxes, indices, size, method, extrapolation_value=extrapolation_value
    )


def _sides(boxes: SDVariable, axis: int, length: SDVariable) -> tuple[SDVariable, SDVariable]:
    """For (image, box, place along the axis): whether it is within the box, and at an end of it."""
    last, places = ops.base.cast(length - 1, FLOAT32), ops.base.arange(length)
    low, high = (ops.base.cast(boxes[:, :, i, None] * last, INT64) for i in (axis, axis + 2))
    is_within = (low <= places) & (places <= high)
    return is_within, is_within & ((places == low) | (places == high))


@TENSORFLOW.rule("DrawBoundingBoxes", "DrawBoundingBoxesV2")
def draw_bounding_boxes(
    images: SDVariable, boxes: SDVariable, colours: SDVariable | None = None
) -> SDVariable:
    """The boxes take the colours in turn, and later ones are drawn over earlier ones."""
    channels = fixed(require_axes("images", images, *"NHWC")[3])
    palette = _BOX_COLOURS if channels > 1 else np.ones((1, 1), FLOAT32)
    given = palette if colours is None or fixed(colours.sizes[0]) == 0 else colours
    table = ops.base.cast(given, images.dtype)[:, :channels]
    in_rows, at_rows = (s[..., None] for s in _sides(boxes, 0, ops.base.size(images, 1)))
    in_columns, at_columns = (s[:, :, None] for s in _sides(boxes, 1, ops.base.size(images, 2)))
    is_drawn = (at_rows & in_columns) | (in_rows & at_columns)
    numbers = ops.base.expand_dims(ops.base.arange(ops.base.size(boxes, 1)), (1, 2))
    topmost = reduce(ops.base.where(is_drawn, numbers, -1), "max", [1])[:, 0]
    drawn = ops.base.gather(table, topmost % ops.base.size(table, 0))
    return ops.base.where(ops.base.expand_dims(topmost >= 0, -1), drawn, images)
