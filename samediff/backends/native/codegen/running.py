"""The kernel for running sums and products, and for linear recurrences."""

from __future__ import annotations

import attrs

from samediff.backends.native.codegen import scalars
from samediff.backends.native.codegen.ir import Type, Value
from samediff.backends.native.codegen.kernel import KernelFunction, memory_element
from samediff.backends.native.codegen.target import Target
from samediff.backends.regions.loops import REDUCERS
from samediff.graph.dtypes import DType
from samediff.ops.primitives.reduce import Reduction, accumulator_dtype, neutral_element


@attrs.frozen
class RunningKernel:
    """Goes along the middle of three axes, the last of which is contiguous.

    Arguments: the three extents; the stride of the middle axis; then the input, the result and any
    links, each with the stride of its first axis. With links, each total is scaled by one before
    the next term is added.
    """

    dtype: DType
    kind: Reduction
    is_exclusive: bool
    has_links: bool
    lanes: int

    def emit(self, target: Target) -> str:
        function, element = KernelFunction(), memory_element(self.dtype)
        wide, vector = accumulator_dtype(self.kind, self.dtype), Type(element, self.lanes)
        outer, length, inner, step = function.integers(4)
        tensors = [(function.pointer(), function.integer()) for _ in range(2 + self.has_links)]
        start = function.constant(vector.of(memory_element(wide)), neutral_element(self.kind, wide))

        def load(place: Value, mask: Value | None) -> Value:
            return scalars.convert(place.load(vector, mask), self.dtype, wide)

        with function.loop(0, outer) as lines, function.loop(0, inner, self.lanes) as columns:
            left = inner - columns.index
            mask = function.first_lanes(self.lanes, left) if self.lanes > 1 else None
            firsts = [p.at(element, lines.index * s + columns.index) for p, s in tensors]
            with function.loop(0, length, carried=[start]) as along:
                x, result, *links = (first.at(element, along.index * step) for first in firsts)
                (before,) = along.carried
                if links:
                    # No link leads to the first term.
                    link = load(
                        links[0],
                        function.first_lanes(self.lanes, (along.index > 0).select(left, 0)),
                    )
                    before = (link.equals(0) | before.equals(0)).select(0, link * before)
                total = scalars.apply(REDUCERS[self.kind], [before, load(x, mask)], wide)
                result.store(
                    scalars.convert(before if self.is_exclusive else total, wide, self.dtype), mask
                )
                along.carried = [total]
        return function.finish()
