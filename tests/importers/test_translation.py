"""The shared driver, on graphs of made-up ops."""

from typing import Literal

import numpy as np
import pytest

from samediff import GraphError, ModelFormatError, ShapeError, UnsupportedOpError, ops
from samediff.importers import Known, onnx_rule
from samediff.importers.assembly import assemble
from samediff.importers.foreign import ForeignGraph, ForeignNode, InputType
from samediff.importers.formats import ONNX
from samediff.importers.options import Options
from samediff.importers.rules import fixed
from samediff.ops.primitives.views import window
from tests.support import assert_close, normal

X = normal(2, 3, dtype="float32")


@onnx_rule("test.SumOver")
def sum_over(x, axes: Known, *, keep: Literal[0, 1] = 0):
    return ops.base.sum(x, axes.tolist(), keepdims=bool(keep))


@onnx_rule("test.Repeat")
def repeat(x, scale: Known):
    return ops.base.tile(x, [round(scale.item())] * x.rank)


@onnx_rule("test.Between")
def between(x, low: Known, high: Known):
    return ops.math.clip(x, low.item(), high.item())


@onnx_rule("test.Leading")
def leading(x, count):
    return x[ops.base.arange(count + 1), : x.sizes[1] - 1]


@onnx_rule("test.OverLength")
def over_length(x):
    return x / x.sizes[0]


