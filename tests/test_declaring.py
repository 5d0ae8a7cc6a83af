import inspect
import operator

import numpy as np
import pytest

import samediff
from samediff import DTypeError, GraphError, SameDiff, SameDiffError, ShapeError, VariableType
from tests.ops import catalogue
from tests.support import assert_close, normal


@pytest.fixture
def sd():
    return SameDiff("numpy", seed=0)


def names(variables):
    return [variable.name for variable in variables]


def test_the_kinds_of_variable(sd):
    source = np.ones(3)
    x, w, c = sd.placeholder("x", (None, "n", 3)), sd.var("w", source), sd.constant("c", [1, 2])
    y = sd.nn.tanh(x)
    source[:] = 7
    w.value[:] = 8
    assert [v.variable_type for v in (x, w, c, y)] == [
        VariableType.PLACEHOLDER,
        VariableType.VARIABLE,
        VariableType.CONSTANT,
        VariableType.ARRAY,
    ]
    assert (x.shape, y.shape, w.shape) == ((None, "n", 3), (None, "n", 3), (3,))
    assert (x.dtype, w.dtype, c.dtype) == ("float32", "float64", "int64")
    assert (x.op, y.op.op_name) == (None, "tanh")
    assert w.value.tolist() == [1, 1, 1]
    assert sd.placeholder("any").shape is None
    assert sd.inputs == ["x", "any"]
    with pytest.raises(GraphError, match="eval"):
        _ = y.value


def test_the_graphs_dtype_is_for_whatever_names_none():
    sd = SameDiff("numpy", dtype="float64")
    declared = [
        sd.placeholder("x"),
        sd.var("a", shape=2),
        sd.var("b", [1, 2]),
        sd.constant("c", 0.1),
    ]
    assert {v.dtype.name for v in (*declared, sd.nn.tanh([1, 2]), sd.mean([1, 2]))} == {"float64"}
    assert sd.var("d", np.float32(1)).dtype == "float32"


