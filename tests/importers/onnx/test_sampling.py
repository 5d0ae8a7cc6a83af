"""Resizing, sampling on grids, and regions."""

import numpy as np
import pytest

from samediff import ModelFormatError, ShapeError, ops
from tests.importers.onnx.layer_support import check_open, each, floats
from tests.importers.onnx.support import Const, check, evaluator

IMAGES = floats(2, 2, 5, 10)


def scales(*values):
    return Const(values, "float32")


@pytest.mark.parametrize(
    "attributes",
    each(
        coordinate_transformation_mode=[
            "half_pixel",
            "half_pixel_symmetric",
            "pytorch_half_pixel",
            "align_corners",
            "asymmetric",
        ],
        mode=["nearest", "linear", "cubic"],
    ),
    ids=str,
)
def test_resize(attributes):
    check_open("Resize", IMAGES, None, scales(1, 1, 1.75, 0.7), **attributes)


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
def test_nearest_pixels_at_ties(rounding):
    attributes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": rounding}
    check_open("Resize", IMAGES, None, None, Const([10, 4]), axes=[2, 3], **attributes)


@pytest.mark.parametrize(
    "attributes",
    [
        {"mode": "linear", "coordinate_transformation_mode": "pytorch_half_pixel"},
        {"mode": "cubic", "antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5},
        {"mode": "linear", "keep_aspect_ratio_policy": "not_smaller"},
    ],
)
def test_resize_to_fed_sizes(attributes):
    inputs = IMAGES, None, None, np.array([1, 4])
    check("Resize", *inputs, axes=[2, 3], gradient=True, reference=evaluator, **attributes)


def test_resize_of_a_crop():
    roi, mode = np.float32([0.1, -0.2, 0.9, 0.7]), "tf_crop_and_resize"
    attributes = {"coordinate_transformation_mode": mode, "extrapolation_value": 7.0}
    inputs = IMAGES, roi, None, Const([3, 4])
    check_open("Resize", *inputs, axes=[2, 3], mode="linear", reference=evaluator, **attributes)


def test_whole_scales_repeat_pixels():
    x, empty = IMAGES.astype("int32"), scales()
    sd = check_open("Resize", x, empty, scales(1, 1, 2, 3), opset=11)
    assert sd["y0"].op is ops.cnn.upsample
    mode = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "floor"}
    check_open("Resize", x, empty, empty, Const([2, 2, 8, 4]), opset=11, **mode)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_resizes(mode):
    check_open("Resize", IMAGES, np.float32([1, 1, 1.5, 0.4]), mode=mode, opset=10)
    check_open("Upsample", IMAGES, scales=[1.0, 1.0, 2.0, 1.5], mode=mode, opset=7)


def test_what_cannot_be_resized_is_refused():
    with pytest.raises(ShapeError, match="pixels along axis 2"):
        check_open("Resize", IMAGES[:, :, :0], None, None, Const([2]), axes=[2], expected=[])
    with pytest.raises(ModelFormatError, match="scales above 0, got 0"):
        check("Resize", IMAGES, None, scales(1, 1, 0, 1), expected=[])


@pytest.mark.parametrize(
    "attributes",
    each(mode=["nearest", "linear", "cubic"], padding_mode=["zeros", "border", "reflection"]),
    ids=str,
)
def test_grid_sample(attributes):
    grid, corners = floats(2, 3, 4, 2) * 2, int(attributes["mode"] == "linear")
    check_open("GridSample", IMAGES, grid, align_corners=corners, **attributes)


def test_gradients_of_grids():
    x, grid = floats(1, 2, 3, 4).astype("float64"), floats(1, 2, 2, 2).astype("float64")
    check("GridSample", x, grid, opset=16, gradient=True, reference=evaluator, shapes=["unknown"])
    check("AffineGrid", floats(2, 3, 4), Const([2, 1, 3, 2, 4]), gradient=True)


ROIS = np.float32([[0, 0, 18, 9], [3.3, 1.2, 7.5, 4], [12, -4, 25, 5], [5, 5, 5, 5]])


@pytest.mark.parametrize(
    "attributes",
    [{"opset": 10}, {"gradient": ["x0"]}, {"mode": "max"}, {"sampling_ratio": 2}],
    ids=str,
)
def test_roi_align(attributes):
    inputs, bins = (IMAGES, ROIS, np.array([1, 0, 1, 0])), {"output_height": 2, "output_width": 3}
    check_open("RoiAlign", *inputs, spatial_scale=0.5, **bins, **attributes)


def test_max_roi_pool():
    rois = np.hstack([np.float32([[1], [0], [1], [0]]), ROIS])
    check_open("MaxRoiPool", IMAGES, rois, pooled_shape=[2, 3], spatial_scale=0.5, gradient=["x0"])


def test_no_regions():
    inputs, expected = (IMAGES, ROIS[:0], np.zeros(0, "int64")), [np.zeros((0, 2, 1, 1), "float32")]
    check_open("RoiAlign", *inputs, expected=expected)


@pytest.mark.parametrize(
    ("limits", "centred"),
    [([Const([3]), np.float32([0.1]), np.float32([0.2])], 0), ([Const(2**63 - 1)], 1), ([], 0)],
)
def test_non_max_suppression(limits, centred):
    boxes = abs(floats(2, 12, 4))
    check_open("NonMaxSuppression", boxes, floats(2, 3, 12), *limits, center_point_box=centred)
