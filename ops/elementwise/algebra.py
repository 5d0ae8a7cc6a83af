"""Powers, quotients and sums that are more than one operator."""

import math

from samediff.graph.dtypes import NUMBERS
from samediff.graph.op import Gradients, formula
from samediff.graph.registry import Family
from samediff.graph.signature import Name, Operand
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.activations import sigmoid
from samediff.ops.elementwise.arithmetic import maximum, minimum, sign, square
from samediff.ops.elementwise.elementary import exp, log1p, real_formula, sqrt
from samediff.ops.elementwise.floats import isinf
from samediff.ops.elementwise.logic import where
from samediff.ops.gradient_support import chain


@real_formula(
    op_name="Reciprocal",
    family=Family.TRANSFORM_SAME,
    op_num=11,
    onnx_name="Reciprocal",
    tensorflow_name="Reciprocal",
)
def reciprocal(x: Operand, *, name: Name = None) -> SDVariable:
    """``1 / x``."""
    return 1 / x


@real_formula(family=Family.TRANSFORM_FLOAT, op_num=3, tensorflow_name="Rsqrt")
def rsqrt(x: Operand, *, name: Name = None) -> SDVariable:
    """``1 / sqrt(x)``."""
    return 1 / sqrt(x)


@rsqrt.do_diff
def _rsqrt_diff(out: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, -0.5 * out * out * out),)


@formula(family=Family.TRANSFORM_SAME, op_num=6, dtypes=NUMBERS)
def cube(x: Operand, *, name: Name = None) -> SDVariable:
    """``x * x * x``."""
    return x * x * x


@formula(tensorflow_name="SquaredDifference", dtypes=NUMBERS)
def squared_difference(a: Operand, b: Operand, *, name: Name = None) -> SDVariable:
    """``(a - b) ** 2``."""
    return square(a - b)


@real_formula(tensorflow_name="DivNoNan")
def divide_no_nan(a: Operand, b: Operand, *, name: Name = None) -> SDVariable:
    """``a / b``, except that the result and its gradients are 0 where `b` is 0."""
    return where(b == 0, 0, a / b)


@real_formula()
def hypot(a: Operand, b: Operand, *, name: Name = None) -> SDVariable:
    """``sqrt(a * a + b * b)``, without overflow or underflow. Its gradient at the origin is 0."""
    long, short = maximum(abs(a), abs(b)), minimum(abs(a), abs(b))
    ratio = where(long == 0, 0, short / long)
    return where(isinf(a) | isinf(b), math.inf, long * sqrt(1 + ratio * ratio))


def direction(side: SDVariable, length: SDVariable) -> SDVariable:
    """``side / length`` for a side of `hypot`, with no NaN at the origin or at infinity."""
    return where(isinf(side), sign(side), divide_no_nan(side, length))


@hypot.do_diff
def _hypot_diff(a: SDVariable, b: SDVariable, out: SDVariable, grad: SDVariable) -> Gradients:
    return chain(grad, direction(a, out)), chain(grad, direction(b, out))


def _gap(a: SDVariable, b: SDVariable) -> SDVariable:
    """``a - b``, and 0 for equal infinities. Finite ties keep their slope, for the Hessian."""
    return where((a == b) & isinf(a), 0, a - b)


@real_formula()
def logaddexp(a: Operand, b: Operand, *, name: Name = None) -> SDVariable:
    """``log(exp(a) + exp(b))``, without overflow or underflow."""
    return maximum(a, b) + log1p(exp(-abs(_gap(a, b))))


@logaddexp.do_diff
def logaddexp_diff(a: SDVariable, b: SDVariable, grad: SDVariable) -> Gradients:
    gap = _gap(a, b)
    return chain(grad, sigmoid(gap)), chain(grad, sigmoid(-gap))
