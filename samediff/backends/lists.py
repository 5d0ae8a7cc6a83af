"""Lists and optional values, as users feed and get them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rpds import HashTrieMap

from samediff.errors import FeedError, ShapeError
from samediff.graph import arrays
from samediff.graph.dtypes import Array
from samediff.graph.types import TensorType, public_shape
from samediff.ops.primitives.items import as_python, boxed


def from_user(value: Any, type: TensorType, place: Callable[[Array], Array]) -> Array:
    """`place` puts a tensor in the back end's memory."""
    if type.element is None:
        array = arrays.convert(value, type.dtype)
        # Plans trust what the type of a list says about its items.
        if type.shape is not None and not arrays.has_shape(array, type.shape):
            raise ShapeError(f"expected shape {public_shape(type.shape)}, got {array.shape}")
        return place(array)
    if type.is_optional:
        value = [] if value is None else [value]
    if not isinstance(value, list | tuple):
        raise FeedError(f"expected a list of arrays, got a {value.__class__.__name__}")
    return boxed(HashTrieMap({i: from_user(v, type.element, place) for i, v in enumerate(value)}))


def to_user(value: Array, type: TensorType) -> Any:
    found = as_python(value)
    return (found[0] if found else None) if type.is_optional else found
