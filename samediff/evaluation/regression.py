"""The errors of predicted numbers."""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import numpy as np

from samediff.errors import ShapeError
from samediff.evaluation.base import Evaluation, ratio
from samediff.graph.dtypes import FLOAT64, Array
from samediff.plotting import new_axes

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@attrs.frozen(eq=False)
class Errors:
    """Each measure has a value for every column.

    Attributes:
        means, spreads: Of the labels and of the predictions. A spread is a sum of squares about
            the mean, as `joint_spread` is of products, so a large offset costs no digits.
    """

    count: int
    absolute: Array
    squared: Array
    means: Array
    spreads: Array
    joint_spread: Array

    @property
    def mse(self) -> Array:
        return self.squared / self.count

    @property
    def rmse(self) -> Array:
        return np.sqrt(self.mse)

    @property
    def mae(self) -> Array:
        return self.absolute / self.count

    @property
    def relative_squared_error(self) -> Array:
        """For labels that never vary, it is 0 if the predictions are exact and else 1."""
        return np.where(self.spreads[0] > 0, ratio(self.squared, self.spreads[0]), self.squared > 0)

    @property
    def r2(self) -> Array:
        return 1 - self.relative_squared_error

    @property
    def correlation(self) -> Array:
        return ratio(self.joint_spread, np.sqrt(self.spreads).prod(0))


class Regression(Evaluation[Errors]):
    """`mse`, `rmse`, `mae` and `r2` are means over the columns."""

    def tally(self, labels: Array, predictions: Array) -> Errors:
        if labels.shape != predictions.shape:
            raise ShapeError(f"expected a label for each of {predictions.shape[1]} columns")
        both = np.stack([labels.astype(FLOAT64), predictions])
        # By way of the first row, so that equal values have no spread at all.
        means = both[:, 0] + (both - both[:, :1]).mean(1)
        errors, centred = both[0] - both[1], both - means[:, None]
        return Errors(
            len(labels),
            abs(errors).sum(0),
            np.square(errors).sum(0),
            means,
            np.square(centred).sum(1),
            centred.prod(0).sum(0),
        )

    def combine(self, first: Errors, second: Errors) -> Errors:
        count, shift = first.count + second.count, second.means - first.means
        weight = first.count * second.count / count
        return Errors(
            count,
            first.absolute + second.absolute,
            first.squared + second.squared,
            first.means + shift * (second.count / count),
            first.spreads + second.spreads + weight * np.square(shift),
            first.joint_spread + second.joint_spread + weight * shift.prod(0),
        )

    @property
    def per_column(self) -> Errors:
        return self.total

    @property
    def mse(self) -> float:
        return float(self.total.mse.mean())

    @property
    def rmse(self) -> float:
        return float(self.total.rmse.mean())

    @property
    def mae(self) -> float:
        return float(self.total.mae.mean())

    @property
    def r2(self) -> float:
        return float(self.total.r2.mean())

    def report(self) -> str:
        errors = self.total
        # Errors have the labels' scale, which may be any.
        scaled = {k: np.char.mod("%.5g", getattr(errors, k)) for k in ("mse", "rmse", "mae")}
        return self._table("column", scaled | {"r2": errors.r2, "correlation": errors.correlation})

    def plot(self) -> Figure:
        """The error of each column, beside that of always predicting the mean."""
        figure, (axes,) = new_axes()
        errors = self.total
        positions = np.arange(self._columns)
        axes.bar(positions - 0.2, errors.rmse, 0.4, label="model")
        axes.bar(
            positions + 0.2, np.sqrt(errors.spreads[0] / errors.count), 0.4, label="mean label"
        )
        axes.set_xticks(positions, self.names(self._columns), parse_math=False)
        axes.set(xlabel="column", ylabel="root mean squared error")
        axes.legend()
        return figure
