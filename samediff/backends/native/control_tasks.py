"""Loops and branches as code for the native machine."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from samediff.backends.native.codegen.machine import Opcode, Register
from samediff.backends.native.tasks import Command, Control, Label, Pointer, Work
from samediff.backends.regions.buffers import Block, Buffer, View
from samediff.compiler.layout import Layout
from samediff.graph.node import Node
from samediff.graph.op import AnyOp
from samediff.graph.subgraph import Subgraph
from samediff.ops.control.branches import cond_op
from samediff.ops.control.loops import scan_rows, while_op

if TYPE_CHECKING:
    from samediff.backends.native.builder import TaskBuilder


def _jump(label: Label) -> Command:
    return Command(Opcode.JUMP_IF_ZERO, label, Register.ZERO)


def _jump_unless(flag: View, label: Label) -> Command:
    return Command(Opcode.JUMP_IF_FALSE, label, Pointer(flag.buffer, flag.layout.offset))


def _control(
    code: Sequence[Command | Label | Block[Work]], read: Iterable[Buffer], written: Sequence[View]
) -> Control:
    pointers = [*map(Pointer, read), *(Pointer(view.buffer, writes=True) for view in written)]
    return Control(code, pointers)


def _loop_body(
    builder: TaskBuilder,
    body: Subgraph,
    own: Sequence[View],
    carried: Sequence[View],
    outer: Sequence[View],
    rows: Sequence[View] = (),
) -> tuple[Block[Work], set[Buffer]]:
    """The block that overwrites the carried values and fills `rows`, and what else it reads."""
    inner = builder.inner(dict(zip(body.parameters, [*own, *outer], strict=True)), outer)
    pairs = [(v, view.buffer) for v, view in zip(body.results, [*carried, *rows], strict=True)]
    return inner.compute(pairs[len(carried) :], pairs[: len(carried)]), inner.invariant


def _while(builder: TaskBuilder, node: Node) -> None:
    operands, count = [*map(builder.view, node.inputs)], len(node.outputs)
    carried = [*map(builder.copied, operands[:count])]
    block, read = _loop_body(builder, node.attributes["body"], carried, carried, operands[count:])
    top, end = Label(), Label()
    builder.block.work.append(
        _control([top, _jump_unless(carried[0], end), block, _jump(top), end], read, carried)
    )
    builder.views.update(zip(node.outputs, carried, strict=True))


def _scan(builder: TaskBuilder, node: Node) -> None:
    count, scanned, length = (node.attributes[name] for name in ("carried", "scanned", "length"))
    operands = [*map(builder.view, node.inputs)]
    carried, xs = [*map(builder.copied, operands[:count])], operands[count : count + scanned]
    stacks = [*map(builder.new, node.outputs[count:])]

    # The row of each scanned or stacked tensor is a buffer whose address a register moves along.
    left = next(builder.registers)
    start = [Command(Opcode.ASSIGN, left, Register.ZERO, length)]
    advance = [Command(Opcode.ASSIGN, left, left, -1)]
    rows = []
    for view in (*xs, *stacks):
        register = next(builder.registers)
        stride, *strides = view.layout.strides
        dtype = view.buffer.dtype
        offset, shape = view.layout.offset, view.layout.shape[1:]
        if node.attributes["reverse"]:
            offset, stride = offset + (length - 1) * stride, -stride
        start.append(Command(Opcode.ASSIGN, register, Pointer(view.buffer, offset)))
        advance.append(Command(Opcode.ASSIGN, register, register, stride * dtype.itemsize))
        rows.append(View.new(dtype, shape, register).laid_out(Layout(shape, tuple(strides))))

    own, outer = [*carried, *rows[:scanned]], operands[count + scanned :]
    block, read = _loop_body(builder, node.attributes["body"], own, carried, outer, rows[scanned:])
    top, end = Label(), Label()
    test = Command(Opcode.JUMP_IF_ZERO, end, left)
    builder.block.work.append(
        _control(
            [*start, top, test, block, *advance, _jump(top), end],
            [*read, *(view.buffer for view in xs)],
            [*carried, *stacks],
        )
    )
    builder.views.update(zip(node.outputs, carried, strict=False))


def _cond(builder: TaskBuilder, node: Node) -> None:
    flag, *outer = map(builder.view, node.inputs)
    results = [*map(builder.new, node.outputs)]

    def block(body: Subgraph) -> Block[Work]:
        inner = builder.inner(dict(zip(body.parameters, outer, strict=True)))
        return inner.compute(
            [(v, view.buffer) for v, view in zip(body.results, results, strict=True)]
        )

    if_true, if_false = block(node.attributes["if_true"]), block(node.attributes["if_false"])
    otherwise, end = Label(), Label()
    builder.block.work.append(
        _control(
            [_jump_unless(flag, otherwise), if_true, _jump(end), otherwise, if_false, end],
            [view.buffer for view in (flag, *outer)],
            results,
        )
    )


BUILDERS: dict[AnyOp, Callable[[TaskBuilder, Node], None]] = {
    while_op: _while,
    scan_rows: _scan,
    cond_op: _cond,
}
