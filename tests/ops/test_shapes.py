import numpy as np
import pytest

from samediff import ArgumentError, OutOfRangeError, SameDiff, ShapeError
from tests.support import assert_close, normal

RANGES = [(5,), (-2,), (2, 9, 3), (5, 0, -2), (3, 3), (0.5, 2.0, 0.25), (1, 0.0, -0.3), (0, 1, 0.1)]


@pytest.mark.parametrize("bounds", RANGES, ids=str)
def test_arange_of_numbers_and_of_variables(cpu_sd, bounds):
    expected = np.arange(*bounds)
    fixed = cpu_sd.arange(*bounds, name="fixed")
    assert (fixed.name, fixed.shape) == ("fixed", expected.shape)
    assert fixed.dtype == (np.float32 if expected.dtype == float else np.int64)
    assert_close(fixed.eval(), expected)
    feeds = {cpu_sd.placeholder(f"x{i}", (), type(v)): v for i, v in enumerate(bounds)}
    assert_close(cpu_sd.arange(*feeds).eval(feeds), expected, 1e-15)


def test_arange_has_a_gradient(cpu_sd):
    start, step = cpu_sd.var("start", 1.0), cpu_sd.var("step", 0.5)
    slopes = cpu_sd.gradients(cpu_sd.arange(start, 2.9, step), [start, step])
    assert [slope.eval() for slope in slopes] == [4, 6]


def test_sizes_stay_symbolic(cpu_sd):
    sd = cpu_sd
    x = sd.placeholder("x", ("n", 3))
    n = sd.size(x, 0)
    built = {
        sd.arange(n): np.arange,
        sd.zeros((n, 2)): lambda n: np.zeros((n, 2)),
        sd.math.eye(n): np.eye,
        sd.linspace(0, 1, n): lambda n: np.linspace(0, 1, n),
        sd.tile(x[0], (n, 1)): lambda n: np.ones((n, 3)),
        sd.nn.pad(x[:1, :0], [(0, n - 1), (2, 0)]): lambda n: np.zeros((n, 2)),
        sd.split(sd.concat([x, 2 * x]), [n, -1])[0]: lambda n: np.ones((n, 3)),
    }
    assert [y.shape[0] for y in built if y.shape[0] is not None].count("n") >= 6
    run = sd.compile([x], list(built))
    for count in (4, 1, 7):
        for value, reference in zip(run(np.ones((count, 3))), built.values(), strict=True):
            assert_close(value, reference(count))


def test_one_graph_serves_all_fed_counts(cpu_sd):
    sd, value = cpu_sd, normal(5, dtype="float32")
    x, k = sd.placeholder("x", (None,)), sd.placeholder("k", (), "int32")
    rolled, padded = sd.roll(x, k), sd.nn.pad(x, (abs(k), 1), "symmetric")
    ys = [rolled, *sd.gradients(rolled, [x], x), padded, *sd.split(x, [abs(k) % 5, -1])]
    run = sd.compile([x, k], ys)
    for count in (2, 0, -1, 5, 13, -7):
        expected = [np.roll(value, count), np.roll(value, -count)]
        expected += [
            np.pad(value, (abs(count), 1), "symmetric"),
            *np.split(value, [abs(count) % 5]),
        ]
        for result, reference in zip(run(value, count), expected, strict=True):
            assert_close(result, reference)


def test_parts_that_are_not_used_get_no_gradient(cpu_sd):
    x = cpu_sd.var("x", np.ones((2, 2), "float32"))
    y = cpu_sd.split(x, 2)[1] + 2 * cpu_sd.unstack(x, 1)[0]
    assert cpu_sd.gradients(y, [x])[0].eval().tolist() == [[2, 0], [3, 1]]


def test_linspace_has_exact_ends_and_does_not_overflow(cpu_sd):
    ends = np.array([[0.1, -3e38], [0.7, 3e38]], "float32")
    for count in (2, 7):
        values = cpu_sd.linspace(*ends, count).eval()
        assert np.isfinite(values).all()
        assert (values[[0, -1]] == ends).all()


@pytest.mark.parametrize(
    ("declare", "error", "message"),
    [
        (lambda sd, x: sd.arange(0, 5, 0), ArgumentError, "step that is not 0"),
        (lambda sd, x: sd.arange(np.inf), ArgumentError, "finite bounds"),
        (lambda sd, x: sd.arange(x), ShapeError, "a stop of shape"),
        (lambda sd, x: sd.arange([1, 2]), ShapeError, "a stop of shape"),
        (lambda sd, x: sd.zeros((2, -1)), ShapeError, "sizes of 0 or more"),
        (lambda sd, x: sd.full(2, [1, 2]), ArgumentError, "a number to fill with"),
        (lambda sd, x: sd.math.eye([2, 3]), ShapeError, "rows of shape"),
        (lambda sd, x: sd.math.meshgrid([x]), ShapeError, "vectors"),
        (lambda sd, x: sd.flatten(x, 1, 0), ShapeError, "not to follow"),
        (lambda sd, x: sd.roll(x, (1, 2), 0), ShapeError, "one shift"),
        (lambda sd, x: sd.split(x, 2, 1), ShapeError, "divides 3, got 2"),
        (lambda sd, x: sd.split(x, [1, 1], 1), ShapeError, "add up to 3"),
        (lambda sd, x: sd.split(x, [-1, -1], 1), ShapeError, "add up to 3"),
        (lambda sd, x: sd.split(x, sd.size(x, 0)), ArgumentError, "fixed number of parts"),
        (lambda sd, x: sd.unstack(x), ShapeError, "give count"),
        (lambda sd, x: sd.unstack(x, 1, 2), ShapeError, "size 2 along axis 1"),
        (lambda sd, x: sd.nn.pad(x, -1), ShapeError, "widths of 0 or more"),
        (lambda sd, x: sd.nn.pad(x, (1, 2, 3)), ShapeError, "a pair for each of 2 axes"),
        (lambda sd, x: sd.nn.pad(x, 1, "mirror"), ArgumentError, "a mode among"),
        (lambda sd, x: sd.nn.pad(x, 1, "edge", 2.0), ArgumentError, "only with mode 'constant'"),
        (lambda sd, x: sd.nn.pad(x[:, :0], 1, "wrap"), ShapeError, "elements along axis 1"),
    ],
)
def test_mistakes_are_found_while_declaring(declare, error, message):
    sd = SameDiff("numpy")
    with pytest.raises(error, match=message):
        declare(sd, sd.placeholder("x", (None, 3)))


def test_mistakes_in_feeds_are_found_while_running(cpu_sd):
    k = cpu_sd.placeholder("k", (), "int64")
    with pytest.raises(ArgumentError, match="step that is not 0"):
        cpu_sd.arange(0, 5, k).eval({k: 0})
    for index in (-1, 3):
        with pytest.raises(OutOfRangeError, match=f"index {index} .* depth of 3"):
            cpu_sd.one_hot(k, 3).eval({k: index})
