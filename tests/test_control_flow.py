import inspect
import os
import signal
import threading
import tracemalloc

import numpy as np
import pytest

from samediff import (
    DTypeError,
    GraphError,
    OutOfRangeError,
    SameDiff,
    ShapeError,
    TrainingConfig,
    UsageError,
    check_gradients,
    ops,
)
from samediff.backends.native import jit
from samediff.updaters import Sgd
from tests.support import assert_close, normal


def derivatives(sd, y, x, order):
    found = [y]
    for _ in range(order):
        found += sd.gradients(found[-1], [x])
    return found


def test_while_with_derivatives_of_any_order(sd64):
    x, n = sd64.placeholder("x", ()), sd64.placeholder("n", (), "int64")
    _, power = sd64.while_loop(
        lambda i, _: i < n, lambda i, p: [i + 1, p * x], [0, 1.0], name="loop"
    )
    run = sd64.compile([x, n], derivatives(sd64, power, x, 3))
    assert power.name == "loop:1"
    for count in (5, 0, 1, 2, 30):
        expected = [np.polyval(np.polyder([1] + [0] * count, k), 1.1) for k in range(4)]
        assert_close(run(1.1, count), expected, 1e-12)


def test_a_loop_that_ends_by_its_data(sd64):
    a = sd64.placeholder("a", ())
    (root,) = sd64.while_loop(lambda r: abs(r * r - a) > 1e-14, lambda r: [(r + a / r) / 2], [a])
    assert_close(sd64.compile([a], derivatives(sd64, root, a, 2))(4), [2, 1 / 4, -1 / 32], 1e-9)


@pytest.mark.parametrize("reverse", [False, True])
def test_scan(sd64, reverse):
    xs, w = sd64.placeholder("xs", (None, None, 3)), sd64.var("w", normal(3, 3))
    start = sd64.placeholder("start", (None, 3))

    def cell(carry, x):
        h = sd64.nn.tanh(carry[0] @ w + x)
        return [h, carry[1] + 1], [h * 2, sd64.sum(x)]

    (last, count), (doubled, sums) = sd64.scan(cell, [start, 0], xs, reverse=reverse)
    run = sd64.compile([xs, start], [last, count, doubled, sums])
    for length in (4, 0, 1):
        value, h, ys = normal(length, 2, 3), normal(2, 3), np.zeros((length, 2, 3))
        for t in range(length)[:: -1 if reverse else 1]:
            h = np.tanh(h @ w.value + value[t])
            ys[t] = h * 2
        expected = [h, length, ys, value.sum((1, 2))]
        for result, reference in zip(run(value, normal(2, 3)), expected, strict=True):
            assert_close(result, reference, 1e-12)
        loss = sd64.sum(last * last) + sd64.sum(sd64.math.sin(doubled))
        assert check_gradients(
            sd64, {xs: value, start: normal(2, 3)}, loss, order=2, most_elements=6
        )


def test_the_forms_that_scan_takes(sd):
    nothing, squares = sd.scan(lambda _, x: (None, x * x), None, [1.0, 2.0])
    (total,), none = sd.scan(
        lambda c, x: ([c[0] + x[0] * x[1]], None), [0.0], [squares, np.arange(2)]
    )
    assert (nothing, none, squares.eval().tolist(), total.eval()) == (None, None, [1, 4], 4)


def test_carried_values_that_swap_or_rest(sd):
    def body(i, a, b, c):
        return [i + 1, b, a[::-1], c]

    results = sd.while_loop(lambda i, *_: i < 3, body, [0, [1.0, 2.0], [3.0, 4.0], [5.0]])
    assert [value.tolist() for value in sd.compile([], results)()] == [3, [4, 3], [1, 2], [5]]


