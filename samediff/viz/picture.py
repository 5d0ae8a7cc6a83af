"""The picture of a graph, in a file or in a notebook."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

import attrs

from samediff.errors import ArgumentError, SameDiffError
from samediff.files import replacing
from samediff.graph.collector import postponing_full_collections
from samediff.graph.named import NamedGraph
from samediff.graph.variable import SDVariable
from samediff.settings import as_count
from samediff.viz.diagram import diagram_of
from samediff.viz.items import items_for, within
from samediff.viz.svg import as_svg

_MOST_SHOWN_UNASKED = 100_000  # Variables.


@attrs.frozen(repr=False)
class Picture:
    """It shows itself in a notebook. `svg` is the text of its file."""

    svg: str

    def save(self, path: str | os.PathLike[str]) -> None:
        if Path(path).suffix.lower() != ".svg":
            raise ArgumentError(f"expected a path that ends in .svg, got {os.fspath(path)!r}")
        with replacing(path) as file:
            file.write(self.svg.encode())

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return "<Picture of a graph: .save(path) writes it as SVG>"


def draw(
    graph: NamedGraph,
    outputs: Sequence[SDVariable] | None,
    marked: Sequence[SDVariable],
    depth: int | None = None,
    scope: str | None = None,
) -> Picture:
    """Without `outputs` it draws all, and `marked` stand out in their place."""
    depth = None if depth is None else as_count("depth", depth)
    with postponing_full_collections():
        if outputs is None:
            items = items_for(graph.variables, marked, graph.draws.key)
        else:
            items = items_for(outputs, outputs, graph.draws.key)
        return Picture(as_svg(diagram_of(items if scope is None else within(items, scope), depth)))


def for_notebook(graph: NamedGraph, marked: Sequence[SDVariable]) -> dict[str, str]:
    """By MIME type. Where there is no picture, the text says why."""
    text = repr(graph.model)
    if len(graph.variables) > _MOST_SHOWN_UNASKED:
        return {"text/plain": f"{text}\nIt is too large to draw unasked; call .draw()."}
    try:
        return {"text/plain": text, "image/svg+xml": draw(graph, None, marked).svg}
    except SameDiffError as error:
        return {"text/plain": f"{text}\nThere is no picture: {error}"}
