"""One training step: forward, backward and update, as a single program."""

from __future__ import annotations

import functools
import operator
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from samediff.autodiff.gradients import gradients, summed
from samediff.backends.runner import AnyProgram, Runner, split_feeds
from samediff.errors import FeedError, GraphError, NotFiniteError, UsageError
from samediff.graph.dtypes import FLOAT32, FLOAT64, FLOATS, INT64, Array, widened
from samediff.graph.operands import cast_to
from samediff.graph.types import TensorType
from samediff.graph.variable import Feeds, SDVariable, VariableType
from samediff.graph.walk import ancestors
from samediff.ops.checks import checked
from samediff.ops.reducing.reductions import reduce_sum
from samediff.training.config import TrainingConfig
from samediff.training.statistics import Statistics

_NOT_FINITE = (
    "the loss is {value}, so no variable was changed; check the data and the learning rate"
)


class Trainer:
    """Minimises the sum of some losses, and keeps the updater's state."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._losses: tuple[SDVariable, ...] = ()
        self._config: TrainingConfig | None = None
        self._rate = self._new_state(np.zeros((), FLOAT64))
        self._tensors: dict[SDVariable, list[SDVariable]] = {}
        # Variables share a count of their steps for as long as they are trained together.
        self._step_counts: dict[SDVariable, SDVariable] = {}
        self._generation = object()  # Replaced whenever the programs made so far go stale.

    @property
    def losses(self) -> tuple[SDVariable, ...]:
        return self._losses

    @losses.setter
    def losses(self, losses: Sequence[SDVariable]) -> None:
        for loss in losses:
            FLOATS.require(loss.dtype, f"values in the loss {loss.name!r}")
        self._losses, self._generation = tuple(losses), object()

    @property
    def config(self) -> TrainingConfig | None:
        return self._config

    @config.setter
    def config(self, config: TrainingConfig) -> None:
        if not isinstance(config, TrainingConfig):
            raise UsageError(f"expected a TrainingConfig(updater=...), got {config!r}")
        old, new = None if self._config is None else self._config.updater, config.updater
        if type(old) is not type(new):
            self._tensors, self._step_counts = {}, {}
        if old is None or attrs.evolve(old, learning_rate=new.learning_rate) != new:
            self._generation = object()
        self._runner.write(_stored(self._rate), np.array(new.learning_rate, FLOAT64))
        self._config = config

    def fit_batch(self, feeds: Feeds | None) -> float:
        fed, values = split_feeds(feeds)
        runner = self._runner
        program = runner.cached((self._generation, fed), self._step_program, fed)
        return float(runner.lock.writing(program, values)[0])

    def loss(self, feeds: Feeds | None) -> float:
        """The loss outside training mode."""
        fed, values = split_feeds(feeds)
        program = self._runner.cached(("loss", self._generation, fed), self._loss_program, fed)
        return float(self._runner.lock.reading(program, values)[0])

    def gradients(
        self, feeds: Feeds | None, xs: Sequence[SDVariable], *, training: bool
    ) -> Sequence[Array]:
        fed, values = split_feeds(feeds)

        def build() -> AnyProgram:
            is_fed = set(self._runner.graph.resolve_all(fed))
            with self._runner.graph.child():
                slopes = gradients(summed([self._total_loss()]), xs, stop=is_fed)
            return self._runner.program(fed, slopes, training=training)

        program = self._runner.cached((self._generation, fed, training, *xs), build)
        return self._runner.lock.reading(program, values)

    def _total_loss(self) -> SDVariable:
        if not self._losses:
            raise GraphError("expected a loss; name one with sd.set_loss_variables")
        dtype = FLOAT64 if any(loss.dtype == FLOAT64 for loss in self._losses) else FLOAT32
        return functools.reduce(operator.add, (reduce_sum(cast_to(v, dtype)) for v in self._losses))

    def _loss_program(self, fed: Sequence[Any]) -> AnyProgram:
        with self._runner.graph.child():
            return self._runner.program(fed, [self._total_loss()], training=False, to_host=True)

    def _step_program(self, fed: Sequence[Any]) -> AnyProgram:
        graph = self._runner.graph
        is_fed = set(graph.resolve_all(fed))
        with graph.child() as step:
            loss = self._total_loss()
            statistics = Statistics(step, loss, is_fed)
            used = [v for v in ancestors([loss], is_fed.__contains__) if v not in statistics.held]
            trained = [v for v in used if v.variable_type is VariableType.VARIABLE]
            if clash := [v.name for v in trained if v in is_fed]:
                raise FeedError(f"{clash[0]!r} is being trained, so it cannot be fed")
            if not trained:
                raise GraphError("expected the loss to depend on a trainable variable")
            updates = self._updates(trained, gradients(summed([loss]), trained, stop=is_fed))
            step.source = self._losses[0].node
            loss = checked(loss, abs(loss) < np.inf, NotFiniteError.__name__, _NOT_FINITE)
        for variable in statistics.updates:
            graph.let_change(variable)
        updates |= statistics.updates
        return self._runner.program(fed, [loss], updates, training=True, to_host=True)

    def _updates(
        self, trained: Sequence[SDVariable], slopes: Sequence[SDVariable]
    ) -> dict[SDVariable, SDVariable]:
        if self._config is None:
            raise GraphError(
                "expected sd.training_config = TrainingConfig(updater=...) before fitting"
            )
        updater = self._config.updater
        updates = {count: count + 1 for count in self._counts_for(trained)}
        for variable, gradient in zip(trained, slopes, strict=True):
            dtype = widened(variable.dtype)
            if variable not in self._tensors:
                zeros = np.zeros(_stored(variable).shape, dtype)
                self._tensors[variable] = [self._new_state(zeros) for _ in updater.state_names]
            state, step = self._tensors[variable], updates[self._step_counts[variable]]
            change, new_state = updater.update(
                cast_to(gradient, dtype), state, cast_to(self._rate, dtype), cast_to(step, dtype)
            )
            updates[variable] = cast_to(cast_to(variable, dtype) - change, variable.dtype)
            updates.update(zip(state, new_state, strict=True))
        return updates

    def _counts_for(self, trained: Sequence[SDVariable]) -> list[SDVariable]:
        """Step counts that only the trained variables have."""
        groups: dict[SDVariable | None, list[SDVariable]] = defaultdict(list)
        for variable in trained:
            groups[self._step_counts.get(variable)].append(variable)
        resting = {self._step_counts[v] for v in self._step_counts.keys() - set(trained)}
        for count, variables in groups.items():
            if count is None or count in resting:
                start = np.zeros((), INT64) if count is None else self._runner.read(_stored(count))
                self._step_counts.update(dict.fromkeys(variables, self._new_state(start)))
            if count in resting:
                self._generation = object()
        return list(dict.fromkeys(self._step_counts[variable] for variable in trained))

    def _new_state(self, value: Array) -> SDVariable:
        type, stored = TensorType(value.dtype, value.shape), self._runner.store(value)
        return SDVariable(self._runner.graph, type, VariableType.VARIABLE, None, stored)


def _stored(variable: SDVariable) -> Array:
    assert variable.stored is not None
    return variable.stored
