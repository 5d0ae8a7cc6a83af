"""The measures that follow from the four counts of a yes-or-no decision."""

from __future__ import annotations

import attrs
import numpy as np

from samediff.evaluation.base import ratio
from samediff.graph.dtypes import Array


@attrs.frozen(eq=False)
class Counts:
    """Each count and each measure has a value for every class or output. 0/0 gives 0."""

    true_positives: Array
    false_positives: Array
    false_negatives: Array
    true_negatives: Array

    @property
    def pooled(self) -> Counts:
        """The counts of all columns together, whose measures are the micro averages."""
        return Counts(*(count.sum() for count in attrs.astuple(self)))

    @property
    def support(self) -> Array:
        """How many labels are positive."""
        return self.true_positives + self.false_negatives

    @property
    def predicted(self) -> Array:
        return self.true_positives + self.false_positives

    @property
    def accuracy(self) -> Array:
        return ratio(self.true_positives + self.true_negatives, sum(attrs.astuple(self)))

    @property
    def precision(self) -> Array:
        return ratio(self.true_positives, self.predicted)

    @property
    def recall(self) -> Array:
        return ratio(self.true_positives, self.support)

    @property
    def f1(self) -> Array:
        return self.f_beta(1)

    def f_beta(self, beta: float) -> Array:
        return ratio((1 + beta**2) * self.true_positives, beta**2 * self.support + self.predicted)

    @property
    def g_measure(self) -> Array:
        return np.asarray(np.sqrt(self.precision * self.recall))

    @property
    def false_positive_rate(self) -> Array:
        return ratio(self.false_positives, self.false_positives + self.true_negatives)

    @property
    def false_negative_rate(self) -> Array:
        return ratio(self.false_negatives, self.support)

    @property
    def false_alarm_rate(self) -> Array:
        return ratio(self.false_positive_rate + self.false_negative_rate, 2)

    @property
    def matthews_correlation(self) -> Array:
        tp, fp, fn, tn = (np.asarray(count, float) for count in attrs.astuple(self))
        return ratio(tp * tn - fp * fn, np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)))

    @property
    def columns(self) -> dict[str, Array]:
        """Those of a report."""
        return {name: getattr(self, name) for name in ("precision", "recall", "f1", "support")}
