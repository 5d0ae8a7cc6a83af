"""Shapes, slices, indices, segments and counts, against NumPy."""

import numpy as np
import pytest

from samediff import ArgumentError, OutOfRangeError, ShapeError, check_gradients
from tests.importers.tensorflow.support import (
    const,
    import_op,
    load,
    node,
    open_sizes,
    placeholder,
    run_op,
)
from tests.support import assert_close, counting_plans, normal

X, CUBE = normal(3, 4, dtype="float32"), normal(2, 3, 4, dtype="float32")
LOWEST = np.finfo("float32").min


def ints(values, dtype="int32"):
    return np.array(values, dtype)


def assert_same(got, want):
    np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "expected"),
    [
        ("Shape", [CUBE], {}, ints([2, 3, 4])),
        ("Size", [CUBE], {"out_type": np.int64}, ints(24, "int64")),
        ("BroadcastArgs", [ints([2, 1, 0]), [5, 1]], {}, ints([2, 5, 0])),
        ("Reshape", [X[:0], [0, 2, -1]], {}, X[:0].reshape(0, 2, 2)),
        ("Squeeze", [X[None, :, :1]], {}, X[:, 0]),
        ("Transpose", [CUBE, ints([2, 0, 1])], {}, CUBE.transpose(2, 0, 1)),
        ("ConcatV2", [X, X[:, :1], ints(-1)], {}, np.hstack([X, X[:, :1]])),
        (
            "MirrorPad",
            [X, [[2, 0], [1, 3]]],
            {"mode": "REFLECT"},
            np.pad(X, [[2, 0], [1, 3]], "reflect"),
        ),
        ("Roll", [X, ints([1, -1, 2]), [1, 0, -1]], {}, np.roll(X, (-1, 3), (0, 1))),
        ("Fill", [ints([2, 1]), 7], {}, ints([[7], [7]])),
        ("Range", [ints(7), -3, ints(-4)], {}, ints([7, 3, -1])),
        ("Range", [0.0, 0.3, 0.1], {}, np.arange(3, dtype="float32") * np.float32(0.1)),
        ("OneHot", [ints([1, -1, 2]), 2, 5, 0], {"axis": 0}, ints([[0, 0, 0], [5, 0, 0]])),
        ("Slice", [CUBE, ints([1, 0, 1]), [1, -1, 2]], {}, CUBE[1:, :, 1:3]),
        (
            "StridedSlice",
            [X, [0] * 3, [0] * 3, [1] * 3],
            {"ellipsis_mask": 1, "new_axis_mask": 6},
            X[..., None, None],
        ),
        (
            "StridedSlice",
            [X, ints([-1, 1]), [0, 0], [1, -1]],
            {"shrink_axis_mask": 1, "end_mask": 2},
            X[-1, 1::-1],
        ),
        (
            "GatherV2",
            [CUBE, ints([[3], [0]]), -1],
            {"batch_dims": 1},
            np.stack([CUBE[0][:, [3]], CUBE[1][:, [0]]]),
        ),
        (
            "GatherNd",
            [ints([[1, 2]]), ints([[0, 1], [-1, 0], [0, 2]])],
            {"bad_indices_policy": "IGNORE"},
            ints([2, 0, 0]),
        ),
        ("ScatterNd", [ints([[2], [0], [2]]), ints([1, 2, 4]), [3]], {}, ints([2, 0, 5])),
        ("TensorScatterSub", [ints([5, 5]), [[1], [1]], [1, 2]], {}, ints([5, 2])),
        ("Where", [X > 0], {}, np.argwhere(X > 0)),
        (
            "UnravelIndex",
            [ints([7, 23]), [2, 3, 4]],
            {},
            ints(np.unravel_index([7, 23], (2, 3, 4))),
        ),
        (
            "UnsortedSegmentMax",
            [X[:, 0], ints([1, -1, 1]), 2],
            {},
            np.float32([LOWEST, X[::2, 0].max()]),
        ),
        ("SegmentMaxV2", [ints([3, 4]), [0, 0], 2], {}, ints([4, -(2**31)])),
        ("SegmentMin", [ints([3, 4, 5]), ints([0, 2, 2])], {}, ints([3, 0, 4])),
        ("SegmentMean", [ints([-3, -4, 5]), [0, 0, 2]], {}, ints([-3, 0, 5])),
        ("SparseToDense", [ints([1, 3]), [4], 2, 9], {}, ints([9, 2, 9, 2])),
        ("Bincount", [ints([1, 9, 1, 0]), 3, ints([])], {}, ints([1, 2, 0])),
        ("HistogramFixedWidth", [ints([-9, 0, 3, 4, 99]), [0, 6], 3], {}, ints([2, 1, 2])),
        ("Bitcast", [X], {"type": np.uint8}, X[..., None].view("uint8")),
        ("Bitcast", [X.reshape(6, 2)], {"type": np.int64}, X.view("int64").ravel()),
    ],
)
def test_values(op, inputs, attributes, expected):
    assert_same(run_op(op, *inputs, **attributes), expected)


