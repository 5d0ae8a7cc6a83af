"""Pictures are read back from their SVG, as a viewer would see them."""

import itertools
import math
import random
import re
import sys
from typing import NamedTuple
from xml.etree import ElementTree

import pytest

from samediff import ArgumentError, MissingExtraError, SameDiff, VariableNotFoundError
from samediff.viz import picture
from tests.support import ROOT
from tests.viz.models import classifier, looping, residual


class Box(NamedTuple):
    kind: str
    lines: list[str]
    tip: str
    fill: str
    bounds: tuple[float, float, float, float]

    @property
    def title(self):
        return self.lines[0]

    def distance(self, point):
        (left, top, right, bottom), (x, y) = self.bounds, point
        return math.hypot(max(left - x, 0, x - right), max(top - y, 0, y - bottom))


def tree(svg):
    return ElementTree.fromstring(svg.replace(' xmlns="http://www.w3.org/2000/svg"', ""))


def boxes(drawn):
    found = []
    for group in tree(drawn.svg).iterfind(".//g[@class]"):
        rect = group.findall("rect")[-1]
        x, y, width, height = (float(rect.get(name)) for name in ("x", "y", "width", "height"))
        lines, bounds = [text.text for text in group.iter("text")], (x, y, x + width, y + height)
        found.append(
            Box(group.get("class"), lines, group.findtext("title"), rect.get("fill"), bounds)
        )
    return found


def titles(drawn, kind=None):
    return [box.title for box in boxes(drawn) if kind in (None, box.kind)]


def arrows(drawn):
    """The titles of the boxes at which each line starts, and at which its head points."""
    root, all_boxes = tree(drawn.svg), boxes(drawn)

    def touched(text):
        point = [*map(float, re.findall(r"-?[\d.]+", text)[:2])]
        nearest = min(all_boxes, key=lambda box: box.distance(point))
        assert nearest.distance(point) < 3
        return nearest.title

    pairs = zip(root.iter("path"), root.iter("polygon"), strict=True)
    return {(touched(line.get("d")), touched(head.get("points"))) for line, head in pairs}


def total(drawn, noun, kinds):
    text = " ".join(" ".join(box.lines[1:]) for box in boxes(drawn) if box.kind in kinds)
    return sum(int(n.replace(",", "")) for n in re.findall(rf"([\d,]+) {noun}s?\b", text))


def test_a_small_graph_is_drawn_op_by_op():
    drawn = classifier().draw()
    assert arrows(drawn) == {
        *(("x", "linear"), ("w", "linear"), ("b", "linear"), ("linear", "tanh")),
        *(("tanh", "logits"), ("w", "logits"), ("logits", "loss"), ("y", "loss")),
    }
    assert sorted(titles(drawn, "variable")) == ["b", "w", "w"]
    assert ["logits", "linear → (None, 3)"] in [box.lines for box in boxes(drawn)]
    assert "hidden" in tree(drawn.svg).itertext()


def test_the_manual_shows_what_its_example_draws(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/inspecting.md").read_text("utf-8"), re.S
    )[0]
    exec(example, {})
    drawn, shown = (
        tree((folder / "classifier.svg").read_text("utf-8")) for folder in (tmp_path, ROOT / "docs")
    )
    assert sorted(drawn.itertext()) == sorted(shown.itertext())


def test_outputs_choose_what_is_drawn():
    assert sorted(titles(classifier().draw("hidden/tanh"))) == ["b", "linear", "tanh", "w", "x"]


def test_gradients_have_a_colour_of_their_own_also_after_loading(tmp_path):
    sd = classifier()
    forward = len(boxes(sd.draw()))
    sd.gradients("loss", sd.variables())
    sd.vmap(sd.math.exp, [sd["logits"]])  # Its nodes too derive from others.
    sd.save(tmp_path / "model")
    for drawn in sd.draw(), SameDiff.load(tmp_path / "model", "numpy").draw():
        fills = {
            kind: {b.fill for b in boxes(drawn) if (b.kind == "gradient") == kind}
            for kind in (True, False)
        }
        assert len(fills[True]) == 1
        assert fills[True].isdisjoint(fills[False])
        assert len(titles(drawn)) - len(titles(drawn, "gradient")) == forward + 2
        assert {("∇ through loss", "∇ through logits"), ("tanh", "∇ through logits")} <= arrows(
            drawn
        )


def test_scopes_fold_on_a_large_model():
    sd = residual(20)
    sd.gradients("loss", sd.variables())
    drawn, blocks = sd.draw(), [f"block{i}" for i in range(20)]
    assert titles(drawn, "scope") == blocks
    assert {f"∇ through {block}" for block in blocks} <= set(titles(drawn, "gradient"))
    assert set(itertools.pairwise(["x", *blocks, "loss"])) <= arrows(drawn)
    assert ("∇ through block7", "∇ through block6") in arrows(drawn)
    assert total(drawn, "parameter", ["scope"]) == 80


def test_a_folded_box_has_the_shape_of_its_last_op():
    sd = SameDiff("numpy")
    x = sd.placeholder("x", (7, 2))
    with sd.name_scope("head"):
        sd.nn.linear(-x, sd.var("w", [[1.0, 2.0]]), sd.var("b", [0.0])).rename("logits")
    assert ["head", "1 op, 3 parameters", "→ (7, 2)"] in [
        box.lines for box in boxes(sd.draw(depth=1))
    ]


