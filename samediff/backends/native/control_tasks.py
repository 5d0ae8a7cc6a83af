"""Loops and branches as code for the native machine."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from samediff.backends.native.codegen.machine import Opcode, Register
from samediff.backends.native.tasks import Block, Buffer, Command, Control, Label, Pointer, View
from samediff.graph.node import Node
from samediff.graph.op import AnyOp
from samediff.graph.subgraph import Subgraph
from samediff.ops.control.loops import while_op

if TYPE_CHECKING:
    from samediff.backends.native.builder import Builder


def _jump(label: Label) -> Command:
    return Command(Opcode.JUMP_IF_ZERO, label, Register.ZERO)


def _jump_unless(flag: View, label: Label) -> Command:
    return Command(Opcode.JUMP_IF_FALSE, label, Pointer(flag.buffer, flag.layout.offset))


def _control(
    code: Sequence[Command | Label | Block], read: Iterable[Buffer], written: Sequence[View]
) -> Control:
    pointers = [*map(Pointer, read), *(Pointer(view.buffer, writes=True) for view in written)]
    return Control(code, pointers)


def _while(builder: Builder, node: Node) -> None:
    body: Subgraph = node.attributes["body"]
    operands = [*map(builder.view, node.inputs)]
    carried = [*map(builder.copied, operands[: len(body.results)])]
    outer = operands[len(carried) :]
    inner = builder.inner(dict(zip(body.parameters, [*carried, *outer], strict=True)), outer)
    block = inner.compute(
        [], [(v, view.buffer) for v, view in zip(body.results, carried, strict=True)]
    )
    top, end = Label(), Label()
    code = [top, _jump_unless(carried[0], end), block, _jump(top), end]
    builder.block.work.append(_control(code, inner.invariant, carried))
    builder.views.update(zip(node.outputs, carried, strict=True))


BUILDERS: dict[AnyOp, Callable[[Builder, Node], None]] = {while_op: _while}