def test_cond(sd64):
    x, w = sd64.placeholder("x", (None,)), sd64.var("w", 3.0)
    y, tag = sd64.cond(sd64.sum(x) > 0, lambda: [x**3 * w, 1], lambda: [sd64.math.sin(x), 2])
    run = sd64.compile([x], [tag, *derivatives(sd64, y, x, 2), *sd64.gradients(y, [w])])
    for result, expected in zip(run([2]), [1, [24], [36], [36], 8], strict=True):
        assert_close(result, expected)
    for result, expected in zip(
        run([-1]), [2, [np.sin(-1)], [np.cos(1)], [np.sin(1)], 0], strict=True
    ):
        assert_close(result, expected)
    assert sd64.cond(True, lambda: 1, lambda: w).eval().dtype == "float64"


def test_the_branch_not_taken_never_runs(sd):
    runs = []

    @ops.numpy_function()
    def spy(x):
        runs.append(1)
        return x

    x, i = sd.placeholder("x", (None,)), sd.placeholder("i", (), "int64")
    length = sd.shape(x)[0]
    picked = sd.cond(i < length, lambda: sd.gather(x, i), lambda: -1)
    largest = sd.cond(length > 0, lambda: sd.max(x) + x[0], lambda: 0)
    spied = sd.cond(i == 0, lambda: spy(x), lambda: x)
    run = sd.compile([x, i], [picked, largest, *sd.gradients(picked + largest, [x]), spied])
    assert [value.tolist() for value in run([], 5)] == [-1, 0, [], []]
    assert [value.tolist() for value in run([1, 7], 5)] == [-1, 8, [1, 1], [1, 7]]
    assert not runs
    assert [value.tolist() for value in run([1, 7], 0)] == [1, 8, [2, 1], [1, 7]]
    assert len(runs) == 1


def test_a_loop_that_makes_no_pass_checks_nothing(sd):
    x, n = sd.placeholder("x", (None,)), sd.placeholder("n", (), "int64")
    _, total = sd.while_loop(
        lambda i, _: i < n, lambda i, t: [i + 1, t + x[n + 4] + x[3]], [0, 0.0]
    )
    assert total.eval({x: [1], n: 0}) == 0
    with pytest.raises(OutOfRangeError, match=f"out of range.*\n.*getitem.*{__file__}"):
        total.eval({x: [1, 2, 3, 4], n: 1})


def test_branches_of_different_shapes(sd64):
    x, p = sd64.placeholder("x", (2, 2)), sd64.placeholder("p", (), "bool")
    y = sd64.cond(p, lambda: x[0] ** 2, lambda: sd64.concat([x, x * x]))
    assert y.shape is None
    for choice, shape in ((True, (2,)), (False, (4, 2))):
        assert y.eval({x: normal(2, 2), p: choice}).shape == shape
        assert check_gradients(sd64, {x: normal(2, 2), p: choice}, y * y, order=2)


def test_a_loop_whose_shapes_grow(sd64):
    x, w = sd64.placeholder("x", (2,)), sd64.var("w", 0.7)
    (grown,) = sd64.while_loop(
        lambda v: sd64.shape(v)[0] < 7, lambda v: [sd64.concat([v, sd64.math.sin(v * w)])], [x]
    )
    expected = np.array([1.0, 2.0])
    for _ in range(2):
        expected = np.concatenate([expected, np.sin(expected * 0.7)])
    assert grown.shape == (None,)
    assert_close(grown.eval({x: [1, 2]}), expected)
    assert check_gradients(sd64, {x: [1, 2]}, grown * grown, order=2)


def test_a_scan_whose_shapes_depend_on_the_data(sd64):
    x, limits = sd64.placeholder("x", (None,)), np.array([-1.0, 0.1, 0.6])
    kept, sums = sd64.scan(lambda v, limit: (v[v > limit] ** 2, sd64.sum(v)), x, limits)
    feeds = {x: [0.3, -2, 1.2, 0.9, -0.5]}
    assert_close(kept.eval(feeds), [1.2**8, 0.9**8])
    assert check_gradients(sd64, feeds, sd64.sum(kept) * sums, order=2)


