"""Grouping a block's chains into launches, and sharing those among the branches of a graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TypeAlias

import attrs

from samediff.backends.cuda.chains import Chain, Order
from samediff.backends.cuda.codegen.kernel import Kernel, write_kernel
from samediff.backends.cuda.sizing import Sizing
from samediff.backends.cuda.tiling import Tiling, tiling_of
from samediff.backends.cuda.work import Convolution, Product, Scan, Sweep, Work, holder
from samediff.backends.regions.buffers import Buffer
from samediff.graph.node import Node

_MOST_SLACK = 2  # The levels that a launch may run beside. Its buffers stay taken meanwhile.


@attrs.frozen
class Passes:
    """A scan whose body is launched anew for each pass."""

    scan: Scan
    launches: Sequence[Launch]


Action: TypeAlias = Kernel | Product | Convolution | Passes


@attrs.define(eq=False)
class Launch:
    """It starts at `level`, and must be done before the one after `end`. Lane 0 is the main one."""

    action: Action
    works: Sequence[Work]
    level: int
    end: int
    lane: int = 0

    @property
    def buffers(self) -> list[Buffer]:
        return [*{holder(touch.buffer): None for work in self.works for touch in work.pointers}]


@attrs.define
class _Bundle:
    """Chains that go into one kernel."""

    chain: Chain
    tilings: list[Tiling]
    end: int


def launches_for(
    works: Sequence[Work], protected: Collection[Buffer], checks: Mapping[Node, int], sizing: Sizing
) -> list[Launch]:
    return _launches(Order(works, protected, sizing), protected, checks, sizing)


def _launches(
    order: Order, protected: Collection[Buffer], checks: Mapping[Node, int], sizing: Sizing
) -> list[Launch]:
    last, uses = max((chain.level for chain in order.chains), default=0), order.first_uses()
    launches: list[Launch] = []
    bundles: dict[tuple[int, int, bool], list[_Bundle]] = defaultdict(list)
    for chain in order.chains:
        level, work = chain.level, chain.members[0]
        end = min(uses.get(chain, last + 1) - 1, level + _MOST_SLACK)
        if isinstance(work, Sweep):
            tiling = tiling_of(chain, order.needs, sizing)
            _add(bundles[level, tiling.threads, end > level], _Bundle(chain, [tiling], end))
            continue
        action = _scan(work, checks, sizing) if isinstance(work, Scan) else work
        launches.append(Launch(action, chain.members, level, end))
    for (level, *_), alike in bundles.items():
        for bundle in alike:
            kernel = write_kernel(bundle.tilings, sizing, checks, protected)
            launches.append(Launch(kernel, bundle.chain.members, level, bundle.end))
    return sorted(launches, key=lambda launch: (launch.level, launch.end))


def _add(bundles: list[_Bundle], new: _Bundle) -> None:
    if bundles and (both := Chain.joining([bundles[-1].chain, new.chain], 0)).fits:
        old = bundles.pop()
        new = _Bundle(both, old.tilings + new.tilings, min(old.end, new.end))
    bundles.append(new)


def _scan(scan: Scan, checks: Mapping[Node, int], sizing: Sizing) -> Action:
    order = Order(scan.body.work, (), sizing)
    if chain := order.as_passes_of(scan):
        return write_kernel([tiling_of(chain, order.needs, sizing)], sizing, checks, ())
    return Passes(scan, _launches(order, (), checks, sizing))


def assign_lanes(launches: Sequence[Launch], count: int) -> None:
    """The main lane takes one launch of each level, which the next waits for anyway."""
    busy_until = [-1] * count
    for launch in launches:
        if launch.end > launch.level or busy_until[0] == launch.level:
            launch.lane = min(range(1, count), key=busy_until.__getitem__)
        for inner in leaves([launch]):
            inner.lane = launch.lane
        busy_until[launch.lane] = max(busy_until[launch.lane], launch.end)


def leaves(launches: Sequence[Launch]) -> Iterator[Launch]:
    """The launches, with those of a body in place of its scan."""
    for launch in launches:
        yield from leaves(launch.action.launches) if isinstance(launch.action, Passes) else [launch]
