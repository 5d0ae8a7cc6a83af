"""Kernel calls on buffers: the form between a region's nodes and its schedule."""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import TypeAlias

import attrs

from samediff.backends.native.codegen.kernel import Kernel
from samediff.backends.native.codegen.machine import Opcode
from samediff.backends.regions.buffers import Block, Buffer
from samediff.compiler.layout import Layout
from samediff.graph.node import Node
from samediff.graph.sizes import Size, Symbol

# The bytes between what two threads write. Prefetchers run far ahead, and would steal nearer lines.
LANE_GAP = 4096 + 64


@attrs.frozen
class Axis:
    """An axis along which a task can be cut into blocks.

    Attributes:
        granule: Blocks must start at a multiple of this.
        least_block: Smaller blocks would be slow.
    """

    extent: Size
    granule: int = 1
    least_block: int = 1


@attrs.frozen
class Pointer:
    """An argument that is an address.

    Attributes:
        steps: How far it moves for one row, along each of its task's axes.
        footprint: Pointers with equal footprints and steps touch the same elements in each block.
        is_piece: It writes elements that no other piece of the buffer does.
        chunk_stride: Set if each chunk of the stage has a partial result of its own.
    """

    buffer: Buffer
    offset: Size = 0
    steps: Sequence[Size] = ()
    footprint: Hashable = None
    reads: bool = True
    writes: bool = False
    is_piece: bool = False
    chunk_stride: Size | None = None


@attrs.frozen
class Extent:
    """An argument that is a loop's length: a block's rows times a scale, if cut along that axis."""

    total: Size
    scales: Sequence[Size | None]


@attrs.frozen
class Start:
    """An argument that is the block's first row if the task is cut `along` an axis, and else 0."""

    along: Sequence[bool]


@attrs.frozen
class Record:
    """An argument that is the place where a `checked` node reports its failure."""

    node: Node


@attrs.frozen
class Address:
    """An argument that is where another kernel's code starts."""

    kernel: Kernel


Argument: TypeAlias = Size | Pointer | Extent | Start | Record | Address


@attrs.define(eq=False)
class Task:
    """One call of a kernel.

    Attributes:
        axes: The ways to cut it, best first.
        work: In operations on single floats.
        overwritable: Pairs of a pointer that it reads and one that may write to the same memory.
        preparations: What has to run before each chunk.
        chunks: Will stand for the number of chunks of its stage.
    """

    kernel: Kernel
    arguments: Sequence[Argument]
    axes: Sequence[Axis]
    work: Size
    overwritable: Sequence[tuple[Pointer, Pointer]] = ()
    preparations: list[Task] = attrs.Factory(list)
    chunks: Symbol = attrs.Factory(Symbol)
    nodes: Sequence[Node] = ()

    @property
    def kind(self) -> str:
        return type(self.kernel).__name__.removesuffix("Kernel").lower()

    @functools.cached_property
    def pointers(self) -> list[Pointer]:
        return [argument for argument in self.arguments if isinstance(argument, Pointer)]

    @property
    def may_stop(self) -> bool:
        return any(isinstance(argument, Record) for argument in self.arguments)


class Label:
    """A place in a schedule to jump to."""


@attrs.frozen
class Command:
    """An instruction of the machine other than a stage, on a register or on a pointer."""

    opcode: Opcode
    target: int | Label
    source: int | Pointer
    addend: Size = 0


@attrs.define(eq=False)
class Control:
    """A loop or a branch. Seen from outside, it is one task that touches `pointers`."""

    code: Sequence[Command | Label | Block[Work]]
    pointers: Sequence[Pointer]
    axes: Sequence[Axis] = ()
    overwritable: Sequence[tuple[Pointer, Pointer]] = ()
    may_stop: bool = True  # By a failed check inside it, or by Ctrl-C.
    nodes: Sequence[Node] = ()


Work: TypeAlias = Task | Control


@functools.lru_cache(maxsize=1024)
def footprint(layout: Layout) -> Hashable:
    """Axes that continue each other count as one, in whatever order they come."""
    pairs = zip(layout.shape, layout.strides, strict=True)
    moving = [(size, stride) for size, stride in pairs if size != 1 and stride != 0]
    while pair := next(_continuing(moving), None):
        outer, inner = (moving[axis] for axis in pair)
        moving = [axis for i, axis in enumerate(moving) if i not in pair]
        moving.append((outer[0] * inner[0], inner[1]))
    return layout.offset, frozenset(Counter(moving).items())


def _continuing(axes: Sequence[tuple[Size, Size]]) -> Iterator[tuple[int, int]]:
    for outer, inner in itertools.permutations(range(len(axes)), 2):
        if axes[outer][1] == axes[inner][0] * axes[inner][1]:
            yield outer, inner
