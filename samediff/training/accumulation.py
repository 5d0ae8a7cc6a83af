"""One update from several batches, on one rank or many, as if from all their examples at once."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from samediff.autodiff.gradients import gradients, reached_gradients, summed
from samediff.backends.runner import Runner
from samediff.distributed.team import Team
from samediff.graph.dtypes import FLOAT64, FLOATS, Array, DType, widened
from samediff.graph.operands import cast_to
from samediff.graph.sizes import ceil_divide
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable, VariableType
from samediff.interrupts import interruptible
from samediff.training.objective import Objective
from samediff.training.optimizer import Optimizer
from samediff.training.terms import is_linear, split, substituted

_ALIGNED_ELEMENTS = 64
_RANK_STRIDE = 2**40  # More steps than any run makes, so that no two ranks draw alike.


class Accumulation:
    """The loss is a function of terms, and each term a weighted sum of its values on the parts.

    A first pass over the parts finds those weights, and the terms too where the function is not
    linear. A second sums the gradients that flow through the terms. Then comes the update.
    """

    @interruptible
    def __init__(
        self,
        runner: Runner,
        team: Team,
        objective: Objective,
        optimizer: Optimizer,
        fed: Sequence[Any],
    ) -> None:
        self._keys, self._team, graph = runner.keys, team, runner.graph
        self._sum_over_ranks = team.summation(runner.backend)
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
            self._is_linear = is_linear(head, totals)
            self._totals = [np.zeros([*map(step.fixed, t.sizes)], t.dtype) for t in totals]

            # Both passes get one key, so that they draw alike.
            given = [*fed, graph.draws.key]
            self._means = [i for i, term in enumerate(terms) if denominators[term] is not None]
            measured = [v for v in denominators.values() if v is not None]
            measured += [] if self._is_linear else terms
            self._measure = runner.program(given, measured, training=True, to_host=True)

            slopes = gradients(seeds.items(), trained, stop=is_fed)
            self._vectors, sums = _flat_sums(runner, trained)
            own = {
                total: cast_to(slope, total.dtype)
                for total, slope in zip(sums, slopes, strict=True)
            }
            checked = [objective.finite(t) if t.dtype in FLOATS else t for t in terms]
            given += [*totals, *shares]
            self._start, self._add = (
                runner.program(given, checked, new | statistics, training=True, to_host=True)
                for new in (own, {total: total + slope for total, slope in own.items()})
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

    def __call__(
        self, parts: Sequence[Sequence[Any]], last: Sequence[Any], scheduled: Sequence[Array]
    ) -> float:
        """A rank may have no parts. `last` gives the feeds that do not hold examples."""
        keys = [
            self._keys.for_step(_RANK_STRIDE * self._team.rank + i) for i in range(len(parts) or 1)
        ]
        keyed = [(*part, key) for part, key in zip(parts, keys, strict=False)]
        measured = [self._measure(part) for part in keyed]
        count = len(self._means)
        weights = np.array([values[:count] for values in measured], FLOAT64).reshape(
            len(parts), count
        )
        whole = self._team.total(weights.sum(0))
        shares = np.ones((len(parts), len(self._totals)))
        shares[:, self._means] = weights / np.where(whole == 0, 1, whole)
        totals = self._totals
        if not self._is_linear:
            totals = self._combined([values[count:] for values in measured], shares)
        terms = [
            (self._add if i else self._start)((*part, *totals, *map(np.array, shares[i])))
            for i, part in enumerate(keyed)
        ]
        for vector in self._vectors:
            if not parts:
                vector[...] = 0
            self._sum_over_ranks(vector)
        loss = self._update((*last, keys[-1], *self._combined(terms, shares), *scheduled))[0]
        self._keys.steps += len(keys)
        return float(loss)

    def _combined(self, terms: Sequence[Sequence[Array]], shares: Array) -> list[Array]:
        ends = np.cumsum([0, *(zero.size for zero in self._totals)])
        sums = np.zeros(ends[-1])
        places = [sums[start:end] for start, end in itertools.pairwise(ends)]
        for values, weights in zip(terms, shares, strict=True):
            for place, value, weight in zip(places, values, weights, strict=True):
                place[:] += weight * value.ravel().astype(FLOAT64)
        self._team.total(sums)
        pairs = zip(places, self._totals, strict=True)
        return [place.astype(zero.dtype).reshape(zero.shape) for place, zero in pairs]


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


def _flat_sums(
    runner: Runner, trained: Sequence[SDVariable]
) -> tuple[list[Array], list[SDVariable]]:
    """One vector for each dtype, so that ranks exchange few messages, and each sum's part of it."""
    lengths: Counter[DType] = Counter()
    places = []
    for variable in trained:
        assert variable.stored is not None
        dtype, size = widened(variable.dtype), variable.stored.size
        places.append((dtype, slice(lengths[dtype], lengths[dtype] + size), variable.stored.shape))
        lengths[dtype] += ceil_divide(size, _ALIGNED_ELEMENTS) * _ALIGNED_ELEMENTS
    vectors = {d: runner.store(np.broadcast_to(np.zeros((), d), n)) for d, n in lengths.items()}
    views = (vectors[dtype][rows].reshape(shape) for dtype, rows, shape in places)
    return list(vectors.values()), [
        SDVariable(
            runner.graph, TensorType(view.dtype, view.shape), VariableType.VARIABLE, None, view
        )
        for view in views
    ]
