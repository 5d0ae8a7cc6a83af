"""Activation functions. All take floats, and keep the shape and the dtype."""

import math

import numpy as np

from samediff.graph.dtypes import FLOATS, widened
from samediff.graph.op import Gradients, composite, elementwise_type, formula, scalar
from samediff.graph.registry import Family
from samediff.graph.signature import Name, Operand
from samediff.graph.types import TensorType, normalize_axis
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.arithmetic import maximum, minimum
from samediff.ops.elementwise.elementary import erfc, exp, log, log1p
from samediff.ops.elementwise.logic import where
from samediff.ops.gradient_support import chain, stop_gradient
from samediff.ops.options import require_among
from samediff.ops.primitives.reduce import reduce
from samediff.ops.reducing.reductions import reduce_sum


@scalar(
    family=Family.TRANSFORM_STRICT,
    op_num=29,
    onnx_name="Tanh",
    tensorflow_name="Tanh",
    dtypes=FLOATS,
    ufunc="tanh",
)
def tanh(x: Operand, *, name: Name = None) -> TensorType:
    """The hyperbolic tangent.

    Args:
        x: A floating-point tensor of any shape.

    Returns:
        Values from -1 to 1, with the dtype and shape of `x`.

    >>> SameDiff().nn.tanh([-1, 1, 3]).eval().round(4)
    array([-0.7616,  0.7616,  0.9951], dtype=float32)
    """
    return elementwise_type(x)


@tanh.do_diff
def _tanh_diff(out: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, 1 - out * out),)


@formula(
    family=Family.TRANSFORM_STRICT,
    op_num=34,
    onnx_name="Softsign",
    tensorflow_name="Softsign",
    dtypes=FLOATS,
)
def softsign(x: Operand, *, name: Name = None) -> SDVariable:
    """Squash each element towards -1 or 1, as ``x / (1 + |x|)``.

    Args:
        x: A floating-point tensor of any shape.

    Returns:
        Values between -1 and 1, with the dtype and shape of `x`.

    >>> SameDiff().nn.softsign([-3.0, 0.0, 1.0]).eval().tolist()
    [-0.75, 0.0, 0.5]
    """
    finite = maximum(minimum(x, 2.0**60), -(2.0**60))  # Flat from there on, up to infinity.
    return finite / (1 + abs(finite))


@softsign.do_diff
def _softsign_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    # From x, because the equivalent (1 - |out|)**2 cancels to zero for large |x|.
    return (chain(grad, (1 + abs(x)) ** -2),)


_SCALE, _QUARTIC = 1.7159, 1.41645


def _rational_parts(x: SDVariable) -> tuple[SDVariable, SDVariable, SDVariable]:
    """u, |u| and (A - 1) / |u|. In these terms nothing cancels near 0."""
    # Far beyond where the function is flat, and just short of where u**4 overflows.
    limit = float(np.finfo(widened(x.dtype)).max) ** 0.25 / 2
    u = maximum(minimum(x * (2 / 3), limit), -limit)
    # Unlike abs, this has a slope at 0, which higher derivatives need.
    size = where(u < 0, -u, u)
    return u, size, 1 + size * (1 + _QUARTIC * (u * u))


@formula(family=Family.TRANSFORM_STRICT, op_num=37, tensorflow_name="RationalTanh", dtypes=FLOATS)
def rational_tanh(x: Operand, *, name: Name = None) -> SDVariable:
    """A rational approximation of ``1.7159 * tanh(2x / 3)``.

    It is ``1.7159 * sgn(u) * (1 - 1 / A)``, with ``u = 2x / 3`` and
    ``A = 1 + |u| + u**2 + 1.41645 * u**4``.

    Args:
        x: A floating-point tensor of any shape.

    Returns:
        Values from -1.7159 to 1.7159, with the dtype and shape of `x`.

    >>> SameDiff().nn.rational_tanh([0.0, 1.5, -1e30]).eval().round(4)
    array([ 0.    ,  1.3274, -1.7159], dtype=float32)
    """
    u, size, excess = _rational_parts(x)
    return _SCALE * (u * excess / (1 + size * excess))


@rational_tanh.do_diff
def _rational_tanh_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, rational_tanh_derivative(x)),)


@formula(family=Family.TRANSFORM_STRICT, op_num=11, dtypes=FLOATS)
def rational_tanh_derivative(x: Operand, *, name: Name = None) -> SDVariable:
    """The slope of `rational_tanh`: ``1.7159 * 2/3 * (1 + 2|u| + 4 * 1.41645 * |u|**3) / A**2``."""
    u, size, excess = _rational_parts(x)
    inverse = 1 / (1 + size * excess)
    return (_SCALE * 2 / 3) * (1 + size * (2 + 4 * _QUARTIC * (u * u))) * inverse * inverse


@formula(family=Family.SCALAR, op_num=39, onnx_name="Relu", tensorflow_name="Relu", dtypes=FLOATS)
def relu(x: Operand, *, name: Name = None) -> SDVariable:
    """``max(x, 0)``. Its gradient at 0 is 0."""
    return maximum(x, 0)


