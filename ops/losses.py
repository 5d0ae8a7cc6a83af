"""Losses.

Each takes `weights`, which broadcast to the shape of the unreduced loss, and a `reduction`:

- ``"mean"``: the weighted sum over the number of weights that are not zero
- ``"mean_by_weight"``: the weighted sum over the sum of the weights
- ``"sum"``: the weighted sum
- ``"none"``: the weighted losses

A mean over nothing is 0.
"""

import typing
from typing import Literal, TypeAlias

from samediff.errors import ArgumentError, ShapeError
from samediff.graph.dtypes import FLOATS, INT64
from samediff.graph.op import composite
from samediff.graph.signature import Independent, Indices, Name, Operand
from samediff.graph.sizes import Shape, maximum, product
from samediff.graph.types import describe, may_be_equal
from samediff.graph.variable import SDVariable
from samediff.ops.activations import log_softmax, shifted_logits, softplus
from samediff.ops.arithmetic import square
from samediff.ops.broadcasting import broadcast
from samediff.ops.casting import cast
from samediff.ops.checks import in_range
from samediff.ops.elementary import log
from samediff.ops.gradient_support import chain
from samediff.ops.logic import where
from samediff.ops.primitives.reduce import reduce
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.views import regroup
from samediff.ops.reductions import reduce_sum

LossReduction: TypeAlias = Literal["mean", "mean_by_weight", "sum", "none"]


def _require_labels(labels: SDVariable, shape: Shape) -> None:
    facts = labels.graph.facts
    if not may_be_equal(facts, labels.sizes, shape):
        raise ShapeError(
            f"expected labels of shape {describe(facts, shape)}, "
            f"got {describe(facts, labels.sizes)}; labels are never broadcast"
        )


def _reduce_loss(
    losses: SDVariable,
    weights: SDVariable | None,
    reduction: LossReduction,
    counted: SDVariable | None = None,
) -> SDVariable:
    if reduction not in (choices := typing.get_args(LossReduction)):
        raise ArgumentError(f"expected a reduction among {choices}, got {reduction!r}")
    if weights is not None:
        weights = broadcast(cast(weights, losses.dtype), losses.sizes)
    if counted is not None:
        weights = cast(counted, losses.dtype) if weights is None else where(counted, weights, 0)
    if weights is not None:
        losses = chain(weights, losses)
    if reduction == "none":
        return losses
    total = reduce_sum(losses)
    if reduction == "sum":
        return total
    if weights is None:
        return total / maximum(product(losses.sizes), 1)
    count = reduce_sum(
        weights if reduction == "mean_by_weight" else cast(weights != 0, total.dtype)
    )
    return where(count == 0, 0, total / count)


@composite(dtypes=FLOATS)
def sparse_softmax_cross_entropy(
    labels: Indices,
    logits: Operand,
    *,
    weights: Independent | None = None,
    reduction: LossReduction = "mean",
    ignore_index: int | None = None,
    name: Name = None,
) -> SDVariable:
    """The cross-entropy of class indices and the softmax of the last axis of `logits`.

    Labels equal to `ignore_index` have a weight of 0. Any other that is no class is an error.

    >>> loss = SameDiff().loss.sparse_softmax_cross_entropy(labels=[0], logits=[[-500.0, 500.0]])
    >>> loss.eval().item()
    1000.0
    """
    shifted, total = shifted_logits(logits, -1)
    *batch, classes = logits.sizes
    _require_labels(labels, tuple(batch))
    counted = None
    if ignore_index is not None:
        counted = cast(labels, INT64) != ignore_index
        labels = where(counted, labels, 0)
    labels = in_range(labels, 0, classes, "label {value} is out of range for {limit} classes")
    is_label = iota.on(logits.graph)(classes) == regroup(labels, (*batch, 1))
    picked = reduce(where(is_label, shifted, 0), "sum", [len(batch)])
    return _reduce_loss(regroup(log(total) - picked, batch), weights, reduction, counted)


@composite(dtypes=FLOATS, converts_integers=True)
def softmax_cross_entropy(
    labels: Operand,
    logits: Operand,
    *,
    weights: Independent | None = None,
    reduction: LossReduction = "mean",
    name: Name = None,
) -> SDVariable:
    """The cross-entropy of probabilities and the softmax of `logits`, along the last axis."""
    _require_labels(labels, logits.sizes)
    return _reduce_loss(-reduce_sum(chain(labels, log_softmax(logits)), -1), weights, reduction)


@composite(dtypes=FLOATS, converts_integers=True)
def sigmoid_cross_entropy(
    labels: Operand,
    logits: Operand,
    *,
    weights: Independent | None = None,
    reduction: LossReduction = "mean",
    name: Name = None,
) -> SDVariable:
    """The binary cross-entropy of each label, from 0 to 1, and the sigmoid of its logit."""
    _require_labels(labels, logits.sizes)
    losses = chain(labels, softplus(-logits)) + chain(1 - labels, softplus(logits))
    return _reduce_loss(losses, weights, reduction)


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
    _require_labels(labels, predictions.sizes)
    return _reduce_loss(square(predictions - labels), weights, reduction)
