import tracemalloc

import numpy as np
import pytest
import scipy.optimize

from samediff import DTypeError, SameDiff, ShapeError, TrainingConfig, check_gradients
from samediff.updaters import Sgd
from tests.support import assert_close, normal


def finite_jacobian(function, x):
    columns = [
        (function(x + 1e-6 * unit) - function(x - 1e-6 * unit)) / 2e-6
        for unit in np.eye(x.size).reshape(-1, *x.shape)
    ]
    return np.moveaxis(columns, 0, -1).reshape((*columns[0].shape, *x.shape))


def looped(sd, x):
    return sd.scan(lambda h, v: (sd.nn.tanh(h * v + 0.3), h * h), x[0], x)[1]


def repeated(sd, x):
    return sd.while_loop(lambda i, _: i < 3, lambda i, v: [i + 1, sd.math.sin(v) * x[0]], [0, x])[1]


FUNCTIONS = {
    "same shape": lambda sd, x: sd.nn.softmax(x @ normal(3, 3)) * x,
    "scalar": lambda sd, x: sd.sum(x**3) * x[0, 1],
    "long": lambda sd, x: sd.math.sin(x[:, :, None] * normal(7)),
    "gather": lambda sd, x: sd.gather(x, [2, 0, 2], axis=1) ** 2,
    "scan": looped,
    "while": repeated,
    "cond": lambda sd, x: sd.cond(x[0, 0] < 9, lambda: x * x[::-1], lambda: x),
    "until small": lambda sd, x: sd.while_loop(
        lambda v: sd.sum(v * v) > 1, lambda v: [sd.nn.tanh(v) / 2], [x * 3]
    )[0],
    "number as carry": lambda sd, x: sd.scan(lambda h, row: (h * row, None), 1.0, x)[0],
    "growing": lambda sd, x: sd.while_loop(
        lambda i, _: i < 2, lambda i, v: [i + 1, sd.concat([v, v * v])], [0, x]
    )[1],
    "counted in a loop": lambda sd, x: (
        x * sd.scan(lambda n, row: (n + sd.shape(row[row > 0])[0], None), 1, x)[0]
    ),
    "mask": lambda sd, x: sd.sum(x[x > 0] ** 3) * x[0],
    "recomputed": lambda sd, x: sd.recompute(lambda v: sd.nn.tanh(v) * x[1], [x * 2]),
}
each_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


@each_function
@pytest.mark.parametrize("shape", [(2, 3), (None, 3)])
def test_jvp_jacobian_and_hessian(sd64, function, shape):
    x, value, tangent = sd64.placeholder("x", shape), normal(2, 3), normal(2, 3, seed=1)
    y = function(sd64, x)
    jacobian = sd64.jacobian(y, x)
    expected = finite_jacobian(lambda at: y.eval({x: at}), value)
    assert_close(jacobian.eval({x: value}), expected, 1e-7)
    assert_close(
        sd64.jvp(y, [x], [tangent]).eval({x: value}), np.tensordot(expected, tangent), 1e-7
    )
    second = finite_jacobian(lambda at: jacobian.eval({x: at}), value)
    assert_close(sd64.hessian(y, x).eval({x: value}), second, 1e-6)


@each_function
def test_vmap_of_values_and_gradients(sd64, function):
    row, xs, values = (
        sd64.placeholder("row", (2, 3)),
        sd64.placeholder("xs", (None, 2, 3)),
        normal(4, 2, 3),
    )

    def with_gradient(x):
        y = function(sd64, x)
        return [y, *sd64.gradients(y * y, [x])]

    one, mapped = sd64.compile([row], with_gradient(row)), sd64.vmap(with_gradient, [xs])
    for result, expected in zip(
        sd64.compile([xs], mapped)(values), zip(*map(one, values), strict=True), strict=True
    ):
        assert_close(result, np.stack(expected), 1e-12)
    assert check_gradients(sd64, {xs: values}, mapped[0] * mapped[0], most_elements=8)
    assert check_gradients(sd64, {xs: values}, mapped[1], most_elements=8)


