"""Running a model over data, into evaluations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from samediff.backends.runner import Runner
from samediff.errors import SameDiffError, UsageError
from samediff.evaluation.base import Evaluation
from samediff.graph.variable import SDVariable
from samediff.training.batches import Batches, Data


def evaluate(
    runner: Runner,
    data: Data,
    predictions: SDVariable,
    labels: SDVariable | str,
    evaluations: Sequence[Evaluation[Any]],
    batch_size: int | None,
) -> None:
    for evaluation in evaluations:
        if not isinstance(evaluation, Evaluation):
            raise UsageError(
                f"expected an evaluation, such as Classification(), got {evaluation!r}"
            )
    graph = runner.graph
    is_in_graph = not isinstance(labels, str) or graph.names.get(labels) is not None
    wanted = [predictions, graph.resolve(labels)] if is_in_graph else [predictions]
    in_order = [*graph.placeholders_for(wanted), *([] if is_in_graph else [labels])]
    batches, count = Batches("data", data, batch_size, in_order), 0
    for fed, values, examples in batches.epoch():
        feeds = dict(zip(fed, values, strict=True))
        if not is_in_graph and labels not in feeds:
            graph.resolve(labels)  # It raises, with the names that are near.
        given = [] if is_in_graph else [feeds.pop(labels)]
        results = [*runner.run(feeds, wanted, training=False), *given]
        count += examples
        for evaluation in evaluations:
            try:
                evaluation.update(results[1], results[0])
            except SameDiffError as error:
                raise error.within(f"evaluating {predictions.name!r}") from None
    if not count:
        raise batches.exhausted()
