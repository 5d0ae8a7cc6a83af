"""Where boxes, arrows and frames go. Graphviz decides, and is given only numbers."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import attrs

from samediff.extras import require_extra
from samediff.viz.diagram import Arrow, Box, Diagram
from samediff.viz.items import Kind, Path

Point: TypeAlias = tuple[float, float]

_INCH = 72
_MOST_RANKS_CROSSED = 2500  # By all arrows together. The time for a layout grows faster than this.
_graphviz = threading.Lock()  # It keeps global state.


class Rectangle(NamedTuple):
    x: float
    y: float
    width: float
    height: float


class Curve(NamedTuple):
    """A cubic spline, and the tip of the arrowhead beyond its end."""

    points: Sequence[Point]
    tip: Point


@attrs.frozen
class Layout:
    """In pixels from the top left. A tangle is drawn without its longest arrows."""

    size: Point
    boxes: Mapping[Box, Rectangle]
    frames: Mapping[Path, Rectangle]
    arrows: Mapping[Arrow, Curve]


def lay_out(
    diagram: Diagram, box_size: Callable[[Box], Point], label_size: Callable[[Path], Point]
) -> Layout:
    pygraphviz = require_extra("plot", "pygraphviz")
    with _graphviz:
        graph = pygraphviz.AGraph(directed=True, strict=False)
        graph.graph_attr.update(ranksep=0.3, nodesep=0.25, newrank="true", nslimit=8, labeljust="l")
        graph.node_attr.update(shape="box", fixedsize="true", label="")
        graph.edge_attr.update(arrowsize=0.6)
        clusters: dict[Path, Any] = {(): graph}
        numbers = {box: str(number) for number, box in enumerate(diagram.boxes)}
        for box, number in numbers.items():
            width, height = box_size(box)
            graph.add_node(number, width=width / _INCH, height=height / _INCH)
            for frame in (box.frames[:end] for end in range(1, len(box.frames) + 1)):
                if frame not in clusters:
                    clusters[frame] = clusters[frame[:-1]].add_subgraph(
                        name=f"cluster{len(clusters)}", label=_blank(label_size(frame)), margin=8
                    )
                clusters[frame].add_node(number)
        edges = {}
        for key, arrow in enumerate(_affordable(diagram)):
            ends = [numbers[box] for box in _upper_first(arrow)]
            graph.add_edge(*ends, key=str(key), **_style(arrow))
            edges[arrow] = graph.get_edge(*ends, key=str(key))
        graph.layout("dot")
        *_, width, height = _numbers(graph.graph_attr["bb"])

        def placed(box: Box) -> Rectangle:
            (x, y), (w, h) = _numbers(graph.get_node(numbers[box]).attr["pos"]), box_size(box)
            return Rectangle(x - w / 2, height - y - h / 2, w, h)

        def bounds(cluster: Any) -> Rectangle:
            left, bottom, right, top = _numbers(cluster.graph_attr["bb"])
            return Rectangle(left, height - top, right - left, top - bottom)

        return Layout(
            (width, height),
            {box: placed(box) for box in numbers},
            {frame: bounds(cluster) for frame, cluster in clusters.items() if frame},
            {a: _curve(pos, height) for a, edge in edges.items() if (pos := edge.attr["pos"])},
        )


def _numbers(text: str) -> list[float]:
    return [*map(float, text.split(","))]


def _blank(size: Point) -> str:
    """A label that only takes room, so that no font has a say in the layout."""
    sizes = f'fixedsize="true" width="{size[0]:.0f}" height="{size[1]:.0f}"'
    return f'<<table border="0" cellspacing="0" cellpadding="0" {sizes}><tr><td></td></tr></table>>'


def _runs_upwards(arrow: Arrow) -> bool:
    """Gradients climb back beside the ops that they belong to."""
    return arrow.is_next_pass or arrow.tail.kind is arrow.head.kind is Kind.GRADIENT


def _upper_first(arrow: Arrow) -> tuple[Box, Box]:
    return (arrow.head, arrow.tail) if _runs_upwards(arrow) else (arrow.tail, arrow.head)


def _style(arrow: Arrow) -> dict[str, object]:
    is_aside = arrow.is_next_pass or arrow.feeds_gradient
    return {"dir": "back" if _runs_upwards(arrow) else "forward", "weight": 1 if is_aside else 4}


def _affordable(diagram: Diagram) -> list[Arrow]:
    ranks = dict.fromkeys(diagram.boxes, 0)
    for arrow in diagram.arrows:
        if not arrow.is_next_pass:
            ranks[arrow.head] = max(ranks[arrow.head], ranks[arrow.tail] + 1)
    lengths = {a: max(1, abs(ranks[a.head] - ranks[a.tail])) for a in diagram.arrows}
    shortest = sorted(lengths, key=lengths.__getitem__)
    totals = itertools.accumulate(map(lengths.__getitem__, shortest))
    kept = {a for a, total in zip(shortest, totals, strict=True) if total <= _MOST_RANKS_CROSSED}
    return [arrow for arrow in diagram.arrows if arrow in kept]


def _curve(position: str, height: float) -> Curve:
    """Graphviz writes the tip first, after "s," if it is at the start and else after "e,"."""
    tip, *points = ((x, height - y) for x, y in map(_numbers, position[2:].split()))
    return Curve(points[::-1] if position[0] == "s" else points, tip)
