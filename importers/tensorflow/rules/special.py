"""Special functions. Outside its domain each gives NaN."""

import math
from collections.abc import Callable

from samediff import ops
from samediff.graph.dtypes import FLOAT64
from samediff.graph.variable import SDVariable
from samediff.importers.formats import TENSORFLOW
from samediff.ops.elementwise.special import special_function

_OF_ONE_ARGUMENT = {
    "BesselI0": "i0",
    "BesselI0e": "i0e",
    "BesselI1": "i1",
    "BesselI1e": "i1e",
    "Erfinv": "erfinv",
    "Ndtri": "ndtri",
}


def _calling(function: str) -> Callable[[SDVariable], SDVariable]:
    return lambda x: special_function([x], function)


for _op_type, _function in _OF_ONE_ARGUMENT.items():
    TENSORFLOW.rule(_op_type)(_calling(_function))


@TENSORFLOW.rule("Igamma")
def lower_gamma(a: SDVariable, x: SDVariable) -> SDVariable:
    return ops.base.where(a > 0, special_function([a, x], "gammainc"), math.nan)


@TENSORFLOW.rule("Igammac")
def upper_gamma(a: SDVariable, x: SDVariable) -> SDVariable:
    return ops.base.where(a > 0, special_function([a, x], "gammaincc"), math.nan)


@TENSORFLOW.rule("IgammaGradA")
def lower_gamma_by_a(a: SDVariable, x: SDVariable) -> SDVariable:
    return special_function([a, x], "gammainc", by=0)


@TENSORFLOW.rule("Betainc")
def incomplete_beta(a: SDVariable, b: SDVariable, x: SDVariable) -> SDVariable:
    return special_function([a, b, x], "betainc")


@TENSORFLOW.rule("Zeta")
def zeta(s: SDVariable, q: SDVariable) -> SDVariable:
    return special_function([s, q], "zeta")


@TENSORFLOW.rule("Polygamma")
def polygamma(order: SDVariable, x: SDVariable) -> SDVariable:
    """In float64, where the factorial of the order stays finite for longer."""
    n, wide = ops.base.cast(ops.base.stop_gradient(order), FLOAT64), ops.base.cast(x, FLOAT64)
    size = ops.math.exp(ops.math.lgamma(n + 1)) * zeta(n + 1, wide)
    result = ops.base.where(n == 0, ops.math.digamma(wide), ops.base.where(n % 2 == 1, size, -size))
    return ops.base.cast(ops.base.where((n >= 0) & (n % 1 == 0), result, math.nan), x.dtype)
