"""Lists of tensors, as sequences.

A list may have holes, and its gradient may lack items. Those beyond the end are left out, and the
others are a scalar zero, which broadcasts to whatever it stands for.

ONNX has no lists of lists, so such a one holds just the lengths of its items. That is all that the
gradient of a loop needs of the lists that it saves.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from samediff.errors import UnsupportedOpError
from samediff.graph.dtypes import INT64, LIST
from samediff.graph.sizes import Shape, Size, open_size
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.importers.onnx.export.building import OnnxGraph, Tensor
from samediff.importers.onnx.export.deciding import either
from samediff.importers.onnx.export.forms.control import loop, true
from samediff.importers.onnx.export.forms.table import form
from samediff.importers.onnx.export.kernels import working_dtype
from samediff.importers.onnx.export.values import Value
from samediff.ops.elementwise.arithmetic import maximum, minimum
from samediff.ops.elementwise.casting import convert
from samediff.ops.elementwise.logic import where
from samediff.ops.primitives.items import count_items

NO_NESTING = "ONNX has no lists of lists"


def _element(type: TensorType) -> TensorType:
    assert type.element is not None
    return TensorType(INT64, ()) if type.element.element else type.element


def require_tensors(items: SDVariable) -> None:
    if items.type.item.element:
        raise UnsupportedOpError(NO_NESTING)


@form("no_items")
def _no_items(onnx: OnnxGraph, type: TensorType) -> Value:
    return onnx.operation("SequenceEmpty", [], [LIST], dtype=_element(type).dtype)[0]


def appended(
    onnx: OnnxGraph,
    start: SDVariable | TensorType,
    count: Size | SDVariable,
    item: Callable[[SDVariable], Tensor],
) -> SDVariable:
    """A list, or an empty one of a type, followed by ``item(i)`` for each i up to `count`."""
    items = onnx.typed(_no_items(onnx, start), start) if isinstance(start, TensorType) else start

    def step(i: SDVariable, state: list[SDVariable]) -> list[SDVariable]:
        return [true(onnx), onnx.typed(onnx.node("SequenceInsert", state[0], item(i)), items.type)]

    return loop(onnx, count, None, [items], step)[0]


def stacked(
    onnx: OnnxGraph, count: Size | SDVariable, row: Callable[[SDVariable], SDVariable]
) -> Value:
    length = onnx.size_in(count) if isinstance(count, SDVariable) else count
    return onnx.value_of(loop(onnx, length, None, [], lambda i, _: [true(onnx), row(i)])[0])


@form("count_items")
def _count_items(onnx: OnnxGraph, items: SDVariable) -> Value:
    length: Value | None = onnx.scope.find((count_items, onnx.value_of(items)))
    return length or onnx.node("SequenceLength", items, dtype=INT64)


@form("locate_item")
def _locate_item(items: SDVariable, index: SDVariable) -> SDVariable:
    position = convert(index, INT64)
    return where(position < 0, position + count_items(items), position)


def zero(onnx: OnnxGraph, items: SDVariable) -> Value:
    return onnx.constant(0, _element(items.type).dtype)


def extended(onnx: OnnxGraph, items: SDVariable, length: SDVariable) -> SDVariable:
    return appended(
        onnx, items, maximum(length - count_items(items), 0), lambda _: zero(onnx, items)
    )


def item_at(onnx: OnnxGraph, items: SDVariable, position: SDVariable) -> Value:
    return onnx.node("SequenceAt", items, position, dtype=_element(items.type).dtype)


def item_or_zero(onnx: OnnxGraph, items: SDVariable, position: SDVariable) -> Value:
    ending_in_zero = onnx.typed(onnx.node("SequenceInsert", items, zero(onnx, items)), items.type)
    return item_at(onnx, ending_in_zero, minimum(position, count_items(items)))


def _shape(onnx: OnnxGraph, x: Tensor) -> Value:
    return onnx.node("Shape", x, dtype=INT64)


def _is_scalar(onnx: OnnxGraph, x: Value) -> SDVariable:
    return onnx.shaped(onnx.compare("Equal", onnx.node("Size", _shape(onnx, x)), 0), ())


def _shape_of_holes(onnx: OnnxGraph, items: SDVariable) -> Value:
    """That of the first item which has one."""
    declared = _element(items.type).shape
    if declared is not None and all(isinstance(size, int) for size in declared):
        return onnx.vector(declared)

    def look(i: SDVariable, _: list[SDVariable]) -> list[SDVariable]:
        item = item_at(onnx, items, i)
        return [_is_scalar(onnx, item), onnx.shaped(_shape(onnx, item), [open_size()])]

    nothing = onnx.shaped(onnx.vector([]), [0])
    return onnx.value_of(loop(onnx, count_items(items), true(onnx), [nothing], look)[0])


@form("read_item")
def _read_item(
    onnx: OnnxGraph, items: SDVariable, position: SDVariable, like: SDVariable | None
) -> Value:
    if like is not None:
        require_tensors(items)
        return onnx.node("Expand", item_or_zero(onnx, items, position), _shape(onnx, like))
    item = item_at(onnx, items, position)
    if items.type.item.element:
        (inner,) = onnx.missing("read_item", NO_NESTING, [], [LIST])
        onnx.scope.computed[count_items, inner] = item
        return inner
    if not onnx.has_holes:
        return item
    return either(
        onnx,
        _is_scalar(onnx, item),
        TensorType(item.dtype, None),
        lambda: onnx.node("Expand", item, _shape_of_holes(onnx, items)),
        lambda: item,
    )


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
    return _replaced(onnx, extended(onnx, items, position + 1), position, item)


@form("drop_item")
def _drop_item(onnx: OnnxGraph, items: SDVariable, position: SDVariable) -> Value:
    items = extended(onnx, items, position + 1)
    return either(
        onnx,
        position + 1 == count_items(items),
        items.type,
        lambda: onnx.node("SequenceErase", items),
        lambda: _replaced(onnx, items, position, zero(onnx, items)),
    )


@form("clear_items")
def _clear_items(
    onnx: OnnxGraph, items: SDVariable, start: SDVariable, stop: SDVariable, keeps_places: bool
) -> Value:
    require_tensors(items)
    onnx.has_holes |= keeps_places
    start, stop, count = convert(start, INT64), convert(stop, INT64), count_items(items)
    ending = (
        maximum(count, stop) if keeps_places else where(stop < count, count, minimum(start, count))
    )

    def item(i: SDVariable) -> Value:
        return item_or_zero(onnx, items, where((start <= i) & (i < stop), count, i))

    return onnx.value_of(appended(onnx, items.type, where(start < stop, ending, count), item))


@form("add_items")
def _add_items(onnx: OnnxGraph, a: SDVariable, b: SDVariable) -> Value:
    def total(i: SDVariable) -> Value:
        return onnx.node("Add", item_or_zero(onnx, a, i), item_or_zero(onnx, b, i))

    require_tensors(a)
    return onnx.value_of(appended(onnx, a.type, maximum(count_items(a), count_items(b)), total))


@form("stack_items")
def _stack_items(onnx: OnnxGraph, items: SDVariable, like: SDVariable | None) -> Value:
    require_tensors(items)
    element, count = _element(items.type), count_items(items)

    def filled(i: SDVariable, shape: Value | Shape) -> Value:
        return onnx.node("Expand", item_or_zero(onnx, items, i), shape)

    if like is not None:
        length, *row = like.sizes
        return stacked(onnx, length, lambda i: onnx.shaped(filled(i, tuple(row)), row))
    whole = items
    if onnx.has_holes:
        shape = _shape_of_holes(onnx, items)
        whole = appended(onnx, items.type, count, lambda i: filled(i, shape))
    nothing = np.zeros(
        [0, *(n if isinstance(n, int) else 0 for n in element.shape or ())], element.dtype
    )
    return either(
        onnx,
        count > 0,
        TensorType(element.dtype, None),
        lambda: onnx.node("ConcatFromSequence", whole, dtype=element.dtype, axis=0, new_axis=1),
        lambda: onnx.constant(nothing),
    )


@form("split_items")
def _split_items(onnx: OnnxGraph, x: SDVariable) -> Value:
    if working_dtype("SplitToSequence", x.dtype) == x.dtype:
        return onnx.node("SplitToSequence", x, dtype=LIST, keepdims=0)
    type = TensorType.list_of(x.type.row)
    return onnx.value_of(appended(onnx, type, x.sizes[0], lambda i: onnx.node("Gather", x, i)))
