"""Pooling over regions of interest, and the choice among overlapping boxes.

Regions differ in how many pixels they need. Each gets as many as the largest, and masks the rest.
"""

import functools
from typing import Literal

import numpy as np

from samediff import ops
from samediff.errors import ModelFormatError
from samediff.graph.dtypes import INT64, Array
from samediff.graph.operands import cast_to
from samediff.graph.sizes import Size
from samediff.graph.variable import SDVariable
from samediff.importers.formats import ONNX
from samediff.importers.onnx.rules.layer_inputs import ranked, wide
from samediff.importers.onnx.rules.operands import Flag, Numbers
from samediff.importers.onnx.rules.sampling import (
    Tap,
    interpolated,
    pixels_at,
    taps_at,
    weighted_pixels,
)
from samediff.importers.rules import Known, Use
from samediff.ops.arranging.shaping import require_shape
from samediff.ops.checks import in_range
from samediff.ops.spatial.sliding import per_axis

# Samples have the axes (region, row, column, row in the bin, column in the bin, channel).
_IN_BIN = (3, 4)


def _along(vector: SDVariable, axis: int) -> SDVariable:
    return ops.base.expand_dims(vector, [i for i in range(5) if i != axis])


def _images(x: SDVariable, indices: SDVariable) -> SDVariable:
    problem = "image index {value} is out of range for a batch of {limit}"
    return _along(in_range(indices, 0, x.sizes[0], problem), 0)


def _up_to_the_largest(counts: SDVariable, axis: int) -> SDVariable:
    largest = ops.base.max(ops.base.concat([ops.base.flatten(cast_to(counts, INT64)), [1]]))
    return _along(ops.base.arange(largest), _IN_BIN[axis])


def _regions(rois: SDVariable, width: int) -> SDVariable:
    rois = ranked("regions", wide(rois), "count", str(width))
    require_shape("regions", rois, (rois.sizes[0], width))
    return rois


def _bin_samples(
    start: SDVariable, extent: SDVariable, bins: int, ratio: int, length: Size, axis: int
) -> tuple[list[Tap], SDVariable, SDVariable]:
    """The taps along an axis, which of the samples count, and how many do in each bin."""
    size = extent / bins
    if ratio > 0:
        count = ops.base.ones_like(size) * ratio
        steps = _along(ops.base.arange(ratio), _IN_BIN[axis])
    else:
        count = ops.math.maximum(ops.math.ceil(size), 0)
        steps = _up_to_the_largest(count, axis)
    counts, count = steps < count, ops.math.maximum(count, 1)
    first = start + _along(ops.base.arange(bins), 1 + axis) * size
    centres = first + (cast_to(steps, size.dtype) + 0.5) * size / count
    is_near = counts & (centres >= -1) & (centres <= length)
    taps = taps_at(ops.math.clip(centres, 0, length - 1), length, "linear", "edge")
    return [Tap(place, ops.base.where(is_near, w, 0)) for place, w in taps], counts, count


