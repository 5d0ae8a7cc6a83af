"""Convolutions, pools and the ops that move blocks."""

import numpy as np
import pytest

from samediff import ShapeError, UnsupportedOpError, ops
from tests.importers.onnx.layer_support import check_open, floats, weights
from tests.importers.onnx.support import Const, check, evaluator

IMAGES = floats(2, 4, 7, 6)


@pytest.mark.parametrize(("auto_pad", "expected"), [("SAME_UPPER", [6, 7]), ("SAME_LOWER", [3, 9])])
def test_odd_padding_goes_to_the_named_side(auto_pad, expected):
    row, ones = np.float32([[[1, 2, 3, 4]]]), Const([[[1, 1, 1]]], "float32")
    check("Conv", row, ones, auto_pad=auto_pad, strides=[2], expected=[np.float32([[expected]])])


@pytest.mark.parametrize(
    "attributes",
    [
        {"pads": [0, 2, 1, 0], "strides": [2, 1], "dilations": [1, 2], "opset": 7},
        {"auto_pad": "VALID", "kernel_shape": [3, 2]},
    ],
)
def test_a_convolution_is_one_of_ours(attributes):
    sd = check_open("Conv", IMAGES, weights(6, 2, 3, 2), weights(6), group=2, **attributes)
    assert sd["y0"].op is ops.cnn.conv2d


def test_weights_may_be_fed():
    check("Conv", floats(1, 2, 4, 3, 3), floats(2, 2, 2, 2, 1), backend="native", shapes=["fixed"])
    check("Conv", floats(1, 2, 4), floats(2, 2, 2), gradient=True)


def test_what_does_not_fit_a_convolution_is_refused():
    with pytest.raises(ShapeError, match="expected weights of shape"):
        check("Conv", IMAGES, weights(1, 4, 3, 3), kernel_shape=[2, 2], expected=[])
    with pytest.raises(UnsupportedOpError, match="4 spatial axes"):
        check("Conv", floats(1, 1, 2, 2, 2, 2), weights(1, 1, 1, 1, 1, 1), expected=[])


@pytest.mark.parametrize(
    "attributes",
    [
        {"pads": [1, 0, 0, 1], "output_padding": [1, 2], "dilations": [2, 1]},
        {"auto_pad": "SAME_UPPER"},
        {"auto_pad": "SAME_LOWER"},
        {"output_shape": [12, 16]},
        {"output_shape": [12, 16], "auto_pad": "SAME_UPPER", "output_padding": [0, 1]},
        {"output_shape": [16, 20]},
    ],
)
def test_transposed_convolution(attributes):
    inputs = IMAGES, weights(4, 1, 3, 4), weights(2)
    check_open("ConvTranspose", *inputs, group=2, strides=[2, 3], **attributes)


def test_deformable_convolution():
    inputs = IMAGES, weights(2, 2, 2, 3), floats(2, 24, 4, 3), weights(2), floats(2, 12, 4, 3)
    attributes = {"pads": [1, 0, 0, 1], "strides": [2, 1], "dilations": [1, 2]}
    check_open("DeformConv", *inputs, group=2, offset_group=2, gradient=["x0"], **attributes)


WINDOWS = [
    {"pads": [1, 0, 2, 1], "strides": [2, 2], "ceil_mode": 1},
    {"dilations": [2, 1], "strides": [3, 3], "ceil_mode": 1},
    {"auto_pad": "SAME_LOWER", "strides": [2, 1]},
]


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("MaxPool", {}),
        ("MaxPool", {"outputs": 2, "storage_order": 1}),
        ("AveragePool", {}),
        ("AveragePool", {"count_include_pad": 1}),
        ("LpPool", {"p": 3}),
    ],
)
def test_pools(op_type, attributes, window):
    check_open(op_type, IMAGES, kernel_shape=[3, 2], **attributes, **window)


@pytest.mark.parametrize("op_type", ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
def test_global_pools(op_type):
    check(op_type, floats(2, 3, 4), gradient=True)


def test_unpooling_inverts_the_indices_of_pooling():
    x, window = floats(2, 2, 4, 2, 4), {"kernel_shape": [2, 2, 2], "strides": [2, 2, 2]}
    largest, indices = check("MaxPool", x, outputs=2, **window).output({"x0": x}).values()
    expected = [np.where(np.isin(x, largest), x, 0)]
    check_open("MaxUnpool", largest, indices, expected=expected, gradient=True, **window)
    check_open("MaxUnpool", largest, indices, np.array(x.shape), expected=expected, **window)


def test_columns_to_images():
    attributes = {"pads": [1, 0, 0, 1], "strides": [2, 1], "dilations": [1, 2]}
    check("Col2Im", floats(2, 12, 6), np.array([5, 5]), Const([2, 3]), **attributes)


def test_blocks():
    check_open("DepthToSpace", floats(1, 8, 2, 3), blocksize=2, mode="CRD")
    check_open("DepthToSpace", floats(1, 8, 2, 3), blocksize=2, opset=7)
    x = floats(1, 2, 4, 2)
    check_open("SpaceToDepth", x, blocksize=2, mode="CRD", opset=28, reference=evaluator)
