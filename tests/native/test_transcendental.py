"""The generated elementary functions, in units in the last place of mpmath's values."""

import mpmath
import numpy as np
import pytest
import scipy.special

from samediff import SameDiff

MOST_ULPS = 4
FUNCTIONS = ["exp", "expm1", "log", "log1p", "tanh", "sin", "cos", "erf", "sqrt"]


def samples(dtype, count):
    """Of every magnitude from the subnormal up, and densely where the functions bend."""
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    sizes = np.exp2(rng.uniform(limits.minexp - limits.nmant, limits.maxexp - 0.01, count))
    scale = np.log(limits.max)
    near = [rng.uniform(-r, r, count) for r in (1.2, 7, 1.06 * scale, 2e6)]
    turns = np.arange(count // 4) * (np.pi / 2)
    return np.concatenate([sizes, -sizes, *near, turns, 1 + rng.normal(size=count) * 1e-4]).astype(
        dtype
    )


def native(name, *values):
    sd = SameDiff("native")
    xs = [sd.placeholder(f"x{i}", (None,), value.dtype) for i, value in enumerate(values)]
    return sd.compile(xs, [getattr(sd.math, name)(*xs)])(*values)[0]


def in_double(name, *values):
    with np.errstate(all="ignore"):
        function = scipy.special.erf if name == "erf" else getattr(np, name)
        return function(*(value.astype("float64") for value in values))


def assert_ulps(actual, exact, dtype):
    with np.errstate(all="ignore"):
        rounded = np.array([float(value) for value in exact]).astype(dtype)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(actual[~finite], rounded[~finite])
    errors = abs(actual[finite].astype(exact.dtype) - exact[finite]) / np.spacing(
        abs(rounded[finite])
    )
    assert errors.max() <= MOST_ULPS


@pytest.mark.parametrize("name", FUNCTIONS)
def test_float32(name):
    x = samples("float32", 100_000)
    assert_ulps(native(name, x), in_double(name, x), "float32")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_float64(name):
    x = samples("float64", 600)
    rough = in_double(name, x)
    x = x[np.isfinite(rough) & ((abs(x) < 800) | (name in ("log", "log1p", "sin", "cos", "sqrt")))]
    with mpmath.workprec(120):
        exact = np.array([getattr(mpmath, name)(mpmath.mpf(value)) for value in x.tolist()], object)
        assert_ulps(native(name, x), exact, "float64")


def test_float32_pow():
    rng = np.random.default_rng(0)
    a = samples("float32", 20_000)
    b = (rng.normal(size=a.size) * rng.choice([0.1, 3, 100], a.size)).astype("float32")
    b[::3] = b[::3].round()
    assert_ulps(native("pow", a, b), in_double("pow", a, b), "float32")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_mod_is_exact(dtype):
    rng, b = np.random.default_rng(0), samples(dtype, 5000)
    with np.errstate(all="ignore"):
        multiples = (b * rng.integers(-(2**20), 2**20, b.size)).astype(dtype)
        for a in (rng.permutation(b), multiples, np.nextafter(multiples, 0)):
            np.testing.assert_array_equal(native("mod", a, b), np.mod(a, b))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_special_values(name, dtype):
    huge, tiny = np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal
    x = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -1, huge, -huge, tiny, -tiny], dtype)
    with np.errstate(over="ignore"):
        actual, expected = native(name, x), in_double(name, x).astype(dtype)
    np.testing.assert_allclose(actual, expected, rtol=1e-6)
    known = ~np.isnan(expected)
    assert (np.signbit(actual[known]) == np.signbit(expected[known])).all()
