"""What is known about a region's work once its sizes are: how long it takes, and how it splits.

Times are rough nanoseconds, from an H100. They choose between schedules, and change no result
beyond the order of a sum.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable

import attrs

from samediff.backends.cuda.work import Row, Sweep
from samediff.backends.regions.buffers import Buffer, Touch
from samediff.backends.regions.loops import Operand
from samediff.graph import sizes
from samediff.graph.sizes import Size, SizeValues, Symbol

VECTOR_BYTES = 16

_COALESCED = 16  # Neighbouring elements that a block should read together.
_SHARING = 128
_OPERATIONS_PER_NS = 100  # Of one multiprocessor, like the next.
_CACHE_BYTES_PER_NS = 80
_COSTS = {  # In simple operations.
    **dict.fromkeys(["divide", "sqrt", "exp"], 10),
    **dict.fromkeys(["expm1", "log", "log1p", "sin", "cos", "atan", "tanh", "erf", "erfc"], 25),
    **dict.fromkeys(["floordiv", "floormod", "pow"], 80),
}


@attrs.frozen
class Measure:
    """A sweep in numbers.

    Attributes:
        length: The points behind each output.
        is_along_reduced: Whether neighbours in memory belong to the same output.
        work: Its time on one multiprocessor.
        least_share: The outputs that a block needs in order to read memory at full speed.
    """

    outputs: int
    length: int
    is_along_reduced: bool
    work: float
    least_share: int

    @property
    def points(self) -> int:
        return self.outputs * max(self.length, 1)


class Sizing:
    """The sizes of one call, on a device with this many multiprocessors."""

    def __init__(self, values: SizeValues, processors: int, unaligned: Collection[Buffer]) -> None:
        self.values = dict(values)
        self.processors = processors
        self._unaligned = unaligned
        self._numbers: dict[Size, int] = {}
        self._measures: dict[Sweep, Measure] = {}

    def __call__(self, size: Size) -> int:
        if isinstance(size, int):
            return size
        if size not in self._numbers:
            self._numbers[size] = sizes.evaluate(size, self.values)
        return self._numbers[size]

    def count(self, shape: Iterable[Size]) -> int:
        return math.prod(map(self, shape))

    def open(self, number: int) -> Size:
        """The number as a size that kernels take as an argument, and so need no new code for."""
        self.values[symbol := Symbol()] = number
        return sizes.size_of(symbol)

    def alignment(self, buffer: Buffer) -> int:
        """In bytes, up to those of a vector."""
        storage, itemsize = buffer.storage, buffer.dtype.itemsize
        if isinstance(storage, Row):
            moves = math.gcd(self(storage.offset), self(storage.step)) * itemsize
            return math.gcd(self.alignment(storage.whole), moves)
        return itemsize if storage in self._unaligned else VECTOR_BYTES

    def measure(self, sweep: Sweep) -> Measure:
        if sweep not in self._measures:
            self._measures[sweep] = self._measure(sweep)
        return self._measures[sweep]

    def _measure(self, sweep: Sweep) -> Measure:
        loop, outputs = sweep.loop, self.count(sweep.kept)
        length = self.count(sweep.reduced) if sweep.chunk is None else self(sweep.chunk)
        moving = [o.view.layout.strides for o in loop.operands if not o.reduction]

        def scattered(axis: int) -> int:
            return sum(self(strides[axis]) not in (0, 1) for strides in moving)

        has_kept = sweep.kept_rank > (sweep.chunk is not None)
        is_along_reduced = bool(sweep.reduced) and (
            not has_kept or scattered(-1) < scattered(sweep.kept_rank - 1)
        )
        operations = sum(_COSTS.get(step.op_name, 1) for step in loop.code) + 2 * len(moving)
        points = outputs * max(length, 1)
        moved = sum(
            min(points, self(o.buffer.size)) * o.buffer.dtype.itemsize for o in loop.operands
        )
        work = points * operations / _OPERATIONS_PER_NS + moved / _CACHE_BYTES_PER_NS
        # The rows of a weight's gradient share its right operand, if one block has several.
        is_shared = sweep.is_product and length >= _SHARING and moving[0][-1] != 1
        neighbours = outputs if sweep.chunk is None else self.count(sweep.kept[1:])
        together = min(_SHARING if is_shared else _COALESCED, neighbours)
        least_share = 1 if is_along_reduced else together
        return Measure(outputs, length, is_along_reduced, work, least_share)

    def groups(self, sweep: Sweep, touch: Touch) -> int:
        """Into how many equal stretches the outputs fall, each with that stretch of the buffer."""
        if not isinstance(touch, Operand) or touch.indexing:
            return 1
        layout, total = touch.view.layout, self(touch.buffer.storage.size)
        axes = [(self(n), self(s)) for n, s in zip(layout.shape, layout.strides, strict=True)]
        found = count = 1
        for axis, (extent, stride) in enumerate(axes[: sweep.kept_rank]):
            count *= extent
            if extent == 1:
                continue
            if count * stride != total:
                break
            reaches = [(n - 1) * s for n, s in axes[axis + 1 :]]
            low, high = (self(layout.offset) + sum(f(r, 0) for r in reaches) for f in (min, max))
            found = count if low >= 0 and high < stride else found
        return found
