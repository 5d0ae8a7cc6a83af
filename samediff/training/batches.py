"""Cutting data into batches."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any, TypeAlias

import numpy as np

from samediff.backends.runner import split_feeds
from samediff.errors import ArgumentError, FeedError, UsageError
from samediff.graph.arrays import is_on_gpu
from samediff.graph.dtypes import Array
from samediff.graph.types import as_integer
from samediff.graph.variable import Feeds, SDVariable

Data: TypeAlias = Feeds | Iterable[Feeds | Sequence[Any]]
Batch: TypeAlias = tuple[tuple[Any, ...], tuple[Any, ...], int]
"""What is fed, the values, and the number of examples."""

# Gathering many small batches at once saves their overhead, and stays in cache.
_BYTES_AT_ONCE = 2**18


def _example_count(values: Iterable[Any]) -> int:
    """The length of the first feed that has one."""
    return next((len(v) for v in values if isinstance(v, list | tuple) or np.ndim(v)), 1)


def as_batch(feeds: Feeds) -> Batch:
    fed, values = split_feeds(feeds)
    return fed, values, _example_count(values)


class Arrays:
    """Batches along the first axis of each array. A 0-d array goes whole to each."""

    def __init__(self, data: Feeds, batch_size: int | None) -> None:
        arrays = {name: v if is_on_gpu(v) else np.asarray(v) for name, v in data.items()}
        whole = {name: array for name, array in arrays.items() if not array.ndim}
        split = {name: array for name, array in arrays.items() if array.ndim}
        lengths = {getattr(name, "name", name): len(array) for name, array in split.items()}
        if len(set(lengths.values())) > 1:
            raise FeedError(f"expected as many examples in each array, got {lengths}")
        self.count = _example_count(arrays.values())
        if not self.count:
            raise FeedError("expected at least one example, got empty arrays")
        self.size = self.count if batch_size is None else as_integer(batch_size, "batch_size")
        if self.size < 1:
            raise ArgumentError(f"expected a batch_size of 1 or more, or None, got {batch_size}")
        self._fed = (*split, *whole)
        self._split, self._whole = split, [*map(itertools.repeat, whole.values())]
        batch_bytes = sum(array.nbytes for array in split.values()) * self.size // self.count
        self._stride = self.size * max(_BYTES_AT_ONCE // max(batch_bytes, 1), 1)

    def __len__(self) -> int:
        return len(range(0, self.count, self.size))

    def batches(self, order: Array | None, skipped: int) -> Iterator[Batch]:
        for start in range(skipped * self.size, self.count, self._stride):
            rows = slice(start, min(start + self._stride, self.count))
            columns = [*map(self._cut, self._rows(order, rows))]
            whole, rest = divmod(rows.stop - start, self.size)
            counts = [self.size] * whole + [rest] * (rest > 0)
            values = zip(*columns, *self._whole, strict=False) if self._fed else [()]
            yield from zip(itertools.repeat(self._fed), values, counts, strict=False)

    def parts(
        self, order: Array | None, skipped: int, choose: Callable[[int, int], slice]
    ) -> Iterator[Batch]:
        """Of each batch, only the rows that are chosen by its number and its length."""
        whole = [*map(next, self._whole)]
        for number in range(skipped, len(self)):
            batch = range(self.count)[number * self.size :][: self.size]
            rows = batch[choose(number, len(batch))]
            chosen = slice(rows.start, rows.stop)
            yield self._fed, (*self._rows(order, chosen), *whole), len(rows)

    def _rows(self, order: Array | None, rows: slice) -> list[Any]:
        return [a[rows] if order is None else _taken(a, order[rows]) for a in self._split.values()]

    def _cut(self, rows: Any) -> list[Any]:
        return [rows[start : start + self.size] for start in range(0, len(rows), self.size)]


def _taken(array: Any, rows: Array) -> Any:
    # `take` is several times as fast as indexing, but would first copy all of a strided array.
    is_dense = isinstance(array, np.ndarray) and array.flags.c_contiguous and array.flags.aligned
    return array.take(rows, 0) if is_dense else array[rows]


class Batches:
    """The batches of a dict of arrays, or of an iterable of dicts or of tuples.

    A tuple feeds the variables `in_order`.
    """

    def __init__(
        self,
        what: str,
        data: Data,
        batch_size: int | None,
        in_order: Sequence[SDVariable | str],
        *,
        shuffle: bool = False,
    ) -> None:
        self._what, self._in_order = what, tuple(in_order)
        if not isinstance(data, Iterable) or isinstance(data, np.ndarray | str):
            raise self._unusable(f"a {type(data).__name__}")
        self.source = Arrays(data, batch_size) if isinstance(data, Mapping) else data
        self._shuffles = shuffle and isinstance(self.source, Arrays) and len(self.source) > 1

    @property
    def needs_seed(self) -> bool:
        return self._shuffles

    @property
    def count(self) -> int | None:
        try:
            return len(self.source) if isinstance(self.source, Sized) else None
        except TypeError:  # PyTorch's DataLoader has the method even where it knows no length.
            return None

    @property
    def layout(self) -> str:
        """What must stay the same for a run to go on in the middle of an epoch."""
        if not isinstance(source := self.source, Arrays):
            return "an iterable of batches"
        order = "shuffled" if self._shuffles else "unshuffled"
        return f"{source.count} {order} examples in batches of {source.size}"

    def require_passes(self, passes: int) -> None:
        if passes > 1 and isinstance(self.source, Iterator):
            raise self.exhausted()

    def exhausted(self) -> FeedError:
        return FeedError(
            f"expected batches from {self._what} in each epoch; "
            "a generator runs only once, so pass a list or another re-iterable"
        )

    def epoch(self, seed: int | None = None, skipped: int = 0) -> Iterator[Batch]:
        if not isinstance(source := self.source, Arrays):
            return map(self._as_batch, itertools.islice(source, skipped, None))
        return source.batches(self.order(seed), skipped)

    def whole(self) -> Iterator[Batch]:
        """As `epoch`, in order, and with each batch on one rank alone."""
        return self.epoch()

    def order(self, seed: int | None) -> Array | None:
        assert isinstance(self.source, Arrays)
        return (
            np.random.default_rng(seed).permutation(self.source.count) if self._shuffles else None
        )

    def _as_batch(self, feeds: Any) -> Batch:
        if hasattr(feeds, "__array__") and not hasattr(feeds, "keys"):
            raise self._unusable(f"a {type(self.source).__name__} of arrays")
        if not isinstance(feeds, list | tuple):
            return as_batch(feeds)
        if len(feeds) != len(self._in_order):
            raise FeedError(
                "expected each batch as a dict by name, or with a value for each of "
                f"{self._names}, got {len(feeds)} values"
            )
        return self._in_order, tuple(feeds), _example_count(feeds)

    @property
    def _names(self) -> list[str]:
        return [v if isinstance(v, str) else v.name for v in self._in_order]

    def _unusable(self, given: str) -> UsageError:
        example = ", ".join(f"{name!r}: ..." for name in self._names)
        return UsageError(
            f"expected {self._what} as a dict of arrays, such as {{{example}}}, "
            f"or an iterable of batches, got {given}"
        )
