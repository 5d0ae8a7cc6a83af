"""Cutting data into batches."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any, TypeAlias

import numpy as np

from samediff.errors import ArgumentError, FeedError, UsageError
from samediff.graph.arrays import is_on_gpu
from samediff.graph.types import as_integer
from samediff.graph.variable import Feeds

Data: TypeAlias = Feeds | Iterable[Feeds]


def example_count(feeds: Feeds) -> int:
    """The length of the first feed that has one."""
    return next((len(value) for value in feeds.values() if np.ndim(value)), 1)


class ArrayBatches:
    """Batches along the first axis of each array. A 0-d array goes whole to each."""

    def __init__(
        self, data: Feeds, batch_size: int | None, shuffle: np.random.Generator | None
    ) -> None:
        arrays = {name: v if is_on_gpu(v) else np.asarray(v) for name, v in data.items()}
        self._whole = {name: array for name, array in arrays.items() if not array.ndim}
        self._split = {name: array for name, array in arrays.items() if array.ndim}
        lengths = {getattr(name, "name", name): len(array) for name, array in self._split.items()}
        if len(set(lengths.values())) > 1:
            raise FeedError(f"expected as many examples in each array, got {lengths}")
        self._count = example_count(arrays)
        if not self._count:
            raise FeedError("expected at least one example, got empty arrays")
        self._batch_size = (
            self._count if batch_size is None else as_integer(batch_size, "batch_size")
        )
        if self._batch_size < 1:
            raise ArgumentError(f"expected a batch_size of 1 or more, or None, got {batch_size}")
        self._shuffle = shuffle if self._batch_size < self._count else None

    def __len__(self) -> int:
        return len(range(0, self._count, self._batch_size))

    def __iter__(self) -> Iterator[Feeds]:
        order = self._shuffle.permutation(self._count) if self._shuffle else None
        for start in range(0, self._count, self._batch_size):
            rows: Any = slice(start, start + self._batch_size)
            rows = rows if order is None else order[rows]
            yield {name: array[rows] for name, array in self._split.items()} | self._whole


def batches_of(
    data: Data, batch_size: int | None, shuffle: np.random.Generator | None
) -> Iterable[Feeds]:
    if isinstance(data, Mapping):
        return ArrayBatches(data, batch_size, shuffle)
    if not isinstance(data, Iterable) or isinstance(data, np.ndarray | str):
        raise UsageError(
            f"expected a dict of arrays or an iterable of dicts, got a {type(data).__name__}"
        )
    return data


def batch_count(batches: Iterable[Feeds]) -> int | None:
    return len(batches) if isinstance(batches, Sized) else None
