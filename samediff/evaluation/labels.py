"""Reading labels and predictions as what an evaluation needs."""

from __future__ import annotations

import numpy as np

from samediff.errors import ArgumentError, OutOfRangeError
from samediff.graph.arrays import as_dense
from samediff.graph.dtypes import BOOL, INT64, Array


def as_classes(labels: Array, count: int) -> Array:
    """From a column of indices, or from rows of probabilities."""
    classes: Array = labels.argmax(1) if labels.shape[1] > 1 else as_dense(labels[:, 0], INT64)
    if (wrong := classes[(classes < 0) | (classes >= count)]).size:
        raise OutOfRangeError(f"label {wrong[0]} is out of range for {count} classes")
    return classes


def as_truths(labels: Array, columns: int) -> Array:
    """For each column, whether it holds. A column of indices has one that does in each row."""
    if labels.shape[1] != columns:
        truths: Array = as_classes(labels, columns)[:, None] == np.arange(columns)
        return truths
    if (wrong := labels[(labels != 0) & (labels != 1)]).size:
        raise ArgumentError(f"expected labels of 0 or 1, got {wrong[0]}")
    return labels.astype(BOOL)


def require_probabilities(predictions: Array) -> None:
    if (wrong := predictions[(predictions < 0) | (predictions > 1)]).size:
        raise ArgumentError(
            f"expected probabilities, got {wrong[0]:.6g}; "
            "evaluate the sigmoid or the softmax of logits"
        )
