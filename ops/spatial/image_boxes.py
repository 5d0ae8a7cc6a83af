"""Ops on boxes, each of which is two opposite corners: (y1, x1, y2, x2)."""

import numbers
from typing import Any, Literal, NamedTuple

import numpy as np

from samediff.errors import ArgumentError, ShapeError
from samediff.graph.arrays import on_host
from samediff.graph.dtypes import FLOATS, INT64, Array
from samediff.graph.op import composite, primitive
from samediff.graph.signature import Indices, Name, Operand
from samediff.graph.sizes import Shape, Size, open_size
from samediff.graph.types import TensorType, describe
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.shaping import flattened, require_shape
from samediff.ops.checks import in_range
from samediff.ops.elementwise.arithmetic import floor, minimum
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.logic import where
from samediff.ops.gradient_support import chain
from samediff.ops.options import at_least, require_among, require_number
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.take import take
from samediff.ops.primitives.views import narrow, regroup
from samediff.ops.spatial.image_resizing import require_pixels
from samediff.ops.spatial.sliding import given_sizes

_NO_SUCH_IMAGE = "image index {value} is out of range for a batch of {limit}"
_BLOCK = 128


def _box_count(boxes: SDVariable) -> Size:
    facts = boxes.graph.facts
    if boxes.rank != 2 or facts.equal(boxes.sizes[1], 4) is False:
        raise ShapeError(f"expected boxes of shape (count, 4), got {describe(facts, boxes.sizes)}")
    return boxes.sizes[0]


class _Samples(NamedTuple):
    """Points along one axis: the pixel before each, how far past it each lies, and the next."""

    is_inside: SDVariable
    low: SDVariable
    past: SDVariable
    high: SDVariable

    @classmethod
    def along(cls, axis: int, boxes: SDVariable, length: Size, shape: Shape) -> "_Samples":
        start = narrow(boxes, 1, axis, 1)
        end = narrow(boxes, 1, axis + 2, 1)
        count = shape[1 + axis]
        steps = cast(iota.on(boxes.graph)(count), boxes.dtype)
        fraction = 0.5 if boxes.graph.facts.equal(count, 1) else steps / (count - 1)
        place = regroup(start + (end - start) * fraction, shape)
        is_inside = (place >= 0) & (place <= 1)
        place = where(is_inside, place, 0) * (length - 1)
        low = minimum(cast(place, INT64), length - 1)
        return cls(is_inside, low, place - floor(place), minimum(low + 1, length - 1))

    @property
    def nearest(self) -> SDVariable:
        return where(self.past < 0.5, self.low, self.high)

    def between(self, low: SDVariable, high: SDVariable) -> SDVariable:
        return (1 - self.past) * low + chain(self.past, high)


@composite(tensorflow_name="CropAndResize", dtypes=FLOATS, converts_integers=True)
def crop_and_resize(
    images: Operand,
    boxes: Operand,
    indices: Indices,
    size: Indices,
    method: Literal["bilinear", "nearest"] = "bilinear",
    *,
    extrapolation_value: float = 0.0,
    name: Name = None,
) -> SDVariable:
    """Sample an even grid from corner to corner of each box, as (count, *size, channels).

    Args:
        images: Of shape (batch, height, width, channels).
        boxes: Of shape (count, 4), as (y1, x1, y2, x2). 0 and 1 are the centres of the first and
            the last pixel, and corners in reverse flip the crop. They have gradients too.
        indices: The image of each box.
        size: The crops' height and width. A size of 1 samples the middle.
        extrapolation_value: For points outside the image.

    >>> row, box = [[[[0.0], [4.0], [8.0]]]], [[0, 0.25, 0, 1.25]]
    >>> SameDiff().image.crop_and_resize(row, box, [0], (1, 3)).eval().ravel().tolist()
    [2.0, 6.0, 0.0]
    """
    require_among("a method", method, ("bilinear", "nearest"))
    if images.rank != 4:
        raise ShapeError(
            "expected images of shape (batch, height, width, channels), "
            f"got {describe(images.graph.facts, images.sizes)}"
        )
    require_pixels(images)
    (batch, height, width, channels), count = images.sizes, _box_count(boxes)
    require_shape("indices", indices, (count,))
    rows, columns = given_sizes(size, 2, "size")
    y = _Samples.along(0, boxes, height, (count, rows, 1, 1))
    x = _Samples.along(1, boxes, width, (count, 1, columns, 1))
    image = regroup(in_range(indices, 0, batch, _NO_SUCH_IMAGE), (count, 1, 1, 1))
    pixels = regroup(images, (batch * height * width, channels))

    def at(row: SDVariable, column: SDVariable) -> SDVariable:
        flat = (image * height + row) * width + column
        found = take(pixels, flattened(flat), 0)
        return regroup(found, (count, rows, columns, channels))

    if method == "nearest":
        crops = at(y.nearest, x.nearest)
    else:
        crops = y.between(*(x.between(at(row, x.low), at(row, x.high)) for row in (y.low, y.high)))
    return where(y.is_inside & x.is_inside, crops, extrapolation_value)