def test_promotion(sd):
    f, h = sd.placeholder("f", ()), sd.placeholder("h", (), "float16")
    i, b = sd.placeholder("i", (), "int32"), sd.placeholder("b", (), "bool")
    expected = {
        "float32": [
            f * 0.1,
            [1.0, 2] - f,
            f / np.sqrt(2),
            f + i,
            b * f,
            i / i,
            i * 0.5,
            np.arange(2) + f,
        ],
        "float16": [h + 1.5, h * i],
        "int32": [i + 1, i * b, -i // 2],
        "int64": [i + np.arange(2), b + 1],
        "bool": [f > 1, i == 2.5, b & b, ~b],
    }
    for dtype, variables in expected.items():
        assert {variable.dtype.name for variable in variables} == {dtype}
    for other in (h, np.zeros(2)):
        with pytest.raises(DTypeError, match=r"float32.*sd\.cast"):
            f + other
    with pytest.raises(DTypeError, match="int32 can hold, got 10000000000"):
        i + 10**10


def test_operators_on_either_side(sd):
    a, b = (
        np.array([[3.0, -2.0], [0.5, 4.0]], "float32"),
        np.array([[2.0, 2.0], [1.0, 4.0]], "float32"),
    )
    x, y = sd.constant("x", a), sd.constant("y", b)
    for symbol in ["+", "-", "*", "/", "//", "%", "**", "@", "<", "<=", ">", ">=", "==", "!="]:
        for left, right in ((x, y), (a, y), (x, b), (a.tolist(), y)):
            assert_close(
                eval(f"l {symbol} r", {"l": left, "r": right}).eval(), eval(f"a {symbol} b")
            )
    assert_close((-abs(+x).T).eval(), -abs(a).T)
    assert [row.eval().tolist() for row in x] == a.tolist()
    with pytest.raises(TypeError, match=r"sd\.cond"):
        bool(x > 0)


def test_open_sizes_keep_their_names(sd):
    x = sd.placeholder("x", ("batch", "time", 4))
    assert sd.reshape(x, (-1, 4)).shape == ("batch*time", 4)
    assert sd.concat([x, x[:, :, :4]], axis=1).shape == ("batch", "2*time", 4)
    assert sd.sum(x, axis=1, keepdims=True).shape == ("batch", 1, 4)
    assert (x + np.zeros((5, 1, 1), "float32")).shape == (5, "time", 4)
    assert sd.sum(sd.placeholder("any")).shape == ()


def test_names_and_scopes(sd):
    with sd.name_scope("encoder"):
        w = sd.var("w", shape=(2, 2))
        with sd.name_scope("inner"):
            b = sd.var("b", shape=2)
            results = [sd.nn.tanh(w), sd.nn.tanh("encoder/w"), sd.nn.tanh(b, name="out")]
    other = sd.var("encoder2", shape=1)
    assert names(results) == ["encoder/inner/tanh", "encoder/inner/tanh_1", "encoder/inner/out"]
    assert sd["encoder/w"] is w
    assert names(sd.find("*tanh*")) == names(results[:2])
    assert names(sd.variables()) == names([w, b, other])
    assert names(sd.variables("encoder")) == names([w, b])
    assert names(sd.variables(upstream_of="encoder/inner/out")) == [b.name]
    assert results[2].rename("final") is sd["final"]
    assert "encoder/inner/out" not in sd
    with pytest.raises(KeyError, match="did you mean 'encoder/w'"):
        sd["w"]
    with pytest.raises(SameDiffError, match="did you mean 'encoder'"):
        sd.variables("encodr")


def test_a_name_is_declared_once(sd):
    line = inspect.currentframe().f_lineno + 1
    w = sd.var("w", shape=(2,))
    for again in (
        lambda: sd.var("w", shape=(2,)),
        lambda: sd.placeholder("w"),
        lambda: sd.constant("w", 1),
        lambda: sd.nn.tanh(w, name="w"),
        lambda: (w + 1).rename("w"),
    ):
        with pytest.raises(GraphError, match=f"declared at {__file__}:{line}"):
            again()
    assert sd.var("w", shape=(2,), reuse=True) is w
    assert sd.var("new", shape=(2,), reuse=True).name == "new"
    with pytest.raises(ShapeError, match=r"\(2,\)"):
        sd.var("w", shape=(3,), reuse=True)


def test_a_failed_declaration_leaves_no_trace(sd):
    x, i = sd.placeholder("x", (3,)), sd.placeholder("i", (4,), "int32")
    y = x + 1
    before = sd.summary()
    for mistake in (
        lambda: x + i,
        lambda: x + [1, 2],
        lambda: sd.math.add(x, 1, name="i"),
        lambda: sd.gradients(y, [x], grad_y=[1, 2]),
        lambda: sd.var("w", shape=(2,), init="unheard of"),
    ):
        with pytest.raises(SameDiffError):
            mistake()
    assert sd.summary() == before
    assert (x + 2).name == "add_1"


def test_a_wrong_shape_fails_on_the_users_line(sd):
    a, b = sd.placeholder("a", (None, 3)), sd.var("b", shape=(4, 2))
    with pytest.raises(ShapeError) as caught:
        a @ b
    assert str(caught.value) == (
        "matmul(a='a' float32(None, 3), b='b' float32(4, 2)): "
        "expected shapes (..., m, k) and (..., k, n), got (None, 3) and (4, 2)"
    )
    assert len(caught.traceback) < 7


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (
            lambda sd, x: x + SameDiff("numpy").placeholder("far"),
            ValueError,
            "'far' belongs to another",
        ),
        (lambda sd, x: sd.sum(x, axis=2), ValueError, "axis 2 is out of range for rank 2"),
        (lambda sd, x: sd.sum(x, axes=1), TypeError, "axes"),
        (lambda sd, x: sd.sum(x, axis=0.5), TypeError, "integer"),
        (lambda sd, x: sd.reshape(x, (4, -1)), ShapeError, r"\(2, 3\), got \(4, -1\)"),
        (lambda sd, x: sd.reshape(x, (None, 3)), DTypeError, "numbers"),
        (lambda sd, x: sd.concat([x, x.T]), ShapeError, "except along axis 0"),
        (lambda sd, x: sd.concat([]), ValueError, "at least one"),
        (lambda sd, x: sd.where(x, 1, 2), DTypeError, "bool"),
        (lambda sd, x: sd.cast(x, "complex64"), DTypeError, "complex64"),
        (lambda sd, x: sd.max(x[:0]), ShapeError, "elements along axis 0"),
        (lambda sd, x: x + [[1], [2, 3]], ShapeError, "rectangular"),
        (lambda sd, x: np.asarray(x), TypeError, "eval"),
        (lambda sd, x: sd.placeholder("p", (-1, 3)), ValueError, "None if it is open"),
        (lambda sd, x: sd.placeholder("", (3,)), ValueError, "non-empty"),
        (lambda sd, x: sd.var("v"), ValueError, "a value, or a shape"),
        (lambda sd, x: sd.var("v", shape=(None,)), ShapeError, "known"),
        (lambda sd, x: sd.var("v", np.arange(3)), DTypeError, "floating-point"),
        (lambda sd, x: sd.var("v", shape=2, init="xaver"), ValueError, "did you mean 'xavier'"),
        (
            lambda sd, x: sd.loss.mean_squared_error(labels=x[:, 0], predictions=x[:, :1]),
            ShapeError,
            "never",
        ),
        (
            lambda sd, x: sd.loss.mean_squared_error(x, x, reduction="avg"),
            ValueError,
            "mean_by_weight",
        ),
        (
            lambda sd, x: sd.loss.softmax_cross_entropy(labels=[0, 2], logits=x),
            ShapeError,
            "sparse_softmax_cross_entropy takes class indices",
        ),
        (
            lambda sd, x: sd.cnn.conv1d(x[None], sd.ones((4, 3, 1))),
            ShapeError,
            "pass channels_last=True",
        ),
        (lambda sd, x: sd.cnn.conv1d(x[None], sd.ones((4, 5, 1))), ShapeError, r"got \(4, 5, 1\)$"),
        (lambda sd, x: SameDiff("gpu"), RuntimeError, "'native', 'numpy' or 'cupy'"),
        (lambda sd, x: SameDiff(dtype="int32"), DTypeError, "floating-point"),
    ],
)
def test_mistakes_are_named(sd, mistake, error, message):
    with pytest.raises(error, match=message) as caught:
        mistake(sd, sd.placeholder("x", (2, 3)))
    assert isinstance(caught.value, SameDiffError)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("relu", "sd has no 'relu'; did you mean 'sd.nn.relu'?"),
        ("tanh", "sd has no 'tanh'; did you mean 'sd.math.tanh' or 'sd.nn.tanh'?"),
        ("placeHolder", "sd has no 'placeHolder'; did you mean 'sd.placeholder'?"),
        ("math.sum", "sd.math has no 'sum'; did you mean 'sd.sum'?"),
        ("nn.logSoftmax", "sd.nn has no 'logSoftmax'; did you mean 'sd.nn.log_softmax'?"),
        ("nn.qqq", "sd.nn has no 'qqq'"),
    ],
)
def test_an_op_in_the_wrong_namespace_is_pointed_to(typed, message):
    with pytest.raises(AttributeError) as caught:
        operator.attrgetter(typed)(SameDiff("numpy"))
    assert str(caught.value) == message


