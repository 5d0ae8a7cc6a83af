import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from samediff import DTypeError, OutOfRangeError, SameDiff, ShapeError
from tests.support import assert_close, normal

X = normal(4, 5, 3)
ROWS, MASK = np.array([3, 0, 3]), X[:, :, 0] > 0


def check_against_numpy(backend, value, key, shape):
    sd = SameDiff(backend, dtype="float64")
    x = sd.placeholder("x", shape)
    y, weights = x[key], normal(*value[key].shape)
    result, slope = sd.compile([x], [y, *sd.gradients(y, [x], grad_y=weights)])(value)
    expected = np.zeros_like(value)
    positions = np.arange(value.size).reshape(value.shape)[key]
    np.add.at(expected.reshape(-1), positions, weights)
    assert_close(result, value[key])
    assert_close(slope, expected)
    return y


@pytest.mark.parametrize("backend", ["numpy", "native"])
@settings(max_examples=100)
@given(st.data())
def test_basic_indices(backend, data):
    shape = data.draw(arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=6))
    key, value = data.draw(arrays.basic_indices(shape, allow_newaxis=True)), normal(*shape)
    assert check_against_numpy(backend, value, key, shape).shape == value[key].shape
    check_against_numpy(backend, value, key, (None,) * len(shape))


@pytest.mark.parametrize(
    "key",
    [
        ROWS,
        [],
        np.s_[:, [-1, 2]],
        np.s_[ROWS, ROWS],
        np.s_[ROWS[:, None], [0, 4], 1:],
        np.s_[ROWS, :, [0, 1, 2]],
        np.s_[1, :, [0, 2]],
        np.s_[:, 2, [0, 2]],
        np.s_[None, ROWS, ..., -1],
        np.s_[:, ROWS, None, 0],
        MASK,
        np.s_[MASK, 1],
        np.s_[..., [True, False, True]],
        X > 9,
        np.s_[-(2**70) : 2**70 : 2**70],
    ],
    ids=lambda key: "".join(repr(key).split())[:50],
)
def test_advanced_indices(backend, key):
    check_against_numpy(backend, X, key, X.shape)
    check_against_numpy(backend, X, key, None)


def test_one_plan_serves_slices_of_any_length(sd):
    x = sd.placeholder("x", (None,))
    keys = [np.s_[2:], np.s_[:-2], np.s_[-3:4], np.s_[::-2], np.s_[3:0:-1], np.s_[-9::-1]]
    run = sd.compile([x], [x[key] for key in keys])
    for length in (6, 0, 1, 2, 3, 11):
        value = np.arange(length, dtype="float32")
        assert [result.tolist() for result in run(value)] == [value[key].tolist() for key in keys]


def test_variables_as_indices_and_bounds(sd):
    x, i = sd.placeholder("x", (None, 2)), sd.placeholder("i", (), "int32")
    run = sd.compile([x, i], [x[i], x[:i], x[i - 1 :, 0], x[: sd.shape(x)[0] // 2]])
    value = normal(5, 2, dtype="float32")
    for n in (2, -1, 0, 4, -5):
        for result, expected in zip(
            run(value, n), [value[n], value[:n], value[n - 1 :, 0], value[:2]], strict=True
        ):
            assert_close(result, expected)


@pytest.mark.parametrize("index", [5, -6, 2**40, -(2**63)])
def test_an_index_out_of_range_is_an_error(sd, index):
    x, i = sd.placeholder("x", (None, 40)), sd.placeholder("i", (None,), "int64")
    y = sd.gather(x, i, name="picked")
    for output in (y, sd.gradients(y, [x])[0]):
        with pytest.raises(
            IndexError, match=rf"index {index} is out of range .* size 5\n.*'picked'.*{__file__}"
        ):
            output.eval({x: normal(5, 40), i: [0, index, 1]})
    assert y.eval({x: normal(5, 40), i: [0]}).shape == (1, 40)


def test_indices_that_could_slip_through(sd):
    x = sd.placeholder("x", (None,))
    with pytest.raises(OutOfRangeError):
        sd.gather(x, sd.placeholder("u", (), "uint64")).eval({x: [1, 2], "u": np.uint64(2**64 - 1)})
    with pytest.raises(OutOfRangeError, match="size 0"):
        sd.gather(x, sd.placeholder("i", (), "int8")).eval({x: [], "i": 0})
    with pytest.raises(OutOfRangeError, match="index 2 .* size 2"):
        x[2].eval({x: [1, 2]})


def test_mistakes_fail_at_declaration(sd):
    x = sd.placeholder("x", (4, 2))
    for key in (4, np.s_[:, -3], [0, 7], np.s_[0, 0, 0]):
        with pytest.raises(OutOfRangeError):
            x[key]
    with pytest.raises(DTypeError, match="integer"):
        x[[0.5]]
    with pytest.raises(ShapeError, match="mask"):
        x[[True, False]]
    with pytest.raises(TypeError, match="integer for a slice"):
        x[:1.5]
    assert sd.find("*") == [x]


@pytest.mark.parametrize(
    ("step", "count"),
    [
        (lambda join, h: join([h[:1], (h[2:] + h[:-2]) / 2, h[-1:]]), 60),
        (lambda join, h: join([h[::2], h[1::2]]), 60),
        (lambda join, h: h[1:], 1100),
    ],
)
def test_long_chains_of_slices_on_an_open_size(sd64, step, count):
    h = x = sd64.placeholder("x", (None,))
    for _ in range(count):
        h = step(sd64.concat, h)
    for length in (1200, 1111, 2):
        expected = normal(length)
        for _ in range(count):
            expected = step(np.concatenate, expected)
        assert_close(h.eval({x: normal(length)}), expected, 1e-12)
