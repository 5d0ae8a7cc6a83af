"""The special functions, against their series and integrals."""

import math

import numpy as np
from scipy.integrate import quad

from tests.ops.records.common import Case, Record, positive
from tests.support import normal


def integral(density, end):
    return quad(density, 0, end, epsabs=1e-14, epsrel=1e-13)[0]


def bessel(order, x):
    terms = (
        (x / 2) ** (2 * k + order) / math.factorial(k) / math.gamma(k + order + 1)
        for k in range(30)
    )
    return math.fsum(terms)


FUNCTIONS = {
    "i0": lambda x: bessel(0, x),
    "i1": lambda x: bessel(1, x),
    "i0e": lambda x: bessel(0, x) * math.exp(-abs(x)),
    "i1e": lambda x: bessel(1, x) * math.exp(-abs(x)),
    "gammainc": lambda a, x: integral(lambda t: t ** (a - 1) * math.exp(-t), x) / math.gamma(a),
}

RECORDS = {
    "special_function": Record(
        lambda xs, function: np.vectorize(FUNCTIONS[function], otypes=[float])(*xs),
        [Case([normal(3)], "i0"), Case([normal(2, 2)], "i1e"), Case([normal()], "i0e")],
        [Case([positive(2, 1) + 2, positive(3, seed=1)], "gammainc"), Case([normal(0)], "i1")],
    )
}
