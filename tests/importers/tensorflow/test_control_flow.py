"""Branches, loops and lists, as TF2's functions and as TF1's wiring."""

import numpy as np
import pytest

from samediff import ModelFormatError, SameDiff, UnsupportedOpError, VariableNotFoundError
from tests.importers.tensorflow.support import (
    const,
    function,
    load,
    named,
    node,
    placeholder,
    shape_proto,
)
from tests.support import assert_close, normal

F32 = np.float32
X = normal(4, 2, dtype="float32")
NUMBERS = [const("zero", 0), const("one", 1), const("any_shape", -1)]


def value_and_slope(sd, feeds, y="y"):
    return [result.tolist() for result in sd.output(feeds, [y, *sd.gradients(y, ["x"])]).values()]


def unary(op):
    """Its second result is one that TensorFlow keeps for gradients."""
    return function(op.lower(), "x", [node(op, "y", "x"), node("OptionalNone", "kept")], "y kept")


def test_if_takes_any_tensor_as_its_predicate():
    branch = node("If", "if", "p x", then_branch=named("square"), else_branch=named("neg"))
    nodes = [placeholder("x"), placeholder("p", None), branch, node("Identity", "y", "if")]
    sd = load(*nodes, functions=[unary("Square"), unary("Neg")])
    for p, is_true in [(2, True), (0, False), ([0], True), ([], False)]:
        assert value_and_slope(sd, {"x": 3, "p": p}) == ([9, 6] if is_true else [-3, -1])


def test_case_takes_the_last_branch_for_an_index_out_of_range():
    case = node("Case", "y", "i x", branches=[*map(named, ["square", "neg", "abs"])])
    nodes = [placeholder("x"), placeholder("i", (), np.int32), case]
    sd = load(*nodes, functions=[*map(unary, ["Square", "Neg", "Abs"])])
    assert [sd["y"].eval({"x": 3, "i": i}) for i in range(-1, 4)] == [3, 9, -3, 3, 3]


def recurrence(write_at="i", size="count", limit="count", comparison="Less", **write):
    """`h = h * w + x[i]` for each row, with each `h` written to a list."""
    state = "i h items rows limit w"
    cond = function("cond", state, [node(comparison, "less", "i limit")], "less")
    body = [
        *NUMBERS,
        node("TensorListGetItem", "row", "rows i any_shape"),
        node("Mul", "scaled", "h w"),
        node("AddV2", "new", "scaled row"),
        node("TensorListSetItem", "written", f"items {write_at} new", **write),
        node("AddV2", "next", "i one"),
    ]
    nodes = [
        *NUMBERS,
        placeholder("x", (None, 2)),
        const("w", [0.5, 0.5]),
        const("start", [0.0, 0.0]),
        const("two", 2),
        node("TensorListFromTensor", "rows", "x any_shape"),
        node("TensorListLength", "count", "rows"),
        node("TensorListReserve", "items", f"any_shape {size}", element_dtype=F32),
        node(
            "While",
            "loop",
            f"zero start items rows {limit} w",
            T=[F32] * 6,
            cond=named("cond"),
            body=named("body"),
        ),
        node("TensorListStack", "y", "loop:2 any_shape"),
    ]
    return nodes, [cond, function("body", state, body, "next new written rows limit w")]


WEIGHTS = np.tril(0.5 ** (np.arange(4)[:, None] - np.arange(4))).astype(F32)


@pytest.mark.parametrize("comparison", ["Less", "NotEqual"], ids=["counted", "open-ended"])
@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, WEIGHTS),
        ({"write_at": "zero", "size": "one"}, WEIGHTS[-1:]),
        ({"limit": "two"}, WEIGHTS * (np.arange(4) < 2)[:, None]),
        ({"size": "zero", "resize_if_index_out_of_bounds": True}, WEIGHTS),
    ],
    ids=["every pass", "last pass", "unwritten items", "growing"],
)
def test_a_loop_fills_a_list(comparison, options, weights):
    nodes, functions = recurrence(comparison=comparison, **options)
    y, slope = value_and_slope(load(*nodes, functions=functions), {"x": X})
    assert_close(F32(y), weights @ X)
    assert_close(F32(slope), weights.T @ np.ones_like(weights @ X))


def test_a_counted_loop_and_its_gradient_are_one_native_call(native_calls, tmp_path):
    nodes, functions = recurrence()
    load(*nodes, functions=functions, trainable=True).save(tmp_path / "model")
    sd = SameDiff.load(tmp_path / "model", "native")
    assert [v.name for v in sd.variables()] == ["w"]
    assert sd["y"].shape == (None, 2)
    outputs = ["y", *sd.gradients("y", ["w"])]
    for length in (4, 3):
        native_calls.clear()
        assert_close(sd.output({"x": X[:length]}, outputs)["y"], (WEIGHTS @ X)[:length])
        assert len(native_calls) == 1
    assert sd.output({"x": X[:0]})["y"].shape == (0, 2)


