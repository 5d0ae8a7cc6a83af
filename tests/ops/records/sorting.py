"""The records of sorting, counting and partitioning."""

import itertools

import numpy as np

from tests.ops.records.common import (
    LABELS,
    MASK,
    SPECIAL,
    Case,
    Record,
    extremes,
    ints,
    structural,
)
from tests.support import normal

MATRIX = normal(3, 5)
NOTHING = ints()
TIES = ints(3, 1, 3, 0, 1, 3)


def argsort(x, axis=-1, descending=False):
    def order(line):
        values, sign = line.tolist(), -1 if descending else 1
        keys = [(True, 0) if np.isnan(v) else (False, sign * v) for v in values]
        return np.array(sorted(range(len(keys)), key=keys.__getitem__), "int64")

    return order(x.ravel()) if axis is None else np.apply_along_axis(order, axis, x)


def sort(x, axis=-1, descending=False):
    return np.take_along_axis(x, argsort(x, axis, descending), axis)


def top_k(x, k, axis=-1, largest=True):
    return [np.take(f(x, axis, largest), range(k), axis) for f in (sort, argsort)]


def tally(weights, length, indices):
    result = np.zeros([int(length)] * len(indices), np.result_type(weights, int))
    for weight, *place in zip(*map(np.ravel, [weights, *indices]), strict=True):
        result[tuple(place)] += weight
    return result


def confusion_matrix(labels, predictions, num_classes=None, weights=None):
    length = num_classes or np.max([labels, predictions], initial=-1) + 1
    return tally(
        np.ones_like(labels) if weights is None else weights, length, [labels, predictions]
    )


def list_diff(x, excluded):
    kept = np.flatnonzero([all(value != other for other in excluded) for value in x])
    return x[kept], kept


def stitch(indices, xs):
    rows = {}
    for part, x in zip(indices, xs, strict=True):
        rows |= {int(part[at]): x[at] for at in np.ndindex(part.shape)}
    blank = np.zeros(xs[0].shape[indices[0].ndim :], xs[0].dtype)
    return np.array([rows.get(i, blank) for i in range(max(rows, default=-1) + 1)])


def last_occurrences(indices):
    places = {index: place for place, index in enumerate(indices, 1)}
    return ints(*(places.get(i, 0) for i in range(max(places) + 1)))


def is_ordered(relation):
    return Record(
        lambda x: all(itertools.starmap(relation, itertools.pairwise(x.flat))),
        [Case(np.sort(normal(6)).reshape(2, 3))],
        [Case(x) for x in (ints(1, 1, 2), TIES, NOTHING, normal(), np.array([0, np.nan]))],
    )


SORT_EDGES = [
    *(
        Case(x, descending=descending)
        for x in (np.roll(SPECIAL, 3), TIES, extremes("int64"))
        for descending in (False, True)
    ),
    Case(MASK, None, descending=True),
    Case(normal(2, 0)),
]
EVERYTHING = {"return_index": True, "return_inverse": True, "return_counts": True}

RECORDS = {
    "sort": Record(sort, [Case(MATRIX, 0, descending=True)], SORT_EDGES),
    "argsort": Record(argsort, [Case(MATRIX)], SORT_EDGES),
    "top_k": Record(
        top_k,
        [Case(MATRIX, 2)],
        [Case(MATRIX, 2, 0, largest=False), Case(TIES, 4), Case(SPECIAL, 11), Case(MATRIX, 0)],
    ),
    "ranking": structural(lambda keys, count: argsort(keys)[..., :count], Case(MATRIX, 3)),
    "searchsorted": Record(
        np.searchsorted,
        [Case(np.sort(normal(4)), MATRIX)],
        [
            Case(np.sort(SPECIAL), SPECIAL),
            Case(np.sort(TIES), TIES, "right"),
            Case(NOTHING, np.array(2)),
        ],
    ),
    "invert_permutation": Record(
        np.argsort, [Case(ints(2, 0, 3, 1))], [Case(NOTHING), Case(ints(1, 0, dtype="uint8"))]
    ),
    "is_non_decreasing": is_ordered(np.less_equal),
    "is_strictly_increasing": is_ordered(np.less),
    # Counting
    "as_rows": Record(lambda x, leading: np.concatenate(x), [Case(normal(2, 3, 2), 2)]),
    "tally": Record(tally, [Case(normal(4), 3, [LABELS, LABELS[::-1]])]),
    "bincount": Record(
        lambda x, weights=None, minlength=0, length=0: np.bincount(x, weights, minlength or length),
        [Case(TIES, normal(6))],
        [Case(TIES, minlength=6), Case(TIES.astype("uint8"), length=5), Case(NOTHING)],
        takes_sizes=True,
    ),
    "confusion_matrix": Record(
        confusion_matrix,
        [Case(LABELS, ints(2, 1, 0, 2), 4, normal(4))],
        [Case(LABELS, ints(3, 1, 0, 3)), Case(NOTHING, NOTHING)],
        takes_sizes=True,
    ),
    "unique": Record(
        np.unique,
        [Case(normal(2, 3), **EVERYTHING)],
        [
            Case(np.tile(SPECIAL, 2), **EVERYTHING),
            Case(TIES, return_counts=True),
            Case(MASK),
            Case(NOTHING, **EVERYTHING),
        ],
        depends_on_data=True,
    ),
    "list_diff": Record(
        list_diff,
        [Case(normal(4), normal(3))],
        [Case(TIES, ints(1, 7)), Case(TIES, NOTHING), Case(SPECIAL, SPECIAL[::2])],
        depends_on_data=True,
    ),
    # Partitioning
    "dynamic_partition": Record(
        lambda x, partitions, count: [x[partitions == i] for i in range(count)],
        [Case(normal(4, 2), ints(1, 0, 1, 1), 2)],
        [Case(normal(2, 2, 3), LABELS.reshape(2, 2), 4), Case(TIES, np.array(1), 2)],
        depends_on_data=True,
    ),
    "last_occurrences": Record(last_occurrences, [Case(TIES)], depends_on_data=True),
    "dynamic_stitch": Record(
        stitch,
        [Case([ints(4, 0), ints(1, 0)], [normal(2, 2), normal(2, 2, seed=1)])],
        [
            Case([LABELS.reshape(2, 2), np.array(3)], [TIES[:4].reshape(2, 2), np.array(9)]),
            Case([NOTHING], [normal(0)]),
        ],
        declare=lambda sd, indices, xs: sd.dynamic_stitch(indices, xs),
        depends_on_data=True,
    ),
    "repeat_elements": Record(
        np.repeat,
        [Case(normal(2, 3), 2, 0), Case(normal(2, 3), ints(2, 0, 1), -1)],
        [
            Case(MASK, np.array(3)),
            Case(TIES, ints(2)),
            Case(normal(3), (0, 3, 0)),
            Case(normal(2), ints(0, 0)),
            Case(normal(0), NOTHING),
        ],
        takes_sizes=True,
    ),
}
