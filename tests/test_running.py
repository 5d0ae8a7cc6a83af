import inspect
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from samediff import DTypeError, FeedError, GraphError, SameDiff, ShapeError, TrainingConfig, front
from samediff.backends.backend import Backend
from samediff.graph.op import composite
from samediff.graph.signature import Operand
from samediff.updaters import Adam, Sgd
from tests.support import assert_close, counting_plans, normal


@pytest.fixture
def plans():
    with counting_plans() as made:
        yield made


def test_only_what_the_outputs_need_is_fed(sd):
    a, b = sd.placeholder("a", (2,)), sd.placeholder("b", (2,))
    h = sd.math.multiply(a, 2, name="h")
    sd.math.add(h, b, name="y")
    assert sd.output({"a": [1, 2]}, ["h"])["h"].tolist() == [2, 4]
    assert sd.output({a: [1, 2], b: "not needed"}, h)["h"].tolist() == [2, 4]
    assert sd.output({"h": [5, 5], "b": [1, 2]}, "y")["y"].tolist() == [6, 7]
    with pytest.raises(FeedError, match=f"placeholder 'b' .declared at {__file__}"):
        sd.output({"a": [1, 2]}, ["y"])
    with pytest.raises(KeyError, match="'aa'; did you mean 'a'"):
        sd.output({"aa": [1, 2]}, ["h"])
    with pytest.raises(FeedError, match="twice"):
        sd.output({"a": [1, 2], a: [1, 2]}, ["h"])


def test_default_outputs(sd):
    y = sd.constant("c", 2.0) * 3
    with pytest.raises(GraphError, match=r"sd\.outputs"):
        sd.output({})
    sd.outputs = [y]
    assert sd.output({}) == {y.name: 6}
    y.rename("six")
    assert (sd.outputs, sd.output({})) == (["six"], {"six": 6})


def test_feeds_as_users_give_them(sd):
    x, i = sd.placeholder("x", (None, 3)), sd.placeholder("i", (), "int32")
    run, plain = sd.compile([x, i], [x * i]), np.arange(6, dtype="float32").reshape(2, 3)
    unaligned = np.frombuffer(b"." + plain.tobytes(), "float32", offset=1).reshape(2, 3)
    forms = [plain.tolist(), plain.astype(int), plain.astype(float), plain.astype(">f4"), unaligned]
    for value in (
        *forms,
        np.asfortranarray(plain),
        np.repeat(plain, 2, 1)[:, ::2],
        np.ma.array(plain),
    ):
        for index in (2, np.int64(2), np.array(2, "uint8"), 2.0):
            assert_close(run(value, index)[0], plain * 2)
    for bad in (1.5, 2**40, np.nan, "2", None, 1j):
        with pytest.raises(DTypeError, match="the feed for 'i'"):
            run(plain, bad)
    with pytest.raises(ShapeError, match=r"'x'.*expected shape \(None, 3\), got \(3, 2\)"):
        run(plain.T, 1)
    with pytest.raises(TypeError, match=r"2 arrays, for \['x', 'i'\], got 1"):
        run(plain)


def test_named_sizes_must_agree(sd):
    a, b = sd.placeholder("a", ("n",)), sd.placeholder("b", ("n",))
    run = sd.compile([a, b], [a + b])
    assert run([1, 2], [3, 4])[0].tolist() == [4, 6]
    with pytest.raises(ShapeError, match=r"'b'.*size 'n' to be 2, as in 'a', got shape \(1,\)"):
        run([1, 2], [3])


def test_an_error_at_run_time_names_the_node_and_its_line(sd):
    a, b = sd.placeholder("a", (None,)), sd.placeholder("b")
    line = inspect.currentframe().f_lineno + 1
    loss = sd.loss.mean_squared_error(labels=a, predictions=b, name="error")
    for output in (loss, sd.gradients(loss, [b])[0]):
        with pytest.raises(ShapeError) as caught:
            output.eval({a: [1, 2], b: [[1], [2]]})
        assert str(caught.value) == (
            "expected labels of shape (2, 1), got (2,); labels are never broadcast\n"
            f"  in 'error' = mean_squared_error('a', 'b'), declared at {__file__}:{line}"
        )
    assert loss.eval({a: [1, 2], b: [1, 4]}) == 2


