"""Sharing memory between buffers that are not needed at the same time."""

from __future__ import annotations

import bisect
import heapq
from collections.abc import Sequence

import attrs

from samediff.graph import sizes
from samediff.graph.sizes import Size, Symbol

ALIGNMENT = 64


@attrs.define(eq=False)
class Lifetime:
    """A need for bytes from one position in a schedule to another, both included.

    `may_replace` lists those that end where this begins, and whose memory it may write over.
    """

    size: Size
    first: int
    last: int
    may_replace: list[Lifetime] = attrs.Factory(list)


@attrs.define(eq=False)
class _Slot:
    offset: Symbol
    sizes: set[Size]
    typical: int
    holder: Lifetime


class MemoryPlan:
    """Decides once who shares with whom. Offsets follow by arithmetic when sizes are bound."""

    def __init__(self, lifetimes: Sequence[Lifetime]) -> None:
        self._slots: list[_Slot] = []
        self._slot_of: dict[Lifetime, _Slot] = {}
        free: list[_Slot] = []
        busy: list[tuple[int, int, Lifetime]] = []
        for number, lifetime in enumerate(sorted(lifetimes, key=lambda item: item.first)):
            while busy and busy[0][0] < lifetime.first:
                ended = heapq.heappop(busy)[2]
                if self._slot_of[ended].holder is ended:
                    bisect.insort(free, self._slot_of[ended], key=lambda slot: slot.typical)
            slot = self._slot_of[lifetime] = self._choose(lifetime, free)
            slot.holder = lifetime
            slot.sizes.add(lifetime.size)
            slot.typical = max(slot.typical, sizes.typical(lifetime.size))
            heapq.heappush(busy, (lifetime.last, number, lifetime))

    def _choose(self, lifetime: Lifetime, free: list[_Slot]) -> _Slot:
        for old in lifetime.may_replace:
            if old in self._slot_of and self._slot_of[old].holder is old:
                return self._slot_of[old]
        wanted = sizes.typical(lifetime.size)
        # The latest of the best fits, as it is the likeliest to be in cache.
        above = bisect.bisect_left(free, wanted, key=lambda slot: slot.typical)
        if above < len(free) and free[above].typical <= 4 * wanted:
            fit = free[above].typical
            return free.pop(bisect.bisect_right(free, fit, key=lambda slot: slot.typical) - 1)
        if above and 2 * free[above - 1].typical >= wanted:
            return free.pop(above - 1)
        self._slots.append(_Slot(Symbol(), set(), 0, lifetime))
        return self._slots[-1]

    def offset(self, lifetime: Lifetime) -> Size:
        return sizes.size_of(self._slot_of[lifetime].offset)

    def bind(self, values: dict[Symbol, int], start: int = 0, alignment: int = ALIGNMENT) -> int:
        """Add the offsets to `values`, and return where the memory ends."""
        for slot in self._slots:
            values[slot.offset] = start
            largest = max(sizes.evaluate(size, values) for size in slot.sizes)
            lines = sizes.ceil_divide(largest, alignment)
            # An odd number of cache lines keeps equal buffers out of each other's cache sets.
            start += (lines | 1) * alignment
        return start
