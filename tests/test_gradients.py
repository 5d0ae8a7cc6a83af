import math

import numpy as np
import pytest

from samediff import (
    DTypeError,
    GradientCheckError,
    SameDiff,
    UnsupportedOpError,
    check_gradients,
    ops,
)
from tests.support import assert_close, normal


def value_and_gradients(sd, function, *values):
    """Of the summed result, with inputs whose sizes are open."""
    xs = [sd.placeholder(f"x{len(sd.inputs)}", (None,) * np.ndim(value)) for value in values]
    y = function(*xs)
    return [result.tolist() for result in sd.compile(xs, [y, *sd.gradients(y, xs)])(*values)]


def test_ties(sd):
    for extreme in (sd.math.maximum, sd.math.minimum):
        assert value_and_gradients(sd, extreme, [2], [2]) == [[2], [1], [0]]
    assert value_and_gradients(sd, sd.max, [3, 1, 3]) == [3, [0.5, 0, 0.5]]
    assert value_and_gradients(sd, sd.min, [1, 3, 1]) == [1, [0.5, 0, 0.5]]


def test_a_size_that_is_one_only_at_run_time(sd):
    a, b = sd.placeholder("a", (None,)), sd.placeholder("b", (None,))
    run = sd.compile([a, b], sd.gradients(a * b, [a, b]))
    for _ in range(2):
        assert [g.tolist() for g in run([2], [1, 2, 3])] == [[6], [2, 2, 2]]
        assert [g.tolist() for g in run([2, 2, 2], [1, 2, 3])] == [[1, 2, 3], [2, 2, 2]]
        assert [g.tolist() for g in run([2], [5])] == [[5], [2]]
        assert [g.tolist() for g in run([2], [])] == [[0], []]


def test_nothing_leaks_from_the_side_not_taken(sd):
    assert value_and_gradients(sd, lambda x: sd.where(x > 0, sd.math.sqrt(x), x), [-9, 4]) == [
        [-9, 2],
        [1, 0.25],
    ]
    math_, x = sd.math, sd.placeholder("x", (None,))
    hazards = [
        math_.log(x),
        x**0.3,
        1 / x,
        math_.exp(1 / x),
        sd.nn.gelu(math_.log(x)) * math_.sqrt(x),
    ]
    for hazard in hazards:
        (first,) = sd.gradients(sd.where(x > 0, hazard, x * x), [x])
        results = sd.compile([x], [first, *sd.gradients(first, [x])])([-9, 0])
        assert [result.tolist() for result in results] == [[-18, 0], [2, 2]]


def test_pow_at_zero(sd):
    _, da, db = value_and_gradients(sd, sd.math.pow, [0, 0, 3], [2, 1, 2])
    assert da == [0, 1, 6]
    assert_close(db, [0, 0, 9.88751])
    assert value_and_gradients(sd, sd.math.pow, [0], [0])[:2] == [[1], [0]]
    for exponent, slope in [(0, 0), (1, 1), (2, 0), (2.5, 0)]:
        assert value_and_gradients(sd, lambda x, n=exponent: x**n, [0])[1] == [slope]


def test_norm_at_the_zero_vector(sd):
    value, slope = value_and_gradients(sd, lambda x: sd.norm2(x, axis=1), [[0, 0], [3, 4]])
    assert value == [0, 5]
    assert_close(slope, [[0, 0], [0.6, 0.8]])


def test_large_inputs(sd):
    cross_entropy = sd.loss.sparse_softmax_cross_entropy
    assert value_and_gradients(sd, sd.nn.softplus, [-200, 200]) == [[0, 200], [0, 1]]
    assert value_and_gradients(sd, sd.nn.sigmoid, [-200, 200]) == [[0, 1], [0, 0]]
    assert value_and_gradients(sd, lambda z: cross_entropy([0], z), [[-500, 500]]) == [
        1000,
        [[-1, 1]],
    ]
    assert value_and_gradients(sd, lambda z: cross_entropy([1], z), [[-np.inf, 5]]) == [0, [[0, 0]]]
    for loss in (sd.loss.softmax_cross_entropy, sd.loss.sigmoid_cross_entropy):
        value, slope = value_and_gradients(
            sd, lambda z, f=loss: f([[1, 0]], z, reduction="sum"), [[-500, 500]]
        )
        assert (value, slope) == (1000, [[-1, 1]])


def test_a_result_that_is_used_several_times(sd):
    def loss(w):
        h = w * [1, 2]
        return sd.sum(h * h + h)

    assert value_and_gradients(sd, loss, [3, 4]) == [84, [7, 34]]


def test_a_loss_uses_its_incoming_gradient(sd):
    value, slope = value_and_gradients(
        sd, lambda z: 0.25 * sd.loss.sparse_softmax_cross_entropy(labels=[0], logits=z), [[0, 0]]
    )
    assert_close(value, 0.173287)
    assert slope == [[-0.125, 0.125]]