def lists(*nodes):
    given = [*NUMBERS, const("picks", [3, 1]), const("five", 5), const("lengths", np.array([1, 3]))]
    rows = node("TensorListFromTensor", "rows", "x any_shape")
    return load(placeholder("x", (None, 2)), *given, rows, *nodes, outputs="y")


STACK = node("TensorListStack", "y", "items any_shape")


@pytest.mark.parametrize(
    ("nodes", "rows"),
    [
        ([node("TensorListGather", "y", "rows picks any_shape")], [3, 1]),
        ([node("TensorListResize", "items", "rows five"), STACK], [0, 1, 2, 3, None]),
        ([node("TensorListResize", "items", "rows one"), STACK], [0]),
        (
            [
                node("TensorListPopBack", "pop", "rows any_shape"),
                node("EmptyTensorList", "empty", "any_shape any_shape", element_dtype=F32),
                node("TensorListPushBack", "items", "empty pop:1"),
                STACK,
            ],
            [3],
        ),
        (
            [
                node("TensorListSplit", "items", "x any_shape lengths"),
                node("TensorListGetItem", "y", "items one any_shape"),
            ],
            [1, 2, 3],
        ),
        (
            [
                node("TensorListSplit", "items", "x any_shape lengths"),
                node("TensorListConcatV2", "y", "items any_shape lengths"),
            ],
            [0, 1, 2, 3],
        ),
        (
            [
                const("order", [4, 0, 1, 3]),
                node("TensorListScatterV2", "items", "x order any_shape any_shape"),
                STACK,
            ],
            [1, 2, None, 3, 0],
        ),
        (
            [
                const("order", [5, 0, 1, 3]),
                node("TensorListScatterIntoExistingList", "items", "rows x order"),
                STACK,
            ],
            [1, 2, 2, 3, None, 0],
        ),
    ],
)
def test_ops_on_lists(nodes, rows):
    picking = F32([[row == i for i in range(4)] for row in rows])
    y, slope = value_and_slope(lists(*nodes), {"x": X})
    assert_close(F32(y), picking @ X)
    assert_close(F32(slope), picking.T @ np.ones_like(picking @ X))


def wired_loop(name, first, outer, test, steps):
    """As tf.while_loop in TF1. It has the tensors name/v0, name/v1, ... and gives name/exit0, ...

    `test` gives name/test from name/merge0, ..., and `steps` give name/new0, ...
    """
    nodes = [
        node("Enter", f"{name}/{key}", x, frame_name=name, is_constant=True)
        for key, x in outer.items()
    ]
    for i, x in enumerate(first):
        nodes += [
            node("Enter", f"{name}/enter{i}", x, frame_name=name),
            node("Merge", f"{name}/merge{i}", f"{name}/enter{i} {name}/next{i}"),
            node("Switch", f"{name}/switch{i}", f"{name}/merge{i} {name}/cond"),
            node("Identity", f"{name}/v{i}", f"{name}/switch{i}:1"),
            node("NextIteration", f"{name}/next{i}", f"{name}/new{i}"),
            node("Exit", f"{name}/exit{i}", f"{name}/switch{i}"),
        ]
    return [*nodes, node("LoopCond", f"{name}/cond", f"{name}/test"), *test, *steps]


def counting(name, first, outer, steps):
    """The first variable counts up to name/limit."""
    test = [node("Less", f"{name}/test", f"{name}/merge0 {name}/limit")]
    count = [
        const(f"{name}/one", 1, f"^{name}/v0"),
        node("Add", f"{name}/new0", f"{name}/v0 {name}/one"),
    ]
    return wired_loop(name, first, outer, test, [*count, *steps])


def test_wired_loops_and_branches_nest():
    """Three times over: if h < 10, multiply it by x twice, and else negate it."""
    inner = counting(
        "b",
        ["start", "h:1"],
        {"limit": "twice", "x": "factor:1"},
        [node("Mul", "b/new1", "b/v1 b/x")],
    )
    steps = [
        const("ten", 10.0, "^a/v0"),
        node("Less", "small", "a/v1 ten"),
        node("Identity", "pred_id", "small"),
        node("Switch", "h", "a/v1 small"),
        node("Switch", "factor", "a/x pred_id"),
        node("Identity", "pivot", "factor:1"),
        const("start", 0, "^pivot"),
        const("twice", 2, "^pivot"),
        *inner,
        node("Neg", "negated", "h:0"),
        node("Merge", "a/new1", "negated b/exit1"),
    ]
    outer = counting("a", ["zero", "x"], {"limit": "three", "x": "x"}, steps)
    sd = load(placeholder("x"), const("zero", 0), const("three", 3), *outer)
    assert sd.outputs == ["a/exit0", "a/exit1"]
    assert value_and_slope(sd, {"x": 2}, "a/exit1") == [-(2**5), -5 * 2**4]
    assert value_and_slope(sd, {"x": 1}, "a/exit1") == [1, 7]


