"""Assertions, and assignments to variables."""

import numpy as np
import pytest

from samediff import FeedError, NotFiniteError, UnsupportedOpError
from tests.importers.tensorflow.saving import variable
from tests.importers.tensorflow.support import (
    call,
    const,
    function,
    load,
    named,
    node,
    placeholder,
    strings,
)

START = np.array([8, 4, 2], "float32")
GUARD = [
    const("zero", 0.0),
    strings("text", "x is negative"),
    node("GreaterEqual", "holds", "x zero"),
    node("Assert", "guard", "holds text x"),
]
GUARDED = function("guarded", "x", [*GUARD, node("Neg", "y", "x")], "y", runs="guard")
SAME = function("same", "x", [], "x")
ABOVE = function("above", "x", [const("low", -2.0), node("Greater", "y", "x low")], "y")


@pytest.mark.parametrize(
    "nodes",
    [
        [*GUARD, node("Neg", "y", "x ^guard")],
        [call("y", "guarded", "x")],
        [node("If", "y", "x x", then_branch=named("guarded"), else_branch=named("same"))],
        [node("While", "y", "x", cond=named("above"), body=named("guarded"))],
    ],
    ids=["control input", "call", "branch", "loop"],
)
def test_an_assertion_that_an_output_waits_for_is_made(nodes):
    sd = load(placeholder("x"), *nodes, functions=[GUARDED, SAME, ABOVE])
    assert sd.output({"x": 3})["y"] == -3
    assert sd.gradients("y", ["x"])[0].eval({"x": 3}) == -1
    with pytest.raises(FeedError, match="assertion 'guard' failed: x is negative"):
        sd.output({"x": -1})


def test_other_outputs_do_not_wait_for_it():
    ends = [node("Neg", "y", "x ^guard"), node("Abs", "free", "x")]
    sd = load(placeholder("x"), *GUARD, *ends, backend="native")
    assert (sd["free"].eval({"x": -1}), sd["y"].eval({"x": 1})) == (1, -1)
    with pytest.raises(FeedError, match="x is negative"):
        sd["y"].eval({"x": -1})


def test_numbers_are_checked():
    sd = load(placeholder("x"), node("CheckNumerics", "y", "x", message="logits"))
    assert sd.output({"x": 1})["y"] == 1
    with pytest.raises(NotFiniteError, match="logits: .* inf"):
        sd.output({"x": np.inf})
    sd = load(placeholder("x"), node("CheckNumerics", "check", "x"), node("Neg", "y", "x ^check"))
    with pytest.raises(NotFiniteError):
        sd.output({"x": np.nan})


def with_variable(op, *nodes, **options):
    made = [variable("v", START, op), const("start", START), node("Assign", "init", "v start")]
    return load(placeholder("x", (3,)), *made, *nodes, **{"outputs": "y"} | options)


@pytest.mark.parametrize(
    ("op", "indices", "expected"),
    [
        ("ScatterUpdate", [2, 0, 2], [2, 4, 4]),
        ("ScatterAdd", [2, 0, 2], [10, 4, 7]),
        ("ScatterSub", [2, 0, 2], [6, 4, -3]),
        ("ScatterMul", [2, 0, 2], [16, 4, 8]),
        ("ScatterDiv", [2, 0, 2], [4, 4, 0.5]),
        ("ScatterMin", [2, 0, 2], [2, 4, 1]),
        ("ScatterMax", [2, 0, 2], [8, 4, 4]),
        ("ScatterNdAdd", [[2], [0], [2]], [10, 4, 7]),
        ("ScatterNdSub", [[2], [0], [2]], [6, 4, -3]),
        ("ScatterNdUpdate", [[2], [0], [1]], [2, 4, 1]),
    ],
)
def test_the_result_of_an_update_starts_from_the_stored_value(op, indices, expected):
    sd = with_variable("VariableV2", const("i", indices), node(op, "y", "v i x", use_locking=True))
    for _ in range(2):
        assert sd.output({"x": [1, 2, 4]})["y"].tolist() == expected


def test_a_read_sees_what_was_assigned_before_it():
    sd = with_variable(
        "VarHandleOp",
        node("AssignVariableOp", "set", "v x"),
        node("ReadVariableOp", "first", "v ^set"),
        node("AssignAddVariableOp", "add", "v x ^first"),
        node("ReadVariableOp", "second", "v ^add"),
        node("Mul", "y", "first second"),
    )
    assert sd.output({"x": [1, 2, 3]})["y"].tolist() == [2, 8, 18]


COUNTING = [node("AssignAddVariableOp", "add", "v x"), node("ReadVariableOp", "y", "v ^add")]


def test_state_that_reaches_an_output_is_refused_unless_it_is_fed():
    with pytest.raises(UnsupportedOpError, match="state from call to call.*node 'v'"):
        with_variable("VarHandleOp", *COUNTING)
    sd = with_variable("VarHandleOp", *COUNTING, inputs="v")
    assert sd.output({"v": START, "x": [1, 2, 3]})["y"].tolist() == [9, 6, 5]


def test_state_that_reaches_no_output_is_dropped():
    sd = with_variable("VarHandleOp", COUNTING[0], node("Neg", "y", "x ^add"))
    assert sd.output({"x": [1, 2, 3]})["y"].tolist() == [-1, -2, -3]


def test_an_assignment_in_a_branch_is_refused():
    adding = function("adding", "v x", COUNTING[:1], "x", runs="add")
    branch = node("If", "if", "x v x", then_branch=named("adding"), else_branch=named("adding"))
    with pytest.raises(UnsupportedOpError, match="assigned inside a loop or a branch"):
        with_variable(
            "VarHandleOp", branch, node("ReadVariableOp", "y", "v ^if"), functions=[adding]
        )


def test_a_variable_without_a_value_is_refused():
    with pytest.raises(UnsupportedOpError, match="without a stored value.*node 'v'"):
        load(variable("v", START, "VariableV2"), node("Neg", "y", "v"))
