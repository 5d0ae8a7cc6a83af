"""Non-maximum suppression. A box is any two opposite corners, as (y1, x1, y2, x2)."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from samediff import ops
from samediff.graph.dtypes import FLOAT32, INT32, INT64, DType
from samediff.graph.variable import SDVariable
from samediff.importers.formats import TENSORFLOW
from samediff.importers.rules import Known
from samediff.importers.tensorflow.rules.inputs import fixed_elements
from samediff.ops.primitives.reduce import reduce

Count: TypeAlias = SDVariable | int
_GONE = -np.inf


def _in_int32(*_: object) -> list[DType]:
    return [INT32, INT32]


def _with_scores(inputs: Sequence[SDVariable], _: Mapping[str, Any]) -> list[DType]:
    return [INT32, inputs[1].dtype, INT32]


def _overlap(a: SDVariable, b: SDVariable) -> SDVariable:
    """The intersection over the union, of boxes along the last axis."""

    def extent(boxes: SDVariable, axis: int) -> tuple[SDVariable, SDVariable]:
        ends = boxes[..., axis], boxes[..., axis + 2]
        return ops.math.minimum(*ends), ops.math.maximum(*ends)

    def lengths(axis: int) -> list[SDVariable]:
        (a_low, a_high), (b_low, b_high) = extent(a, axis), extent(b, axis)
        shared = ops.math.minimum(a_high, b_high) - ops.math.maximum(a_low, b_low)
        return [ops.nn.relu(shared), a_high - a_low, b_high - b_low]

    common, area_a, area_b = map(ops.math.multiply, lengths(0), lengths(1))
    return ops.math.divide_no_nan(common, area_a + area_b - common)


def _greedily(
    scores: SDVariable,
    count: Count,
    threshold: Any,
    rescore: Callable[[SDVariable, SDVariable], SDVariable],
) -> tuple[SDVariable, SDVariable]:
    """Take the best along the last axis up to `count` times, each time rescoring the others.

    Gives the places and the scores, along a new first axis. A score is -inf once none is left.
    """
    length = ops.base.size(scores, -1)
    places = ops.base.arange(length)

    def step(left: SDVariable, _: SDVariable) -> tuple[SDVariable, list[SDVariable]]:
        # Unlike `argmax`, these can be declared for no boxes at all.
        top = reduce(left, "max", [left.rank - 1])
        best = reduce(ops.base.where(left == top, places, length), "min", [left.rank - 1])
        new = rescore(left, best)
        is_left = (new > threshold) & (places != best)
        return ops.base.where(is_left, new, _GONE), [best[..., 0], top[..., 0]]

    candidates = ops.base.where(scores > threshold, scores, _GONE)
    _, (chosen, chosen_scores) = ops.base.scan(step, candidates, places[:count])
    return chosen, chosen_scores


def _number_if_fixed(count: SDVariable) -> Count:
    elements = fixed_elements(count) or ()
    return elements[0] if len(elements) == 1 else count


def _hard(boxes: SDVariable, scores: SDVariable, count: Count, iou: Any, least: Any) -> SDVariable:
    """A count that varies cuts the result afterwards, so that it needs no plan of its own."""
    most = count if isinstance(count, int) else None
    chosen = ops.image.non_max_suppression(
        boxes,
        scores,
        most,
        iou_threshold=float(iou),
        score_threshold=_GONE if least is None else float(least),
    )
    return chosen[:count] if most is None else chosen


def _ending(results: Sequence[SDVariable], count: Count, pads: bool) -> list[SDVariable]:
    """The indices and maybe the scores, and their number."""
    valid = ops.base.cast(ops.base.size(results[0]), INT32)
    if pads:
        results = [ops.nn.pad(r, ops.base.stack([0 * valid, count - valid])) for r in results]
        results = [ops.base.reshape(r, count) for r in results]
    return [ops.base.cast(results[0], INT32), *results[1:], valid]


@TENSORFLOW.rule(
    "NonMaxSuppressionV2", "NonMaxSuppressionV3", "NonMaxSuppressionV4", dtypes=_in_int32
)
def non_max_suppression(
    boxes: SDVariable,
    scores: SDVariable,
    count: SDVariable,
    iou_threshold: Known,
    score_threshold: Known | None = None,
    *,
    pad_to_max_output_size: bool = False,
) -> list[SDVariable]:
    most = _number_if_fixed(count)
    chosen = _hard(boxes, scores, most, iou_threshold, score_threshold)
    return _ending([chosen], most, pad_to_max_output_size)


@TENSORFLOW.rule("NonMaxSuppression")
def first_non_max_suppression(
    boxes: SDVariable, scores: SDVariable, count: SDVariable, *, iou_threshold: float = 0.5
) -> SDVariable:
    return ops.base.cast(_hard(boxes, scores, _number_if_fixed(count), iou_threshold, None), INT32)


@TENSORFLOW.rule("NonMaxSuppressionV5", dtypes=_with_scores)
def soft_non_max_suppression(
    boxes: SDVariable,
    scores: SDVariable,
    count: SDVariable,
    iou_threshold: Known,
    score_threshold: Known,
    sigma: Known,
    *,
    pad_to_max_output_size: bool = False,
) -> list[SDVariable]:
    """With a `sigma`, overlaps lower a box's score by a Gaussian and `iou_threshold` is unused."""
    most = _number_if_fixed(count)
    if not sigma > 0:
        chosen = _hard(boxes, scores, most, iou_threshold, score_threshold)
        return _ending([chosen, ops.base.gather(scores, chosen)], most, pad_to_max_output_size)

    def decay(left: SDVariable, best: SDVariable) -> SDVariable:
        overlap = _overlap(boxes, ops.base.gather(boxes, best))
        return left * ops.math.exp(-0.5 / float(sigma) * overlap * overlap)

    results = _greedily(scores, most, float(score_threshold), decay)
    return _ending([r[results[1] > _GONE] for r in results], most, pad_to_max_output_size)


