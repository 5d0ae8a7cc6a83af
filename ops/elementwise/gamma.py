"""The logarithm of the gamma function, and all of its derivatives.

For positive arguments their relative error is a few ulp, even at their zeros. Negative arguments
are reflected, so there the error is relative to the two terms of the reflection, which may cancel.
"""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from samediff.errors import ArgumentError
from samediff.graph.dtypes import FLOAT64, widened
from samediff.graph.op import Gradients
from samediff.graph.signature import Name, Operand
from samediff.graph.types import as_integer
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.elementary import log, log1p, real_formula, sin
from samediff.ops.elementwise.floats import isinf
from samediff.ops.elementwise.logic import where
from samediff.ops.elementwise.rounding import round_to_even
from samediff.ops.gradient_support import chain

# B(2), B(4) and so on.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_STIRLING_FROM = 8
# Where digamma is 0, as the nearest double and what that lacks.
_ROOT, _ROOT_REST = 1.4616321449683622, 9.549995429965697e-17
_HIGHEST_ORDER = 100


def polynomial(x: SDVariable, coefficients: Sequence[float]) -> SDVariable:
    """By Horner's rule, from at least two coefficients with the constant first."""
    result = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        result = (result + coefficient) * x
    return result + coefficients[0]


def _bernoulli(x: SDVariable) -> list[tuple[int, float]]:
    """Each k and B(k) that an asymptotic series needs in the dtype of `x`."""
    return [*zip(range(2, 17 if x.dtype == FLOAT64 else 9, 2), _BERNOULLI, strict=False)]


def _steps(x: SDVariable) -> list[SDVariable]:
    """x, x + 1 and so on, up to where the asymptotic series are accurate."""
    return [x, *(x + k for k in range(1, 11 if x.dtype == FLOAT64 else 5))]


def _zeta_less_one(s: int) -> float:
    """The sum of ``k ** -s`` from k = 2, by the Euler-Maclaurin formula."""
    end = 20
    slopes = (
        b * math.comb(s + 2 * j, s - 1) / (2 * j + 2) / end ** (s + 2 * j + 1)
        for j, b in enumerate(_BERNOULLI)
    )
    return math.fsum([*(k**-s for k in range(2, end)), (end / (s - 1) + 0.5) / end**s, *slopes])


@functools.cache
def _series_at_two(length: int) -> tuple[float, ...]:
    """The Taylor coefficients of ``lgamma(2 + t) / t``."""
    return 1 - np.euler_gamma, *((-1) ** k * _zeta_less_one(k) / k for k in range(2, length + 1))


def _lgamma_from_minus_half(x: SDVariable) -> SDVariable:
    # Γ(x + 1) = x Γ(x) leads from x to 2 + t, where the series keeps the zeros at 1 and 2 exact.
    whole = round_to_even(x + 0.2)  # Off centre, as the logarithm cancels the series near 1.5.
    t = x - whole
    series = t * polynomial(t, _series_at_two(33 if x.dtype == FLOAT64 else 15))
    factors = where(whole < 1, abs(x) * (1 + x), where(whole < 2, x, 1))
    for k in range(2, _STIRLING_FROM):
        factors = where(whole > k, factors * (t + k), factors)
    is_large = x > _STIRLING_FROM
    logarithm, inverse = log(where(is_large, x, factors)), 1 / x
    tail = inverse * polynomial(inverse * inverse, [b / (k * (k - 1)) for k, b in _bernoulli(x)])
    stirling = (x - 0.5) * (logarithm - 1) + (tail + (math.log(2 * math.pi) - 1) / 2)
    return where(is_large, stirling, series + where(whole < 2, -logarithm, logarithm))


@real_formula(tensorflow_name="Lgamma")
def lgamma(x: Operand, *, name: Name = None) -> SDVariable:
    """``log(|Γ(x)|)``, which is infinite at 0 and at the negative integers.

    >>> SameDiff().math.lgamma([1, 2, 5, 0]).eval().round(4)
    array([0.    , 0.    , 3.1781,    inf], dtype=float32)
    """
    is_reflected = x < -0.5
    direct = _lgamma_from_minus_half(where(is_reflected, -x, x))
    sine = sin(math.pi * (x - round_to_even(x)))
    reflected = where(sine == 0, math.inf, -log(abs(x * sine) * (1 / math.pi)) - direct)
    return where(isinf(x), math.inf, where(is_reflected, reflected, direct))


