"""Decisions between classes, and yes-or-no decisions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

import attrs
import numpy as np

from samediff.errors import ShapeError
from samediff.evaluation.base import Evaluation, ratio, table
from samediff.evaluation.counts import Counts
from samediff.evaluation.labels import as_classes, as_truths, require_probabilities
from samediff.graph.dtypes import Array
from samediff.plotting import new_axes
from samediff.settings import as_count, as_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_SHOWN_CLASSES = 20


@attrs.frozen
class _Decisions:
    """`pairs` of a label and a prediction are sparse, as a vocabulary's matrix would be huge."""

    pairs: Counter[tuple[int, int]]
    among_top: int


class Classification(Evaluation[_Decisions]):
    """One class for each example: that with the highest prediction, a logit or a probability.

    Labels are class indices or one-hot rows. `precision`, `recall` and `f1` are means over the
    classes that occur, as labels or as predictions, and with two classes are those of class 1.
    """

    def __init__(
        self,
        names: Iterable[object] | None = None,
        *,
        top_n: int = 1,
        ignore_index: int | None = None,
    ) -> None:
        super().__init__(names)
        self.top_n, self.ignore_index = as_count("top_n", top_n), ignore_index

    def tally(self, labels: Array, predictions: Array) -> _Decisions:
        if (classes := predictions.shape[1]) < 2:
            raise ShapeError("expected a prediction for each of two or more classes; see Binary")
        if self.ignore_index is not None and labels.shape[1] == 1:
            kept = labels[:, 0] != self.ignore_index
            labels, predictions = labels[kept], predictions[kept]
        truth = as_classes(labels, classes)[:, None]
        own = np.take_along_axis(predictions, truth, 1)
        # As with argmax, a tie goes to the earlier class.
        ahead = (predictions > own) | ((predictions == own) & (np.arange(classes) < truth))
        pairs = zip(truth[:, 0].tolist(), predictions.argmax(1).tolist(), strict=True)
        return _Decisions(Counter(pairs), int((ahead.sum(1) < self.top_n).sum()))

    def combine(self, first: _Decisions, second: _Decisions) -> _Decisions:
        first.pairs.update(second.pairs)
        return _Decisions(first.pairs, first.among_top + second.among_top)

    @property
    def examples(self) -> int:
        return self.total.pairs.total()

    def _cells(self) -> Array:
        """A row each of labels, predictions and counts."""
        return np.array([(*pair, n) for pair, n in self.total.pairs.items()], int).reshape(-1, 3).T

    @property
    def confusion_matrix(self) -> Array:
        """Counts, with a row for each label and a column for each prediction."""
        truth, predicted, counts = self._cells()
        matrix = np.zeros((self._columns,) * 2, int)
        matrix[truth, predicted] = counts
        return matrix

    @property
    def per_class(self) -> Counts:
        """Each class against the rest."""
        truth, predicted, counts = self._cells()
        right, support, chosen = (
            np.bincount(classes, weights, self._columns).astype(int)
            for classes, weights in (
                (truth, counts * (truth == predicted)),
                (truth, counts),
                (predicted, counts),
            )
        )
        return Counts(
            right, chosen - right, support - right, counts.sum() - support - chosen + right
        )

    def _average(self, measure: str) -> float:
        counts = self.per_class
        values, occurs = getattr(counts, measure), counts.support + counts.predicted > 0
        return float(values[1] if len(values) == 2 else ratio(values.sum(), occurs.sum()))

    @property
    def accuracy(self) -> float:
        return float(self.per_class.pooled.recall)

    @property
    def top_n_accuracy(self) -> float:
        return float(ratio(self.total.among_top, self.examples))

    @property
    def precision(self) -> float:
        return self._average("precision")

    @property
    def recall(self) -> float:
        return self._average("recall")

    @property
    def f1(self) -> float:
        return self._average("f1")

    @property
    def matthews_correlation(self) -> float:
        counts, total = self.per_class, float(self.examples)
        support, chosen = counts.support.astype(float), counts.predicted.astype(float)
        spread = (total**2 - chosen @ chosen) * (total**2 - support @ support)
        return float(ratio(counts.true_positives.sum() * total - support @ chosen, np.sqrt(spread)))

    def report(self) -> str:
        overall = {"examples": self.examples, "accuracy": self.accuracy}
        if self.top_n > 1:
            overall[f"top-{self.top_n} accuracy"] = self.top_n_accuracy
        overall |= {"precision": self.precision, "recall": self.recall, "f1": self.f1}
        parts = [table(overall.items())]
        if self._columns <= _MOST_SHOWN_CLASSES:
            confusions = dict(
                zip(map(str, range(self._columns)), self.confusion_matrix.T, strict=True)
            )
            parts += [
                self._table("class", self.per_class.columns),
                self._table("label \\ predicted", confusions),
            ]
        return "\n\n".join(parts)

    def plot(self) -> Figure:
        """The confusion matrix, shaded by the share of each label's examples."""
        matrix, names = self.confusion_matrix, self.names(self._columns)
        shares = ratio(matrix, matrix.sum(1, keepdims=True))
        figure, (axes,) = new_axes(scale=1.4)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        axes.set(xlabel="predicted", ylabel="label", title=f"accuracy {self.accuracy:.1%}")
        if len(names) <= _MOST_SHOWN_CLASSES:
            axes.set_xticks(range(len(names)), names, rotation=45, ha="right", parse_math=False)
            axes.set_yticks(range(len(names)), names, parse_math=False)
            for row, column in zip(*matrix.nonzero(), strict=True):
                colour = "white" if shares[row, column] > 0.5 else "black"
                axes.text(
                    column, row, matrix[row, column], ha="center", va="center", c=colour, size=8
                )
        return figure


class Binary(Evaluation[Array]):
    """Independent outputs, each of which says yes where its probability is above `threshold`.

    `accuracy`, `precision`, `recall` and `f1` are means over the outputs.
    """

    def __init__(self, names: Iterable[object] | None = None, *, threshold: float = 0.5) -> None:
        super().__init__(names)
        self.threshold = as_number("threshold", threshold, below=1)

    def tally(self, labels: Array, predictions: Array) -> Array:
        require_probabilities(predictions)
        holds, says = as_truths(labels, predictions.shape[1]), predictions > self.threshold
        cases = [holds & says, ~holds & says, holds & ~says, ~holds & ~says]
        return np.array([case.sum(0) for case in cases])

    def combine(self, first: Array, second: Array) -> Array:
        return first + second

    @property
    def per_output(self) -> Counts:
        return Counts(*self.total)

    @property
    def accuracy(self) -> float:
        return float(self.per_output.accuracy.mean())

    @property
    def precision(self) -> float:
        return float(self.per_output.precision.mean())

    @property
    def recall(self) -> float:
        return float(self.per_output.recall.mean())

    @property
    def f1(self) -> float:
        return float(self.per_output.f1.mean())

    def report(self) -> str:
        counts = self.per_output
        return self._table("output", {"accuracy": counts.accuracy} | counts.columns)

    def plot(self) -> Figure:
        """The precision and the recall of each output."""
        figure, (axes,) = new_axes()
        positions = np.arange(self._columns)
        for shift, measure in ((-0.2, "precision"), (0.2, "recall")):
            axes.bar(positions + shift, getattr(self.per_output, measure), 0.4, label=measure)
        axes.set_xticks(positions, self.names(self._columns), parse_math=False)
        axes.set(xlabel="output", ylim=(0, 1))
        axes.legend()
        return figure
