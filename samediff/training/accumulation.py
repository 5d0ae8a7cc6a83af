"""One update from several batches, equal to that from all their examples at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from samediff.autodiff.gradients import gradients, reached_gradients, summed
from samediff.backends.runner import Runner
from samediff.graph.dtypes import BOOL, FLOAT64, FLOATS, Array, widened
from samediff.graph.operands import cast_to
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.interrupts import interruptible
from samediff.ops.elementwise.logic import where
from samediff.training.objective import Objective
from samediff.training.optimizer import Optimizer
from samediff.training.terms import depending_on, split, substituted


class Accumulation:
    """The loss is a function of terms, and each term a weighted sum of its values on the parts.

    A first pass over the parts finds those weights, and the terms too where the function is not
    linear. A second sums the gradients that flow through the terms. Then comes the update.
    """

    @interruptible
    def __init__(
        self, runner: Runner, objective: Objective, optimizer: Optimizer, fed: Sequence[Any]
    ) -> None:
        self._keys, graph = runner.keys, runner.graph
        is_fed = set(graph.resolve_all(fed))
        with graph.child() as step:
            whole = objective.total()
            trained, statistics = objective.moving(graph, step, whole, is_fed)
            loss, denominators = split(step, whole, is_fed)
            terms = list(denominators)
            totals = [step.parameter(term.type.plain) for term in terms]
            head = substituted(step, loss, dict(zip(terms, totals, strict=True)))
            shares = [step.parameter(TensorType(FLOAT64, ())) for _ in terms]
            seeds = _seeds(head, terms, totals, shares)
            self._is_linear = depending_on(totals, [*seeds.values()]).isdisjoint(seeds.values())
            self._totals = [np.zeros([*map(step.fixed, t.sizes)], t.dtype) for t in totals]

            # Both passes get one key, so that they draw alike.
            given = [*fed, graph.draws.key]
            self._means = [i for i, term in enumerate(terms) if denominators[term] is not None]
            measured = [v for v in denominators.values() if v is not None]
            measured += [] if self._is_linear else terms
            self._measure = runner.program(given, measured, training=True, to_host=True)

            is_first = step.parameter(TensorType(BOOL, ()))
            slopes = gradients(seeds.items(), trained, stop=is_fed)
            sums = [optimizer.new_state(_zeros_for(variable)) for variable in trained]
            added = {
                total: where(is_first, 0, total) + cast_to(slope, total.dtype)
                for total, slope in zip(sums, slopes, strict=True)
            }
            checked = [objective.finite(t) if t.dtype in FLOATS else t for t in terms]
            given += [*totals, *shares, is_first]
            self._add = runner.program(
                given, checked, added | statistics, training=True, to_host=True
            )

            direct = reached_gradients(summed([head]), trained, stop=is_fed)
            updates = optimizer.updates(
                {
                    variable: total if slope is None else total + cast_to(slope, total.dtype)
                    for variable, total, slope in zip(trained, sums, direct, strict=True)
                }
            )
            given = [*fed, graph.draws.key, *totals, *optimizer.tuning.fed]
            self._update = runner.program(
                given, [objective.finite(head)], updates, training=True, to_host=True
            )
        self.revision = graph.revision

    def __call__(self, parts: Sequence[Sequence[Any]], scheduled: Sequence[Array]) -> float:
        keyed = [(*part, self._keys.for_step(i)) for i, part in enumerate(parts)]
        measured = [self._measure(part) for part in keyed]
        shares = np.ones((len(parts), len(self._totals)))
        for position, term in enumerate(self._means):
            weights = np.array([values[position] for values in measured], FLOAT64)
            shares[:, term] = weights / (weights.sum() or 1)
        totals = self._totals
        if not self._is_linear:
            totals = self._combined([values[len(self._means) :] for values in measured], shares)
        terms = [
            self._add((*part, *totals, *map(np.array, shares[i]), np.array(i == 0)))
            for i, part in enumerate(keyed)
        ]
        loss = self._update((*keyed[-1], *self._combined(terms, shares), *scheduled))[0]
        self._keys.steps += len(parts)
        return float(loss)

    def _combined(self, terms: Sequence[Sequence[Array]], shares: Array) -> list[Array]:
        def total(i: int) -> Any:
            values = np.array([of_part[i] for of_part in terms], FLOAT64)
            return np.tensordot(shares[:, i], values, 1)

        return [np.asarray(total(i), zero.dtype) for i, zero in enumerate(self._totals)]


def _seeds(
    head: SDVariable,
    terms: Sequence[SDVariable],
    totals: Sequence[SDVariable],
    shares: Sequence[SDVariable],
) -> dict[SDVariable, SDVariable]:
    """The gradient of the whole loss by each term of one part."""
    floats = [i for i, term in enumerate(terms) if term.dtype in FLOATS]
    slopes = gradients(summed([head]), [totals[i] for i in floats])
    return {
        terms[i]: slope * cast_to(shares[i], slope.dtype)
        for i, slope in zip(floats, slopes, strict=True)
    }


def _zeros_for(variable: SDVariable) -> Array:
    assert variable.stored is not None
    return np.broadcast_to(np.zeros((), widened(variable.dtype)), variable.stored.shape)
