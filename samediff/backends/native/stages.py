"""Ordering tasks into stages.

The tasks of a stage are cut alike, and each block of one needs only the same block of those
before it. So a thread takes a block of rows through all of them while it is in cache, and threads
meet only between stages.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import attrs

from samediff.backends.native.tasks import Axis, Command, Control, Label, Pointer, Task, Work
from samediff.backends.regions.buffers import Block, Buffer
from samediff.backends.regions.dependencies import Dependency, dependencies
from samediff.graph.node import Node
from samediff.graph.sizes import Size, typical

_MANY_BYTES = 256 * 1024
_MOST_WORK_LOST = 1 / 8


@attrs.frozen
class Placed:
    """A task, with the number of the axis along which it is cut, if it has any."""

    task: Task
    cut: int | None

    def step(self, pointer: Pointer) -> Size:
        return 0 if self.cut is None else pointer.steps[self.cut]


@attrs.define(eq=False)
class Stage:
    """Tasks that are cut along `extent`, or are all uncut if that is None."""

    extent: Size | None
    members: list[Placed] = attrs.Factory(list)

    @property
    def _cuts(self) -> list[tuple[Task, Axis]]:
        return [(m.task, m.task.axes[m.cut]) for m in self.members if m.cut is not None]

    @property
    def granule(self) -> int:
        return math.lcm(*(axis.granule for _, axis in self._cuts))

    @property
    def least_block(self) -> int:
        """A minor task may get less than it asks for, or it would push the others out of cache.

        At worst it then takes as long for a block as for the one that it wanted.
        """
        work: Counter[int] = Counter()
        for task, axis in self._cuts:
            work[max(axis.least_block, 1)] += typical(task.work)

        def is_enough(block: int) -> bool:
            lost = sum(each * max(wanted / block - 1, 0) for wanted, each in work.items())
            return lost <= _MOST_WORK_LOST * work.total()

        return min(filter(is_enough, work), default=1)


@attrs.frozen
class Hold:
    """Marks that buffers are in use here, at the start or the end of a loop or a branch."""

    buffers: Sequence[Buffer]
    nodes: Sequence[Node]


Item: TypeAlias = Stage | Command | Label | Hold


_Dependency: TypeAlias = Dependency[Work, Pointer]


def schedule(block: Block[Work]) -> Iterator[Item]:
    levels, cuts = _assign_levels(block)
    groups: dict[tuple[int, object], Stage | Control] = {}
    for work in block.work:
        if isinstance(work, Control):
            groups[levels[work], work] = work
            continue
        extent = _extent(work, cuts[work])
        stage = groups.setdefault((levels[work], extent), Stage(extent))
        assert isinstance(stage, Stage)
        stage.members.append(Placed(work, cuts[work]))
    for _, group in sorted(groups.items(), key=lambda item: item[0][0]):
        if isinstance(group, Stage):
            yield group
            continue
        yield (hold := Hold([pointer.buffer.storage for pointer in group.pointers], group.nodes))
        for part in group.code:
            yield from schedule(part) if isinstance(part, Block) else [part]
        yield hold


def _extent(work: Work, cut: int | None) -> Size | None:
    return None if cut is None else work.axes[cut].extent


def is_cut_in_order(pointer: Pointer, extent: Size, step: Size) -> bool:
    """Whether each block touches only its own stretch of the buffer."""
    return extent * step == pointer.buffer.size


def _can_share_stage(
    dependency: _Dependency, first_cut: int | None, second_cut: int | None
) -> bool:
    first, second = dependency.first, dependency.second
    extent = _extent(first, first_cut)
    if dependency.pointers is None or extent != _extent(second, second_cut):
        return False
    if isinstance(first, Control) or isinstance(second, Control):
        return False
    if extent is None or first_cut is None or second_cut is None:
        return True
    a, b = dependency.pointers
    step = a.steps[first_cut]
    if step == 0 or step != b.steps[second_cut] or a.chunk_stride is not None:
        return False
    return is_cut_in_order(a, extent, step) or (
        a.footprint is not None and a.footprint == b.footprint
    )


def _writes_much(work: Work) -> bool:
    written = (pointer.buffer for pointer in work.pointers if pointer.writes)
    return isinstance(work, Task) and any(
        typical(buffer.size) * buffer.dtype.itemsize >= _MANY_BYTES for buffer in written
    )


def _assign_levels(block: Block[Work]) -> tuple[dict[Work, int], dict[Work, int | None]]:
    """Each task goes as early as it can, unless it can then join the stage of its first user.

    Large ones that wait for nothing, such as those that pack weights, go just before that stage.
    At the start, their results would all take room at once, and have left the cache when needed.
    """
    before: dict[Work, list[_Dependency]] = defaultdict(list)
    after: dict[Work, list[_Dependency]] = defaultdict(list)
    protected = {buffer.storage for buffer in block.protected}
    for dependency in dependencies({work: work.pointers for work in block.work}, protected):
        before[dependency.second].append(dependency)
        after[dependency.first].append(dependency)
    levels: dict[Work, int] = {}
    cuts: dict[Work, int | None] = {}

    def options(work: Work) -> Sequence[int | None]:
        return range(len(work.axes)) or [None]

    def earliest(work: Work, cut: int | None) -> int:
        bounds = (
            levels[d.first] + (not _can_share_stage(d, cuts[d.first], cut)) for d in before[work]
        )
        return max(bounds, default=0)

    def latest(work: Work, cut: int | None) -> int:
        return min(
            levels[d.second] - (not _can_share_stage(d, cut, cuts[d.second])) for d in after[work]
        )

    for work in block.work:
        cuts[work] = min(options(work), key=lambda cut: earliest(work, cut))
        levels[work] = earliest(work, cuts[work])
    for work in reversed(block.work):
        first_use = min((levels[d.second] for d in after[work]), default=0)
        if first_use > levels[work]:
            for cut in options(work):
                if latest(work, cut) == first_use:
                    levels[work], cuts[work] = first_use, cut
                    break
            else:
                if not before[work] and _writes_much(work):
                    levels[work] = first_use - 1
    return levels, cuts
