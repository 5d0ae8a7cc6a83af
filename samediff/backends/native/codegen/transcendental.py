"""Elementary functions on vectors of float or double, accurate to a few ulp.

Each reduces its argument to a small range, and then sums a series that is long enough for the type.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from decimal import Decimal

from samediff.backends.native.codegen.ir import I64, Value

_LN2 = Decimal("0.693147180559945309417232121458176568075500134360")
_HALF_PI = Decimal("1.570796326794896619231321691639751442098584699688")
_LARGEST_REDUCED_ANGLE = 1e6


def pick(x: Value, single: int, double: int) -> int:
    return single if x.type.bits == 32 else double


def _mantissa_bits(x: Value) -> int:
    return pick(x, 23, 52)


def _bias(x: Value) -> int:
    return pick(x, 127, 1023)


def _bits(x: Value) -> Value:
    return x.cast("bitcast", f"i{x.type.bits}")


def horner(x: Value, coefficients: Sequence[float]) -> Value:
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result.fma(x, coefficient)
    return result


def _pieces(constant: Decimal, bits: int, count: int) -> list[float]:
    """Floats that sum to the constant. All but the last are short, so that multiples are exact."""
    pieces = []
    for _ in range(count - 1):
        mantissa, exponent = math.frexp(float(constant))
        pieces.append(math.ldexp(round(mantissa * 2**bits), exponent - bits))
        constant -= Decimal(pieces[-1])
    return [*pieces, float(constant)]


def _ln2_pieces(x: Value) -> list[float]:
    return _pieces(_LN2, pick(x, 14, 40), 2)


def _reduce(x: Value, period: Sequence[float]) -> tuple[Value, Value]:
    """The nearest whole number n of periods in x, and the rest."""
    # Adding this rounds to a whole number, which then stands in the low bits.
    magic = x.like(1.5 * 2.0 ** _mantissa_bits(x))
    shifted = x.fma(1 / sum(period), magic)
    count = shifted - magic
    for piece in period:
        x = count.fma(-piece, x)
    return _bits(shifted) - _bits(magic), x


def power_of_two(exponent: Value, like: Value) -> Value:
    return ((exponent + _bias(like)) << _mantissa_bits(like)).cast("bitcast", like.type.element)


def at_most(x: Value, limit: float) -> Value:
    return (x > limit).select(limit, x)  # This order keeps NaN.


def _at_least(x: Value, limit: float) -> Value:
    return (x < limit).select(limit, x)


def split_exponential(x: Value) -> tuple[Value, Value]:
    """n and p with ``exp(x) = 2**n * (1 + p)``."""
    n, rest = _reduce(x, _ln2_pieces(x))
    series = horner(rest, [1 / math.factorial(k) for k in range(2, pick(x, 8, 14))])
    return n, (rest * rest).fma(series, rest)


def copysign(size: Value, sign: Value) -> Value:
    """On the bits. LLVM merges its own with the casts around it, into calls that cannot link."""
    top = 1 << (size.type.bits - 1)
    return ((_bits(size) & (top - 1)) | (_bits(sign) & top)).cast("bitcast", size.type.element)


def exp(x: Value) -> Value:
    # Underflowing takes three times as long, and a masked softmax is full of minus infinity.
    vanishes = x < pick(x, -104, -746)
    n, p = split_exponential(vanishes.select(0, at_most(x, pick(x, 89, 710))))
    # In two halves, as 2**n itself may overflow or be subnormal.
    half = power_of_two(n >> 1, x)
    return vanishes.select(0, p.fma(half, half) * power_of_two(n - (n >> 1), x))


def expm1(x: Value) -> Value:
    n, p = split_exponential(_at_least(at_most(x, pick(x, 89, 710)), -40))
    half = power_of_two(n - 1, x)
    return copysign(n.equals(0).select(p, p.fma(half, half - 0.5) * 2), x)


def tanh(x: Value) -> Value:
    size = at_most(x.intrinsic("fabs"), 20)
    n, p = split_exponential(size + size)
    scale = power_of_two(n, x)
    grown = p.fma(scale, scale - 1)
    return copysign(grown / (grown + 2), x)


def log(x: Value) -> Value:
    mantissa_bits = _mantissa_bits(x)
    is_subnormal = x < 2.0 ** (1 - _bias(x))
    bits = _bits(is_subnormal.select(x * 2.0**mantissa_bits, x))
    # x = 2**n * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
    n = (bits - _bits(x.like(math.sqrt(0.5)))) >> mantissa_bits
    f = (bits - (n << mantissa_bits)).cast("bitcast", x.type.element) - 1
    count = (
        is_subnormal.select(n - mantissa_bits, n)
        .cast("trunc", "i32")
        .cast("sitofp", x.type.element)
    )
    s = f / (f + 2)
    square = s * s
    tail = square * horner(square, [2 / (2 * k + 1) for k in range(1, pick(x, 5, 11))])
    high, low = _ln2_pieces(x)
    result = count.fma(high, count.fma(low, (tail - f).fma(s, f)))
    special = x.equals(0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(result, special)


def log1p(x: Value) -> Value:
    total = x + 1
    lost_in_sum = (x - (total - 1)) / total
    correction = ((total > 0) & (total < math.inf)).select(lost_in_sum, 0)
    return total.equals(1).select(x, log(total) + correction)


def _sine(x: Value, quarter_turns: int, name: str) -> Value:
    n, rest = _reduce(x.cast("fpext", "double"), _pieces(_HALF_PI, 32, 3))
    n = n.cast("trunc", f"i{x.type.bits}") + quarter_turns
    rest = rest.cast("fptrunc", x.type.element)
    square = rest * rest

    def series(first: int) -> Value:
        powers = range(first, pick(x, 11, 18), 2)
        return horner(square, [(-1) ** (k // 2) / math.factorial(k) for k in powers])

    value = (n & 1).equals(0).select((rest * square).fma(series(3), rest), square.fma(series(2), 1))
    value = (n & 2).equals(0).select(value, -value)
    if not quarter_turns:
        value = x.equals(0).select(x, value)
    is_hard = x.intrinsic("fabs") > _LARGEST_REDUCED_ANGLE
    return _or_library(is_hard, value, lambda lane: lane.intrinsic(name), x)


def sin(x: Value) -> Value:
    return _sine(x, 0, "sin")


def cos(x: Value) -> Value:
    return _sine(x, 1, "cos")


def _or_library(
    is_hard: Value, value: Value, exact: Callable[..., Value], *arguments: Value
) -> Value:
    """The value, with the C library's result in the rare lanes where the fast path fails."""
    function = value.function
    with function.when(is_hard.any(), value) as result:
        with function.loop(0, function.constant(I64, value.type.lanes), carried=[value]) as loop:
            one = exact(*(argument.lane(loop.index) for argument in arguments))
            text = f"insertelement {loop.carried[0]}, {one}, {loop.index}"
            loop.carried = [function.emit(value.type, text)]
        result[0] = is_hard.select(loop.carried[0], value)
    return result[0]


