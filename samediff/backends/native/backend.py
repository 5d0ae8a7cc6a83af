"""Which primitives the native back end compiles."""

from __future__ import annotations

import numpy as np

from samediff.backends.backend import Backend, Step
from samediff.backends.native.builder import TaskBuilder
from samediff.backends.native.jit import shared_jit
from samediff.backends.native.pool import aligned_empty, shared_pool
from samediff.backends.native.region import Region
from samediff.compiler.specialization import Computation
from samediff.errors import BackendError, SameDiffError
from samediff.graph.dtypes import FLOAT16, FLOAT64, FLOATS, HALVES, Array, DType
from samediff.graph.node import Node
from samediff.ops.elementwise.arithmetic import power
from samediff.ops.elementwise.casting import convert
from samediff.ops.primitives.contract import contract


class NativeBackend(Backend):
    """What it does not compile runs on NumPy, between regions."""

    multiplies_in_place = True

    def __init__(self) -> None:
        super().__init__("native", np)
        try:
            shared_pool()
        except SameDiffError:
            raise
        except (RuntimeError, OSError) as error:
            raise BackendError(
                f"the native back end cannot start: {error}; try backend='numpy'"
            ) from error

    def host_buffer(self, shape: tuple[int, ...], dtype: DType) -> Array:
        return aligned_empty(shape, dtype)

    def limit_threads(self, count: int) -> None:
        pool = shared_pool()
        pool.lanes = min(pool.lanes, count)

    def compiles(self, node: Node) -> bool:
        if node.op in (contract, power):
            return node.output.dtype in FLOATS
        if node.op is convert and node.inputs[0].dtype == FLOAT64 and node.output.dtype in HALVES:
            return False  # By way of float32 it would round twice.
        if node.op is convert and FLOAT16 in (node.inputs[0].dtype, node.output.dtype):
            return shared_jit().target.converts_float16
        return TaskBuilder.builds(node.op)

    def compile(self, region: Computation) -> Step:
        return Region(region)
