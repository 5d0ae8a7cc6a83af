"""The benchmark's training steps."""

import numpy as np
import pytest

from benchmarks import workloads
from benchmarks.engines import samediff_model
from tests.support import assert_close

pytestmark = pytest.mark.cupy

SMALL = [
    (workloads.mlp, 70, [200, 120, 64, 10], "relu"),
    (workloads.cnn, 5, 12, [3, 8, 12]),
    (workloads.lstm, 6, 7, 5, 16),
    (workloads.lstm, 1, 3, 5, 500),  # Too wide for one block to run all passes.
    (workloads.transformer, 3, 12, 16, 2, 1, 20),
    (workloads.pinn, 200, [1, 12, 8, 1]),
    (workloads.chain, 300, 100),
]


def assert_trains_as_on_the_cpu(work):
    losses = [
        [sd.fit_batch(work.batch) for _ in range(4)]
        for sd in (samediff_model(work, backend) for backend in ("cupy", "native"))
    ]
    assert_close(*losses, 2e-4)


@pytest.mark.parametrize("sizes", SMALL, ids=lambda sizes: sizes[0].__name__)
def test_at_small_sizes(cupy, sizes):
    assert_trains_as_on_the_cpu(sizes[0](np.random.default_rng(0), *sizes[1:]))


@pytest.mark.needs_gpu
@pytest.mark.parametrize("name", workloads.SIZES)
def test_at_full_size(cupy, name):
    assert_trains_as_on_the_cpu(workloads.build(name))


@pytest.mark.needs_stand_in
@pytest.mark.parametrize("name", [name for name in workloads.SIZES if "odd" not in name])
def test_the_kernels_for_a_large_gpu_compile(log, monkeypatch, name):
    from tests.cuda.stand_in import kernels, streams  # noqa: PLC0415 - needs CuPy

    work = workloads.build(name)
    sd, compiled = samediff_model(work, "cupy"), len(kernels.sources)
    monkeypatch.setattr(sd._runner.backend.device, "processors", 132)
    monkeypatch.setattr(kernels, "is_thorough", True)
    monkeypatch.setattr(streams, "put", lambda *_: None)
    sd.fit_batch(work.batch)
    assert len(kernels.sources) > compiled
