"""tanh, softsign, rational_tanh, minimum and linear: what each promises beyond its record."""

import tracemalloc

import numpy as np
import pytest

from samediff import DTypeError, NoOpNameFoundError, SameDiff, ShapeError, check_gradients, ops
from tests.ops.records.core import rational_tanh
from tests.support import assert_close, normal

ACTIVATIONS = ["tanh", "softsign", "rational_tanh"]


@pytest.mark.parametrize(
    ("op_name", "family", "op_num", "onnx_name", "tensorflow_name"),
    [
        ("tanh", "transform_strict", 29, "Tanh", "Tanh"),
        ("softsign", "transform_strict", 34, "Softsign", "Softsign"),
        ("rational_tanh", "transform_strict", 37, None, "RationalTanh"),
        ("minimum", "pairwise", 8, "Min", "Minimum"),
        ("linear", "custom", None, "Gemm", None),
    ],
)
def test_names_and_numbers_in_both_directions(op_name, family, op_num, onnx_name, tensorflow_name):
    op = ops.by_name(op_name)
    assert (op.op_name, op.family) == (op_name, family)
    assert ops.by_number(op_num or op.op_num, family=family) is op
    foreign = [("onnx_name", onnx_name, ops.by_onnx_name)]
    for attribute, name, look_up in [
        *foreign,
        ("tensorflow_name", tensorflow_name, ops.by_tensorflow_name),
    ]:
        if name is None:
            with pytest.raises(NoOpNameFoundError, match=op_name):
                getattr(op, attribute)
        else:
            assert getattr(op, attribute) == name
            assert look_up(name) is op


def test_unknown_names_and_numbers():
    for look_up in (ops.by_name, ops.by_onnx_name, ops.by_tensorflow_name):
        with pytest.raises(NoOpNameFoundError, match="[sS]oftsign"):
            look_up("Softsine")
    with pytest.raises(LookupError, match="999"):
        ops.by_number(999, family="transform_strict")


def test_custom_ops_are_numbered_by_the_hash_of_their_name():
    with np.errstate(over="ignore"):
        state, table = np.uint64(0x544B2FBACAAF1684), []
        for step in range(1, 31 * 256 + 1):
            state ^= state >> np.uint64(7)
            state ^= state << np.uint64(11)
            state ^= state >> np.uint64(10)
            if step % 31 == 0:
                table.append(state)
        number, multiplier = np.uint64(0xBB40E64DA205B064), np.uint64(7664345821815920749)
        for byte in b"linear":
            number = (((number * multiplier) ^ table[byte]) * multiplier) ^ table[0]
    assert ops.by_name("linear").op_num == int(number)
    assert len({(op.family, op.op_num) for op in ops.all_ops()}) == len(ops.all_ops())


def test_schema():
    schema = ops.by_name("softsign").schema
    assert (schema.min_inputs, schema.max_inputs) == (1, 1)
    assert schema.inputs == {"x": "A floating-point tensor of any shape."}
    assert schema.output.startswith("Values between -1 and 1")
    assert schema.same_type_as_input
    assert schema.may_overwrite == ("x",)
    schema = ops.by_name("linear").schema
    assert (schema.min_inputs, schema.max_inputs, schema.attributes) == (2, 3, ("n_batch_axes",))
    assert not schema.may_overwrite


@pytest.mark.parametrize("dtype", ["int32", "bool"])
def test_other_dtypes_are_refused_at_declaration(sd, dtype):
    x = sd.placeholder("x", (2, 2), dtype)
    for op_name in ACTIVATIONS:
        with pytest.raises(DTypeError, match=f"{op_name}.*'x'.*floating-point.*{dtype}"):
            getattr(sd.nn, op_name)(x)
    w = np.ones((2, 2), "float32")
    for operands in [(x, w), (w, x), (x, w, w[0]), (w, w, x[0])]:
        with pytest.raises(DTypeError, match="linear"):
            sd.nn.linear(*operands)
    with pytest.raises(DTypeError, match="minimum"):
        sd.math.minimum(x > 0, x > 0)


@pytest.mark.parametrize("op_name", ACTIVATIONS)
def test_fourth_derivatives(sd64, op_name):
    x = sd64.var("x", [-1.5, -0.2, 0.4, 3.0])
    assert check_gradients(sd64, y=getattr(sd64.nn, op_name)(x), order=4)


def test_softsign_keeps_its_gradient_where_it_can_run_in_place(sd):
    x = sd.placeholder("x", (None,))
    y = sd.nn.softsign(x * 2)
    values = np.array([-1e4, -1.0, 0.0, 3.0], "float32")
    value, slope = sd.compile([x], [y, *sd.gradients(y, [x])])(values)
    assert_close(value, 2 * values / (1 + abs(2 * values)))
    np.testing.assert_allclose(slope, 2 / (1 + abs(2 * values)) ** 2, rtol=1e-6)


