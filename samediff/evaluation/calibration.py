"""Whether what is given a probability comes true that often."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import attrs
import numpy as np

from samediff.evaluation.base import Evaluation, ratio, table
from samediff.evaluation.labels import as_truths, require_probabilities
from samediff.graph.dtypes import Array
from samediff.plotting import new_axes
from samediff.settings import as_count

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@attrs.frozen(eq=False)
class Reliability:
    """For each bin that is not empty: its mean probability, its share of positives, its size."""

    probability: Array
    frequency: Array
    count: Array

    @property
    def error(self) -> float:
        return float(np.average(abs(self.probability - self.frequency), weights=self.count))


@attrs.frozen(eq=False)
class _Sums:
    """`bins` has counts, sums of probabilities and sums of labels, by bin and by column."""

    bins: Array
    residuals: Array
    probabilities: Array
    squared_error: Array


class Calibration(Evaluation[_Sums]):
    """Takes probabilities. A bin holds its upper edge, and the first holds 0 too."""

    def __init__(
        self, names: Iterable[object] | None = None, *, bins: int = 10, histogram_bins: int = 50
    ) -> None:
        super().__init__(names)
        self.bins = as_count("bins", bins)
        self.histogram_bins = as_count("histogram_bins", histogram_bins)

    def tally(self, labels: Array, predictions: Array) -> _Sums:
        require_probabilities(predictions)
        holds = as_truths(labels, predictions.shape[1])
        residuals = abs(holds - predictions)
        # One more column is for the class that each example is given.
        chosen = predictions.argmax(1)[:, None]
        given, came = (np.c_[a, np.take_along_axis(a, chosen, 1)] for a in (predictions, holds))
        return _Sums(
            np.array([_binned(given, self.bins, weights) for weights in (1, given, came)]),
            _binned(residuals, self.histogram_bins),
            _binned(predictions, self.histogram_bins),
            np.square(residuals).sum(0),
        )

    def combine(self, first: _Sums, second: _Sums) -> _Sums:
        return _Sums(*map(np.add, attrs.astuple(first), attrs.astuple(second)))

    def reliability(self, column: int | None = None) -> Reliability:
        """Of one column, or by default of the highest probability of each example."""
        position = -1 if column is None else range(self._columns)[column]
        count, probability, came_true = self.total.bins[:, :, position]
        used = count > 0
        sizes = count[used].astype(int)
        return Reliability(probability[used] / sizes, came_true[used] / sizes, sizes)

    @property
    def expected_error(self) -> float:
        """The mean gap between the highest probability and how often it comes true."""
        return self.reliability().error

    @property
    def brier_score(self) -> Array:
        """The mean squared error of each column."""
        return ratio(self.total.squared_error, self.total.probabilities.sum(0))

    @property
    def residual_histogram(self) -> Array:
        """Counts of ``abs(label - probability)``, by bin and by column."""
        return self.total.residuals.astype(int)

    @property
    def probability_histogram(self) -> Array:
        return self.total.probabilities.astype(int)

    def report(self) -> str:
        bins = self.reliability()
        rows = zip(bins.probability, bins.frequency, bins.count, strict=True)
        errors = np.array([self.reliability(column).error for column in range(self._columns)])
        labels = self.total.bins[2, :, :-1].sum(0).astype(int)
        parts = [
            table([("expected calibration error", self.expected_error)]),
            table([("probability", "came true", "examples"), *rows]),
            self._table(
                "column", {"error": errors, "Brier score": self.brier_score, "support": labels}
            ),
        ]
        return "\n\n".join(parts)

    def plot(self) -> Figure:
        """The reliability diagram, and the histogram of all probabilities."""
        figure, (left, right) = new_axes(2)
        bins = self.reliability()
        left.plot([0, 1], [0, 1], ":", c="grey")
        left.plot(bins.probability, bins.frequency, marker="o")
        left.set(
            xlabel="probability", ylabel="share that came true", title=f"error {bins.error:.3f}"
        )
        edges = np.linspace(0, 1, self.histogram_bins + 1)
        right.stairs(self.probability_histogram.sum(1), edges, fill=True)
        right.set(xlabel="probability", ylabel="predictions", yscale="log")
        return figure


def _binned(values: Array, bins: int, weights: Array | int = 1) -> Array:
    """The sums of the weights by the bin of each value from 0 to 1, and by column."""
    columns = values.shape[1]
    cells = np.searchsorted(np.linspace(0, 1, bins + 1)[1:-1], values) * columns + np.arange(
        columns
    )
    spread = np.broadcast_to(weights, values.shape).ravel()
    return np.bincount(cells.ravel(), spread, bins * columns).reshape(bins, columns)
