"""The values that are known while a model is imported."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

from samediff.backends.backend import NUMPY, Context
from samediff.backends.interpreter import Schedule
from samediff.compiler.specialization import Computation, specialize
from samediff.graph.arrays import on_host
from samediff.graph.dtypes import Array
from samediff.graph.graph import UnknownValue
from samediff.graph.named import NamedGraph
from samediff.graph.sizes import evaluate, symbols
from samediff.graph.subgraph import Subgraph
from samediff.graph.variable import SDVariable, VariableType
from samediff.graph.walk import ancestors

MOST_FOLDED_ELEMENTS = 2**24


class Folding:
    """Computes what follows from constants and fixed sizes, unless that takes a loop or much room.

    Attributes:
        overridable: Constants that may be fed, so that nothing follows from them.
    """

    def __init__(self, graph: NamedGraph) -> None:
        self._graph = graph
        self.overridable: set[SDVariable] = set()
        self._is_constant: dict[SDVariable, bool] = {}

    def value(self, variable: SDVariable) -> Array:
        if not self._follows_from_constants(variable):
            raise UnknownValue(f"expected {variable.name!r} to be known before the graph runs")
        graph = self._graph.current
        if variable.stored is not None:
            return np.asarray(on_host(variable.stored))
        if variable.type.known is not None:
            return graph.value(variable)
        sizes = {v: graph.value(v) for v in ancestors([variable], _is_sizes) if _is_sizes(v)}
        context = Context(NUMPY, graph.default_float, training=False)
        return _computed(Computation(list(sizes), [variable]), [*sizes.values()], context)[0]

    def _follows_from_constants(self, variable: SDVariable) -> bool:
        """Each variable is looked at once, however many nodes ask about what lies below it."""
        memo = self._is_constant
        for v in ancestors([variable], lambda v: v in memo or _is_sizes(v)):
            if v in memo:
                continue
            if v.node is None:
                memo[v] = v.stored is not None and v not in self.overridable
            else:
                is_plain = not any(isinstance(a, Subgraph) for a in v.node.attributes.values())
                memo[v] = _is_sizes(v) or (is_plain and all(map(memo.get, v.node.inputs)))
        return memo[variable]

    def build_in(self, variables: Iterable[SDVariable]) -> None:
        """Their values became settings, so all that they follow from must stay as it is."""
        built_in = self._graph.built_in
        for variable in ancestors(variables, lambda v: v in built_in or _is_sizes(v)):
            if variable.graph is self._graph:
                built_in.add(variable)
            if variable.variable_type is VariableType.VARIABLE:
                variable.variable_type = VariableType.CONSTANT


def _computed(first: Computation, arrays: Sequence[Array], context: Context) -> Sequence[Array]:
    """Plan by plan, each of which is measured before it runs."""
    computation: Computation | None = first
    while computation is not None:
        plan = specialize(computation, arrays, context.default_float, training=False, backend=NUMPY)
        values = plan.match(computation.numbers(arrays))
        assert values is not None
        variables = ancestors(plan.lowered.results)
        most = MOST_FOLDED_ELEMENTS + sum(v.stored.size for v in variables if v.stored is not None)
        for shape in (variable.type.shape or () for variable in variables):
            known = (size for size in shape if values.keys() >= set(symbols(size)))
            if math.prod(evaluate(size, values) or 1 for size in known) > most:
                raise UnknownValue("expected a value that is small enough to compute in an import")
        arrays = Schedule(plan.lowered, context, plan.from_sizes).bind(values)(tuple(arrays))
        computation = plan.rest
    return arrays


def _is_sizes(variable: SDVariable) -> bool:
    """Whether it follows from the shapes of its operands, whatever their elements are."""
    node = variable.node
    return (
        node is not None
        and variable.type.known is not None
        and (node.op.reads_only_shapes or any(v.type.known is None for v in node.inputs))
    )