def test_one_predicate_steers_branches_that_follow_each_other():
    def branch(name, x):
        return [
            node("Switch", f"{name}/x", f"{x} p"),
            node("Square", f"{name}/square", f"{name}/x:1"),
            node("Neg", f"{name}/other", f"{name}/square"),
            node("Merge", name, f"{name}/square {name}/x"),
            node("Merge", f"{name}2", f"{name}/x {name}/other"),
        ]

    nodes = [placeholder("x"), placeholder("p", (), bool), *branch("h", "x"), *branch("y", "h")]
    sd = load(*nodes, outputs=["y", "y2", "h2", "y:1", "y2:1"])
    assert [*sd.output({"x": 2, "p": True}).values()] == [16, -16, -4, 0, 1]
    assert [*sd.output({"x": 2, "p": False}).values()] == [2, 2, 2, 1, 0]
    assert len({sd[name].node.inputs[0].node for name in ("y", "y2", "h2")}) == 2


@pytest.mark.parametrize("grows", [False, True])
def test_tensor_arrays_in_a_wired_loop(grows):
    def array(name):
        size = "zero" if grows else "four"
        return node(
            "TensorArrayV3",
            name,
            size,
            dtype=F32,
            dynamic_size=grows,
            element_shape=shape_proto(None),
        )

    steps = [
        node("TensorArrayReadV3", "row", "l/in l/v0 l/flow"),
        node("Square", "square", "row"),
        node("TensorArrayWriteV3", "l/new1", "l/out l/v0 square l/v1"),
    ]
    outer = {"limit": "four", "in": "in", "flow": "filled", "out": "out"}
    sd = load(
        placeholder("x", (4, 2)),
        const("zero", 0),
        const("four", 4),
        const("order", [3, 2, 1, 0]),
        *map(array, ["in", "out"]),
        node("TensorArrayScatterV3", "filled", "in order x in:1"),
        *counting("l", ["zero", "out:1"], outer, steps),
        node("TensorArrayGatherV3", "y", "out order l/exit1"),
        node("TensorArraySizeV3", "size", "out l/exit1"),
    )
    y, slope = value_and_slope(sd, {"x": X})
    assert_close(F32(y), X**2)
    assert_close(F32(slope), 2 * X)
    assert sd["size"].eval({"x": X}) == 4


def test_wiring_that_is_no_loop_or_branch_is_refused():
    with pytest.raises(UnsupportedOpError, match="(?s)Merge of anything but.*Exit outside a loop"):
        load(placeholder("x"), node("Merge", "a", "x x"), node("Exit", "b", "x"))
    switch = [placeholder("x"), placeholder("p", (), bool), node("Switch", "s", "x p")]
    with pytest.raises(VariableNotFoundError, match="'y' outside its loops and branches"):
        load(*switch, node("Neg", "y", "s:1"), outputs="y")


def test_loops_nest_up_to_a_lower_limit():
    def loop(depth):
        return node("While", "y", "x", cond=named("square"), body=named(f"body{depth}"))

    bodies = [function(f"body{i + 1}", "x", [loop(i)], "y") for i in range(8)]
    functions = [unary("Square"), function("body0", "x", [node("Sub", "y", "x x")], "y"), *bodies]
    assert load(placeholder("x"), loop(7), functions=functions).output({"x": 1})["y"] == 0
    with pytest.raises(ModelFormatError, match="a loop counts as 4"):
        load(placeholder("x"), loop(8), functions=functions)


def test_branches_nest_up_to_a_limit():
    def nested(depth):
        nodes = [placeholder("s0"), placeholder("p0", (), bool)]
        for i in range(depth):
            nodes += [
                node("Switch", f"s{i + 1}", f"s{i} p{i}"),
                node("Switch", f"p{i + 1}", f"p{i} p{i}"),
                node("Merge", f"m{i}", f"m{i + 1} s{i + 1}:1"),
            ]
        return load(*nodes, node("Neg", f"m{depth}", f"s{depth}"))

    assert nested(32).output({"s0": 1, "p0": False})["m0"] == -1
    with pytest.raises(ModelFormatError, match="nest more than 32 deep"):
        nested(33)
