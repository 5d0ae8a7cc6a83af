"""Dividing batches among ranks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import attrs


@attrs.frozen
class Shard:
    """Marks data as this rank's own part of the whole. Shards may differ in length.

    Each step takes one batch from every rank that has any left, so `batch_size` is each rank's.
    """

    data: Mapping[Any, Any] | Iterable[Any]


def share_of(count: int, rank: int, size: int) -> slice:
    """A rank's rows. Earlier ranks get any that are left over."""
    each, extra = divmod(count, size)
    start = rank * each + min(rank, extra)
    return slice(start, start + each + (rank < extra))
