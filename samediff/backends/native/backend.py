"""Which primitives the native back end compiles."""

from __future__ import annotations

import numpy as np

from samediff.backends.backend import Backend, Step
from samediff.backends.native.builder import TaskBuilder
from samediff.backends.native.jit import shared_jit
from samediff.backends.native.pool import aligned_bytes, shared_pool
from samediff.backends.native.region import Region
from samediff.compiler.scopes import PlannedBody
from samediff.compiler.specialization import Computation
from samediff.errors import BackendError, SameDiffError
from samediff.graph.dtypes import FLOAT16, FLOAT64, FLOATS, HALVES, Array
from samediff.graph.node import Node
from samediff.graph.subgraph import Subgraph
from samediff.graph.walk import nodes_for
from samediff.ops.arithmetic import power
from samediff.ops.casting import convert
from samediff.ops.primitives.contract import contract


class NativeBackend(Backend):
    """What it does not compile runs on NumPy, between regions."""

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

    def store(self, array: Array) -> Array:
        stored = aligned_bytes(array.nbytes).view(array.dtype).reshape(array.shape)
        stored[...] = array
        return stored

    def can_compile(self, node: Node) -> bool:
        if any(variable.type.element for variable in (*node.inputs, *node.outputs)):
            return False
        if node.op in (contract, power):
            return node.output.dtype in FLOATS
        if node.op is convert and node.inputs[0].dtype == FLOAT64 and node.output.dtype in HALVES:
            return False  # By way of float32 it would round twice.
        if node.op is convert and FLOAT16 in (node.inputs[0].dtype, node.output.dtype):
            return shared_jit().target.converts_float16
        bodies = [body for body in node.attributes.values() if isinstance(body, Subgraph)]
        return TaskBuilder.builds(node.op) and all(map(self._can_compile_body, bodies))

    def _can_compile_body(self, body: Subgraph) -> bool:
        nodes = nodes_for(body.results, set(body.parameters).__contains__)
        return isinstance(body, PlannedBody) and all(map(self.can_compile, nodes))

    def compile(self, region: Computation) -> Step:
        return Region(region)