def test_rational_tanh_runs_at_once():
    op, x = ops.by_name("rational_tanh"), normal(7, dtype="float32")
    expected, z = rational_tanh(x), np.empty_like(x)
    assert op.run(x).dtype == "float32"
    assert op.run(x, out=z) is z
    assert op.run(x, out=x) is x
    assert_close(z, expected)
    assert_close(x, expected)
    with pytest.raises(ShapeError, match=r"out of shape \(7,\), got \(3,\)"):
        op.run(x, out=z[:3])
    with pytest.raises(DTypeError, match="out of float32, got int64"):
        op.run(x, out=np.zeros(7, "int64"))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_rational_tanh_saturates(backend, dtype):
    sd, huge = SameDiff(backend, dtype=dtype), np.finfo(dtype).max
    x = sd.placeholder("x", (None,))
    y = sd.nn.rational_tanh(x)
    (slope,) = sd.gradients(y, [x])
    results = sd.compile([x], [y, slope, *sd.gradients(slope, [x])])([huge, -huge, np.inf, -np.inf])
    assert results[0].tolist() == np.array([1.7159, -1.7159] * 2, dtype).tolist()
    assert results[1].tolist() == results[2].tolist() == [0] * 4


def test_rational_tanh_near_zero(sd):
    x = sd.placeholder("x", (None,))
    derivatives = [sd.nn.rational_tanh(x)]
    for _ in range(3):
        derivatives += sd.gradients(derivatives[-1], [x])
    value, first, second, third = sd.compile([x], derivatives)([0, 1e-20])
    np.testing.assert_allclose(value, [0, 1.143933e-20], rtol=1e-6)
    assert_close(first, [1.143933] * 2)
    assert_close(second, [0, 0])
    # 1 - 1/A = u - u**3 + ... for u > 0.
    assert_close(third, [-6 * 1.7159 * (2 / 3) ** 3] * 2)
    assert derivatives[1].node.inputs[1].op is ops.by_number(11, "transform_strict")


def test_minimum_undoes_broadcasting_that_shows_only_at_run_time(sd):
    a, b = sd.placeholder("a", (None, None)), sd.placeholder("b", (None,))
    slopes = sd.compile([a, b], sd.gradients(sd.math.minimum(a, b), [a, b]))
    da, db = slopes([[1], [3]], [0, 1, 2])
    assert (da.tolist(), db.tolist()) == ([[2], [0]], [2, 1, 1])
    da, db = slopes([[1, 5, 2]], [2])
    assert (da.tolist(), db.tolist()) == ([[1, 0, 1]], [1])


def test_linear_with_weights_of_another_dtype(sd):
    values = normal(4, 3, dtype="float16"), normal(2, 3), normal(2, dtype="float16")
    x, w, b = (sd.var(name, value) for name, value in zip("xwb", values, strict=True))
    y = sd.nn.linear(x, w, b)
    g = normal(4, 2, dtype="float16")
    dx, dw, db = (slope.eval() for slope in sd.gradients(y, [x, w, b], grad_y=g))
    assert (y.eval().dtype, dx.dtype, dw.dtype, db.dtype) == (
        "float16",
        "float16",
        "float64",
        "float16",
    )
    assert_close(dx, g @ values[1], 1e-2)
    assert_close(dw, g.T @ values[0], 1e-2)
    assert_close(db, g.sum(0), 1e-2)
    with pytest.raises(DTypeError, match="sd.cast"):
        sd.nn.linear(x, w, np.zeros(2))


def test_linear_names_what_is_wrong(sd):
    x, w = sd.placeholder("x", (None, 5, 3)), sd.var("w", shape=(2, 3))
    with pytest.raises(ValueError, match="n_batch_axes of 1 or more, got 0"):
        sd.nn.linear(x, w, n_batch_axes=0)
    with pytest.raises(
        ShapeError, match=r"expected w of shape \(out, 15\).*got \(2, 3\).*sd.nn.dense"
    ):
        sd.nn.linear(x, w)
    with pytest.raises(ShapeError, match=r"expected b of shape \(2,\), got \(1,\)"):
        sd.nn.dense(x, w, [0.0])


def test_linear_computes_only_the_gradients_asked_for(monkeypatch):
    contract, shapes = ops.by_name("contract"), []
    sd = SameDiff("numpy")
    monkeypatch.setattr(
        contract, "_implementation", lambda _, a, b: shapes.append((a @ b).shape) or a @ b
    )
    x, w = sd.placeholder("x", (4, 3)), sd.var("w", shape=(2, 3))
    sd.gradients(sd.nn.linear(x, w), [w], grad_y=normal(4, 2))[0].eval({x: normal(4, 3)})
    assert shapes == [(2, 3)]


def test_repeated_runs_reuse_their_buffers():
    sd, feed = SameDiff("native"), normal(2000, 300, dtype="float32")
    x, w = sd.placeholder("x", (None, 300)), sd.var("w", shape=(300, 300))
    hidden = sd.nn.linear(x, w)
    run = sd.compile([x], [sd.sum(sd.nn.linear(hidden - sd.mean(hidden), w))])
    run(feed)
    tracemalloc.start()
    run(feed)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < feed.nbytes / 100
