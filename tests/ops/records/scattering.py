"""Reading, writing and reducing at indices."""

import operator

import numpy as np

from tests.ops.records.common import MASK, SPECIAL, Case, Record, ints
from tests.support import normal

COMBINE = {
    None: lambda _, new: new,
    "sum": operator.add,
    "prod": operator.mul,
    "max": np.maximum,
    "min": np.minimum,
}


def gather_nd(x, indices):
    slices = [x[tuple(indices[i])] for i in np.ndindex(indices.shape[:-1])]
    return np.array(slices, x.dtype).reshape(indices.shape[:-1] + x.shape[indices.shape[-1] :])


def reverse_sequence(x, lengths, time_axis=1, batch_axis=0):
    result = x.copy()
    for row, length in zip(
        np.moveaxis(result, (batch_axis, time_axis), (0, 1)), lengths, strict=True
    ):
        row[:length] = row[:length][::-1].copy()
    return result


def scatter(x, indices, updates, axis=0, reduction=None):
    result, before = x.copy(), (slice(None),) * (axis % x.ndim)
    updates = np.broadcast_to(updates, np.take(x, indices, axis).shape)
    for i in np.ndindex(indices.shape):
        place = (*before, indices[i])
        result[place] = COMBINE[reduction](result[place], updates[(*before, *i)])
    return result


def scatter_nd(x, indices, updates, reduction=None):
    result, updates = x.copy(), np.broadcast_to(updates, gather_nd(x, indices).shape)
    for i in np.ndindex(indices.shape[:-1]):
        result[tuple(indices[i])] = COMBINE[reduction](result[tuple(indices[i])], updates[i])
    return result


def segment_reduce(x, segment_ids, num_segments, reduction="sum"):
    lowest, highest = (
        (-np.inf, np.inf) if x.dtype == float else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    )
    reduce = {
        "sum": lambda rows: rows.sum(0, x.dtype),
        "prod": lambda rows: rows.prod(0, x.dtype),
        "max": lambda rows: rows.max(0, initial=lowest),
        "min": lambda rows: rows.min(0, initial=highest),
        "mean": lambda rows: rows.sum(0) / max(len(rows), 1),
        "sqrt_n": lambda rows: rows.sum(0) / max(len(rows), 1) ** 0.5,
    }[reduction]
    return np.stack([reduce(x[segment_ids == i]) for i in range(num_segments)])


# Segments with none, one, two and three zeros, where second derivatives differ in kind.
WITH_ZEROS = np.array([2.0, -3.0, 0.0, 1.5, 0.0, 0.5, 0.0, 0.0, 0.0, 0.0])
ZERO_SEGMENTS = ints(0, 0, 1, 1, 2, 2, 2, 3, 3, 3)
REPEATS = ints(2, 0, -1, 2)

RECORDS = {
    "gather_nd": Record(
        gather_nd,
        [Case(normal(3, 2, 4), ints([1, 0], [-1, 1], [1, 0]))],
        [
            Case(MASK, ints(-1, 2, dtype="int8")),
            Case(normal(3, 2), ints([[2]], [[-3]])),
            Case(normal(2), ints([], [], [])),
        ],
    ),
    "take_along_axis": Record(
        np.take_along_axis,
        [Case(normal(2, 4), ints([3, 3, 0], [-1, 1, 2]), -1)],
        [Case(MASK, ints([2], [0], dtype="uint8"), 0), Case(normal(1, 3), ints([2], [0]), 1)],
    ),
    "reverse_sequence": Record(
        reverse_sequence,
        [Case(normal(3, 4, 2), ints(4, 0, 3))],
        [Case(normal(3, 2, 2), ints(2, 3, dtype="int32"), 0, -1), Case(normal(2, 0), ints(0, 0))],
    ),
    "scatter": Record(
        scatter,
        [
            Case(normal(3, 5), REPEATS, normal(4, 5)),
            Case(normal(2, 3), ints([2, 0], [2, 2]), normal(2, 2), -1, "max"),
        ],
        [
            Case(normal(3), ints(), 1.0),
            Case(MASK, np.array(1), True),
            Case(MASK, REPEATS, MASK[0], 1, "min"),
            Case(normal(3, 19), REPEATS, normal(4, 19), 0, "prod"),
            Case(ints(1, 2, 3, dtype="int8"), REPEATS, ints(-5, 6, 7, 8, dtype="int8"), 0, "sum"),
        ],
    ),
    "scatter_nd": Record(
        scatter_nd,
        [Case(normal(2, 2, 3), ints([1, 0], [-1, 1], [1, 0]), normal(3, 3), "sum")],
        [
            Case(normal(2, 3), ints([1, 2], [0, 0], [1, -1]), normal(3)),
            Case(normal(2, 3), ints(1), 0.5, "min"),
        ],
    ),
    "segment_reduce": Record(
        segment_reduce,
        [
            Case(normal(2, 2, 3), ints([2, 0], [2, 2]), 3, "mean"),
            Case(WITH_ZEROS, ZERO_SEGMENTS, 5, "prod"),
        ],
        [
            Case(SPECIAL, np.arange(11) // 2, 7, "max"),
            Case(normal(0, 2), ints(), 2),
            Case(ints(3, 4, 7), ints(1, 1, 0, dtype="uint8"), 3, "sqrt_n"),
            Case(ints(3, 4, 7, dtype="uint16"), ints(1, 1, 0), 3, "min"),
        ],
    ),
}
