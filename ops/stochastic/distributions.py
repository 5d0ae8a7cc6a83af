"""Tensors that are drawn afresh on each call.

Parameters broadcast to `shape`, which by default is their own. `dtype` is by default theirs. The
continuous distributions are differentiable by their parameters, with the draw held still.
"""

import math
from collections.abc import Callable
from typing import Any, Unpack

import numpy as np
from numpy.typing import DTypeLike

from samediff.errors import ArgumentError
from samediff.graph.arrays import on_host
from samediff.graph.dtypes import FLOAT32, FLOATS, DType, as_dtype, widened
from samediff.graph.op import OpOptions, composite
from samediff.graph.registry import Family
from samediff.graph.signature import Indices, Name, Operand
from samediff.graph.sizes import Shape
from samediff.graph.types import broadcast_shapes
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.broadcasting import broadcast_axes
from samediff.ops.arranging.shaping import sizes_in
from samediff.ops.checks import checked
from samediff.ops.elementwise.arithmetic import maximum, minimum
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.elementary import cos, erf, exp, log, log1p, sqrt
from samediff.ops.elementwise.logic import where
from samediff.ops.stochastic.generator import angle, below_one, fraction, up_to_one, words


def random_options(**options: Unpack[OpOptions]) -> OpOptions:
    """They widen their own parameters, as the result's dtype may matter to the draw."""
    shared: OpOptions = {"dtypes": FLOATS, "converts_integers": True, "only_moves_data": True}
    if "op_num" in options:
        shared["family"] = Family.RANDOM
    return {**shared, **options, "is_random": True}


def valid(
    test: Callable[..., Any], expected: str, x: SDVariable, *others: SDVariable
) -> SDVariable:
    """`x`, which must pass a test with the others: at once if all have values, else on each run."""
    error, problem = ArgumentError.__name__, f"expected {expected}, got {{value}}"
    if any(variable.stored is None for variable in (x, *others)):
        return checked(x, test(x, *others), error, problem)
    values = [on_host(variable.stored) for variable in (x, *others)]
    with np.errstate(all="ignore"):
        checked.compute(np, values[0], test(*values), error=error, problem=problem, limit=0)
    return x


def probability(p: SDVariable, what: str) -> SDVariable:
    return valid(lambda p: (p >= 0) & (p <= 1), f"{what} from 0 to 1", p)


def drawn_shape(shape: SDVariable | None, *parameters: SDVariable) -> Shape:
    if shape is None:
        return broadcast_shapes(parameters[0].graph.facts, *(p.sizes for p in parameters))
    sizes = sizes_in(shape)
    for parameter in parameters:
        broadcast_axes(parameter, sizes)
    return sizes


def _float_dtypes(dtype: DTypeLike | None, parameter: SDVariable) -> tuple[DType, DType]:
    """That of the result, and that in which to compute it."""
    result = parameter.dtype if dtype is None else as_dtype(dtype)
    FLOATS.require(result, "values as the dtype")
    return result, widened(result)


@composite(
    **random_options(
        op_name="distribution_uniform",
        op_num=0,
        tensorflow_name="RandomUniform",
        onnx_name="RandomUniform",
    )
)
def uniform(
    low: Operand = 0.0,
    high: Operand = 1.0,
    shape: Indices | None = None,
    *,
    dtype: DTypeLike | None = None,
    name: Name = None,
) -> SDVariable:
    """Uniform from `low` up to, but never at, `high`.

    >>> draws = SameDiff(seed=0).random.uniform(2, 3, (1000,)).eval()
    >>> bool(2 <= draws.min() < 2.01 and 2.99 < draws.max() < 3)
    True
    """
    sizes, (result, wide) = drawn_shape(shape, low, high), _float_dtypes(dtype, low)
    low = valid(lambda low, high: low <= high, "low to be at most high", low, high)
    low, high = cast(low, wide), cast(high, wide)
    # By halves, as the whole width may overflow.
    half = (high * 0.5 - low * 0.5) * below_one(low.graph.current, sizes, wide)
    drawn = low + half + half
    rounds_up = (cast(drawn, result) >= cast(high, result)) & (low < high)
    return cast(where(rounds_up, low, drawn), result)


