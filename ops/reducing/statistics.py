"""Moments and entropies. `axis` and `keepdims` are as for `sum`."""

import math
from numbers import Real

from samediff.errors import ArgumentError
from samediff.graph.dtypes import FLOAT64
from samediff.graph.op import composite
from samediff.graph.operands import as_variable
from samediff.graph.registry import Family
from samediff.graph.signature import Name, Operand
from samediff.graph.sizes import positive_part
from samediff.graph.types import Axes, as_integer
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.arithmetic import square
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.elementary import exp, log, sqrt
from samediff.ops.elementwise.logic import where
from samediff.ops.gradient_support import stop_gradient
from samediff.ops.reducing.norms import ON_FLOATS
from samediff.ops.reducing.reductions import count_along, finished, reduce_mean, reduce_sum, reduced


def _centred(x: SDVariable, axis: Axes) -> SDVariable:
    # Dividing before rounding makes the mean of equal float32 elements exact.
    return x - cast(reduce_mean(cast(x, FLOAT64), axis, keepdims=True), x.dtype)


def _variance(x: SDVariable, axis: Axes, keepdims: bool, ddof: int) -> SDVariable:
    """In float64, as a variance may overflow where its root does not."""
    freedom = positive_part(count_along(x, axis) - as_integer(ddof, "ddof"))
    squares = reduce_sum(square(cast(_centred(x, axis), FLOAT64)), axis, keepdims)
    return squares / as_variable(x.graph.current, freedom)


@composite(op_name="var", family=Family.SUMMARY_STATS, op_num=0, **ON_FLOATS)
def variance(
    x: Operand, axis: Axes = None, keepdims: bool = False, *, ddof: int = 0, name: Name = None
) -> SDVariable:
    """``sum((x - mean(x))**2) / (n - ddof)``. With ``ddof=1`` it is corrected for bias.

    >>> SameDiff().variance([1.0, 2.0, 3.0], ddof=1).eval().item()
    1.0
    """
    return cast(_variance(x, axis, keepdims, ddof), x.dtype)


@composite(family=Family.SUMMARY_STATS, op_num=1, **ON_FLOATS)
def std(
    x: Operand, axis: Axes = None, keepdims: bool = False, *, ddof: int = 0, name: Name = None
) -> SDVariable:
    """The standard deviation: the root of `variance`. Its gradient is 0 where it is 0."""
    spread = _variance(x, axis, keepdims, ddof)
    return cast(where(spread == 0, 0, sqrt(spread)), x.dtype)


@composite(**ON_FLOATS)
def moments(
    x: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> tuple[SDVariable, SDVariable]:
    """The mean, and the variance without a correction for bias."""
    mean = reduce_mean(cast(x, FLOAT64), axis, keepdims=True)
    return finished(cast(mean, x.dtype), axis, keepdims), variance(x, axis, keepdims)


@composite(**ON_FLOATS)
def normalize_moments(
    count: Operand,
    total: Operand,
    total_of_squares: Operand,
    shift: Operand | None = None,
    *,
    name: Name = None,
) -> tuple[SDVariable, SDVariable]:
    """The mean and the variance of data from their number and two sums.

    Args:
        total: The sum of ``data - shift``.
        total_of_squares: The sum of ``(data - shift)**2``.

    >>> [v.eval().item() for v in SameDiff().math.normalize_moments(2, 4.0, 10.0, shift=100)]
    [102.0, 1.0]
    """
    mean = total / count
    return mean if shift is None else mean + shift, total_of_squares / count - square(mean)


@composite(**ON_FLOATS)
def standardize(x: Operand, axis: Axes = None, *, ddof: int = 0, name: Name = None) -> SDVariable:
    """``(x - mean(x)) / std(x)``. It and its gradient are 0 where all the elements are equal.

    >>> SameDiff().math.standardize([[1.0, 5.0], [2.0, 2.0]], axis=1).eval().tolist()
    [[-1.0, 1.0], [0.0, 0.0]]
    """
    spread = _variance(x, axis, True, ddof)
    is_flat = spread == 0
    if x.dtype == FLOAT64:  # Here the rounding of the mean can pass for a spread.
        is_flat |= reduced(x, "min", axis, True) == reduced(x, "max", axis, True)
    return _centred(x, axis) * cast(where(is_flat, 0, 1 / sqrt(spread)), x.dtype)


@composite(op_name="reduce_logsumexp", onnx_name="ReduceLogSumExp", **ON_FLOATS)
def logsumexp(
    x: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """``log(sum(exp(x)))``, without overflow. Its gradient is 0 where it is infinite.

    >>> SameDiff().math.logsumexp([1000.0, -1000.0]).eval().item()
    1000.0
    """
    peak = reduced(stop_gradient(x), "max", axis, keepdims=True)
    is_finite = abs(peak) < math.inf
    total = reduce_sum(exp(x - where(is_finite, peak, 0)), axis, keepdims=True)
    return finished(where(is_finite, peak + log(total), peak), axis, keepdims)


@composite(family=Family.REDUCE_FLOAT, op_num=8, **ON_FLOATS)
def entropy(
    p: Operand,
    axis: Axes = None,
    keepdims: bool = False,
    *,
    base: float = math.e,
    name: Name = None,
) -> SDVariable:
    """``-sum(p * log(p))`` of probabilities, which are not normalised first.

    A probability of 0 adds nothing and has a gradient of 0. With ``base=2`` the unit is the bit.

    >>> SameDiff().math.entropy([0.5, 0.5, 0.0], base=2).eval().round(6).item()
    1.0
    """
    if not isinstance(base, Real) or not base > 0 or base == 1:
        raise ArgumentError(f"expected a positive base other than 1, got {base!r}")
    return reduce_sum(p * -log(where(p == 0, 1, p)), axis, keepdims) / math.log(base)
