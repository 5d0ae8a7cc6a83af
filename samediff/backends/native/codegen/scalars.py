"""The table of elementwise primitives, as operations on vectors."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from samediff.backends.native.codegen import error_function, transcendental
from samediff.backends.native.codegen.ir import Value
from samediff.backends.native.codegen.kernel import memory_element
from samediff.graph.dtypes import BOOL, FLOAT16, FLOAT32, HALVES, DType


def register_element(dtype: DType) -> str:
    return "i1" if dtype == BOOL else memory_element(dtype)


def _less(a: Value, b: Value, signed: bool) -> Value:
    return a < b if signed else a.compare("ult", b)


def _less_equal(a: Value, b: Value, signed: bool) -> Value:
    return a <= b if signed else a.compare("ule", b)


def _extreme(b_wins: Value, a: Value, b: Value) -> Value:
    result = b_wins.select(b, a)
    if not a.type.is_float or b.is_finite_constant:
        return result
    return b.differs(b).select(b, result)


def _absolute(x: Value, signed: bool) -> Value:
    if x.type.is_float:
        return x.intrinsic("fabs")
    return (x < 0).select(-x, x) if signed else x


def _shifted(x: Value, count: Value, opcode: str) -> Value:
    """LLVM leaves the result open for a count out of range."""
    is_in_range = count.compare("ult", x.type.bits)
    shifted = x.binary(opcode, is_in_range.select(count, x.type.bits - 1))
    return shifted if opcode == "ashr" else is_in_range.select(shifted, 0)


def _divmod(a: Value, b: Value, signed: bool) -> tuple[Value, Value]:
    """Python's quotient and remainder, with NumPy's answers where Python has none."""
    if a.type.is_float:
        return _float_divmod(a, b)
    # The hardware traps on a zero divisor, and on the smallest integer divided by -1.
    by_zero, by_minus_one = b.equals(0), b.equals(-1)
    divisor = (by_zero | by_minus_one if signed else by_zero).select(1, b)
    quotient = a.binary("sdiv" if signed else "udiv", divisor)
    remainder = a - quotient * divisor
    if signed:
        overshoots = remainder.differs(0) & ((remainder ^ divisor) < 0)
        quotient = by_minus_one.select(-a, overshoots.select(quotient - 1, quotient))
        remainder = overshoots.select(remainder + divisor, remainder)
    return by_zero.select(0, quotient), remainder


def _float_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    remainder = transcendental.fmod(a, b)
    quotient = (a - remainder) / b
    overshoots = remainder.compare("one", 0) & ((remainder < 0) ^ (b < 0))
    quotient = (overshoots.select(quotient - 1, quotient)).intrinsic("roundeven")
    remainder = overshoots.select(remainder + b, remainder)
    quotient = b.equals(0).select(a / b, transcendental.copysign(quotient, a / b))
    return quotient, transcendental.copysign(remainder, b)


def _from_half(x: Value, source: DType) -> Value:
    if source == FLOAT16:
        return x.cast("bitcast", "half").cast("fpext", "float")
    return (x.cast("zext", "i32") << 16).cast("bitcast", "float")


def _to_half(x: Value, target: DType) -> Value:
    if target == FLOAT16:
        return x.cast("fptrunc", "half").cast("bitcast", "i16")
    bits = x.cast("bitcast", "i32")
    to_nearest_even = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return x.differs(x).select(0x7FC0, to_nearest_even.cast("trunc", "i16"))


def convert(x: Value, source: DType, target: DType) -> Value:
    if source == target:
        return x
    if source in HALVES:
        return convert(_from_half(x, source), FLOAT32, target)
    if target in HALVES:
        return _to_half(convert(x, source, FLOAT32), target)
    element = register_element(target)
    if target == BOOL:
        return x.differs(0)
    grows = x.type.of(element).bits > x.type.bits
    if source.kind == "f" and target.kind == "f":
        return x.cast("fpext" if grows else "fptrunc", element)
    if source.kind == "f":
        return x.cast("fptosi" if target.kind == "i" else "fptoui", element).frozen()
    if target.kind == "f":
        return x.cast("sitofp" if source.kind == "i" else "uitofp", element)
    return x.cast(("sext" if source.kind == "i" else "zext") if grows else "trunc", element)


_BY_SIGN: dict[str, Callable[..., Value]] = {
    "less": _less,
    "less_equal": _less_equal,
    "minimum": lambda a, b, signed: _extreme(_less(b, a, signed), a, b),
    "maximum": lambda a, b, signed: _extreme(_less(a, b, signed), a, b),
    "abs": _absolute,
    "right_shift": lambda x, count, signed: _shifted(x, count, "ashr" if signed else "lshr"),
    "floordiv": lambda a, b, signed: _divmod(a, b, signed)[0],
    "floormod": lambda a, b, signed: _divmod(a, b, signed)[1],
}

_PLAIN: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "neg": operator.neg,
    "left_shift": lambda x, count: _shifted(x, count, "shl"),
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "bool_not": operator.invert,
    "equals": lambda a, b: a.equals(b),
    "where": lambda condition, a, b: condition.select(a, b),
    "chain": lambda gradient, slope: gradient.equals(0).select(gradient, gradient * slope),
    "floor": lambda x: x.intrinsic("floor"),
    "round": lambda x: x.intrinsic("roundeven"),
    "copysign": transcendental.copysign,
    "sqrt": lambda x: x.intrinsic("sqrt"),
    "pow": transcendental.power,
    "exp": transcendental.exp,
    "expm1": transcendental.expm1,
    "log": transcendental.log,
    "log1p": transcendental.log1p,
    "sin": transcendental.sin,
    "cos": transcendental.cos,
    "tanh": transcendental.tanh,
    "atan": transcendental.atan,
    "erf": error_function.erf,
    "erfc": error_function.erfc,
}

# In vector instructions, roughly. All others count as one.
COSTS = {"divide": 6, "sqrt": 8, "floordiv": 100, "floormod": 100, "pow": 150}
COSTS |= dict.fromkeys(["exp", "expm1", "tanh", "log"], 24)
COSTS |= dict.fromkeys(["log1p", "sin", "cos", "atan"], 40) | dict.fromkeys(["erf", "erfc"], 45)


def apply(op_name: str, operands: Sequence[Value], dtype: DType) -> Value:
    """A primitive whose last operand has `dtype`."""
    if op_name in _BY_SIGN:
        return _BY_SIGN[op_name](*operands, dtype.kind in "if")
    return _PLAIN[op_name](*operands)