@onnx_rule("test.FirstHalf")
def first_half(x):
    return ops.base.stack([x[i] for i in range(fixed(x.sizes[0]) // 2)])


@onnx_rule("test.Ranks", dtypes=lambda *_: [np.dtype("int64")])
def ranks(*xs):
    if [x.rank for x in xs] != [6, 5, 4, 3, 2, 1]:
        raise ShapeError("expected falling ranks")
    return ops.base.rank(xs[0])


@onnx_rule("test.FirstRow")
def first_row(x):
    return window(x, (0, 0), (1, 1), (1, 3))


def node(op_type, inputs, output, **attributes):
    return ForeignNode(op_type, f"make_{output}", tuple(inputs.split()), (output,), attributes, 13)


def build(nodes, feeds, constants=(), shape_of=np.shape, backend="numpy", overridable=(), **cut):
    model = ForeignGraph(tuple(feeds), ("y",), nodes, dict(constants), overridable)
    options = Options(cut.get("inputs"), cut.get("outputs"), None, False, backend)
    example = {"h": X} | feeds
    return assemble(
        ONNX, model, lambda name: InputType(example[name].dtype, shape_of(example[name])), options
    )


SHAPES = pytest.mark.parametrize(
    "shape_of", [np.shape, lambda a: (None,) * a.ndim, lambda _: None], ids=["all", "rank", "none"]
)


@SHAPES
def test_a_fed_value_is_read_when_planning(backend, shape_of):
    feeds = {"x": X, "axes": np.array([0])}
    sd = build([node("test.SumOver", "x axes", "y")], feeds, (), shape_of, backend)
    (slope,) = sd.gradients(sd["y"] ** 2, ["x"])
    for axis in (0, 1, -1, 0):
        feeds["axes"] = np.array([axis])
        assert_close(sd.output(feeds)["y"], X.sum(axis))
        assert_close(slope.eval(feeds), 2 * X.sum(axis, keepdims=True) + 0 * X)


@SHAPES
def test_a_fed_float_is_read_when_planning(backend, shape_of):
    feeds = {"x": X, "scale": np.float32(2)}
    sd = build([node("test.Repeat", "x scale", "y")], feeds, (), shape_of, backend)
    for scale in (2, 3, 2):
        assert_close(sd.output(feeds | {"scale": scale})["y"], np.tile(X, (scale, scale)))
        slopes = sd.output(feeds | {"scale": scale}, sd.gradients("y", ["x", "scale"]))
        assert [slope.sum() for slope in slopes.values()] == [X.size * scale**2, 0]


def test_several_fed_floats_are_read():
    feeds = {"x": X, "low": np.float32(0), "high": np.float32(0.5)}
    sd = build([node("test.Between", "x low high", "y")], feeds)
    assert_close(sd.output(feeds)["y"], X.clip(0, 0.5))


@SHAPES
def test_gradients_pass_a_size_that_a_rule_computes_from_data(shape_of):
    feeds = {"x": X, "count": np.array(0)}
    sd = build([node("test.Leading", "x count", "y")], feeds, (), shape_of)
    assert_close(sd.gradients("y", ["x"])[0].eval(feeds), [[1, 1, 0], [0, 0, 0]])


@SHAPES
def test_rules_may_read_sizes(shape_of):
    nodes = [node("test.FirstHalf", "h", "y"), node("test.OverLength", "x", "h")]
    assert_close(build(nodes, {"x": X}, (), shape_of).output({"x": X})["y"], X[:1] / 2)


@SHAPES
def test_rules_may_use_primitives_whose_gradients_hold_sizes(shape_of):
    sd = build([node("test.FirstRow", "x", "y")], {"x": X}, (), shape_of)
    assert sd.gradients("y", ["x"])[0].eval({"x": X}).tolist() == [[1, 1, 1], [0, 0, 0]]


def test_a_rule_that_gives_its_dtypes_needs_no_search_over_ranks():
    feeds = {f"x{rank}": np.ones((1,) * rank) for rank in range(6, 0, -1)}
    sd = build([node("test.Ranks", " ".join(feeds), "y")], feeds, (), lambda _: None)
    assert (sd["y"].dtype, sd.output(feeds)["y"]) == ("int64", 6)


def test_what_follows_from_constants_is_built_in_and_cannot_change():
    nodes = [node("Neg", "one", "axes"), node("test.SumOver", "x axes", "y", keep=1)]
    sd = build(nodes, {"x": X}, {"one": np.array([1])})
    assert (sd["y"].op, sd["y"].shape) == (ops.base.sum, (2, 1))
    with pytest.raises(GraphError, match="'one' became a setting"):
        sd["one"].value = [0]
    with pytest.raises(GraphError, match="'axes' became a setting"):
        sd.output({"x": X, "axes": [0]})


def test_an_overridable_constant_can_be_fed():
    nodes = [node("test.SumOver", "x axes", "y")]
    sd = build(nodes, {"x": X}, {"axes": np.array([1])}, overridable={"axes"})
    assert_close(sd.output({"x": X})["y"], X.sum(1))
    assert_close(sd.output({"x": X, "axes": [0]})["y"], X.sum(0))


def test_one_error_lists_all_that_is_unsupported():
    nodes = [
        node("test.Unheard", "x", "a"),
        node("test.Unheard", "a", "b"),
        node("Tanh", "b", "h", fast=1),
        node("test.SumOver", "h axes", "y", keep=2),
    ]
    with pytest.raises(UnsupportedOpError) as caught:
        build(nodes, {"x": X}, {"axes": np.array([1])})
    assert str(caught.value).splitlines()[1:] == [
        "  test.Unheard: node 'make_a' and 1 more",
        "  Tanh with the attribute 'fast': node 'make_h'",
        "  test.SumOver with keep=2: node 'make_y'",
    ]


def test_what_lies_outside_a_cut_need_not_be_supported():
    nodes = [node("test.Unheard", "x", "h"), node("Tanh", "h", "t"), node("test.Unheard", "t", "y")]
    sd = build(nodes, {"x": X}, inputs="h", outputs="t")
    assert (sd.inputs, sd.outputs) == (["h"], ["t"])
    assert_close(sd.output({"h": X})["t"], np.tanh(X))


@pytest.mark.parametrize(
    ("nodes", "problem"),
    [
        ([node("Tanh", "y", "h"), node("Tanh", "h", "y")], "cycle"),
        ([node("Tanh", "z", "y")], "'z' and never defines it"),
        ([node("Tanh", "x", "y"), node("Neg", "x", "y")], "'y' twice"),
        ([node("test.SumOver", "x", "y")], "expected the input 'axes'"),
    ],
)
def test_a_malformed_graph_is_refused(nodes, problem):
    with pytest.raises(ModelFormatError, match=problem):
        build(nodes, {"x": X})