def test_the_hessian_of_rosenbrocks_function(sd64):
    x, value = sd64.placeholder("x", (100,)), normal(100)
    y = sd64.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)
    hessian = sd64.hessian(y, x)
    assert hessian.shape == (100, 100)
    assert_close(hessian.eval({x: value}), scipy.optimize.rosen_hess(value), 1e-10)


@pytest.mark.parametrize("is_open", [False, True])
def test_a_long_jacobian_takes_memory_in_proportion(sd, is_open):
    value = np.linspace(0, 1, 200_000, dtype="float32")
    x, times = (
        sd.placeholder(n, (None if is_open else size,)) for n, size in [("x", 2), ("t", value.size)]
    )
    jacobian = sd.jacobian(x[0] * sd.math.exp(x[1] * times), x).eval({x: [2, 1], times: value})
    assert_close(jacobian, np.stack([np.exp(value), 2 * value * np.exp(value)], 1))


def test_derivatives_of_unknown_rank_or_of_nothing(sd):
    x, other = sd.placeholder("x"), sd.var("other", [1.0, 2.0])
    assert sd.jacobian(x * x, x).eval({x: [1, 2]}).tolist() == [[2, 0], [0, 4]]
    assert sd.jacobian(x * x, x).eval({x: 3}) == 6
    assert sd.jacobian(x, other).eval({x: [1]}).tolist() == [[0, 0]]
    assert sd.jvp(x * 2, [x, other], [1, [5, 5]]).eval({x: [1, 2]}).tolist() == [2, 2]
    assert sd.jvp(sd.where(x > 0, sd.math.sqrt(x), x), [x], [1]).eval({x: [-9, 4]}).tolist() == [
        1,
        0.25,
    ]
    with pytest.raises(ValueError, match="2 tangents"):
        sd.jvp(x, [x, other], [1])


def test_per_example_gradients(sd64):
    x, y = sd64.placeholder("x", (None, 5)), sd64.placeholder("y", (None,), "int64")
    w, v = sd64.var("w", normal(4, 5)), sd64.var("v", normal(3, 4))

    def loss(x, y):
        return sd64.loss.sparse_softmax_cross_entropy(
            y, sd64.nn.dense(sd64.nn.tanh(sd64.nn.dense(x, w)), v)
        )

    each = sd64.vmap(lambda x, y: sd64.gradients(loss(x, y), [w, v]), [x, y])
    single = sd64.compile([x, y], sd64.gradients(loss(x, y), [w, v]))
    images, labels = normal(6, 5), np.arange(6) % 3
    assert [g.shape for g in each] == [(None, 4, 5), (None, 3, 4)]
    results = sd64.compile([x, y], each)(images, labels)
    for i in range(6):
        for result, expected in zip(
            results, single(images[i : i + 1], labels[i : i + 1]), strict=True
        ):
            assert_close(result[i], expected, 1e-12)


