"""Splits the key of ``x[key]`` into its tensors and a plain description of the rest."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from samediff.errors import SameDiffError
from samediff.graph import arrays, registry
from samediff.graph.dtypes import BOOL
from samediff.graph.sizes import Expr
from samediff.graph.types import as_integer

if TYPE_CHECKING:
    from samediff.graph.variable import SDVariable

ELLIPSIS = "..."
TENSOR = "tensor"
MASK = "mask"  # Stands for two tensors: the mask, and its `nonzero`.

Bound: TypeAlias = int | str | None
KeyItem: TypeAlias = int | str | tuple[Bound, Bound, int] | None
"""An integer, None for a new axis, one of the three words, or a slice's start, stop and step."""


def index(x: SDVariable, key: Any) -> SDVariable:
    graph = x.graph.current
    tensors: list[Any] = []

    def bound(value: Any) -> Bound:
        if isinstance(value, type(x) | Expr):
            tensors.append(value)
            return TENSOR
        return None if value is None else as_integer(value, "a slice")

    def describe(item: Any) -> KeyItem:
        if item is None or item is Ellipsis:
            return item and ELLIPSIS
        if isinstance(item, slice):
            return (
                bound(item.start),
                bound(item.stop),
                1 if item.step is None else as_integer(item.step, "a slice"),
            )
        if isinstance(item, int | np.integer) and not isinstance(item, bool):
            return int(item)
        tensor = item if isinstance(item, type(x)) else arrays.as_indices(item)
        if tensor.dtype != BOOL:
            tensors.append(tensor)
            return TENSOR
        tensors.extend([tensor, registry.by_name("nonzero").on(graph)(tensor)])
        return MASK

    with graph.transaction():
        try:
            items = [describe(item) for item in (key if isinstance(key, tuple) else (key,))]
        except SameDiffError as error:
            raise error.within(f"indexing {x.name!r}") from None
        result: SDVariable = registry.by_name("getitem")(x, tensors, items)
        return result
