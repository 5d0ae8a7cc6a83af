"""The error function and its complement on vectors of float or double, accurate to a few ulp."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from samediff.backends.native.codegen.ir import Value
from samediff.backends.native.codegen.transcendental import (
    at_most,
    copysign,
    exp,
    horner,
    pick,
    power_of_two,
    split_exponential,
)


@functools.cache
def _interpolated(function: Callable[[float], float], degree: int) -> list[float]:
    """The coefficients of a polynomial that is close to the function from -1 to 1."""
    chebyshev = np.polynomial.chebyshev
    return list(chebyshev.cheb2poly(chebyshev.chebinterpolate(np.vectorize(function), degree)))


_ERF_NEAR, _ERF_FLAT = 1.25, 6.0
# Maps x from _ERF_NEAR to _ERF_FLAT onto t = scale / (x + 2) + shift, from 1 to -1.
_ERF_SCALE = 2 / (1 / (_ERF_NEAR + 2) - 1 / (_ERF_FLAT + 2))
_ERF_SHIFT = 1 - _ERF_SCALE / (_ERF_NEAR + 2)


def _scaled_erfc(t: float) -> float:
    x = _ERF_SCALE / (t - _ERF_SHIFT) - 2
    return math.erfc(x) * math.exp(x * x)


def erf(x: Value) -> Value:
    size = at_most(x.intrinsic("fabs"), _ERF_FLAT)
    square = size * size
    terms = [(-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(pick(x, 12, 21))]
    near = size * horner(square, [term * 2 / math.sqrt(math.pi) for term in terms])
    t = size.like(_ERF_SCALE) / (size + 2) + _ERF_SHIFT
    n, p = split_exponential(-square)
    scale = power_of_two(n, x)
    far = 1 - p.fma(scale, scale) * horner(t, _interpolated(_scaled_erfc, pick(x, 6, 14)))
    return copysign((size < _ERF_NEAR).select(near, far), x)


# (x + c) * erfc(x) * exp(x * x) in powers of (x - c) / (x + c), from 0 to where erfc underflows,
# with c = 2 and c = 3. They come from mpmath.chebyfit, as a fit in doubles loses the last digit.
_ERFC_SINGLE = (
    1.0215827, -0.687160965, 0.279472539, -0.0364350826, -0.0215122431, 0.00642893504,
    0.00307095855, -0.000706247843, -0.000555535731, -6.82099542e-05,
)  # fmt: skip
_ERFC_DOUBLE = (
    1.0740069070883398, -0.8833944531698837, 0.5902283571041004, -0.3104672619005527,
    0.11952776128738794, -0.026827234624950198, -0.0012124166297047625, 0.003034062007973329,
    -0.000548309659577885, -0.0002767778983471239, 0.00010756124911146757, 3.0398391001005668e-05,
    -1.7469493531903413e-05, -4.74978324582527e-06, 2.76233565354979e-06, 9.995012088631186e-07,
    -4.0247942021736004e-07, -2.3318719338409497e-07, 4.009259410305053e-08, 4.8813017932609656e-08,
    2.4829562265305744e-09, -6.384304468234438e-09, -1.6131849000325598e-09,
)  # fmt: skip


def erfc(x: Value) -> Value:
    size, centre = at_most(x.intrinsic("fabs"), pick(x, 11, 28)), pick(x, 2, 3)
    inverse = size.like(1) / (size + centre)
    coefficients = _ERFC_SINGLE if x.type.bits == 32 else _ERFC_DOUBLE
    scaled = horner((size - centre) * inverse, coefficients) * inverse
    # The exponential would magnify the rounding of the square by the square itself.
    square = size * size
    excess = (-size).intrinsic("fma", size, square)
    tail = scaled.fma(excess, scaled) * exp(-square)
    return (x < 0).select(2 - tail, tail)
