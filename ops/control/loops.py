"""The ops behind `while_loop` and `scan`.

The operands of a loop are its carried values, then what it scans, then what its body takes from
outside. The body has a parameter for each, and returns the next carried values first.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from samediff.graph.dtypes import Array
from samediff.graph.graph import Graph
from samediff.graph.op import primitive
from samediff.graph.registry import Family
from samediff.graph.signature import Independent
from samediff.graph.sizes import Expr, nested_expressions
from samediff.graph.subgraph import Subgraph
from samediff.graph.types import TensorType, common_type

Body: TypeAlias = Callable[[tuple[Array, ...]], Sequence[Array]]
"""A subgraph as an array implementation sees it."""


class CarriedTypes:
    """Loosens the types of a loop's initial values until they hold in every pass."""

    def __init__(self, graph: Graph, initial: Sequence[TensorType]) -> None:
        self.types = [type.plain for type in initial]
        self._facts = graph.facts
        self._initial_sizes = self._open_sizes()

    def _open_sizes(self) -> set[Expr]:
        return {size for type in self.types for size in nested_expressions(type.shape)}

    def cover(self, results: Sequence[TensorType]) -> bool:
        """Whether the types hold for a pass's results. If not, they are loosened until they do."""
        loosened = self._open_sizes() - self._initial_sizes
        pairs = zip(self.types, results, strict=False)
        before, self.types = (
            self.types,
            [common_type(self._facts, a, b, loosened) for a, b in pairs],
        )
        return self.types == before


def settled_types(
    graph: Graph, body: Subgraph, initial: Sequence[TensorType], others: Sequence[TensorType]
) -> tuple[list[TensorType], list[TensorType]]:
    """Types that hold for the carried values in every pass, and those of the further results."""
    carried = CarriedTypes(graph, initial)
    while not carried.cover(results := body.result_types(graph, [*carried.types, *others])):
        pass
    return carried.types, results[len(initial) :]


@primitive(op_name="while", family=Family.LOGIC, op_num=101, only_moves_data=True)
def while_op(operands: Sequence[Independent], body: Subgraph) -> list[TensorType]:
    """Run the body for as long as the first carried value is true."""
    types, carried = [operand.type for operand in operands], len(body.results)
    return settled_types(operands[0].graph.current, body, types[:carried], types[carried:])[0]


@while_op.computes
def _while(xp: Any, *operands: Array, body: Body, types: Sequence[TensorType]) -> list[Array]:
    state: Sequence[Array] = [value.copy() for value in operands[: len(types)]]
    outer = operands[len(types) :]
    while state[0]:
        state = body((*state, *outer))
    return list(state)