def test_depth_and_scope():
    sd = residual(4, "model/block{}")
    assert titles(sd.draw(depth=1), "scope") == ["model"]
    assert titles(sd.draw(depth=2), "scope") == ["block0", "block1", "block2", "block3"]
    assert not titles(sd.draw(depth=3), "scope")
    inside = sd.draw(scope="model/block2")
    assert arrows(inside) == {("h1", "p2"), ("w2", "p2"), ("p2", "r2"), ("r2", "h2"), ("h1", "h2")}
    assert titles(inside, "input") == ["h1"]
    with pytest.raises(VariableNotFoundError, match="did you mean 'model/block2'"):
        sd.draw(scope="block2")
    with pytest.raises(ArgumentError, match="depth"):
        sd.draw(depth=0)


@pytest.mark.parametrize("scope", ["", "model", "block{}"])
def test_a_long_model_is_cut_where_one_value_passes(scope):
    sd = residual(110, scope)
    drawn = sd.draw()
    runs = titles(drawn, "scope")
    assert len(runs) == 12
    assert all(re.fullmatch(r"p\d+ … (h\d+|loss)", title) for title in runs)
    assert set(itertools.pairwise(runs)) <= arrows(drawn)
    assert total(drawn, "op", ["scope"]) + len(titles(drawn, "op")) == 331
    with pytest.raises(ArgumentError, match="300 boxes at most, got 332"):
        sd.draw(depth=2)


def test_gradients_inside_vmap_fold_with_their_ops():
    sd = SameDiff("numpy")

    def slope(x):
        y = x
        for i in range(310):
            y = sd.math.sin(y, name=f"y{i}")
        return sd.gradients(y, x)[0]

    sd.vmap(slope, [sd.placeholder("x", (None,))])
    assert 6 <= len(titles(sd.draw(), "gradient")) <= 24


def test_bodies_are_laid_open():
    drawn = looping().draw()
    assert arrows(drawn) >= {
        *(("x", "state"), ("state", "matmul"), ("w", "matmul"), ("matmul", "squashed")),
        *(("squashed", "state"), ("squashed", "while")),
        *(("while", "neg"), ("neg", "result"), ("greater", "result")),
    }
    assert {"if_true", "if_false"} <= set(tree(drawn.svg).itertext())


def test_random_keys_are_left_out():
    sd = SameDiff("numpy")
    x = sd.placeholder("x", (3, 2))
    sd.scan(lambda carry, row: (carry + sd.nn.dropout(row, 0.5), carry), x[0], x)
    assert "dropout" in titles(sd.draw())
    assert "key" not in sd.draw().svg


def test_shared_bodies_that_nest_do_not_multiply():
    sd = SameDiff("numpy")
    function = sd.math.exp
    for _ in range(14):
        function = sd.function(lambda x, inner=function: inner(inner(x)))
    function(sd.placeholder("x", ()))
    assert len(boxes(sd.draw())) <= 60


def test_a_tangle_loses_its_longest_arrows_and_no_boxes_overlap():
    sd, choice = SameDiff("numpy"), random.Random(0).choice
    found = [sd.placeholder("x", (None,))]
    for _ in range(45):
        found.append(sd.concat([found[-1], *(choice(found) for _ in range(12))]))
    drawn = sd.draw()
    assert re.search(r"\d+ long arrows left out", drawn.svg)
    for (a, b, c, d), (e, f, g, h) in itertools.combinations(
        (box.bounds for box in boxes(drawn)), 2
    ):
        assert c <= e or g <= a or d <= f or h <= b


@pytest.mark.parametrize(
    "name",
    ['<script>"&\\N]]>', "a\x1b[2J\n\x00\ud800\uffff", "层" * 5000, "/" * 5000 + "a"],
    ids=["markup", "controls", "long", "slashes"],
)
def test_names_stay_text(name, tmp_path):
    sd = SameDiff("numpy")
    x = sd.placeholder(name, (name,))
    with sd.name_scope(f"s{name}"):
        sd.math.exp(-x, name=name)
    sd.draw().save(tmp_path / "graph.svg")
    root = tree((tmp_path / "graph.svg").read_text("utf-8"))
    assert {e.tag for e in root.iter()} <= {"svg", "g", "title", "rect", "text", "path", "polygon"}
    assert all(text.isprintable() for text in root.itertext())
    assert int(root.get("width")) < 1500
    assert not name.startswith("<") or name in root.itertext()


def test_saving_takes_only_svg(tmp_path):
    with pytest.raises(ArgumentError, match=r"ends in \.svg"):
        classifier().draw().save(tmp_path / "graph.png")
    with pytest.raises(TypeError, match=r"draw\(\)\.save\('graph.svg'\)"):
        classifier().draw("graph.svg")
    assert not any(tmp_path.iterdir())


def test_a_graph_shows_itself_or_says_why_not(monkeypatch):
    sd = classifier()
    assert sd._repr_mimebundle_() == {
        "text/plain": repr(sd),
        "image/svg+xml": sd.draw()._repr_svg_(),
    }
    assert "empty graph" in SameDiff("numpy")._repr_mimebundle_()["image/svg+xml"]
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    (text,) = sd._repr_mimebundle_(include=None, exclude=None).values()
    assert "'plot' extra" in text
    with pytest.raises(MissingExtraError):
        sd.draw()
    monkeypatch.setattr(picture, "_MOST_SHOWN_UNASKED", 5)
    assert "too large" in sd._repr_mimebundle_()["text/plain"]