def test_each_namespace_knows_how_it_is_written():
    for prefix, namespace in catalogue.namespaces().items():
        with pytest.raises(AttributeError, match=f"^{prefix} has no"):
            _ = namespace().qqq


def test_a_property_of_a_subclass_keeps_its_own_error():
    class Model(SameDiff):
        depth = property(lambda _: [].size)

    with pytest.raises(AttributeError, match="'list' object has no attribute 'size'"):
        _ = Model("numpy").depth


def test_the_back_end_comes_from_the_environment(monkeypatch):
    assert SameDiff().backend == "native"
    monkeypatch.setenv("SAMEDIFF_BACKEND", "numpy")
    assert (SameDiff().backend, SameDiff("native").backend) == ("numpy", "native")
    with pytest.raises(samediff.BackendError, match="'cupy', got 'gpu'"):
        SameDiff("gpu")


@pytest.mark.parametrize(
    ("init", "variance"),
    [
        ("xavier", 2 / 1500),
        ("xavier_uniform", 2 / 1500),
        ("relu", 2 / 500),
        ("relu_uniform", 2 / 500),
    ],
)
def test_initializers(init, variance):
    first, second, other = (
        SameDiff("numpy", seed).var("w", shape=(200, 100, 5), init=init).value for seed in (1, 1, 2)
    )
    assert first.var() == pytest.approx(variance, rel=0.02)
    assert (first == second).all()
    assert (first != other).any()


def test_summary(sd):
    x, w = sd.placeholder("x", (None, 64)), sd.var("w", normal(20, 64))
    sd.set_loss_variables(sd.nn.linear(x, w, name="y"))
    lines = [" ".join(line.split()) for line in sd.summary().splitlines()]
    assert "y float32(None, 20) linear(x, w)" in lines
    assert lines[-2:] == ["1,280 parameters in 1 trainable variables", "loss: y"]
