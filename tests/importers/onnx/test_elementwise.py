"""Arithmetic, logic, activations and products."""

import numpy as np
import pytest

from tests.importers.onnx.support import Const, check, evaluator
from tests.support import normal

X = normal(2, 3, dtype="float32") * 2
WHOLE = np.array([[-9, 9, 8], [-8, 0, -1]])
DIVISORS = np.array([4, -4, 2])


def test_integers_divide_towards_zero_and_mod_follows_its_attribute():
    a, b = np.array([-9, 9]), np.array([4, -4])
    check("Div", a, b, opset=14, expected=[np.array([-2, -2])])
    check("Mod", a, b, expected=[np.array([3, -3])])
    check("Mod", a, b, fmod=1, expected=[np.array([-1, 1])])


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "uint64"])
@pytest.mark.parametrize("given", [np.asarray, Const])
def test_integer_arithmetic_keeps_its_dtype(dtype, given):
    a, b = ((v if dtype[0] == "i" else abs(v)).astype(dtype) for v in (WHOLE, DIVISORS))
    for op_type in ("Div", "Mod", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Max", "Min"):
        check(op_type, given(a), given(b), shapes=["open"])
    check("Mod", given(a), given(b), fmod=1, shapes=["open"])
    check("BitwiseNot", given(a), shapes=["open"])


def test_clip_with_a_bound_left_out():
    x = np.float32([-5, 1, 9])
    check("Clip", x, None, np.float32(2), opset=13, expected=[np.float32([-5, 1, 2])])
    check("Clip", WHOLE, Const(-3), opset=12)


def test_old_clip_takes_bounds_that_its_dtype_cannot_hold():
    half, most = X.astype("float16"), float(np.finfo("float32").max)
    check("Clip", half, min=0.0, max=most, opset=7, expected=[np.maximum(half, 0)])


@pytest.mark.parametrize("base", ["float32", "float64", "int32", "int64"])
@pytest.mark.parametrize("exponent", ["float32", "float64", "int32", "int64"])
def test_a_power_has_the_dtype_of_its_base(base, exponent):
    bases, exponents = np.array([[-2], [-1], [1], [3]], base), np.array([-3, -2, 0, 5], exponent)
    check("Pow", bases, exponents, shapes=["open"])


def test_a_half_is_raised_to_an_exponent_that_it_cannot_hold():
    x, exponent = np.float16([-1, 1.001]), np.int64(2049)
    expected = (x.astype(float) ** 2049).astype("float16")
    check("Pow", x, exponent, expected=[expected], tolerance=1e-3)


@pytest.mark.parametrize(
    ("op_type", "opset", "attributes"),
    [
        ("Clip", 7, {"min": -0.5, "max": 1.0}),
        ("Clip", 10, {"max": 1.0}),
        ("Selu", 7, {}),
        ("Selu", 22, {"alpha": 2.0, "gamma": 0.5}),
        ("Celu", 12, {"alpha": 2.0}),
        ("Celu", 12, {"alpha": -2.0}),
        ("Elu", 7, {"alpha": 0.3}),
        ("LeakyRelu", 7, {"alpha": 1.5}),
        ("HardSigmoid", 7, {"alpha": 0.4, "beta": 0.1}),
        ("ThresholdedRelu", 10, {"alpha": 0.5}),
        ("Shrink", 9, {"bias": 0.25, "lambd": 1.0}),
        ("Gelu", 20, {"approximate": "tanh"}),
        ("Relu", 7, {}),
        ("Erf", 9, {}),
    ],
)
def test_activations(op_type, opset, attributes):
    check(op_type, X, opset=opset, gradient=True, shapes=["open"], **attributes)


@pytest.mark.parametrize("op_type", ["Expm1", "Log1p", "Swish"])
def test_the_newest_functions(op_type):
    check(op_type, abs(X), opset=29, reference=evaluator, gradient=True, shapes=["open"])


def test_activations_of_integers():
    whole = WHOLE.astype("int32")
    check("Relu", whole, opset=14)
    check("Shrink", whole, bias=1.5, lambd=1.5)
    check("PRelu", whole, whole[0], reference=evaluator)


@pytest.mark.parametrize("op_type", ["Max", "Min", "Sum", "Mean"])
@pytest.mark.parametrize("count", [1, 3])
def test_any_number_of_operands(op_type, count):
    check(op_type, *[X, X[:1] + 0.3, X[:, :1] - 0.2][:count], opset=8, gradient=True)


@pytest.mark.parametrize("negative", [0, 1])
@pytest.mark.parametrize("positive", [0, 1])
def test_infinities_by_sign(negative, positive):
    x = np.float32([-np.inf, np.nan, 0, np.inf])
    check("IsInf", x, detect_negative=negative, detect_positive=positive, shapes=["open"])


@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
def test_shifts(direction):
    check("BitShift", np.uint8([1, 200, 77]), np.uint8([[0], [3]]), direction=direction)


@pytest.mark.parametrize("bias", [None, (), (4,), (2, 1), (2, 4)])
@pytest.mark.parametrize(
    "attributes", [{}, {"transB": 1}, {"transA": 1, "transB": 1, "alpha": 0.5, "beta": -2.0}]
)
def test_gemm(bias, attributes):
    a, b = X, normal(3, 4, dtype="float32")
    a, b = a.T if "transA" in attributes else a, b.T if "transB" in attributes else b
    c = None if bias is None else np.asarray(normal(*bias, dtype="float32"))
    check("Gemm", a, b, c, gradient=bias == (4,), shapes=["fixed", "unknown"], **attributes)


def test_gemm_of_integers_and_with_a_bias_that_does_not_count():
    check("Gemm", WHOLE, WHOLE, WHOLE[:, 0], transB=1, alpha=2.0, reference=evaluator)
    check("Gemm", X, X.T, np.float32(np.nan), beta=0.0, expected=[X @ X.T])
