import numpy as np
import pytest

from samediff import (
    DTypeError,
    GraphError,
    SameDiff,
    ShapeError,
    TrainingConfig,
    UnsupportedOpError,
    check_gradients,
    ops,
)
from samediff.updaters import Sgd
from tests.support import assert_close, normal


@ops.formula(family="transform_strict", op_num=1000, onnx_name="MySwish", dtypes=ops.FLOATS)
def my_swish(x, beta=1.0):
    return x * ops.nn.sigmoid(beta * x)


@ops.formula()
def rounded(x):
    return (x + 0.5) // 1


@rounded.do_diff
def _straight_through(grad):
    return grad


@ops.composite()
def centred(x):
    return x - ops.base.mean(x, axis=-1, keepdims=True)


@ops.composite()
def reversed_gradient(x):
    return x[::-1]


reversed_gradient.do_diff(lambda grad: -grad[::-1])


@ops.numpy_function(tensorflow_name="MyInverse", dtypes=ops.FLOATS)
def inverse(m):
    return np.linalg.inv(m)


@inverse.do_diff
def _inverse_diff(out, grad):
    return -out.T @ grad @ out.T


@ops.numpy_function(shape=lambda: (None,))
def distinct(x):
    return np.unique(x)


@ops.numpy_function(shape=lambda x, count: (*x[:-1], count))
def smallest(x, count=1):
    return np.sort(x)[..., :count]


def test_they_are_in_the_registry():
    assert (
        ops.by_name("my_swish")
        is ops.by_number(1000, "transform_strict")
        is ops.by_onnx_name("MySwish")
        is my_swish
    )
    assert ops.by_tensorflow_name("MyInverse") is ops.by_number(inverse.op_num) is inverse
    assert_close(my_swish.run(np.array([1.0]), beta=2.0), [1 / (1 + np.exp(-2))])
    assert_close(inverse.run(np.eye(2) * 4), np.eye(2) / 4)
    with pytest.raises(DTypeError, match="my_swish"):
        my_swish(SameDiff("numpy").placeholder("i", (), "int32"))


def test_names_and_numbers_stay_unique():
    for clash in (
        {"op_name": "tanh"},
        {"onnx_name": "Tanh"},
        {"family": "transform_strict", "op_num": 29},
    ):
        with pytest.raises(GraphError, match="already belongs to <op tanh>"):
            ops.formula(**clash)(lambda x: x)
    first = ops.formula(op_name="draft", onnx_name="Draft")(lambda x: x)
    second = ops.formula(op_name="draft", onnx_name="Draft")(lambda x: -x)
    assert ops.by_onnx_name("Draft") is second is not first


def test_a_function_may_have_the_name_of_a_built_in_op(sd):
    @ops.formula()
    def tanh(x):
        return x + 1

    x = sd.constant("x", 1.0)
    assert (tanh.op_name, tanh(x).eval()) == ("user.tanh", 2)
    assert ops.by_name("tanh") is sd.math.tanh(x).op is not tanh


@pytest.mark.parametrize("op", [my_swish, centred, inverse])
def test_they_differentiate_loop_and_batch(sd64, op):
    x = sd64.var("x", normal(3, 2, 2) + 2 * np.eye(2))
    mapped = sd64.vmap(op, [x])
    assert_close(mapped.eval(), [op.run(matrix) for matrix in x.value], 1e-12)
    looped, _ = sd64.scan(lambda h, m: (op(h + m), None), x[0], x)
    assert check_gradients(sd64, y=mapped * looped, order=2, most_elements=4)


def test_a_formula_fuses(native_calls):
    sd = SameDiff("native")
    x = sd.placeholder("x", (None,))
    assert sd.sum(rounded(my_swish(x + 1)) * 2).eval({x: [9, 19]}) == 60
    assert len(native_calls) == 1


def test_a_rule_of_ones_own_holds_everywhere(sd):
    x = sd.var("x", [[0.2, 1.7]])
    for op, slope in ((rounded, 1), (reversed_gradient, -1)):
        forms = [
            op(x),
            sd.vmap(op, [x]),
            sd.vmap(lambda row, op=op: sd.vmap(op, [row[None]])[0], [x]),
            sd.scan(lambda _, row, op=op: (None, op(row)), None, x)[1],
            sd.function(op)(x),
            sd.cond(x[0, 0] > 0, lambda op=op: op(x), lambda: x),
        ]
        for y in forms:
            assert sd.gradients(y, [x])[0].eval().tolist() == [[slope, slope]]


