"""Making, rearranging and padding tensors."""

import numpy as np

from tests.ops.records.common import MASK, Case, Record, ints
from tests.support import normal


def flatten(x, start_axis=0, end_axis=-1):
    after = x.shape[end_axis:][1:]
    return x.reshape(*x.shape[:start_axis], -1, *after)


def split(x, parts, axis=0):
    if isinstance(parts, int):
        return np.split(x, parts, axis)
    sizes = [x.shape[axis] - sum(parts) - 1 if size == -1 else size for size in parts]
    return np.split(x, np.cumsum(sizes)[:-1], axis)


def pad(x, widths, mode="constant", value=None):
    return np.pad(x, widths, mode, **({} if value is None else {"constant_values": value}))


def one_hot(indices, depth, axis=-1, dtype=float):
    return np.moveaxis(np.eye(depth, dtype=dtype)[indices], -1, axis)


def sequence_mask(lengths, max_length, dtype=bool):
    rows = [[t < length for t in range(max_length)] for length in lengths.flat]
    return np.array(rows, dtype).reshape(*lengths.shape, max_length)


def sized(reference, cases, edges=()):
    return Record(reference, cases, list(edges), takes_sizes=True)


RECORDS = {
    "size": Record(
        lambda x, axis=None: np.int64(np.size(x, axis)),
        [Case(normal(2, 3))],
        [Case(MASK, -1), Case(normal())],
    ),
    "rank": Record(lambda x: np.int64(x.ndim), [Case(normal(2, 0))], [Case(normal())]),
    "flatten": Record(
        flatten,
        [Case(normal(2, 3, 2), 1)],
        [Case(normal()), Case(MASK), Case(normal(2, 3, 2), 0, -2)],
    ),
    "flip": Record(np.flip, [Case(normal(3, 5), -1)], [Case(MASK), Case(normal(0, 2), (0, 1))]),
    "roll": Record(
        np.roll,
        [Case(normal(3, 5), (-1, 7), (0, 1)), Case(normal(2, 3), np.array(-8))],
        [Case(MASK, 3, (0, -1)), Case(normal(0, 2), 1, 0)],
    ),
    "tile": sized(
        np.tile,
        [Case(normal(2, 3), (2, 1, 2))],
        [Case(MASK, 2), Case(normal(2), ints(2, 0)), Case(normal(), 3)],
    ),
    "split": Record(
        split, [Case(normal(4, 3), 2), Case(normal(2, 5), (2, 0, -1), -1)], [Case(MASK, 1)]
    ),
    "unstack": Record(
        lambda x, axis=0, count=None: list(np.moveaxis(x, axis, 0)),
        [Case(normal(3, 2), -1, 2)],
        [Case(MASK), Case(normal(1))],
    ),
    "pad": sized(
        pad,
        [
            Case(normal(2, 3), ((1, 0), (2, 1)), value=normal()),
            Case(normal(2, 3), ((0, 1), (5, 2)), "reflect"),
        ],
        [
            Case(MASK, (1, 2)),
            Case(normal(0, 2), 1),
            Case(normal(2, 3), ints([1, 0], [0, 2]), "edge"),
            Case(normal(1, 3), (7, 4), "reflect"),
            Case(normal(3), (7, 4), "symmetric"),
            Case(ints(1, 2, 3, dtype="int8"), (7, 4), "wrap"),
        ],
    ),
    "full": sized(
        np.full,
        [Case(ints(2, 2), 0.5)],
        [Case((), True), Case(3, 0.1, dtype="float64"), Case(0, 2)],
    ),
    "zeros": sized(np.zeros, [Case(ints(2, 2))], [Case((0, 3), dtype="int8")]),
    "ones": sized(np.ones, [Case(np.array(3))], [Case((2, 1), dtype="bool")]),
    "eye": sized(
        np.eye, [Case(np.array(3))], [Case(2, 4, 1, dtype="int32"), Case(3, 2, -1), Case(0)]
    ),
    "one_hot": Record(
        one_hot,
        [Case(ints([2, 0], [1, 1]), 3, 1)],
        [Case(np.array(1, "uint8"), 2, dtype="bool"), Case(ints(), 2)],
    ),
    "sequence_mask": Record(
        sequence_mask,
        [Case(ints(0, 2, 9), 3)],
        [Case(ints([1], [2], dtype="uint8"), 2, dtype="float32")],
    ),
    "linspace": Record(
        np.linspace,
        [Case(normal(2), normal(), 4)],
        [Case(1, 2, 1), Case(1, 2, 0), Case(normal(), 3, 5, False)],
    ),
    "progression": Record(
        lambda start, step, count, dtype: np.array([start + i * step for i in range(count)], dtype),
        [Case(np.array(0.5), np.array(-0.25), 3, dtype="float64")],
        [Case(5, -2, 3, dtype="int32"), Case(0, 1, -1, dtype="int64")],
    ),
    "meshgrid": Record(
        lambda xs, indexing="xy": np.meshgrid(*xs, indexing=indexing),
        [Case([normal(2), normal(3)])],
        [Case([normal(2), ints(1, 2, 3), normal(1)], "ij"), Case([normal(2)])],
    ),
}