@primitive(
    tensorflow_name="NonMaxSuppressionV3", dtypes=FLOATS, converts_integers=True, keeps_dtype=False
)
def non_max_suppression(
    boxes: Operand,
    scores: Operand,
    max_count: int | None = None,
    *,
    iou_threshold: float = 0.5,
    score_threshold: float | None = None,
    name: Name = None,
) -> TensorType:
    """The indices of boxes by falling score, without those that overlap one taken before.

    Of equal scores the first comes first, and a box whose score is NaN is never taken.

    Args:
        boxes: Of shape (count, 4): any two opposite corners.
        scores: Of shape (count,).
        max_count: The most boxes to take.
        iou_threshold: Boxes overlap if their intersection over their union is more than this.
        score_threshold: Only boxes that score more than this are taken.

    >>> boxes = [[0, 0, 2, 2], [0, 0, 2, 3], [5, 5, 6, 6]]
    >>> SameDiff().image.non_max_suppression(boxes, [0.5, 0.9, 0.1]).eval().tolist()
    [1, 2]
    """
    if max_count is not None:
        at_least(0, max_count, "max_count")
    require_number("iou_threshold", iou_threshold, least=0, most=1)
    if not isinstance(score_threshold, numbers.Real | None):
        raise ArgumentError(f"expected a number for score_threshold, got {score_threshold!r}")
    require_shape("scores", scores, (_box_count(boxes),))
    return TensorType(INT64, (open_size(),))


def _overlaps(a: Array, b: Array, threshold: float) -> Any:
    """For each pair of columns, which hold a box's low corner, its high corner and its area."""
    a = a[:, :, None]
    height = np.minimum(a[2], b[2]) - np.maximum(a[0], b[0])
    width = np.minimum(a[3], b[3]) - np.maximum(a[1], b[1])
    common = np.maximum(height, 0) * np.maximum(width, 0)
    return common > threshold * (a[4] + b[4] - common)


def _survivors(boxes: Array, threshold: float) -> list[int]:
    """The greedy choice within a block, on integers as sets of bits."""
    rows = np.packbits(_overlaps(boxes, boxes, threshold), axis=1, bitorder="little")
    taken, suppressed = [], 0
    for i in range(len(rows)):
        if not suppressed >> i & 1:
            taken.append(i)
            suppressed |= int.from_bytes(rows[i].tobytes(), "little")
    return taken


@non_max_suppression.computes
def _non_max_suppression(
    xp: Any,
    boxes: Array,
    scores: Array,
    *,
    max_count: int | None,
    iou_threshold: float,
    score_threshold: float | None,
) -> Any:
    corners, scores = on_host(boxes).T, on_host(scores)
    low, high = np.minimum(corners[:2], corners[2:]), np.maximum(corners[:2], corners[2:])
    table = np.vstack([low, high, (high - low).prod(0)])
    waiting = np.flatnonzero(
        ~np.isnan(scores) if score_threshold is None else scores > score_threshold
    )
    waiting = waiting[np.argsort(-scores[waiting], kind="stable")]
    taken = np.empty(0, INT64)
    for start in range(0, len(waiting), _BLOCK):
        if max_count is not None and len(taken) >= max_count:
            break
        block = waiting[start : start + _BLOCK]
        block = block[~_overlaps(table.take(block, 1), table.take(taken, 1), iou_threshold).any(1)]
        taken = np.concatenate([taken, block[_survivors(table.take(block, 1), iou_threshold)]])
    return xp.asarray(taken[:max_count])
