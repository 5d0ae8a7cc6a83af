"""Loops, branches, lists and checkpoints as TensorFlow itself writes them."""

import numpy as np
import pytest

from samediff.importers import import_tensorflow
from tests.support import normal

tf = pytest.importorskip("tensorflow")
v1 = tf.compat.v1

X, W = normal(3, 4, dtype="float32"), normal(4, 4, dtype="float32") / 2


def growing(x, w):
    def step(i, items):
        return i + 1, items.write(i, tf.tanh(tf.linalg.matvec(w, x[i])))

    items = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    return tf.while_loop(lambda i, _: i < tf.shape(x)[0], step, (0, items))[1].stack()


def uneven(x, w):
    items = tf.TensorArray(tf.float32, 3, infer_shape=False, element_shape=[None, 4])
    step = lambda i, items: (i + 1, items.write(i, x[: i + 1] @ w))  # noqa: E731
    return tf.while_loop(lambda i, _: i < 3, step, (0, items))[1].concat()


def nested(x, w):
    def powers(i, h):
        return tf.while_loop(lambda j, _: j < i, lambda j, u: (j + 1, tf.tanh(u @ w)), (0, h))[1]

    def step(i, h):
        h = tf.cond(i > 0, lambda: powers(i, h), lambda: h * 2)
        return i + 1, tf.cond(h[0, 0] > 0, lambda: h + x, lambda: h - x)

    return tf.while_loop(lambda i, _: i < 4, step, (0, x))[1]


def checked(x, w):
    with tf.control_dependencies([tf.debugging.assert_less(x, 100.0)]):
        return tf.debugging.check_numerics(x @ w, "product")


PROGRAMS = {
    "growing": growing,
    "uneven": uneven,
    "nested": nested,
    "checked": checked,
    "map": lambda x, w: tf.map_fn(lambda row: tf.map_fn(tf.square, row) * w[0], x),
    "scan": lambda x, w: tf.scan(lambda total, row: tf.tanh(total * w[1] + row), x, reverse=True),
    "case": lambda x, w: tf.switch_case(tf.shape(x)[0] - 2, [lambda: x, lambda: x @ w, lambda: -x]),
    "until": lambda x, w: tf.while_loop(lambda h: tf.norm(h) < 50, lambda h: [2 * h + w[0]], [x])[
        0
    ],
}
every_program = pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)


def assert_matches(path, program):
    x, w = tf.constant(X), tf.constant(W)
    with tf.GradientTape() as tape:
        tape.watch([x, w])
        loss = tf.reduce_sum((y := tf.function(program, autograph=False)(x, w)) ** 2)
    expected = [y, *map(tf.convert_to_tensor, tape.gradient(loss, [x, w]))]
    sd = import_tensorflow(path, trainable=True)
    assert sd.variables()
    found = sd.output({"x": X}, ["y", *sd.gradients(sd["y"] ** 2, ["x", "w"])])
    for got, want in zip(found.values(), expected, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)


@every_program
def test_a_tf2_model_in_small_shards(tmp_path, program):
    model = tf.Module()
    model.w = tf.Variable(W, name="w")
    serve = tf.function(lambda x: {"y": program(x, model.w)}, autograph=False)
    signature = serve.get_concrete_function(tf.TensorSpec([None, 4], name="x"))
    policy = tf.train.experimental.MaxShardSizePolicy(max_shard_size=24)
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=policy)
    tf.saved_model.save(model, tmp_path, signature, options)
    assert len([*tmp_path.glob("variables/*.data-*")]) > 2
    assert_matches(tmp_path, program)


@pytest.fixture
def wiring():
    v1.disable_control_flow_v2()
    yield
    v1.enable_control_flow_v2()


@every_program
@pytest.mark.parametrize("use_resource", [False, True], ids=["ref", "resource"])
@pytest.mark.usefixtures("wiring")
def test_a_tf1_model_with_a_partitioned_variable(tmp_path, program, use_resource):
    with tf.Graph().as_default(), v1.Session() as session:
        x, halves = v1.placeholder("float32", (None, 4), "x"), v1.fixed_size_partitioner(2)
        parts = v1.get_variable(
            "parts", initializer=tf.constant(W), partitioner=halves, use_resource=use_resource
        )
        y = program(x, tf.identity(parts, "w"))
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(tmp_path / "model"), {"x": x}, {"y": y})
    assert_matches(tmp_path / "model", program)