def test_results_are_the_callers_own(sd):
    x, w, c = sd.placeholder("x", (4,)), sd.var("w", np.ones(4, "float32")), sd.constant("c", [1.0])
    y, feed = x + w, np.zeros(4, "float32")
    outputs = [
        x,
        w,
        c,
        y,
        y,
        sd.reshape(y, (2, 2)),
        x[::-1],
        sd.broadcast_to(w, (2, 4)),
        sd.shape(x),
    ]
    for wanted in (outputs, *([output] for output in outputs)):
        run = sd.compile([x], wanted)
        expected = [result.copy() for result in run(feed)]
        results = run(feed)
        for result, original in zip(results, expected, strict=True):
            assert_close(result, original)
            result += 7
        for result, again, original in zip(results, run(feed), expected, strict=True):
            assert_close(again, original)
            assert_close(result, original + 7)
    assert not feed.any()


def test_later_values_are_seen(sd, plans):
    w, c = sd.var("w", [1, 2]), sd.constant("c", 2.0)
    run = sd.compile([], [w * c])
    assert run()[0].tolist() == [2, 4]
    w.value = [5, 6]
    assert run()[0].tolist() == [10, 12]
    for factor in (3, 4, 5):
        c.value = factor
        assert run()[0].tolist() == (w * c).eval().tolist() == [5 * factor, 6 * factor]
    assert len(plans) == 2 + 3
    with pytest.raises(ShapeError, match=r"'w': expected shape \(2,\), got \(\)"):
        w.value = 1
    assert w.value.tolist() == [5, 6]


def test_a_smaller_batch_leaves_no_trace(sd):
    x, w = sd.placeholder("x", (None,)), sd.var("w", 2.0)
    loss = sd.mean(w * x)
    run = sd.compile([x], [loss, *sd.gradients(loss, [w])])
    assert [*map(run, ([1, 2, 3, 4], [5], [1, 2, 3, 4]))] == [(5, 2.5), (10, 5), (5, 2.5)]


def test_a_new_batch_size_needs_no_new_plan(sd, plans):
    x, y = sd.placeholder("x", (None, 5)), sd.placeholder("y", (None,), "int64")
    logits = sd.nn.linear(sd.nn.relu(x), sd.var("w", shape=(3, 5)), sd.var("b", shape=3))
    sd.set_loss_variables(sd.loss.sparse_softmax_cross_entropy(y, logits))
    sd.training_config = TrainingConfig(updater=Adam())
    for size in (32, 1, 7, 0, 3000):
        sd.fit_batch({x: normal(size, 5), y: np.zeros(size, int)})
    assert len(plans) == 1


def test_results_do_not_depend_on_what_ran_before(backend):
    def results(sizes):
        sd = SameDiff(backend)
        a, b = sd.placeholder("a", (None, None)), sd.placeholder("b", (None, None))
        run = sd.compile([a, b], [sd.sum(sd.nn.tanh(a * b), axis=0)])
        return {size: run(normal(size[0], 70), normal(size[1], 70))[0].tobytes() for size in sizes}

    sizes = [(1, 1), (1, 3000), (3000, 3000), (3000, 1), (5, 5)]
    assert results(sizes) == results(sizes[::-1])


def test_sizes_that_depend_on_the_data(sd, plans):
    x = sd.placeholder("x", (None,))
    large = x[x > 1]
    larger = large[large > sd.mean(large)]
    run = sd.compile(
        [x], [sd.nonzero(x), sd.shape(large), larger * 2, *sd.gradients(larger**2, [x])]
    )
    assert large.shape == (None,)
    for value in ([0, 2, 9, 8], [3, 0, 0, 5, 7, 1], [2, 4, 0]):
        value = np.array(value, "float32")
        threshold = value[value > 1].mean()
        positions, shape, doubled, slope = run(value)
        assert positions.tolist() == [np.flatnonzero(value).tolist()]
        assert shape.tolist() == [np.sum(value > 1)]
        assert doubled.tolist() == (2 * value[value > threshold]).tolist()
        assert slope.tolist() == np.where(value > threshold, 2 * value, 0).tolist()
    assert len(plans) <= 4


