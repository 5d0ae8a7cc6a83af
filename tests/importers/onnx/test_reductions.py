"""Reductions, running totals, and the largest and the distinct elements."""

import numpy as np
import pytest

from tests.importers.onnx.support import Const, check, evaluator
from tests.support import normal

X = abs(normal(2, 3, 4, dtype="float32")) + 0.5
WHOLE = np.int32([[-7, 2, 2], [5, 5, 1]])
NAMES = ["Sum", "Prod", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]
REDUCTIONS = pytest.mark.parametrize("op_type", [f"Reduce{name}" for name in NAMES])


@REDUCTIONS
def test_axes_as_an_attribute_and_as_an_input(op_type):
    check(op_type, X, opset=7, shapes=["unknown"])
    check(op_type, X, axes=[-1, 0], keepdims=0, opset=11, shapes=["open"], gradient=True)
    check(op_type, X, np.array([1]), opset=18, shapes=["open"])
    check(op_type, X, Const([], "int64"), keepdims=0, opset=18, shapes=["fixed"])


@REDUCTIONS
def test_reducing_along_no_axis_still_takes_the_other_steps(op_type):
    check(op_type, X, noop_with_empty_axes=1, reference=evaluator, shapes=["open"])


@pytest.mark.parametrize("name", NAMES[:8])
def test_integers_keep_their_dtype(name):
    check(f"Reduce{name}", WHOLE - 1, Const([1]), shapes=["open"])


@pytest.mark.parametrize(
    ("name", "value"),
    [("Sum", 0), ("Prod", 1), ("Max", -np.inf), ("Min", np.inf), ("L2", 0), ("LogSumExp", -np.inf)],
)
def test_reducing_nothing(name, value):
    expected = [np.full((2, 4), value, "float32")]
    check(f"Reduce{name}", X[:, :0], Const([1]), keepdims=0, expected=expected)


@pytest.mark.parametrize("op_type", ["ArgMax", "ArgMin"])
@pytest.mark.parametrize("last", [0, 1])
def test_which_of_equal_extremes_is_found(op_type, last):
    check(op_type, WHOLE, axis=-1, keepdims=last, select_last_index=last)


def test_running_totals():
    check("CumSum", WHOLE, np.int32(-1), exclusive=1, reverse=1)
    check("CumSum", X, Const([1]), opset=11, gradient=True)
    check("CumProd", WHOLE, Const(1), opset=26, expected=[WHOLE.cumprod(1, "int32")])


def test_top_k():
    check("TopK", X, k=2, axis=1, opset=9, outputs=2, gradient=True)
    check("TopK", WHOLE, np.array([2]), largest=0, outputs=2)
    check("TopK", X, Const([0]), outputs=2)


@pytest.mark.parametrize("axis", [{}, {"axis": 0}, {"axis": -1}])
@pytest.mark.parametrize("ascending", [0, 1])
def test_unique(axis, ascending):
    rows = np.float32([[2, 1, 2, 0, 1], [1, 3, 1, 0, 3], [2, 1, 2, 0, 1], [2, 1, 2, -1, 1]])
    check("Unique", rows, sorted=ascending, outputs=4, shapes=["fixed", "unknown"], **axis)


def test_unique_of_nothing():
    empty = np.zeros(0, "int64")
    check("Unique", empty, sorted=0, outputs=4, expected=[empty] * 4)
