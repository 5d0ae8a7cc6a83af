"""From a region's nodes to tasks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from samediff.backends.native import control_tasks, in_place, loop_tasks
from samediff.backends.native.codegen.iota import IotaKernel
from samediff.backends.native.codegen.target import Target
from samediff.backends.native.loop_tasks import LoopBuilder
from samediff.backends.native.matmul_tasks import Packed, Product
from samediff.backends.native.nest import Indexing
from samediff.backends.native.tasks import Block, Buffer, Pointer, Task, View
from samediff.compiler.fusion import Fused, fuse, iterated_shape
from samediff.compiler.layout import Layout
from samediff.graph.node import Node
from samediff.graph.op import AnyOp
from samediff.graph.sizes import Size
from samediff.graph.variable import SDVariable
from samediff.graph.walk import nodes_for
from samediff.ops.control.calls import after
from samediff.ops.primitives.contract import contract
from samediff.ops.primitives.reduce import reduce
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.take import take, untake
from samediff.ops.primitives.views import join, unwindow, with_size


class Builder:
    """Builds the block for a region, or for a body inside it.

    `views` says where each variable's elements lie. It starts with the inputs.
    """

    def __init__(
        self,
        views: Mapping[SDVariable, View],
        target: Target,
        registers: Iterator[int],
        around: Builder | None = None,
    ) -> None:
        self.views = dict(views)
        self.target = target
        self.registers = registers
        self.block = Block()
        self.invariant: set[Buffer] = set()
        self._around = around
        self._given = {view.buffer for view in views.values()}
        self._packed: dict[tuple[View, int], Packed] = {}

    def inner(self, views: Mapping[SDVariable, View], invariant: Sequence[View] = ()) -> Builder:
        """The builder for a body. For a loop, `invariant` is what stays the same in all passes."""
        builder = Builder(views, self.target, self.registers, self)
        builder.invariant = {view.buffer for view in invariant}
        return builder

    def compute(
        self,
        outputs: Sequence[tuple[SDVariable, Buffer]],
        updates: Sequence[tuple[SDVariable, Buffer]] = (),
    ) -> Block:
        """Write each variable to its buffer. Those of `updates` also hold inputs."""
        results = [variable for variable, _ in (*outputs, *updates)]
        for item in fuse(nodes_for(results, self.views.__contains__), results):
            if isinstance(item, Fused):
                self._fused(item)
            else:
                _BUILDERS[item.op](self, item)
        for variable, buffer in outputs:
            if not self._is_movable(view := self.view(variable)):
                view = self.copied(view)
            view.buffer.lives_in = buffer
        new_values = {}
        for variable, buffer in updates:
            view = self.view(variable)
            if view.buffer is not buffer or not view.is_whole:
                is_own = self._is_movable(view) and view.buffer not in new_values
                new_values[(view if is_own else self.copied(view)).buffer] = buffer
        in_place.update(self.block, new_values, self.target, protects=self._around is None)
        return self.block

    def _is_movable(self, view: View) -> bool:
        return view.is_whole and view.buffer not in self._given and view.buffer.lives_in is None

    def view(self, variable: SDVariable) -> View:
        if variable not in self.views and variable.stored is not None:
            self.views[variable] = self._number(variable)
        for node in nodes_for([variable], lambda v: v in self.views or v.stored is not None):
            source = self.view(node.inputs[0])
            layout = source.layout.viewed_by(node)
            if layout is None:
                source, layout = self.copied(source), Layout.dense(node.output.sizes)
            self.views[node.output] = source.laid_out(layout)
        return self.views[variable]

    def _number(self, variable: SDVariable) -> View:
        assert variable.stored is not None
        view = View.new(variable.dtype, variable.sizes)
        self.block.work.append(loop_tasks.fill(view, variable.stored.reshape(()), self.target))
        return view

    def new(self, variable: SDVariable) -> View:
        self.views[variable] = View.new(variable.dtype, variable.sizes)
        return self.views[variable]

    def copy(self, source: View, destination: View) -> None:
        self.block.work += loop_tasks.copy(source, destination, self.target)

    def copied(self, source: View) -> View:
        result = View.new(source.buffer.dtype, source.layout.shape)
        self.copy(source, result)
        return result

    def _fused(self, group: Fused) -> None:
        loop = LoopBuilder(group.space, self.target)
        values: dict[SDVariable, int] = {}
        loads: dict[View, int] = {}

        def spread(view: View, node: Node) -> View:
            return view.laid_out(view.layout.expanded(iterated_shape(node)).squeezed())

        def value_of(operand: SDVariable, node: Node) -> int:
            operand = group.inner.get(operand, operand)
            if operand not in values and operand.stored is not None and operand.is_number:
                values[operand] = loop.constant(operand.stored)
            if operand in values:
                return values[operand]
            view = spread(self.view(operand), node)
            if view not in loads:
                loads[view] = loop.load(view)
            return loads[view]

        reduced: dict[SDVariable, int] = {}
        for node in group.nodes:
            operands = [value_of(operand, node) for operand in node.inputs]
            if node.op is reduce:
                reduced[node.output] = operands[0]
            else:
                values[node.output] = loop.compute(node, operands)
        for variable in group.stored:
            assert variable.node
            view = spread(self.new(variable), variable.node)
            if variable in reduced:
                loop.store(view, reduced[variable], variable.node.attributes["kind"])
            else:
                loop.store(view, values[variable])
        self.block.work += loop.tasks()

    def _contract(self, node: Node) -> None:
        a, b = map(self.view, node.inputs)
        product = Product(a, b, self.target)
        packed = self._pack(product, b) if product.needs_packing else product.in_place()
        self.block.work += product.tasks(packed)
        self.views[node.output] = product.result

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

    def _join(self, node: Node) -> None:
        axis, parts = node.attributes["axis"], [*map(self.view, node.inputs)]
        result, rank = self.new(node.output), node.output.rank
        start: Size = 0
        for part in parts:
            starts = with_size((0,) * rank, axis, start)
            piece = result.laid_out(result.layout.windowed(starts, [1] * rank, part.layout.shape))
            self.block.work.append(loop_tasks.copy_piece(part, piece, self.target))
            start += part.layout.shape[axis]

    def _after(self, node: Node) -> None:
        x, signal = map(self.view, node.inputs)
        (task,) = loop_tasks.copy(x, self.new(node.output), self.target)
        # The kernel ignores this last argument, but the schedule does not.
        task.arguments = [*task.arguments, Pointer(signal.buffer, 0, [0] * len(task.axes))]
        self.block.work.append(task)

    def _iota(self, node: Node) -> None:
        buffer = self.new(node.output).buffer
        arguments = buffer.size, Pointer(buffer, reads=False, writes=True)
        self.block.work.append(Task(IotaKernel(buffer.dtype), arguments, [], buffer.size))

    def _zeros(self, variable: SDVariable) -> View:
        self.block.work.append(loop_tasks.fill(self.new(variable), 0, self.target))
        return self.views[variable]

    def _unwindow(self, node: Node) -> None:
        part, result = self.view(node.inputs[0]), self._zeros(node.output)
        layout = result.layout.windowed(
            node.attributes["starts"], node.attributes["steps"], part.layout.shape
        )
        self.copy(part, result.laid_out(layout))

    def _indexed(self, node: Node, table: View, rows: View) -> tuple[LoopBuilder, View, Indexing]:
        """A loop over `rows`, and the view and the indexing that reach their places in `table`."""
        axis, space, indices = node.attributes["axis"], rows.layout.shape, self.view(node.inputs[1])
        loop = LoopBuilder(space, self.target)
        along = Layout(
            space,
            with_size((0,) * len(space), axis, *indices.layout.strides),
            indices.layout.offset,
        )
        shape, strides, offset = table.layout.shape, table.layout.strides, table.layout.offset
        indexing = Indexing(loop.load(indices.laid_out(along)), strides[axis], shape[axis])
        return loop, table.laid_out(Layout(space, with_size(strides, axis, 0), offset)), indexing

    def _take(self, node: Node) -> None:
        table, rows = self.view(node.inputs[0]), self.new(node.output)
        loop, places, indexing = self._indexed(node, table, rows)
        loop.store(rows, loop.load(places, indexing))
        self.block.work += loop.tasks()

    def _untake(self, node: Node) -> None:
        rows, table = self.view(node.inputs[0]), self._zeros(node.output)
        loop, places, indexing = self._indexed(node, table, rows)
        loop.store(places, loop.load(rows), "sum", indexing)
        self.block.work += loop.tasks()


_BUILDERS: dict[AnyOp, Callable[[Builder, Node], None]] = {
    contract: Builder._contract,
    join: Builder._join,
    unwindow: Builder._unwindow,
    after: Builder._after,
    iota: Builder._iota,
    take: Builder._take,
    untake: Builder._untake,
    **control_tasks.BUILDERS,
}


def has_builder(op: AnyOp) -> bool:
    return op in _BUILDERS or op is reduce or op.is_view or op.is_elementwise
