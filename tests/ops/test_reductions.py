"""Products, norms and moments at zeros, at ties and near the limits of float32."""

import numpy as np
import pytest

from samediff import DTypeError, SameDiff, ShapeError
from samediff.errors import ArgumentError, UsageError
from tests.support import assert_close, normal


def value_and_gradient(sd, function, values):
    x = sd.var("x", np.array(values, "float32"))
    y = function(sd, x)
    return sd.compile([], [y, *sd.gradients(y, [x])])()


@pytest.mark.parametrize(
    ("function", "x", "value", "gradient"),
    [
        (lambda sd, x: sd.norm2(x, 1), [[0, 0], [3, 4]], [0, 5], [[0, 0], [0.6, 0.8]]),
        (lambda sd, x: sd.norm2(x), [3e30, 4e30], 5e30, [0.6, 0.8]),
        (lambda sd, x: sd.norm2(x), [3e-30, 4e-30], 5e-30, [0.6, 0.8]),
        (lambda sd, x: sd.norm1(x), [0, 0], 0, [0, 0]),
        (lambda sd, x: sd.norm_max(x), [0, 0], 0, [0, 0]),
        (lambda sd, x: sd.norm_max(x), [3, 1, -3], 3, [0.5, 0, -0.5]),
        (lambda sd, x: sd.std(x), [0.1] * 7, 0, [0] * 7),
        (lambda sd, x: sd.std(x), [-1e30, 1e30], 1e30, [-0.5, 0.5]),
        (lambda sd, x: sd.variance(x), [1e6, 1e6 + 2], 1, [-1, 1]),
        (lambda sd, x: sd.math.standardize(x) * [1, 2, 3], [0.1] * 3, [0] * 3, [0] * 3),
        (lambda sd, x: sd.math.euclidean_distance(x, [1, 2]), [1, 2], 0, [0, 0]),
        (lambda sd, x: sd.math.cosine_similarity(x, [1, 2]), [0, 0], 0, [0, 0]),
        (lambda sd, x: sd.math.cosine_distance(x, [1, 0]), [3e30, 4e30], 0.4, [0, 0]),
        (lambda sd, x: sd.math.jaccard_distance(x, [0, 0]), [0, 0], 0, [0, 0]),
        (lambda sd, x: sd.math.clip_by_norm(x, 1), [0, 0], [0, 0], [1, 1]),
        (lambda sd, x: sd.math.clip_by_norm(x, 5), [3e30, 4e30], [3, 4], [0, 0]),
        (lambda sd, x: sd.math.logsumexp(x), [500, -500, -np.inf], 500, [1, 0, 0]),
        (lambda sd, x: sd.math.logsumexp(x), [-np.inf] * 2, -np.inf, [0, 0]),
        (lambda sd, x: sd.math.logsumexp(x), [np.inf, 1], np.inf, [0, 0]),
        (lambda sd, x: sd.math.entropy(x), [0, 1], 0, [0, -1]),
        (lambda sd, x: sd.prod(x), [2, 0, 3], 0, [0, 6, 0]),
        (lambda sd, x: sd.prod(x), [0, 2, 0], 0, [0, 0, 0]),
        (lambda sd, x: sd.prod(x), [0, 1, 1e30, 1e30], 0, [np.inf, 0, 0, 0]),
        (lambda sd, x: sd.cumprod(x), [2, 0, 3], [2, 0, 0], [1, 8, 0]),
        (lambda sd, x: sd.cumprod(x), [2, 0, 1e30, 1e30], [2, 0, 0, 0], [1, np.inf, 0, 0]),
    ],
)
def test_edge_gradients(cpu_sd, function, x, value, gradient):
    found = value_and_gradient(cpu_sd, function, x)
    assert_close(found[0], value)
    assert_close(found[1], gradient)


def test_hessians_of_products_at_two_zeros(cpu_sd):
    x = cpu_sd.var("x", [0.0, 5.0, 0.0])
    assert cpu_sd.hessian(cpu_sd.prod(x), x).eval().tolist() == [[0, 0, 5], [0, 0, 0], [5, 0, 0]]
    running = cpu_sd.sum(cpu_sd.cumprod(x))
    assert cpu_sd.hessian(running, x).eval().tolist() == [[0, 1, 5], [1, 0, 0], [5, 0, 0]]


def test_the_gradient_of_a_long_running_product(cpu_sd):
    values = np.exp(0.01 * normal(1001))
    expected = np.cumsum(np.cumprod(values)[::-1])[::-1] / values
    _, gradient = value_and_gradient(cpu_sd, lambda sd, x: sd.cumprod(x), values)
    assert_close(gradient, expected, 1e-4)


def test_a_long_running_sum_stays_accurate(cpu_sd):
    values = np.full(300_000, 0.1, "float32")
    assert_close(cpu_sd.cumsum(values).eval(), values[0] * np.arange(1, 300_001), 2e-7)


@pytest.mark.parametrize(
    ("declare", "error", "message"),
    [
        (lambda sd, x: sd.cumsum(x, 2), ShapeError, "axis 2 is out of range"),
        (lambda sd, x: sd.prod(x, (1, -1)), ShapeError, "distinct axes"),
        (lambda sd, x: sd.argmin(x[:0]), ShapeError, "expected elements"),
        (lambda sd, x: sd.math.first_index(x, (0, 1)), UsageError, "an integer for the axis"),
        (lambda sd, x: sd.dot(x, [1.0, 2.0]), ShapeError, "broadcast"),
        (lambda sd, x: sd.dot(x > 0, x > 1), DTypeError, "got bool"),
        (lambda sd, x: sd.std(x, ddof=0.5), UsageError, "an integer for ddof"),
        (lambda sd, x: sd.math.clip_by_norm(x, -1), ArgumentError, "0 or more, got -1"),
        (lambda sd, x: sd.math.entropy(x, base=1), ArgumentError, "other than 1"),
    ],
)
def test_mistakes_are_found_when_declared(declare, error, message):
    sd = SameDiff("numpy")
    with pytest.raises(error, match=message):
        declare(sd, sd.placeholder("x", (2, 3)))
