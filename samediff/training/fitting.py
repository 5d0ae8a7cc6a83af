"""The loop over epochs."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from samediff import interrupts
from samediff.backends.observing import span
from samediff.errors import ArgumentError, NotFiniteError, UsageError
from samediff.graph.types import as_integer
from samediff.training.batches import Batch, Batches
from samediff.training.history import History
from samediff.training.progress_bar import ProgressBar, can_show
from samediff.training.run import Epoch, Listener, Progress, Run

if TYPE_CHECKING:
    from samediff.front import SameDiff
    from samediff.training.trainer import Trainer


class Fit:
    def __init__(
        self,
        model: SameDiff,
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
            raise ArgumentError(
                f"expected {progress.epoch.layout}, as in the epoch to resume, got {batches.layout}"
            )
        for source in filter(None, (batches, validation)):
            source.require_passes(epochs - len(progress.history.loss))
        self._trainer, self._batches, self._validation = trainer, batches, validation
        self._run = Run(model, trainer, progress, epochs, batches.count, len(progress.history.loss))
        self._listeners: list[Listener] = []

    def run(
        self,
        listeners: Listener | Iterable[Listener],
        generator: np.random.Generator,
        *,
        progress_bar: bool,
    ) -> History:
        self._listeners = [*listeners] if isinstance(listeners, Iterable) else [listeners]
        for listener in self._listeners:
            if not isinstance(listener, Listener):
                raise UsageError(f"expected instances of listeners.Listener, got {listener!r}")
        self._listeners += [ProgressBar()] if progress_bar and can_show() else []
        run = self._run
        self._trainer.progress = progress = run.progress
        with run.cleanup, interrupts.holding():
            self._tell("on_start")
            while len(run.history.loss) < run.epochs and not run.is_stopping:
                run.epoch = len(run.history.loss) + 1
                if progress.epoch is None:
                    seed = int(generator.integers(2**53)) if self._batches.shuffles else None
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
        validation_loss = [] if self._validation is None else [self._validate(self._validation)]
        metrics = {k: float(v) for hook in self._hooks("measure") for k, v in hook(run).items()}
        self._record(epoch, validation_loss, metrics, time.perf_counter() - start)
        interrupts.deliver()
        self._tell("on_epoch_end")

    @interrupts.atomic
    def _step(self, epoch: Epoch, run: Run) -> None:
        if len(batches := run.batches) == 1:
            fed, values, count = batches[0]
            loss = self._trainer.step(fed, values)
        else:
            loss = self._trainer.accumulate([batch[:2] for batch in batches])
            count = sum(batch[2] for batch in batches)
        epoch.batches += len(batches)
        epoch.examples += count
        epoch.weighted_loss += loss * count
        run.loss, run.examples = loss, count

    def _validate(self, batches: Batches) -> float:
        total, examples = 0.0, 0
        with span("validation"):
            for fed, values, count in batches.epoch():
                total, examples = total + self._trainer.loss(fed, values) * count, examples + count
        if not examples:
            raise batches.exhausted()
        return total / examples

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
