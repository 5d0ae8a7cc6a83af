"""Ragged tensors, which come as flat values and a division of those into rows for each axis."""

from collections.abc import Sequence

from samediff import ops
from samediff.errors import UnsupportedOpError
from samediff.graph.dtypes import INT64, DType
from samediff.graph.variable import SDVariable
from samediff.importers.formats import TENSORFLOW
from samediff.importers.tensorflow.rules.indexing import SCATTERS
from samediff.importers.tensorflow.rules.shapes import count_of_steps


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


@TENSORFLOW.rule("RaggedTensorToTensor")
def to_dense(
    shape: SDVariable,
    values: SDVariable,
    default: SDVariable,
    *partitions: SDVariable,
    row_partition_types: Sequence[str],
    num_row_partition_tensors: int = 0,
) -> SDVariable:
    """Rows are cut or filled up to the `shape`, in which -1 stands for the longest."""
    levels = [*zip(row_partition_types, (ops.base.cast(p, INT64) for p in partitions), strict=True)]
    has_count = row_partition_types[0] == "FIRST_DIM_SIZE"
    count = levels.pop(0)[1] if has_count else ops.base.size(levels[0][1]) - 1
    longest, coordinates = [count], [ops.base.arange(count)]
    for kind, partition in levels:
        if kind == "ROW_SPLITS":
            lengths = partition[1:] - partition[:-1]
            rows = ops.base.repeat(ops.base.arange(count), lengths, 0)
        elif kind == "VALUE_ROWIDS":
            rows = partition
            lengths = ops.base.segment_reduce(ops.base.ones_like(rows), rows, count)
        else:
            raise UnsupportedOpError(f"rows that are given as {kind}")
        count = ops.base.size(rows)
        places = ops.base.arange(count) - ops.base.cumsum(lengths, exclusive=True)[rows]
        coordinates = [*(outer[rows] for outer in coordinates), places]
        longest.append(ops.base.max(ops.base.concat([lengths, [0]])))
    whole = ops.base.concat([ops.base.stack(longest), ops.base.shape(values)[1:]])
    dense = ops.base.broadcast_to(default, ops.base.where(shape < 0, whole, shape))
    vectors = ops.base.stack(coordinates, -1)
    return SCATTERS["Update"](dense, vectors, values, bad_indices_policy="IGNORE")
