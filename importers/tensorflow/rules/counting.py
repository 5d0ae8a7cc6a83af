"""Distinct values, bins and searches."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from samediff import ops
from samediff.errors import ArgumentError, ShapeError
from samediff.graph.dtypes import FLOAT32, FLOAT64, FLOATS, INT32, INT64, DType
from samediff.graph.sizes import product
from samediff.graph.variable import SDVariable
from samediff.importers.distinct import distinct_slices, ranks
from samediff.importers.formats import TENSORFLOW
from samediff.importers.rules import Known, here
from samediff.importers.settings import decided, one_integer
from samediff.importers.tensorflow.rules.inputs import dtype_of_input
from samediff.ops.checks import checked
from samediff.ops.reducing.counting import not_negative
from samediff.ops.reducing.sorting import require_vector


def _unique_dtypes(inputs: Sequence[SDVariable], attributes: Mapping[str, Any]) -> list[DType]:
    return [inputs[0].dtype, *[attributes.get("out_idx", INT32)] * 2]


@TENSORFLOW.rule(
    "Unique", "UniqueV2", "UniqueWithCounts", "UniqueWithCountsV2", dtypes=_unique_dtypes
)
def unique(x: SDVariable, axis: Known | None = None, *, out_idx: DType = INT32) -> list[SDVariable]:
    """In the order of their first occurrence. No NaN equals another."""
    along, keys = 0, x
    if axis is None or not axis.size:
        require_vector("the input", x)
    else:
        along = one_integer(axis, "the axis")
    if x.dtype in FLOATS:
        own = ops.base.reshape(ops.base.arange(ops.base.size(x)), ops.base.shape(x))
        keys = ops.base.where(ops.math.isnan(x), ~own, ranks(x))
    _, first, *others = distinct_slices(keys, along, ascending=False)
    return [ops.base.gather(x, first, along), *(ops.base.cast(v, out_idx) for v in others)]


@TENSORFLOW.rule("ListDiff")
def list_diff(x: SDVariable, excluded: SDVariable, *, out_idx: DType = INT32) -> list[SDVariable]:
    values, positions = ops.math.list_diff(x, excluded)
    return [values, ops.base.cast(positions, out_idx)]


@TENSORFLOW.rule("Bincount", dtypes=dtype_of_input(2))
def bincount(x: SDVariable, size: SDVariable, weights: SDVariable) -> SDVariable:
    return _binned(ops.base.flatten(x), size, weights)


@TENSORFLOW.rule("DenseBincount", dtypes=dtype_of_input(2))
def dense_bincount(
    x: SDVariable, size: SDVariable, weights: SDVariable, *, binary_output: bool = False
) -> SDVariable:
    """A matrix gives bins for each of its rows."""
    if x.rank > 2:
        raise ShapeError(f"expected a vector or a matrix, got shape {x.shape}")
    lines = x if x.rank else ops.base.flatten(x)
    if binary_output:
        return ops.base.cast(_binned(lines, size, None) > 0, weights.dtype)
    return _binned(lines, size, weights)


def _binned(x: SDVariable, size: SDVariable, weights: SDVariable | None) -> SDVariable:
    """Along the last axis. No weights stand for ones, and values from `size` on are dropped."""
    shape, size = ops.base.shape(x), ops.base.cast(ops.base.reshape(size, ()), INT64)
    if weights is None or decided(here().facts.equal(product(weights.sizes), 0)):
        weights = ops.base.ones(shape, INT64 if weights is None else weights.dtype)
    lines = ops.base.size(x, range(x.rank - 1))
    starts = ops.base.reshape(ops.base.arange(lines), ops.base.concat([shape[:-1], [1]]))
    cells = starts * (size + 1) + ops.math.minimum(not_negative(x, "values"), size)
    totals = ops.base.segment_reduce(ops.base.reshape(weights, shape), cells, lines * (size + 1))
    return ops.base.reshape(totals, ops.base.concat([shape[:-1], [size + 1]]))[..., :-1]


@TENSORFLOW.rule("HistogramFixedWidth")
def histogram(
    x: SDVariable, extent: SDVariable, count: SDVariable, *, dtype: DType = INT32
) -> SDVariable:
    """The first and the last bin also take all that lies beyond them."""
    low, high = ops.base.unstack(extent, count=2)
    problem = "expected a range of values that ascends, got one from {value}"
    low = checked(low, low < high, ArgumentError.__name__, problem)
    x = checked(x, ~ops.math.isnan(x), ArgumentError.__name__, "expected no NaN in a histogram")
    width = ops.base.cast(high - low, FLOAT64) / count
    places = ops.base.cast(ops.math.maximum(x, low) - low, FLOAT64) / width
    bins = ops.math.minimum(ops.base.cast(places, INT64), count - 1)
    return ops.base.segment_reduce(ops.base.ones(ops.base.shape(x), dtype), bins, count)


@TENSORFLOW.rule("Bucketize")
def bucketize(x: SDVariable, *, boundaries: tuple[float, ...]) -> SDVariable:
    if sorted(boundaries) != list(boundaries):
        raise ArgumentError(f"expected boundaries that ascend, got {boundaries}")
    common = FLOAT64 if x.dtype == FLOAT64 else FLOAT32
    found = ops.base.searchsorted(np.array(boundaries, common), ops.base.cast(x, common), "right")
    return ops.base.cast(found, INT32)


def _searching(side: Literal["left", "right"]) -> Callable[..., SDVariable]:
    def rule(rows: SDVariable, values: SDVariable, *, out_type: DType = INT32) -> SDVariable:
        found = ops.base.vmap(
            lambda row, own: ops.base.searchsorted(row, own, side), [rows, values]
        )
        return ops.base.cast(found, out_type)

    return rule


TENSORFLOW.rule("LowerBound")(_searching("left"))
TENSORFLOW.rule("UpperBound")(_searching("right"))
