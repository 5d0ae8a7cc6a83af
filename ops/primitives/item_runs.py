"""The primitives that make, move or join many items of a list at once."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

from rpds import HashTrieMap

from samediff.errors import ShapeError
from samediff.graph.dtypes import INT64, Array
from samediff.graph.op import Gradients, primitive
from samediff.graph.signature import Independent, Indices
from samediff.graph.sizes import open_size
from samediff.graph.types import TensorType, common_type, normalize_axis
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.items import boxed, drop_item, read_item
from samediff.ops.primitives.views import with_size

_list_op = primitive(only_moves_data=True, wants_types=True)


@_list_op
def make_items(xs: Sequence[Independent]) -> TensorType:
    """A list of the tensors."""
    facts = xs[0].graph.facts
    merge = functools.partial(common_type, facts)
    return TensorType.list_of(functools.reduce(merge, (x.type for x in xs)), facts)


@make_items.computes
def _make_items(xp: Any, *xs: Array, **_: Any) -> Array:
    return boxed(HashTrieMap(dict(enumerate(xs))))


@make_items.do_diff
def _make_items_diff(xs: list[SDVariable], grad: SDVariable) -> Gradients:
    return ([read_item(grad, i, x) for i, x in enumerate(xs)],)


@_list_op
def shift_items(items: Independent, position: Indices, by: int) -> TensorType:
    """Open a gap at the position, by 1, or close the gap there, by -1."""
    return items.type


@shift_items.computes
def _shift_items(xp: Any, items: Array, position: Array, *, by: int, **_: Any) -> Array:
    first = position.item()
    return boxed(HashTrieMap({i + by * (i >= first): item for i, item in items.item().items()}))


@shift_items.do_diff
def _shift_items_diff(position: SDVariable, by: int, grad: SDVariable) -> Gradients:
    return shift_items(drop_item(grad, position) if by > 0 else grad, position, -by), None


def _open_along(type: TensorType, axis: int) -> TensorType:
    if type.shape is None:
        return type
    axis = normalize_axis(axis, len(type.shape))
    return TensorType(type.dtype, with_size(type.shape, axis, open_size()))


def _parts(x: Array, lengths: Array, axis: int) -> list[Array]:
    axis, sizes = normalize_axis(axis, x.ndim), lengths.tolist()
    if min(sizes, default=0) < 0 or sum(sizes) != x.shape[axis]:
        raise ShapeError(f"expected lengths that add up to {x.shape[axis]}, got {sizes}")
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [x[(*[slice(None)] * axis, slice(*pair))] for pair in bounds]


@_list_op
def measure_items(items: Independent, axis: int) -> TensorType:
    """The size of each item along an axis."""
    return TensorType(INT64, (open_size(),))


@measure_items.computes
def _measure_items(xp: Any, items: Array, *, axis: int, **_: Any) -> Any:
    found = items.item()
    return xp.asarray([found[i].shape[axis] for i in range(len(found))], INT64)


@_list_op
def join_items(items: Independent, axis: int) -> TensorType:
    """The items, end to end along an axis."""
    return _open_along(items.type.item, axis)


@join_items.computes
def _join_items(xp: Any, items: Array, *, axis: int, **_: Any) -> Any:
    found = items.item()
    if not found:
        raise ShapeError("expected at least one item to join, got an empty list")
    try:
        return xp.concatenate([found[i] for i in range(len(found))], axis)
    except (ValueError, IndexError):
        shapes = list(dict.fromkeys(found[i].shape for i in range(len(found))))
        raise ShapeError(f"expected equal shapes except along axis {axis}, got {shapes}") from None


@join_items.do_diff
def _join_items_diff(items: SDVariable, axis: int, grad: SDVariable) -> Gradients:
    return (cut_items(grad, measure_items(items, axis), axis),)


@_list_op
def cut_items(x: Independent, lengths: Indices, axis: int) -> TensorType:
    """The parts of these lengths along an axis, as a list."""
    return TensorType.list_of(_open_along(x.type, axis), x.graph.facts)


@cut_items.computes
def _cut_items(xp: Any, x: Array, lengths: Array, *, axis: int, **_: Any) -> Array:
    return boxed(HashTrieMap(dict(enumerate(_parts(x, lengths, axis)))))


@cut_items.do_diff
def _cut_items_diff(x: SDVariable, lengths: SDVariable, axis: int, grad: SDVariable) -> Gradients:
    return uncut_items(grad, lengths, x, axis), None


@_list_op
def uncut_items(items: Independent, lengths: Indices, like: Independent, axis: int) -> TensorType:
    """The inverse of `cut_items`, with zeros for missing items."""
    return like.type.plain


@uncut_items.computes
def _uncut_items(xp: Any, items: Array, lengths: Array, like: Array, *, axis: int, **_: Any) -> Any:
    parts = _parts(result := xp.zeros_like(like), lengths, axis)
    for position, item in items.item().items():
        parts[position][...] = item
    return result


@uncut_items.do_diff
def _uncut_items_diff(lengths: SDVariable, axis: int, grad: SDVariable) -> Gradients:
    return cut_items(grad, lengths, axis), None, None
