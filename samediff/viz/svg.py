"""A diagram as SVG.

It has no style sheet and no ids, which would leak into a page that holds it. Boxes are opaque and
all else is of a middle tone, so one picture serves on light and on dark pages.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, tostring

from samediff.errors import counted, printable
from samediff.viz.diagram import Arrow, Box, Diagram
from samediff.viz.items import Grouping, Kind, Path
from samediff.viz.layout import Curve, Point, Rectangle, lay_out

_COLOURS = {  # Fill and outline.
    Kind.INPUT: ("#d8f3df", "#3f9d5c"),
    Kind.WEIGHT: ("#ebe0fb", "#8f68d0"),
    Kind.CONSTANT: ("#eceef1", "#8b949e"),
    Kind.STATE: ("#eceef1", "#8b949e"),
    Kind.OP: ("#e0edfc", "#4f8bd3"),
    Kind.SCOPE: ("#c9def8", "#4f8bd3"),
    Kind.GRADIENT: ("#ffe2c6", "#e0782a"),
}
_ROUND = (Kind.INPUT, Kind.WEIGHT, Kind.CONSTANT, Kind.STATE)
_INK, _FAINT_INK, _GREY = "#1c2128", "#48515c", "#7d8590"
_TITLE, _DETAIL, _LINE = 12, 10, 13
_MARGIN, _LEGEND = 8, 26
_MOST_CHARACTERS, _MOST_TIP_CHARACTERS = 44, 500


def as_svg(diagram: Diagram) -> str:
    layout = lay_out(diagram, _box_size, lambda frame: (_width(_label(frame), _TITLE), _LINE))
    root = Element("svg", xmlns="http://www.w3.org/2000/svg")
    page = _add(root, "g", font_family="Helvetica, Arial, sans-serif", font_size=_DETAIL)
    for frame, place in layout.frames.items():
        _frame(page, frame, place)
    for arrow in sorted(layout.arrows, key=lambda arrow: not arrow.feeds_gradient):
        _arrow(page, arrow, layout.arrows[arrow])
    for box, place in layout.boxes.items():
        _box(page, box, place)
    width, height = layout.size
    right = _legend(page, diagram, len(diagram.arrows) - len(layout.arrows), height + _LEGEND)
    width, height = round(max(width, right) + 2 * _MARGIN), round(height + _LEGEND + 2 * _MARGIN)
    view = f"{-_MARGIN} {-_MARGIN} {width} {height}"
    root.attrib.update(width=str(width), height=str(height), viewBox=view)
    return tostring(root, "unicode")


def _add(parent: Element, tag: str, text: str | None = None, **attributes: object) -> Element:
    element = SubElement(parent, tag)
    element.text = text
    for name, value in attributes.items():
        element.set(
            name.replace("_", "-"), f"{value:.1f}" if isinstance(value, float) else str(value)
        )
    return element


def _short(text: str, most: int = _MOST_CHARACTERS) -> str:
    """XML cannot hold control characters, even as entities, so they are spelled out."""
    text = printable(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def _width(text: str, size: int) -> float:
    """An estimate on the wide side, as the viewer chooses the font."""

    def ems(character: str) -> float:
        if character in "mwMW@…→" or unicodedata.east_asian_width(character) in "WF":
            return 1
        return 0.36 if character in "fijlrt.,:/ ()[]" else 0.74 if character.isupper() else 0.64

    return size * sum(map(ems, text))


def _lines(box: Box) -> Iterator[tuple[str, int]]:
    yield _short(box.title), _TITLE
    yield from ((_short(detail), _DETAIL) for detail in box.details)


def _box_size(box: Box) -> Point:
    widths = [_width(*line) * (1.08 if line[1] == _TITLE else 1) for line in _lines(box)]
    return max(widths) + (24 if box.kind in _ROUND else 16), _LINE * len(widths) + 8.0


def _label(frame: Path) -> str:
    return _short(frame[-1].name)


def _box(page: Element, box: Box, place: Rectangle) -> None:
    group, (fill, stroke) = _add(page, "g", text_anchor="middle"), _COLOURS[box.kind]
    group.set("class", box.kind.value)
    _add(group, "title", _short(box.tip, _MOST_TIP_CHARACTERS))
    look = {"rx": 16 if box.kind in _ROUND else 4, "fill": fill, "stroke": stroke}
    if box.is_folded:  # A stack of cards.
        _add(group, "rect", None, **place._replace(x=place.x + 3, y=place.y - 3)._asdict(), **look)
    _add(group, "rect", None, **place._asdict(), **look, stroke_width=2.5 if box.is_output else 1)
    for number, (text, size) in enumerate(_lines(box)):
        font = (
            {"fill": _FAINT_INK}
            if number
            else {"font_size": size, "font_weight": "bold", "fill": _INK}
        )
        _add(
            group,
            "text",
            text,
            x=place.x + place.width / 2,
            y=place.y + 15 + number * _LINE,
            **font,
        )


def _frame(page: Element, frame: Path, place: Rectangle) -> None:
    dashes = "5 3" if frame[-1].grouping is Grouping.BODY else "none"
    look = {"fill": _GREY, "fill_opacity": "0.07", "stroke": _GREY, "stroke_opacity": "0.6"}
    _add(page, "rect", None, **place._asdict(), rx=6, stroke_dasharray=dashes, **look)
    _add(page, "text", _label(frame), x=place.x + 8, y=place.y + 15, font_size=_TITLE, fill=_GREY)


def _arrow(page: Element, arrow: Arrow, curve: Curve) -> None:
    colour = _COLOURS[Kind.GRADIENT][1] if arrow.tail.kind is Kind.GRADIENT else _GREY
    group = _add(page, "g", opacity="0.4") if arrow.feeds_gradient else page
    first, *others = (f"{x:.1f},{y:.1f}" for x, y in curve.points)
    path = _add(group, "path", d=f"M{first}C{' '.join(others)}", fill="none", stroke=colour)
    if arrow.is_next_pass:
        path.set("stroke-dasharray", "4 3")
    tip, base = complex(*curve.tip), complex(*curve.points[-1])
    corners = (tip, base + (tip - base) * 0.4j, base - (tip - base) * 0.4j)
    _add(
        group,
        "polygon",
        points=" ".join(f"{c.real:.1f},{c.imag:.1f}" for c in corners),
        fill=colour,
    )


def _legend(page: Element, diagram: Diagram, left_out: int, y: float) -> float:
    """It returns where it ends."""
    x, kinds = 0.0, {box.kind for box in diagram.boxes}
    for kind, (fill, stroke) in _COLOURS.items():
        if kind in kinds and kind is not Kind.STATE:
            name = "folded" if kind is Kind.SCOPE else kind.value
            _add(page, "rect", x=x, y=y - 9, width=10, height=10, rx=2, fill=fill, stroke=stroke)
            _add(page, "text", name, x=x + 14, y=y, fill=_GREY)
            x += 24 + _width(name, _DETAIL)
    note = (
        f"{counted(left_out, 'long arrow')} left out"
        if left_out
        else ""
        if kinds
        else "empty graph"
    )
    if note:
        _add(page, "text", note, x=x, y=y, fill=_GREY)
    return x + _width(note, _DETAIL)
