"""Summing vectors over the GPUs of several processes, with NCCL."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

from samediff.backends.cuda.device import Device
from samediff.errors import BackendError
from samediff.graph.dtypes import FLOAT64


class Summation:
    """`of_first` gives each rank the first rank's value."""

    def __init__(
        self, device: Device, rank: int, size: int, of_first: Callable[[Any], Any]
    ) -> None:
        self._device, self._nccl = device, importlib.import_module("cupy.cuda.nccl")
        if not self._nccl.available:
            raise BackendError(
                "training on several GPUs needs NCCL; install nvidia-nccl-cu12 or nvidia-nccl-cu13"
            )
        identity = of_first(self._nccl.get_unique_id() if rank == 0 else None)
        self._communicator = device.serving(self._nccl.NcclCommunicator, size, identity, rank)

    def __call__(self, vector: Any) -> None:
        """It goes on the stream of the work before and after it, so nothing waits."""
        nccl, address = self._nccl, vector.data.ptr
        dtype = nccl.NCCL_FLOAT64 if vector.dtype == FLOAT64 else nccl.NCCL_FLOAT32
        self._communicator.allReduce(
            address, address, vector.size, dtype, nccl.NCCL_SUM, self._device.stream
        )
