"""Special functions that come from SciPy, or from CuPy's version of it."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias

from samediff.errors import UnsupportedOpError
from samediff.graph.dtypes import FLOAT64, FLOATS
from samediff.graph.op import Gradients, elementwise_type, primitive
from samediff.graph.signature import Operand
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.arithmetic import sign
from samediff.ops.elementwise.elementary import exp, log, log1p
from samediff.ops.elementwise.gamma import lgamma
from samediff.ops.elementwise.logic import where
from samediff.ops.gradient_support import chain
from samediff.ops.options import require_among
from samediff.ops.primitives.lapack import scipy_module

Slope: TypeAlias = Callable[..., SDVariable]
"""The derivative by a function's last argument, from its result and its arguments."""

_RELATIVE_STEP = 1e-3


def _gamma_density(a: SDVariable, x: SDVariable) -> SDVariable:
    return exp(chain(a - 1, log(x)) - x - lgamma(a))


def _beta_density(a: SDVariable, b: SDVariable, x: SDVariable) -> SDVariable:
    logarithm = chain(a - 1, log(x)) + chain(b - 1, log1p(-x))
    return exp(logarithm + (lgamma(a + b) - lgamma(a) - lgamma(b)))


def _over(y: SDVariable, x: SDVariable) -> SDVariable:
    """A Bessel function of order 1 over its argument, which tends to a half."""
    return where(x == 0, 0.5, y / x)


def _call(function: str, *xs: SDVariable) -> SDVariable:
    return special_function(xs, function)


_SLOPES: dict[str, Slope] = {
    "betainc": lambda _, a, b, x: _beta_density(a, b, x),
    "erfinv": lambda y, _: math.sqrt(math.pi) / 2 * exp(y * y),
    "gammainc": lambda _, a, x: _gamma_density(a, x),
    "gammaincc": lambda _, a, x: -_gamma_density(a, x),
    "gammaincinv": lambda y, a, _: 1 / _gamma_density(a, y),
    "i0": lambda _, x: _call("i1", x),
    "i0e": lambda y, x: _call("i1e", x) - sign(x) * y,
    "i1": lambda y, x: _call("i0", x) - _over(y, x),
    "i1e": lambda y, x: _call("i0e", x) - sign(x) * y - _over(y, x),
    "ndtri": lambda y, _: math.sqrt(math.tau) * exp(y * y / 2),
    "zeta": lambda _, s, q: -s * _call("zeta", s + 1, q),
}


@primitive(dtypes=FLOATS)
def special_function(xs: Sequence[Operand], function: str, by: int | None = None) -> TensorType:
    """A function of `scipy.special`, or its derivative `by` one of its leading parameters.

    Those derivatives have no closed form. They are differences of fourth order in float64, which
    give about nine digits, and cannot be differentiated again.
    """
    require_among("a function", function, tuple(_SLOPES))
    return elementwise_type(*xs)


@special_function.computes
def _special_function(xp: Any, *xs: Any, function: str, by: int | None) -> Any:
    routine, wide = getattr(scipy_module(xp, "special"), function), [x.astype(FLOAT64) for x in xs]
    if by is None:
        return xp.asarray(routine(*wide)).astype(xs[0].dtype)
    room = wide[by] - (function == "zeta")  # How far the parameter is from the end of its range.
    step = _RELATIVE_STEP * xp.minimum(room, xp.sqrt(room))

    def rise(half_width: Any) -> Any:
        above, below = (
            [*wide[:by], wide[by] + h, *wide[by + 1 :]] for h in (half_width, -half_width)
        )
        return routine(*above) - routine(*below)

    return xp.asarray((8 * rise(step) - rise(2 * step)) / (12 * step)).astype(xs[0].dtype)


@special_function.do_diff
def _special_function_diff(
    xs: list[SDVariable],
    function: str,
    by: int | None,
    out: SDVariable,
    grad: SDVariable,
    wanted: Collection[int],
) -> Gradients:
    if by is not None:
        raise UnsupportedOpError(f"{function} has only a first derivative by its parameters")

    def slope(position: int) -> SDVariable:
        is_last = position == len(xs) - 1
        return _SLOPES[function](out, *xs) if is_last else special_function(xs, function, position)

    return ([chain(grad, slope(i)) if i in wanted else None for i in range(len(xs))],)
