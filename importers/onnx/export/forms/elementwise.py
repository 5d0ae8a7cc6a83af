"""Arithmetic, comparisons, bits and casts."""

from __future__ import annotations

import numpy as np

from samediff.graph.dtypes import BOOL, FLOATS, INTEGERS, UINT8, DType, as_dtype, is_narrow
from samediff.graph.op import elementwise_type
from samediff.graph.variable import SDVariable
from samediff.importers.onnx.export.building import OnnxGraph, Tensor
from samediff.importers.onnx.export.forms.table import form, plain
from samediff.importers.onnx.export.values import Value
from samediff.ops.elementwise.casting import convert, reinterpret
from samediff.ops.elementwise.logic import where
from samediff.ops.elementwise.rounding import round_to_even
from samediff.ops.primitives.views import expand

plain("add", "subtract", "multiply", "neg", "abs", "minimum", "maximum", "floor", "ceil", "round")
plain("less", "less_equal", "equals", "greater", "greater_equal")


@form("divide")
def _divide(onnx: OnnxGraph, a: SDVariable, b: SDVariable) -> Value:
    return onnx.node("Div", a, b)


@form("pow")
def _power(onnx: OnnxGraph, a: SDVariable, b: SDVariable) -> Tensor:
    if a.dtype in FLOATS:
        return onnx.node("Pow", a, b)
    # ONNX Runtime raises integers as floats, which loses their low digits.
    result = where(b & 1 == 1, a, 1)
    for bit in range(1, np.iinfo(b.dtype).max.bit_length()):
        a = a * a
        result = where(b & (1 << bit) != 0, result * a, result)
    return result


def _constant_everywhere(x: SDVariable, least: int) -> bool:
    return isinstance(x.stored, np.ndarray) and bool((x.stored >= least).all())


def _safe_divisor(b: SDVariable) -> SDVariable:
    """1 in place of 0, and of -1, by which the lowest integer cannot be divided."""
    if _constant_everywhere(b, 1):
        return b
    return where((b == 0) if b.dtype.kind == "u" else (b == 0) | (b == -1), 1, b)


@form("floormod")
def _mod(onnx: OnnxGraph, a: SDVariable, b: SDVariable) -> Tensor:
    if a.dtype in INTEGERS:
        return onnx.node("Mod", a, _safe_divisor(b))
    rest = onnx.like(onnx.node("Mod", a, b, fmod=1), a, b)
    return where((rest != 0) & ((rest < 0) ^ (b < 0)), rest + b, rest)


@form("floordiv", in_halves=False)
def _floor_divide(onnx: OnnxGraph, a: SDVariable, b: SDVariable) -> Tensor:
    if a.dtype in FLOATS:
        # The exact remainder keeps a quotient just below a whole number from rounding up.
        rest = onnx.like(onnx.node("Mod", a, b, fmod=1), a, b)
        whole = round_to_even((a - rest) / b)
        return where(b == 0, a / b, where((rest != 0) & ((rest < 0) ^ (b < 0)), whole - 1, whole))
    divisor = _safe_divisor(b)
    quotient = onnx.like(onnx.node("Div", a, divisor), a, b)
    if a.dtype.kind == "i":
        is_too_high = (quotient * divisor != a) & ((a < 0) ^ (divisor < 0))
        quotient = where(is_too_high, quotient - 1, quotient)
    return quotient if divisor is b else where(divisor == b, quotient, a * b)


@form("chain")
def _chain(gradient: SDVariable, slope: SDVariable) -> SDVariable:
    return where(gradient == 0, 0, gradient * slope)


@form("copysign")
def _copysign(a: SDVariable, b: SDVariable) -> SDVariable:
    # As a product, since ONNX Runtime's `Where` loses the sign of a zero.
    return abs(a) * where((b < 0) | (1 / b < 0), np.array(-1, a.dtype), 1)


@form("isnan")
def _isnan(onnx: OnnxGraph, x: SDVariable) -> Tensor:
    if x.dtype in FLOATS:
        return onnx.compare("IsNaN", x)
    return expand.on(onnx)(np.array(False), x.sizes)


