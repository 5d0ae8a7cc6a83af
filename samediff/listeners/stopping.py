"""Ending a run that no longer improves."""

from __future__ import annotations

import math

from samediff.settings import as_count, as_number
from samediff.training.run import Listener, Run


class EarlyStopping(Listener):
    """Stops once `patience` epochs in a row have not improved on the best by over `min_delta`.

    It goes by the history alone, so it carries on in a run that is resumed.

    Args:
        restore_best: End with the variables and running statistics of the best epoch, whether the
            run stops early or not. The updater's state stays that of the last.
        monitor: A curve of the history. By default the validation loss, or else the loss.
        maximize: For a metric of which more is better.
    """

    def __init__(
        self,
        patience: int,
        restore_best: bool = True,
        *,
        monitor: str | None = None,
        maximize: bool = False,
        min_delta: float = 0.0,
    ) -> None:
        self._patience = as_count("patience", patience, least=0)
        self._min_delta = as_number("min_delta", min_delta)
        self._restores, self._monitor, self._sign = restore_best, monitor, -1 if maximize else 1
        self.best_epoch: int | None = None

    def on_start(self, run: Run) -> None:
        self.best_epoch, self._best, self._seen = None, math.inf, 0
        if run.history.loss:
            self.on_epoch_end(run)

    def on_epoch_end(self, run: Run) -> None:
        history, epochs = run.history, len(run.history.loss)
        values = (
            history[self._monitor] if self._monitor else history.validation_loss or history.loss
        )
        first = epochs - len(values) + 1
        for epoch, value in enumerate(values[self._seen :], first + self._seen):
            if self._sign * value < self._best - self._min_delta:
                self.best_epoch, self._best = epoch, self._sign * value
        self._seen = len(values)
        if self.best_epoch != epochs:
            if epochs - (self.best_epoch or 0) >= self._patience:
                run.stop()
        elif self._restores and not (run.progress.epoch and run.progress.epoch.batches):
            run.progress.best = {variable: variable.value for variable in run.trainer.state}

    def on_end(self, run: Run) -> None:
        if self._restores and run.progress.best:
            for variable, value in run.progress.best.items():
                variable.value = value
            run.progress.best, run.progress.epoch = {}, None
