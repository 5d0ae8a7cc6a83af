"""Accuracy over the whole range, gradients at kinks and at infinity, and refused arguments."""

import functools
import operator

import ml_dtypes
import mpmath
import numpy as np
import pytest

from samediff import SameDiff
from samediff.errors import ArgumentError, DTypeError, ShapeError
from tests.support import assert_close, normal

INF = np.inf

# The exact function, the most ulps that it may be off, and the range on which that holds.
ACCURACY = {
    "tan": (mpmath.tan, 4, -INF, INF),
    "atan": (mpmath.atan, 4, -INF, INF),
    "asin": (mpmath.asin, 4, -1, 1),
    "acos": (mpmath.acos, 4, -1, 1),
    "sinh": (mpmath.sinh, 4, -800, 800),
    "cosh": (mpmath.cosh, 4, -800, 800),
    "asinh": (mpmath.asinh, 4, -INF, INF),
    "acosh": (mpmath.acosh, 4, 1, INF),
    "atanh": (mpmath.atanh, 4, -1, 1),
    "erfc": (mpmath.erfc, 6, -30, 30),
    "lgamma": (mpmath.loggamma, 8, 0, INF),
    "digamma": (mpmath.digamma, 4, 0, INF),
}


def samples(dtype):
    """Of every magnitude, where the functions bend, and around their zeros and their overflow."""
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    sizes = np.exp2(np.linspace(limits.minexp - limits.nmant, limits.maxexp - 0.01, 40))
    bends = [rng.uniform(0, end, 40) for end in (1, 3, 11, 28)]
    marks = np.add.outer([1, 1.461632, 2, np.log(limits.max) + 0.6], [-1e-3, -1e-6, 1e-6, 0.2])
    x = np.concatenate([sizes, *bends, marks.ravel()])
    return np.concatenate([x, -x[::3]]).astype(dtype)


@functools.cache
def exact_values(name, dtype):
    function, _, low, high = ACCURACY[name]
    x = samples(dtype)
    x = x[(low < x) & (x < high)]
    with mpmath.workprec(100), np.errstate(over="ignore"):
        return x, np.array([float(function(value)) for value in x.tolist()]).astype(dtype)


def fed(sd, *values, dtype="float32"):
    """Placeholders and their feeds, since constants would be folded on NumPy."""
    arrays = [np.asarray(value, dtype) for value in values]
    xs = [sd.placeholder(f"x{i}", a.shape, dtype) for i, a in enumerate(arrays)]
    return xs, dict(zip(xs, arrays, strict=True))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ACCURACY)
def test_accuracy(cpu_sd, name, dtype):
    values, expected = exact_values(name, dtype)
    xs, feeds = fed(cpu_sd, values, dtype=dtype)
    actual = getattr(cpu_sd.math, name)(*xs).eval(feeds)
    np.testing.assert_array_max_ulp(actual, expected, ACCURACY[name][1])


@pytest.mark.parametrize("name", ["atan2", "hypot"])
def test_accuracy_of_pairs(cpu_sd, name):
    a = samples("float32")
    xs, feeds = fed(cpu_sd, a[:, None], a)
    with np.errstate(over="ignore"):
        expected = getattr(np, name)(a[:, None].astype(float), a.astype(float)).astype("float32")
    np.testing.assert_array_max_ulp(getattr(cpu_sd.math, name)(*xs).eval(feeds), expected, 4)


def test_signed_zeros_are_kept(cpu_sd):
    (x,), feeds = fed(cpu_sd, [0.0, -0.0])
    names = ["tan", "atan", "asin", "sinh", "asinh", "atanh", "ceil", "trunc", "round"]
    ys = [getattr(cpu_sd.math, name)(x) for name in names]
    ys += [cpu_sd.math.fmod(x, -2), cpu_sd.math.atan2(x, 1)]
    assert (np.signbit(cpu_sd.stack(ys).eval(feeds)) == [False, True]).all()