def test_unique_keeps_the_order_and_every_nan():
    values, places, counts = run_op(
        "UniqueWithCounts", np.float32([3, np.nan, 1, 3, np.nan]), results=3
    )
    assert_same(values, np.float32([3, np.nan, 1, np.nan]))
    assert_same(places, ints([0, 1, 2, 0, 3]))
    assert_same(counts, ints([2, 1, 1, 1]))


def test_ragged_ranges():
    splits, values = run_op("RaggedRange", ints([0, 5, 9]), ints([3, 2, 1]), [2, 1, -3], results=2)
    assert_same(splits, ints([0, 2, 2, 5], "int64"))
    assert_same(values, ints([0, 2, 9, 6, 3]))


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("Slice", [[1, 0, 1], [1, 2, 2]], {}),
        ("GatherV2", [ints([[3], [0]]), 2], {"batch_dims": 1}),
        ("Max", [[0, 2]], {}),
        ("SegmentMax", [ints([1, 1])], {}),
    ],
)
def test_gradients_with_open_sizes(op, inputs, attributes):
    sd, feeds = import_op(op, CUBE.astype(float), *inputs, declared=open_sizes, **attributes)
    assert check_gradients(sd, feeds, sd["y"], ["x0"])


@pytest.mark.parametrize(
    ("op", "inputs", "error", "problem"),
    [
        ("GatherV2", [X, ints([-1]), 0], OutOfRangeError, "0 or more, got -1"),
        ("GatherNd", [X, ints([[3, 0]])], OutOfRangeError, "index 3 is out of range"),
        ("Slice", [X, [2, 0], [2, 1]], ShapeError, r"within the shape \(3, 4\)"),
        ("UnsortedSegmentSum", [X, ints([0, 1, 2]), 2], OutOfRangeError, "segment id 2 "),
        ("Range", [0, 3, ints(0)], ArgumentError, "delta that is not 0"),
        ("ExpandDims", [X, [0, 1]], ShapeError, "one number for the axis"),
    ],
)
def test_bad_input_is_named(op, inputs, error, problem):
    with pytest.raises(error, match=problem):
        run_op(op, *inputs, declarations=[open_sizes])


def test_shape_arithmetic_in_int32_keeps_the_rank_and_takes_one_plan(cpu_sd):
    nodes = [
        placeholder("x", (None, None, 4)),
        *(const(f"{n}", n) for n in (0, 1, 2)),
        node("Shape", "shape", "x"),
        node("Unpack", "sizes", "shape", num=3),
        node("Range", "axes", "0 2 1"),
        node("GatherV2", "leading", "shape axes 0"),
        node("Prod", "count", "leading 0"),
        node("FloorDiv", "half", "sizes:2 2"),
        node("Pack", "wanted", "count half 2"),
        node("Reshape", "rows", "x wanted"),
        node("Range", "steps", "0 count 1"),
        node("Cast", "places", "steps", DstT=np.float32),
        node("Transpose", "columns", "rows order"),
        const("order", [1, 2, 0]),
        node("AddV2", "y", "columns places"),
    ]
    sd = load(*nodes, outputs="y", backend=cpu_sd.backend)
    assert sd["y"].shape == (2, 2, None)
    with counting_plans() as plans:
        for x in (CUBE, normal(5, 7, 4, dtype="float32")):
            columns = x.reshape(-1, 2, 2).transpose(1, 2, 0)
            assert_close(sd.output({"x": x})["y"], columns + np.arange(columns.shape[-1]))
    assert len(plans) == 1
