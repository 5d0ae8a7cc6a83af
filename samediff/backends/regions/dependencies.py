"""Which work must wait for which."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Generic, TypeVar

import attrs

from samediff.backends.regions.buffers import Buffer, Touch, W

T = TypeVar("T", bound=Touch)

_MOST_AWAITED = 64


@attrs.frozen(eq=False)
class Dependency(Generic[W, T]):
    """`second` must follow `first`. With pointers, the reason is the memory that they share."""

    first: W
    second: W
    pointers: tuple[T, T] | None = None


def writes_any(touches: Iterable[Touch], storages: Collection[Buffer]) -> bool:
    return any(touch.writes and touch.buffer.storage in storages for touch in touches)


def dependencies(
    touches: Mapping[W, Sequence[T]], protected: Collection[Buffer]
) -> Iterator[Dependency[W, T]]:
    """Among work in an order that can run. Writing `protected` waits for all that may stop.

    Work that waits for a long list stands for that list from then on. Otherwise, many readers of
    a tensor that was joined from many pieces would give a dependency for each pair.
    """
    writes: dict[Buffer, list[tuple[W, T]]] = defaultdict(list)
    reads: dict[Buffer, list[tuple[W, T]]] = defaultdict(list)
    after_writes: dict[Buffer, W] = {}
    stoppers: list[W] = []
    for work, pointers in touches.items():
        for pointer in pointers:
            storage = pointer.buffer.storage
            conflicts = [] if pointer.is_piece else writes[storage]
            for earlier, theirs in conflicts + (reads[storage] if pointer.writes else []):
                yield Dependency(earlier, work, (theirs, pointer))
            if storage in after_writes:
                yield Dependency(after_writes[storage], work)
        if writes_any(pointers, protected):
            yield from (Dependency(stopper, work) for stopper in stoppers)
            if len(stoppers) > _MOST_AWAITED:
                stoppers = [work]
        for pointer in pointers:
            storage = pointer.buffer.storage
            if not pointer.writes and len(writes[storage]) > _MOST_AWAITED:
                writes[storage], after_writes[storage] = [], work
            (writes if pointer.writes else reads)[storage].append((work, pointer))
        if work.may_stop:
            stoppers.append(work)