def test_lgamma_has_derivatives_of_any_order():
    sd, values = SameDiff("numpy"), [-7.75, -0.4, 1e-3, 1.5, 30.0, 1e6]
    (x,), feeds = fed(sd, values, dtype="float64")
    y = sd.math.lgamma(x)
    for order in range(8):
        (y,) = sd.gradients(y, [x])
        expected = [float(mpmath.polygamma(order, value)) for value in values]
        np.testing.assert_allclose(y.eval(feeds), expected, 1e-14)


def test_gelu_keeps_its_tail_and_can_be_approximated(cpu_sd):
    (x,), feeds = fed(cpu_sd, [-10, 1], dtype="float64")
    exact = [float(value * mpmath.ncdf(value)) for value in (-10, 1)]
    np.testing.assert_allclose(cpu_sd.nn.gelu(x).eval(feeds), exact, 1e-13)
    rough = cpu_sd.nn.gelu(x, approximate="tanh")
    assert_close(rough.eval(feeds), [0, 0.84119199], 1e-8)
    assert_close(cpu_sd.gradients(rough, [x])[0].eval(feeds), [0, 1.08296408], 1e-8)


ENDS = [-INF, -1e30, 1e30, INF]
GRADIENTS = [
    *((f"nn.{name}", [ENDS], [[0, 0, 1, 1]]) for name in ("gelu", "swish", "mish", "hard_swish")),
    ("nn.elu", [[*ENDS, 0]], [[0, 0, 1, 1, 1]]),
    ("nn.log_sigmoid", [[*ENDS, 0]], [[1, 1, 0, 0, 0.5]]),
    ("nn.leaky_relu", [[*ENDS, 0]], [[0.01, 0.01, 1, 1, 0.01]]),
    ("nn.prelu", [[-2, 0, INF], [3, 3, 3]], [[3, 3, 1], [-2, 0, 0]]),
    ("nn.relu6", [[0, 3, 6]], [[0, 1, 0]]),
    ("nn.rectified_tanh", [[-1, 0, 1e-9]], [[0, 0, 1]]),
    ("nn.hard_tanh", [[-2, -1, 1, 2]], [[0, 1, 1, 0]]),
    ("nn.hard_sigmoid", [[-3, -2.5, 2.5, 3]], [[0, 0.2, 0.2, 0]]),
    ("math.clip", [[0, 1, 2, 3], 1, 2], [[0, 1, 1, 0], 1, 1]),
    ("math.divide_no_nan", [[0, 1, INF, 6], [0, 0, 0, 2]], [[0, 0, 0, 0.5], [0, 0, 0, -1.5]]),
    ("math.fmod", [[0, -7, 1], [2, 2, 0.1]], [[1, 1, 1], [0, 3, -9]]),
    ("math.hypot", [[0, 3e30, INF], [0, 4e30, 1]], [[0, 0.6, 1], [0, 0.8, 0]]),
    ("math.atan2", [[0, 1e-30, INF], [0, 1e-30, 1]], [[0, 5e29, 0], [0, -5e29, 0]]),
    ("math.logaddexp", [[-INF, -INF, 900], [-INF, 0, 900]], [[0.5, 0, 0.5], [0.5, 1, 0.5]]),
    ("math.asinh", [[*ENDS, 0]], [[0, 1e-30, 1e-30, 0, 1]]),
    ("math.acosh", [[1, 1e30, INF]], [[INF, 1e-30, 0]]),
    ("math.atan", [ENDS], [[0, 0, 0, 0]]),
    ("math.rsqrt", [[0, INF]], [[-INF, 0]]),
    ("math.nan_to_num", [[np.nan, INF, 1]], [[0, 0, 1]]),
]


@pytest.mark.parametrize(("name", "values", "expected"), GRADIENTS, ids=[g[0] for g in GRADIENTS])
def test_gradients_at_edges(cpu_sd, name, values, expected):
    xs, feeds = fed(cpu_sd, *values)
    slopes = cpu_sd.gradients(operator.attrgetter(name)(cpu_sd)(*xs), xs)
    for slope, wanted in zip(slopes, expected, strict=True):
        np.testing.assert_allclose(slope.eval(feeds), wanted, 1e-6)


