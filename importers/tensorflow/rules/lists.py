"""Tensor lists. Each is a tensor whose rows are the items, or one of `sd.lists`.

An item that was never written reads as zeros. The `element_shape` that most of these ops take only
repeats what the items show.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from samediff import ops
from samediff.errors import ShapeError
from samediff.graph.dtypes import INT32, INT64, LIST, DType
from samediff.graph.sizes import Size, open_size
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.importers.formats import TENSORFLOW
from samediff.importers.rules import here
from samediff.importers.tensorflow.rules.inputs import from_front
from samediff.ops import lists
from samediff.ops.checks import checked
from samediff.ops.primitives.items import clear_items, no_items, write_item

Item = Sequence[Size | None] | None
"""The shape of a list's items, as far as it is known."""


@TENSORFLOW.rule("_AsList")
def as_list(items: SDVariable) -> SDVariable:
    return items if items.dtype == LIST else lists.list_unstack(items)


def _as_rows(items: SDVariable) -> SDVariable:
    return lists.list_stack(items) if items.dtype == LIST else items


def _count(items: SDVariable) -> SDVariable:
    return lists.list_length(items) if items.dtype == LIST else ops.base.size(items, 0)


def _described(element_shape: SDVariable) -> Item:
    """An unknown size is -1, and so is an unknown shape as a whole."""
    known = element_shape.type.known
    if known is None or not known.ndim:
        return None
    return [None if isinstance(size, int) and size < 0 else size for size in known.flat]


def _empty(dtype: DType, item: Item) -> SDVariable:
    shape = None if item is None else tuple(n if isinstance(n, int) else open_size() for n in item)
    type = TensorType.list_of(TensorType(dtype, shape), is_empty=item is None)
    return no_items.on(here())(type)


def _padded(items: SDVariable, count: SDVariable) -> SDVariable:
    return clear_items(items, lists.list_length(items), count, keeps_places=True)


@TENSORFLOW.rule("EmptyTensorList")
def empty(element_shape: SDVariable, limit: SDVariable, *, element_dtype: DType) -> SDVariable:
    return _empty(element_dtype, _described(element_shape))


@TENSORFLOW.rule("TensorListReserve")
def reserve(element_shape: SDVariable, count: SDVariable, *, element_dtype: DType) -> SDVariable:
    return _padded(_empty(element_dtype, _described(element_shape)), count)


@TENSORFLOW.rule("_Array")
def array(count: SDVariable, *, dtype: DType, element_shape: Item = None) -> SDVariable:
    return _padded(_empty(dtype, element_shape), count)


@TENSORFLOW.rule("TensorListFromTensor")
def from_tensor(
    x: SDVariable, element_shape: SDVariable, *, element_dtype: Any = None
) -> SDVariable:
    return x


@TENSORFLOW.rule("TensorListLength")
def length(items: SDVariable) -> SDVariable:
    return ops.base.cast(_count(items), INT32)


@TENSORFLOW.rule("TensorListGetItem")
def get_item(
    items: SDVariable,
    index: SDVariable,
    element_shape: SDVariable | None = None,
    *,
    element_dtype: Any = None,
) -> SDVariable:
    return (lists.list_get if items.dtype == LIST else ops.base.gather)(items, from_front(index))


@TENSORFLOW.rule("TensorListSetItem")
def set_item(
    items: SDVariable,
    index: SDVariable,
    x: SDVariable,
    *,
    element_dtype: Any = None,
    resize_if_index_out_of_bounds: bool = False,
) -> SDVariable:
    items, index = as_list(items), from_front(index)
    if resize_if_index_out_of_bounds:
        return write_item(_padded(items, index), index, x)
    return lists.list_set(items, index, x)


@TENSORFLOW.rule("TensorListPushBack")
def push_back(items: SDVariable, x: SDVariable, *, element_dtype: Any = None) -> SDVariable:
    return lists.list_append(as_list(items), x)


@TENSORFLOW.rule("TensorListPopBack")
def pop_back(
    items: SDVariable, element_shape: SDVariable, *, element_dtype: Any = None
) -> list[SDVariable]:
    return lists.list_pop(as_list(items))


@TENSORFLOW.rule("TensorListResize")
def resize(items: SDVariable, count: SDVariable) -> SDVariable:
    items, count = as_list(items), from_front(count)
    return clear_items(_padded(items, count), count, lists.list_length(items), keeps_places=False)


