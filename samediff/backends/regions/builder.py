"""From a region's nodes to work on buffers."""

from __future__ import annotations

import abc
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import ClassVar, Generic

from samediff.backends.regions import in_place, placement
from samediff.backends.regions.buffers import Block, Buffer, View, W
from samediff.backends.regions.loops import Indexing, Instruction, Loop
from samediff.compiler.fusion import Fused, fuse, iterated_shape
from samediff.compiler.layout import Layout
from samediff.graph.node import Node
from samediff.graph.op import AnyOp
from samediff.graph.sizes import product
from samediff.graph.variable import SDVariable
from samediff.graph.walk import nodes_for
from samediff.ops.control.calls import after
from samediff.ops.primitives.patches import disjoint_parts, patches, unpatch
from samediff.ops.primitives.reduce import accumulator_dtype, neutral_element, reduce
from samediff.ops.primitives.take import take, untake
from samediff.ops.primitives.views import join, unwindow, with_size


class Builder(abc.ABC, Generic[W]):
    """Builds the block for a region, or for a body inside it.

    All that is a loop is built here. A back end turns loops into its own work, and adds `methods`
    for the other primitives. `views` says where each variable's elements lie, and starts with the
    inputs. With `protects`, no input is overwritten if the run stops.
    """

    computes_parts_in_place: ClassVar[bool] = False

    def __init__(self, views: Mapping[SDVariable, View], *, protects: bool) -> None:
        self.views = dict(views)
        self.block: Block[W] = Block()
        self.protects = protects
        self._repeating: set[SDVariable] = set()
        self.users: placement.Users = {}
        self._places: dict[SDVariable, View] = {}
        self._given = {view.buffer for view in views.values()}

    @classmethod
    def builds(cls, op: AnyOp) -> bool:
        return op in cls.methods or op is reduce or op.is_view or op.is_elementwise

    @abc.abstractmethod
    def work_for(self, loop: Loop) -> Sequence[W]: ...

    def can_hold_back(self, work: W) -> bool:
        """Whether the work can be kept from writing once a check has failed."""
        return True

    def beside_dense(self, view: View) -> View:
        """Its values, as a loop that writes a dense result can best read them."""
        return view

    def add(self, loop: Loop) -> None:
        self.block.work += self.work_for(loop)

    def compute(
        self,
        outputs: Iterable[tuple[SDVariable, View]],
        updates: Sequence[tuple[SDVariable, Buffer]] = (),
    ) -> Block[W]:
        """Write each variable to its place. The buffers of `updates` also hold inputs."""
        whole: list[tuple[SDVariable, View]] = []
        strided: list[tuple[SDVariable, View]] = []
        for variable, room in outputs:
            (whole if room.is_whole else strided).append((variable, room))
        results = [variable for pairs in (whole, updates, strided) for variable, _ in pairs]
        nodes = nodes_for(results, self.views.__contains__)
        if self.computes_parts_in_place:
            self.users = placement.users(nodes, results)
            self._places = placement.places(nodes, self.users, dict(strided))
        for item in fuse(nodes, results):
            start = len(self.block.work)
            if isinstance(item, Fused):
                self._fused(item)
            else:
                self.methods[item.op](self, item)
            for work in self.block.work[start:]:
                work.nodes = item.nodes if isinstance(item, Fused) else [item]
            # Patches are cheaper to copy again, in cache, than to keep for their next user.
            while self._repeating:
                del self.views[self._repeating.pop()]
        for variable, room in strided:
            if self.view(variable).buffer is not room.buffer:
                self.add(Loop.copying(self.view(variable), room))
        for variable, room in whole:
            if not self._is_movable(view := self.view(variable)):
                view = self.copied(view)
            view.buffer.lives_in = room.buffer
        new_values = {}
        for variable, buffer in updates:
            view = self.view(variable)
            if view.buffer is not buffer or not view.is_whole:
                is_own = self._is_movable(view) and view.buffer not in new_values
                new = view if is_own else self.copied(view)
                new_values[new.buffer] = View(buffer, Layout.dense(variable.sizes))
        in_place.update(self, new_values)
        return self.block

    def _is_movable(self, view: View) -> bool:
        buffer = view.buffer
        is_own = buffer not in self._given and buffer.lives_in is None and buffer.register is None
        return view.is_whole and is_own

    def view(self, variable: SDVariable) -> View:
        if variable not in self.views and variable.stored is not None:
            self.views[variable] = self._number(variable)
        for node in nodes_for([variable], lambda v: v in self.views or v.stored is not None):
            source = self.view(node.inputs[0])
            layout = source.layout.viewed_by(node)
            if node.op is patches or node.inputs[0] in self._repeating:
                self._repeating.add(node.output)
            if layout is None:
                source, layout = self.copied(source), Layout.dense(node.output.sizes)
            self.views[node.output] = source.laid_out(layout)
        return self.views[variable]

    def _number(self, variable: SDVariable) -> View:
        assert variable.stored is not None
        view = View.new(variable.dtype, variable.sizes)
        self.add(Loop.filling(view, variable.stored.reshape(())))
        return view

    def new(self, variable: SDVariable) -> View:
        self.views[variable] = View.new(variable.dtype, variable.sizes)
        return self.views[variable]

    def _room(self, variable: SDVariable) -> View:
        """As `new`, for work that can write at any strides."""
        self.views[variable] = self._places.get(variable) or self.new(variable)
        return self.views[variable]

    def copied(self, source: View) -> View:
        result = View.new(source.buffer.dtype, source.layout.shape)
        self.add(Loop.copying(source, result))
        return result

    def _fused(self, group: Fused) -> None:
        loop = Loop(group.space)
        values: dict[SDVariable, int] = {}
        loads: dict[View, int] = {}
        stores_whole = any(variable.op is not reduce for variable in group.stored)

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
                loads[view] = loop.load(self.beside_dense(view) if stores_whole else view)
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
            if variable in reduced:
                view = spread(self.new(variable), variable.node)
                loop.store(view, reduced[variable], variable.node.attributes["kind"])
            else:
                view = spread(self._room(variable), variable.node)
                loop.store(view, values[variable], is_piece=variable in self._places)
        self.add(loop)

    def _join(self, node: Node) -> None:
        parts = [*map(self.view, node.inputs)]
        for part, piece in zip(parts, placement.pieces(node, self._room(node.output)), strict=True):
            if part.buffer is not piece.buffer:
                self.add(Loop.copying(part, piece, is_piece=True))

    def _after(self, node: Node) -> None:
        x, signal = map(self.view, node.inputs)
        loop = Loop.copying(x, self.new(node.output))
        loop.awaited.append(signal.buffer)
        self.add(loop)

    def zeros(self, variable: SDVariable) -> View:
        self.add(Loop.filling(self.new(variable), 0))
        return self.views[variable]

    def _unwindow(self, node: Node) -> None:
        part, result = self.view(node.inputs[0]), self.zeros(node.output)
        layout = result.layout.windowed(
            node.attributes["starts"], node.attributes["steps"], part.layout.shape
        )
        self.add(Loop.copying(part, result.laid_out(layout)))

    def _unpatch(self, node: Node) -> None:
        windows, shape = self.view(node.inputs[0]), node.inputs[0].sizes
        geometry = node.attributes["strides"], node.attributes["dilations"]
        parts = list(disjoint_parts(shape, *geometry))
        covers_all = len(parts) == 1 and product(shape) == product(node.output.sizes)
        result = self.new(node.output) if covers_all else self.zeros(node.output)
        places = result.laid_out(result.layout.patched(shape, *geometry))
        for number, (starts, lengths) in enumerate(parts):
            source, target = (
                view.laid_out(view.layout.windowed(starts, [1] * len(shape), lengths))
                for view in (windows, places)
            )
            loop = Loop(lengths)
            value = loop.load(source)
            if number:
                value = loop.add(Instruction("add", node.output.dtype, (loop.load(target), value)))
            loop.store(target, value)
            self.add(loop)

    def _indexed(self, node: Node, table: View, rows: View) -> tuple[Loop, View, Indexing]:
        """A loop over `rows`, and the view and the indexing that reach their places in `table`."""
        axis, space, indices = node.attributes["axis"], rows.layout.shape, self.view(node.inputs[1])
        loop = Loop(space)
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
        self.add(loop)

    def _untake(self, node: Node) -> None:
        rows = self.view(node.inputs[0])
        result = self.new(node.output)
        kind = node.attributes["kind"]
        wide = accumulator_dtype(kind, node.output.dtype)
        table = result if wide == node.output.dtype else View.new(wide, node.output.sizes)
        self.add(Loop.filling(table, neutral_element(kind, wide)))
        loop, places, indexing = self._indexed(node, table, rows)
        loop.store(places, loop.converted(loop.load(rows), wide), kind, indexing)
        self.add(loop)
        if table is not result:
            self.add(Loop.copying(table, result))

    methods: ClassVar[Mapping[AnyOp, Callable[..., None]]] = {
        join: _join,
        unwindow: _unwindow,
        unpatch: _unpatch,
        after: _after,
        take: _take,
        untake: _untake,
    }
