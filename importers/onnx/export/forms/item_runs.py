"""What makes, moves or joins many items of a list at once, and optional values."""

from __future__ import annotations

from collections.abc import Sequence

from samediff.errors import UnsupportedOpError
from samediff.graph.dtypes import BOOL, INT64, LIST
from samediff.graph.operands import as_variable
from samediff.graph.types import TensorType, normalize_axis
from samediff.graph.variable import SDVariable
from samediff.importers.onnx.export.building import OnnxGraph
from samediff.importers.onnx.export.deciding import either
from samediff.importers.onnx.export.forms.lists import (
    NO_NESTING,
    appended,
    item_at,
    item_or_zero,
    stacked,
    zero,
)
from samediff.importers.onnx.export.forms.table import form
from samediff.importers.onnx.export.values import OPTIONAL, Value
from samediff.ops import base
from samediff.ops.elementwise.casting import convert
from samediff.ops.primitives.items import count_items, no_items
from samediff.ops.primitives.views import regroup, with_size


@form("make_items")
def _make_items(onnx: OnnxGraph, xs: Sequence[SDVariable]) -> Value:
    if xs[0].type.element:
        raise UnsupportedOpError(NO_NESTING)
    return onnx.node("SequenceConstruct", *xs, dtype=LIST)


@form("list_remove")
def _list_remove(onnx: OnnxGraph, items: SDVariable, index: SDVariable) -> Value:
    return onnx.node("SequenceErase", items, convert(index, INT64))


@form("shift_items")
def _shift_items(onnx: OnnxGraph, items: SDVariable, position: SDVariable, by: int) -> Value:
    def shifted() -> Value:
        if by > 0:
            return onnx.node("SequenceInsert", items, zero(onnx, items), position)
        return onnx.node("SequenceErase", items, position)

    is_inside = position < count_items(items)
    return either(onnx, is_inside, items.type, shifted, lambda: onnx.value_of(items))


@form("measure_items")
def _measure_items(onnx: OnnxGraph, items: SDVariable, axis: int) -> Value:
    def size(i: SDVariable) -> SDVariable:
        shape = onnx.node("Shape", item_at(onnx, items, i), dtype=INT64)
        return onnx.shaped(onnx.node("Gather", shape, axis), ())

    return stacked(onnx, count_items(items), size)


@form("join_items")
def _join_items(onnx: OnnxGraph, items: SDVariable, axis: int) -> Value:
    return onnx.node("ConcatFromSequence", items, dtype=items.type.item.dtype, axis=axis)


@form("cut_items")
def _cut_items(onnx: OnnxGraph, x: SDVariable, lengths: SDVariable, axis: int) -> Value:
    """In a loop, as `SplitToSequence` takes few dtypes."""
    lengths = convert(lengths, INT64)
    ends = base.cumsum(lengths)

    def part(i: SDVariable) -> Value:
        bounds = (base.gather(v, regroup(i, [1])) for v in (ends - lengths, ends))
        return onnx.node("Slice", x, *bounds, [axis])

    type = TensorType.list_of(TensorType(x.dtype, None))
    return onnx.value_of(appended(onnx, type, lengths.sizes[0], part))


@form("uncut_items")
def _uncut_items(
    onnx: OnnxGraph, items: SDVariable, lengths: SDVariable, like: SDVariable, axis: int
) -> Value:
    axis = normalize_axis(axis, like.rank)

    def filled(i: SDVariable) -> Value:
        shape = with_size(like.sizes, axis, onnx.size_in(base.gather(lengths, i)))
        return onnx.node("Expand", item_or_zero(onnx, items, i), shape)

    # An empty part comes first, in case there is no other.
    nothing = onnx.node("Expand", zero(onnx, items), with_size(like.sizes, axis, 0))
    start = onnx.typed(onnx.node("SequenceConstruct", nothing, dtype=LIST), items.type)
    return _join_items(onnx, appended(onnx, start, lengths.sizes[0], filled), axis)


def from_optional(onnx: OnnxGraph, optional: Value, type: TensorType) -> Value:
    """As a list of one item at most."""
    dtype = type.item.dtype
    return either(
        onnx,
        onnx.node("OptionalHasElement", optional, dtype=BOOL),
        TensorType.list_of(type.item),
        lambda: onnx.node(
            "SequenceConstruct", onnx.node("OptionalGetElement", optional, dtype=dtype), dtype=LIST
        ),
        lambda: onnx.value_of(no_items.on(onnx)(TensorType.list_of(type.item))),
    )


def as_optional(onnx: OnnxGraph, items: SDVariable) -> Value:
    """The inverse of `from_optional`."""
    item = TensorType(items.type.item.dtype, None)
    return either(
        onnx,
        count_items(items) > 0,
        TensorType.optional(item),
        lambda: onnx.node("Optional", item_at(onnx, items, as_variable(onnx, 0)), dtype=OPTIONAL),
        lambda: onnx.operation("Optional", [], [OPTIONAL], type=item)[0],
    )