def test_training_through_nested_loops(sd64):
    w = sd64.var("w", 0.5)

    def inner(total, x):
        _, power = sd64.while_loop(lambda i, _: i < x, lambda i, p: [i + 1, p * w], [0, 1.0])
        return total + sd64.cond(x % 2 == 0, lambda: power, lambda: -power), None

    sd64.set_loss_variables(sd64.scan(inner, 0.0, np.arange(4))[0])
    sd64.training_config = TrainingConfig(updater=Sgd(0.1))
    assert sd64.fit_batch({}) == pytest.approx(1 - 0.5 + 0.25 - 0.125)
    assert w.value == pytest.approx(0.5 - 0.1 * (-1 + 1 - 0.75))


def test_a_gradient_inside_a_body(sd64):
    target = sd64.placeholder("target", ())

    def descend(x, _):
        return x - 0.25 * sd64.gradients((x - target) ** 2, [x])[0], None

    end, _ = sd64.scan(descend, 0.0, np.arange(3))
    assert sd64.compile([target], derivatives(sd64, end, target, 1))(8) == (7, 7 / 8)


def test_loops_run_inside_native_code(native_calls):
    sd = SameDiff("native")
    x, xs = sd.placeholder("x", (4,)), sd.placeholder("xs", (None, 4))

    def body(h, row):
        return sd.cond(row[0] > 0, lambda: sd.nn.tanh(h + row), lambda: h * row), None

    end, _ = sd.scan(body, x, xs)
    (halved,) = sd.while_loop(lambda v: sd.sum(v * v) > 1e-9, lambda v: [v / 2], [end])
    sd.compile([x, xs], [halved, *sd.gradients(end, [x, xs])])(normal(4), normal(500, 4))
    assert len(native_calls) == 1


def test_the_trip_count_costs_no_compiling(monkeypatch):
    sd = SameDiff("native")
    x, n = sd.placeholder("x", ()), sd.placeholder("n", (), "int64")
    _, y = sd.while_loop(lambda i, _: i < n, lambda i, v: [i + 1, v + x], [0, x])
    run = sd.compile([x, n], derivatives(sd, y, x, 1))
    assert run(1, 2) == (3, 3)
    monkeypatch.setattr(jit.Jit, "load", lambda *_: pytest.fail("a kernel was asked for"))
    assert run(1, 100_000) == (100_001, 100_001)


def test_a_loop_that_is_not_differentiated_holds_its_memory_flat(cpu_sd):
    sd = cpu_sd
    x, n = sd.placeholder("x", (1000,)), sd.placeholder("n", (), "int64")
    run = sd.compile(
        [x, n], sd.while_loop(lambda i, _: i < n, lambda i, v: [i + 1, sd.math.sin(v)], [0, x])
    )
    value = normal(1000, dtype="float32")
    run(value, 3000)  # Also fills the lists of freed tuples that Python keeps.
    tracemalloc.start()
    assert run(value, 5000)[0] == 5000
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20 * value.nbytes


@pytest.mark.parametrize("width", [1, 300])
def test_a_scan_over_a_row_of_another(sd64, width):
    def outer(carry, row):
        total, _ = sd64.scan(lambda inner, item: (inner * 0.5 + item, None), carry * carry, row)
        return total / 4, total

    x, value = sd64.placeholder("x", (None, 3, width)), normal(4, 3, width) / 4
    last, totals = sd64.scan(outer, np.ones(width), x)
    carry, expected = 1, []
    for row in value:
        expected.append(carry**2 / 8 + row[0] / 4 + row[1] / 2 + row[2])
        carry = expected[-1] / 4
    assert_close(totals.eval({x: value}), expected, 1e-12)
    assert check_gradients(sd64, {x: value}, [last, totals], most_elements=8)


def test_the_forward_loop_of_a_scans_gradient_runs_once():
    runs = []

    @ops.numpy_function()
    def counted(x):
        runs.append(1)
        return np.sin(x)

    counted.do_diff(lambda x, grad: grad * sd.math.cos(x))
    sd = SameDiff("numpy")
    x = sd.placeholder("x", ())
    y, _ = sd.scan(lambda v, _: (counted(v), None), x, np.arange(5))
    sd.compile([x], derivatives(sd, y, x, 1))(1)
    assert len(runs) == 5


