"""Arithmetic, reductions, matrices and transforms, against NumPy and SciPy."""

import numpy as np
import pytest
import scipy.linalg
from scipy import special
from tensorboard.compat.proto import attr_value_pb2

from samediff import UnsupportedOpError, check_gradients
from tests.importers.tensorflow.support import const, import_op, load, node, placeholder, run_op
from tests.support import assert_close, normal

X, NOTHING = normal(3, 4), np.zeros((0, 2))
POSITIVE, SQUARE = abs(X) + 0.2, normal(3, 3) + 4 * np.eye(3)
FRACTIONS = POSITIVE / (1 + POSITIVE)
MIRRORED = np.tril(SQUARE) + np.tril(SQUARE, -1).T
A, B = np.int32([-9, 9]), np.int32([4, -4])
GRID = np.arange(1, 7, dtype="int32").reshape(2, 3)
COMPLEX = attr_value_pb2.AttrValue(type="DT_COMPLEX128")


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "expected"),
    [
        ("Div", [A, B], {}, np.int32([-2, -2])),
        ("FloorDiv", [A, B], {}, np.int32([-3, -3])),
        ("FloorMod", [A, B], {}, np.int32([3, -3])),
        ("Mod", [A, B], {}, np.int32([-1, 1])),
        ("FloorDiv", [np.array(1.0), np.array(0.1)], {}, np.array(10.0)),
        ("Cast", [np.array([-1.5, 300])], {"DstT": np.uint8}, np.uint8([255, 44])),
        ("ArgMin", [np.array([np.nan, 2, 1]), 0], {}, np.int64(2)),
        ("Round", [A], {}, A),
        (
            "LeftShift",
            [np.array([1, 1], "uint8"), np.array([3, 9], "uint8")],
            {},
            np.uint8([8, 128]),
        ),
        ("PopulationCount", [A], {}, np.uint8([31, 2])),
        (
            "CompareAndBitpack",
            [normal(2, 16), np.float64(0)],
            {},
            np.packbits(normal(2, 16) > 0, 1),
        ),
        ("AccumulateNV2", [X, X], {}, 2 * X),
        ("Xlogy", [np.array([0.0, 2]), np.array([0.0, 3])], {}, special.xlogy([0, 2], [0, 3])),
        ("Select", [X[:, 0] > 0, X, -X], {}, np.where(X[:, :1] > 0, X, -X)),
        (
            "Cast",
            [np.array(1 - 2.0**-30)],
            {"DstT": np.float16, "Truncate": True},
            np.float16(1 - 2.0**-11),
        ),
        ("Max", [NOTHING, 0], {}, np.full(2, -np.inf)),
        ("Min", [NOTHING.astype("int8"), 0], {}, np.int8([127, 127])),
        ("Mean", [np.int32([[-7, 2]]), np.int32([1])], {"keep_dims": True}, np.int32([[-2]])),
        ("Sum", [np.int8([100, 100]), 0], {}, np.int8(-56)),
        ("Prod", [X, np.int32([])], {}, X),
        ("ArgMax", [X, -1], {"output_type": np.int32}, np.int32(X.argmax(-1))),
        (
            "Cumsum",
            [GRID, 1],
            {"exclusive": True, "reverse": True},
            np.int32([[5, 3, 0], [11, 6, 0]]),
        ),
        ("CumulativeLogsumexp", [X * 500, 1], {}, np.logaddexp.accumulate(X * 500, 1)),
        ("NthElement", [X, 1], {}, np.sort(X)[:, 1]),
        ("Polygamma", [np.arange(4.0), POSITIVE], {}, special.polygamma(np.arange(4), POSITIVE)),
        ("Igammac", [np.ones(4), POSITIVE], {}, np.exp(-POSITIVE)),
        ("MatMul", [X, X], {"transpose_a": True}, X.T @ X),
        ("BatchMatMulV3", [np.int8([[100]])] * 2, {"Tout": np.int32}, np.int32([[10000]])),
        (
            "MatrixTriangularSolve",
            [SQUARE, X],
            {"adjoint": True},
            scipy.linalg.solve(np.tril(SQUARE).T, X),
        ),
        ("Cholesky", [SQUARE], {}, scipy.linalg.cholesky(MIRRORED, lower=True)),
        ("Svd", [X], {"compute_uv": False}, scipy.linalg.svdvals(X)),
        ("MatrixDiagPartV3", [GRID, [-1, 2], 0], {}, np.int32([[0, 3], [2, 6], [1, 5], [4, 0]])),
        ("MatrixDiagPartV2", [GRID, [1, 2], 9], {}, np.int32([[3, 9], [2, 6]])),
        ("MatrixSetDiagV3", [GRID, -GRID[:, :2], [1, 2]], {}, np.int32([[1, -4, -2], [4, 5, -5]])),
        ("MatrixDiagV3", [A, 1, -1, -1, 7], {}, np.int32([[7, -9, 7], [7, 7, 9], [7, 7, 7]])),
        (
            "FakeQuantWithMinMaxArgs",
            [np.float32([-9, 0.4, 0.6, 9])],
            {"min": -1.2, "max": 1.8, "num_bits": 2},
            np.float32([-1, 0, 1, 2]),
        ),
    ],
)
def test_values(op, inputs, attributes, expected):
    got = run_op(op, *inputs, **attributes)
    assert got.dtype == expected.dtype
    assert_close(got, expected, 1e-7)


