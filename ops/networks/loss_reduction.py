"""What all losses share: how they check their labels, and how they are weighted and reduced.

Each loss takes `weights`, which broadcast to the shape of the unreduced loss, and a `reduction`:

- ``"mean"``: the weighted sum over the number of weights that are not zero
- ``"mean_by_weight"``: the weighted sum over the sum of the weights
- ``"sum"``: the weighted sum
- ``"none"``: the weighted losses

A mean over nothing is 0.
"""

import typing
from typing import Literal, TypeAlias

import attrs

from samediff.errors import ShapeError
from samediff.graph.operands import as_variable
from samediff.graph.sizes import Shape, maximum, product
from samediff.graph.types import describe, may_be_equal
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.broadcasting import broadcast
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.logic import where
from samediff.ops.gradient_support import chain
from samediff.ops.options import require_among
from samediff.ops.reducing.reductions import reduce_sum

LossReduction: TypeAlias = Literal["mean", "mean_by_weight", "sum", "none"]


@attrs.frozen
class Denominator:
    """In the place of a mean's `reduction`, it makes the loss give only what it would divide by."""

    reduction: LossReduction


def require_labels(
    labels: SDVariable, shape: Shape, advice: str = "labels are never broadcast"
) -> None:
    facts = labels.graph.facts
    if not may_be_equal(facts, labels.sizes, shape):
        raise ShapeError(
            f"expected labels of shape {describe(facts, shape)}, "
            f"got {describe(facts, labels.sizes)}; {advice}"
        )


def reduce_loss(
    losses: SDVariable,
    weights: SDVariable | None,
    reduction: LossReduction | Denominator,
    counted: SDVariable | None = None,
) -> SDVariable:
    wants_denominator = isinstance(reduction, Denominator)
    reduction = reduction.reduction if isinstance(reduction, Denominator) else reduction
    require_among("a reduction", reduction, typing.get_args(LossReduction))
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
        size = product(losses.sizes)
        return (
            as_variable(total.graph.current, size)
            if wants_denominator
            else total / maximum(size, 1)
        )
    count = reduce_sum(
        weights if reduction == "mean_by_weight" else cast(weights != 0, total.dtype)
    )
    return count if wants_denominator else where(count == 0, 0, total / count)
