"""Sizes and layouts that reach each path through the generated kernels."""

import itertools

import numpy as np
import pytest

from samediff import SameDiff
from tests.ops.records.core import correlate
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


@pytest.mark.parametrize("dtype", ["float32", "int64", "bool"])
@pytest.mark.parametrize("shape", [(3, 37, 50), (300, 2, 515), (2, 16, 16)])
def test_copies_that_reorder_and_skip(compiled, shape, dtype):
    sd, value = SameDiff(compiled), (normal(*shape) * 9).astype("int64").astype(dtype)
    x = sd.placeholder("x", (None, *shape[1:]), dtype)
    for axes in itertools.permutations(range(3)):
        assert_close(sd.transpose(x, axes).eval({x: value}), value.transpose(axes), 0)
    for step in (-1, 2, 3, 4, 5):
        assert_close(x[..., 1::step].eval({x: value}), value[..., 1::step], 0)
        assert_close(x[1:, :, ::step].T.eval({x: value}), value[1:, :, ::step].T, 0)


@pytest.mark.parametrize("step", [-1, 2, 3, 4])
@pytest.mark.parametrize("length", [5, 64, 301])
def test_stores_that_skip(compiled, step, length):
    sd, value = SameDiff(compiled), normal(3, length, dtype="float32")
    x, expected = sd.placeholder("x", (None, length)), np.zeros_like(value)
    expected[1:, ::step] = 2 * value[1:, ::step]
    assert_close(sd.gradients(x[1:, ::step] ** 2, [x])[0].eval({x: value}), expected)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("shape", [(300, 3, 700), (5, 900, 3)])
def test_running_totals_and_rows_at_indices(compiled, shape, axis):
    value, ids = 1 + normal(*shape) / 50, np.arange(shape[axis]) * 7 % 4
    results = []
    for backend in (compiled, "numpy"):
        sd = SameDiff(backend, dtype="float64")
        x = sd.placeholder("x", (None, *shape[1:]))
        ys = [
            sd.cumsum(x, axis, exclusive=True, reverse=True),
            sd.cumprod(x, axis),
            *(sd.scatter(x, ids % 3, x, axis, kind) for kind in ("sum", "prod", "max")),
        ]
        results.append(sd.compile([x], [*ys, *(sd.gradients(y, [x])[0] for y in ys)])(value))
    for result, expected in zip(*results, strict=True):
        assert_close(result, expected, 1e-10)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("shape", [(2, 8, 40, 101), (3, 4, 15, 16), (9, 4, 5, 4)])
