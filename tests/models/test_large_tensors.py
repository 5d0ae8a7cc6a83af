"""Tensors of more than 2^31 elements, and a file of more than 4 GB. These need 9 GB of memory."""

import gc

import numpy as np
import pytest

from samediff import SameDiff

ROWS, COLUMNS = 46_349, 46_351
COUNT = ROWS * COLUMNS
PERIOD = 101  # It divides no power of two, so an index that wraps around finds another value.
HIGHEST, LOWEST = COUNT - 70_001, 2**31 + 5
assert 2**31 < LOWEST < HIGHEST


@pytest.fixture(scope="module")
def data():
    flat = np.tile(np.arange(-50, PERIOD - 50, dtype="int8"), COUNT // PERIOD + 1)[:COUNT]
    flat[HIGHEST], flat[LOWEST] = 100, -100
    flat.flags.writeable = False
    return flat


@pytest.fixture(params=["native", "numpy"])
def sd(request):
    yield SameDiff(request.param)
    gc.collect()


def assert_equal(found, expected, of=lambda piece: piece):
    """A piece at a time, in order to need no further memory."""
    assert found.shape == expected.shape
    step = max(1, 2**24 * len(found) // found.size)
    for start in range(0, len(found), step):
        assert np.array_equal(found[start : start + step], of(expected[start : start + step]))


def run(sd, array, declare):
    x = sd.placeholder(f"x{len(sd.inputs)}", (None,) * array.ndim, "int8")
    return declare(x).eval({x: array})


def test_elementwise_ops(sd, data):
    assert_equal(run(sd, data, lambda x: x + 3), data, lambda piece: piece + 3)
    matrix, row = data.reshape(ROWS, COLUMNS), data[:COLUMNS]
    assert_equal(run(sd, matrix, lambda x: x < row), matrix, lambda piece: piece < row)


def test_reductions(sd, data):
    assert (run(sd, data, sd.max), run(sd, data, sd.min)) == (100, -100)
    matrix = data.reshape(ROWS, COLUMNS)
    for axis in (0, 1):
        assert_equal(run(sd, matrix, lambda x, axis=axis: sd.max(x, axis)), matrix.max(axis))


def test_counting(data):
    """On NumPy, the wide terms would take 17 GB."""
    sd = SameDiff("native")
    assert run(sd, data, lambda x: sd.sum(sd.cast(x, "int64"))) == data.sum(dtype="int64")
    assert run(sd, data, lambda x: sd.sum(sd.cast(x > -100, "int64"))) == COUNT - 1


def test_positions_of_extremes(sd, data):
    assert (run(sd, data, sd.argmax), run(sd, data, sd.argmin)) == (HIGHEST, LOWEST)


def test_positions_in_each_row(data):
    """On NumPy, the positions would take 17 GB."""
    sd = SameDiff("native")
    found = run(sd, data.reshape(ROWS, COLUMNS), lambda x: sd.argmax(x, 1))
    assert_equal(found, np.array([row.argmax() for row in data.reshape(ROWS, COLUMNS)]))


def test_gather(sd, data):
    positions = np.array([0, 2**31 - 1, 2**31, LOWEST, HIGHEST, COUNT - 1, -2])
    assert_equal(run(sd, data, lambda x: sd.gather(x, positions)), data[positions])
    matrix, few = data.reshape(ROWS, COLUMNS), np.array([ROWS - 1, 0, -2], "int32")
    assert_equal(run(sd, matrix, lambda x: sd.gather(x, few)), matrix[few])
    assert_equal(run(sd, matrix, lambda x: sd.gather(x, few, axis=1)), matrix[:, few])
    last = np.array([-1, 2**31 - 1], "int32")
    assert_equal(run(sd, data, lambda x: sd.gather(x, last)), data[last])


def test_slices(sd, data):
    for key in (np.s_[2**31 - 3 :], np.s_[:: 2**20 + 1], np.s_[:: 2**31], np.s_[::-1]):
        assert_equal(run(sd, data, lambda x, key=key: x[key]), data[key])
    matrix = data.reshape(ROWS, COLUMNS)
    assert_equal(run(sd, matrix, lambda x: x[::-7, -5:]), matrix[::-7, -5:])


def test_transpose(sd, data):
    matrix = data.reshape(ROWS, COLUMNS)
    assert_equal(run(sd, matrix, lambda x: x.T)[::97], matrix.T[::97])


def test_a_model_file_of_more_than_four_gigabytes(data, tmp_path):
    path, sd = tmp_path / "large.samediff", SameDiff()
    sd.constant("a", data), sd.constant("b", data[::-1]), sd.constant("c", data[-3:])
    sd.save(path)
    del sd
    gc.collect()
    assert path.stat().st_size > 2**32
    loaded = SameDiff.load(path)
    path.unlink()
    for name, expected in {"a": data, "b": data[::-1], "c": data[-3:]}.items():
        assert_equal(loaded[name].stored, expected)
    assert loaded["b"][COUNT - 1 - LOWEST].eval() == -100
