"""TensorFlow's ops on images and boxes, on cases small enough to work out."""

import numpy as np
import pytest

from samediff import ModelFormatError
from tests.importers.tensorflow.support import import_op, run_op
from tests.support import assert_close

ROW = np.reshape([0, 4, 8], (1, 1, 3, 1)).astype("uint8")
ALIGNED, CENTRED = {"align_corners": True}, {"half_pixel_centers": True}

# The first two overlap by half of their union.
BOXES = np.array([[0, 0, 1, 2], [1, 1, 0, 0], [5, 5, 6, 6]], "float32")
SCORES = np.array([0.8, 0.9, 0.3], "float32")


@pytest.mark.parametrize(
    ("op", "attributes", "expected"),
    [
        ("ResizeBilinear", {}, [0, 3, 6, 8]),
        ("ResizeBilinear", CENTRED, [0, 2.5, 5.5, 8]),
        ("ResizeBilinear", ALIGNED, [0, 2, 4, 6, 8]),
        ("ResizeNearestNeighbor", {}, [0, 0, 4, 8]),
        ("ResizeNearestNeighbor", CENTRED, [0, 4, 4, 8]),
        ("ResizeNearestNeighbor", ALIGNED, [0, 4, 4, 8, 8]),
        # Halfway, the weights are -3, 19, 19 and -3 over 32, or with half pixels -1, 9, 9 and -1.
        ("ResizeBicubic", ALIGNED, [0, 52 / 32, 4, 204 / 32, 8]),
        ("ResizeBicubic", CENTRED, [4]),
        ("ResizeArea", {}, [4 / 3, 20 / 3]),
        ("ResizeArea", ALIGNED, [2, 8]),
    ],
)
def test_resizing_a_row(op, attributes, expected):
    for size in ([1, len(expected)], np.array([1, len(expected)], "int32")):
        y = run_op(op, ROW, size, **attributes)
        assert y.dtype == (ROW.dtype if "Nearest" in op else "float32")
        assert_close(y.ravel(), expected)


def test_pixels_cannot_be_aligned_in_both_ways():
    with pytest.raises(ModelFormatError, match="got both"):
        import_op("ResizeBilinear", ROW, [1, 2], **ALIGNED, **CENTRED)


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_scaling_antialiases_and_leaves_zeros_outside(backend):
    # Twice as wide, the triangle weighs the old pixels 3, 3 and 1, and then 0, 1 and 3.
    inputs = ROW, [1, 3], [1.0, 0.5], [0.0, 0.0]
    y = run_op("ScaleAndTranslate", *inputs, kernel_type="triangle", backend=backend)
    assert_close(y.ravel(), [20 / 7, 28 / 4, 0])


def test_later_boxes_are_drawn_on_top():
    boxes = [[[0, 0, 1, 1.0], [0.5, 0.5, 2, 0.5], [1, 0, 0, 1]]]
    y = run_op("DrawBoundingBoxesV2", np.zeros((1, 3, 5, 1), "float32"), boxes, [[1.0], [2.0]])
    assert y[0, ..., 0].tolist() == [[1, 1, 1, 1, 1], [1, 0, 2, 0, 1], [1, 1, 2, 1, 1]]


@pytest.mark.parametrize("count", [4, np.array(4, "int32")])
def test_suppression_pads_to_the_count(count):
    inputs = BOXES, SCORES, count, 0.4, 0.0
    chosen, valid = run_op("NonMaxSuppressionV4", *inputs, results=2, pad_to_max_output_size=True)
    assert (chosen.tolist(), chosen.dtype, valid) == ([1, 2, 0, 0], "int32", 2)


def test_a_fed_count_cuts_the_choice():
    assert run_op("NonMaxSuppression", BOXES, SCORES, np.array(2, "int32")).tolist() == [1, 0]


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_soft_suppression_lowers_scores(backend):
    inputs = BOXES, SCORES, 5, 0.4, 0.1, 0.125
    chosen, scores, valid = run_op("NonMaxSuppressionV5", *inputs, results=3, backend=backend)
    assert (chosen.tolist(), valid) == ([1, 2, 0], 3)
    assert_close(scores, [0.9, 0.3, 0.8 / np.e])


def test_combined_suppression_keeps_classes_apart():
    scores = np.stack([SCORES, [0.7, 0, 0]], 1)[None].astype("float32")
    inputs = BOXES[None, :, None], scores, 2, 4, 0.4, 0.1
    boxes, best, classes, valid = run_op("CombinedNonMaxSuppression", *inputs, results=4)
    assert boxes.tolist() == [[[1, 1, 0, 0], [0, 0, 1, 1], [1, 1, 1, 1], [0, 0, 0, 0]]]
    assert_close(best, [[0.9, 0.7, 0.3, 0]])
    assert (classes.tolist(), valid.tolist()) == ([[0, 1, 0, 0]], [3])
