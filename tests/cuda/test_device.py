"""Starting, settings, libraries and memory."""

import gc
import threading

import numpy as np
import pytest

import samediff
from samediff import SameDiff, ops
from tests.support import assert_close, normal, run_python

pytestmark = pytest.mark.cupy

START = """
    import samediff
    try:
        samediff.SameDiff("cupy")
    except samediff.BackendError as error:
        print(error)
"""


def test_without_cupy_the_error_names_the_extra():
    message = run_python('\n    import sys; sys.modules["cupy"] = None' + START)
    assert "CuPy does not load" in message
    assert "extra cuda12 or cuda13" in message


def test_without_a_gpu_the_error_says_so(cupy):
    message = run_python(START, CUDA_VISIBLE_DEVICES="")
    assert "no driver or no GPU" in message
    assert "nvidia-smi" in message


def test_running_out_of_memory_is_an_error_that_spoils_nothing(sd):
    x = sd.placeholder("x", (None,))
    run = sd.compile([x], [x[:, None, None] * x[:, None] * x])
    with pytest.raises(samediff.DeviceMemoryError, match="out of memory.*smaller batch"):
        run(np.ones(20_000))
    assert run([2.0])[0].item() == 8


def product_and_convolution(backend):
    sd = SameDiff(backend)
    values = normal(700, 600, dtype="float32"), normal(8, 64, 9, 9, dtype="float32")
    a, x = (sd.placeholder(f"x{i}", value.shape) for i, value in enumerate(values))
    y = sd.cnn.conv2d(x, normal(64, 64, 3, 3, dtype="float32"))
    return sd.compile([a, x], [a @ a.T, y])(*values)


@pytest.mark.needs_stand_in
def test_libraries_are_told_to_keep_float32_unless_asked(library_calls, monkeypatch):
    product_and_convolution("cupy")
    assert sorted(library_calls) == [("Forward", 3), ("gemm", 68)]
    library_calls.clear()
    monkeypatch.setenv("SAMEDIFF_TF32", "1")
    product_and_convolution("cupy")
    assert sorted(library_calls) == [("Forward", 0), ("gemm", 77)]
    monkeypatch.setenv("SAMEDIFF_TF32", "yes")
    with pytest.raises(samediff.BackendError, match="SAMEDIFF_TF32.*'yes'"):
        SameDiff("cupy")


@pytest.mark.needs_gpu
def test_tf32_rounds_only_when_asked_for(cupy, monkeypatch):
    def errors():
        pairs = zip(product_and_convolution("cupy"), product_and_convolution("numpy"), strict=True)
        return [np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in pairs]

    assert max(errors()) < 1e-5
    monkeypatch.setenv("SAMEDIFF_TF32", "1")
    if int(cupy.cuda.Device().compute_capability) >= 80:
        assert 1e-5 < max(errors()) < 1e-3


def test_without_cudnn_a_convolution_is_a_product(sd, monkeypatch):
    monkeypatch.setattr(sd._runner.backend.device, "cudnn", None)
    results = []
    for graph in (sd, SameDiff("numpy")):
        x = graph.var("x", normal(6, 8, 17, 15, dtype="float32"))
        kernel = graph.var("kernel", normal(32, 4, 3, 5, dtype="float32"))
        y = graph.cnn.conv2d(x, kernel, stride=(2, 1), padding=1, groups=2)
        results.append(graph.compile([], [y, *graph.gradients(graph.mean(y * y), [x, kernel])])())
    for result, expected in zip(*results, strict=True):
        assert_close(result, expected, 1e-4)


def test_new_batch_sizes_seldom_need_new_kernels(sd):
    x, w = sd.placeholder("x", (None, 24)), sd.var("w", shape=(12, 24))
    run = sd.compile([x], sd.gradients(sd.sum(sd.nn.softmax(sd.nn.linear(x, w)) ** 2), [w]))
    loaded = sd._runner.backend.device.compiler._loaded
    before = set(loaded)
    for size in range(130, 250, 3):
        run(normal(size, 24))
    assert len(set(loaded) - before) <= 8


@pytest.mark.needs_gpu
def test_memory_levels_off_and_leaves_with_its_graph(cupy):
    gc.collect()
    pool, data = cupy.get_default_memory_pool(), normal(20_000, 64, dtype="float32")
    before, sd = pool.used_bytes(), SameDiff("cupy")
    x = sd.placeholder("x", (None, 64))
    run = sd.compile([x], [sd.sum(sd.nn.softmax(x, 0), 1)])
    for size in range(1, len(data), 50):
        run(data[:size])
    assert pool.used_bytes() - before < 6 * data.nbytes
    del sd, x, run
    gc.collect()
    assert pool.used_bytes() - before < 4096


@pytest.mark.needs_gpu
def test_more_elements_than_32_bits_can_count(cupy, sd):
    x, value = sd.placeholder("x", (None, 4), "uint8"), cupy.zeros((2**30 + 5, 4), "uint8")
    value[-1] = 7
    raised, most = sd.compile([x], [x + 1, sd.max(x, 0)])(value)
    assert raised[-2:].tolist() == [[1] * 4, [8] * 4]
    assert most.tolist() == [7] * 4
    wide = sd.placeholder("wide", (4, 2**30 + 5), "uint8")
    assert (wide.T + 1).eval({wide: value.reshape(4, -1)})[-1].tolist() == [1, 1, 1, 8]


def test_a_graph_may_call_another_while_that_one_is_being_written(sd):
    other, is_inside = SameDiff("cupy"), threading.Event()
    w = other.var("w", 1.0)
    writer = threading.Thread(
        target=lambda: (is_inside.wait(), setattr(w, "value", 2)), daemon=True
    )

    @ops.numpy_function()
    def consulting(x):
        is_inside.set()
        writer.join(0.2)
        return x * (w + 0).eval()

    y, results = consulting(sd.constant("x", 3.0)), []
    caller = threading.Thread(target=lambda: results.append(y.eval()), daemon=True)
    for thread in (writer, caller):
        thread.start()
    for thread in (writer, caller):
        thread.join(60)
    assert (results, writer.is_alive()) == ([3], False)