@TENSORFLOW.rule("TensorListStack")
def stack(
    items: SDVariable,
    element_shape: SDVariable,
    *,
    element_dtype: Any = None,
    num_elements: int = -1,
) -> SDVariable:
    rows = _as_rows(items)
    if num_elements < 0 or (rows.shape and rows.shape[0] == num_elements):
        return rows
    count = ops.base.size(rows, 0)
    return checked(
        rows, count == num_elements, ShapeError.__name__, f"expected {num_elements} items"
    )


@TENSORFLOW.rule("TensorListGather")
def gather(
    items: SDVariable,
    indices: SDVariable,
    element_shape: SDVariable | None = None,
    *,
    element_dtype: Any = None,
) -> SDVariable:
    if items.dtype != LIST:
        return ops.base.gather(items, from_front(indices))
    rows: SDVariable = ops.base.scan(lambda _, i: (None, get_item(items, i)), None, indices)[1]
    return rows


@TENSORFLOW.rule("TensorListConcat", "TensorListConcatV2")
def concat(
    items: SDVariable,
    *shapes: SDVariable,
    element_dtype: Any = None,
    element_shape: Item = None,
) -> list[SDVariable]:
    """The items joined along their first axis, and the length that each has along it."""

    def fill(before: SDVariable, index: SDVariable) -> tuple[SDVariable, SDVariable]:
        item = lists.list_get(before, index)
        return lists.list_set(before, index, item), ops.base.size(item, 0)

    filled, lengths = ops.base.scan(fill, as_list(items), ops.base.arange(_count(items)))
    return [lists.list_concat(filled, 0), lengths]


@TENSORFLOW.rule("_ArraySplit")
def split_array(x: SDVariable, lengths: SDVariable) -> SDVariable:
    return lists.list_split(x, lengths, 0)


@TENSORFLOW.rule("TensorListSplit")
def split(
    x: SDVariable, element_shape: SDVariable, lengths: SDVariable, *, element_dtype: Any = None
) -> SDVariable:
    return split_array(x, lengths)


@TENSORFLOW.rule("_ArrayScatter")
def scatter_array(
    items: SDVariable, rows: SDVariable, indices: SDVariable, *, grows: bool
) -> SDVariable:
    def write(before: SDVariable, row: list[SDVariable]) -> tuple[SDVariable, None]:
        return set_item(before, *row, resize_if_index_out_of_bounds=grows), None

    written: SDVariable = ops.base.scan(write, as_list(items), [indices, rows])[0]
    return written


@TENSORFLOW.rule("TensorListScatterIntoExistingList")
def scatter_into(
    items: SDVariable, rows: SDVariable, indices: SDVariable, *, element_dtype: Any = None
) -> SDVariable:
    return scatter_array(items, rows, indices, grows=True)


@TENSORFLOW.rule("TensorListScatter", "TensorListScatterV2")
def scatter(
    rows: SDVariable,
    indices: SDVariable,
    element_shape: SDVariable,
    count: SDVariable | None = None,
    *,
    element_dtype: Any = None,
) -> SDVariable:
    """The list is as long as `count` says, or as the indices need."""
    least = here().literal(np.zeros((), INT32)) if count is None else count
    ends = ops.base.concat([indices + 1, ops.base.reshape(least, [1]), np.zeros(1, INT32)])
    return array_of_rows(rows, indices, ops.base.max(ends))


def _zero_rows(like: SDVariable, count: SDVariable) -> SDVariable:
    first = ops.base.reshape(ops.base.cast(count, INT64), [1])
    return ops.base.zeros(ops.base.concat([first, ops.base.shape(like)[1:]]), like.dtype)


@TENSORFLOW.rule("_ArrayOfRows")
def array_of_rows(rows: SDVariable, indices: SDVariable, count: SDVariable) -> SDVariable:
    """A new list of `count` items, after the rows were written to it in order."""
    return ops.base.scatter(_zero_rows(rows, count), from_front(indices), rows)


@TENSORFLOW.rule("_ArrayOfFirstRows")
def array_of_first_rows(rows: SDVariable, count: SDVariable, *, grows: bool) -> SDVariable:
    """As `array_of_rows`, at the indices from 0 on."""
    written = ops.base.size(rows, 0)
    if grows:
        count = ops.math.maximum(count, written)
    known = count.type.known
    if known is not None and here().facts.equal(known.item(), rows.sizes[0]):
        return rows
    return array_of_rows(rows, ops.base.arange(written), count)


@TENSORFLOW.rule("_FirstRows")
def first_rows(rows: SDVariable, passes: SDVariable) -> SDVariable:
    is_whole = rows.shape and here().facts.equal(rows.sizes[0], passes.sizes[0])
    return rows if is_whole else ops.base.gather(rows, passes)
