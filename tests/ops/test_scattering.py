import numpy as np
import pytest

from samediff import ArgumentError, DTypeError, OutOfRangeError, SameDiff, ShapeError
from tests.ops.records.scattering import scatter
from tests.support import assert_close, normal


def test_the_last_of_many_updates_wins(sd):
    indices = np.random.default_rng(0).integers(0, 5, 3000)
    updates = sd.var("updates", np.arange(3000, dtype="float32"))
    y = sd.scatter(np.full(6, -1, "float32"), indices, updates)
    last = [np.flatnonzero(indices == i)[-1] for i in range(5)]
    assert y.eval().tolist() == [*last, -1]
    assert np.flatnonzero(sd.gradients(y, [updates])[0].eval()).tolist() == sorted(last)


def test_each_reduction_of_each_width_runs_as_generated_code(compiled, monkeypatch):
    from_arrays = "samediff.ops.primitives.take.untake._implementation"
    monkeypatch.setattr(from_arrays, None)
    sd, rng = SameDiff(compiled), np.random.default_rng(0)
    indices, feeds, expected = rng.integers(0, 7, 12), {}, {}
    for dtype in ("int8", "uint16", "int32", "float32", "int64"):
        value = rng.integers(-5, 6, (12, 3)).astype(dtype)
        feeds[x := sd.placeholder(dtype, value.shape, dtype)] = value
        for reduction in ("sum", "prod", "max", "min"):
            y = sd.scatter(x[:7], indices, x, 0, reduction)
            expected[y] = scatter(value[:7], indices, value, 0, reduction)
    results = sd.compile(feeds, list(expected))(*feeds.values())
    for result, reference in zip(results, expected.values(), strict=True):
        assert_close(result, reference)


@pytest.mark.parametrize(("reduction", "sign"), [("max", 1), ("min", -1)])
def test_ties_share_the_gradient_equally(cpu_sd, reduction, sign):
    sd = cpu_sd
    x, updates = sd.var("x", [3.0, 1.0, 0.0]), sd.var("updates", [3.0, 3.0, 2.0, 2.0, 1.0])
    y = sd.scatter(sign * x, [0, 0, 1, 1, 1], sign * updates, reduction=reduction)
    dx, du = sd.gradients(sign * y, [x, updates])
    assert_close(dx.eval(), [1 / 3, 0, 1])
    assert_close(du.eval(), [1 / 3, 1 / 3, 0.5, 0.5, 0])


@pytest.mark.parametrize(
    ("values", "slopes"),
    [
        ([2, 0, 3], [0, 6, 0]),
        ([0, 0, 3], [0, 0, 0]),
        ([2, np.inf, -3], [-np.inf, -6, np.inf]),
        ([np.inf, -np.inf, np.inf], [-np.inf, np.inf, -np.inf]),
        ([2, np.nan, 3], [np.nan, 6, np.nan]),
        ([1e-30, 1e-30, 1], [1e-30, 1e-30, 0]),
        ([1e30, 1e30, 1], [1e30, 1e30, np.inf]),
    ],
    ids=str,
)
def test_the_gradient_of_a_product_is_the_product_of_the_others(cpu_sd, values, slopes):
    x = cpu_sd.var("x", np.array([*values, 5], "float32"))
    y = cpu_sd.segment_reduce(x, [0, 0, 0, 1], 2, "prod")
    np.testing.assert_allclose(cpu_sd.gradients(y, [x])[0].eval(), [*slopes, 1], 1e-6)
    assert cpu_sd.gradients(y[1], [x])[0].eval().tolist() == [0, 0, 0, 1]


def test_only_sums_of_sums_leave_a_loop(cpu_sd):
    sd, value = cpu_sd, normal(4, 3, dtype="float32")
    x, ids = sd.placeholder("x", (None, 3)), sd.constant("ids", np.zeros((4, 3), int))
    total, _ = sd.scan(
        lambda t, row: (t + sd.segment_reduce(*row, 1, "max"), None), sd.zeros(1), [x, ids]
    )
    assert_close(total.eval({x: value}), [value.max(1).sum()])


@pytest.mark.parametrize(
    ("declare", "index"),
    [
        (lambda sd, x, i: sd.scatter(x, i, 1.0), 3),
        (lambda sd, x, i: sd.scatter(x, i, 1.0, 1, "max"), -4),
        (lambda sd, x, i: sd.scatter_nd(x, i[1:], 1.0, "sum"), 3),
        (lambda sd, x, i: sd.gather_nd(x, i[1:]), 3),
        (lambda sd, x, i: sd.take_along_axis(x, i[None]), 3),
        (lambda sd, x, i: sd.segment_reduce(x, i, 2), -1),
        (lambda sd, x, i: sd.reverse_sequence(x, i), 4),
    ],
)
def test_an_index_out_of_range_is_an_error(cpu_sd, declare, index):
    i = cpu_sd.placeholder("i", (3,), "int64")
    with pytest.raises(OutOfRangeError, match=f" {index}"):
        declare(cpu_sd, np.ones((3, 3), "float32"), i).eval({i: [0, 0, index]})


@pytest.mark.parametrize(
    ("declare", "error", "message"),
    [
        (lambda sd, x: sd.scatter(x, [0], 1.0, reduction="add"), ArgumentError, "among"),
        (lambda sd, x: sd.scatter(x, [0], [1.0, 2.0]), ShapeError, "broadcasts to"),
        (lambda sd, x: sd.scatter(x > 0, [0], True, 0, "sum"), DTypeError, "got bool"),
        (lambda sd, x: sd.scatter_nd(x, [[0, 3]], 1.0), OutOfRangeError, "index 3"),
        (lambda sd, x: sd.gather_nd(x, [0, 0, 0]), ShapeError, "at most 2 indices"),
        (lambda sd, x: sd.take_along_axis(x, [0]), ShapeError, "rank 2"),
        (lambda sd, x: sd.segment_reduce(x, [0], 1), ShapeError, "segment ids of shape"),
        (lambda sd, x: sd.segment_reduce(x, [0, 0], 1, "median"), ArgumentError, "among"),
        (lambda sd, x: sd.reverse_sequence(x, [1]), ShapeError, "lengths of shape"),
    ],
)
def test_mistakes_are_found_while_declaring(declare, error, message):
    sd = SameDiff("numpy")
    with pytest.raises(error, match=message):
        declare(sd, sd.placeholder("x", (2, 3)))


def test_the_number_of_segments_may_follow_from_the_ids(cpu_sd):
    x, ids = cpu_sd.placeholder("x", (None,)), cpu_sd.placeholder("ids", (None,), "int32")
    y = cpu_sd.segment_reduce(x, ids, cpu_sd.max(ids) + 1, "mean")
    run = cpu_sd.compile([x, ids], [y, *cpu_sd.gradients(y, [x])])
    assert [v.tolist() for v in run([1, 3, 5], [0, 0, 2])] == [[2, 0, 5], [0.5, 0.5, 1]]
    assert [v.tolist() for v in run([1, 3], [0, 0])] == [[2], [0.5, 0.5]]
