"""The generator, the distributions, dropout and cropping."""

import numpy as np
import pytest
from scipy import stats

from samediff import SameDiff, check_gradients, ops
from samediff.errors import ArgumentError, DTypeError, ShapeError
from tests.support import assert_close, normal

MANY = 40_000
UNLIKELY = 1e-4


def test_threefry_gives_the_published_answers(sd):
    """From the known-answer vectors of Random123."""
    key0, key1, x0, x1, *expected = np.array(
        [
            [0, 0, 0, 0, 0x6B200159, 0x99BA4EFE],
            [*[0xFFFFFFFF] * 4, 0x1CB996FC, 0xBB002BE7],
            [0x13198A2E, 0x03707344, 0x243F6A88, 0x85A308D3, 0xC4923A9C, 0x483DF7A0],
        ],
        "uint32",
    ).T
    key = sd.placeholder("key", (3,), "uint32")
    assert_close(sd.compile([key], ops.by_name("threefry")(key, key1, x0, x1))(key0), expected)


@pytest.mark.parametrize(
    ("name", "parameters", "law"),
    [
        ("uniform", (-1, 3), stats.uniform(-1, 4)),
        ("normal", (1, 2), stats.norm(1, 2)),
        ("truncated_normal", (1, 2), stats.truncnorm(-2, 2, 1, 2)),
        ("log_normal", (1, 0.5), stats.lognorm(0.5, scale=np.e)),
        ("exponential", (4,), stats.expon(scale=0.25)),
    ],
)
def test_continuous_distributions(cpu_sd, name, parameters, law):
    draws = getattr(cpu_sd.random, name)(*parameters, (200, 200)).eval()
    assert stats.kstest(draws.ravel(), law.cdf).pvalue > UNLIKELY
    assert law.support()[0] <= draws.min() <= draws.max() <= law.support()[1]


def assert_follows(draws, law):
    edges = np.unique(law.ppf(np.linspace(0.002, 0.998, 40)))
    edges = edges[edges < law.support()[1]]
    counts = np.bincount(np.searchsorted(edges, draws), minlength=len(edges) + 1)
    assert stats.chisquare(counts, np.diff([0, *law.cdf(edges), 1]) * len(draws)).pvalue > UNLIKELY


def test_discrete_distributions(cpu_sd):
    random, chances = cpu_sd.random, np.array([0.1, 0.3, 0.05, 0.25, 0.2, 0.1])
    assert_follows(random.bernoulli(0.3, MANY).eval(), stats.bernoulli(0.3))
    assert_follows(random.integers(-3, 8, MANY).eval(), stats.randint(-3, 8))
    law = stats.rv_discrete(values=(range(6), chances))
    assert_follows(random.categorical(np.log(chances) + 50, MANY).eval(), law)


def test_a_single_integer(cpu_sd):
    draw = cpu_sd.random.integers(0, 5)
    assert {draw.eval().item() for _ in range(100)} == set(range(5))


def test_binomial_by_both_methods(cpu_sd):
    n, p = np.array([6, 10**6, 20, 100, 10**12]), np.array([0.7, 9e-6, 0.5, 0.85, 0.3])
    draws = cpu_sd.random.binomial(n, p, (MANY, 5)).eval()
    for column, *parameters in zip(draws.T, n, p, strict=True):
        assert_follows(column, stats.binom(*parameters))
    assert cpu_sd.random.binomial([0, 50, 50], [0.5, 0, 1]).eval().tolist() == [0, 0, 50]


def test_neighbours_nodes_and_calls_are_uncorrelated(cpu_sd):
    draw = cpu_sd.compile([], [cpu_sd.random.uniform(shape=(200, 200)) for _ in range(2)])
    a, *others = *draw(), *draw()
    samples = [x.ravel() for x in (a, np.roll(a, 1, 0), np.roll(a, 1, 1), a.T, *others)]
    assert np.abs(np.corrcoef(samples) - np.eye(7)).max() < 0.03


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_uniform_stays_below_high(cpu_sd, dtype):
    high = 1.0625 if dtype == "bfloat16" else 1 + 2**-22
    draws = cpu_sd.random.uniform(1, high, 1000, dtype=dtype).eval()
    assert (draws.min(), draws.max() < high) == (1, True)


def test_uniform_on_the_widest_and_the_narrowest_range(cpu_sd):
    assert np.abs(cpu_sd.random.uniform(-3e38, 3e38, 100).eval()).min() < 1e38
    assert cpu_sd.random.uniform(2, 2).eval() == 2


def test_shapes_from_tensors_and_sizes(cpu_sd):
    shape, x = cpu_sd.placeholder("shape", (2,), "int64"), cpu_sd.placeholder("x", ("n", 3))
    fed = cpu_sd.random.normal(shape=shape)
    like = cpu_sd.random.integers(0, 5, (cpu_sd.shape(x)[0], 2))
    assert (fed.shape, like.shape) == ((None, None), ("n", 2))
    for n in (4, 0):
        assert fed.eval({shape: [n, 5]}).shape == (n, 5)
        assert like.eval({x: normal(n, 3)}).shape == (n, 2)


