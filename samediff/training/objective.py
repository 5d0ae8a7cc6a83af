"""What a trainer minimises, and by changing which variables."""

from __future__ import annotations

import functools
import operator
from collections.abc import Collection

import attrs

from samediff.errors import FeedError, GraphError
from samediff.graph.dtypes import FLOAT32, FLOAT64, FLOATS
from samediff.graph.graph import Graph
from samediff.graph.named import NamedGraph
from samediff.graph.operands import cast_to
from samediff.graph.variable import SDVariable, VariableType
from samediff.graph.walk import ancestors
from samediff.ops.checks import finite
from samediff.ops.reducing.reductions import reduce_sum
from samediff.training.statistics import Statistics

_NOT_FINITE = (
    "the loss is {value}, so no variable was changed; check the data and the learning rate, "
    "or find the op with sd.debug(feeds)"
)


@attrs.frozen(eq=False)
class Objective:
    """`variables` is None for all the trainable ones that the losses depend on."""

    losses: tuple[SDVariable, ...] = ()
    variables: tuple[SDVariable, ...] | None = None

    def __attrs_post_init__(self) -> None:
        for loss in self.losses:
            FLOATS.require(loss.dtype, f"values in the loss {loss.name!r}")
        for variable in self.variables or ():
            if variable.variable_type not in (VariableType.VARIABLE, VariableType.CONSTANT):
                raise GraphError(f"expected variables that hold values to train, got {variable!r}")

    def total(self) -> SDVariable:
        if not self.losses:
            raise GraphError("expected a loss; name one with sd.set_loss_variables")
        dtype = FLOAT64 if any(loss.dtype == FLOAT64 for loss in self.losses) else FLOAT32
        return functools.reduce(operator.add, (reduce_sum(cast_to(v, dtype)) for v in self.losses))

    def finite(self, total: SDVariable) -> SDVariable:
        """The total, unless it is not finite, which stops the step before it writes anything."""
        total.graph.current.source = self.losses[0].node
        return finite(total, _NOT_FINITE)

    def moving(
        self, graph: NamedGraph, step: Graph, total: SDVariable, fed: Collection[SDVariable]
    ) -> tuple[list[SDVariable], dict[SDVariable, SDVariable]]:
        """The variables to train, and the new values of running statistics, declared in `step`."""
        statistics = Statistics(step, total, fed)
        chosen = None if self.variables is None else set(self.variables)
        trained = [
            v
            for v in ancestors([total], fed.__contains__)
            if v.variable_type is VariableType.VARIABLE and v not in statistics.held
            if chosen is None or v in chosen
        ]
        if clash := [v.name for v in trained if v in fed]:
            raise FeedError(f"{clash[0]!r} is being trained, so it cannot be fed")
        if not trained:
            advice = (
                "; sd.convert_to_variables unfreezes constants, and importers take trainable=True"
                if chosen is None
                else " among the trainer's"
            )
            raise GraphError(f"expected the loss to depend on a trainable variable{advice}")
        for variable in statistics.updates:
            graph.let_change(variable)
        return trained, statistics.updates

    def is_like(self, other: Objective) -> bool:
        def key(objective: Objective) -> object:
            chosen = objective.variables
            return [*map(id, objective.losses)], None if chosen is None else {*map(id, chosen)}

        return key(self) == key(other)

    def replacing(self, old: SDVariable, new: SDVariable) -> Objective:
        return attrs.evolve(self, losses=tuple(new if v is old else v for v in self.losses))
