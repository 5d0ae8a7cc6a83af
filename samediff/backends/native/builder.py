"""From a region's nodes to tasks."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import ClassVar

from samediff.backends.native import control_tasks, line_tasks, scan_tasks
from samediff.backends.native.codegen.iota import IotaKernel
from samediff.backends.native.codegen.target import Target
from samediff.backends.native.loop_tasks import tasks_for
from samediff.backends.native.matmul_tasks import Packed, Product
from samediff.backends.native.matrices import Matrices, is_swap
from samediff.backends.native.tasks import Pointer, Task, Work
from samediff.backends.native.transpose_tasks import transposing
from samediff.backends.regions.buffers import Buffer, View
from samediff.backends.regions.builder import Builder
from samediff.backends.regions.loops import Loop
from samediff.compiler.layout import Layout
from samediff.graph.dtypes import BOOL
from samediff.graph.node import Node
from samediff.graph.op import AnyOp
from samediff.graph.sizes import typical
from samediff.graph.variable import SDVariable
from samediff.ops.control.loops import scan_rows
from samediff.ops.primitives.contract import contract
from samediff.ops.primitives.running import accumulate, recurrence
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.take import untake
from samediff.ops.primitives.views import regroup

_LEAST_ROW = 8  # Shorter ones are not worth sorting.


class TaskBuilder(Builder[Work]):
    computes_parts_in_place = True

    def __init__(
        self,
        views: Mapping[SDVariable, View],
        target: Target,
        registers: Iterator[int],
        constants: Collection[SDVariable] = (),
        around: TaskBuilder | None = None,
    ) -> None:
        super().__init__(views, protects=around is None)
        self.target = target
        self.registers = registers
        self.invariant: set[Buffer] = set()
        self._constants, self._around = constants, around
        self._packed: dict[tuple[View, int], Packed] = {}

    def inner(
        self, views: Mapping[SDVariable, View], invariant: Sequence[View] = ()
    ) -> TaskBuilder:
        """The builder for a body. For a loop, `invariant` is what stays the same in all passes."""
        builder = TaskBuilder(views, self.target, self.registers, around=self)
        builder.invariant = {view.buffer for view in invariant}
        return builder

    def work_for(self, loop: Loop) -> Sequence[Work]:
        task = transposing(loop, self.target)
        return [task] if task else tasks_for(loop, self.target)

    def beside_dense(self, view: View) -> View:
        """Transposing by squares, and reading that, beats gathering."""
        copy = View.new(view.buffer.dtype, view.layout.shape)
        task = 0 not in view.layout.strides and transposing(Loop.copying(view, copy), self.target)
        self.block.work += [task] if task else []
        return copy if task else view

    def _contract(self, node: Node) -> None:
        a, b = self._matrices(node.inputs[0]), self.view(node.inputs[1])
        is_constant, is_in_loop = node.inputs[1] in self._constants, b.buffer in self.invariant
        product = Product(a, b, self.target, b_is_constant=is_constant, is_in_loop=is_in_loop)
        packed = self._pack(product, b) if product.needs_packing else product.in_place()
        self.block.work += product.tasks(packed)
        self.views[node.output] = product.result

    def _matrices(self, variable: SDVariable) -> Matrices:
        """Where a reshaping would need a copy, they are read from what it reshapes."""
        merged, is_swapped = variable, False
        if merged.node and merged not in self.views and is_swap(merged.node):
            merged, is_swapped = merged.node.inputs[0], True
        if merged.node and merged not in self.views and merged.op is regroup:
            source = self.view(merged.node.inputs[0])
            are_patches = merged.node.inputs[0] in self._repeating
            found = Matrices.within(source, merged.sizes, are_patches=are_patches)
            if found is not None:
                return found.transposed if is_swapped else found
        return Matrices.of(self.view(variable))

    def _pack(self, product: Product, b: View) -> Packed:
        if self._around and b.buffer in self.invariant:
            packed = self._around._pack(product, b)
            self.invariant.add(packed.buffer)
            return packed
        if (b, product.vectors) not in self._packed:
            task, packed = product.pack(b if 1 in b.layout.strides[-2:] else self.copied(b))
            self.block.work.append(task)
            self._packed[b, product.vectors] = packed
        return self._packed[b, product.vectors]

    def _iota(self, node: Node) -> None:
        buffer = self.new(node.output).buffer
        arguments = buffer.size, Pointer(buffer, reads=False, writes=True)
        self.block.work.append(Task(IotaKernel(buffer.dtype), arguments, [], buffer.size))

    def _running(self, node: Node) -> None:
        operands = [v if v.layout.is_dense else self.copied(v) for v in map(self.view, node.inputs)]
        self.block.work.append(
            line_tasks.running(node, operands, self.new(node.output), self.target)
        )

    def _untake(self, node: Node) -> None:
        rows, indices = map(self.view, node.inputs)
        shape = line_tasks.around(rows.layout.shape, node.attributes["axis"])
        if rows.buffer.dtype == BOOL or typical(shape[2]) < _LEAST_ROW:
            super()._untake(node)
            return
        layout = rows.layout.regrouped(shape)
        if layout is None or layout.strides[2] != 1:
            rows, layout = self.copied(rows), Layout.dense(shape)
        rows = rows.laid_out(layout)
        result = self.new(node.output).laid_out(
            Layout.dense((shape[0], node.attributes["length"], shape[2]))
        )
        self.block.work += line_tasks.segments(
            rows, indices, result, node.attributes["kind"], self.target
        )

    methods: ClassVar[Mapping[AnyOp, Callable[..., None]]] = {
        **Builder.methods,
        contract: _contract,
        iota: _iota,
        accumulate: _running,
        recurrence: _running,
        untake: _untake,
        scan_rows: scan_tasks.scan,
        **control_tasks.BUILDERS,
    }