def test_a_missing_gradient_is_never_a_silent_zero(sd):
    x = sd.var("x", [3.0, 1.0])

    @ops.composite()
    def wrapped(x):
        return smallest(x, 2) * 2

    forms = [
        smallest(x, 2),
        wrapped(x),
        sd.scan(lambda v, _: (smallest(v, 2), None), x, np.arange(2))[0],
        sd.while_loop(lambda v: v[0] > 2, lambda v: [smallest(v, 2)], [x])[0],
        sd.cond(x[0] > 0, lambda: x, lambda: smallest(x, 2)),
        sd.function(wrapped)(x),
        sd.vmap(wrapped, [x[None]]),
    ]
    for y in forms:
        for derive in (
            lambda y: sd.gradients(y, [x]),
            lambda y: sd.jacobian(y, x),
            lambda y: sd.jvp(y, [x], [1]),
        ):
            with pytest.raises(UnsupportedOpError, match="smallest has no gradient"):
                derive(y)


def test_an_op_without_a_gradient_may_stand_aside(sd):
    x = sd.var("x", [3.0, 1.0])

    def body(carry, _):
        return [carry[0] * sd.stop_gradient(smallest(carry[0])), smallest(carry[0])], None

    (y, _), _ = sd.scan(body, [x, x[:1]], np.arange(2))
    assert sd.gradients(y * smallest(sd.constant("c", [5.0, 2.0])), [x])[0].eval().tolist() == [
        2,
        2,
    ]


def test_the_shape_of_a_numpy_function(sd):
    x = sd.placeholder("x", ("n", 3))
    assert (smallest(x, 2).shape, distinct(x).shape) == (("n", 2), (None,))
    assert (distinct(x) * 2).eval({x: [[1, 5, 1]]}).tolist() == [2, 10]
    with pytest.raises(
        ShapeError, match=rf"return shape \(1, 4\), got \(1, 3\).*\n.*smallest.*{__file__}"
    ):
        (smallest(x, 4) + 1).eval({x: [[1, 2, 3]]})


def test_a_numpy_function_cannot_spoil_its_input(sd):
    @ops.numpy_function()
    def vandal(x):
        x += 1
        return x

    w = sd.var("w", [1.0])
    with pytest.raises(ValueError, match="read-only") as caught:
        vandal(w).eval()
    assert __file__ in caught.value.__notes__[0]
    assert w.value == [1]


def test_mistakes_in_a_definition_are_named(sd):
    x = sd.var("x", [1.0])
    with pytest.raises(
        UnsupportedOpError, match="only elementwise ops in a formula, got reduce_sum"
    ):
        ops.formula(op_name="not_elementwise")(lambda x: x / sd.sum(x))(x)
    with pytest.raises(TypeError, match="return variables, got None"):
        ops.composite(op_name="returns_nothing")(lambda x: None)(x)
    with pytest.raises(GraphError, match="only its operands, got 'x'"):
        ops.composite(op_name="closure")(lambda y: y + x)(x * 2)
    pair = ops.formula(op_name="pair")(lambda a, b: a * b)
    pair.do_diff(lambda grad: grad)
    with pytest.raises(TypeError, match=r"gradient of pair: .*each of \['a', 'b'\], got 1"):
        sd.gradients(pair(x, x), [x])


def test_a_numpy_function_may_read_its_graph_but_not_write_it(sd):
    w = sd.var("w", 2.0)
    peek = ops.numpy_function(op_name="peek")(lambda x: x * w.value)
    poke = ops.numpy_function(op_name="poke")(lambda x: setattr(w, "value", x))
    sd.set_loss_variables(w * peek(sd.constant("c", 1.0)))
    sd.training_config = TrainingConfig(updater=Sgd(0.5))
    assert (sd.fit_batch({}), w.value) == (4, 1)
    with pytest.raises(GraphError, match="within a run"):
        poke(w).eval()


def test_a_composite_that_computes_a_size_from_its_data_has_a_gradient(cpu_sd):
    @ops.composite()
    def leading_squares(x, count: ops.Indices):
        return x[: ops.base.max(count)] ** 2

    x, count = cpu_sd.var("x", [1.0, 2.0, 3.0]), cpu_sd.placeholder("count", (2,), "int64")
    (slope,) = cpu_sd.gradients(leading_squares(x, count), [x])
    assert slope.eval({"count": [2, 1]}).tolist() == [2, 4, 0]
    assert slope.eval({"count": [0, 1]}).tolist() == [2, 0, 0]
