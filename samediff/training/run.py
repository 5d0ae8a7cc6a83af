"""A training run as listeners see it, and how far it has come."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import attrs

from samediff.graph.dtypes import Array
from samediff.graph.variable import SDVariable
from samediff.training.batches import Batch
from samediff.training.history import History

if TYPE_CHECKING:
    from samediff.front import SameDiff
    from samediff.training.trainer import Trainer


@attrs.define
class Epoch:
    """The epoch under way. `layout` and `seed` say how its data is cut and ordered."""

    layout: str
    seed: int | None
    batches: int = 0
    examples: int = 0
    weighted_loss: float = 0.0


@attrs.define
class Progress:
    """All that a run needs in order to go on. It is saved with the model.

    Attributes:
        best: The values from the best epoch so far, where early stopping is to restore them.
    """

    history: History = attrs.Factory(History)
    epoch: Epoch | None = None
    best: dict[SDVariable, Array] = attrs.Factory(dict)


@attrs.define(eq=False)
class Run:
    """What each hook of a listener gets.

    Attributes:
        epoch: The number of the one under way or just finished, from 1 up to `epochs`.
        loss, examples: Those of the last step.
        cleanup: What is entered here is left when the run ends, also by an error.
    """

    model: SameDiff
    trainer: Trainer
    progress: Progress
    epochs: int
    batches_per_epoch: int | None
    rank: int
    epoch: int = 0
    loss: float = float("nan")
    examples: int = 0
    is_stopping: bool = False
    cleanup: contextlib.ExitStack = attrs.Factory(contextlib.ExitStack)
    batches: tuple[Batch, ...] = attrs.field(default=(), repr=False)

    @property
    def history(self) -> History:
        return self.progress.history

    @property
    def step(self) -> int:
        """How many updates the trainer has made, earlier runs included."""
        return self.trainer.steps

    @property
    def feeds(self) -> dict[Any, Any]:
        """The batch of the step at hand, or the last of them if several are accumulated."""
        fed, values, _ = self.batches[-1]
        return dict(zip(fed, values, strict=True))

    def stop(self) -> None:
        """End the run once the listeners have had this turn."""
        self.is_stopping = True


class Listener:
    """Override any of the hooks. Those that are left alone cost nothing.

    Attributes:
        only_on_first_rank: For one that writes somewhere, and leaves the model alone.
    """

    only_on_first_rank: ClassVar[bool] = False

    def on_start(self, run: Run) -> None:
        """Before the first step, also of a run that resumes."""

    def on_epoch_start(self, run: Run) -> None:
        """Also where a run resumes in the middle of an epoch."""

    def before_step(self, run: Run) -> None:
        """When the batch is ready."""

    def on_step(self, run: Run) -> None:
        """After each update."""

    def measure(self, run: Run) -> Mapping[str, float]:
        """After an epoch's validation: numbers for the history's metrics."""
        return {}

    def on_epoch_end(self, run: Run) -> None:
        """When the history holds the epoch."""

    def on_end(self, run: Run) -> None:
        """When the run has finished or was stopped, but not after an error."""
