"""Reducing rows by segment, and sparse tensors that come as indices, values and a shape."""

from collections.abc import Callable

import numpy as np

from samediff import ops
from samediff.errors import OutOfRangeError
from samediff.graph.dtypes import FLOATS, INT64, DType, limits
from samediff.graph.variable import SDVariable
from samediff.importers.formats import TENSORFLOW
from samediff.importers.tensorflow.rules.inputs import from_front
from samediff.importers.tensorflow.rules.matrices import transposed_if
from samediff.importers.tensorflow.rules.shapes import count_of_steps
from samediff.ops.arranging.scattering import SegmentReduction
from samediff.ops.checks import checked


def _unsorted(kind: SegmentReduction) -> Callable[..., SDVariable]:
    def rule(x: SDVariable, ids: SDVariable, count: SDVariable) -> SDVariable:
        ids, count = ops.base.cast(ids, INT64), ops.base.cast(ops.base.reshape(count, ()), INT64)
        problem = "segment id {value} is not below the number of segments"
        ids = checked(ids, ids < count, OutOfRangeError.__name__, problem)
        # Rows with a negative id are dropped: they go to one more segment in front.
        result = ops.base.segment_reduce(x, ops.math.maximum(ids, -1) + 1, count + 1, kind)[1:]
        # An empty segment gives the dtype's last finite value, and no infinity.
        if kind == "max":
            return ops.math.maximum(result, np.array(limits(x.dtype).min, x.dtype))
        if kind == "min":
            return ops.math.minimum(result, np.array(limits(x.dtype).max, x.dtype))
        return result

    return rule


def _count_for(ids: SDVariable) -> SDVariable:
    """One segment for each id up to the largest."""
    return ops.base.max(ops.base.concat([ops.base.cast(ids, INT64), [-1]])) + 1


def _sorted(kind: SegmentReduction) -> Callable[..., SDVariable]:
    def rule(x: SDVariable, ids: SDVariable) -> SDVariable:
        count = _count_for(ids)
        if kind in ("sum", "prod") or (kind == "mean" and x.dtype in FLOATS):
            return ops.base.segment_reduce(x, ids, count, kind)
        ones = ops.base.expand_dims(ops.base.ones_like(ids), range(1, x.rank))
        members = ops.base.segment_reduce(ones, ids, count)
        if kind == "mean":
            totals = ops.base.segment_reduce(x, ids, count)
            return ops.math.truncate_divide(totals, ops.base.cast(members, x.dtype))
        return ops.base.where(members > 0, ops.base.segment_reduce(x, ids, count, kind), 0)

    return rule


def _of_chosen_rows(kind: SegmentReduction) -> Callable[..., SDVariable]:
    def rule(
        x: SDVariable,
        rows: SDVariable,
        ids: SDVariable,
        count: SDVariable | None = None,
        *,
        sparse_gradient: bool = False,
    ) -> SDVariable:
        """`sparse_gradient` says how TensorFlow would store the gradient."""
        chosen = ops.base.gather(x, from_front(rows))
        return ops.base.segment_reduce(
            chosen, ids, _count_for(ids) if count is None else count, kind
        )

    return rule


_KINDS: dict[str, SegmentReduction] = {"Sum": "sum", "Prod": "prod", "Max": "max", "Min": "min"}
_AVERAGES: dict[str, SegmentReduction] = {"Sum": "sum", "Mean": "mean", "SqrtN": "sqrt_n"}
for _name, _kind in _KINDS.items():
    TENSORFLOW.rule(f"UnsortedSegment{_name}", f"Segment{_name}V2")(_unsorted(_kind))
    TENSORFLOW.rule(f"Segment{_name}")(_sorted(_kind))
TENSORFLOW.rule("SegmentMean")(_sorted("mean"))
for _name, _kind in _AVERAGES.items():
    _op_types = f"SparseSegment{_name}", f"SparseSegment{_name}WithNumSegments"
    TENSORFLOW.rule(*_op_types)(_of_chosen_rows(_kind))


@TENSORFLOW.rule("SparseToDense")
def sparse_to_dense(
    indices: SDVariable,
    shape: SDVariable,
    values: SDVariable,
    default: SDVariable,
    *,
    validate_indices: bool = True,
) -> SDVariable:
    """The indices may come in any order, also where TensorFlow is told to insist on one."""
    vectors = indices if indices.rank == 2 else ops.base.reshape(indices, (-1, 1))
    return ops.base.scatter_nd(ops.base.broadcast_to(default, shape), from_front(vectors), values)


@TENSORFLOW.rule("SparseTensorDenseAdd")
def add_sparse(
    indices: SDVariable, values: SDVariable, shape: SDVariable, dense: SDVariable
) -> SDVariable:
    return ops.base.scatter_nd(
        ops.base.broadcast_to(dense, shape), from_front(indices), values, "sum"
    )


@TENSORFLOW.rule("SparseTensorDenseMatMul")
def sparse_matmul(
    indices: SDVariable,
    values: SDVariable,
    shape: SDVariable,
    dense: SDVariable,
    *,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
) -> SDVariable:
    outer, inner = (1, 0) if adjoint_a else (0, 1)
    rows = ops.base.gather(transposed_if(adjoint_b, dense), from_front(indices[:, inner]))
    return ops.base.segment_reduce(values[:, None] * rows, indices[:, outer], shape[outer])


@TENSORFLOW.rule("RaggedRange")
def ragged_range(
    starts: SDVariable, stops: SDVariable, deltas: SDVariable, *, Tsplits: DType = INT64
) -> list[SDVariable]:
    """Where each range starts among the values of all, and those values."""
    counts = ops.base.flatten(ops.math.maximum(count_of_steps(starts, stops, deltas), 0))
    splits = ops.base.concat([[0], ops.base.cumsum(counts)])

    def spread(per_range: SDVariable) -> SDVariable:
        return ops.base.repeat(ops.base.broadcast_to(per_range, ops.base.shape(counts)), counts, 0)

    steps = ops.base.arange(splits[-1]) - spread(splits[:-1])
    values = spread(starts) + ops.base.cast(steps, starts.dtype) * spread(deltas)
    return [ops.base.cast(splits, Tsplits), values]
