"""Keys by which to tell that two attributes or two constants are the same."""

from collections.abc import Hashable
from typing import Any

from samediff.graph.arrays import on_host
from samediff.graph.dtypes import Array

MOST_SMALL_ELEMENTS = 1024


def exactly(attribute: Any) -> Hashable:
    """A key in which 0.0 and -0.0 differ, as do 1, 1.0 and True."""
    if isinstance(attribute, tuple):
        return tuple(map(exactly, attribute))
    return (repr(attribute),) if isinstance(attribute, (float, bool)) else attribute


def array_key(array: Array) -> Hashable:
    """By value for a small array. A large one has to outlive its key."""
    is_small = array.size <= MOST_SMALL_ELEMENTS
    return array.dtype, array.shape, on_host(array).tobytes() if is_small else id(array)
