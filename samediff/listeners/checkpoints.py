"""Saving the model while it trains."""

from __future__ import annotations

import math
import os
import re
import time
from pathlib import Path

from samediff.errors import ArgumentError
from samediff.settings import as_count, as_number
from samediff.training.run import Listener, Run

_NAME = re.compile(r"step-(\d+)\.samediff")


class CheckpointListener(Listener):
    """Saves to ``folder/step-N.samediff``: by default after each epoch, and always at the end.

    It touches no other files, and refuses a folder that holds checkpoints of a longer run.

    Args:
        every_epochs, every_steps, every_seconds: When to save. Any may be given.
        keep_last: How many to keep, and one more while a weight is not finite. None is all.
        keep_every: Also keep those whose step is a multiple of this.
    """

    only_on_first_rank = True

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        every_epochs: int | None = None,
        every_steps: int | None = None,
        every_seconds: float | None = None,
        keep_last: int | None = 3,
        keep_every: int | None = None,
    ) -> None:
        def optional(what: str, value: int | None) -> int | None:
            return None if value is None else as_count(what, value)

        self.folder = Path(folder)
        is_default = every_epochs is None and every_steps is None and every_seconds is None
        self._epochs = 1 if is_default else optional("every_epochs", every_epochs)
        self._steps = optional("every_steps", every_steps)
        self._seconds = (
            math.inf if every_seconds is None else as_number("every_seconds", every_seconds)
        )
        self._keep_last = optional("keep_last", keep_last)
        self._keep_every = optional("keep_every", keep_every)

    def _by_step(self) -> dict[int, Path]:
        found = ((_NAME.fullmatch(path.name), path) for path in self.folder.glob("*.samediff"))
        return dict(sorted((int(match[1]), path) for match, path in found if match))

    @property
    def paths(self) -> list[Path]:
        """The checkpoints in the folder, oldest first."""
        return list(self._by_step().values())

    @property
    def latest(self) -> Path | None:
        return next(reversed(self.paths), None)

    def on_start(self, run: Run) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        if max(self._by_step(), default=0) > run.step:
            raise ArgumentError(
                f"{self.latest} is ahead of this model, which has made {run.step} steps; "
                "load it to resume, or choose another folder"
            )
        self._due = time.monotonic() + self._seconds

    def on_step(self, run: Run) -> None:
        if (self._steps and run.step % self._steps == 0) or time.monotonic() >= self._due:
            self._save(run)

    def on_epoch_end(self, run: Run) -> None:
        if self._epochs and run.epoch % self._epochs == 0:
            self._save(run)

    def on_end(self, run: Run) -> None:
        self._save(run)

    def _save(self, run: Run) -> None:
        run.model.save(self.folder / f"step-{run.step:09d}.samediff")
        self._due = time.monotonic() + self._seconds
        if self._keep_last is None:
            return
        # Weights that a gradient has just spoiled must not displace the last sound ones.
        kept = self._keep_last + bool(run.trainer.optimizer.not_finite())
        for step, path in list(self._by_step().items())[:-kept]:
            if not self._keep_every or step % self._keep_every:
                path.unlink(missing_ok=True)
