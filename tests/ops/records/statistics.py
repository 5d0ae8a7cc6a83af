"""The records of products, norms, distances and moments."""

import numpy as np
import scipy.spatial.distance
import scipy.special

from tests.ops.records.common import (
    MASK,
    OVER_NOTHING,
    SEVERAL_AXES,
    SPECIAL,
    Case,
    Record,
    ints,
    positive,
    structural,
)
from tests.support import normal

ROWS = Case(normal(3, 5), axis=-1, keepdims=True)
SMALL_INTEGERS = ints(100, -7, 3, dtype="int8")
SPECIAL_COLUMNS = Case(np.stack([SPECIAL, np.ones(11)]), axis=0)
ZEROS = np.array([[2.0, 0.0, -1.5, 0.5], [0.0, 3.0, 0.0, 2.0]])
A, B = normal(3, 5), normal(5, seed=1)


def on_floats(reference, *edges):
    def of_floats(x, *args, **options):
        return reference(x.astype(float), *args, **options)

    return Record(of_floats, [SEVERAL_AXES], [ROWS, Case(normal()), Case(SMALL_INTEGERS), *edges])


def norm(order):
    def reference(x, axis=None, keepdims=False):
        if order == np.inf:
            return np.max(abs(x), axis, keepdims=keepdims, initial=0)
        return np.sum(abs(x) ** order, axis, keepdims=keepdims)

    return on_floats(reference, SPECIAL_COLUMNS, OVER_NOTHING)


def distance(of_vectors, a=A, b=B, edges=()):
    def reference(a, b, axis=None, keepdims=False):
        pair = np.broadcast_arrays(a.astype(float), b.astype(float))
        if axis is None:
            return np.float64(of_vectors(*map(np.ravel, pair)))
        lines = [np.moveaxis(x, axis, -1) for x in pair]
        result = np.vectorize(of_vectors, [float], signature="(n),(n)->()")(*lines)
        return np.expand_dims(result, axis) if keepdims else result

    bytes_ = Case(ints(1, 200, 0, dtype="uint8"), ints(3, 200, 7, dtype="uint8"))
    edges = [Case(a, b), Case(a, b, axis=0, keepdims=True), bytes_, *edges]
    return Record(reference, [Case(a, b, axis=1)], edges)


def running(function, neutral):
    def reference(x, axis=0, exclusive=False, reverse=False):
        x, axis = (x.ravel(), 0) if axis is None else (x, axis)
        lines = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
        result = function(lines, 0)
        if exclusive:
            result = np.roll(result, 1, 0)
            result[:1] = neutral
        return np.moveaxis(result[:: -1 if reverse else 1], 0, axis)

    return reference


RUNNING = {"sum": running(np.cumsum, 0), "prod": running(np.cumprod, 1)}
RUNNING_EDGES = [
    Case(ZEROS),
    Case(ZEROS, None, reverse=True),
    Case(ZEROS, 1, exclusive=True),
    Case(normal(0, 2), exclusive=True),
    Case(SMALL_INTEGERS),
    Case(MASK),
    SPECIAL_COLUMNS,
]


def recurrence(terms, links, axis, reverse):
    result = terms.copy()
    rows, factors = (np.moveaxis(x, axis, 0)[:: -1 if reverse else 1] for x in (result, links))
    for i, factor in enumerate(factors):
        rows[i + 1] += factor * rows[i]
    return result


def clipped(per_element):
    def reference(x, max_norm, axis=None):
        lengths = np.sqrt(np.sum(x * x, axis, keepdims=True))
        return x / np.maximum(1, lengths / (x.size / lengths.size) ** per_element / max_norm)

    rows = np.array([[3.0, -4.0, 1.0], [0.1, 0.2, -0.1], [0.0, 0.0, 0.0]])
    return Record(reference, [Case(rows, 1.0, axis=1)], [Case(rows, 0.5), Case(rows, np.inf)])


def jaccard(a, b):
    union = np.maximum(a, b).sum()
    return 1 - np.minimum(a, b).sum() / union if union else 0


def standardized(x, axis=None, ddof=0):
    scaled = (x - x.mean(axis, keepdims=True)) / x.std(axis, ddof=ddof, keepdims=True)
    return np.where(np.ptp(x, axis, keepdims=True) == 0, 0, scaled)


def normalized_moments(count, total, squares, shift=0):
    return shift + total / count, (count * squares - total**2) / count**2


def found_at(end):
    def in_line(line):
        return np.flatnonzero(line)[end] if line.any() else -1

    def reference(x, axis=None, keepdims=False):
        if axis is None:
            return np.int64(in_line(x))
        result = np.apply_along_axis(in_line, axis, x)
        return np.expand_dims(result, axis) if keepdims else result

    edges = [Case(SPECIAL), Case(np.zeros(3)), OVER_NOTHING, Case(ZEROS, axis=0, keepdims=True)]
    return Record(reference, [Case(MASK, axis=1)], edges)


