"""Functions of real numbers, with formulas for those that ONNX lacks or has only in float32."""

from __future__ import annotations

import functools
import math

import numpy as np

from samediff.graph.dtypes import FLOAT32, FLOAT64
from samediff.graph.variable import SDVariable
from samediff.importers.onnx.export.building import OnnxGraph, Tensor
from samediff.importers.onnx.export.forms.table import form, plain
from samediff.importers.onnx.export.kernels import has_kernel
from samediff.importers.onnx.export.values import Value
from samediff.ops.elementwise.activations import tanh
from samediff.ops.elementwise.arithmetic import maximum, minimum
from samediff.ops.elementwise.casting import convert
from samediff.ops.elementwise.elementary import cos, erfc, exp, log, sin
from samediff.ops.elementwise.gamma import polynomial
from samediff.ops.elementwise.logic import where
from samediff.ops.elementwise.trigonometry import atan

plain("sqrt", "exp", "log", "sin", "cos", "tan", "asin", "acos", "Reciprocal")
plain("sinh", "cosh", "tanh", "asinh", "acosh", "atanh")
plain("relu", "sigmoid", "softplus", "softsign", "leakyrelu", "elu", "selu", "gelu", "mish")
plain("hard_sigmoid", "hard_swish")

_ERF_TERMS = 14  # Enough for float64 up to one half.
_ERFC_VANISHES = 30
_ATAN_FLAT = 1e30


@form("precise_gelu")
def _precise_gelu(onnx: OnnxGraph, x: SDVariable) -> Value | None:
    return onnx.node("Gelu", x, approximate="tanh") if has_kernel("Gelu", x.dtype) else None


@form("swish")
def _swish(onnx: OnnxGraph, x: SDVariable) -> Value:
    """As the pattern that runtimes fuse."""
    return onnx.node("Mul", x, onnx.node("Sigmoid", x))


@form("prelu")
def _prelu(onnx: OnnxGraph, x: SDVariable, alpha: SDVariable) -> Value | None:
    pairs = zip(reversed(alpha.sizes), reversed(x.sizes), strict=False)
    fits = alpha.rank <= x.rank and all(a in (1, b) for a, b in pairs)
    return onnx.node("PRelu", x, alpha) if fits and has_kernel("PRelu", x.dtype) else None


@form("expm1", in_halves=False)
def _expm1(x: SDVariable) -> SDVariable:
    grown = exp(x)
    return where(abs(x) < 1, tanh(0.5 * x) * (grown + 1), grown - 1)


@form("log1p", in_halves=False)
def _log1p(x: SDVariable) -> SDVariable:
    # The quotient makes up for the rounding of the sum.
    total = 1 + x
    return where(total == 1, x, log(total) * where(x > 1, 1, x / (total - 1)))


@form("atan")
def _atan(onnx: OnnxGraph, x: SDVariable) -> Tensor:
    if has_kernel("Atan", x.dtype):
        return onnx.node("Atan", x)
    # What float32 leaves of the angle is so small that it equals its tangent.
    x = maximum(minimum(x, _ATAN_FLAT), -_ATAN_FLAT)
    near = convert(atan(convert(x, FLOAT32)), FLOAT64)
    return near + (x * cos(near) - sin(near)) / (cos(near) + x * sin(near))


@form("erf")
def _erf(onnx: OnnxGraph, x: SDVariable) -> Tensor:
    if has_kernel("Erf", x.dtype):
        return onnx.node("Erf", x)
    series = [(-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(_ERF_TERMS)]
    near = x * (2 / math.sqrt(math.pi)) * polynomial(x * x, series)
    return where(abs(x) < 0.5, near, 1 - erfc(x))


@functools.cache
def _erfc_series(degree: int) -> list[float]:
    """``erfc(z) * exp(z * z) / t``, with ``t = 3 / (3 + z)``, as a polynomial in ``2 * t - 1``."""
    from scipy.special import erfcx  # noqa: PLC0415 - slow to import

    fitted = np.polynomial.Chebyshev.interpolate(
        lambda u: erfcx(6 / (u + 1) - 3) * 2 / (u + 1), degree
    )
    return [*map(float, np.polynomial.chebyshev.cheb2poly(fitted.coef))]


@form("erfc", in_halves=False)
def _erfc(x: SDVariable) -> SDVariable:
    z = minimum(abs(x), _ERFC_VANISHES)
    t = 3 / (3 + z)
    tail = t * polynomial(2 * t - 1, _erfc_series(23 if x.dtype == FLOAT64 else 10)) * exp(-z * z)
    return where(x < 0, 2 - tail, tail)
