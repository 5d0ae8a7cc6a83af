"""What the types of small integer and bool tensors know of their elements.

None of this asks a question that leaves a guard, so arithmetic on shapes adds no plans.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from samediff.graph.sizes import Size, never_negative
from samediff.graph.types import TensorType

if TYPE_CHECKING:
    from samediff.graph.variable import SDVariable


def each(type: TensorType, function: Callable[..., Size | None], *xs: SDVariable) -> TensorType:
    """The type of an elementwise result, with its elements if `function` can tell them all."""
    operands = [x.type.known for x in xs]
    if any(known is None for known in operands) or not type.could_be_known:
        return type
    results = np.asarray(np.frompyfunc(function, len(xs), 1)(*operands), dtype=object)
    return type if any(result is None for result in results.flat) else type.knowing(results)


def less_equal(a: Size, b: Size) -> bool | None:
    return True if never_negative(b - a) else False if never_negative(a - b - 1) else None


def less(a: Size, b: Size) -> bool | None:
    return less_equal(a + 1, b)


def equal(a: Size, b: Size) -> bool | None:
    return True if a == b else False if less(a, b) or less(b, a) else None


def where(condition: Size, a: Size, b: Size) -> Size | None:
    return (a if condition else b) if isinstance(condition, int) else None


def on_numbers(function: Callable[..., int]) -> Callable[..., int | None]:
    """For a function that says nothing about open sizes."""
    return lambda *xs: function(*xs) if all(isinstance(x, int) for x in xs) else None
