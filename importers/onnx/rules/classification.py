"""Softmax and its relatives, the cross-entropy, and dropout."""

from collections.abc import Callable
from typing import Literal

from samediff import ops
from samediff.graph.dtypes import BOOL
from samediff.graph.operands import cast_to
from samediff.graph.variable import SDVariable
from samediff.importers.formats import ONNX
from samediff.importers.onnx.rules.layer_inputs import wide
from samediff.importers.rules import Known, Use
from samediff.ops.elementwise.activations import log_softmax, softmax
from samediff.ops.networks.loss_reduction import LossReduction
from samediff.ops.primitives.views import move_axis
from samediff.ops.stochastic.distributions import probability


def _hardmax(x: SDVariable, axis: int) -> SDVariable:
    return cast_to(ops.math.is_max(x, axis), x.dtype)


def _register(op_type: str, along: Callable[[SDVariable, int], SDVariable]) -> None:
    @ONNX.rule(op_type)
    def over_all_later_axes(x: SDVariable, *, axis: int = 1) -> SDVariable:
        if axis == -1 or axis == x.rank - 1:
            return along(x, -1)
        return ops.base.reshape(along(ops.base.flatten(x, axis), -1), ops.base.shape(x))

    @ONNX.rule(op_type, since=13)
    def over_one_axis(x: SDVariable, *, axis: int = -1) -> SDVariable:
        return along(x, axis)


_register("Softmax", softmax)
_register("LogSoftmax", log_softmax)
_register("Hardmax", _hardmax)


@ONNX.rule("SoftmaxCrossEntropyLoss", since=12)
def softmax_cross_entropy_loss(
    scores: SDVariable,
    labels: SDVariable,
    weights: SDVariable | None = None,
    *,
    node: Use,
    ignore_index: int | None = None,
    reduction: Literal["none", "sum", "mean"] = "mean",
) -> list[SDVariable]:
    """`weights` has one element for each class."""
    if weights is not None:
        known = (
            labels if ignore_index is None else ops.base.where(labels == ignore_index, 0, labels)
        )
        weights = ops.base.gather(weights, known)
    kind: LossReduction = "mean_by_weight" if reduction == "mean" else reduction
    logits = scores if scores.rank == 2 else move_axis(scores, 1, scores.rank - 1)
    loss = ops.loss.sparse_softmax_cross_entropy(
        labels, logits, weights=weights, reduction=kind, ignore_index=ignore_index
    )
    return [loss, log_softmax(scores, 1)] if any(node.outputs[1:]) else [loss]


@ONNX.rule("Dropout", since=7)
def dropout_for_inference(x: SDVariable, *, node: Use, ratio: float = 0.5) -> list[SDVariable]:
    """Until version 12 it has no training mode, so the ratio has no effect."""
    if not any(node.outputs[1:]):
        return [x]
    return [x, ops.base.ones(ops.base.shape(x), BOOL if node.version >= 10 else x.dtype)]


@ONNX.rule("Dropout", since=12, dtypes=lambda inputs, _: [inputs[0].dtype, BOOL], is_random=True)
def dropout(
    x: SDVariable,
    ratio: SDVariable | None = None,
    training_mode: Known | None = None,
    *,
    node: Use,
    seed: int | None = None,
) -> list[SDVariable]:
    """As for all random ops, the graph's seed takes the place of the node's."""
    if training_mode is None or not training_mode.item():
        return dropout_for_inference(x, node=node)
    values = wide(x)
    rate = 0.5 if ratio is None else probability(cast_to(ratio, values.dtype), "a ratio")
    kept = ops.random.uniform(shape=ops.base.shape(x), dtype=values.dtype) >= rate
    return [cast_to(ops.base.where(kept, values * (1 / (1 - rate)), 0), x.dtype), kept]
