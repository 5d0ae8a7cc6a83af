"""The tangent, and the inverse trigonometric functions. Angles are in radians."""

import math

from samediff.graph.op import Gradients, elementwise_type
from samediff.graph.signature import Name, Operand
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.algebra import direction, divide_no_nan, hypot
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.elementary import cos, real_formula, real_scalar, sin, sqrt
from samediff.ops.elementwise.floats import copysign
from samediff.ops.elementwise.logic import where
from samediff.ops.gradient_support import chain


@real_formula(op_num=41, onnx_name="Tan", tensorflow_name="Tan")
def tan(x: Operand, *, name: Name = None) -> SDVariable:
    """The tangent of an angle in radians."""
    return sin(x) / cos(x)


@tan.do_diff
def _tan_diff(out: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, 1 + out * out),)


@real_scalar(op_num=32, onnx_name="Atan", tensorflow_name="Atan", ufunc="arctan")
def atan(x: Operand, *, name: Name = None) -> TensorType:
    """The inverse tangent, from -pi/2 to pi/2."""
    return elementwise_type(x)


@atan.do_diff
def _atan_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, 1 / (1 + x * x)),)


def _other_leg(x: SDVariable) -> SDVariable:
    """``sqrt(1 - x * x)``, in a form that does not cancel near 1."""
    return sqrt((1 - x) * (1 + x))


@real_formula(op_num=31, onnx_name="Asin", tensorflow_name="Asin")
def asin(x: Operand, *, name: Name = None) -> SDVariable:
    """The inverse sine, from -pi/2 to pi/2. It is NaN beyond -1 and 1."""
    return atan(x / _other_leg(x))


@asin.do_diff
def _asin_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, 1 / _other_leg(x)),)


@real_formula(op_num=30, onnx_name="Acos", tensorflow_name="Acos")
def acos(x: Operand, *, name: Name = None) -> SDVariable:
    """The inverse cosine, from 0 to pi. It is NaN beyond -1 and 1."""
    return 2 * atan(sqrt((1 - x) / (1 + x)))


@acos.do_diff
def _acos_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, -1 / _other_leg(x)),)


@real_formula(tensorflow_name="Atan2")
def atan2(y: Operand, x: Operand, *, name: Name = None) -> SDVariable:
    """The angle of the point (x, y), from -pi to pi. Its gradient at the origin is 0.

    Signed zeros and infinities count as in C.

    >>> SameDiff().math.atan2([1.0, 0.0, -0.0], [1.0, -1.0, -1.0]).eval().round(4)
    array([ 0.7854,  3.1416, -3.1416], dtype=float32)
    """
    # Two zeros have the slope 0, and two infinities the slope 1.
    acute = atan(where(abs(y) == abs(x), cast(y != 0, y.dtype), abs(y / x)))
    return copysign(where(copysign(1, x) < 0, math.pi - acute, acute), y)


@atan2.do_diff
def _atan2_diff(y: SDVariable, x: SDVariable, grad: SDVariable) -> Gradients:
    radius = hypot(y, x)
    by_y, by_x = (divide_no_nan(direction(side, radius), radius) for side in (x, y))
    return chain(grad, by_y), chain(grad, -by_x)
