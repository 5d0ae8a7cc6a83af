"""The kinds of work in a region on the GPU."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

import attrs

from samediff.backends.regions.buffers import Block, Buffer, Touch, View
from samediff.backends.regions.loops import Loop
from samediff.graph.dtypes import DType
from samediff.graph.node import Node
from samediff.graph.sizes import Shape, Size, Symbol
from samediff.ops.primitives.convolve import Geometry
from samediff.ops.primitives.reduce import Reduction, accumulator_dtype


@attrs.define(eq=False, kw_only=True)
class Row(Buffer):
    """The part of `whole` that a scan is at: `step` elements further on with each pass."""

    whole: Buffer
    offset: Size
    step: Size
    counter: Symbol


def holder(buffer: Buffer) -> Buffer:
    """The buffer whose memory this one is, or is a row of."""
    storage = buffer.storage
    return holder(storage.whole) if isinstance(storage, Row) else storage


@attrs.frozen(eq=False)
class Use:
    """Any or all of a buffer is read, or written."""

    buffer: Buffer
    writes: bool = False
    is_piece = False


@attrs.define(eq=False, slots=False)
class Sweep:
    """A loop whose reductions are all over its last axes, from `kept_rank` on.

    Each point of the other axes is an *output*, which a group of threads computes.

    Attributes:
        is_product: It sums products, which it does in their own dtype.
        chunk: If set, the first axis counts stretches of this many of the reduced points.
    """

    loop: Loop
    kept_rank: int
    is_product: bool = False
    chunk: Size | None = None
    nodes: Sequence[Node] = ()

    @property
    def kept(self) -> Shape:
        return self.loop.space[: self.kept_rank]

    @property
    def reduced(self) -> Shape:
        return self.loop.space[self.kept_rank :]

    def accumulator(self, reduction: Reduction, value: int) -> DType:
        dtype = self.loop.code[value].dtype
        return dtype if self.is_product else accumulator_dtype(reduction, dtype)

    @functools.cached_property
    def pointers(self) -> Sequence[Touch]:
        return [*self.loop.operands, *map(Use, self.loop.awaited)]

    @property
    def overwritable(self) -> Sequence[tuple[Touch, Touch]]:
        # A single number is better copied at the end, so that its readers need not wait till then.
        operands = self.loop.operands
        return [(operands[a], operands[b]) for a, b in self.loop.in_step() if self.loop.space]

    @property
    def may_stop(self) -> bool:
        return bool(self.loop.checks)


class _LibraryWork:
    result: View
    operands: Sequence[View]

    overwritable: Sequence[tuple[Touch, Touch]] = ()
    may_stop = False
    nodes: Sequence[Node] = ()

    @property
    def pointers(self) -> Sequence[Touch]:
        return [*(Use(view.buffer) for view in self.operands), Use(self.result.buffer, True)]


@attrs.define(eq=False)
class Product(_LibraryWork):
    """The matrix product of two operands."""

    operands: Sequence[View]
    result: View


@attrs.define(eq=False)
class Convolution(_LibraryWork):
    """Computes one of the dense `tensors` (input, kernel, output) from the other two."""

    tensors: Sequence[View]
    computed: int
    geometry: Geometry

    def __attrs_post_init__(self) -> None:
        self.result = self.tensors[self.computed]
        self.operands = [view for view in self.tensors if view is not self.result]


@attrs.define(eq=False)
class Scan:
    """Runs `body` for each value of `counter` below `length`."""

    body: Block[Work]
    length: Size
    counter: Symbol
    overwritable: Sequence[tuple[Touch, Touch]] = ()
    nodes: Sequence[Node] = ()
    pointers: Sequence[Touch] = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        # Taken now, as the work around it names its buffers before they are moved into others.
        touches = (touch for work in self.body.work for touch in work.pointers)
        uses = {(self._outside(touch.buffer.storage), touch.writes): None for touch in touches}
        self.pointers = [Use(*use) for use in uses]

    def _outside(self, storage: Buffer) -> Buffer:
        if isinstance(storage, Row) and storage.counter is self.counter:
            return storage.whole
        return storage

    def leaves_alone(self, buffer: Buffer) -> bool:
        """Whether the buffer holds the same in all passes."""
        storage = buffer.storage
        is_written = any(use.writes and use.buffer.storage is storage for use in self.pointers)
        return not isinstance(storage, Row) and not is_written

    @property
    def may_stop(self) -> bool:
        return any(work.may_stop for work in self.body.work)


Work: TypeAlias = Sweep | Product | Convolution | Scan


def checks_of(works: Iterable[Work]) -> Iterator[Node]:
    for work in works:
        if isinstance(work, Sweep):
            yield from work.loop.checks.values()
        elif isinstance(work, Scan):
            yield from checks_of(work.body.work)
