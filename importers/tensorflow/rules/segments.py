"""Reducing rows by segment."""

from collections.abc import Callable

import numpy as np

from samediff import ops
from samediff.errors import OutOfRangeError
from samediff.graph.dtypes import FLOATS, INT64, limits
from samediff.graph.variable import SDVariable
from samediff.importers.formats import TENSORFLOW
from samediff.importers.tensorflow.rules.inputs import from_front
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