@TENSORFLOW.rule("NonMaxSuppressionWithOverlaps")
def non_max_suppression_with_overlaps(
    overlaps: SDVariable,
    scores: SDVariable,
    count: SDVariable,
    overlap_threshold: SDVariable,
    score_threshold: SDVariable,
) -> SDVariable:
    def suppress(left: SDVariable, best: SDVariable) -> SDVariable:
        column = ops.base.gather(overlaps, best[0], 1)
        return ops.base.where(column > overlap_threshold, _GONE, left)

    chosen, chosen_scores = _greedily(scores, count, score_threshold, suppress)
    return ops.base.cast(chosen[chosen_scores > _GONE], INT32)


@TENSORFLOW.rule("CombinedNonMaxSuppression")
def combined_non_max_suppression(
    boxes: SDVariable,
    scores: SDVariable,
    count_per_class: SDVariable,
    count: SDVariable,
    iou_threshold: SDVariable,
    score_threshold: SDVariable,
    *,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
) -> list[SDVariable]:
    """Suppress within each class of each image, and give the best of all classes, padded."""
    by_class = ops.base.transpose(scores, (0, 2, 1))
    batch, classes, length = (ops.base.size(by_class, axis) for axis in range(3))
    corners = ops.base.broadcast_to(
        ops.base.transpose(boxes, (0, 2, 1, 3)), [batch, classes, length, 4]
    )

    def boxes_at(places: SDVariable) -> SDVariable:
        return ops.base.take_along_axis(corners, ops.base.expand_dims(places, -1), 2)

    def suppress(left: SDVariable, best: SDVariable) -> SDVariable:
        return ops.base.where(_overlap(corners, boxes_at(best)) > iou_threshold, _GONE, left)

    chosen, chosen_scores = (
        ops.base.transpose(result, (1, 2, 0))
        for result in _greedily(by_class, count_per_class, score_threshold, suppress)
    )
    count = ops.base.cast(count, INT64)
    if pad_per_class:
        count = ops.math.minimum(count, classes * count_per_class)
    # The fillers score lowest, and make sure that there are enough to choose from.
    fillers = ops.base.full([batch, count], _GONE, FLOAT32)
    all_scores = ops.base.concat([ops.base.flatten(chosen_scores, 1), fillers], 1)
    best_scores, order = ops.nn.top_k(all_scores, count)
    all_boxes = ops.base.concat(
        [ops.base.flatten(boxes_at(chosen), 1, 2), ops.base.zeros([batch, count, 4], FLOAT32)], 1
    )
    best_boxes = ops.base.take_along_axis(all_boxes, ops.base.expand_dims(order, -1), 1)
    if clip_boxes:
        best_boxes = ops.math.clip(best_boxes, 0, 1)
    is_valid = best_scores > _GONE
    best_classes = ops.base.cast(order // ops.base.size(chosen, 2), FLOAT32)
    return [
        ops.base.where(ops.base.expand_dims(is_valid, -1), best_boxes, 0),
        ops.base.where(is_valid, best_scores, 0),
        ops.base.where(is_valid, best_classes, 0),
        ops.base.cast(ops.base.count_nonzero(is_valid, 1), INT32),
    ]
