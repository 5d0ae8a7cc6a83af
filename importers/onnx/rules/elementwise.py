"""Arithmetic, logic and activations, where ONNX's meaning is not simply that of one of our ops."""

import functools
import math
from typing import Literal

from samediff import ops
from samediff.graph.dtypes import FLOAT64, FLOATS, widened
from samediff.graph.operands import cast_to
from samediff.graph.variable import SDVariable
from samediff.importers.arithmetic import divide_in_dtype, relu_in_dtype
from samediff.importers.formats import ONNX
from samediff.importers.onnx.rules.layer_inputs import real, wide

SELU_ALPHA, SELU_GAMMA = 1.6732631921768188, 1.0507010221481323  # As float32 rounds them.


@ONNX.rule("Div")
def divide(a: SDVariable, b: SDVariable) -> SDVariable:
    return divide_in_dtype(a, b)


@ONNX.rule("Mod")
def modulo(a: SDVariable, b: SDVariable, *, fmod: Literal[0, 1] = 0) -> SDVariable:
    return ops.math.fmod(a, b) if fmod else a % b


@ONNX.rule("Pow")
def power(base: SDVariable, exponent: SDVariable) -> SDVariable:
    """The result has the dtype of the base, whatever that of the exponent."""
    if base.dtype == exponent.dtype and base.dtype in FLOATS:
        return base**exponent
    if base.dtype in FLOATS or exponent.dtype in FLOATS:
        is_double = base.dtype not in FLOATS or exponent.dtype == FLOAT64
        working = FLOAT64 if is_double else widened(base.dtype)
        return cast_to(cast_to(base, working) ** cast_to(exponent, working), base.dtype)
    is_fraction = (exponent < 0) & (abs(base) != 1)
    return ops.base.where(is_fraction, 0, base ** cast_to(abs(exponent), base.dtype))


@ONNX.rule("Max")
def largest(first: SDVariable, *others: SDVariable) -> SDVariable:
    return functools.reduce(ops.math.maximum, others, first)


@ONNX.rule("Min")
def smallest(first: SDVariable, *others: SDVariable) -> SDVariable:
    return functools.reduce(ops.math.minimum, others, first)


@ONNX.rule("Clip")
def clip_by_attributes(
    x: SDVariable, *, min: float | None = None, max: float | None = None
) -> SDVariable:
    # Exporters spell out the default bounds, which 16 bits cannot hold.
    return cast_to(ops.math.clip(wide(x), min, max), x.dtype)


@ONNX.rule("Clip", since=11)
def clip(
    x: SDVariable, low: SDVariable | None = None, high: SDVariable | None = None
) -> SDVariable:
    return ops.math.clip(x, low, high)


@ONNX.rule("Erf")
def error_function(x: SDVariable) -> SDVariable:
    return cast_to(ops.math.erf(x), x.dtype)


@ONNX.rule("Expm1")
def expm1(x: SDVariable) -> SDVariable:
    return ops.math.expm1(x)


@ONNX.rule("Log1p")
def log1p(x: SDVariable) -> SDVariable:
    return ops.math.log1p(x)


@ONNX.rule("IsInf")
def is_infinite(x: SDVariable, *, detect_negative: int = 1, detect_positive: int = 1) -> SDVariable:
    if detect_negative and detect_positive:
        return ops.math.isinf(x)
    sought = math.inf if detect_positive else -math.inf if detect_negative else math.nan
    return ops.math.equal(wide(x), sought)


@ONNX.rule("BitwiseAnd")
def bitwise_and(a: SDVariable, b: SDVariable) -> SDVariable:
    return a & b


@ONNX.rule("BitwiseOr")
def bitwise_or(a: SDVariable, b: SDVariable) -> SDVariable:
    return a | b


@ONNX.rule("BitwiseXor")
def bitwise_xor(a: SDVariable, b: SDVariable) -> SDVariable:
    return a ^ b


@ONNX.rule("BitwiseNot")
def bitwise_not(x: SDVariable) -> SDVariable:
    return ~x


@ONNX.rule("BitShift")
def shift(x: SDVariable, count: SDVariable, *, direction: Literal["LEFT", "RIGHT"]) -> SDVariable:
    return x << count if direction == "LEFT" else x >> count


@ONNX.rule("Relu")
def relu(x: SDVariable) -> SDVariable:
    return relu_in_dtype(x)


@ONNX.rule("PRelu")
def prelu(x: SDVariable, slope: SDVariable) -> SDVariable:
    return ops.nn.prelu(x, slope) if x.dtype in FLOATS else ops.base.where(x > 0, x, slope * x)


@ONNX.rule("Selu")
def selu(x: SDVariable, *, alpha: float = SELU_ALPHA, gamma: float = SELU_GAMMA) -> SDVariable:
    return gamma * ops.nn.elu(x, alpha)


@ONNX.rule("Celu")
def celu(x: SDVariable, *, alpha: float = 1.0) -> SDVariable:
    return ops.base.where(x > 0, x, alpha * ops.math.expm1(x / alpha))


@ONNX.rule("Swish")
def swish(x: SDVariable, *, alpha: float = 1.0) -> SDVariable:
    return ops.nn.swish(x) if alpha == 1 else x * ops.nn.sigmoid(alpha * x)


@ONNX.rule("ThresholdedRelu")
def thresholded_relu(x: SDVariable, *, alpha: float = 1.0) -> SDVariable:
    return ops.base.where(x > alpha, x, 0)


@ONNX.rule("Shrink")
def shrink(x: SDVariable, *, bias: float = 0.0, lambd: float = 0.5) -> SDVariable:
    values = real(x)
    above = ops.base.where(values > lambd, values - bias, 0)
    return cast_to(ops.base.where(values < -lambd, values + bias, above), x.dtype)
