"""Hyperbolic functions and their inverses. `tanh` is among the activations."""

import math

from samediff.graph.op import Gradients
from samediff.graph.signature import Name, Operand
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.algebra import hypot
from samediff.ops.elementwise.elementary import exp, expm1, log1p, real_formula, sqrt
from samediff.ops.elementwise.floats import copysign
from samediff.ops.elementwise.logic import where
from samediff.ops.gradient_support import chain

# From here on exp(x) / 2 is taken as a product of two roots, since exp(x) overflows before it does.
_STEEP = 80
# From here on the 1 in x * x + 1 is lost, and the square is not formed as it may overflow.
_FAR = 2.0**28


@real_formula(op_num=39, onnx_name="Sinh", tensorflow_name="Sinh")
def sinh(x: Operand, *, name: Name = None) -> SDVariable:
    """``(exp(x) - exp(-x)) / 2``, accurate near 0."""
    size = abs(x)
    is_steep = size > _STEEP
    grown = expm1(where(is_steep, 0.5 * size, size))
    return copysign(where(is_steep, 0.5 * grown * grown, 0.5 * (grown + grown / (grown + 1))), x)


@sinh.do_diff
def _sinh_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, cosh(x)),)


@real_formula(op_num=40, onnx_name="Cosh", tensorflow_name="Cosh")
def cosh(x: Operand, *, name: Name = None) -> SDVariable:
    """``(exp(x) + exp(-x)) / 2``."""
    size = abs(x)
    is_steep = size > _STEEP
    grown = exp(where(is_steep, 0.5 * size, size))
    return where(is_steep, 0.5 * grown * grown, 0.5 * grown + 0.5 / grown)


@cosh.do_diff
def _cosh_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, sinh(x)),)


def _log1p_or_far(near: SDVariable, x: SDVariable) -> SDVariable:
    """``log1p(near)``, or ``log(2x)`` for a large x, with one logarithm for both."""
    is_far = x > _FAR
    logarithm = log1p(where(is_far, x - 1, near))
    return where(is_far, logarithm + math.log(2), logarithm)


@real_formula(op_num=47, onnx_name="Asinh", tensorflow_name="Asinh")
def asinh(x: Operand, *, name: Name = None) -> SDVariable:
    """``log(x + sqrt(x * x + 1))``, accurate for tiny and for huge values."""
    size, square = abs(x), x * x
    return copysign(_log1p_or_far(size + square / (1 + sqrt(1 + square)), size), x)


@asinh.do_diff
def _asinh_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, 1 / hypot(x, 1)),)


@real_formula(op_num=46, onnx_name="Acosh", tensorflow_name="Acosh")
def acosh(x: Operand, *, name: Name = None) -> SDVariable:
    """``log(x + sqrt(x * x - 1))``, accurate near 1 and NaN below it."""
    excess = x - 1
    return where(x < 1, math.nan, _log1p_or_far(excess + sqrt(excess * (x + 1)), x))


@acosh.do_diff
def _acosh_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, 1 / (sqrt(x - 1) * sqrt(x + 1))),)


@real_formula(op_num=52, onnx_name="Atanh", tensorflow_name="Atanh")
def atanh(x: Operand, *, name: Name = None) -> SDVariable:
    """``log((1 + x) / (1 - x)) / 2``, accurate near 0. It is NaN beyond -1 and 1."""
    size = abs(x)
    return copysign(0.5 * log1p(2 * size / (1 - size)), x)


@atanh.do_diff
def _atanh_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, 1 / ((1 - x) * (1 + x))),)
