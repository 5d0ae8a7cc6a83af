"""Listeners that print and that record."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from samediff.errors import ArgumentError, printable
from samediff.settings import as_count
from samediff.training.history import History
from samediff.training.run import Listener, Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from samediff.front import SameDiff


class Interval(Listener):
    """Sums up the steps since the last report, which it makes at every so many."""

    only_on_first_rank = True

    def __init__(self, every: int) -> None:
        self._every = as_count("every", every)

    def report(self, run: Run, values: Mapping[str, float]) -> None:
        raise NotImplementedError

    def on_epoch_start(self, run: Run) -> None:
        self._examples, self._weighted_loss, self._since = 0, 0.0, time.perf_counter()

    def on_step(self, run: Run) -> None:
        self._examples += run.examples
        self._weighted_loss += run.loss * run.examples
        if run.step % self._every == 0 and self._examples:
            values = {
                "loss": self._weighted_loss / self._examples,
                "learning_rate": run.trainer.learning_rate,
                "examples_per_second": self._examples / (time.perf_counter() - self._since),
            }
            self.report(run, values)
            self.on_epoch_start(run)


class ScoreListener(Interval):
    """Prints the mean loss and the speed every so many steps, and a line for each epoch.

    `write` takes each line: a logger's method, say. By default they go above the progress bar.
    """

    def __init__(self, every: int = 10, write: Callable[[str], object] | None = None) -> None:
        super().__init__(every)
        if write is None:
            from tqdm import tqdm  # noqa: PLC0415 - slow to import

            write = tqdm.write
        self._write = write

    def report(self, run: Run, values: Mapping[str, float]) -> None:
        self._write(
            f"step {run.step}: loss {values['loss']:.4g}, "
            f"{values['examples_per_second']:,.0f} examples/s"
        )

    def on_epoch_end(self, run: Run) -> None:
        shown = ", ".join(
            f"{printable(name)} {value:.4g}" for name, value in run.history.latest.items()
        )
        self._write(f"epoch {run.epoch}/{run.epochs}: {shown}, {run.history.seconds[-1]:.1f} s")


class HistoryListener(Listener):
    """Keeps each step's loss, and adds metrics to the history after each epoch.

    Each metric is a function of the model: ``accuracy=lambda sd: sd.evaluate(...).accuracy``.
    """

    def __init__(self, **metrics: Callable[[SameDiff], float]) -> None:
        for name, metric in metrics.items():
            if name in ("loss", "validation_loss") or not callable(metric):
                raise ArgumentError(
                    f"expected a function of the model, not named as a loss, got {name}={metric!r}"
                )
        self._metrics = metrics
        self.history = History()
        self.step_loss: list[float] = []

    def on_start(self, run: Run) -> None:
        self.history = run.history

    def on_step(self, run: Run) -> None:
        self.step_loss.append(run.loss)

    def measure(self, run: Run) -> Mapping[str, float]:
        return {name: metric(run.model) for name, metric in self._metrics.items()}

    def plot(self) -> Figure:
        return self.history.plot()
