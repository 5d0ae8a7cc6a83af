"""The primitives on lists of tensors.

At run time a list is a persistent map from positions to arrays, so a changed copy costs about as
little as a change in place. A list's gradient is such a map too, whose missing items are zeros.
A *hole*, held as None, is an item that has a place and no value yet. It reads as zeros.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from rpds import HashTrieMap

from samediff.errors import OutOfRangeError, ShapeError
from samediff.graph.dtypes import INT64, LIST, Array
from samediff.graph.op import Gradients, primitive
from samediff.graph.signature import Independent, Indices, Name
from samediff.graph.sizes import open_size
from samediff.graph.types import TensorType, common_type
from samediff.graph.variable import SDVariable

_list_op = primitive(only_moves_data=True, wants_types=True)


def boxed(items: HashTrieMap[int, Array]) -> Array:
    box = np.empty((), LIST)
    box[()] = items
    return box


def as_python(value: Array) -> Any:
    """A list of new arrays for a list of tensors, with None for a gradient's missing items."""
    if value.dtype != LIST:
        return value
    items = value.item()
    length = max(items.keys(), default=-1) + 1
    return [None if (x := items.get(i)) is None else as_python(x.copy()) for i in range(length)]


def stacked(xp: Any, rows: Sequence[Array], type: TensorType) -> Any:
    """The rows along a new first axis. `type` gives the shape where there are none."""
    if not rows:
        shape = (size if isinstance(size, int) else 0 for size in (type.shape or (0,))[1:])
        return xp.zeros((0, *shape), type.dtype)
    if (other := next((row.shape for row in rows if row.shape != rows[0].shape), None)) is not None:
        raise ShapeError(f"expected values of one shape to stack, got {rows[0].shape} and {other}")
    return xp.stack(rows)


def empty_gradient(items: SDVariable) -> SDVariable:
    assert items.type.element is not None
    return no_items.on(items.graph)(TensorType.list_of(items.type.element))


@_list_op
def no_items(type: TensorType, *, name: Name = None) -> TensorType:
    """An empty list."""
    return type


@no_items.computes
def _no_items(xp: Any, **_: Any) -> Array:
    return boxed(HashTrieMap())


@_list_op
def count_items(items: Independent) -> TensorType:
    """The length of a list."""
    return TensorType(INT64, ())


@count_items.computes
def _count_items(xp: Any, items: Array, **_: Any) -> Any:
    return xp.asarray(len(items.item()), INT64)


@_list_op
def locate_item(items: Independent, index: Indices) -> TensorType:
    """The position of an index that may count from the end. One out of range is an error."""
    return TensorType(INT64, ())


@locate_item.computes
def _locate_item(xp: Any, items: Array, index: Array, **_: Any) -> Any:
    length = len(items.item())
    if not -length <= index.item() < length:
        raise OutOfRangeError(f"index {index.item()} is out of range for a list of length {length}")
    return xp.asarray(index.item() % length, INT64)


@_list_op
def read_item(items: Independent, position: Indices, like: Independent | None = None) -> TensorType:
    """One item. A missing one is zeros in the shape of `like`."""
    return items.type.item if like is None else like.type.plain


@read_item.computes
def _read_item(
    xp: Any, items: Array, position: Array, *like: Array, types: Sequence[TensorType], **_: Any
) -> Any:
    item = items.item().get(position.item())
    if item is not None:
        return item.copy()
    if not like:
        return _hole(xp, items, types[0])
    return boxed(HashTrieMap()) if like[0].dtype == LIST else xp.zeros_like(like[0])


def _hole(xp: Any, items: Array, type: TensorType) -> Any:
    """Zeros in the shape of the other items."""
    if (other := next((x for x in items.item().values() if x is not None), None)) is not None:
        return xp.zeros_like(other)
    if type.shape is None or not all(isinstance(size, int) for size in type.shape):
        raise ShapeError("expected an item that has been written, or whose shape is known")
    return xp.zeros(type.shape, type.dtype)


