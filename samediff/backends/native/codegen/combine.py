"""The kernel that merges the partial results of a reduction."""

from __future__ import annotations

import attrs

from samediff.backends.native.codegen import scalars
from samediff.backends.native.codegen.ir import Type
from samediff.backends.native.codegen.kernel import KernelFunction, memory_element
from samediff.backends.native.codegen.target import Target
from samediff.backends.regions.loops import REDUCERS
from samediff.graph.dtypes import DType
from samediff.ops.primitives.reduce import Reduction


@attrs.frozen
class CombineKernel:
    """Arguments: the length, the number of parts, their stride, the first part, the result."""

    reduction: Reduction
    source: DType
    result: DType

    def emit(self, target: Target) -> str:
        function = KernelFunction()
        length, count, stride = function.integers(3)
        parts, result = function.pointer(), function.pointer()
        # Bools are bytes of 0 or 1, whose maximum and minimum are their "any" and "all".
        type = Type(memory_element(self.source), min(16, target.lanes(self.source)))
        with function.loop(0, length, type.lanes) as vectors:
            mask = function.first_lanes(type.lanes, length - vectors.index)
            first = parts.at(type.element, vectors.index)
            with function.loop(1, count, carried=[first.load(type, mask)]) as others:
                part = first.at(type.element, others.index * stride).load(type, mask)
                reducer = REDUCERS[self.reduction]
                others.carried = [scalars.apply(reducer, [*others.carried, part], self.source)]
            (total,) = others.carried
            if self.source != self.result:
                total = scalars.convert(total, self.source, self.result)
            result.at(memory_element(self.result), vectors.index).store(total, mask)
        return function.finish()
