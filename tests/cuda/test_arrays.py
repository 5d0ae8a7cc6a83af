"""Where feeds may be, and where results end up."""

import numpy as np
import pytest

import samediff
from samediff import SameDiff, TrainingConfig, ops
from samediff.updaters import Adam
from tests.support import assert_close, normal

pytestmark = pytest.mark.cupy


class Foreign:
    """Another library's tensor, of which only DLPack is known."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def regression(sd):
    x, y = sd.placeholder("x", (None, 5)), sd.placeholder("y", (None, 3))
    predictions = sd.nn.linear(x, sd.var("w", normal(3, 5, dtype="float32")))
    sd.set_loss_variables(sd.loss.mean_squared_error(labels=y, predictions=predictions))
    sd.training_config = TrainingConfig(updater=Adam(0.1))
    return {"x": normal(40, 5, dtype="float32"), "y": normal(40, 3, dtype="float32")}


@pytest.mark.parametrize("rows", [0, 3, 20_000])
def test_results_are_on_the_gpu_only_if_a_feed_is_a_cupy_array(cupy, sd, rows):
    a, b = sd.placeholder("a", (None, 2)), sd.placeholder("b", (None, 2))
    run, value = sd.compile([a, b], [a * b, sd.sum(a), b]), normal(rows, 2, dtype="float32")
    placed = cupy.asarray(value)
    for feeds, kind in 3 * [
        ((value, value), np.ndarray),
        ((placed, placed), cupy.ndarray),
        ((value, placed), cupy.ndarray),
        ((Foreign(placed), value), np.ndarray),
    ]:
        results = run(*feeds)
        assert [type(result) for result in results] == [kind] * 3
        for result, expected in zip(results, [value * value, value.sum(), value], strict=True):
            assert_close(result if kind is np.ndarray else result.get(), expected, 1e-4)


def test_results_are_the_callers_own_when_graphs_are_replayed(cupy, sd):
    x = sd.placeholder("x", (4,))
    run = sd.compile([x], [x + 1])
    feeds = [np.full(4, i, "float32") for i in range(20)]
    on_host = [run(feed)[0] for feed in feeds]
    on_gpu = [run(cupy.asarray(feed))[0] for feed in feeds]
    assert_close(on_host, np.add(feeds, 1))
    assert_close([result.get() for result in on_gpu], np.add(feeds, 1))


def test_feeds_that_are_strided_unaligned_or_of_another_dtype(cupy, sd):
    x = sd.placeholder("x", (None, 64))
    run, value = sd.compile([x], [2 * x, sd.sum(x, 1)]), normal(2 * 300 * 64, dtype="float32")
    for part in [
        lambda v: v[: 300 * 64],
        lambda v: v[1 : 300 * 64 + 1],
        lambda v: v[::2],
        lambda v: v[: 300 * 64].astype("float64"),
    ]:
        doubled, sums = run(part(cupy.asarray(value)).reshape(300, 64))
        assert_close(doubled.get(), 2 * part(value).reshape(300, 64))
        assert_close(sums.get(), part(value).reshape(300, 64).sum(1), 1e-4)


def test_bad_feeds_on_the_gpu_are_named(cupy, sd):
    picked = sd.gather(sd.constant("table", [1.0, 2.0]), sd.placeholder("i", (None,), "int64"))
    with pytest.raises(samediff.DTypeError, match="'i'.*int64 can hold, got 1.5"):
        picked.eval({"i": cupy.asarray(np.array([0, 1.5]))})
    with pytest.raises(samediff.DTypeError, match="'i'.*complex"):
        picked.eval({"i": cupy.asarray(np.array([1j]))})
    with pytest.raises(samediff.ShapeError, match="'i'"):
        picked.eval({"i": cupy.zeros((1, 1), "int64")})
    # CuPy's own indexing would wrap around.
    for index in [1, 1, 1, 2, 1, -3, -1]:
        feeds = {"i": cupy.asarray(np.array([index]))}
        if -2 <= index < 2:
            assert picked.eval(feeds).tolist() == [2.0]
        else:
            with pytest.raises(samediff.OutOfRangeError, match=f"index {index} "):
                picked.eval(feeds)


def test_values_may_come_from_the_gpu_and_are_read_as_numpy(cupy, backend):
    sd, value = SameDiff(backend), normal(50, 30, dtype="float32")
    w, c = sd.var("w", cupy.asarray(value)), sd.constant("c", cupy.asarray(value))
    w.value = cupy.asarray(2 * value).T.copy().T
    assert type(w.value) is np.ndarray
    assert_close((w + c + cupy.asarray(value)).eval(), 4 * value)
    assert_close(sd.sum(c[:2]).eval(), value[:2].sum())


def test_fit_on_data_that_lies_on_the_gpu(cupy):
    histories = []
    for backend, place in [("numpy", np.asarray), ("cupy", cupy.asarray), ("cupy", np.asarray)]:
        sd = SameDiff(backend, seed=0)
        data = {name: place(value) for name, value in regression(sd).items()}
        history = sd.fit(data, epochs=3, batch_size=9, validation_data=data)
        histories.append(history.loss + history.validation_loss)
    assert_close(histories[1:], histories[:1] * 2)


def test_an_op_runs_at_once_on_cupy_arrays(cupy):
    value = normal(3, 4)
    placed = cupy.asarray(value)
    result = ops.by_name("matmul").run(placed.T, value)
    assert_close(result.get(), value.T @ value)
    assert ops.by_name("tanh").run(placed, out=placed) is placed
    assert_close(placed.get(), np.tanh(value))


def test_lists_come_back_where_the_feeds_are(cupy, sd):
    x, value = sd.placeholder("x", (None, 2)), normal(3, 2, dtype="float32")
    items = sd.lists.unstack(x + 1)
    assert_close(items.eval({x: value}), value + 1)
    assert_close([item.get() for item in items.eval({x: cupy.asarray(value)})], value + 1)


@pytest.mark.needs_stand_in
def test_a_step_is_one_copy_one_graph_and_a_wait_for_its_loss(cupy, sd, log):
    data = regression(sd)
    placed = {name: cupy.asarray(value) for name, value in data.items()}
    foreign = {name: Foreign(array) for name, array in placed.items()}
    step = ["graph", "wait for mail"]
    for feeds, expected in [(data, ["upload", *step]), (placed, step), (foreign, [*step, "wait"])]:
        for _ in range(3):
            log.clear()
            sd.fit_batch(feeds)
        assert log == expected


@pytest.mark.needs_stand_in
def test_nothing_waits_for_results_that_stay_on_the_gpu(cupy, sd, log):
    x = sd.placeholder("x", (None,))
    run, value = sd.compile([x], [sd.nn.softmax(x)]), cupy.zeros(5, "float32")
    run(value)
    log.clear()
    run(value)
    assert log in (["launch"], ["graph"])


@pytest.mark.needs_gpu
def test_feeds_take_no_memory_of_their_own(cupy, sd):
    x, pool = sd.placeholder("x", (None, 1024)), cupy.get_default_memory_pool()
    run, value = (
        sd.compile([x], [sd.sum(x @ sd.var("w", shape=(1024, 8)))]),
        cupy.ones((2**16, 1024), "f"),
    )
    pool.free_all_blocks()
    before = pool.total_bytes()
    for feed in (value, Foreign(value), value[1:]):
        run(feed)
    assert pool.total_bytes() - before < value.nbytes / 4


@pytest.mark.needs_gpu
def test_calls_on_different_streams_stay_in_order(cupy, sd):
    x, w = sd.placeholder("x", (2048, 2048)), sd.var("w", np.eye(2048, dtype="float32"))
    run = sd.compile([x], [x @ w @ w @ w + 1])
    streams, results = [cupy.cuda.Stream(non_blocking=True) for _ in range(2)], []
    for i in range(12):
        with streams[i % 2]:
            results += run(cupy.full((2048, 2048), i, "float32"))
    cupy.cuda.Device().synchronize()
    assert [(float(r.min()), float(r.max())) for r in results] == [
        (i + 1, i + 1) for i in range(12)
    ]