@pytest.mark.parametrize("name", ["asin", "acos", "acosh", "atanh", "rsqrt", "lgamma"])
def test_a_branch_outside_the_domain_leaks_no_nan(cpu_sd, name):
    (x,), feeds = fed(cpu_sd, [-3, -1])
    (slope,) = cpu_sd.gradients(cpu_sd.where(x > 0, getattr(cpu_sd.math, name)(x), x), [x])
    assert slope.eval(feeds).tolist() == [1, 1]


def test_second_derivatives_where_the_formulas_have_kinks(cpu_sd):
    (x,), feeds = fed(cpu_sd, 0)
    math, nn = cpu_sd.math, cpu_sd.nn
    expected = {math.cosh(x): 1, math.logaddexp(x, 0): 0.25, math.hypot(x, 2): 0.5}
    expected |= {nn.swish(x): 0.5, nn.mish(x): 0.64, nn.log_sigmoid(x): -0.25}
    for y, curvature in expected.items():
        assert_close(cpu_sd.hessian(y, x).eval(feeds), curvature)


def test_a_tie_among_many_goes_to_the_first(cpu_sd):
    xs, feeds = fed(cpu_sd, 1, 2, 2)
    slopes = cpu_sd.gradients(cpu_sd.math.maximum_n(xs), xs)
    assert [slope.eval(feeds) for slope in slopes] == [0, 1, 0]
    assert cpu_sd.math.argmax_n(xs).eval(feeds) == 1
    assert cpu_sd.math.argmax_n(xs[:1]).eval(feeds) == 0


@pytest.mark.parametrize("name", ["math.asinh", "nn.mish", "nn.swish", "math.digamma"])
def test_gradients_do_not_overflow_16_bits(cpu_sd, name):
    (x,), feeds = fed(cpu_sd, 400 * abs(normal(8)), dtype="float16")
    function = operator.attrgetter(name)(cpu_sd)
    narrow, wide = (cpu_sd.gradients(function(v), [x])[0] for v in (x, cpu_sd.cast(x, "float32")))
    np.testing.assert_allclose(narrow.eval(feeds), wide.eval(feeds), 4e-3)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_nan_to_num_gives_the_extremes_of_the_dtype(cpu_sd, dtype):
    xs, feeds = fed(cpu_sd, [-INF, np.nan, INF], dtype=dtype)
    largest = float(ml_dtypes.finfo(dtype).max)
    assert cpu_sd.math.nan_to_num(*xs).eval(feeds).tolist() == [-largest, 0, largest]


@pytest.mark.parametrize(
    ("declare", "error", "message"),
    [
        (lambda sd: sd.math.add_n([]), ArgumentError, "at least one tensor"),
        (lambda sd: sd.math.mean_n([[1, 2], [1, 2, 3]]), ShapeError, "mean_n"),
        (lambda sd: sd.math.polygamma(-1, 2.0), ArgumentError, "order from 0 to 100, got -1"),
        (lambda sd: sd.math.isclose(1, 1, rtol=-1), ArgumentError, "tolerances of 0 or more"),
        (lambda sd: sd.nn.gelu(1.0, approximate="fast"), ArgumentError, "got 'fast'"),
        (lambda sd: sd.nn.crelu([1.0], axis=1), ShapeError, "axis"),
        (lambda sd: sd.nn.elu(np.arange(2)), DTypeError, "floating-point"),
        (lambda sd: sd.bitwise.popcount(1.5), DTypeError, "integer"),
        (lambda sd: sd.bitwise.rotate_left(1, 0.5), DTypeError, "integer"),
    ],
)
def test_bad_arguments(declare, error, message):
    with pytest.raises(error, match=message):
        declare(SameDiff("numpy"))
