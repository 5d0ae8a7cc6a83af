"""Writing and reducing at indices. Each op gives a new tensor; an index out of range is an error.

Elements that tie for a maximum or a minimum share its gradient equally, and the gradient of a
product is exact at zeros.
"""

from typing import Literal, TypeAlias, get_args

from samediff.graph.dtypes import FLOATS, INT32, NUMBERS, widened
from samediff.graph.op import composite
from samediff.graph.signature import Indices, Name, Operand
from samediff.graph.sizes import product
from samediff.graph.types import TensorType, normalize_axis
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.broadcasting import broadcast
from samediff.ops.arranging.gathering import rows_and_positions, type_given_depth
from samediff.ops.arranging.indexing import checked_positions
from samediff.ops.arranging.shaping import require_shape, size_in
from samediff.ops.checks import in_range
from samediff.ops.elementwise.arithmetic import maximum
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.elementary import sqrt
from samediff.ops.elementwise.logic import where
from samediff.ops.options import require_among
from samediff.ops.primitives.reduce import Reduction
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.take import take, untake
from samediff.ops.primitives.views import expand, join, regroup, with_size

SegmentReduction: TypeAlias = Literal["sum", "prod", "max", "min", "mean", "sqrt_n"]


def _scattered(
    x: SDVariable,
    positions: SDVariable,
    updates: SDVariable,
    axis: int,
    reduction: Reduction | None,
) -> SDVariable:
    require_among("a reduction", reduction, (None, *get_args(Reduction)))
    length, count = x.sizes[axis], product(positions.sizes)
    updates = broadcast(updates, with_size(x.sizes, axis, *positions.sizes))
    updates = regroup(updates, with_size(x.sizes, axis, count))
    positions = regroup(positions, [count])
    if reduction in ("sum", "prod"):
        NUMBERS.require(x.dtype)
        combined = untake(updates, positions, axis, length, reduction)
        return x + combined if reduction == "sum" else x * combined
    if reduction is not None:
        # As one of the candidates, the old value gets an equal share at a tie.
        everywhere = join([iota.on(x.graph)(length), positions], 0)
        return untake(join([x, updates], axis), everywhere, axis, length, reduction)
    if x.graph.facts.equal(count, 0):
        return x
    # Each place reads its last update, so the order in which threads write cannot matter.
    last = untake(iota.on(x.graph)(count), positions, 0, length, "max")
    is_updated = regroup(last >= 0, with_size((1,) * x.rank, axis, length))
    return where(is_updated, take(updates, maximum(last, 0), axis), x)


@composite()
def scatter(
    x: Operand,
    indices: Indices,
    updates: Operand,
    axis: int = 0,
    reduction: Reduction | None = None,
    *,
    name: Name = None,
) -> SDVariable:
    """`x` with new slices at the indices along an axis: the counterpart of `gather`.

    Args:
        x: The old values.
        indices: Of any shape. Negative ones count from the end.
        updates: They broadcast to the shape of ``gather(x, indices, axis)``.
        axis: The axis that is indexed.
        reduction: "sum", "prod", "max" or "min" combines the old value with all its updates. With
            None it is replaced, by the last of them.

    >>> SameDiff().scatter([1, 1, 1], [2, 0, 2], [10, 20, 30], reduction="sum").eval().tolist()
    [21, 1, 41]
    """
    axis = normalize_axis(axis, x.rank)
    return _scattered(x, checked_positions(indices, x.sizes[axis]), updates, axis, reduction)


@composite(onnx_name="ScatterND", tensorflow_name="TensorScatterUpdate")
def scatter_nd(
    x: Operand,
    indices: Indices,
    updates: Operand,
    reduction: Reduction | None = None,
    *,
    name: Name = None,
) -> SDVariable:
    """As `scatter`, at ``x[tuple(vector)]`` for each vector along the last axis of `indices`.

    >>> SameDiff().scatter_nd([[0, 0], [0, 0]], [[1, 0], [0, 1]], [5, 6]).eval().tolist()
    [[0, 6], [5, 0]]
    """
    return regroup(_scattered(*rows_and_positions(x, indices), updates, 0, reduction), x.sizes)


@scatter_nd.infers
def _scatter_nd_type(
    x: SDVariable, indices: SDVariable, updates: SDVariable, reduction: Reduction | None
) -> TensorType:
    require_among("a reduction", reduction, (None, *get_args(Reduction)))
    return type_given_depth(scatter_nd, [x, indices, updates], x.type.plain, reduction=reduction)


@composite(dtypes=NUMBERS, keeps_dtype=False)
def segment_reduce(
    x: Operand,
    segment_ids: Indices,
    num_segments: Indices,
    reduction: SegmentReduction = "sum",
    *,
    name: Name = None,
) -> SDVariable:
    """Row i of the result reduces the rows of `x` whose segment id is i.

    Args:
        x: Integers or floats.
        segment_ids: From 0 up to `num_segments`, in any order. They cover the first axes of `x`.
        num_segments: The number of rows in the result, such as ``sd.max(segment_ids) + 1``.
        reduction: "sum", "prod", "max", "min", "mean", or "sqrt_n" for the sum over the root of
            the count. The last two give floats. An empty segment gives 1 for "prod", the dtype's
            lowest or highest value for "max" or "min", which is infinite for floats, and else 0.

    >>> SameDiff().segment_reduce([1.0, 5.0, 2.0], [0, 2, 0], 3, "mean").eval().tolist()
    [1.5, 0.0, 5.0]
    """
    require_among("a reduction", reduction, get_args(SegmentReduction))
    covered, row = x.sizes[: segment_ids.rank], x.sizes[segment_ids.rank :]
    require_shape("segment ids", segment_ids, covered)
    length, count = size_in(num_segments, "num_segments"), product(covered)
    problem = "segment id {value} is out of range for {limit} segments"
    ids = regroup(in_range(segment_ids, 0, length, problem), [count])
    rows = regroup(x, (count, *row))
    if reduction != "mean" and reduction != "sqrt_n":  # noqa: PLR1714 - this narrows the type
        return untake(rows, ids, 0, length, reduction)
    dtype = x.dtype if x.dtype in FLOATS else x.graph.default_float
    totals = untake(cast(rows, widened(dtype)), ids, 0, length)
    members = untake(expand(cast.on(x.graph)(1, INT32), [count]), ids, 0, length)
    divisor = regroup(cast(maximum(members, 1), totals.dtype), (length, *[1] * len(row)))
    return cast(totals / (divisor if reduction == "mean" else sqrt(divisor)), dtype)