def is_max(x, axis=None):
    lines, along = (x.ravel(), 0) if axis is None else (x, axis)
    result = np.zeros(lines.shape, bool)
    np.put_along_axis(result, lines.argmax(along, keepdims=True), True, along)
    return result.reshape(x.shape)


RECORDS = {
    "argmin": Record(np.argmin, [ROWS], [SPECIAL_COLUMNS, Case(MASK), Case(ints(3, 1, 1))]),
    "is_max": Record(is_max, [Case(A, axis=1)], [SPECIAL_COLUMNS, Case(MASK), Case(normal())]),
    "first_index": found_at(0),
    "last_index": found_at(-1),
    "countNonZero": Record(
        np.count_nonzero, [Case(MASK, axis=1)], [Case(SPECIAL), OVER_NOTHING, SEVERAL_AXES]
    ),
    # Products
    "reduce_prod": Record(
        np.prod,
        [SEVERAL_AXES, Case(ZEROS, axis=1), Case(normal())],
        [ROWS, OVER_NOTHING, SPECIAL_COLUMNS, Case(SMALL_INTEGERS), Case(MASK, axis=0)],
    ),
    "product_along": structural(lambda x, axes: x.prod(axes, keepdims=True), Case(ZEROS, (0,))),
    "cumsum": Record(RUNNING["sum"], [Case(A, -1, exclusive=True, reverse=True)], RUNNING_EDGES),
    "cumprod": Record(
        RUNNING["prod"],
        [Case(ZEROS, 1), Case(ZEROS.T, exclusive=True, reverse=True), Case(normal(0, 2))],
        RUNNING_EDGES,
    ),
    "accumulate": structural(
        lambda x, kind, *options: RUNNING[kind](x, *options),
        Case(ZEROS, "prod", 1, True, False),
        Case(ZEROS, "prod", 1, False, True),
    ),
    "recurrence": structural(recurrence, Case(normal(2, 7), normal(2, 6), 1, True)),
    # Norms and distances
    "reduce_norm1": norm(1),
    "reduce_sqnorm": norm(2),
    "reduce_normmax": norm(np.inf),
    "dot": Record(
        lambda a, b, **options: np.sum(a * b.astype(np.result_type(b, int)), **options),
        [Case(A, B, axis=1)],
        [Case(A, B), Case(SMALL_INTEGERS, SMALL_INTEGERS)],
    ),
    "manhattan": distance(scipy.spatial.distance.cityblock),
    "euclidean": distance(scipy.spatial.distance.euclidean),
    "cosinedistance": distance(scipy.spatial.distance.cosine),
    "cosinesimilarity": distance(
        lambda a, b: 1 - scipy.spatial.distance.cosine(a, b) if a.any() else 0,
        edges=[Case(np.zeros(5), B), Case(A, normal(3, 1), axis=1)],
    ),
    "jaccarddistance": distance(
        jaccard, abs(A), abs(B), [Case(MASK, MASK[0], axis=1), Case(np.zeros(2), np.zeros(2))]
    ),
    "hammingdistance": distance(
        scipy.spatial.distance.hamming, edges=[Case(ZEROS, ZEROS[0]), Case(MASK, MASK[0], axis=1)]
    ),
    "clip_by_norm": clipped(per_element=False),
    "clip_by_average_norm": clipped(per_element=True),
    # Moments and entropies
    "var": on_floats(np.var, Case(A, axis=0, ddof=1), SPECIAL_COLUMNS),
    "std": on_floats(np.std, Case(A, axis=0, ddof=1), SPECIAL_COLUMNS),
    "moments": on_floats(lambda x, **options: (x.mean(**options), x.var(**options))),
    "normalize_moments": Record(
        normalized_moments,
        [Case(4, normal(3), positive(3), normal(3, seed=1))],
        [Case(ints(2, 5, 3), normal(3), positive(3))],
    ),
    "standardize": Record(
        standardized, [Case(A, axis=1)], [Case(A, ddof=1), Case(np.full((2, 3), 0.1), axis=1)]
    ),
    "reduce_logsumexp": on_floats(
        scipy.special.logsumexp, SPECIAL_COLUMNS, Case(np.full(2, -np.inf)), OVER_NOTHING
    ),
    "entropy": Record(
        lambda p, base=np.e, **options: scipy.special.entr(p).sum(**options) / np.log(base),
        [Case(positive(3, 5), axis=1, base=2)],
        [Case(abs(ZEROS))],
    ),
}