@lgamma.do_diff
def _lgamma_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, digamma(x)),)


def _cotangent_term(n: int, x: SDVariable) -> SDVariable:
    """The n-th derivative of ``pi * cot(pi * x)``, which is a polynomial in that function."""
    t = x - round_to_even(x)
    cotangent = sin(math.pi * (0.5 - abs(t))) / sin(math.pi * t)
    powers = np.polynomial.Polynomial([0, math.pi])
    for _ in range(n):
        powers = powers.deriv() * [-math.pi, 0, -math.pi]
    if n % 2:
        return polynomial(cotangent * cotangent, powers.coef[::2].tolist())
    odd = powers.coef[1::2].tolist()
    factor = polynomial(cotangent * cotangent, odd) if n else odd[0]
    # The two sides of each pole have opposite signs.
    return where(t == 0, math.nan, cotangent * factor)


def _digamma_of_positive(x: SDVariable) -> SDVariable:
    """As ``digamma(x) - digamma(root)``, with the factor ``x - root`` taken out of each term."""
    head = float(widened(x.dtype).type(_ROOT))
    offset = (x - head) - (_ROOT - head + _ROOT_REST)
    *near, far = _steps(x)
    far_root = _ROOT + len(near)
    # digamma(y) = log(y) - p(1 / y) for large y. This divides p(u) - p(v) by u - v.
    p = [0.5, *itertools.chain.from_iterable((b / k, 0.0) for k, b in _bernoulli(x))][:-1]
    quotient = [*itertools.accumulate(reversed(p), lambda rest, c: c + rest / far_root)][::-1]
    inverse = 1 / far
    total = inverse * polynomial(inverse, [c / far_root for c in quotient])
    for k in reversed(range(len(near))):
        total = total + 1 / (_ROOT + k) / near[k]
    return where(isinf(x), x, offset * total + log1p(offset * (1 / far_root)))


@real_formula(tensorflow_name="Digamma")
def digamma(x: Operand, *, name: Name = None) -> SDVariable:
    """The derivative of `lgamma`. It is -inf at 0, and NaN at the negative integers."""
    direct = _digamma_of_positive(where(x < 0, 1 - x, x))
    return where(x < 0, direct - _cotangent_term(0, x), direct)


@digamma.do_diff
def _digamma_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, polygamma(1, x)),)


def _power_sum(n: int, x: SDVariable) -> SDVariable:
    """n! times the sum of ``(x + k) ** -(n + 1)`` over all k, by the Euler-Maclaurin formula."""
    *near, far = _steps(x)
    # A power of two takes most of n! into the base, so that neither factor leaves the range.
    scale: int = 2 ** (math.factorial(n).bit_length() // (n + 1) if n > 1 else 0)
    inverse = 1 / far
    slopes = [b * math.comb(n + k - 1, n) / k for k, b in _bernoulli(x)]
    series = 1 / n + inverse * (0.5 + inverse * polynomial(inverse * inverse, slopes))
    total: SDVariable = (scale / far) ** n * (scale * series)
    for step in reversed(near):
        total = total + (scale / step) ** (n + 1)
    return total * float(math.factorial(n) / scale ** (n + 1))


@real_formula()
def polygamma(n: int, x: Operand, *, name: Name = None) -> SDVariable:
    """The n-th derivative of `digamma`. Its rounding error grows in proportion to `n`.

    At the negative integers it is infinite for an odd order, and NaN for an even one.
    """
    if not 0 <= as_integer(n, "the order") <= _HIGHEST_ORDER:
        raise ArgumentError(f"expected an order from 0 to {_HIGHEST_ORDER}, got {n}")
    if n == 0:
        return digamma(x)
    size = _power_sum(n, where(x < 0, 1 - x, x))
    return where(x < 0, -size - _cotangent_term(n, x), size if n % 2 else -size)


@polygamma.do_diff
def _polygamma_diff(n: int, x: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, polygamma(n + 1, x)),)