@ONNX.rule("RoiAlign", since=10)
def roi_align(
    x: SDVariable,
    rois: SDVariable,
    batch_indices: SDVariable,
    *,
    node: Use,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "half_pixel",
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> SDVariable:
    """As in all runtimes, "max" takes the largest term of the interpolation, not the sum."""
    images = wide(ranked("x", x, "batch", "channels", "height", "width"))
    is_shifted = node.version >= 16 and coordinate_transformation_mode == "half_pixel"
    corners = _regions(rois, 4) * spatial_scale - 0.5 * is_shifted
    indices = ranked("batch_indices", batch_indices, "count")
    require_shape("batch_indices", indices, corners.sizes[:1])
    axes = []
    for axis, bins in enumerate(per_axis((output_height, output_width), 2, "the output's size")):
        start, end = _along(corners[:, 1 - axis], 0), _along(corners[:, 3 - axis], 0)
        extent = end - start if is_shifted else ops.math.maximum(end - start, 1)
        axes.append(_bin_samples(start, extent, bins, sampling_ratio, images.sizes[2 + axis], axis))
    taps, (in_rows, in_columns), (rows, columns) = zip(*axes, strict=True)
    image = _images(images, indices)
    if mode == "avg":
        y = ops.base.sum(interpolated(images, image, taps), _IN_BIN) / (rows * columns)[..., 0]
    else:
        terms = functools.reduce(ops.math.maximum, weighted_pixels(images, image, taps))
        y = _largest_in_bins(terms, in_rows & in_columns)
    return cast_to(ops.base.transpose(y, [0, 3, 1, 2]), x.dtype)


def _largest_in_bins(samples: SDVariable, counts: SDVariable) -> SDVariable:
    """It is 0 for an empty bin."""
    largest = ops.base.max(ops.base.where(counts[..., None], samples, -np.inf), _IN_BIN)
    return ops.base.where(ops.base.any(counts, _IN_BIN)[..., None], largest, 0)


@ONNX.rule("MaxRoiPool")
def max_roi_pool(
    x: SDVariable, rois: SDVariable, *, pooled_shape: Numbers, spatial_scale: float = 1.0
) -> SDVariable:
    images, rois = ranked("x", x, "batch", "channels", "height", "width"), _regions(rois, 5)
    scaled = rois[:, 1:] * spatial_scale
    corners = ops.math.trunc(scaled + ops.math.copysign(0.5, scaled))
    places, counts = [], []
    for axis, bins in enumerate(per_axis(pooled_shape, 2, "pooled_shape")):
        start, end = _along(corners[:, 1 - axis], 0), _along(corners[:, 3 - axis], 0)
        size, length = ops.math.maximum(end - start + 1, 1) / bins, images.sizes[2 + axis]
        number = _along(ops.base.arange(bins), 1 + axis)
        edges = ops.math.floor(number * size), ops.math.ceil((number + 1) * size)
        low, high = (ops.math.clip(cast_to(start + edge, INT64), 0, length) for edge in edges)
        place = low + _up_to_the_largest(high - low, axis)
        places.append(ops.math.minimum(place, length - 1))
        counts.append(place < high)
    samples = pixels_at(images, _images(images, cast_to(rois[:, 0], INT64)), places)
    return ops.base.transpose(_largest_in_bins(samples, counts[0] & counts[1]), [0, 3, 1, 2])


def _number(what: str, array: Array | None) -> float | None:
    """Exporters write an empty tensor for an input that is left out."""
    if array is not None and array.size > 1:
        raise ModelFormatError(f"expected one number for {what}, got {array.tolist()}")
    return array.item() if array is not None and array.size else None


@ONNX.rule("NonMaxSuppression", since=10, dtypes=lambda *_: [INT64])
def non_max_suppression(
    boxes: SDVariable,
    scores: SDVariable,
    max_output_boxes_per_class: Known | None = None,
    iou_threshold: Known | None = None,
    score_threshold: Known | None = None,
    *,
    center_point_box: Flag = 0,
) -> SDVariable:
    boxes = ranked("boxes", boxes, "batch", "boxes", "4")
    scores = ranked("scores", scores, "batch", "classes", "boxes")
    if center_point_box:
        centres, extents = ops.base.split(boxes, 2, 2)
        boxes = ops.base.concat([centres - extents / 2, centres + extents / 2], 2)
    suppress = functools.partial(
        ops.image.non_max_suppression,
        max_count=int(max(_number("the most boxes", max_output_boxes_per_class) or 0, 0)),
        iou_threshold=_number("iou_threshold", iou_threshold) or 0.0,
        score_threshold=_number("score_threshold", score_threshold),
    )

    def of_class(own: SDVariable, row: SDVariable) -> SDVariable:
        """The boxes that are taken, and then -1 up to the number of all."""
        taken, none = suppress(own, row), ops.base.full(ops.base.shape(row), -1)
        return ops.base.scatter(none, ops.base.arange(ops.base.size(taken)), taken)

    def of_image(own: SDVariable, rows: SDVariable) -> SDVariable:
        table: SDVariable = ops.base.scan(lambda _, row: ([], of_class(own, row)), [], rows)[1]
        return table

    _, table = ops.base.scan(lambda _, pair: ([], of_image(*pair)), [], [boxes, scores])
    found = ops.base.transpose(ops.base.nonzero(table >= 0))
    return ops.base.concat([found[:, :2], ops.base.gather_nd(table, found)[:, None]], 1)
