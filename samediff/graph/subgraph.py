"""A closed piece of graph, such as the body of a loop."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence

import attrs

from samediff.errors import SameDiffError
from samediff.graph import sizes
from samediff.graph.graph import Graph
from samediff.graph.keys import array_key, exactly
from samediff.graph.node import Node
from samediff.graph.sizes import Expr, Size
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.graph.walk import ancestors, nodes_for, replay


@attrs.frozen(eq=False)
class Subgraph:
    """Results that are computed from the parameters and from literals alone."""

    parameters: tuple[SDVariable, ...]
    results: tuple[SDVariable, ...]

    def inline(self, graph: Graph, arguments: Sequence[SDVariable]) -> list[SDVariable]:
        return replay(graph, self.results, dict(zip(self.parameters, arguments, strict=True)))

    @functools.cached_property
    def form(self) -> Hashable:
        """Equal for subgraphs that compute the same, as those from two expansions of one op do."""
        numbers = {v: i for i, v in enumerate([*self.parameters, *ancestors(self.results)])}
        positions = {v: i for node in nodes_for(self.results) for i, v in enumerate(node.outputs)}
        described: dict[Node, int] = {}

        def step(v: SDVariable) -> Hashable:
            if v.node is None:
                return None if v.stored is None else array_key(v.stored)
            if (first := described.setdefault(v.node, numbers[v])) != numbers[v]:
                return first, positions[v]
            inputs = tuple(map(numbers.get, v.node.inputs))
            attributes = (
                a.form if isinstance(a, Subgraph) else a for a in v.node.attributes.values()
            )
            return v.node.op, positions[v], inputs, exactly(tuple(attributes))

        return tuple((i, step(v)) for v, i in numbers.items()), tuple(
            map(numbers.get, self.results)
        )

    def affected(self, positions: Iterable[int], carried: int = 0) -> set[SDVariable]:
        """What depends on the parameters at the positions.

        The first `carried` results come back as the first parameters, as in a loop.
        """
        found = {self.parameters[position] for position in positions}
        nodes, count = nodes_for(self.results), -1
        while count < len(found):
            count = len(found)
            for node in nodes:
                if not node.op.reads_only_shapes and not found.isdisjoint(node.inputs):
                    found.update(node.outputs)
            found.update(self.parameters[i] for i in range(carried) if self.results[i] in found)
        return found

    def accepts(self, graph: Graph, types: Sequence[TensorType]) -> bool:
        """If not, that is no error until it runs: it may be a branch for other sizes."""
        return self._inferred(graph, types) is not None

    def usable_types(self, graph: Graph, types: Sequence[TensorType]) -> list[TensorType]:
        """Parameter types to derive another subgraph on: these, or else the declared ones."""
        return list(types) if self.accepts(graph, types) else [p.type for p in self.parameters]

    def result_types(self, graph: Graph, types: Sequence[TensorType]) -> list[TensorType]:
        inferred = self._inferred(graph, types)
        if inferred is None:
            return [v.type.plain.map_sizes(lambda _: sizes.open_size()) for v in self.results]
        given = {
            symbol
            for type in types
            for size in sizes.nested_expressions(type.shape)
            for symbol in sizes.symbols(size)
        }

        def of_this_use(size: Expr) -> Size:
            is_determined = graph.facts.is_bound(size) or given.issuperset(sizes.symbols(size))
            return size if is_determined else sizes.open_size()

        return [type.plain.map_sizes(of_this_use) for type in inferred]

    def _inferred(self, graph: Graph, types: Sequence[TensorType]) -> Sequence[TensorType] | None:
        if list(types) == [parameter.type for parameter in self.parameters]:
            return [result.type for result in self.results]
        # Without the memo, the cost would be exponential in how deeply bodies nest.
        key, memo = (self, *types), graph.root.inferred
        if key not in memo:
            with graph.child(may_plan=False) as trial:
                try:
                    memo[key] = [v.type for v in self.inline(trial, [*map(trial.parameter, types)])]
                except SameDiffError:
                    memo[key] = None
        return memo[key]


def outer_variables(body: Graph, results: Sequence[SDVariable]) -> list[SDVariable]:
    """What the results, declared in the child graph `body`, take from its ancestors."""
    used = ancestors(results, stop=lambda variable: variable.graph is not body)
    return [variable for variable in used if variable.graph is not body]


def close(
    body: Graph,
    parameters: Sequence[SDVariable],
    results: Sequence[SDVariable],
    outer: Sequence[SDVariable] | None = None,
) -> tuple[Subgraph, list[SDVariable]]:
    """The results as a subgraph, and the outer variables that it takes as further parameters."""
    outer = outer_variables(body, results) if outer is None else list(outer)
    with body.child(may_plan=False) as closed:
        given = {variable: closed.parameter(variable.type) for variable in (*parameters, *outer)}
        return Subgraph(tuple(given.values()), tuple(replay(closed, results, given))), outer


def trace(
    graph: Graph,
    types: Sequence[TensorType],
    declare: Callable[[list[SDVariable]], Sequence[SDVariable]],
    *,
    may_plan: bool = False,
) -> tuple[Subgraph, list[SDVariable]]:
    """As `close`, for what a function declares on parameters of the types."""
    with graph.child(may_plan=may_plan) as body:
        parameters = [*map(body.parameter, types)]
        return close(body, parameters, declare(parameters))