def test_lu_gives_the_rows_that_its_triangles_multiply_to():
    a = normal(4, 4)
    packed, rows = run_op("Lu", a, results=2)
    assert_close((np.tril(packed, -1) + np.eye(4)) @ np.triu(packed), a[rows])


@pytest.mark.parametrize(
    ("op", "inputs"),
    [
        ("Igamma", [POSITIVE * 3, POSITIVE[::-1]]),
        ("Igammac", [POSITIVE * 3, POSITIVE[::-1]]),
        ("Betainc", [POSITIVE, POSITIVE[::-1], FRACTIONS]),
        ("Zeta", [POSITIVE + 1, POSITIVE[::-1]]),
        ("Erfinv", [FRACTIONS]),
        ("Ndtri", [FRACTIONS]),
    ],
)
def test_special_functions_have_gradients_by_all_inputs(op, inputs):
    sd, feeds = import_op(op, *inputs)
    assert check_gradients(sd, feeds, sd["y"], list(feeds))


def test_a_second_derivative_by_a_parameter_is_refused():
    sd, _ = import_op("Igamma", POSITIVE, POSITIVE)
    with pytest.raises(UnsupportedOpError, match="only a first derivative by its parameters"):
        sd.gradients(sd.gradients("y", ["x0"])[0], ["x0"])


def test_fake_quantisation_passes_gradients_to_the_input_or_to_the_end_it_exceeds():
    x, low, high = (np.array(v, "float32") for v in ([-9, -8, 0.4, 9], -1, 2))
    sd, feeds = import_op("FakeQuantWithMinMaxVars", x, low, high, num_bits=2)
    slopes = sd.output(feeds, sd.gradients("y", list(feeds)))
    assert [slope.tolist() for slope in slopes.values()] == [[0, 0, 1, 0], 2, 1]


SPECTRUM = [
    placeholder("x", (None, 4), np.float64),
    const("length", [6]),
    const("axis", -1),
    node("RFFT", "z", "x length", Tcomplex=COMPLEX),
    node("Mul", "squares", "z z", T=COMPLEX),
    node("Sum", "total", "squares axis", T=COMPLEX),
    node("ComplexAbs", "y", "total", T=COMPLEX),
    node("Tanh", "unheard", "z", T=COMPLEX),
    node("Real", "part", "unheard", T=COMPLEX),
]


def test_complex_numbers_may_lead_to_real_ones():
    sd = load(*SPECTRUM, outputs="y")
    assert_close(sd.output({"x": X})["y"], abs((np.fft.rfft(X, 6) ** 2).sum(-1)))
    assert check_gradients(sd, {"x": X}, sd["y"], ["x"])


@pytest.mark.parametrize(
    ("output", "problem"), [("total", "'total' is complex"), ("part", "Tanh with complex T")]
)
def test_other_uses_of_complex_numbers_are_refused(output, problem):
    with pytest.raises(UnsupportedOpError, match=problem):
        load(*SPECTRUM, outputs=output)