@relu.do_diff
def _relu_diff(out: SDVariable, grad: SDVariable) -> Gradients:
    return (where(out <= 0, 0, grad),)


@formula(
    family=Family.TRANSFORM_STRICT,
    op_num=26,
    onnx_name="Sigmoid",
    tensorflow_name="Sigmoid",
    dtypes=FLOATS,
)
def sigmoid(x: Operand, *, name: Name = None) -> SDVariable:
    """The logistic function, ``1 / (1 + exp(-x))``."""
    small = exp(-abs(x))
    return where(x < 0, small, 1) / (1 + small)


@sigmoid.do_diff
def _sigmoid_diff(out: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, out * (1 - out)),)


@formula(
    family=Family.TRANSFORM_STRICT,
    op_num=28,
    onnx_name="Softplus",
    tensorflow_name="Softplus",
    dtypes=FLOATS,
)
def softplus(x: Operand, *, name: Name = None) -> SDVariable:
    """``log(1 + exp(x))``, without overflow."""
    return maximum(x, 0) + log1p(exp(-abs(x)))


@softplus.do_diff
def _softplus_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, sigmoid(x)),)


def _normal_cdf(x: SDVariable) -> SDVariable:
    return 0.5 * erfc(x * -math.sqrt(0.5))


@formula(family=Family.TRANSFORM_STRICT, op_num=53, onnx_name="Gelu", dtypes=FLOATS)
def gelu(x: Operand, approximate: str = "none", *, name: Name = None) -> SDVariable:
    """`x` times the standard normal distribution function at `x`.

    It is exact unless `approximate` is "tanh", which gives `precise_gelu`.
    """
    require_among("approximate", approximate, ("none", "tanh"))
    # Unlike a product, `chain` gives 0 at minus infinity.
    return chain(_normal_cdf(x), x) if approximate == "none" else precise_gelu(x)


@gelu.do_diff
def _gelu_diff(x: SDVariable, approximate: str, grad: SDVariable) -> Gradients:
    if approximate == "tanh":
        return _precise_gelu_diff(x, grad)
    density = exp(-0.5 * (x * x)) * (1 / math.sqrt(2 * math.pi))
    return (chain(grad, _normal_cdf(x) + chain(density, x)),)


_GELU_LINEAR = 2 * math.sqrt(2 / math.pi)
_GELU_CUBIC = 0.044715 * _GELU_LINEAR


def _gelu_gate(x: SDVariable) -> SDVariable:
    """``(1 + tanh(z)) / 2`` as ``sigmoid(2z)``, which does not cancel."""
    return sigmoid(x * (_GELU_LINEAR + _GELU_CUBIC * (x * x)))


@formula(family=Family.TRANSFORM_STRICT, op_num=55, dtypes=FLOATS)
def precise_gelu(x: Operand, *, name: Name = None) -> SDVariable:
    """``x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3)))``, which is close to `gelu`."""
    return chain(_gelu_gate(x), x)


@precise_gelu.do_diff
def _precise_gelu_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    gate, pace = _gelu_gate(x), _GELU_LINEAR + 3 * _GELU_CUBIC * (x * x)
    return (chain(grad, gate + chain(gate * (1 - gate), x * pace)),)


def shifted_logits(x: SDVariable, axis: int) -> tuple[SDVariable, SDVariable]:
    """The logits less their maximum, which keeps exp in range, and the sum of their exps."""
    axes = [normalize_axis(axis, x.rank)]
    shifted = x - stop_gradient(reduce(x, "max", axes))
    return shifted, reduce(exp(shifted), "sum", axes)


@composite(onnx_name="Softmax", tensorflow_name="Softmax", dtypes=FLOATS)
def softmax(x: Operand, axis: int = -1, *, name: Name = None) -> SDVariable:
    """``exp(x)``, scaled to sum to 1 along the axis.

    >>> SameDiff().nn.softmax([1000.0, 1000.0]).eval().tolist()
    [0.5, 0.5]
    """
    shifted, total = shifted_logits(x, axis)
    return exp(shifted) / total


@softmax.do_diff
def softmax_diff(axis: int, out: SDVariable, grad: SDVariable) -> Gradients:
    weighted = chain(grad, out)
    return (weighted - chain(reduce_sum(weighted, axis, keepdims=True), out),)


@composite(onnx_name="LogSoftmax", tensorflow_name="LogSoftmax", dtypes=FLOATS)
def log_softmax(x: Operand, axis: int = -1, *, name: Name = None) -> SDVariable:
    """The logarithm of `softmax`, without its underflow."""
    shifted, total = shifted_logits(x, axis)
    return shifted - log(total)


@log_softmax.do_diff
def _log_softmax_diff(axis: int, out: SDVariable, grad: SDVariable) -> Gradients:
    return (grad - chain(reduce_sum(grad, axis, keepdims=True), exp(out)),)
