"""The primitive behind all reductions."""

import operator
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from samediff.graph import sizes
from samediff.graph.dtypes import BOOL, FLOAT32, FLOAT64, FLOATS, Array, DType
from samediff.graph.op import Gradients, primitive
from samediff.graph.signature import Operand
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.logic import where
from samediff.ops.primitives.views import expand

Reduction: TypeAlias = Literal["sum", "prod", "max", "min"]

_ON_SIZES = {"sum": operator.add, "prod": operator.mul, "max": sizes.maximum, "min": sizes.minimum}


def neutral_element(kind: Reduction, dtype: DType) -> float:
    """The result of reducing nothing."""
    if kind in ("sum", "prod"):
        return int(kind == "prod")
    if dtype in FLOATS:
        return -np.inf if kind == "max" else np.inf
    if dtype == BOOL:
        return kind == "min"
    return int(np.iinfo(dtype).min if kind == "max" else np.iinfo(dtype).max)


def accumulator_dtype(kind: Reduction, dtype: DType) -> DType:
    """Sums of float32 are taken in float64, so that their length costs no accuracy."""
    return FLOAT64 if kind == "sum" and dtype == FLOAT32 else dtype


@primitive()
def reduce(x: Operand, kind: Reduction, axes: Sequence[int]) -> TensorType:
    """Reduce along the axes, each of which keeps a size of 1."""
    type = TensorType(x.dtype, tuple(1 if i in axes else size for i, size in enumerate(x.sizes)))
    known = x.type.known
    if known is None or not known.size:
        return type
    for axis in axes:
        known = np.frompyfunc(_ON_SIZES[kind], 2, 1).reduce(known, axis, keepdims=True)
    return type.knowing(known)


@reduce.computes
def _reduce(xp: Any, x: Array, *, kind: Reduction, axes: tuple[int, ...]) -> Any:
    if kind in ("sum", "prod"):
        return getattr(x, kind)(axes, accumulator_dtype(kind, x.dtype), keepdims=True).astype(
            x.dtype
        )
    if x.size == 0:
        shape = [1 if i in axes else size for i, size in enumerate(x.shape)]
        return xp.full(shape, neutral_element(kind, x.dtype), x.dtype)
    return getattr(x, kind)(axes, keepdims=True)


@reduce.do_diff
def _reduce_diff(
    x: SDVariable, kind: Reduction, axes: Sequence[int], out: SDVariable, grad: SDVariable
) -> Gradients:
    if kind == "sum":
        return (expand(grad, x.sizes),)
    assert kind != "prod", "the op that takes the product has the rule"
    is_extreme = (x == out) | (x != x)  # noqa: PLR0124 - a NaN is what made the result NaN
    ties = reduce(cast(is_extreme, x.dtype), "sum", axes)
    return (where(is_extreme, grad / ties, 0),)
