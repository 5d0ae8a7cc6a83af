"""The loops that cover a space, and the ways to cut them into blocks."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from samediff.backends.native.codegen.loop import SHORT_PACES
from samediff.backends.native.tasks import Axis, Extent, Pointer, footprint
from samediff.backends.regions.loops import Operand
from samediff.compiler.layout import runs
from samediff.graph.sizes import Shape, Size, product, typical

_ENOUGH_ROWS = 16
_FEW_ELEMENTS = 4096
_FEW_LANES = 4


def _cost_as_inner(space: Shape, operands: Sequence[Operand], axis: int) -> tuple[bool, int]:
    """Best is a loop that fills its vectors and gathers nothing, then the least gathering."""
    strides = [operand.view.layout.strides for operand in operands]
    paces = [each[axis] for each in strides if each[axis] not in (0, 1)]
    gathered = sum(pace not in SHORT_PACES for pace in paces)
    run = next(run for run in runs(space, strides) if axis in run)
    length = typical(product(space[run.start : axis + 1]))
    return bool(gathered) or length <= _FEW_LANES, len(paces) + gathered


def is_multiple(size: Size, factor: int) -> bool:
    return size // factor * factor == size


@attrs.frozen
class Nest:
    """Loops without axes of size 1, and merged wherever all operands allow.

    Attributes:
        runs: The axes that each loop covers.
        cuts: Each is the start of a run.
    """

    space: Shape
    strides: Sequence[Shape]
    runs: Sequence[range]
    cuts: Sequence[range]

    @classmethod
    def of(cls, space: Shape, operands: Sequence[Operand]) -> Nest:
        kept = [axis for axis, size in enumerate(space) if size != 1]
        inner = min(
            reversed(kept), key=lambda axis: _cost_as_inner(space, operands, axis), default=None
        )
        kept.sort(key=lambda axis: axis == inner)
        space = tuple(space[axis] for axis in kept) or (1,)
        strides = [tuple(o.view.layout.strides[axis] for axis in kept) or (1,) for o in operands]
        loops = runs(space, strides)

        def collides(cut: range, *, indexed: bool) -> bool:
            pairs = zip(operands, strides, strict=True)
            return any(
                o.reduction and bool(o.indexing) == indexed and s[cut[-1]] == 0 for o, s in pairs
            )

        cuts = dict.fromkeys(cut for run in loops for cut in (run[:1], run))
        usable = [cut for cut in cuts if kept and not collides(cut, indexed=True)]
        count = product(space)
        if typical(count) > _FEW_ELEMENTS:
            usable.sort(key=lambda cut: typical(product(space[i] for i in cut)) < _ENOUGH_ROWS)
        if any(o.reduction and not o.indexing for o in operands):
            # How a reduction is cut decides which accumulators it needs, so that is settled here.
            is_tiny = isinstance(count, int) and count <= _FEW_ELEMENTS
            usable = [cut for cut in usable[:1] if not (is_tiny and collides(cut, indexed=False))]
        return cls(space, strides, loops, usable)

    def _length(self, axes: range) -> Size:
        return product(self.space[axis] for axis in axes)

    @property
    def extents(self) -> Shape:
        return tuple(map(self._length, self.runs))

    def track(self, operand: int) -> Shape:
        return tuple([self.strides[operand][run[-1]] for run in self.runs])

    def extent(self, run: range) -> Extent:
        scales = [self._length(run[len(cut) :]) if cut[0] == run[0] else None for cut in self.cuts]
        return Extent(self._length(run), scales)

    def axis(self, cut: range, lanes: int) -> Axis:
        """The cut, such that the innermost loop's length stays a multiple of `lanes`."""
        last = self.runs[-1]
        is_whole = cut[0] != last[0] or is_multiple(self._length(last[len(cut) :]), lanes)
        return Axis(self._length(cut), 1 if is_whole else lanes)

    def pointer(self, number: int, operand: Operand) -> Pointer:
        view, steps = operand.view, [self.strides[number][cut[-1]] for cut in self.cuts]
        touched = None if operand.indexing else footprint(view.layout)
        reads = not operand.writes or operand.indexing is not None
        return Pointer(
            view.buffer, view.layout.offset, steps, touched, reads, operand.writes, operand.is_piece
        )
