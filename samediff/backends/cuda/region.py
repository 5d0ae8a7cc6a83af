"""A compiled region: one CUDA graph from inputs to outputs."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import cupy
import numpy as np
from cupy.cuda import runtime

from samediff.backends.backend import Run
from samediff.backends.caching import remember
from samediff.backends.cuda.addresses import Base, Memory
from samediff.backends.cuda.builder import WorkBuilder
from samediff.backends.cuda.choices import chosen
from samediff.backends.cuda.device import MAILBOX_BYTES, REPORT_BYTES, Device
from samediff.backends.cuda.launches import launches_for
from samediff.backends.cuda.outlining import parts_of
from samediff.backends.cuda.routine import Routine
from samediff.backends.cuda.sizing import VECTOR_BYTES, Sizing
from samediff.backends.cuda.sweeps import sweeps_for
from samediff.backends.cuda.work import checks_of
from samediff.backends.outline import Outline
from samediff.backends.regions.buffers import Buffer, View
from samediff.backends.regions.loops import Loop
from samediff.compiler.specialization import Computation
from samediff.graph import sizes
from samediff.graph.dtypes import Array
from samediff.graph.sizes import SizeValues
from samediff.ops.checks import failure

_MOST_GRAPHS = 8
_MOST_SIGHTINGS = 32

_Addresses: TypeAlias = tuple[int, ...]
_address = operator.attrgetter("data.ptr")


class Arena:
    """The memory for all that lives only during a call. The regions of one graph share it."""

    def __init__(self) -> None:
        self._memory: Any = None
        self.address = self.size = 0

    def reserve(self, size: int, device: Device) -> None:
        if size > self.size:
            device.wait()
            self._memory, self.address, self.size = None, 0, 0
            self._memory = cupy.empty(size, np.uint8)
            self.address, self.size = _address(self._memory), size


class Region:
    def __init__(
        self, computation: Computation, device: Device, arena: Arena, allows_tf32: bool
    ) -> None:
        self.device, self.arena, self.allows_tf32 = device, arena, allows_tf32
        self.to_host = computation.to_host
        registers = itertools.count(Base.FIRST_ARRAY)
        inputs = {v: View.new(v.dtype, v.sizes, next(registers)) for v in computation.inputs}
        self.inputs = [view.buffer for view in inputs.values()]
        self.outputs = [View.new(v.dtype, v.sizes, next(registers)) for v in computation.outputs]
        outputs = zip(computation.outputs, self.outputs, strict=True)
        updates = [(new, inputs[old].buffer) for old, new in computation.updates.items()]
        self.block = WorkBuilder(inputs, protects=True).compute(outputs, updates)
        self.checks = list(dict.fromkeys(checks_of(self.block.work)))

    def bind(self, values: SizeValues) -> Run:
        return _Binding(self, values).run

    def outline(self, values: SizeValues) -> Outline:
        routine = _Binding(self, values).routine(frozenset())
        return Outline(parts_of(routine.launches), routine.arena_bytes)


class _Replay(NamedTuple):
    graph: Any
    delivers_early: bool


class _Binding:
    """A graph holds its arrays' addresses, so it is made when those come for the second time."""

    def __init__(self, region: Region, values: SizeValues) -> None:
        self._region, self._values, self._device = region, values, region.device
        self._types = [
            (sizes.evaluate_nested(view.layout.shape, values), view.buffer.dtype)
            for view in region.outputs
        ]
        # Small results are sent to the host by the graph itself, from memory that stays in place.
        self._mailed: dict[int, tuple[int, Array, Any]] = {}
        start = REPORT_BYTES
        for i, (shape, dtype) in enumerate(self._types if region.to_host else ()):
            end = start + int(np.prod(shape)) * dtype.itemsize
            if end <= MAILBOX_BYTES:
                letter = self._device.mailbox[start:end].view(dtype).reshape(shape)
                self._mailed[i] = start, letter, cupy.empty(shape, dtype)
                start = sizes.ceil_divide(end, VECTOR_BYTES) * VECTOR_BYTES
        self._routines: dict[frozenset[Buffer], Routine] = {}
        self._sighted: dict[_Addresses, None] = {}
        self._graphs: dict[_Addresses, _Replay] = {}

    def run(self, arrays: tuple[Array, ...]) -> Sequence[Array]:
        region, device, mailed = self._region, self._device, self._mailed
        outputs = [
            mailed[i][2] if i in mailed else cupy.empty(*type) for i, type in enumerate(self._types)
        ]
        addresses = (*map(_address, arrays), *map(_address, outputs))
        if region.checks:
            device.expect_report()
        if replay := self._graphs.get((region.arena.address, region.arena.size, *addresses)):
            runtime.graphLaunch(replay.graph.graphExec, device.stream)
        else:
            replay = self._launch_anew(addresses)
        if replay and replay.delivers_early:
            device.delivered.synchronize()
        elif region.checks or mailed:
            device.wait()
        if region.checks and (number := device.failed_check()):
            node = region.checks[number - 1]
            value = np.frombuffer(device.mailbox, node.output.dtype, 1, 8).item()
            raise failure(value, node.attributes_for(self._values)).at(node.declared)
        for i, (_, letter, _) in mailed.items():
            outputs[i] = letter.copy()
        return outputs

    def _launch_anew(self, addresses: _Addresses) -> _Replay | None:
        device, arena = self._device, self._region.arena
        runtime.setDevice(device.number)  # The driver's calls need a context on this thread.
        pairs = zip(self._region.inputs, addresses, strict=False)
        routine = self.routine(frozenset(b for b, address in pairs if address % VECTOR_BYTES))
        arena.reserve(routine.arena_bytes, device)
        fixed = 0, arena.address, device.mailbox_address, _address(device.failed)
        table = np.array([*fixed, *addresses], np.int64)
        key = arena.address, arena.size, *addresses
        if key not in self._sighted or not routine.is_worth_capturing:
            routine.launch(table, device.stream)
            remember(self._sighted, key, None, _MOST_SIGHTINGS)
            return None
        replay = _Replay(routine.capture(table), routine.delivers_early)
        remember(self._graphs, key, replay, _MOST_GRAPHS)
        runtime.graphLaunch(replay.graph.graphExec, device.stream)
        return replay

    def routine(self, unaligned: frozenset[Buffer]) -> Routine:
        if unaligned not in self._routines:
            region = self._region
            sizing = Sizing(self._values, self._device.processors, unaligned)
            letters, copies = {}, []
            for i, (offset, *_) in self._mailed.items():
                output = region.outputs[i]
                letter = View.new(output.buffer.dtype, output.layout.shape)
                letters[letter.buffer] = offset
                copies += sweeps_for(Loop.copying(output, letter))
            works = chosen([*region.block.work, *copies], sizing)
            numbers = {node: number for number, node in enumerate(region.checks, 1)}
            launches = launches_for(works, region.block.protected, numbers, sizing)
            memory = Memory(launches, letters, sizing)
            self._routines[unaligned] = Routine(launches, memory, self._device, region.allows_tf32)
        return self._routines[unaligned]
