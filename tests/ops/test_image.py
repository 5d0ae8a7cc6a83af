"""Resizing methods, special colours, many boxes, and errors."""

import numpy as np
import pytest

from samediff import SameDiff
from samediff.errors import ArgumentError, OutOfRangeError, ShapeError
from tests.ops.records import image
from tests.support import assert_close, normal


@pytest.mark.parametrize("method", ["nearest", "area", *image.FILTERS])
@pytest.mark.parametrize(
    "options",
    [{}, {"antialias": True}, {"align_corners": True}, {"half_pixel_centers": False}],
    ids=str,
)
def test_resizing_to_fed_sizes(method, options):
    sd, pixels = SameDiff("numpy", dtype="float64"), normal(5, 8, 2)
    size = sd.placeholder("size", (2,), "int32")
    y = sd.image.resize(pixels, size, method, **options)
    for wanted in [(9, 3), (1, 8)]:
        assert_close(y.eval({size: wanted}), image.resize(pixels, wanted, method, **options), 1e-12)


def test_resizing_by_the_shape_of_the_feed(cpu_sd):
    x = cpu_sd.placeholder("x", (None, None, 1))
    doubled = cpu_sd.image.resize(x, cpu_sd.shape(x)[:2] * 2)
    fitted = cpu_sd.image.resize(x, (4, 4), preserve_aspect_ratio=True)
    run = cpu_sd.compile([x], [doubled, fitted])
    for shape, expected in [((3, 5), (2, 4)), ((8, 5), (4, 3)), ((1, 20), (1, 4))]:
        pixels = normal(*shape, 1)
        for y, size in zip(run(pixels), [np.multiply(shape, 2), expected], strict=True):
            assert_close(y, image.resize(pixels, size))


def test_a_pixel_without_weight_has_no_effect(cpu_sd):
    row = [[[1.0], [3.0], [np.inf]]]
    resized = cpu_sd.image.resize(row, (1, 5), align_corners=True)
    cropped = cpu_sd.image.crop_and_resize([row], [[0, 0, 0, 1]], [0], (1, 5))
    for y in resized, cropped:
        assert y.eval().ravel().tolist() == [1, 2, 3, np.inf, np.inf]


def test_colour_gradients_are_finite_at_grey_and_black(cpu_sd):
    x = cpu_sd.var("x", [[[0, 0, 0], [0.5, 0.5, 0.5]]], dtype="float32")
    ops = cpu_sd.image
    for y in ops.rgb_to_hsv(x), ops.adjust_hue(x, 0.25), ops.adjust_saturation(x, 2):
        (slope,) = cpu_sd.gradients(y * y, [x])
        assert all(np.isfinite(v.eval()).all() for v in [slope, *cpu_sd.gradients(slope, [x])])


def test_changing_no_colour_has_unit_slopes_where_channels_tie(cpu_sd):
    colours = 0.25 + 0.5 * image.CORNERS.reshape(1, 8, 3)[:, 1:-1]
    x, seed, ops = cpu_sd.var("x", colours), normal(1, 6, 3), cpu_sd.image
    for y in ops.hsv_to_rgb(ops.rgb_to_hsv(x)), ops.adjust_hue(x, 0), ops.adjust_saturation(x, 1):
        assert_close(cpu_sd.gradients(y * seed, [x])[0].eval(), seed)


def test_suppression_across_blocks(cpu_sd):
    corners = np.round(normal(300, 2) * 2)
    boxes, scores = np.hstack([corners, corners + 4]), np.round(normal(300), 1)
    taken = cpu_sd.image.non_max_suppression(boxes, scores)
    expected = image.non_max_suppression(boxes, scores)
    assert_close(cpu_sd.gather(boxes, taken).eval(), boxes[expected])
    assert_close(taken.eval(), expected)


def test_a_crop_of_no_image_is_an_error(cpu_sd):
    index = cpu_sd.placeholder("index", (1,), "int32")
    y = cpu_sd.image.crop_and_resize(normal(2, 3, 3, 1), [[0, 0, 1, 1]], index, (2, 2))
    for wrong in -1, 2:
        with pytest.raises(
            OutOfRangeError, match=f"index {wrong} is out of range for a batch of 2"
        ):
            y.eval({index: [wrong]})


IMAGES, BOXES = np.ones((2, 4, 4, 3)), np.ones((2, 4))


@pytest.mark.parametrize(
    ("op", "args", "error", "message"),
    [
        ("resize", [IMAGES, (2, 2), "cubic"], ArgumentError, "bicubic.*got 'cubic'"),
        ("resize", [IMAGES, (2, -1)], ShapeError, "2 numbers from 0 up"),
        ("resize", [IMAGES[:, :0], (2, 2)], ShapeError, "images with pixels"),
        ("resize", [BOXES, (2, 2)], ShapeError, "height, width, channels"),
        ("crop_and_resize", [IMAGES, BOXES, [0], (2, 2)], ShapeError, r"indices of shape \(2,\)"),
        ("crop_and_resize", [IMAGES[0], BOXES, [0, 0], (2, 2)], ShapeError, "batch, height"),
        ("rgb_to_hsv", [BOXES], ShapeError, "3 channels"),
        ("adjust_contrast", [IMAGES, [1, 2, 3]], ShapeError, r"broadcasts to \(2,\)"),
        ("non_max_suppression", [BOXES.T, [1, 2]], ShapeError, r"\(count, 4\)"),
        ("non_max_suppression", [BOXES, [1]], ShapeError, "scores of shape"),
        ("non_max_suppression", [BOXES, [1, 2], -1], ArgumentError, "0 or more for max_count"),
    ],
)
def test_mistakes_are_found_when_declaring(op, args, error, message):
    with pytest.raises(error, match=message):
        getattr(SameDiff("numpy").image, op)(*args)
