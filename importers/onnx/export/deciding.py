"""Exporting an expansion that asks about open sizes.

A plan has one answer to each question, and an export has to be right for both. So both are tried.
If one ends in an error, no valid feeds give it, and the other becomes a fact. If both lead to the
same operations, those serve. Otherwise an `If` chooses between them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import attrs

from samediff.errors import ArgumentError, OutOfRangeError, ShapeError, UnsupportedOpError
from samediff.graph.graph import UnknownValue
from samediff.graph.types import TensorType, UnknownRank, common_type
from samediff.graph.variable import SDVariable
from samediff.importers.onnx.export.building import OnnxGraph, Tensor
from samediff.importers.onnx.export.questions import Question, Undecided
from samediff.importers.onnx.export.values import Value, compute_the_same

Declare: TypeAlias = Callable[[], Sequence[SDVariable]]

NO_FORM = UnsupportedOpError, UnknownValue, UnknownRank
"""The errors that are the export's own."""
INVALID_SIZES = ShapeError, OutOfRangeError, ArgumentError
"""Those that say that the op could not run either."""

_MOST_NESTED_CHOICES = 8


@attrs.frozen
class Side:
    """The results of one of two branches, whose own values begin at `start`."""

    start: int
    results: Sequence[SDVariable]


def decide(onnx: OnnxGraph, declare: Declare, depth: int = 0) -> Sequence[SDVariable]:
    """What `declare` gives, for all sizes."""
    while True:
        try:
            return declare()
        except Undecided as undecided:
            question = undecided.question
        if depth > _MOST_NESTED_CHOICES:
            raise UnsupportedOpError("its form depends on too many open sizes; declare fixed ones")
        no = _supposing(onnx, question, False, declare, depth)
        yes = no and _supposing(onnx, question, True, declare, depth)
        if no and yes:
            return _merged(onnx, question, yes, no)
        onnx.facts.learn(question, no is None)
        onnx.inferred.clear()


def _supposing(
    onnx: OnnxGraph, question: Question, answer: bool, declare: Declare, depth: int
) -> Side | None:
    with onnx.body() as start:
        onnx.facts.suppose(question, answer)
        try:
            return Side(start, decide(onnx, declare, depth + 1))
        except NO_FORM:
            raise
        except INVALID_SIZES:
            return None


def _merged(onnx: OnnxGraph, question: Question, yes: Side, no: Side) -> list[SDVariable]:
    first, second = ([onnx.values[v] for v in side.results] for side in (yes, no))
    if compute_the_same(first, second, no.start):
        pairs = zip(second, _common_types(onnx, yes, no), strict=True)
        return [onnx.typed(value, type, no.start) for value, type in pairs]
    comparison = "Equal" if question.is_equality else "LessOrEqual"
    holds = onnx.compare(comparison, onnx.scalar(question.a), onnx.scalar(question.b))
    return branch(onnx, holds, yes, no)


def branch(onnx: OnnxGraph, condition: Tensor, yes: Side, no: Side) -> list[SDVariable]:
    types = _common_types(onnx, yes, no)
    results = onnx.operation(
        "If",
        [onnx.value_of(condition)],
        [onnx.values[result].dtype for result in yes.results],
        then_branch=onnx.closed(yes.start, [], yes.results),
        else_branch=onnx.closed(no.start, [], no.results),
    )
    start = min(yes.start, no.start)
    return [onnx.typed(value, type, start) for value, type in zip(results, types, strict=True)]


def either(
    onnx: OnnxGraph,
    condition: Tensor,
    type: TensorType,
    if_true: Callable[[], Value],
    if_false: Callable[[], Value],
) -> Value:
    """A `branch` for one value."""
    sides = []
    for make in if_true, if_false:
        with onnx.body() as start:
            sides.append(Side(start, [onnx.typed(make(), type)]))
    return onnx.value_of(branch(onnx, condition, *sides)[0])


def _common_types(onnx: OnnxGraph, yes: Side, no: Side) -> list[TensorType]:
    pairs = zip(yes.results, no.results, strict=True)
    with onnx.child(may_plan=False):
        return [
            a.type if a.type == b.type else common_type(onnx.facts, a.type, b.type)
            for a, b in pairs
        ]
