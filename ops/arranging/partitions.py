"""Dealing slices out, merging them and repeating them, as the data say."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from samediff.errors import ArgumentError, ShapeError, UsageError
from samediff.graph import arrays
from samediff.graph.dtypes import INT64, INTEGERS, Array
from samediff.graph.graph import Graph
from samediff.graph.inference import as_tuple
from samediff.graph.op import composite, primitive
from samediff.graph.signature import Independent, Indices, Name, Operand
from samediff.graph.sizes import Size, open_size, product
from samediff.graph.types import TensorType, as_integer, describe, may_be_equal
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.broadcasting import ones_like
from samediff.ops.arranging.indexing import gather
from samediff.ops.arranging.shaping import concat, flattened, require_shape, with_axis
from samediff.ops.checks import in_range
from samediff.ops.primitives.views import expand, join, merge_axes, regroup, with_size
from samediff.ops.reducing.counting import as_rows, not_negative, tally, true_positions
from samediff.ops.reducing.cumulative import cumsum
from samediff.ops.reducing.reductions import reduce_sum

_MOST_PARTITIONS = 10_000


def _slices(x: SDVariable, indices: SDVariable) -> SDVariable:
    """`x` with a row for each of the indices."""
    facts = x.graph.facts
    if not may_be_equal(facts, x.sizes[: indices.rank], indices.sizes):
        raise ShapeError(
            f"expected a shape that starts with that of the indices, "
            f"{describe(facts, indices.sizes)}, got {describe(facts, x.sizes)}"
        )
    return as_rows(x, indices.rank)


@composite(tensorflow_name="DynamicPartition", only_moves_data=True)
def dynamic_partition(
    x: Operand, partitions: Indices, num_partitions: int, *, name: Name = None
) -> list[SDVariable]:
    """``x[partitions == i]`` for each i below `num_partitions`. Any other i is an error.

    >>> [v.eval().tolist() for v in SameDiff().dynamic_partition([5, 6, 7], [1, 0, 1], 2)]
    [[6], [5, 7]]
    """
    if not 1 <= as_integer(num_partitions, "num_partitions") <= _MOST_PARTITIONS:
        raise ArgumentError(
            f"expected 1 or more partitions, up to {_MOST_PARTITIONS:,}, got {num_partitions}"
        )
    rows, problem = _slices(x, partitions), "partition {value} is out of range for {limit} of them"
    targets = in_range(flattened(partitions), 0, num_partitions, problem)
    return [gather(rows, true_positions(targets == i)) for i in range(num_partitions)]


@primitive(keeps_dtype=False)
def last_occurrences(indices: Indices) -> TensorType:
    """For each integer up to the largest, its last place in a vector counted from 1, else 0."""
    return TensorType(INT64, (open_size(),))


@last_occurrences.computes
def _last_occurrences(xp: Any, indices: Array) -> Any:
    # Unsigned, as CuPy has no atomic maximum of int64.
    places = xp.zeros(indices.max().item() + 1 if indices.size else 0, np.uint64)
    xp.maximum.at(places, indices, xp.arange(1, indices.size + 1, dtype=np.uint64))
    return places.astype(INT64)


@composite(op_name="dynamic_stitch", tensorflow_name="DynamicStitch", only_moves_data=True)
def stitch(operands: Sequence[Independent], *, name: Name = None) -> SDVariable:
    """``sd.dynamic_stitch``, on one list: the tensors of indices, and then as many of data."""
    indices, xs = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    for part in indices:
        INTEGERS.require(part.dtype, "indices")
    rows = [_slices(x, part) for x, part in zip(xs, indices, strict=True)]
    blank = expand.on(rows[0].graph)(np.zeros((), rows[0].dtype), (1, *rows[0].sizes[1:]))
    targets = join([not_negative(flattened(part), "indices") for part in indices], 0)
    return gather(concat([blank, *rows]), last_occurrences(targets))


def dynamic_stitch(
    graph: Graph, indices: Sequence[Any], xs: Sequence[Any], name: Name
) -> SDVariable:
    if not isinstance(indices, list | tuple) or not isinstance(xs, list | tuple):
        raise UsageError("expected a list of indices and a list of tensors")
    if not xs or len(indices) != len(xs):
        raise ArgumentError(
            f"expected indices for each of 1 or more tensors, got {len(indices)} for {len(xs)}"
        )

    def as_indices(part: Any) -> Any:
        is_plain = not any(isinstance(item, SDVariable) for item in as_tuple(part))
        return arrays.as_indices(part) if is_plain and arrays.names_no_dtype(part) else part

    return stitch.on(graph)([*map(as_indices, indices), *xs], name=name)


def _require_counts(x: SDVariable, counts: Sequence[Size]) -> None:
    facts = x.graph.facts
    for count in counts:
        if facts.at_most(0, count) is False:
            raise ShapeError(f"expected repeats of 0 or more, got {facts.current(count)}")


@composite(op_name="repeat_elements", only_moves_data=True)
def repeat(
    x: Operand, repeats: Indices, axis: int | None = None, *, name: Name = None
) -> SDVariable:
    """Each slice along the axis several times in a row. None flattens the input.

    `repeats` is one count for all, or a vector with a count for each.

    >>> SameDiff().repeat([5, 6, 7], [2, 0, 1]).eval().tolist()
    [5, 5, 7]
    """
    x, axis = with_axis(x, axis)
    length = x.sizes[axis]
    if repeats.rank <= 1 and x.graph.facts.equal(product(repeats.sizes), 1):
        (count,) = x.graph.current.elements(repeats)
        _require_counts(x, [count])
        once = regroup(x, with_size(x.sizes, axis, length, 1))
        return merge_axes(expand(once, with_size(x.sizes, axis, length, count)), axis)
    require_shape("repeats", repeats, (length,))
    counts, known = not_negative(repeats, "repeats"), repeats.type.known
    _require_counts(x, [] if known is None else known.tolist())
    total = reduce_sum(counts) if known is None else sum(known.tolist())
    # A result comes from the slice whose index is the number of runs that have ended by then.
    ended = cumsum(tally(ones_like(counts), total + 1, [cumsum(counts)]))
    return gather(x, ended[:-1], axis)
