"""Threads, processes, memory and the kernel cache."""

import os
import platform
import threading
import time
import tracemalloc

import numpy as np
import pytest

from samediff import BackendError, SameDiff, TrainingConfig, ops
from samediff.backends.native import jit
from samediff.backends.native.pool import shared_pool
from samediff.threads import cpu_quota, thread_count
from samediff.updaters import Adam
from tests.support import ROOT, normal, run_python

TRAINING = """
    import hashlib, numpy as np
    from samediff import SameDiff, TrainingConfig
    from samediff.updaters import Adam

    sd = SameDiff(seed=0)
    x = sd.placeholder("x", (None, 50))
    w = sd.var("w", shape=(50, 50))
    sd.set_loss_variables(sd.mean(sd.nn.tanh(sd.nn.linear(x, w)) ** 2))
    sd.training_config = TrainingConfig(updater=Adam())
    losses = [sd.fit_batch({x: np.random.default_rng(0).normal(size=(3001, 50))}) for _ in range(5)]
    print(losses[-1], hashlib.sha256(w.value).hexdigest())
"""


def classifier():
    sd = SameDiff("native", seed=0)
    x, y = sd.placeholder("x", (None, 20)), sd.placeholder("y", (None,), "int64")
    logits = sd.nn.linear(
        sd.nn.tanh(sd.nn.linear(x, sd.var("a", shape=(30, 20)))), sd.var("b", shape=(4, 30))
    )
    sd.set_loss_variables(sd.loss.sparse_softmax_cross_entropy(y, logits))
    sd.training_config = TrainingConfig(updater=Adam())
    return lambda size: sd.fit_batch({x: normal(size, 20), y: np.arange(size) % 4})


def test_a_training_step_is_one_native_call(native_calls):
    classifier()(32)
    assert len(native_calls) == 1


def test_a_new_batch_size_compiles_nothing(monkeypatch):
    step = classifier()
    step(32)
    monkeypatch.setattr(jit.Jit, "load", lambda *_: pytest.fail("a kernel was asked for"))
    assert all(np.isfinite(step(size)) for size in (1, 2, 33, 5000))


def test_memory_levels_off_as_batch_sizes_change(cpu_sd):
    sd = cpu_sd
    x = sd.placeholder("x", (None, 64))
    run, data = (
        sd.compile([x], [sd.nn.relu(x - sd.mean(x * x)) + 1, sd.argmax(x)]),
        normal(2000, 64, dtype="float32"),
    )
    run(data[:1])
    tracemalloc.start()
    for size in range(1, 2001):
        run(data[:size])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 12 * data.nbytes


def test_buffers_are_shared_along_a_deep_graph():
    sd, data = SameDiff("native"), normal(500, 500, dtype="float32")
    h = x = sd.placeholder("x", (None, 500))
    for _ in range(40):
        h = sd.nn.tanh(h - sd.mean(h, axis=0))
    run = sd.compile([x], [h])
    run(data[:1])
    tracemalloc.start()
    run(data)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * data.nbytes


def test_the_same_thread_count_gives_the_same_bits():
    runs = {count: run_python(TRAINING, SAMEDIFF_NUM_THREADS=count) for count in ("1", "2", "7")}
    assert run_python(TRAINING, SAMEDIFF_NUM_THREADS="7") == runs["7"]
    losses = [float(printed.split()[0]) for printed in runs.values()]
    assert losses == pytest.approx([losses[0]] * 3, rel=1e-5)


def test_a_caller_that_finds_the_workers_busy_gets_the_same_bits():
    sd, data = SameDiff("native"), normal(20_000, 40, dtype="float32")
    x = sd.placeholder("x", (None, 40))
    run, results = sd.compile([x], [x.T @ sd.nn.tanh(x)]), set()
    threads = [
        threading.Thread(target=lambda: results.update(run(data)[0].tobytes() for _ in range(30)))
        for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {run(data)[0].tobytes()}


def test_idle_workers_go_to_sleep():
    classifier()(20_000)
    pool, deadline = shared_pool(), time.monotonic() + 30
    while len(pool._wakers) < pool.lanes - 1 and time.monotonic() < deadline:
        time.sleep(0.01)
    assert len(pool._wakers) == pool.lanes - 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_works():
    script = """
        import os, sys, numpy as np
        from samediff import SameDiff

        sd = SameDiff()
        x = sd.placeholder("x", (256, 256))
        run, ones = sd.compile([x], [x @ x]), np.ones((256, 256), "float32")
        run(ones)
        if (child := os.fork()) == 0:
            sys.exit(0 if (run(ones)[0] == 256).all() and (x + x).eval({x: ones}).max() == 2 else 1)
        print(os.waitpid(child, 0)[1], run(ones)[0].min())
    """
    assert run_python(script, SAMEDIFF_NUM_THREADS="3") == "0 256.0"


def test_the_kernel_cache_is_used_and_may_be_damaged(tmp_path):
    folder = {"SAMEDIFF_CACHE_DIR": str(tmp_path)}
    no_compiler = "\n    from samediff.backends.native import jit; jit.object_code = None"
    expected = run_python(TRAINING, **folder)
    assert run_python(no_compiler + TRAINING, **folder) == expected
    first, second, third, *others = sorted((tmp_path / "kernels").iterdir())
    first.write_bytes(second.read_bytes())
    second.write_bytes(b"")
    for path in (third, *others):
        path.write_bytes(path.read_bytes()[:-40] + bytes([255] * 40))
    assert run_python(TRAINING, **folder) == expected
    assert run_python(TRAINING, SAMEDIFF_CACHE_DIR=str(first)) == expected  # A file, not a folder.


def test_the_thread_count(monkeypatch, tmp_path):
    monkeypatch.setenv("SAMEDIFF_NUM_THREADS", "5")
    assert thread_count() == 5
    monkeypatch.setenv("SAMEDIFF_NUM_THREADS", "many")
    with pytest.raises(BackendError, match="SAMEDIFF_NUM_THREADS"):
        thread_count()
    (tmp_path / "a" / "b").mkdir(parents=True)
    assert cpu_quota(tmp_path, "a/b") == np.inf
    (tmp_path / "a" / "b" / "cpu.max").write_text("max 100000\n")
    (tmp_path / "a" / "cpu.max").write_text("150000 100000\n")
    assert cpu_quota(tmp_path, "a/b") == 1.5


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="x86 instruction sets")
@pytest.mark.parametrize("level", ["avx2", "sse4"])
def test_kernels_for_older_processors(level):
    files = [str(ROOT / "tests" / name) for name in ("test_kernels.py", "ops/test_every_op.py")]
    # Other ops only combine the primitives.
    primitives = " or ".join(
        f"-{op.op_name}]" for op in ops.all_ops() if op.is_primitive and op.is_built_in
    )
    chosen = f"native and (test_kernels or (test_values and not bfloat16 and ({primitives})))"
    arguments = ["-q", "-p", "no:cacheprovider", "-k", chosen, *files]
    printed = run_python(
        f"import pytest; raise SystemExit(pytest.main({arguments}))", SAMEDIFF_CPU=level
    )
    assert " passed" in printed


def test_weights_are_packed_one_after_another():
    sd = SameDiff("native")
    y = x = sd.placeholder("x", (None, None, 512))
    for layer in range(8):
        y = sd.nn.dense(y - sd.mean(y, axis=0), sd.var(f"w{layer}", shape=(512, 512)))
    run = sd.compile([x], [y])
    tracemalloc.start()
    run(np.ones((2, 2, 512), "float32"))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 4 * sd["w0"].value.nbytes
