"""Figures, for which the `plot` extra brings Matplotlib."""

from __future__ import annotations

import functools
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
    vars(figure)["_repr_mimebundle_"] = functools.partial(_show_once, figure)
    return figure, list(panels[0])


def _show_once(figure: Figure, **_: object) -> None:
    """A notebook shows a cell's result, and shows it again if pyplot still knows it."""
    pyplot = require_extra("plot", "matplotlib.pyplot")
    if pyplot.get_backend().endswith("inline"):
        pyplot.close(figure)


def as_label(name: str) -> str:
    """Matplotlib would read dollars as mathematics, and leave "_name" out of a legend."""
    return " " * name.startswith("_") + printable(name).replace("$", r"\$")
