"""Figures, for which the `plot` extra brings Matplotlib."""

from __future__ import annotations

from typing import TYPE_CHECKING

from samediff.errors import printable
from samediff.extras import require_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_INCHES = 4.0


def new_axes(count: int = 1, scale: float = 1) -> tuple[Figure, list[Axes]]:
    """A figure with panels side by side. Pyplot knows it, so `plt.show` and notebooks show it."""
    pyplot = require_extra("plot", "matplotlib.pyplot")
    size = 1.15 * _INCHES * scale * count, _INCHES * scale
    figure, panels = pyplot.subplots(1, count, figsize=size, layout="constrained", squeeze=False)
    return figure, list(panels[0])


def as_label(name: str) -> str:
    """Matplotlib would read dollars as mathematics, and leave "_name" out of a legend."""
    return " " * name.startswith("_") + printable(name).replace("$", r"\$")