@read_item.do_diff
def _read_item_diff(items: SDVariable, position: SDVariable, grad: SDVariable) -> Gradients:
    return write_item(empty_gradient(items), position, grad), None, None


@_list_op
def write_item(items: Independent, position: Indices, item: Independent) -> TensorType:
    """The list with the item at the position."""
    facts = items.graph.facts
    return common_type(facts, items.type, TensorType.list_of(item.type, facts))


@write_item.computes
def _write_item(xp: Any, items: Array, position: Array, item: Array, **_: Any) -> Array:
    return boxed(items.item().insert(position.item(), item))


@write_item.do_diff
def _write_item_diff(position: SDVariable, item: SDVariable, grad: SDVariable) -> Gradients:
    return drop_item(grad, position), None, read_item(grad, position, item)


@_list_op
def drop_item(items: Independent, position: Indices) -> TensorType:
    """The list without an item at the position."""
    return items.type


@drop_item.computes
def _drop_item(xp: Any, items: Array, position: Array, **_: Any) -> Array:
    return boxed(items.item().discard(position.item()))


@drop_item.do_diff
def _drop_item_diff(position: SDVariable, grad: SDVariable) -> Gradients:
    return drop_item(grad, position), None


@_list_op
def clear_items(
    items: Independent, start: Indices, stop: Indices, keeps_places: bool
) -> TensorType:
    """The list without the items from `start` up to `stop`, or with holes in their places."""
    return items.type


@clear_items.computes
def _clear_items(
    xp: Any, items: Array, start: Array, stop: Array, *, keeps_places: bool, **_: Any
) -> Array:
    held = items.item()
    for position in range(start.item(), stop.item()):
        held = held.insert(position, None) if keeps_places else held.discard(position)
    return boxed(held)


@clear_items.do_diff
def _clear_items_diff(start: SDVariable, stop: SDVariable, grad: SDVariable) -> Gradients:
    return clear_items(grad, start, stop, keeps_places=False), None, None


@_list_op
def add_items(a: Independent, b: Independent) -> TensorType:
    """The sum of two gradients of a list."""
    return common_type(a.graph.facts, a.type, b.type)


@add_items.computes
def _add_items(xp: Any, a: Array, b: Array, **_: Any) -> Any:
    if a.dtype != LIST:
        return xp.asarray(a + b)
    fewer, total = sorted([a.item(), b.item()], key=len)
    for position, item in fewer.items():
        other = total.get(position)
        total = total.insert(position, item if other is None else _add_items(xp, item, other))
    return boxed(total)


@add_items.do_diff
def _add_items_diff(grad: SDVariable) -> Gradients:
    return grad, grad


@_list_op
def stack_items(items: Independent, like: Independent | None = None) -> TensorType:
    """The items along a new first axis. Missing ones are zeros in the shape of `like`'s rows."""
    if like is not None:
        return like.type.plain
    item = items.type.item
    return TensorType(item.dtype, None if item.shape is None else (open_size(), *item.shape))


@stack_items.computes
def _stack_items(xp: Any, items: Array, *like: Array, types: Sequence[TensorType], **_: Any) -> Any:
    if not like:
        rows = [items.item()[i] for i in range(len(items.item()))]
        hole: Any = _hole(xp, items, types[0].row) if any(row is None for row in rows) else None
        return stacked(xp, [hole if row is None else row for row in rows], types[0])
    result = xp.zeros_like(like[0])
    for position, item in items.item().items():
        result[position] = item
    return result


@stack_items.do_diff
def _stack_items_diff(grad: SDVariable) -> Gradients:
    return split_items(grad), None


@_list_op
def split_items(x: Independent) -> TensorType:
    """The rows of a tensor, as a list."""
    if x.type.shape == ():
        raise ShapeError("expected a tensor with a first axis, got a scalar")
    return TensorType.list_of(x.type.row, x.graph.facts)


@split_items.computes
def _split_items(xp: Any, x: Array, **_: Any) -> Array:
    return boxed(HashTrieMap({i: x[i, ...] for i in range(len(x))}))


@split_items.do_diff
def _split_items_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    return (stack_items(grad, x),)
