"""Running a model over data, into evaluations."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from samediff.backends.runner import Runner
from samediff.distributed.shares import Shard
from samediff.distributed.team import Team
from samediff.errors import SameDiffError, UsageError
from samediff.evaluation.base import Evaluation
from samediff.graph.variable import SDVariable
from samediff.training.batches import Data
from samediff.training.shared_batches import batches_of


def evaluate(
    runner: Runner,
    team: Team,
    data: Data | Shard,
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
    batches, count = batches_of(graph, team, "data", data, batch_size, in_order), 0
    own = evaluations if team.size == 1 else [copy.deepcopy(e).reset() for e in evaluations]
    for fed, values, examples in batches.whole():
        feeds = dict(zip(fed, values, strict=True))
        if not is_in_graph and labels not in feeds:
            graph.resolve(labels)  # It raises, with the names that are near.
        given = [] if is_in_graph else [feeds.pop(labels)]
        results = [*runner.run(feeds, wanted, training=False), *given]
        count += examples
        for evaluation in own:
            try:
                evaluation.update(results[1], results[0])
            except SameDiffError as error:
                raise error.within(f"evaluating {predictions.name!r}") from None
    if not sum(team.gathered(count)):
        raise batches.exhausted()
    for of_rank in team.gathered(own) if team.size > 1 else ():
        for evaluation, part in zip(evaluations, of_rank, strict=True):
            evaluation.merge(part)
