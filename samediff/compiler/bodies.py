"""What lowering has in common for loops and branches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from samediff.compiler.scopes import NotStatic, Scope
from samediff.graph.subgraph import Subgraph
from samediff.graph.types import TensorType, may_be_equal
from samediff.graph.variable import SDVariable
from samediff.graph.walk import ancestors
from samediff.ops.control.loops import (
    settled_types,
)

if TYPE_CHECKING:
    from samediff.compiler.lowering import LoweredGraph


def require_same_shapes(a: Sequence[SDVariable], b: Sequence[SDVariable]) -> None:
    pairs = zip(a, b, strict=False)
    if not all(
        x.dtype == y.dtype and may_be_equal(x.graph.facts, x.sizes, y.sizes) for x, y in pairs
    ):
        raise NotStatic


def taken_from_outside(
    graph: LoweredGraph, scope: Scope, results: Sequence[SDVariable]
) -> list[SDVariable]:
    def is_outer(variable: SDVariable) -> bool:
        return graph.scope_of[variable] is not scope

    # Single numbers stay in the body, where they can become part of its code.
    return [v for v in ancestors(results, stop=is_outer) if is_outer(v) and not v.is_number]


def carried_types(
    graph: LoweredGraph, body: Subgraph, initial: Sequence[SDVariable], others: Sequence[TensorType]
) -> list[TensorType]:
    """Tensors must keep their shapes, while what is known of a list's items may have to loosen."""
    types = [variable.type.plain for variable in initial]
    if not any(type.element for type in types):
        return types
    settled, _ = settled_types(graph, body, types, others)
    return [loose if type.element else type for type, loose in zip(types, settled, strict=True)]
