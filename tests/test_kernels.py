"""Sizes and layouts that reach each path through the generated kernels."""

import itertools

import numpy as np
import pytest

from samediff import SameDiff
from tests.support import assert_close, normal

PRODUCTS = [
    (7, 3, 2),
    (13, 33, 17),
    (50, 300, 48),
    (2, 257, 65),
    (129, 600, 530),
    (1500, 40, 31),
    (20, 3000, 50),
    (600, 70, 1024),
    (300, 300, 1),
    (1, 300, 300),
    (30, 1, 30),
]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("m", "k", "n"), PRODUCTS)
def test_matmul_in_every_layout(compiled, m, k, n, dtype):
    layouts = [
        (lambda rows, columns: (rows, columns), lambda x: x),
        (lambda rows, columns: (columns, rows), lambda x: x.T),
        (lambda rows, columns: (rows + 1, 2 * columns), lambda x: x[:0:-1, ::2]),
    ]
    for (shape_a, view_a), (shape_b, view_b), is_open in itertools.product(
        layouts, layouts, (False, True)
    ):
        values = normal(*shape_a(m, k), dtype=dtype), normal(*shape_b(k, n), seed=1, dtype=dtype)
        sd = SameDiff(compiled, dtype=dtype)
        a, b = (
            sd.placeholder(f"x{i}", (None, None) if is_open else v.shape)
            for i, v in enumerate(values)
        )
        (product,) = sd.compile([a, b], [view_a(a) @ view_b(b)])(*values)
        expected = view_a(values[0]).astype(float) @ view_b(values[1])
        assert_close(product, expected, 2e-4 if dtype == "float32" else 1e-11)


@pytest.mark.parametrize("shape", [(3000, 3, 70), (3, 3000, 17), (5, 2, 20_001)])
def test_reductions_along_all_axes(compiled, shape):
    sd, value = SameDiff(compiled), normal(*shape, dtype="float32")
    x = sd.placeholder("x", (None, *shape[1:]))
    choices = [axes for count in (1, 2, 3) for axes in itertools.combinations(range(3), count)]
    for name in ("sum", "max"):
        outputs = [getattr(sd, name)(x * 2, axes) for axes in choices]
        together = sd.compile([x], outputs)(value)
        for axes, output, shared in zip(choices, outputs, together, strict=True):
            expected = getattr(np, name)(2 * value.astype(float), axes)
            assert_close(shared, expected)
            assert_close(output.eval({x: value}), expected)


def test_long_float32_sums_stay_accurate(sd):
    count, tenth = 20_000_000, np.float32(0.1)
    x = sd.placeholder("x", (None, 2))
    outputs = [sd.sum(x), sd.sum(x, axis=0)[0], sd.mean(x)]
    total, column, mean = sd.compile([x], outputs)(np.full((count, 2), tenth))
    np.testing.assert_allclose([total / 2, column, mean * count], count * float(tenth), rtol=2e-7)


def test_a_weight_gradient_over_many_examples_stays_accurate(compiled):
    sd, count = SameDiff(compiled), 4_000_000
    x = sd.placeholder("x", (None, 3))
    product = (x.T @ x).eval({x: np.full((count, 3), 0.3, "float32")})
    np.testing.assert_allclose(product, count * 0.09, rtol=2e-5)


@pytest.mark.parametrize("widths", [(784, 300, 10), (33, 50, 50, 7), (5, 1100, 600, 1)])
@pytest.mark.parametrize("batch", [1, 37, 1000])
def test_the_gradients_of_a_network(compiled, widths, batch):
    results = []
    for backend in (compiled, "numpy"):
        sd = SameDiff(backend, seed=0)
        h = x = sd.placeholder("x", (None, widths[0]))
        for i, (before, after) in enumerate(itertools.pairwise(widths)):
            w, b = sd.var(f"w{i}", shape=(after, before)), sd.var(f"b{i}", shape=after, init="ones")
            h = sd.nn.tanh(sd.nn.linear(h, w, b))
        sd.set_loss_variables(sd.mean(h * h))
        results.append(sd.calculate_gradients({x: normal(batch, widths[0])}, [x, *sd.variables()]))
    for name, expected in results[1].items():
        assert_close(results[0][name] / abs(expected).max(), expected / abs(expected).max(), 1e-4)


def test_a_formula_with_more_operands_than_one_kernel_takes(compiled):
    sd, values = SameDiff(compiled), [normal(40, seed=i, dtype="float32") for i in range(90)]
    xs = [sd.placeholder(f"x{i}", (40,)) for i in range(90)]
    (total,) = sd.compile(xs, [sum(sd.nn.sigmoid(x) for x in xs)])(*values)
    assert_close(total, sum(1 / (1 + np.exp(-value)) for value in values))
