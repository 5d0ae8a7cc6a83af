"""Running out of memory, and giving it back."""

import gc
import json
import sys
import weakref

import numpy as np
import pytest

from samediff import OutOfMemoryError, SameDiff, TrainingConfig
from samediff.updaters import Adam, Sgd
from tests.support import normal, run_python

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

# Their squares are beyond any address space, then beyond 64 bits as bytes, then as elements.
HUGE = [2**27, 2**31, 2**32]
SQUARES = {
    "output": lambda sd, x, n: sd.broadcast_to(x, (n, n)) + 1,
    "arena": lambda sd, x, n: sd.cumsum(sd.broadcast_to(x, (n, n)))[-1, -1],
    "range": lambda sd, x, n: sd.arange(0, n * (n // 4)),
    "numpy step": lambda sd, x, n: sd.sort(sd.broadcast_to(x, (n, n))),
    "loop": lambda sd, x, n: sd.scan(lambda c, r: (c, sd.broadcast_to(r, (n, n))), x, x[None])[1],
}


@pytest.mark.parametrize("declare", SQUARES.values(), ids=SQUARES)
def test_too_large_a_tensor_is_an_error_that_spoils_nothing(cpu_sd, declare):
    sd = cpu_sd
    x, n = sd.placeholder("x", ()), sd.placeholder("n", (), "int64")
    run = sd.compile([x, n], [declare(sd, x, n)])
    for size in HUGE:
        with pytest.raises(OutOfMemoryError):
            run(2, size)
        with pytest.raises(OutOfMemoryError):
            declare(sd, x, size).eval({x: 2})
    np.testing.assert_equal(run(2, 4)[0], declare(sd, sd.constant("two", 2.0), 4).eval())


def test_too_large_a_feed(cpu_sd):
    x = cpu_sd.placeholder("x", (None, None))
    with pytest.raises(OutOfMemoryError, match="smaller batch"):
        (x + 1).eval({x: np.broadcast_to(0.0, (2**27, 2**27))})
    assert (x + 1).eval({x: [[1]]}) == 2


@pytest.mark.parametrize("size", HUGE)
def test_a_branch_needs_its_memory_only_if_it_is_taken(cpu_sd, size):
    sd = cpu_sd
    x = sd.placeholder("x", ())
    y = sd.cond(x > 0, lambda: SQUARES["arena"](sd, x, size), lambda: -x)
    with pytest.raises(OutOfMemoryError):
        y.eval({x: 1})
    assert y.eval({x: -2}) == 2


def test_a_step_without_memory_changes_nothing(cpu_sd):
    sd = cpu_sd
    w, n = sd.var("w", 1.0), sd.placeholder("n", (), "int64")
    sd.set_loss_variables(SQUARES["arena"](sd, w, n))
    sd.training_config = TrainingConfig(Sgd(0.125))
    for size in HUGE:
        with pytest.raises(OutOfMemoryError):
            sd.fit_batch({n: size})
    assert (sd.fit_batch({n: 2}), w.value, sd.trainers[0].steps) == (2, 0.75, 1)


def test_a_call_does_without_threads_that_cannot_start():
    script = """
        import threading, numpy as np
        from samediff import SameDiff

        threading.stack_size(2**60)
        ones = SameDiff("native").var("ones", np.ones((256, 256), "float32"))
        print(np.unique((ones @ ones).eval()), threading.active_count())
    """
    assert run_python(script, SAMEDIFF_NUM_THREADS="3") == "[256.] 1"


def test_nothing_keeps_the_weights_of_a_dropped_graph(cpu_sd, tmp_path):
    def weights_after_use(sd):
        x, w, c = sd.placeholder("x", (None, 40)), sd.var("w", shape=(40, 40)), np.eye(40)
        fixed = sd.constant("c", c.astype("float32"))
        h, _ = sd.scan(lambda h, _: (sd.nn.tanh(h @ w @ fixed), None), x, np.arange(2))
        sd.set_loss_variables(sd.sum(sd.nn.dropout(h, 0.5)))
        sd.training_config = TrainingConfig(Adam())
        sd.fit({"x": c}, batch_size=None)
        sd.save(tmp_path / "model")
        return [weakref.ref(w.stored), weakref.ref(fixed.stored)]

    held = weights_after_use(SameDiff(cpu_sd.backend))
    gc.collect()
    assert [reference() is None for reference in held] == [True, True]


@on_linux
def test_dropped_graphs_do_not_wait_for_pythons_collector():
    script = """
        import gc, weakref, numpy as np
        from samediff import SameDiff

        gc.set_threshold(10**9)
        weights, held = np.ones(2**23, "float32"), []
        for _ in range(24):
            held.append(weakref.ref(SameDiff("numpy").var("w", weights).stored))
        print(sum(reference() is not None for reference in held))
    """
    assert int(run_python(script)) <= 6  # 128 MiB, and those that took it past that.


@on_linux
def test_a_thousand_graphs_leave_no_memory_code_or_threads():
    script = """
        import gc, os, pathlib, numpy as np
        from samediff import SameDiff
        from samediff.backends.collecting import resident_bytes
        from samediff.backends.native import jit

        def held_after(count):
            for i in range(count):
                sd = SameDiff("native")
                y = sd.var("w", np.ones(2**12, "float32")) * (i % 20 + 2)
                assert y.eval()[0] == i % 20 + 2
                if i % 20 == 19:
                    gc.collect()
            code = pathlib.Path("/proc/self/maps").read_text().count("xp ")
            return np.array([resident_bytes(), code, len(os.listdir("/proc/self/task"))])

        jit._MOST_UNUSED = 4  # So each graph links its code anew.
        held_after(20)
        gc.freeze()
        before = held_after(1000)  # By then the bounded caches are full.
        print((held_after(1000) - before).tolist())
    """
    memory, code, threads = json.loads(run_python(script, SAMEDIFF_NUM_THREADS="2"))
    assert (memory < 2**21, code < 8, threads) == (True, True, 0), (memory, code)


FRAGMENTED = """
    import ctypes, mmap, numpy as np
    from samediff import SameDiff

    libc, page, apart = ctypes.CDLL(None), mmap.PAGESIZE, 2**32
    libc.mmap.restype = ctypes.c_size_t

    def reserve(size):
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        return libc.mmap(None, ctypes.c_size_t(size), 0, flags, -1, ctypes.c_long(0))

    sd = SameDiff("native")
    x = sd.placeholder("x", (64,))
    (x + 1).eval({x: np.zeros(64)})
    start = reserve(64 * apart)
    while reserve(page) > start:  # Fills each gap that the system would offer first.
        pass
    for k in range(1, 64):
        libc.munmap(ctypes.c_size_t(start + k * apart), ctypes.c_size_t(page))
    print(np.allclose(sd.math.exp(x).eval({x: np.ones(64)}), np.e))
"""


@on_linux
def test_kernels_load_where_the_free_pages_lie_far_apart():
    assert run_python(FRAGMENTED) == "True"


def test_the_gradient_of_a_relu_keeps_only_the_signs():
    sd, x = SameDiff("native"), normal(2**18, dtype="float32")
    hidden = fed = sd.placeholder("x", x.shape)
    for _ in range(layers := 20):
        hidden = sd.nn.relu(hidden + 1)[::-1]
    sd.outputs = sd.gradients(hidden * hidden, fed)
    assert sd.explain({fed: x}).memory["working memory"] < x.nbytes * layers / 2
