"""Where a region's buffers lie, relative to the few addresses that change from call to call."""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from samediff.backends.cuda.codegen.arguments import Argument, Failure
from samediff.backends.cuda.launches import Launch
from samediff.backends.cuda.sizing import Sizing
from samediff.backends.cuda.work import Row
from samediff.backends.regions.buffers import Buffer
from samediff.compiler.memory import Lifetime, MemoryPlan
from samediff.graph.dtypes import Array
from samediff.graph.sizes import Symbol

ALIGNMENT = 256  # What cuBLAS asks of its workspace.


class Base(enum.IntEnum):
    """The places in a call's table of addresses. A buffer's register is such a place."""

    ZERO = 0
    ARENA = 1
    MAILBOX = 2
    FAILED = 3
    FIRST_ARRAY = 4


class Memory:
    """Places buffers in the arena, which ends at `size`, unless they are `mailed` at an offset."""

    def __init__(
        self, launches: Sequence[Launch], mailed: Mapping[Buffer, int], sizing: Sizing
    ) -> None:
        self.sizing, self._mailed = sizing, mailed
        lifetimes: dict[Buffer, Lifetime] = {}
        for launch in launches:
            for buffer in launch.buffers:
                if buffer.register is None and buffer not in mailed:
                    size = sizing(buffer.size) * buffer.dtype.itemsize
                    lifetime = lifetimes.setdefault(
                        buffer, Lifetime(size, launch.level, launch.end)
                    )
                    lifetime.last = max(lifetime.last, launch.end)
        plan = MemoryPlan([*lifetimes.values()])
        self.size = plan.bind(sizing.values, alignment=ALIGNMENT)
        self._offsets = {buffer: sizing(plan.offset(life)) for buffer, life in lifetimes.items()}

    def place(self, buffer: Buffer) -> tuple[int, int]:
        """The base and the offset of a buffer that holds its own memory."""
        if buffer.register is not None:
            return buffer.register, 0
        if buffer in self._mailed:
            return Base.MAILBOX, self._mailed[buffer]
        return Base.ARENA, self._offsets[buffer]


class Words:
    """The values of a call's arguments, as 64-bit words."""

    def __init__(self, arguments: Sequence[Argument], memory: Memory) -> None:
        self._bases, self._offsets = np.zeros((2, len(arguments)), np.int64)
        self._steps: dict[Symbol, Array] = defaultdict(lambda: np.zeros_like(self._offsets))
        for i, argument in enumerate(arguments):
            if isinstance(argument, Failure):
                self._bases[i] = Base.FAILED if argument is Failure.FLAG else Base.MAILBOX
            elif isinstance(argument, Buffer):
                self._add_buffer(i, argument.storage, memory)
            else:
                self._offsets[i] = memory.sizing(argument)

    @property
    def reaches_host(self) -> bool:
        return bool((self._bases == Base.MAILBOX).any())

    def _add_buffer(self, i: int, buffer: Buffer, memory: Memory) -> None:
        while isinstance(buffer, Row):
            self._offsets[i] += memory.sizing(buffer.offset) * buffer.dtype.itemsize
            self._steps[buffer.counter][i] += memory.sizing(buffer.step) * buffer.dtype.itemsize
            buffer = buffer.whole.storage
        self._bases[i], offset = memory.place(buffer)
        self._offsets[i] += offset

    def at(self, table: Array, passes: Mapping[Symbol, int]) -> Array:
        """`passes` has the counters of the scans around the call."""
        words: Array = table[self._bases] + self._offsets
        for counter, steps in self._steps.items():
            words += steps * passes.get(counter, 0)
        return words
