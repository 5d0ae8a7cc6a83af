"""A region's launches for one set of sizes, ready to be put on streams."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from cupy.cuda import driver

from samediff.backends.cuda.addresses import ALIGNMENT, Base, Memory, Words
from samediff.backends.cuda.codegen.kernel import Kernel
from samediff.backends.cuda.cublas import Gemm
from samediff.backends.cuda.cudnn import Convolve
from samediff.backends.cuda.device import Device
from samediff.backends.cuda.launches import Launch, Passes, assign_lanes, leaves
from samediff.backends.cuda.libraries import Call
from samediff.backends.cuda.work import Convolution, Product
from samediff.graph.dtypes import Array
from samediff.graph.sizes import Symbol, ceil_divide

_MOST_CAPTURED = 20_000  # Launches. A larger graph takes longer to make than it saves.


class _KernelCall:
    workspace = 0

    def __init__(self, kernel: Kernel, function: Any) -> None:
        self._function, self._grid = function, (kernel.blocks, 1, 1, kernel.threads, 1, 1)
        # The driver takes a pointer to each argument. A narrow one is its word's first bytes.
        self._words = np.zeros(len(kernel.arguments), np.int64)
        self._pointers = self._words.ctypes.data + 8 * np.arange(len(self._words), dtype=np.int64)
        self._address = self._pointers.ctypes.data

    def __call__(self, words: Array, stream: int, workspace: int) -> None:
        self._words[:] = words
        driver.launchKernel(self._function.ptr, *self._grid, 0, stream, self._address, 0)


class Routine:
    """Its methods take a table of addresses, whose arena has `arena_bytes`."""

    def __init__(
        self, launches: Sequence[Launch], memory: Memory, device: Device, allows_tf32: bool
    ) -> None:
        self.launches, self._device, self._sizing = launches, device, memory.sizing
        *self._lanes, self._mail_lane = device.lanes
        assign_lanes(launches, len(self._lanes))
        self._calls: dict[Launch, tuple[Call, Words]] = {}
        sources = [
            a.source for launch in leaves(launches) if isinstance(a := launch.action, Kernel)
        ]
        functions = iter(device.compiler.load(sources))
        for launch in leaves(launches):
            call: Call
            if isinstance(action := launch.action, Kernel):
                call, arguments = _KernelCall(action, next(functions)), action.arguments
            elif isinstance(action, Product):
                call = Gemm(device.cublas, action, self._sizing, launch.lane, allows_tf32)
                arguments = [view.buffer for view in (*action.operands, action.result)]
            else:
                assert isinstance(action, Convolution)
                assert device.cudnn
                call = Convolve(device.cudnn, action, self._sizing, launch.lane, allows_tf32)
                arguments = [view.buffer for view in action.tensors]
            self._calls[launch] = call, Words(arguments, memory)

        # The calls on one lane run one at a time, so they share a workspace.
        needs = [0] * len(self._lanes)
        for launch, (call, _) in self._calls.items():
            rounded = ceil_divide(call.workspace, ALIGNMENT) * ALIGNMENT
            needs[launch.lane] = max(needs[launch.lane], rounded)
        *self._workspaces, self.arena_bytes = itertools.accumulate(needs, initial=memory.size)
        # The caller can go on once it has its results, while gradients and updates still run.
        self._senders = [
            sender
            for sender in launches
            if any(self._calls[x][1].reaches_host for x in leaves([sender]))
        ]
        self.delivers_early = bool(self._senders) and self._senders[-1].level < launches[-1].level
        self.is_worth_capturing = 0 < self._count(launches) <= _MOST_CAPTURED

    def _count(self, launches: Sequence[Launch]) -> int:
        return sum(
            self._sizing(a.scan.length) * self._count(a.launches) if isinstance(a, Passes) else 1
            for a in (launch.action for launch in launches)
        )

    def _put(self, launch: Launch, table: Array, stream: int, passes: Mapping[Symbol, int]) -> None:
        if not isinstance(action := launch.action, Passes):
            call, words = self._calls[launch]
            call(
                words.at(table, passes),
                stream,
                int(table[Base.ARENA]) + self._workspaces[launch.lane],
            )
            return
        for number in range(self._sizing(action.scan.length)):
            for inner in action.launches:
                self._put(inner, table, stream, {**passes, action.scan.counter: number})

    def launch(self, table: Array, stream: int) -> None:
        for launch in self.launches:
            self._put(launch, table, stream, {})

    def capture(self, table: Array) -> Any:
        """A graph of the launches, with a branch for each lane."""
        main = self._lanes[0]
        main.begin_capture()
        running: dict[Launch, Any] = {}
        try:
            for level, launches in itertools.groupby(self.launches, lambda launch: launch.level):
                for launch in [launch for launch in running if launch.end < level]:
                    main.wait_event(running.pop(launch))
                start = main.record()
                for launch in launches:
                    lane = self._lanes[launch.lane]
                    if launch.lane:
                        lane.wait_event(start)
                    self._put(launch, table, lane.ptr, {})
                    if launch.lane:
                        running[launch] = lane.record()
                    if self.delivers_early and launch in self._senders:
                        self._mail_lane.wait_event(lane.record())
            if self.delivers_early:
                self._device.capture_delivery(self._mail_lane.ptr)
        finally:
            # Even after an error, or the streams would stay in capture for good.
            for lane in self._device.lanes[1:]:
                if lane.is_capturing():
                    main.wait_event(lane.record())
            graph = main.end_capture()
        return graph
