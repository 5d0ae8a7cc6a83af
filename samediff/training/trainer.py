"""One objective on a graph, and its steps: forward, backward and update, as a single program."""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from samediff.autodiff.gradients import gradients, summed
from samediff.backends.runner import AnyProgram, Runner, split_feeds
from samediff.distributed.shares import Shard
from samediff.distributed.team import ALONE, Team, whole_team
from samediff.errors import FeedError, NotFiniteError, UsageError
from samediff.graph.dtypes import Array
from samediff.graph.variable import Feeds, SDVariable
from samediff.graph.walk import ancestors
from samediff.interrupts import interruptible
from samediff.training.accumulation import Accumulation
from samediff.training.batches import Batch, Data, as_batch
from samediff.training.config import TrainingConfig
from samediff.training.fitting import Fit
from samediff.training.history import History
from samediff.training.objective import Objective
from samediff.training.optimizer import Optimizer
from samediff.training.run import Listener, Progress
from samediff.training.shared_batches import batches_of
from samediff.training.tuning import Clock

if TYPE_CHECKING:
    from samediff.front import SameDiff
    from samediff.viz.plan import Plan


class FitOptions(TypedDict, total=False):
    """The keywords of `Trainer.fit`."""

    shuffle: bool
    validation_data: Data | Shard | None
    listeners: Listener | Iterable[Listener]
    distributed: bool
    resume: bool
    progress_bar: bool


def _trainer_of(model: SameDiff, number: int) -> Trainer:
    return model.trainers[number]


