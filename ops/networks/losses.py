"""Losses that come from a likelihood. `loss_reduction` explains `weights` and `reduction`."""

import math

import numpy as np

from samediff.graph.dtypes import FLOATS, INT64, widened
from samediff.graph.op import composite
from samediff.graph.operands import as_variable
from samediff.graph.signature import Independent, Indices, Name, Operand
from samediff.graph.sizes import Size
from samediff.graph.variable import SDVariable
from samediff.ops.checks import in_range
from samediff.ops.elementwise.activations import log_softmax, shifted_logits, softplus
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.elementary import exp, log
from samediff.ops.elementwise.logic import where
from samediff.ops.gradient_support import chain
from samediff.ops.networks.loss_reduction import LossReduction, reduce_loss, require_labels
from samediff.ops.options import require_number
from samediff.ops.primitives.reduce import reduce
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.views import regroup
from samediff.ops.reducing.reductions import reduce_mean, reduce_sum

_ADVICE_ON_CLASSES = (
    "labels are never broadcast: sparse_softmax_cross_entropy takes class indices, "
    "and softmax_cross_entropy takes one-hot rows or probabilities"
)


def _smoothed(labels: SDVariable, share: float, classes: Size) -> SDVariable:
    require_number("label_smoothing", share, least=0, most=1)
    if not share:
        return labels
    count = cast(as_variable(labels.graph.current, classes), labels.dtype)
    return labels * (1 - share) + share / count


@composite(dtypes=FLOATS)
def sparse_softmax_cross_entropy(
    labels: Indices,
    logits: Operand,
    *,
    weights: Independent | None = None,
    reduction: LossReduction = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    name: Name = None,
) -> SDVariable:
    """The cross-entropy of class indices and the softmax of the last axis of `logits`.

    Labels equal to `ignore_index` have a weight of 0. Any other that is no class is an error.
    `label_smoothing` is the share of each label that is spread evenly over all classes.

    >>> loss = SameDiff().loss.sparse_softmax_cross_entropy(labels=[0], logits=[[-500.0, 500.0]])
    >>> loss.eval().item()
    1000.0
    """
    shifted, total = shifted_logits(logits, -1)
    *batch, classes = logits.sizes
    require_labels(labels, tuple(batch), _ADVICE_ON_CLASSES)
    counted = None
    if ignore_index is not None:
        counted = cast(labels, INT64) != ignore_index
        labels = where(counted, labels, 0)
    labels = in_range(labels, 0, classes, "label {value} is out of range for {limit} classes")
    is_label = iota.on(logits.graph)(classes) == regroup(labels, (*batch, 1))
    picked = reduce(where(is_label, shifted, 0), "sum", [len(batch)])
    require_number("label_smoothing", label_smoothing, least=0, most=1)
    if label_smoothing:
        spread = reduce_mean(shifted, -1, keepdims=True)
        picked = chain(1 - label_smoothing, picked) + label_smoothing * spread
    return reduce_loss(regroup(log(total) - picked, batch), weights, reduction, counted)


@composite(dtypes=FLOATS, converts_integers=True)
def softmax_cross_entropy(
    labels: Operand,
    logits: Operand,
    *,
    weights: Independent | None = None,
    reduction: LossReduction = "mean",
    label_smoothing: float = 0.0,
    name: Name = None,
) -> SDVariable:
    """The cross-entropy of probabilities and the softmax of `logits`, along the last axis.

    `label_smoothing` is the share of each label that is spread evenly over all classes.
    """
    require_labels(labels, logits.sizes, _ADVICE_ON_CLASSES)
    log_predictions = log_softmax(logits)
    labels = _smoothed(labels, label_smoothing, logits.sizes[-1])
    return reduce_loss(-reduce_sum(chain(labels, log_predictions), -1), weights, reduction)


@composite(dtypes=FLOATS, converts_integers=True)
def sigmoid_cross_entropy(
    labels: Operand,
    logits: Operand,
    *,
    weights: Independent | None = None,
    reduction: LossReduction = "mean",
    label_smoothing: float = 0.0,
    name: Name = None,
) -> SDVariable:
    """The binary cross-entropy of each label, from 0 to 1, and the sigmoid of its logit.

    `label_smoothing` is the share of the way by which each label moves towards 1/2.
    """
    require_labels(labels, logits.sizes)
    labels = _smoothed(labels, label_smoothing, 2)
    losses = chain(labels, softplus(-logits)) + chain(1 - labels, softplus(logits))
    return reduce_loss(losses, weights, reduction)


@composite(dtypes=FLOATS, converts_integers=True)
def kl_divergence(
    labels: Operand,
    logits: Operand,
    *,
    weights: Independent | None = None,
    reduction: LossReduction = "mean",
    name: Name = None,
) -> SDVariable:
    """``sum(labels * log(labels / softmax(logits)))`` along the last axis.

    Log-probabilities serve as logits. A label of 0 adds nothing, and has a gradient of 0.
    """
    require_labels(labels, logits.sizes)
    # Below the normal numbers, the slope of the logarithm overflows.
    vanishes = abs(labels) < float(np.finfo(widened(labels.dtype)).tiny)
    terms = where(vanishes, 0, labels * (log(labels) - log_softmax(logits)))
    return reduce_loss(reduce_sum(terms, -1), weights, reduction)


@composite(dtypes=FLOATS, converts_integers=True)
def log_loss(
    labels: Operand,
    predictions: Operand,
    *,
    weights: Independent | None = None,
    reduction: LossReduction = "mean",
    epsilon: float = 1e-7,
    name: Name = None,
) -> SDVariable:
    """``-y * log(p + epsilon) - (1 - y) * log(1 - p + epsilon)``, for labels y and predictions p.

    Where there are logits, `sigmoid_cross_entropy` is more accurate.
    """
    require_labels(labels, predictions.sizes)
    require_number("epsilon", epsilon, least=0)
    yes, no = log(predictions + epsilon), log(1 - predictions + epsilon)
    return reduce_loss(-(chain(labels, yes) + chain(1 - labels, no)), weights, reduction)


@composite(op_name="log_poisson_loss", dtypes=FLOATS, converts_integers=True)
def log_poisson(
    labels: Operand,
    log_predictions: Operand,
    *,
    weights: Independent | None = None,
    reduction: LossReduction = "mean",
    full: bool = False,
    name: Name = None,
) -> SDVariable:
    """``exp(z) - y * z``, for counts y and the logarithms z of the predicted Poisson rates.

    `full` adds Stirling's approximation of ``log(y!)`` where y is above 1.
    """
    require_labels(labels, log_predictions.sizes)
    losses = exp(log_predictions) - chain(labels, log_predictions)
    if full:
        stirling = (labels + 0.5) * log(labels) - labels + 0.5 * math.log(2 * math.pi)
        losses = losses + where(labels > 1, stirling, 0)
    return reduce_loss(losses, weights, reduction)
