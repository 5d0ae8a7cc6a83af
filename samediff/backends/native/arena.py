"""Placing a schedule's buffers in one piece of memory."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import attrs

from samediff.backends.native.blocking import Blocking
from samediff.backends.native.stages import Hold, Item, Placed, Stage, is_cut_in_order
from samediff.backends.native.tasks import LANE_GAP, Pointer
from samediff.backends.regions.buffers import Buffer
from samediff.compiler.memory import Lifetime, MemoryPlan
from samediff.graph.sizes import Size, Symbol, size_of


@attrs.frozen
class Place:
    """A byte offset in the arena. With a `lane_stride`, each lane has room for one block there."""

    offset: Size
    lane_stride: Size | None = None


@attrs.frozen
class _Use:
    position: int
    member: Placed | None = None
    pointer: Pointer | None = None


class Arena:
    """A buffer that never leaves its stage exists one block at a time, and stays in cache.

    Each lane has one room for those, in all stages. Memory that another core has used would first
    have to be taken from it.
    """

    def __init__(self, items: Sequence[Item], blockings: Mapping[Stage, Blocking]) -> None:
        uses: dict[Buffer, list[_Use]] = defaultdict(list)
        for position, item in enumerate(items):
            if isinstance(item, Hold):
                for buffer in item.buffers:
                    uses[buffer].append(_Use(position))
            for member in item.members if isinstance(item, Stage) else ():
                for pointer in member.task.pointers:
                    uses[pointer.buffer.storage].append(_Use(position, member, pointer))

        shared: dict[Buffer, Lifetime] = {}
        local: dict[int, list[Buffer]] = defaultdict(list)
        for buffer, its_uses in uses.items():
            first, last = its_uses[0].position, its_uses[-1].position
            if buffer.register is not None:
                continue
            if first == last and _is_cut_in_order(its_uses):
                local[first].append(buffer)
            else:
                shared[buffer] = Lifetime(
                    (buffer.size + buffer.slack) * buffer.dtype.itemsize, first, last
                )
        _allow_overwriting(shared, uses, lambda use: use.position)

        self._plan = MemoryPlan(list(shared.values()))
        self.places = {buffer: Place(self._plan.offset(life)) for buffer, life in shared.items()}
        self._rooms, self._room_bytes = Symbol(), Symbol()
        self._scratch: list[tuple[MemoryPlan, Symbol]] = []
        for position, buffers in local.items():
            stage = items[position]
            assert isinstance(stage, Stage)
            lifetimes = _block_lifetimes(stage, blockings[stage], buffers, uses)
            plan = MemoryPlan(list(lifetimes.values()))
            self._scratch.append((plan, blockings[stage].lanes))
            for buffer, life in lifetimes.items():
                offset = size_of(self._rooms) + plan.offset(life)
                self.places[buffer] = Place(offset, size_of(self._room_bytes))

    def bind(self, values: dict[Symbol, int], start: int) -> int:
        """Add the offsets to `values`, and return the arena's size."""
        values[self._rooms] = end = self._plan.bind(values, start)
        if not self._scratch:
            return end
        room = values[self._room_bytes] = LANE_GAP + max(p.bind(values) for p, _ in self._scratch)
        return end + room * max(values[lanes] for _, lanes in self._scratch)


def _is_cut_in_order(uses: Iterable[_Use]) -> bool:
    return all(
        use.member
        and use.pointer
        and use.member.cut is not None
        and use.pointer.chunk_stride is None
        and use.member.step(use.pointer) != 0
        and is_cut_in_order(
            use.pointer, use.member.task.axes[use.member.cut].extent, use.member.step(use.pointer)
        )
        for use in uses
    )


def _block_lifetimes(
    stage: Stage, blocking: Blocking, buffers: Sequence[Buffer], uses: Mapping[Buffer, list[_Use]]
) -> dict[Buffer, Lifetime]:
    order = {member.task: position for position, member in enumerate(stage.members)}

    def position(use: _Use) -> int:
        assert use.member
        return order[use.member.task]

    lifetimes = {}
    for buffer in buffers:
        first, last = uses[buffer][0], uses[buffer][-1]
        assert first.member
        assert first.pointer
        size = (
            size_of(blocking.block_rows) * first.member.step(first.pointer) * buffer.dtype.itemsize
        )
        lifetimes[buffer] = Lifetime(size, position(first), position(last))
    _allow_overwriting(lifetimes, uses, position)
    return lifetimes


def _last_together(uses: Sequence[_Use], position: Callable[[_Use], int]) -> Iterator[_Use]:
    last = position(uses[-1])
    return itertools.takewhile(lambda use: position(use) == last, reversed(uses))


def _allow_overwriting(
    lifetimes: Mapping[Buffer, Lifetime],
    uses: Mapping[Buffer, list[_Use]],
    position: Callable[[_Use], int],
) -> None:
    """Let a task write over an input, if at that position nothing else touches the input."""
    for buffer, lifetime in lifetimes.items():
        member = uses[buffer][0].member
        pairs = member.task.overwritable if member else ()
        safe = [read for read, written in pairs if written.buffer.storage is buffer]
        for old in dict.fromkeys(read.buffer.storage for read in safe):
            if old in lifetimes and lifetimes[old].last == lifetime.first:
                final = _last_together(uses[old], position)
                if all(
                    use.member is member and any(use.pointer is p for p in safe) for use in final
                ):
                    lifetime.may_replace.append(lifetimes[old])