def test_so_does_that_of_a_scan_inside_a_composite():
    runs = []

    @ops.numpy_function()
    def tallied(x):
        runs.append(1)
        return np.sin(x)

    @ops.composite()
    def recurrent(xs):
        zeros = ops.base.broadcast_to(np.float32(0), xs.sizes[1:])
        return ops.base.scan(lambda v, x: (tallied(v + x), None), zeros, xs)[0]

    tallied.do_diff(lambda x, grad: grad * ops.math.cos(x))
    sd = SameDiff("numpy")
    xs, target = sd.placeholder("xs", (5, None)), sd.placeholder("target", (None,))
    # The loss finds two sizes to be equal, between the forward loop and its gradient.
    loss = sd.loss.mean_squared_error(labels=target, predictions=recurrent(xs))
    sd.compile([xs, target], [loss, *sd.gradients(loss, [xs])])(np.ones((5, 3)), np.ones(3))
    assert len(runs) == 5


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_ends_an_endless_loop(sd, ctrl_c):
    x = sd.placeholder("x", ())
    run = sd.compile([x], sd.while_loop(lambda v: v > 0, lambda v: [v * 1], [x]))
    assert run(0) == (0,)
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        run(1)
    assert run(-1) == (-1,)


def test_a_long_loop_pauses_and_resumes(native_calls):
    sd = SameDiff("native")
    _, total = sd.while_loop(lambda i, _: i < 5_000_000, lambda i, t: [i + 1, t + i], [0, 0])
    assert total.eval() == 5_000_000 * 4_999_999 // 2
    assert len(native_calls) > 1


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (
            lambda sd, x: sd.cond(x[0] > 0, lambda: x, lambda: x > 0),
            DTypeError,
            "cond: .*float32.*bool",
        ),
        (lambda sd, x: sd.cond(x[0] > 0, lambda: [x, x], lambda: x), UsageError, "got 2 and 1"),
        (lambda sd, x: sd.cond(x > 0, lambda: x, lambda: x), ShapeError, "scalar condition"),
        (lambda sd, x: sd.cond(x[0], lambda: x, lambda: x), DTypeError, "bool"),
        (lambda sd, x: sd.cond(x[0] > 0, x, x), UsageError, "function of no argument"),
        (
            lambda sd, x: sd.while_loop(lambda i, v: i < 3, lambda i, v: [i], [0, x]),
            UsageError,
            "2 values, got 1",
        ),
        (
            lambda sd, x: sd.while_loop(lambda i: i < 3, lambda i: [i + 0.5], [0]),
            DTypeError,
            "int64.*float32",
        ),
        (
            lambda sd, x: sd.while_loop(lambda i: i < 3, lambda i: [x @ i], [0]),
            ShapeError,
            "^matmul",
        ),
        (lambda sd, x: sd.scan(lambda c, v: c + v, 0.0, x), UsageError, r"pair \(carry, y\)"),
        (
            lambda sd, x: sd.scan(lambda c, v: (c, v), 0.0, [x, x[1:]]),
            ShapeError,
            r"\(3,\) and \(2,\)",
        ),
        (lambda sd, x: sd.scan(lambda c, v: (c, v), 0.0, x[0]), ShapeError, "first axis"),
        (lambda sd, x: sd.vmap(lambda a, b: a, [x, x[1:]]), ShapeError, "vmap: .*first axis"),
    ],
)
def test_mistakes_fail_at_declaration(mistake, error, message):
    sd = SameDiff("numpy")
    with pytest.raises(error, match=message):
        mistake(sd, sd.placeholder("x", (3,)))
    assert not sd.find("while*") + sd.find("cond*") + sd.find("scan*")


