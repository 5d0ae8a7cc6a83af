"""Matrix products and convolutions of quantised operands.

They run on the float kernels, in a dtype that holds every partial sum exactly.
"""

from samediff.errors import ModelFormatError
from samediff.graph.dtypes import FLOAT32, FLOAT64, INT32, DType, is_integer
from samediff.graph.sizes import Size, product
from samediff.graph.variable import SDVariable
from samediff.importers.formats import ONNX
from samediff.importers.onnx.rules.convolutions import conv
from samediff.importers.onnx.rules.operands import Flag
from samediff.importers.onnx.rules.quantization import (
    centered,
    encoded,
    quantize_dynamically,
    spread,
)
from samediff.importers.onnx.rules.windows import Convolution
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.rounding import round_to_even

_MOST_FLOAT32_TERMS = 2**24 // 255**2


def _exact_dtype(terms: Size, *operands: SDVariable) -> DType:
    is_short = isinstance(terms, int) and terms <= _MOST_FLOAT32_TERMS
    are_bytes = all(is_integer(x.dtype) and x.dtype.itemsize == 1 for x in operands)
    return FLOAT32 if is_short and are_bytes else FLOAT64


def _sums(
    a: SDVariable, b: SDVariable, a_zero: SDVariable | None, b_zero: SDVariable | None
) -> SDVariable:
    """The product as floats. A vector of zero points goes with `a`'s rows or `b`'s columns."""
    dtype = _exact_dtype(product(b.sizes[-2:][:1]), a, b)
    return centered(a, a_zero, dtype, -2) @ centered(b, b_zero, dtype, -1)


def _factor(scale: SDVariable, sums: SDVariable, axis: int) -> SDVariable:
    return spread(cast(scale, FLOAT32), sums, axis)


def _requantized(
    sums: SDVariable, factor: SDVariable, scale: SDVariable, zero: SDVariable
) -> SDVariable:
    steps = cast(sums, FLOAT32) * (factor / _factor(scale, sums, -1))
    return encoded(steps, spread(zero, steps, -1), zero.dtype)


@ONNX.rule("MatMulInteger", since=10)
def _matmul_integer(
    a: SDVariable, b: SDVariable, a_zero: SDVariable | None = None, b_zero: SDVariable | None = None
) -> SDVariable:
    return cast(_sums(a, b, a_zero, b_zero), INT32)


@ONNX.rule("QLinearMatMul", since=10)
def _linear_matmul(
    a: SDVariable,
    a_scale: SDVariable,
    a_zero: SDVariable,
    b: SDVariable,
    b_scale: SDVariable,
    b_zero: SDVariable,
    y_scale: SDVariable,
    y_zero: SDVariable,
) -> SDVariable:
    sums = _sums(a, b, a_zero, b_zero)
    factor = _factor(a_scale, sums, -2) * _factor(b_scale, sums, -1)
    return _requantized(sums, factor, y_scale, y_zero)


@ONNX.rule("com.microsoft.MatMulIntegerToFloat")
def _matmul_to_float(
    a: SDVariable,
    b: SDVariable,
    a_scale: SDVariable,
    b_scale: SDVariable,
    a_zero: SDVariable | None = None,
    b_zero: SDVariable | None = None,
    bias: SDVariable | None = None,
) -> SDVariable:
    sums = cast(_sums(a, b, a_zero, b_zero), FLOAT32)
    y = cast(sums * (_factor(a_scale, sums, -1) * _factor(b_scale, sums, -1)), a_scale.dtype)
    return y if bias is None else y + bias


@ONNX.rule("com.microsoft.DynamicQuantizeMatMul")
def _dynamic_matmul(
    a: SDVariable,
    b: SDVariable,
    b_scale: SDVariable,
    b_zero: SDVariable | None = None,
    bias: SDVariable | None = None,
) -> SDVariable:
    codes, scale, zero = quantize_dynamically(a)
    return _matmul_to_float(codes, b, scale, b_scale, zero, b_zero, bias)


@ONNX.rule("com.microsoft.QGemm")
def _gemm(
    a: SDVariable,
    a_scale: SDVariable,
    a_zero: SDVariable,
    b: SDVariable,
    b_scale: SDVariable,
    b_zero: SDVariable | None = None,
    bias: SDVariable | None = None,
    y_scale: SDVariable | None = None,
    y_zero: SDVariable | None = None,
    *,
    alpha: float = 1.0,
    transA: Flag = 0,  # noqa: N803 - the attribute's name
    transB: Flag = 0,  # noqa: N803
) -> SDVariable:
    sums = _sums(a.T if transA else a, b.T if transB else b, a_zero, b_zero)
    sums = sums if bias is None else sums + bias
    factor = alpha * _factor(a_scale, sums, -2) * _factor(b_scale, sums, -1)
    if y_scale is None:
        return cast(sums, FLOAT32) * factor
    if y_zero is None:
        raise ModelFormatError("expected a zero point with the scale of the result")
    return _requantized(sums, factor, y_scale, y_zero)


@ONNX.rule("ConvInteger", since=10)
def _conv_integer(
    x: SDVariable,
    w: SDVariable,
    x_zero: SDVariable | None = None,
    w_zero: SDVariable | None = None,
    *,
    window: Convolution,
) -> SDVariable:
    dtype = _exact_dtype(product(w.sizes[1:]), x, w)
    sums = conv(centered(x, x_zero, dtype), centered(w, w_zero, dtype, 0), window=window)
    return cast(round_to_even(sums), INT32)  # cuDNN may compute by way of a transform.


@ONNX.rule("QLinearConv", since=10)
def _linear_conv(
    x: SDVariable,
    x_scale: SDVariable,
    x_zero: SDVariable,
    w: SDVariable,
    w_scale: SDVariable,
    w_zero: SDVariable,
    y_scale: SDVariable,
    y_zero: SDVariable,
    bias: SDVariable | None = None,
    *,
    window: Convolution,
) -> SDVariable:
    sums = _conv_integer(x, w, x_zero, w_zero, window=window)
    sums = sums if bias is None else sums + spread(bias, sums, 1)
    factor = _factor(x_scale, sums, 1) * _factor(w_scale, sums, 1)
    return _requantized(sums, factor, y_scale, y_zero)
