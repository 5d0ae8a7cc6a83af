"""Shapes, slices, padding, and making tensors."""

import itertools

import numpy as np
import pytest

from samediff import ModelFormatError, ShapeError
from samediff.importers import import_onnx
from tests.importers.onnx.support import Const, check, one_node
from tests.support import normal

X = normal(2, 3, 4, dtype="float32")
LOWEST, HIGHEST = np.iinfo("int64").min, np.iinfo("int64").max
GIVEN = pytest.mark.parametrize("given", [np.array, Const])


@GIVEN
def test_a_zero_in_a_shape_copies_unless_it_is_allowed(given):
    check("Reshape", X, given([0, -1]), opset=14, expected=[X.reshape(2, 12)], gradient=True)
    empty = np.zeros((0, 3), "float32")
    check("Reshape", empty, given([3, 0]), opset=14, allowzero=1, expected=[empty.T])


@GIVEN
@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ((-1, LOWEST, -2), [4, 2, 0]),
        ((4, 1, -1), [4, 3, 2]),
        ((0, 5, -1), []),
        ((1, HIGHEST, 1), [1, 2, 3, 4]),
        ((-9, -9, -1), [0]),
        ((HIGHEST, 0, LOWEST), [4]),
    ],
)
def test_slices_clamp_their_bounds(given, bounds, expected):
    start, end, step = (given([bound]) for bound in bounds)
    check("Slice", np.arange(5), start, end, None, step, expected=[np.array(expected, "int64")])


def test_slices_along_several_axes():
    check("Slice", X, starts=[1, -3], ends=[1000, -1], axes=[2, 1], opset=9, gradient=True)
    check("Slice", X, starts=[1], ends=[2], opset=7)
    bounds = ([-1, 0], [-100, 2], [-1, 0], [-2, 1])
    check("Slice", X, *(Const(bound, "int32") for bound in bounds), gradient=True)
    check("Slice", X[:, :0], *map(Const, ([-1], [LOWEST], [1], [-1])))


@pytest.mark.parametrize("axis", [-3, -1, 0, 1, 3])
def test_flatten(axis):
    check("Flatten", X, axis=axis)
    check("Flatten", X[:0], axis=axis, shapes=["open"])


@pytest.mark.parametrize("part", [{}, {"start": -2}, {"start": 1, "end": 9}, {"end": -5}])
def test_shape(part):
    check("Shape", X, **part)


@GIVEN
def test_axes_of_one(given):
    x = X[:1, :, :1]
    check("Squeeze", x, given([-1]), gradient=True)
    check("Unsqueeze", x, given([4, 0]))


def test_axes_of_one_in_old_versions_and_by_default():
    x = X[:1, :, :1]
    check("Squeeze", x)
    check("Squeeze", x, opset=7)
    check("Squeeze", x, axes=[0], opset=11)
    check("Unsqueeze", x, axes=[-1, 1], opset=11)


@GIVEN
@pytest.mark.parametrize("shape", [[1], [2, 1, 1, 5], [0, 1, 1, 1], [3, 1]])
def test_expand_broadcasts_both_ways(given, shape):
    check("Expand", X[..., :1], given(shape), gradient=len(shape) == 4 and 0 not in shape)


def test_transposing_tiling_and_joining():
    check("Transpose", X, perm=[2, 0, 1], opset=7)
    check("Transpose", X > 0)
    check("Tile", X, np.array([2, 0, 1]))
    check("Concat", X, X[:, :0], X[:, :1], axis=-2)


def test_split():
    check("Split", X, axis=2, split=[3, 0, 1], outputs=3, opset=11, gradient=True)
    check("Split", X, axis=-1, outputs=2, opset=13)
    check("Split", X, np.array([1, 2]), axis=1, outputs=2)
    check("Split", X, axis=1, num_outputs=2, outputs=2, gradient=True)


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
@pytest.mark.parametrize("pads", [[1, 2, 0, 1], [-1, 1, 1, -1]])
def test_padding_and_cropping(mode, pads):
    check("Pad", X, Const(pads), Const(7, "float32"), Const([-1, 1]), mode=mode, gradient=True)
    check("Pad", X[0], np.array(pads), mode=mode, shapes=["unknown"], gradient=True)


def test_padding_in_old_versions_and_of_other_dtypes():
    check("Pad", X, pads=[0, 1, -1, 0, 0, 2], value=1.5, opset=7)
    check("Pad", X[0] > 0, Const([1, 0, 0, 1]), Const([True]))
    check("Pad", np.int32([1, 2]), Const([3, -4]), expected=[np.int32([0])])


@pytest.mark.parametrize("axis", [{}, {"axis": -1}])
def test_compress(axis):
    check("Compress", X, np.array([False, True, True]), gradient=True, **axis)
    check("Compress", X, Const([False]), **axis)


@pytest.mark.parametrize("upper", [0, 1])
def test_triangles(upper):
    check("Trilu", X, upper=upper, shapes=["open"])
    check("Trilu", X, np.array(-1), upper=upper, gradient=True)
    check("Trilu", X > 0, Const(1), upper=upper, shapes=["open"])


@GIVEN
def test_filling_and_counting(given):
    check("ConstantOfShape", given([2, 0]))
    check("ConstantOfShape", given([2, 3]), value=np.array([True]))
    for dtype, bounds in itertools.product(["int16", "float32"], [(9, 2, -3), (5, 1, 1)]):
        check("Range", *(given(bound, dtype) for bound in bounds), shapes=["unknown"])


def test_eye_like():
    check("EyeLike", X[0], k=1)
    check("EyeLike", X[0], k=-1, dtype=7)


def test_one_hot():
    indices, values = np.array([[0, -1], [5, -4]]), np.float32([2, 7])
    check("OneHot", indices, np.array(3), values, axis=1, gradient=True)
    check("OneHot", np.float32([1.9, 0]), Const([2.5], "float32"), values, axis=0)
    expected = [np.float32([[7, 2], [2, 2]])]
    check("OneHot", indices[0], Const(2), values, opset=9, expected=expected)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "error", "problem"),
    [
        ("Slice", [], {"starts": [0, 0], "ends": [1], "opset": 9}, ModelFormatError, "one length"),
        ("Slice", [[0, 0], [1, 1], [0, -3]], {}, ShapeError, "distinct axes"),
        ("Split", [], {"num_outputs": 3, "outputs": 2}, ModelFormatError, "each of 3 parts"),
        ("Pad", [[1, 1]], {}, ShapeError, "Pad"),
        ("Expand", [[5]], {}, ShapeError, "broadcast together"),
        ("Flatten", [], {"axis": 4}, ShapeError, "axis 4 is out of range"),
    ],
)
def test_malformed_nodes_are_refused(op_type, inputs, attributes, error, problem):
    built, _ = one_node(op_type, X, *map(Const, inputs), **attributes)
    with pytest.raises(error, match=problem):
        import_onnx(built, backend="numpy")