def test_a_variable_cannot_leave_its_body(sd):
    leaked, line = [], inspect.currentframe().f_lineno + 1
    sd.while_loop(lambda i: i < 3, lambda i: leaked.append(i + 1) or leaked, [0])
    for use in (lambda: leaked[0] * 2, leaked[0].eval, lambda: sd.output({}, leaked)):
        with pytest.raises(GraphError, match="body that made it"):
            use()
    with pytest.raises(GraphError, match=f"{__file__}:{line}"):
        sd.cond(True, lambda: leaked[0], lambda: 1)


def test_lists(sd64):
    x, lists = sd64.placeholder("x", (None,)), sd64.lists
    _, items = sd64.while_loop(
        lambda i, _: i < sd64.shape(x)[0],
        lambda i, items: [i + 1, lists.append(items, x[: i + 1] ** 2)],
        [0, lists.empty()],
    )
    feeds = {x: [1.0, 2.0, 3.0]}
    assert [item.tolist() for item in items.eval(feeds)] == [[1], [1, 4], [1, 4, 9]]
    rest, last = lists.pop(lists.set(items, 0, x[::-1]))
    assert (lists.length(rest).eval(feeds), lists.get(rest, -2).eval(feeds).tolist()) == (
        2,
        [3, 2, 1],
    )
    assert check_gradients(
        sd64, feeds, last * lists.get(rest, 0) + sd64.sum(lists.get(items, 1)), order=3
    )
    with pytest.raises(OutOfRangeError, match="index 3 is out of range for a list of length 3"):
        lists.get(items, 3).eval(feeds)
    with pytest.raises(ShapeError, match=r"one shape to stack, got \(1,\) and \(2,\)"):
        lists.stack(items).eval(feeds)
    with pytest.raises(DTypeError, match="expected a tensor, got the list"):
        items + 1
    with pytest.raises(DTypeError, match="item of float64, got float32"):
        lists.append(items, sd64.cast(x, "float32"))


def test_a_list_collects_a_loops_values(sd64):
    x, lists = sd64.placeholder("x", (2,)), sd64.lists
    _, items = sd64.while_loop(
        lambda v, _: sd64.sum(v) > 1,
        lambda v, items: [sd64.math.sin(v) * 0.8, lists.append(items, v)],
        [x, lists.empty()],
    )
    path = lists.stack(items)
    assert path.shape == (None, 2)
    assert path.eval({x: [0, 0]}).shape == (0, 2)
    assert_close(path.eval({x: [1, 2]})[:2], [[1, 2], np.sin([1, 2]) * 0.8])
    assert check_gradients(sd64, {x: [1, 2]}, lists.stack(lists.unstack(path * path)), order=2)


def test_a_sub_function_is_declared_once(sd64):
    traces = []

    @sd64.function
    def layer(x):
        traces.append(1)
        return sd64.nn.tanh(x @ sd64.var("w", normal(3, 3), reuse=True))

    h = x = sd64.placeholder("x", (None, 3))
    for _ in range(5):
        h = layer(h)
    looped, _ = sd64.scan(
        lambda v, _: (layer(v), None), sd64.placeholder("z", (None, 3)), np.arange(5)
    )
    assert (len(traces), len(sd64.find("call*"))) == (1, 5)
    expected = normal(2, 3)
    for _ in range(5):
        expected = np.tanh(expected @ normal(3, 3))
    assert_close(h.eval({x: normal(2, 3)}), expected)
    assert_close(looped.eval({"z": normal(2, 3)}), expected)
    assert check_gradients(sd64, {x: normal(2, 3)}, h, order=2)
    assert layer(np.ones(3)).shape == (3,)


def test_a_sub_function_takes_plain_and_keyword_arguments(sd):
    scaled, x = (
        sd.function(lambda v, scale=1, shift=0: v * scale + shift),
        sd.var("x", np.float16(2)),
    )
    calls = [scaled(x, 3.0), scaled(x, shift=x), scaled(x, 4.0), scaled(v=x)]
    assert sd.compile([], calls)() == (6, 4, 8, 2)
    endless = sd.function(lambda v: endless(v))  # noqa: PLW0108 - the name is bound later
    with pytest.raises(UsageError, match="call itself"):
        endless(x)