def test_the_hessian_of_cross_entropy(sd):
    z = sd.var("z", [0, math.log(3)])
    (slope,) = sd.gradients(sd.loss.sparse_softmax_cross_entropy(labels=0, logits=z), [z])
    rows = [sd.gradients(element, [z])[0].eval() for element in slope]
    assert_close(rows, [[0.1875, -0.1875], [-0.1875, 0.1875]])


def test_the_second_derivative_at_a_minimum(sd):
    x = sd.var("x", 0.0)
    (slope,) = sd.gradients(sd.math.sin(x) ** 2, [x])
    assert sd.gradients(slope, [x])[0].eval() == 2


def test_operands_that_are_the_same_or_depend_on_each_other(sd64):
    x = sd64.var("x", normal(3, 3))
    assert check_gradients(sd64, y=sd64.nn.linear(x, x, x[0]) @ sd64.nn.tanh(x), order=2)


def test_what_gradients_takes_and_gives(sd):
    x, unused, i = sd.var("x", [1.0, 2.0]), sd.var("unused", [[5.0]]), sd.constant("i", 3)
    h = x * i
    y = (h * h).rename("y")
    dx, dh, zeros = sd.gradients("y", ["x", h, unused])
    assert (dx.eval().tolist(), dh.eval().tolist(), zeros.eval().tolist()) == (
        [18, 36],
        [6, 12],
        [[0]],
    )
    assert sd.gradients(y, [x], grad_y=[1, -1])[0].eval().tolist() == [18, -36]
    assert sd.gradients(sd.stop_gradient(x) * x, [x])[0].eval().tolist() == [1, 2]
    assert sd.gradients(sd.cast(x, "float64") * 3, [x])[0].eval().dtype == "float32"
    with pytest.raises(DTypeError, match="'i'"):
        sd.gradients(y, [i])


def test_only_what_is_asked_for_is_added(sd):
    a, b = sd.var("a", [1.0]), sd.var("b", [2.0])
    y = sd.math.sin(a) * sd.math.exp(b) - sd.math.cos(b)
    before = set(sd.find("*"))
    sd.gradients(y, [a])
    assert sorted(v.op.op_name for v in set(sd.find("*")) - before) == [
        "chain",
        "chain",
        "cos",
        "ones_like",
    ]


def test_calculate_gradients(sd):
    x, w, b = sd.placeholder("x", (None,)), sd.var("w", 2.0), sd.var("b", [0.0])
    h = (w * x).rename("h")
    sd.set_loss_variables(sd.mean(h), h * b)
    count = len(sd.find("*"))
    for feed, dw in [([1, 2, 3, 4], 2.5), ([5], 5), ([1, 2, 3, 4], 2.5)]:
        gradients = sd.calculate_gradients({"x": feed})
        assert {name: g.tolist() for name, g in gradients.items()} == {
            "w": dw,
            "b": [2 * sum(feed)],
        }
    assert sd.calculate_gradients({"x": [1, 1]}, wrt=["x"])["x"].tolist() == [1, 1]
    fed_inside = sd.calculate_gradients({"h": [3]})
    assert (fed_inside["w"], fed_inside["b"]) == (0, [3])
    assert len(sd.find("*")) == count


def test_a_rule_can_be_applied_directly(sd):
    x = sd.var("x", [0.5])
    (slope,) = ops.by_name("tanh").do_diff(x, out=sd.nn.tanh(x), grad=[2.0])
    assert_close(slope.eval(), [2 / math.cosh(0.5) ** 2])


def test_an_op_without_a_gradient_is_named(sd, monkeypatch):
    monkeypatch.setattr(ops.by_name("sin"), "gradient_rule", None)
    x = sd.var("x", 1.0)
    with pytest.raises(UnsupportedOpError, match=f"sin has no gradient.*\n.*'wave'.*{__file__}"):
        sd.gradients(sd.math.sin(x, name="wave"), [x])


@pytest.mark.parametrize("order", [1, 2])
def test_check_gradients_finds_a_wrong_rule(sd64, monkeypatch, order):
    wrong = ops.by_name("sin" if order == 1 else "cos")
    monkeypatch.setattr(wrong, "gradient_rule", lambda **_: (None,))
    sd64.set_loss_variables(sd64.math.sin(sd64.var("x", [0.3, 1.0])))
    with pytest.raises(GradientCheckError, match=rf"order {order} for 'x' at \(0,\) is 0 "):
        check_gradients(sd64, order=2)
    assert sd64["x"].value.tolist() == [0.3, 1.0]


def test_check_gradients_needs_double_precision():
    sd = SameDiff("numpy")
    with pytest.raises(DTypeError, match="dtype='float64'"):
        check_gradients(sd, y=sd.var("x", 1.0) * 2)


def test_a_chain_of_ten_thousand_ops(sd):
    y = x = sd.placeholder("x", ())
    for _ in range(10_000):
        y = y + 1
    assert sd.compile([x], [y, *sd.gradients(y, [x])])(0) == (10_000, 1)
