"""Ordering work into levels, and joining sweeps into chains that need no launch between them."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence

import attrs

from samediff.backends.cuda.sizing import Sizing
from samediff.backends.cuda.work import Row, Scan, Sweep, Work
from samediff.backends.regions.buffers import Buffer, Touch
from samediff.backends.regions.dependencies import dependencies, writes_any
from samediff.graph.sizes import Expr, nested_expressions

MOST_ARGUMENTS = 480  # A kernel's take 4 KB at most.
MOST_SWEEPS = 96  # Compile time grows faster than a kernel's size.
_LAUNCH = 1500  # Nanoseconds that a further kernel adds to a graph.


@attrs.define(eq=False)
class Chain:
    """Sweeps that each block of threads runs one after the other, on its own share of them.

    All of them fall into `groups` equal stretches, of which none needs another's results. Work
    that is no sweep is a chain by itself.

    Attributes:
        arguments: What its code may need to be given.
        scan: If set, the members are its body, and each block runs all passes.
    """

    members: list[Work]
    groups: int = 0
    work: float = 0
    arguments: set[object] = attrs.Factory(set)
    level: int = 0
    scan: Scan | None = None

    @classmethod
    def of(cls, work: Work, sizing: Sizing) -> Chain:
        if not isinstance(work, Sweep):
            return cls([work])
        measure = sizing.measure(work)
        return cls([work], measure.outputs, measure.work, set(_arguments(work)))

    @classmethod
    def joining(cls, parts: Sequence[Chain], groups: int) -> Chain:
        return cls(
            [member for part in parts for member in part.members],
            math.gcd(groups, *(part.groups for part in parts)),
            sum(part.work for part in parts),
            set().union(*(part.arguments for part in parts)),
        )

    @property
    def fits(self) -> bool:
        return len(self.members) <= MOST_SWEEPS and len(self.arguments) <= MOST_ARGUMENTS

    def time(self, sizing: Sizing) -> float:
        return self.work / min(self.groups, sizing.processors)


def _arguments(sweep: Sweep) -> Iterator[object]:
    yield from ((sweep, name) for name in ("outputs", "share", "length", "chunk"))
    for operand in sweep.loop.operands:
        storage, layout, indexing = operand.buffer.storage, operand.view.layout, operand.indexing
        yield storage
        yield from nested_expressions((layout.shape, layout.strides, layout.offset))
        yield from nested_expressions(indexing and (indexing.stride, indexing.length))
        if isinstance(storage, Row) and isinstance(storage.step, Expr):
            yield storage.step


class Order:
    """The chains of a block. Those of one level can run side by side.

    Attributes:
        needs: For each work, what must precede it, with the groups in which it does so alone.
    """

    def __init__(
        self, works: Sequence[Work], protected: Collection[Buffer], sizing: Sizing
    ) -> None:
        self._sizing = sizing
        self._position = {work: position for position, work in enumerate(works)}
        self.needs = _dependencies(works, protected, sizing)
        self.chain_of: dict[Work, Chain] = {}
        floor = None
        for work in works:
            is_update = writes_any(work.pointers, protected)
            if floor is None and is_update:
                # All updates go together at the end, where they hold up nothing.
                floor = max((chain.level + 1 for chain in self.chain_of.values()), default=0)
            self._place(work, floor if floor and is_update else 0)
        self.chains = list(dict.fromkeys(self.chain_of.values()))
        self._delay_sources()

    def _place(self, work: Work, floor: int) -> None:
        own, needs = Chain.of(work, self._sizing), self.needs[work]
        level = max((self.chain_of[earlier].level for earlier in needs), default=-1)
        latest = {e: groups for e, groups in needs.items() if self.chain_of[e].level == level}
        parts = [*dict.fromkeys(self.chain_of[earlier] for earlier in latest), own]
        own.level = max(level + 1, floor)
        if level >= floor and all(latest.values()):
            joined = Chain.joining(parts, math.gcd(*latest.values()))
            apart = max(part.time(self._sizing) for part in parts[:-1]) + own.time(self._sizing)
            if joined.fits and joined.time(self._sizing) <= apart + _LAUNCH:
                joined.members.sort(key=self._position.__getitem__)
                own, joined.level = joined, level
        self.chain_of.update(dict.fromkeys(own.members, own))

    def first_uses(self) -> dict[Chain, int]:
        """The earliest level that waits for each chain, if any does."""
        uses: dict[Chain, int] = {}
        for work, needs in self.needs.items():
            user = self.chain_of[work]
            for chain in {self.chain_of[earlier] for earlier in needs} - {user}:
                uses[chain] = min(uses.get(chain, user.level), user.level)
        return uses

    def _delay_sources(self) -> None:
        """What needs nothing, such as zeros, should not take up memory from the start."""
        for chain, first_use in self.first_uses().items():
            if chain.level == 0:
                chain.level = first_use - 1

    def as_passes_of(self, scan: Scan) -> Chain | None:
        """The whole scan as one chain, unless launching its body for each pass is faster."""
        if not all(chain.groups for chain in self.chains):
            return None
        groups = math.gcd(*(groups for needs in self.needs.values() for groups in needs.values()))
        joined = Chain.joining(self.chains, groups)
        joined.members.sort(key=self._position.__getitem__)
        joined.scan = scan
        levels = 1 + max(chain.level for chain in self.chains)
        apart = sum(chain.time(self._sizing) for chain in self.chains) + 2 * levels * _LAUNCH
        return joined if joined.fits and joined.time(self._sizing) <= apart else None


def _dependencies(
    works: Sequence[Work], protected: Collection[Buffer], sizing: Sizing
) -> dict[Work, dict[Work, int]]:
    """Where the number of groups is 0, the two cannot be in one kernel."""
    touches = {work: work.pointers for work in works}
    groups = {(work, t): _groups(work, t, sizing) for work in works for t in touches[work]}
    needs: dict[Work, dict[Work, int]] = {work: {} for work in works}
    for dependency in dependencies(touches, protected):
        earlier, found, shared = dependency.first, needs[dependency.second], 0
        if pair := dependency.pointers:
            theirs, own = groups[earlier, pair[0]], groups[dependency.second, pair[1]]
            shared = own and theirs and math.gcd(own, theirs, found.get(earlier, 0))
        found[earlier] = shared
    return needs


def _groups(work: Work, touch: Touch, sizing: Sizing) -> int:
    return sizing.groups(work, touch) if isinstance(work, Sweep) else 0