class Trainer:
    """Minimises the sum of some losses, and keeps the updater's state.

    Attributes:
        steps, epochs: How many updates and whole epochs it has made, in all its runs.
        progress: How far the last `fit` came.
    """

    def __init__(self, model: SameDiff, runner: Runner, objective: Objective) -> None:
        self._model, self._runner = model, runner
        self.objective = objective
        self.optimizer = Optimizer(runner)
        self.steps = self.epochs = 0
        self.progress: Progress | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is this trainer's counterpart in a copy of the model."""
        return _trainer_of, (self._model, self._model.trainers.index(self))

    def __repr__(self) -> str:
        losses = " + ".join(repr(loss.name) for loss in self.objective.losses)
        return f"<Trainer of {losses or 'no loss'}, after {self.steps:,} steps>"

    @property
    def config(self) -> TrainingConfig | None:
        return self.optimizer.config

    @config.setter
    def config(self, config: TrainingConfig) -> None:
        if not isinstance(config, TrainingConfig):
            raise UsageError(f"expected a TrainingConfig(updater=...), got {config!r}")
        self.optimizer.configure(config, Clock(self.steps, self.epochs))

    @property
    def learning_rate(self) -> float:
        """That of the config's own updater, for the next step."""
        return self.optimizer.learning_rate(Clock(self.steps, self.epochs))

    @property
    def history(self) -> History:
        """That of the last `fit`, also if it ended in an error."""
        return History() if self.progress is None else self.progress.history

    @property
    def state(self) -> list[SDVariable]:
        """The variables and constants of the loss that fitting may change."""
        graph, used = self._runner.graph, ancestors(self.objective.losses)
        return [v for v in used if v.stored is not None and not graph.is_fixed(v)]

    def penalty(self) -> float:
        """What L1, L2 and weight decay amount to. Losses are reported without it."""
        now = Clock(self.steps, self.epochs)
        return sum(self.optimizer.penalty(variable, now) for variable in self.optimizer.slots)

    def fit_batch(self, feeds: Feeds | list[Feeds] | None = None) -> float:
        """Make one update, and return the loss before it. A list of batches counts as one."""
        if isinstance(feeds, list):
            return self.accumulate([*map(as_batch, feeds)], ALONE)
        return self.step(*split_feeds(feeds))

    def fit(
        self,
        data: Data | Shard,
        epochs: int = 1,
        batch_size: int | None = 32,
        *,
        shuffle: bool = True,
        validation_data: Data | Shard | None = None,
        listeners: Listener | Iterable[Listener] = (),
        distributed: bool = False,
        resume: bool = False,
        progress_bar: bool = True,
    ) -> History:
        """Train on a dict of arrays, or on a re-iterable of batches.

        Args:
            batch_size, shuffle: For a dict of arrays. A `batch_size` of None is all of it.
            distributed: Under an MPI launcher, split each batch over the ranks.
            resume: Go on with the last run, from the batch where it ended or was saved, until it
                has `epochs` epochs in all.
            progress_bar: Whether to show one on a terminal and in a notebook.
        """
        team, runner = whole_team() if distributed else ALONE, self._runner
        needed = runner.graph.placeholders_for(self.objective.losses)
        batches = functools.partial(
            batches_of, runner.graph, team, batch_size=batch_size, in_order=needed
        )
        with team.working(runner.backend):
            training = batches("data", data, shuffle=shuffle)
            validation = (
                None if validation_data is None else batches("validation_data", validation_data)
            )
            fit = Fit(self._model, runner, team, self, training, validation, epochs, resume=resume)
            return fit.run(listeners, progress_bar=progress_bar)

    def explain(self, feeds: Feeds | None = None) -> Plan:
        """How `fit_batch` would run: its kernels, stages and memory. Nothing is run or changed."""
        from samediff.viz.plan import explain_step  # noqa: PLC0415 - few programs use it

        fed, values = split_feeds(feeds)
        names = [variable.name for variable in self._runner.graph.resolve_all(fed)]
        twin = copy.deepcopy(self)  # Declaring a step makes updater state, which would be saved.
        tuning, (loss, updates) = twin.optimizer.tuning, twin._declare_step(names)
        settings = dict(zip(tuning.fed, tuning.feeds(self.steps, self.epochs), strict=True))
        by_name = None if feeds is None else dict(zip(names, values, strict=True))
        return explain_step(twin._runner, by_name, loss, updates, settings)

    def step(self, fed: tuple[Any, ...], values: tuple[Any, ...]) -> float:
        runner, optimizer = self._runner, self.optimizer
        key = self.objective, optimizer.generation, fed
        program = runner.cached(key, self._step_program, fed)
        if optimizer.tuning.starts:
            values = (*values, *optimizer.tuning.feeds(self.steps, self.epochs))
        try:
            loss = runner.lock.writing(program, values)[0]
        except NotFiniteError as error:
            self._note_earlier_harm(error)
            raise
        self.steps += 1
        return float(loss)

    def accumulate(self, parts: Sequence[Batch], team: Team) -> float:
        if not parts:
            raise FeedError("expected at least one batch, got an empty list")
        runner, optimizer, fed = self._runner, self.optimizer, parts[0][0]
        values = [part[1] if part[0] is fed else self._reordered(part, fed) for part in parts]
        filled = [own for own, (*_, count) in zip(values, parts, strict=True) if count]
        key = team, self.objective, optimizer.generation, fed
        update = runner.cached(key, Accumulation, runner, team, self.objective, optimizer, fed)
        scheduled = optimizer.tuning.feeds(self.steps, self.epochs)
        try:
            loss = runner.lock.writing(lambda last: update(filled, last, scheduled), values[-1])
        except NotFiniteError as error:
            self._note_earlier_harm(error)
            raise
        self.steps += 1
        return loss

    def _note_earlier_harm(self, error: NotFiniteError) -> None:
        """A step checks only its loss, so a gradient that is not finite shows in a later one."""
        if spoiled := self.optimizer.not_finite():
            error.add_note(
                f"  {spoiled[0].name!r} was not finite before this step; if an earlier gradient "
                "made it so, train again with a clip_norm, which stops at that gradient"
            )

    def _reordered(self, batch: Batch, fed: Sequence[Any]) -> tuple[Any, ...]:
        resolve = self._runner.graph.resolve_all
        feeds = dict(zip(resolve(batch[0]), batch[1], strict=True))
        if feeds.keys() != set(wanted := resolve(fed)):
            raise FeedError("expected the batches of one update to feed the same variables")
        return tuple(feeds[variable] for variable in wanted)

    def loss(self, fed: tuple[Any, ...], values: tuple[Any, ...]) -> float:
        """The loss outside training mode."""
        program = self._runner.cached((self.objective, fed), self._loss_program, fed)
        return float(self._runner.lock.reading(program, values)[0])

    def gradients(
        self, feeds: Feeds | None, xs: Sequence[SDVariable], *, training: bool
    ) -> Sequence[Array]:
        fed, values = split_feeds(feeds)

        def build() -> AnyProgram:
            is_fed = set(self._runner.graph.resolve_all(fed))
            with self._runner.graph.child():
                slopes = gradients(summed([self.objective.total()]), xs, stop=is_fed)
            return self._runner.program(fed, slopes, training=training)

        program = self._runner.cached((self.objective, fed, training, tuple(xs)), build)
        return self._runner.lock.reading(program, values)

    def _loss_program(self, fed: Sequence[Any]) -> AnyProgram:
        with self._runner.graph.child():
            return self._runner.program(fed, [self.objective.total()], training=False, to_host=True)

    @interruptible
    def _step_program(self, fed: Sequence[Any]) -> AnyProgram:
        loss, updates = self._declare_step(fed)
        given = [*fed, *self.optimizer.tuning.fed]
        return self._runner.program(given, [loss], updates, training=True, to_host=True)

    def _declare_step(self, fed: Sequence[Any]) -> tuple[SDVariable, dict[SDVariable, SDVariable]]:
        """The loss, and the new values of all that changes."""
        graph = self._runner.graph
        is_fed = set(graph.resolve_all(fed))
        with graph.child() as step:
            loss = self.objective.total()
            trained, statistics = self.objective.moving(graph, step, loss, is_fed)
            slopes = gradients(summed([loss]), trained, stop=is_fed)
            updates = self.optimizer.updates(dict(zip(trained, slopes, strict=True)))
            return self.objective.finite(loss), updates | statistics
