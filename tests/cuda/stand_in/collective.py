"""NCCL, by way of MPI, and a choice between two devices that are really one.

CuPy's wrapper of NCCL does not import without the library, so no signature is checked here.
"""

import ctypes
import importlib
import sys
import types

import numpy as np
from cupy.cuda import runtime

from tests.cuda.stand_in.signatures import replace

log = []


class Communicator:
    def __init__(self, size, identity, rank):
        assert identity == "made by rank 0"
        log.append(f"rank {rank} of {size}")

    def allReduce(self, source, destination, count, dtype, operation, stream):  # noqa: N802
        assert (source, operation) == (destination, "sum")
        mpi = importlib.import_module("mpi4py.MPI")
        vector = np.ctypeslib.as_array((dtype * count).from_address(source))
        mpi.COMM_WORLD.Allreduce(mpi.IN_PLACE, vector)
        log.append("sum")


def _choose(number):
    if not log:
        log.append(f"device {number}")


def install(patch):
    nccl = types.SimpleNamespace(
        available=True,
        get_unique_id=lambda: "made by rank 0",
        NcclCommunicator=Communicator,
        NCCL_FLOAT32=ctypes.c_float,
        NCCL_FLOAT64=ctypes.c_double,
        NCCL_SUM="sum",
    )
    patch.setitem(sys.modules, "cupy.cuda.nccl", nccl)
    replace(patch, runtime, getDeviceCount=lambda: 2, setDevice=_choose)
