"""The loop over epochs."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import attrs

from samediff.errors import ArgumentError, FeedError
from samediff.graph.types import as_integer
from samediff.graph.variable import Feeds
from samediff.training.batches import batch_count, example_count
from samediff.training.trainer import Trainer


@attrs.define
class History:
    """One number for each epoch: the mean of its batches' losses, weighted by their lengths."""

    loss: list[float] = attrs.Factory(list)
    validation_loss: list[float] = attrs.Factory(list)


def fit(
    trainer: Trainer, batches: Iterable[Feeds], epochs: int, validation: Iterable[Feeds] | None
) -> History:
    from tqdm.auto import tqdm  # noqa: PLC0415 - slow to import

    if as_integer(epochs, "epochs") < 0:
        raise ArgumentError(f"expected 0 or more epochs, got {epochs}")
    history, per_epoch = History(), batch_count(batches)
    # With disable=None the bar stays quiet unless it is on a terminal or in a notebook.
    with tqdm(total=per_epoch and per_epoch * epochs, unit="batch", disable=None) as bar:
        for epoch in range(1, epochs + 1):
            bar.set_description(f"epoch {epoch}/{epochs}", refresh=False)
            history.loss.append(_mean_loss(trainer.fit_batch, batches, "data", bar.update))
            shown = {"loss": history.loss[-1]}
            if validation is not None:
                shown["validation"] = _mean_loss(trainer.loss, validation, "validation_data")
                history.validation_loss.append(shown["validation"])
            bar.set_postfix(shown, refresh=False)
    return history


def _mean_loss(
    run: Callable[[Feeds], float],
    batches: Iterable[Feeds],
    what: str,
    after_each: Callable[[], object] = lambda: None,
) -> float:
    total, examples = 0.0, 0
    for feeds in batches:
        loss, count = run(feeds), example_count(feeds)
        total, examples = total + loss * count, examples + count
        after_each()
    if not examples:
        raise FeedError(
            f"expected batches from {what}, got none; "
            "a generator runs only once, so pass a list or another re-iterable"
        )
    return total / examples