@pytest.mark.parametrize(
    ("declare", "error", "message"),
    [
        (lambda sd: sd.random.uniform(2, 1), ArgumentError, "at most high, got 2"),
        (lambda sd: sd.random.normal(0, -1), ArgumentError, "stddev of 0 or more"),
        (lambda sd: sd.random.normal([0, 0], 1, (3,)), ShapeError, "broadcasts to"),
        (lambda sd: sd.random.normal(shape=(-1,)), ShapeError, "sizes of 0 or more"),
        (lambda sd: sd.random.normal(shape=2**33), ShapeError, "at most 2..32 rows"),
        (lambda sd: sd.random.normal(dtype="int32"), DTypeError, "int32"),
        (lambda sd: sd.random.exponential(0), ArgumentError, "rate above 0"),
        (lambda sd: sd.random.bernoulli(np.nan), ArgumentError, "p from 0 to 1"),
        (lambda sd: sd.random.binomial(2.5, 0.5), ArgumentError, "a whole n"),
        (lambda sd: sd.random.integers(3, 3), ArgumentError, "below high"),
        (lambda sd: sd.random.integers(0, 257, dtype="uint8"), ArgumentError, "fit uint8"),
        (lambda sd: sd.random.categorical(1.0), ShapeError, "classes"),
        (lambda sd: sd.nn.dropout([1.0], 1.5), ArgumentError, "rate from 0 to 1, got 1.5"),
        (lambda sd: sd.nn.dropout([1.0], 0.5, shared_axes=1), ShapeError, "axis 1"),
        (lambda sd: sd.image.random_crop([1.0], (2,)), ShapeError, "fits the last axes"),
    ],
)
def test_bad_arguments_fail_where_they_are_declared(declare, error, message):
    with pytest.raises(error, match=message):
        declare(SameDiff("numpy"))


def test_fed_parameters_are_checked(cpu_sd):
    x = cpu_sd.placeholder("x", (2,))
    with pytest.raises(ArgumentError, match="p from 0 to 1, got 2"):
        cpu_sd.random.bernoulli(x).eval({x: [0.5, 2]})
    for logits in ([-np.inf, -np.inf], [0, np.nan]):
        with pytest.raises(ArgumentError, match="finite largest logit"):
            cpu_sd.random.categorical(x).eval({x: logits})


def test_eager_runs_draw_afresh():
    run = ops.by_name("distribution_gaussian").run
    assert len({*run(np.zeros(3), 1), *run(np.zeros(3), 1)}) == 6


def test_dropout(sd):
    x = sd.placeholder("x", (None, 50))
    y, value = sd.nn.dropout(x, 0.25), normal(80, 50, dtype="float32")
    dropped, slope = sd.compile([x], [y, *sd.gradients(y, [x])], training=True)(value)
    assert stats.binomtest(int((dropped == 0).sum()), value.size, 0.25).pvalue > UNLIKELY
    assert_close(slope, (dropped != 0) / 0.75)
    assert_close(dropped, value * slope)
    assert_close(y.eval({x: value}), value, 0)


@pytest.mark.parametrize("is_fed", [False, True])
@pytest.mark.parametrize(("rate", "expected"), [(0, [[np.inf, 2], [1, 1]]), (1, np.zeros((2, 2)))])
def test_dropout_of_none_and_of_all(cpu_sd, is_fed, rate, expected):
    x, fed = cpu_sd.placeholder("x", (2,)), cpu_sd.placeholder("rate", ())
    y = cpu_sd.nn.dropout(x, fed if is_fed else rate)
    run = cpu_sd.compile([x, fed], [y, *cpu_sd.gradients(y, [x])], training=True)
    assert_close(run([np.inf, 2], rate), expected, 0)


def test_dropout_of_whole_channels(cpu_sd):
    x = np.ones((8, 8, 3, 2), "float16")
    y = cpu_sd.nn.dropout(x, 0.5, shared_axes=(2, -1)).eval(training=True)
    assert (y.dtype, set(y.sum((2, 3)).flat)) == (x.dtype, {0, 12})


def test_second_gradients_in_training_mode():
    sd = SameDiff("numpy", dtype="float64")
    x = sd.var("x", normal(4, 3))
    y = sd.nn.batch_norm(sd.nn.dropout(x, 0.3), None, None, np.zeros(3), np.ones(3))
    assert check_gradients(sd, y=y * x, order=2, training=True)


def test_crops_reach_every_place(cpu_sd):
    images = np.broadcast_to(np.arange(12).reshape(3, 4), (100, 3, 4))
    crops = cpu_sd.vmap(lambda image: cpu_sd.image.random_crop(image, (2, 2)), [images]).eval()
    assert set(crops[:, 0, 0]) == {0, 1, 2, 4, 5, 6}
    assert (crops - crops[:, :1, :1] == [[0, 1], [4, 5]]).all()


@pytest.mark.parametrize("has_projections", [False, True])
def test_attention_drops_weights_only_in_training(sd64, has_projections):
    # With equal keys and the identity as values, the result shows the weights themselves.
    keys, v, eye = np.zeros((1, 32, 32)), sd64.var("v", np.eye(32)[None]), np.eye(32)
    if has_projections:
        y = sd64.nn.multi_head_attention(keys, keys, v, *[eye] * 4, 1, dropout=0.25)
    else:
        y = sd64.nn.dot_product_attention(keys, keys, v, dropout=0.25)
    assert_close(y.eval(), np.full((1, 32, 32), 1 / 32))
    weights, slope = sd64.compile([], [y, *sd64.gradients(y, [v])], training=True)()
    assert_close(np.unique(weights), [0, 1 / 24])
    assert 0.2 < np.mean(weights == 0) < 0.3
    assert_close(slope[..., 0], weights.sum(1))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_attention_with_dropout_inside_a_function(dtype):
    sd, eye = SameDiff(dtype=dtype, seed=0), np.eye(8, dtype=dtype)
    keys, v = 0 * eye[None], sd.var("v", eye[None])
    y = sd.function(
        lambda v: sd.nn.multi_head_attention(keys, keys, v, *[eye] * 4, 1, dropout=0.5)
    )(v)
    weights, slope = sd.compile([], [y, *sd.gradients(y, [v])], training=True)()
    assert set(weights.flat) == {0, 0.25}
    assert_close(slope[..., 0], weights.sum(1))