def test_vmap_nests_and_uses_outer_variables(sd64):
    a, b = sd64.var("a", normal(3, 4)), sd64.var("b", normal(5, 4, seed=1))
    table = sd64.vmap(lambda p: sd64.vmap(lambda q: sd64.nn.log_softmax(p * q)[0], [b]), [a])
    assert_close(table.eval(), sd64.nn.log_softmax(a[:, None] * b)[..., 0].eval(), 1e-12)
    assert check_gradients(sd64, y=table, order=2, most_elements=5)
    same, shared, flat = sd64.vmap(
        lambda p: (p, b, sd64.reshape(p, (sd64.shape(p)[0] // 2, -1))), [a], name="out"
    )
    assert (a.name, same.name, shared.shape, flat.shape) == ("a", "out", (3, 5, 4), (3, 2, 2))
    assert_close(shared.eval(), [b.value] * 3)


def test_vmap_checks_lengths_at_run_time(sd):
    a, b = sd.placeholder("a", (None,)), sd.placeholder("b", (None,))
    with pytest.raises(ShapeError, match=r"first axis of one size, got \(2,\) and \(1,\)"):
        sd.vmap(lambda p, q: p + q, [a, b]).eval({a: [1, 2], b: [1]})


def test_under_vmap_each_row_takes_only_its_own_branch(sd):
    i, table = sd.placeholder("i", (None,), "int64"), sd.var("table", [10.0, 20.0])
    picked = sd.vmap(lambda n: sd.cond(n < 2, lambda: table[n], lambda: -1), [i])
    results = sd.compile([i], [picked, *sd.gradients(picked, [table])])([1, 7, 1, 0])
    assert [result.tolist() for result in results] == [[20, -1, 20, 10], [1, 2]]


def test_recomputing_saves_memory_and_changes_no_value(backend):
    def gradients_and_peak(wrap):
        sd = SameDiff(backend, seed=0)
        h = x = sd.placeholder("x", (None, 200))

        def block(v):
            for _ in range(6):
                v = sd.math.sin(v - sd.mean(v, axis=0)) * sd.var(
                    f"w{len(sd.variables())}", shape=200, init="ones"
                )
            return v

        for _ in range(6):
            h = wrap(sd, block, h)
        run, value = (
            sd.compile([x], sd.gradients(sd.sum(h * h), sd.variables())),
            normal(2000, 200, dtype="float32"),
        )
        run(value[:2])
        tracemalloc.start()
        results = run(value)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return results, sd._runner.backend._arena.size if backend == "cupy" else peak

    kept, much = gradients_and_peak(lambda _, block, h: block(h))
    again, little = gradients_and_peak(lambda sd, block, h: sd.recompute(block, [h]))
    assert_close(again, kept, 1e-4)
    assert little < much / 2


def test_replace_puts_an_adapter_in(sd):
    x, w = sd.placeholder("x", (None, 2)), sd.constant("w", [[1.0, 2.0]])
    h = sd.nn.linear(x, w, name="h")
    (y,) = sd.while_loop(lambda v: sd.sum(v) < 0, lambda v: [v], [h * 2])
    inside = sd.cond(x[0, 0] > 0, lambda: h + 1, lambda: h)
    sd.set_loss_variables(y)
    sd.outputs, sd.training_config = [h], TrainingConfig(updater=Sgd(0.1))
    run = sd.compile([x], [y, inside, h])
    assert run([[1, 1]]) == (6, 4, 3)
    gain = sd.var("gain", 10.0)
    sd.replace("h", (h * gain).rename("adapted"))
    assert run([[1, 1]]) == (60, 31, 3)
    assert (sd.outputs, sd.fit_batch({x: [[1, 1]]})) == (["adapted"], 60)
    assert gain.value == pytest.approx(10 - 0.6)


def test_replace_infers_shapes_again_or_changes_nothing(sd):
    old, wider = sd.constant("old", [1.0, 2.0]), sd.constant("wider", [1.0, 2.0, 3.0])
    free, tied = sd.nn.softmax(old * 2), old @ np.ones(2, "float32")
    with pytest.raises(ShapeError, match=f"replacing 'old' by 'wider'.*\n.*matmul.*{__file__}"):
        sd.replace(old, wider)
    with pytest.raises(DTypeError, match="sd.cast"):
        sd.replace(old, old > 0)
    assert (free.shape, free.eval().shape, tied.eval()) == ((2,), (2,), 3)
    sd.replace(free.node.inputs[0], wider)
    assert (free.shape, free.eval().shape) == ((3,), (3,))


def test_vmap_gives_no_lists(sd):
    with pytest.raises(DTypeError, match="tensor for each row"):
        sd.vmap(sd.lists.unstack, [sd.placeholder("x", (2, 3))])
