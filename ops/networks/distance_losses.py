"""Losses that measure a distance or a margin. `loss_reduction` explains what they share."""

from samediff.errors import ShapeError
from samediff.graph import sizes
from samediff.graph.dtypes import FLOATS
from samediff.graph.op import composite
from samediff.graph.signature import Independent, Name, Operand
from samediff.graph.types import normalize_axis
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.activations import relu
from samediff.ops.elementwise.arithmetic import maximum, minimum, square
from samediff.ops.elementwise.elementary import sqrt
from samediff.ops.elementwise.logic import where
from samediff.ops.gradient_support import stop_gradient
from samediff.ops.networks.loss_reduction import LossReduction, reduce_loss, require_labels
from samediff.ops.options import require_number
from samediff.ops.primitives.reduce import reduce
from samediff.ops.reducing.reductions import reduce_mean, reduce_sum


@composite(dtypes=FLOATS, converts_integers=True)
def mean_squared_error(
    labels: Operand,
    predictions: Operand,
    *,
    weights: Independent | None = None,
    reduction: LossReduction = "mean",
    name: Name = None,
) -> SDVariable:
    """The squared difference of each prediction and its label."""
    require_labels(labels, predictions.sizes)
    return reduce_loss(square(predictions - labels), weights, reduction)


@composite(op_name="absolute_difference_loss", dtypes=FLOATS, converts_integers=True)
def absolute_difference(
    labels: Operand,
    predictions: Operand,
    *,
    weights: Independent | None = None,
    reduction: LossReduction = "mean",
    name: Name = None,
) -> SDVariable:
    """``|predictions - labels|``. Its gradient is 0 where they are equal."""
    require_labels(labels, predictions.sizes)
    return reduce_loss(abs(predictions - labels), weights, reduction)


@composite(dtypes=FLOATS, converts_integers=True)
def huber_loss(
    labels: Operand,
    predictions: Operand,
    *,
    weights: Independent | None = None,
    reduction: LossReduction = "mean",
    delta: float = 1.0,
    name: Name = None,
) -> SDVariable:
    """``e**2 / 2`` for an error e up to `delta` in size, and ``delta * (|e| - delta / 2)`` beyond.

    >>> SameDiff().loss.huber_loss([0.0, 0.0], [0.5, -3.0], reduction="none").eval().tolist()
    [0.125, 2.5]
    """
    require_labels(labels, predictions.sizes)
    require_number("delta", delta, above=0)
    error = predictions - labels
    slope = maximum(minimum(error, delta), -delta)
    return reduce_loss(slope * (error - 0.5 * slope), weights, reduction)


@composite(dtypes=FLOATS, converts_integers=True)
def hinge_loss(
    labels: Operand,
    predictions: Operand,
    *,
    weights: Independent | None = None,
    reduction: LossReduction = "mean",
    name: Name = None,
) -> SDVariable:
    """``max(0, 1 - s * predictions)``, where s is 1 for a label above 0 and -1 for any other.

    So the labels may be 0 and 1, or -1 and 1. The gradient on the margin is 0.
    """
    require_labels(labels, predictions.sizes)
    return reduce_loss(relu(1 - where(labels > 0, predictions, -predictions)), weights, reduction)


@composite(tensorflow_name="L2Loss", dtypes=FLOATS, converts_integers=True)
def l2_loss(
    x: Operand,
    *,
    weights: Independent | None = None,
    reduction: LossReduction = "sum",
    name: Name = None,
) -> SDVariable:
    """``x**2 / 2``. As a penalty on parameters it is summed by default, unlike the other losses."""
    return reduce_loss(0.5 * square(x), weights, reduction)


def _within_one(x: SDVariable, axis: int) -> SDVariable:
    """Each vector over its largest magnitude, so that its squares neither overflow nor vanish."""
    peak = stop_gradient(reduce(abs(x), "max", [axis]))
    return x / where(peak == 0, 1, peak)


@composite(op_name="cosine_distance_loss", dtypes=FLOATS, converts_integers=True)
def cosine_distance(
    labels: Operand,
    predictions: Operand,
    *,
    weights: Independent | None = None,
    reduction: LossReduction = "mean",
    axis: int = -1,
    name: Name = None,
) -> SDVariable:
    """1 less the cosine of the angle between the vectors along an axis, whatever their lengths.

    A zero vector is at a distance of 1 from any other, with a gradient of 0.
    """
    require_labels(labels, predictions.sizes)
    axis = normalize_axis(axis, predictions.rank)
    a, b = _within_one(labels, axis), _within_one(predictions, axis)
    lengths = sqrt(reduce_sum(square(a), axis) * reduce_sum(square(b), axis))
    cosine = where(lengths == 0, 0, reduce_sum(a * b, axis) / lengths)
    return reduce_loss(1 - cosine, weights, reduction)


@composite(dtypes=FLOATS, converts_integers=True)
def mean_pairwise_squared_error(
    labels: Operand,
    predictions: Operand,
    *,
    weights: Independent | None = None,
    reduction: LossReduction = "mean",
    name: Name = None,
) -> SDVariable:
    """The mean of ``(e[i] - e[j])**2`` over the pairs of errors e within each example.

    The examples lie along the first axis, and each has one loss: 0 if it has no pair.
    """
    require_labels(labels, predictions.sizes)
    if not predictions.rank:
        raise ShapeError("expected predictions with an axis of examples, got shape ()")
    errors, axes = predictions - labels, range(1, predictions.rank)
    # That mean is twice the unbiased variance, which takes no pairs to compute.
    squares = reduce_sum(square(errors - reduce_mean(errors, axes, keepdims=True)), axes)
    freedom = sizes.maximum(sizes.product(errors.sizes[1:]) - 1, 1)
    return reduce_loss(2 * squares / freedom, weights, reduction)
