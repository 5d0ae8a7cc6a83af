"""Loops and branches as code for the native machine."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from samediff.backends.native.codegen.machine import Opcode, Register
from samediff.backends.native.tasks import Command, Control, Label, Pointer, Work
from samediff.backends.regions.buffers import Block, Buffer, View
from samediff.graph.node import Node
from samediff.graph.op import AnyOp
from samediff.graph.subgraph import Subgraph
from samediff.ops.control.branches import cond_op
from samediff.ops.control.loops import while_op

if TYPE_CHECKING:
    from samediff.backends.native.builder import TaskBuilder


def jump(label: Label) -> Command:
    return Command(Opcode.JUMP_IF_ZERO, label, Register.ZERO)


def _jump_unless(flag: View, label: Label) -> Command:
    return Command(Opcode.JUMP_IF_FALSE, label, Pointer(flag.buffer, flag.layout.offset))


def control(
    code: Sequence[Command | Label | Block[Work]], read: Iterable[Buffer], written: Sequence[View]
) -> Control:
    pointers = [*map(Pointer, read), *(Pointer(view.buffer, writes=True) for view in written)]
    return Control(code, pointers)


def loop_body(
    builder: TaskBuilder,
    body: Subgraph,
    own: Sequence[View],
    carried: Sequence[View],
    outer: Sequence[View],
    rows: Sequence[View] = (),
) -> tuple[Block[Work], set[Buffer]]:
    """The block that overwrites the carried values and fills `rows`, and what else it reads."""
    inner = builder.inner(dict(zip(body.parameters, [*own, *outer], strict=True)), outer)
    pairs = [*zip(body.results, [*carried, *rows], strict=True)]
    updates, outputs = [(v, x.buffer) for v, x in pairs[: len(carried)]], pairs[len(carried) :]
    return inner.compute(outputs, updates), inner.invariant


def _while(builder: TaskBuilder, node: Node) -> None:
    operands, count = [*map(builder.view, node.inputs)], len(node.outputs)
    carried = [*map(builder.copied, operands[:count])]
    block, read = loop_body(builder, node.attributes["body"], carried, carried, operands[count:])
    top, end = Label(), Label()
    builder.block.work.append(
        control([top, _jump_unless(carried[0], end), block, jump(top), end], read, carried)
    )
    builder.views.update(zip(node.outputs, carried, strict=True))


def _cond(builder: TaskBuilder, node: Node) -> None:
    flag, *outer = map(builder.view, node.inputs)
    results = [*map(builder.new, node.outputs)]

    def block(body: Subgraph) -> Block[Work]:
        inner = builder.inner(dict(zip(body.parameters, outer, strict=True)))
        return inner.compute(zip(body.results, results, strict=True))

    if_true, if_false = block(node.attributes["if_true"]), block(node.attributes["if_false"])
    otherwise, end = Label(), Label()
    builder.block.work.append(
        control(
            [_jump_unless(flag, otherwise), if_true, jump(end), otherwise, if_false, end],
            [view.buffer for view in (flag, *outer)],
            results,
        )
    )


BUILDERS: dict[AnyOp, Callable[[TaskBuilder, Node], None]] = {
    while_op: _while,
    cond_op: _cond,
}
