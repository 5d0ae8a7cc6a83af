"""What all evaluations share."""

from __future__ import annotations

import abc
import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic, Self, TypeVar

import numpy as np

from samediff.errors import ArgumentError, ShapeError, UsageError, printable
from samediff.graph.arrays import as_array
from samediff.graph.dtypes import FLOAT64, Array

T = TypeVar("T")


class Evaluation(abc.ABC, Generic[T]):
    """It keeps a tally of type T. To write your own, define `tally`, `combine` and `report`.

    The last axis of the predictions has a column for each class or output, and the others count
    examples. `names` label the columns.
    """

    def __init__(self, names: Iterable[object] | None = None) -> None:
        self._names = None if names is None else [*map(str, names)]
        self._total: T | None = None
        self._columns = 0

    @abc.abstractmethod
    def tally(self, labels: Array, predictions: Array) -> T:
        """Of one batch. The predictions are a float64 matrix, and the labels have its rows."""

    @abc.abstractmethod
    def combine(self, first: T, second: T) -> T:
        """The tally of both. It may reuse `first`."""

    @abc.abstractmethod
    def report(self) -> str: ...

    def update(self, labels: Any, predictions: Any) -> Self:
        """Add a batch. Labels have the predictions' shape, or that without the last axis."""
        labels, predictions = as_array(labels), as_array(predictions).astype(FLOAT64)
        if predictions.ndim < 2:
            predictions = predictions.reshape(-1, 1)
        *rows, columns = predictions.shape
        if labels.shape == predictions.shape:
            labels = labels.reshape(-1, columns)
        elif labels.shape in (tuple(rows), (*rows, 1)):
            labels = labels.reshape(-1, 1)
        else:
            raise ShapeError(
                f"expected labels of shape {predictions.shape} or {tuple(rows)}, got {labels.shape}"
            )
        for what, values in {"labels": labels, "predictions": predictions}.items():
            if np.isnan(values).any():
                raise ArgumentError(f"expected {what} without NaN")
        if len(labels):
            self._add(self.tally(labels, predictions.reshape(-1, columns)), columns)
        return self

    def merge(self, other: Self) -> Self:
        """Add all that another of the same kind and settings has seen."""
        if type(other) is not type(self) or other._settings != self._settings:
            raise UsageError(f"expected a {type(self).__name__} with the same settings to merge")
        if other._total is not None:
            self._add(copy.deepcopy(other._total), other._columns)
        return self

    def reset(self) -> Self:
        self._total, self._columns = None, 0
        return self

    def __add__(self, other: Self) -> Self:
        return copy.deepcopy(self).merge(other)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of nothing>" if self._total is None else self.report()

    @property
    def _settings(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("_total", "_columns")}

    def _add(self, tally: T, columns: int) -> None:
        if self._total is not None and columns != self._columns:
            raise ShapeError(f"expected {self._columns} columns as before, got {columns}")
        self._total = tally if self._total is None else self.combine(self._total, tally)
        self._columns = columns

    @property
    def total(self) -> T:
        if self._total is None:
            raise UsageError("expected at least one example; see sd.evaluate or .update")
        return self._total

    def names(self, count: int) -> list[str]:
        """Those of the columns, as reports and plots show them."""
        if self._names is not None and len(self._names) != count:
            raise ShapeError(f"expected {count} names, got {len(self._names)}")
        return [*map(printable, self._names or map(str, range(count)))]

    def _table(self, title: str, columns: Mapping[str, Array]) -> str:
        names = self.names(len(next(iter(columns.values()))))
        return table([[title, *columns], *zip(names, *columns.values(), strict=True)])


def table(rows: Iterable[Sequence[object]]) -> str:
    cells = [[f"{c:.4f}" if isinstance(c, float) else str(c) for c in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells
    )


def ratio(a: Any, b: Any) -> Array:
    """``a / b``, and 0 where `b` is 0."""
    result: Array = np.divide(
        a, b, out=np.zeros(np.broadcast(a, b).shape), where=np.not_equal(b, 0)
    )
    return result