def test_convolutions_by_rows_by_images_and_whole(compiled, shape, stride):
    value, kernel = normal(*shape), normal(6, shape[1] // 2, 5, 3)
    sd, options = SameDiff(compiled, dtype="float64"), {"stride": stride, "padding": 1, "groups": 2}
    x, w = sd.placeholder("x", (None, *shape[1:])), sd.var("w", kernel)
    y, expected = sd.cnn.conv2d(x, w, **options), correlate(value, kernel, **options)
    seed = normal(*expected.shape, seed=1)
    result, *slopes = sd.compile([x], [y, *sd.gradients(y, [x, w], seed)])(value)
    assert_close(result, expected, 1e-11)
    # Each gradient is an adjoint, so it gives the change along any direction.
    moves = normal(*shape, seed=2), normal(*kernel.shape, seed=2)
    changes = correlate(moves[0], kernel, **options), correlate(value, moves[1], **options)
    for slope, move, change in zip(slopes, moves, changes, strict=True):
        assert_close(np.vdot(slope, move), np.vdot(seed, change), 1e-9)


@pytest.mark.parametrize("dtype", ["float32", "int16", "uint64"])
def test_sorting_and_selecting_in_long_rows(backend, dtype):
    sd, value = SameDiff(backend), abs(normal(6, 700) * 40).round().astype(dtype)
    value[1], value[2, 5:] = 3, np.nan if dtype == "float32" else np.iinfo(dtype).max
    x, order = sd.placeholder("x", (None, 700), dtype), np.argsort(value, kind="stable")
    assert_close(sd.argsort(x).eval({x: value}), order)
    assert_close(sd.nn.top_k(x, 9, largest=False)[1].eval({x: value}), order[:, :9])
    for side in ("left", "right"):
        places = sd.searchsorted(sd.sort(x[2] if side == "left" else x[0]), x, side)
        table = np.sort(value[2 if side == "left" else 0])
        assert_close(places.eval({x: value}), np.searchsorted(table, value, side))


@pytest.mark.parametrize("name", ["tanh", "arctan", "trunc", "expm1"])
def test_a_sign_that_comes_through_two_casts(name):
    sd = SameDiff("native")
    x, function = sd.placeholder("x", (), "float64"), getattr(sd.math, name.replace("arc", "a"))
    y = function(sd.cast(sd.cast(x, "float32"), "float16"))
    assert y.eval({x: -1.5}) == getattr(np, name)(np.float16(-1.5))


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize(("images", "depth"), [(0, 3), (2, 0), (0, 0)])
def test_convolutions_of_nothing(images, depth, is_open, channels_last):
    shape = (images, 9, depth) if channels_last else (images, depth, 9)
    sd = SameDiff("native")
    x = sd.placeholder("x", (None, *shape[1:]) if is_open else shape)
    w = sd.var("w", np.ones((16, depth, 3), "float32"))
    y = sd.cnn.conv1d(x, w, stride=2, padding="same", channels_last=channels_last)
    results = sd.compile([x], [y, *sd.gradients(y, [x, w])])(np.ones(shape))
    shapes = (images, 5, 16) if channels_last else (images, 16, 5), shape, w.shape
    for result, expected in zip(results, shapes, strict=True):
        assert_close(result, np.zeros(expected))


@pytest.mark.parametrize(
    ("shape", "filters"),
    [((3, 64, 39), 73), ((2, 64, 12), 16), ((2, 32, 20), 40), ((3, 48, 9), 80)],
)
def test_a_count_of_images_that_happens_to_divide_the_depth(shape, filters):
    value, kernel = normal(*shape), normal(filters, shape[1], 3)
    sd, options = SameDiff("native", dtype="float64"), {"stride": 2, "padding": 1}
    x, w = sd.placeholder("x", shape), sd.var("w", kernel)
    y, expected = sd.cnn.conv1d(x, w, **options), correlate(value, kernel, **options)
    seed, move = normal(*expected.shape, seed=1), normal(*kernel.shape, seed=2)
    result, slope = sd.compile([x], [y, *sd.gradients(y, [w], seed)])(value)
    assert_close(result, expected, 1e-11)
    assert_close(np.vdot(slope, move), np.vdot(seed, correlate(value, move, **options)), 1e-9)


@pytest.mark.parametrize("seed", range(16))
def test_pooling_by_taps(seed):
    rng = np.random.default_rng(seed)
    rank, kind = int(rng.integers(1, 4)), ["max", "avg"][seed % 2]
    size, stride = (rng.integers(1, most, rank).tolist() for most in (4, 5))
    padding = [int(rng.integers(n)) for n in size]
    options = {"stride": stride, "padding": padding}
    options |= {"channels_last": rng.random() < 0.3, "ceil_mode": rng.random() < 0.5}
    value = rng.integers(-3, 3, (2, *rng.integers(3, 45 // rank, rank + 1))).astype(float)
    value.flat[::37] = rng.choice([np.nan, -np.inf], value.flat[::37].shape)
    results = []
    for backend in ("numpy", "native"):
        sd = SameDiff(backend, dtype="float64")
        x = sd.placeholder("x", (None,) * value.ndim if seed % 3 else value.shape)
        y = getattr(sd.cnn, f"{kind}_pool{rank}d")(x, size, **options)
        weights = normal(*y.eval({x: value}).shape)
        results.append(sd.compile([x], [y, *sd.gradients(y, x, weights)])(value))
    for found, expected in zip(results[1], results[0], strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_vector_of_bools_is_stored_no_wider_than_it_is(dtype):
    """LLVM leaves the upper bits set in a mask that was made from an integer."""
    sd, value = SameDiff("native"), normal(8, 34, dtype=dtype)
    x = sd.placeholder("x", value.shape, dtype)
    formulas = [sd.all(x, axis=0), x > 0, sd.math.sin(x), sd.math.log1p(abs(x))]
    everywhere, is_positive, *_ = sd.compile([x], formulas)(value)
    assert everywhere.all()
    np.testing.assert_array_equal(is_positive, value > 0)
