"""Writing a schedule as the machine's table."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from samediff.backends.native.arena import Arena
from samediff.backends.native.blocking import Blocking
from samediff.backends.native.codegen.kernel import Kernel
from samediff.backends.native.codegen.machine import (
    MOST_ARGUMENTS,
    Counter,
    Opcode,
    Register,
    StageWord,
    TableWord,
)
from samediff.backends.native.jit import Loaded, shared_jit
from samediff.backends.native.stages import Item, Placed, Stage
from samediff.backends.native.tasks import (
    Address,
    Argument,
    Command,
    Extent,
    Label,
    Pointer,
    Record,
    Start,
)
from samediff.compiler.memory import ALIGNMENT
from samediff.graph import sizes
from samediff.graph.dtypes import Array
from samediff.graph.node import Node
from samediff.graph.sizes import Expr, Size, SizeValues, size_of

_RECORD_BYTES = 16  # Whether the check failed, and the value that it failed for.


class Table:
    """A table whose words may be expressions, so that binding sizes is only arithmetic.

    Attributes:
        kernels: The kinds of those in each stage, by the stage's position.
        records: Where in the arena each check reports.
        header_bytes: The start of the arena, with the registers and records, which must be zero.
    """

    def __init__(self, items: Sequence[Item], array_count: int, register_count: int) -> None:
        self._blockings = {item: Blocking(item) for item in items if isinstance(item, Stage)}
        self._arena = Arena(items, self._blockings)
        self._loaded: list[Loaded] = []
        self._records_start = 8 * register_count
        self.kernels: dict[int, list[str]] = {}
        self.records: dict[Node, int] = {}
        self._words: list[Size | Label] = [array_count, 0]
        places: dict[Label, int] = {}
        for item in items:
            if isinstance(item, Stage):
                self._stage(item)
            elif isinstance(item, Command):
                base, offset = (
                    self._address(item.source)
                    if isinstance(item.source, Pointer)
                    else (item.source, 0)
                )
                self._words += [item.opcode, item.target, base, offset + item.addend]
            elif isinstance(item, Label):
                places[item] = len(self._words)
        words = [
            places[word] if isinstance(word, Label) else word for word in (*self._words, Opcode.END)
        ]
        header = self._records_start + _RECORD_BYTES * len(self.records)
        self.header_bytes = sizes.ceil_divide(header, ALIGNMENT) * ALIGNMENT

        # A number that overflows does so when it is bound, as an expression would.
        open_words = {
            i: word for i, word in enumerate(words) if isinstance(word, Expr) or abs(word) >= 2**63
        }
        self._template = np.array(
            [0 if i in open_words else word for i, word in enumerate(words)], np.int64
        )
        numbers = {expression: i for i, expression in enumerate(dict.fromkeys(open_words.values()))}
        self._expressions = list(numbers)
        self._open_positions = np.array(list(open_words), np.intp)
        self._open_numbers = np.array([numbers[word] for word in open_words.values()], np.intp)

    def bind(self, bound: SizeValues, most_lanes: int, pool: int) -> tuple[Array, int]:
        """The words, and the bytes of arena that they need."""
        values = dict(bound)
        lanes = [blocking.bind(values, most_lanes) for blocking in self._blockings.values()]
        arena_bytes = self._arena.bind(values, self.header_bytes)
        numbers = np.array([sizes.evaluate(size, values) for size in self._expressions], np.int64)
        words = self._template.copy()
        words[self._open_positions] = numbers[self._open_numbers]
        words[TableWord.POOL] = pool if max(lanes, default=1) > 1 else 0
        return words, arena_bytes

    def _stage(self, stage: Stage) -> None:
        blocking, start = self._blockings[stage], len(self._words)
        self.kernels[start] = [member.task.kind for member in stage.members]
        symbols = blocking.lanes, blocking.chunks, blocking.chunk_rows, blocking.block_rows
        self._words += [
            Opcode.STAGE,
            0,
            0,
            blocking.work + 2000,
            *map(size_of, symbols),
            blocking.extent,
        ]
        for member in stage.members:
            for preparation in member.task.preparations:
                self._call(Placed(preparation, None))
        self._words[start + StageWord.BODY] = len(self._words) - start
        for member in stage.members:
            self._call(member)
        self._words[start + StageWord.END] = len(self._words) - start

    def _call(self, member: Placed) -> None:
        assert len(member.task.arguments) <= MOST_ARGUMENTS
        self._words += [self._code(member.task.kernel), len(member.task.arguments)]
        for argument in member.task.arguments:
            self._words += self._argument(member, argument)

    def _code(self, kernel: Kernel) -> int:
        self._loaded.append(shared_jit().load(kernel))
        return self._loaded[-1].address()

    def _argument(self, member: Placed, argument: Argument) -> tuple[int, Size, Counter, Size]:
        if isinstance(argument, Address):
            argument = self._code(argument.kernel)
        if isinstance(argument, Record):
            free = self._records_start + _RECORD_BYTES * len(self.records)
            return Register.ARENA, self.records.setdefault(argument.node, free), Counter.START, 0
        if isinstance(argument, Start):
            return Register.ZERO, 0, Counter.START, int(argument.along[member.cut or 0])
        if isinstance(argument, Extent):
            scale = None if member.cut is None else argument.scales[member.cut]
            if scale is not None:
                return Register.ZERO, 0, Counter.ROWS, scale
            argument = argument.total
        if not isinstance(argument, Pointer):
            return Register.ZERO, argument, Counter.START, 0
        base, offset = self._address(argument)
        itemsize = argument.buffer.dtype.itemsize
        place = self._arena.places.get(argument.buffer.storage)
        if argument.chunk_stride is not None:
            return base, offset, Counter.CHUNK, argument.chunk_stride * itemsize
        if place and place.lane_stride is not None:
            return base, offset, Counter.LANE, place.lane_stride
        return base, offset, Counter.START, member.step(argument) * itemsize

    def _address(self, pointer: Pointer) -> tuple[int, Size]:
        storage, offset = pointer.buffer.storage, pointer.offset * pointer.buffer.dtype.itemsize
        if storage.register is not None:
            return storage.register, storage.start + offset
        return Register.ARENA, self._arena.places[storage].offset + offset
