"""The progress bar of `fit`."""

from __future__ import annotations

import sys
from collections.abc import Mapping

from samediff.errors import printable
from samediff.training.run import Listener, Run


def _is_in_notebook() -> bool:
    return "ipykernel" in sys.modules


def can_show() -> bool:
    return _is_in_notebook() or (sys.stderr is not None and sys.stderr.isatty())


class ProgressBar(Listener):
    """It is plain text, which notebooks show without any widgets."""

    only_on_first_rank = True

    def on_start(self, run: Run) -> None:
        from tqdm import tqdm  # noqa: PLC0415 - slow to import

        per_epoch, under_way = run.batches_per_epoch, run.progress.epoch
        done = len(run.history.loss) * (per_epoch or 0) + (under_way.batches if under_way else 0)
        bar = tqdm(
            total=per_epoch and max(per_epoch * run.epochs, done),
            initial=done,
            unit="batch",
            file=sys.stdout if _is_in_notebook() else sys.stderr,
        )
        self._bar = run.cleanup.enter_context(bar)

    def on_epoch_start(self, run: Run) -> None:
        self._bar.set_description(f"epoch {run.epoch}/{run.epochs}", refresh=False)

    def on_step(self, run: Run) -> None:
        if self._bar.update(len(run.batches)):  # True only as often as the bar is drawn.
            self._show(run.history.latest | {"loss": run.loss})

    def on_epoch_end(self, run: Run) -> None:
        self._show(run.history.latest)

    def _show(self, values: Mapping[str, float]) -> None:
        self._bar.set_postfix({printable(k): v for k, v in values.items()}, refresh=False)
