"""Tasks that work along one axis of a tensor: running totals, and reductions of rows at indices."""

from __future__ import annotations

from collections.abc import Sequence

from samediff.backends.native.codegen.running import RunningKernel
from samediff.backends.native.codegen.segments import GroupKernel, SegmentKernel
from samediff.backends.native.codegen.target import Target
from samediff.backends.native.tasks import Argument, Axis, Extent, Pointer, Task
from samediff.backends.regions.buffers import Buffer, View
from samediff.graph.dtypes import INT64, DType
from samediff.graph.node import Node
from samediff.graph.sizes import Shape, Size, product, typical
from samediff.ops.primitives.reduce import Reduction


def around(shape: Shape, axis: int) -> tuple[Size, Size, Size]:
    """The shape as three axes, of which that one is the middle."""
    return product(shape[:axis]), shape[axis], product(shape[axis + 1 :])


def _lanes(columns: Size, dtype: DType, target: Target) -> int:
    """Several vectors at once, so that each visit to a row takes whole cache lines."""
    return min(4 * target.lanes(dtype), 1 << max(typical(columns) - 1, 0).bit_length())


def running(node: Node, operands: Sequence[View], result: View, target: Target) -> Task:
    """The operands are dense: the terms, and the links if it is a recurrence."""
    attributes, dtype = node.attributes, result.buffer.dtype
    outer, length, inner = around(result.layout.shape, attributes["axis"])
    lanes, is_reversed = _lanes(inner, dtype, target), attributes["reverse"]
    by_lines = inner == 1 or outer != 1

    def tensor(view: View, shift: Size = 0) -> list[Argument]:
        stride = view.layout.shape[attributes["axis"]] * inner
        first = view.layout.offset + shift + ((length - 1) * inner if is_reversed else 0)
        steps, writes = [stride if by_lines else 1], view is result
        return [Pointer(view.buffer, first, steps, None, not writes, writes), stride]

    terms, *links = operands
    arguments: list[Argument] = [
        Extent(outer, [1 if by_lines else None]),
        length,
        Extent(inner, [None if by_lines else 1]),
        -inner if is_reversed else inner,
        *tensor(terms),
        *tensor(result),
        *(tensor(links[0], 0 if is_reversed else -inner) if links else ()),
    ]
    kind, is_exclusive = attributes.get("kind", "sum"), attributes.get("exclusive", False)
    kernel = RunningKernel(dtype, kind, is_exclusive, bool(links), lanes)
    axis = Axis(outer) if by_lines else Axis(inner, lanes, lanes)
    return Task(kernel, arguments, [axis], result.buffer.size * max(100 // lanes, 8))


def segments(
    rows: View, indices: View, result: View, kind: Reduction, target: Target
) -> list[Task]:
    """`rows` and `result` have three axes, the last of them contiguous."""
    (tables, count, columns), length = rows.layout.shape, result.layout.shape[1]
    starts, order, dtype = Buffer(INT64, length + 2), Buffer(INT64, count), result.buffer.dtype
    grouping: list[Argument] = [
        count,
        length,
        Pointer(indices.buffer, indices.layout.offset),
        *indices.layout.strides,
        *(Pointer(buffer, reads=False, writes=True) for buffer in (starts, order)),
    ]
    reducing: list[Argument] = [
        tables,
        Extent(length, [1]),
        columns,
        Pointer(starts, 0, [1]),
        Pointer(order, 0, [0]),
        Pointer(rows.buffer, rows.layout.offset, [0]),
        *rows.layout.strides[:2],
        Pointer(result.buffer, 0, [columns], reads=False, writes=True),
        length * columns,
    ]
    kernel = SegmentKernel(dtype, kind, _lanes(columns, dtype, target))
    return [
        Task(GroupKernel(), grouping, [], 16 * (count + length)),
        Task(kernel, reducing, [Axis(length)], 6 * tables * (count + length) * columns),
    ]
