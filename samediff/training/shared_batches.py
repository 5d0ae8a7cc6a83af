"""The batches of one rank among several."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from samediff.distributed.shares import Shard, share_of
from samediff.distributed.team import Team
from samediff.graph.arrays import as_array
from samediff.graph.named import NamedGraph
from samediff.graph.variable import SDVariable
from samediff.training.batches import Arrays, Batch, Batches, Data
from samediff.training.terms import with_examples

SHARDS = "shards"


def batches_of(
    graph: NamedGraph,
    team: Team,
    what: str,
    data: Data | Shard,
    batch_size: int | None,
    in_order: Sequence[SDVariable | str],
    *,
    shuffle: bool = False,
) -> Batches:
    own = data.data if isinstance(data, Shard) else data
    if team.size == 1:
        return Batches(what, own, batch_size, in_order, shuffle=shuffle)
    kind = _Shards if isinstance(data, Shard) else _Shares
    batches = kind(what, own, batch_size, in_order, shuffle=shuffle)
    batches.graph, batches.team = graph, team
    return batches


class _OnRanks(Batches):
    """In an `epoch`, all ranks get equally many batches, of which some may have no examples."""

    graph: NamedGraph
    team: Team

    def _portable(self, batch: Batch, rows: slice | None = None) -> Batch:
        """By name and on the host, to send to another rank."""
        fed, values, count = batch
        names = tuple(getattr(key, "name", key) for key in fed)
        arrays = [*map(as_array, values)]
        if rows is None:
            return names, tuple(arrays), count
        variables = self.graph.resolve_all(fed)
        batched = set(with_examples(variables))
        is_cut = [v in batched and a.ndim > 0 for v, a in zip(variables, arrays, strict=True)]
        count = next((len(a) for a in itertools.compress(arrays, is_cut)), count)
        cut = (a[rows] if has_rows else a for a, has_rows in zip(arrays, is_cut, strict=True))
        return names, tuple(cut), len(range(count)[rows])


class _Shares(_OnRanks):
    """Each rank takes its own rows of arrays. Only the first reads an iterable, as another
    process may shuffle it differently."""

    def epoch(self, seed: int | None = None, skipped: int = 0) -> Iterator[Batch]:
        rank, size = self.team.rank, self.team.size
        if isinstance(self.source, Arrays):
            return self.source.parts(
                self.order(seed), skipped, lambda _, n: share_of(n, rank, size)
            )
        whole = super().epoch(seed, skipped) if rank == 0 else ()
        return self._scattered(map(self._shares, whole))

    def _shares(self, batch: Batch) -> list[Batch | None]:
        batch, size = self._portable(batch, slice(None)), self.team.size
        return [self._portable(batch, share_of(batch[2], rank, size)) for rank in range(size)]

    def whole(self) -> Iterator[Batch]:
        rank, size = self.team.rank, self.team.size
        if isinstance(self.source, Arrays):
            parts = self.source.parts(None, 0, lambda i, n: slice(n * (i % size == rank)))
            return (batch for batch in parts if batch[2])
        batches = map(self._portable, super().epoch() if rank == 0 else ())
        return self._scattered([*group] for group in itertools.zip_longest(*[batches] * size))

    def _scattered(self, groups: Iterator[list[Any]]) -> Iterator[Batch]:
        end: list[Any] = [False] * self.team.size
        while (batch := self.team.scattered(next(groups, end))) is not False:
            if batch is not None:
                yield batch


class _Shards(_OnRanks):
    @property
    def layout(self) -> str:
        return f"{SHARDS} on {self.team.size} ranks"

    @property
    def needs_seed(self) -> bool:
        return True  # Another rank's shard may, and all must draw alike.

    def epoch(self, seed: int | None = None, skipped: int = 0) -> Iterator[Batch]:
        own = super().epoch(seed and seed + self.team.rank, skipped)
        while True:
            batch = next(own, None)
            having = int(self.team.total(np.array([batch is not None], np.int64))[0])
            if not having:
                return
            if having < self.team.size:
                # A rank without a batch still needs what goes whole to each.
                empties = self.team.gathered(batch and self._portable(batch, slice(0)))
                batch = batch or next(filter(None, empties))
            assert batch is not None
            yield batch

    def whole(self) -> Iterator[Batch]:
        return super().epoch()
