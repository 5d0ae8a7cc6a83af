"""The record of a training run."""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs

from samediff.errors import ArgumentError, suggest
from samediff.plotting import as_label, new_axes

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@attrs.define
class History:
    """One number for each epoch. A loss is the mean of its batches', weighted by their lengths.

    Attributes:
        metrics: What listeners measured, by name.
    """

    loss: list[float] = attrs.Factory(list)
    validation_loss: list[float] = attrs.Factory(list)
    metrics: dict[str, list[float]] = attrs.Factory(dict)
    seconds: list[float] = attrs.field(factory=list, eq=False, repr=False)

    @property
    def curves(self) -> dict[str, list[float]]:
        """The losses and metrics that have values."""
        named = {"loss": self.loss, "validation_loss": self.validation_loss, **self.metrics}
        return {name: values for name, values in named.items() if values}

    @property
    def latest(self) -> dict[str, float]:
        return {name: values[-1] for name, values in self.curves.items()}

    def __getitem__(self, name: str) -> list[float]:
        if name not in (curves := self.curves):
            raise ArgumentError(
                f"expected one of the history's {', '.join(curves) or 'curves, which are empty'}, "
                f"got {name!r}{suggest(name, curves)}"
            )
        return curves[name]

    def plot(self) -> Figure:
        """The losses by epoch, and each metric beside them."""
        figure, panels = new_axes(1 + len(self.metrics))
        by_name = dict(zip(self.metrics, panels[1:], strict=True))
        for name, values in self.curves.items():
            epochs = range(len(self.loss) - len(values) + 1, len(self.loss) + 1)
            by_name.get(name, panels[0]).plot(epochs, values, marker=".", label=as_label(name))
        for name, axes in {"loss": panels[0], **by_name}.items():
            axes.set(xlabel="epoch", ylabel=as_label(name))
            axes.locator_params("x", integer=True)
        if self.validation_loss:
            panels[0].legend()
        return figure