def _box_muller(like: SDVariable, shape: Shape, dtype: DType) -> SDVariable:
    first, second = words(like.graph.current, shape)
    return sqrt(-2 * log(fraction(first, dtype))) * cos(angle(second, dtype))


def _within_two(like: SDVariable, shape: Shape, dtype: DType) -> SDVariable:
    """The inverse of the normal distribution function, on the part that lies within 2."""
    y = (2 * up_to_one(like.graph.current, shape, dtype) - 1) * math.erf(math.sqrt(2))
    # A guess at erf's inverse that is good to three digits. Each of Halley's steps triples them.
    w = -log1p(-(y * y))
    x = sqrt(w * (math.pi / 4)) * (1 + 0.0107 * w)
    for _ in range(1 if dtype == FLOAT32 else 2):
        step = (erf(x) - abs(y)) * exp(x * x) * (math.sqrt(math.pi) / 2)
        x = x - step / (1 + x * step)
    return maximum(minimum(where(y < 0, -x, x) * math.sqrt(2), 2), -2)


def _scaled(
    standard: Callable[[SDVariable, Shape, DType], SDVariable],
    mean: SDVariable,
    stddev: SDVariable,
    shape: SDVariable | None,
    dtype: DType,
) -> SDVariable:
    sizes = drawn_shape(shape, mean, stddev)
    stddev = valid(lambda stddev: stddev >= 0, "stddev of 0 or more", stddev)
    return cast(mean, dtype) + cast(stddev, dtype) * standard(mean, sizes, dtype)


@composite(
    **random_options(
        op_name="distribution_gaussian",
        op_num=6,
        tensorflow_name="RandomStandardNormal",
        onnx_name="RandomNormal",
    )
)
def normal(
    mean: Operand = 0.0,
    stddev: Operand = 1.0,
    shape: Indices | None = None,
    *,
    dtype: DTypeLike | None = None,
    name: Name = None,
) -> SDVariable:
    """``mean + stddev * z`` for a standard normal z, whose tails reach to 6.7."""
    result, wide = _float_dtypes(dtype, mean)
    return cast(_scaled(_box_muller, mean, stddev, shape, wide), result)


@composite(
    **random_options(op_name="distribution_truncated", op_num=11, tensorflow_name="TruncatedNormal")
)
def truncated_normal(
    mean: Operand = 0.0,
    stddev: Operand = 1.0,
    shape: Indices | None = None,
    *,
    dtype: DTypeLike | None = None,
    name: Name = None,
) -> SDVariable:
    """As `normal`, without the values that lie more than two `stddev` from the mean."""
    result, wide = _float_dtypes(dtype, mean)
    return cast(_scaled(_within_two, mean, stddev, shape, wide), result)


@composite(**random_options(op_name="distribution_lognormal", op_num=10))
def log_normal(
    mean: Operand = 0.0,
    stddev: Operand = 1.0,
    shape: Indices | None = None,
    *,
    dtype: DTypeLike | None = None,
    name: Name = None,
) -> SDVariable:
    """``exp(normal(mean, stddev))``."""
    result, wide = _float_dtypes(dtype, mean)
    return cast(exp(_scaled(_box_muller, mean, stddev, shape, wide)), result)


@composite(**random_options(op_name="random_exponential"))
def exponential(
    rate: Operand = 1.0,
    shape: Indices | None = None,
    *,
    dtype: DTypeLike | None = None,
    name: Name = None,
) -> SDVariable:
    """With the density ``rate * exp(-rate * x)``, and so the mean ``1 / rate``."""
    sizes, (result, wide) = drawn_shape(shape, rate), _float_dtypes(dtype, rate)
    rate = valid(lambda rate: rate > 0, "a rate above 0", rate)
    return cast(abs(log(up_to_one(rate.graph.current, sizes, wide))) / cast(rate, wide), result)
