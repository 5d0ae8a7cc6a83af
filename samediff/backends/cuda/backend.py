"""What the CuPy back end compiles, and where it keeps values."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

import cupy
import numpy as np

from samediff.backends.backend import Backend, Step
from samediff.backends.cuda.builder import CONVOLUTIONS, WorkBuilder
from samediff.backends.cuda.collective import Summation
from samediff.backends.cuda.device import current_device
from samediff.backends.cuda.program import DeviceProgram, refuse_narrow, send
from samediff.backends.cuda.region import Arena, Region
from samediff.backends.locking import Turns
from samediff.compiler.specialization import Computation
from samediff.errors import BackendError
from samediff.graph.dtypes import FLOATS, LIST, Array
from samediff.graph.node import Node
from samediff.graph.op import AnyOp
from samediff.graph.sizes import typical
from samediff.ops.elementwise.arithmetic import power
from samediff.ops.primitives.convolve import convolve_for_kernel

R = TypeVar("R")

_FEW_CHANNELS = 4


class CudaBackend(Backend):
    """What it does not compile runs on CuPy, between regions."""

    program_type = DeviceProgram
    shares_arena = True

    def __init__(self) -> None:
        super().__init__("cupy", cupy)
        if (setting := os.environ.get("SAMEDIFF_TF32") or "0") not in ("0", "1"):
            raise BackendError(f"expected SAMEDIFF_TF32 to be 0 or 1, got {setting!r}")
        self._allows_tf32 = setting == "1"
        self.device = current_device()
        self._arena = Arena()
        self._summation: Summation | None = None

    def new_lock(self) -> Turns:
        return Turns(self.device.serving)

    def serving(self, function: Callable[..., R], *arguments: Any) -> R:
        return self.device.serving(function, *arguments)

    def place(
        self, array: Array, order: Literal["C"] | None = None, *, copy: bool = False
    ) -> Array:
        if array.dtype == LIST:  # A list stays on the host, with its items on the device.
            return array
        placed: Array = cupy.asarray(array, order=order, copy=copy or None)
        return placed

    def store(self, array: Array) -> Array:
        refuse_narrow([array.dtype])
        stored: Array = self.serving(cupy.empty, array.shape, array.dtype)
        self.serving(self.overwrite, stored, array)
        return stored

    def adopt(self, buffer: Array) -> Array:
        return self.store(buffer)

    def overwrite(self, stored: Array, array: Array) -> None:
        dense = np.asarray(array, order="C")
        send(dense, stored, self.device)
        self.device.wait()

    def fetch(self, stored: Any) -> Array:
        """A constant that was given as an operand is still on the host."""
        fetched: Array = stored.copy() if isinstance(stored, np.ndarray) else stored.get()
        return fetched

    def summation(
        self, rank: int, size: int, of_first: Callable[[Any], Any]
    ) -> Callable[[Array], None]:
        self._summation = self._summation or Summation(self.device, rank, size, of_first)
        return self._summation

    def claims(self, op: AnyOp, attributes: Mapping[str, Any]) -> bool:
        if op is convolve_for_kernel and typical(attributes["shape"][1]) <= _FEW_CHANNELS:
            return False  # For these, cuDNN is fast only where it sums in no fixed order.
        return op in CONVOLUTIONS and self.device.cudnn is not None

    def compiles(self, node: Node) -> bool:
        refuse_narrow(variable.dtype for variable in (*node.inputs, *node.outputs))
        if node.op is power:
            return node.output.dtype in FLOATS
        return WorkBuilder.builds(node.op)

    def compile(self, region: Computation) -> Step:
        return Region(region, self.device, self._arena, self._allows_tf32)