@form("isinf")
def _isinf(onnx: OnnxGraph, x: SDVariable) -> Value | None:
    return onnx.compare("IsInf", x) if x.dtype in FLOATS else None


@form("clip")
def _clip(
    onnx: OnnxGraph, x: SDVariable, low: SDVariable | None, high: SDVariable | None
) -> Value | None:
    """ONNX takes a bound that is left out for the largest finite number."""
    if low is None or high is None or low.type.shape != () or high.type.shape != ():
        return None
    return onnx.node("Clip", x, low, high)


@form("where")
def _where(onnx: OnnxGraph, condition: SDVariable, a: SDVariable, b: SDVariable) -> Tensor:
    if a.dtype == BOOL:
        return (condition & a) | (~condition & b)
    return onnx.node("Where", condition, a, b)


def _logical(name: str, op_type: str) -> None:
    @form(name)
    def _binary(onnx: OnnxGraph, a: SDVariable, b: SDVariable) -> Value:
        return onnx.node(op_type if a.dtype == BOOL else f"Bitwise{op_type}", a, b)


_logical("and", "And")
_logical("or", "Or")
_logical("xor", "Xor")


@form("bool_not")
def _not(onnx: OnnxGraph, x: SDVariable) -> Value:
    return onnx.node("Not" if x.dtype == BOOL else "BitwiseNot", x)


def _shifted(onnx: OnnxGraph, x: SDVariable, count: SDVariable, direction: str) -> SDVariable:
    """As unsigned bits. ONNX leaves a count of the width or more undefined."""
    unsigned, width = np.dtype(f"u{x.dtype.itemsize}"), 8 * x.dtype.itemsize
    bits, places = convert(x, unsigned), convert(count, unsigned)
    moved = onnx.like(onnx.node("BitShift", bits, places, direction=direction), x, count)
    return convert(where(places < width, moved, 0), x.dtype)


@form("left_shift")
def _left_shift(onnx: OnnxGraph, x: SDVariable, count: SDVariable) -> SDVariable:
    return _shifted(onnx, x, count, "LEFT")


@form("right_shift")
def _right_shift(onnx: OnnxGraph, x: SDVariable, count: SDVariable) -> SDVariable:
    if x.dtype.kind == "u":
        return _shifted(onnx, x, count, "RIGHT")
    sign = -convert(x < 0, x.dtype)
    return _shifted(onnx, x ^ sign, count, "RIGHT") ^ sign


@form("convert")
def _convert(onnx: OnnxGraph, x: SDVariable, dtype: DType) -> Value:
    if dtype.name.startswith("float8") and x.dtype != dtype:
        return onnx.node("Cast", x, dtype=dtype, to=dtype, saturate=0)
    return onnx.cast(x, dtype)


@form("reinterpret")
def _reinterpret(onnx: OnnxGraph, x: SDVariable, dtype: DType) -> Value:
    if dtype == BOOL:
        return onnx.cast(reinterpret(x, UINT8), BOOL)
    if x.dtype.kind in "biu" and dtype in INTEGERS:
        return onnx.cast(x, dtype)
    return onnx.operation("BitCast", [onnx.value_of(x)], [dtype], to=dtype)[0]


@form("cast")
def _cast(x: SDVariable, dtype: DType) -> SDVariable | None:
    """The expansion makes floats saturate, where ONNX leaves that undefined."""
    target = as_dtype(dtype)
    saturates = x.dtype in FLOATS and target in INTEGERS
    return None if saturates or is_narrow(x.dtype) or is_narrow(target) else convert(x, target)


@form("checked")
def _checked(x: SDVariable, ok: SDVariable) -> SDVariable:
    """ONNX has no assertions."""
    shape = elementwise_type(x, ok).shape
    return x if shape is None else expand(x, shape)


@form("after")
def _after(x: SDVariable) -> SDVariable:
    return x
