"""Arithmetic as both ONNX and TensorFlow define it, where NumPy's and ours differ."""

from samediff import ops
from samediff.graph.dtypes import FLOATS
from samediff.graph.operands import cast_to
from samediff.graph.types import Axes, normalize_axes
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.reduce import Reduction, reduce


def divide_in_dtype(a: SDVariable, b: SDVariable) -> SDVariable:
    """A quotient of integers is rounded towards zero."""
    return a / b if a.dtype in FLOATS else ops.math.truncate_divide(a, b)


def relu_in_dtype(x: SDVariable) -> SDVariable:
    return ops.nn.relu(x) if x.dtype in FLOATS else ops.math.maximum(x, 0)


def mean_in_dtype(x: SDVariable, axes: Axes, keepdims: bool) -> SDVariable:
    """That of integers is rounded towards zero."""
    if x.dtype in FLOATS:
        return ops.base.mean(x, axes, keepdims)
    total = ops.base.sum(x, axes, keepdims)
    count = cast_to(ops.base.size(x, axes), total.dtype)
    return cast_to(ops.math.truncate_divide(total, count), x.dtype)


def extreme_or_neutral(kind: Reduction, x: SDVariable, axes: Axes, keepdims: bool) -> SDVariable:
    """The "max" of nothing is the dtype's lowest value, and the "min" its highest."""
    along = sorted(normalize_axes(axes, x.rank))
    result = reduce(x, kind, along)
    return result if keepdims else ops.base.squeeze(result, along)
