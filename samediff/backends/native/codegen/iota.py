"""The kernel that counts."""

from __future__ import annotations

import attrs

from samediff.backends.native.codegen.kernel import KernelFunction, memory_element
from samediff.backends.native.codegen.target import Target
from samediff.graph.dtypes import DType


@attrs.frozen
class IotaKernel:
    """Writes the integers from 0 up. Arguments: how many, and where."""

    dtype: DType

    def emit(self, target: Target) -> str:
        function = KernelFunction()
        element = memory_element(self.dtype)
        lanes = target.lanes(self.dtype)
        length, result = function.integer(), function.pointer()
        with function.loop(0, length, lanes, [function.vector(element, range(lanes))]) as loop:
            (numbers,) = loop.carried
            result.at(element, loop.index).store(
                numbers, function.first_lanes(lanes, length - loop.index)
            )
            loop.carried = [numbers + lanes]
        return function.finish()