def test_training_through_a_size_that_depends_on_the_data(sd):
    x, w = sd.placeholder("x", (None,)), sd.var("w", [1.0, 1.0, 1.0])
    sd.set_loss_variables(sd.sum((w * x)[x > 0]) + sd.sum(sd.reshape(w, (3, 1))[sd.nonzero(x)[0]]))
    sd.training_config = TrainingConfig(updater=Sgd(0.5))
    assert sd.fit_batch({x: [2, -1, 0]}) == 4
    assert w.value.tolist() == [-0.5, 0.5, 1]


def test_a_fed_shape(sd):
    x, shape = sd.placeholder("x", (None,)), sd.placeholder("shape", (None,), "int64")
    y = sd.sum(sd.reshape(x, shape), axis=-1)
    for wanted in ([2, 3], [3, -1], [6], [-1, 1, 2]):
        assert_close(y.eval({x: range(6), shape: wanted}), np.arange(6.0).reshape(wanted).sum(-1))
    with pytest.raises(ShapeError, match=r"\(6,\), got \(4, -1\)"):
        y.eval({x: range(6), shape: [4, -1]})


@composite()
def doubled_in_training(x: Operand):
    return x * 2 if x.graph.training else x


def test_training_mode_reaches_the_ops(sd):
    w = sd.var("w", 3.0)
    y = doubled_in_training(w)
    sd.set_loss_variables(y)
    sd.training_config = TrainingConfig(updater=Sgd(0))
    for training, factor in ((False, 1), (True, 2)):
        assert (
            y.eval(training=training) == sd.compile([], [y], training=training)()[0] == 3 * factor
        )
        assert sd.output({}, [y], training=training)[y.name] == 3 * factor
        assert sd.calculate_gradients({}, training=training)["w"] == factor
    history = sd.fit([{}], validation_data=[{}])
    assert (history.loss, history.validation_loss) == ([6], [3])


def test_threads_share_a_graph(sd):
    x = sd.placeholder("x", (None,))
    y = 2 * x + 1

    def work(k):
        size = 1 if k % 2 else 300_000 + k
        return all(
            (y.eval({x: np.full(size, k, "float32")}) == 2 * k + 1).all() for _ in range(100)
        )

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


def test_no_reader_sees_half_a_step(sd):
    a, b = sd.var("a", shape=200_000), sd.var("b", shape=200_000)
    sd.set_loss_variables(sd.sum(a) + sd.sum(b))
    sd.training_config = TrainingConfig(updater=Sgd(1))
    spread = sd.max(a) - sd.min(b)
    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(spread.eval if i % 2 else sd.fit_batch, {}) for i in range(200)]
    assert {float(call.result()) for call in calls[1::2]} == {0}
    assert set(a.value) == {-100}


def test_the_interpreter_takes_its_functions_from_the_array_module(monkeypatch):
    used = set()

    class Recording(types.ModuleType):
        def __getattr__(self, name):
            used.add(name)
            return getattr(np, name)

    monkeypatch.setattr(front, "backend_named", lambda _: Backend("other", Recording("other")))
    sd = SameDiff()
    x = sd.placeholder("x", (None, 2))
    y = sd.nn.tanh(sd.nn.linear(x, sd.var("w", np.eye(2, dtype="float32"))))
    assert_close(y.eval({x: [[1, 2]]}), np.tanh([[1, 2]]))
    assert {"matmul", "tanh"} <= used


def test_an_array_that_was_an_operand_can_be_read_assigned_and_trained(sd):
    y = sd.placeholder("x", (2,)) * [1.0, 2.0]
    operand, feeds = y.node.inputs[1], {"x": [1, 1]}
    assert operand.value.tolist() == y.eval(feeds).tolist() == [1, 2]
    operand.value = [3, 4]
    sd.convert_to_variables(operand)
    sd.set_loss_variables(y)
    sd.training_config = TrainingConfig(updater=Sgd(1))
    sd.fit_batch(feeds)
    assert y.eval(feeds).tolist() == [2, 3]
