"""Scans. Where examples stay apart, each thread takes its own through all the passes alone."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import attrs

from samediff.backends.native.codegen.machine import MOST_ARGUMENTS, Opcode, Register
from samediff.backends.native.codegen.repeat import RepeatKernel
from samediff.backends.native.control_tasks import control, jump, loop_body
from samediff.backends.native.stages import Placed, Stage, is_cut_in_order, schedule
from samediff.backends.native.tasks import (
    Address,
    Argument,
    Axis,
    Command,
    Extent,
    Label,
    Pointer,
    Start,
    Task,
    Work,
)
from samediff.backends.regions.buffers import Block, Buffer, View
from samediff.compiler.layout import Layout
from samediff.graph.node import Node
from samediff.graph.sizes import Size, total, typical
from samediff.graph.variable import SDVariable
from samediff.ops.control.loops import scan_rows
from samediff.ops.primitives.views import permute

if TYPE_CHECKING:
    from samediff.backends.native.builder import TaskBuilder

# In elements of one pass. Threads that wrote fewer would share lines, and calls would cost most.
_LEAST_SHARE = 64
_LEAST_BLOCK = 2048


@attrs.frozen
class _Rows:
    """A scanned or stacked tensor. The body sees one `row`, whose address is in a register."""

    whole: Buffer
    row: View
    first: Size
    stride: Size

    @classmethod
    def of(cls, view: View, register: int, *, reverse: bool) -> _Rows:
        (length, *shape), (stride, *strides) = view.layout.shape, view.layout.strides
        layout, first = Layout(tuple(shape), tuple(strides)), view.layout.offset
        if reverse:
            first, stride = first + (length - 1) * stride, -stride
        row = View.new(view.buffer.dtype, layout.shape, register).laid_out(layout)
        if not layout.is_dense:
            row.buffer.size = view.buffer.size
        return cls(view.buffer, row, first, stride)

    @property
    def advance(self) -> Size:
        return self.stride * self.whole.dtype.itemsize


def scan(builder: TaskBuilder, node: Node) -> None:
    count, scanned, length = (node.attributes[name] for name in ("carried", "scanned", "length"))
    operands = [*map(builder.view, node.inputs)]
    carried, xs = [*map(builder.copied, operands[:count])], operands[count : count + scanned]
    stacks = [_new_stack(builder, variable) for variable in node.outputs[count:]]
    registers = {next(builder.registers): view for view in (*xs, *stacks)}
    moving = {r: _Rows.of(v, r, reverse=node.attributes["reverse"]) for r, v in registers.items()}
    rows = [each.row for each in moving.values()]
    own, outer = [*carried, *rows[:scanned]], operands[count + scanned :]
    block, read = loop_body(builder, node.attributes["body"], own, carried, outer, rows[scanned:])
    builder.views.update(zip(node.outputs, carried, strict=False))
    if task := _by_examples(block, length, carried, [*moving.values()]):
        builder.block.work.append(task)
        return
    left, top, end = next(builder.registers), Label(), Label()
    code: list[Command | Label | Block[Work]] = [
        Command(Opcode.ASSIGN, left, Register.ZERO, length),
        *(Command(Opcode.ASSIGN, r, Pointer(x.whole, x.first)) for r, x in moving.items()),
        top,
        Command(Opcode.JUMP_IF_ZERO, end, left),
        block,
        Command(Opcode.ASSIGN, left, left, -1),
        *(Command(Opcode.ASSIGN, r, r, x.advance) for r, x in moving.items()),
        jump(top),
        end,
    ]
    builder.block.work.append(control(code, [*read, *(x.buffer for x in xs)], [*carried, *stacks]))


def _new_stack(builder: TaskBuilder, variable: SDVariable) -> View:
    """It lies example by example if a user wants it so, or if only other scans read it."""
    view, users = builder.new(variable), builder.users.get(variable, ())
    swap = (1, 0, *range(2, variable.rank))
    is_wanted = any(u and u.op is permute and tuple(u.attributes["axes"]) == swap for u in users)
    if variable.rank > 2 and (is_wanted or all(u and u.op is scan_rows for u in users)):
        layout = Layout.dense(view.layout.permuted(swap).shape).permuted(swap)
        view = builder.views[variable] = view.laid_out(layout)
    return view


def _by_examples(
    block: Block[Work], length: Size, carried: Sequence[View], moving: Sequence[_Rows]
) -> Task | None:
    """The whole loop as one task, if no block of the body's rows ever needs another's results."""
    items = [*schedule(block)]
    stage = items[0] if len(items) == 1 else None
    if not isinstance(stage, Stage) or stage.extent is None:
        return None
    steps = _steps_of_written(stage, stage.extent)
    rows = {each.row.buffer: each for each in moving}
    # Nothing interrupts a task, so its length has to be bound by that of a tensor.
    is_bound = any(p.buffer.storage in rows for m in stage.members for p in m.task.pointers)
    if steps is None or not is_bound:
        return None
    calls: list[Argument] = []
    moves: list[Argument] = []
    for member in stage.members:
        calls += [Address(member.task.kernel), len(member.task.arguments)]
        for argument in member.task.arguments:
            if isinstance(argument, Pointer) and argument.buffer.storage in rows:
                moves += [len(calls), rows[argument.buffer.storage].advance]
            calls.append(_from_outside(member, argument, rows))
    arguments = [length, len(stage.members), len(moves) // 2, *moves, *calls]
    if len(arguments) > MOST_ARGUMENTS:
        return None
    lasting = [*(view.buffer for view in carried), *rows]
    width = max(1, min((typical(steps[b]) for b in lasting if b in steps), default=1))
    share = 1 << ((_LEAST_SHARE - 1) // width).bit_length()
    granule, least = math.lcm(stage.granule, share), max(stage.least_block, _LEAST_BLOCK // width)
    work = length * total(member.task.work for member in stage.members)
    return Task(RepeatKernel(), arguments, [Axis(stage.extent, granule, least)], work)


def _steps_of_written(stage: Stage, extent: Size) -> dict[Buffer, Size] | None:
    """None unless each block keeps to its own stretch of all that the stage writes."""
    pointers = [(m.step(p), p) for m in stage.members for p in m.task.pointers]
    steps = {pointer.buffer.storage: step for step, pointer in pointers if pointer.writes}
    is_apart = not any(member.task.preparations for member in stage.members) and all(
        step == steps[pointer.buffer.storage] != 0 and is_cut_in_order(pointer, extent, step)
        for step, pointer in pointers
        if pointer.buffer.storage in steps
    )
    return steps if is_apart else None


def _from_outside(member: Placed, argument: Argument, rows: Mapping[Buffer, _Rows]) -> Argument:
    """As it is in the first pass, for a task whose only axis is that along which it is cut."""
    assert member.cut is not None
    if isinstance(argument, Extent):
        return Extent(argument.total, [argument.scales[member.cut]])
    if isinstance(argument, Start):
        return Start([argument.along[member.cut]])
    if not isinstance(argument, Pointer):
        return argument
    buffer, offset = argument.buffer.storage, argument.offset
    if buffer in rows:
        buffer, offset = rows[buffer].whole, offset + rows[buffer].first
    return Pointer(buffer, offset, [member.step(argument)], None, argument.reads, argument.writes)