def power(a: Value, b: Value) -> Value:
    def exact(a: Value, b: Value) -> Value:
        return a.intrinsic("pow", b)

    if a.type.bits == 64:
        return _or_library(a.function.constant(a.type.of("i1"), 1), a, exact, a, b)
    # Doubles have the digits to spare that exp(b * log(a)) loses.
    exponent = b.cast("fpext", "double") * log(a.intrinsic("fabs").cast("fpext", "double"))
    size = exp(exponent).cast("fptrunc", "float")
    is_negative, half = _bits(a) < 0, b * 0.5
    value = (is_negative & half.intrinsic("floor").differs(half)).select(-size, size)
    is_hard = (is_negative & b.intrinsic("floor").differs(b)) | exponent.differs(exponent)
    return _or_library(is_hard, value, exact, a, b)


def fmod(a: Value, b: Value) -> Value:
    """The exact remainder, with the sign of `a`."""
    size, divisor = a.intrinsic("fabs"), b.intrinsic("fabs")
    quotient = (size / divisor).intrinsic("floor")
    # The quotient may have been rounded up to the next whole number.
    rest = (-quotient).intrinsic("fma", divisor, size)
    rest = copysign((rest < 0).select(rest + divisor, rest), a)
    is_easy = (quotient < 2.0 ** (_mantissa_bits(a) - 1)) & (divisor < math.inf)
    return _or_library(~is_easy, rest, lambda a, b: a.binary("frem", b), a, b)


def atan(x: Value) -> Value:
    size = x.intrinsic("fabs")
    # Turning back by 0, 1 or 2 eighths of a turn leaves a tangent of at most tan(pi / 8).
    is_low, is_high = size < math.sqrt(2) - 1, size > math.sqrt(2) + 1
    rise = is_low.select(size, is_high.select(-1, size - 1))
    t = rise / is_low.select(1, is_high.select(size, size + 1))
    eighths = is_low.select(0, is_high.select(2, size.like(1)))
    square = t * t
    series = horner(square, [(-1) ** k / (2 * k + 1) for k in range(1, pick(x, 9, 21))])
    high, low = _pieces(_HALF_PI / 2, _mantissa_bits(x), 2)
    rest = (t * square).fma(series, eighths * low) + t
    return copysign(eighths.fma(high, rest), x)
