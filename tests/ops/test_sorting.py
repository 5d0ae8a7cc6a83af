"""Sorting, counting and partitioning: long axes, sizes that depend on the data, and errors."""

import numpy as np
import pytest

from samediff import DTypeError, SameDiff, ShapeError
from samediff.errors import ArgumentError, OutOfRangeError
from tests.ops.records.sorting import top_k
from tests.support import assert_close, normal


def awkward_rows():
    rows = normal(5, 300, dtype="float32")
    rows[1] = rows[1].round()
    rows[2, 3:] = np.nan
    rows[3] = np.random.default_rng(0).choice([np.nan, np.inf, -np.inf], 300, p=[0.9, 0.05, 0.05])
    return rows


@pytest.mark.parametrize("k", [1, 20, 300])
@pytest.mark.parametrize(
    "rows", [normal(5, 300), awkward_rows(), (normal(5, 300) * 9).astype("int8")]
)
def test_selection_from_long_rows_is_stable(cpu_sd, rows, k):
    for largest in (True, False):
        found = cpu_sd.compile([], cpu_sd.nn.top_k(rows, k, largest=largest))()
        np.testing.assert_equal([*found], top_k(rows, k, largest=largest))


@pytest.mark.parametrize(
    ("function", "gradient"),
    [
        (lambda sd, x: sd.sort(x) * [1, 2, 3], [2, 1, 3]),
        (lambda sd, x: sd.nn.top_k(x, 1)[0], [1, 0, 0]),
        (lambda sd, x: sd.unique(x) * [1, 2], [2, 1, 0]),
        (lambda sd, x: sd.dynamic_stitch([[1, 0, 1]], [x]), [0, 1, 1]),
    ],
)
def test_a_tie_gives_its_gradient_to_the_element_that_was_taken(cpu_sd, function, gradient):
    x = cpu_sd.var("x", [7.0, 1.0, 7.0])
    assert cpu_sd.gradients(function(cpu_sd, x), [x])[0].eval().tolist() == gradient


def test_stitching_undoes_partitioning_for_each_feed(cpu_sd):
    sd = cpu_sd
    x = sd.placeholder("x", (None,))
    side = sd.cast(x > 0, "int32")
    low, high = sd.dynamic_partition(x, side, 2)
    places = sd.dynamic_partition(sd.cumsum(sd.ones_like(side), exclusive=True), side, 2)
    y = sd.dynamic_stitch(places, [-low, high * high])
    run = sd.compile([x], [y, *sd.gradients(y, [x]), sd.hessian(sd.sum(y), x)])
    for values in map(np.array, ([3.0, -1.0, 2.0], [-4.0, -1.0, -2.0], [])):
        value, gradient, hessian = run(values)
        assert_close(value, np.where(values > 0, values**2, -values))
        assert_close(gradient, np.where(values > 0, 2 * values, -1))
        assert_close(hessian, np.diag(2.0 * (values > 0)))


def test_counts_may_be_fed(cpu_sd):
    x, k = cpu_sd.constant("x", [4, 9, 6]), cpu_sd.placeholder("k", (), "int64")
    run = cpu_sd.compile([k], [cpu_sd.nn.top_k(x, k)[0], cpu_sd.repeat(x[:1], k)])
    assert [[y.tolist() for y in run(k)] for k in (1, 2)] == [[[9], [4]], [[9, 6], [4, 4]]]


def test_known_counts_give_known_shapes():
    sd = SameDiff("numpy")
    x, labels = sd.placeholder("x", ("n", 3)), sd.placeholder("labels", ("n",), "int32")
    assert sd.repeat(x, 2, 0).shape == ("2*n", 3)
    assert sd.repeat(x, [1, 0, 4], 1).shape == ("n", 5)
    assert sd.bincount(labels, length=7).shape == (7,)
    assert sd.math.confusion_matrix(labels, labels, 4).shape == (4, 4)


@pytest.mark.parametrize(
    ("declare", "error", "message"),
    [
        (lambda sd, x: sd.nn.top_k(x, 4), ShapeError, "the axis, 3, got 4"),
        (lambda sd, x: sd.nn.top_k(x, [1, 2]), ShapeError, "one number for k"),
        (lambda sd, x: sd.searchsorted(x, 1), ShapeError, "expected a vector"),
        (
            lambda sd, x: sd.searchsorted(x[0], 1, "top"),
            ArgumentError,
            "side among .'left', 'right'",
        ),
        (lambda sd, x: sd.bincount(x), DTypeError, "integer indices"),
        (lambda sd, x: sd.bincount([0, 1], x), ShapeError, "weights of shape"),
        (lambda sd, x: sd.bincount([0], length=-1), ArgumentError, "0 or more, got -1"),
        (lambda sd, x: sd.bincount([0], None, 2, length=3), ArgumentError, "got both"),
        (lambda sd, x: sd.math.confusion_matrix([0], [0, 1]), ShapeError, "predictions of shape"),
        (lambda sd, x: sd.repeat(x, -1), ShapeError, "0 or more, got -1"),
        (lambda sd, x: sd.repeat(x, [1, -2], 0), ShapeError, "0 or more, got -2"),
        (lambda sd, x: sd.repeat(x, [1, 2], 1), ShapeError, "repeats of shape"),
        (lambda sd, x: sd.dynamic_partition(x, [0, 1, 0], 2), ShapeError, "starts with"),
        (lambda sd, x: sd.dynamic_partition(x, [0, 0], 0), ArgumentError, "1 or more"),
        (lambda sd, x: sd.dynamic_stitch([[0, 1]], [x, x]), ArgumentError, "got 1 for 2"),
        (lambda sd, x: sd.dynamic_stitch([x], [x]), DTypeError, "integer indices"),
    ],
)
def test_mistakes_are_found_when_declared(declare, error, message):
    sd = SameDiff("numpy")
    with pytest.raises(error, match=message):
        declare(sd, sd.placeholder("x", (2, 3)))


@pytest.mark.parametrize(
    ("declare", "fed", "error", "message"),
    [
        (lambda sd, i: sd.invert_permutation(i), [0, 2], OutOfRangeError, "below 2, got 2"),
        (lambda sd, i: sd.invert_permutation(i), [0, 2, 2], ArgumentError, "in place of 1"),
        (lambda sd, i: sd.bincount(i), [1, -1], OutOfRangeError, "got -1"),
        (lambda sd, i: sd.bincount(i, length=2), [0, 2], OutOfRangeError, "including 2, got 2"),
        (lambda sd, i: sd.math.confusion_matrix(i * 0, i, 2), [2], OutOfRangeError, "got 2"),
        (lambda sd, i: sd.repeat([5, 6], i), [3, -1], OutOfRangeError, "got -1"),
        (lambda sd, i: sd.dynamic_partition(i, i, 2)[0], [0, 2], OutOfRangeError, "partition 2"),
        (lambda sd, i: sd.dynamic_stitch([i], [i]), [0, -1], OutOfRangeError, "got -1"),
    ],
)
def test_fed_indices_are_checked(cpu_sd, declare, fed, error, message):
    result = declare(cpu_sd, cpu_sd.placeholder("i", (None,), "int64"))
    with pytest.raises(error, match=message):
        result.eval({"i": fed})
