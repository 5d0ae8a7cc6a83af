"""What all kernels have in common."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Protocol

from samediff.backends.native.codegen.ir import I64, PTR, Function, Value
from samediff.backends.native.codegen.target import Target
from samediff.graph.dtypes import FLOAT32, FLOAT64, DType

ENTRY = "entry"


class Kernel(Protocol):
    """A hashable description whose repr says all there is to say, and so serves as a cache key."""

    def __hash__(self) -> int: ...

    def emit(self, target: Target) -> str:
        """An LLVM module that exports the function `ENTRY`."""


class KernelFunction(Function):
    """``void entry(int64 *arguments, int64 *failed)``. Arguments are taken in order.

    A kernel is a plain loop nest: it knows nothing of threads or blocks.
    """

    def __init__(self) -> None:
        super().__init__(ENTRY, [PTR, PTR])
        self._arguments, self.failed = self.parameters
        self._taken = 0

    def _next(self) -> Value:
        self._taken += 1
        return self._arguments.at("i64", self._taken - 1)

    def pointer(self) -> Value:
        return self._next().load(PTR)

    def integer(self) -> Value:
        return self._next().load(I64)

    def integers(self, count: int) -> list[Value]:
        return [self.integer() for _ in range(count)]

    def rest(self) -> Value:
        """Where the arguments lie that are not yet taken. Changes to them must be undone."""
        return self._next()

    def finish(self) -> str:
        self.leave()
        return str(self)

    @contextlib.contextmanager
    def nest(self, extents: list[Value], strides: list[list[Value]]) -> Iterator[list[Value]]:
        """Loops over the extents. It gives the offset at each point, for each list of strides."""
        if not extents:
            yield [self.constant(I64, 0)] * len(strides)
            return
        with (
            self.nest(extents[:-1], strides) as starts,
            self.loop(0, extents[-1], carried=starts) as loop,
        ):
            yield loop.carried
            steps = (each[len(extents) - 1] for each in strides)
            loop.carried = [offset + step for offset, step in zip(loop.carried, steps, strict=True)]


def memory_element(dtype: DType) -> str:
    """Bools lie in memory as bytes, and 16-bit floats are only ever moved or converted."""
    return {FLOAT32: "float", FLOAT64: "double"}.get(dtype, f"i{8 * dtype.itemsize}")