def test_a_sub_function_follows_replace(sd):
    w = sd.var("w", 2.0)
    scaled = sd.function(lambda v: v * w)
    before = scaled(sd.constant("unit", 1.0))
    sd.replace(w, w + 10)
    assert before.eval() == scaled(sd.constant("one", 1.0)).eval() == 12


def test_wrapping_a_gradient_changes_no_value(sd):
    x = sd.placeholder("x", ())

    def slope(h):
        return sd.gradients(h * x, [x])[0]

    forms = [slope(x * x), sd.recompute(slope, [x * x]), sd.function(slope)(x * x)]
    assert sd.compile([x], forms)(2) == (12, 12, 12)


GUARDED = [
    lambda sd, x: x[5],
    lambda sd, x: sd.max(x[3:]),
    lambda sd, x: sd.sum(sd.reshape(x, (2, 2))),
    lambda sd, x: x @ np.ones(7, "float32"),
]


@pytest.mark.parametrize("hazard", GUARDED)
def test_derivatives_skip_the_errors_of_what_does_not_run(sd, hazard):
    x, n = sd.placeholder("x", (None,)), sd.placeholder("n", (), "int64")

    def forms(x):
        return [
            sd.cond(n > 0, lambda: hazard(sd, x), lambda: sd.sum(x * x)),
            sd.scan(lambda t, _: (t * hazard(sd, x), None), sd.sum(x * x), x[:n])[0],
            sd.while_loop(
                lambda i, _: i < n, lambda i, t: [i + 1, t * hazard(sd, x)], [0, sd.sum(x * x)]
            )[1],
        ]

    for y, mapped in zip(forms(x), sd.vmap(forms, [sd.stack([x, 2 * x])]), strict=True):
        wanted = [mapped, *sd.gradients(y, [x]), sd.jacobian(y, x), sd.hessian(y, x)]
        results = [value.tolist() for value in sd.compile([x, n], wanted)([1, 2, 3], 0)]
        assert results == [[14, 56], [2, 4, 6], [2, 4, 6], (2 * np.eye(3)).tolist()]


def test_reading_rows_in_a_loop_has_a_gradient_in_linear_time(monkeypatch):
    untake, calls = ops.by_name("untake"), []
    implementation = untake._implementation
    monkeypatch.setattr(
        untake, "_implementation", lambda *a, **k: calls.append(1) or implementation(*a, **k)
    )
    sd, value = SameDiff("numpy", dtype="float64"), normal(50, 3)
    x = sd.placeholder("x", (None, 3))
    _, y = sd.while_loop(
        lambda i, _: i < sd.shape(x)[0], lambda i, t: [i + 1, t + x[i] @ x[0] - x[i, 1]], [0, 0.0]
    )
    expected = np.tile(value[0] - [0, 1, 0], (50, 1))
    expected[0] += value.sum(0)
    assert_close(sd.gradients(y, [x])[0].eval({x: value}), expected, 1e-12)
    assert len(calls) == 2


def test_a_float16_gradient_adds_up_over_many_passes(sd):
    w = sd.var("w", np.float16(1))
    _, ys = sd.scan(lambda _, v: (None, v * w), None, np.ones(5000, "float16"))
    assert sd.gradients(ys, [w])[0].eval() == 5000


@pytest.mark.parametrize("steps", [0, 5])
def test_weight_gradients_that_leave_the_loop(sd64, steps):
    xs, start = sd64.placeholder("xs", (None, 3, 33)), sd64.constant("start", normal(3, 40))
    u, w = sd64.var("u", shape=(40, 33)), sd64.var("w", shape=(40, 40))

    def cell(h, x):
        return sd64.nn.tanh(sd64.nn.linear(x, u) + sd64.nn.tanh(h @ w) @ w.T), None

    last, _ = sd64.scan(cell, start, xs)
    feeds = {xs: normal(steps, 3, 33)}
    assert check_gradients(sd64, feeds, last, [u, w], order=2, most_elements=8)
