"""How well scores rank positives above negatives, at all thresholds."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeAlias

import attrs
import numpy as np

from samediff.evaluation.base import Evaluation
from samediff.evaluation.labels import as_truths, require_probabilities
from samediff.graph.dtypes import Array
from samediff.plotting import as_label, new_axes
from samediff.settings import as_count

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_Pieces: TypeAlias = list[tuple[Array, Array, Array]]
"""Matrices of scores, and of how many positives and negatives have each."""

_MOST_NAMED_CURVES = 10


@attrs.frozen(eq=False)
class Curve:
    """What follows from saying yes from each threshold up. The first threshold is infinite.

    A rate is NaN if there are no positives, or no negatives, to take it of.
    """

    thresholds: Array
    false_positive_rate: Array
    true_positive_rate: Array
    precision: Array

    @property
    def auc(self) -> float:
        return float(np.trapezoid(self.true_positive_rate, self.false_positive_rate))

    @property
    def average_precision(self) -> float:
        """The area under the precision-recall curve, taken in steps."""
        return float(np.diff(self.true_positive_rate) @ self.precision[1:])


class ROC(Evaluation[_Pieces]):
    """A curve for each column of scores: each output, or each class against the rest.

    It is exact, and keeps all scores. With `steps` it keeps only counts at that many thresholds,
    and takes probabilities. `auc` and `average_precision` are means over the columns.
    """

    def __init__(self, names: Iterable[object] | None = None, *, steps: int | None = None) -> None:
        super().__init__(names)
        self.steps = None if steps is None else as_count("steps", steps)

    def tally(self, labels: Array, predictions: Array) -> _Pieces:
        columns = predictions.shape[1]
        holds = as_truths(labels, columns)
        if self.steps is None:
            return [(predictions, holds, ~holds)]
        require_probabilities(predictions)
        shape = self.steps + 1, columns
        thresholds = np.arange(self.steps + 1) / self.steps
        reached = np.searchsorted(thresholds, predictions, "right") - 1
        cells = reached * columns + np.arange(columns)
        positives, negatives = (
            np.bincount(cells[kind], minlength=shape[0] * columns).reshape(shape)
            for kind in (holds, ~holds)
        )
        return [(np.broadcast_to(thresholds[:, None], shape), positives, negatives)]

    def combine(self, first: _Pieces, second: _Pieces) -> _Pieces:
        if self.steps is None:
            first += second
            return first
        ((scores, *these),), ((_, *those),) = first, second
        return [(scores, these[0] + those[0], these[1] + those[1])]

    def curve(self, column: int = -1) -> Curve:
        """By default that of the last column, which of two classes is class 1."""
        scores, positives, negatives = (
            np.concatenate([matrix[:, column] for matrix in part])
            for part in zip(*self.total, strict=True)
        )
        occurs = (positives + negatives).astype(bool)
        negated, groups = np.unique(-scores[occurs], return_inverse=True)
        hits, misses = (
            np.r_[0, np.bincount(groups, counts[occurs]).cumsum()]
            for counts in (positives, negatives)
        )
        with np.errstate(invalid="ignore"):
            precision = np.r_[1, hits[1:] / (hits + misses)[1:]]
            return Curve(np.r_[np.inf, -negated], misses / misses[-1], hits / hits[-1], precision)

    @property
    def curves(self) -> list[Curve]:
        return [self.curve(column) for column in range(self.total[0][0].shape[1])]

    @property
    def auc(self) -> float:
        return float(np.mean([curve.auc for curve in self.curves]))

    @property
    def average_precision(self) -> float:
        return float(np.mean([curve.average_precision for curve in self.curves]))

    def report(self) -> str:
        areas = np.array([(curve.auc, curve.average_precision) for curve in self.curves])
        return self._table("column", {"ROC area": areas[:, 0], "average precision": areas[:, 1]})

    def plot(self) -> Figure:
        """The ROC curves, and the precision-recall curves."""
        figure, (left, right) = new_axes(2)
        curves = self.curves
        for name, curve in zip(self.names(len(curves)), curves, strict=True):
            left.plot(
                curve.false_positive_rate,
                curve.true_positive_rate,
                label=f"{as_label(name)}: {curve.auc:.3f}",
            )
            right.step(curve.true_positive_rate, curve.precision)
        left.plot([0, 1], [0, 1], ":", c="grey")
        left.set(xlabel="false positive rate", ylabel="true positive rate")
        right.set(xlabel="recall", ylabel="precision", ylim=(0, 1.05))
        if len(curves) <= _MOST_NAMED_CURVES:
            left.legend(title="area", fontsize="small")
        return figure
