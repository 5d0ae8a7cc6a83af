"""The plan for a call or for a training step, made as for running it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from samediff.backends.outline import Outline
from samediff.backends.runner import Runner, split_feeds
from samediff.errors import FeedError, GraphError, ShapeError
from samediff.graph.node import Node
from samediff.graph.variable import Feeds, SDVariable
from samediff.graph.walk import ancestors, nodes_for
from samediff.summary import Text, listed
from samediff.viz import plan_text

_ASSUMED_SIZE = 32
_MOST_ASSUMED_ELEMENTS = 2**30


@attrs.frozen(repr=False)
class Plan:
    """Print it.

    Attributes:
        memory: Bytes, by what they are for.
    """

    text: Text
    memory: Mapping[str, int]

    def __str__(self) -> str:
        return str(self.text)

    def __repr__(self) -> str:
        return repr(self.text)


def explain_outputs(
    runner: Runner, feeds: Feeds | None, outputs: Sequence[SDVariable], *, training: bool
) -> Plan:
    if not outputs:
        raise GraphError("expected outputs to explain; pass them, or assign sd.outputs")
    title = f"Computing {listed([v.name for v in outputs])}{' in training mode' * training}"
    return _explain(runner, title, feeds, outputs, {}, {}, training=training)


def explain_step(
    runner: Runner,
    feeds: Feeds | None,
    loss: SDVariable,
    updates: Mapping[SDVariable, SDVariable],
    settings: Mapping[SDVariable, Any],
) -> Plan:
    """`settings` are the feeds that the trainer adds."""
    return _explain(runner, "A training step", feeds, [loss], updates, settings, training=True)


def _explain(
    runner: Runner,
    title: str,
    feeds: Feeds | None,
    outputs: Sequence[SDVariable],
    updates: Mapping[SDVariable, SDVariable],
    settings: Mapping[SDVariable, Any],
    *,
    training: bool,
) -> Plan:
    graph, results = runner.graph, [*outputs, *updates.values()]
    if feeds is None:
        assumed = [v for v in graph.placeholders_for(results) if not v.type.is_optional]
        feeds = {placeholder: _stand_in(placeholder) for placeholder in assumed}
        has_guessed = any(not isinstance(size, int) for v in assumed for size in v.sizes)
    else:
        has_guessed = False
    names, values = split_feeds(feeds)
    fed, note = graph.resolve_all(names), f"open sizes taken as {_ASSUMED_SIZE}"
    program = runner.program([*fed, *settings], outputs, updates, training=training)
    try:
        outline, arrays = runner.lock.reading(program.outline, (*values, *settings.values()))
    except ShapeError as error:
        if not has_guessed:
            raise
        raise FeedError(f"expected feeds, as there is no plan with {note}: {error}") from None

    given = {variable: arrays[variable] for variable in fed if variable in arrays}
    shapes = [f"{v.name} {'(list)' if v.type.element else a.shape}" for v, a in given.items()]
    title += f" on {runner.backend.name}{', for ' * bool(shapes)}{listed(shapes)}"
    title += f" ({note})" * has_guessed
    declared, is_fed = set(graph.variables), set(fed).__contains__
    used = (variable for variable in ancestors(results, is_fed) if not is_fed(variable))
    held = {v: v.stored.nbytes for v in used if v.stored is not None}
    state = sum(held.pop(v, 0) for v in updates if v not in declared)
    memory = _memory(outline, sum(a.nbytes for a in given.values()), sum(held.values()), state)
    updated = _updated_by(outputs, {v: new for v, new in updates.items() if v in declared})
    return Plan(plan_text.written(title, outline.parts, memory, updated), memory)


def _stand_in(placeholder: SDVariable) -> Any:
    if placeholder.shape is None or placeholder.type.element:
        raise FeedError(f"expected a feed for {placeholder.name!r}, as its rank is not declared")
    shape = [size if isinstance(size, int) else _ASSUMED_SIZE for size in placeholder.shape]
    if math.prod(shape) > _MOST_ASSUMED_ELEMENTS:
        raise FeedError(
            f"expected a feed for {placeholder.name!r}, as {shape} is too large a guess"
        )
    return np.zeros(shape, placeholder.dtype)


def _memory(outline: Outline, feeds: int, weights: int, state: int) -> dict[str, int]:
    return {
        "variables and constants": weights,
        "prepared from constants": outline.prepared,
        "updater state": state,
        "feeds": feeds,
        "working memory": outline.arena + outline.passed,
        "results": outline.results,
    }


def _updated_by(
    outputs: Sequence[SDVariable], updates: Mapping[SDVariable, SDVariable]
) -> dict[Node, str]:
    """The name of the variable that each of the updater's nodes is first needed for."""
    seen = set(ancestors(outputs))
    found: dict[Node, str] = {}

    def is_other_work(v: SDVariable) -> bool:
        return v in seen or v.node is None or v.node.is_gradient

    for variable, new in updates.items():
        nodes = nodes_for([new], is_other_work)
        found |= dict.fromkeys(nodes, variable.name)
        seen.update(output for node in nodes for output in node.outputs)
    return found
