"""The kernels that reduce whole rows at indices: sort the rows by index, then sum each run."""

from __future__ import annotations

import attrs

from samediff.backends.native.codegen import scalars
from samediff.backends.native.codegen.ir import I64, Type, Value
from samediff.backends.native.codegen.kernel import KernelFunction, memory_element
from samediff.backends.native.codegen.target import Target
from samediff.backends.regions.loops import REDUCERS
from samediff.graph.dtypes import DType
from samediff.ops.primitives.reduce import Reduction, accumulator_dtype, neutral_element


@attrs.frozen
class GroupKernel:
    """A stable counting sort. Run j of the order lies from ``starts[j]`` to ``starts[j + 1]``.

    Arguments: the number of indices; the length that they are below; the indices and their stride;
    the starts, which are two more than that length; the order.
    """

    def emit(self, target: Target) -> str:
        function = KernelFunction()
        count, length = function.integers(2)
        indices, stride = function.pointer(), function.integer()
        starts, order = function.pointer(), function.pointer()

        def bump(place: Value) -> Value:
            place.store((old := place.load(I64)) + 1)
            return old

        with function.loop(0, length + 2) as each:
            starts.at("i64", each.index).store(length.like(0))
        with function.loop(0, count) as each:
            index = indices.at("i64", each.index * stride).load(I64)
            # After a failed check the run may go on, so a bad index must do no harm.
            with function.when(index.compare("ult", length)):
                bump(starts.at("i64", index + 2))
        with function.loop(2, length + 2, carried=[length.like(0)]) as each:
            place = starts.at("i64", each.index)
            each.carried = [each.carried[0] + place.load(I64)]
            place.store(each.carried[0])
        with function.loop(0, count) as each:
            index = indices.at("i64", each.index * stride).load(I64)
            with function.when(index.compare("ult", length)):
                order.at("i64", bump(starts.at("i64", index + 1))).store(each.index)
        return function.finish()


@attrs.frozen
class SegmentKernel:
    """Reduces the rows of each run in registers, and so writes each result just once.

    Arguments: the numbers of tables, runs and columns; the starts; the order; the rows, with their
    strides between tables and between rows; the result, with its stride between tables.
    """

    dtype: DType
    kind: Reduction
    lanes: int

    def emit(self, target: Target) -> str:
        function, element = KernelFunction(), memory_element(self.dtype)
        wide, vector = accumulator_dtype(self.kind, self.dtype), Type(element, self.lanes)
        tables, runs, columns = function.integers(3)
        starts, order, rows = (function.pointer() for _ in range(3))
        table_stride, row_stride = function.integers(2)
        result, result_stride = function.pointer(), function.integer()
        neutral = function.constant(
            vector.of(memory_element(wide)), neutral_element(self.kind, wide)
        )
        with function.loop(0, tables) as table, function.loop(0, runs) as run:
            first, end = (starts.at("i64", run.index + i).load(I64) for i in (0, 1))
            source = rows.at(element, table.index * table_stride)
            place = result.at(element, table.index * result_stride + run.index * columns)
            with function.loop(0, columns, self.lanes) as across:
                mask = function.first_lanes(self.lanes, columns - across.index)
                with function.loop(first, end, carried=[neutral]) as member:
                    row = order.at("i64", member.index).load(I64)
                    term = source.at(element, row * row_stride + across.index).load(vector, mask)
                    term = scalars.convert(term, self.dtype, wide)
                    member.carried = [
                        scalars.apply(REDUCERS[self.kind], [*member.carried, term], wide)
                    ]
                total = scalars.convert(member.carried[0], wide, self.dtype)
                place.at(element, across.index).store(total, mask)
        return function.finish()
