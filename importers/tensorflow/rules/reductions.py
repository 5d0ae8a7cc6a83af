"""Reductions and running reductions. Integers keep their dtype, and so wrap around."""

import functools
import math
from collections.abc import Callable

from samediff import ops
from samediff.graph.dtypes import FLOATS, INT64, DType
from samediff.graph.operands import cast_to
from samediff.graph.types import normalize_axis
from samediff.graph.variable import SDVariable
from samediff.importers.arithmetic import extreme_or_neutral, mean_in_dtype
from samediff.importers.formats import TENSORFLOW
from samediff.importers.rules import Known
from samediff.importers.settings import integers, one_integer
from samediff.importers.tensorflow.rules.inputs import dtype_in
from samediff.ops.primitives.views import move_axis
from samediff.ops.reducing.cumulative import reduce_prod
from samediff.ops.reducing.norms import reduce_norm2
from samediff.ops.reducing.reductions import reduce_all, reduce_any, reduce_sum

_REDUCTIONS: dict[str, Callable[[SDVariable, list[int], bool], SDVariable]] = {
    "Sum": reduce_sum,
    "Prod": reduce_prod,
    "Mean": mean_in_dtype,
    "Max": functools.partial(extreme_or_neutral, "max"),
    "Min": functools.partial(extreme_or_neutral, "min"),
    "All": reduce_all,
    "Any": reduce_any,
    "EuclideanNorm": reduce_norm2,
}


def _reducing(reduce: Callable[..., SDVariable]) -> Callable[..., SDVariable]:
    def rule(x: SDVariable, axes: Known, *, keep_dims: bool = False) -> SDVariable:
        return cast_to(reduce(x, integers(axes), keep_dims), x.dtype)

    return rule


for _op_type, _reduce in _REDUCTIONS.items():
    TENSORFLOW.rule(_op_type)(_reducing(_reduce))


def _without_nan(x: SDVariable, instead: float) -> SDVariable:
    """TensorFlow's searches pass over NaN, although its maxima do not."""
    return ops.base.where(ops.math.isnan(x), instead, x) if x.dtype in FLOATS else x


@TENSORFLOW.rule("ArgMax", dtypes=dtype_in("output_type", INT64))
def argmax(x: SDVariable, axis: Known, *, output_type: DType = INT64) -> SDVariable:
    found = ops.base.argmax(_without_nan(x, -math.inf), one_integer(axis, "the axis"))
    return cast_to(found, output_type)


@TENSORFLOW.rule("ArgMin", dtypes=dtype_in("output_type", INT64))
def argmin(x: SDVariable, axis: Known, *, output_type: DType = INT64) -> SDVariable:
    found = ops.base.argmin(_without_nan(x, math.inf), one_integer(axis, "the axis"))
    return cast_to(found, output_type)


@TENSORFLOW.rule("Cumsum")
def cumsum(
    x: SDVariable, axis: Known, *, exclusive: bool = False, reverse: bool = False
) -> SDVariable:
    along = one_integer(axis, "the axis")
    return cast_to(ops.base.cumsum(x, along, exclusive=exclusive, reverse=reverse), x.dtype)


@TENSORFLOW.rule("Cumprod")
def cumprod(
    x: SDVariable, axis: Known, *, exclusive: bool = False, reverse: bool = False
) -> SDVariable:
    along = one_integer(axis, "the axis")
    return cast_to(ops.base.cumprod(x, along, exclusive=exclusive, reverse=reverse), x.dtype)


@TENSORFLOW.rule("CumulativeLogsumexp")
def cumulative_logsumexp(
    x: SDVariable, axis: Known, *, exclusive: bool = False, reverse: bool = False
) -> SDVariable:
    """A loop, since no one shift keeps all the partial sums of exponentials in range."""

    def step(before: SDVariable, row: SDVariable) -> tuple[SDVariable, SDVariable]:
        after = ops.math.logaddexp(before, row)
        return after, before if exclusive else after

    along = normalize_axis(one_integer(axis, "the axis"), x.rank)
    rows = move_axis(x, along, 0)
    nothing = ops.base.full(ops.base.shape(rows)[1:], -math.inf, x.dtype)
    return move_axis(ops.base.scan(step, nothing, rows, reverse=reverse)[1], 0, along)
