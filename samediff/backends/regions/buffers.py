"""Memory, views of it, and the work that touches it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Generic, Protocol, TypeVar

import attrs

from samediff.compiler.layout import Layout
from samediff.graph.dtypes import DType
from samediff.graph.node import Node
from samediff.graph.sizes import Shape, Size, product


@attrs.define(eq=False)
class Buffer:
    """Memory for `size` elements and `slack` more.

    It lies in the arena, unless a `register` holds its address or it `lives_in` another buffer.
    `start` is in bytes from the register's address.
    """

    dtype: DType
    size: Size
    slack: Size = 0
    register: int | None = None
    lives_in: Buffer | None = None
    start: int = 0

    @property
    def storage(self) -> Buffer:
        return self if self.lives_in is None else self.lives_in.storage


@attrs.frozen
class View:
    buffer: Buffer
    layout: Layout

    @classmethod
    def new(cls, dtype: DType, shape: Shape, register: int | None = None) -> View:
        return cls(Buffer(dtype, product(shape), register=register), Layout.dense(shape))

    @property
    def is_whole(self) -> bool:
        layout = self.layout
        return layout.is_dense and layout.offset == 0 and product(layout.shape) == self.buffer.size

    def laid_out(self, layout: Layout) -> View:
        return View(self.buffer, layout)


class Touch(Protocol):
    """One use of a buffer."""

    @property
    def buffer(self) -> Buffer: ...
    @property
    def writes(self) -> bool: ...
    @property
    def is_piece(self) -> bool: ...


class Work(Protocol):
    nodes: Sequence[Node]
    """What it computes, or is a step towards."""

    @property
    def pointers(self) -> Sequence[Touch]: ...

    @property
    def overwritable(self) -> Sequence[tuple[Touch, Touch]]:
        """Pairs of a pointer that it reads and one that may write to the same memory."""

    @property
    def may_stop(self) -> bool: ...


W = TypeVar("W", bound=Work)


@attrs.define(eq=False)
class Block(Generic[W]):
    """Work in an order that can run.

    Attributes:
        protected: Buffers that must not change before all that may stop the run has passed.
    """

    work: list[W] = attrs.Factory(list)
    protected: set[Buffer] = attrs.Factory(set)
