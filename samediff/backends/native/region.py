"""A compiled region: one native call from inputs to outputs."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from samediff import interrupts
from samediff.backends.backend import Run
from samediff.backends.native.builder import TaskBuilder
from samediff.backends.native.codegen.machine import Outcome, Register, TableWord
from samediff.backends.native.constant_work import constant_variables, take_constant_work
from samediff.backends.native.jit import shared_jit
from samediff.backends.native.outlining import parts_of
from samediff.backends.native.pool import aligned_empty, shared_pool
from samediff.backends.native.stages import schedule
from samediff.backends.native.table import Table
from samediff.backends.native.tasks import Work
from samediff.backends.observing import current_observer, span
from samediff.backends.outline import Outline
from samediff.backends.regions.buffers import Block, View
from samediff.compiler.specialization import Computation
from samediff.errors import SameDiffError
from samediff.graph import sizes
from samediff.graph.dtypes import Array
from samediff.graph.sizes import SizeValues
from samediff.graph.variable import SDVariable
from samediff.graph.walk import nodes_for
from samediff.ops.checks import failure

_LEAST_ALIGNED = 2**15
_TOUCHED_BYTES = 2**22  # From there on, NumPy asks for huge pages.


class Region:
    """It never changes. Each call borrows an arena, so any number can run at once."""

    def __init__(self, computation: Computation) -> None:
        self._outputs = computation.outputs
        registers = itertools.count(Register.FIRST_ARRAY)
        inputs = {v: View.new(v.dtype, v.sizes, next(registers)) for v in computation.inputs}
        outputs = [(v, View.new(v.dtype, v.sizes, next(registers))) for v in computation.outputs]
        updates = [(new, inputs[old].buffer) for old, new in computation.updates.items()]
        nodes = nodes_for(computation.results, inputs.__contains__)
        constants = constant_variables(computation.inputs, nodes)
        builder = TaskBuilder(inputs, shared_jit().target, registers, constants)
        block, count = builder.compute(outputs, updates), next(registers)
        given = {view.buffer: v.stored for v, view in inputs.items() if v.stored is not None}
        self._kept = take_constant_work(block, given, functools.partial(_run_once, list(inputs)))
        self._items = list(schedule(block))
        self._table = Table(self._items, 2 + len(inputs) + len(outputs), count)
        self._arenas: list[Array] = []

    def outline(self, values: SizeValues) -> Outline:
        lanes, prepared = shared_pool().lanes, sum(kept.array.nbytes for kept in self._kept)
        _, arena_bytes = self._table.bind(values, lanes, 0)
        return Outline(parts_of(self._items, values, lanes), arena_bytes, prepared=prepared)

    def bind(self, values: SizeValues) -> Run:
        pool, arenas = shared_pool(), self._arenas
        words, arena_bytes = self._table.bind(values, pool.lanes, pool.address)
        results = [(sizes.evaluate_nested(v.sizes, values), v.dtype) for v in self._outputs]
        # Aligning costs a microsecond, and saves each vector that is stored a second cache line.
        is_large = any(math.prod(shape) >= _LEAST_ALIGNED for shape, _ in results)
        empty: Callable[..., Array] = aligned_empty if is_large else np.empty
        is_parallel, enter = bool(words[TableWord.POOL]), pool.run

        def run(arrays: tuple[Array, ...]) -> Sequence[Array]:
            try:
                arena = arenas.pop()
            except IndexError:
                arena = _new_arena(self._table, arena_bytes)
            if len(arena) < arena_bytes:
                arena = _new_arena(self._table, arena_bytes)
            outputs = [empty(shape, dtype) for shape, dtype in results]
            arguments = (words, arena, *arrays, *outputs)
            advance = enter if current_observer() is None else self._one_stage
            while True:
                if is_parallel:
                    pool.wake()
                if not (outcome := advance(arguments)):
                    break
                if outcome == Outcome.FAILED:
                    raise self._failure(arena, values)
                if outcome == Outcome.PAUSED:
                    interrupts.deliver()
            # Only an arena whose run ended well has a clean header, and may serve again.
            arenas.append(arena)
            return outputs

        return run

    def _one_stage(self, arguments: tuple[Array, ...]) -> int:
        registers = arguments[1][: self._table.header_bytes].view(np.int64)
        position = max(int(registers[Register.RESUME]), TableWord.CODE)
        kernels = self._table.kernels.get(position)
        name = " + ".join(dict.fromkeys(kernels)) if kernels else "control"
        try:
            registers[Register.STEPS] = 1
            with span(name, kernels=len(kernels or ())):
                return shared_pool().run(arguments)
        finally:
            registers[Register.STEPS] = 0

    def _failure(self, arena: Array, values: SizeValues) -> SameDiffError:
        node, offset = next((n, at) for n, at in self._table.records.items() if arena[at])
        value = np.frombuffer(arena, node.output.dtype, 1, offset + 8).item()
        return failure(value, node.attributes_for(values)).at(node.declared)


def _run_once(inputs: Sequence[SDVariable], block: Block[Work]) -> None:
    """For work that reads only the constants among the inputs, and can neither fail nor pause."""
    pool, count = shared_pool(), Register.FIRST_ARRAY + len(inputs)
    table = Table(list(schedule(block)), 2 + len(inputs), count)
    words, arena_bytes = table.bind({}, pool.lanes, pool.address)
    arrays = (words if variable.stored is None else variable.stored for variable in inputs)
    if words[TableWord.POOL]:
        pool.wake()
    pool.run((words, _new_arena(table, arena_bytes), *arrays))


def _new_arena(table: Table, size: int) -> Array:
    arena = aligned_empty((size,), np.dtype("uint8"))
    # A masked vector that reaches into a page which was never touched is slow every time.
    arena[: max(table.header_bytes, _TOUCHED_BYTES)] = 0
    return arena
