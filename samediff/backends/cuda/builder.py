"""From a region's nodes to work for the GPU."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

from samediff.backends.cuda.sweeps import sweeps_for
from samediff.backends.cuda.work import Convolution, Product, Row, Scan, Sweep, Work
from samediff.backends.regions.buffers import View
from samediff.backends.regions.builder import Builder
from samediff.backends.regions.loops import Instruction, Loop
from samediff.compiler.layout import Layout
from samediff.graph.node import Node
from samediff.graph.op import AnyOp
from samediff.graph.sizes import Symbol, product
from samediff.ops.control.loops import scan_rows
from samediff.ops.primitives.contract import contract
from samediff.ops.primitives.convolve import convolve, convolve_for_input, convolve_for_kernel
from samediff.ops.primitives.sources import iota

# For each op, which of (input, kernel, output) it computes, and which its operands are.
CONVOLUTIONS: dict[AnyOp, tuple[int, ...]] = {
    convolve: (2, 0, 1),
    convolve_for_input: (0, 2, 1),
    convolve_for_kernel: (1, 0, 2),
}


class WorkBuilder(Builder[Work]):
    def work_for(self, loop: Loop) -> Sequence[Work]:
        return sweeps_for(loop)

    def can_hold_back(self, work: Work) -> bool:
        return isinstance(work, Sweep)

    def _contract(self, node: Node) -> None:
        operands = [*map(self.view, node.inputs)]
        self.block.work.append(Product(operands, self.new(node.output)))

    def _convolve(self, node: Node) -> None:
        operands = (v if v.is_whole else self.copied(v) for v in map(self.view, node.inputs))
        roles = CONVOLUTIONS[node.op]
        views = dict(zip(roles, [self.new(node.output), *operands], strict=True))
        tensors = [views[role] for role in range(3)]
        self.block.work.append(Convolution(tensors, roles[0], node.attributes["geometry"]))

    def _iota(self, node: Node) -> None:
        loop = Loop(node.output.sizes)
        loop.store(self.new(node.output), loop.add(Instruction("position", node.output.dtype)))
        self.add(loop)

    def _scan(self, node: Node) -> None:
        count, scanned, length = (node.attributes[n] for n in ("carried", "scanned", "length"))
        operands, counter = [*map(self.view, node.inputs)], Symbol()

        def row_of(view: View) -> View:
            (step, *strides), shape = view.layout.strides, view.layout.shape[1:]
            offset = view.layout.offset
            if node.attributes["reverse"]:
                offset, step = offset + (length - 1) * step, -step
            dtype, whole = view.buffer.dtype, view.buffer
            row = Row(dtype, product(shape), whole=whole, offset=offset, step=step, counter=counter)
            return View(row, Layout(shape, tuple(strides)))

        carried = [*map(self.copied, operands[:count])]
        given = [*carried, *map(row_of, operands[count : count + scanned])]
        stacked = [row_of(self.new(variable)) for variable in node.outputs[count:]]
        body = node.attributes["body"]
        views = dict(zip(body.parameters, [*given, *operands[len(given) :]], strict=True))
        pairs = [*zip(body.results, carried + stacked, strict=True)]
        updates = [(v, view.buffer) for v, view in pairs[:count]]
        block = WorkBuilder(views, protects=False).compute(pairs[count:], updates)
        self.block.work.append(Scan(block, length, counter))
        self.views.update(zip(node.outputs, carried, strict=False))

    methods: ClassVar[Mapping[AnyOp, Callable[..., None]]] = {
        **Builder.methods,
        **dict.fromkeys(CONVOLUTIONS, _convolve),
        contract: _contract,
        iota: _iota,
        scan_rows: _scan,
    }
