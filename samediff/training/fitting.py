"""The loop over epochs."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from samediff import interrupts
from samediff.backends.observing import span
from samediff.backends.runner import Runner
from samediff.distributed.team import Team
from samediff.errors import ArgumentError, NotFiniteError, UsageError
from samediff.graph.types import as_integer
from samediff.training.batches import Batch, Batches
from samediff.training.history import History
from samediff.training.progress_bar import ProgressBar, can_show
from samediff.training.ranks import Agreement, require_alike
from samediff.training.run import Epoch, Listener, Progress, Run
from samediff.training.shared_batches import SHARDS

if TYPE_CHECKING:
    from samediff.front import SameDiff
    from samediff.training.trainer import Trainer


class Fit:
    def __init__(
        self,
        model: SameDiff,
        runner: Runner,
        team: Team,
        trainer: Trainer,
        batches: Batches,
        validation: Batches | None,
        epochs: int,
        *,
        resume: bool,
    ) -> None:
        if as_integer(epochs, "epochs") < 0:
            raise ArgumentError(f"expected 0 or more epochs, got {epochs}")
        progress = (trainer.progress if resume else None) or Progress()
        if progress.epoch and progress.epoch.layout != batches.layout:
            if not progress.epoch.layout.startswith(SHARDS):
                raise ArgumentError(
                    f"expected {progress.epoch.layout}, as in the epoch to resume, "
                    f"got {batches.layout}"
                )
            progress.epoch = None  # Other shards hold other examples, so it starts again.
        for source in filter(None, (batches, validation)):
            source.require_passes(epochs - len(progress.history.loss))
        self._trainer, self._batches, self._validation = trainer, batches, validation
        self._keys, self._team = runner.keys, team
        self._run = Run(model, trainer, progress, epochs, batches.count, team.rank)
        self._run.epoch = len(progress.history.loss)
        self._agreement = Agreement(team, runner, trainer) if team.size > 1 else None
        if self._agreement:
            start = self._run.epoch, progress.epoch
            layouts = [source and source.layout for source in (batches, validation)]
            require_alike(
                team, data_unless_it_is_a_shard=layouts, epochs=epochs, place_to_resume=start
            )
            self._agreement.align()
        self._listeners: list[Listener] = []

    def run(
        self,
        listeners: Listener | Iterable[Listener],
        *,
        progress_bar: bool,
    ) -> History:
        self._listeners = [*listeners] if isinstance(listeners, Iterable) else [listeners]
        for listener in self._listeners:
            if not isinstance(listener, Listener):
                raise UsageError(f"expected instances of listeners.Listener, got {listener!r}")
        self._listeners += [ProgressBar()] if progress_bar and can_show() else []
        if self._agreement:
            is_first = self._team.rank == 0
            active = (each for each in self._listeners if is_first or not each.only_on_first_rank)
            self._listeners = [*active, self._agreement]
        run, generator = self._run, self._keys.generator
        self._trainer.progress = progress = run.progress
        with run.cleanup, interrupts.holding():
            self._tell("on_start")
            while len(run.history.loss) < run.epochs and not run.is_stopping:
                run.epoch = len(run.history.loss) + 1
                if progress.epoch is None:
                    seed = int(generator.integers(2**53)) if self._batches.needs_seed else None
                    progress.epoch = Epoch(self._batches.layout, seed)
                self._epoch(progress.epoch)
            self._tell("on_end")
        return run.history

    def _hooks(self, name: str) -> list[Callable[[Run], Any]]:
        hooks = (getattr(listener, name) for listener in self._listeners)
        return [h for h in hooks if getattr(h, "__func__", None) is not getattr(Listener, name)]

    def _tell(self, name: str) -> None:
        for hook in self._hooks(name):
            hook(self._run)

    def _epoch(self, epoch: Epoch) -> None:
        run, start = self._run, time.perf_counter()
        self._tell("on_epoch_start")
        before, after, pending = (
            self._hooks("before_step"),
            self._hooks("on_step"),
            interrupts.pending,
        )
        size = self._trainer.optimizer.required_config.accumulation_steps
        for run.batches in _groups(self._batches.epoch(epoch.seed, epoch.batches), size):
            for hook in before:
                hook(run)
            if run.is_stopping:
                return
            try:
                self._step(epoch, run)
            except NotFiniteError as error:
                error.add_note(f"  at step {run.step + 1}, whose batch is this error's .feeds")
                error.feeds = run.feeds
                raise
            if pending:
                interrupts.deliver()
            for hook in after:
                hook(run)
            if run.is_stopping:
                return
        if not epoch.examples:
            raise self._batches.exhausted()
        if self._agreement:
            self._agreement.align_statistics()
        validation_loss = [] if self._validation is None else [self._validate(self._validation)]
        metrics = {k: float(v) for hook in self._hooks("measure") for k, v in hook(run).items()}
        self._record(epoch, validation_loss, metrics, time.perf_counter() - start)
        interrupts.deliver()
        self._tell("on_epoch_end")

    @interrupts.atomic
    def _step(self, epoch: Epoch, run: Run) -> None:
        if len(batches := run.batches) == 1 and not self._agreement:
            fed, values, count = batches[0]
            loss = self._trainer.step(fed, values)
        else:
            loss = self._trainer.accumulate(batches, self._team)
            count = int(self._team.total(np.array([sum(batch[2] for batch in batches)]))[0])
        epoch.batches += len(batches)
        epoch.examples += count
        epoch.weighted_loss += loss * count
        run.loss, run.examples = loss, count

    def _validate(self, batches: Batches) -> float:
        total, examples = 0.0, 0
        with span("validation"):
            for fed, values, count in batches.whole():
                total, examples = total + self._trainer.loss(fed, values) * count, examples + count
        total, examples = self._team.total(np.array([total, examples])).tolist()
        if not examples:
            raise batches.exhausted()
        return float(total / examples)

    @interrupts.atomic
    def _record(
        self, epoch: Epoch, validation_loss: list[float], metrics: dict[str, float], seconds: float
    ) -> None:
        history = self._run.history
        history.loss.append(epoch.weighted_loss / epoch.examples)
        history.validation_loss += validation_loss
        history.seconds.append(seconds)
        for name, value in metrics.items():
            history.metrics.setdefault(name, []).append(value)
        self._run.progress.epoch = None
        self._trainer.epochs += 1


def _groups(batches: Iterator[Batch], size: int) -> Iterator[tuple[Batch, ...]]:
    if size == 1:
        return zip(batches, strict=True)
    return iter(lambda: tuple(itertools.islice(batches, size)), ())
