"""Lists of tensors, as sequences.

The gradient of a list may lack items. Those beyond the end are left out, and the others are a
scalar zero, which broadcasts to whatever it stands for.

ONNX has no lists of lists, so such a one holds just the lengths of its items. That is all that the
gradient of a loop needs of the lists that it saves.
"""

from __future__ import annotations

import numpy as np

from samediff.errors import UnsupportedOpError
from samediff.graph.dtypes import INT64, LIST
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.importers.onnx.export.building import OnnxGraph, Tensor
from samediff.importers.onnx.export.deciding import Side, branch
from samediff.importers.onnx.export.forms.control import loop, true
from samediff.importers.onnx.export.forms.table import form
from samediff.importers.onnx.export.kernels import working_dtype
from samediff.importers.onnx.export.values import Value
from samediff.ops.elementwise.arithmetic import maximum
from samediff.ops.elementwise.logic import where
from samediff.ops.primitives.items import count_items

NO_NESTING = "ONNX has no lists of lists"


def _element(type: TensorType) -> TensorType:
    assert type.element is not None
    return TensorType(INT64, ()) if type.element.element else type.element


def _require_tensors(items: SDVariable) -> None:
    if items.type.item.element:
        raise UnsupportedOpError(NO_NESTING)


@form("no_items")
def _no_items(onnx: OnnxGraph, type: TensorType) -> Value:
    return onnx.operation("SequenceEmpty", [], [LIST], dtype=_element(type).dtype)[0]


@form("count_items")
def _count_items(onnx: OnnxGraph, items: SDVariable) -> Value:
    length: Value | None = onnx.scope.find((count_items, onnx.value_of(items)))
    return length or onnx.node("SequenceLength", items, dtype=INT64)


@form("locate_item")
def _locate_item(onnx: OnnxGraph, items: SDVariable, index: SDVariable) -> SDVariable:
    position = onnx.like(onnx.cast(index, INT64), index)
    return where(index < 0, position + count_items(items), position)


def _zero(onnx: OnnxGraph, items: SDVariable) -> Value:
    return onnx.constant(0, _element(items.type).dtype)


def _extended(onnx: OnnxGraph, items: SDVariable, length: SDVariable) -> SDVariable:
    def append_zero(_: SDVariable, state: list[SDVariable]) -> list[SDVariable]:
        longer = onnx.node("SequenceInsert", state[0], _zero(onnx, items))
        return [true(onnx), onnx.typed(longer, items.type)]

    return loop(onnx, maximum(length - count_items(items), 0), None, [items], append_zero)[0]


def _item(onnx: OnnxGraph, items: Tensor, position: SDVariable, like: SDVariable) -> Value:
    return onnx.node("SequenceAt", items, position, dtype=_element(like.type).dtype)


def _item_or_zero(onnx: OnnxGraph, items: SDVariable, position: SDVariable) -> Value:
    ending_in_zero = onnx.node("SequenceInsert", items, _zero(onnx, items))
    count = count_items(items)
    return _item(onnx, ending_in_zero, where(position < count, position, count), items)


@form("read_item")
def _read_item(
    onnx: OnnxGraph, items: SDVariable, position: SDVariable, like: SDVariable | None
) -> Value:
    if like is None and items.type.item.element:
        (inner,) = onnx.missing("read_item", NO_NESTING, [], [LIST])
        onnx.scope.computed[count_items, inner] = _item(onnx, items, position, items)
        return inner
    if like is None:
        return _item(onnx, items, position, items)
    _require_tensors(items)
    shape = onnx.node("Shape", like, dtype=INT64)
    return onnx.node("Expand", _item_or_zero(onnx, items, position), shape)


def _replaced(onnx: OnnxGraph, items: SDVariable, position: SDVariable, item: Tensor) -> Value:
    longer = onnx.node("SequenceInsert", items, item, position)
    return onnx.node("SequenceErase", longer, position + 1)


@form("write_item")
def _write_item(
    onnx: OnnxGraph, items: SDVariable, position: SDVariable, item: SDVariable
) -> Value:
    item = count_items(item) if item.type.element else item
    if position.node and position.op is count_items and position.node.inputs[0] is items:
        return onnx.node("SequenceInsert", items, item)
    return _replaced(onnx, _extended(onnx, items, position + 1), position, item)


@form("drop_item")
def _drop_item(onnx: OnnxGraph, items: SDVariable, position: SDVariable) -> SDVariable:
    items = _extended(onnx, items, position + 1)
    with onnx.body() as start:
        shorter = Side(start, [onnx.typed(onnx.node("SequenceErase", items), items.type)])
    with onnx.body() as start:
        zeroed = _replaced(onnx, items, position, _zero(onnx, items))
        as_long = Side(start, [onnx.typed(zeroed, items.type)])
    return branch(onnx, position + 1 == count_items(items), shorter, as_long)[0]


@form("add_items")
def _add_items(onnx: OnnxGraph, a: SDVariable, b: SDVariable) -> Value:
    _require_tensors(a)

    def append_sum(position: SDVariable, state: list[SDVariable]) -> list[SDVariable]:
        total = onnx.node("Add", *(_item_or_zero(onnx, items, position) for items in (a, b)))
        return [true(onnx), onnx.typed(onnx.node("SequenceInsert", state[0], total), a.type)]

    empty = onnx.typed(_no_items(onnx, a.type), a.type)
    count = maximum(count_items(a), count_items(b))
    return onnx.value_of(loop(onnx, count, None, [empty], append_sum)[0])


@form("stack_items")
def _stack_items(onnx: OnnxGraph, items: SDVariable, like: SDVariable | None) -> Value:
    _require_tensors(items)
    element = _element(items.type)
    if like is not None:

        def row(position: SDVariable, _: list[SDVariable]) -> list[SDVariable]:
            item = onnx.node("Expand", _item_or_zero(onnx, items, position), like.sizes[1:])
            return [true(onnx), onnx.typed(item, like.type.row)]

        return onnx.value_of(loop(onnx, like.sizes[0], None, [], row)[0])
    with onnx.body() as start:
        rows = onnx.node("ConcatFromSequence", items, dtype=element.dtype, axis=0, new_axis=1)
        some = Side(start, [onnx.typed(rows, TensorType(element.dtype, None))])
    with onnx.body() as start:
        shape = [size if isinstance(size, int) else 0 for size in element.shape or ()]
        none = Side(start, [onnx.literal(np.zeros((0, *shape), element.dtype))])
    return onnx.value_of(branch(onnx, count_items(items) > 0, some, none)[0])


@form("split_items")
def _split_items(onnx: OnnxGraph, x: SDVariable) -> Value:
    def append_row(position: SDVariable, state: list[SDVariable]) -> list[SDVariable]:
        longer = onnx.node("SequenceInsert", state[0], onnx.node("Gather", x, position))
        return [true(onnx), onnx.typed(longer, type)]

    type = TensorType.list_of(x.type.row)
    if working_dtype("SplitToSequence", x.dtype) == x.dtype:
        return onnx.node("SplitToSequence", x, dtype=LIST, keepdims=0)
    empty = onnx.typed(_no_items(onnx, type), type)
    return onnx.value_of(loop(onnx, x.sizes[0], None, [empty], append_row)[0])
