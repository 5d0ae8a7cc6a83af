"""Gathering and scattering."""

import numpy as np
import pytest

from samediff import OutOfRangeError, ShapeError
from samediff.importers import import_onnx
from tests.importers.onnx.support import Const, check, evaluator, one_node
from tests.support import normal

X = normal(3, 4, dtype="float32")
CUBE = normal(2, 3, 4, dtype="float32")
REDUCTIONS = pytest.mark.parametrize("reduction", ["add", "mul", "max", "min", "mean"])


def test_gather():
    check("Gather", X, np.int32([[-1, 0]]), axis=-1, gradient=True)
    check("Gather", X, Const(1), opset=7)
    check("Gather", X, np.zeros((0, 2), "int64"))


@pytest.mark.parametrize("indices", [[[3, -4], [1, 1], [0, 2]], [[-1, 0, 2, 2, 1]], [[], []]])
def test_elements_from_all_rows_or_the_first(indices):
    check("GatherElements", X, np.array(indices, "int64"), axis=1, gradient=bool(indices[0]))


@pytest.mark.parametrize(
    ("batch_dims", "indices"),
    [(0, [[1, -1], [0, 2]]), (1, [[[2, 0]], [[-1, 3]]]), (2, [[[0], [1], [-1]], [[3], [2], [2]]])],
)
def test_gather_nd_in_batches(batch_dims, indices):
    check("GatherND", CUBE, np.array(indices), batch_dims=batch_dims, gradient=True)


def test_scattering_replaces():
    indices, updates = np.array([[1, -1], [0, 1]]), X[:2, :2] + 5
    check("ScatterElements", X, indices, updates, axis=-1, gradient=True)
    check("Scatter", X, np.array([[1, 2], [0, 1]]), updates, opset=9)
    check("ScatterND", CUBE, indices, X[:2], opset=11, gradient=True)
    check("ScatterND", CUBE, indices[:0], X[:0])


@REDUCTIONS
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_scattering_combines(reduction, dtype):
    x, updates = (X * 9).astype(dtype), (CUBE[0] * 9).astype(dtype)
    how = {"reduction": reduction, "opset": 29, "reference": evaluator, "shapes": ["open"]}
    check("ScatterElements", x, np.array([[0, 1], [0, -1], [0, 1]]), updates[:, :2], **how)
    check("ScatterND", x, np.array([[2], [0], [2]]), updates, gradient=dtype[0] == "f", **how)


@pytest.mark.parametrize("reduction", ["add", "mul"])
def test_scattering_bools(reduction):
    check("ScatterND", X > 0, np.array([[2], [0], [2]]), CUBE[0] > 0, reduction=reduction)


@pytest.mark.parametrize(
    ("mode", "starts"), [("linear", [1, 0]), ("circular", [2, 7]), ("linear", None)]
)
def test_updating_a_cache(mode, starts):
    cache, update = normal(2, 2, 3, 4, dtype="float32"), normal(2, 2, 2, 4, seed=1, dtype="float32")
    starts = None if starts is None else np.array(starts)
    check("TensorScatter", cache, update, starts, mode=mode, opset=24, gradient=True)


def test_reverse_sequence_is_time_major_by_default():
    check("ReverseSequence", X, np.array([3, 1, 2, 3]), gradient=True)
    check("ReverseSequence", X, np.array([4, 1, 2]), batch_axis=0, time_axis=1)


def test_a_constant_index_that_is_replaced_is_checked_again(cpu_sd):
    built, feeds = one_node("GatherElements", X, Const([[1, 0]]), axis=1)
    sd = import_onnx(built, backend=cpu_sd.backend)
    assert sd.output(feeds | {"x1": [[-1, 0]]})["y0"].tolist() == [X[0, [-1, 0]].tolist()]
    with pytest.raises(OutOfRangeError, match="index 4"):
        sd.output(feeds | {"x1": [[4, 0]]})


def test_indices_must_fit_along_the_other_axes():
    with pytest.raises(ShapeError, match="indices within the shape"):
        check("GatherElements", X, np.zeros((4, 1), "int64"), axis=1, expected=[X])
    with pytest.raises(ShapeError, match="leading axes in common"):
        check("GatherND", X, np.zeros((2, 1), "int64"), batch_dims=1, expected=[X])
